"""Users' image files as takes and shots. Every failure is one of our errors, with its cause."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import get_args

import numpy as np
from typing_extensions import Unpack

from heatlight.errors import InputError, UsageError
from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.false_colour import UnknownPaletteError
from heatlight.imaging.formats.known import BY_SUFFIX, ImageFile, read_file
from heatlight.imaging.formats.mix_ups import (
    check_order_by_content,
    check_order_by_format,
    check_order_of_colour_pair,
    not_a_pair,
)
from heatlight.imaging.formats.names import stem_of
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.imaging.formats.thermal import how_read, thermogram_of
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.imaging.formats.visible import photograph_of, picture_of
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band
from heatlight.model.reading_options import Encoding, ReadingOptions, ThermalUnit
from heatlight.model.shot import Concern, Shot, Take
from heatlight.model.text import printable

_RECOMPRESSION_DN = 4


def read_pixels(path: str | Path) -> Pixels:
    """Upright RGB or grey pixels as stored: uint8, uint16 or float32, black where transparent."""
    return picture_of(read_file(path)).pixels


def read_visible(path: str | Path, **reading: Unpack[ReadingOptions]) -> tuple[Take, CameraInfo]:
    """A photograph; from a camera's radiometric file, the one embedded in it."""
    file = read_file(path, check_options(reading))
    return _visible(file, picture_of(file), reading)[:2]


def read_thermal(path: str | Path, **reading: Unpack[ReadingOptions]) -> tuple[Take, CameraInfo]:
    """A thermal image, in which higher is hotter and NaN is no reading."""
    file = read_file(path, check_options(reading))
    return _thermal(file, thermogram_of(file, reading), reading)


def read_pair(
    visible: str | Path, thermal: str | Path | None = None, **reading: Unpack[ReadingOptions]
) -> Shot:
    """Two files, or one radiometric file that holds both images, as a shot.

    The keywords are `encoding`, `black_hot`, `palette`, `thermal_unit` and `array`, as for
    `heatlight import`. Only an embedded photograph comes with a calibration: the camera's own
    estimate. What was assumed in reading is in the shot's concerns.
    """
    first = second = read_file(visible, check_options(reading))
    if thermal is not None:
        second = read_file(thermal, reading)
        check_order_by_format(first, second)
    elif first.format.band != "both":
        raise not_a_pair(first)
    modified_at = datetime.fromtimestamp(max(first.path.stat().st_mtime, 0), timezone.utc)
    return _as_shot(first, second, reading, modified_at)


def shot_from_arrays(visible: Pixels, thermal: Pixels, reading: ReadingOptions) -> Shot:
    """What `read_pair` makes of the same two images, (H, W) or (H, W, C), as `.npy` files."""
    first, second = (
        ImageFile(path, BY_SUFFIX[".npy"], as_picture(np.array(pixels), Tags(), path))
        for path, pixels in ((Path("`visible`"), visible), (Path("`thermal`"), thermal))
    )
    shot = _as_shot(first, second, check_options(reading), datetime.now(timezone.utc))
    return replace(shot, source_name="")


def _as_shot(
    first: ImageFile, second: ImageFile, reading: ReadingOptions, saved_at: datetime
) -> Shot:
    photo = picture_of(first)
    try:
        heat = thermogram_of(second, reading)
    except UnknownPaletteError:
        check_order_of_colour_pair(first, photo.pixels, second)
        raise
    if second is not first:
        check_order_by_content(first, photo.pixels, second, heat)
    take, camera, concerns = _visible(first, photo, reading)
    thermal_take, thermal_camera = _thermal(second, heat, reading)
    return Shot(
        visible=(take,),
        thermal=thermal_take,
        visible_camera=camera,
        thermal_camera=thermal_camera,
        taken_at=photo.tags.taken_at or heat.tags.taken_at or saved_at,
        calibration=_estimate(first, photo, heat),
        concerns=concerns + heat.concerns,
        source_name=printable(stem_of(first.path)),
        location=photo.tags.location or heat.tags.location,
    )


def check_options(reading: ReadingOptions) -> ReadingOptions:
    """The same options, unless a keyword or a value is not known."""
    if unknown := reading.keys() - ReadingOptions.__annotations__.keys():
        known = ", ".join(ReadingOptions.__annotations__)
        raise UsageError(f"There is no option {min(unknown)!r} for files. Choose from {known}.")
    for name, kind in (("encoding", Encoding), ("thermal_unit", ThermalUnit)):
        if (value := reading.get(name)) not in (None, *get_args(kind)):
            known = ", ".join(get_args(kind))
            raise UsageError(f"There is no {name} {value!r}. Choose from {known}.")
    return reading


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


def _visible(
    file: ImageFile, picture: Picture, reading: ReadingOptions
) -> tuple[Take, CameraInfo, tuple[Concern, ...]]:
    photo = photograph_of(picture, reading.get("encoding") or "auto", file.path)
    camera = replace(
        _camera("visible", photo.pixels, picture.tags),
        linear=photo.linear,
        exif=picture.tags.exif,
        read_from=file.reading(picture.stored_as, photo.read_as, photo.basis),
    )
    return Take(photo.pixels), camera, photo.concerns


def _thermal(file: ImageFile, heat: Thermogram, reading: ReadingOptions) -> tuple[Take, CameraInfo]:
    return Take(heat.values), replace(
        _camera("thermal", heat.values, heat.tags),
        linear=heat.linear,
        radiometry=heat.radiometry,
        read_from=how_read(file, heat, reading),
    )


def _camera(band: Band, pixels: Pixels, tags: Tags) -> CameraInfo:
    return CameraInfo(
        band=band,
        backend="file",
        size_px=size_of(pixels),
        white_level_dn=float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else None,
        vendor=tags.vendor,
        model=tags.model,
        serial=tags.serial,
        settings=tags.settings,
    )
