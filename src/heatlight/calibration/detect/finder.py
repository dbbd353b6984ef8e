"""The search for a board, from coarse scales to fine ones and through each colour plane."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
from scipy.spatial import KDTree

from heatlight.calibration.detect.lattice import Features, Lattice
from heatlight.calibration.detect.pattern import Pattern, lattice_nodes
from heatlight.calibration.detect.planes import Resized, planes_of
from heatlight.calibration.detect.subpixel import Cancelled
from heatlight.model.arrays import FloatImage, Pixels, Points, size_of
from heatlight.model.board import Board

QUICK_SEARCH_PX, FULL_SEARCH_PX = 960, 1920
_LEAST_SIDE_PX = 16
_WORKING_SIDE_PX = 2600
_SEARCH_SIDES_PX = (42, 60, 85, 120, 170, 240, 340, 480, 680, 960, 1360, 1920)
_MOST_ENLARGEMENT = 2.9
_LARGE_NODES = 500
_MOST_LARGE_LATTICES = 6  # in one search, since each takes about a second
_PATTERNS_TRIED = 4
_MUCH = 0.4  # of a board's points
_BLOB_SIDE_PX, _LEAST_BLOB_AREA_PX = 400, 100
_GRIDS = {"circles": cv2.CALIB_CB_SYMMETRIC_GRID, "staggered": cv2.CALIB_CB_ASYMMETRIC_GRID}


def never() -> bool:
    """The `Cancelled` of a search that nobody stops."""
    return False


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    """What one picture shows."""

    # The wanted board's points, the clearest first; another grid is often a reflection. Each is in
    # the order of `Board.points`, from whichever end: one picture cannot tell.
    grids: tuple[Points, ...] = ()
    board: Board | None = None  # their layout; with no grids, a whole board of another size
    shows_part: bool = False  # with neither: much of some board


def find_board(
    image: Pixels,
    board: Board,
    finest_side_px: int = FULL_SEARCH_PX,
    is_cancelled: Cancelled = never,
) -> Detection:
    """Look for the board in a grey or RGB picture of any type, range and polarity.

    `finest_side_px` bounds the search, and so the time spent where there is no board. A search
    that is cancelled finds nothing.
    """
    if min(image.shape[:2]) < _LEAST_SIDE_PX:
        return Detection()
    working, planes = _working_planes(image)
    lattices: list[Lattice] = []
    large_left = _MOST_LARGE_LATTICES
    for level in _levels(planes, board, finest_side_px):
        patterns = []
        for lattice in level:
            if is_cancelled() or not large_left:
                break
            large_left -= len(lattice.nodes) > _LARGE_NODES
            lattices.append(lattice)
            if len(lattice.nodes) >= _MUCH * board.count:
                patterns.append(Pattern(lattice, planes, board.has_corners, is_cancelled))
        for layout in _layouts(board):
            found = [place for pattern in patterns if (place := pattern.measure(layout))]
            if is_cancelled():
                return Detection()
            if found:
                found.sort(key=lambda place: -place[1])
                return Detection(tuple(working.to_source(g.xy).round(4) for g, _ in found), layout)
    return _what_else(lattices, planes, board, is_cancelled)


def movement(image: Pixels, board: Board, points_xy: Points) -> float:
    """How far the board in this picture is from these points, in steps; infinite if not near."""
    working, planes = _working_planes(image)
    grid = Lattice(lattice_nodes(board).astype(float), working.from_source(points_xy))
    if not (found := Pattern(grid, planes, board.has_corners, never).measure(board)):
        return math.inf
    nearest = KDTree(grid.xy).query(found[0].xy)[0]
    return float(np.quantile(nearest, 0.9)) / grid.spacing_px()


def _what_else(
    lattices: list[Lattice], planes: list[FloatImage], board: Board, is_cancelled: Cancelled
) -> Detection:
    """What the largest pattern is, in a picture that does not show the board."""
    if not lattices:
        return Detection()
    largest = sorted(lattices, key=lambda lattice: -len(lattice.nodes))[:_PATTERNS_TRIED]
    patterns = (Pattern(lattice, planes, board.has_corners, is_cancelled) for lattice in largest)
    pattern = max(patterns, key=lambda each: math.prod(each.extent) * each.clarity)
    other = None if board.pattern == "staggered" else pattern.whole_board(board)
    if other and other != board:
        return Detection(board=other)
    return Detection(shows_part=math.prod(pattern.extent) >= _MUCH * board.count)


def _layouts(board: Board) -> list[Board]:
    """The boards that a user may mean: a staggered grid is often called just a circle grid."""
    if board.has_corners:
        return [board]
    staggered = replace(board, pattern="staggered")
    turned = replace(staggered, columns=board.rows, rows=board.columns)
    return list(dict.fromkeys([board, staggered, turned]))


def _working_planes(image: Pixels) -> tuple[Resized, list[FloatImage]]:
    working = Resized(np.asarray(image, np.float32), min(1, _WORKING_SIDE_PX / max(image.shape)))
    return working, planes_of(working.pixels)


def _levels(planes: list[FloatImage], board: Board, finest_px: int) -> Iterator[Iterator[Lattice]]:
    """The lattices at each scale of each plane, the coarsest first."""
    if not board.has_corners:
        yield _large_dots(planes[0], board)
    longest = max(planes[0].shape)
    for side, plane in product(_SEARCH_SIDES_PX, planes):
        if side <= min(finest_px, _MOST_ENLARGEMENT * longest):
            level = Resized(plane, side / longest)
            found = Features(level.pixels, corners=board.has_corners).lattices(
                3 * board.count + 100
            )
            yield (Lattice(each.nodes, level.to_source(each.xy)) for each in found)


def _large_dots(plane: FloatImage, board: Board) -> Iterator[Lattice]:
    """A close board's dots differ too much in size and spacing for features of one scale."""
    small, centre_xy = (
        Resized(plane, _BLOB_SIDE_PX / max(plane.shape)),
        np.divide(size_of(plane), 2),
    )
    image = (np.sqrt(small.pixels.clip(0, 1)) * 255).astype(np.uint8)
    blobs, settings = cv2.SimpleBlobDetector_Params(), cv2.CirclesGridFinderParameters()
    blobs.minThreshold, blobs.maxThreshold, blobs.minConvexity = 10, 250, 0.9
    blobs.filterByCircularity, blobs.minCircularity, blobs.minRepeatability = True, 0.7, 3
    blobs.minArea, blobs.maxArea = _LEAST_BLOB_AREA_PX, image.size / board.count
    for each in (image, 255 - image):
        dots = sorted(cv2.SimpleBlobDetector_create(blobs).detect(each), key=lambda dot: -dot.size)
        # The largest are tried alone first, since clutter misleads the clustering.
        counts = sorted({board.count, len(dots)}) if len(dots) >= board.count else []
        for count, layout in product(counts, _layouts(board)):
            points = np.array([[dot.pt] for dot in dots[:count]], np.float32)
            size, flags = (
                (layout.columns, layout.rows),
                _GRIDS[layout.pattern] | cv2.CALIB_CB_CLUSTERING,
            )
            with suppress(cv2.error):  # raised for some clutter
                is_found, xy = cv2.findCirclesGrid(points, size, flags, None, settings)
                if is_found:
                    nodes = lattice_nodes(layout).astype(float)
                    yield Lattice(nodes, small.to_source(xy.reshape(-1, 2))).with_lens(centre_xy)
