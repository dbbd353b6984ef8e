"""Matching thermal edges to a photograph's: a coarse search, and a subpixel homography fit."""

from collections.abc import Iterable, Iterator
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration.alignment.pictures import Overlap, gauss_newton, shift
from heatlight.calibration.mapping import Indices, apply_homography, pixel_grid, rms
from heatlight.imaging.agreement import edge_field, tile_agreement
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Points, size_of
from heatlight.model.calibration import resizing

Motion = Literal["shift", "similarity", "affine", "homography"]

NO_MOVE = np.eye(3)
_UNITS = np.eye(9, dtype=np.float32).reshape(9, 3, 3)
_GENERATORS = {
    "shift": _UNITS[[2, 5]],
    "similarity": np.array([_UNITS[2], _UNITS[5], _UNITS[0] + _UNITS[4], _UNITS[3] - _UNITS[1]]),
    "affine": _UNITS[:6],
    "homography": _UNITS[:8],
}
_BLURS_AN_OCTAVE = 2
_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_LEAST_OVERLAP = 0.6  # of the smaller view, along each side
_PEAKS_PER_TRY = 2
_SAME_MOVE_PX = 4.0


def motion_flows(motion: Motion, centred_xy: FloatImage) -> FloatImage:
    """(K, H, W, 2): how each of the motion's parameters moves each pixel."""
    points = np.array([*cv2.split(centred_xy), np.ones(centred_xy.shape[:2])], np.float32)
    moved = np.einsum("kij,j...->ki...", _GENERATORS[motion], points)
    return np.moveaxis(moved[:, :2] - points[:2] * moved[:, 2:], 1, -1)


