"""The FFF container that FLIR's JPEGs carry in their APP1 segments, and its recordings repeat.

The layout is the one that ExifTool documents under "FLIR Tags".
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from os import SEEK_END
from pathlib import Path
from typing import Any, BinaryIO

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import tag_text
from heatlight.imaging.formats.guards import OpenFile, damaged
from heatlight.imaging.formats.jpeg import APP1, payloads

FFF_MAGIC = b"FFF\0"
_MOST_ENTRIES = 256
_SEGMENT_HEADER_BYTES = 8
_FILE_HEADER_BYTES = 64
_ENTRY_BYTES = 32


class Kind(IntEnum):
    COUNTS = 0x01
    PHOTO = 0x0E
    CAMERA = 0x20
    ALIGNMENT = 0x2A
    GPS = 0x2B


@dataclass(frozen=True, slots=True)
class Record:
    data: bytes
    order: str  # "<" or ">"

    def numbers(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Fields as `struct` names them. Those past the end of an older, shorter record are 0."""
        size = struct.calcsize(self.order + layout)
        return struct.unpack(
            self.order + layout, self.data[offset : offset + size].ljust(size, b"\0")
        )

    def text(self, offset: int, length: int) -> str:
        return tag_text(self.data[offset : offset + length].decode("latin-1"))


def read_records(container: bytes, path: Path) -> dict[Kind, Record]:
    """The first record of each kind that we use."""
    if not container:
        return {}
    directory = Record(container, _header_order(container, path))
    start, count = directory.numbers("II", 0x18)
    if start + count * _ENTRY_BYTES > len(container):
        raise damaged(path, "the directory of its FLIR data is cut short")
    records: dict[Kind, Record] = {}
    for index in range(count):
        kind, offset, size = directory.numbers("H10xII", start + index * _ENTRY_BYTES)
        if kind not in list(Kind) or kind in records or size == 0:
            continue
        if offset + size > len(container):
            raise damaged(path, f"its FLIR {Kind(kind).name.lower()} record is cut short")
        data = container[offset : offset + size]
        # These open with a small number, in their own byte order. The others are little-endian.
        is_marked = kind in (Kind.COUNTS, Kind.PHOTO, Kind.CAMERA)
        is_big_endian = is_marked and int.from_bytes(data[:2], "little") >= 0x100
        records[Kind(kind)] = Record(data, ">" if is_big_endian else "<")
    return records


def whole_frames(stream: BinaryIO, path: Path) -> Iterator[tuple[int, int]]:
    """Where each container of a recording starts, and its length. The last is often cut short."""
    start, file_bytes = 0, stream.seek(0, SEEK_END)
    while start + _FILE_HEADER_BYTES <= file_bytes:
        stream.seek(start)
        header = stream.read(_FILE_HEADER_BYTES)
        padding = len(header) - len(header.lstrip(b"\0"))
        if padding:
            start += padding
            continue
        order = _header_order(header, path)
        offset, count = Record(header, order).numbers("II", 0x18)
        stream.seek(start + offset)
        directory = Record(stream.read(min(count, _MOST_ENTRIES) * _ENTRY_BYTES), order)
        entries = range(0, len(directory.data), _ENTRY_BYTES)
        ends = (
            sum(directory.numbers("12xII", at))
            for at in entries
            if directory.data[at : at + 2] != bytes(2)
        )
        length = max(_FILE_HEADER_BYTES, offset + count * _ENTRY_BYTES, *ends)
        if start + length > file_bytes:
            return
        yield start, length
        start += length


def container_in_jpeg(file: OpenFile) -> bytes:
    """Empty for any file but a JPEG with FLIR data."""
    parts = [part for part in payloads(file, APP1, b"FLIR\0") if len(part) >= _SEGMENT_HEADER_BYTES]
    if len({part[6] for part in parts}) == len(parts):  # else the one-byte index has wrapped
        parts.sort(key=lambda part: part[6])
    # Some editors leave a second copy of the data behind the first.
    first_copy = parts[: parts[0][7] + 1] if parts else []
    if any(part[6] != place for place, part in enumerate(first_copy)):
        raise damaged(file.path, "a part of its FLIR data is missing")
    return b"".join(part[_SEGMENT_HEADER_BYTES:] for part in parts)


def _header_order(container: bytes, path: Path) -> str:
    if len(container) < _FILE_HEADER_BYTES or not container.startswith(FFF_MAGIC):
        raise damaged(path, "its FLIR data has no header")
    for order in "><":
        if 100 <= Record(container, order).numbers("I", 0x14)[0] < 200:
            return order
    raise InputError(
        f"{path} holds FLIR data of an unknown version. Export its temperatures as CSV from "
        "FLIR's software, and give that with the photograph."
    )
