"""The two simulated cameras: their sensors, cables, clocks, trigger, exposure lag and shutter."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from heatlight.capture.camera import TriggerMode
from heatlight.capture.clock import COUNTER_PERIOD, ClockMap, Ticks, unwrapped, wait_for_frame
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.stage import Moment
from heatlight.errors import CameraLostError, CameraNotFoundError
from heatlight.model.arrays import FloatImage, Pixels, Size
from heatlight.model.camera_info import CameraInfo, LinearRadiometry
from heatlight.model.frame import Band, Frame, ShutterState, host_now_ns

if TYPE_CHECKING:
    from heatlight.capture.sim.simulator import Simulator

BLACK_LEVEL_DN = 64.0
WHITE_LEVEL_DN = 4095.0
DN_PER_S = 1e6  # of green, at a radiance of 1
EXPOSURE_RANGE_S = (1e-5, 0.5)
USUAL_EXPOSURE_S = 0.003
KELVIN_PER_COUNT = 0.01
_SENSITIVITY = {"R": 0.6, "G": 1.0, "B": 0.72}
_DN_PER_ELECTRON = 0.3
_READ_NOISE_DN = 1.5
_WARM_UP_K = 6.0
_WARM_UP_S = 400.0
_PATTERN_REGROWTH_S = 180.0
_SPARE_NOISE = 1 << 18

_DRIFT_PPM = {"visible": 40.0, "thermal": -65.0}
_FIRST_WRAP_S = {"visible": 1.0, "thermal": 2.5}  # soon, so that every run crosses one
_MEAN_DELAY_NS = 150_000
_OPENING_LATCHES = 10
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_TRIGGER_DELAY_NS = 300_000
_NEVER_NS = 2**63


def _noise(size_px: Size, seed: list[int]) -> Iterator[FloatImage]:
    """Gaussian noise, drawn once: each frame takes a slice from another place in it."""
    rng, count = np.random.default_rng(seed), math.prod(size_px)
    bank = _gaussian(count + _SPARE_NOISE)
    while True:
        yield bank[rng.integers(_SPARE_NOISE) :][:count].reshape(size_px[::-1])


class ColourSensor:
    def __init__(self, settings: SimSettings) -> None:
        self._settings = settings
        self._noise = _noise(settings.visible_size_px, [settings.seed, 10])
        self.info = CameraInfo(
            band="visible",
            backend="sim",
            vendor="heatlight",
            model="Simulated colour camera",
            serial="SIM-VISIBLE",
            size_px=settings.visible_size_px,
            white_level_dn=WHITE_LEVEL_DN,
            black_level_dn=BLACK_LEVEL_DN,
            frame_rate_hz=settings.visible_rate_hz,
            bayer_pattern=settings.bayer_pattern,
            white_balance=(1 / _SENSITIVITY["R"], 1.0, 1 / _SENSITIVITY["B"]),
            exposure_range_s=EXPOSURE_RANGE_S,
        )

    def expose(self, radiance: FloatImage, exposure_s: float) -> Callable[[], Pixels]:
        """A function that gives a frame of this picture, each time with new noise."""
        rate_dn_s = np.zeros(radiance.shape[:2], np.float32)
        for index, colour in enumerate(self._settings.bayer_pattern):
            sites = np.s_[index // 2 :: 2, index % 2 :: 2]
            channel = radiance[..., "RGB".index(colour)]
            rate_dn_s[sites] = channel[sites] * (DN_PER_S * _SENSITIVITY[colour])
        signal_dn = np.maximum(rate_dn_s * exposure_s, 0)
        noise_dn = np.sqrt(signal_dn * _DN_PER_ELECTRON + _READ_NOISE_DN**2)
        return partial(self._read, signal_dn + BLACK_LEVEL_DN, noise_dn)

    def _read(self, mean_dn: FloatImage, noise_dn: FloatImage) -> Pixels:
        counts = mean_dn + noise_dn * next(self._noise)
        if (gamma := self._settings.gamma) != 1:
            span_dn = WHITE_LEVEL_DN - BLACK_LEVEL_DN
            levels = np.maximum(counts - BLACK_LEVEL_DN, 0) / span_dn
            counts = BLACK_LEVEL_DN + span_dn * levels ** (1 / gamma)
        return _digitise(counts, WHITE_LEVEL_DN, self._settings.visible_dead_px)


class Microbolometer:
    """Times are in seconds since the power came on."""

    def __init__(self, settings: SimSettings) -> None:
        self._noise_k, self._dead_px = settings.thermal_noise_k, settings.thermal_dead_px
        width, height = settings.thermal_size_px
        self._noise = _noise((width, height), [settings.seed, 11])
        rng = np.random.default_rng([settings.seed, 12])
        columns, rows = rng.standard_normal(width), rng.standard_normal((height, 1))
        self._stripes_k = (self._noise_k * (0.4 * columns + 0.2 * rows)).astype(np.float32)
        corners = (np.linspace(-1, 1, width) ** 2 + np.linspace(-1, 1, height)[:, None] ** 2) / 2
        self._corners = corners.astype(np.float32)
        self.corrected_at_s = max(0.0, settings.powered_on_s - 60)  # the last run of the shutter
        self.info = CameraInfo(
            band="thermal",
            backend="sim",
            vendor="heatlight",
            model="Simulated microbolometer",
            serial="SIM-THERMAL",
            size_px=settings.thermal_size_px,
            white_level_dn=65535.0,
            frame_rate_hz=settings.thermal_rate_hz,
            radiometry=LinearRadiometry(KELVIN_PER_COUNT),
        )

    @staticmethod
    def own_temperature_k(time_s: float) -> float:
        return 303.0 - _WARM_UP_K * math.exp(-time_s / _WARM_UP_S)

    def read(self, scene_k: FloatImage, time_s: float) -> Pixels:
        """Drift, corner shading and stripes all grow from the last run of the shutter."""
        warmed_k = self.own_temperature_k(time_s) - self.own_temperature_k(self.corrected_at_s)
        regrown = 1 - math.exp(-max(0.0, time_s - self.corrected_at_s) / _PATTERN_REGROWTH_S)
        kelvin = scene_k + self._noise_k * next(self._noise)
        kelvin += (1 + regrown) * self._stripes_k
        kelvin += (0.2 * regrown + 0.05 * warmed_k) * self._corners + 0.3 * warmed_k
        return _digitise(kelvin / KELVIN_PER_COUNT, 65535, self._dead_px)


def _digitise(counts: Pixels, white_level_dn: float, dead_px: Sequence[tuple[int, int]]) -> Pixels:
    counts += 0.5
    for x, y in dead_px:
        counts[y, x] = 0
    return np.clip(counts, 0, white_level_dn, out=counts).astype(np.uint16)


@lru_cache(maxsize=4)
def _gaussian(count: int) -> FloatImage:
    return np.random.default_rng(count).standard_normal(count, np.float32)


class _SimulatedCamera:
    """Once its cable has been pulled, it never works again.

    Its clock is a 32-bit microsecond counter that drifts and wraps, mapped back as a real one is.
    """

    def __init__(self, simulator: "Simulator", band: Band) -> None:
        if band not in simulator.cables:
            raise CameraNotFoundError(f"The simulated {band} camera is unplugged. Plug it in.")
        self._simulator, self._settings, self._band = simulator, simulator.settings, band
        self._cable, self._opened_ns = simulator.cables[band], host_now_ns()
        self._start_us = COUNTER_PERIOD - round(_FIRST_WRAP_S[band] * 1e6)
        self._rng = np.random.default_rng(self._start_us)
        self._count_us, self._clock = 0, ClockMap()
        for _ in range(_OPENING_LATCHES):
            self._read_clock(self._opened_ns)

    def close(self) -> None:
        """It holds nothing."""

    def _check(self) -> None:
        if self._simulator.cables.get(self._band) is not self._cable:
            raise CameraLostError(f"The {self._band} camera was unplugged. Plug it in again.")

    def _next_to_arrive(self, frame_id: int) -> int:
        """This frame's id or, if the cable loses it, a later one's. Losses are evenly spread."""
        loss = getattr(self._settings, f"{self._band}_frame_loss")
        while (frame_id + 1) * _GOLDEN_RATIO % 1 < loss:
            frame_id += 1
        return frame_id

    def _stamp(self, frame_id: int, stamped_ns: int) -> tuple[int, int, Moment]:
        """A frame's device time and host time, and what it shows."""
        self._check()
        simulator, band = self._simulator, self._band
        true_ns = stamped_ns - round(getattr(self._settings, f"{band}_delay_ms") * 1e6)
        simulator.delivered.append(((band, frame_id), true_ns))
        device_ns = self._read_clock(stamped_ns)
        host_ns = self._clock.host_time_ns(device_ns) - round(simulator.latency_ms[band] * 1e6)
        return device_ns, host_ns, simulator.stage_at(true_ns).moment(true_ns)

    def _read_clock(self, true_ns: int) -> int:
        """It depends only on the true time, and so not on this computer's load."""
        elapsed_us = round((true_ns - self._opened_ns) * (1 + _DRIFT_PPM[self._band] * 1e-6) / 1000)
        self._count_us = unwrapped((self._start_us + elapsed_us) % COUNTER_PERIOD, self._count_us)
        device_ns = 1000 * self._count_us
        self._clock.observe(device_ns, true_ns + round(self._rng.exponential(_MEAN_DELAY_NS)))
        return device_ns


