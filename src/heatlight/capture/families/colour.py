"""Any GenICam Bayer, RGB or monochrome camera: linear counts, exposure, frame rate and trigger."""

import math
import re
from contextlib import suppress

from heatlight.capture.camera import TriggerMode
from heatlight.capture.families.features import Features
from heatlight.capture.families.genicam import GenicamCamera, PixelFormat
from heatlight.errors import CameraTimeoutError
from heatlight.model.arrays import Size
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns

_LONGEST_EXPOSURE_LAG_FRAMES = 10
_EXPOSURE_TOLERANCE = 0.02  # between the setting and what a frame reports
_FRAME_WAIT_S = 2.0  # beyond the exposure
_TRIGGER_WAIT_S = 0.5
_TRIGGER_TRIES = 4

_DEFAULT_RATE_HZ = 30.0
_RATES = ("AcquisitionFrameRate", "AcquisitionFrameRateAbs")
_RATE_SWITCHES = ("AcquisitionFrameRateEnable", "AcquisitionFrameRateEnabled")
# What the sensor, the exposure and the link allow. `AcquisitionFrameRate` is only an upper limit.
_RESULTING_RATES = (
    "ResultingFrameRate",  # Basler's USB cameras
    "ResultingFrameRateAbs",  # Basler's older GigE cameras
    "BslResultingAcquisitionFrameRate",  # Basler's ace 2 and boost
    "AcquisitionResultingFrameRate",  # FLIR's Blackfly S
)
_EXPOSED_SHARE = 0.9  # of a frame's period; the sensor needs the rest
_LONGEST_OPENING_US = 10_000.0

_AUTOMATICS = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto", "BlackLevelAuto")
_GAMMA_SWITCHES = ("GammaEnable", "GammaEnabled")
_PROCESSING = (
    "ColorTransformationEnable",
    "ColorCorrectionMode",
    "ColorAdjustmentEnable",
    "SaturationEnable",
    "SaturationEnabled",
    "SharpeningEnable",
    "SharpnessEnabled",
    "HueEnabled",
    "BslColorSpace",
    "BslLightSourcePreset",
    "LightSourcePreset",
    "LightSourceSelector",
)
_FLIPS = ("ReverseX", "ReverseY")
_SIDES = (("Width", "OffsetX"), ("Height", "OffsetY"))
_RECORDED = ("AdcBitDepth", "BlackLevel", "Gain", "GainRaw", "Gamma", "PixelColorFilter")

# Not the gains of a sensor's taps, which the factory balanced.
_CHANNEL = re.compile(r"(Analog|Digital|Sensor)?(All|Red|Green|Blue)")
_OVERALL = ("All", "AnalogAll", "SensorAll", "DigitalAll")


