"""The usual picture formats, and camera RAW. OpenEXR's and RAW's decoders are optional.

Pillow's classes are called by name, since `Image.open` would apply its own, lower, size limit.
"""

import importlib
import os
import struct
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import cv2
import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, Image, PpmImagePlugin, WebPImagePlugin
from PIL.JpegImagePlugin import JpegImageFile

from heatlight.errors import InputError, MissingDependencyError
from heatlight.imaging.formats.base import OpenFile, Picture, as_picture, check_size
from heatlight.imaging.formats.exif import Tags, raw_file_tags, read_tags
from heatlight.imaging.formats.profiles import D65, SRGB_PRIMARIES, Profile
from heatlight.model.arrays import Pixels

JPEG_MAGIC, JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
NETPBM_MAGICS = (b"P2", b"P3", b"P5", b"P6")
EXR_MAGIC = b"v/1\x01"
# Recognised by suffix, as most are TIFF files whose first page is a small preview.
RAW = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
)
_MAX_EXR_CHANNELS = 64
_LEAST_CLIPPED_PIXELS = 30
_JPEG_FILL_DN = 128
_BMP_V5_BYTES = 124
_MAX_PROFILE_BYTES = 2**24
# By their numbers in ITU-T H.273. Video's curve is shown with a gamma of 2.4.
_PRIMARIES = {
    1: ("sRGB", SRGB_PRIMARIES),
    9: ("Rec. 2020", (0.708, 0.292, 0.170, 0.797, 0.131, 0.046)),
    12: ("Display P3", (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)),
}
_GAMMAS: dict[int, float | Literal["srgb"]] = {4: 2.2, 5: 2.8, 8: 1.0, 13: "srgb"}
_GAMMAS |= dict.fromkeys((1, 6, 14, 15), 2.4)


class Jpeg:
    """A whole JPEG whose header is parsed. Makers keep their data in its segments, or behind it."""

    def __init__(self, data: bytes) -> None:
        self.data, self.image = data, JpegImageFile(stream := BytesIO(data))
        check_size(*self.image.size)
        # An interrupted copy may be padded with zeros, which libjpeg decodes without complaint.
        self.end = data.find(JPEG_END, stream.tell())
        if self.end < 0:
            raise ValueError("the JPEG ends before its picture does")

    def tags(self) -> Tags:
        return read_tags(self.image.info.get("exif", b""), self.image.info.get("xmp", b""))

    def pixels(self) -> Pixels:
        """RGB or grey, as stored."""
        image = self.image
        pixels = np.array(image if image.mode in ("L", "RGB") else image.convert("RGB"))
        # libjpeg fills with grey after an early end marker. A whole picture ignores more bytes.
        if np.all(pixels[-1, -1] == _JPEG_FILL_DN):
            longer = BytesIO(self.data[: self.end] + bytes(range(200)) + JPEG_END)
            if JpegImageFile(longer).tobytes() != image.tobytes():
                raise ValueError("the end of the JPEG's picture is missing")
        return pixels


def segments(file: OpenFile, name: str) -> list[bytes]:
    """The payloads of one kind of segment, such as "APP1"; none in a file that is no JPEG."""
    every = Jpeg(file.data).image.applist if file.head.startswith(JPEG_MAGIC) else []
    return [data for found, data in every if found == name]


def read_jpeg(file: OpenFile) -> Picture:
    jpeg = Jpeg(file.data)
    tags, profile = jpeg.tags(), Profile.embedded(jpeg.image.info.get("icc_profile"))
    if tags.is_adobe_rgb and not profile:
        profile = Profile("Adobe RGB", imagecodecs.cms_profile("adobergb"))
    return as_picture(jpeg.pixels(), tags, profile)


