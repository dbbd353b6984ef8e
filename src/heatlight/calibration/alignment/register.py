"""Placing a thermal picture on a visible one from their edges alone.

A search always finds something, so a new placing must pass two tests: more agreement than a
search finds between unrelated scenes, and a gain over the old placing in tile after tile.
"""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from heatlight.calibration.alignment.edge_match import EdgeMatch, Motion, ReducedPhotograph
from heatlight.calibration.alignment.search import search_placings
from heatlight.calibration.mapping import apply_homography
from heatlight.imaging.agreement import evidence, strength
from heatlight.model.arrays import FloatImage, Mask, Points

_SEARCH_SIDE_PX = 104
_CHOICE_SIDE_PX = 224
_FINALISTS = 3
_LEAST_GAIN_EVIDENCE = 2.5
_LEAST_GAIN = 0.03
_LEAST_SHORT_SHIFT_GAIN = 0.1
_SHORT_SHIFT = 0.002
_LEAST_MOVE_PX = 0.55


@dataclass(frozen=True, slots=True, kw_only=True)
class SearchLimits:
    """How far the starting placing may be from the truth."""

    scales: tuple[float, ...]  # relative to the start's
    angles_deg: tuple[float, ...]
    reach: float  # a part of the thermal picture's width
    candidates: int
    # The wider the search, the more it finds by chance.
    least_strength: float
    least_evidence: float
    least_reshaping_gain: float = _LEAST_GAIN  # for more than a shift


@dataclass(frozen=True, slots=True, eq=False)
class Registration:
    placing: Points  # from the given thermal pixels to the given visible ones
    motion: Motion | None  # what was fitted; None where the start stands
    tiles: Points
    start_tiles: Points
    strength: float = 0.0  # 0 where the start stands only because nothing better was convincing


def register(
    thermal: FloatImage, seen: Mask, photo: ReducedPhotograph, start: Points, limits: SearchLimits
) -> Registration:
    """The simplest placing that measurably improves on `start`, or `start` itself."""
    coarse, middle, fine = (
        EdgeMatch(thermal, seen, photo, side)
        for side in (_SEARCH_SIDE_PX, _CHOICE_SIDE_PX, max(thermal.shape))
    )
    start_tiles = fine.tiles(start)
    unmoved = Registration(start, None, start_tiles, start_tiles)
    found = search_placings(
        coarse,
        scales=[start[0, 0] * scale for scale in limits.scales],
        angles_deg=limits.angles_deg,
        count=limits.candidates,
        start=start,
        reach=limits.reach,
    )
    guesses = [coarse.fit(g, "similarity") for g in found if _moved_px(g, start, coarse) > 0.8]
    guesses.sort(key=lambda guess: -coarse.tiles(guess).sum())
    others = [guess for guess in guesses[:_FINALISTS] if _moved_px(guess, start, middle) > 1.5]
    fitted = [middle.fit(guess, "affine") for guess in (middle.fit(start, "shift"), *others)]
    free = max(fitted, key=lambda placing: middle.tiles(placing).sum())
    best = unmoved
    for motion in get_args(Motion):
        guess = _nearest(free, start, motion, fine)
        if _moved_px(guess, best.placing, fine) < _LEAST_MOVE_PX / 2 and motion != "homography":
            continue
        if motion == "homography" and best is unmoved:
            break  # perspective is seldom the only fault, and it is the slowest to fit
        placing = fine.fit(guess, motion)
        tiles = fine.tiles(placing)
        moved_px = _moved_px(placing, best.placing, fine)
        least_gain = _least_gain(motion, moved_px / max(fine.size_px), limits)
        if moved_px > _LEAST_MOVE_PX and _helps(tiles, best.tiles, least_gain):
            best = Registration(placing, motion, tiles, start_tiles)
    found_strength = max(strength(best.tiles), strength(middle.tiles(best.placing)))
    if best is unmoved or (
        found_strength >= limits.least_strength and evidence(best.tiles) >= limits.least_evidence
    ):
        return replace(best, strength=found_strength)
    return unmoved


def _least_gain(motion: Motion, moved: float, limits: SearchLimits) -> float:
    """The part of the agreement that a move of this part of the width must add."""
    if motion != "shift":
        return limits.least_reshaping_gain
    # Heat spreads and lags, so even an aligned pair may favour a very short shift.
    return _LEAST_GAIN if moved > _SHORT_SHIFT else _LEAST_SHORT_SHIFT_GAIN


def _helps(tiles: Points, old_tiles: Points, least_gain: float) -> bool:
    gains = tiles - old_tiles
    return evidence(gains) > _LEAST_GAIN_EVIDENCE and gains.sum() > least_gain * tiles.sum()


def _moved_px(placing: Points, old: Points, match: EdgeMatch) -> float:
    """The RMS distance between two placings, in the pixels that `match` compares."""
    points = _seen_points(match)
    moved = apply_homography(np.linalg.inv(old) @ placing, points) - points
    return float(np.sqrt(np.square(moved).sum(axis=1).mean()) / match.to_given[0, 0])


def _nearest(placing: Points, start: Points, motion: Motion, match: EdgeMatch) -> Points:
    """The placing nearest to this one that `motion` can reach from the start."""
    if motion in ("affine", "homography"):
        return placing
    points = _seen_points(match)
    source, target = (
        xy @ [1, 1j] for xy in (points, apply_homography(np.linalg.inv(start) @ placing, points))
    )
    centred = source - source.mean()
    turn = 1 if motion == "shift" else np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - turn * source.mean()
    return start @ [
        [turn.real, -turn.imag, shift.real],
        [turn.imag, turn.real, shift.imag],
        [0, 0, 1],
    ]


def _seen_points(match: EdgeMatch) -> Points:
    """A sample of the given thermal pixels that hold a picture."""
    return apply_homography(
        match.to_given, 6 * np.argwhere(match.seen[::6, ::6])[:, ::-1].astype(float)
    )
