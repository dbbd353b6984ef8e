"""DJI's own R-JPEG, which keeps 16-bit counts in its APP3 segments.

Only DJI's SDK knows their scale, so they are counts and never temperatures.
"""

from dataclasses import replace

import numpy as np

from heatlight.imaging.formats.guards import OpenFile
from heatlight.imaging.formats.jpeg import (
    APP3,
    check_jpeg_complete,
    jpeg_size,
    jpeg_tags,
    payloads,
    read_jpeg,
)
from heatlight.imaging.formats.pictures import Picture
from heatlight.imaging.formats.thermogram import Thermogram, roughness
from heatlight.model.arrays import Pixels


def is_dji(file: OpenFile) -> bool:
    return bool(payloads(file, APP3)) and (
        "DJI" in jpeg_tags(file).vendor.upper() or _counts(file) is not None
    )


def read_dji(file: OpenFile) -> Thermogram | Picture:
    check_jpeg_complete(file.data, file.path)
    if (counts := _counts(file)) is not None:
        return Thermogram(counts, jpeg_tags(file), is_cameras_own=True)
    return replace(
        read_jpeg(file),
        why_not_heat=f"{file.path} is a DJI R-JPEG whose thermal data is in a layout that "
        "heatlight cannot read. Convert it to a TIFF with DJI's Thermal SDK, and give that with "
        "the photograph.",
    )


def _counts(file: OpenFile) -> Pixels | None:
    stored = b"".join(payloads(file, APP3))
    width, height = jpeg_size(file.data, file.path)
    for enlargement in (1, 2):  # "super resolution" enlarges the picture, not the counts
        shape = (height // enlargement, width // enlargement)
        if stored and len(stored) == 2 * shape[0] * shape[1]:
            counts = np.frombuffer(stored, "<u2").reshape(shape).astype(np.uint16)
            # Neighbours in noise, or in a layout that we do not know, differ by over one sigma.
            if roughness(counts) < 0.7 * counts.std():
                return counts
    return None
