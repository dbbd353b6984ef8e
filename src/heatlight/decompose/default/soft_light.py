"""Slow changes of light, such as a wide penumbra, which carry on beneath the edges of paint."""

import numpy as np

from heatlight.decompose.default.grid import Grid
from heatlight.decompose.filters import blur, grow, length, sigmoid, slopes, steps
from heatlight.model.arrays import FloatImage

_NARROW_PX, _WIDE_PX = 2.5, 7.0
_SHARP_SLOPE = 0.025
# A slow change is taken for light unless the thermal image says otherwise. On a white surface it
# says little, since white absorbs little. Each is (logit with no evidence, gain of the evidence).
_NARROW_LOGIT, _WIDE_LOGIT = (2.8, 3.0), (4.0, 3.0)


def split_slow_steps(grid: Grid, colour_slope: FloatImage) -> tuple[FloatImage, FloatImage]:
    """The slowly varying part of the photograph's steps, and the shading's share of that part."""
    detail = length(*slopes(blur(grid.log_grey, 0.6) - blur(grid.log_grey, _NARROW_PX)))
    sharpness = np.square(grow(length(detail, colour_slope), 1) / _SHARP_SLOPE)
    smooth = (grid.measured + 1e-3) / (1 + sharpness * sharpness)
    coverage = blur(smooth, _NARROW_PX), blur(smooth, _WIDE_PX)

    def bands(image: FloatImage) -> tuple[FloatImage, FloatImage]:
        weighted = steps(image) * smooth
        wide = np.stack([blur(plane, _WIDE_PX) for plane in weighted]) / (coverage[1] + 0.02)
        narrow = np.stack([blur(plane, _NARROW_PX) for plane in weighted])
        return (narrow + 0.05 * wide) / (coverage[0] + 0.05) - wide, wide

    slow, shading = np.zeros((2, 2, *grid.log_grey.shape), np.float32)
    for visible, thermal, (prior, gain) in zip(
        bands(grid.log_grey), bands(grid.thermal), (_NARROW_LOGIT, _WIDE_LOGIT), strict=True
    ):
        agreement = _cosine(visible, thermal) * grid.heat_from_light
        slow += visible
        shading += visible * sigmoid(prior + gain * agreement)
    return slow, shading


def _cosine(visible: FloatImage, thermal: FloatImage) -> FloatImage:
    visible_power, thermal_power, product = (
        blur((a * b).sum(axis=0), _NARROW_PX)
        for a, b in ((visible, visible), (thermal, thermal), (visible, thermal))
    )
    noise_power = np.median(thermal_power[::3, ::3])
    return product / np.sqrt(visible_power * (thermal_power + noise_power) + 1e-24)
