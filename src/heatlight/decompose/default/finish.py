"""From the model's estimate to the layers at the photograph's own size, and their confidence."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from heatlight.decompose.default import constants
from heatlight.decompose.default.trained import Estimate, Runner, run_exported
from heatlight.decompose.filters import blur, grow, in_regions, resized
from heatlight.decompose.inputs import Photograph
from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import FloatImage, Mask, size_of

Map = Callable[..., Iterable[Any]]


class Unrefined(NamedTuple):
    """A method's result on its own grid, before it is refined to the photograph's size."""

    estimate: Estimate
    confidence: FloatImage
    loss_history: Sequence[float] = ()


class CoarseShading(Protocol):
    """The fields of an `Estimate` that are refined."""

    @property
    def shading(self) -> FloatImage: ...
    @property
    def floor(self) -> FloatImage: ...


def full_size_layers(
    photograph: Photograph,
    estimate: CoarseShading,
    run: Runner = run_exported,
    map_tiles: Map = map,
) -> tuple[FloatImage, FloatImage]:
    """Linear RGB albedo and shading. The shading is refined at each doubling of its size."""
    size_px, shading = size_of(photograph.measured), cv2.merge(list(estimate.shading))
    enlargement = max(size_px) / max(size_of(shading)) / constants.DOUBLING_SLACK
    # Black is usually deep shadow, but black all round a cut-out object is zero albedo.
    rim = np.concatenate([*photograph.measured[[0, -1]], *photograph.measured[:, [0, -1]]])
    is_backdrop = np.full((1, 1, 1), np.mean(rim.max(axis=1) <= 0) > 0.5, np.float32)

    def level(inpainted: FloatImage, measured: FloatImage, wanted: slice) -> list[FloatImage]:
        refine = partial(run, "refine_tile", floor=estimate.floor, is_backdrop=is_backdrop)

        def refined(tile: list[FloatImage]) -> list[FloatImage]:
            return refine(inpainted=tile[0], measured=tile[1], shading=tile[2])[wanted]

        images = [inpainted, measured, resized(shading, size_of(inpainted))]
        return _in_tiles(refined, images, map_tiles)

    for remaining in range(math.floor(math.log2(enlargement)), 0, -1):
        width, height = (max(1, side >> remaining) for side in size_px)
        smaller = resized(photograph.inpainted, (width, height))
        shading = level(smaller, smaller, slice(1))[0]
    albedo, shading = level(photograph.inpainted, photograph.measured, slice(1, 3))
    return albedo, shading


def _in_tiles(
    function: Callable[[list[FloatImage]], list[FloatImage]],
    images: list[FloatImage],
    map_tiles: Map,
) -> list[FloatImage]:
    """Apply a function of (3, H, W) tiles with even sides to (H, W, 3) images."""
    height, width = images[0].shape[:2]

    def spans(length_px: int) -> list[tuple[int, int]]:
        # Multiples of 8 keep the refiner's strides in step from tile to tile.
        step = 8 * math.ceil(length_px / math.ceil(length_px / constants.TILE_PX) / 8)
        return [(start, min(start + step, length_px)) for start in range(0, length_px, step)]

    def run(tile: tuple[tuple[int, int], ...]) -> list[FloatImage]:
        margin = constants.TILE_MARGIN_PX
        outer = tuple(slice(max(0, start - margin), end + margin) for start, end in tile)
        inner = [slice(min(start, margin), min(start, margin) + end - start) for start, end in tile]
        pieces = [image[outer] for image in images]
        below, beside = (side % 2 for side in pieces[0].shape[:2])
        if below or beside:
            pieces = [np.pad(piece, ((0, below), (0, beside), (0, 0)), "edge") for piece in pieces]
        outputs = function([np.moveaxis(piece, 2, 0) for piece in pieces])
        return [cv2.merge(list(output[:, inner[0], inner[1]])) for output in outputs]

    tiles, results = list(product(spans(height), spans(width))), list[FloatImage]()
    for (rows, columns), pieces in zip(tiles, map_tiles(run, tiles), strict=True):
        results = results or [np.empty_like(images[0]) for _ in pieces]
        for result, piece in zip(results, pieces, strict=True):
            result[slice(*rows), slice(*columns)] = piece
    return results


def confidence_of(
    estimate: Estimate, is_outlier: Mask, disagreement: FloatImage | None = None
) -> FloatImage:
    """1 for no expected error, and 0 where the heat is not from light.

    `disagreement` is a further error of log albedo, such as the spread of an ensemble.
    """
    error = (
        estimate.error[0] if disagreement is None else estimate.error[0] + blur(disagreement, 1.5)
    )
    unmodelled = np.maximum(_unmodelled(estimate), resized(is_outlier.astype("f"), size_of(error)))
    trust = np.clip(1.5 - 3 * grow(unmodelled, 1), 0, 1)  # 0 from a probability of one half
    trust *= bool(np.ptp(estimate.thermal))  # a flat thermal image is a capped lens
    return trust * np.exp2(error / np.float32(-constants.HALVING_ERROR))


def _unmodelled(estimate: Estimate) -> FloatImage:
    """The probability of sky or of a heat source, checked against the thermal image.

    The model judges much by appearance, and a smooth pale wall looks like haze.
    """
    (sky, own_heat), size_px = estimate.unmodelled, size_of(estimate.unmodelled[0])
    level, thermal = (resized(x[0], size_px) for x in (estimate.photograph, estimate.thermal))
    has_reading, least = thermal != 0, constants.LEAST_REGION_SHARE
    rest = has_reading & (grow(np.maximum(sky, own_heat), 9) < constants.POSSIBLY_UNMODELLED)
    if not rest.any():
        return np.maximum(sky, own_heat)
    (cold, hot), (usual,) = percentiles(thermal, [10, 90], rest), percentiles(level, [50], rest)
    is_skylike = ((thermal <= cold) | ~has_reading) & (level > usual - constants.DARKEST_SKY)
    unmodelled = np.maximum(
        own_heat, sky * in_regions(sky > constants.POSSIBLY_UNMODELLED, is_skylike, least)
    )
    for excess in (thermal - hot, cold - thermal):
        # Grow a very hot or cold region out to half its excess temperature.
        seeds = (unmodelled > 0.5) & (excess > constants.FAR_SPREADS * (hot - cold))
        if seeds.any():
            is_beyond = excess > np.percentile(excess[seeds], 10) / 2
            unmodelled = np.maximum(unmodelled, in_regions(is_beyond, seeds, least))
    return unmodelled


def local_difference(log_shading: FloatImage, other: FloatImage) -> FloatImage:
    """The absolute difference of two (H, W) log shadings, after removing its local mean."""
    difference = log_shading - other
    return np.abs(difference - blur(difference, constants.SURROUNDINGS_PX))