class ColourCamera(GenicamCamera):
    band = "visible"
    _trigger: TriggerMode = "free"
    _exposure = _rate = ""  # this camera's names for the two features
    _range_s: tuple[float, float] | None = None  # None: its exposure cannot be set
    _limit_hz: float | None = None
    _opening_s: float | None = None
    _settled_s: float | None = None  # the exposure that every later frame is known to have

    def set_exposure(self, exposure_s: float) -> float:
        old_s = self._exposure_s or 0.0
        taken_s = self._write_exposure(exposure_s)
        if taken_s != self._settled_s:
            self._settled_s = None
            # Frames in transit may have either exposure, and the timer must not overestimate it.
            self._exposure_s = min(old_s, taken_s)
            try:
                self._await_exposure(old_s, taken_s)
            finally:
                self._exposure_s = taken_s
            self._settled_s = taken_s
        return taken_s

    def set_trigger(self, mode: TriggerMode) -> None:
        if mode == self._trigger:
            return
        source = None if mode == "free" else self._trigger_source(mode)
        self._transport.call(self._transport.stop)
        try:
            self._stop_triggering()
            if source:
                self._start_triggering(source)
                self._trigger = mode
        finally:
            self._start_stream()
        if mode == "software":  # the first trigger may go unanswered
            self._provoke_frame(self._exposure_s or 0.0)

    def fire_trigger(self) -> None:
        self._drain()  # a late answer to an earlier trigger
        self._timer.arrived_ns = host_now_ns()
        self._features.execute("TriggerSoftware")

    def _configure(self) -> CameraInfo:
        features, spec = self._features, self._spec
        self._run_free()
        _frame_sensor(features, spec.size_px)
        self._choose_format()
        _make_linear(features, spec.gain_db)
        if features.try_set("ChunkModeActive", True) and not (
            features.try_set("ChunkSelector", "ExposureTime")
            and features.try_set("ChunkEnable", True)
        ):
            features.try_set("ChunkModeActive", False)
        pixel_format = self._apply_rig_file()
        _check_usable(features, pixel_format)
        rate_hz = self._set_up_exposure(spec.frame_rate_hz or _DEFAULT_RATE_HZ)
        if spec.frame_rate_hz and not math.isclose(rate_hz or 0, spec.frame_rate_hz, rel_tol=0.05):
            nearest = f"{rate_hz:g} Hz is the nearest" if rate_hz else "it has no setting"
            fault = f"cannot run at {spec.frame_rate_hz:g} Hz: {nearest}"
            raise features.error(fault, "bad_value", self._rate)
        self._transport.held.callback(self._unlock_settings)
        return self._start(
            _RECORDED,
            white_level_dn=_white_level_dn(features, pixel_format),
            frame_rate_hz=rate_hz,
            bayer_pattern=pixel_format.bayer_pattern,
            exposure_range_s=self._range_s,
        )

    def _set_up_exposure(self, wanted_hz: float) -> float | None:
        """Find the exposure range, and set an exposure that allows this rate. Returns the rate."""
        features = self._features
        self._exposure = features.first("ExposureTime", "ExposureTimeAbs") or "ExposureTime"
        features.try_set("AcquisitionFrameRateAuto", "Off")
        self._limit_rate(True)
        self._rate = features.first(*_RATES) or _RATES[0]
        if features.describe(self._exposure).exists:
            found_us = features.number(self._exposure) or _LONGEST_OPENING_US
            opening_us = min(found_us, _LONGEST_OPENING_US, _EXPOSED_SHARE * 1e6 / wanted_hz)
            self._opening_s = (features.set_nearest(self._exposure, opening_us) or found_us) / 1e6
            self._exposure_s = self._settled_s = self._opening_s
        features.set_nearest(self._rate, 0.1)  # which lifts the exposure's upper limit
        if (feature := features.describe(self._exposure)).writable and feature.limits:
            self._range_s = max(feature.limits[0], 1.0) / 1e6, feature.limits[1] / 1e6
        self._limit_hz = features.set_nearest(self._rate, wanted_hz)
        rates_hz = (self._limit_hz, *map(features.number, _RESULTING_RATES))
        return min(filter(None, rates_hz), default=None)

    def _write_exposure(self, exposure_s: float) -> float:
        """Lower the rate for as long as the exposure needs it. Returns the exposure taken."""
        if self._range_s is None:
            raise self._features.error("has no exposure setting")
        exposure_s = min(max(exposure_s, self._range_s[0]), self._range_s[1])
        if self._limit_hz:
            # Exposure and rate limit each other, so the exposure is set before and after the rate.
            self._features.set_nearest(self._exposure, exposure_s * 1e6)
            self._features.set_nearest(self._rate, min(self._limit_hz, _EXPOSED_SHARE / exposure_s))
        return (self._features.set_nearest(self._exposure, exposure_s * 1e6) or 0.0) / 1e6

    def _limit_rate(self, limited: bool) -> None:
        """A triggered camera must not be held to a rate, or it would ignore pulses."""
        for switch in _RATE_SWITCHES:
            self._features.try_set(switch, limited)

    def _await_exposure(self, old_s: float, new_s: float) -> None:
        """Discard frames until one reports the new exposure, or the longest known lag is over."""
        tolerance_s = min(_EXPOSURE_TOLERANCE * new_s, abs(new_s - old_s) / 2 or new_s)
        self._drain()
        longer_s = max(old_s, new_s)
        for _ in range(_LONGEST_EXPOSURE_LAG_FRAMES):
            self._timer.forget_delivery_time()
            if self._trigger == "software":
                frame = self._provoke_frame(longer_s)
            else:
                frame = self.grab(timeout_s=_FRAME_WAIT_S + 2 * longer_s)
            if self._timer.states_exposure and abs((frame.exposure_s or 0) - new_s) <= tolerance_s:
                break

    def _provoke_frame(self, exposure_s: float) -> Frame:
        for _ in range(_TRIGGER_TRIES - 1):
            with suppress(CameraTimeoutError):
                self.fire_trigger()
                return self.grab(timeout_s=_TRIGGER_WAIT_S + exposure_s)
        self.fire_trigger()
        return self.grab(timeout_s=_FRAME_WAIT_S + exposure_s)

    def _trigger_source(self, mode: TriggerMode) -> str:
        features = self._features
        features.try_set("TriggerSelector", "FrameStart", "ExposureStart")
        sources = features.entries("TriggerSource")
        lines = [source for source in sources if source.startswith("Line")]
        wanted = "Software" if mode == "software" else self._spec.trigger_line
        source = wanted or next(iter(lines), "a line")
        if source not in sources:
            offered = ", ".join(sources) or "none"
            raise features.error(f"cannot be triggered by {source} (its sources: {offered})")
        return source

    def _start_triggering(self, source: str) -> None:
        features = self._features
        self._limit_rate(False)
        features.set("TriggerSource", source)
        features.set_nearest("TriggerDelay", 0)
        if source != "Software":
            features.try_set("TriggerActivation", "RisingEdge")
            features.try_set("TriggerOverlap", "ReadOut")
            if features.try_set("LineSelector", source):
                features.try_set("LineMode", "Input")
        features.set("TriggerMode", "On")

    def _stop_triggering(self) -> None:
        self._features.set_if_present("TriggerMode", "Off")
        self._trigger = "free"
        self._limit_rate(True)
        if self._range_s and self._settled_s:
            self._write_exposure(self._settled_s)

    def _unlock_settings(self) -> None:
        """A trigger or a long exposure would prevent restoring the original settings."""
        self._settled_s = self._opening_s
        self._stop_triggering()


