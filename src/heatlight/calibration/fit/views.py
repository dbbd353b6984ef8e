"""The board points that a fit works on, and their correspondence between the two cameras.

A board looks the same from either end, from behind and, if square, from the side, so one pair
cannot say which point is which. Across pairs only the true order gives one consistent mapping,
also when a camera is mirrored or turned.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from heatlight.calibration.detect.finder import Detection
from heatlight.calibration.mapping import Indices, rms
from heatlight.errors import CalibrationError
from heatlight.model.arrays import Pixels, Points, Size
from heatlight.model.board import Board
from heatlight.model.calibration import BoardView, Calibration, Grade, RejectedPair

_SAME_POSE = 0.1  # in steps from one board point to the next
_CORE_SHARE = 0.7
_CLEARLY_BETTER = 0.6  # an order wins if its error is at most this share of the next one's
_USUAL = 0.9  # upright is preferred when the errors are this close
_NOISE_FLOOR = 0.05  # in coarser pixels: errors below it tell no order from another
_REFERENCE_PAIRS = 4
# By quarter turns.
_TURNS = (
    "upright",
    "turned a quarter turn anticlockwise",
    "upside down",
    "turned a quarter turn clockwise",
)
_MIRRORS = "mirrored left to right", "mirrored and turned a quarter turn", "mirrored top to bottom"


@dataclass(frozen=True, slots=True, eq=False)
class SeenPair:
    name: str
    read: Callable[[], tuple[Pixels, Pixels]]
    sizes_px: tuple[Size, Size]
    visible: Detection
    thermal: Detection

    @property
    def board(self) -> Board | None:
        """The wanted board's layout, if both pictures show all of it."""
        is_same = self.visible.grids and self.visible.board == self.thermal.board
        return self.visible.board if is_same else None


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Views:
    board: Board
    visible_size_px: Size
    thermal_size_px: Size
    names: tuple[str, ...]
    visible_xy: Points  # (views, points, 2)
    thermal_xy: Points  # the same physical points
    rejected: tuple[RejectedPair, ...] = ()
    pairs: Mapping[str, SeenPair] = field(default_factory=dict)  # by name; none for saved points

    @classmethod
    def of(cls, calibration: Calibration) -> "Views":
        """The points that a calibration keeps."""
        if calibration.board is None or not calibration.views:
            raise CalibrationError(
                "This calibration holds no board points, so it cannot be solved again. "
                "Calibrate from pictures."
            )
        return cls(
            board=calibration.board,
            visible_size_px=calibration.visible_size_px,
            thermal_size_px=calibration.thermal_size_px,
            names=tuple(view.name for view in calibration.views),
            visible_xy=np.array([view.visible_xy for view in calibration.views]),
            thermal_xy=np.array([view.thermal_xy for view in calibration.views]),
            rejected=calibration.rejected,
        )

    def __len__(self) -> int:
        return len(self.names)

    def only(self, chosen: ArrayLike) -> "Views":
        """A copy of the views at these indices, or where this mask is true."""
        indices = np.arange(len(self))[np.asarray(chosen)]
        return replace(
            self,
            names=tuple(self.names[index] for index in indices),
            visible_xy=self.visible_xy[indices],
            thermal_xy=self.thermal_xy[indices],
        )

    def readings(self, index: int, linear: Points) -> Iterator["Views"]:
        """With each way to pair one view's grids, numbered as a known `linear_part` implies."""
        grids = [(self.visible_xy[index], self.thermal_xy[index])]
        if pair := self.pairs.get(self.names[index]):
            grids = list(product(pair.visible.grids, pair.thermal.grids))
        for visible_xy, thermal_xy in grids:
            choices, views = thermal_xy[symmetries(self.board)], self.only(range(len(self)))
            best = (local_map(choices, visible_xy) * linear).sum(axis=(1, 2)).argmax()
            views.visible_xy[index], views.thermal_xy[index] = visible_xy, choices[best]
            yield views

    def records(self) -> tuple[BoardView, ...]:
        rows = zip(self.names, self.visible_xy.tolist(), self.thermal_xy.tolist(), strict=True)
        return tuple(BoardView(name=n, visible_xy=v, thermal_xy=t) for n, v, t in rows)

    def linear_part(self) -> Points:
        """The typical 2x2 map from a step in the thermal image to one in the visible image."""
        return np.median(local_map(self.thermal_xy, self.visible_xy), axis=0)

    def coarser_pixel_px(self) -> float:
        """The unit of all limits: a thermal pixel in visible ones, or 1 where that is smaller."""
        return max(1.0, float(np.sqrt(abs(np.linalg.det(self.linear_part())))))

    def turn(self) -> tuple[bool, float]:
        """Whether the thermal picture is mirrored against the visible one, and then its angle."""
        linear = self.linear_part()
        is_mirrored = bool(np.linalg.det(linear) < 0)
        plain = linear * [-1 if is_mirrored else 1, 1]
        return is_mirrored, float(np.arctan2(plain[1, 0] - plain[0, 1], np.trace(plain)))

    def orientation(self) -> str:
        is_mirrored, angle = self.turn()
        quarters = round(angle / (np.pi / 2))
        return _MIRRORS[abs(quarters)] if is_mirrored else _TURNS[quarters]


