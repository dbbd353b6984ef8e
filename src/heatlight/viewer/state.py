"""All that the field page works with: a session to review and, if there is one, a rig.

Whatever a window may hold an old view of has a name, which the window sends back: the session, this
run of the server, each press, calibration and job, and each version of a note or of corrections.
"""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import DiskFullError, HeatlightError, UsageError
from heatlight.model.distance import check_distance
from heatlight.model.progress import Progress, no_progress
from heatlight.rigs.config.rig_file import RigConfig, load_rig
from heatlight.storage.session import Session
from heatlight.viewer.forms import CorrectionForm, PressForm
from heatlight.viewer.identity import require_present, revision, session_key
from heatlight.viewer.live.calibration_in_use import CalibrationInUse
from heatlight.viewer.live.instrument import Instrument, InstrumentStatus
from heatlight.viewer.live.presses import Press, PressKind, PressLog
from heatlight.viewer.review.correcting import Corrector
from heatlight.viewer.review.gallery import Review
from heatlight.viewer.review.notes import Notes
from heatlight.viewer.wording import failure_message
from heatlight.workflows.calibrating.calibrate import DEFAULT_PATH
from heatlight.workflows.capturing.field_day import MirrorChoice, open_field_day
from heatlight.workflows.capturing.reports import CaptureListener
from heatlight.workflows.decomposing.background import BackgroundDecomposer, QueuedShot
from heatlight.workflows.decomposing.options import DecomposeOptions


@dataclass(frozen=True, slots=True, kw_only=True)
class PageStatus:
    run: str
    session_key: str
    session: str  # its folder's name
    revision: str
    shots: int
    problems: tuple[str, ...]  # for the banner
    jobs: tuple[QueuedShot, ...]
    instrument: InstrumentStatus | None


class PageState:
    def __init__(self, session: Session, presses: PressLog, instrument: Instrument | None) -> None:
        self.run = secrets.token_hex(8)
        self.session = session
        self.session_key = session_key(session)
        self.session_name = session.path.resolve().name
        self.review = Review(session)
        self.notes = Notes(session, instrument.day if instrument else session)
        self.jobs = BackgroundDecomposer(session.path, failure_message)
        self._corrector = Corrector(self.review)
        self._presses = presses
        self._instrument = instrument

    @property
    def instrument(self) -> Instrument:
        if self._instrument is None:
            raise UsageError("No rig is open: heatlight was started only to review this session.")
        return self._instrument

    def status(self) -> PageStatus:
        instrument, shots = self._instrument, 0
        problems = instrument.problems() if instrument else []
        try:
            require_present(self.session)
            shots = len(self.session.shot_ids())
        except HeatlightError as error:
            problems.insert(0, str(error))
        return PageStatus(
            run=self.run,
            session_key=self.session_key,
            session=self.session_name,
            jobs=self.jobs.all(),  # before the revision, so that a finished job's result is in it
            revision=revision(self.session),
            shots=shots,
            problems=tuple(problems),
            instrument=instrument.status() if instrument else None,
        )

    def press(self, press_id: str, form: PressForm) -> Press:
        if form.run != self.run:
            reason = "heatlight had just been restarted. Press again."
            return self._presses.refuse(press_id, form.kind, reason)
        return self.instrument.press(press_id, form)

    def outcome(self, press_id: str, kind: PressKind, *, was_accepted: bool) -> Press:
        press = self._presses.outcome(press_id, kind, was_accepted=was_accepted)
        if self._instrument:
            self._instrument.shutter.note_told(press)
        return press

    def correct(self, shot_id: str, form: CorrectionForm) -> str:
        version = self._corrector.apply(shot_id, form)
        if self._instrument:
            self._instrument.day.writer.update_mirror()
        return version

    def decompose(self, shot_id: str, options: DecomposeOptions) -> QueuedShot:
        self.session.shot_path(shot_id)
        version = self.review.card(shot_id).version
        if self._instrument and self._instrument.is_low_on_room:
            raise DiskFullError("The disk's last room is kept for shots. Free some space first.")
        return self.jobs.add(shot_id, options, version)

    def finish_presses(self) -> None:
        """While the server still answers, so that a window hears how its press ended."""
        if self._instrument:
            self._instrument.shutter.close()

    def close(self) -> None:
        self.jobs.close()


@contextmanager
def open_state(
    session: str | Path,
    rig: str | Path | RigConfig | None = None,
    *,
    calibration: str | Path | None = None,
    mirror: MirrorChoice = None,
    distance_m: float | None = None,
    listener: CaptureListener | None = None,
    progress: Progress = no_progress,
) -> Iterator[PageState]:
    """With a rig, the session is created or resumed, and locked. Without, no shot is added.

    Leaving the block waits for a shot that is under way, and abandons decompositions.
    """
    check_distance(distance_m)
    with ExitStack() as stack:
        if rig is None:
            options = {"calibration": calibration, "mirror": mirror or None, "distance": distance_m}
            if given := [name for name, value in options.items() if value is not None]:
                raise UsageError(f"--{given[0]} is for new shots. Add --rig, or leave it out.")
            opened = Session.open(session)
            state = PageState(opened, PressLog(opened), None)
        else:
            config = rig if isinstance(rig, RigConfig) else load_rig(rig)
            day = stack.enter_context(
                open_field_day(
                    session,
                    config.model_copy(update={"calibration": None}),  # `in_use` reads it
                    calibration=calibration,
                    mirror=mirror,
                    listener=listener or CaptureListener(),
                    progress=progress,
                )
            )
            saved_path = config.calibration or day.session.path / DEFAULT_PATH
            in_use = CalibrationInUse(day.rig, Path(calibration) if calibration else None)
            if calibration is None:
                in_use.use_saved(saved_path)
            presses = PressLog(day.session)
            presses.settle_all()
            instrument = Instrument(
                day,
                presses,
                in_use,
                rig_name="" if isinstance(rig, RigConfig) else rig,
                calibration_out=saved_path,
                distance_m=distance_m,
            )
            state = PageState(day.session, presses, stack.enter_context(closing(instrument)))
        yield stack.enter_context(closing(state))
