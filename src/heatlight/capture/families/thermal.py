"""GenICam thermal cameras: any maker's plain counts, and FLIR's two families with temperatures."""

import re
from collections.abc import Iterable

from heatlight.capture.backends import RawFrame
from heatlight.capture.families.genicam import GenicamCamera
from heatlight.errors import CameraTimeoutError
from heatlight.model.camera_info import CameraInfo, LinearRadiometry, PlanckRadiometry, Radiometry
from heatlight.model.frame import Frame, host_now_ns

# Temperature-linear counts have these baked in.
_SCENE_SETTINGS = (
    "ObjectEmissivity",
    "ObjectDistance",
    "ReflectedTemperature",
    "AtmosphericTemperature",
    "AtmosphericTransmission",
    "EstimatedTransmission",
    "RelativeHumidity",
    "ExtOpticsTemperature",
    "ExtOpticsTransmission",
    "UseWindowTemperature",
    "WindowTemperature",
    "WindowTransmission",
)
_THERMOMETER_EVERY_NS = 1_000_000_000

_KELVIN_PER_COUNT = {"High": 0.04, "Low": 0.4}
_DEPTH_FEATURES = ("CMOSBitDepth", "DigitalOutput")
_FULL_DEPTH = ("bit14bit", 3)

_CONSTANTS = ("R", "B", "F", "J0", "J1")

SHUTTER_PAUSE_S = 0.25  # this long with no new picture is the shutter
SHUTTER_SHORTEST_S = 0.6
SHUTTER_UNSEEN_S = 3.0  # a camera that never paused has finished by now
SHUTTER_LONGEST_S = 10.0
_SHUTTER_SETTLE_S = 0.06  # five time constants


class ThermalCamera(GenicamCamera):
    """Full-depth counts of unknown scale."""

    band = "thermal"
    latency_ms = 10.0  # a microbolometer's time constant
    sensor_bits: int | None = None  # where the format's upper bits are not data
    recorded: Iterable[str] = ()
    _thermometer_due_ns = 0

    def grab(self, *, timeout_s: float) -> Frame:
        if self._thermometer and host_now_ns() > self._thermometer_due_ns:
            self._thermometer_due_ns = host_now_ns() + _THERMOMETER_EVERY_NS
            self._sensor_temperature_k = _as_kelvin(self._features.number(self._thermometer))
        return super().grab(timeout_s=timeout_s)

    def _decode(self, raw: RawFrame) -> RawFrame:
        return raw._replace(samples=super()._decode(raw).samples & self._top_dn, exposure_us=None)

    def _select_signal(self) -> None:
        """Choose the deepest, most radiometric output."""
        self._choose_format()

    def _radiometry(self) -> Radiometry | None:
        """What the counts mean, by the settings now in force."""
        return None

    def _frame_rate_hz(self) -> float | None:
        """Set the rig file's rate, if it gives one, and return the rate in force."""
        if self._spec.frame_rate_hz:
            self._features.try_set("AcquisitionFrameRateEnable", True)
            self._features.set("AcquisitionFrameRate", self._spec.frame_rate_hz)
        return self._features.number("AcquisitionFrameRate")

    def _listed_rate_hz(self, name: str) -> float | None:
        """As `_frame_rate_hz`, for an enumeration with entries such as Rate30Hz."""
        rates_hz = {
            entry: float(match[1])
            for entry in self._features.entries(name)
            if (match := re.search(r"(\d+)hz", entry.lower()))
        }
        if wanted_hz := self._spec.frame_rate_hz:
            near = [entry for entry, hz in rates_hz.items() if abs(hz / wanted_hz - 1) < 0.1]
            if not near:
                offered = ", ".join(rates_hz) or "no choice"
                fault = f"cannot run at {wanted_hz:g} Hz (it has {offered})"
                raise self._features.error(fault, "bad_value", name)
            self._features.set(name, near[0])
        return rates_hz.get(str(self._features.get(name)))

    def _configure(self) -> CameraInfo:
        features, spec = self._features, self._spec
        self._run_free()
        self._select_signal()
        features.try_set("NoiseReduction", "Off")  # it blends frames, so the picture lags the scene
        for side, size_px in zip(("Width", "Height"), spec.size_px or (), strict=False):
            features.set(side, size_px)
        pixel_format = self._apply_rig_file()
        if pixel_format.layout != "Mono" or pixel_format.bits <= 8:
            fault = f"is set to {pixel_format.name}, which is a picture and not a measurement"
            raise features.error(fault, "8_bit", "PixelFormat")
        self._top_dn = 2 ** (self.sensor_bits or pixel_format.bits) - 1
        self._thermometer = features.first("SensorTemperature", "DeviceTemperature")
        return self._start(
            [*_SCENE_SETTINGS, "NoiseReduction", *self.recorded],
            white_level_dn=float(self._top_dn),
            frame_rate_hz=self._frame_rate_hz(),
            radiometry=self._radiometry(),
        )


def _as_kelvin(reading: float | None) -> float | None:
    """The standard says Celsius, but an A70 gives kelvin. Only one is ever plausible."""
    if reading is None:
        return None
    return next((k for k in (reading, reading + 273.15) if 213 < k < 423), None)


