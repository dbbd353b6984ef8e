"""Users' image files as takes and shots. Every failure is one of our errors, with its cause."""

from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.false_colour import UnknownPaletteError
from heatlight.imaging.formats.flir import FlirFile, open_flir
from heatlight.imaging.formats.mix_ups import (
    check_order_by_content,
    check_order_by_format,
    check_order_of_colour_pair,
    not_a_pair,
)
from heatlight.imaging.formats.names import stem_of
from heatlight.imaging.formats.pictures import Picture, read_picture
from heatlight.imaging.formats.thermal import read_thermogram
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band
from heatlight.model.radiometry import Radiometry
from heatlight.model.reading_options import Encoding, ThermalUnit
from heatlight.model.shot import Shot, Take
from heatlight.model.text import printable

__all__ = ["Encoding", "read_pair", "read_pixels", "read_thermal", "read_visible"]

_RECOMPRESSION_DN = 4


def read_pixels(path: Path) -> Pixels:
    """Upright RGB or grey pixels as uint8, uint16 or float32, and black where transparent."""
    return read_picture(Path(path)).pixels


def read_visible(path: Path, *, encoding: Encoding = "auto") -> tuple[Take, CameraInfo]:
    """A photograph; from a FLIR radiometric JPEG, the one embedded in it."""
    path = Path(path)
    flir = open_flir(path)
    picture = flir.photograph() if flir else read_picture(path)
    return Take(picture.pixels), _visible_camera(picture, encoding)


def read_thermal(
    path: Path,
    *,
    black_hot: bool = False,
    palette: str | None = None,
    thermal_unit: ThermalUnit | None = None,
    array: str | None = None,
) -> tuple[Take, CameraInfo]:
    """A thermal image, in which higher is hotter and NaN is no reading."""
    heat = read_thermogram(
        Path(path), black_hot=black_hot, palette=palette, unit=thermal_unit, array=array
    )
    return Take(heat.values), _thermal_camera(heat)


def read_pair(
    visible: Path,
    thermal: Path | None = None,
    *,
    encoding: Encoding = "auto",
    black_hot: bool = False,
    palette: str | None = None,
    thermal_unit: ThermalUnit | None = None,
    array: str | None = None,
) -> Shot:
    """Two files, or one FLIR radiometric JPEG, as a shot.

    Only an embedded photograph comes with a calibration: the camera's own estimate. What was
    assumed in reading is in the shot's concerns.
    """
    visible = Path(visible)
    flir = open_flir(visible)
    if thermal is None:
        if flir is None:
            raise not_a_pair(visible)
        photo, heat = flir.photograph(), flir.thermogram()
    else:
        thermal = Path(thermal)
        check_order_by_format(visible, thermal)
        photo = flir.photograph() if flir else read_picture(visible)
        try:
            heat = read_thermogram(
                thermal, black_hot=black_hot, palette=palette, unit=thermal_unit, array=array
            )
        except UnknownPaletteError:
            check_order_of_colour_pair(visible, photo.pixels, thermal)
            raise
        check_order_by_content(visible, photo.pixels, thermal, heat)
        flir = flir or _source_of(photo, thermal)
    calibration = flir.alignment(size_of(photo.pixels), size_of(heat.values)) if flir else None
    return _as_shot(visible, photo, heat, encoding, calibration)


def _source_of(photo: Picture, thermal: Path) -> FlirFile | None:
    """The thermal file, if the photograph is a copy of the one embedded in it."""
    with suppress(InputError):
        if (flir := open_flir(thermal)) and (
            own := flir.photograph().pixels
        ).shape == photo.pixels.shape:
            difference = own[::4, ::4].astype(np.float32) - photo.pixels[::4, ::4]
            return flir if np.abs(difference).mean() < _RECOMPRESSION_DN else None
    return None


def _as_shot(
    path: Path,
    photo: Picture,
    heat: Thermogram,
    encoding: Encoding,
    calibration: Calibration | None,
) -> Shot:
    modified_at = datetime.fromtimestamp(max(path.stat().st_mtime, 0), timezone.utc)
    return Shot(
        visible=(Take(photo.pixels),),
        thermal=Take(heat.values),
        visible_camera=_visible_camera(photo, encoding),
        thermal_camera=_thermal_camera(heat),
        taken_at=photo.tags.taken_at or heat.tags.taken_at or modified_at,
        calibration=calibration,
        concerns=heat.concerns,
        source_name=printable(stem_of(path), instead=""),
        location=photo.tags.location or heat.tags.location,
    )


def _visible_camera(photo: Picture, encoding: Encoding) -> CameraInfo:
    linear = photo.pixels.dtype != np.uint8 if encoding == "auto" else encoding == "linear"
    return _camera("visible", photo.pixels, photo.tags, linear, None)


def _thermal_camera(heat: Thermogram) -> CameraInfo:
    return _camera("thermal", heat.values, heat.tags, heat.linear, heat.radiometry)


def _camera(
    band: Band, pixels: Pixels, tags: Tags, linear: bool, radiometry: Radiometry | None
) -> CameraInfo:
    return CameraInfo(
        band=band,
        backend="file",
        size_px=size_of(pixels),
        white_level_dn=float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else None,
        vendor=tags.vendor,
        model=tags.model,
        serial=tags.serial,
        linear=linear,
        radiometry=radiometry,
        settings=tags.settings,
        exif=tags.exif if band == "visible" else {},
    )
