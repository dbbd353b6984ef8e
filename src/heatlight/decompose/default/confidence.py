"""How far each pixel of a result can be trusted."""

import numpy as np

from heatlight.decompose.default.evidence import Evidence, weigh_evidence
from heatlight.decompose.default.grid import Grid, working_grid
from heatlight.decompose.filters import blur, resized, steps
from heatlight.decompose.photograph import prepare_photograph
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.pair import AlignedPair

_HALVING_ERROR = 0.3
_WEAK_WEIGHT = 0.05


def confidence_in_shading(pair: AlignedPair, shading: FloatImage) -> FloatImage:
    """For a method with no confidence of its own: how well its shading fits the evidence."""
    photograph = prepare_photograph(pair)
    grid = working_grid(pair, photograph)
    level = resized(grey(shading), size_of(grid.log_grey))
    log_shading = np.log(level + 1e-3 * level.mean() + 1e-20)
    return grid_confidence(grid, weigh_evidence(grid), log_shading, photograph.floor)


def grid_confidence(
    grid: Grid, evidence: Evidence, log_shading: FloatImage, floor: float
) -> FloatImage:
    """1 for no expected error, halved by each 0.3 of it in log albedo, and 0 with no evidence."""
    overruled = np.abs(steps(log_shading) - evidence.shading_steps).sum(axis=0)
    guessed = (np.abs(steps(grid.log_grey)) * np.exp(-evidence.weight / _WEAK_WEIGHT)).sum(axis=0)
    trust = grid.heat_from_light * grid.plausible * grid.measured
    # What is usual is taken from the trusted pixels, which may be a small part of the picture.
    trusted = trust >= trust.max() / 2
    heat, usual_shading = grid.thermal[trusted], np.median(log_shading[trusted])
    unusual_heat = np.abs(grid.thermal - np.median(heat)) / (heat.std() + 1e-6)
    expected_error = (
        0.22 * np.abs(log_shading - usual_shading)  # a large correction errs the more
        + 1.8 * blur(overruled, 12)
        + 0.15 * blur(guessed, 2)
        + 0.04 * unusual_heat
        + 0.5 * floor / np.exp(grid.log_grey)  # noise, near black
    )
    return (trust * np.exp2(-expected_error / _HALVING_ERROR)).astype(np.float32, copy=False)
