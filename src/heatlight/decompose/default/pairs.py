"""Point pairs with soft labels (Eq. 18), from the trained pair network.

Edges cannot tell how two places compare when a railing or another object lies between them.
Pairs can. Besides the paper's "higher" labels there are "equal" ones, as in Intrinsic Images in
the Wild (Bell et al., 2014).
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from heatlight.decompose.default import constants, outputs
from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.default.trained import run_network
from heatlight.decompose.sampling import partners, poisson_disk
from heatlight.model.arrays import FloatImage, size_of


class SoftPairs(NamedTuple):
    ends: NDArray[np.int64]  # (2, N) flat indices into the grid: the brighter point, the darker
    contrast: FloatImage  # (N,) of log brightness, over the photograph's usual contrast
    # (3, N) each: the chances that the brighter point is the lower, equal, or the higher.
    albedo_order: FloatImage
    shading_order: FloatImage


def draw_pairs(
    evidence: Evidence, log_shading: FloatImage, rng: np.random.Generator
) -> list[SoftPairs]:
    """Batches of pairs, each spread over the whole grid."""
    size_px, table = size_of(log_shading), point_table(evidence, log_shading)
    brightness, shading = (
        cv2.blur(plane, (3, 3)).ravel() / evidence.seen.contrast
        for plane in (evidence.seen.log_grey, log_shading)
    )
    is_surface = evidence.is_surface().ravel()
    disk, batches = poisson_disk(size_px, constants.PAIR_SPACING_PX, rng), []
    for _ in range(constants.PAIR_BATCHES):
        points = (disk + rng.integers(0, size_px)) % size_px
        others = partners(points, size_px, constants.PAIR_REACH_PX, rng)
        ends = np.stack([points, others]) @ [1, size_px[0]]
        ends = np.where(np.less(*brightness[ends]), ends[::-1], ends)
        (logits,) = run_network("pairs", ["logits"], brighter=table[ends[0]], darker=table[ends[1]])
        orders = softmax(logits.T.reshape(2, 3, -1), axis=1)
        contrast, light = (np.subtract(*plane[ends]) for plane in (brightness, shading))
        orders += (
            constants.EXACT_LABEL_SHARE
            * evidence.exactness
            * (_exact_orders(contrast, light) - orders)
        )
        orders[1, 1] *= np.exp(-np.hypot(*(points - others).T) / constants.ONE_LIGHT_PX)
        batches.append(SoftPairs(ends, contrast, *(orders * is_surface[ends].prod(axis=0))))
    return batches


def _exact_orders(contrast: FloatImage, light: FloatImage) -> FloatImage:
    """(2, 3, N): the labels of a shading that is known."""
    margin = outputs.equal_within(contrast)
    layers = np.stack([contrast - light, light])
    return np.stack([layers < -margin, np.abs(layers) <= margin, layers > margin], 1, dtype="f")


def point_table(evidence: Evidence, log_shading: FloatImage) -> FloatImage:
    """(H * W, POINT_VALUES), as in training."""
    seen, (y, x) = evidence.seen, np.indices(log_shading.shape)
    shade = cv2.blur(log_shading, (3, 3), borderType=cv2.BORDER_REPLICATE)
    shade -= shade.mean() + shade.std()
    levels = seen.log_grey, log_shading, seen.closed_form
    planes = [
        *(2 * (plane - plane.mean()) / seen.contrast for plane in levels),
        *(4 * seen.chroma),
        *(4 * (seen.chroma - evidence.tint * shade)),
        seen.thermal,
        x / outputs.POINT_UNIT_PX,
        y / outputs.POINT_UNIT_PX,
    ]
    description = evidence.description.transpose(1, 2, 0)[y // 4, x // 4]
    table = np.concatenate([description, np.dstack(planes)], axis=2, dtype=np.float32)
    return table.reshape(-1, outputs.POINT_VALUES)
