"""Measurements as people read them. Counts of unknown scale never become temperatures."""

import math
from typing import NamedTuple

import numpy as np

from heatlight.imaging.colour import linear_to_srgb, percentiles
from heatlight.imaging.develop import CLIPPED_LEVEL
from heatlight.imaging.quick_look import centre_crop, quick_srgb, sharpness
from heatlight.imaging.radiometry import ZERO_CELSIUS_K, to_kelvin
from heatlight.model.arrays import ByteImage, FloatImage, Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.rigs.metering import sample_levels
from heatlight.rigs.pairing import LivePair

_BINS = 64
_DARK_LEVEL = 0.02  # of white, which a hundredth of the frame must reach


class Reading(NamedTuple):
    name: str
    value: str
    unit: str = ""


def meters(pair: LivePair, shown_share: float = 1.0) -> dict[str, object]:
    """What helps to expose and focus each camera. Where it states no limit, `clipped` is None.

    The thermal range is of the middle `shown_share`, as its picture is. Exposure is the frame's.
    """
    pixels_dn, camera = pair.visible.pixels_dn, pair.visible_camera
    levels = np.nan_to_num(sample_levels(pixels_dn, camera))
    visible = {
        "histogram": _histogram(linear_to_srgb(levels) if camera.linear else levels, 0, 1),
        "clipped": float(np.mean(levels >= CLIPPED_LEVEL)) if camera.white_level_dn else None,
        "sharpness": sharpness(pixels_dn),
    }
    pixels_dn, camera = pair.thermal.pixels_dn, pair.thermal_camera
    sample, white_dn = centre_crop(pixels_dn, shown_share)[::4, ::4], camera.white_level_dn
    low, high = percentiles(sample, [0.5, 99.5])
    coldest, hottest = thermal_reading(low, camera), thermal_reading(high, camera)
    thermal = {
        "histogram": _histogram(sample, low, high),
        "span": f"{coldest.value} to {hottest.value} {hottest.unit or coldest.unit}",
        "clipped": float(np.mean(sample >= CLIPPED_LEVEL * white_dn)) if white_dn else None,
        "sharpness": sharpness(pixels_dn),
    }
    return {"visible": visible, "thermal": thermal}


def is_too_dark(pixels_dn: Pixels, camera: CameraInfo) -> bool:
    if not camera.white_level_dn:
        return False
    return bool(np.mean(sample_levels(pixels_dn[::3, ::3], camera) >= _DARK_LEVEL) < 0.01)


def shown(linear: FloatImage, is_dark: bool) -> ByteImage:
    """A dark photograph is not stretched, or a capped lens's noise would pass for a picture."""
    return quick_srgb(linear, white=1.0 if is_dark else None)


def thermal_reading(value_dn: float, camera: CameraInfo) -> Reading:
    if camera.radiometry is None:
        value = f"{value_dn:,.0f}" if abs(value_dn) >= 1000 else f"{value_dn:.4g}"
        return Reading("Thermal", value, "counts, scale unknown")
    celsius = float(to_kelvin(np.array([value_dn]), camera.radiometry)[0]) - ZERO_CELSIUS_K
    if math.isnan(celsius):
        return Reading("Thermal", "out of range")
    return Reading("Thermal", f"{celsius:.1f}", "°C")


def colour_reading(name: str, value: Pixels, unit: str) -> Reading:
    """One pixel of a grey or RGB image."""
    channels = np.atleast_1d(value)
    if not np.isfinite(channels).all():
        return Reading(name, "not measured")
    return Reading(name, "  ".join(f"{channel:#.3g}" for channel in channels), unit)


def distance_reading(distance_m: float | None) -> list[Reading]:
    if distance_m == math.inf:
        return [Reading("Distance", "infinity")]
    return [Reading("Distance", f"{distance_m:g}", "m")] if distance_m else []


def _histogram(values: Pixels, low: float, high: float) -> list[int]:
    position = (values[np.isfinite(values)].astype(np.float32) - low) / ((high - low) or 1.0)
    bins = np.clip(position * _BINS, 0, _BINS - 1).astype(np.intp)
    return np.bincount(bins, minlength=_BINS).tolist()
