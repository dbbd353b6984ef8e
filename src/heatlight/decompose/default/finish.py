"""From shading on the working grid to both layers at the photograph's own size."""

import numpy as np

from heatlight.decompose.default.grid import CHROMA_AXES, Grid
from heatlight.decompose.default.light_colour import lit_level
from heatlight.decompose.filters import blur, grow, resized, steps
from heatlight.decompose.photograph import Photograph
from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, Size, size_of

_WHITEST_ALBEDO = 0.9
_OVERSHOOT = 0.25  # of log shading, for detail finer than the grid
_NOISE_FLOORS = 3.0


def full_size_layers(
    photograph: Photograph, grid: Grid, log_shading: FloatImage, tint: FloatImage
) -> tuple[FloatImage, FloatImage]:
    """Albedo and RGB shading. The albedo is the photograph over the shading, with all its detail.

    Detail finer than the grid goes to the shading in the share that the grid's own steps did
    there, so a shadow's edge stays as sharp as it was photographed. `tint` is (2, 1, 1) for
    the whole scene, or (2, H, W).
    """
    size_px = size_of(photograph.measured)
    photo_steps = steps(grid.log_grey)
    share = blur((steps(log_shading) * photo_steps).sum(axis=0), 0.7)
    share = np.clip(share / (blur(np.square(photo_steps).sum(axis=0), 0.7) + 1e-3), 0, 1)
    smooth = resized(log_shading, size_px)
    detail = resized(share, size_px) * (photograph.log_grey() - resized(grid.log_grey, size_px))
    lowest, highest = -grow(-log_shading, 1) - _OVERSHOOT, grow(log_shading, 1) + _OVERSHOOT
    level = np.clip(smooth + detail, resized(lowest, size_px), resized(highest, size_px))

    lit = lit_level(log_shading)
    exponents = 1 + np.einsum("khw,kc->hwc", np.broadcast_to(tint, photo_steps.shape), CHROMA_AXES)
    shading = resized(np.ascontiguousarray(exponents), size_px) * (level - lit)[..., None]
    np.exp(shading, out=shading)

    albedo = photograph.measured / shading
    _calm_near_black(albedo, shading, photograph, size_of(log_shading))

    # A glint or the sky says nothing of how white the whitest paint is.
    is_paint = ~photograph.unmeasured & (resized(grid.heat_from_light, size_px) > 0.5)
    whitest = percentiles(albedo, [99.5], is_paint if is_paint.any() else None)[0]
    scale = np.float32((whitest or 1.0) / _WHITEST_ALBEDO)
    albedo /= scale
    shading *= scale
    return albedo, shading


def _calm_near_black(
    albedo: FloatImage, shading: FloatImage, photograph: Photograph, grid_px: Size
) -> None:
    """There the colour is amplified noise, so it leans on the colour of its surroundings."""
    over_noise = grey(photograph.measured) / np.float32(_NOISE_FLOORS * photograph.floor)
    doubt = 1 / (1 + np.square(np.minimum(over_noise, 1e6)))
    surroundings = blur(resized(albedo * (1.001 - doubt[..., None]), grid_px), 3) + 1e-20
    hue = resized(surroundings / grey(surroundings)[..., None], size_of(albedo))
    # A pixel that reads zero in deep shade is not black paint.
    level = np.maximum(grey(albedo), photograph.floor / 2 / grey(shading))
    albedo += doubt[..., None] * (hue * level[..., None] - albedo)
