"""Point pairs with soft labels (Eq. 18), for the default method.

Edges cannot tell how two places compare when a railing or another object lies between them.
Pairs can. Besides the paper's "higher" labels there are "equal" ones, as in Intrinsic Images in
the Wild (Bell et al., 2014).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.light_colour import lit_level
from heatlight.decompose.filters import blur, length, steepness
from heatlight.decompose.poisson import integrate_gradients
from heatlight.decompose.sampling import partners, poisson_disk
from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import FloatImage, size_of

_SPACING_PX = 2.1
_REACH_PX = (3.0, 160.0)
_USUAL_REACH_PX = 20.0
# A label's log weight is linear in 1, log distance, the change of colour, and nearness to edges.
LOG_WEIGHTS = {
    "higher_shading": (-3.2, 0.45, -1.25, 0.25),
    "higher_albedo": (-3.7, -0.4, 0.9, 0.3),
    "alike": (-4.7, 0.45, -0.5, 0.9),
    "equal_albedo": (-4.0, 0.65, -1.1, -0.25),
    "equal_shading": (-5.3, 0.4, 0.3, -1.6),
    "across_shadow": (0.0, -0.5, 0.0, -0.5),
}


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class SoftPairs:
    """All (N,). Points are flat indices into the grid; the last six are the labels' weights."""

    brighter: NDArray[np.int64]
    darker: NDArray[np.int64]
    contrast: FloatImage  # of log brightness
    soft_light: FloatImage  # the part of the contrast that is a slow change of light
    higher_shading: FloatImage  # the brighter point is the hotter
    higher_albedo: FloatImage  # the brighter point is the cooler
    alike: FloatImage  # the same in colour, brightness and heat, and so in both layers
    equal_albedo: FloatImage  # of one colour: if their albedos are near, they are the same
    equal_shading: FloatImage  # if their shadings are near, they share one light
    across_shadow: FloatImage  # if their albedos are near, the light explains their colours


def draw_pairs(
    grid: Grid,
    evidence: Evidence,
    log_shading: FloatImage,
    rng: np.random.Generator,
    *,
    batches: int,
) -> list[SoftPairs]:
    size_px = size_of(grid.log_grey)
    low, high = percentiles(grid.thermal, [5, 95])
    paint = grid.chroma - evidence.tint[:, None, None] * grid.log_grey
    table = np.stack(
        [
            grid.log_grey,
            grid.thermal / ((high - low) or 1.0),
            blur(paint[0], 0.7),
            blur(paint[1], 0.7),
            np.log1p(blur(steepness(grid.log_grey, 0.6), 1) / 0.1),
            grid.heat_from_light * grid.measured,
            np.exp(np.clip(log_shading - lit_level(log_shading), -2, 0)),
        ]
    ).reshape(7, -1)
    soft_light = integrate_gradients(*evidence.slow_shading_steps).ravel()
    disk = poisson_disk(size_px, _SPACING_PX, rng)
    drawn = []
    for _ in range(batches):
        points = (disk + rng.integers(0, size_px)) % size_px
        others = partners(points, size_px, _REACH_PX, rng)
        first, second = (xy[:, 1] * size_px[0] + xy[:, 0] for xy in (points, others))
        is_first = table[0, first] > table[0, second]
        brighter, darker = np.where(is_first, first, second), np.where(is_first, second, first)
        distance_px = np.maximum(length(*(points - others).T.astype(np.float32)), 1)
        weights = _label_weights(table[:, brighter], table[:, darker], distance_px)
        contrast = table[0, brighter] - table[0, darker]
        soft = soft_light[brighter] - soft_light[darker]
        drawn.append(
            SoftPairs(
                brighter=brighter, darker=darker, contrast=contrast, soft_light=soft, **weights
            )
        )
    return drawn


def _label_weights(
    brighter: FloatImage, darker: FloatImage, distance_px: FloatImage
) -> dict[str, FloatImage]:
    contrast, hotter_by, *colour_steps = brighter[:4] - darker[:4]
    log_reach = np.log(distance_px / _USUAL_REACH_PX)
    colour_change = np.log1p(length(*colour_steps) / 0.05)
    near_edges, trust = brighter[4] + darker[4], brighter[5] * darker[5]
    is_clear = contrast * contrast / (contrast * contrast + 0.02)
    agreement = np.tanh(hotter_by / 0.11) * is_clear
    # Paint in shade heats less, so a smaller difference there is as telling.
    light = np.maximum(brighter[6], darker[6])
    labels = {
        "higher_shading": np.maximum(agreement, 0),
        "higher_albedo": np.maximum(-np.tanh(hotter_by / (0.34 * light)) * is_clear, 0),
        "alike": np.exp(-np.minimum(np.square(contrast / 0.2) + np.square(hotter_by / 0.14), 20)),
        "equal_albedo": np.exp(1.5 * agreement),
        "equal_shading": np.exp(-1.5 * agreement),
        "across_shadow": np.clip(contrast - 0.3, 0, 1),
    }
    return {
        name: labels[name]
        * trust
        * np.exp(one + far * log_reach + colour * colour_change + edges * near_edges)
        for name, (one, far, colour, edges) in LOG_WEIGHTS.items()
    }
