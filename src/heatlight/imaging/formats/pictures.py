"""What every picture format is read into: upright grey or RGB pixels, with their tags."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import Tags, upright
from heatlight.model.arrays import Mask, Pixels

FRAMES_AVERAGED = 8


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    pixels: Pixels  # (H, W) or (H, W, 3): uint8, uint16 or float32; 0 where transparent
    tags: Tags
    transparent: Mask | None = None
    why_not_heat: str = ""  # for the screenshot of a file whose own thermal data cannot be read


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    last: list[Picture]  # at most FRAMES_AVERAGED
    total: int


def as_picture(pixels: Pixels, tags: Tags, path: Path) -> Picture:
    """Turn decoded pixels upright, split off their alpha, and give them one of our three types."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{path} holds {pixels.dtype} values of shape {pixels.shape}, which are not an image. "
            "Give one grey or RGB image."
        )
    pixels = upright(_standard_type(pixels), tags.orientation)
    colours = np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0])
    transparent = pixels[..., -1] == 0 if pixels.shape[2] in (2, 4) else None
    # Frame grabbers leave the fourth channel zero throughout, and mean nothing by it.
    if transparent is None or transparent.all() or not transparent.any():
        return Picture(colours, tags)
    colours[transparent] = 0
    return Picture(colours, tags, transparent)


def _standard_type(pixels: Pixels) -> Pixels:
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return pixels.astype(np.float32, copy=False)
