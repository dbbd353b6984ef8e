"""From a colour camera's counts to one linear RGB image: levels, demosaicing and HDR merging."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.colour import largest_channel, srgb_to_linear
from heatlight.model.arrays import FloatImage, Mask, Pixels
from heatlight.model.camera_info import BayerPattern, CameraInfo
from heatlight.model.shot import Shot, Take

CLIPPED_LEVEL = 0.995

# Sensors turn non-linear before they clip, and a mean of frames hides that some of them clipped.
_TRUSTED_LEVEL = 0.8
_USELESS_LEVEL = 0.95

_REACH_PX = 3  # no demosaiced pixel depends on a sample further away than this

Sites = tuple[slice, slice]

_GREEN_ESTIMATE = np.array([[-0.25, 0.5, 0.5, 0.5, -0.25]], np.float32)
_SLOPE = np.array([[-1, 0, 1]], np.float32)
_CURVATURE = np.array([[-1, 0, 2, 0, -1]], np.float32)
_BILINEAR = np.array([0.5, 1, 0.5], np.float32)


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
    pixels_dn = takes[0].pixels_dn
    if _white_dn(pixels_dn, camera) is None:
        clipped = np.zeros(pixels_dn.shape[:2], bool)
    else:
        clipped = _peak(pixels_dn, camera, 1) >= CLIPPED_LEVEL
    image = _linear_rgb(pixels_dn, camera) if len(takes) == 1 else _merged(takes, camera)
    return np.maximum(image, 0, out=image), clipped


def exposure_value(shot: Shot) -> float | None:
    """An upper bound on the EV at ISO 100 (15 in sun, 7 in a room); None with no exposure time.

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


def _peak(pixels_dn: Pixels, camera: CameraInfo, reach_px: int) -> FloatImage:
    """Each pixel's highest level: in any channel or, in a mosaic, within this reach."""
    if pixels_dn.ndim == 3:
        pixels_dn = largest_channel(pixels_dn)
    levels, square = to_levels(pixels_dn, camera), np.ones((2 * reach_px + 1,) * 2, np.uint8)
    return cv2.dilate(levels, square) if camera.bayer_pattern else levels


def _linear_rgb(pixels_dn: Pixels, camera: CameraInfo) -> FloatImage:
    has_table = pixels_dn.dtype == np.uint8  # 256 levels are decoded once, and looked up
    linear = to_levels(np.arange(256, dtype=np.uint8) if has_table else pixels_dn, camera)
    linear = linear if camera.linear else srgb_to_linear(linear)
    linear = cv2.LUT(pixels_dn, linear) if has_table else linear
    gains = np.array(camera.white_balance, np.float32)
    if linear.ndim == 3:
        return linear if (gains == 1).all() else np.multiply(linear, gains, out=linear)
    if camera.bayer_pattern is None:
        return linear[..., None] * gains
    # White-balance first: at an edge, demosaicing assumes that grey has equal channels.
    for channel, sites in colour_sites(camera.bayer_pattern):
        linear[sites] *= gains[channel]
    return demosaic(linear, camera.bayer_pattern)


def _merged(shortest_first: Sequence[Take], camera: CameraInfo) -> FloatImage:
    """One linear image, on the scale of the shortest exposure. Holds one exposure at a time.

    Under photon noise the best estimate is all the light collected over all the time spent
    collecting it. An exposure fades out of both sums where it nears saturation, in all channels
    together, so that hues do not shift. The shortest always counts, as nothing can replace it.
    """
    shortest, *longer = shortest_first
    light = _linear_rgb(shortest.pixels_dn, camera)
    time = np.ones(light.shape[:2], np.float32)
    for take in longer:
        peak = _peak(take.pixels_dn, camera, _REACH_PX)
        weight = np.clip((_USELESS_LEVEL - peak) / (_USELESS_LEVEL - _TRUSTED_LEVEL), 0, 1)
        light += weight[..., None] * _linear_rgb(take.pixels_dn, camera)
        time += weight * np.float32((take.exposure_s or 0) / (shortest.exposure_s or 1))
    light /= time[..., None]
    return light


def colour_sites(pattern: BayerPattern) -> Iterator[tuple[int, Sites]]:
    """The RGB channel and the index of each of a mosaic's four interleaved grids."""
    for position, letter in enumerate(pattern):
        row, column = divmod(position, 2)
        yield "RGB".index(letter), (slice(row, None, 2), slice(column, None, 2))


def demosaic(mosaic: FloatImage, pattern: BayerPattern) -> FloatImage:
    """(H, W) to (H, W, 3) RGB, after Hamilton and Adams. Measured samples are kept as they are.

    Green is interpolated along edges, not across them. Red and blue follow it, through their
    differences from green, which are smooth where the image is not. OpenCV's own demosaicing
    fringes edges with colour, and takes only integers, which would undo averaging frames.
    """
    measured = np.zeros((3, *mosaic.shape), bool)
    for channel, sites in colour_sites(pattern):
        measured[channel][sites] = True
    green = _within_neighbours(_green_along_edges(mosaic), mosaic, measured[1])
    np.copyto(green, mosaic, where=measured[1])

    def following_green(known: Mask) -> FloatImage:
        difference = cv2.sepFilter2D((mosaic - green) * known, -1, _BILINEAR, _BILINEAR)
        return _within_neighbours(green + difference, mosaic, known)

    return cv2.merge([following_green(measured[0]), green, following_green(measured[2])])


def _within_neighbours(estimate: FloatImage, mosaic: FloatImage, known: Mask) -> FloatImage:
    """Limit to the adjacent samples' range. Overshoot would leave dots along coloured edges."""
    adjacent, far = np.ones((3, 3), np.uint8), np.finfo(np.float32).max
    lowest = cv2.erode(np.where(known, mosaic, far), adjacent)
    highest = cv2.dilate(np.where(known, mosaic, -far), adjacent)
    return np.minimum(np.maximum(estimate, lowest), highest)


def _green_along_edges(mosaic: FloatImage) -> FloatImage:
    """Valid at red and blue sites. OpenCV's default border mirrors, which keeps the pattern."""

    def roughness(slope: FloatImage, curvature: FloatImage) -> FloatImage:
        return np.abs(cv2.filter2D(mosaic, -1, slope)) + np.abs(cv2.filter2D(mosaic, -1, curvature))

    in_row = roughness(_SLOPE, _CURVATURE)
    in_column = roughness(_SLOPE.T, _CURVATURE.T)
    total = in_row + in_column
    row_share = np.divide(in_column, total, out=np.full_like(total, 0.5), where=total > 0)
    # A soft choice, since a hard one draws mazes in noise.
    row_weight = row_share**2 / (row_share**2 + (1 - row_share) ** 2)
    from_row = cv2.filter2D(mosaic, -1, _GREEN_ESTIMATE)
    from_column = cv2.filter2D(mosaic, -1, _GREEN_ESTIMATE.T)
    return from_column + row_weight * (from_row - from_column)
