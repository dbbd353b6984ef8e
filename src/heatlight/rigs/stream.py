"""The thread that owns one camera: it reads every frame, runs commands, and reconnects."""

import math
import queue
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeVar
from weakref import WeakSet

from heatlight.capture.camera import Camera
from heatlight.errors import CameraError, CameraLostError, CameraTimeoutError, ShotError
from heatlight.model.arrays import size_of
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.rigs.rig_config import ShotRecipe

POLL_S = 0.1  # no wait is longer, because Windows cannot interrupt a lock with Ctrl-C
SILENCE_S = 5.0  # a pulled network cable gives no error, only timeouts
HUNG_S = 10.0
REOPEN_EVERY_S = 0.5
_FEWEST_FRAMES = 4
_RECENT_FRAMES = 12
_CABLE_ADVICE = "Check its cable and power, then run `heatlight doctor`."

CameraState = Literal["live", "reconnecting", "lost"]
Result = TypeVar("Result")
Opener = Callable[[Band], Camera]


@dataclass(frozen=True, slots=True, kw_only=True)
class CameraStatus:
    state: CameraState
    problem: str | None  # why it is not live, and what to do
    frame_rate_hz: float  # as measured; 0 while no frames arrive
    lost_frames: int
    reconnections: int


class FrameQueue(Iterator[tuple[Band, Frame]]):
    """The frames that these cameras take in a span of time. They feed it until it is discarded.

    When it is full, it drops the oldest. `lost` counts those, and the ones that never came.
    """

    def __init__(
        self,
        streams: Sequence["CameraStream"],
        from_ns: int,
        until_ns: float = math.inf,
        capacity_bytes: int = 64 << 20,
        lost: dict[Band, int] | None = None,
    ) -> None:
        self._lost = lost or {stream.band: 0 for stream in streams}
        self._from_ns, self._until_ns, self._room_bytes = from_ns, until_ns, capacity_bytes
        self._patience_s = 1.5 * max(stream.patience_s for stream in streams)
        self._frames: deque[tuple[Band, Frame]] = deque()
        self._awaited = set(self._lost)  # the cameras that are not yet past the span
        self._failure: str | None = None
        self._changed = threading.Condition()
        for stream in streams:
            stream.feed(self)

    def put(self, band: Band, frame: Frame, lost_before: int) -> None:
        with self._changed:
            if self._failure or band not in self._awaited or frame.host_time_ns < self._from_ns:
                return
            self._lost[band] += lost_before
            if frame.host_time_ns >= self._until_ns:
                self._awaited.remove(band)
            else:
                self._frames.append((band, frame))
                self._room_bytes -= frame.pixels_dn.nbytes
            while self._room_bytes < 0 and len(self._frames) > _FEWEST_FRAMES:
                self._lost[self._pop()[0]] += 1
            self._changed.notify_all()

    def fail(self, band: Band, problem: str | None) -> None:
        """A problem is raised after the frames that came before it."""
        if band in self._awaited:
            self._failure = self._failure or problem

    def __next__(self) -> tuple[Band, Frame]:
        deadline = time.monotonic() + self._patience_s
        with self._changed:
            while not self._frames:
                if self._failure:
                    raise CameraLostError(self._failure)
                if not self._awaited:
                    raise StopIteration
                if time.monotonic() > deadline:
                    band = min(self._awaited)
                    raise ShotError(
                        f"The {band} camera sends only old frames, or none. Check its latency_ms "
                        "in the rig file, close other programs, and run `heatlight doctor`.",
                        code="old_frames",
                        band=band,
                    )
                self._changed.wait(POLL_S)
            return self._pop()

    def _pop(self) -> tuple[Band, Frame]:
        band, frame = self._frames.popleft()
        self._room_bytes += frame.pixels_dn.nbytes
        return band, frame


