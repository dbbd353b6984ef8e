"""A colour camera's gains, which makers state in decibels or as factors."""

import math
import re

from heatlight.capture.families.features import Features

# Not the gains of a sensor's taps, which the factory balanced.
_CHANNEL = re.compile(r"(Analog|Digital|Sensor)?(All|Red|Green|Blue)")
_OVERALL = ("All", "AnalogAll", "SensorAll", "DigitalAll")


def set_gain(features: Features, gain_db: float | None) -> None:
    """Set the overall gain to `gain_db`, or to none, and every other gain to none.

    What the automatics or another program chose would spoil a stored black level or white balance.
    """
    ratio = features.first("BalanceRatio") or "BalanceRatioAbs"
    for colour in features.entries("BalanceRatioSelector"):
        features.set("BalanceRatioSelector", colour)
        features.approach(ratio, 1.0)
    features.offer("DigitalShift", 0)
    features.offer("GainSelector", *_OVERALL)
    # A colour's factor may go below 1, so its own limits need not show that it is one.
    in_factors = bool(_factor_limits(features))
    for channel in filter(_CHANNEL.fullmatch, features.entries("GainSelector")):
        if features.offer("GainSelector", channel):
            _remove_gain(features, in_factors or bool(_factor_limits(features)))
    features.offer("GainSelector", *_OVERALL)
    if not gain_db:
        _remove_gain(features, in_factors)
    elif limits := _factor_limits(features):
        low_db, high_db = (20 * math.log10(max(limit, 1e-3)) for limit in limits)
        if not low_db <= gain_db <= high_db:
            raise features.error(
                f"cannot set gain_db to {gain_db:g}: it takes {low_db:.3g} to {high_db:.3g}"
            )
        features.set("Gain", min(max(10 ** (gain_db / 20), limits[0]), limits[1]))
    else:
        features.set("Gain", gain_db)


def _remove_gain(features: Features, is_factor: bool) -> None:
    features.approach(features.first("Gain") or "GainRaw", 1 if is_factor else 0)


def _factor_limits(features: Features) -> tuple[float, float] | None:
    """None for decibels. IDS's gains are factors, as is any other that starts at exactly 1."""
    gain = features.describe("Gain")
    if gain is None or gain.limits is None:
        return None
    return gain.limits if re.search(r"\bIDS\b", features.vendor) or gain.limits[0] == 1 else None
