"""Choosing exposures from a linear camera's frames. Levels run from 0, black, to 1, white."""

import math
from collections.abc import Callable

import numpy as np

from heatlight.imaging.develop import CLIPPED_LEVEL, to_levels
from heatlight.model.arrays import FloatImage, Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.rigs.rig_config import ShotRecipe

HIGHLIGHT_PERCENTILE = 99.95  # above this are glints and hot pixels
SHADOW_PERCENTILE = 1.0
_AIM_LEVEL = 0.7
_GOOD_LEVELS = (0.45, 0.88)
_SHADOW_AIM_LEVEL = 0.05
_MEASURABLE_LEVEL = 0.004
_STEP = 4.0
_WIDEST_STEP = 16.0
_MOST_TRIES = 12
_SAMPLE_PIXELS = 50_000
_LEAST_STEP = 2.0
_LOWEST_LEVEL = 0.03  # 12 bits at the bottom of 16 saturate at 0.06
_FLAT = 0.85  # full wells differ a little, but unsaturated pixels would span a factor of two

Metered = tuple[FloatImage, float]  # a frame's sampled levels, and its true exposure
Expose = Callable[[float], Metered]  # takes a frame at about this exposure


def sample_levels(pixels_dn: Pixels, camera: CameraInfo) -> FloatImage:
    """An even sample. The stride is odd, so that it meets every colour of a Bayer mosaic."""
    stride = int(math.sqrt(pixels_dn.shape[0] * pixels_dn.shape[1] / _SAMPLE_PIXELS)) | 1
    return to_levels(pixels_dn[::stride, ::stride], camera)


def better_exposure(
    levels: FloatImage, exposure_s: float, range_s: tuple[float, float], percentile: float
) -> float | None:
    """An exposure that puts this percentile a little below white; None if no change is needed."""
    level = float(np.percentile(levels, percentile))
    if level >= 0.97:
        factor = 1 / 8 if np.mean(levels >= 0.97) > 0.25 else 1 / 3
    elif _GOOD_LEVELS[0] <= level <= _GOOD_LEVELS[1]:
        factor = 1.0
    else:
        factor = _AIM_LEVEL / max(level, _AIM_LEVEL / _WIDEST_STEP)
    better_s = min(max(exposure_s * factor, range_s[0]), range_s[1])
    return None if math.isclose(better_s, exposure_s, rel_tol=0.05) else better_s


def meter_highlights(expose: Expose, start_s: float, range_s: tuple[float, float]) -> Metered:
    """About the longest exposure that clips nothing but glints, with its levels."""
    asked_s = min(max(start_s, range_s[0]), range_s[1])
    for _ in range(_MOST_TRIES):
        levels, exposure_s = expose(asked_s)
        better_s = better_exposure(levels, exposure_s, range_s, HIGHLIGHT_PERCENTILE)
        if better_s is None or better_s == asked_s:
            break
        asked_s = better_s
    return levels, exposure_s


def meter_shadows(expose: Expose, levels: FloatImage, exposure_s: float, limit_s: float) -> float:
    """The exposure that lifts the shadows clear of noise, starting from one that was taken."""
    for _ in range(_MOST_TRIES):
        shadow = float(np.percentile(levels, SHADOW_PERCENTILE))
        needed_s = exposure_s * _SHADOW_AIM_LEVEL / max(shadow, _MEASURABLE_LEVEL)
        if shadow >= _MEASURABLE_LEVEL or needed_s >= limit_s:
            break
        levels, exposure_s = expose(needed_s)
    return min(needed_s, limit_s)


def plan_bracket(
    highlights_s: float, shadows_s: float, range_s: tuple[float, float], recipe: ShotRecipe
) -> list[float]:
    """Exposures in equal ratios, shortest first: as few as span the scene in two-stop steps."""
    span = max(shadows_s / highlights_s, 1.0)
    needed = 1 if span < 1.5 else 1 + math.ceil(math.log(span, _STEP))
    count = min(max(needed, recipe.min_exposures), recipe.max_exposures)
    if count > needed:
        span = max(span, min(2.0 ** (count - 1), _WIDEST_STEP))
    span = min(span, _WIDEST_STEP ** (count - 1))  # beyond this, exposures would not overlap
    longest_s = min(highlights_s * span, max(range_s[1], highlights_s))
    shortest_s = max(min(highlights_s, longest_s / span), min(range_s[0], highlights_s))
    return sorted(set(np.geomspace(shortest_s, longest_s, count).tolist()))


def saturation_level(expose: Expose, start_s: float, range_s: tuple[float, float]) -> float | None:
    """Lengthen the exposure until the highlights reach white, or stop rising below it.

    The result is a level, where 1 is the stated white. None: the scene is too dark to tell.
    """
    shortest_s, longest_s = range_s
    short, short_s = expose(max(min(start_s, longest_s / _STEP), shortest_s))
    for _ in range(_MOST_TRIES):
        if _top(short) >= CLIPPED_LEVEL:
            return 1.0
        if short_s * _LEAST_STEP > longest_s:
            break
        long, long_s = expose(min(short_s * _STEP, longest_s))
        if _top(long) < CLIPPED_LEVEL and (level := _ceiling(short, long)):
            # An unknown black level is also a plateau, so saturation must be well above it.
            floor = float(np.percentile(expose(shortest_s)[0], 1))
            if level > 2 * floor:
                return level
        short, short_s = long, long_s
    return None


def _ceiling(short: FloatImage, long: FloatImage) -> float | None:
    """The plateau that the shorter exposure's bright pixels reach in the longer, if any."""
    top = _top(long)
    if top < _LOWEST_LEVEL or _top(short) < _FLAT * top:
        return None
    level = float(np.percentile(long[short >= _top(short) / 2], 5))
    return level if level > _FLAT * top else None


def _top(levels: FloatImage) -> float:
    return float(np.percentile(levels, HIGHLIGHT_PERCENTILE))