def _frame_sensor(features: Features, size_px: Size | None) -> None:
    """The whole sensor, unflipped, or a centred crop that keeps the Bayer pattern."""
    for flip in _FLIPS:
        features.set_if_present(flip, False)
    for scaling in ("Binning", "Decimation"):
        features.try_set(f"{scaling}Horizontal", 1)
        features.try_set(f"{scaling}Vertical", 1)
    for axis, (side, offset) in enumerate(_SIDES):
        features.try_set(offset, 0)
        full_px = features.set_nearest(side, features.number(f"Sensor{side}") or float("inf"))
        if size_px:
            features.set(side, size_px[axis])
            step = 2 * features.describe(offset).step
            features.set_nearest(offset, ((full_px or 0) - size_px[axis]) // 2 // step * step)


def _make_linear(features: Features, gain_db: float | None) -> None:
    """Turn off all automatic and non-linear processing, and fix the gain at `gain_db`."""
    for automatic in _AUTOMATICS:
        features.set_if_present(automatic, "Off")
    features.try_set("ExposureMode", "Timed")
    for switch in (*_GAMMA_SWITCHES, "LUTEnable"):
        features.set_if_present(switch, False)
    if not features.first(*_GAMMA_SWITCHES):
        features.set_if_present("Gamma", 1.0)
    for step in _PROCESSING:
        features.try_set(step, "Off")
    features.try_set("BslColorSpaceMode", "RGB")  # a Basler dart's sRGB is a gamma of its own
    _set_gain(features, gain_db)


def _check_usable(features: Features, pixel_format: PixelFormat) -> None:
    """Refuse rig-file settings that would give wrong counts or colours with no sign of it."""
    for name in (*_AUTOMATICS, *_GAMMA_SWITCHES, "LUTEnable"):
        if features.get(name) not in (None, False, "Off"):
            raise features.error(f"is not linear with {name} on", "not_linear", name)
    if not features.first(*_GAMMA_SWITCHES) and abs((features.number("Gamma") or 1) - 1) > 0.02:
        raise features.error("is not linear unless Gamma is 1", "not_linear", "Gamma")
    if pixel_format.bayer_pattern:
        # Some cameras rename the pattern, some shift it back, and some do neither.
        for name in (*_FLIPS, "OffsetX", "OffsetY"):
            if (features.number(name) or 0) % 2:
                fault = f"may swap its colours with this {name}: keep offsets even, and leave flips"
                raise features.error(f"{fault} to the calibration", "moved_pattern", name)


def _white_level_dn(features: Features, pixel_format: PixelFormat) -> float:
    """A converter with fewer bits than the format fills the top ones."""
    stated = "".join(filter(str.isdigit, str(features.get("AdcBitDepth"))))
    converter_bits = min(int(stated or 12), pixel_format.bits)
    return float(2**pixel_format.bits - 2 ** (pixel_format.bits - converter_bits))


def _set_gain(features: Features, gain_db: float | None) -> None:
    """Set the overall gain to `gain_db`, by default 0 dB, and every channel's gain to 0 dB.

    A gain left by auto mode or another program would spoil a stored black level or white balance.
    """
    ratio = features.first("BalanceRatio") or "BalanceRatioAbs"
    for colour in features.entries("BalanceRatioSelector"):
        features.set("BalanceRatioSelector", colour)
        features.set_nearest(ratio, 1.0)
    features.try_set("DigitalShift", 0)
    features.try_set("GainSelector", *_OVERALL)
    # Only the overall gain's limits tell factors from decibels: a channel's factor may go below 1.
    in_factors = bool(_factor_limits(features))
    for channel in filter(_CHANNEL.fullmatch, features.entries("GainSelector")):
        if features.try_set("GainSelector", channel):
            _remove_gain(features, in_factors or bool(_factor_limits(features)))
    features.try_set("GainSelector", *_OVERALL)
    if not gain_db:
        _remove_gain(features, in_factors)
    elif limits := _factor_limits(features):
        low_db, high_db = (20 * math.log10(max(limit, 1e-3)) for limit in limits)
        if not low_db <= gain_db <= high_db:
            fault = f"cannot set gain_db to {gain_db:g}: it takes {low_db:.3g} to {high_db:.3g}"
            raise features.error(fault, "bad_value", "Gain")
        features.set("Gain", min(max(10 ** (gain_db / 20), limits[0]), limits[1]))
    else:
        features.set("Gain", gain_db)


def _remove_gain(features: Features, is_factor: bool) -> None:
    features.set_nearest(features.first("Gain") or "GainRaw", 1 if is_factor else 0)


def _factor_limits(features: Features) -> tuple[float, float] | None:
    """The limits of a gain that is a factor (IDS's, or any from exactly 1); None for decibels."""
    limits = features.describe("Gain").limits
    return limits if limits and (re.search(r"\bIDS\b", features.vendor) or limits[0] == 1) else None
