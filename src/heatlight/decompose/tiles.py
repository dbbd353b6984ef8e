"""A large scene's layers: each tile's shading is estimated, tied to the rest, blended and refined.

Only coarse shading is blended, so each pixel is refined once, and the layers have no seam.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from heatlight.decompose.default import constants
from heatlight.decompose.default.finish import Unrefined, full_size_layers
from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import (
    Photograph,
    prepare_photograph,
    unmeasured_pixels,
    usable_thermal,
)
from heatlight.decompose.stitching import without_steps
from heatlight.decompose.table import Solution
from heatlight.decompose.tiling import TILE_THERMAL_PX, Tiling, cropped, resized_pair
from heatlight.imaging.colour import grey
from heatlight.model.arrays import Box, FloatImage, Points, Size, scaled_size, size_of, window_of
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress

Estimator = Callable[[AlignedPair, Photograph], Unrefined]

_WORKING_PX = 2 * TILE_THERMAL_PX  # about as much as a method's finest pass sees
_POINTS_ACROSS = 24  # a tile, at which it is compared with others
_LEAST_WEIGHT = 0.002  # of what is empty, or has no confidence
_ANCHOR_WEIGHT = 0.005  # against a tile's: enough to stop a drift over many tiles, and no more
_LARGEST_CELL_PX, _MARGIN_CELLS, _LEAST_MARGIN_PX = 16, 16, 48


class Tile(NamedTuple):
    planes: FloatImage  # (h, w, 5) float16: `Estimate.shading`, confidence, and 1 on photograph
    floor: float  # 0 where there is no photograph


class Ties(NamedTuple):
    """The offsets and shared values that join the tiles into one scene."""

    size_px: Size
    offsets: dict[Box, Points]  # to add to each tile's planes
    floor: float
    cell_px: int  # the blended shading's pixel, in the photograph's

    @property
    def level(self) -> float:
        """The photograph's typical brightness."""
        return self.floor / constants.FLOOR_SHARE

    def around(self, block: Box) -> tuple[Box, tuple[slice, slice]]:
        """What its refinement sees, in step with other blocks' pyramids, and its place there."""
        margin_px = max(_MARGIN_CELLS * self.cell_px, _LEAST_MARGIN_PX)
        x, y = (max(0, start - margin_px) for start in block[:2])
        right, bottom = np.minimum(np.add(block[:2], block[2:]) + margin_px, self.size_px).tolist()
        return (x, y, right - x, bottom - y), window_of((block[0] - x, block[1] - y, *block[2:]))


class _Blended(NamedTuple):
    shading: FloatImage
    floor: FloatImage


def solve_in_tiles(
    pair: AlignedPair, tiling: Tiling, estimator: Estimator, progress: Progress
) -> Solution:
    """For a pair that is in memory."""
    boxes, tiles = [(0, 0, *tiling.size_px), *tiling.tiles()], {}
    for done, box in enumerate(boxes):
        progress("Solving tiles", done, len(boxes))
        tiles[box] = solve_tile(resized_pair(cropped(pair, box), working_size(box)), estimator)
    ties, blocks = tie_tiles(tiling, list(tiles), tiles.__getitem__), tiling.blocks()
    layers = [np.empty_like(like, "f4") for like in (pair.visible, pair.visible, pair.thermal)]
    for done, block in enumerate(blocks):
        progress("Refining", done, len(blocks))
        pieces = finish_block(cropped(pair, ties.around(block)[0]), block, ties, tiles.__getitem__)
        for layer, piece in zip(layers, pieces, strict=True):
            layer[window_of(block)] = piece
    return Solution(layers[0], layers[1], layers[2])


def working_size(box: Box) -> Size:
    """The size to which this part of the picture may be shrunk for `solve_tile`."""
    return scaled_size(box[2:], min(1.0, _WORKING_PX / math.sqrt(box[2] * box[3])))


def solve_tile(pair: AlignedPair, estimator: Estimator) -> Tile:
    photograph = prepare_photograph(pair)
    if not photograph.measured.any():
        return Tile(np.zeros((1, 1, 5), np.float16), 0.0)
    estimate, confidence, _ = estimator(without_steps(pair), photograph)
    masks = usable_thermal(pair) & ~photograph.unmeasured, grey(pair.visible) > 0
    size_px = size_of(estimate.shading[0])
    is_measured, is_pictured = (resized(mask.astype(np.float32), size_px) for mask in masks)
    planes = [*estimate.shading, resized(confidence, size_px) * is_measured, is_pictured]
    return Tile(np.dstack(planes).astype(np.float16), estimate.floor.item())


