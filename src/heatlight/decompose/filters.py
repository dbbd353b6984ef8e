"""Small image filters that the solvers share. A field is (2, H, W): along x, then along y."""

from functools import lru_cache

import cv2
import numpy as np
import scipy  # which loads each of its slow parts only when that is used

from heatlight.model.arrays import FloatImage, Mask, Size, size_of


def blur(image: FloatImage, sigma_px: float) -> FloatImage:
    return cv2.GaussianBlur(image, (0, 0), sigma_px, borderType=cv2.BORDER_REFLECT)


def grow(image: FloatImage, radius_px: int) -> FloatImage:
    """The greatest value within a square around each pixel."""
    return cv2.dilate(image, np.ones((2 * radius_px + 1,) * 2, np.uint8))


def in_regions(mask: Mask, passes: Mask, least_share: float) -> Mask:
    """The connected regions of the mask in which more than that share of the pixels pass."""
    count, regions = cv2.connectedComponents(mask.view(np.uint8))
    passed_px, all_px = (np.bincount(regions[x], None, count) for x in (mask & passes, mask))
    return (passed_px > least_share * all_px)[regions]


def resized(image: FloatImage, size_px: Size) -> FloatImage:
    """Averaged when shrunk, and interpolated linearly when enlarged."""
    is_shrunk = size_px[0] < image.shape[1]
    return cv2.resize(
        image, size_px, interpolation=cv2.INTER_AREA if is_shrunk else cv2.INTER_LINEAR
    )


def resized_planes(planes: FloatImage, size_px: Size) -> FloatImage:
    """Likewise, for (C, H, W)."""
    return np.array([resized(plane, size_px) for plane in planes])


def gradients(image: FloatImage) -> FloatImage:
    """Forward differences, which lie between the pixels; zero in the last column and row."""
    field = np.empty((2, *image.shape), image.dtype)
    np.subtract(image[:, 1:], image[:, :-1], out=field[0, :, :-1])
    np.subtract(image[1:], image[:-1], out=field[1, :-1])
    field[0, :, -1] = field[1, -1] = 0
    return field


def integrate_gradients(
    along_x: FloatImage, along_y: FloatImage, *, flatness: float = 0.0
) -> FloatImage:
    """The zero-mean image whose `gradients` are nearest to these, both (H, W).

    `flatness` weighs a further cost on the square of the image itself.
    """
    adjoint = np.zeros(along_x.shape, dtype=np.float32)
    adjoint[:, 1:] += along_x[:, :-1]
    adjoint[:, :-1] -= along_x[:, :-1]
    adjoint[1:] += along_y[:-1]
    adjoint[:-1] -= along_y[:-1]
    spectrum = scipy.fft.dctn(adjoint, overwrite_x=True) * _inverse_laplacian(
        *adjoint.shape, flatness
    )
    return scipy.fft.idctn(spectrum, overwrite_x=True)


@lru_cache(maxsize=4)
def _inverse_laplacian(height: int, width: int, flatness: float) -> FloatImage:
    down, across = (4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2 for n in (height, width))
    eigenvalues = (down[:, None] + across + flatness).astype(np.float32)
    eigenvalues[0, 0] = np.inf
    return 1 / eigenvalues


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
