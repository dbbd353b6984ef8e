"""One raw frame as a small picture and a focus score, in a few milliseconds: for live view."""

from dataclasses import replace

import cv2
import numpy as np

from heatlight.imaging.colour import grey, linear_to_srgb, percentiles
from heatlight.imaging.develop import colour_sites, develop_visible
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, scaled_size, size_of
from heatlight.model.camera_info import BayerPattern, CameraInfo
from heatlight.model.shot import Take

_SRGB_OF_ROOT = (linear_to_srgb(np.linspace(0, 1, 256) ** 2) * 255 + 0.5).astype(np.uint8)
_JPEG_QUALITY = 82

_WINDOW_PX = 256
_FINE_PX, _COARSE_PX = 1.0, 3.0
_STRONGEST_PERCENT = 5
_LEAST_SLOPE = 0.15  # in noise levels a pixel; noise alone reaches 0.06


def develop_quickly(
    pixels_dn: Pixels, camera: CameraInfo, longest_side_px: int
) -> tuple[FloatImage, Mask]:
    """`develop_visible` with plain demosaicing, and shrunk before any arithmetic."""
    if camera.bayer_pattern:
        pixels_dn = _plain_rgb(pixels_dn, camera.bayer_pattern, longest_side_px)
    small = shrink_quickly(pixels_dn, longest_side_px)
    return develop_visible([Take(small)], replace(camera, bayer_pattern=None))


def shrink_quickly(image: Pixels, longest_side_px: int) -> Pixels:
    """`shrink_to_fit` by halves, which is several times quicker and aliases a little."""
    while (scale := longest_side_px / max(image.shape[:2])) < 1:
        image = cv2.resize(image, scaled_size(size_of(image), max(scale, 0.5)))
    return image


def quick_srgb(linear: FloatImage, *, white: float | None = None) -> ByteImage:
    """`srgb_preview` of an RGB image with no negative values, through a table."""
    white = white or percentiles(linear[::8, ::8], [99.5])[0] or 1.0
    return cv2.LUT(cv2.convertScaleAbs(cv2.sqrt(linear), alpha=255 / white**0.5), _SRGB_OF_ROOT)


def quick_thermal(pixels_dn: Pixels) -> ByteImage:
    """`thermal_preview`, with its range from a sparse sample."""
    low, high = percentiles(pixels_dn[::4, ::4], [0.5, 99.5])
    gain = 255 / ((high - low) or 1.0)
    indices = cv2.addWeighted(pixels_dn, gain, pixels_dn, 0, -low * gain, dtype=cv2.CV_8U)
    return cv2.cvtColor(cv2.applyColorMap(indices, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def quick_jpeg(picture: ByteImage) -> bytes:
    """An RGB picture, small enough to stream over a phone's Wi-Fi."""
    ordered = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", ordered, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def centre_crop(pixels: Pixels, share: float) -> Pixels:
    """The middle of an image. It starts on an even row and column, so a mosaic keeps its order."""
    top, left = (int(side * (1 - share) / 4) * 2 for side in pixels.shape[:2])
    return pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]


def _plain_rgb(mosaic: Pixels, pattern: BayerPattern, longest_side_px: int) -> Pixels:
    if max(mosaic.shape) < 2 * longest_side_px:
        conversion = getattr(cv2, f"COLOR_Bayer{pattern}2RGB")
        return cv2.cvtColor(mosaic.astype(np.uint16, copy=False), conversion)
    even = mosaic[: mosaic.shape[0] // 2 * 2, : mosaic.shape[1] // 2 * 2]
    sites = dict(colour_sites(pattern))  # one pixel for each 2x2 cell, with one of its greens
    return cv2.merge([even[sites[channel]] for channel in range(3)])


def sharpness(pixels_dn: Pixels) -> float | None:
    """Near 0 for a blur and near 1 for crisp steps, in the middle of the frame; None with no edges.

    It is how much steeper the strongest edges are at a fine scale than at a coarse one, so
    exposure and contrast cancel. The fine blur also evens out a Bayer mosaic.
    """
    share = min(_WINDOW_PX / min(pixels_dn.shape[:2]), 1.0)
    image = np.nan_to_num(grey(centre_crop(pixels_dn, share)))
    if min(image.shape) < 4 * _COARSE_PX:
        return None
    fine, coarse = _slopes(image, _FINE_PX), _slopes(image, _COARSE_PX)
    energy = coarse[0] ** 2 + coarse[1] ** 2
    threshold = np.percentile(energy[::2, ::2], 100 - _STRONGEST_PERCENT)
    if np.sqrt(threshold) <= _LEAST_SLOPE * _noise(image):
        return None
    strongest = energy >= threshold
    # Project the fine gradient onto the coarse one, so that noise averages out.
    along = (fine[0] * coarse[0] + fine[1] * coarse[1])[strongest].sum() / energy[strongest].sum()
    return max(float(along) - 1, 0.0)


def _slopes(image: FloatImage, blur_px: float) -> list[FloatImage]:
    smooth = cv2.GaussianBlur(image, (0, 0), blur_px)
    return [cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))]


def _noise(image: FloatImage) -> float:
    """From second differences between pixels of one colour."""
    sites = image[::2, ::2]
    return float(np.median(np.abs(np.diff(sites, 2)))) / 0.6745 / 6**0.5