def local_map(source_xy: Points, target_xy: Points) -> Points:
    """The least-squares (..., 2, 2) linear maps between (..., N, 2) sets of points."""
    source, target = (xy - xy.mean(axis=-2, keepdims=True) for xy in (source_xy, target_xy))
    return (np.linalg.pinv(source) @ target).swapaxes(-1, -2)


def outer_points(board: Board) -> list[int]:
    return [0, board.columns - 1, -1, -board.columns]


def pose_gaps(board: Board, visible_xy: Points, others_xy: Points) -> Points:
    """How far a board's corners lie from those of each of (M, N, 2) others, in steps."""
    outer = outer_points(board)
    corners = visible_xy[symmetries(board)[:, outer]]
    step_px = np.linalg.norm(visible_xy[1] - visible_xy[0])
    return rms(corners[:, None] - others_xy[:, outer]).min(axis=0) / step_px


def pose_numbers(views: Views) -> Indices:
    """Each view's pose, counted from 0. Several shots of a board that stood still share one."""
    numbers = np.full(len(views), -1)
    for index, points in enumerate(views.visible_xy):
        if numbers[index] < 0:
            same = pose_gaps(views.board, points, views.visible_xy) < _SAME_POSE
            numbers[same & (numbers < 0)] = numbers.max() + 1
    return numbers


def symmetries(board: Board) -> Indices:
    """(S, N) renumberings of the board's points that leave it looking the same."""
    points = np.rint(board.points()[:, :2] / board.pitch).astype(int)
    number = {tuple(point): index for index, point in enumerate(points.tolist())}
    orders = []
    for swap, flip_x, flip_y in product((1, -1), repeat=3):
        moved = points[:, ::swap] * [flip_x, flip_y]
        order = [number.get(tuple(point)) for point in (moved - moved.min(axis=0)).tolist()]
        if None not in order:
            orders.append(order)
    return np.array(orders)


def settle_order(views: Views) -> tuple[Views, Grade]:
    """Renumber each view's thermal points to match its visible ones, and grade the certainty.

    Where another orientation fits about as well, that is fair if upright won, and otherwise poor.
    """
    choices = views.thermal_xy[:, symmetries(views.board)]  # (views, S, N, 2)
    maps = local_map(choices, views.visible_xy[:, None])
    maps /= np.linalg.norm(maps, axis=(2, 3), keepdims=True)
    references = maps[:: max(1, len(views) // _REFERENCE_PAIRS)].reshape(-1, 2, 2)
    nearest = np.einsum("vsij,rij->rvs", maps, references).argmax(axis=2)
    best: dict[str, tuple[float, Views]] = {}
    for picks in np.unique(nearest, axis=0):
        ordered = replace(views, thermal_xy=choices[np.arange(len(views)), picks])
        error = float(
            np.hypot(core_views(ordered)[1].mean(), _NOISE_FLOOR * ordered.coarser_pixel_px())
        )
        name = ordered.orientation()
        if name not in best or error < best[name][0]:
            best[name] = (error, ordered)
    least = min(error for error, _ in best.values())
    close = [name for name, (error, _) in best.items() if _CLEARLY_BETTER * error <= least]
    winner = min(close, key=lambda name: best[name][0] * (_USUAL if name == "upright" else 1))
    error, ordered = best[winner]
    if len(close) == 1:
        return ordered, "good"
    return ordered, "fair" if winner == "upright" and error == least else "poor"


def core_views(views: Views) -> tuple[Indices, Points]:
    """The views that agree best with one another, and their errors in visible pixels.

    The model is an affine map with parallax, fitted by least trimmed squares.
    """
    sizes_px = np.sqrt(
        np.abs(np.linalg.det(local_map(views.board.points()[:, :2], views.visible_xy)))
    )
    nearness = np.repeat(sizes_px[:, None] / sizes_px.mean() - 1, views.board.count, axis=1)
    thermal = (views.thermal_xy - views.thermal_xy.mean(axis=(0, 1))) / max(views.thermal_size_px)
    terms = np.dstack([thermal, np.ones_like(nearness), nearness])
    normal, moment = (terms.swapaxes(1, 2) @ other for other in (terms, views.visible_xy))
    ridge = np.diag([1e-9, 1e-9, 0, 1e-3 * terms.shape[1]])  # one distance shows no parallax
    core_size = max(4, int(np.ceil(_CORE_SHARE * len(views))))

    def trimmed(chosen: Indices) -> tuple[Indices, Points]:
        for _ in range(4):
            fit = np.linalg.solve(normal[chosen].sum(axis=0) + ridge, moment[chosen].sum(axis=0))
            errors = rms(terms @ fit - views.visible_xy)
            chosen = np.sort(np.argsort(errors)[:core_size])
        return chosen, errors[chosen]

    random = np.random.default_rng(0)
    starts = [np.arange(len(views)), *(random.permutation(len(views))[:3] for _ in range(12))]
    return min(map(trimmed, starts), key=lambda core: np.square(core[1]).sum())
