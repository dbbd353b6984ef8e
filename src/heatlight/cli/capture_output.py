"""What `heatlight capture` prints. Standard output has the `saved` lines, or the JSON."""

from contextlib import ExitStack
from dataclasses import fields

import typer

from heatlight.cli.console import note, print_json, progress_display
from heatlight.errors import UsageError
from heatlight.model.progress import Progress
from heatlight.workflows.capturing.field_day import FieldDay
from heatlight.workflows.capturing.reports import (
    BurstReport,
    CaptureListener,
    CaptureReport,
    ShotReport,
)


class Printer(CaptureListener):
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._display = ExitStack()
        self._show: Progress | None = None

    def progress(self, stage: str, done: int, total: int) -> None:
        self._show = self._show or self._display.enter_context(progress_display())
        self._show(stage, done, total)

    def hide_progress(self) -> None:
        """A live bar would draw over whatever is printed or typed under it."""
        self._display.close()
        self._show = None

    def say(self, message: str) -> None:
        self.hide_progress()
        note(message)

    def opened(self, day: FieldDay) -> None:
        if earlier := len(day.session.shot_ids()):
            room = _room(day.shots_that_fit())
            self.say(f"Resuming {day.session.path}. Shots so far: {earlier}{room}.")
        if mirror := day.writer.mirror_path:
            self.say(f"The mirror is {mirror}.")

    def prompted(self, instruction: str) -> None:
        self.say(instruction)

    def saved(self, shot_id: str) -> None:
        self.hide_progress()
        typer.echo(f"saved {shot_id}", err=self._as_json)

    def checked(self, report: ShotReport) -> None:
        level = report.verdict.level if report.verdict else "not checked"
        self.say(f"  {'RETAKE' if report.retake else level}{_room(report.shots_that_fit)}")
        reasons = report.verdict.reasons if report.verdict else ()
        for message in (*reasons, *(concern.message for concern in report.concerns)):
            self.say(f"  - {message}")

    def burst_saved(self, report: BurstReport) -> None:
        self.saved(report.burst_id)
        for band, count in report.frames.items():
            self.say(f"  {band}: {count} frames, {report.lost_frames[band]} lost")
        if not report.finished:
            self.say("  - The burst was cut short.")

    def warned(self, message: str) -> None:
        self.say(f"Warning: {message}")

    def finish(
        self, report: CaptureReport | None, error: BaseException | None, *, decomposing: bool
    ) -> int:
        """Sum the run up, however it ended, and return its exit status."""
        interrupted = isinstance(error, KeyboardInterrupt)
        if report and (report.shots or report.bursts):
            _sum_up(report, decomposing=decomposing)
        if error:
            note("Interrupted." if interrupted else f"Error: {error}")
        if self._as_json:
            result = (
                {each.name: getattr(report, each.name) for each in fields(report)} if report else {}
            )
            failure = {"error": str(error)} if error and not interrupted else {}
            print_json({**result, "interrupted": interrupted, **failure})
        if error:
            return 130 if interrupted else 2 if isinstance(error, UsageError) else 1
        return 1 if report and report.partly_failed else 0


def _room(shots_that_fit: int | None) -> str:
    return "" if shots_that_fit is None else f", room for {shots_that_fit:,} more shots"


def _sum_up(report: CaptureReport, *, decomposing: bool) -> None:
    for shot_id, folder in report.results.items():
        note(f"decomposed {shot_id}: {folder}")
    for shot_id, reason in report.not_decomposed.items():
        note(f"not decomposed {shot_id}: {reason}")
    counts = {"Shots": len(report.shots), "Bursts": len(report.bursts)}
    saved = " ".join(f"{kind} saved: {count}." for kind, count in counts.items() if count)
    failed = f" Failures: {len(report.failures)}." if report.failures else ""
    note(f"{saved}{failed} The session is {report.session}")
    if retakes := [shot.shot_id for shot in report.reports if shot.retake]:
        note(f"Worth retaking: {', '.join(retakes)}.")
    if report.mirror_problem:
        note(f"The mirror is not complete. {report.mirror_problem}")
    if decomposing and len(report.results) + len(report.not_decomposed) < len(report.shots):
        note("`heatlight decompose SESSION` does the shots that were still waiting.")
