"""The colour of shadows: lit by the sky alone, they are bluer than what the sun reaches."""

from dataclasses import replace

import numpy as np

from heatlight.decompose.default.grid import CHROMA_AXES, Grid
from heatlight.decompose.filters import blur, length, steps
from heatlight.model.arrays import FloatImage

_LEAST_STEP = 0.05
_GREATEST_TINT = 0.3


def fit_shadow_tint(grid: Grid, is_shading: FloatImage) -> FloatImage:
    """(2,): how much the light's chroma changes for each unit of its log brightness.

    `is_shading` is a field of chances. The fit is robust, since the borders of objects change
    colour too, and tends to zero in a scene with few shading edges.
    """
    brightness = steps(blur(grid.log_grey, 0.6))
    chosen = (np.abs(brightness) > _LEAST_STEP) & (is_shading > 0.1)
    brightness, chance = brightness[chosen], is_shading[chosen]
    chroma = np.stack([steps(blur(plane, 0.7))[chosen] for plane in grid.chroma])
    tint = np.zeros(2, np.float32)
    for _ in range(4):
        miss = length(*(chroma - tint[:, None] * brightness)) / (0.01 + 0.1 * np.abs(brightness))
        weighted = brightness * chance / (1 + miss * miss)
        tint = (chroma * weighted).sum(axis=1) / ((brightness * weighted).sum() + 0.3)
        tint = np.clip(tint, -_GREATEST_TINT, _GREATEST_TINT)
    return tint


def lit_level(log_shading: FloatImage) -> np.float32:
    """The shading whose light counts as white, so that the albedo keeps the white balance."""
    return np.float32(np.percentile(log_shading[::2, ::2], 80))


def under_white_light(grid: Grid, log_shading: FloatImage, tint: FloatImage) -> Grid:
    """The grid with the brightness that it would have if shadows had no colour.

    A blue shadow dims blue paint less than red, so no one shading fits both until this is undone.
    """
    colour = np.exp(np.einsum("khw,kc->chw", grid.chroma, CHROMA_AXES))
    cast = np.exp((tint @ CHROMA_AXES)[:, None, None] * (log_shading - lit_level(log_shading)))
    gain = (colour / cast).sum(axis=0) / colour.sum(axis=0)
    return replace(grid, log_grey=grid.log_grey + np.log(gain))
