"""A field day: a rig and a session, open together. The command line and the web page share it."""

import itertools
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from signal import SIGINT, default_int_handler
from typing import Literal, cast

from heatlight.calibration.files import load_calibration
from heatlight.errors import HeatlightError, ShotError, UsageError
from heatlight.model.calibration import Calibration
from heatlight.model.decomposition import Verdict
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Concern, Shot
from heatlight.rigs.concerns import is_poor
from heatlight.rigs.person import Human
from heatlight.rigs.rig import Rig, open_rig
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.rig_file import load_rig
from heatlight.storage.burst_file import BurstSummary
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.burst import burst_concerns, record_burst
from heatlight.workflows.capturing.reports import (
    NOBODY,
    BurstReport,
    CaptureListener,
    CaptureReport,
    ShotPlan,
    ShotReport,
)
from heatlight.workflows.decomposing.background import BackgroundDecomposer
from heatlight.workflows.decomposing.options import DecomposeOptions

LOW_ROOM_SHOTS = 10
_RESULT_BYTES_PER_PIXEL = 32
MirrorChoice = str | Path | Literal[False] | None


class FieldDay:
    """The one owner of a shot: it takes it, saves it, says so, and then mirrors and checks it.

    Any thread may call it. Only taking and saving exclude another shot.
    """

    def __init__(
        self,
        writer: SessionWriter,
        rig: Rig,
        *,
        decompose: DecomposeOptions | bool = False,
        listener: CaptureListener = NOBODY,
    ) -> None:
        self.writer = writer
        self.session = writer.session
        self.rig = rig
        self.listener = listener
        self.decomposer = queue = BackgroundDecomposer(self.session.path)  # idle until asked
        self.report = CaptureReport(
            session=self.session.path, results=queue.results, not_decomposed=queue.failures
        )
        self.last_saved_id = next(reversed(self.session.shot_ids()), None)  # a shot's or burst's
        self.calibration_out = self.session.path / "calibration.json"  # where a new one is saved
        self.calibration_file: Path | None = None  # of the one in use
        self.calibration_problem: str | None = None  # why a saved one is not in use
        self._options = DecomposeOptions() if decompose is True else decompose
        self._told_of: set[str] = set()
        self._turn = threading.Lock()

    def take(
        self,
        plan: ShotPlan,
        *,
        listener: CaptureListener = NOBODY,
        progress: Progress = no_progress,
    ) -> ShotReport | BurstReport:
        """Take and save what `plan` says. `listener` hears of it, and then the day's own does.

        A shot raises only if it was not saved. What goes wrong afterwards is in its report.
        """
        both = cast(CaptureListener, _Both(listener, self.listener))
        return (self._burst if plan.burst_s else self._shoot)(plan, both, progress)

    def take_series(self, plan: ShotPlan, progress: Progress = no_progress) -> None:
        """A shot that fails is recorded, and the next is tried. A lost camera or disk ends it."""
        due_s = time.monotonic()
        for _ in itertools.count() if plan.shots is None else range(plan.shots):
            time.sleep(max(due_s - time.monotonic(), 0))
            try:
                self.take(plan, progress=progress)
            except ShotError as error:
                self.record_failure(error)
            # After a slow shot the series slips, and does not hurry to catch up.
            due_s = max(due_s + plan.interval_s, time.monotonic())

    def shoot(
        self,
        *,
        note: str = "",
        tags: Sequence[str] = (),
        distance_m: float | None = None,
        transient_s: float | None = None,
        progress: Progress = no_progress,
    ) -> ShotReport:
        """`take` a shot at a working distance, after `transient_s` of warming under a lamp."""
        return self._shoot(ShotPlan(note, tags, distance_m, transient_s), self.listener, progress)

    def annotate(
        self,
        shot_id: str,
        *,
        note: str | None = None,
        tags: Sequence[str] | None = None,
        rejected: bool | None = None,
    ) -> None:
        """`Session.annotate`, which the mirror follows at once."""
        self.session.annotate(shot_id, note=note, tags=tags, rejected=rejected)
        self.writer.update_mirror()

    def use_calibration(self, calibration: Calibration, path: str | Path) -> bool:
        """Give the next shots the one saved at `path`, unless it is poor and theirs is not."""
        present = self.rig.calibration
        if present and is_poor(calibration) and not is_poor(present):
            if self.calibration_file == Path(path):  # which now holds the poor one
                self.calibration_file = None
            return False
        self.rig.calibration = calibration
        self.calibration_file, self.calibration_problem = Path(path), None
        return True

    def _use_saved_calibration(self, config: RigConfig) -> None:
        """The rig file's or, if the rig brings its own, one that was made in this session."""
        for path in filter(None, dict.fromkeys([config.kept_calibration, self.calibration_out])):
            try:
                if path.exists():
                    self.use_calibration(load_calibration(path), path)
            except HeatlightError as error:
                self.calibration_problem = f"The saved calibration is not in use. {error}"
                self.listener.warned(self.calibration_problem)

    def shots_that_fit(self) -> int | None:
        """Counting their results, if those are being made. None before the first shot."""
        width, height = self.rig.info("visible").size_px
        results = _RESULT_BYTES_PER_PIXEL * width * height if self._options else 0
        return self.writer.shots_that_fit(extra_bytes=results)

    def record_failure(self, error: HeatlightError) -> None:
        """For a caller that carries on after a shot failed."""
        self.report.failures.append(str(error))
        self.listener.warned(str(error))

    def _shoot(self, plan: ShotPlan, listener: CaptureListener, progress: Progress) -> ShotReport:
        with self._turn:
            shot = self.rig.take_shot(
                distance_m=plan.distance_m,
                transient_s=plan.transient_s,
                progress=progress,
                human=Human(say=listener.prompted),
            )
            with _interrupt_deferred():
                listener.saving(shot.taken_at)
                shot_id = self.last_saved_id = self.writer.save(shot)
                concerns = [*shot.concerns, *self._annotate_new(shot_id, plan)]
                self.report.shots.append(shot_id)
                listener.saved(shot_id)
        verdict = _check(shot, concerns)
        if problem := self._mirror_problem(patiently=False):
            concerns.append(Concern("mirror", problem))
        room = self.shots_that_fit()
        if room is not None and room < LOW_ROOM_SHOTS:
            concerns.append(Concern("disk", "The disk is nearly full. Free some space."))
        self._decompose(shot_id, room)
        is_unusable = verdict is not None and verdict.level == "unusable"
        retake = is_unusable or any(concern.retake for concern in concerns)
        report = ShotReport(shot_id, retake, tuple(concerns), verdict, room)
        self.report.reports.append(report)
        listener.checked(report)
        return report

    def _burst(self, plan: ShotPlan, listener: CaptureListener, progress: Progress) -> BurstReport:
        reports: list[BurstReport] = []

        @_interrupt_deferred()
        def on_saved(summary: BurstSummary) -> None:
            burst_id = self.last_saved_id = summary.burst_id
            concerns = self._annotate_new(burst_id, plan)
            with _unless_it_fails("burst", concerns):
                concerns += burst_concerns(self.session.read_burst(burst_id))
            retake = any(concern.retake for concern in concerns)
            counts = summary.frames, summary.lost_frames, summary.finished
            reports.append(report := BurstReport(burst_id, *counts, retake, tuple(concerns)))
            self.report.bursts.append(report)
            listener.burst_saved(report)

        try:
            with self._turn:
                record_burst(self.writer, self.rig, plan, progress, listener, on_saved)
        finally:
            if reports:
                self._complete_mirror(listener, progress)
        return reports[0]

    def _complete_mirror(self, listener: CaptureListener, progress: Progress) -> None:
        if problem := self._mirror_problem(patiently=True, progress=progress):
            listener.warned(problem)

    def _mirror_problem(self, *, patiently: bool, progress: Progress = no_progress) -> str | None:
        self.writer.wait_for_mirror(patiently=patiently, progress=progress)
        problem = self.report.mirror_problem = self.writer.mirror_problem
        return problem and f"The mirror is not complete. {problem}"

    def _annotate_new(self, identifier: str, plan: ShotPlan) -> list[Concern]:
        try:
            if plan.note or plan.tags:
                self.annotate(identifier, note=plan.note or None, tags=plan.tags or None)
        except HeatlightError as error:
            self.report.failures.append(f"{identifier} is saved, but its note is not. {error}")
            return [Concern("note", self.report.failures[-1])]
        return []

    def _decompose(self, shot_id: str, room: int | None) -> None:
        if not self._options:
            return
        waiting = sum(job.is_pending for job in self.decomposer.all())
        if room is not None and room < LOW_ROOM_SHOTS + waiting:
            self.report.not_decomposed[shot_id] = (
                "The disk is nearly full, and its room is kept for shots. "
                "Run `heatlight decompose SESSION` when there is more."
            )
        else:
            self.decomposer.add(shot_id, self._options)
        for failed_id in sorted(set(self.report.not_decomposed) - self._told_of):
            self._told_of.add(failed_id)
            reason = self.report.not_decomposed[failed_id]
            self.listener.warned(f"{failed_id} was not decomposed. {reason}")


