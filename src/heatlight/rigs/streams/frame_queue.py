"""A bounded queue that carries frames from the reader threads to one consumer."""

import math
import threading
import time
from collections import deque

from heatlight.errors import CameraLostError
from heatlight.model.frame import Band, Frame

POLL_S = 0.1  # no wait is longer, because Windows cannot interrupt a lock with Ctrl-C
_FEWEST_FRAMES = 4


class FrameQueue:
    """Holds the frames taken in a span of time. When full it drops, and counts, the oldest."""

    def __init__(
        self, *, from_ns: int, until_ns: float = math.inf, capacity_bytes: int = 64 << 20
    ) -> None:
        self.lost: dict[Band, int] = {"visible": 0, "thermal": 0}
        self._from_ns = from_ns
        self._until_ns = until_ns
        self._room_bytes = capacity_bytes
        self._frames: deque[tuple[Band, Frame]] = deque()
        self._finished: set[Band] = set()
        self._failure: str | None = None
        self._changed = threading.Condition()

    def put(self, band: Band, frame: Frame, lost_before: int) -> None:
        with self._changed:
            if self._failure or band in self._finished or frame.host_time_ns < self._from_ns:
                return
            self.lost[band] += lost_before
            if frame.host_time_ns >= self._until_ns:
                self._finished.add(band)
            else:
                self._frames.append((band, frame))
                self._room_bytes -= frame.pixels_dn.nbytes
            while self._room_bytes < 0 and len(self._frames) > _FEWEST_FRAMES:
                self.lost[self._pop()[0]] += 1
            self._changed.notify_all()

    def fail(self, band: Band, message: str) -> None:
        with self._changed:
            if band not in self._finished:
                self._failure = self._failure or message
                self._changed.notify_all()

    def get(self, *, timeout_s: float) -> tuple[Band, Frame] | None:
        """The oldest frame; None after the timeout, or once both cameras are past the span.

        A camera's failure is raised after the frames that came before it.
        """
        deadline = time.monotonic() + timeout_s
        with self._changed:
            while not self._frames:
                if self._failure:
                    raise CameraLostError(self._failure)
                if self.finished or time.monotonic() > deadline:
                    return None
                self._changed.wait(POLL_S)
            return self._pop()

    @property
    def finished(self) -> bool:
        return len(self._finished) == len(self.lost)

    def _pop(self) -> tuple[Band, Frame]:
        band, frame = self._frames.popleft()
        self._room_bytes += frame.pixels_dn.nbytes
        return band, frame
