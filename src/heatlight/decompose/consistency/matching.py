"""Which shots overlap, and their correspondences, with no camera poses.

Each shot is compared with a few others, however many there are. Matched features propose
homographies, and optical flow refines each. A point is kept only where the two pictures then look
alike, and a repeated poster or window alone is no overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from heatlight.decompose.consistency.views import TEXTURE_PER_LOG, Keypoints, ShotView, Views
from heatlight.decompose.filters import blur
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Points
from heatlight.model.progress import Progress, no_progress

_STAGE = "Matching shots"
_CANDIDATES = 6  # of the other shots, for each
_VOTERS = 600  # of each view's features
_VOTER_DIMENSIONS = 40  # of 128, by PCA, so that the index of thousands of shots fits in memory
_NEIGHBOURS = 10
_SEARCH = {"checks": 48}
_RATIO = 0.8  # of the nearest descriptor's distance to the next's (Lowe, 2004)
_SAME_PLACE_PX = 5.0
_RUNNERS_UP = 5
_PLANES = 3
_LEAST_INLIERS = 8
_INLIER_PX = 2.5
_MOST_ZOOM = 5.0
_WINDOW_PX = 3.0
_ALIKE = 0.7  # the correlation of two windows
_FLAT = 0.025  # a window's standard deviation in log brightness
_SURROUNDINGS_PX = 12.0
_LEAST_AGREEMENT, _SURE_AGREEMENT = 0.15, 0.6  # shares of the overlap's textured pixels
_SPARSE = 0.2  # where less than this share of the surroundings agrees, that region differs
_MOST_DIFFERING = 0.15  # of the overlap, if low agreement is to be blamed on changed lighting
_FLOW_GAIN = 1.25  # flow finds this much more than the homography only in a scene with depth
_MOST_CLASH = 0.35  # of the overlap
_CLASH_OF_COLOUR, _CLASH_OF_LEVEL = 0.4, 1.0  # in log albedo
_LEAST_ALIKE_AREA = 0.01  # of the picture
_MOST_POINTS = 2000
_LEAST_SIDE_PX = 32
_AS_GOOD = 0.98  # no motion is preferred while it explains this share of what the best does
_SAME_VIEW = 0.05  # the most that its points move, as a share of the picture
_NEW_STANDPOINT = 0.1  # a plane's log stretch, which turning the camera does not give


@dataclass(frozen=True, slots=True, eq=False)
class Overlap:
    """The correspondences between two shots."""

    first_uv: Points  # (N, 2), as shares of the picture's width and height
    second_uv: Points
    area: float  # the share of the first picture that these points stand for
    is_same_view: bool  # one shot can stand for the other in a search
    is_still: bool  # the camera did not move, so the pixels are the same


Overlaps = dict[tuple[int, int], Overlap]  # by the views' indices, the lower first


@dataclass(frozen=True, slots=True, eq=False)
class _Match:
    """One guess at where each pixel of the first view lies in the second."""

    plane: Points  # a homography
    xy: FloatImage  # (H, W, 2)
    inside: Mask
    alike: Mask
    unlike: Mask  # neither this nor alike: too plain to tell


def find_overlaps(views: Views, progress: Progress = no_progress) -> Overlaps:
    """The views are in the order of their taking, but a later one may return to any place."""
    if len(views) < 2:
        return {}
    tried: dict[tuple[int, int], Overlap | None] = {}

    def attempt(one: int, other: int) -> Overlap | None:
        first, second = sorted((one, other))
        if first != second and (first, second) not in tried:
            tried[first, second] = match_views(views[first], views[second])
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
    for place, others in zip(places, _likeliest(views, places), strict=True):
        progress(_STAGE, len(views) + place, 2 * len(views))
        for other in others:
            attempt(place, places[other])
    progress(_STAGE, 2 * len(views), 2 * len(views))
    return {pair: overlap for pair, overlap in sorted(tried.items()) if overlap}


def _likeliest(views: Views, places: list[int]) -> list[list[int]]:
    """For each of these views, the others whose features are most often the nearest to its own."""
    if len(places) <= 2 * _CANDIDATES:
        return [list(range(index)) for index in range(len(places))]
    voters = [views[index].features.descriptors[:_VOTERS].copy() for index in places]
    owners = np.repeat(np.arange(len(places)), list(map(len, voters)))
    if len(owners) < _NEIGHBOURS:
        return [[] for _ in places]
    sample = np.vstack([own[:: -(-len(places) // 50)] for own in voters]).astype(np.float32)
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -_VOTER_DIMENSIONS:]
    trees, found = _search_index(np.vstack([own @ axes for own in voters])), []
    for index, own in enumerate(voters):
        votes = np.zeros(len(places), int)
        if len(own):
            nearest, squares = trees.knnSearch(own @ axes, _NEIGHBOURS, params=_SEARCH)
            is_vote = (squares < _RATIO**2 * squares[:, -1:]) & (owners[nearest] != index)
            votes = np.bincount(owners[nearest][is_vote], minlength=len(places))
        found.append([i for i in np.argsort(-votes, kind="stable")[:_CANDIDATES] if votes[i]])
    return found


def _search_index(descriptors: FloatImage) -> Any:
    """Randomised k-d trees: approximate, but repeatable."""
    cv2.setRNGSeed(0)
    return cv2.flann_Index(descriptors, {"algorithm": 1, "trees": 4})


def match_views(first: ShotView, second: ShotView) -> Overlap | None:
    """None unless the two show the same place."""
    if min(first.size_px) < _LEAST_SIDE_PX:
        return None
    flat = [_compare(first, second, plane) for plane in _planes(first, second)]
    flat.sort(key=lambda match: -match.alike.sum())
    is_still = False
    if first.size_px == second.size_px and first.values.shape == second.values.shape:
        # A fixed view's features may all be moving shadows.
        unmoved = _compare(first, second, np.eye(3))
        is_still = not flat or bool(unmoved.alike.sum() >= _AS_GOOD * flat[0].alike.sum())
        flat = [unmoved] if is_still else flat
    if not flat:
        return None
    best, *others = flat
    matches = _bent(first, second, best)
    if not _is_one_place(first, second, matches):
        return None
    matches += [bent for other in others for bent in _bent(first, second, other)]
    xy, kept = best.xy.copy(), np.zeros_like(best.alike)
    for match in reversed(matches):
        # Beyond the second picture's edge, only a repeated pattern can look alike.
        is_kept = _trusted(match) & best.inside
        xy[is_kept] = match.xy[is_kept]
        kept |= is_kept
    first_uv, second_uv = _sampled(first, second, xy, kept)
    moved = np.median(np.abs(first_uv - second_uv).max(axis=1))
    return Overlap(first_uv, second_uv, float(kept.mean()), bool(moved < _SAME_VIEW), is_still)


def _is_one_place(first: ShotView, second: ShotView, matches: list[_Match]) -> bool:
    """Two places can share a poster or a paving, so the rest of the overlap must fit too.

    Where much of it does not, there must be a sign of the cause. Moved light still leaves some
    agreement in every region. Parallax shows as a new standpoint, and as depth in what does
    agree, which a flat copy does not have.
    """
    best, agreeing = matches[0], [match.alike & _trusted(match) for match in matches]
    alike = np.any(agreeing, axis=0)
    textured = alike | best.unlike
    if alike.sum() < _LEAST_AGREEMENT * textured.sum() or alike.mean() < _LEAST_ALIKE_AREA:
        return False
    corner = _pixels(first)[alike].mean(axis=0) + np.array([[[0, 0], [1, 0], [0, 1]]])
    origin, *sides = cv2.perspectiveTransform(corner, best.plane)[0]
    stretch = np.abs(np.log(np.linalg.svd(sides - origin)[1])).max()
    has_parallax = stretch > _NEW_STANDPOINT and alike.sum() > _FLOW_GAIN * agreeing[0].sum()
    near_alike, near_textured = (
        blur(mask.astype(np.float32), _SURROUNDINGS_PX) for mask in (best.alike, textured)
    )
    is_spread = np.mean((near_alike < _SPARSE * near_textured)[textured]) < _MOST_DIFFERING
    if alike.sum() < _SURE_AGREEMENT * textured.sum() and not (has_parallax or is_spread):
        return False
    # Plain surfaces have no texture to compare, but their albedo must be the same.
    gap, offset = (_albedo_gap(first, second, matches[-1].xy, m) for m in (best.inside, alike))
    gap -= np.median(offset, axis=0)
    level = gap.mean(axis=1)
    colour = np.linalg.norm(gap - level[:, None], axis=1)
    clashes = (colour > _CLASH_OF_COLOUR) | (np.abs(level) > _CLASH_OF_LEVEL)
    return bool(clashes.mean() < _MOST_CLASH)


def _albedo_gap(first: ShotView, second: ShotView, xy: FloatImage, where: Mask) -> FloatImage:
    first_uv, second_uv = _sampled(first, second, xy, where)
    return (first.at(first_uv) - second.at(second_uv))[:, :3]


def _sampled(first: ShotView, second: ShotView, xy: FloatImage, where: Mask) -> list[Points]:
    """Some of these pixels, as shares of the first picture's sides and then of the second's."""
    found = np.flatnonzero(where)
    chosen = np.sort(np.random.default_rng(0).permutation(found)[:_MOST_POINTS])
    return [
        (points.reshape(-1, 2)[chosen] + 0.5) / np.array(view.size_px, np.float32)
        for points, view in ((_pixels(first), first), (xy, second))
    ]


def _pixels(view: ShotView) -> FloatImage:
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in view.size_px)))


def _planes(first: ShotView, second: ShotView) -> Iterator[Points]:
    """Homographies from the first view's pixels to the second's, the best supported first."""
    rows = _matched(first.features, second.features)
    # A point that is matched twice counts once.
    for point in (np.s_[:, :2], np.s_[:, 2:]):
        rows = rows[np.sort(np.unique(np.rint(rows[point] / 2), axis=0, return_index=True)[1])]
    for _ in range(_PLANES):
        if len(rows) < _LEAST_INLIERS:
            return
        plane, inliers = cv2.findHomography(rows[:, :2], rows[:, 2:], cv2.USAC_PROSAC, _INLIER_PX)
        if plane is None or inliers.sum() < _LEAST_INLIERS:
            return
        is_inlier = inliers.ravel() > 0
        depth = plane[2] @ [*rows[is_inlier, :2].mean(axis=0), 1]
        if _MOST_ZOOM**-2 < np.linalg.det(plane) / depth**3 < _MOST_ZOOM**2:
            yield plane
        rows = rows[~is_inlier]


def _matched(first: Keypoints, second: Keypoints) -> Points:
    """(N, 4): x and y in the first, then in the second."""
    if min(len(first.xy), len(second.xy)) < _LEAST_INLIERS:
        return np.empty((0, 4))
    wanted, among = (points.descriptors.astype(np.float32) for points in (first, second))
    nearest, squares = _search_index(among).knnSearch(wanted, _RUNNERS_UP + 1, params=_SEARCH)
    places = second.xy[nearest]
    # The runner-up must be another place, and not the same one in another copy of the picture.
    is_elsewhere = np.linalg.norm(places - places[:, :1], axis=2) > _SAME_PLACE_PX
    share = squares[:, 0] / np.where(is_elsewhere, squares, squares[:, -1:]).min(axis=1).clip(1)
    order = np.argsort(share, kind="stable")
    return np.hstack([first.xy, places[:, 0]])[order][share[order] < _RATIO**2]


def _bent(first: ShotView, second: ShotView, match: _Match) -> list[_Match]:
    """The flat match, and the same after optical flow where it leaves much unexplained."""
    is_still = np.abs(match.xy - _pixels(first)).max() < _INLIER_PX  # flow would chase shadows
    if is_still or match.unlike.sum() < 0.1 * match.alike.sum():
        return [match]
    ours = first.textures[0]
    theirs = cv2.remap(second.textures[0], match.xy, None, cv2.INTER_LINEAR)
    finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = finder.calc(ours, np.where(match.inside, theirs, ours), None)
    return [match, _compare(first, second, match.plane, flow)]


def _compare(
    first: ShotView, second: ShotView, plane: Points, flow: FloatImage | float = 0.0
) -> _Match:
    xy = cv2.perspectiveTransform(_pixels(first) + flow, plane)
    width, height = second.size_px
    x, y = xy[..., 0], xy[..., 1]
    inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
    alike, plain = np.zeros_like(inside), np.zeros_like(inside)
    for own, other in zip(first.textures, second.textures, strict=True):
        warped = cv2.remap(other, xy, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        ours, theirs = (_fine_detail(texture) for texture in (own, warped))
        products = (ours * ours, theirs * theirs, ours * theirs)
        our_power, their_power, shared = (blur(product, _WINDOW_PX) for product in products)
        is_plain = np.maximum(our_power, their_power) < _FLAT**2
        alike |= ~is_plain & (shared > _ALIKE * np.sqrt(our_power * their_power))
        plain |= is_plain
    return _Match(plane, xy, inside, alike & inside, inside & ~alike & ~plain)


def _fine_detail(texture: ByteImage) -> FloatImage:
    level = texture / np.float32(TEXTURE_PER_LOG)
    return blur(level, 0.7) - blur(level, _WINDOW_PX)


def _trusted(match: _Match) -> Mask:
    """A window can be alike by chance, and a plain one says nothing: their surroundings decide."""
    alike, unlike = (
        blur(m.astype(np.float32), _SURROUNDINGS_PX) for m in (match.alike, match.unlike)
    )
    overall = match.alike.sum() / max(match.alike.sum() + match.unlike.sum(), 1)
    return match.inside & ~match.unlike & (alike + 0.05 * (2 * overall - 1) > unlike)
