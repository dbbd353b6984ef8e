"""Groups of tied shots, each with one albedo and one scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from heatlight.decompose.consistency.fields import drawn_field, solve_fields
from heatlight.decompose.consistency.overlaps import Ties
from heatlight.decompose.consistency.views import ShotView, tone_of
from heatlight.decompose.filters import blur, resized
from heatlight.decompose.reflectance import relative_gain, rescaled
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.decomposition import Decomposition

# In a fixed view, more than this in log albedo is a thing that came or went.
_REAL_CHANGE, _REAL_CHANGE_OF_COLOUR = 0.55, 0.25
_MOST_FRAMES = 31  # enough for a median


@dataclass(frozen=True, slots=True, eq=False)
class Change:
    """What to add to one shot's log albedo."""

    field: FloatImage
    tone_limits: tuple[float, float]
    rest: FloatImage  # a small (H, W, 3)

    def drawn(self, result: Decomposition) -> FloatImage:
        change = drawn_field(self.field, tone_of(result, self.tone_limits))
        return np.add(change, resized(self.rest, size_of(change)), out=change)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Group:
    """Shots that are tied to each other, directly or through others."""

    changes: dict[int, Change]  # by the view's index
    is_absolute: bool
    difference_before: float  # the median at the tied points, as a share
    difference: float
    reference_spread: float  # how far its references disagree, as a share

    def corrected(self, index: int, result: Decomposition) -> Decomposition:
        """That view's result as it is in this group. It overwrites the arrays that it is given."""
        change = self.changes[index].drawn(result)
        albedo, shading = rescaled(result.albedo, result.shading, np.exp(change, out=change))
        return replace(result, albedo=albedo, shading=shading, is_absolute=self.is_absolute)


def solve_groups(views: Sequence[ShotView], ties: Ties) -> Iterator[Group]:
    """A view with no tie is in no group."""
    for members, own in _joined(ties):
        yield _solve_group(members, [views[index] for index in members], own)


def _joined(ties: Ties) -> Iterator[tuple[list[int], Ties]]:
    """Each set of joined views, and its ties by the places in that set."""
    if not ties:
        return
    links = np.transpose(list(ties))
    graph = sparse.coo_matrix((np.ones(len(ties)), tuple(links)), shape=(links.max() + 1,) * 2)
    labels = connected_components(graph, directed=False)[1]
    by_label: dict[int, Ties] = {}
    for pair, tie in sorted(ties.items()):
        by_label.setdefault(labels[pair[0]], {})[pair] = tie
    for own in by_label.values():
        place = {index: n for n, index in enumerate(np.unique(list(own)).tolist())}
        yield list(place), {(place[a], place[b]): tie for (a, b), tie in own.items()}


def _solve_group(members: list[int], views: list[ShotView], ties: Ties) -> Group:
    fields = solve_fields(views, ties)
    changes = list(map(_small_change, fields, views))
    # Before steadying, which may paint out a card that only one frame shows.
    drifts = [
        (view.at(view.anchor_uv) - _changed(view, change).at(view.anchor_uv))[0, :3]
        for view, change in zip(views, changes, strict=True)
        if view.anchor_uv is not None
    ]
    for frames in _fixed_views(ties):
        _steady([views[index] for index in frames], [changes[index] for index in frames])
    changed = [_changed(view, change) for view, change in zip(views, changes, strict=True)]
    shift = np.mean(drifts, axis=0) if drifts else np.log(min(map(_relative_gain, changed)))
    for change, field, view in zip(changes, fields, views, strict=True):
        change += shift - _small_change(field, view)
    limits = (view.tone_limits for view in views)
    return Group(
        changes=dict(zip(members, map(Change, fields, limits, changes), strict=True)),
        is_absolute=bool(drifts),
        difference_before=tied_difference(views, ties),
        difference=tied_difference(changed, ties),
        reference_spread=float(np.expm1(np.ptp(drifts, axis=0).max())) if drifts else 0.0,
    )


def tied_difference(views: Sequence[ShotView], ties: Ties) -> float:
    """The median difference of albedo at the tied points, as a share of the lower value."""
    gaps = [views[a].at(tie.first_uv) - views[b].at(tie.second_uv) for (a, b), tie in ties.items()]
    return float(np.expm1(np.median(np.abs(np.vstack(gaps)[:, :3]))))


def _fixed_views(ties: Ties) -> list[list[int]]:
    """Each is one frame and those that match it. A chain of such matches could creep."""
    frames: dict[int, list[int]] = {}
    followers: set[int] = set()
    for (first, second), tie in sorted(ties.items()):
        if tie.is_still and not {first, second} & followers:
            frames.setdefault(first, [first]).append(second)
            followers.add(second)
    return list(frames.values())


def _steady(frames: list[ShotView], changes: list[FloatImage]) -> None:
    """A camera that stood still has every pixel tied, so each is drawn to its usual albedo.

    That also takes out the sharp ghosts of moving shadows, which no smooth field can.
    """
    both = list(zip(frames, changes, strict=True))
    voters = both[:: -(-len(both) // _MOST_FRAMES)]
    ordered = np.sort([frame.values[..., :3] + change for frame, change in voters], axis=0)
    low, high = ordered[(len(voters) - 1) // 2], ordered[len(voters) // 2]
    for frame, change in both:
        miss = (low + high) / 2 - frame.values[..., :3] - change
        # Where half of the frames show a thing, the median is only halfway to the other half.
        whole = miss + np.sign(miss) * (high - low) / 2
        level = grey(whole)
        colour = np.linalg.norm(whole - level[..., None], axis=2)
        size = np.maximum(np.abs(level) / _REAL_CHANGE, colour / _REAL_CHANGE_OF_COLOUR)
        change += miss / (1 + blur(size, 1.0)[..., None] ** 8)


def _small_change(field: FloatImage, view: ShotView) -> FloatImage:
    return drawn_field(field, view.tone.astype(np.float32))


def _changed(view: ShotView, change: FloatImage) -> ShotView:
    values = view.values.copy()
    values[..., :3] += change
    return replace(view, values=values)


def _relative_gain(view: ShotView) -> float:
    values = view.values.astype(np.float32)
    return relative_gain(np.exp(values[..., :3]), values[..., 3])
