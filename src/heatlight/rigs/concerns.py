"""Noticing what spoils a shot or a burst, and telling the user while they can take it again."""

import math
import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from heatlight.imaging.colour import grey
from heatlight.imaging.develop import CLIPPED_LEVEL, to_levels
from heatlight.model.arrays import FloatImage, Mask, Pixels, Size
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns
from heatlight.model.shot import Concern
from heatlight.rigs.metering import sample_levels

# Shares of the view: worth a mention, and worth a retake.
_CLIPPED_SHARES = (0.01, 0.1)
_MOVED_SHARES = (0.004, 0.02)
_DARK_LEVEL = 0.02
_CHANGE_IN_SHOT = 1.05  # a ratio of brightness
_CHANGE_BETWEEN_SHOTS = 1.2
_MESSAGES = {
    "clipping": "{:.0%} of the visible image is clipped. "
    "Close the aperture, or keep the sun and lamps out of view.",
    "thermal_clipping": "{:.0%} of the thermal image is hotter than the camera can measure. "
    "Choose its wider temperature range.",
    "too_dark": "The visible image is nearly black. Take off the lens cap, or open the aperture. "
    "For a shot, you can also raise max_exposure_ms under [shot] in the rig file.",
    "blank": "The {} image shows nothing but noise. Take off its lens cap, or wait for the scene "
    "to be lit and warmed.",
    "movement": "{:.1%} of the view moved during the shot, and will be smeared. "
    "Steady the tripod, and wait until the scene is still.",
    "light_changed": "The light {} by {:.0%} {}, and temperatures lag behind it. "
    "Wait for {:.0f} s of steady light and take the shot again.",
    "warm_up": "The thermal sensor is drifting by {:+.2f} K a minute. "
    "Leave the camera on, out of the sun, for about 15 minutes.",
    "no_dark_frame": "The visible camera's black level has not been measured at these settings, "
    "so shadows may be too bright. Take a dark frame (`heatlight rig measure RIG`).",
    "not_linear": "The visible camera's pictures are not linear in light, so the albedo is "
    "approximate. For measurements, use a GenICam camera.",
    "no_calibration": "The rig has no calibration, so the shot must be aligned from its images "
    "alone. Calibrate it before the cameras are taken apart.",
    "poor_calibration": "The rig's calibration was judged poor. "
    "Calibrate it again before the cameras are taken apart.",
}

_BLOCKS_ACROSS = 120
_DARKEST_LEVEL = 0.01
_BRIGHTEST_LEVEL = 0.9
_FEWEST_SHARE = 0.05  # of the view, well exposed in both, to compare them at all
_NOISE_LEVEL = 0.004
_MOVED_CONTRAST = 0.1
_SAME_VIEW_SHARE = 0.8  # of edges that keep their sign; unrelated views keep half
_SAME_VIEW_SIGMAS = 7  # above that half; edges are correlated, so unrelated views reach 5
_BLANK_SIGMAS = 2.0  # of one pixel's noise. Noise and stripes stay under 1, and real scenes pass 10


class Thumbnail(NamedTuple):
    levels: FloatImage  # the mean of each block
    usable: Mask  # blocks that are neither clipped nor lost in noise
    exposure_s: float
    time_ns: int


class LightChange(NamedTuple):
    ratio: float
    time_ns: int


def concern(code: str, *values: object, retake: bool = False) -> Concern:
    return Concern(code, _MESSAGES[code].format(*values), retake)


def of_exposure(shortest: Pixels, longest: Pixels, camera: CameraInfo) -> Iterator[Concern]:
    """From the counts of the shortest and the longest exposure. A thermal camera has only one."""
    if camera.band == "visible" and camera.white_level_dn:
        yield from _of_share("clipping", sample_levels(shortest, camera) >= CLIPPED_LEVEL)
        if np.percentile(sample_levels(longest, camera), 90) < _DARK_LEVEL:
            yield concern("too_dark", retake=True)
    elif camera.linear and camera.white_level_dn:
        yield from _of_share("thermal_clipping", shortest >= CLIPPED_LEVEL * camera.white_level_dn)


