"""A colour gain and a smooth field for each shot, in log albedo, that make tied points agree.

A field is smooth in position and in the photograph's tone, like a bilateral grid (Chen et al.,
2007). So it can mend a whole shadow that one shot kept, and stop at its edge. It costs more where
its shot is more confident, so the less sure of two shots gives way.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, spsolve

from heatlight.decompose.consistency.overlaps import Ties
from heatlight.decompose.consistency.views import ShotView
from heatlight.model.arrays import FloatImage, Mask, Points

_NODES = 25  # along each side of a picture
_TONES = 7
# These weigh against a whole picture's worth of ties.
_STIFFNESS = 0.016
_RELUCTANCE = 0.06  # to leave 0, times the cube of the trust
_TONE_STIFFNESS = 0.2  # from one tone to the next
_LEAST_TRUST = 0.1  # added to a confidence
_GONE_WEIGHT = 1e-3
_OUTLIER = 0.15  # the difference in log albedo that halves a point's weight
_PROBES = 8000  # of a view, to find how much of it each node holds
_TILE_PX = 512
_ROUNDS = 3
_MOST_ITERATIONS = 200


def solve_fields(views: Sequence[ShotView], ties: Ties) -> FloatImage:
    """(N, tones, nodes, nodes, 3), gains included. The ties must join all the views."""
    blocks, gaps, weights = [], [], []
    for (first, second), tie in ties.items():
        ours, theirs = views[first].at(tie.first_uv), views[second].at(tie.second_uv)
        blocks.append(_basis(views, first, tie.first_uv) - _basis(views, second, tie.second_uv))
        gaps.append(theirs[:, :3] - ours[:, :3])
        trust = _LEAST_TRUST + np.minimum(ours[:, 3], theirs[:, 3])
        on_card = views[first].is_on_card(tie.first_uv) | views[second].is_on_card(tie.second_uv)
        if _is_card_gone(gaps[-1], on_card):
            trust[on_card] *= _GONE_WEIGHT
        weights.append(trust * np.float32(tie.area / len(trust)))
    gains = np.repeat(_gains(views, ties, gaps, weights), _TONES * _NODES**2, axis=0).astype(
        np.float32
    )
    basis = sparse.vstack(blocks, "csr")
    del blocks
    fields = _smooth_part(basis, np.vstack(gaps) - basis @ gains, np.concatenate(weights), views)
    return (gains + fields).reshape(len(views), _TONES, _NODES, _NODES, 3)


def drawn_field(field: FloatImage, tone: FloatImage) -> FloatImage:
    """One shot's field as a picture of (H, W, 3), for its tones (H, W)."""
    height, width = tone.shape
    x, y = ((np.arange(n, dtype=np.float32) + 0.5) * (_NODES - 1) / n for n in (width, height))
    stacked, drawn = field.reshape(-1, _NODES, 3), np.empty((height, width, 3), np.float32)
    for top, left in product(range(0, height, _TILE_PX), range(0, width, _TILE_PX)):
        rows, columns = slice(top, top + _TILE_PX), slice(left, left + _TILE_PX)
        darker, share = _cell(tone[rows, columns], _TONES)
        across, down = np.meshgrid(x[columns], y[rows])
        down += _NODES * darker.astype(np.float32)
        low, high = (cv2.remap(stacked, across, down + k, cv2.INTER_LINEAR) for k in (0, _NODES))
        drawn[rows, columns] = low + (high - low) * share[..., None]
    return drawn


def _is_card_gone(gap: FloatImage, on_card: Mask) -> bool:
    """A plain card is tied to the plain wall that it covered, and would pass its error to all."""
    if on_card.all() or not on_card.any():
        return False
    excess = np.median(gap[on_card], axis=0) - np.median(gap[~on_card], axis=0)
    return bool(np.abs(excess).max() > _OUTLIER / 2)


