"""The solver with no network: the shading whose steps best fit the evidence."""

import numpy as np

from heatlight.decompose.default.confidence import grid_confidence
from heatlight.decompose.default.evidence import Evidence, weigh_evidence
from heatlight.decompose.default.finish import full_size_layers
from heatlight.decompose.default.grid import working_grid
from heatlight.decompose.filters import steps
from heatlight.decompose.photograph import prepare_photograph
from heatlight.decompose.poisson import integrate_gradients
from heatlight.decompose.solution import Solution
from heatlight.model.arrays import FloatImage
from heatlight.model.pair import AlignedPair

_ROUNDS = 25
_FLATNESS = 7e-5  # a pull towards even light, felt only over a hundred pixels or so


def decompose_direct(pair: AlignedPair) -> Solution:
    photograph = prepare_photograph(pair)
    grid = working_grid(pair, photograph)
    evidence = weigh_evidence(grid)
    log_shading = solve_direct(evidence)
    layers = full_size_layers(photograph, grid, log_shading, evidence.tint[:, None, None])
    return Solution(*layers, grid_confidence(grid, evidence, log_shading, photograph.floor))


def solve_direct(evidence: Evidence) -> FloatImage:
    """Log shading s that minimises the sum of weight * |steps(s) - shading_steps|, by ADMM.

    Least squares alone would smear each wrong label into a halo. With absolute errors a closed
    contour is decided by the majority of its length, and the losers are overruled where they lie.
    """
    wanted, weight = evidence.shading_steps, evidence.weight
    log_shading = integrate_gradients(*wanted, flatness=_FLATNESS)
    tension = np.zeros_like(wanted)
    for _ in range(_ROUNDS):
        pulled = steps(log_shading) + tension
        tension = np.minimum(np.maximum(pulled - wanted, -weight), weight)
        log_shading = integrate_gradients(*(pulled - 2 * tension), flatness=_FLATNESS)
    return log_shading
