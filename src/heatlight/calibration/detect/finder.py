"""The search for a board, from coarse scales to fine ones and through each colour plane."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from heatlight.calibration.detect.dots import shows_dots
from heatlight.calibration.detect.features import find_features
from heatlight.calibration.detect.lattice import Lattice, find_lattices
from heatlight.calibration.detect.planes import planes_of, rescaled
from heatlight.calibration.detect.subpixel import refine_points
from heatlight.calibration.detect.window import BoardEvidence, Placement, lattice_nodes
from heatlight.calibration.mapping import inside
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Pixels, Points, size_of
from heatlight.model.board import MIN_POINTS_A_SIDE, Board

_LEAST_SIDE_PX = 16
_LEAST_STEP_PX = 2.5  # a finer board is aliased, and its points are not where they seem
_WORKING_SIDE_PX = 2600
_DIMMER = 0.25  # in clarity
_SEARCH_SIDES_PX = (42, 60, 85, 120, 170, 240, 340, 480, 680, 960, 1360, 1920)
_MOST_ENLARGEMENT = 2.9


@dataclass(frozen=True, slots=True, eq=False)
class Sighting:
    """What one picture shows."""

    # Whole boards, the clearest first; another is often a reflection. Each is in the order of
    # `Board.points`, from whichever end: one picture cannot tell.
    grids: tuple[Points, ...] = ()
    pattern_size: tuple[int, int] | None = None  # with no board: the largest pattern seen


@dataclass(frozen=True, slots=True, eq=False)
class _Pattern:
    evidence: BoardEvidence  # from the plane that shows it most clearly
    planes: list[FloatImage]  # those that show it well enough to measure in, the clearest first

    @classmethod
    def at(cls, lattice: Lattice, planes: list[FloatImage], board: Board) -> "_Pattern":
        """Look in every plane, since one that folds a palette over shows false corners."""
        views = [
            (BoardEvidence(p, lattice, corners=board.pattern == "chessboard"), p) for p in planes
        ]
        views.sort(key=lambda view: -view[0].clarity)
        best = views[0][0]
        return cls(best, [plane for view, plane in views if view.clarity >= best.clarity - _DIMMER])

    def measure(self, board: Board) -> Placement | None:
        place = self.evidence.place(board)
        if place is None:
            return None
        grid = Lattice(lattice_nodes(board).astype(float), place.xy)
        if grid.spacing_px() < _LEAST_STEP_PX:
            return None
        corners = board.pattern == "chessboard"
        points = refine_points(self.planes, grid, corners=corners)
        if points is None or not inside(points, size_of(self.planes[0])).all():
            return None
        if not (corners or shows_dots(self.planes[0], Lattice(grid.nodes, points), board)):
            return None
        return Placement(points, place.contrast)


def find_board(image: Pixels, board: Board, *, finest_side_px: int = 1920) -> Sighting:
    """Look for the board in a grey or RGB picture of any type, range and polarity.

    `finest_side_px` bounds the search, and so the time spent where there is no board.
    """
    if min(image.shape[:2]) < _LEAST_SIDE_PX:
        return Sighting()
    planes, scale = _working_planes(image)
    largest = (0, 0)
    for level in _levels(planes, finest_side_px):
        patterns = [_Pattern.at(lattice, planes, board) for lattice in _lattices(*level, board)]
        found = [place for pattern in patterns if (place := pattern.measure(board))]
        if found:
            found.sort(key=lambda place: -place.contrast)
            return Sighting(tuple(np.round((place.xy + 0.5) * scale - 0.5, 4) for place in found))
        largest = max([largest, *(p.evidence.extent() for p in patterns)], key=math.prod)
    return Sighting(pattern_size=largest if min(largest) >= MIN_POINTS_A_SIDE else None)


def movement(image: Pixels, board: Board, points_xy: Points) -> float:
    """How far the board in this picture is from these points, in steps; infinite if not near."""
    planes, scale = _working_planes(image)
    grid = Lattice(lattice_nodes(board).astype(float), (points_xy + 0.5) / scale - 0.5)
    found = _Pattern.at(grid, planes, board).measure(board)
    if found is None:
        return math.inf
    nearest = np.linalg.norm(found.xy[:, None] - grid.xy, axis=2).min(axis=1)
    return float(np.quantile(nearest, 0.9)) / grid.spacing_px()


def _working_planes(image: Pixels) -> tuple[list[FloatImage], Points]:
    working = shrink_to_fit(np.asarray(image, dtype=np.float32), _WORKING_SIDE_PX)
    return planes_of(working), np.divide(size_of(image), size_of(working))


def _levels(planes: list[FloatImage], finest_side_px: int) -> Iterator[tuple[FloatImage, float]]:
    longest = max(planes[0].shape)
    for side in _SEARCH_SIDES_PX:
        if side <= min(finest_side_px, _MOST_ENLARGEMENT * longest):
            for plane in planes:
                yield plane, side / longest


def _lattices(plane: FloatImage, scale: float, board: Board) -> Iterator[Lattice]:
    corners, count = board.pattern == "chessboard", board.columns * board.rows
    level, scales = rescaled(plane, scale)
    features = find_features(level, corners=corners)
    for lattice in find_lattices(features, alternating=corners, most_nodes=3 * count + 100):
        if len(lattice.nodes) >= 0.4 * count:
            yield Lattice(lattice.nodes, (lattice.xy + 0.5) / scales - 0.5)
