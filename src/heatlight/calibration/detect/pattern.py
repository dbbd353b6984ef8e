"""Placing the board on a lattice, and checking that its points are corners or dots.

A lattice may stop short at a faint corner, or run on past the board's edge and into its
reflection. So the board is placed by the contrast that the image shows at every node.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from heatlight.calibration.detect.lattice import RING, Lattice
from heatlight.calibration.detect.planes import blurred, sample
from heatlight.calibration.detect.subpixel import Cancelled, refine_points
from heatlight.calibration.mapping import Indices, inside
from heatlight.model.arrays import FloatImage, Mask, Points, size_of
from heatlight.model.board import MAX_POINTS_A_SIDE, MIN_POINTS_A_SIDE, Board

_LEAST_STEP_PX = 2.5  # a finer board is aliased, and its points are not where they seem
_LEAST_NAMED_POINTS = 12  # a smaller pattern is found in any street
_BORDER = 1.25 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
_DIMMER = 0.25  # in clarity
_MARGIN = 2  # nodes looked at beyond the lattice
_PRESENT = 0.3  # of the contrast nearby: a node with less is not one of the board's
_LEAST_EVENNESS = 0.25  # the weakest of a node's four edges, against their mean
_MOST_FAINT = 0.12  # of a board's points: glare, a finger
_CONTINUES = 0.75  # a line outside the board with this much of its contrast is more board
_QUADRANTS = np.array([(1, 1), (-1, -1), (1, -1), (-1, 1)])
_CORNER_PROBES = np.concatenate([_QUADRANTS * reach for reach in (0.2, 0.3, 0.4)])
# The centre, then opposite pairs that miss the narrow gaps between large dots.
_DOT_PROBES = np.vstack([(0, 0), _QUADRANTS * (0.5, 0.25), _QUADRANTS * (0.25, 0.5)])
_MATRICES = np.reshape(list(product((1, 0, -1), repeat=4)), (-1, 2, 2))
_BASES = _MATRICES[np.isclose(abs(np.linalg.det(_MATRICES)), 1)]
_RINGS = np.linspace(0.05, 0.55, 6)[:, None, None] * RING  # in steps from one dot to the next
_LEAST_ROUNDNESS = 0.85  # the share of the typical dot's variation that depends on radius alone
_LEAST_CORRELATION = 0.7  # a correlation with the typical dot
_LEAST_ALIKE = 0.65  # of each row and column; glare or a finger may hide the rest
_MOST_BIAS = 0.5  # of a corner's level: 0 is midway between the squares', and 1 is one of them


def lattice_nodes(board: Board) -> Indices:
    """The board's points in steps between nearest neighbours."""
    x, y = np.rint(board.points()[:, :2] / board.pitch).astype(np.intp).T
    staggered = board.pattern == "staggered"
    return np.column_stack([(x + y) // 2, (y - x) // 2] if staggered else [x, y])


class Pattern:
    """How clearly each node of a lattice, and of a margin around it, shows a corner or a dot."""

    def __init__(
        self, lattice: Lattice, planes: list[FloatImage], corners: bool, is_cancelled: Cancelled
    ) -> None:
        self._lattice, self._corners, self._is_cancelled = lattice, corners, is_cancelled
        self._origin = lattice.nodes.min(axis=0) - _MARGIN
        shape = (np.ptp(lattice.nodes, axis=0) + 2 * _MARGIN + 1).astype(int)
        nodes = np.indices(shape).reshape(2, -1).T + self._origin
        members = np.ravel_multi_index((lattice.nodes - self._origin).astype(int).T, shape)
        places = lattice.around(nodes, _CORNER_PROBES if corners else _DOT_PROBES)

        # Every plane is tried, since one in which a palette folds over shows false corners.
        steps = np.array([self._steps(plane, nodes, places) for plane in planes])
        steps *= np.sign(steps[:, members].sum(axis=(1, 2), keepdims=True))
        evenness = steps.min(axis=2) / (np.abs(steps).mean(axis=2) + 1e-30)
        clarities = evenness[:, members].mean(axis=1)  # 1 for a perfect pattern
        best, *_ = order = np.argsort(-clarities, kind="stable")
        self.clarity = float(clarities[best])
        self._planes = [planes[i] for i in order if clarities[i] >= self.clarity - _DIMMER]

        is_inside = inside(places.mean(axis=1), size_of(planes[0]))
        contrast = steps[best].min(axis=1) * (is_inside & (evenness[best] >= _LEAST_EVENNESS))
        self._contrast, self._typical = contrast.reshape(shape), float(np.median(contrast[members]))
        nearby = sliding_window_view(np.pad(self._contrast, 1), (3, 3)).reshape(*shape, 9)
        # The third best, since a node just off the board's edge has three of the board's beside it.
        usual = np.sort(nearby, axis=2)[..., -3]
        self._present = self._contrast > np.maximum(_PRESENT * usual, 0.1 * self._typical)
        counts = (self._present.sum(axis=axis) for axis in (0, 1))
        # The rows and columns that are really there, the smaller count first.
        self.extent = sorted(int((count > 0.6 * count.max()).sum()) for count in counts)

    def measure(self, board: Board) -> tuple[Lattice, float] | None:
        """The board's subpixel points and its contrast, if it is here."""
        if (nodes := self._place(board)) is None:
            return None
        xy = self._lattice.predict(nodes + self._origin)[0]
        grid = replace(self._lattice, nodes=lattice_nodes(board).astype(float), xy=xy)
        if grid.spacing_px() < _LEAST_STEP_PX:
            return None
        points = refine_points(self._planes, grid, self._corners, self._is_cancelled)
        if points is None or not inside(points, size_of(self._planes[0])).all():
            return None
        grid, contrast = replace(grid, xy=points), float(np.median(self._contrast[tuple(nodes.T)]))
        return (
            (grid, contrast) if self._corners or _shows_dots(self._planes[0], grid, board) else None
        )

    def whole_board(self, given: Board) -> Board | None:
        """The board that this is, if all of it is in view, with the border that shows its end."""
        if not MIN_POINTS_A_SIDE <= self.extent[0] <= self.extent[1] <= MAX_POINTS_A_SIDE:
            return None
        rows, columns = self.extent if given.columns >= given.rows else self.extent[::-1]
        board = replace(given, columns=columns, rows=rows)
        if board.count < _LEAST_NAMED_POINTS or not (found := self.measure(board)):
            return None
        grid, plane = found[0], self._planes[0]
        if self._corners and not _shows_squares(plane, grid):
            return None
        return board if inside(grid.around(grid.nodes, _BORDER), size_of(plane)).all() else None

    def _steps(self, plane: FloatImage, nodes: Points, places: Points) -> FloatImage:
        """(N, 4): the step in level across each of a corner's edges, or of a dot's sides."""
        view, step_px = self._lattice.crop(plane, 12)
        detail = blurred(view.pixels, 0.07 * step_px) - blurred(view.pixels, 0.6 * step_px)
        values = sample(detail, view.from_source(places))
        if not self._corners:
            return values[:, :1] - values[:, 1:].reshape(-1, 4, 2).mean(axis=2)
        quadrants = values.reshape(-1, 3, 4).mean(axis=1)
        quadrants *= np.where(nodes.sum(axis=1) % 2, -1, 1)[:, None]
        return (quadrants[:, :2, None] - quadrants[:, None, 2:]).reshape(-1, 4)

    def _place(self, board: Board) -> Indices | None:
        """The board's nodes, if all of it is here and the pattern ends where it does."""
        wanted = lattice_nodes(board)
        value = self._present + np.minimum(self._contrast / (self._typical + 1e-30), 2)
        best, nodes = 0.0, None
        for basis in _BASES:
            if self._corners and np.abs(basis).sum() > 2:
                continue
            shape = wanted @ basis
            shape -= shape.min(axis=0)
            size = shape.max(axis=0) + 1
            if (size > value.shape).any():
                continue
            totals = sliding_window_view(value, size)[:, :, shape[:, 0], shape[:, 1]].sum(axis=2)
            if totals.max() > best + 1e-6:
                best, nodes = totals.max(), shape + np.unravel_index(totals.argmax(), totals.shape)
        is_whole = nodes is not None and self._is_whole(nodes.reshape(board.rows, board.columns, 2))
        return nodes if is_whole else None

    def _is_whole(self, grid: Indices) -> bool:
        present = self._present[grid[..., 0], grid[..., 1]]
        if present.mean() < 1 - _MOST_FAINT or _worst_line(present) <= 0.5:
            return False
        padded = np.pad(self._contrast, 2)
        sides = (grid, grid[::-1], grid.swapaxes(0, 1), grid.swapaxes(0, 1)[::-1])
        beyond = [lines[1] + lines[0] - lines[2] for lines in sides]  # also for staggered rows
        edge, outside = (
            np.array([np.median(padded[tuple(line.T + 2)]) for line in lines])
            for lines in ([side[0] for side in sides], beyond)
        )
        # The gaps between large dots look like dots too, and fade out alike on every side.
        return bool((outside <= _CONTINUES * (edge if self._corners else edge.min())).all())


def _shows_dots(plane: FloatImage, grid: Lattice, board: Board) -> bool:
    """Whether the points are round and alike. Contrast alone also passes gaps and clutter."""
    offsets = _RINGS.reshape(-1, 2)
    view, step_px = grid.crop(plane, 24)
    smooth = blurred(view.pixels, 0.06 * step_px)
    patches = sample(smooth, view.from_source(grid.around(grid.nodes, offsets))).astype(float)
    slope = np.column_stack([offsets, np.ones(len(offsets))])  # of uneven light or heat
    patches -= patches @ slope @ np.linalg.pinv(slope)
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-30
    typical = np.median(patches, axis=0)
    by_radius = typical.reshape(_RINGS.shape[:2]).mean(axis=1)
    alike = patches @ typical > _LEAST_CORRELATION * np.linalg.norm(typical)
    is_round = bool(by_radius.var() > _LEAST_ROUNDNESS * typical.var())
    return is_round and _worst_line(alike.reshape(board.rows, board.columns)) >= _LEAST_ALIKE


def _shows_squares(plane: FloatImage, grid: Lattice) -> bool:
    """Staggered dots lie as a chessboard's dark squares do, but do not meet at their corners."""
    offsets = np.array([(0, 0), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5)])
    corner, *squares = sample(plane, grid.around(grid.nodes, offsets)).T
    one, other = (squares[0] + squares[1]) / 2, (squares[2] + squares[3]) / 2
    bias, contrast = np.median(np.abs([2 * corner - one - other, one - other]), axis=1)
    return bool(bias < _MOST_BIAS * contrast)


def _worst_line(passed: Mask) -> float:
    """The least share of any row or column that passed."""
    return float(min(passed.mean(axis=0).min(), passed.mean(axis=1).min()))
