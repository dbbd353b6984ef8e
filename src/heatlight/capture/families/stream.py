"""A transport's deliveries, sifted down to whole, fresh frames within a deadline."""

import re
from collections import Counter

import numpy as np

from heatlight.capture.camera import MAX_FRAME_AGE_S
from heatlight.capture.families.features import Features
from heatlight.capture.families.pixel_format import PixelFormat
from heatlight.capture.families.timing import FrameTimer
from heatlight.capture.transports.transport import (
    BUFFER_COUNT,
    RawFrame,
    Transport,
    Unreadable,
    lost_error,
)
from heatlight.errors import CameraError, CameraTimeoutError
from heatlight.model.arrays import Pixels
from heatlight.model.frame import Frame, host_now_ns

_LONGEST_WAIT_S = 0.1  # an SDK's wait cannot be interrupted, so Ctrl-C needs it short
_MOST_WAITING = 4 * BUFFER_COUNT
_STAMPS_EXPOSURE_END = re.compile("flir|point grey", re.IGNORECASE)
_ADVICE = {
    "incomplete": "Give it a network adapter or a USB 3 port of its own, or try another cable. "
    "A lower frame rate also helps.",
    "frozen": "It may be correcting itself just after power-up: wait ten seconds and try again.",
    "stale": "Close other programs, or lower its frame rate.",
    "unreadable": "Try another `pixel_format` in the rig file, or another backend.",
}
_SILENCE_ADVICE = (
    "Close any other program that streams from it, let its packets through the firewall, "
    "and check the trigger cable if it has one."
)
_GIGE_ADVICE = (
    " Its packets have {} bytes (GevSCPSPacketSize, under `nodes`), which must not exceed the "
    "adapter's MTU. Also raise the receive buffer: `sudo sysctl net.core.rmem_max=33554432` on "
    "Linux, or the adapter's Receive Buffers on Windows."
)


class Stream:
    def __init__(
        self,
        transport: Transport,
        features: Features,
        pixel_format: PixelFormat,
        *,
        latency_ms: float,
        drop_repeats: bool,
    ) -> None:
        stamps_end = bool(_STAMPS_EXPOSURE_END.search(transport.identity.vendor))
        self.timer = FrameTimer(
            features, stamps_exposure_end=stamps_end, stamps_in_ns=transport.stamps_in_ns
        )
        self.exposure_s: float | None = None  # for frames that do not state their own
        self.states_exposure = False
        self._transport, self._features, self._format = transport, features, pixel_format
        self._sdk_fault = ""
        self.latency_ms = latency_ms
        self._latency_ns = round(latency_ms * 1e6)
        self._drop_repeats = drop_repeats
        self._previous: Pixels | None = None
        self._host_time_ns = 0
        self._caught_up = False

    def start(self) -> None:
        self._transport.start()
        self.timer.restart()

    def stop(self) -> None:
        self._transport.stop()

    def drain(self) -> None:
        """Discard the frames that have already arrived."""
        for _ in range(_MOST_WAITING):
            if self._receive(0) is None or self._caught_up:
                return

    def next_frame(self, timeout_s: float) -> Frame:
        """As `Camera.grab`. A timeout's message says why frames were dropped."""
        deadline_ns = host_now_ns() + timeout_s * 1e9
        dropped: Counter[str] = Counter()
        overtime = _MOST_WAITING  # a backlog is worked off even after the deadline
        wait_s = 0.0
        while True:
            outcome = self._receive(wait_s)
            if isinstance(outcome, Frame):
                return outcome
            if outcome:
                dropped[outcome] += 1
            left_s = (deadline_ns - host_now_ns()) / 1e9
            if left_s <= 0:
                overtime -= 1
                if outcome is None or overtime < 0:
                    raise self._timeout_error(timeout_s, dropped)
            wait_s = 0.0 if outcome else min(left_s, _LONGEST_WAIT_S)

    def _receive(self, wait_s: float) -> Frame | str | None:
        """A frame, the reason for dropping one, or None. Wait only on a queue just seen empty."""
        delivery = self._transport.receive(wait_s)
        self._caught_up = isinstance(delivery, RawFrame) and (wait_s > 0 or delivery.waited)
        if isinstance(delivery, RawFrame):
            return self._sift(delivery, waited=self._caught_up)
        if isinstance(delivery, Unreadable):
            self._sdk_fault = f" ({delivery.reason})"
            return "unreadable"
        if delivery is None:
            self.timer.note_empty_queue()
        return delivery

    def _sift(self, raw: RawFrame, *, waited: bool) -> Frame | str:
        now_ns = host_now_ns()
        self.states_exposure = raw.exposure_us is not None
        exposure_s = self.exposure_s if raw.exposure_us is None else raw.exposure_us / 1e6
        stamp = self.timer.stamp(raw, now_ns=now_ns, waited=waited, exposure_s=exposure_s or 0.0)
        if self._drop_repeats:
            previous, self._previous = self._previous, raw.samples.copy()
            # A live sensor has noise, so only a closed shutter repeats a picture exactly.
            if previous is not None and np.array_equal(previous, raw.samples):
                return "frozen"
        if now_ns - stamp.arrived_ns > MAX_FRAME_AGE_S * 1e9:
            return "stale"
        pixels_dn = self._format.decode(raw)
        if pixels_dn is None:
            raise CameraError(
                f"The {self._transport.name} sends 8-bit or cut-off pictures in place of "
                f"{self._format.name}. Power it off and on, or name another `pixel_format` in "
                "the rig file."
            )
        self._host_time_ns = max(stamp.exposed_ns - self._latency_ns, self._host_time_ns + 1)
        return Frame(pixels_dn, self._host_time_ns, stamp.frame_id, stamp.device_ns, exposure_s)

    def _timeout_error(self, timeout_s: float, dropped: Counter[str]) -> CameraError:
        name = self._transport.name
        if dropped:
            reason, count = dropped.most_common(1)[0]
            fault = self._sdk_fault if reason == "unreadable" else ""
            network = self._network_advice() if reason == "incomplete" else ""
            return CameraTimeoutError(
                f"The {name} sent no usable frame within {timeout_s:g} s: "
                f"{count} came {reason}{fault}. {_ADVICE[reason]}{network}"
            )
        if not self._transport.responds():
            return lost_error(name)
        return CameraTimeoutError(
            f"The {name} sent no frame within {timeout_s:g} s. {_SILENCE_ADVICE}"
            + self._network_advice()
        )

    def _network_advice(self) -> str:
        packet_bytes = self._features.get("GevSCPSPacketSize")
        return _GIGE_ADVICE.format(packet_bytes) if packet_bytes else ""
