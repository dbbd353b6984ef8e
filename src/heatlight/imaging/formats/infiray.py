"""InfiRay's two files: the phone apps' "IJPEG", as ExifTool documents it, and handhelds' IRG."""

import struct
from dataclasses import replace
from typing import NoReturn

import cv2
import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.agreement import edge_field, tile_agreement
from heatlight.imaging.colour import grey
from heatlight.imaging.formats.exif import Tags, upright
from heatlight.imaging.formats.guards import OpenFile, damaged
from heatlight.imaging.formats.jpeg import APP2, APP3, decode_jpeg, payloads, read_jpeg
from heatlight.imaging.formats.pictures import as_picture
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.radiometry import LinearRadiometry

IRG_MAGIC = b"\xca\xac"
_IRG_HEADER_BYTES = 128
_IJPEG_HEADER_BYTES = 64
_BELIEVABLE_MEDIAN_K = (230, 900)


def is_ijpeg(file: OpenFile) -> bool:
    return bool(_ijpeg_header(file))


def read_ijpeg(file: OpenFile) -> Thermogram:
    header = _ijpeg_header(file).ljust(_IJPEG_HEADER_BYTES, b"\0")
    start, size, width = struct.unpack_from("<Q8xQ2xH", header, 0x20)
    stored = b"".join(payloads(file, APP3))[start : start + size]
    if not (size and width) or size % (2 * width):
        refuse(file)
    if len(stored) < size:
        raise damaged(file.path, "a part of its InfiRay data is missing")
    counts = np.frombuffer(stored, "<u2").reshape(-1, width).astype(np.uint16)
    screenshot = read_jpeg(file)
    counts = _turned_like(counts, grey(screenshot.pixels))
    return _thermogram(counts, screenshot.tags, LinearRadiometry(1 / 64), file)


def read_irg(file: OpenFile) -> Thermogram:
    """A header, an 8-bit picture, temperatures in 1/16 K, and then any photograph."""
    pixels, height, width = struct.unpack_from("<IHH", file.head.ljust(12, b"\0"), 4)
    start, end = _IRG_HEADER_BYTES + pixels, _IRG_HEADER_BYTES + 3 * pixels
    if not 0 < pixels == height * width or len(file.data) < end:
        raise damaged(file.path, "the IRG file ends before its temperatures do")
    counts = np.frombuffer(file.data[start:end], "<u2").reshape(height, width).astype(np.uint16)
    tags = Tags(vendor="InfiRay")
    # The camera takes 0 °C for 273 K.
    found = _thermogram(counts, tags, LinearRadiometry(1 / 16, 0.15), file)
    if not (jpeg := file.data[end:]):
        return found
    return replace(
        found,
        photograph=lambda: as_picture(decode_jpeg(jpeg, file.path), tags, file.path),
        estimate=lambda photo_px, thermal_px: Calibration.same_view(
            visible_size_px=photo_px, thermal_size_px=thermal_px, origin="estimate"
        ),
    )


def _ijpeg_header(file: OpenFile) -> bytes:
    return next((part for part in payloads(file, APP2) if part[4:10] == b"IJPEG\0"), b"")


def _thermogram(counts: Pixels, tags: Tags, scale: LinearRadiometry, file: OpenFile) -> Thermogram:
    low, high = _BELIEVABLE_MEDIAN_K
    if not low < np.median(counts) * scale.kelvin_per_count < high:
        refuse(file)
    return Thermogram(counts, tags, scale, is_cameras_own=True)


def _turned_like(counts: Pixels, screenshot: Pixels) -> Pixels:
    """The file does not say how the phone was held. Its screenshot's edges do, in any palette."""

    def agreement(turned: Pixels) -> float:
        is_tall = [height > width for height, width in (turned.shape, screenshot.shape)]
        shown = cv2.resize(screenshot, size_of(turned), interpolation=cv2.INTER_AREA)
        tiles = tile_agreement(edge_field(turned), edge_field(shown))
        return float(tiles.sum()) if is_tall[0] == is_tall[1] else -1.0

    return max((np.ascontiguousarray(upright(counts, way)) for way in range(1, 9)), key=agreement)


def refuse(file: OpenFile) -> NoReturn:
    raise InputError(
        f"{file.path} is an InfiRay file in a layout that heatlight cannot read. Export its "
        "temperatures as CSV from the maker's software, and give that with the photograph."
    )
