"""Corner and dot features, and the regular lattices among them.

Features come from second derivatives and are judged by shape, so contrast, polarity and a thermal
gradient across the board do not matter. A lattice is seeded on a 3x3 block, and grown ring by ring.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from heatlight.calibration.detect.planes import Resized, blurred, sample
from heatlight.calibration.mapping import Indices
from heatlight.model.arrays import FloatImage, Mask, Points, size_of
from heatlight.model.lens import Lens

RING = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(16) * np.pi / 8])
_SIGMA_PX = 1.5
_BACKGROUND_SIGMA_PX = 4.0
_RING_RADIUS_PX = 3.0
_LEAST_RESPONSE = 2e-5  # of a plane that spans 0..1: above rounding, below any real board
_LEAST_PURITY = 0.4
_MOST_FEATURES = 4000
_TOLERANCE = 0.25  # of a step
_STRENGTH_RATIO = 5.0  # between neighbours
_LEAST_STEP_PX = 3.5
_MOST_SEEDS = 8
_SMALL_LATTICE = 250
_NEIGHBOURS = 37  # that are used for each node of a larger one
_BLOCK = np.array([(i, j) for j in (-1, 0, 1) for i in (-1, 0, 1)])


@dataclass(frozen=True, slots=True, eq=False)
class Lattice:
    nodes: Points  # (N, 2) places on the board
    xy: Points  # (N, 2) pixels
    lens: Lens | None = None  # where a wide lens bends the lattice too much for local homographies

    def with_lens(self, centre_xy: Points) -> "Lattice":
        """With the radial distortion about this pixel that makes the lattice straightest."""
        radius_px = float(np.linalg.norm(self.xy - centre_xy, axis=1).max())

        def lens_of(k: Points) -> Lens:
            return Lens((radius_px, radius_px), tuple(centre_xy), *k.tolist())

        def residuals_px(k: Points) -> Points:
            homography = cv2.findHomography(self.nodes, lens_of(k).undistort(self.xy))[0]
            homography = np.eye(3) if homography is None else homography
            fitted = cv2.perspectiveTransform(self.nodes[None], homography)[0]
            return np.append(lens_of(k).distort(fitted) - self.xy, k)  # with a weak prior of none

        # Fit k + 1: finite-difference steps are relative, and OpenCV's fit is only float32.
        fit = least_squares(lambda k: residuals_px(k - 1), [1, 1], diff_step=1e-3, max_nfev=15)
        return replace(self, lens=lens_of(fit.x - 1))

    def around(self, nodes: Points, offsets: Points, *, leave_out: bool = False) -> Points:
        """(N, M, 2) pixels of `offsets` about each node.

        Each node has its own homography, weighted to its neighbours, which follows lens
        distortion and a bent board. With `leave_out`, a node's own point is not used.
        """
        if self.lens:
            straight = Lattice(self.nodes, self.lens.undistort(self.xy))
            return self.lens.distort(straight.around(nodes, offsets, leave_out=leave_out))
        centre, spread = self.xy.mean(axis=0), self.xy.std(axis=0).max()
        origin = self.nodes.mean(axis=0)
        target = (self.xy - centre) / spread
        source = np.column_stack([self.nodes - origin, np.ones(len(target))])
        rows = np.zeros((len(target), 2, 9))
        rows[:, 0, :3] = rows[:, 1, 3:6] = source
        rows[:, :, 6:8] = -target[:, :, None] * source[:, None, :2]
        rows[:, :, 8] = target
        count = len(target) if len(target) <= _SMALL_LATTICE else _NEIGHBOURS
        near, apart = nearest_nodes(self.nodes, nodes, count)
        weights = np.where(leave_out & (apart == 0), 0, 1 / (2.0 + apart) ** 2)
        if len(target) > count:
            starts = np.arange(len(nodes) + 1) * count
            weights = csr_array((weights.ravel(), near.ravel(), starts), (len(nodes), len(target)))
        normal = (weights @ (rows.swapaxes(1, 2) @ rows).reshape(-1, 81)).reshape(-1, 9, 9)
        solution = np.linalg.solve(normal[:, :8, :8] + 1e-10 * np.eye(8), normal[:, :8, 8:])
        homographies = np.append(solution[..., 0], np.ones((len(nodes), 1)), 1).reshape(-1, 3, 3)
        # With the offsets along the last axis, where NumPy is several times faster.
        moved = homographies[:, :, :2] @ offsets.swapaxes(-1, -2)
        moved += homographies[:, :, :2] @ (nodes - origin)[..., None] + homographies[:, :, 2:]
        gain = spread / np.maximum(moved[:, 2], 1e-3)
        return np.stack([moved[:, axis] * gain + centre[axis] for axis in (0, 1)], axis=-1)

    def predict(self, nodes: Points, *, leave_out: bool = False) -> tuple[Points, Points]:
        """Each node's pixel, and the length there of the shorter step."""
        places = self.around(nodes, np.eye(3, 2, -1), leave_out=leave_out)
        return places[:, 0], np.linalg.norm(places[:, 1:] - places[:, :1], axis=2).min(axis=1)

    def spacing_px(self) -> float:
        return float(np.median(self.predict(self.nodes)[1]))

    def crop(self, plane: FloatImage, most_step_px: float) -> tuple[Resized, float]:
        """The part of a plane around these points, shrunk to fit the step; and its step."""
        step_px, last = max(self.spacing_px(), 1.0), np.subtract(size_of(plane), 1)
        box = [self.xy.min(axis=0) - 3 * step_px, self.xy.max(axis=0) + 3 * step_px]
        (left, top), (right, bottom) = np.clip(box, 0, last).astype(int)
        part, scale = plane[top : bottom + 1, left : right + 1], min(1.0, most_step_px / step_px)
        return Resized(part, scale, (left, top)), scale * step_px