def tie_tiles(tiling: Tiling, boxes: list[Box], load: Callable[[Box], Tile]) -> Ties:
    """The offsets with which the tiles agree best where they overlap, by least squares.

    `boxes` starts with the whole picture: the coarse pass. Over long distances and across gaps
    the tiles follow it, and the assumption that each has some full light, in equal parts.
    """
    spacing_px = tiling.side_px / _POINTS_ACROSS
    axes = [
        np.arange(0.5, max(1, side / spacing_px)) * min(side, spacing_px) for side in tiling.size_px
    ]
    found, floors, cells_px = [], [], []
    for number, box in enumerate(boxes):
        planes, floor = load(box)
        x, y = ((axes[k] - box[k]) / box[2 + k] for k in (0, 1))
        columns, rows = (np.flatnonzero((at > 0) & (at < 1)) for at in (x, y))
        x, y = x[columns], y[rows, None]
        values = planes[(y * len(planes)).astype(int), (x * planes.shape[1]).astype(int)]
        weights = values[..., 4].astype(float) + _LEAST_WEIGHT
        weights *= _feather(x, y) if number else _ANCHOR_WEIGHT
        points = rows[:, None] * len(axes[0]) + columns
        found.append(np.dstack([np.full_like(points, number), points, weights, values[..., :3]]))
        floors.append(floor)
        cells_px.append(box[2] / planes.shape[1])
    first = int(len(boxes) > 1)  # a lone tile is the coarse pass too
    offsets = _offsets(np.concatenate([each.reshape(-1, 6) for each in found]))[first:]
    offsets -= np.median(offsets, axis=0)  # 0 is full light again, as in the typical tile
    return Ties(
        tiling.size_px,
        dict(zip(boxes[first:], np.pad(offsets, [(0, 0), (0, 1)]), strict=True)),
        float(np.median([floor for floor in floors if floor] or [1.0])),
        min(2 ** math.floor(math.log2(max(min(cells_px), 1))), _LARGEST_CELL_PX),
    )


def _offsets(samples: Points) -> Points:
    """(tiles, 3), from rows of a tile's number, a point's, a weight and the shading there."""
    (tiles, points), weights, shading = samples[:, :2].T.astype(int), samples[:, 2], samples[:, 3:]
    members = scipy.sparse.csr_array((weights, (tiles, points)))
    totals = np.maximum(members.sum(axis=0), 1e-12)
    means = np.stack([np.bincount(points, weights * x) / totals for x in shading.T], axis=1)
    residuals = [np.bincount(tiles, weights * x) for x in (means[points] - shading).T]
    own = scipy.sparse.diags(members.sum(axis=1) * (1 + _ANCHOR_WEIGHT))
    normal = (own - (members / totals) @ members.T).tocsc()
    return scipy.sparse.linalg.spsolve(normal, np.stack(residuals, 1)).reshape(-1, 3)


def finish_block(
    pair: AlignedPair, block: Box, ties: Ties, load: Callable[[Box], Tile]
) -> tuple[FloatImage, FloatImage, FloatImage]:
    """Its albedo, shading and confidence. `pair` needs only the photograph of `ties.around` it."""
    outer, inner = ties.around(block)
    planes = _blend(outer, ties, load)
    shading = _Blended(np.moveaxis(planes[..., :3], 2, 0), np.full((1, 1, 1), ties.floor, "f4"))
    albedo, light = full_size_layers(prepare_photograph(pair), shading)
    confidence = resized(planes[..., 3], outer[2:]) * ~unmeasured_pixels(pair)
    return albedo[inner], light[inner], confidence[inner]


def _blend(box: Box, ties: Ties, load: Callable[[Box], Tile]) -> FloatImage:
    """The tiles' planes over this part of the picture, one value to a cell."""
    counts = [math.ceil(side / ties.cell_px) for side in box[2:]]
    axes = [box[k] + np.arange(0.5, counts[k]) * box[2 + k] / counts[k] for k in (0, 1)]
    sums = np.zeros((counts[1], counts[0], 4), np.float32)
    totals = np.full((counts[1], counts[0], 1), 1e-20, np.float32)
    for tile, offset in ties.offsets.items():
        x, y = ((axes[k] - tile[k]) / tile[2 + k] for k in (0, 1))
        columns, rows = (slice(*np.searchsorted(at, [0, 1])) for at in (x, y))
        x, y = x[columns], y[rows]
        if x.size and y.size:
            planes = load(tile).planes[..., :4].astype(np.float32)
            places = np.dstack(np.meshgrid(x * planes.shape[1] - 0.5, y * len(planes) - 0.5))
            values = cv2.remap(
                planes, places.astype("f4"), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            # A tile that is mostly empty, or has no thermal data, gives way to its neighbours.
            weight = _feather(x, y[:, None])[..., None] * (planes[..., 3].mean() + _LEAST_WEIGHT)
            sums[rows, columns] += weight * (values + offset)
            totals[rows, columns] += weight
    return sums / totals


def _feather(x: Points, y: Points) -> Points:
    """A tile's weight at these shares of its sides: 0 at its border, where it knows least."""
    return np.sin(np.pi * x) * np.sin(np.pi * y) + 1e-9
