"""All that the field page works with: a session to review and, if there is one, a rig."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import DiskFullError, UsageError
from heatlight.model.calibration import Calibration
from heatlight.model.distance import check_distance
from heatlight.model.progress import Progress, no_progress
from heatlight.rigs.config.rig_file import RigConfig, load_rig
from heatlight.rigs.streams.status import RigStatus
from heatlight.storage.session import Session
from heatlight.viewer.live.calibrator import CalibratorState, LiveCalibrator
from heatlight.viewer.live.pictures import LiveViewer
from heatlight.viewer.live.shutter import Attempt, ShutterRelease
from heatlight.viewer.review.gallery import Review
from heatlight.workflows.calibrating.calibrate import DEFAULT_PATH
from heatlight.workflows.capturing.background import BackgroundDecomposer
from heatlight.workflows.capturing.field_day import (
    LOW_ROOM_SHOTS,
    FieldDay,
    open_field_day,
)
from heatlight.workflows.capturing.reports import CaptureListener
from heatlight.workflows.decomposing.options import DecomposeOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class InstrumentStatus:
    name: str
    cameras: RigStatus
    calibration: str  # its verdict, its origin if it has no verdict, or "none"
    distance: str  # for the next shots: metres, "inf", or "" for the calibration's own
    free_bytes: int
    shots_that_fit: int | None
    low_on_room: bool
    mirror_problem: str | None
    calibration_problem: str | None
    attempts: tuple[Attempt, ...]
    calibrator: CalibratorState


@dataclass(frozen=True, slots=True, kw_only=True)
class PageStatus:
    session: str
    shots: int
    decomposing: dict[str, tuple[str, int, int]]
    not_decomposed: dict[str, str]
    jobs_ended: int  # when it rises, there may be a new result
    instrument: InstrumentStatus | None


class Instrument:
    """A field day's rig, to be watched, fired and calibrated from other threads."""

    def __init__(self, day: FieldDay, distance_m: float | None, calibration_path: Path) -> None:
        self.day = day
        self._distance_m = distance_m
        self.shutter = ShutterRelease(day)
        self.viewer = LiveViewer(day.rig, self.shutter.is_shooting, lambda: self.distance_m)
        self.calibrator = LiveCalibrator(day.rig, self.viewer, calibration_path)

    @property
    def distance_m(self) -> float | None:
        """The working distance. Setting None goes back to the rig file's."""
        return self._distance_m or self.day.rig.config.distance_m

    @distance_m.setter
    def distance_m(self, distance_m: float | None) -> None:
        check_distance(distance_m)
        self._distance_m = distance_m

    def status(self) -> InstrumentStatus:
        day, room = self.day, self.day.shots_that_fit()
        return InstrumentStatus(
            name=day.rig.config.name,
            cameras=day.rig.status(),
            calibration=_standing(day.rig.calibration),
            distance=f"{self.distance_m:g}" if self.distance_m else "",
            free_bytes=day.writer.free_bytes(),
            shots_that_fit=room,
            low_on_room=room is not None and room < LOW_ROOM_SHOTS,
            mirror_problem=day.writer.mirror_problem,
            calibration_problem=self.calibrator.problem,
            attempts=self.shutter.attempts,
            calibrator=self.calibrator.state,
        )

    def close(self) -> None:
        self.shutter.close()
        self.calibrator.close()


def _standing(calibration: Calibration | None) -> str:
    if calibration is None:
        return "none"
    return calibration.quality.verdict if calibration.quality else calibration.origin


class PageState:
    def __init__(self, session: Session, instrument: Instrument | None) -> None:
        self.review = Review(session)
        self._session = session
        self._instrument = instrument
        self._decomposer = BackgroundDecomposer(session.path, DecomposeOptions())
        self._jobs_begun = 0
        self._queueing = threading.Lock()

    @property
    def instrument(self) -> Instrument:
        if self._instrument is None:
            raise UsageError("No rig is open. Run `heatlight view` again with --rig.")
        return self._instrument

    def status(self) -> PageStatus:
        with self._queueing:
            jobs_begun, decomposing = self._jobs_begun, self._decomposer.progress.copy()
        return PageStatus(
            session=self._session.path.resolve().name,
            shots=len(self._session.shot_ids()),
            decomposing=decomposing,
            not_decomposed=self._decomposer.failures.copy(),
            jobs_ended=jobs_begun - len(decomposing),
            instrument=self._instrument.status() if self._instrument else None,
        )

    def annotate(
        self,
        shot_id: str,
        *,
        note: str | None = None,
        tags: Sequence[str] | None = None,
        rejected: bool | None = None,
    ) -> None:
        keeper = self._instrument.day if self._instrument else self._session
        keeper.annotate(shot_id, note=note, tags=tags, rejected=rejected)

    def decompose(self, shot_id: str, options: DecomposeOptions) -> None:
        """Queue a shot for a process of low priority, unless it is queued."""
        self._session.shot_path(shot_id)
        if self._instrument and self._instrument.status().low_on_room:
            raise DiskFullError("The disk's last room is kept for shots. Free some space first.")
        with self._queueing:
            if shot_id not in self._decomposer.progress:
                self._decomposer.submit(shot_id, options)
                self._jobs_begun += 1

    def close(self) -> None:
        self._decomposer.close()


@contextmanager
def open_state(
    session: str | Path,
    rig: str | Path | RigConfig | None = None,
    *,
    calibration: str | Path | None = None,
    mirror: str | Path | None = None,
    distance_m: float | None = None,
    listener: CaptureListener | None = None,
    progress: Progress = no_progress,
) -> Iterator[PageState]:
    """With a rig, the session is created or resumed, and locked. Without, it is only read.

    Leaving the block waits for a shot that is under way, and abandons decompositions.
    """
    check_distance(distance_m)
    with ExitStack() as stack:
        if rig is None:
            options = {"calibration": calibration, "mirror": mirror, "distance": distance_m}
            if given := [name for name, value in options.items() if value is not None]:
                raise UsageError(f"--{given[0]} is for new shots. Add --rig, or leave it out.")
            state = PageState(Session.open(session), None)
        else:
            config = rig if isinstance(rig, RigConfig) else load_rig(rig)
            day = stack.enter_context(
                open_field_day(
                    session,
                    config.model_copy(update={"calibration": None}),  # the calibrator reads it
                    calibration=calibration,
                    mirror=mirror,
                    listener=listener or CaptureListener(),
                    progress=progress,
                )
            )
            saved_path = config.calibration or day.session.path / DEFAULT_PATH
            instrument = stack.enter_context(closing(Instrument(day, distance_m, saved_path)))
            if calibration is None:
                instrument.calibrator.use_saved()
            state = PageState(day.session, instrument)
        yield stack.enter_context(closing(state))
