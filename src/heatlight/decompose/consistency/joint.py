"""One albedo and one scale for each group of overlapping shots.

Each shot gets a colour gain and a smooth field in log albedo that make the correspondences agree.
A field is smooth in position and in the photograph's tone, like a bilateral grid (Chen et al.,
2007), so it can remove a whole shadow that one shot kept, and stop at its edge. It costs more where
its shot is more confident, so the less confident of two shots changes more.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.sparse.linalg import aslinearoperator, cg, spsolve

from heatlight.decompose.consistency.matching import Overlap, Overlaps
from heatlight.decompose.consistency.views import ShotView, Views, tone_of
from heatlight.decompose.filters import blur, resized
from heatlight.decompose.reflectance import relative_gain, rescaled
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Points, size_of
from heatlight.model.decomposition import Decomposition

# In a fixed view, more than this in log albedo is a thing that came or went.
_REAL_CHANGE, _REAL_CHANGE_OF_COLOUR = 0.55, 0.25
_MOST_MISFIT = 0.2  # of a group's references, as of one shot's: a standard deviation in log albedo
_MOST_FRAMES = 31  # enough for a median
_FULLY_MEASURED = 500  # overlaps; of more, only some of the points go into `difference`
_NODES = 25  # along each side of a picture
_TONES = 7
_FIELD_SHAPE = (_TONES, _NODES, _NODES, 3)
_FIELD_SIZE = _TONES * _NODES**2
# The priors' weights, against a whole picture's worth of correspondences.
_SMOOTHNESS = 0.016
_TONE_SMOOTHNESS = 0.2
_SHRINKAGE = 0.06  # towards no change, times the cube of the confidence
_LEAST_CONFIDENCE = 0.1  # added to each
_REMOVED_CARD_WEIGHT = 1e-3
_OUTLIER = 0.15  # the difference in log albedo that halves a point's weight
_PROBES = 8000  # of a view, to find how much of it each node holds
_TILE_PX = 512
_ROUNDS = 3
_MOST_ITERATIONS = 200
_WINDOW = 100  # views that are solved at once, which bounds the memory


def solve_groups(views: Views, overlaps: Overlaps) -> Iterator["Group"]:
    """A view that overlaps no other is in no group."""
    if overlaps:
        labels = connected_components(_overlap_graph(overlaps), directed=False)[1]
        by_label: dict[int, Overlaps] = {}
        for pair, overlap in sorted(overlaps.items()):
            by_label.setdefault(labels[pair[0]], {})[pair] = overlap
        yield from (Group(views, own) for own in by_label.values())


class Group:
    """Shots that overlap, directly or through others. It holds no picture of any of them."""

    def __init__(self, views: Views, overlaps: Overlaps) -> None:
        self._views, self._overlaps = views, overlaps
        self._fields = _solve_fields(views, overlaps)
        self._fixed_views = _fixed_views(overlaps)
        self._middle_values = lru_cache(maxsize=4)(self._find_middle_values)
        self.members = list(self._fields)  # the views' indices
        # How far the field moved each reference. Steadying could hide a card that one frame shows.
        drifts = [
            (views[index].at(anchor) - self._finished(index, steadied=False).at(anchor))[0, :3]
            for index in self.members
            if (anchor := views[index].anchor_uv) is not None
        ]
        self.is_absolute = bool(drifts and np.mean(drifts, axis=1).std() < _MOST_MISFIT)
        # How far the references disagree, and the median difference at the correspondences before
        # and after, all as shares.
        self.reference_spread = float(np.expm1(np.ptp(drifts, axis=0).max())) if drifts else 0.0
        self.difference_before = self._difference(views[index] for index in self.members)
        self.difference = self._difference(map(self._finished, self.members))
        finished = (self._finished(index).values for index in self.members)
        gains = (relative_gain(np.exp(values[..., :3]), values[..., 3]) for values in finished)
        self._shift = np.mean(drifts, axis=0) if drifts else np.log(min(gains))

    def corrected(self, index: int, result: Decomposition) -> Decomposition:
        """That view's result as it is in this group. It overwrites the arrays that it is given."""
        change = drawn_field(self._fields[index], tone_of(result, self._views[index].tone_limits))
        change += self._shift
        if index in self._fixed_views:
            change += resized(self._steadying(index), size_of(change))
        albedo, shading = rescaled(result.albedo, result.shading, np.exp(change, out=change))
        return replace(result, albedo=albedo, shading=shading, is_absolute=self.is_absolute)

    def _log_albedo(self, index: int) -> FloatImage:
        """A view's, with its field."""
        view = self._views[index]
        return view.values[..., :3] + drawn_field(self._fields[index], view.tone.astype(np.float32))

    def _finished(self, index: int, *, steadied: bool = True) -> ShotView:
        view, log_albedo = self._views[index], self._log_albedo(index)
        if steadied and index in self._fixed_views:
            log_albedo += self._steadying(index)
        return replace(view, values=np.dstack([log_albedo, view.values[..., 3]]))

    def _steadying(self, index: int) -> FloatImage:
        """A camera that stood still matches at every pixel, so each is pulled to its median.

        That also takes out the sharp ghosts of moving shadows, which no smooth field can.
        """
        frames = self._fixed_views[index]
        low, high = self._middle_values(tuple(frames[:: -(-len(frames) // _MOST_FRAMES)]))
        error = (low + high) / 2 - self._log_albedo(index)
        # Where half of the frames show a thing, the median is only halfway to the other half.
        whole = error + np.sign(error) * (high - low) / 2
        level = grey(whole)
        colour = np.linalg.norm(whole - level[..., None], axis=2)
        size = np.maximum(np.abs(level) / _REAL_CHANGE, colour / _REAL_CHANGE_OF_COLOUR)
        return error / (1 + blur(size, 1.0)[..., None] ** 8)

    def _find_middle_values(self, frames: tuple[int, ...]) -> FloatImage:
        ordered = np.sort([self._log_albedo(index) for index in frames], axis=0)
        return ordered[[(len(frames) - 1) // 2, len(frames) // 2]]

    def _difference(self, views: Iterator[ShotView]) -> float:
        """The median difference of albedo at the correspondences, as a share of the lower value."""
        step, gaps = 1 + len(self._overlaps) // _FULLY_MEASURED, {}
        for index, view in zip(self.members, views, strict=True):
            for pair, overlap in self._overlaps.items():
                if index == pair[0]:
                    gaps[pair] = view.at(overlap.first_uv[::step])[:, :3]
                elif index == pair[1]:
                    gaps[pair] -= view.at(overlap.second_uv[::step])[:, :3]
        return float(np.expm1(np.median(np.abs(np.vstack(list(gaps.values()))))))


def _fixed_views(overlaps: Overlaps) -> dict[int, list[int]]:
    """For each frame of a fixed view, all its frames. All match the first, against drift."""
    frames: dict[int, list[int]] = {}
    for (first, second), overlap in overlaps.items():
        if overlap.is_still and second not in frames and frames.get(first, [first])[0] == first:
            frames[second] = frames.setdefault(first, [first])
            frames[first].append(second)
    return frames


def _solve_fields(views: Views, overlaps: Overlaps) -> dict[int, FloatImage]:
    """(tones, nodes, nodes, 3), gain included, for each view. The overlaps must join them all.

    The gains are solved together. The fields act locally, so a large group is solved in a sliding
    window, with the views behind it held fixed.
    """
    fields = _gains(views, overlaps)
    order = breadth_first_order(_overlap_graph(overlaps), min(fields), directed=False)[0].tolist()
    waiting = set(order)
    while order:
        window = order[:_WINDOW]
        # Its last quarter is solved again, together with the neighbours that lie ahead.
        done = len(order) if len(order) <= _WINDOW else _WINDOW * 3 // 4
        ahead = set(order[_WINDOW:])
        near = {
            pair: overlap
            for pair, overlap in overlaps.items()
            if ahead.isdisjoint(pair) and not waiting.isdisjoint(pair)
        }
        changes = _solve_window(views, window, near, fields)
        for index, change in zip(window[:done], changes, strict=False):
            fields[index] += change
            waiting.remove(index)
        order = order[done:]
    return {index: field.reshape(_FIELD_SHAPE) for index, field in sorted(fields.items())}


def _overlap_graph(overlaps: Overlaps) -> sparse.csr_matrix:
    links = np.transpose(list(overlaps))
    return sparse.csr_matrix((np.ones(len(overlaps)), tuple(links)), (links.max() + 1,) * 2)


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


def _gap(first: ShotView, second: ShotView, overlap: Overlap) -> tuple[FloatImage, FloatImage]:
    """The second's log albedo less the first's at each correspondence, and the weight of each."""
    ours, theirs = first.at(overlap.first_uv), second.at(overlap.second_uv)
    gap = theirs[:, :3] - ours[:, :3]
    weight = _LEAST_CONFIDENCE + np.minimum(ours[:, 3], theirs[:, 3])
    # A plain card that only one shot shows matches the plain wall that it covered.
    on_card = first.is_on_card(overlap.first_uv) | second.is_on_card(overlap.second_uv)
    if on_card.any() and not on_card.all():
        excess = np.median(gap[on_card], axis=0) - np.median(gap[~on_card], axis=0)
        if np.abs(excess).max() > _OUTLIER / 2:
            weight[on_card] *= _REMOVED_CARD_WEIGHT
    return gap, weight * np.float32(overlap.area / len(weight))


def _gains(views: Views, overlaps: Overlaps) -> dict[int, FloatImage]:
    """Constant fields, solved directly: an iteration would cross a long chain only slowly."""
    wanted, weights = [], []
    for (first, second), overlap in overlaps.items():
        gap, weight = _gap(views[first], views[second], overlap)
        wanted.append(np.median(gap[weight >= 0.9 * weight.mean()], axis=0))
        weights.append(float(weight.sum()))
    members, columns = np.unique(np.ravel(list(overlaps)), return_inverse=True)
    rows = np.repeat(np.arange(len(overlaps)), 2)
    across = sparse.csr_matrix((np.tile([1.0, -1.0], len(overlaps)), (rows, columns)))
    weighted = across.T @ sparse.diags(weights)
    held = sparse.diags([1e-9 if views[index].anchor_uv is None else 1.0 for index in members])
    gains = spsolve((weighted @ across + held).tocsc(), weighted @ np.array(wanted))
    fields = (np.tile(gain.astype(np.float32), (_FIELD_SIZE, 1)) for gain in gains)
    return dict(zip(members.tolist(), fields, strict=True))


def _solve_window(
    views: Views, window: list[int], overlaps: Overlaps, fields: dict[int, FloatImage]
) -> FloatImage:
    """What to add to each field. Reweighted, so that a glint or a passer-by pulls little."""
    basis, gap, weight = _equations(views, window, overlaps, fields)
    prior = sparse.block_diag([_prior(views[index]) for index in window], "csr", np.float32)
    changes = np.zeros((basis.shape[1], 3), np.float32)
    for _ in range(_ROUNDS):
        error = np.square(gap - basis @ changes).mean(axis=1)
        robust = weight / (1 + error / _OUTLIER**2)
        # The normal equations are never multiplied out, which would take several times the memory.
        left, middle, right = map(aslinearoperator, (basis.T, sparse.diags(robust), basis))
        normal = left @ middle @ right + aslinearoperator(prior)
        scaling = sparse.diags(1 / (basis.power(2).T @ robust + prior.diagonal()))
        for channel, wanted in enumerate((basis.T @ (robust[:, None] * gap)).T):
            start = changes[:, channel]
            changes[:, channel] = cg(
                normal, wanted, start, maxiter=_MOST_ITERATIONS, M=scaling, atol=1e-12
            )[0]
    return changes.reshape(len(window), _FIELD_SIZE, 3)


def _equations(
    views: Views, window: list[int], overlaps: Overlaps, fields: dict[int, FloatImage]
) -> tuple[sparse.csr_matrix, FloatImage, FloatImage]:
    """A row for each correspondence: the window's nodes, the gap still to close, its weight."""
    blocks, gaps, weights = [], [], []
    for (first, second), overlap in overlaps.items():
        gap, weight = _gap(views[first], views[second], overlap)
        block = sparse.csr_matrix((len(gap), len(window) * _FIELD_SIZE), dtype=np.float32)
        for index, uv, sign in ((first, overlap.first_uv, 1), (second, overlap.second_uv, -1)):
            own = sign * _basis(views[index], uv)
            gap -= own @ fields[index]
            if index in window:
                columns = own.indices + window.index(index) * _FIELD_SIZE
                block += sparse.csr_matrix((own.data, columns, own.indptr), block.shape)
        blocks.append(block)
        gaps.append(gap)
        weights.append(weight)
    return sparse.vstack(blocks, "csr"), np.vstack(gaps), np.concatenate(weights)


def _prior(view: ShotView) -> sparse.spmatrix:
    places = np.random.default_rng(0).random((_PROBES, 2))
    confidence = _LEAST_CONFIDENCE + view.at(places)[:, 3]
    mass = _basis(view, places).T @ confidence**3 / _PROBES
    return float(confidence.mean()) * _field_roughness() + _SHRINKAGE * sparse.diags(mass)


@cache
def _field_roughness() -> sparse.spmatrix:
    steps = (sparse.diags([-1.0, 1.0], [0, 1], (n - 1, n)) for n in (_NODES, _TONES))
    in_space, in_tone = (step.T @ step for step in steps)
    at_one_tone = _SMOOTHNESS * sparse.kronsum(in_space, in_space)
    return sparse.kronsum(at_one_tone, _TONE_SMOOTHNESS * in_tone) / _FIELD_SIZE


def _basis(view: ShotView, points_uv: Points) -> sparse.csr_matrix:
    """Trilinear interpolation, from a view's nodes to its field at these points."""
    count, tone = len(points_uv), view.tone_at(points_uv)
    nodes, weights = np.zeros((count, 1), int), np.ones((count, 1), np.float32)
    for place, size in ((tone, _TONES), (points_uv[:, 1], _NODES), (points_uv[:, 0], _NODES)):
        lower, share = (x[:, None] for x in _cell(place, size))
        nodes = np.hstack([nodes * size + lower, nodes * size + lower + 1])
        weights = np.hstack([weights * (1 - share), weights * share])
    starts = np.arange(count + 1) * nodes.shape[1]
    return sparse.csr_matrix((weights.ravel(), nodes.ravel(), starts), (count, _FIELD_SIZE))


def _cell(place: FloatImage | Points, nodes: int) -> tuple[NDArray[np.int8], FloatImage]:
    """For places from 0 to 1, the node before each, and how far it is to the next."""
    position = np.clip(place, 0, 1).astype(np.float32) * (nodes - 1)
    lower = np.minimum(position.astype(np.int8), nodes - 2)
    return lower, position - lower
