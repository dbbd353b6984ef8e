"""PNG files, at their full depth."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import imagecodecs
import numpy as np

from heatlight.imaging.formats.exif import block_tags
from heatlight.imaging.formats.guards import OpenFile, animated, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.imaging.formats.profiles import D65, SRGB_PRIMARIES, Profile
from heatlight.model.arrays import Pixels

PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_MAX_PROFILE_BYTES = 2**24
# By their numbers in ITU-T H.273. Video's curve is shown with a gamma of 2.4.
_PRIMARIES = {
    1: ("sRGB", SRGB_PRIMARIES),
    9: ("Rec. 2020", (0.708, 0.292, 0.170, 0.797, 0.131, 0.046)),
    12: ("Display P3", (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)),
}
_GAMMAS: dict[int, float | Literal["srgb"]] = {4: 2.2, 5: 2.8, 8: 1.0, 13: "srgb"}
_GAMMAS |= dict.fromkeys((1, 6, 14, 15), 2.4)


def read_png(file: OpenFile) -> Picture:
    pixels = decode_png(file.data, file.path)
    found = {name: bytes(block) for name, block in chunks(file.data, file.path) if name != b"IDAT"}
    if int.from_bytes(found.get(b"acTL", b"")[:4], "big") > 1:
        raise animated(file.path)
    picture = as_picture(pixels, block_tags([found.get(b"eXIf", b"")]), file.path)
    try:
        return replace(picture, profile=_profile(found))
    except (zlib.error, struct.error, ValueError, ZeroDivisionError):
        return replace(picture, profile=Profile("its colours in a damaged chunk", None))


def _profile(found: dict[bytes, bytes]) -> Profile | None:
    """From the colour chunks, in the order of precedence that the standard gives them."""
    if b"cICP" in found:
        primaries, curve, _, is_full_range = found[b"cICP"]
        if primaries not in _PRIMARIES or curve not in _GAMMAS or not is_full_range:
            return Profile("an HDR or video encoding", None)
        name, primaries_xy = _PRIMARIES[primaries]
        name += "" if curve == 13 else f" primaries, gamma {_GAMMAS[curve]:g}"
        return Profile.described(name, _GAMMAS[curve], primaries_xy)
    if b"iCCP" in found:
        packed = found[b"iCCP"].partition(b"\0")[2][1:]
        return Profile.embedded(zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES))
    if b"sRGB" in found:
        return Profile.described("sRGB", "srgb")
    if b"gAMA" not in found:
        return None
    gamma = 1e5 / struct.unpack(">I", found[b"gAMA"])[0]
    xy = [*D65, *SRGB_PRIMARIES]
    if b"cHRM" in found:
        xy = [value / 1e5 for value in struct.unpack(">8I", found[b"cHRM"])]
    # These are the values that the standard has sRGB files write for older programs.
    if abs(gamma - 2.2) < 0.01 and np.allclose(xy, [*D65, *SRGB_PRIMARIES], atol=0.002):
        return Profile.described("sRGB", "srgb")
    return Profile.described(f"gamma {gamma:.2f}", gamma, xy[2:], xy[:2])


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
