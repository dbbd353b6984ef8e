"""Camera clocks: counters that wrap, drift against the host, and a software camera's schedule."""

import math
import time
from collections import deque
from typing import NamedTuple

from heatlight.capture.camera import MAX_FRAME_AGE_S
from heatlight.errors import CameraTimeoutError
from heatlight.model.frame import Band, host_now_ns

COUNTER_PERIOD = 2**32
_BUCKET_NS = 1_000_000_000
_BUCKETS = 60
_MIN_DRIFT_SPAN_NS = 2_000_000_000
_MAX_DRIFT = 1e-3  # ten times a poor crystal's
_JUMP_NS = 100_000_000
_LATE_READINGS_IN_A_JUMP = 5


def unwrapped(count: int, last: int) -> int:
    """A 32-bit counter continued past its wrap, from `last`, which is under a period earlier."""
    return last + (count - last) % COUNTER_PERIOD


class ClockMap:
    """Maps a device's clock to the host's, following its drift and any jump.

    A reading is a latch (both clocks read at one instant) or else a frame's arrival time. Delay
    only makes a reading late, so the map is the lower envelope of the last minute's readings. With
    arrival times it includes the shortest delivery time, which the caller must subtract.
    """

    def __init__(self) -> None:
        # (device time, host minus device time): the least delayed reading of each second.
        self._readings: deque[tuple[int, int]] = deque(maxlen=_BUCKETS)
        self._anchor = (0, 0)
        self._drift = 0.0
        self._late_readings = 0

    @property
    def ready(self) -> bool:
        """Whether it has had a reading."""
        return bool(self._readings)

    def host_time_ns(self, device_ns: int) -> int:
        """The `host_now_ns` time at which the device's clock read `device_ns`."""
        anchor_ns, offset_ns = self._anchor
        return device_ns + offset_ns + round(self._drift * (device_ns - anchor_ns))

    def observe(self, device_ns: int, host_ns: int) -> None:
        """Note that the device's clock had reached `device_ns` by `host_ns`."""
        if self._readings and self._has_jumped(device_ns, host_ns):
            self._readings.clear()
        reading = (device_ns, host_ns - device_ns)
        if not self._readings or self._readings[-1][0] // _BUCKET_NS != device_ns // _BUCKET_NS:
            self._readings.append(reading)
        elif reading[1] < self._readings[-1][1]:
            self._readings[-1] = reading
        else:
            return
        self._fit()

    def _has_jumped(self, device_ns: int, host_ns: int) -> bool:
        delay_ns = host_ns - self.host_time_ns(device_ns)
        self._late_readings = self._late_readings + 1 if delay_ns > _JUMP_NS else 0
        return (
            device_ns < self._readings[-1][0]
            or delay_ns < -_JUMP_NS
            or self._late_readings >= _LATE_READINGS_IN_A_JUMP
        )

    def _fit(self) -> None:
        """Fit a line through the least delayed readings of the first and the last third."""

        def delay_ns(reading: tuple[int, int]) -> int:
            return sum(reading) - self.host_time_ns(reading[0])

        readings, third = list(self._readings), len(self._readings) // 3 or 1
        early, late = min(readings[:third], key=delay_ns), min(readings[-third:], key=delay_ns)
        if (span_ns := late[0] - early[0]) >= _MIN_DRIFT_SPAN_NS:
            self._drift = max(-_MAX_DRIFT, min((late[1] - early[1]) / span_ns, _MAX_DRIFT))
        self._anchor = min(readings, key=delay_ns)


class Ticks(NamedTuple):
    """Frame `first_id` starts at `origin_ns`, and another each period after."""

    origin_ns: int
    period_ns: float
    first_id: int = 0

    @classmethod
    def from_now(cls, rate_hz: float) -> "Ticks":
        return cls(host_now_ns(), 1e9 / rate_hz)

    def start_ns(self, frame_id: int) -> int:
        return self.origin_ns + round((frame_id - self.first_id) * self.period_ns)

    def first_from(self, time_ns: float) -> int:
        """The first frame that starts at or after this time."""
        return self.first_id + max(0, math.ceil((time_ns - self.origin_ns) / self.period_ns))

    def next_to_deliver(self, wanted_id: int, exposure_s: float = 0.0) -> int:
        """The wanted frame or, if that has waited too long, the newest finished one."""
        finished_ns = host_now_ns() - exposure_s * 1e9
        # The margin leaves time to draw the frame.
        if self.start_ns(wanted_id) > finished_ns - 0.9e9 * MAX_FRAME_AGE_S:
            return wanted_id
        return max(wanted_id, self.first_from(finished_ns - min(self.period_ns, 1e8)))


def wait_for_frame(band: Band, ready_ns: float, *, timeout_s: float) -> None:
    """Sleep until the frame is ready, or through the timeout and then raise."""
    wait_s = (ready_ns - host_now_ns()) / 1e9
    time.sleep(max(0.0, min(wait_s, timeout_s)))
    if wait_s > timeout_s:
        raise CameraTimeoutError(
            f"The {band} camera sent no frame within {timeout_s:g} s. "
            "Wait longer, or trigger it if it waits for a trigger."
        )
