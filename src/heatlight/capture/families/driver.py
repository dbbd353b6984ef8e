"""The base of all camera families: it drops bad frames, and puts the rest on the host's clock."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from heatlight.capture.backends import BUFFER_COUNT, Dropped, RawFrame, Transport
from heatlight.capture.camera import MAX_FRAME_AGE_S
from heatlight.capture.clock import ClockMap
from heatlight.capture.families.features import Features
from heatlight.errors import CameraTimeoutError
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.camera_info import CameraInfo, Setting
from heatlight.model.frame import Band, Frame, ShutterState, host_now_ns

_ALWAYS_RECORDED = ("DeviceFirmwareVersion", "DeviceVersion", "PixelFormat", "Width", "Height")
_FRAMES_TO_JUDGE_CLOCK = 10
_LONGEST_WAIT_S = 0.1  # an SDK's wait cannot be interrupted, so Ctrl-C needs it short
_MOST_WAITING = 4 * BUFFER_COUNT
_ADVICE = {
    "incomplete": "Give it a network adapter or a USB 3 port of its own, or try another cable. "
    "A lower frame rate also helps.",
    "frozen": "It may be correcting itself just after power-up: wait ten seconds and try again.",
    "garbled": "Their telemetry makes no sense. Unplug it, or set a `size_px` that has none.",
    "stale": "Close other programs, or lower its frame rate.",
    "unreadable": "Try another `pixel_format` in the rig file, or another backend.",
}
_GIGE_ADVICE = (
    " Its packets have {} bytes (GevSCPSPacketSize, under `nodes`), which must not exceed the "
    "adapter's MTU. Also raise the receive buffer: `sudo sysctl net.core.rmem_max=33554432` on "
    "Linux, or the adapter's Receive Buffers on Windows."
)

_LATCH_EVERY_NS = 2_000_000_000
_RATE_CHECK_NS = 2_000_000_000
_LONGEST_DELIVERY_NS = 200_000_000  # beyond the exposure and a frame period for read-out
_LATCH_ERROR_NS = 2_000_000
# GigE Vision's 16-bit counter skips 0. Wider counters give the same steps modulo this.
_COUNTER_PERIOD = 65535


class Driver(ABC):
    """A `Camera` that works through a transport, which undoes all its changes on closing."""

    band: Band
    latency_ms = 0.0  # unless the rig file says
    first_frame_s = 5.0  # how long its stream may take to start
    # For the frames to come, unless they state their own:
    _exposure_s: float | None = None
    _shutter: ShutterState = "unknown"
    _sensor_temperature_k: float | None = None

    def __init__(self, transport: Transport) -> None:
        self._transport, self._spec = transport, transport.spec
        self._features = Features(transport)
        self._previous: Pixels | None = None
        if self._spec.latency_ms is not None:
            self.latency_ms = self._spec.latency_ms
        self.info = self._configure()

    def grab(self, *, timeout_s: float) -> Frame:
        """As `Camera.grab`. A timeout's message says why frames were dropped."""
        deadline_ns = host_now_ns() + timeout_s * 1e9
        dropped: list[Dropped] = []
        overtime = _MOST_WAITING  # queued frames are still read after the deadline
        wait_s = 0.0
        while not isinstance(outcome := self._receive(wait_s), Frame):
            if outcome:
                dropped.append(outcome)
            left_s = (deadline_ns - host_now_ns()) / 1e9
            if left_s <= 0:
                overtime -= 1
                if outcome is None or overtime < 0:
                    raise self._timeout_error(timeout_s, dropped)
            wait_s = 0.0 if outcome else min(left_s, _LONGEST_WAIT_S)
        return outcome

    def read_features(self) -> dict[str, Setting]:
        """Every feature that can be read now, by name, serial numbers included."""
        return self._features.record(self._transport.call(self._transport.feature_names))

    def close(self) -> None:
        self._transport.close()

    @abstractmethod
    def _configure(self) -> CameraInfo:
        """Set the camera up, then call `_start`."""

    @abstractmethod
    def _decode(self, raw: RawFrame) -> RawFrame | Dropped:
        """The frame with its samples decoded to uint16 counts, (H, W) or (H, W, 3) RGB."""

    def _start(self, recorded: Iterable[str], **facts: Any) -> CameraInfo:
        """Start streaming and await a frame. The info gets the `recorded` features and `facts`."""
        features, found = self._features, self._transport.found
        self._timer = timer = FrameTimer(features, facts.get("frame_rate_hz"))
        settings = features.record([*_ALWAYS_RECORDED, *recorded])
        # First, since a start that fails or is interrupted may leave the camera streaming.
        self._transport.held.callback(self._transport.call, self._transport.stop)
        self._start_stream()
        for _ in range(_FRAMES_TO_JUDGE_CLOCK):
            self._drain()  # a queued frame has no known arrival time, so cannot set the clock
            first = self.grab(timeout_s=self.first_frame_s)
            if first.device_time_ns is None or timer.source != "arrival":
                break
        return CameraInfo(
            band=self.band,
            backend=self._spec.backend,
            size_px=size_of(first.pixels_dn),
            vendor=str(features.get("DeviceVendorName") or found.vendor),
            model=str(features.get("DeviceModelName") or found.model),
            serial=found.serial,
            settings=settings | {"host_clock_from": timer.source, "latency_ms": self.latency_ms},
            **facts,
        )

    def _start_stream(self) -> None:
        self._transport.call(self._transport.start)
        self._timer.restart()

    def _drain(self) -> None:
        """Discard the frames that have already arrived."""
        started_ns = host_now_ns()
        for _ in range(_MOST_WAITING):
            if self._receive(0) is None or self._timer.watched_ns >= started_ns:
                return

    def _receive(self, wait_s: float) -> Frame | Dropped | None:
        """Give `wait_s` only after finding the queue empty: the return then times the arrival."""
        raw = self._transport.next_delivery(wait_s)
        if raw is None:
            self._timer.empty_ns = host_now_ns()
        elif isinstance(raw, RawFrame):
            arrived_ns = raw.arrived_ns or (host_now_ns() if wait_s else None)
            raw = self._decode(raw._replace(arrived_ns=arrived_ns))
        if not isinstance(raw, RawFrame):
            return raw
        frame = self._timer.stamp(raw, self._exposure_s, self.latency_ms)
        if self.band == "thermal":
            previous, self._previous = self._previous, raw.samples.copy()
            # A live sensor has noise, so only a closed shutter repeats a picture exactly.
            if previous is not None and np.array_equal(previous, raw.samples):
                return Dropped("frozen")
        if host_now_ns() - self._timer.arrived_ns > MAX_FRAME_AGE_S * 1e9:
            return Dropped("stale")
        return replace(
            frame, shutter=self._shutter, sensor_temperature_k=self._sensor_temperature_k
        )

    def _timeout_error(self, timeout_s: float, dropped: list[Dropped]) -> CameraTimeoutError:
        self._transport.check_answers()
        sent = f"The {self._transport.name} sent no usable frame within {timeout_s:g} s"
        packet_bytes = self._features.get("GevSCPSPacketSize")
        network = _GIGE_ADVICE.format(packet_bytes) if packet_bytes else ""
        if not dropped:
            advice = self._transport.silence_advice
            return CameraTimeoutError(f"{sent}. {advice}{network}", code="silent")
        (reason, text), count = Counter(dropped).most_common(1)[0]
        why = f"came {reason}{text and f' ({text})'}. {_ADVICE[reason]}"
        why += network if reason == "incomplete" else ""
        return CameraTimeoutError(f"{sent}: {count} {why}", code=reason, why=f"Its frames {why}")


