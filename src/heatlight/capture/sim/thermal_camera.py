"""The simulated thermal camera: free-running, and frozen while its shutter is closed."""

import time
from collections import deque

from heatlight.capture.sim.port import Link, Port
from heatlight.capture.sim.sensors import Microbolometer
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.stage import Moment, Timeline
from heatlight.capture.sim.timing import Ticks, wait_for_frame
from heatlight.model.arrays import FloatImage, Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, ShutterState, host_now_ns


class Shutter:
    """When the shutter is closed: on demand, and by itself if the settings say so."""

    def __init__(self, settings: SimSettings, since_ns: int) -> None:
        self._closed_ns = round(settings.shutter_s * 1e9)
        self._every_ns = round((settings.forced_shutter_every_s or 0) * 1e9)
        self._since_ns = since_ns
        self._starts_ns: deque[int] = deque(maxlen=8)

    def run(self) -> int:
        """Close it now, and return the time at which it opens."""
        start_ns = host_now_ns()
        self._starts_ns.append(start_ns)
        return start_ns + self._closed_ns

    def last_opening_ns(self, time_ns: int) -> int | None:
        """The end of the last run begun by this time; if that is later, it is closed now."""
        starts_ns = [start_ns for start_ns in self._starts_ns.copy() if start_ns <= time_ns]
        if self._every_ns:
            cycles, into_ns = divmod(time_ns - self._since_ns, self._every_ns + self._closed_ns)
            if into_ns >= self._every_ns:
                starts_ns.append(time_ns - into_ns + self._every_ns)
            elif cycles > 0:
                starts_ns.append(time_ns - into_ns - self._closed_ns)
        return max(starts_ns) + self._closed_ns if starts_ns else None


class SimulatedThermalCamera:
    def __init__(
        self, settings: SimSettings, timeline: Timeline, port: Port, ticks: Ticks, shutter: Shutter
    ) -> None:
        self._link = Link(port)
        self._settings = settings
        self._timeline = timeline
        self._sensor = Microbolometer(settings)
        self._ticks = ticks
        self._shutter = shutter
        self._next_id = ticks.first_from(host_now_ns())
        self._drawn: tuple[Moment, FloatImage] | None = None
        self._last_dn: Pixels | None = None

    @property
    def info(self) -> CameraInfo:
        return self._sensor.info

    def grab(self, *, timeout_s: float) -> Frame:
        self._link.check()
        frame_id = self._link.next_to_arrive(self._ticks.next_to_deliver(self._next_id))
        opening_ns = self._shutter.last_opening_ns(self._ticks.start_ns(frame_id))
        if opening_ns is not None and self._settings.during_shutter == "gap":
            frame_id = max(frame_id, self._ticks.first_from(opening_ns))
        time_ns = self._ticks.start_ns(frame_id)
        wait_for_frame("thermal", time_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        device_ns, host_ns, shown_ns = self._link.stamp(frame_id, time_ns)

        frozen = opening_ns is not None and time_ns < opening_ns
        if opening_ns is not None and not frozen:
            self._sensor.corrected_at_s = self._powered_on_s(opening_ns)
        if not frozen or self._last_dn is None:
            self._last_dn = self._sensor.read(self._scene_k(shown_ns), self._powered_on_s(time_ns))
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
        self._link.check()
        opening_ns = self._shutter.run()
        time.sleep(self._settings.shutter_s)
        self._next_id = max(self._next_id, self._ticks.first_from(opening_ns))

    def close(self) -> None:
        self._link.closed = True

    def _scene_k(self, time_ns: int) -> FloatImage:
        moment = self._timeline.at(time_ns)
        if self._drawn is None or self._drawn[0] != moment:
            self._drawn = moment, moment.temperature_k()
        return self._drawn[1]

    def _powered_on_s(self, time_ns: int) -> float:
        return self._settings.powered_on_s + (time_ns - self._ticks.origin_ns) / 1e9
