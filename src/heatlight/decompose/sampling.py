"""Where point pairs are drawn. Points are (N, 2) whole pixels, x then y."""

import numpy as np
import scipy
from numpy.typing import NDArray

from heatlight.model.arrays import Size

PixelPoints = NDArray[np.int64]
_DARTS_PER_DISK = 3


def poisson_disk(size_px: Size, spacing_px: float, rng: np.random.Generator) -> PixelPoints:
    """Points all over the image, no two of them closer than `spacing_px`, in random order.

    This is dart throwing, with all conflicts settled at once: SciPy's sampler places one point
    at a time, and would take longer than the whole optimisation.
    """
    count = max(2, round(_DARTS_PER_DISK * size_px[0] * size_px[1] / spacing_px**2))
    darts = rng.integers(0, size_px, (count, 2))
    earlier, later = (
        scipy.spatial.KDTree(darts).query_pairs(spacing_px - 1e-9, output_type="ndarray").T
    )
    landed = np.ones(count, bool)
    while earlier.size:
        is_contested = np.zeros(count, bool)
        is_contested[later] = True
        landed[later[~is_contested[earlier]]] = False
        is_open = landed[earlier] & landed[later]
        earlier, later = earlier[is_open], later[is_open]
    return darts[landed]


def jittered_grid(size_px: Size, spacing_px: int, rng: np.random.Generator) -> PixelPoints:
    """A random point in each square cell: nearly as even as `poisson_disk`, and much quicker."""
    corners = np.mgrid[: size_px[0] : spacing_px, : size_px[1] : spacing_px].reshape(2, -1).T
    return (corners + rng.integers(0, spacing_px, corners.shape)) % size_px


def partners(
    points: PixelPoints, size_px: Size, reach_px: tuple[float, float], rng: np.random.Generator
) -> PixelPoints:
    """A point for each point, in any direction, at a log-uniform distance within `reach_px`.

    Near pairs are the more reliable (Prop. 3 of the paper), and far ones stop low-frequency drift.
    """
    distance_px = reach_px[0] * (reach_px[1] / reach_px[0]) ** rng.random(len(points))
    angle = rng.uniform(0, 2 * np.pi, len(points))
    offset = np.stack([np.cos(angle), np.sin(angle)], axis=1) * distance_px[:, None]
    last = np.subtract(size_px, 1)
    mirrored = last - np.abs(last - np.abs(np.rint(points + offset).astype(np.int64)))
    return np.maximum(mirrored, 0)
