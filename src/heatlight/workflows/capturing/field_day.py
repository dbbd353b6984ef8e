"""A field day: a rig and a session, open together. The command line and the web page share it."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from heatlight.errors import HeatlightError, UsageError
from heatlight.model.decomposition import Verdict
from heatlight.model.distance import check_distance
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Concern, Shot
from heatlight.rigs.config.rig_file import RigConfig, load_rig
from heatlight.rigs.rig import Rig, open_rig
from heatlight.storage.burst_file import BurstSummary
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.background import BackgroundDecomposer
from heatlight.workflows.capturing.burst import record_burst
from heatlight.workflows.capturing.reports import (
    BurstReport,
    CaptureListener,
    CaptureReport,
    ShotReport,
)
from heatlight.workflows.decomposing.options import DecomposeOptions

LOW_ROOM_SHOTS = 10
_RESULT_BYTES_PER_PIXEL = 32
_NOBODY = CaptureListener()


class FieldDay:
    """Takes shots, saves them, and only then checks them. Any thread may call it."""

    def __init__(
        self,
        writer: SessionWriter,
        rig: Rig,
        *,
        decomposer: BackgroundDecomposer | None = None,
        listener: CaptureListener = _NOBODY,
    ) -> None:
        self.writer = writer
        self.session = writer.session
        self.rig = rig
        self.listener = listener
        self.report = CaptureReport(session=self.session.path)
        self.last_saved_id = next(reversed(self.session.shot_ids()), None)  # a shot's or burst's
        self._decomposer = decomposer
        if decomposer:
            self.report.results = decomposer.results
            self.report.not_decomposed = decomposer.failures
        self._told_of: set[str] = set()
        self._turn = threading.Lock()

    def shoot(
        self,
        *,
        note: str = "",
        tags: Sequence[str] = (),
        distance_m: float | None = None,
        transient_s: float | None = None,
        progress: Progress = no_progress,
    ) -> ShotReport:
        """Raises only if no shot was saved. What goes wrong afterwards is in the report."""
        check_distance(distance_m)
        with self._turn:
            shot = self.rig.take_shot(
                distance_m=distance_m, transient_s=transient_s, progress=progress
            )
            with _interrupt_deferred():
                shot_id = self.last_saved_id = self.writer.save(shot)
                concerns = [*shot.concerns, *self._annotate_new(shot_id, note, tags)]
                self.report.shots.append(shot_id)
                self.listener.saved(shot_id)
        if problem := self._mirror_problem():
            concerns.append(Concern("mirror", f"The mirror is not complete. {problem}"))
        verdict, more_concerns = _check(shot)
        room = self.shots_that_fit()
        if room is not None and room < LOW_ROOM_SHOTS:
            concerns.append(Concern("disk", "The disk is nearly full. Free some space."))
        self._decompose(shot_id, room)
        report = ShotReport(
            shot_id=shot_id,
            retake=any(concern.retake for concern in concerns)
            or (verdict is not None and verdict.level == "unusable"),
            concerns=(*concerns, *more_concerns),
            verdict=verdict,
            shots_that_fit=room,
        )
        self.report.reports.append(report)
        self.listener.checked(report)
        return report

    def burst(
        self,
        duration_s: float,
        *,
        note: str = "",
        tags: Sequence[str] = (),
        distance_m: float | None = None,
        progress: Progress = no_progress,
    ) -> BurstReport:
        """Record every frame of both cameras. Read them with `session.read_burst`."""

        def on_saved(summary: BurstSummary) -> None:
            self.last_saved_id = summary.burst_id
            self.report.bursts.append(BurstReport.of(summary))
            self.listener.burst_saved(self.report.bursts[-1])
            self.update_mirror(progress)
            for concern in self._annotate_new(summary.burst_id, note, tags):
                self.listener.warned(concern.message)

        check_distance(distance_m)
        with self._turn:
            record_burst(
                self.writer,
                self.rig,
                duration_s,
                distance_m=distance_m,
                progress=progress,
                on_saved=on_saved,
            )
            return self.report.bursts[-1]

    def annotate(
        self,
        shot_id: str,
        *,
        note: str | None = None,
        tags: Sequence[str] | None = None,
        rejected: bool | None = None,
    ) -> None:
        """`Session.annotate`, which also reaches the mirror at once."""
        self.session.annotate(shot_id, note=note, tags=tags, rejected=rejected)
        self.writer.update_mirror()

    def shots_that_fit(self) -> int | None:
        """Counting their results, if those are being made. None before the first shot."""
        width, height = self.rig.info("visible").size_px
        results = _RESULT_BYTES_PER_PIXEL * width * height if self._decomposer else 0
        return self.writer.shots_that_fit(extra_bytes=results)

    def update_mirror(self, progress: Progress = no_progress) -> None:
        self.writer.update_mirror(progress)
        if problem := self._mirror_problem():
            self.listener.warned(f"The mirror is not complete. {problem}")

    def record_failure(self, error: HeatlightError) -> None:
        """For a caller that carries on after a shot failed."""
        self.report.failures.append(str(error))
        self.listener.warned(str(error))

    def _mirror_problem(self) -> str | None:
        self.report.mirror_problem = self.writer.mirror_problem
        return self.report.mirror_problem

    def _annotate_new(self, identifier: str, note: str, tags: Sequence[str]) -> list[Concern]:
        try:
            if note or tags:
                self.annotate(identifier, note=note or None, tags=tags or None)
        except HeatlightError as error:
            self.report.failures.append(f"{identifier} is saved, but its note is not. {error}")
            return [Concern("note", self.report.failures[-1])]
        return []

    def _decompose(self, shot_id: str, room: int | None) -> None:
        if not self._decomposer:
            return
        if room is not None and room < LOW_ROOM_SHOTS + self._decomposer.waiting:
            self.report.not_decomposed[shot_id] = (
                "The disk is nearly full, and its room is kept for shots. "
                "Run `heatlight decompose SESSION` when there is more."
            )
        else:
            self._decomposer.submit(shot_id)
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
    mirror: str | Path | None = None,
    decompose: DecomposeOptions | bool = False,
    listener: CaptureListener = _NOBODY,
    progress: Progress = no_progress,
) -> Iterator[FieldDay]:
    """Create or resume a session, and open the rig, unless it is given open.

    Leaving the block waits for the decompositions; leaving it by an error abandons them.
    """
    source = load_rig(rig) if isinstance(rig, str | Path) else rig
    if isinstance(source, Rig) and calibration:
        raise UsageError("The rig is open already. Give the calibration to `open_rig` instead.")
    with ExitStack() as stack:
        # The lock comes first, so that a second run never disturbs the first one's cameras.
        writer = stack.enter_context(SessionWriter(session, mirror=mirror))
        decomposer = None
        if decompose:
            options = DecomposeOptions() if decompose is True else decompose
            decomposer = stack.enter_context(
                closing(BackgroundDecomposer(writer.session.path, options))
            )
        with (
            nullcontext(source)
            if isinstance(source, Rig)
            else open_rig(source, calibration=Path(calibration) if calibration else None)
        ) as opened:
            day = FieldDay(writer, opened, decomposer=decomposer, listener=listener)
            day.update_mirror(progress)
            yield day
        writer.update_mirror(progress)
        day.report.mirror_problem = writer.mirror_problem
        if decomposer:
            decomposer.wait(progress)


def _check(shot: Shot) -> tuple[Verdict | None, list[Concern]]:
    try:
        from heatlight.workflows.judging import check_shot

        verdict, alignment = check_shot(shot)
    except Exception as error:  # not even a bug in the check may end a field day
        cause = error if isinstance(error, HeatlightError) else repr(error)
        return None, [Concern("unchecked", f"The shot is saved, but was not checked. {cause}")]
    code = "knocked" if alignment.knocked else "alignment"
    return verdict, [Concern(code, message) for message in alignment.notes]


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Let a shot that was taken be saved and reported before Ctrl-C acts. A second acts at once."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    signal.signal(
        signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, signal.default_int_handler) is signal.default_int_handler:
            raise KeyboardInterrupt