class CameraStream:
    """Once its `thread` has started, that closes the camera.

    Subclasses add what is particular to a band, in hooks that run on that thread.
    """

    band: Band

    def __init__(self, camera: Camera, reopen: Opener, recipe: ShotRecipe) -> None:
        self.recent: tuple[Frame, ...] = ()  # oldest first; replaced whole, so it needs no lock
        self.lost_frames = self.reconnections = self._lost_unreported = 0
        self._timeouts = 0  # since the last usable frame
        self.replayed = camera.info.backend == "replay"
        self._info, self._reopen, self._recipe = camera.info, reopen, recipe
        self._trouble: tuple[str, float] | None = None  # what went wrong, and when
        self._heard_at = time.monotonic()
        self._last_id: int | None = None
        self._silence_advice: object = None  # why frames are not coming, if that is known
        self._listeners: WeakSet[FrameQueue] = WeakSet()
        self._listeners_lock = threading.Lock()
        self._commands = queue.SimpleQueue[tuple[Callable[[Any], Any], Future[Any]]]()
        self._stopping = threading.Event()
        name = f"heatlight-{self.band}"
        self.thread = threading.Thread(target=self._run, args=(camera,), name=name, daemon=True)

    def stop(self) -> None:
        self._stopping.set()

    @property
    def info(self) -> CameraInfo:
        return self._info

    @property
    def problem(self) -> str | None:
        if self._stopping.is_set():
            return f"The {self.band} camera has been closed. Open the rig again."
        if trouble := self._trouble:
            return trouble[0]
        if time.monotonic() - self._heard_at > HUNG_S + 2 * self.patience_s:
            return f"The {self.band} camera's driver has hung. Unplug it and plug it in again."
        return None

    @property
    def state(self) -> CameraState:
        trouble = self._trouble
        if trouble is None or self._stopping.is_set():
            return "lost" if self.problem else "live"
        away_s = time.monotonic() - trouble[1]
        return "reconnecting" if away_s < self._recipe.reconnect_s else "lost"

    @property
    def period_s(self) -> float:
        """The usual time between frames: as measured, or as the camera claims until then."""
        steps_ns = [b.host_time_ns - a.host_time_ns for a, b in pairwise(self.recent)]
        if len(steps_ns) < 3:
            return 1 / (self._info.frame_rate_hz or 9.0)
        return statistics.median_low(steps_ns) / 1e9

    @property
    def patience_s(self) -> float:
        """How long the camera may go without a usable frame."""
        return SILENCE_S

    def status(self) -> CameraStatus:
        times_s = [frame.host_time_ns / 1e9 for frame in self.recent]
        flowing = len(times_s) > 1 and host_now_ns() / 1e9 - times_s[-1] < 1 + 2 * self.period_s
        return CameraStatus(
            state=self.state,
            problem=self.problem,
            frame_rate_hz=(len(times_s) - 1) / (times_s[-1] - times_s[0]) if flowing else 0.0,
            lost_frames=self.lost_frames,
            reconnections=self.reconnections,
        )

    def wait_until_live(self) -> None:
        """Give a camera that has dropped out its time to come back, or raise CameraLostError."""
        # One that counts as lost may have been plugged in a moment ago.
        earliest = time.monotonic() + min(self._recipe.reconnect_s, 4 * REOPEN_EVERY_S)
        while problem := self.problem:
            if self._stopping.is_set() or (self.state == "lost" and time.monotonic() >= earliest):
                raise CameraLostError(problem)
            time.sleep(POLL_S / 5)

    def call(self, action: Callable[[Any], Result]) -> Result:
        """Run `action(camera)` on the reader thread, between two grabs."""
        future: Future[Result] = Future()
        self._commands.put((action, future))
        try:
            while not wait([future], POLL_S).done:
                if problem := self.problem:
                    raise CameraLostError(problem)
        finally:
            future.cancel()
        return future.result()

    def feed(self, listener: FrameQueue) -> None:
        with self._listeners_lock:
            self._listeners.add(listener)
        listener.fail(self.band, self.problem)

    def frames(self, from_ns: int | None = None) -> Iterator[Frame]:
        """Every frame taken from now, or `from_ns`, on."""
        return (frame for _, frame in FrameQueue([self], from_ns or host_now_ns()))

    def _prepare(self, camera: Camera) -> None:
        """Set up a camera that has just been opened, or opened again."""

    def _before_grab(self, camera: Camera) -> None:
        """Make the camera take a frame, if it waits for that."""

    def _accept(self, frame: Frame) -> bool:
        return True

    def _after_frame(self, camera: Camera, frame: Frame) -> None:
        """Work that must not delay the frame's delivery."""

    def _run(self, camera: Camera | None) -> None:
        while camera or not self._stopping.wait(REOPEN_EVERY_S):
            # The cause of a loss says more than the failures to close and to open that follow it.
            with suppress(Exception), closing(camera or self._reopen(self.band)) as opened:
                self._serve(opened, is_back=camera is None)
            camera = None

    def _serve(self, camera: Camera, *, is_back: bool) -> None:
        """Until the rig is closed, or the camera is lost."""
        try:
            if is_back:
                old, new = self._info, camera.info
                if not self.replayed and (new.serial, new.size_px) != (old.serial, old.size_px):
                    raise CameraError("Another camera has taken its place. Plug the first one in.")
                self._prepare(camera)
            self._resume()
            while not self._stopping.is_set():
                self._run_commands(camera)
                self._before_grab(camera)
                self._read(camera)
            raise CameraError("The rig was closed.")  # to end every wait for its frames
        except Exception as error:  # an SDK's own errors too must not end the thread
            self._lose(error)

    def _read(self, camera: Camera) -> None:
        try:
            frame = camera.grab(timeout_s=POLL_S)
        except CameraTimeoutError as error:
            self._timeouts += 1
            self._silence_advice = error.fields.get("why", self._silence_advice)
        else:
            self._info = camera.info
            if frame.frame_id is not None and self._last_id is not None:
                self._lost_unreported += max(frame.frame_id - self._last_id - 1, 0)
            self._last_id = frame.frame_id
            newer = not self.recent or frame.host_time_ns > self.recent[-1].host_time_ns
            if not newer or size_of(frame.pixels_dn) != self._info.size_px:
                self._lost_unreported += 1
            elif self._accept(frame):
                self._publish(frame)
                self._after_frame(camera, frame)
                return
        if time.monotonic() - self._heard_at > self.patience_s:
            advice = self._silence_advice or _CABLE_ADVICE
            raise CameraError(f"It sent no whole, new frame for {self.patience_s:.0f} s. {advice}")

    def _publish(self, frame: Frame) -> None:
        self._heard_at, self._silence_advice, self._timeouts = time.monotonic(), None, 0
        self.recent = (*self.recent[1 - _RECENT_FRAMES :], frame)
        if self._trouble:
            self.reconnections += 1
            self._trouble = None
        lost, self._lost_unreported = self._lost_unreported, 0
        self.lost_frames += lost
        with self._listeners_lock:
            for listener in self._listeners:
                listener.put(self.band, frame, lost)

    def _run_commands(self, camera: Camera) -> None:
        while not self._commands.empty():
            action, future = self._commands.get()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(action(camera))
            except (CameraLostError, CameraTimeoutError) as error:  # its state is now unknown
                self._lose(error)
                future.set_exception(CameraLostError(str(self.problem)))
                raise
            except Exception as error:
                future.set_exception(error)
            self._resume()

    def _resume(self) -> None:
        """Frames skipped during a command must not count as lost, or towards a timeout."""
        self._last_id = None
        self._heard_at = time.monotonic()

    def _lose(self, error: Exception) -> None:
        """Only the text is kept: a traceback would hold on to the SDK's camera."""
        bug = f"Its driver failed with {type(error).__name__}: {error}. Run `heatlight doctor`."
        cause = error if isinstance(error, CameraError) else bug
        since_s = self._trouble[1] if self._trouble else time.monotonic()
        self._trouble = (f"The {self.band} camera is lost. {cause}", since_s)
        self.recent = ()
        with self._listeners_lock:
            for listener in self._listeners:
                listener.fail(self.band, self.problem)
