"""One scene's results side by side."""

from collections.abc import Mapping

import numpy as np

from heatlight.decompose.metrics import best_scale
from heatlight.imaging.colour import grey, percentiles, srgb_preview, thermal_preview
from heatlight.imaging.sheets import labelled_sheet
from heatlight.model.arrays import ByteImage, FloatImage
from heatlight.workflows.evaluating.contenders import Answer
from heatlight.workflows.evaluating.scenes import KnownScene

_PANEL_PX = 480


def comparison_sheet(scene: KnownScene, results: Mapping[str, Answer]) -> ByteImage:
    """The inputs, the truth where it is known, then each result's albedo and shading."""
    panels = [
        ("Photograph", srgb_preview(scene.photograph)),
        ("Thermal", thermal_preview(scene.shot.thermal.pixels_dn)),
    ]
    if scene.albedo is not None and scene.shading is not None:
        results = {"Truth": Answer(scene.albedo, scene.shading), **results}
    for name, answer in results.items():
        panels.append((f"{name}: albedo", _preview(answer.albedo, scene.albedo, scene)))
        panels.append((f"{name}: shading", _preview(answer.shading, scene.shading, scene)))
    return labelled_sheet(panels, columns=4 if len(panels) > 6 else 2, panel_px=_PANEL_PX)


def _preview(layer: FloatImage, truth: FloatImage | None, scene: KnownScene) -> ByteImage:
    """At the truth's brightness where there is one, so that an error shows as a difference."""
    if scene.mask is not None:
        mask = scene.mask.astype(np.float32)
        layer = layer * (mask if layer.ndim == 2 else mask[..., None])
    if truth is None:
        return srgb_preview(layer)
    white = percentiles(truth, [99.5], scene.mask)[0]
    return srgb_preview(layer * np.float32(best_scale(grey(layer), grey(truth))), white=white)
