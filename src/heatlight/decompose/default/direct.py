"""The solver that needs no torch: the shading whose gradients best fit the evidence."""

import numpy as np

from heatlight.decompose.default.confidence import departure, grid_confidence
from heatlight.decompose.default.evidence import Evidence, weigh_evidence
from heatlight.decompose.default.finish import Light, from_full_light, full_size_layers
from heatlight.decompose.default.grid import working_grid
from heatlight.decompose.default.hinting import obeying
from heatlight.decompose.default.light_colour import fitted_tint
from heatlight.decompose.default.outputs import LEVEL_WEIGHT, SOLVE_ROUNDS
from heatlight.decompose.filters import gradients, resized
from heatlight.decompose.photograph import prepare_photograph
from heatlight.decompose.poisson import integrate_gradients
from heatlight.decompose.solution import Solution
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.pair import AlignedPair


def decompose_direct(pair: AlignedPair) -> Solution:
    photograph = prepare_photograph(pair)
    evidence = weigh_evidence(working_grid(pair, photograph))
    log_shading = solve_direct(evidence)
    light = Light(evidence.seen, log_shading, fitted_tint(evidence, log_shading))
    light = obeying(pair, light, evidence)
    return Solution(*full_size_layers(photograph, light), grid_confidence(evidence))


def confidence_in_shading(pair: AlignedPair, shading: FloatImage) -> FloatImage:
    """For another method's (H, W) or (H, W, 3) shading: doubted where it departs from ours."""
    evidence = weigh_evidence(working_grid(pair, prepare_photograph(pair)))
    level = resized(grey(shading), size_of(evidence.level))
    theirs = np.log(level + 1e-3 * level.mean() + 1e-20)
    return grid_confidence(evidence, departure(theirs, solve_direct(evidence)))


def solve_direct(evidence: Evidence) -> FloatImage:
    """The log shading, 0 in full light, whose gradients miss the evidence least, by ADMM.

    Least squares alone would smear each wrong label into a halo. With absolute errors, each over
    the network's doubt in it, the doubtful labels are overruled where they lie.
    """
    wanted = evidence.shading_gradients - gradients(evidence.level)
    firmness = evidence.firmness()
    rounds, flatness = SOLVE_ROUNDS, LEVEL_WEIGHT
    if np.mean(firmness == 0) > 0.1:
        # A black surround says nothing. It takes longer to let go, and its level must not pull.
        rounds, flatness = 5 * rounds, flatness / 30
    correction = integrate_gradients(*wanted, flatness=flatness)
    tension, least = np.zeros_like(wanted), -firmness
    for _ in range(rounds):
        pulled = gradients(correction)
        pulled += tension
        np.minimum(np.maximum(pulled - wanted, least, out=tension), firmness, out=tension)
        pulled -= 2 * tension
        correction = integrate_gradients(*pulled, flatness=flatness)
    return from_full_light(evidence.level + correction, evidence.is_surface())
