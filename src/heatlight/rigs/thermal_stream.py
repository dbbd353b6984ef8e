"""The thermal camera's stream: its shutter, its frozen frames and its warm-up."""

import time

import numpy as np

from heatlight.capture.camera import Camera, Shuttered
from heatlight.errors import CameraLostError, ShotError
from heatlight.model.frame import Frame, ShutterState, host_now_ns
from heatlight.model.progress import Progress
from heatlight.rigs.rig_config import ShotRecipe
from heatlight.rigs.stream import POLL_S, CameraStream, Opener

SHORTEST_FREEZE_S = 0.25  # slow cameras pad their video with repeats, for 0.12 s at a time
_IMMINENT_WAIT_S = 4.0
_DRIFT_WINDOW_S = 60
_LEAST_DRIFT_K = 0.15  # sensors report in steps of 0.1 K, and flicker between two of them
_WARM_UP_K_PER_MIN = 0.15


class DisturbedError(ShotError):
    """A shot's frames would come from both sides of a correction or a restart."""


class ThermalStream(CameraStream):
    band = "thermal"

    def __init__(self, camera: Camera, reopen: Opener, recipe: ShotRecipe) -> None:
        super().__init__(camera, reopen, recipe)
        self.shutter_ended_ns: int | None = None
        self.commandable = isinstance(camera, Shuttered)
        self._commanded: tuple[float, float | None] | None = None  # when, at what temperature
        self._ready: tuple[int, int | None] = (0, None)
        self._frozen, self._repeats = False, 0
        self._temperatures: tuple[tuple[float, float], ...] = ()  # seconds, kelvin

    @property
    def shutter(self) -> ShutterState:
        recent = self.recent
        if self._frozen:
            return "running"
        if recent and recent[-1].shutter != "unknown":
            return recent[-1].shutter
        return "unknown" if self.shutter_ended_ns is None else "complete"

    @property
    def seconds_since_shutter(self) -> float | None:
        ended_ns = self.shutter_ended_ns
        return None if ended_ns is None else (host_now_ns() - ended_ns) / 1e9

    @property
    def sensor_temperature_k(self) -> float | None:
        return self._temperatures[-1][1] if self._temperatures else None

    @property
    def drift_k_per_min(self) -> float | None:
        """How fast the sensor's temperature is changing; None if it is steady or unknown."""
        temperatures = self._temperatures
        if len(temperatures) < 3:
            return None
        times_s, kelvin = np.array(temperatures).T
        rate = float(np.polyfit((times_s - times_s[0]) / 60, kelvin, 1)[0])
        change_k = abs(rate) * (times_s[-1] - times_s[0]) / 60
        return rate if abs(rate) >= _WARM_UP_K_PER_MIN and change_k >= _LEAST_DRIFT_K else None

    def check_undisturbed(self) -> None:
        """Raise if the camera has dropped out or run its shutter since `get_ready`."""
        if problem := self.problem:
            raise CameraLostError(problem)
        if self.reconnections != self._ready[0]:
            raise DisturbedError("The thermal camera dropped out during the shot. Check its cable.")
        if self._frozen or self.shutter_ended_ns != self._ready[1]:
            raise DisturbedError(
                "The thermal camera ran its shutter, or paused, during the shot. "
                "Let it warm up, check its cable, or take shorter shots."
            )

    def get_ready(self, progress: Progress) -> None:
        """Run the shutter if it is due, and wait out one that the camera is running itself."""
        reconnections = self.reconnections
        self._wait_for_steady_frame()
        if self.commandable and self._shutter_is_due():
            progress("Thermal shutter", 0, 1)
            self.call(self.run_shutter)
            self._wait_for_steady_frame()
            progress("Thermal shutter", 1, 1)
        self._ready = (reconnections, self.shutter_ended_ns)

    def _wait_for_steady_frame(self) -> None:
        deadline = time.monotonic() + (0 if self.commandable else _IMMINENT_WAIT_S)
        for frame in self.frames():
            if frame.shutter != "imminent" or time.monotonic() >= deadline:
                return

    def _shutter_is_due(self) -> bool:
        if self._commanded is None:
            return True
        then_s, then_k = self._commanded
        now_k = self.sensor_temperature_k
        drift_k = 0.0 if then_k is None or now_k is None else abs(now_k - then_k)
        return (
            time.monotonic() - then_s >= self._recipe.shutter_interval_s
            or drift_k >= self._recipe.shutter_drift_k
        )

    def run_shutter(self, camera: Shuttered) -> None:
        """Run it through `call`, and only if the shutter is `commandable`."""
        self._frozen = True
        try:
            camera.run_shutter()
        finally:
            self._frozen = False
        self.shutter_ended_ns = host_now_ns()
        self._commanded = (time.monotonic(), self.sensor_temperature_k)

    def _prepare(self, camera: Camera) -> None:
        self._commanded, self._frozen, self._repeats = None, False, 0

    def _accept(self, frame: Frame) -> bool:
        """A shutter shows as a flag, as repeats of the last image, or as a pause."""
        if self.replayed:
            return True
        last = self.recent[-1] if self.recent else None
        is_closed = frame.shutter == "running"
        repeats = is_closed or bool(last and np.array_equal(frame.pixels_dn, last.pixels_dn))
        self._repeats += repeats
        self._frozen |= is_closed
        # A gap in time alone may be our own stall. Timeouts show that the camera paused.
        if last and (self._repeats or self._timeouts * POLL_S >= 0.7 * SHORTEST_FREEZE_S):
            still_s = (frame.host_time_ns - last.host_time_ns) / 1e9
            self._frozen |= still_s > max(SHORTEST_FREEZE_S, 2.5 * self.period_s)
        if repeats:
            self._silence_advice = "It repeats one image: restart it, and check its pixel_format."
            return False
        if self._frozen:
            self.shutter_ended_ns = frame.host_time_ns
            self._lost_unreported += self._repeats
        self._frozen, self._repeats = False, 0
        self._note_temperature(frame)
        return True

    def _note_temperature(self, frame: Frame) -> None:
        time_s, kelvin = frame.host_time_ns / 1e9, frame.sensor_temperature_k
        kept = self._temperatures
        if kelvin is not None and (not kept or time_s - kept[-1][0] >= 0.25):
            window = (sample for sample in kept if time_s - sample[0] <= _DRIFT_WINDOW_S)
            self._temperatures = (*window, (time_s, kelvin))