def nearest_nodes(known: Points, nodes: Points, count: int) -> tuple[Indices, Points]:
    """For each node, the `count` nearest known ones or else all in order, and squared distances.

    Comparing every node with every other would take minutes on the largest boards.
    """
    if len(known) > count:
        distances, near = KDTree(known).query(nodes, range(1, count + 1))
        return near, distances**2
    apart = ((nodes[:, None] - known) ** 2).sum(axis=2)
    return np.broadcast_to(np.arange(len(known)), apart.shape), apart


class Features:
    """The corners, or the dots, that a plane shows at its own scale."""

    def __init__(self, plane: FloatImage, *, corners: bool) -> None:
        smooth = blurred(plane, _SIGMA_PX)
        xx, yy = (cv2.Sobel(smooth, cv2.CV_32F, *order, ksize=1) for order in ((2, 0), (0, 2)))
        xy = cv2.Sobel(smooth, cv2.CV_32F, 1, 1, ksize=3, scale=0.25)
        response = xy * xy - xx * yy if corners else xx * yy - xy * xy
        y, x, points = _peaks(response)
        strength = np.sqrt(response[y, x], dtype=float)
        if corners:
            phase = xx[y, x] - yy[y, x] + 2j * xy[y, x]
            purity = _corner_purity(smooth, points) if len(points) else strength
        else:
            phase = xx[y, x] + yy[y, x]
            purity = 2 * strength / np.abs(phase)  # 1 for a round dot, 0 for a line
        kept = np.flatnonzero(purity > _LEAST_PURITY)[:_MOST_FEATURES]
        self._xy, self._strength, self._tree = points[kept], strength[kept], KDTree(points[kept])
        # Neighbouring corners have opposite phases, and neighbouring dots equal ones.
        self._phase, self._turn = phase[kept] / np.abs(phase[kept]), -1 if corners else 1

    def lattices(self, most_nodes: int) -> Iterator[Lattice]:
        """Lattices of at least 3x3, those with the strongest seeds first."""
        if len(self._xy) < len(_BLOCK):
            return
        seeds = self._seed_blocks()
        for _ in range(_MOST_SEEDS):
            if not len(seeds):
                return
            nodes, members = self._grow(seeds[0], most_nodes)
            seeds = seeds[~np.isin(seeds[:, 4], members)]
            yield Lattice(nodes.astype(float), self._xy[members])

    def _alike(self, a: Indices, b: Indices, steps: Indices | int = 1) -> Mask:
        """Whether these features could be points of one board, so many steps apart."""
        ratio = self._strength[a] / self._strength[b]
        facing = (self._phase[a] * self._phase[b].conj()).real * self._turn ** (steps % 2)
        return (facing > 0.5) & (ratio < _STRENGTH_RATIO) & (ratio > 1 / _STRENGTH_RATIO)

    def _seed_blocks(self) -> Indices:
        """(N, 9) features that form 3x3 blocks, strongest first."""
        xy, tree = self._xy, self._tree
        length, near = (found[:, 1:] for found in tree.query(xy, min(15, len(xy))))
        steps = xy[near] - xy[:, None]
        usable = self._alike(np.arange(len(xy))[:, None], near) & (length > _LEAST_STEP_PX)
        miss, opposite = tree.query((xy[:, None] - steps)[usable])
        is_alike = self._alike(np.nonzero(usable)[0], opposite)
        usable[usable] = is_alike & (miss < _TOLERANCE * length[usable])
        first = np.take_along_axis(steps, usable.argmax(axis=1)[:, None, None], 1)
        area = np.abs(first[..., 0] * steps[..., 1] - first[..., 1] * steps[..., 0])
        usable &= area > 0.5 * np.linalg.norm(first, axis=2) * length
        second = np.take_along_axis(steps, usable.argmax(axis=1)[:, None, None], 1)

        centres = np.flatnonzero(usable.any(axis=1))
        basis = np.concatenate([first, second], axis=1)[centres]
        miss, blocks = tree.query(xy[centres, None] + _BLOCK @ basis)
        fits = miss < _TOLERANCE * np.linalg.norm(basis[:, :1], axis=2)
        fits &= self._alike(centres[:, None], blocks, _BLOCK.sum(axis=1))
        blocks = blocks[fits.all(axis=1)]
        return blocks[np.argsort(-self._strength[blocks].min(axis=1))]

    def _grow(self, seed: Indices, most_nodes: int) -> tuple[Indices, Indices]:
        nodes, members = _BLOCK, seed
        while len(nodes) < most_nodes:
            known = set(map(tuple, nodes.tolist()))
            ring = {(i + di, j + dj) for i, j in known for di, dj in _BLOCK.tolist()} - known
            frontier = np.array(sorted(ring))
            expected, step = Lattice(nodes.astype(float), self._xy[members]).predict(frontier)
            (miss, found), parent = self._tree.query(expected), KDTree(nodes).query(frontier)[1]
            fits = (miss < _TOLERANCE * step) & ~np.isin(found, members)
            fits &= self._alike(members[parent], found, (frontier - nodes[parent]).sum(axis=1))
            if not fits.any():
                break
            nodes, members = np.vstack([nodes, frontier[fits]]), np.append(members, found[fits])
        return nodes, members


