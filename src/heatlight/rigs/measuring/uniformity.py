"""Noise, fixed pattern and dead pixels, from frames of a blank view."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from heatlight.imaging.develop import to_levels
from heatlight.model.arrays import FloatImage, Mask
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame
from heatlight.rigs.measuring import NotMeasuredError

FRAMES = 32
MOST_LISTED = 100
_MAD_TO_SIGMA = 1.4826
_OUTLIER_SIGMAS = 8.0
_OUTLIER_SHARE = 0.25  # of a colour pixel's level; dust and paper's grain are milder
_FLICKER = 6.0
_BLANK_COLOUR = 0.05
_BLANK_THERMAL_SIGMAS = 8.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Uniformity:
    noise_dn: float  # from frame to frame, in a typical pixel
    fixed_pattern_dn: float  # from pixel to pixel, in what stays after averaging
    dead_pixels: int  # stuck, flickering, or far from their neighbours
    dead_xy: tuple[tuple[int, int], ...]  # the first hundred


def uniformity(frames: Iterator[Frame], camera: CameraInfo) -> Uniformity:
    mean, noise = _mean_and_noise(frames)
    is_colour = camera.band == "visible"
    if is_colour and not 0.1 < np.median(to_levels(mean, camera)) < 0.95:
        raise NotMeasuredError("The blank sheet is too dark, or clipped. Set the aperture.")
    dead = np.zeros(mean.shape[:2], bool)
    patterns_dn = []
    step = 2 if camera.bayer_pattern else 1
    for row, column in np.ndindex(step, step):  # each colour of a mosaic by itself
        sites = np.s_[row::step, column::step]
        level = np.ascontiguousarray(mean[sites]) - np.float32(camera.black_level_dn)
        pattern_dn, dead[sites] = _examine(level, noise[sites], is_colour=is_colour)
        patterns_dn.append(pattern_dn)
    return Uniformity(
        noise_dn=float(np.median(noise)),
        fixed_pattern_dn=float(np.mean(patterns_dn)),
        dead_pixels=int(np.count_nonzero(dead)),
        dead_xy=tuple((x, y) for y, x in np.argwhere(dead)[:MOST_LISTED].tolist()),
    )


def _mean_and_noise(frames: Iterator[Frame]) -> tuple[FloatImage, FloatImage]:
    """Noise is taken from successive differences, which a slow drift does not reach."""
    before = _grey(next(frames))
    total, squares = before.copy(), np.zeros_like(before)
    for frame in islice(frames, FRAMES - 1):
        now = _grey(frame)
        total += now
        squares += np.square(now - before)
        before = now
    return total / FRAMES, np.sqrt(squares / (2 * (FRAMES - 1)))


def _grey(frame: Frame) -> FloatImage:
    pixels = frame.pixels_dn.astype(np.float32)
    return pixels.mean(axis=2) if pixels.ndim == 3 else pixels


def _examine(level: FloatImage, noise: FloatImage, *, is_colour: bool) -> tuple[float, Mask]:
    usual_noise = float(np.median(noise))
    around = cv2.medianBlur(level, 5)
    smooth = cv2.GaussianBlur(around, (0, 0), 4, borderType=cv2.BORDER_REPLICATE)
    detail = np.abs(cv2.GaussianBlur(around, (0, 0), 1.5) - smooth)
    allowed = _BLANK_THERMAL_SIGMAS * max(usual_noise, 1.0)
    if np.percentile(detail, 99) > (_BLANK_COLOUR * np.median(level) if is_colour else allowed):
        cure = "Fill it with a blank sheet." if is_colour else "Cap the lens."
        raise NotMeasuredError(f"The view is not blank. {cure}")
    spread = _MAD_TO_SIGMA * float(np.median(np.abs(level - smooth)))
    limit = _OUTLIER_SIGMAS * max(spread, usual_noise, 1.0)
    if is_colour:
        limit = _OUTLIER_SHARE * float(np.median(level))
    dead = np.abs(level - around) > limit
    if usual_noise > 1:  # below a count, a sound pixel too can stay at one value
        dead |= (noise == 0) | (noise > _FLICKER * usual_noise)
    return float(np.sqrt(max(spread**2 - usual_noise**2 / FRAMES, 0))), dead
