"""How far each pixel of a result can be trusted."""

import numpy as np

from heatlight.decompose.default import constants
from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.filters import blur, grow
from heatlight.model.arrays import FloatImage


def grid_confidence(evidence: Evidence, disagreement: FloatImage | None = None) -> FloatImage:
    """1 for no expected error, and 0 where the heat is not from light.

    `disagreement` is a further error of log albedo, such as the spread of several opinions.
    """
    error = evidence.error if disagreement is None else evidence.error + blur(disagreement, 1.5)
    # From even odds on, a pixel is not trusted at all.
    trust = np.clip(1.5 - 3 * grow(evidence.not_from_light.max(axis=0), 1), 0, 1)
    trust *= bool(np.ptp(evidence.seen.thermal))  # a flat thermal image is a capped lens
    return trust * np.exp2(error / np.float32(-constants.HALVING_ERROR))


def departure(log_shading: FloatImage, other: FloatImage) -> FloatImage:
    """How far two shadings differ at each pixel, against its surroundings."""
    difference = log_shading - other
    return np.abs(difference - blur(difference, constants.SURROUNDINGS_PX))
