"""FLIR's radiometric files. The picture that a JPEG shows is a screenshot, and is never used."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import imagecodecs
import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.colour import percentiles
from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.flir_camera import believable_radiometry, camera_settings, flir_tags
from heatlight.imaging.formats.flir_container import (
    FFF_MAGIC,
    Kind,
    Record,
    container_in_jpeg,
    read_records,
    whole_frames,
)
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.jpeg import (
    JPEG_MAGIC,
    check_jpeg_complete,
    decode_jpeg,
    jpeg_size,
    jpeg_tags,
)
from heatlight.imaging.formats.pictures import FRAMES_AVERAGED, Picture, as_picture
from heatlight.imaging.formats.png import PNG_MAGIC, decode_png
from heatlight.imaging.formats.thermogram import Thermogram, last_frames_mean, roughness
from heatlight.model.arrays import Pixels, Size
from heatlight.model.calibration import Calibration
from heatlight.model.shot import Concern

_IMAGE_HEADER_BYTES = 32
_BLACK_DN = 20  # video black is 16
_GIVE_A_PHOTOGRAPH = "Give a photograph of the scene as VISIBLE, and this file as THERMAL."


@dataclass(frozen=True, slots=True, eq=False)
class _FlirFrame:
    path: Path
    records: dict[Kind, Record]
    tags: Tags

    def thermogram(self) -> Thermogram:
        counts = self._counts()
        model = believable_radiometry(camera_settings(self.records[Kind.CAMERA]), counts)
        has_photograph = len(self.records[Kind.PHOTO].data) > _IMAGE_HEADER_BYTES
        found = Thermogram(
            counts,
            self.tags,
            is_cameras_own=True,
            photograph=self._photograph if has_photograph else None,
            estimate=self._alignment,
        )
        if not isinstance(model, str):
            return replace(found, radiometry=model)
        message = (
            f"The camera's settings are implausible ({model}), so no temperatures are shown. "
            "Decomposition uses the raw counts and is not affected."
        )
        return replace(found, concerns=(Concern("implausible-settings", message),))

    def _photograph(self) -> Picture:
        stored = self.records[Kind.PHOTO].data[_IMAGE_HEADER_BYTES:]
        if stored.startswith(JPEG_MAGIC):
            pixels = decode_jpeg(stored, self.path)
        elif stored.startswith(PNG_MAGIC):
            pixels = decode_png(stored, self.path)
            if pixels.shape[2:] == (3,):  # labelled RGB, but Y, Cb and Cr
                pixels = cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
        else:
            raise InputError(
                f"The photograph embedded in {self.path} is in an unknown format. "
                + _GIVE_A_PHOTOGRAPH
            )
        if percentiles(pixels, [99.9])[0] <= _BLACK_DN:
            raise InputError(
                f"The photograph embedded in {self.path} is black, as when it is dark or the lens "
                f"is covered. {_GIVE_A_PHOTOGRAPH}"
            )
        tags = Tags(vendor=self.tags.vendor, model=self.tags.model, serial=self.tags.serial)
        return as_picture(pixels, tags, self.path)

    def _alignment(self, photo_size_px: Size, thermal_size_px: Size) -> Calibration | None:
        """The camera's own guess, which ignores parallax; None if it has none that makes sense."""
        real_to_ir, *offset_px = self.records[Kind.ALIGNMENT].numbers("fhh", 0)
        photo, thermal = np.array(photo_size_px), np.array(thermal_size_px)
        if not 0.25 < real_to_ir < 20 or np.any(np.abs(offset_px) > photo / 2):
            return None
        scale = photo[0] / real_to_ir / thermal[0]
        left, top = (photo - 1) / 2 + offset_px - scale * (thermal - 1) / 2
        return Calibration.from_homography(
            np.array([[scale, 0, left], [0, scale, top], [0, 0, 1]]),
            visible_size_px=photo_size_px,
            thermal_size_px=thermal_size_px,
            origin="estimate",
        )

    def _counts(self) -> Pixels:
        record = self.records[Kind.COUNTS]
        width, height = record.numbers("HH", 2)
        check_size(self.path, width, height)
        stored = record.data[_IMAGE_HEADER_BYTES:]
        if stored.startswith(PNG_MAGIC):
            counts = decode_png(stored, self.path)
        elif 0 <= len(stored) - 2 * width * height < 2 * width:
            plain = np.frombuffer(stored, record.order + "u2", width * height)
            return plain.reshape(height, width).astype(np.uint16)
        elif stored.startswith(JPEG_MAGIC):
            check_size(self.path, *jpeg_size(stored, self.path))
            with decoding(self.path, "JPEG-LS"):
                counts = imagecodecs.jpegls_decode(stored)
        else:
            raise InputError(
                f"The thermal data in {self.path} is damaged, or in an unknown format. Export its "
                "temperatures as CSV from FLIR's software, and give that with the photograph."
            )
        if counts.ndim != 2 or counts.dtype != np.uint16:
            raise damaged(self.path, "its thermal data is not one 16-bit image")
        # Most cameras, but not all, write their PNG with its bytes swapped.
        readings = (counts, counts.byteswap())
        return min(readings[::-1] if stored.startswith(PNG_MAGIC) else readings, key=roughness)


def is_flir_jpeg(file: OpenFile) -> bool:
    return Kind.COUNTS in read_records(container_in_jpeg(file), file.path)


def read_flir_jpeg(file: OpenFile) -> Thermogram:
    check_jpeg_complete(file.data, file.path)
    return _frame(container_in_jpeg(file), jpeg_tags(file), file.path)


def is_fff(file: OpenFile) -> bool:
    return file.head.startswith(FFF_MAGIC) and file.path.suffix.lower() == ".fff"


def read_frames(file: OpenFile) -> Thermogram:
    """One or more containers with no JPEG around them. Only the last are decoded."""
    with decoding(file.path, "FLIR"), file.path.open("rb") as stream:
        places, frames = list(whole_frames(stream, file.path)), []
        for start, length in places[-FRAMES_AVERAGED:]:
            stream.seek(start)
            frames.append(_frame(stream.read(length), Tags(), file.path))
        if not frames:
            raise damaged(file.path, "it ends before its first frame does")
        values, concerns = last_frames_mean([frame.values for frame in frames], len(places))
    return replace(frames[-1], values=values, concerns=frames[-1].concerns + concerns)


def _frame(container: bytes, exif: Tags, path: Path) -> Thermogram:
    records = dict.fromkeys(Kind, Record(b"", "<")) | read_records(container, path)
    tags = flir_tags(exif, records[Kind.CAMERA], records[Kind.GPS])
    return _FlirFrame(path, records, tags).thermogram()
