"""Calibrating a rig, or checking its calibration, while someone holds up a board."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from heatlight.calibration.detect.finder import QUICK_SEARCH_PX, movement, never
from heatlight.calibration.detect.subpixel import Cancelled
from heatlight.calibration.files import load_calibration, replace_calibration, unused_name
from heatlight.calibration.fit.bundle import FIT_FAILURES, Bundle
from heatlight.calibration.fit.solve import LEAST_PAIRS, check_board_distance
from heatlight.calibration.fit.verdict import Coverage
from heatlight.calibration.fit.views import SeenPair, Views, outer_points, pose_gaps, settle_order
from heatlight.calibration.summary import CalibrationCheck, board_for, check_calibration
from heatlight.calibration.survey import board_in_view, look_at, mistake, views_of
from heatlight.errors import CalibrationError, CameraLostError, CameraTimeoutError
from heatlight.imaging.develop import develop_visible
from heatlight.model.arrays import Pixels, Points
from heatlight.model.board import Board
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Take
from heatlight.rigs.pairing import LivePair
from heatlight.rigs.rig import Rig, open_rig
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.rig_file import load_rig
from heatlight.workflows.calibrating import calibrate
from heatlight.workflows.calibrating.calibrate import CalibrationOutcome

Guide = Callable[[str], None]
STILL_FOR_S = 0.1
PATIENCE_S = 120.0  # with no new pose for this long, work with what there is
_ENOUGH_PAIRS, _PAIRS_TO_CHECK = 12, 4
_MOST_PAIRS = 20  # stop here even if some poses are still missing
_STILL, _NEW_POSE = 0.04, 0.5  # in steps from one board point to the next
_FRAMES_FOR_A_HINT = 3
_FRAME_WAIT_S = 5.0


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class PoseReport:
    """What one pair of frames showed, and how far the calibration has come."""

    visible_xy: Points | None  # the board's points in the frames just given
    thermal_xy: Points | None
    taken: bool  # these frames were kept
    message: str  # what the person holding the board should do now; it names no option
    other_board: Board | None  # a whole board that is in view in place of the given one
    pairs_taken: int
    pairs_wanted: int
    coverage: float  # of the shared view; 0 until a few pairs are in
    outlines_xy: tuple[Points, ...]  # the four outer visible points of each pair taken

    @property
    def done(self) -> bool:
        return self.pairs_taken >= self.pairs_wanted


class LiveCalibration:
    """Give `offer` pair after pair until its answer is `done`, then call `finish`.

    It keeps a pair when the board is still and its pose is new. Without a number of `pairs`, it
    asks for more while poses are missing.
    """

    def __init__(
        self, board: Board, distance_m: float | None = None, pairs: int | None = None
    ) -> None:
        check_board_distance(board, distance_m)
        self._board, self._distance_m, self._pairs = board, distance_m, pairs
        self._taken: list[SeenPair] = []
        self._outlines_xy: tuple[Points, ...] = ()
        self._missed: list[SeenPair] = []
        self._other: Board | None = None
        self._coverage: Coverage | None = None

    @property
    def pairs_taken(self) -> int:
        return len(self._taken)

    def offer(
        self, pair: LivePair, *, earlier: LivePair, is_cancelled: Cancelled = never
    ) -> PoseReport:
        """`earlier` shows whether the board is still. A cancelled offer finds and keeps nothing."""
        # The raw frames are kept, since they take less memory.
        source = f"view-{len(self._taken) + 1:02}", partial(_pixels, pair)
        seen, taken = look_at(source, self._board, QUICK_SEARCH_PX, is_cancelled), False
        self._watch_for_another_board(seen, is_cancelled)
        if not seen.board:
            message = self._why_not_seen(seen)
        elif not self._is_new(seen.board, seen.visible.grids[0]):
            message = self._next_pose()
        elif is_cancelled() or not _is_still(seen, pair, earlier):
            message = "Hold the board still."
        else:
            self._take(seen, seen.board)
            taken, message = True, self._next_pose()
        lacking = self._coverage is None or bool(self._coverage.advice)
        wanted = min(max(_ENOUGH_PAIRS, len(self._taken) + lacking), _MOST_PAIRS)
        return PoseReport(
            visible_xy=next(iter(seen.visible.grids), None),
            thermal_xy=next(iter(seen.thermal.grids), None),
            taken=taken,
            message=message,
            other_board=self._other,
            pairs_taken=len(self._taken),
            pairs_wanted=self._pairs or wanted,
            coverage=self._coverage.share if self._coverage else 0.0,
            outlines_xy=self._outlines_xy,
        )

    def finish(self, out: Path, progress: Progress = no_progress) -> CalibrationOutcome:
        """Fit what has been taken, and save it with its report."""
        return calibrate.calibrate_views(self.views(LEAST_PAIRS), out, self._distance_m, progress)

    def views(self, least: int) -> Views:
        if len(self._taken) < least:
            advice = "Check the board's size and pattern, and that it is warm."
            advice = mistake(self._other, self._board) if self._other else advice
            raise CalibrationError(
                f"The {self._board} was held still for both cameras in {len(self._taken)} poses, "
                f"and at least {least} are needed. {advice}",
                code="board_not_found",
                other_board=self._other,
            )
        return views_of(self._taken, self._board)

    def collect(self, rig: Rig, progress: Progress, guide: Guide) -> None:
        """Offer an open rig's frames until there are enough."""
        # A simulated person moves the board once a search: a timer would outrun a busy computer.
        hold_board, poses = (
            partial(rig.person().hold_board, square_mm=self._board.square_mm),
            count(),
        )
        hold_board(next(poses))
        said, deadline_s = "", time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline_s:
            try:
                # Two fresh pairs, so that a slow computer needs no stiller board than a fast one.
                earlier = rig.live_pair(timeout_s=_FRAME_WAIT_S)
                time.sleep(1.4 * STILL_FOR_S)
                pair = rig.live_pair(timeout_s=_FRAME_WAIT_S)
            except CameraTimeoutError as error:
                guide(str(error))
                continue
            hold_board(next(poses))
            report = self.offer(pair, earlier=earlier)
            progress("Taking views", report.pairs_taken, report.pairs_wanted)
            if report.done:
                return
            if report.taken:
                deadline_s = time.monotonic() + PATIENCE_S
            if report.message != said:
                guide(said := report.message)

    def _take(self, seen: SeenPair, board: Board) -> None:
        self._taken.append(seen)
        self._outlines_xy += (seen.visible.grids[0][outer_points(board)],)
        if len(self._taken) >= LEAST_PAIRS:
            with suppress(*FIT_FAILURES):  # a quick fit, with any outliers still in
                bundle = Bundle.first_guess(settle_order(self.views(LEAST_PAIRS))[0]).fitted()
                self._coverage = Coverage(bundle, bundle.calibration())

    def _watch_for_another_board(self, seen: SeenPair, is_cancelled: Cancelled) -> None:
        self._missed.append(seen)
        if self._taken or seen.board:
            self._other, self._missed = None, []
        elif len(self._missed) == _FRAMES_FOR_A_HINT:
            self._other = board_in_view(self._missed, self._board, seen.read()[:1], is_cancelled)
            self._missed = []

    def _is_new(self, board: Board, visible_xy: Points) -> bool:
        taken = np.reshape([each.visible.grids[0] for each in self._taken], (-1, *visible_xy.shape))
        return bool((pose_gaps(board, visible_xy, taken) > _NEW_POSE).all())

    def _next_pose(self) -> str:
        advice = self._coverage.advice if self._coverage else ()
        return advice[0] if advice else "Move the board to a new place, and tilt it another way."

    def _why_not_seen(self, seen: SeenPair) -> str:
        if self._other:
            return mistake(self._other, self._board)
        if seen.visible.grids:
            return "The thermal camera cannot see the whole board. Move it inwards, or warm it."
        if seen.thermal.grids:
            return "The colour camera cannot see the whole board. Move it inwards, or out of glare."
        return "Show the whole board to both cameras."