class EdgeMatch:
    """The thermal picture of a shared view at one size, and the photograph warped to meet it.

    A `move` is a homography in the whole photograph's pixels: from where the view put each thermal
    pixel, to where it belongs.
    """

    def __init__(self, view: Overlap, side_px: int) -> None:
        self._thermal = shrink_to_fit(view.thermal, side_px)
        self._seen = shrink_to_fit(view.seen.astype(np.float32), side_px) > 0.99
        self._level, self._scene, self._level_from_full = view.pictures.reduced
        self.size_px = size_of(self._thermal)
        self._to_full = view.to_full @ resizing(self.size_px, size_of(view.thermal))
        self._field, self._xy = edge_field(self._thermal, self._seen), pixel_grid(self.size_px)
        self._points = apply_homography(self._to_full, self._xy[::6, ::6][self._seen[::6, ::6]])
        self._sources: dict[int, FloatImage] = {}
        self._fields: dict[bytes, FloatImage] = {}

    def tiles(self, move: Points) -> Points:
        """The agreement of each tile."""
        return tile_agreement(self._field, self._visible_field(move))

    def fit(self, move: Points, motion: Motion) -> Points:
        """The move with the best agreement nearby."""
        # In centred coordinates, each parameter moves the pixels by a like amount.
        xy, middle = self._xy[::2, ::2], np.array(self.size_px, np.float32) / 2
        radius = middle.max()
        flows = motion_flows(motion, (xy - middle) / radius)
        weights = gauss_newton(self._field, self._visible_field(move), flows, xy)
        change = NO_MOVE + np.tensordot(weights, _GENERATORS[motion], 1) / radius
        from_centred = self._to_full @ shift(*middle) @ np.diag([radius, radius, 1])
        return move @ from_centred @ change @ np.linalg.inv(from_centred)

    def gap_px(self, first: Points, second: Points = NO_MOVE) -> float:
        """The RMS distance between two moves, in the pixels that are compared here."""
        moved = apply_homography(np.linalg.solve(second, first), self._points)
        return float(rms(moved - self._points) / self._to_full[0, 0])

    def nearest(self, move: Points, motion: Motion) -> Points:
        """The move of this kind that is nearest to an affine one."""
        flows = motion_flows(motion, self._points[None])[:6]
        wanted = (apply_homography(move, self._points) - self._points).ravel()
        weights = np.linalg.lstsq(flows.reshape(len(flows), -1).T, wanted, rcond=None)[0]
        return NO_MOVE + np.tensordot(weights, _GENERATORS[motion][:6], 1)

    def search(
        self, scales: Iterable[float], angles_deg: Iterable[float], reach: float, count: int
    ) -> list[Points]:
        """The `count` most promising distinct moves, best first.

        The thermal picture's middle moves by at most `reach`, a part of its width.
        """
        (width, height), level_px = self.size_px, size_of(self._level)
        turned, unmoved = list(map(self._turned, angles_deg)), self._level_from_full @ self._to_full
        corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        middle, found = corners.mean(axis=1), []
        for scale in scales:
            size_px = (
                np.rint(np.divide(level_px, scale * unmoved[0, 0])).clip(4).astype(int).tolist()
            )
            to_level = resizing(size_px, level_px)
            level = cv2.resize(self._level, size_px, interpolation=cv2.INTER_AREA)
            scene = cv2.resize(self._scene, size_px, interpolation=cv2.INTER_AREA)
            field = edge_field(level, scene > 0.5)
            expected_xy = (np.linalg.solve(to_level, unmoved @ middle) - middle)[:2]
            for turn, template in turned:
                for score, offset in _peaks(field, template, expected_xy, reach * width):
                    found.append((score, to_level @ offset @ turn, _SAME_MOVE_PX * to_level[0, 0]))
        chosen: list[Points] = []
        for _, placing, same_px in sorted(found, key=lambda item: -item[0]):
            gaps_px = (np.abs((placing - other) @ corners).max() for other in chosen)
            if len(chosen) < count and min(gaps_px, default=np.inf) > same_px:
                chosen.append(placing)
        from_level, from_full = np.linalg.inv([self._level_from_full, self._to_full])
        return [from_level @ placing @ from_full for placing in chosen]

    def _turned(self, angle_deg: float) -> tuple[Points, FloatImage]:
        """A turn about the middle, and the thermal picture's edge field after it."""
        turn = cv2.getRotationMatrix2D(np.divide(self.size_px, 2), angle_deg, 1)
        thermal = cv2.warpAffine(self._thermal, turn, self.size_px, borderMode=cv2.BORDER_REPLICATE)
        seen = cv2.warpAffine(self._seen.astype(np.float32), turn, self.size_px) > 0.99
        return np.vstack([turn, [0, 0, 1]]), edge_field(thermal, seen)

    def _visible_field(self, move: Points) -> FloatImage:
        if move.tobytes() not in self._fields:
            warp = self._level_from_full @ move @ self._to_full
            covered = cv2.warpPerspective(self._scene, warp, self.size_px, flags=_INVERSE)
            source = self._source(warp)
            warp = resizing(size_of(self._level), size_of(source)) @ warp
            flags, edge = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
            level = cv2.warpPerspective(source, warp, self.size_px, flags=flags, borderMode=edge)
            self._fields[move.tobytes()] = edge_field(level, self._seen & (covered > 0.5))
        return self._fields[move.tobytes()]

    def _source(self, warp: Points) -> FloatImage:
        """The photograph, with no detail that this warp would alias."""
        area = abs(np.linalg.det(warp) / (warp[2] @ [*np.divide(self.size_px, 2), 1]) ** 3)
        # Rounded, so that moves which are nearly the same are blurred just the same.
        blur = round(_BLURS_AN_OCTAVE * np.log2(max(area, 1)) / 2)
        if blur not in self._sources:
            scale = 2 ** (blur / _BLURS_AN_OCTAVE)
            source = shrink_to_fit(self._level, max(8, round(2 * max(self._level.shape) / scale)))
            sigma_px = 0.4 * min(scale, 2)
            self._sources[blur] = cv2.GaussianBlur(source, (0, 0), sigma_px) if blur else source
        return self._sources[blur]


def _peaks(
    field: FloatImage, template: FloatImage, expected_xy: Points, reach_px: float
) -> Iterator[tuple[float, Points]]:
    """The best scores, each with the shift that puts the template there."""
    (xs, across), (ys, down) = map(_overlaps, size_of(field), size_of(template))
    padded = np.pad(field, ((-ys[0], -ys[0]), (-xs[0], -xs[0]), (0, 0)))
    # Chance agreement grows as the root of the overlap.
    scores = cv2.matchTemplate(padded, template, cv2.TM_CCORR) / np.sqrt(np.outer(down, across))
    scores[np.hypot(xs - expected_xy[0], ys[:, None] - expected_xy[1]) > reach_px] = -np.inf
    for _ in range(_PEAKS_PER_TRY):
        row, column = np.unravel_index(np.argmax(scores), scores.shape)
        if scores[row, column] > 0:
            yield float(scores[row, column]), shift(xs[column], ys[row])
        scores[max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5] = -np.inf


def _overlaps(whole: int, part: int) -> tuple[Indices, Indices]:
    """Along one axis, the offsets that are tried and the length shared at each."""
    overhang = part - max(1, round(_LEAST_OVERLAP * min(whole, part)))
    offsets = np.arange(-overhang, whole - part + overhang + 1)
    return offsets, np.minimum(offsets + part, whole) - np.maximum(offsets, 0)