def _peaks(response: FloatImage) -> tuple[Indices, Indices, Points]:
    """The rows, columns and subpixel (x, y) of its local maxima, the highest first."""
    is_peak = response == cv2.dilate(response, np.ones((5, 5), np.uint8))
    y, x = np.add(np.nonzero((is_peak & (response > _LEAST_RESPONSE**2))[2:-2, 2:-2]), 2)
    highest = np.argsort(-response[y, x])[: 8 * _MOST_FEATURES]
    y, x = y[highest], x[highest]
    before = np.column_stack([response[y, x - 1], response[y - 1, x]]).astype(float)
    after = np.column_stack([response[y, x + 1], response[y + 1, x]]).astype(float)
    curvature = np.maximum(2 * response[y, x, None] - before - after, 1e-30)
    return y, x, np.column_stack([x, y]) + (after - before) / (2 * curvature)


def _corner_purity(plane: FloatImage, points: Points) -> Points:
    """The share of a ring's variation that goes light, dark, light, dark."""
    detail = plane - blurred(plane, _BACKGROUND_SIGMA_PX)
    power = np.abs(np.fft.rfft(sample(detail, points[:, None] + _RING_RADIUS_PX * RING))) ** 2
    return power[:, 2] / (power[:, 1:].sum(axis=1) + 1e-30)
