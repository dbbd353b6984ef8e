"""Live calibration, one pair of frames at a time, for the command line and the web page."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from heatlight.calibration.detect.finder import Sighting, find_board, movement
from heatlight.calibration.fit.coverage import Coverage, coverage_so_far
from heatlight.calibration.fit.poses import pose_gaps
from heatlight.calibration.fit.solve import LEAST_PAIRS, check_board_distance
from heatlight.calibration.survey import PairSource, SeenPair, Survey, circle_layouts, size_hint
from heatlight.errors import CalibrationError
from heatlight.imaging.develop import develop_visible
from heatlight.model.arrays import Pixels, Points, size_of
from heatlight.model.board import Board
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Take
from heatlight.rigs.streams.live import LivePair
from heatlight.workflows.calibrating.calibrate import CalibrationOutcome, calibrate_survey

STILL_FOR_S = 0.1
_ENOUGH_PAIRS = 12
_MOST_PAIRS = 20  # stop here even if some poses are still missing
_STILL = 0.04  # movements are in steps from one board point to the next
_NEW_POSE = 0.5
_LIVE_SEARCH_PX = 960
_SIGHTINGS_FOR_A_HINT = 6


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LiveStep:
    visible_xy: Points | None  # the board's points in the frames just given
    thermal_xy: Points | None
    taken: bool  # these frames were kept
    message: str  # what the person holding the board should do now
    pairs_taken: int
    pairs_wanted: int
    coverage: float  # of the shared view; 0 until a few pairs are in
    outlines_xy: tuple[Points, ...]  # the four outer visible points of each pair taken

    @property
    def done(self) -> bool:
        return self.pairs_taken >= self.pairs_wanted


class LiveCalibration:
    """Give `offer` pair after pair until a step is `done`, then call `finish`.

    It keeps a pair when the board is still and its pose is new. Without `pairs`, it asks for more
    while poses are missing.
    """

    def __init__(
        self, board: Board, *, distance_m: float | None = None, pairs: int | None = None
    ) -> None:
        check_board_distance(board, distance_m)
        self._layouts, self._distance_m, self._pairs = (
            deque(circle_layouts(board)),
            distance_m,
            pairs,
        )
        self._seen: list[SeenPair] = []
        self._sources: list[PairSource] = []
        self._coverage: Coverage | None = None
        self._previous: LivePair | None = None
        self._recent: deque[Sighting] = deque(maxlen=_SIGHTINGS_FOR_A_HINT)

    @property
    def pairs_taken(self) -> int:
        return len(self._seen)

    def offer(self, pair: LivePair, *, earlier: LivePair | None = None) -> LiveStep:
        """`earlier` is the pair to judge stillness against; by default, one offered before."""
        earlier = earlier or self._previous
        if earlier is None or _seconds_between(earlier, pair) >= STILL_FOR_S:
            self._previous = pair
        board, pixels = self._layouts[0], _pixels(pair)
        visible, thermal = (find_board(p, board, finest_side_px=_LIVE_SEARCH_PX) for p in pixels)
        self._recent.extend((visible, thermal))
        sizes_px = size_of(pixels[0]), size_of(pixels[1])
        seen = SeenPair(f"view-{self.pairs_taken + 1:02}", sizes_px, visible, thermal)
        taken = False
        if not seen.is_whole:
            message = self._why_not_seen(seen)
            if not (self._seen or visible.grids or thermal.grids):
                self._layouts.rotate(-1)
        elif not self._is_new(visible.grids[0]):
            message = self._next_pose()
        elif not (earlier and self._is_still(seen, pair, earlier)):
            message = "Hold the board still."
        else:
            self._keep(seen, pair)
            taken, message = True, self._next_pose()
        outer = [0, board.columns - 1, -1, -board.columns]
        return LiveStep(
            visible_xy=next(iter(visible.grids), None),
            thermal_xy=next(iter(thermal.grids), None),
            taken=taken,
            message=message,
            pairs_taken=self.pairs_taken,
            pairs_wanted=self._wanted(),
            coverage=self._coverage.share if self._coverage else 0.0,
            outlines_xy=tuple(each.visible.grids[0][outer] for each in self._seen),
        )

    def survey(self, least: int = LEAST_PAIRS) -> Survey:
        if self.pairs_taken < least:
            hint = size_hint(self._recent, self._layouts[0])
            raise CalibrationError(
                f"The {self._layouts[0]} was held still for both cameras in {self.pairs_taken} "
                f"poses, and at least {least} are needed. "
                + (hint or "Check --board and --pattern, and that the board is warm.")
            )
        return Survey(self._layouts[0], tuple(self._seen))

    def finish(self, out: Path, progress: Progress = no_progress) -> CalibrationOutcome:
        """Fit what has been taken, and save it with its report."""
        return calibrate_survey(self.survey(), self._sources, out, self._distance_m, progress)

    def _keep(self, seen: SeenPair, pair: LivePair) -> None:
        self._seen.append(seen)
        self._sources.append(PairSource(seen.name, partial(_pixels, pair)))
        if self.pairs_taken >= LEAST_PAIRS:
            self._coverage = coverage_so_far(self.survey().views()) or self._coverage

    def _wanted(self) -> int:
        lacking = self._coverage is None or bool(self._coverage.poses_to_add())
        return self._pairs or min(max(_ENOUGH_PAIRS, self.pairs_taken + lacking), _MOST_PAIRS)

    def _is_new(self, visible_xy: Points) -> bool:
        taken = np.reshape([each.visible.grids[0] for each in self._seen], (-1, *visible_xy.shape))
        return bool((pose_gaps(self._layouts[0], visible_xy, taken) > _NEW_POSE).all())

    def _is_still(self, seen: SeenPair, pair: LivePair, earlier: LivePair) -> bool:
        return _seconds_between(earlier, pair) >= STILL_FOR_S and all(
            movement(image, self._layouts[0], sighting.grids[0]) < _STILL
            for image, sighting in zip(_pixels(earlier), (seen.visible, seen.thermal), strict=True)
        )

    def _next_pose(self) -> str:
        advice = self._coverage.poses_to_add() if self._coverage else ()
        return advice[0] if advice else "Move the board to a new place, and tilt it another way."

    def _why_not_seen(self, seen: SeenPair) -> str:
        settled = len(self._recent) == _SIGHTINGS_FOR_A_HINT and not self._seen
        if settled and (hint := size_hint(self._recent, self._layouts[0])):
            return hint
        if seen.visible.grids:
            return "The thermal camera cannot see the whole board. Move it inwards, or warm it."
        if seen.thermal.grids:
            return "The colour camera cannot see the whole board. Move it inwards, or out of glare."
        return "Show the whole board to both cameras."


def _pixels(pair: LivePair) -> tuple[Pixels, Pixels]:
    visible, _ = develop_visible([Take(pair.visible.pixels_dn)], pair.visible_camera)
    return visible, pair.thermal.pixels_dn


def _seconds_between(earlier: LivePair, later: LivePair) -> float:
    return (later.visible.host_time_ns - earlier.visible.host_time_ns) / 1e9
