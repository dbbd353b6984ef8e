"""The trained model as the files that the package ships."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from heatlight.decompose.default.encoder import embed
from heatlight.decompose.default.model import Model, encoder_on
from heatlight.decompose.default.trained import WEIGHTS, graph_name


class _Graph(nn.Module):
    def __init__(self, model: Model, method: str, names: list[str]) -> None:
        super().__init__()
        self.model, self.method, self.names = model, method, names

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return getattr(self.model, self.method)(**dict(zip(self.names, inputs, strict=True)))


def export(model: Model, folder: Path) -> None:
    """The weights, in 16 bits for a small wheel, and the ONNX graphs that read that same file."""
    model = model.to(memory_format=torch.contiguous_format).eval()
    folder.mkdir(parents=True, exist_ok=True)
    offsets = {}
    with (folder / WEIGHTS.name).open("wb") as file:
        for name, parameter in model.named_parameters():
            offsets[f"model.{name}"] = file.tell()
            file.write(parameter.detach().numpy().astype("<f2").tobytes())
    for method, images, others in _examples():
        inputs = images | others
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tests check what tracing warns of: other sizes
            torch.onnx.export(
                _Graph(model, method, list(inputs)).eval(),
                tuple(inputs.values()),
                traced := io.BytesIO(),
                input_names=list(inputs),
                dynamic_axes={name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in images},
                opset_version=17,
                dynamo=False,
            )
        graph = onnx.load_from_string(traced.getvalue())
        _share_nodes(graph.graph)
        _point_at_weights(graph.graph, offsets)
        (folder / graph_name(method, inputs)).write_bytes(graph.SerializeToString())


def _examples() -> Iterator[tuple[str, dict[str, Tensor], dict[str, Tensor]]]:
    """For each graph: its method, its inputs that may have any size, and its others."""

    def images(**channels: int) -> dict[str, Tensor]:
        return {name: torch.rand(1, count, 98, 126) for name, count in channels.items()}

    embedding = embed(images(visible=3)["visible"], weights := encoder_on(torch.device("cpu")))
    for optional in ({}, images(previous=1), images(previous=1) | {"embedding": embedding}):
        yield "estimate", images(visible=3, thermal=1, valid=1) | optional, {}
    numbers = {name: torch.ones(1, 1, 1, 1) for name in ("floor", "is_backdrop")}
    yield "refine_tile", images(inpainted=3, measured=3, shading=3), numbers
    yield "embed", images(visible=3), weights  # as inputs, since they are not ours to ship


def _share_nodes(graph: onnx.GraphProto) -> None:
    """Tracing repeats the nodes for each use of a number or a size, and those are slow to load."""
    first_names: dict[tuple, list[str]] = {}
    renamed, nodes, outputs = {}, [], {output.name for output in graph.output}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        attributes = (attribute.SerializeToString() for attribute in node.attribute)
        names = list(node.output)
        first = first_names.setdefault((node.op_type, len(names), *node.input, *attributes), names)
        if first != names and outputs.isdisjoint(names):
            renamed |= dict(zip(names, first, strict=True))
        elif node.op_type == "Constant":
            node.attribute[0].t.name = names[0]
            graph.initializer.append(node.attribute[0].t)
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _point_at_weights(graph: onnx.GraphProto, offsets: dict[str, int]) -> None:
    for weights in graph.initializer:
        if (name := weights.name) not in offsets:
            continue
        weights.name, weights.data_type = f"{name}.half", onnx.TensorProto.FLOAT16
        length = 2 * int(np.prod(weights.dims))
        onnx.external_data_helper.set_external_data(weights, WEIGHTS.name, offsets[name], length)
        weights.ClearField("raw_data")
        widen = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, widen)
