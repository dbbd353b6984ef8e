"""UNI-T's BMP: a screenshot, then the same picture with no overlays, its palette and readings.

The levels follow the screen's contrast, so they are never temperatures.
"""

import struct

import numpy as np

from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.guards import OpenFile
from heatlight.imaging.formats.thermogram import Thermogram

_TRAILER_BYTES = range(512 + 20, 512 + 64)


def is_uni_t(file: OpenFile) -> bool:
    if not file.head.startswith(b"BM") or len(file.head) < 26:
        return False
    start, width, height = _layout(file)
    return width * height > 0 and len(file.data) - start - width * height in _TRAILER_BYTES


def read_uni_t(file: OpenFile) -> Thermogram:
    start, width, height = _layout(file)
    levels = np.frombuffer(file.data, np.uint8, width * height, start).reshape(height, width)
    return Thermogram(levels.copy(), Tags(vendor="UNI-T"), linear=False, is_cameras_own=True)


def _layout(file: OpenFile) -> tuple[int, int, int]:
    """Where the bitmap ends, and its size."""
    return struct.unpack_from("<2xI12xII", file.head)
