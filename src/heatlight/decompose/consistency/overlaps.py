"""Which shots overlap. Each is compared with a few others, however many there are."""

from collections.abc import Sequence

import numpy as np

from heatlight.decompose.consistency.ties import Tie, tie_views
from heatlight.decompose.consistency.views import ShotView, nearest_descriptors
from heatlight.model.progress import Progress, no_progress

Ties = dict[tuple[int, int], Tie]  # by the views' indices, the lower first

_CANDIDATES = 6
_VOTERS = 600  # of each view's features
_NEIGHBOURS = 10
_DISTINCT = 0.8  # a vote needs this share, or less, of the farthest neighbour's distance
_STAGE = "Matching shots"


def find_ties(views: Sequence[ShotView], progress: Progress = no_progress) -> Ties:
    """The views are in the order of their taking, but a later one may return to any place."""
    if len(views) < 2:
        return {}
    tried: dict[tuple[int, int], Tie | None] = {}

    def attempt(one: int, other: int) -> Tie | None:
        first, second = sorted((one, other))
        if first != second and (first, second) not in tried:
            tried[first, second] = tie_views(views[first], views[second])
        return tried.get((first, second))

    # Repeats of one view would crowd every other out of the search, so only the first enters it.
    places = [0]
    for index in range(1, len(views)):
        progress(_STAGE, index, 2 * len(views))
        previous, since = attempt(index - 1, index), attempt(places[-1], index)
        if not (since and since.is_same_view):
            places.append(index)
        elif previous and previous.is_still and not since.is_still:  # the tripod was nudged
            places.append(index - 1)
        else:
            attempt((places[-1] + index) // 2, index)
    for place, others in zip(places, _likeliest([views[i] for i in places]), strict=True):
        progress(_STAGE, len(views) + place, 2 * len(views))
        for other in others:
            attempt(place, places[other])
    progress(_STAGE, 2 * len(views), 2 * len(views))
    return {pair: tie for pair, tie in tried.items() if tie}


def _likeliest(views: Sequence[ShotView]) -> list[list[int]]:
    """For each view, the others whose features are most often the nearest to its own."""
    if len(views) <= 2 * _CANDIDATES:
        return [list(range(index)) for index in range(len(views))]
    voters = [view.features.descriptors[:_VOTERS] for view in views]
    owners = np.repeat(np.arange(len(views)), list(map(len, voters)))
    if len(owners) < _NEIGHBOURS:
        return [[] for _ in views]
    everyone = np.vstack(voters)
    nearest, squares = nearest_descriptors(everyone, everyone, _NEIGHBOURS)
    is_vote = (squares < _DISTINCT**2 * squares[:, -1:]) & (owners[nearest] != owners[:, None])
    ends = np.cumsum(list(map(len, voters)))[:-1]
    found = []
    for chosen, counts in zip(
        np.split(owners[nearest], ends), np.split(is_vote, ends), strict=True
    ):
        others, votes = np.unique(chosen[counts], return_counts=True)
        found.append(others[np.argsort(-votes, kind="stable")[:_CANDIDATES]].tolist())
    return found