def read_png(file: OpenFile) -> Picture:
    pixels, chunks = decode_png(file.data)
    _refuse_animation(int.from_bytes(chunks.get(b"acTL", b"")[:4], "big"))
    try:
        profile = _png_profile(chunks)
    except (zlib.error, struct.error, ValueError, ZeroDivisionError):
        profile = Profile("its colours in a damaged chunk", None)
    return as_picture(pixels, read_tags(chunks.get(b"eXIf", b"")), profile)


def decode_png(data: bytes) -> tuple[Pixels, dict[bytes, bytes]]:
    """The pixels, with any alpha last, and the chunks. Pillow would cut 16-bit colour to 8 bits."""
    chunks, position = {}, len(PNG_MAGIC)
    while b"IEND" not in chunks and position + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, position)
        chunks[name] = data[position + 8 : position + 8 + length]
        position += length + 12
    if data[12:16] != b"IHDR" or not chunks.keys() >= {b"IDAT", b"IEND"}:
        raise ValueError("the PNG lacks its header, its pixels or its end")
    check_size(*struct.unpack_from(">II", data, 16))
    return imagecodecs.png_decode(data), chunks


def _png_profile(chunks: dict[bytes, bytes]) -> Profile | None:
    """From the colour chunks, in the order of precedence that the standard gives them."""
    if b"cICP" in chunks:
        primaries, curve, _, is_full_range = chunks[b"cICP"]
        if primaries not in _PRIMARIES or curve not in _GAMMAS or not is_full_range:
            return Profile("an HDR or video encoding", None)
        name, primaries_xy = _PRIMARIES[primaries]
        name += "" if curve == 13 else f" primaries, gamma {_GAMMAS[curve]:g}"
        return Profile.described(name, _GAMMAS[curve], primaries_xy)
    if b"iCCP" in chunks:
        packed = chunks[b"iCCP"].partition(b"\0")[2][1:]
        return Profile.embedded(zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES))
    if b"sRGB" in chunks:
        return Profile.described("sRGB", "srgb")
    if b"gAMA" not in chunks:
        return None
    gamma = 1e5 / struct.unpack(">I", chunks[b"gAMA"])[0]
    xy = [*D65, *SRGB_PRIMARIES]
    if b"cHRM" in chunks:
        xy = [value / 1e5 for value in struct.unpack(">8I", chunks[b"cHRM"])]
    # These are the values that the standard has sRGB files write for older programs.
    if abs(gamma - 2.2) < 0.01 and np.allclose(xy, [*D65, *SRGB_PRIMARIES], atol=0.002):
        return Profile.described("sRGB", "srgb")
    return Profile.described(f"gamma {gamma:.2f}", gamma, xy[2:], xy[:2])


def read_bmp(file: OpenFile) -> Picture:
    image = BmpImagePlugin.BmpImageFile(file.stream)
    if file.data[14] == _BMP_V5_BYTES and file.data[70:74] == b"DEBM":  # Pillow skips a profile
        start, size = struct.unpack_from("<II", file.data, 126)
        image.info["icc_profile"] = file.data[14 + start : 14 + start + size]
    return _from_pillow(image)


def read_webp(file: OpenFile) -> Picture:
    return _from_pillow(WebPImagePlugin.WebPImageFile(BytesIO(file.data)))


def read_netpbm(file: OpenFile) -> Picture:
    """Pillow only checks it: it would rescale the counts, and cut 16-bit colour to 8 bits."""
    image = PpmImagePlugin.PpmImageFile(file.stream)
    check_size(*image.size)
    image.load()
    pixels = cv2.imdecode(np.frombuffer(file.data, np.uint8), cv2.IMREAD_UNCHANGED)
    return as_picture(pixels[..., ::-1] if pixels.ndim == 3 else pixels)


def _from_pillow(image: Image.Image) -> Picture:
    check_size(*image.size)
    _refuse_animation(getattr(image, "n_frames", 1))
    pixels = np.array(image if image.mode in ("L", "RGB") else image.convert("RGBA"))
    tags = read_tags(image.info.get("exif", b""))
    return as_picture(pixels, tags, Profile.embedded(image.info.get("icc_profile")))


