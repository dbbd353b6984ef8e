"""The last test of a pattern: that its points sit on like round dots, or on meeting squares.

Contrast alone also passes the gaps between dots, and clutter beside a narrow border.
"""

import numpy as np

from heatlight.calibration.detect.lattice import Lattice
from heatlight.calibration.detect.planes import CloseUp, blurred, sample
from heatlight.model.arrays import FloatImage
from heatlight.model.board import Board

_RADII = np.linspace(0.05, 0.55, 6)  # in steps from one dot to the next
_ANGLES = np.arange(16) * np.pi / 8
_RINGS = _RADII[:, None, None] * np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_LEAST_ROUNDNESS = 0.85  # the share of the typical dot's variation that depends on radius alone
_LEAST_LIKENESS = 0.7  # a correlation with the typical dot
_LEAST_ALIKE = 0.65  # of each row and column; glare or a finger may hide the rest
_MOST_BIAS = 0.5  # of a corner's level: 0 is midway between the squares', and 1 is one of them


def shows_dots(plane: FloatImage, grid: Lattice, board: Board) -> bool:
    offsets = _RINGS.reshape(-1, 2)
    view = CloseUp(plane, grid.xy, grid.spacing_px(), 24)
    smooth = blurred(view.pixels, 0.06 * view.spacing_px)
    patches = sample(smooth, view.inward(grid.around(grid.nodes, offsets))).astype(float)
    slope = np.column_stack([offsets, np.ones(len(offsets))])  # of uneven light or heat
    patches -= patches @ slope @ np.linalg.pinv(slope)
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-30
    typical = np.median(patches, axis=0)
    by_radius = typical.reshape(_RINGS.shape[:2]).mean(axis=1)
    alike = patches @ typical > _LEAST_LIKENESS * np.linalg.norm(typical)
    lines = alike.reshape(board.rows, board.columns)
    return bool(
        by_radius.var() > _LEAST_ROUNDNESS * typical.var()
        and min(lines.mean(axis=0).min(), lines.mean(axis=1).min()) >= _LEAST_ALIKE
    )


def shows_squares(plane: FloatImage, grid: Lattice) -> bool:
    """Staggered dots lie as a chessboard's dark squares do, but do not meet at their corners."""
    offsets = np.array([(0, 0), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5)])
    corner, *squares = sample(plane, grid.around(grid.nodes, offsets)).T
    one, other = (squares[0] + squares[1]) / 2, (squares[2] + squares[3]) / 2
    return bool(
        np.median(np.abs(2 * corner - one - other)) < _MOST_BIAS * np.median(np.abs(one - other))
    )
