"""Users' image files as takes and shots. Every failure is one of our errors, with its cause."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Literal, NoReturn, get_args

import numpy as np
from typing_extensions import Unpack

from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import is_grey
from heatlight.imaging.formats.base import OpenFile, Picture, Recording, as_picture, decoding
from heatlight.imaging.formats.false_colour import UnknownPaletteError, looks_false_colour
from heatlight.imaging.formats.known import format_of
from heatlight.imaging.formats.values import as_photograph, as_thermal, steady_thermal
from heatlight.imaging.geotiff import georeference_of, tiff_size, with_gaps
from heatlight.imaging.pairing.by_name import named_band, stem_of
from heatlight.imaging.radiometry import UNITS
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo, Encoding, FileReading, ReadingOptions
from heatlight.model.frame import Band
from heatlight.model.shot import Shot, Take
from heatlight.model.text import printable

_RECOMPRESSION_DN = 4


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An open file, which may be asked for either band."""

    path: Path
    format: str
    band: Band | Literal["both"] | None  # as `FileFormat.band`
    frames: Recording
    options: ReadingOptions

    @cached_property
    def stored(self) -> Picture:
        """The first frame, as its reader gave it."""
        with decoding(self.path):
            return self.frames.frame(0)

    @property
    def is_thermal(self) -> bool:
        """Whether its numbers can be no photograph, though it may embed one."""
        return self.stored.is_cameras_own or self.format == "CSV"

    @cached_property
    def picture(self) -> Picture:
        """The file's one picture as stored; from a file that holds both bands, the photograph."""
        first, total = self.stored, self.frames.total
        with decoding(self.path):
            if first.photograph:
                return first.photograph()
            if self.is_thermal:
                raise InputError(
                    f"holds thermal data ({self.format}), but no embedded photograph. Give "
                    "the photograph that was taken with it as VISIBLE, and this file as THERMAL.",
                    code="no_photograph",
                )
            if picture := first if total == 1 else self._as_channels():
                return picture
            raise InputError(
                f"holds {total} frames, and a photograph is one. Save the frame that you want in "
                "a file of its own, and give the photograph before the thermal image.",
                code="frames",
            )

    def photograph(self) -> tuple[Picture, CameraInfo]:
        picture = self.picture
        with decoding(self.path):
            picture = as_photograph(picture, self.options.get("encoding"))
        return picture, replace(self._camera("visible", picture), exif=picture.tags.exif)

    def thermal(self) -> tuple[Picture, CameraInfo]:
        """A recording gives the mean of its last frames, unless they make false colour."""
        single = self.stored if self.frames.total == 1 else None
        with decoding(self.path):
            if (colour := self._as_channels()) and looks_false_colour(colour.pixels):
                single = colour
            if single:
                found = as_thermal(single, self.options)
            else:
                found = steady_thermal(self.frames, self.options)
            if not np.isfinite(found.pixels).any():
                raise InputError("holds no finite value. Export it again.", code="no_values")
        return found, self._camera("thermal", found)

    def _as_channels(self) -> Picture | None:
        """Three or four grey frames as the channels of one picture, as PyTorch orders them."""
        if not (self.frames.may_be_channels and self.frames.total in (3, 4)):
            return None
        red, *others = map(self.frames.frame, range(self.frames.total))
        planes = [each.pixels for each in (red, *others)]
        if red.pixels.ndim > 2 or any(map(np.ptp, planes[3:])):  # alpha is flat, and a frame is not
            return None
        stored_as = red.stored_as.replace("grey", "colour")
        return replace(red, pixels=np.dstack(planes[:3]), transparent=None, stored_as=stored_as)

    def _camera(self, band: Band, image: Picture) -> CameraInfo:
        """The camera that took one of this file's images, and how the image was read."""
        pixels, tags = image.pixels, image.tags
        return CameraInfo(
            band=band,
            backend="file",
            size_px=size_of(pixels),
            white_level_dn=float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else None,
            vendor=tags.vendor,
            model=tags.model,
            serial=tags.serial,
            linear=image.linear,
            radiometry=image.radiometry,
            settings=tags.settings,
            read_from=FileReading(
                file=printable(self.path.name),
                format=self.format,
                stored_as=image.stored_as,
                read_as=image.read_as,
                basis=image.basis,
                tone_curved=image.tone_curved,
            ),
        )


