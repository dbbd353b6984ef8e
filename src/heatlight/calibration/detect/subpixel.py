"""Board points to a fraction of a pixel, by two estimators whose errors differ.

The edge estimator suits sharp images, and ignores thermal gradients and uneven foil. The symmetry
estimator suits blurred images, and dots. Heat that bleeds out of a square biases neither. Both
work in the board's own coordinates, so perspective and lens distortion do not bias them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from heatlight.calibration.detect.lattice import Lattice, nearest_nodes
from heatlight.calibration.detect.planes import blurred, sample
from heatlight.model.arrays import FloatImage, Pixels, Points, size_of

Cancelled = Callable[[], bool]
_STEP_PX = 40
_CORNER_ROUNDS, _DOT_ROUNDS = 3, 7  # the lens and the dots' centres settle each other slowly
_OUTLIER = 0.15  # lengths are in steps from one point to the next
_MOST_OUTLIERS = 0.12
_CURVE_POINTS = 30
_SLOPE_POINTS = 50
_AXES = np.array([(1.0, 0), (-1, 0), (0, 1), (0, -1)])
_ALONG = np.linspace(0.1, 0.7, 7)
_ACROSS = np.linspace(-0.4, 0.4, 33)
_EDGE_WIDTH = 0.12
_DISC_RADIUS = 0.5
_DISC_RADII = np.sqrt((np.arange(160) + 0.5) / 160)
_DISC_ANGLES = np.arange(160) * np.pi * (np.sqrt(5) - 1) / 2 % np.pi
_HALF_DISC = (_DISC_RADIUS * _DISC_RADII * np.array([np.cos(_DISC_ANGLES), np.sin(_DISC_ANGLES)])).T


def refine_points(
    planes: list[FloatImage], grid: Lattice, corners: bool, is_cancelled: Cancelled
) -> Points | None:
    """The mean over planes and estimators, weighted by how smooth a grid each gives, if any."""
    found, weights = [], []
    for plane in planes:
        view, step_px = grid.crop(plane, _STEP_PX)
        smooth = blurred(view.pixels, max(0.6, (0.025 if corners else 0.05) * step_px))
        for estimate in (_by_edges, _by_symmetry) if corners else (_by_symmetry,):
            points = view.from_source(grid.xy)
            centre_xy = view.from_source(np.divide(size_of(plane), 2))
            for _ in range(_CORNER_ROUNDS if corners else _DOT_ROUNDS):
                if is_cancelled():
                    return None
                # A dot is wide enough for distortion to skew it, unlike a corner.
                model = Lattice(grid.nodes, points)
                model = model if corners else model.with_lens(centre_xy)
                points, errors = _replace_outliers(replace(model, xy=estimate(smooth, model)))
                if (errors > _OUTLIER).mean() > _MOST_OUTLIERS:
                    break
            else:
                found.append(view.to_source(points))
                weights.append(1 / (np.mean(np.minimum(errors, _OUTLIER) ** 2) + 1e-12))
    return np.average(found, axis=0, weights=weights) if found else None


def _by_edges(plane: FloatImage, grid: Lattice) -> Points:
    """Each corner as the crossing of two lines, fitted to the steepest points of its edges."""
    sideways = np.abs(_AXES[:, ::-1])
    probes = (
        _AXES[:, None, None] * _ALONG[:, None, None] + sideways[:, None, None] * _ACROSS[:, None]
    )
    values = sample(plane, grid.around(grid.nodes, probes.reshape(-1, 2)))
    slopes = np.gradient(values.reshape(-1, *probes.shape[:3]).mean(axis=2), axis=-1)
    parity = np.where(grid.nodes.sum(axis=1) % 2, -1, 1)
    slopes *= (parity[:, None] * _AXES.sum(axis=1))[..., None]
    rising = np.maximum(slopes * np.sign(slopes.sum()), 0).astype(float) ** 2 + 1e-30
    edges = np.zeros(slopes.shape[:-1])
    for _ in range(8):  # mean shift
        weights = rising * np.exp(-0.5 * ((_ACROSS - edges[..., None]) / _EDGE_WIDTH) ** 2)
        edges = weights @ _ACROSS / weights.sum(axis=-1)
    return grid.around(grid.nodes, (edges @ sideways / 2)[:, None])[:, 0]


def _by_symmetry(plane: FloatImage, grid: Lattice) -> Points:
    """Where the picture looks most nearly the same after a half turn."""
    layers = np.dstack([plane, *np.gradient(plane)[::-1]])
    points, step_px = grid.predict(grid.nodes)
    sides = [grid.around(grid.nodes, side * _HALF_DISC) - points[:, None] for side in (1, -1)]
    levels = sample(plane, points[:, None] + np.hstack(sides)).mean(axis=1)
    # The slope of uneven light or heat at each node, from a local quadratic through the levels.
    near, apart = nearest_nodes(grid.nodes, grid.nodes, _SLOPE_POINTS)
    offsets, weights = grid.nodes[near] - grid.nodes[:, None], np.exp(-apart / 4)
    background = 2 * _polynomials(offsets, levels[near, None], weights, 2)[:, 1:3, 0] @ _HALF_DISC.T
    for _ in range(3):
        one, other = (sample(layers, points[:, None] + side) for side in sides)
        difference = (one - other).astype(float)
        residual, jacobian = difference[..., 0] - background, difference[..., 1:]
        usual = 3 * np.abs(residual).mean(axis=1, keepdims=True) + 1e-12
        weights = (1.1 - _DISC_RADII**2) / (1 + (residual / usual) ** 2)
        weighted = (jacobian * weights[..., None]).swapaxes(1, 2)
        normal = weighted @ jacobian + 1e-12 * np.eye(2)
        move = np.linalg.solve(normal, weighted @ residual[..., None])[..., 0]
        points = points - np.clip(move, -0.1 * step_px[:, None], 0.1 * step_px[:, None])
    return points


def _replace_outliers(grid: Lattice) -> tuple[Points, Points]:
    """Interpolate the points that glare or a finger displaced. Also gives each residual."""

    def residuals(known: Lattice) -> tuple[Points, Points]:
        expected, step_px = known.predict(grid.nodes, leave_out=True)
        # Through a wide lens a homography misses the board's outer corners, so try a cubic too.
        near, apart = nearest_nodes(known.nodes, grid.nodes, _CURVE_POINTS)
        offsets, weights = known.nodes[near] - grid.nodes[:, None], (apart > 0) / (2 + apart)
        curved = _polynomials(offsets, known.xy[near], weights, 3)[:, 0]
        residual_px = np.linalg.norm([expected - grid.xy, curved - grid.xy], axis=2).min(axis=0)
        return expected, residual_px / np.maximum(step_px, 1e-6)

    errors = residuals(grid)[1]
    inliers = errors <= max(_OUTLIER, np.quantile(errors, 0.8))
    expected, errors = residuals(Lattice(grid.nodes[inliers], grid.xy[inliers], grid.lens))
    is_outlier = errors > min(_OUTLIER, max(0.04, 5 * np.median(errors)))
    return np.where(is_outlier[:, None], expected, grid.xy), errors


def _polynomials(offsets: Points, values: Pixels, weights: Points, degree: int) -> Points:
    """For each node, a weighted fit to its neighbours' values: the terms in 1, x, y and so on."""
    x, y = np.moveaxis(offsets, -1, 0)
    terms = np.dstack([x ** (n - j) * y**j for n in range(degree + 1) for j in range(n + 1)])
    weighted = (terms * weights[..., None]).swapaxes(1, 2)
    ridge = 1e-4 * np.diag(np.arange(terms.shape[2]) > 0)
    return np.linalg.solve(weighted @ terms + ridge, weighted @ values)
