"""sRGB encoding, and previews of linear images."""

from functools import reduce

import cv2
import numpy as np

from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, as_rgb

_STATISTICS_SIDE_PX = 512
_SUM = np.ones((1, 3), np.float32)


def srgb_to_linear(encoded: Pixels) -> FloatImage:
    """Decode values in 0..1."""
    encoded = np.asarray(encoded, dtype=np.float32)
    curve = ((np.maximum(encoded, 0.04045) + 0.055) / 1.055) ** 2.4
    return np.where(encoded <= 0.04045, encoded / 12.92, curve).astype(np.float32, copy=False)


def linear_to_srgb(linear: Pixels) -> FloatImage:
    """Encode values, clipped to 0..1."""
    linear = np.clip(np.asarray(linear, dtype=np.float32), 0, 1)
    curve = 1.055 * linear ** (1 / 2.4) - 0.055
    return np.where(linear <= 0.0031308, linear * 12.92, curve).astype(np.float32, copy=False)


def grey(image: Pixels) -> FloatImage:
    """The mean over channels, which is the paper's intensity. Any alpha is left out."""
    image = np.asarray(image, dtype=np.float32)
    if image.ndim != 3:
        return image
    return cv2.transform(image[..., :3], _SUM) / 3 if image.shape[2] > 2 else image[..., 0]


def largest_channel(image: Pixels) -> Pixels:
    """Many times quicker than `max` along the last axis."""
    return reduce(np.maximum, np.moveaxis(image, -1, 0))


def is_grey(image: Pixels) -> bool:
    """Whether it has one channel, or three that are the same."""
    return image.ndim == 2 or np.array_equal(image, image[..., [1, 2, 0]], equal_nan=True)


def percentiles(image: Pixels, levels: list[float], where: Mask | None = None) -> list[float]:
    """Percentiles of the finite values, from an even sample; zeros if there are none."""
    stride = max(1, max(image.shape[:2]) // _STATISTICS_SIDE_PX)
    sample = image[::stride, ::stride]
    sample = sample if where is None else sample[where[::stride, ::stride]]
    sample = sample[np.isfinite(sample)]
    return np.percentile(sample, levels).tolist() if sample.size else [0.0] * len(levels)


def srgb_preview(linear: Pixels, *, white: float | None = None) -> ByteImage:
    """8-bit sRGB (H, W, 3). By default only the brightest 0.5% of values clip."""
    white = white or percentiles(linear, [99.5])[0] or 1.0
    encoded = linear_to_srgb(np.nan_to_num(linear / np.float32(white)))
    return as_rgb((encoded * 255 + 0.5).astype(np.uint8))


def thermal_preview(thermal: Pixels, seen: Mask | None = None) -> ByteImage:
    """False colour (H, W, 3), stretched over the scene's own range; mid-grey where unseen."""
    low, high = percentiles(thermal, [0.5, 99.5], seen)
    level = np.nan_to_num((thermal.astype(np.float32) - low) / ((high - low) or 1.0))
    indices = (np.clip(level, 0, 1) * 255).astype(np.uint8)
    picture = cv2.cvtColor(cv2.applyColorMap(indices, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    if seen is not None:
        picture[~seen] = 128
    return picture
