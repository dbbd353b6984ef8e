"""Whether the heat comes from the light in the photograph."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from heatlight.decompose.default.grid import Grid, grid_size, without_outliers
from heatlight.decompose.default.trained import Lighting, predict
from heatlight.imaging.agreement import bounding_window, visible_level
from heatlight.imaging.colour import percentiles
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, size_of
from heatlight.model.pair import AlignedPair

_LIKELY_LIT = 0.7  # the least probability of direct light in a good pair; its prior is 0.87
_CLEARLY_NIGHT = 0.7
_LIKELY_INVERTED, _CLEARLY_INVERTED = -1.0, -2.5  # of `polarity`
_FLAT_WITHIN, _AMPLE_DETAIL = 0.005, 0.2  # a step of log brightness; the share of pixels with more
_BOILING_C = 100.0  # the sun heats matt black to about 85
_SOME_BOILS, _MUCH_BOILS = 0.005, 0.05
_LEAST_WARMING_K = 1.0
_LONE_EXCESS_K = 20.0  # light that heats one thing so much also warms the rest
_SPOT_SIDE_PX = 128
_SPOT_EXCESS_K, _SPOT_EXCESS_SHARE = 3.0, 0.5  # over the rest; the share is of the rest's range
_WELL_WARMED_K = 8.0  # a scene with a wider range is heated by light, whatever else is hot
_SPOT_OUTLINE = 0.5  # how closely the photograph's edges must follow a spot that light heated
# At EV 10 about 10 W falls on a square metre, and warms it by under 1 K. At EV 6 it is a 16th.
_DIM_EV, _DARK_EV = 10.0, 6.0


class Objection(NamedTuple):
    reason: str
    is_fatal: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class HeatMeasures:
    polarity: float  # log odds that higher is hotter, less those for the negative image
    direct_light: float  # the probability of each kind of scene, whichever the polarity
    overcast: float
    night: float
    unheated: float


def measure_heat(visible: FloatImage, thermal: FloatImage, valid: Mask) -> HeatMeasures:
    """Ask the trained network about the pair, and about its thermal negative."""
    grid, _ = without_outliers(Grid(visible, thermal, valid).resized(grid_size(size_of(valid))))
    passes = [predict(grid._replace(thermal=sign * grid.thermal)) for sign in (1, -1)]
    logits = np.array([found.lighting_logits for found in passes])
    given, negative = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    odds = given - negative
    polarity = float(odds[Lighting.DIRECT] - odds[Lighting.INVERTED])
    # A few flat shapes fit either polarity, with paint and shadow swapped.
    level = passes[0].photograph[0]
    detailed_share = np.mean(np.abs(level[1:, 1:] - level[:-1, :-1]) > _FLAT_WITHIN)
    polarity *= min(1.0, float(detailed_share) / _AMPLE_DETAIL)
    shares = np.exp(given if polarity >= 0 else negative).tolist()
    return HeatMeasures(
        polarity=polarity,
        direct_light=shares[Lighting.DIRECT] + shares[Lighting.INVERTED],
        overcast=shares[Lighting.OVERCAST],
        night=shares[Lighting.NIGHT],
        unheated=shares[Lighting.UNHEATED],
    )


def objections(pair: AlignedPair, usable: Mask, heat: HeatMeasures) -> Iterator[Objection]:
    """The most reliable come first: what instruments measured, then what the network sees."""
    if pair.temperature_c is not None:
        yield from _by_temperature(pair.temperature_c, usable)
        yield from _by_hot_spot(pair.visible, pair.temperature_c, usable)
    if pair.exposure_value is not None and pair.exposure_value < _DIM_EV:
        yield Objection(
            f"The exposure (EV {pair.exposure_value:.0f} or less) shows light too dim to warm the "
            "scene, so its heat comes from elsewhere. Shoot in sunshine, or under a strong lamp.",
            is_fatal=pair.exposure_value < _DARK_EV,
        )
    if heat.direct_light < _LIKELY_LIT:
        yield _by_lighting(heat)
    elif heat.polarity < _LIKELY_INVERTED and pair.temperature_c is None:
        yield Objection(
            "The thermal image looks black-hot: what the light should warm is darker in it, which "
            "swaps albedo and shading. If darker is hotter in this file, read it again as "
            "black-hot (--black-hot). If not, the light has changed since it warmed the scene.",
            is_fatal=heat.polarity < _CLEARLY_INVERTED,
        )
    elif heat.polarity < _LIKELY_INVERTED:
        yield Objection(
            "What the light should warm is colder, so the heat is from within, or from earlier "
            "light. Shoot when the light has been steady for some minutes."
        )


def _by_temperature(temperature_c: FloatImage, usable: Mask) -> Iterator[Objection]:
    boiling = float(np.mean(temperature_c[usable] > _BOILING_C))
    coldest, low, usual, hottest = percentiles(temperature_c, [1, 5, 60, 99.9], usable)
    if boiling > _SOME_BOILS:
        yield Objection(
            f"The scene makes its own heat: {boiling:.0%} of it is over {_BOILING_C:.0f} °C, up to "
            f"{hottest:.0f} °C, which light cannot do. Mask what is hot, or let it cool.",
            is_fatal=boiling > _MUCH_BOILS,
        )
    elif usual - low < _LEAST_WARMING_K and hottest - usual > _LONE_EXCESS_K:
        yield Objection(
            f"Most of the scene is at {usual:.0f} °C, unwarmed by the light, so what is at "
            f"{hottest:.0f} °C makes its own heat. Shoot in sunshine, or under a strong lamp."
        )
    elif 0 < hottest - coldest < _LEAST_WARMING_K:
        yield Objection(
            f"The whole scene is within {hottest - coldest:.1f} °C, so the light has barely warmed "
            "it. Use a stronger light, or give it more time."
        )


def _by_hot_spot(
    visible: FloatImage, temperature_c: FloatImage, usable: Mask
) -> Iterator[Objection]:
    """Light heats a dark or lit patch, whose outline the photograph shows. Heat from within, as
    of a loaded breaker behind its cover, has no such outline.
    """
    window = bounding_window(usable)
    usable = usable & np.isfinite(temperature_c)
    filled = np.where(usable, temperature_c, percentiles(temperature_c, [50], usable)[0])[window]
    level, celsius, cover = (
        cv2.GaussianBlur(shrink_to_fit(image.astype(np.float32), _SPOT_SIDE_PX), (0, 0), 0.8)
        for image in (visible_level(visible[window]), filled, usable[window])
    )
    low, high, peak = percentiles(celsius, [5, 90, 99.9], cover > 0.99)
    least_excess_k = max(_SPOT_EXCESS_K, _SPOT_EXCESS_SHARE * (high - low))
    if high - low > _WELL_WARMED_K or peak - high < least_excess_k:
        return
    spot = (celsius > (high + peak) / 2).view(np.uint8)
    rim = (cv2.morphologyEx(spot, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0) & (cover > 0.99)
    visible_slope, thermal_slope = (
        (cv2.Sobel(image, -1, 1, 0) + 1j * cv2.Sobel(image, -1, 0, 1))[rim] / 8
        for image in (level, celsius)
    )
    # The cosine of twice the angle between the gradients, faded where the photograph is flat.
    agreement = np.cos(2 * np.angle(visible_slope * thermal_slope.conj()))
    agreement *= abs(visible_slope) ** 2 / (abs(visible_slope) ** 2 + 0.02**2)
    if agreement @ abs(thermal_slope) < _SPOT_OUTLINE * abs(thermal_slope).sum():
        yield Objection(
            f"The scene is warmed little but for a spot at {peak:.0f} °C, which has no outline in "
            "the photograph and so makes its own heat. Shoot in sunshine, or under a strong lamp."
        )


def _by_lighting(heat: HeatMeasures) -> Objection:
    if heat.night >= max(heat.overcast, heat.unheated):
        return Objection(
            "This looks like night: the heat is left over from the day, or comes from within, and "
            "not from the lamps in the photograph. Shoot in sunshine, or under one strong lamp.",
            is_fatal=heat.night > _CLEARLY_NIGHT,
        )
    if heat.overcast >= heat.unheated:
        return Objection(
            "The light looks overcast or shaded, and heats too little to tell albedo from "
            "shading well. Direct sun gives a better albedo."
        )
    return Objection(
        "The heat does not seem to follow the light, as under room lighting or on things that "
        "make their own heat. Shoot in sunshine, or under a strong lamp."
    )
