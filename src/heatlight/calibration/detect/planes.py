"""Single-channel images (planes) in which a board may show, and sampling from them."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, Pixels, Points, scaled_size, size_of

_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_DARK = 0.05  # keeps the noise of black pixels out of the colour ratios
_LEAST_COLOUR = 0.01
_RAINBOW_SATURATION = 0.8


def planes_of(image: Pixels) -> list[FloatImage]:
    """Brightness and, for a colour picture, two colour ratios; for a very vivid one, hue too.

    Foil can be as dark as the plate beside it, and a false-colour palette need not grow brighter.
    """
    image = np.asarray(image, dtype=np.float32)
    low, middle, high = percentiles(image, [0.01, 50, 99.99])
    if not np.isfinite(image).all():
        image = np.nan_to_num(image, nan=middle, posinf=high, neginf=low)
    image = (image - np.float32(low)) / np.float32((high - low) or 1.0)
    if image.ndim == 2:
        return [_without_dead_pixels(image)]
    positive = np.maximum(image, 0)
    red, green, blue = cv2.split(positive)
    ratios = [(a - b) / (a + b + _DARK) for a, b in ((red, green), (blue, (red + green) / 2))]
    coloured = [ratio for ratio in ratios if ratio[::8, ::8].std() > _LEAST_COLOUR]
    if np.median(cv2.cvtColor(positive[::8, ::8], cv2.COLOR_RGB2HSV)[..., 1]) > _RAINBOW_SATURATION:
        coloured.append(cv2.cvtColor(positive, cv2.COLOR_RGB2HSV)[..., 0] / 360)
    return [_without_dead_pixels(grey(image)), *coloured]


class Resized:
    """An image at another scale. It may be the part of a larger one from `origin_xy` on."""

    def __init__(self, image: FloatImage, scale: float, origin_xy: ArrayLike = 0) -> None:
        size_px = scaled_size(size_of(image), scale)
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        self.pixels = cv2.resize(image, size_px, interpolation=method)
        self._scale, self._origin = np.divide(size_px, size_of(image)), np.asarray(origin_xy)

    def from_source(self, points_xy: Points) -> Points:
        return (points_xy - self._origin + 0.5) * self._scale - 0.5

    def to_source(self, points_xy: Points) -> Points:
        return (points_xy + 0.5) / self._scale - 0.5 + self._origin


def blurred(plane: FloatImage, sigma_px: float) -> FloatImage:
    return cv2.GaussianBlur(plane, (0, 0), sigma_px, borderType=cv2.BORDER_REPLICATE)


def sample(plane: FloatImage, points_xy: Points) -> FloatImage:
    """Bilinear values at (N, M, 2) points."""
    where = np.clip(np.nan_to_num(points_xy), -1, 30_000).astype(np.float32)
    return cv2.remap(plane, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _without_dead_pixels(plane: FloatImage) -> FloatImage:
    return np.clip(plane, cv2.erode(plane, _NEIGHBOURS), cv2.dilate(plane, _NEIGHBOURS))
