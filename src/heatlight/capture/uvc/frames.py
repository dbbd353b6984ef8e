"""From a stream's pictures to frames that are whole, new, numbered and timed."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from heatlight.capture.clock import ClockMap, CounterUnwrapper
from heatlight.capture.uvc.video import (
    FIRST_PICTURE_TIMEOUT_S,
    MAX_AGE_NS,
    VideoStream,
    deadline_ns,
)
from heatlight.errors import CameraError, CameraTimeoutError
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.frame import Frame, ShutterState, host_now_ns

_FRAMES_TO_LEARN_RATE = 7
_COUNTER_PERIOD = 2**32
_MOST_DAMAGED_AT_START = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Telemetry:
    frame_counter: int
    uptime_ms: int
    sensor_temperature_k: float
    shutter: ShutterState = "unknown"
    kelvin_per_count: float | None = None


Decoded = tuple[Pixels, Telemetry | None]
Decoder = Callable[[Pixels], Decoded | None]  # gives None for a damaged picture


class FrameSource:
    def __init__(
        self, stream: VideoStream, decode: Decoder, *, latency_ms: float | None, drop_repeats: bool
    ) -> None:
        """Watch the first frames, to learn their size, rate and counter step.

        With no `latency_ms`, a frame is taken to arrive one frame period after it was exposed.
        """
        self._stream = stream
        self._decode = decode
        self._drop_repeats = drop_repeats
        self._counter = CounterUnwrapper(_COUNTER_PERIOD)
        self._uptime = CounterUnwrapper(_COUNTER_PERIOD)
        self._clock = ClockMap()
        self._last_pixels: Pixels | None = None
        self._last_count: int | None = None
        self._counts_per_frame = _COUNTER_PERIOD
        self._frame_id = 0
        self._latency_ns = 0
        self._not_before_ns = 0
        self._damaged = 0
        self.telemetry: Telemetry | None = None  # of the latest frame

        first = self._first_frames()
        self.sample = first[-1]
        self.size_px = size_of(self.sample.pixels_dn)
        period_ns = _frame_period_ns(first)
        self.frame_rate_hz = round(1e9 / period_ns, 1)
        self._latency_ns = round(period_ns if latency_ms is None else latency_ms * 1e6)
        self.latency_ms = self._latency_ns / 1e6
        self._not_before_ns -= self._latency_ns

    def grab(self, timeout_s: float) -> Frame:
        """As `Camera.grab`: uint16 pixels, (H, W) or (H, W, 3), without the telemetry rows."""
        until_ns = deadline_ns(timeout_s)
        while True:
            picture = self._stream.next_picture(until_ns, timeout_s)
            if (frame := self._to_frame(picture.pixels, picture.arrival_ns)) is not None:
                return frame
            if host_now_ns() > until_ns + MAX_AGE_NS:  # rejects come faster than we read them
                raise CameraTimeoutError(
                    f"The {self._stream.name} sent only frozen or damaged frames for "
                    f"{timeout_s:g} s. Unplug it and try again."
                )

    def drop_earlier_frames(self) -> None:
        """No later grab shows the scene before this moment."""
        self._not_before_ns = host_now_ns()

    def _first_frames(self) -> list[Frame]:
        frames: list[Frame] = []
        until_ns = deadline_ns(FIRST_PICTURE_TIMEOUT_S)
        while len(frames) < _FRAMES_TO_LEARN_RATE:
            try:
                frames.append(self.grab(0.5))
            except CameraTimeoutError:
                if self._damaged >= _MOST_DAMAGED_AT_START and not frames:
                    raise CameraError(
                        f"The {self._stream.name} sends frames whose telemetry makes no sense. "
                        "Unplug it and try again, or set `size_px` to the size with no telemetry."
                    ) from None
                if host_now_ns() > until_ns:
                    raise
        return frames

    def _to_frame(self, raw: Pixels, arrival_ns: int) -> Frame | None:
        decoded = self._decode(raw)
        last = self._last_pixels
        if decoded is None or (last is not None and decoded[0].shape != last.shape):
            self._damaged += 1
            return None
        pixels, telemetry = decoded
        self._last_pixels = pixels
        frame_id = device_ns = None
        if telemetry is not None:
            frame_id = self._number(telemetry.frame_counter)
            if frame_id is None:
                return None
            self.telemetry = telemetry
            device_ns = self._uptime.unwrap(telemetry.uptime_ms) * 1_000_000
            self._clock.observe(device_ns, arrival_ns)
            arrival_ns = self._clock.host_time_ns(device_ns)
        # A microbolometer's noise makes every live frame differ from the last.
        is_frozen = self._drop_repeats and last is not None and np.array_equal(pixels, last)
        host_ns = arrival_ns - self._latency_ns
        if is_frozen or host_ns <= self._not_before_ns or host_now_ns() - arrival_ns > MAX_AGE_NS:
            return None
        self._not_before_ns = host_ns
        return Frame(
            pixels.astype(np.uint16, order="C"),
            host_ns,
            frame_id=frame_id,
            device_time_ns=device_ns,
            shutter=telemetry.shutter if telemetry else "unknown",
            sensor_temperature_k=telemetry.sensor_temperature_k if telemetry else None,
        )

    def _number(self, frame_counter: int) -> int | None:
        """Count delivered frames, or give None for a repeat.

        Slow cameras count their sensor's frames, of which they send every second or third.
        """
        count = self._counter.unwrap(frame_counter)
        step = None if self._last_count is None else count - self._last_count
        self._last_count = count
        if step == 0:
            return None
        if step is not None:
            self._counts_per_frame = min(self._counts_per_frame, step)
            self._frame_id += round(step / self._counts_per_frame)
        return self._frame_id


def _frame_period_ns(frames: list[Frame]) -> float:
    """The mean interval, leaving out gaps."""
    times_ns = [f.host_time_ns if f.device_time_ns is None else f.device_time_ns for f in frames]
    intervals_ns = np.array([later - earlier for earlier, later in pairwise(times_ns)])
    usual_ns = intervals_ns[intervals_ns <= 1.5 * np.median(intervals_ns)]
    return max(float(usual_ns.mean()), 1e6)
