"""The two simulated cameras: their cables, clocks, trigger, exposure lag and shutter."""

import math
import time
from collections import deque
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from heatlight.capture.camera import MAX_FRAME_AGE_S, TriggerMode
from heatlight.capture.clock import COUNTER_PERIOD, ClockMap, Ticks, unwrapped, wait_for_frame
from heatlight.capture.sim import sensors
from heatlight.capture.sim.stage import Moment
from heatlight.errors import CameraError, CameraLostError, CameraNotFoundError
from heatlight.model.arrays import Pixels
from heatlight.model.frame import Band, Frame, ShutterState, host_now_ns

if TYPE_CHECKING:
    from heatlight.capture.sim.simulator import Simulator

_DRIFT_PPM = {"visible": 40.0, "thermal": -65.0}
_FIRST_WRAP_S = {"visible": 1.0, "thermal": 2.5}  # soon, so that every run crosses one
_MEAN_DELAY_NS = 150_000
_OPENING_LATCHES = 10
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_TRIGGER_DELAY_NS = 300_000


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
        simulator.delivered.append((band, frame_id, true_ns))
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
        self._sensor = sensor = sensors.ColourSensor(self._settings)
        self.info = sensor.info
        self._look_at = lru_cache(1)(lambda moment: sensor.light(moment.radiance()))
        self._own_ticks = self._ticks = Ticks.from_now(self._settings.visible_rate_hz)
        self._mode: TriggerMode = "free"
        self._triggers_ns: deque[int] = deque()
        self._next_id = 0
        self._exposure_s = sensors.USUAL_EXPOSURE_S

    def grab(self, *, timeout_s: float) -> Frame:
        self._check()
        exposure_ns = round(self._exposure_s * 1e9)
        if self._mode == "software":
            frame_id, start_ns = self._next_id, self._take_trigger(exposure_ns, timeout_s)
        else:
            frame_id = self._ticks.next_to_deliver(self._next_id, self._exposure_s)
            frame_id = self._next_to_arrive(frame_id)
            start_ns = self._ticks.start_ns(frame_id)
            wait_for_frame("visible", start_ns + exposure_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        device_ns, host_ns, moment = self._stamp(frame_id, start_ns + exposure_ns // 2)
        self._look_at(moment._replace(warming_at_ns=None))
        pixels_dn = self._sensor.read(self._exposure_s)
        return Frame(pixels_dn, host_ns, frame_id, device_ns, self._exposure_s)

    def set_exposure(self, exposure_s: float) -> float:
        """The frames already on their way have the old exposure; as a driver does, we drop them."""
        self._check()
        exposure_s = round(float(np.clip(exposure_s, *sensors.EXPOSURE_RANGE_S)), 6)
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
        if self._mode != "software":
            raise CameraError("The visible camera is not waiting for a trigger. Set that mode.")
        start_ns = host_now_ns() + _TRIGGER_DELAY_NS
        if not self._triggers_ns or start_ns >= self._triggers_ns[-1] + self._exposure_s * 1e9:
            self._triggers_ns.append(start_ns)

    def _take_trigger(self, exposure_ns: int, timeout_s: float) -> int:
        stale_ns = host_now_ns() - exposure_ns - MAX_FRAME_AGE_S * 1e9
        while self._triggers_ns and self._triggers_ns[0] < stale_ns:
            self._triggers_ns.popleft()
        ready_ns = self._triggers_ns[0] + exposure_ns if self._triggers_ns else math.inf
        wait_for_frame("visible", ready_ns, timeout_s=timeout_s)
        return self._triggers_ns.popleft()

    def _restart(self, dropped_frames: int) -> None:
        self._triggers_ns.clear()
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
        self._sensor = sensors.Microbolometer(self._settings)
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
