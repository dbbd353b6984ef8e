"""Writes trained networks as the ONNX files that the package ships."""

from pathlib import Path

import torch
from torch import nn

from heatlight.decompose.default import outputs
from heatlight.decompose.default.features import COARSE_PLANES, PLANES


def export(networks: nn.ModuleDict, folder: Path) -> None:
    networks = networks.to(memory_format=torch.contiguous_format).eval()
    point = torch.zeros(4, outputs.POINT_VALUES)
    images = {
        "planes": torch.zeros(1, PLANES, 256, 320),
        "coarse_planes": torch.zeros(1, COARSE_PLANES, 128, 160),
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
