"""A caller's arrays, checked and given the types that the solvers expect."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from heatlight.decompose.default.constants import FLOOR_SHARE
from heatlight.decompose.filters import filled
from heatlight.errors import InputError
from heatlight.imaging.colour import grey, percentiles, srgb_to_linear
from heatlight.model.arrays import FloatImage, Mask, Pixels, size_of
from heatlight.model.pair import AlignedPair

_SMALLEST_SIDE_PX = 8
_SPECK = np.ones((3, 3), np.uint8)
_GLINT = 20  # times the brightest 1% of a photograph: more than white paint over black
_NO_DATA = 1e30  # mapping tools mark a missing reading with the most negative float


def checked_pair(pair: AlignedPair) -> AlignedPair:
    """Images may hold any real type, and a photograph may be grey. A mask is true where not 0.

    A uint8 photograph is sRGB. One of uint8 or uint16 is clipped at that type's maximum.
    """
    visible, thermal = np.asarray(pair.visible), np.asarray(pair.thermal)
    shape = thermal.shape
    fits = len(shape) == 2 and visible.shape in (shape, (*shape, 3))
    if not fits or min(shape) < _SMALLEST_SIDE_PX:
        raise InputError(
            f"The visible array is {visible.shape} and the thermal one {shape}. They must be "
            f"(H, W, 3) and (H, W), with sides of at least {_SMALLEST_SIDE_PX} pixels."
        )
    if pair.hints:
        pair.hints.check_inside(size_of(thermal))
    clipped = pair.clipped
    if clipped is None and visible.dtype in (np.uint8, np.uint16):
        clipped = np.asarray(np.atleast_3d(visible == 256**visible.itemsize - 1).any(axis=2))
    visible = linear_levels(visible)

    def checked(name: str, mask: Pixels | None) -> Mask | None:
        if mask is not None and np.shape(mask) != shape:
            raise InputError(
                f"The mask `{name}` is {np.shape(mask)}. Give it the images' shape, {shape}."
            )
        return None if mask is None else np.asarray(mask, bool)

    return replace(
        pair,
        visible=visible if visible.ndim == 3 else np.dstack([visible] * 3),
        # Wider types are kept: their offset may be too large for float32.
        thermal=thermal.astype(np.result_type(thermal.dtype, np.float32), copy=False),
        seen=checked("seen", pair.seen),
        clipped=checked("clipped", clipped),
        ignored=checked("ignored", pair.ignored),
    )


def linear_levels(picture: Pixels) -> FloatImage:
    """uint8 is decoded as sRGB, to 0..1. Any other type is linear, and keeps its values."""
    if picture.dtype == np.uint8:
        return srgb_to_linear(np.arange(256) / 255)[picture]
    return picture.astype(np.float32, copy=False)


def usable_thermal(pair: AlignedPair) -> Mask:
    """Where there is a thermal reading that the user has not ruled out."""
    usable = np.abs(pair.thermal) < np.float32(_NO_DATA)
    if pair.seen is not None:
        usable &= pair.seen
    if pair.ignored is not None:
        usable &= ~pair.ignored
    return usable


@dataclass(frozen=True, slots=True, eq=False)
class Photograph:
    measured: FloatImage  # (H, W, 3) as given, but finite and not negative
    inpainted: FloatImage  # the same with holes and clipped or black specks filled from around them
    unmeasured: Mask  # see `unmeasured_pixels`

    def floor(self) -> float:
        """Added before a logarithm, so that noise near black makes no edges."""
        # A mean would follow one glint of the sun in an HDR image.
        levels = percentiles(grey(self.measured), [10, 30, 50, 70, 90], ~self.unmeasured)
        return FLOOR_SHARE * (float(np.mean(levels)) or 1.0)

    def log_grey(self) -> FloatImage:
        return np.log(grey(self.inpainted) + self.floor())


def prepare_photograph(pair: AlignedPair) -> Photograph:
    """Larger clipped and black areas are kept: their borders are still edges in the scene."""
    visible = np.asarray(pair.visible, dtype=np.float32)
    finite = np.isfinite(grey(visible))
    measured = np.maximum(visible, 0)
    measured[~finite] = 0
    extreme = unmeasured_pixels(pair)
    areas = cv2.morphologyEx((extreme & finite).view(np.uint8), cv2.MORPH_OPEN, _SPECK)
    inpainted = filled(measured, finite & (~extreme | areas.view(bool)))
    if not finite.all():
        measured[~finite] = inpainted[~finite]
    return Photograph(measured, inpainted, extreme)


def unmeasured_pixels(pair: AlignedPair) -> Mask:
    """Where the photograph is not finite, clipped, black, or a glint that HDR did not clip."""
    red, green, blue = np.moveaxis(np.asarray(pair.visible, dtype=np.float32), 2, 0)
    level, is_black = red + green + blue, (red <= 0) & (green <= 0) & (blue <= 0)
    brightest = _GLINT * percentiles(level, [99], ~is_black)[0]
    unmeasured = ~np.isfinite(level) | is_black | (level > (brightest or np.inf))
    return unmeasured if pair.clipped is None else unmeasured | pair.clipped
