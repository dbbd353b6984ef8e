"""The pair at the size where the solvers work, so that their time does not grow with the image."""

from dataclasses import dataclass

import numpy as np

from heatlight.decompose.default.exclusions import find_exclusions
from heatlight.decompose.filters import filled, resized, steepness
from heatlight.decompose.inputs import usable_thermal
from heatlight.decompose.photograph import Photograph
from heatlight.model.arrays import FloatImage, Mask, Size, size_of
from heatlight.model.pair import AlignedPair

GRID_PIXELS = 320 * 240


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Grid:
    log_grey: FloatImage
    chroma: FloatImage  # (2, H, W): log colour along the rows of CHROMA_AXES
    thermal: FloatImage  # 1 is its usual slope, per pixel, at an edge of the photograph
    thermal_pixel_px: float
    measured: FloatImage  # the share of each pixel that was neither clipped, black nor missing
    heat_from_light: FloatImage  # 0 where the thermal image says nothing about the light
    plausible: FloatImage  # low where its temperature is far from the rest of the scene's


CHROMA_AXES = np.array([[1, 0, -1] / np.sqrt(2), [1, -2, 1] / np.sqrt(6)], dtype=np.float32)


def working_grid(pair: AlignedPair, photograph: Photograph) -> Grid:
    width, height = size_of(pair.visible)
    scale = min(1.0, (GRID_PIXELS / (width * height)) ** 0.5)
    size_px = (max(1, round(width * scale)), max(1, round(height * scale)))
    log_grey = resized(photograph.log_grey(), size_px)
    log_colour = resized(np.log(photograph.mended + photograph.floor), size_px)
    thermal, usable = _shrunk_thermal(pair, size_px)
    measured = resized((~photograph.unmeasured).astype(np.float32), size_px)
    blueness = log_colour[..., 2] - log_colour[..., 0]
    excluded, plausible = find_exclusions(log_grey, blueness, thermal, usable)
    usable &= ~excluded
    thermal = filled(thermal, usable)
    edges = steepness(log_grey, 0.6) * usable
    usual_slope = float((steepness(thermal, 0.6) * edges).sum() / (edges.sum() + 1e-20))
    return Grid(
        log_grey=log_grey,
        chroma=np.einsum("kc,hwc->khw", CHROMA_AXES, log_colour, order="C"),
        thermal=thermal / (usual_slope or 1.0),
        thermal_pixel_px=pair.thermal_pixel_px * scale,
        measured=measured,
        heat_from_light=usable.astype(np.float32),
        plausible=plausible,
    )


def _shrunk_thermal(pair: AlignedPair, size_px: Size) -> tuple[FloatImage, Mask]:
    usable = usable_thermal(pair)
    # The offset goes first: in float32, 300 K would swallow differences of a millikelvin.
    offset = np.float32(pair.thermal.flat[usable.argmax()] if usable.any() else 0)
    centred = np.where(usable, pair.thermal - offset, 0).astype(np.float32, copy=False)
    share = resized(usable.astype(np.float32), size_px)
    known = share > 0.5
    return filled(resized(centred, size_px) / np.maximum(share, 0.5), known), known