def of_scene(
    runs: list[list[Thumbnail]],
    first: Thumbnail | None,
    earlier: LightChange | None,
    settle_s: float,
) -> Iterator[Concern]:
    """From each exposure's thumbnails, any from before them, and any earlier change of light."""
    first, last = first or runs[0][0], runs[-1][-1]
    compared = [(first, last), *pairwise(run[0] for run in runs)]
    compared += [(run[0], later) for run in runs for later in run[1:]]
    moved, ratio = max(moved_share(*pair) for pair in compared), 1.0
    if _comparable(first, last):
        # Brightness needs no edges, so it serves a blank wall too.
        is_alike = not moved and first.exposure_s == last.exposure_s
        ratio = (_brightness_ratio if is_alike else _light_ratio)(first, last) or 1.0
    if not 1 / _CHANGE_IN_SHOT < ratio < _CHANGE_IN_SHOT:
        # New light also moves shadows, so this is not reported as movement as well.
        yield _light_changed(ratio, "during the shot", settle_s)
        return
    if earlier:
        age_s = (host_now_ns() - earlier.time_ns) / 1e9
        yield _light_changed(earlier.ratio, f"{age_s:.0f} s ago", max(settle_s - age_s, 1))
    yield from _of_share("movement", moved, _MOVED_SHARES)


def is_poor(calibration: Calibration) -> bool:
    return calibration.quality is not None and calibration.quality.verdict == "poor"


def _of_share(
    code: str, affected: Pixels | float, limits: tuple[float, float] = _CLIPPED_SHARES
) -> Iterator[Concern]:
    if (share := float(np.mean(affected))) >= limits[0]:
        yield concern(code, share, retake=share >= limits[1])


def _light_changed(ratio: float, when: str, wait_s: float) -> Concern:
    verb = "rose" if ratio > 1 else "fell"
    return concern("light_changed", verb, abs(ratio - 1), when, wait_s, retake=True)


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


def is_blank(pixels_dn: Pixels, camera: CameraInfo) -> bool:
    """Whether a frame has no edge: only the noise, stripes and smooth shading of a capped lens."""
    image = grey(pixels_dn[::2, ::2] if camera.bayer_pattern else pixels_dn).astype(np.float32)
    noise = float(np.median(np.abs(np.diff(image, 2)))) / 0.6745 / 6**0.5
    edges = np.abs(cv2.GaussianBlur(image, (0, 0), 1.5) - cv2.GaussianBlur(image, (0, 0), 4))
    margin = min(8, len(image) // 4)  # at the border, smooth shading looks like an edge
    strongest = np.percentile(edges[margin:-margin, margin:-margin], 99.9)
    return bool(strongest <= _BLANK_SIGMAS * max(noise, 0.5 * (pixels_dn.dtype.kind == "u")))


def _comparable(a: Thumbnail, b: Thumbnail) -> bool:
    return bool(np.mean(a.usable & b.usable) >= _FEWEST_SHARE)


def moved_share(a: Thumbnail, b: Thumbnail) -> float:
    """The share of the view that differs by more than a gain and an offset can explain."""
    if not _comparable(a, b):
        return 0.0
    both = a.usable & b.usable
    short, long = (each.levels[both] for each in sorted([a, b], key=lambda g: g.exposure_s))
    # Predicting the shorter exposure from the longer does not magnify noise.
    design = np.stack([long, np.ones_like(long)], axis=1)
    predicted = design @ np.linalg.lstsq(design, short, rcond=None)[0]
    allowed = _MOVED_CONTRAST * np.maximum(short, predicted) + _NOISE_LEVEL
    return int(np.count_nonzero(np.abs(short - predicted) > allowed)) / both.size


def _light_ratio(before: Thumbnail, after: Thumbnail) -> float | None:
    """How many times brighter one view has become; None unless both clearly show that view.

    Brightness alone is fooled by a passer-by or a wrong black level, and edge contrast alone by
    a small turn of the tripod. Light changes both, so this is the milder of the two ratios.
    """
    both = before.usable & after.usable
    inside = cv2.erode(both.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)
    if not inside.any():
        return None
    brightness = _brightness_ratio(before, after)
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


def _brightness_ratio(before: Thumbnail, after: Thumbnail) -> float:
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
        if not _comparable(baseline, now):
            # A change of light can clip the whole frame until the exposure has followed it.
            return shown > 1.2
        if (ratio := _light_ratio(baseline, now)) is None:
            return shown > 0.5
        if is_changed := not 1 / _CHANGE_BETWEEN_SHOTS < ratio < _CHANGE_BETWEEN_SHOTS:
            self._change = LightChange(ratio, now.time_ns)
        return is_changed or shown > 1.2
