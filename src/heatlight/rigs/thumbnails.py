"""Comparing small copies of frames: how much moved, and how the light changed."""

import math
import threading
from typing import NamedTuple

import cv2
import numpy as np

from heatlight.imaging.colour import grey
from heatlight.imaging.develop import to_levels
from heatlight.model.arrays import FloatImage, Mask, Pixels, Size
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns

_CHANGE_BETWEEN_SHOTS = 1.2
_BLOCKS_ACROSS = 120
_DARKEST_LEVEL = 0.01
_BRIGHTEST_LEVEL = 0.9
_FEWEST_SHARE = 0.05  # of the view, well exposed in both, to compare them at all
_NOISE_LEVEL = 0.004
_MOVED_CONTRAST = 0.1
_SAME_VIEW_SHARE = 0.8  # of edges that keep their sign; unrelated views keep half
_SAME_VIEW_SIGMAS = 7  # above that half; edges are correlated, so unrelated views reach 5


class Thumbnail(NamedTuple):
    levels: FloatImage  # the mean of each block
    usable: Mask  # blocks that are neither clipped nor lost in noise
    exposure_s: float
    time_ns: int


class LightChange(NamedTuple):
    ratio: float
    time_ns: int


def whole_blocks(pixels_dn: Pixels, about_px: float) -> tuple[Pixels, Size]:
    """The pixels that fill square blocks of whole Bayer cells, and the blocks' columns and rows."""
    block_px = 2 * max(1, round(about_px / 2))
    rows, columns = (side // block_px for side in pixels_dn.shape[:2])
    return pixels_dn[: rows * block_px, : columns * block_px], (columns, rows)


def thumbnail_of(frame: Frame, camera: CameraInfo) -> Thumbnail:
    block_px = max(4, max(frame.pixels_dn.shape) / _BLOCKS_ACROSS)
    pixels, size = whole_blocks(frame.pixels_dn, block_px)
    levels = grey(to_levels(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), camera))
    usable = levels > _DARKEST_LEVEL
    if camera.white_level_dn:
        bright = (pixels > int(_BRIGHTEST_LEVEL * camera.white_level_dn)) * np.uint8(255)
        usable &= grey(cv2.resize(bright, size, interpolation=cv2.INTER_AREA)) == 0
    return Thumbnail(levels, usable, frame.exposure_s or 1.0, frame.host_time_ns)


def comparable(a: Thumbnail, b: Thumbnail) -> bool:
    return bool(np.mean(a.usable & b.usable) >= _FEWEST_SHARE)


def moved_share(a: Thumbnail, b: Thumbnail) -> float:
    """The share of the view that differs by more than a gain and an offset can explain."""
    if not comparable(a, b):
        return 0.0
    both = a.usable & b.usable
    short, long = (each.levels[both] for each in sorted([a, b], key=lambda g: g.exposure_s))
    # Predicting the shorter exposure from the longer does not magnify noise.
    design = np.stack([long, np.ones_like(long)], axis=1)
    predicted = design @ np.linalg.lstsq(design, short, rcond=None)[0]
    allowed = _MOVED_CONTRAST * np.maximum(short, predicted) + _NOISE_LEVEL
    return int(np.count_nonzero(np.abs(short - predicted) > allowed)) / both.size


def light_ratio(before: Thumbnail, after: Thumbnail) -> float | None:
    """How many times brighter one view has become; None unless both clearly show that view.

    Brightness alone is fooled by a passer-by or a wrong black level, and edge contrast alone by
    a small turn of the tripod. Light changes both, so this is the milder of the two ratios.
    """
    both = before.usable & after.usable
    inside = cv2.erode(both.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    if not inside.any():
        return None
    brightness = brightness_ratio(before, after)
    # A cloud takes away the shadows' edges, but those of the dimmer view are in both.
    dim, bright = (before, after) if brightness > 1 else (after, before)
    weak, strong = (cv2.Laplacian(each.levels, -1)[inside] for each in (dim, bright))
    edges = np.abs(weak) > np.percentile(np.abs(weak), 85)
    ratios = strong[edges] / weak[edges]
    by_chance = (ratios.size + _SAME_VIEW_SIGMAS * math.sqrt(ratios.size)) / 2
    if np.count_nonzero(ratios > 0) <= max(_SAME_VIEW_SHARE * ratios.size, by_chance):
        return None
    contrast = float(np.median(ratios)) * dim.exposure_s / bright.exposure_s
    return sorted([contrast if brightness > 1 else 1 / contrast, brightness, 1.0])[1]


def brightness_ratio(before: Thumbnail, after: Thumbnail) -> float:
    """For comparable thumbnails. It allows for their exposures."""
    both = before.usable & after.usable
    old, new = (float(each.levels[both].sum()) / each.exposure_s for each in (before, after))
    return new / old


class LightWatch:
    """Compares each thumbnail with an earlier one of the same view, so a slow cloud counts too."""

    def __init__(self, settle_s: float) -> None:
        self._settle_ns, self._from_ns = settle_s * 1e9, -math.inf
        self._baseline: Thumbnail | None = None
        self._change: LightChange | None = None
        self._lock = threading.Lock()

    def forget(self) -> None:
        """For a scene that is known to be new and settled."""
        with self._lock:
            self._from_ns, self._baseline, self._change = host_now_ns(), None, None

    def unsettled_change(self) -> LightChange | None:
        change = self._change
        return change if change and host_now_ns() - change.time_ns < self._settle_ns else None

    def see(self, now: Thumbnail) -> None:
        with self._lock:
            if now.time_ns >= self._from_ns and self._outdates(self._baseline, now):
                self._baseline = now

    def _outdates(self, baseline: Thumbnail | None, now: Thumbnail) -> bool:
        """Whether `now` is the better baseline. Notes a change of light between them."""
        if baseline is None or now.time_ns - baseline.time_ns > self._settle_ns:
            return True
        shown = float(now.usable.mean()) / max(float(baseline.usable.mean()), 1e-9)
        if not comparable(baseline, now):
            # A change of light can clip the whole frame until the exposure has followed it.
            return shown > 1.2
        if (ratio := light_ratio(baseline, now)) is None:
            return shown > 0.5
        if is_changed := not 1 / _CHANGE_BETWEEN_SHOTS < ratio < _CHANGE_BETWEEN_SHOTS:
            self._change = LightChange(ratio, now.time_ns)
        return is_changed or shown > 1.2
