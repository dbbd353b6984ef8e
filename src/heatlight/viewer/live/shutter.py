"""A shutter release that returns at once, so that no shot depends on who pressed it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

from heatlight.errors import HeatlightError
from heatlight.workflows.capturing.field_day import FieldDay
from heatlight.workflows.capturing.plan import ShotPlan
from heatlight.workflows.capturing.reports import CaptureListener, ShotReport

_REMEMBERED = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One press of the shutter, as far as it has got."""

    number: int
    state: Literal["taking", "saved", "good", "weak", "unchecked", "retake", "failed"] = "taking"
    progress: tuple[str, int, int] = ("Starting", 0, 1)
    shot_id: str | None = None  # set once the shot is safe on disk
    reasons: tuple[str, ...] = ()


class ShutterRelease(CaptureListener):
    """It listens to the day, and passes on what it hears to the listener that the day had."""

    def __init__(self, day: FieldDay) -> None:
        self.attempts: tuple[Attempt, ...] = ()  # newest first
        self._day = day
        self._listener, day.listener = day.listener, self
        self._changing = threading.Lock()
        # Several, so that the next shot need not wait for the checks of the last ones.
        self._threads = ThreadPoolExecutor(_REMEMBERED, thread_name_prefix="shutter")

    def is_shooting(self) -> bool:
        return any(attempt.state == "taking" for attempt in self.attempts)

    def press(self, plan: ShotPlan) -> bool:
        """Start a shot, unless one is being taken. Returns whether it did."""
        with self._changing:
            if self.is_shooting():
                return False
            number = self.attempts[0].number + 1 if self.attempts else 1
            self.attempts = (Attempt(number=number), *self.attempts[: _REMEMBERED - 1])
            self._threads.submit(self._shoot, number, plan)
            return True

    def close(self) -> None:
        """Wait for a shot that is under way."""
        self._threads.shutdown()

    def saved(self, shot_id: str) -> None:
        self._change(self.attempts[0].number, state="saved", shot_id=shot_id)
        self._listener.saved(shot_id)

    def checked(self, report: ShotReport) -> None:
        verdict = report.verdict
        state = "retake" if report.retake else verdict.level if verdict else "unchecked"
        concerns = sorted(report.concerns, key=lambda concern: not concern.retake)
        reasons = (*(verdict.reasons if verdict else ()), *(each.message for each in concerns))
        for attempt in self.attempts:
            if attempt.shot_id == report.shot_id:
                self._change(attempt.number, state=state, reasons=reasons)
        self._listener.checked(report)

    def warned(self, message: str) -> None:
        self._listener.warned(message)

    def _shoot(self, number: int, plan: ShotPlan) -> None:
        try:
            self._day.take(plan, progress=lambda *step: self._change(number, progress=step))
        except Exception as error:  # even a bug must show, and free the shutter
            cause = error if isinstance(error, HeatlightError) else HeatlightError(repr(error))
            is_saved = any(each.shot_id for each in self.attempts if each.number == number)
            self._change(number, state="unchecked" if is_saved else "failed", reasons=(str(cause),))
            self._day.record_failure(cause)

    def _change(self, number: int, **fields: object) -> None:
        with self._changing:
            self.attempts = tuple(
                replace(each, **fields) if each.number == number else each  # type: ignore[arg-type]
                for each in self.attempts
            )
