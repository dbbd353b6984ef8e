"""Calibrating a rig that is in use. A thread of its own searches and fits, so no request waits."""

import math
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

from heatlight.calibration.fit.solve import LEAST_PAIRS
from heatlight.calibration.summary import summarise
from heatlight.capture.camera import BANDS
from heatlight.errors import HeatlightError, UsageError
from heatlight.model.board import Pattern
from heatlight.rigs.pairing import LivePair
from heatlight.viewer import typed
from heatlight.viewer.live import LiveFrame, LiveView
from heatlight.viewer.poses import BoardSetup, KeptPoses
from heatlight.viewer.shutter import failure_message
from heatlight.viewer.stored import Document, page_folder, require_present
from heatlight.workflows.calibrating.calibrate import check_destination
from heatlight.workflows.calibrating.live import STILL_FOR_S, LiveCalibration, PoseReport
from heatlight.workflows.capturing.field_day import FieldDay

_WATCHED_FOR_S = 2.0
_IDLE_S = 0.1
_SEARCH_END_S = 5.0


@dataclass(slots=True)
class _Job:
    """One calibration. A window names its id to finish or cancel it."""

    setup: BoardSetup
    taken: int = 0  # the poses that are on disk, less any that could not be read back
    # "paused" and "failed" keep their poses.
    stage: Literal["collecting", "paused", "solving", "saving", "failed", "done"] = "paused"
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    step: PoseReport | None = None  # of the latest search
    look: Document | None = None  # the frames of that search, if it found the board in them
    ending: Document = field(default_factory=dict)  # how it failed, or what it made


