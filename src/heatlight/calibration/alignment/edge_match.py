"""Fitting a homography so that a thermal picture's edges fall on a visible picture's."""

from typing import Literal, NamedTuple

import cv2
import numpy as np

from heatlight.imaging.agreement import edge_field, tile_agreement
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, Points, Size, size_of

Motion = Literal["shift", "similarity", "affine", "homography"]

_UNITS = np.eye(9).reshape(9, 3, 3)
_SHIFT = [_UNITS[2], _UNITS[5]]
_SIMILARITY = [*_SHIFT, _UNITS[0] + _UNITS[4], _UNITS[3] - _UNITS[1]]
_GENERATORS = {
    "shift": np.array(_SHIFT),
    "similarity": np.array(_SIMILARITY),
    "affine": _UNITS[:6],
    "homography": _UNITS[:8],
}
_BLURS_AN_OCTAVE = 2
_MOST_ITERATIONS = 10
_SETTLED_PX = 0.05
_INVERSE = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def resizing(source_px: Size, target_px: Size) -> Points:
    """The homography from a picture's pixels to those of the same view at another size."""
    x, y = np.divide(target_px, source_px)
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def scale_at(homography: Points, point_xy: Points) -> float:
    """How many times the homography enlarges lengths at this point."""
    return float(np.sqrt(abs(np.linalg.det(homography) / (homography[2] @ [*point_xy, 1]) ** 3)))


class ReducedPhotograph(NamedTuple):
    """Without its margins, and small enough to search."""

    level: FloatImage  # its `visible_level`
    scene: FloatImage  # 1 on the scene, and 0 on borders and captions
    from_full: Points  # the homography from the whole photograph's pixels


class EdgeMatch:
    """A thermal and a visible picture, compared on the thermal one's view at one size.

    Every `placing` is a homography from the given thermal pixels to the given visible ones.
    """

    def __init__(
        self, thermal: FloatImage, seen: Mask, photo: ReducedPhotograph, side_px: int
    ) -> None:
        self.thermal = shrink_to_fit(thermal, side_px)
        self.seen = shrink_to_fit(seen.astype(np.float32), side_px) > 0.99
        self.level, self.scene = photo.level, photo.scene
        self.size_px = size_of(self.thermal)
        self.to_given = resizing(self.size_px, size_of(thermal))
        self._field = edge_field(self.thermal, self.seen)
        self._sources: dict[int, FloatImage] = {}

    def tiles(self, placing: Points) -> Points:
        """The agreement of each tile."""
        return tile_agreement(self._field, self._visible_field(placing))

    def fit(self, placing: Points, motion: Motion) -> Points:
        """Climb to the nearest peak of agreement, from up to about two pixels away."""
        width, height = self.size_px
        radius = max(width, height) / 2
        # Every second pixel is enough, in coordinates where each parameter moves a like amount.
        to_centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, radius]]) / radius
        every_second = np.diag([2.0, 2.0, 1.0])
        fixed, fixed_slopes = self._field[::2, ::2], _slopes(self._field)[::2, ::2].copy()
        flows = _flows(_GENERATORS[motion], to_centred @ every_second, size_of(fixed))
        jacobian = (
            flows[:, 0, :, None] * fixed_slopes[..., :2].reshape(-1, 2)
            + flows[:, 1, :, None] * fixed_slopes[..., 2:].reshape(-1, 2)
        ).reshape(len(flows), -1)
        normal = np.einsum("in,jn->ij", jacobian, jacobian).astype(float)
        normal += (1e-3 * np.trace(normal) / len(normal) + 1e-9) * np.eye(len(normal))
        moving = self._visible_field(placing)
        moving_slopes = _slopes(moving)
        energy = float(np.square(fixed_slopes).sum()) + 1e-9
        warp = np.eye(3)
        for _ in range(_MOST_ITERATIONS):
            values, slopes = (
                cv2.warpPerspective(image, warp @ every_second, size_of(fixed), flags=_INVERSE)
                for image in (moving, moving_slopes)
            )
            # Only what the two bands share curves the peak, so moves grow as that share falls.
            shared = max(float((slopes * fixed_slopes).sum()) / energy, 0.05)
            move_px = -np.linalg.solve(normal, np.einsum("in,n->i", jacobian, values.ravel()))
            move_px /= shared
            length_px = float(np.abs(move_px).max())
            change = np.tensordot(
                move_px * min(1, 0.7 / (length_px + 1e-9)), _GENERATORS[motion], 1
            )
            warp = warp @ np.linalg.solve(to_centred, (np.eye(3) + change / radius) @ to_centred)
            if length_px < _SETTLED_PX:
                break
        return placing @ self.to_given @ warp @ np.linalg.inv(self.to_given)

    def _visible_field(self, placing: Points) -> FloatImage:
        placing = placing @ self.to_given
        scale = scale_at(placing, np.divide(self.size_px, 2))
        # Rounded, so that placings which are nearly the same are blurred just the same.
        source = self._source(round(_BLURS_AN_OCTAVE * np.log2(max(scale, 1))))
        covered = cv2.warpPerspective(self.scene, placing, self.size_px, flags=_INVERSE)
        placing = resizing(size_of(self.level), size_of(source)) @ placing
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        level = cv2.warpPerspective(
            source, placing, self.size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return edge_field(level, self.seen & (covered > 0.5))

    def _source(self, blur: int) -> FloatImage:
        """The visible picture with no detail that this enlargement would alias."""
        if blur not in self._sources:
            scale = 2 ** (blur / _BLURS_AN_OCTAVE)
            source = shrink_to_fit(self.level, max(8, round(2 * max(self.level.shape) / scale)))
            sigma_px = 0.4 * min(scale, 2)
            self._sources[blur] = cv2.GaussianBlur(source, (0, 0), sigma_px) if blur else source
        return self._sources[blur]


def _slopes(field: FloatImage) -> FloatImage:
    """(H, W, 4): both channels' slopes along x, then along y."""
    orders = ((1, 0), (0, 1))
    return cv2.merge([cv2.Sobel(field, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in orders])


def _flows(generators: Points, to_centred: Points, size_px: Size) -> FloatImage:
    """(parameters, 2, pixels): how each parameter moves each pixel."""
    y, x = np.indices(size_px[::-1]).reshape(2, -1)
    points = np.einsum("ij,jn->in", to_centred, [x, y, np.ones_like(x)]).astype(np.float32)
    moved = np.einsum("kij,jn->kin", generators.astype(np.float32), points)
    return moved[:, :2] - points[:2] * moved[:, 2:]
