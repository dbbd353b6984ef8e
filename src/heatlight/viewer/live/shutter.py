"""A shutter release that returns at once, so that no shot depends on who pressed it."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from heatlight.errors import HeatlightError, ShotError
from heatlight.viewer.live.presses import Press, PressKind, PressLog
from heatlight.viewer.wording import failure_message
from heatlight.workflows.capturing.field_day import FieldDay
from heatlight.workflows.capturing.plan import ShotPlan
from heatlight.workflows.capturing.reports import BurstReport, CaptureListener, ShotReport

_THREADS = 5  # so that the next shot need not wait for the checks of the last ones
_LAST_WORD_S = 1.5


class ShutterRelease:
    """The rig does one thing at a time. A press that it cannot take now is refused, not queued."""

    def __init__(self, day: FieldDay, log: PressLog) -> None:
        self._day, self._log = day, log
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="shutter")
        self._latest: _Following | None = None
        self._is_closing = False
        self._is_told = threading.Event()  # of how the latest press ended
        self._is_told.set()

    def is_shooting(self) -> bool:
        return any(press.state == "taking" for press in self._log.recent())

    def press(self, press_id: str, plan: ShotPlan) -> Press:
        """Start a shot or a burst. A press that arrives twice is taken once."""

        def take(following: _Following) -> None:
            self._day.take(plan, listener=following, progress=following.progress)

        kind: PressKind = "burst" if plan.burst_s else "shot"
        return self._start(Press(id=press_id, kind=kind), take, plan)

    def measure(self, press_id: str, kind: PressKind, measure: Callable[[], str]) -> Press:
        """Start a dark frame or a grey card. `measure` returns what to tell the user."""

        def take(_: _Following) -> None:
            self._log.record(press_id, state="done", reasons=(measure(),))

        return self._start(Press(id=press_id, kind=kind), take, ShotPlan())

    def stop_burst(self, press_id: str) -> None:
        if (latest := self._latest) and latest.press_id == press_id:
            latest.is_stopped = True

    def note_told(self, press: Press) -> None:
        with self._log.lock:
            if press.is_over and self._latest and self._latest.press_id == press.id:
                self._is_told.set()

    def close(self) -> None:
        """Finish what is under way, and give the window that pressed a moment to hear of it."""
        with self._log.lock:
            if self._is_closing:
                return
            self._is_closing = True
        if self._latest:
            self.stop_burst(self._latest.press_id)
        self._threads.shutdown()
        self._is_told.wait(_LAST_WORD_S)

    def _start(self, press: Press, take: Callable[["_Following"], None], plan: ShotPlan) -> Press:
        with self._log.lock:
            if known := self._log.find(press.id):
                return known
            refuse = partial(self._log.refuse, press.id, press.kind)
            if self._is_closing:
                return refuse("heatlight was being stopped.")
            if self.is_shooting():
                return refuse("The rig was busy with a press from another window. Press again.")
            try:
                self._log.begin(press, plan.note, tuple(plan.tags))
            except HeatlightError as error:
                return refuse(str(error))
            self._is_told.clear()
            self._latest = _Following(self._log, press)
            self._threads.submit(self._run, take, self._latest)
            return press

    def _run(self, take: Callable[["_Following"], None], following: "_Following") -> None:
        try:
            take(following)
            following.end(None)
        except _BurstStoppedError as error:
            following.end(error)
        except Exception as error:  # even a bug must show, and free the shutter
            following.end(error)
            self._day.record_failure(HeatlightError(failure_message(error)))


class _BurstStoppedError(ShotError):
    pass


class _Following(CaptureListener):
    """Writes what happens to one press into the log."""

    def __init__(self, log: PressLog, press: Press) -> None:
        self.press_id = press.id
        self.is_stopped = False
        self._log, self._kind = log, press.kind
        self._saved_id: str | None = None
        self._reasons: list[str] = []

    def progress(self, stage: str, done: int, total: int) -> None:
        if self.is_stopped and self._kind == "burst" and not self._saved_id:
            raise _BurstStoppedError("It was stopped early.")
        self._log.show(self.press_id, progress=(stage, done, total))

    def prompted(self, instruction: str) -> None:
        self._log.show(self.press_id, prompt=instruction)

    def saving(self, taken_at: datetime) -> None:
        self._log.before_saving(self.press_id, taken_at)

    def saved(self, shot_id: str) -> None:
        self._saved_id = shot_id
        self._log.record(self.press_id, state="saved", saved_id=shot_id)

    def checked(self, report: ShotReport) -> None:
        verdict = report.verdict
        state = "retake" if report.retake else verdict.level if verdict else "unchecked"
        concerns = sorted(report.concerns, key=lambda concern: not concern.retake)
        reasons = (*(verdict.reasons if verdict else ()), *(each.message for each in concerns))
        self._log.record(self.press_id, state=state, reasons=reasons)

    def burst_saved(self, report: BurstReport) -> None:
        frames = " and ".join(f"{count} {band}" for band, count in report.frames.items())
        lost = sum(report.lost_frames.values())
        self._reasons.append(f"{frames} frames" + (f"; {lost} were lost." if lost else "."))
        self.saved(report.burst_id)

    def warned(self, message: str) -> None:
        self._reasons.append(message)

    def end(self, error: Exception | None) -> None:
        press = self._log.find(self.press_id)
        if press is None or press.is_over:
            return
        is_whole = error is None or isinstance(error, _BurstStoppedError)
        state = "failed" if not self._saved_id else "done" if is_whole else "unchecked"
        reasons = (*self._reasons, *([failure_message(error)] if error else []))
        self._log.record(self.press_id, state=state, reasons=reasons)
