"""Users' image files as takes and shots. Every failure is one of our errors, with its cause."""

from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from typing_extensions import Unpack

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.false_colour import UnknownPaletteError
from heatlight.imaging.formats.known import ImageFile, read_file
from heatlight.imaging.formats.mix_ups import (
    check_order_by_content,
    check_order_by_format,
    check_order_of_colour_pair,
    not_a_pair,
)
from heatlight.imaging.formats.names import stem_of
from heatlight.imaging.formats.pictures import Picture, Recording
from heatlight.imaging.formats.thermal import thermogram_of
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band
from heatlight.model.radiometry import Radiometry
from heatlight.model.reading_options import Encoding, ReadingOptions
from heatlight.model.shot import Shot, Take
from heatlight.model.text import printable

__all__ = ["Encoding", "read_pair", "read_pixels", "read_thermal", "read_visible"]

_RECOMPRESSION_DN = 4


def read_pixels(path: str | Path) -> Pixels:
    """Upright RGB or grey pixels as uint8, uint16 or float32, and black where transparent."""
    return _photograph(read_file(path)).pixels


def read_visible(path: str | Path, **reading: Unpack[ReadingOptions]) -> tuple[Take, CameraInfo]:
    """A photograph; from a camera's radiometric file, the one embedded in it."""
    picture = _photograph(read_file(path, reading))
    return Take(picture.pixels), _visible_camera(picture, reading.get("encoding", "auto"))


def read_thermal(path: str | Path, **reading: Unpack[ReadingOptions]) -> tuple[Take, CameraInfo]:
    """A thermal image, in which higher is hotter and NaN is no reading."""
    heat = thermogram_of(read_file(path, reading), reading)
    return Take(heat.values), _thermal_camera(heat)


def read_pair(
    visible: str | Path, thermal: str | Path | None = None, **reading: Unpack[ReadingOptions]
) -> Shot:
    """Two files, or one radiometric file that holds both images, as a shot.

    `ReadingOptions` lists the keywords. Only an embedded photograph comes with a calibration: the
    camera's own estimate. What was assumed in reading is in the shot's concerns.
    """
    first = second = read_file(visible, reading)
    if thermal is not None:
        second = read_file(thermal, reading)
        check_order_by_format(first, second)
    elif first.format.band != "both":
        raise not_a_pair(first)
    photo = _photograph(first)
    try:
        heat = thermogram_of(second, reading)
    except UnknownPaletteError:
        check_order_of_colour_pair(first, photo.pixels, second)
        raise
    if thermal is not None:
        check_order_by_content(first, photo.pixels, second, heat)
    calibration = _estimate(first, photo, heat)
    return _as_shot(first.path, photo, heat, reading.get("encoding", "auto"), calibration)


def _photograph(file: ImageFile) -> Picture:
    if isinstance(file.contents, Thermogram):
        if file.contents.photograph is None:
            raise not_a_pair(file)
        return file.contents.photograph()
    return file.contents.last[-1] if isinstance(file.contents, Recording) else file.contents


def _estimate(visible: ImageFile, photo: Picture, heat: Thermogram) -> Calibration | None:
    """The camera's alignment, if the photograph is the one that it embedded, or a copy of that."""
    source = visible.contents
    if not isinstance(source, Thermogram):
        with suppress(InputError):
            if heat.photograph and (own := heat.photograph().pixels).shape == photo.pixels.shape:
                difference = own[::4, ::4].astype(np.float32) - photo.pixels[::4, ::4]
                source = heat if np.abs(difference).mean() < _RECOMPRESSION_DN else source
    if isinstance(source, Thermogram) and source.estimate:
        return source.estimate(size_of(photo.pixels), size_of(heat.values))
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