class FrameTimer:
    """Uses the best that a camera offers: a clock latch, bare timestamps, or only a counter.

    Units and latches vary between makers, so each is used only while it agrees with the
    times at which frames really arrive.
    """

    def __init__(self, features: Features, rate_hz: float | None) -> None:
        self.period_s = 1 / rate_hz if rate_hz else 0.0
        self.source = "arrival"
        self._features = features
        self._stamps_exposure_end = bool(re.search("(?i)flir|point grey", features.vendor))
        self._ticks_per_s = int(features.number("GevTimestampTickFrequency") or 1e9)
        self._stamps_per_s = self._ticks_per_s  # the frames' unit may differ from the latch's
        self._latch_command = features.first("TimestampLatch", "GevTimestampControlLatch")
        self._latch_value = features.first("TimestampLatchValue", "Timestamp", "GevTimestampValue")
        self._latches = ClockMap()
        self._latch_agrees = self._rate_agrees = False
        self._rate_start: tuple[int, int] | None = None  # ticks, and when they arrived
        self._latched_ns = self._frame_id = self._host_time_ns = 0
        self.watched_ns = 0  # the last arrival that was timed, and not found queued
        self.restart()
        self._latch(tries=20)

    def restart(self) -> None:
        """The stream starts now, and its counter may start anew."""
        self._counter: int | None = None
        self.empty_ns = host_now_ns()  # when no frame was waiting, so the next arrives later
        self.arrived_ns = self.empty_ns  # of the last frame, or trigger, which the next follows
        self.forget_delivery_time()

    def forget_delivery_time(self) -> None:
        """A new exposure changes how long after its timestamp a frame arrives."""
        self._arrivals = ClockMap()

    def stamp(self, raw: RawFrame, exposure_s: float | None, latency_ms: float) -> Frame:
        """The decoded frame, numbered and timed. Its own exposure overrules `exposure_s`."""
        self.states_exposure = raw.exposure_us is not None
        exposure_s = exposure_s if raw.exposure_us is None else raw.exposure_us / 1e6
        exposure_ns = round((exposure_s or 0) * 1e9)
        now_ns, waited = raw.arrived_ns or host_now_ns(), raw.arrived_ns is not None
        self.watched_ns = raw.arrived_ns or self.watched_ns
        steps = 1
        if raw.counter is not None and self._counter is not None:
            steps = (raw.counter - self._counter) % _COUNTER_PERIOD or 1
        self._counter = raw.counter
        self._frame_id += steps
        if raw.ticks and waited:
            self._check_rate(raw.ticks, now_ns)
        device_ns = _ns(raw.ticks, self._stamps_per_s) if raw.ticks else None
        if device_ns is not None and waited:
            self._learn(device_ns, now_ns, exposure_ns)

        if device_ns is not None and self._rate_agrees and self._arrivals.ready:
            self.source, arrived_ns = "timestamp", self._arrivals.host_time_ns(device_ns)
        else:
            due_ns = self.arrived_ns + steps * max(round(self.period_s * 1e9), exposure_ns)
            self.source, arrived_ns = "arrival", now_ns if waited else max(due_ns, self.empty_ns)
        self.arrived_ns = min(arrived_ns, now_ns)

        ended_ns = self.arrived_ns
        if device_ns is not None and self._latch_agrees:
            self.source, ended_ns = "latch", self._latches.host_time_ns(device_ns)
            ended_ns = min(ended_ns + (0 if self._stamps_exposure_end else exposure_ns), now_ns)
        if device_ns is not None and now_ns - self._latched_ns > _LATCH_EVERY_NS:
            self._latch(tries=5)
        exposed_ns = ended_ns - exposure_ns // 2 - round(latency_ms * 1e6)
        self._host_time_ns = max(exposed_ns, self._host_time_ns + 1)
        frame_id = None if raw.counter is None else self._frame_id
        return Frame(raw.samples, self._host_time_ns, frame_id, device_ns, exposure_s)

    def _check_rate(self, ticks: int, now_ns: int) -> None:
        """Spinnaker converts some cameras' ticks to nanoseconds, and passes others' on."""
        start_ticks, start_ns = self._rate_start = self._rate_start or (ticks, now_ns)
        if (span_ns := now_ns - start_ns) > _RATE_CHECK_NS:
            self._rate_start = (ticks, now_ns)
        elif self._rate_agrees:
            return
        units = (self._stamps_per_s, self._ticks_per_s, 10**9)
        fitting = [u for u in units if 0.7 * span_ns < _ns(ticks - start_ticks, u) < 1.4 * span_ns]
        self._rate_agrees = bool(fitting)
        if fitting and fitting[0] != self._stamps_per_s:
            self._stamps_per_s = fitting[0]
            self.forget_delivery_time()

    def _learn(self, device_ns: int, now_ns: int, exposure_ns: int) -> None:
        self._arrivals.observe(device_ns, now_ns)
        if self._latches.ready:
            arrived_ns = self._arrivals.host_time_ns(device_ns)
            delivery_ns = arrived_ns - self._latches.host_time_ns(device_ns)
            longest_ns = exposure_ns + self.period_s * 1e9 + _LONGEST_DELIVERY_NS
            self._latch_agrees = self._rate_agrees and -_LATCH_ERROR_NS < delivery_ns < longest_ns
            # A frame cannot arrive before its exposure is over.
            if self._latch_agrees and delivery_ns < exposure_ns - _LATCH_ERROR_NS:
                self._stamps_exposure_end = True

    def _latch(self, *, tries: int) -> None:
        """Read both clocks at one instant: the midpoint of the quickest of several latches."""
        command, value = self._latch_command, self._latch_value
        if command and value:
            readings = []
            for _ in range(tries):
                before_ns = host_now_ns()
                self._features.execute(command)
                took_ns = host_now_ns() - before_ns
                ticks = int(self._features.number(value) or 0)
                readings.append((took_ns, _ns(ticks, self._ticks_per_s), before_ns + took_ns // 2))
            _, device_ns, self._latched_ns = min(readings)
            self._latches.observe(device_ns, self._latched_ns)


def _ns(ticks: int, ticks_per_s: int) -> int:
    return ticks * 1_000_000_000 // ticks_per_s
