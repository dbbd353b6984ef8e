"""Calibrating a rig that is in use, a step each time that its watcher asks for one."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from heatlight.calibration.files import load_calibration
from heatlight.calibration.fit.solve import LEAST_PAIRS
from heatlight.errors import HeatlightError, UsageError
from heatlight.model.arrays import Points, Size
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration, Grade
from heatlight.rigs.rig import Rig
from heatlight.viewer.live.pictures import LiveViewer
from heatlight.workflows.calibrating.calibrate import check_destination
from heatlight.workflows.calibrating.live import simulated_helper
from heatlight.workflows.calibrating.steps import STILL_FOR_S, LiveCalibration

Shape = list[list[float]]  # points, as shares of their picture's width and height


@dataclass(frozen=True, slots=True, kw_only=True)
class CalibratorState:
    stage: Literal["idle", "collecting", "solving", "done", "failed"] = "idle"
    message: str = ""  # what to do now, or what went wrong
    pairs_taken: int = 0
    pairs_wanted: int = 0
    can_finish: bool = False
    coverage: float = 0.0
    outlines: list[Shape] = field(default_factory=list)  # of the poses taken, in the visible view
    verdict: Grade | None = None
    in_use: bool = False
    summary: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class BoardLook:
    """The frames that were searched, and the board's points in them."""

    jpegs: dict[str, bytes] = field(default_factory=dict)
    points: dict[str, Shape] = field(default_factory=dict)
    taken: bool = False
    problem: str | None = None


class LiveCalibrator:
    def __init__(self, rig: Rig, viewer: LiveViewer, out: Path) -> None:
        self.state = CalibratorState()
        self.problem: str | None = None  # why the saved calibration is not in use
        self._rig, self._viewer, self._out = rig, viewer, out
        self._live: LiveCalibration | None = None
        self._next_pose: Callable[[], None] = lambda: None
        self._turn = threading.RLock()
        self._solver = ThreadPoolExecutor(1, thread_name_prefix="calibrate")

    def use_saved(self) -> None:
        """One that no longer fits is only reported, since this is where it gets replaced."""
        try:
            if self._out.exists():
                self._use(load_calibration(self._out))
        except HeatlightError as error:
            self.problem = f"The saved calibration is not in use. {error}"

    def start(self, board: Board, *, distance_m: float | None = None) -> None:
        with self._turn:
            if self.state.stage in ("collecting", "solving"):
                raise UsageError("A calibration is under way. Finish or cancel it first.")
            if self._rig.info("visible").backend == "replay":
                raise UsageError(
                    "Nobody can hold a board up to a replay rig. "
                    "Calibrate from its files with `heatlight calibrate --rig`."
                )
            check_destination(self._out)
            has_scale = board.square_mm or distance_m == math.inf
            self._live = LiveCalibration(board, distance_m=distance_m if has_scale else None)
            self.state = CalibratorState(stage="collecting", message="Looking for the board.")
            self._next_pose = simulated_helper(self._rig, board)
            self._next_pose()

    def look(self) -> BoardLook:
        """Search the next frames, keep them if the pose is still and new, and solve when done."""
        with self._turn:
            if self._live is None:
                return BoardLook()
            try:
                earlier = self._viewer.frame()
                time.sleep(1.4 * STILL_FOR_S)
                frame = self._viewer.frame(after=earlier.number)
                self._next_pose()
                step = self._live.offer(frame.pair, earlier=earlier.pair)
            except HeatlightError as error:
                return BoardLook(problem=str(error))
            visible_px = frame.pair.visible_camera.size_px
            self.state = CalibratorState(
                stage="collecting",
                message=step.message,
                pairs_taken=step.pairs_taken,
                pairs_wanted=step.pairs_wanted,
                can_finish=step.pairs_taken >= LEAST_PAIRS,
                coverage=step.coverage,
                outlines=[_shape(outline, visible_px) for outline in step.outlines_xy],
            )
            if step.done:
                self.finish()
            return BoardLook(
                jpegs={"visible": frame.jpeg("visible"), "thermal": frame.jpeg("thermal")},
                points={
                    "visible": _shape(step.visible_xy, visible_px),
                    "thermal": _shape(step.thermal_xy, frame.pair.thermal_camera.size_px),
                },
                taken=step.taken,
            )

    def finish(self) -> None:
        """Start to solve with the poses so far. Too few are refused, and the collecting goes on."""
        with self._turn:
            if live := self._live:
                live.survey()
                self._stop(replace(self.state, stage="solving", message="Fitting the poses."))
                self._solver.submit(self._solve, live)

    def cancel(self) -> None:
        with self._turn:
            if self._live:
                self._stop(CalibratorState())

    def close(self) -> None:
        """Wait for a fit that is under way, so that it is saved."""
        self._solver.shutdown()

    def _stop(self, state: CalibratorState) -> None:
        self._live, self.state = None, state
        self._rig.person().prompt("show_scene")

    def _use(self, calibration: Calibration) -> bool:
        """Unless it is poor, and the one in use is not."""
        present = self._rig.calibration
        if present and _is_poor(calibration) and not _is_poor(present):
            return False
        self._rig.calibration, self.problem = calibration, None
        return True

    def _solve(self, live: LiveCalibration) -> None:
        try:
            outcome = live.finish(self._out)
            made = outcome.calibration
            in_use = (outcome.in_force or not self._rig.calibration) and self._use(made)
        except Exception as error:  # even a bug must show, and free the calibrator
            message = str(error) if isinstance(error, HeatlightError) else repr(error)
            self.state = replace(self.state, stage="failed", message=message)
            return
        self.state = replace(
            self.state,
            stage="done",
            message="The next shot uses it." if in_use else "The earlier one stays in use.",
            verdict=made.quality.verdict if made.quality else None,
            in_use=in_use,
            summary=tuple(outcome.summary),
        )


def _is_poor(calibration: Calibration) -> bool:
    return calibration.quality is not None and calibration.quality.verdict == "poor"


def _shape(points_xy: Points | None, size_px: Size) -> Shape:
    return [] if points_xy is None else np.round((points_xy + 0.5) / size_px, 4).tolist()