def _no_guide(message: str) -> None:
    """The `Guide` for callers that do not watch."""


def calibrate_rig(
    rig: str | Path | RigConfig,
    board: Board,
    *,
    out: str | Path | None = None,
    distance_m: float | None = None,
    pairs: int | None = None,
    progress: Progress = no_progress,
    guide: Guide = _no_guide,
) -> CalibrationOutcome:
    """Calibrate live, and save to `out` or to the path that the rig file names.

    `distance_m` is as for `calibrate_folders`, and `pairs` is how many poses to take. `guide` is
    told what the person holding the board should do. If the run is cut short, the pairs so far
    are saved under another name.
    """
    config = rig if isinstance(rig, RigConfig) else load_rig(rig)
    path = Path(out or config.calibration or calibrate.DEFAULT_PATH)
    if distance_m is None and (board.square_mm or config.distance_m == math.inf):
        distance_m = config.distance_m
    if config.replay:
        outcome = calibrate.calibrate_files(
            [config.replay.folder], board, path, distance_m, progress
        )
    else:
        live = LiveCalibration(board, distance_m, pairs)
        calibrate.check_destination(path)
        try:
            with open_rig(config, calibrated=False) as opened:
                live.collect(opened, progress, guide)
        except (KeyboardInterrupt, CameraLostError):
            with suppress(CalibrationError):  # as with too few pairs
                so_far = live.finish(unused_name(path, "unfinished"))
                guide(f"The {live.pairs_taken} pairs so far are saved as {so_far.path}.")
            raise
        outcome = live.finish(path, progress)
    # The default file is every rig's, so this rig needs a copy under its own name.
    kept = None if out or config.calibration or not outcome.in_force else config.kept_calibration
    if kept and replace_calibration(outcome.calibration, kept)[0] == kept:
        guide(f"Shots from this rig now use its copy, {kept}. Delete that to undo it.")
    return outcome


def check_rig(
    path: Path,
    rig: RigConfig,
    board: Board | None,
    pairs: int | None,
    progress: Progress,
    guide: Guide,
) -> CalibrationCheck:
    """Measure a saved calibration on a few new poses."""
    if rig.replay:
        return calibrate.check_files(path, [rig.replay.folder], board, progress)
    calibration = load_calibration(path)
    live = LiveCalibration(board_for(calibration, board), pairs=pairs or _PAIRS_TO_CHECK)
    with open_rig(rig, calibration=path) as opened:
        live.collect(opened, progress, guide)
    return check_calibration(calibration, live.views(1))


def _is_still(seen: SeenPair, pair: LivePair, earlier: LivePair) -> bool:
    apart_s = (pair.visible.host_time_ns - earlier.visible.host_time_ns) / 1e9
    return apart_s >= STILL_FOR_S and all(
        shown.board and movement(image, shown.board, shown.grids[0]) < _STILL
        for image, shown in zip(_pixels(earlier), (seen.visible, seen.thermal), strict=True)
    )


def _pixels(pair: LivePair) -> tuple[Pixels, Pixels]:
    visible, _ = develop_visible([Take(pair.visible.pixels_dn)], pair.visible_camera)
    return visible, pair.thermal.pixels_dn
