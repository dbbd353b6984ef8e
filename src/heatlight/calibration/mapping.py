"""Carrying points between the two images."""

import math

import numpy as np
from numpy.typing import NDArray

from heatlight.errors import CalibrationError
from heatlight.model.arrays import FloatImage, Mask, Points, Size
from heatlight.model.calibration import Calibration, check_distance
from heatlight.model.lens import Lens

Indices = NDArray[np.intp]


def thermal_from_visible(
    calibration: Calibration, points_xy: Points, *, distance_m: float | None = None
) -> Points:
    """Where (..., 2) visible pixels lie in the thermal image; NaN behind the thermal camera.

    `distance_m` replaces the calibration's working distance where `follows_distance` is true,
    or where it is infinite.
    """
    homography = np.linalg.inv(homography_at(calibration, distance_m)).astype(float)
    return _carry(points_xy, calibration.visible_lens, homography, calibration.thermal_lens)


def visible_from_thermal(
    calibration: Calibration, points_xy: Points, *, distance_m: float | None = None
) -> Points:
    """The inverse of `thermal_from_visible`."""
    homography = homography_at(calibration, distance_m)
    return _carry(points_xy, calibration.thermal_lens, homography, calibration.visible_lens)


def homography_at(calibration: Calibration, distance_m: float | None = None) -> Points:
    """Thermal to visible undistorted pixels, signed so that what both cameras see has w > 0."""
    check_distance(distance_m)
    if parts := calibration.stereo_parts():
        stereo, visible, thermal = parts
        usable = uses_distance(calibration, distance_m)
        return stereo.homography(visible, thermal, distance_m if usable else None)
    homography = np.array(calibration.visible_from_thermal)
    width, height = calibration.thermal_size_px
    return homography if homography[2] @ [width / 2, height / 2, 1] > 0 else -homography


def uses_distance(calibration: Calibration, distance_m: float | None) -> bool:
    """Infinity needs no square size, so every stereo calibration follows it."""
    return calibration.follows_distance or bool(calibration.stereo and distance_m == math.inf)


def thermal_at_depth(
    calibration: Calibration, points_xy: Points, inverse_depth: FloatImage | float
) -> Points:
    """Where a stereo calibration puts visible pixels that each have their own 1 / depth."""
    parts = calibration.stereo_parts()
    assert parts
    stereo, visible, thermal = parts
    rays = visible.unproject(points_xy) @ np.transpose(stereo.rotation)
    return thermal.project(rays + np.multiply.outer(inverse_depth, stereo.translation))


def with_homography(calibration: Calibration, homography: Points) -> Calibration:
    """The same lenses, joined by this homography at every distance."""
    rows = tuple(map(tuple, homography.tolist()))
    return calibration.model_copy(update={"stereo": None, "visible_from_thermal": rows})


def apply_homography(homography: Points | FloatImage, points_xy: Points | FloatImage) -> Points:
    """Transform (..., 2) points; NaN for those past the horizon (w <= 0)."""
    moved = np.asarray(points_xy, dtype=float) @ homography[:, :2].T + homography[:, 2]
    return moved[..., :2] / np.where(moved[..., 2:] > 1e-12, moved[..., 2:], np.nan)


def linear_part(calibration: Calibration) -> Points:
    """The 2x2 map from a step in the middle of the thermal image to one in the visible image."""
    middle = np.divide(calibration.thermal_size_px, 2)
    origin, *ends = visible_from_thermal(calibration, middle + np.eye(3, 2, -1))
    return np.transpose(ends - origin)


def thermal_pixel_px(calibration: Calibration) -> float:
    """The width of the middle thermal pixel, in visible pixels."""
    return math.sqrt(abs(np.linalg.det(linear_part(calibration))))


def rms(errors_xy: Points) -> Points:
    """The root-mean-square length of each (..., N, 2) set of errors."""
    return np.sqrt((errors_xy**2).sum(axis=-1).mean(axis=-1))


def pixel_grid(size_px: Size, within_px: Size | None = None) -> FloatImage:
    """(H, W, 2): each pixel's own (x, y), or its place in the same view at another size."""
    sides = zip(size_px, within_px or size_px, strict=True)
    x, y = ((np.arange(own, dtype=np.float32) + 0.5) * (full / own) - 0.5 for own, full in sides)
    return np.dstack(np.meshgrid(x, y))


def mesh(low_xy: Points, high_xy: Points, count: int = 33) -> Points:
    """(count², 2) points, spread evenly over a box."""
    return np.dstack(np.meshgrid(*np.linspace(low_xy, high_xy, count).T)).reshape(-1, 2)


def inside(points_xy: Points | FloatImage, size_px: Size) -> Mask:
    """Which points fall on a picture of this size."""
    x, y = points_xy[..., 0], points_xy[..., 1]
    return (x >= -0.5) & (y >= -0.5) & (x <= size_px[0] - 0.5) & (y <= size_px[1] - 0.5)


def check_sizes(
    calibration: Calibration,
    visible_size_px: Size | None = None,
    thermal_size_px: Size | None = None,
) -> None:
    """Refuse frames of another size: a crop and a rescaling cannot be told apart."""
    for band, found, expected in (
        ("visible", visible_size_px, calibration.visible_size_px),
        ("thermal", thermal_size_px, calibration.thermal_size_px),
    ):
        if found is not None and tuple(found) != expected:
            remedy = "Use frames of that size, or calibrate again."
            if calibration.sizes_are_guessed:
                remedy = "That is a guess: add size1 and size2, each [width, height], to its file."
            raise CalibrationError(
                f"The {band} image is {found[0]}x{found[1]}, but the calibration was made for "
                f"{expected[0]}x{expected[1]}. {remedy}",
                code="frame_size",
            )


def for_frames(calibration: Calibration, visible_px: Size, thermal_px: Size) -> Calibration:
    """Check the frame sizes. Guessed sizes within 20% of these are replaced by them."""
    sizes = {"visible_size_px": visible_px, "thermal_size_px": thermal_px}
    guesses = calibration.visible_size_px, calibration.thermal_size_px
    if calibration.sizes_are_guessed and np.allclose(guesses, [visible_px, thermal_px], rtol=0.2):
        return calibration.model_copy(update={**sizes, "sizes_are_guessed": None})
    check_sizes(calibration, visible_px, thermal_px)
    return calibration


def _carry(points: Points, source: Lens | None, homography: Points, target: Lens | None) -> Points:
    moved = apply_homography(homography, source.undistort(points) if source else points)
    return target.distort(moved) if target else moved