class SimulatedColourCamera(_SimulatedCamera):
    """Free-running or triggered, with an exposure that lags."""

    def __init__(self, simulator: "Simulator") -> None:
        super().__init__(simulator, "visible")
        sensor = ColourSensor(self._settings)
        self.info = sensor.info
        self._expose = lru_cache(1)(lambda moment, time_s: sensor.expose(moment.radiance(), time_s))
        self._own_ticks = self._ticks = Ticks.from_now(self._settings.visible_rate_hz)
        self._mode: TriggerMode = "free"
        self._fired_ns: int | None = None  # the start of a triggered exposure not yet delivered
        self._next_id = 0
        self._exposure_s = USUAL_EXPOSURE_S

    def grab(self, *, timeout_s: float) -> Frame:
        self._check()
        exposure_s, exposure_ns = self._exposure_s, round(self._exposure_s * 1e9)
        if self._mode == "software":
            frame_id, start_ns = self._next_id, self._fired_ns or _NEVER_NS
        else:
            frame_id = self._next_to_arrive(self._ticks.next_to_deliver(self._next_id, exposure_s))
            start_ns = self._ticks.start_ns(frame_id)
        wait_for_frame("visible", start_ns + exposure_ns, timeout_s=timeout_s)
        self._next_id, self._fired_ns = frame_id + 1, None
        device_ns, host_ns, moment = self._stamp(frame_id, start_ns + exposure_ns // 2)
        read = self._expose(moment._replace(warming_at_ns=None), exposure_s)
        return Frame(read(), host_ns, frame_id, device_ns, exposure_s)

    def set_exposure(self, exposure_s: float) -> float:
        """The frames already on their way have the old exposure; as a driver does, we drop them."""
        self._check()
        exposure_s = round(float(np.clip(exposure_s, *EXPOSURE_RANGE_S)), 6)
        if exposure_s != self._exposure_s:
            self._exposure_s = exposure_s
            self._restart(self._settings.exposure_lag_frames)
        return exposure_s

    def set_trigger(self, mode: TriggerMode) -> None:
        """In hardware mode, each thermal frame starts an exposure unless one is running."""
        self._check()
        self._mode = mode
        self._restart(0)

    def fire_trigger(self) -> None:
        self._check()
        self._fired_ns = self._fired_ns or host_now_ns() + _TRIGGER_DELAY_NS

    def _restart(self, dropped_frames: int) -> None:
        self._fired_ns = None
        beat = self._simulator.thermal_ticks if self._mode == "hardware" else self._own_ticks
        origin_ns = beat.start_ns(beat.first_from(host_now_ns()) + dropped_frames)
        period_ns = max(beat.period_ns, self._exposure_s * 1e9)
        if self._mode == "hardware":
            period_ns = beat.period_ns * math.ceil(period_ns / beat.period_ns)
        if self._mode != "software":
            self._next_id += dropped_frames
        self._ticks = Ticks(origin_ns, period_ns, self._next_id)


class SimulatedThermalCamera(_SimulatedCamera):
    """Free-running, and frozen while its shutter is closed."""

    def __init__(self, simulator: "Simulator") -> None:
        super().__init__(simulator, "thermal")
        self._sensor = Microbolometer(self._settings)
        self.info = self._sensor.info
        self._scene_k = lru_cache(1)(Moment.temperature_k)
        self._ticks = simulator.thermal_ticks
        self._next_id = self._ticks.first_from(host_now_ns())
        self._last_dn: Pixels | None = None

    def grab(self, *, timeout_s: float) -> Frame:
        self._check()
        frame_id = self._next_to_arrive(self._ticks.next_to_deliver(self._next_id))
        opening_ns = self._shutter_opening_ns(self._ticks.start_ns(frame_id))
        if self._settings.during_shutter == "gap":
            frame_id = max(frame_id, self._ticks.first_from(opening_ns))
        time_ns = self._ticks.start_ns(frame_id)
        wait_for_frame("thermal", time_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        device_ns, host_ns, moment = self._stamp(frame_id, time_ns)

        frozen = time_ns < opening_ns
        if opening_ns and not frozen:
            self._sensor.corrected_at_s = self._powered_on_s(opening_ns)
        if not frozen or self._last_dn is None:
            self._last_dn = self._sensor.read(self._scene_k(moment), self._powered_on_s(time_ns))
        state: ShutterState = "running" if frozen else "complete"
        return Frame(
            self._last_dn.copy(),
            host_ns,
            frame_id,
            device_ns,
            shutter=state if self._settings.during_shutter == "flagged" else "unknown",
            sensor_temperature_k=self._sensor.own_temperature_k(self._powered_on_s(time_ns)),
        )

    def run_shutter(self) -> None:
        self._check()
        self._simulator.force_shutter()
        opening_ns = self._shutter_opening_ns(host_now_ns())
        time.sleep(self._settings.shutter_s)
        self._next_id = max(self._next_id, self._ticks.first_from(opening_ns))

    def _shutter_opening_ns(self, time_ns: int) -> int:
        """When the shutter's latest run ends, or 0. It is closed if that is after `time_ns`."""
        closed_ns = round(self._settings.shutter_s * 1e9)
        start_ns = self._simulator.stage_at(time_ns).shutter_closed_ns
        if every_ns := round((self._settings.forced_shutter_every_s or 0) * 1e9):
            first_ns = self._ticks.origin_ns + every_ns
            if time_ns >= first_ns:
                start_ns = max(start_ns, time_ns - (time_ns - first_ns) % (every_ns + closed_ns))
        return start_ns and start_ns + closed_ns

    def _powered_on_s(self, time_ns: int) -> float:
        return self._settings.powered_on_s + (time_ns - self._ticks.origin_ns) / 1e9
