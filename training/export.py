"""Trained networks to and from the ONNX files that the package ships."""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import nn

from heatlight.decompose.default import outputs
from heatlight.decompose.default.features import COARSE_PLANES, PLANES
from heatlight.decompose.default.recollection import EARLIER_PLANES

_HALF = ".half"


def export(networks: nn.ModuleDict, folder: Path) -> None:
    networks = networks.to(memory_format=torch.contiguous_format).eval()
    point = torch.zeros(4, outputs.POINT_VALUES)
    images = {
        "planes": torch.zeros(1, PLANES, 256, 320),
        "coarse_planes": torch.zeros(1, COARSE_PLANES, 128, 160),
        "earlier_planes": torch.zeros(1, EARLIER_PLANES, 128, 160),
    }
    signatures = {
        "evidence": (images, outputs.NAMES, [2, 3]),
        "pairs": ({"brighter": point, "darker": point + 1}, ["logits"], [0]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, (inputs, answers, free_axes) in signatures.items():
        # The older exporter and operator set give plain graphs, which OpenCV 4 can read too.
        torch.onnx.export(
            networks[name],
            tuple(inputs.values()),
            folder / f"{name}.onnx",
            input_names=list(inputs),
            output_names=list(answers),
            dynamic_axes={key: {axis: f"{key}{axis}" for axis in free_axes} for key in inputs},
            opset_version=13,
            dynamo=False,
        )
        _halve(folder / f"{name}.onnx")


def load(networks: nn.ModuleDict, folder: Path) -> None:
    """Give the networks the weights that `export` wrote."""
    for name, network in networks.items():
        graph = onnx.load(folder / f"{name}.onnx").graph
        found = {x.name.removesuffix(_HALF): numpy_helper.to_array(x) for x in graph.initializer}
        # The exporter stores equal weights once.
        found |= {x.output[0]: found[x.input[0]] for x in graph.node if x.op_type == "Identity"}
        network.load_state_dict({key: torch.tensor(values) for key, values in found.items()})


def _halve(path: Path) -> None:
    """Store the weights in 16 bits, for a small wheel. The network still computes in 32."""
    model = onnx.load(path)
    for weights in model.graph.initializer:
        name, values = weights.name, numpy_helper.to_array(weights).astype(np.float16)
        weights.CopyFrom(numpy_helper.from_array(values, name + _HALF))
        widen = onnx.helper.make_node("Cast", [name + _HALF], [name], to=onnx.TensorProto.FLOAT)
        model.graph.node.insert(0, widen)
    onnx.save(model, path)
