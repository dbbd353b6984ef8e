"""The simulated colour camera: free-running or triggered, with an exposure that lags."""

import math
from collections import deque
from dataclasses import replace

from heatlight.capture.camera import MAX_FRAME_AGE_S, TriggerMode
from heatlight.capture.sim.port import Link, Port
from heatlight.capture.sim.sensors import EXPOSURE_RANGE_S, USUAL_EXPOSURE_S, ColourSensor
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.stage import Moment, Timeline
from heatlight.capture.sim.timing import Ticks, wait_for_frame
from heatlight.errors import CameraError
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns

_TRIGGER_DELAY_NS = 300_000


class SimulatedColourCamera:
    def __init__(
        self, settings: SimSettings, timeline: Timeline, port: Port, thermal_ticks: Ticks
    ) -> None:
        self._link = Link(port)
        self._timeline = timeline
        self._sensor = ColourSensor(settings)
        self._lag_frames = settings.exposure_lag_frames
        self._own_ticks = self._ticks = Ticks.from_now(settings.visible_rate_hz)
        self._thermal_ticks = thermal_ticks
        self._mode: TriggerMode = "free"
        self._triggers_ns: deque[int] = deque()
        self._busy_until_ns = 0
        self._exposure_s = USUAL_EXPOSURE_S
        self._next_id = 0
        self._drawn: Moment | None = None

    @property
    def info(self) -> CameraInfo:
        return self._sensor.info

    def grab(self, *, timeout_s: float) -> Frame:
        self._link.check()
        exposure_ns = round(self._exposure_s * 1e9)
        if self._mode == "software":
            frame_id, start_ns = self._next_id, self._take_trigger(exposure_ns, timeout_s)
        else:
            frame_id = self._ticks.next_to_deliver(self._next_id, self._exposure_s)
            frame_id = self._link.next_to_arrive(frame_id)
            start_ns = self._ticks.start_ns(frame_id)
            wait_for_frame("visible", start_ns + exposure_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        middle_ns = start_ns + exposure_ns // 2
        device_ns, host_ns, shown_ns = self._link.stamp(frame_id, middle_ns)
        moment = replace(self._timeline.at(shown_ns), warming_at_ns=None)
        if moment != self._drawn:
            self._sensor.light(moment.radiance())
            self._drawn = moment
        pixels_dn = self._sensor.read(self._exposure_s)
        return Frame(pixels_dn, host_ns, frame_id, device_ns, self._exposure_s)

    def set_exposure(self, exposure_s: float) -> float:
        """The frames already on their way have the old exposure; as a driver does, we drop them."""
        self._link.check()
        shortest_s, longest_s = EXPOSURE_RANGE_S
        exposure_s = round(min(max(exposure_s, shortest_s), longest_s), 6)
        if exposure_s != self._exposure_s:
            self._exposure_s = exposure_s
            self._restart(self._lag_frames)
        return exposure_s

    def set_trigger(self, mode: TriggerMode) -> None:
        """In hardware mode, each thermal frame starts an exposure unless one is running."""
        self._link.check()
        self._mode = mode
        self._restart(0)

    def fire_trigger(self) -> None:
        self._link.check()
        if self._mode != "software":
            raise CameraError(
                "The visible camera is not waiting for a trigger. Set that mode first."
            )
        start_ns = host_now_ns() + _TRIGGER_DELAY_NS
        if start_ns >= self._busy_until_ns:
            self._triggers_ns.append(start_ns)
            self._busy_until_ns = start_ns + round(self._exposure_s * 1e9)

    def close(self) -> None:
        self._link.closed = True

    def _take_trigger(self, exposure_ns: int, timeout_s: float) -> int:
        stale_ns = host_now_ns() - exposure_ns - MAX_FRAME_AGE_S * 1e9
        while self._triggers_ns and self._triggers_ns[0] < stale_ns:
            self._triggers_ns.popleft()
        ready_ns = self._triggers_ns[0] + exposure_ns if self._triggers_ns else math.inf
        wait_for_frame("visible", ready_ns, timeout_s=timeout_s)
        return self._triggers_ns.popleft()

    def _restart(self, dropped_frames: int) -> None:
        self._triggers_ns.clear()
        self._busy_until_ns = 0
        beat = self._thermal_ticks if self._mode == "hardware" else self._own_ticks
        origin_ns = beat.start_ns(beat.first_from(host_now_ns()) + dropped_frames)
        period_ns = max(beat.period_ns, self._exposure_s * 1e9)
        if self._mode == "hardware":
            period_ns = beat.period_ns * math.ceil(period_ns / beat.period_ns)
        if self._mode != "software":
            self._next_id += dropped_frames
        self._ticks = Ticks(origin_ns, period_ns, self._next_id)