def _refuse_animation(frames: int) -> None:
    if frames > 1:
        raise InputError("is an animation. Save one frame, or a TIFF stack.", code="animation")


def read_exr(file: OpenFile) -> Picture:
    """The R, G, B and A channels of the first part, or its Y or only channel."""
    exr = _optional("OpenEXR", "exr", file.path)
    with _silenced():
        for part in exr.File(str(file.path), header_only=True).parts:
            low, high = (corner.astype(int) for corner in part.header["dataWindow"])
            check_size(*(high - low + 1).tolist())
            if len(part.header["channels"]) > _MAX_EXR_CHANNELS:
                raise InputError("has too many layers. Save the picture alone.")
        parts = exr.File(str(file.path), separate_channels=True).parts
    if not parts:
        raise ValueError("the OpenEXR file ends before its picture does")
    channels = parts[0].channels
    pixels = np.dstack([channels[name].pixels for name in _picture_channels(list(channels))])
    xy = [*parts[0].header.get("chromaticities", (*SRGB_PRIMARIES, *D65))]
    return as_picture(pixels, profile=Profile.described("linear", 1.0, xy[:6], xy[6:]))


def read_raw(file: OpenFile) -> Picture:
    """Upright 16-bit linear RGB with the camera's white balance, and no curve or brightening."""
    with _silenced(), _optional("rawpy", "raw", file.path).RawPy() as raw:
        raw.open_buffer(BytesIO(file.data))
        check_size(raw.sizes.raw_width, raw.sizes.raw_height)
        pixels = raw.postprocess(
            gamma=(1, 1),
            no_auto_bright=True,
            adjust_maximum_thr=0.0,  # it would scale each shot by its own brightest pixel
            user_sat=_early_saturation(raw),
            use_camera_wb=True,
            output_bps=16,
        )
    return as_picture(pixels, raw_file_tags(file.data), Profile.described("linear", 1.0))


def _early_saturation(raw: Any) -> int | None:
    """The level above black at which the sensor clipped, where that is below its stated white.

    Green would stop there while red and blue rise, so highlights would be pink, and not marked.
    Noise spreads real light over many levels, so a pile of pixels on the top ones is clipping.
    """
    black, levels = min(raw.black_level_per_channel), raw.raw_image_visible
    bright = np.sort(levels[levels > (black + raw.white_level) / 2]) - black
    if len(bright) < _LEAST_CLIPPED_PIXELS:
        return None
    top = bright[-_LEAST_CLIPPED_PIXELS]  # above it are hot pixels
    below, piled = np.diff(np.searchsorted(bright, top * np.array([0.98, 0.999, 1.001])))
    is_piled_up = piled > max(below / 2, _LEAST_CLIPPED_PIXELS) and top < raw.white_level - black
    return int(0.999 * top) if is_piled_up else None


def _picture_channels(names: list[str]) -> list[str]:
    # Renderers put the picture in a named layer, such as "ViewLayer.Combined.R".
    layers = [name[:-1] for name in names if name.split(".")[-1] == "R"]
    layers = [layer for layer in layers if layer in ("", "ViewLayer.Combined.")] or layers
    for wanted in ([layers[0] + band for band in "RGB"] if len(layers) == 1 else [], ["Y"]):
        if wanted and set(wanted) <= set(names) and "RY" not in names:
            return wanted + ["A"] * ("A" in names)
    if len(names) == 1:
        return names
    raise InputError(
        f"has the channels {names[:8]}, and it is not clear which are the picture. "
        "Save it with the channels R, G and B, or Y."
    )


def _optional(module: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"Reading {path} needs the {module} package. Run `pip install {module}`, or install "
            f"heatlight with its `{extra}` extra."
        ) from error


@contextmanager
def _silenced() -> Iterator[None]:
    """Both libraries print their complaints, from C, as well as raising them."""
    sys.stderr.flush()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