@contextmanager
def open_image(path: str | Path, options: ReadingOptions) -> Iterator[ImageFile]:
    check_options(options)
    with ExitStack() as stack:
        with decoding(path := Path(path)):
            file = stack.enter_context(OpenFile(path, options))
            found = format_of(file)
            contents = found.read(file)
        frames = contents if isinstance(contents, Recording) else Recording.of(contents)
        yield ImageFile(path, found.name, found.band, frames, options)


def read_frames(path: str | Path, options: ReadingOptions) -> Iterator[ImageFile]:
    """Each frame of a recording as a file of its own, in order. Only one is in memory at a time."""
    with open_image(path, options) as file:
        for index in range(file.frames.total):
            with decoding(file.path):
                frame = file.frames.frame(index)
            yield replace(file, frames=Recording.of(frame))
        if file.frames.is_cut_short:
            with decoding(file.path):
                raise ValueError("its last frame is cut short")


def array_file(
    pixels: Pixels, path: Path, options: ReadingOptions, name: str = "NumPy"
) -> ImageFile:
    """Pixels in memory, (H, W) or (H, W, C), as if a file in this format held them."""
    with decoding(path):
        frames = Recording.of(as_picture(pixels))
    return ImageFile(path, name, None, frames, check_options(options))


def read_picture(path: str | Path) -> Picture:
    with open_image(path, {}) as file:
        return file.picture


def read_pixels(path: str | Path) -> Pixels:
    """Upright RGB or grey pixels as stored: uint8, uint16 or float32, black where transparent."""
    return read_picture(path).pixels


def read_visible(path: str | Path, **reading: Unpack[ReadingOptions]) -> tuple[Take, CameraInfo]:
    """A photograph; from a camera's radiometric file, the one embedded in it."""
    with open_image(path, reading) as file:
        picture, camera = file.photograph()
    return Take(picture.pixels), camera


def read_pair(
    visible: str | Path, thermal: str | Path | None = None, **reading: Unpack[ReadingOptions]
) -> Shot:
    """Two files, or one radiometric file that holds both images, as a shot.

    The keywords are `encoding`, `black_hot`, `palette`, `thermal_unit`, `array` and `bands`, as
    for `heatlight import`. An embedded photograph comes with the camera's own calibration, and
    GeoTIFFs with that of their coordinates. What was assumed is in the shot's concerns.
    """
    files = [Path(path) for path in (visible, thermal) if path is not None]
    places = [georeference_of(path) for path in files]
    if all(places) or (reading.get("bands") and all(map(tiff_size, files))):
        from heatlight.imaging.mosaics import Mosaic  # which reads its windows through this module

        shot = Mosaic.open(files[0], files[-1], reading).whole_shot()
        is_placed = all(places) or files[0].samefile(files[-1])
        return shot if is_placed else replace(shot, calibration=None)
    with ExitStack() as stack:
        first = second = stack.enter_context(open_image(visible, reading))
        if thermal is not None:
            second = stack.enter_context(open_image(thermal, reading))
        if first.path.samefile(second.path):
            _require_both(second := first, is_given_twice=thermal is not None)
        modified_at = datetime.fromtimestamp(max(first.path.stat().st_mtime, 0), timezone.utc)
        shot = shot_of(first, second, modified_at)
    if place := places[0]:  # the images alone align the two
        pixels = with_gaps(shot.visible[0].pixels_dn, first.picture.transparent)
        return replace(shot, visible=(Take(pixels),), location=place.as_location())
    return shot


def shot_from_arrays(visible: Pixels, thermal: Pixels, reading: ReadingOptions) -> Shot:
    """What `read_pair` makes of the same two images as `.npy` files."""
    first = array_file(np.array(visible), Path("`visible`"), reading)
    second = array_file(np.array(thermal), Path("`thermal`"), reading)
    return replace(shot_of(first, second), source_name="")


