"""A shutter release that returns at once, so that no shot depends on who pressed it."""

import math
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from heatlight.errors import HeatlightError, ShotError
from heatlight.viewer import typed
from heatlight.viewer.presses import Entry, Press, PressKind, PressLog, PressState
from heatlight.workflows.capturing.field_day import FieldDay
from heatlight.workflows.capturing.measure_colour import keep_dark_frame, keep_grey_card
from heatlight.workflows.capturing.reports import BurstReport, CaptureListener, ShotPlan, ShotReport

_THREADS = 5  # so that the next shot need not wait for the checks of the last ones
_LAST_WORD_S = 1.5


def failure_message(error: Exception) -> str:
    """Even a bug must show on the page, where nobody watches the terminal."""
    if isinstance(error, HeatlightError):
        return str(error)
    return f"heatlight met a fault of its own ({error!r}). Try again, and please report it."


class Shutter:
    """The rig does one thing at a time. A press that it cannot take now is refused, not queued."""

    def __init__(self, day: FieldDay, rig_name: str | Path, log: PressLog) -> None:
        self._day, self._rig_name, self._log = day, rig_name, log
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="shutter")
        self._latest: _Listener | None = None
        self._is_closing, self._ended_s = False, -math.inf

    def taking(self) -> PressKind | None:
        latest = self._latest
        return latest.press.kind if latest and latest.press.state == "taking" else None

    def press(
        self,
        press_id: str,
        run: str,
        kind: PressKind = "shot",
        note: str = "",
        tags: str = "",
        distance: str = "",
        burst: str = "",
    ) -> Press:
        """The texts are as they were typed. A press that arrives twice is taken once."""
        with self._log.lock:
            if known := self._log.find(press_id):
                return known
            entry = Entry(press=Press(id=press_id, kind=kind), note=note, tags=typed.tags(tags))
            try:
                self._require_ready(press_id, run)
                typed.check_length(note, tags)
                distance_m = typed.distance_m(distance)
                burst_s = typed.burst_s(burst) if kind == "burst" else None
                plan = ShotPlan(note=note, tags=entry.tags, distance_m=distance_m, burst_s=burst_s)
                self._log.begin(entry)
            except HeatlightError as error:
                return self._log.refuse(press_id, kind, str(error))
            self._latest = _Listener(self._log, entry)
            self._threads.submit(self._take, self._latest, plan)
            return entry.press

    def stop_burst(self, press_id: str) -> None:
        if (latest := self._latest) and latest.press.id == press_id:
            latest.is_stopped = True

    def close(self) -> None:
        """Finish what is under way, and give the window that pressed a moment to hear of it."""
        with self._log.lock:
            self._is_closing = True
        if self._latest:
            self._latest.is_stopped = True
        self._threads.shutdown()
        time.sleep(max(self._ended_s + _LAST_WORD_S - time.monotonic(), 0))

    def _require_ready(self, press_id: str, run: str) -> None:
        if run != self._log.run:
            raise ShotError("heatlight had just been restarted. Press again.")
        if self._is_closing:
            raise ShotError("heatlight was being stopped.")
        if self._latest and (busy := self.taking()):
            is_own = self._latest.press.id.partition("-")[0] == press_id.partition("-")[0]
            what = busy.replace("-", " ") + ("" if is_own else " from another window")
            raise ShotError(f"The rig was busy with a {what}. Press again.")

    def _take(self, listener: "_Listener", plan: ShotPlan) -> None:
        press = listener.press
        try:
            if press.kind in ("shot", "burst"):
                self._day.take(plan, listener=listener, progress=listener.progress)
            else:
                listener.ending, listener.reasons = "done", [self._measure(press.kind)]
        except CancelledError:
            listener.reasons.append("It was stopped early.")
        except Exception as error:  # even a bug must show, and free the shutter
            listener.ending = "unchecked" if press.saved_id else "failed"
            listener.reasons.append(failure_message(error))
            self._day.record_failure(HeatlightError(failure_message(error)))
        finally:
            listener.record(listener.ending, listener.reasons)
            self._ended_s = time.monotonic()

    def _measure(self, kind: PressKind) -> str:
        """The person has capped the lens, or shown the card, before pressing."""
        keep, next_step = keep_grey_card, "Take the card away."
        if kind == "dark-frame":
            keep, next_step = keep_dark_frame, "Take the cap off, and measure the grey card."
        if file := keep(self._day.rig, self._rig_name).saved_to:
            return f"Measured, and kept in {file.name}. {next_step}"
        return f"Measured and in use, but not saved: the rig has no file. {next_step}"


class _Listener(CaptureListener):
    """Logs the steps of one press, and gathers what it would say if it ended now."""

    def __init__(self, log: PressLog, entry: Entry) -> None:
        self._log, self._entry, self.press = log, entry, entry.press
        self.is_stopped = False
        self.ending: PressState = "failed"
        self.reasons: list[str] = []

    def record(self, state: PressState, reasons: list[str]) -> None:
        self.press.reasons, self.press.state = reasons, state  # in the order that windows need
        self._log.record(self._entry)

    def progress(self, stage: str, done: int, total: int) -> None:
        if self.is_stopped and self.press.kind == "burst" and not self.press.saved_id:
            raise CancelledError
        self.press.progress = stage, done, total

    def prompted(self, instruction: str) -> None:
        self.press.prompt = instruction

    def saving(self, taken_at: datetime) -> None:
        self._entry.taken_at = taken_at
        self.record("taking", [])

    def saved(self, shot_id: str) -> None:
        self.press.saved_id = shot_id
        self.record("saved", [])

    def checked(self, report: ShotReport) -> None:
        verdict = report.verdict
        level = verdict.level if verdict else "unchecked"
        self.ending = "retake" if report.retake or level == "unusable" else level
        concerns = sorted(report.concerns, key=lambda concern: not concern.retake)
        self.reasons += [*(verdict.reasons if verdict else ()), *(c.message for c in concerns)]

    def burst_saved(self, report: BurstReport) -> None:
        self.saved(report.burst_id)
        frames = " and ".join(f"{count} {band}" for band, count in report.frames.items())
        lost = sum(report.lost_frames.values())
        self.ending = "retake" if report.retake else "done"
        self.reasons += [concern.message for concern in report.concerns]
        self.reasons.append(f"{frames} frames" + (f"; {lost} were lost." if lost else "."))

    def warned(self, message: str) -> None:
        self.reasons.append(message)
