"""Counters that wrap, and device clocks that drift against the host's."""

from collections import deque
from collections.abc import Callable
from itertools import pairwise

from heatlight.model.frame import host_now_ns

_BUCKET_NS = 1_000_000_000
_BUCKETS = 60
_MIN_DRIFT_SPAN_NS = 3_000_000_000
_MAX_DRIFT = 1e-3  # ten times a poor crystal's
_JUMP_NS = 100_000_000
_LATE_READINGS_IN_A_JUMP = 5


class CounterUnwrapper:
    """Continues a counter past its wrap. It must be read at least once a period."""

    def __init__(self, period: int) -> None:
        self._period = period
        self._last: int | None = None

    def unwrap(self, count: int) -> int:
        """`count`, plus a period for each wrap since the first call."""
        last = count if self._last is None else self._last
        self._last = last + (count - last) % self._period
        return self._last


class ClockMap:
    """Maps a device's clock to the host's, following its drift and any jump.

    Give it latches (see `read_latch`) or, where there are none, the arrival times of frames that
    were waited for. A delay only ever makes a reading late, so the map is the line that touches
    the last minute's readings from below. Fed with arrivals, it includes the shortest delivery
    time, which is the caller's to subtract.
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

    @property
    def drift_ppm(self) -> float:
        """How much faster the device's clock runs than the host's."""
        return -self._drift / (1 + self._drift) * 1e6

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
        readings = list(self._readings)
        first_ns, last_ns = readings[0][0], readings[-1][0]
        if last_ns - first_ns >= _MIN_DRIFT_SPAN_NS:
            middle_ns = (first_ns + last_ns) // 2
            left, right = next(e for e in pairwise(_lower_hull(readings)) if e[1][0] >= middle_ns)
            self._drift = max(-_MAX_DRIFT, min(_slope(left, right), _MAX_DRIFT))
        origin = readings[0]
        self._anchor = min(
            readings, key=lambda r: (r[1] - origin[1]) - self._drift * (r[0] - origin[0])
        )


def read_latch(
    latch: Callable[[], None], read_device_ns: Callable[[], int], *, tries: int
) -> tuple[int, int]:
    """(device, host) times of one instant: the midpoint of the quickest of several latches."""
    readings = []
    for _ in range(tries):
        before_ns = host_now_ns()
        latch()
        took_ns = host_now_ns() - before_ns
        readings.append((took_ns, read_device_ns(), before_ns + took_ns // 2))
    return min(readings)[1:]


def _slope(left: tuple[int, int], right: tuple[int, int]) -> float:
    return (right[1] - left[1]) / (right[0] - left[0])


def _lower_hull(points: list[tuple[int, int]]) -> list[tuple[int, int]]:
    hull: list[tuple[int, int]] = []
    for point in points:
        while len(hull) > 1 and _slope(hull[-2], hull[-1]) >= _slope(hull[-1], point):
            hull.pop()
        hull.append(point)
    return hull
