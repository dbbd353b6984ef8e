"""The colour camera's stream: its trigger, its exposure, and its black level and white balance."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import numpy as np

from heatlight.capture.camera import Adjustable, Camera
from heatlight.errors import CameraError, ShotError
from heatlight.model.camera_info import CameraInfo
from heatlight.model.camera_spec import HARDWARE_BACKENDS
from heatlight.model.frame import Frame, host_now_ns
from heatlight.model.shot import Concern
from heatlight.rigs import metering
from heatlight.rigs.concerns import concern
from heatlight.rigs.metering import Expose, Metered
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.stream import POLL_S, CameraStream, Opener
from heatlight.rigs.thumbnails import LightWatch, thumbnail_of

_FIRST_EXPOSURE_S = 0.002
_LONGEST_LIVE_EXPOSURE_S = 0.06  # keeps the live view at 15 frames a second
_LIVE_PERCENTILE = 99.0
_CHECK_LIGHT_EVERY_NS = 200_000_000
_BLACK_DEPENDS_ON = ("PixelFormat", "AdcBitDepth", "Gain", "GainRaw", "BlackLevel")
_UNANSWERED_S = 0.3  # some cameras ignore their first trigger
_LONGEST_DELAY_S = 0.03


def black_level_conditions(camera: CameraInfo) -> str:
    """The camera and the settings for which a black level holds, as a rig file keeps them."""
    facts = {"serial": camera.serial} | {n: camera.settings.get(n, "") for n in _BLACK_DEPENDS_ON}
    return ", ".join(
        f"{name} {round(value, 1) if isinstance(value, float) else value}"
        for name, value in facts.items()
        if value != ""
    )


class VisibleStream(CameraStream):
    """It runs auto-exposure for the live view, except while `held`."""

    band = "visible"
    metered_frame: Frame  # the last that `expose` took

    def __init__(self, camera: Camera, reopen: Opener, rig: RigConfig, thermal: CameraStream):
        super().__init__(camera, reopen, recipe := rig.shot)
        self.light = LightWatch(recipe.light_settle_s)
        self.spec = rig.visible  # its black level and white balance overrule the camera's own
        self._measured: set[str] = set()  # those of its keys that are not from the rig file
        self._white_level_dn: float | None = None  # as measured
        self.exposure_range_s = _usable_range_s(camera, recipe.max_exposure_ms / 1e3)
        self.exposure_s: float | None = None
        self.exposure_asked_ns = 0  # when the camera was last told to change it
        self.well_exposed_ns: int | None = None if self.exposure_range_s else 0
        self.held = False
        self._thermal = thermal
        self._aimed_at_s: float | None = None  # the middle of a triggered exposure that is awaited
        self._trigger_delay_s = 0.0  # from the command to the start of the exposure, as learnt
        self._light_checked_ns = 0
        self._prepare(camera)

    def use(self, keys: dict[str, Any]) -> CameraInfo:
        """Take measured rig-file keys into use."""
        self.spec = self.spec.model_copy(update=keys)
        self._measured |= keys.keys()
        return self.info

    @property
    def info(self) -> CameraInfo:
        info, black_dn, gains = self._info, self.black_level_dn, self.spec.white_balance
        black_from = "dark frame" if "black_level_dn" in self._measured else "rig file"
        gains_from = "grey card" if "white_balance" in self._measured else "rig file"
        return replace(
            info,
            black_level_dn=info.black_level_dn if black_dn is None else black_dn,
            white_level_dn=self._white_level_dn or info.white_level_dn,
            white_balance=gains or info.white_balance,
            settings=info.settings
            | {"black_level_source": "camera" if black_dn is None else black_from}
            | {"white_balance_source": "camera" if gains is None else gains_from},
        )

    @property
    def black_level_dn(self) -> float | None:
        """The spec's, if it holds for this camera at these settings."""
        holds = self.spec.black_level_for in (None, black_level_conditions(self._info))
        return self.spec.black_level_dn if holds else None

    @property
    def missing_dark_frame(self) -> bool:
        """A real camera needs one, since its black setting does not give the level in counts."""
        real = self._info.backend in HARDWARE_BACKENDS
        return real and self._info.linear and self.black_level_dn is None

    @property
    def patience_s(self) -> float:
        return super().patience_s + 4 * (self.exposure_range_s[1] if self.exposure_range_s else 0)

    def concerns(self) -> Iterator[Concern]:
        if self.missing_dark_frame:
            yield concern("no_dark_frame")
        if not self._info.linear and not self.replayed:
            yield concern("not_linear")

    def frames_at(self, exposure_s: float | None) -> Iterator[Frame]:
        """Fresh frames at about this exposure, or at the present one. Use while `held`."""
        asked_ns = host_now_ns()
        taken_s = self.call(lambda camera: self._set_exposure(camera, exposure_s))
        frames = self.frames(asked_ns + round((taken_s or 0.0) * 1e9 / 2))
        return frames if taken_s is None else self._exposed_for(taken_s, frames)

    def find_white_level(self) -> None:
        """Measure where a real sensor saturates, unless that is known. Use while `held`."""
        info, range_s = self.info, self.exposure_range_s
        if self._white_level_dn or info.backend not in HARDWARE_BACKENDS or not range_s:
            return
        if level := metering.saturation_level(self.expose, self.exposure_s or range_s[0], range_s):
            black_dn, stated_dn = info.black_level_dn, info.white_level_dn or 0.0
            self._white_level_dn = round(black_dn + level * (stated_dn - black_dn), 1)
            if level < 1:
                self.light.forget()  # its baseline may hold clipped frames

    def meter(self, longest_s: float = math.inf, expose: Expose | None = None) -> Metered | None:
        """Expose for the highlights, while `held`. None if the exposure cannot be set."""
        self.find_white_level()
        if not self.exposure_range_s:
            return None
        range_s = _up_to(self.exposure_range_s, longest_s)
        return metering.meter_highlights(expose or self.expose, self.exposure_s or 0.0, range_s)

    def expose(self, exposure_s: float, skip: int = 0, count: int = 1) -> Metered:
        """From the mean of `count` frames, after the first `skip`."""
        kept = list(islice(self.frames_at(exposure_s), skip, skip + count))
        self.metered_frame = kept[-1]
        levels = np.mean([metering.sample_levels(f.pixels_dn, self.info) for f in kept], axis=0)
        return levels, self.exposure_s or exposure_s

    @property
    def full_rate_exposure_s(self) -> float:
        """The longest exposure that does not lower the frame rate."""
        return 0.9 / (self._info.frame_rate_hz or 30.0)

    def _exposed_for(self, exposure_s: float, frames: Iterator[Frame]) -> Iterator[Frame]:
        deadline = time.monotonic() + self.patience_s
        for frame in frames:
            reported_s = frame.exposure_s or exposure_s
            if math.isclose(reported_s, exposure_s, rel_tol=0.05, abs_tol=5e-6):
                yield replace(frame, exposure_s=reported_s)
                deadline = time.monotonic() + self.patience_s
            elif time.monotonic() > deadline:
                raise ShotError(
                    f"The visible camera exposes for {reported_s * 1e3:g} ms when set to "
                    f"{exposure_s * 1e3:g} ms. Close any other program that controls it."
                )

    def _set_exposure(self, camera: Camera, exposure_s: float | None) -> float | None:
        if self.exposure_range_s and exposure_s is not None and exposure_s != self.exposure_s:
            self.exposure_asked_ns = host_now_ns()
            self.exposure_s = cast(Adjustable, camera).set_exposure(exposure_s)
        return self.exposure_s

    def _prepare(self, camera: Camera) -> None:
        if self.exposure_range_s:
            self.exposure_s = None
            self._set_exposure(camera, _up_to(self.exposure_range_s, _FIRST_EXPOSURE_S)[1])
        if self._recipe.trigger == "free":
            return
        if not isinstance(camera, Adjustable):
            raise CameraError(
                f"The visible camera cannot take a {self._recipe.trigger} trigger. "
                'Set trigger = "free" under [shot] in the rig file.',
                code="no_trigger",
            )
        camera.set_trigger(self._recipe.trigger)

    def _before_grab(self, camera: Camera) -> None:
        """A software trigger is fired so that its exposure is centred on a coming thermal frame."""
        now_s, exposure_s = host_now_ns() / 1e9, self.exposure_s or 0.0
        if self._recipe.trigger == "hardware":
            self._silence_advice = "Check the trigger cable, and the rig file's trigger_line."
        is_awaited = self._aimed_at_s and now_s < self._aimed_at_s + exposure_s + _UNANSWERED_S
        if self._recipe.trigger != "software" or is_awaited:
            return
        soonest_s, wait_s = now_s + self._trigger_delay_s + exposure_s / 2, 0.0
        if recent := self._thermal.recent:
            wait_s = (recent[-1].host_time_ns / 1e9 - soonest_s) % self._thermal.period_s
        wait_s = min(wait_s, 5 * POLL_S)
        time.sleep(wait_s)
        cast(Adjustable, camera).fire_trigger()
        self._aimed_at_s = soonest_s + wait_s

    def _after_frame(self, camera: Camera, frame: Frame) -> None:
        late_s, self._aimed_at_s = frame.host_time_ns / 1e9 - (self._aimed_at_s or math.inf), None
        if abs(late_s) < _LONGEST_DELAY_S:
            # Small steps, so that one late wake-up of this thread changes little.
            delay_s = self._trigger_delay_s + min(max(late_s / 2, -0.001), 0.001)
            self._trigger_delay_s = min(max(delay_s, 0.0), _LONGEST_DELAY_S)
        if frame.host_time_ns - self._light_checked_ns >= _CHECK_LIGHT_EVERY_NS:
            self._follow_light(camera, frame)

    def _follow_light(self, camera: Camera, frame: Frame) -> None:
        # A camera that sets its own exposure says nothing about the light.
        if not (self.exposure_range_s and self.exposure_s):
            return
        self._light_checked_ns = frame.host_time_ns
        exposure_s, info = frame.exposure_s or self.exposure_s, self.info
        self.light.see(thumbnail_of(replace(frame, exposure_s=exposure_s), info))
        if self.held:
            return
        live_range_s = _up_to(self.exposure_range_s, _LONGEST_LIVE_EXPOSURE_S)
        levels = metering.sample_levels(frame.pixels_dn, info)
        if better_s := metering.better_exposure(levels, exposure_s, live_range_s, _LIVE_PERCENTILE):
            self._set_exposure(camera, better_s)
            self._resume()
        elif self.well_exposed_ns is None:
            self.well_exposed_ns = frame.host_time_ns


def _usable_range_s(camera: Camera, longest_s: float) -> tuple[float, float] | None:
    """None unless exposures can be set, and metered and merged as linear."""
    info = camera.info
    range_s = info.exposure_range_s
    if not (isinstance(camera, Adjustable) and range_s and info.linear and info.white_level_dn):
        return None
    return _up_to((max(range_s[0], 1e-6), range_s[1]), longest_s)


def _up_to(range_s: tuple[float, float], longest_s: float) -> tuple[float, float]:
    return range_s[0], max(min(range_s[1], longest_s), range_s[0])
