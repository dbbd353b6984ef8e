"""The trained model as the files that the package ships."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from heatlight.decompose.default.model import Model
from heatlight.decompose.default.trained import WEIGHTS


class _Graph(nn.Module):
    def __init__(self, model: Model, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        return getattr(self.model, self.method)(*inputs)


def export(model: Model, folder: Path) -> None:
    """The weights, in 16 bits for a small wheel, and the ONNX graphs that read that same file."""
    model = model.to(memory_format=torch.contiguous_format).eval()
    folder.mkdir(parents=True, exist_ok=True)
    offsets = {}
    with (folder / WEIGHTS.name).open("wb") as file:
        for name, parameter in model.named_parameters():
            offsets[f"model.{name}"] = file.tell()
            file.write(parameter.detach().numpy().astype("<f2").tobytes())
    pair, tile = {"visible": 3, "thermal": 1, "valid": 1}, {"mended": 3, "measured": 3, "coarse": 3}
    graphs = {
        "estimate": (pair, []),
        "correct": (pair | {"previous": 1}, []),
        "refine_tile": (tile, ["floor", "black"]),
    }
    for name, (images, numbers) in graphs.items():
        inputs = [torch.rand(1, channels, 96, 128) for channels in images.values()]
        inputs += [torch.ones(1, 1, 1, 1) for _ in numbers]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tests check what tracing warns of: other sizes
            torch.onnx.export(
                _Graph(model, name).eval(),
                tuple(inputs),
                traced := io.BytesIO(),
                input_names=[*images, *numbers],
                dynamic_axes={image: {2: "height", 3: "width"} for image in images},
                opset_version=17,
                dynamo=False,
            )
        graph = onnx.load_from_string(traced.getvalue())
        _share_constants(graph.graph)
        _point_at_weights(graph.graph, offsets)
        (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())


def _share_constants(graph: onnx.GraphProto) -> None:
    """Tracing leaves a node for each use of a number, and those are slow to load."""
    first_names: dict[bytes, str] = {}
    renamed, nodes = {}, []
    for node in graph.node:
        if node.op_type == "Constant":
            value, name = node.attribute[0].t, node.output[0]
            renamed[name] = first_names.setdefault(value.SerializeToString(), name)
            if renamed[name] == name:
                value.name = name
                graph.initializer.append(value)
        else:
            node.input[:] = [renamed.get(name, name) for name in node.input]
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
