"""PNG files, at their full depth."""

import struct
from collections.abc import Iterator
from pathlib import Path

import imagecodecs

from heatlight.imaging.formats.exif import block_tags
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.model.arrays import Pixels

PNG_MAGIC = b"\x89PNG\r\n\x1a\n"


def read_png(file: OpenFile) -> Picture:
    pixels = decode_png(file.data, file.path)
    blocks = [bytes(block) for name, block in chunks(file.data, file.path) if name == b"eXIf"]
    return as_picture(pixels, block_tags(blocks), file.path)


def chunks(data: bytes, path: Path) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name and contents."""
    position = len(PNG_MAGIC)
    while position + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, position)
        if name == b"IEND":
            return
        yield name, memoryview(data)[position + 8 : position + 8 + length]
        position += length + 12
    raise damaged(path, "the PNG ends before its picture does")


def decode_png(data: bytes, path: Path) -> Pixels:
    """Grey or RGB, with any alpha channel last. Pillow would cut 16-bit colour to 8 bits."""
    with decoding(path, "PNG"):
        if data[12:16] != b"IHDR" or len(data) < 24:
            raise damaged(path, "the PNG has no header")
        check_size(path, *struct.unpack_from(">II", data, 16))
        if b"IDAT" not in {name for name, _ in chunks(data, path)}:
            raise damaged(path, "the PNG holds no pixels")
        return imagecodecs.png_decode(data)
