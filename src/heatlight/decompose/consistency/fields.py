"""A colour gain and a smooth field for each shot, in log albedo, that make tied points agree.

A field is bilinear between a square of nodes. It costs more where its shot is more confident, so
the less sure of two shots gives way.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, spsolve

from heatlight.decompose.consistency.overlaps import Ties
from heatlight.decompose.consistency.views import ShotView
from heatlight.model.arrays import FloatImage, Mask, Points, Size

_NODES = 17  # along each side of a picture
# These two weigh against a whole picture's worth of ties.
_STIFFNESS = 0.02
_RELUCTANCE = 0.01  # to leave 0
_LEAST_TRUST = 0.1  # added to a confidence
_GONE_WEIGHT = 1e-3
_OUTLIER = 0.15  # the difference in log albedo that halves a point's weight
_ROUNDS = 3
_MOST_ITERATIONS = 200


def solve_fields(views: Sequence[ShotView], ties: Ties) -> FloatImage:
    """(N, nodes, nodes, 3), gains included. The ties must join all the views."""
    blocks, gaps, weights = [], [], []
    for (first, second), tie in ties.items():
        ours, theirs = views[first].at(tie.first_uv), views[second].at(tie.second_uv)
        blocks.append(
            _basis(first, len(views), tie.first_uv) - _basis(second, len(views), tie.second_uv)
        )
        gaps.append(theirs[:, :3] - ours[:, :3])
        trust = _LEAST_TRUST + np.minimum(ours[:, 3], theirs[:, 3])
        on_card = views[first].is_on_card(tie.first_uv) | views[second].is_on_card(tie.second_uv)
        if _is_card_gone(gaps[-1], on_card):
            trust[on_card] *= _GONE_WEIGHT
        weights.append(trust * np.float32(tie.area / len(trust)))
    gains = np.repeat(_gains(views, ties, gaps, weights), _NODES**2, axis=0).astype(np.float32)
    basis = sparse.vstack(blocks, "csr")
    fields = _smooth_part(basis, np.vstack(gaps) - basis @ gains, np.concatenate(weights), views)
    return (gains + fields).reshape(len(views), _NODES, _NODES, 3)


def drawn_field(field: FloatImage, size_px: Size) -> FloatImage:
    """One shot's field as a picture of (H, W, 3)."""
    columns, rows = (_hats((np.arange(side) + 0.5) / side) for side in size_px)
    return np.dstack([rows @ field[..., channel] @ columns.T for channel in range(3)])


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
        weighted = basis.T @ sparse.diags(weight / (1 + miss / _OUTLIER**2))
        normal = (weighted @ basis + prior).tocsr()
        scaling = sparse.diags(1 / normal.diagonal())
        for channel, wanted in enumerate((weighted @ gap).T):
            start = fields[:, channel]
            fields[:, channel] = cg(
                normal, wanted, start, maxiter=_MOST_ITERATIONS, M=scaling, atol=1e-12
            )[0]
    return fields


def _prior(view: ShotView) -> sparse.spmatrix:
    across = sparse.diags([-1.0, 1.0], [0, 1], (_NODES - 1, _NODES))
    roughness = sparse.kronsum(across.T @ across, across.T @ across)
    confidence = view.values[..., 3].astype(np.float32)
    trust = _LEAST_TRUST + cv2.resize(confidence, (_NODES, _NODES), interpolation=cv2.INTER_AREA)
    return (_STIFFNESS * roughness + _RELUCTANCE * sparse.diags(trust.ravel())) / _NODES**2


def _basis(view: int, views: int, points_uv: Points) -> sparse.csr_matrix:
    """From the nodes of all the views to the field at these points of one."""
    across, down = (_hats(points_uv[:, axis]) for axis in range(2))
    own = sparse.csr_matrix((down[:, :, None] * across[:, None]).reshape(len(points_uv), -1))
    shape = (len(points_uv), views * _NODES**2)
    return sparse.csr_matrix((own.data, own.indices + view * _NODES**2, own.indptr), shape)


def _hats(shares: Points) -> FloatImage:
    """(N, nodes): the weights of linear interpolation."""
    distance = np.abs(shares[:, None] * (_NODES - 1) - np.arange(_NODES))
    return np.maximum(1 - distance, 0).astype(np.float32)