class Calibrator:
    """Its only lasting state is the poses on disk: each thread starts by reading them."""

    def __init__(self, day: FieldDay, view: LiveView) -> None:
        self._day, self._rig, self._view = day, day.rig, view
        self._kept = kept = KeptPoses(page_folder(day.session) / "poses")
        self._job = _Job(setup, len(kept)) if (setup := kept.setup()) and len(kept) else None
        self._changing = threading.RLock()
        self._thread: threading.Thread | None = None
        self._watched_s = -math.inf

    def status(self) -> Document:
        if (job := self._job) is None:
            return {"stage": "idle"}
        return {
            "id": job.id,
            "stage": job.stage,
            "board": str(job.setup.board),
            "taken": job.taken,
            "can_finish": job.taken >= LEAST_PAIRS,
            "step": job.step,
            **job.ending,
        }

    def start(
        self, board: str, pattern: Pattern = "chessboard", square: str = "", distance: str = ""
    ) -> None:
        """The texts are as they were typed."""
        held = typed.board(board, pattern, square)
        distance_m = typed.distance_m(distance, "Distance, in Live,") or self._rig.config.distance_m
        with self._changing:
            if self._job and self._job.stage != "done":
                raise UsageError("A calibration is under way. Finish or cancel it first.")
            if self._rig.info("visible").backend == "replay":
                raise UsageError(
                    "Nobody can hold a board up to a replay rig. "
                    "Calibrate from its files with the `heatlight calibrate` command."
                )
            held.check_square()
            require_present(self._day.session)
            check_destination(self._day.calibration_out)
            has_scale = held.square_mm or distance_m == math.inf
            self._kept.discard()
            self._job = _Job(BoardSetup(board=held, distance_m=distance_m if has_scale else None))
            self.resume(self._job.id)

    def resume(self, id: str) -> None:
        with self._changing:
            if (job := self._named(id)).stage in ("paused", "failed"):
                job.stage, job.ending = "collecting", {}
                self._thread = threading.Thread(target=self._run, args=[job], daemon=True)
                self._thread.start()

    def finish(self, id: str) -> None:
        """Fit the poses so far. Too few are refused, and the collecting goes on."""
        with self._changing:
            if (job := self._named(id)).taken < LEAST_PAIRS:
                raise UsageError(
                    f"{job.taken} poses are taken, and at least {LEAST_PAIRS} are needed. "
                    "Show the board to both cameras."
                )
            self.resume(id)
            if job.stage == "collecting":
                job.stage = "solving"

    def cancel(self, id: str) -> None:
        """At once, whatever the search or the fit is doing. The poses are discarded."""
        with self._changing:
            if self._named(id).stage in ("saving", "done"):
                raise UsageError("The fit had just ended, so it was too late to cancel.")
            self._job = None
            self._kept.discard()

    def look(self, after: int = 0) -> Document | None:
        """The newest search, or {} if it is of frame `after`. Poses are taken only when polled."""
        self._watched_s = time.monotonic()
        look = self._job.look if self._job else None
        return {} if look and look["number"] == after else look

    def report_picture(self, which: Literal["in-use", "latest"]) -> Path:
        path = self._day.calibration_file if which == "in-use" else self.status().get("path")
        if not path or not (picture := path.with_suffix(".report.png")).is_file():
            raise UsageError("This calibration's pictures are no longer beside it.")
        return picture

    def close(self) -> None:
        """Wait for a fit that is under way, so that it is saved. Poses stay on disk."""
        with self._changing:
            if not (is_solving := self._job and self._job.stage in ("solving", "saving")):
                self._job = None
        if self._thread:
            self._thread.join(None if is_solving else _SEARCH_END_S)

    def _named(self, id: str) -> _Job:
        """The job with this id. Raises once it is cancelled, which also ends its thread."""
        if (job := self._job) is None or job.id != id:
            raise UsageError("That calibration is over. Another window may have ended it.")
        return job

    def _run(self, job: _Job) -> None:
        try:
            live = LiveCalibration(job.setup.board, distance_m=job.setup.distance_m)
            self._restore(job, live)
            try:
                self._collect(job, live)
            finally:
                self._rig.person().prompt("show_scene")
            self._solve(job, live)
        except Exception as error:  # even a bug must show, and free the calibrator
            job.ending, job.stage = {"message": failure_message(error)}, "failed"

    def _search(self, job: _Job, live: LiveCalibration, *pairs: LivePair) -> PoseReport:
        """Search the later of two pairs, and judge by the earlier whether the board is still."""
        step = live.offer(pairs[1], earlier=pairs[0], is_cancelled=lambda: job is not self._job)
        self._named(job.id)
        return step

    def _restore(self, job: _Job, live: LiveCalibration) -> None:
        sizes_px = self._rig.info("visible").size_px, self._rig.info("thermal").size_px
        for earlier, pair in self._kept.pairs():
            if (pair.visible_camera.size_px, pair.thermal_camera.size_px) != sizes_px:
                raise HeatlightError("The kept poses are of another picture size. Discard them.")
            job.step = self._search(job, live, earlier, pair)
        job.taken = live.pairs_taken

    def _collect(self, job: _Job, live: LiveCalibration) -> None:
        person, poses = self._rig.person(), count(job.taken)
        person.hold_board(next(poses), square_mm=job.setup.board.square_mm)
        while self._named(job.id).stage == "collecting":
            if not (frames := self._two_frames()):
                time.sleep(_IDLE_S)
                continue
            earlier, frame = frames
            # A simulated person moves the board now, and holds it still during the search.
            person.hold_board(next(poses), square_mm=job.setup.board.square_mm)
            step = self._search(job, live, earlier.pair, frame.pair)
            with self._changing:
                if self._named(job.id) and step.taken:
                    require_present(self._day.session)
                    self._kept.add(job.setup, frame.pair)
                    job.stage = "solving" if step.done else job.stage
            job.step, job.taken = step, step.pairs_taken
            look = frame.answer({band: frame.jpeg(band) for band in BANDS}) | {"step": step}
            job.look = None if step.visible_xy is None and step.thermal_xy is None else look

    def _two_frames(self) -> tuple[LiveFrame, LiveFrame] | None:
        """None while nobody watches, or a camera is lost."""
        if time.monotonic() - self._watched_s < _WATCHED_FOR_S:
            with suppress(HeatlightError):
                earlier = self._view.frame()
                time.sleep(1.4 * STILL_FOR_S)
                return earlier, self._view.frame(after=earlier.number)
        return None

    def _solve(self, job: _Job, live: LiveCalibration) -> None:
        def fitting(_: str, done: int, total: int) -> None:
            with self._changing:  # after the last step nothing can stop the saving
                self._named(job.id).stage = "solving" if done < total else "saving"

        require_present(self._day.session)
        outcome = live.finish(self._day.calibration_out, fitting)
        made = outcome.calibration
        is_wanted = outcome.in_force or not self._rig.calibration
        in_use = is_wanted and self._day.use_calibration(made, outcome.path)
        job.ending = {
            "message": "The next shot uses it." if in_use else "The earlier one stays in use.",
            "verdict": made.quality and made.quality.verdict,
            "summary": [*summarise(made), f"It is saved as {outcome.path.name}."],
            "path": outcome.path,
        }
        with self._changing:
            job.stage, job.step = "done", None
            self._kept.discard()