def check_options(reading: ReadingOptions) -> ReadingOptions:
    """Return the options, or raise UsageError for an unknown keyword or value."""
    if unknown := reading.keys() - ReadingOptions.__annotations__.keys():
        known = ", ".join(ReadingOptions.__annotations__)
        raise UsageError(f"There is no option {min(unknown)!r} for files. Choose from {known}.")
    for name, choices in (("encoding", get_args(Encoding)), ("thermal_unit", tuple(UNITS))):
        if (value := reading.get(name)) not in (None, *choices):
            raise UsageError(f"There is no {name} {value!r}. Choose from {', '.join(choices)}.")
    return reading


def shot_of(first: ImageFile, second: ImageFile, saved_at: datetime | None = None) -> Shot:
    """From a photograph's file and a thermal one, which may be the same."""
    thermal, thermal_camera = _thermal_unless_swapped(first, second)
    photo, visible_camera = first.photograph()
    taken_at = photo.tags.taken_at or thermal.tags.taken_at or saved_at
    return Shot(
        visible=(Take(photo.pixels),),
        thermal=Take(thermal.pixels),
        visible_camera=visible_camera,
        thermal_camera=thermal_camera,
        taken_at=taken_at or datetime.now(timezone.utc),
        calibration=_estimate(first, second, thermal),
        concerns=tuple(dict.fromkeys([*photo.concerns, *thermal.concerns])),
        source_name=printable(stem_of(first.path)),
        location=photo.tags.location or thermal.tags.location,
    )


def _estimate(first: ImageFile, second: ImageFile, thermal: Picture) -> Calibration | None:
    """The camera's alignment, if the photograph is the one that it embedded, or a copy of that."""
    estimate, photo = first.stored.estimate, first.picture.pixels
    if thermal.estimate and not estimate:
        with suppress(InputError):
            if (own := second.picture.pixels).shape == photo.shape:
                difference = own[::4, ::4].astype(np.float32) - photo[::4, ::4]
                if np.abs(difference).mean() < _RECOMPRESSION_DN:
                    estimate = thermal.estimate
    return estimate(size_of(photo), size_of(thermal.pixels)) if estimate else None


def _require_both(file: ImageFile, *, is_given_twice: bool) -> None:
    """Raise unless it holds both images. A thermal file passes, to get a clearer error later."""
    is_thermal = file.is_thermal or file.stored.why_not_thermal
    if file.stored.photograph or (is_thermal and not is_given_twice):
        return
    why = "is one image, and only a camera's radiometric file holds both. Give"
    if is_given_twice:
        why = "was given twice. Give"
    elif file.format == "JPEG":
        why = (
            "is a JPEG with no radiometric data that heatlight can read; editors and messaging "
            "apps strip it. Give the camera's original file, or"
        )
    raise InputError(f"{file.path} {why} two files: VISIBLE THERMAL.", code="not_a_pair")


def _thermal_unless_swapped(first: ImageFile, second: ImageFile) -> tuple[Picture, CameraInfo]:
    """The second file's thermal image, unless formats, pixels or names say that it is the first."""
    names = named_band(first.path), named_band(second.path)

    def refuse(why: str) -> NoReturn:
        raise InputError(
            f"{first.path} and {second.path} seem to be swapped: {why}. Give the photograph first "
            "and the thermal image second.",
            code="swapped",
        )

    def check_pixels(*, second_is_colour: bool) -> None:
        photo = first.picture.pixels
        if names[0] != "thermal" == names[1]:
            return
        first_is_grey = is_grey(photo[::8, ::8])
        may_be_thermal = first_is_grey or first.stored.photograph
        if looks_false_colour(photo) or (second_is_colour and may_be_thermal):
            refuse("the first looks thermal and the second like a photograph")
        if names == ("thermal", "visible") and (second_is_colour or first_is_grey):
            refuse("their names say so")

    if second.band == "visible":
        refuse(f"the second is a {second.format} photograph")
    holds_thermal = second is not first and (first.is_thermal or first.band == "thermal")
    is_second_visible = second.band is None and names[1] == "visible"
    if holds_thermal and (is_second_visible or not first.stored.photograph):
        refuse("the first holds thermal data")
    try:
        thermal, camera = second.thermal()
    except UnknownPaletteError:
        check_pixels(second_is_colour=True)
        raise
    if second is not first and not (thermal.radiometry or "palette" in thermal.tags.settings):
        check_pixels(second_is_colour=False)
    return thermal, camera
