"""The method that needs no torch: one pass of the trained model, refined to full size."""

import numpy as np

from heatlight.decompose.default import trained
from heatlight.decompose.default.finish import (
    Unrefined,
    confidence_of,
    full_size_layers,
    local_difference,
)
from heatlight.decompose.default.grid import working_grid
from heatlight.decompose.default.hints import with_hints
from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import Photograph, prepare_photograph
from heatlight.decompose.table import Solution
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.pair import AlignedPair


def decompose_direct(pair: AlignedPair) -> Solution:
    photograph = prepare_photograph(pair)
    estimate, confidence, _ = estimate_direct(pair, photograph)
    return Solution(*full_size_layers(photograph, estimate), confidence)


def estimate_direct(pair: AlignedPair, photograph: Photograph) -> Unrefined:
    grid, is_outlier = working_grid(pair, photograph.inpainted)
    estimate = with_hints(trained.predict(grid), pair)
    return Unrefined(estimate, confidence_of(estimate, is_outlier))


def confidence_in_shading(pair: AlignedPair, shading: FloatImage) -> FloatImage:
    """For another method's (H, W) or (H, W, 3) shading: low where it differs from ours."""
    grid, is_outlier = working_grid(pair, prepare_photograph(pair).inpainted)
    estimate, level = trained.predict(grid), resized(grey(shading), size_of(grid.valid))
    theirs = np.log(level + 1e-3 * level.mean() + 1e-20)
    return confidence_of(estimate, is_outlier, local_difference(theirs, estimate.shading[0]))