class ShutteredCamera(ThermalCamera):
    """A FLIR camera whose non-uniformity correction (NUC) runs on command."""

    def run_shutter(self) -> None:
        """These cameras do not say when a NUC ends: it shows as repeated or missing frames."""
        self._drain()
        self._features.execute("NUCAction")
        started_s = last_s = host_now_ns() / 1e9
        pause_s = max(SHUTTER_PAUSE_S, 2.5 * self._timer.period_s)
        over_s = started_s + SHUTTER_UNSEEN_S
        while last_s < over_s:
            time_s = self.grab(timeout_s=SHUTTER_LONGEST_S).host_time_ns / 1e9
            if time_s - last_s > pause_s:
                over_s = max(time_s + _SHUTTER_SETTLE_S, started_s + SHUTTER_SHORTEST_S)
            if time_s - started_s > SHUTTER_LONGEST_S:
                raise CameraTimeoutError(
                    f"The {self._transport.name} did not stream steadily after its shutter "
                    "ran. Check its cable, or power it off and on."
                )
            last_s = time_s
        self._shutter = "complete"


class Ax5Camera(ShutteredCamera):
    """The A5, A15, A35 and A65."""

    sensor_bits = 14  # in Mono16 the top two bits are set
    recorded = ("SensorFrameRate", "SensorVideoStandard", "R", "B", "F", "O", "OInt")

    def _select_signal(self) -> None:
        features = self._features
        features.try_set("PixelFormat", "Mono14", "Mono16")
        if depth := features.first(*_DEPTH_FEATURES):
            features.try_set(depth, *_FULL_DEPTH)
        features.try_set("SensorGainMode", "HighGainMode")
        features.set_if_present("TemperatureLinearMode", "On")
        features.try_set("TemperatureLinearResolution", "High")
        features.set_if_present("NUCMode", "Manual")
        features.try_set("SyncMode", "Disabled")  # left as a slave, it waits for pulses

    def _frame_rate_hz(self) -> float | None:
        rate_hz = self._listed_rate_hz("SensorVideoStandard")
        ntsc = "NTSC" in str(self._features.get("SensorVideoStandard"))
        if self._features.get("SensorFrameRate") == "Slow":  # the 9 Hz export model
            return 30 / 1.001 / 4 if ntsc else 25 / 3
        return rate_hz / 1.001 if rate_hz and ntsc else rate_hz

    def _radiometry(self) -> Radiometry | None:
        features = self._features
        depth = features.first(*_DEPTH_FEATURES)
        if depth and features.get(depth) not in _FULL_DEPTH:
            raise features.error(f"gives only 8 bits with this {depth}", "8_bit", depth)
        if features.get("TemperatureLinearMode") in ("On", True):
            scale = _KELVIN_PER_COUNT.get(str(features.get("TemperatureLinearResolution")))
            return LinearRadiometry(scale) if scale else None
        r, b, f, offset = map(features.number, ("R", "B", "F", features.first("OInt") or "O"))
        if not r or not b or f is None or offset is None:
            return None
        return PlanckRadiometry(r1=r, r2=1.0, b=b, f=f, o=-offset)


class IrFormatCamera(ShutteredCamera):
    """The A50, A70, A400, A700, A315, A615 and A6x5."""

    recorded = ("CurrentCase", "IRFrameRate", "LensName", *_CONSTANTS)

    def _select_signal(self) -> None:
        features = self._features
        features.try_set("VideoSourceSelector", "IR")
        features.try_set("ImageMode", "Thermal")
        features.set("PixelFormat", "Mono16")
        linear = [entry for entry in features.entries("IRFormat") if _kelvin_per_count(entry)]
        features.set("IRFormat", min(linear, key=_kelvin_per_count, default="Radiometric"))
        features.set_if_present("NUCMode", "Off")

    def _frame_rate_hz(self) -> float | None:
        if self._features.entries("IRFrameRate"):
            return self._listed_rate_hz("IRFrameRate")
        return super()._frame_rate_hz()

    def _radiometry(self) -> Radiometry | None:
        features = self._features
        for name, wanted in (("VideoSourceSelector", "IR"), ("ImageMode", "Thermal")):
            if wanted in features.entries(name) and features.get(name) != wanted:
                raise features.error(f"measures nothing unless {name} is {wanted}", "8_bit", name)
        signal = str(features.get("IRFormat"))
        if scale := _kelvin_per_count(signal):
            return LinearRadiometry(scale)
        r, b, f, j0, j1 = map(features.number, _CONSTANTS)
        if signal != "Radiometric" or not r or not b or not j1 or f is None or j0 is None:
            return None
        return PlanckRadiometry(r1=r, r2=1 / j1, b=b, f=f, o=-j0)


def _kelvin_per_count(entry: str) -> float:
    """0 for an entry that is not temperature-linear."""
    match = re.search(r"linear\D*(\d+)mk", entry.lower())
    return int(match[1]) / 1000 if match else 0.0
