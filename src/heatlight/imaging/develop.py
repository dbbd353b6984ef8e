"""From a colour camera's counts to one linear RGB image."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.colour import srgb_to_linear
from heatlight.imaging.demosaic import REACH_PX, colour_sites, demosaic
from heatlight.imaging.hdr import Exposure, merge_exposures
from heatlight.model.arrays import FloatImage, Mask, Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.model.shot import Shot, Take

CLIPPED_LEVEL = 0.995


def develop_visible(takes: Sequence[Take], camera: CameraInfo) -> tuple[FloatImage, Mask]:
    """Linear, white-balanced RGB (H, W, 3), and where even the shortest exposure clipped.

    0 is the black level and 1, before white balance, is the white level of the shortest
    exposure. Float images with no white level keep their values, and never clip.
    """
    if not takes or (len(takes) > 1 and not all(take.exposure_s for take in takes)):
        raise InputError(
            "The shot has no visible image, or a bracket without exposure times. Take it again."
        )
    takes = sorted(takes, key=lambda take: take.exposure_s or 0.0)
    levels = to_levels(takes[0].pixels_dn, camera)
    if _white_dn(takes[0].pixels_dn, camera) is None:
        clipped = np.zeros(levels.shape[:2], bool)
    else:
        clipped = _peak(levels, 1 if camera.bayer_pattern else 0) >= CLIPPED_LEVEL
    if len(takes) == 1:
        image = _linear_rgb(levels, camera)
    else:
        image = merge_exposures(_exposures(takes, camera))
    return np.maximum(image, 0, out=image), clipped


def exposure_value(shot: Shot) -> float | None:
    """The scene's EV at ISO 100, at most: about 15 in sun, 7 in a room. None with no exposure time.

    Where the aperture and ISO are unknown, as on a rig, those that need most light are assumed.
    """
    settings = shot.visible_camera.settings
    known = {**settings, "exposure_s": settings.get("exposure_s") or shot.visible[0].exposure_s}
    numbers = {k: x for k, x in known.items() if isinstance(x, int | float) and x > 0}
    if "exposure_s" not in numbers:
        return None
    f_number, iso = numbers.get("f_number", 16), numbers.get("iso", 100)
    return float(np.log2(f_number**2 / numbers["exposure_s"] * 100 / iso))


def to_levels(pixels_dn: Pixels, camera: CameraInfo) -> FloatImage:
    """A new array in which the camera's black level is 0 and its white level is 1."""
    levels = pixels_dn.astype(np.float32)
    levels -= np.float32(camera.black_level_dn)
    white_dn = _white_dn(pixels_dn, camera)
    if white_dn is not None:
        levels /= np.float32(white_dn - camera.black_level_dn)
    return levels


def _white_dn(pixels_dn: Pixels, camera: CameraInfo) -> float | None:
    if camera.white_level_dn is None and np.issubdtype(pixels_dn.dtype, np.integer):
        return float(np.iinfo(pixels_dn.dtype).max)
    return camera.white_level_dn


def _exposures(takes: Sequence[Take], camera: CameraInfo) -> Iterator[Exposure]:
    for take in takes:
        levels = to_levels(take.pixels_dn, camera)
        peak = _peak(levels, REACH_PX if camera.bayer_pattern else 0)
        yield Exposure(_linear_rgb(levels, camera), peak, take.exposure_s or 0.0)


def _peak(levels: FloatImage, reach_px: int) -> FloatImage:
    if levels.ndim == 3:
        levels = np.maximum(np.maximum(levels[..., 0], levels[..., 1]), levels[..., 2])
    return cv2.dilate(levels, np.ones((2 * reach_px + 1,) * 2, np.uint8))


def _linear_rgb(levels: FloatImage, camera: CameraInfo) -> FloatImage:
    """May overwrite `levels`."""
    linear = levels if camera.linear else srgb_to_linear(levels)
    gains = np.array(camera.white_balance, np.float32)
    if linear.ndim == 3:
        linear *= gains
        return linear
    if camera.bayer_pattern is None:
        return linear[..., None] * gains
    # Balanced first, grey has equal channels, which is what demosaicing assumes at an edge.
    for channel, sites in colour_sites(camera.bayer_pattern):
        linear[sites] *= gains[channel]
    return demosaic(linear, camera.bayer_pattern)
