"""What the Boson and the Lepton share: 16-bit video with a few rows of telemetry."""

import platform

import numpy as np

from heatlight.capture.uvc.video_mode import RAW_FORMAT, VideoMode
from heatlight.errors import CameraError
from heatlight.model.arrays import Pixels, Size, size_of
from heatlight.model.camera_spec import CameraSpec

SENSOR_RANGE_K = (213.0, 393.0)  # telemetry that says otherwise is not telemetry
_SCENE_RANGE_K = (200.0, 450.0)


def thermal_mode(
    name: str, spec: CameraSpec, sizes_px: tuple[Size, ...], rate_hz: float | None = None
) -> VideoMode:
    """16-bit video in the first of `sizes_px` that the camera has, unless `spec` chooses."""
    if spec.pixel_format not in (None, RAW_FORMAT.strip(), RAW_FORMAT):
        raise CameraError(
            f'The {name} is always read as Y16, not as "{spec.pixel_format}". '
            "Remove `pixel_format` from the rig file."
        )
    if spec.size_px is not None and spec.size_px not in sizes_px:
        raise CameraError(
            f"The {name} has no size {list(spec.size_px)}. Remove `size_px` from the rig file, "
            f"or choose from {', '.join(str(list(size)) for size in sizes_px)}."
        )
    return VideoMode(
        sizes_px=(spec.size_px,) if spec.size_px else sizes_px,
        fourcc=RAW_FORMAT,
        frame_rate_hz=spec.frame_rate_hz or rate_hz,
    )


def full_depth(name: str, pixels: Pixels, sizes_px: tuple[Size, ...]) -> Pixels:
    """The (H, W) counts of a picture, which OpenCV may silently have made 8-bit."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.dtype != np.uint16 or pixels.ndim != 2:
        advice = (
            "macOS cannot deliver its 16-bit video, so use Linux or Windows."
            if platform.system() == "Darwin"
            else "Close other programs that use it, unplug it, and try again."
        )
        raise CameraError(
            f"The {name} sent its 8-bit auto-contrast picture ({pixels.dtype}, {pixels.shape}) "
            f"in place of 16-bit counts. {advice}"
        )
    if size_of(pixels) not in sizes_px:
        width, height = size_of(pixels)
        raise CameraError(
            f"The {name} sent frames of {width}x{height}, a size that it does not have. "
            "Check `family` and `device` in the rig file."
        )
    return pixels


def refuse_auto_contrast(name: str, pixels_dn: Pixels) -> None:
    """Raw counts lie in the thousands. With AGC on, 16-bit video carries 8-bit values."""
    if pixels_dn.max() <= 255:
        raise CameraError(
            f"The {name} sent 8-bit auto-contrast values inside its 16-bit video. "
            "Another program left AGC on: unplug the camera to reset it."
        )


def reads_as_temperature(pixels_dn: Pixels, kelvin_per_count: float) -> bool:
    """A guard on scales that we could not confirm on hardware."""
    coldest_k, hottest_k = _SCENE_RANGE_K
    return coldest_k <= float(np.median(pixels_dn)) * kelvin_per_count <= hottest_k
