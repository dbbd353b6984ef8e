"""The user's hints, as constraints on the shading.

A hint names two points, but applies to their regions. So the correction is a sum of radial basis
functions at the hinted points, in a space of position, brightness, colour, temperature and shading.
It fills a shadow or a painted panel, and stops at its border. Dark, uncertain pixels move most.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from heatlight.decompose.default import constants
from heatlight.decompose.default.grid import grid_size
from heatlight.decompose.default.trained import Estimate
from heatlight.decompose.filters import resized
from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import FloatImage, Points, size_of
from heatlight.model.pair import AlignedPair

_CHUNK_VALUES = 4_000_000


@dataclass(frozen=True, slots=True, eq=False)
class _Kernels:
    """A Matérn 3/2 kernel at each centre, so that close hints can disagree without ringing."""

    points: FloatImage  # (H * W, 7), in units of the kernel's width
    variance: FloatImage  # (H * W,): how readily each pixel moves
    centres: NDArray[np.int64]

    def at(self, pixels: NDArray[np.int64]) -> Points:
        """(..., centres) for flat indices of any shape."""
        distances = scipy.spatial.distance.cdist(
            self.points[pixels.ravel()], self.points[self.centres]
        )
        # The lesser of the two, so that no pixel moves further than the hinted one.
        variance = np.minimum.outer(self.variance[pixels.ravel()], self.variance[self.centres])
        return (variance * (1 + distances) * np.exp(-distances)).reshape(*pixels.shape, -1)


def with_hints(estimate: Estimate, pair: AlignedPair) -> Estimate:
    hints = pair.hints
    if hints is None or not len(hints.light) + len(hints.paint):
        return estimate
    layers, photographed = estimate.shading, estimate.photograph
    grid_px = size_of(layers[0])
    hints = hints.scaled(size_of(pair.visible), grid_px)
    ends = np.concatenate([hints.light, hints.paint]).reshape(-1, 2, 2) @ [1, grid_px[0]]
    is_one_material = np.arange(len(ends)) < len(hints.light)
    patches = _patches(ends, grid_px)
    found, whole = (
        x.reshape(3, -1)[:, patches].mean(axis=3) @ [1, -1] for x in (layers, photographed)
    )
    residuals = (whole * is_one_material - found).T

    most = constants.HINT_CENTRES // 2
    evenly = np.unique(ends[np.linspace(0, len(ends) - 1, most, dtype=int)])
    smooth = np.array([cv2.medianBlur(plane, 3) for plane in (*photographed, layers[0])])
    smooth /= estimate.contrast.item()
    wide, narrow = _feature_points(smooth, estimate.thermal)
    variance = _variance(estimate, smooth[0])
    # A large residual means a region in the wrong layer. A small one may be only texture, so the
    # wide kernels fit it loosely, and the narrow ones fit what remains.
    is_small = 1 / (1 + (np.linalg.norm(residuals, axis=1) / constants.HINT_LARGE_RESIDUAL) ** 4)
    slack = constants.HINT_SLACKS[0] + constants.HINT_TEXTURE_SLACK * is_small
    regions, left = _fit(_Kernels(wide, variance, evenly), patches, residuals, slack)
    worst = np.unique(ends[np.argsort(-np.linalg.norm(left, axis=1), kind="stable")[:most]])
    slack = np.full(len(ends), constants.HINT_SLACKS[1])
    spots, _ = _fit(_Kernels(narrow, np.ones_like(variance), worst), patches, left, slack)
    change = (regions + spots).T.reshape(layers.shape).astype(np.float32)
    return estimate._replace(shading=layers + change)


def _fit(
    kernels: _Kernels, patches: NDArray[np.int64], residuals: Points, slack: Points
) -> tuple[Points, Points]:
    """The smooth, sparse change (H * W, 3) that best fits the residuals, and what remains."""
    pixels, count = np.arange(len(kernels.points)), len(kernels.centres)
    effects = np.concatenate(
        [
            np.subtract(*kernels.at(chunk).mean(axis=2).transpose(1, 0, 2))
            for chunk in _chunks(patches, count * patches[0].size)
        ]
    )
    weighted = effects.T / slack
    roughness = kernels.at(kernels.centres) + 1e-3 * np.eye(count)
    spread = kernels.at(pixels[:: len(pixels) // 2000 | 1])
    costs = np.ones((len(spread), 1))
    for _ in range(3):  # iteratively reweighted least squares, for an L1 cost on the change
        area = constants.HINT_AREA_WEIGHT * spread.T @ (costs * spread) / len(spread)
        heights = np.linalg.solve(weighted @ effects + roughness + area, weighted @ residuals)
        unchanged, usual = constants.HINT_CHANGES
        costs = usual / (unchanged + np.abs(spread @ heights[:, :1]))
    change = np.concatenate([kernels.at(chunk) @ heights for chunk in _chunks(pixels, count)])
    return change, residuals - effects @ heights


def _patches(ends: NDArray[np.int64], grid_px: tuple[int, int]) -> NDArray[np.int64]:
    """(N, 2, 9): the flat indices around each end, since one pixel is noisy."""
    width, height = grid_px
    down, across = np.indices((3, 3)).reshape(2, -1) - 1
    y, x = np.divmod(ends[..., None], width)
    return np.clip(y + down, 0, height - 1) * width + np.clip(x + across, 0, width - 1)


def _feature_points(logarithms: FloatImage, thermal: FloatImage) -> list[FloatImage]:
    """Each pixel's position and features, scaled for the wide and the narrow kernels."""
    widths = np.array(constants.HINT_FEATURE_WIDTHS, np.float32)[:, None, None]
    features = np.concatenate([logarithms, thermal]) / widths
    position = np.indices(thermal.shape[1:], np.float32) / max(thermal.shape)
    return [
        np.dstack([*position / width, *features]).reshape(thermal.size, -1)
        for width in constants.HINT_WIDTHS
    ]


def _variance(estimate: Estimate, brightness: FloatImage) -> FloatImage:
    """(H * W,), about 1: the square of the expected error, smoothed within each region.

    It grows with darkness too. What is bright is both lit and pale, and is seldom the wrong end.
    """
    small_px = grid_size(size_of(estimate.error[0]), 0.5)
    guides = (x / estimate.contrast.item() for x in (estimate.photograph[0], estimate.shading[0]))
    error = estimate.error[0] / estimate.error[0].mean()
    # Scaled down, the error is filtered along with the guides, and does not steer the filter.
    planes = cv2.merge([resized(x, small_px) for x in (*guides, 1e-3 * error)])
    smooth = 1e3 * cv2.bilateralFilter(planes, 21, sigmaColor=0.4, sigmaSpace=5)[..., 2]
    error = resized(smooth.clip(*constants.HINT_ERRORS), size_of(estimate.shading[0]))
    freedom = np.square(1 + (percentiles(brightness, [95])[0] - brightness).clip(0))
    return (np.square(error) * freedom / freedom.mean()).ravel()


def _chunks(rows: NDArray[Any], values_per_row: int) -> list[NDArray[Any]]:
    return np.array_split(rows, 1 + len(rows) * values_per_row // _CHUNK_VALUES)
