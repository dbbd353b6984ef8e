"""Finding where a sensor really saturates, which can be well below its pixel format's top."""

import numpy as np

from heatlight.imaging.develop import CLIPPED_LEVEL
from heatlight.model.arrays import FloatImage
from heatlight.rigs.light.metering import HIGHLIGHT_PERCENTILE, Expose

_STEP = 4.0
_LEAST_STEP = 2.0
_MOST_TRIES = 12
_LOWEST_LEVEL = 0.03  # 12 bits at the bottom of 16 saturate at 0.06
_FLAT = 0.85  # pixels' wells differ a little; unsaturated ones would span a factor of two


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
            # An unknown black level does not rise with the exposure either.
            floor = float(np.percentile(expose(shortest_s)[0], 1))
            if level > 2 * floor:
                return level
        short, short_s = long, long_s
    return None


def _ceiling(short: FloatImage, long: FloatImage) -> float | None:
    """The level at which all the shorter exposure's bright pixels have stopped, if they have."""
    top = _top(long)
    if top < _LOWEST_LEVEL or _top(short) < _FLAT * top:
        return None
    level = float(np.percentile(long[short >= _top(short) / 2], 5))
    return level if level > _FLAT * top else None


def _top(levels: FloatImage) -> float:
    return float(np.percentile(levels, HIGHLIGHT_PERCENTILE))
