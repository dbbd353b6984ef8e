"""All that the field page works with: a session to review and, if there is one, a rig.

All state that can go stale in a browser window has an id, which the window sends back: the session,
this run of the server, each press, calibration and job, and each version of a note or of
corrections.
"""

from functools import lru_cache
from pathlib import Path

from heatlight.calibration.summary import summarise
from heatlight.capture.camera import BANDS
from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.errors import DiskFullError, HeatlightError
from heatlight.storage.session import Session
from heatlight.viewer.calibrator import Calibrator
from heatlight.viewer.gallery import Review
from heatlight.viewer.live import LiveView
from heatlight.viewer.presses import PressLog
from heatlight.viewer.shutter import Shutter
from heatlight.viewer.stored import Document, require_present, revision, stamp
from heatlight.workflows.capturing.field_day import LOW_ROOM_SHOTS, FieldDay
from heatlight.workflows.decomposing.background import BackgroundDecomposer, Job
from heatlight.workflows.decomposing.options import DecomposeOptions


class Instrument:
    """A field day's rig, to be watched, fired and calibrated from other threads.

    It holds no setting of a window's: each request brings its own note, tags and distance.
    """

    def __init__(self, day: FieldDay, rig_name: str | Path) -> None:
        self.day, self.presses = day, PressLog(day.session, is_writer=True)
        self.shutter = Shutter(day, rig_name, self.presses)
        self.view = LiveView(day.rig, self.shutter.taking)
        self.calibrator = Calibrator(day, self.view)

    def is_low_on_room(self) -> bool:
        room = self.day.shots_that_fit()
        return room is not None and room < LOW_ROOM_SHOTS

    def status(self) -> Document:
        day, rig = self.day, self.day.rig
        cameras, mirror = rig.status(), day.writer.mirror_problem
        return {
            "name": rig.config.name,
            "cameras": cameras,
            "info": {band: rig.info(band) for band in BANDS},
            "calibration": self._calibration_in_use(),
            "measured_at": rig.measured_at,
            "is_due": {"dark-frame": rig.missing_dark_frame, "grey-card": rig.needs_grey_card},
            "distance": rig.config.distance_m and f"{rig.config.distance_m:g}",  # if none is typed
            "free_bytes": day.writer.free_bytes(),
            "shots_that_fit": day.shots_that_fit(),
            "low_on_room": self.is_low_on_room(),
            "presses": self.presses.recent(),  # every window's
            "calibrator": self.calibrator.status(),
            "problems": [
                cameras.visible.problem,
                cameras.thermal.problem,
                mirror and f"The mirror is not complete. {mirror}",
                day.calibration_problem,
            ],
        }

    def _calibration_in_use(self) -> Document:
        """Its `standing` is its grade, its origin if it has no grade, or "none"."""
        calibration, path = self.day.rig.calibration, self.day.calibration_file
        if calibration is None:
            return {"standing": "none", "description": "Shots are aligned by their pictures alone."}
        source = path.name if path else "The rig's own"
        if not (quality := calibration.quality):
            description = f"{source}. It was not fitted to a board."
            return {"standing": calibration.origin, "description": description}
        return {
            "standing": quality.verdict,
            "description": f"{source}: {len(calibration.views)} poses of a {calibration.board}, "
            f"with an error of {quality.held_out_thermal_px:.2f} thermal pixels.",
            "board": calibration.board,
            "summary": summarise(calibration),
        }


class PageState:
    def __init__(self, session: Session, instrument: Instrument | None) -> None:
        self.session, self.instrument = session, instrument
        # A copy has the same id, and may have other shots under the same names. So the path counts.
        self.session_key = stamp(session.manifest.session_id, session.path.resolve())
        self.session_name = session.path.resolve().name
        self.presses = instrument.presses if instrument else PressLog(session, is_writer=False)
        self.review = Review(session, instrument.day.writer.update_mirror if instrument else None)
        self.jobs = BackgroundDecomposer(session.path)
        # Listing bursts looks at each of their many files, so it is done once a revision.
        self._count_bursts = lru_cache(1)(lambda _: len(session.burst_ids()))

    def status(self) -> Document:
        """The one document that a window asks for again and again."""
        rig = self.instrument.status() if self.instrument else None
        shots, bursts, problems = 0, 0, rig.pop("problems") if rig else []
        jobs = self.jobs.all()  # before the revision, so that a finished job's result is in it
        latest = revision(self.session)
        try:
            require_present(self.session)
            shots, bursts = len(self.session.shot_ids()), self._count_bursts(latest)
        except HeatlightError as error:
            problems.insert(0, str(error))
        return {
            "run": self.presses.run,
            "session_key": self.session_key,
            "session": self.session_name,
            "revision": latest,
            "shots": shots,
            "bursts": bursts,
            "problems": list(filter(None, problems)),  # for the banner
            "jobs": jobs,
            "instrument": rig,
        }

    def decompose(self, name: str, method: str = DEFAULT_METHOD, force: bool = False) -> Job:
        if self.instrument and self.instrument.is_low_on_room():
            raise DiskFullError("The disk's last room is kept for shots. Free some space first.")
        options = DecomposeOptions(method=method, force=force)
        return self.jobs.add(name, options, self.review.card(name)["version"])
