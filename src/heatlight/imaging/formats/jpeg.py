"""JPEG files: their header segments, and their pixels."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
from imagecodecs import cms_profile
from PIL.JpegImagePlugin import JpegImageFile

from heatlight.imaging.formats.exif import Tags, block_tags
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.imaging.formats.profiles import Profile
from heatlight.model.arrays import Pixels, Size

JPEG_MAGIC = b"\xff\xd8\xff"
APP1, APP2, APP3 = 0xE1, 0xE2, 0xE3
START_OF_SCAN = 0xDA
_FRAME_MARKERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_ICC = b"ICC_PROFILE\0"
_FILL_DN = 128
_END_OF_IMAGE = b"\xff\xd9"


def read_jpeg(file: OpenFile) -> Picture:
    tags = jpeg_tags(file)
    picture = as_picture(decode_jpeg(file.data, file.path), tags, file.path)
    # Each part opens with its number and the number of parts.
    icc = b"".join(part[len(_ICC) + 2 :] for part in sorted(payloads(file, APP2, _ICC)))
    if icc:
        return replace(picture, profile=Profile.embedded(icc))
    adobe = Profile("Adobe RGB", cms_profile("adobergb")) if tags.is_adobe_rgb else None
    return replace(picture, profile=adobe)


def jpeg_tags(file: OpenFile) -> Tags:
    return block_tags(payloads(file, APP1, b"Exif\0"))


def segments(data: bytes, path: Path) -> Iterator[tuple[int, int, int]]:
    """The marker, and where its payload starts and ends, of each segment up to the first scan."""
    position = 2
    while 0 <= (position := data.find(b"\xff", position)) <= len(data) - 4:
        marker = data[position + 1]
        if marker in (0x00, 0x01, 0xFF) or 0xD0 <= marker <= 0xD9:  # fill, or no payload
            position += 1
            continue
        end = position + 2 + max(2, int.from_bytes(data[position + 2 : position + 4], "big"))
        if end > len(data):
            break
        yield marker, position + 4, end
        if marker == START_OF_SCAN:
            return
        position = end
    raise damaged(path, "the JPEG ends before its picture starts")


def payloads(file: OpenFile, marker: int, prefix: bytes = b"") -> list[bytes]:
    """The segments of one kind that start with `prefix`; none in a file that is no JPEG."""
    if not file.head.startswith(JPEG_MAGIC):
        return []
    return [
        file.data[start:end]
        for found, start, end in segments(file.data, file.path)
        if found == marker and file.data.startswith(prefix, start)
    ]


def check_jpeg_complete(data: bytes, path: Path) -> None:
    """An interrupted copy may be padded with zeros, which libjpeg decodes without complaint."""
    if _end_of_image(data, path) < 0:
        raise damaged(path, "the JPEG ends before its picture does")


def jpeg_size(data: bytes, path: Path) -> Size:
    """The size that the frame header claims, in any kind of JPEG."""
    for marker, start, end in segments(data, path):
        if marker in _FRAME_MARKERS and end - start >= 5:
            height, width = struct.unpack_from(">HH", data, start + 1)
            return width, height
    raise damaged(path, "the JPEG does not state its size")


def decode_jpeg(data: bytes, path: Path) -> Pixels:
    """RGB or grey, as stored."""
    with decoding(path, "JPEG"):
        # Image.open would apply Pillow's own, lower, size limit.
        image = JpegImageFile(BytesIO(data))
        check_size(path, *image.size)
        check_jpeg_complete(data, path)
        pixels = np.array(image if image.mode in ("L", "RGB") else image.convert("RGB"))
        if np.all(pixels[-1, -1] == _FILL_DN) and _wants_more_data(data, image, path):
            raise damaged(path, "the end of the JPEG's picture is missing")
        return pixels


def _wants_more_data(data: bytes, decoded: JpegImageFile, path: Path) -> bool:
    """libjpeg fills with grey after an early end marker. A whole picture ignores added bytes."""
    end = _end_of_image(data, path)
    longer = JpegImageFile(BytesIO(data[:end] + bytes(range(200)) + _END_OF_IMAGE))
    return longer.tobytes() != decoded.tobytes()


def _end_of_image(data: bytes, path: Path) -> int:
    return data.find(_END_OF_IMAGE, max(end for _, _, end in segments(data, path)))