@contextmanager
def open_field_day(
    session: str | Path,
    rig: str | Path | RigConfig | Rig,
    *,
    calibration: str | Path | None = None,
    mirror: MirrorChoice = None,
    decompose: DecomposeOptions | bool = False,
    listener: CaptureListener = NOBODY,
    progress: Progress = no_progress,
    strict_calibration: bool = True,
) -> Iterator[FieldDay]:
    """Create or resume a session, and open the rig, unless it is given open.

    `mirror` is a folder for a second copy. None goes on with the session's own, and False does
    without for this run. `calibration` is a file in place of the rig's. With `decompose`,
    shots are decomposed in the background. `listener` hears of every shot. Without
    `strict_calibration`, a rig file's calibration that cannot be used is only warned of.

    Leaving the block waits for the decompositions; leaving it by an error abandons them.
    """
    source = load_rig(rig) if isinstance(rig, str | Path) else rig
    if isinstance(source, Rig) and calibration:
        raise UsageError("The rig is open already. Give the calibration to `open_rig` instead.")
    with ExitStack() as stack:
        # The lock comes first, so that a second run never disturbs the first one's cameras.
        writer = stack.enter_context(SessionWriter(session, mirror=mirror))
        with (
            nullcontext(source)
            if isinstance(source, Rig)
            else open_rig(source, calibration=calibration or None, calibrated=strict_calibration)
        ) as opened:
            day = FieldDay(writer, opened, decompose=decompose, listener=listener)
            stack.callback(day.decomposer.close)
            if isinstance(source, RigConfig):
                day.calibration_out = source.calibration or day.calibration_out
                day.calibration_file = Path(calibration) if calibration else None
                if not calibration:
                    day._use_saved_calibration(source)
            day._complete_mirror(listener, progress)
            yield day
        day._mirror_problem(patiently=True, progress=progress)  # for the report
        day.decomposer.wait(progress)


