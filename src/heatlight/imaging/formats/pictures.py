"""What every picture format is read into: upright grey or RGB pixels, with their tags."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import Tags, upright
from heatlight.imaging.formats.profiles import Profile
from heatlight.model.arrays import Mask, Pixels
from heatlight.model.reading_options import ThermalUnit

FRAMES_AVERAGED = 8


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    pixels: Pixels  # (H, W) or (H, W, 3): uint8, uint16 or float32; 0 where transparent
    tags: Tags
    transparent: Mask | None = None
    stored_as: str = ""  # for the user, such as "16-bit colour"
    profile: Profile | None = None  # what the file says that its levels mean
    unit: ThermalUnit | None = None  # and what it says that its numbers are
    why_not_heat: str = ""  # for the screenshot of a file whose own thermal data cannot be read


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    last: list[Picture]  # at most FRAMES_AVERAGED
    total: int
    may_be_channels: bool = True  # False where the file says that they follow in time

    def as_colour(self) -> Picture | None:
        """Three or four grey frames as the channels of one picture, as PyTorch orders them."""
        planes, first = [frame.pixels for frame in self.last], self.last[0]
        if not (self.may_be_channels and self.total in (3, 4) and planes[0].ndim == 2):
            return None
        if self.total == 4 and np.ptp(planes[3]):  # an alpha channel is flat, and a frame is not
            return None
        stored_as = first.stored_as.replace("grey", "colour")
        return replace(first, pixels=np.dstack(planes[:3]), transparent=None, stored_as=stored_as)


def as_picture(pixels: Pixels, tags: Tags, path: Path, *, no_data: Mask | None = None) -> Picture:
    """Turn decoded pixels upright, split off their alpha, and give them one of our three types."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{path} holds {pixels.dtype} values of shape {pixels.shape}, which are not an image. "
            "Give one grey or RGB image."
        )
    kind = {"f": " float", "i": " signed"}.get(pixels.dtype.kind, "")
    stored_as = f"{8 * pixels.itemsize}-bit{kind} {'colour' if pixels.shape[2] > 2 else 'grey'}"
    pixels = upright(_standard_type(pixels), tags.orientation)
    colours = np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0])
    transparent = None if no_data is None else upright(no_data, tags.orientation)
    # Frame grabbers leave the fourth channel zero throughout, and mean nothing by it.
    if pixels.shape[2] in (2, 4) and pixels[..., -1].any() and not pixels[..., -1].all():
        transparent = (pixels[..., -1] == 0) | (False if transparent is None else transparent)
    if transparent is not None:
        colours[transparent] = 0
    return Picture(colours, tags, transparent, stored_as)


def _standard_type(pixels: Pixels) -> Pixels:
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        return pixels.astype(np.float32, copy=False)
