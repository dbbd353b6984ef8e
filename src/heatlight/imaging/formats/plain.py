"""BMP, WebP and Netpbm, which machine-vision tools write."""

import struct
from dataclasses import replace
from io import BytesIO

import cv2
import numpy as np
from PIL import BmpImagePlugin, Image, PpmImagePlugin, WebPImagePlugin

from heatlight.imaging.formats.exif import Tags, block_tags
from heatlight.imaging.formats.guards import OpenFile, animated, check_size, decoding
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.imaging.formats.profiles import Profile

_BMP_V5_BYTES = 124


def read_bmp(file: OpenFile) -> Picture:
    with decoding(file.path, "BMP"):  # Image.open would apply Pillow's own size limit
        image = BmpImagePlugin.BmpImageFile(BytesIO(file.data))
        if file.data[14] == _BMP_V5_BYTES and file.data[70:74] == b"DEBM":  # Pillow skips a profile
            start, size = struct.unpack_from("<II", file.data, 126)
            image.info["icc_profile"] = file.data[14 + start : 14 + start + size]
        return _from_pillow(image, file)


def read_webp(file: OpenFile) -> Picture:
    with decoding(file.path, "WebP"):
        return _from_pillow(WebPImagePlugin.WebPImageFile(BytesIO(file.data)), file)


def read_netpbm(file: OpenFile) -> Picture:
    """Pillow only checks it: it would rescale the counts, and cut 16-bit colour to 8 bits."""
    with decoding(file.path, "Netpbm"):
        image = PpmImagePlugin.PpmImageFile(BytesIO(file.data))
        check_size(file.path, *image.size)
        image.load()
        pixels = cv2.imdecode(np.frombuffer(file.data, np.uint8), cv2.IMREAD_UNCHANGED)
        return as_picture(pixels[..., ::-1] if pixels.ndim == 3 else pixels, Tags(), file.path)


def _from_pillow(image: Image.Image, file: OpenFile) -> Picture:
    check_size(file.path, *image.size)
    if getattr(image, "is_animated", False):
        raise animated(file.path)
    pixels = np.array(image if image.mode in ("L", "RGB") else image.convert("RGBA"))
    picture = as_picture(pixels, block_tags([image.info.get("exif", b"")]), file.path)
    icc = image.info.get("icc_profile")
    return replace(picture, profile=Profile.embedded(icc)) if icc else picture
