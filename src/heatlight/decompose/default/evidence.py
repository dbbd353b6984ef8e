"""What each step between two neighbouring pixels says about the shading.

The paper labels an edge as shading or albedo, or leaves it out. Here each step gets a chance of
being shading, and a weight that says how firmly a solver should hold to that.
"""

from dataclasses import dataclass

import numpy as np

from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.light_colour import fit_shadow_tint
from heatlight.decompose.default.soft_light import split_slow_steps
from heatlight.decompose.filters import (
    between,
    blur,
    grow,
    length,
    sigmoid,
    slopes,
    steepness,
    steps,
)
from heatlight.model.arrays import FloatImage

# The logit of "this step is shading" is the sum of these times their cues.
SHADING_LOGIT = {
    "one": -0.9,
    "fine_agreement": 2.6,
    "agreement": 2.5,
    "coarse_agreement": 1.5,
    "detail_agreement": 3.0,
    "colour_change": -1.4,
    "beside_an_edge": -1.6,
    "no_thermal": -3.0,
}
# The logarithm of a step's weight, likewise.
LOG_WEIGHT = {
    "one": -1.0,
    "contrast": -0.3,
    "thermal_contrast": -1.5,
    "clarity": 2.2,
    "coloured_shading": -1.2,
    "thermal_sharpness": 1.7,
    "darkness": -0.8,
    "texture": -0.7,
    "unmeasured_border": -2.0,
}
_HIDDEN_STEP = 0.09  # of log shading, behind the border of an object that is far hotter


@dataclass(frozen=True, slots=True, eq=False)
class Evidence:
    shading_steps: FloatImage  # a field: the part of each step that is likely shading
    slow_shading_steps: FloatImage  # a field: the slowly varying part of those
    weight: FloatImage  # a field
    tint: FloatImage  # see `fit_shadow_tint`


def weigh_evidence(grid: Grid) -> Evidence:
    cues, tint, colour_slope = measure_cues(grid)
    is_shading = sigmoid(_combine(SHADING_LOGIT, cues))
    slow, slow_shading = split_slow_steps(grid, colour_slope)
    sharp = steps(grid.log_grey) - slow
    # Where paint changes, the light may change too, unseen. Heat still grows with the light.
    hidden = _HIDDEN_STEP * (1 - is_shading) * cues["hotter_across_border"]
    return Evidence(
        shading_steps=is_shading * sharp + slow_shading + hidden,
        slow_shading_steps=slow_shading,
        weight=np.exp(_combine(LOG_WEIGHT, cues)),
        tint=tint,
    )


def measure_cues(grid: Grid) -> tuple[dict[str, FloatImage], FloatImage, FloatImage]:
    """The named cues as fields, the tint of shadows, and the slope of colour without that tint."""
    cues = _agreement_cues(grid)
    agreement = cues["agreement"]
    tint = fit_shadow_tint(grid, sigmoid(8 * agreement - 4))
    paint = grid.chroma - tint[:, None, None] * grid.log_grey
    colour_slope = length(steepness(paint[0], 0.7), steepness(paint[1], 0.7))
    slope = steepness(grid.log_grey, 0.6)
    colour_change = between(colour_slope / (colour_slope + 0.3 * slope + 0.01))
    contrast = np.abs(steps(blur(grid.log_grey, 0.6)))
    thermal_steps = steps(blur(grid.thermal, 0.5)) * grid.heat_from_light
    fine_thermal, coarse_thermal = (blur(steepness(grid.thermal, s), 1) for s in (0.6, 2.0))
    below_white = np.float32(np.percentile(grid.log_grey[::2, ::2], 95)) - grid.log_grey
    is_border = np.tanh(10 * between(colour_slope) + 3 * contrast)
    cues |= {
        "one": np.ones_like(contrast),
        "clarity": np.abs(agreement),
        "colour_change": colour_change,
        # Brighter and hotter, but of another colour: more likely another object than a shadow.
        "coloured_shading": np.maximum(agreement, 0) * colour_change,
        "contrast": np.log1p(contrast / 0.1),
        "texture": np.log1p(between(blur(slope, 2)) / 0.05),
        "beside_an_edge": between(blur(steepness(grid.log_grey, 2), 1) / (blur(slope, 1) + 0.005)),
        "darkness": between(np.clip(below_white, 0, 4)),
        "thermal_contrast": np.log1p(np.abs(thermal_steps)),
        "thermal_sharpness": between(2 * fine_thermal / (fine_thermal + coarse_thermal + 0.05) - 1),
        "hotter_across_border": np.tanh(thermal_steps / 3) * is_border,
        "no_thermal": 1 - between(grid.heat_from_light),
        "unmeasured_border": between(grow(grid.measured, 1) + grow(-grid.measured, 1)),
    }
    return cues, tint, colour_slope


def _agreement_cues(grid: Grid) -> dict[str, FloatImage]:
    """Eq. 14 at several scales, from -1 (albedo) to 1 (shading)."""
    visible, thermal = grid.log_grey, grid.thermal
    if grid.thermal_pixel_px > 1:
        visible = blur(visible, 0.4 * (grid.thermal_pixel_px**2 - 1) ** 0.5)
    votes = {
        name: _cosine(blur(visible, sigma_px), blur(thermal, sigma_px), sigma_px)
        for name, sigma_px in (("fine_agreement", 0.6), ("agreement", 1.3), ("coarse_agreement", 3))
    }
    # A band-pass undoes conduction (Eq. 13), and ignores warmth that spreads from a hot neighbour.
    visible, thermal = (blur(image, 0.8) - blur(image, 1.6) for image in (visible, thermal))
    votes["detail_agreement"] = _cosine(visible, thermal, 1.2)
    return {name: between(vote * grid.heat_from_light) for name, vote in votes.items()}


def _cosine(visible: FloatImage, thermal: FloatImage, window_px: float) -> FloatImage:
    (visible_x, visible_y), (thermal_x, thermal_y) = slopes(visible), slopes(thermal)
    product = blur(visible_x * thermal_x + visible_y * thermal_y, window_px)
    visible_power = blur(visible_x * visible_x + visible_y * visible_y, window_px)
    thermal_power = blur(thermal_x * thermal_x + thermal_y * thermal_y, window_px)
    noise_power = np.float32(0.5 * np.percentile(thermal_power[::3, ::3], 20))
    return product / np.sqrt(visible_power * (thermal_power + noise_power) + 1e-20)


def _combine(gains: dict[str, float], cues: dict[str, FloatImage]) -> FloatImage:
    return np.sum([gain * cues[name] for name, gain in gains.items()], axis=0)