def _gains(
    views: Sequence[ShotView], ties: Ties, gaps: Sequence[FloatImage], weights: Sequence[FloatImage]
) -> FloatImage:
    """(N, 3), solved directly: an iteration would cross a long chain of shots only slowly."""
    places = (np.repeat(np.arange(len(ties)), 2), np.ravel(list(ties)))
    across = sparse.csr_matrix((np.tile([1.0, -1.0], len(ties)), places))
    weighted = across.T @ sparse.diags([float(weight.sum()) for weight in weights])
    held = sparse.diags([1e-9 if view.anchor_uv is None else 1.0 for view in views])
    surer = (gap[w >= 0.9 * w.mean()] for gap, w in zip(gaps, weights, strict=True))
    wanted = [np.median(gap, axis=0) for gap in surer]
    return spsolve((weighted @ across + held).tocsc(), weighted @ np.array(wanted))


def _smooth_part(
    basis: sparse.csr_matrix, gap: FloatImage, weight: FloatImage, views: Sequence[ShotView]
) -> FloatImage:
    """Reweighted least squares, so that a glint or a passer-by pulls little."""
    prior = sparse.block_diag([_prior(view) for view in views], "csr", np.float32)
    fields = np.zeros((basis.shape[1], 3), np.float32)
    for _ in range(_ROUNDS):
        miss = np.square(gap - basis @ fields).mean(axis=1)
        robust = weight / (1 + miss / _OUTLIER**2)
        normal = _normal_equations(basis, robust, prior)
        scaling = sparse.diags(1 / (basis.power(2).T @ robust + prior.diagonal()))
        for channel, wanted in enumerate((basis.T @ (robust[:, None] * gap)).T):
            start = fields[:, channel]
            fields[:, channel] = cg(
                normal, wanted, start, maxiter=_MOST_ITERATIONS, M=scaling, atol=1e-12
            )[0]
    return fields


def _normal_equations(
    basis: sparse.csr_matrix, weight: FloatImage, prior: sparse.csr_matrix
) -> LinearOperator:
    """Never multiplied out, which would take several times the memory."""
    return LinearOperator(
        prior.shape, lambda x: basis.T @ (weight * (basis @ x)) + prior @ x, dtype=np.float32
    )


def _prior(view: ShotView) -> sparse.spmatrix:
    places = np.random.default_rng(0).random((_PROBES, 2))
    trust = _LEAST_TRUST + view.at(places)[:, 3]
    mass = _basis([view], 0, places).T @ trust**3 / _PROBES
    return float(trust.mean()) * _field_roughness() + _RELUCTANCE * sparse.diags(mass)


@cache
def _field_roughness() -> sparse.spmatrix:
    at_one_tone = _STIFFNESS * sparse.kronsum(_roughness(_NODES), _roughness(_NODES))
    return sparse.kronsum(at_one_tone, _TONE_STIFFNESS * _roughness(_TONES)) / (_TONES * _NODES**2)


def _roughness(nodes: int) -> sparse.spmatrix:
    across = sparse.diags([-1.0, 1.0], [0, 1], (nodes - 1, nodes))
    return across.T @ across


def _basis(views: Sequence[ShotView], index: int, points_uv: Points) -> sparse.csr_matrix:
    """From the nodes of all the views to the field at these points of one."""
    count = len(points_uv)
    nodes, weights = np.full((count, 1), index), np.ones((count, 1), np.float32)
    tone = views[index].tone_at(points_uv)
    for place, size in ((tone, _TONES), (points_uv[:, 1], _NODES), (points_uv[:, 0], _NODES)):
        lower, share = (x[:, None] for x in _cell(place, size))
        nodes = np.hstack([nodes * size + lower, nodes * size + lower + 1])
        weights = np.hstack([weights * (1 - share), weights * share])
    starts = np.arange(count + 1) * nodes.shape[1]
    shape = (count, len(views) * _TONES * _NODES**2)
    return sparse.csr_matrix((weights.ravel(), nodes.ravel(), starts), shape)


def _cell(place: FloatImage | Points, nodes: int) -> tuple[NDArray[np.int8], FloatImage]:
    """For places from 0 to 1, the node before each, and how far it is to the next."""
    position = np.clip(place, 0, 1).astype(np.float32) * (nodes - 1)
    lower = np.minimum(position.astype(np.int8), nodes - 2)
    return lower, position - lower