class _Both:
    """Passes each event on to two listeners."""

    def __init__(self, *listeners: CaptureListener) -> None:
        self._listeners = listeners

    def __getattr__(self, event: str) -> Callable[[object], object]:
        return lambda value: [getattr(listener, event)(value) for listener in self._listeners]


def _check(shot: Shot, concerns: list[Concern]) -> Verdict | None:
    """Adds to `concerns` what its alignment shows."""
    with _unless_it_fails("shot", concerns):
        from heatlight.workflows.decomposing.solving import check_shot

        verdict, alignment = check_shot(shot)
        code = "knocked" if alignment.knocked else "alignment"
        concerns += [Concern(code, message) for message in alignment.notes]
        return verdict
    return None


@contextmanager
def _unless_it_fails(what: str, concerns: list[Concern]) -> Iterator[None]:
    """Not even a bug in a check may end a field day."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, HeatlightError) else repr(error)
        concerns.append(Concern("unchecked", f"The {what} is saved, but was not checked. {cause}"))


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Let a shot that was taken be saved and reported before Ctrl-C acts. A second acts at once."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(SIGINT) is not default_int_handler:
        yield
        return
    signal.signal(SIGINT, lambda *_: signal.signal(SIGINT, default_int_handler))
    try:
        yield
    finally:
        if signal.signal(SIGINT, default_int_handler) is default_int_handler:
            raise KeyboardInterrupt


def capture_session(
    session: str | Path,
    rig: str | Path | RigConfig | Rig,
    *,
    shots: int = 1,
    interval_s: float = 0.0,
    note: str = "",
    tags: Sequence[str] = (),
    distance_m: float | None = None,
    transient_s: float | None = None,
    burst_s: float | None = None,
    calibration: str | Path | None = None,
    mirror: MirrorChoice = None,
    decompose: DecomposeOptions | bool = False,
    progress: Progress = no_progress,
) -> CaptureReport:
    """`heatlight capture --shots N` in one call. See the report's `partly_failed`.

    A shot starts every `interval_s` seconds, and gets `note`, `tags` and the working distance
    `distance_m`. `transient_s` first films the scene warming under a lamp; `burst_s` records every
    frame for that long instead. The rest are as for `open_field_day`.
    """
    plan = ShotPlan(note, tags, distance_m, transient_s, burst_s, shots, interval_s)
    with open_field_day(
        session, rig, calibration=calibration, mirror=mirror, decompose=decompose, progress=progress
    ) as day:
        day.take_series(plan, progress)
    return day.report
