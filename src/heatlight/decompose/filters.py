"""Small image filters that the solvers share. A field is (2, H, W): along x, then along y."""

from collections.abc import Sequence

import cv2
import numpy as np

from heatlight.model.arrays import FloatImage, Mask, Size, size_of


def blur(image: FloatImage, sigma_px: float) -> FloatImage:
    return cv2.GaussianBlur(image, (0, 0), sigma_px, borderType=cv2.BORDER_REFLECT)


def grow(image: FloatImage, radius_px: int) -> FloatImage:
    """The greatest value within a square around each pixel."""
    return cv2.dilate(image, np.ones((2 * radius_px + 1,) * 2, np.uint8))


def resized(image: FloatImage, size_px: Size) -> FloatImage:
    """Averaged when shrunk, and interpolated linearly when enlarged."""
    is_shrunk = size_px[0] < image.shape[1]
    return cv2.resize(
        image, size_px, interpolation=cv2.INTER_AREA if is_shrunk else cv2.INTER_LINEAR
    )


def slopes(image: FloatImage) -> tuple[FloatImage, FloatImage]:
    """Central differences, which lie on the pixels."""
    along_x = cv2.Sobel(image, -1, 1, 0, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
    along_y = cv2.Sobel(image, -1, 0, 1, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
    return along_x, along_y


def dot(first: Sequence[FloatImage], second: Sequence[FloatImage]) -> FloatImage:
    """Of two pairs of images, each along x and along y."""
    return first[0] * second[0] + first[1] * second[1]


def length(first: FloatImage, second: FloatImage) -> FloatImage:
    # Several times faster than np.hypot, whose care over overflow these values do not need.
    return np.sqrt(first * first + second * second)


def gradients(image: FloatImage) -> FloatImage:
    """Forward differences, which lie between the pixels; zero in the last column and row."""
    field = np.empty((2, *image.shape), image.dtype)
    np.subtract(image[:, 1:], image[:, :-1], out=field[0, :, :-1])
    np.subtract(image[1:], image[:-1], out=field[1, :-1])
    field[0, :, -1] = field[1, -1] = 0
    return field


def sigmoid(logit: FloatImage) -> FloatImage:
    # OpenCV's exp is several times faster than numpy's, and overflows quietly.
    return 1 / (1 + cv2.exp(-logit.reshape(-1, logit.shape[-1])).reshape(logit.shape))


def filled(image: FloatImage, known: Mask) -> FloatImage:
    """Replace the unknown pixels smoothly from the known ones; zeros if none is known."""
    if known.all():
        return image
    weight = known.astype(np.float32)
    weight = weight if image.ndim == 2 else np.dstack([weight] * image.shape[2])
    return _spread(np.where(weight > 0, image, 0), weight)


def _spread(weighted: FloatImage, weight: FloatImage) -> FloatImage:
    height, width = weight.shape[:2]
    if weight.min() > 0.5 or max(height, width) == 1:
        return weighted / np.maximum(weight, 1e-20)
    half = ((width + 1) // 2, (height + 1) // 2)
    coarse_weighted, coarse_weight = (
        cv2.resize(image, half, interpolation=cv2.INTER_AREA) for image in (weighted, weight)
    )
    boost = 1 / np.maximum(coarse_weight, 0.25)
    coarse = _spread(coarse_weighted * boost, coarse_weight * boost)
    return weighted + (1 - weight) * resized(coarse, size_of(weight))
