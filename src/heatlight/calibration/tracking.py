"""Two moving cameras: how far apart their clocks are, and how far their pictures have slipped."""

from typing import NamedTuple

import cv2
import numpy as np

from heatlight.imaging.agreement import edge_field, thermal_level, visible_level
from heatlight.imaging.colour import grey
from heatlight.imaging.quick_look import shrink_quickly
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, Points, size_of

_THUMBNAIL_PX = (128, 96)
_REPEAT_SHARE = 0.004  # of a frame's spread: a mean change under this is a codec's, not a scene's
_STEP_S, _WINDOW_S, _REACH_S, _LONGEST_S = 0.005, 0.12, 10.0, 120.0
_LEAST_SWAY = 0.01  # picture widths a second: less is the flow's own error
_LEAST_CORRELATION = 0.85
_SHIFT_SIDE_PX, _SHIFT_REACH = 320, 0.06
_LEAST_SHIFT_GAIN = 1.1  # heat spreads and lags, so even an aligned pair favours some shift


def thumbnail(pixels: Pixels) -> FloatImage:
    """Any stored frame, small and grey, with a mean of 0 and a spread of 1 whatever the gain."""
    small = np.nan_to_num(grey(shrink_quickly(pixels, 2 * _THUMBNAIL_PX[0])), posinf=0, neginf=0)
    small = cv2.resize(small, _THUMBNAIL_PX, interpolation=cv2.INTER_AREA)
    return (small - small.mean()) / (small.std() + 1e-12)


def is_repeat(small: FloatImage, earlier: FloatImage | None) -> bool:
    """Of thumbnails. A 9 Hz camera fills its video with repeats, and so does a closed shutter."""
    return earlier is not None and bool(np.abs(small - earlier).mean() < _REPEAT_SHARE)


class CameraPath:
    """How far a picture has moved since its first frame, in its own widths."""

    def __init__(self) -> None:
        self.points: list[Points] = []  # time, x and y
        self._last: tuple[FloatImage, ByteImage] | None = None
        self._finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._finder.setFinestScale(1)

    def add(self, time_s: float, small: FloatImage) -> None:
        if self._last and is_repeat(small, self._last[0]):
            return
        picture, place = np.clip(128 + 45 * small, 0, 255).astype(np.uint8), np.zeros(2)
        if self._last:
            flow = self._finder.calc(self._last[1], picture, None)
            place = self.points[-1][1:] + np.divide(cv2.mean(flow)[:2], _THUMBNAIL_PX[0])
        self.points.append(np.array([time_s, *place]))
        self._last = small, picture

    def velocities(self, times_s: Points) -> Points:
        """(N, 2), with the jumps at cuts clipped."""
        known_s, *places = np.transpose(self.points)
        before, after = (
            np.column_stack([np.interp(times_s + side * _WINDOW_S / 2, known_s, x) for x in places])
            for side in (-1, 1)
        )
        limit = 2 * np.percentile(np.abs(after - before), 90)
        return np.clip(after - before, -limit, limit) / _WINDOW_S


def find_offset_s(visible: CameraPath, thermal: CameraPath, guess_s: float) -> float | None:
    """What to add to the thermal times so that both move alike. None if the motion cannot tell.

    At constant velocity a delay is only a shift of the picture, which alignment undoes.
    """
    spans_s = ((path.points[0][0], path.points[-1][0]) for path in (visible, thermal))
    times_s = [  # a time-lapse can last for days
        np.arange(start_s + _WINDOW_S, min(end_s, start_s + _LONGEST_S) - _WINDOW_S, _STEP_S)
        for start_s, end_s in spans_s
    ]
    shortest = min(map(len, times_s))
    if shortest * _STEP_S < 4 * _WINDOW_S:
        return None
    first, second = visible.velocities(times_s[0]), thermal.velocities(times_s[1])
    if not (_sways(first) and _sways(second)):
        return None
    lags = np.arange(shortest // 2 - len(second), len(first) - shortest // 2)
    offsets_s = times_s[0][0] - times_s[1][0] + lags * _STEP_S
    is_near = np.abs(offsets_s - guess_s) < _REACH_S
    lags, offsets_s = lags[is_near], offsets_s[is_near]
    misfits = np.array([1 - _correlation(first[max(n, 0) :], second[max(-n, 0) :]) for n in lags])
    # Of the many that fit a swinging camera, the one nearest to the guess is taken.
    costs = (misfits + 0.003) * (1 + np.abs(offsets_s - guess_s))
    dips = 1 + np.flatnonzero((misfits[1:-1] < misfits[:-2]) & (misfits[1:-1] <= misfits[2:]))
    best = min(dips, key=lambda index: costs[index], default=None)
    if best is None or misfits[best] > 1 - _LEAST_CORRELATION:
        return None
    is_better = misfits[best] + 0.003 < 0.6 * np.interp(guess_s, offsets_s, misfits + 0.003)
    return round(float(offsets_s[best]), 3) if is_better else guess_s


def _sways(velocities: Points) -> bool:
    return velocities.std(axis=0).max() > max(_LEAST_SWAY, 0.1 * np.abs(velocities).max())


def _correlation(first: Points, second: Points) -> float:
    first, second = (x - x.mean(axis=0) for x in (first[: len(second)], second[: len(first)]))
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))


class Placed(NamedTuple):
    """A thermal frame on the photograph's pixels."""

    thermal: FloatImage
    seen: Mask
    agreement: float  # of their edges


def best_placed(
    visible: FloatImage, placings: list[tuple[FloatImage, Mask]], *, shifts: bool
) -> Placed:
    """The placing whose edges agree best, shifted if that clearly helps, as after a knock."""
    edges = edge_field(visible_level(shrink_to_fit(visible, _SHIFT_SIDE_PX)))
    reach = round(_SHIFT_REACH * max(edges.shape))
    padded, found = np.pad(edges, ((reach, reach), (reach, reach), (0, 0))), []
    for thermal, seen in placings:
        small, cover = (shrink_to_fit(x.astype("f"), _SHIFT_SIDE_PX) for x in (thermal, seen))
        heat_edges = edge_field(thermal_level(small, cover > 0.99), cover > 0.99)
        scores = cv2.matchTemplate(padded, heat_edges, cv2.TM_CCORR)
        scores /= cv2.norm(edges) * cv2.norm(heat_edges) + 1e-12
        _, best, _, place = cv2.minMaxLoc(scores)
        found.append(Placed(thermal, seen, float(scores[reach, reach])))
        if shifts and best > _LEAST_SHIFT_GAIN * found[-1].agreement:
            move = np.c_[np.eye(2), np.subtract(place, reach) * len(visible) / len(edges)]
            thermal = cv2.warpAffine(thermal, move, size_of(seen), borderMode=cv2.BORDER_REPLICATE)
            seen = cv2.warpAffine(seen.view(np.uint8), move, size_of(seen)) > 0
            found.append(Placed(thermal, seen, best))
    return max(found, key=lambda placed: placed.agreement)
