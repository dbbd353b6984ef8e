"""What a FLIR file's camera record says: who took it, and what its counts mean."""

import math
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np

from heatlight.imaging.formats.exif import Tags, location_of
from heatlight.imaging.formats.flir_container import Record
from heatlight.imaging.radiometry import ZERO_CELSIUS_K, to_kelvin
from heatlight.model.arrays import Pixels
from heatlight.model.radiometry import PlanckRadiometry

_FLOATS_AT = {
    0x20: ("emissivity", "distance_m", "reflected_k", "air_k", "window_k", "window_transmission"),
    0x3C: ("relative_humidity",),
    0x58: ("planck_r1", "planck_b", "planck_f"),
    0x70: ("air_alpha1", "air_alpha2", "air_beta1", "air_beta2", "air_x"),
    0x1B4: ("field_of_view_deg",),
    0x30C: ("planck_r2",),
}
_BELIEVABLE_K = (120.0, 3500.0)  # from below the clearest sky to above any camera's range
_EVERYDAY_K = 400.0
_MOST_COOLING_K = 10.0


def camera_settings(camera: Record) -> dict[str, float]:
    settings = {"planck_o": float(camera.numbers("i", 0x308)[0])}
    for offset, names in _FLOATS_AT.items():
        settings |= zip(names, camera.numbers("f" * len(names), offset), strict=True)
    if settings["relative_humidity"] > 2:  # some files hold a percentage
        settings["relative_humidity"] /= 100
    return settings


def flir_tags(exif: Tags, camera: Record, gps: Record) -> Tags:
    """The EXIF tags, with what FLIR's own records add: editors strip EXIF and leave these."""
    has_fix, *place = gps.numbers("I12xddf", 0)
    settings = camera_settings(camera)
    return replace(
        exif,
        vendor=exif.vendor or "FLIR",
        model=camera.text(0xD4, 32).strip("*") or exif.model.strip("*"),
        serial=camera.text(0x104, 16).strip("*") or exif.serial,
        taken_at=_time(camera) or exif.taken_at,
        location=exif.location or (location_of(*place) if has_fix else {}),
        settings={name: value for name, value in settings.items() if math.isfinite(value)},
    )


def believable_radiometry(settings: dict[str, float], counts: Pixels) -> PlanckRadiometry | str:
    """The camera's model of its counts, or what is wrong with it."""
    model = PlanckRadiometry(
        r1=settings["planck_r1"],
        r2=settings["planck_r2"],
        b=settings["planck_b"],
        f=settings["planck_f"],
        o=settings["planck_o"],
        emissivity=settings["emissivity"],
        reflected_k=settings["reflected_k"],
        air_k=settings["air_k"],
        air_transmission=_air_transmission(settings),
        window_k=settings["window_k"],
        window_transmission=settings["window_transmission"],
    )
    for name, share, source_k in (
        ("an emissivity", model.emissivity, model.reflected_k),
        ("a transmission through the air", model.air_transmission, model.air_k),
        ("a window transmission", model.window_transmission, model.window_k),
    ):
        if not (0 < share <= 1.01 and 0 <= source_k < _BELIEVABLE_K[1]):
            return f"{name} of {share:.3g}, with surroundings at {source_k:.4g} K"
    kelvin = to_kelvin(counts[::4, ::4], model)
    if np.mean((kelvin > _BELIEVABLE_K[0]) & (kelvin < _BELIEVABLE_K[1])) < 0.5:
        return "a calibration that gives impossible temperatures"
    # As when kelvin are typed for Celsius: nothing in an everyday scene bears such a furnace out.
    hottest_k = max(model.reflected_k, model.air_k, model.window_k)
    bare = replace(model, emissivity=1.0, air_transmission=1.0, window_transmission=1.0)
    apparent_k, corrected_k = (to_kelvin(np.median(counts), each) for each in (bare, model))
    if apparent_k < _EVERYDAY_K < hottest_k and not corrected_k > apparent_k - _MOST_COOLING_K:
        hottest_c, apparent_c = hottest_k - ZERO_CELSIUS_K, apparent_k - ZERO_CELSIUS_K
        return f"surroundings at {hottest_c:.0f} °C, in a scene at about {apparent_c:.0f} °C"
    return model


def _air_transmission(settings: dict[str, float]) -> float:
    """FLIR's two-band fit, applied once over the whole path, as FLIR Tools applies it."""
    with np.errstate(all="ignore"):
        celsius = np.float64(settings["air_k"] - ZERO_CELSIUS_K)
        saturation = np.exp(np.polyval([6.8455e-7, -2.7816e-4, 0.06939, 1.5587], celsius))
        water = np.sqrt(settings["relative_humidity"] * saturation)
        root_distance = np.sqrt(settings["distance_m"])
        first, second = (
            np.exp(-root_distance * (settings[f"air_alpha{n}"] + settings[f"air_beta{n}"] * water))
            for n in (1, 2)
        )
        return float(settings["air_x"] * first + (1 - settings["air_x"]) * second)


def _time(camera: Record) -> datetime | None:
    seconds, milliseconds, minutes_west = camera.numbers("IIh", 0x384)
    if not seconds or abs(minutes_west) > 14 * 60:
        return None
    zone = timezone(timedelta(minutes=-minutes_west))
    since_1970 = timedelta(seconds=seconds, milliseconds=milliseconds & 0xFFFF)
    return (datetime(1970, 1, 1, tzinfo=timezone.utc) + since_1970).astimezone(zone)
