"""Live pictures on demand. With nobody asking nothing is computed, and during a shot nothing is."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from heatlight.errors import HeatlightError
from heatlight.rigs.rig import Rig
from heatlight.viewer.live.frame import STREAM_PX, LiveFrame, PreviewLayer, StreamLayer
from heatlight.viewer.readings import Meter

_FRAME_WAIT_S = 0.4
_FRESH_S = 0.1
_SHORTEST_PERIOD_S = 1 / 22  # more than this costs battery, and helps nobody to aim
_SHORTEST_PREVIEW_PERIOD_S = 1 / 7
_PREVIEW_SHARE = 0.85  # of one core, at most


@dataclass(frozen=True, slots=True, kw_only=True)
class LivePictures:
    number: int = 0  # of the frame; 0 where there is none
    jpegs: dict[str, bytes] = field(default_factory=dict)
    meters: dict[str, Meter] = field(default_factory=dict)
    is_too_dark: bool = False
    problem: str | None = None  # why there are no pictures


class LiveViewer:
    """Any number of threads may watch. They share frames, and the work on them."""

    def __init__(self, rig: Rig, is_shooting: Callable[[], bool]) -> None:
        self._rig = rig
        self._is_shooting = is_shooting
        self._frame: LiveFrame | None = None
        self._fetched_s = 0.0
        self._previewed: LiveFrame | None = None
        self._preview_due_s = 0.0
        self._fetching, self._streaming, self._previewing = (threading.Lock() for _ in range(3))

    def stream(
        self,
        layers: Sequence[StreamLayer],
        *,
        after: int = 0,
        metered: bool = False,
        side_px: int = STREAM_PX,
        distance_m: float | None = None,
    ) -> LivePictures:
        """Pictures of a fresh frame other than number `after`, with its meters if asked."""
        try:
            frame = self.frame(after=after)
            with self._streaming:
                jpegs: dict[str, bytes] = {
                    layer: frame.jpeg(layer, side_px, distance_m) for layer in layers
                }
                meters = frame.meters(is_magnified="thermal-centre" in layers) if metered else {}
            return LivePictures(
                number=frame.number, jpegs=jpegs, meters=meters, is_too_dark=frame.is_too_dark
            )
        except HeatlightError as error:
            return LivePictures(problem=str(error))

    def preview(
        self, layers: Sequence[PreviewLayer], *, distance_m: float | None = None
    ) -> LivePictures:
        """The slow pictures. They take at most a share of one core, and never hold up `stream`."""
        before = self._previewed
        try:
            with self._previewing:
                frame = self._previewed
                # One that was made while this call waited will do for it too.
                if frame is None or frame is before or self._is_shooting():
                    time.sleep(max(self._preview_due_s - time.monotonic(), 0))
                    frame = self.frame()
                if frame.is_too_dark:
                    return LivePictures(number=frame.number, is_too_dark=True, problem="Too dark.")
                start_s = time.monotonic()
                jpegs: dict[str, bytes] = {
                    layer: frame.jpeg(layer, distance_m=distance_m) for layer in layers
                }
                cost_s = time.monotonic() - start_s
                due_s = start_s + max(cost_s / _PREVIEW_SHARE, _SHORTEST_PREVIEW_PERIOD_S)
                self._previewed, self._preview_due_s = frame, max(self._preview_due_s, due_s)
                return LivePictures(number=frame.number, jpegs=jpegs)
        except HeatlightError as error:
            return LivePictures(problem=str(error))

    def frame(self, *, after: int = 0) -> LiveFrame:
        """Raises a HeatlightError sooner than give an old frame."""
        # Tried first without the lock, which a stream holds for most of the time between frames.
        if fresh := self._fresh(after):
            return fresh
        if not self._fetching.acquire(timeout=2 * _FRAME_WAIT_S):
            raise HeatlightError("Waiting for the cameras.")
        try:
            if fresh := self._fresh(after):
                return fresh
            last, age_s = self._frame, time.monotonic() - self._fetched_s
            time.sleep(max(_SHORTEST_PERIOD_S - age_s, 0))
            pair = self._rig.live_pair(timeout_s=_FRAME_WAIT_S)
            number = last.number + 1 if last else 1
            self._frame = LiveFrame(number, pair, self._rig.calibration)
            self._fetched_s = time.monotonic()
            return self._frame
        finally:
            self._fetching.release()

    def _fresh(self, after: int) -> LiveFrame | None:
        if self._is_shooting():
            raise HeatlightError("Taking a shot.")
        age_s, last = time.monotonic() - self._fetched_s, self._frame
        return last if last and last.number != after and age_s < _FRESH_S else None
