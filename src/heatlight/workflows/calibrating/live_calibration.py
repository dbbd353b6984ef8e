"""Live calibration, one pair of frames at a time, for the command line and the web page."""

from pathlib import Path

from heatlight.calibration.detect.finder import Cancelled, never
from heatlight.calibration.fit.solve import check_board_distance
from heatlight.calibration.pose_selection import PoseReport, PoseSelector, TimedPair
from heatlight.imaging.develop import develop_visible
from heatlight.model.arrays import Pixels
from heatlight.model.board import Board
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Take
from heatlight.rigs.streams.live import LivePair
from heatlight.workflows.calibrating.calibrate import CalibrationOutcome, calibrate_survey


class LiveCalibration:
    """Give `offer` pair after pair until its answer is `done`, then call `finish`."""

    def __init__(
        self, board: Board, *, distance_m: float | None = None, pairs: int | None = None
    ) -> None:
        check_board_distance(board, distance_m)
        self.poses, self._distance_m = PoseSelector(board, pairs), distance_m

    @property
    def pairs_taken(self) -> int:
        return len(self.poses.sources)

    def offer(
        self, pair: LivePair, *, earlier: LivePair | None = None, is_cancelled: Cancelled = never
    ) -> PoseReport:
        """Once `is_cancelled()` is true it returns soon, with nothing found and nothing kept."""
        return self.poses.offer(_timed(pair), _timed(earlier) if earlier else None, is_cancelled)

    def finish(self, out: Path, progress: Progress = no_progress) -> CalibrationOutcome:
        """Fit what has been taken, and save it with its report."""
        survey, sources = self.poses.survey(), self.poses.sources
        return calibrate_survey(survey, sources, out, self._distance_m, progress)


def _timed(pair: LivePair) -> TimedPair:
    def read() -> tuple[Pixels, Pixels]:
        visible, _ = develop_visible([Take(pair.visible.pixels_dn)], pair.visible_camera)
        return visible, pair.thermal.pixels_dn

    return TimedPair(pair.visible.host_time_ns / 1e9, read)
