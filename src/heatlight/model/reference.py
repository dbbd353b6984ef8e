"""A patch of known albedo, which turns a relative albedo into reflectance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heatlight.errors import InputError, UsageError
from heatlight.model.arrays import Size


@dataclass(frozen=True, slots=True, init=False)
class Reference:
    """`Reference((x, y, width, height), 0.18)`, or with an albedo for each of R, G and B."""

    box_px: tuple[int, ...]  # left, top, width and height in the photograph
    albedo: tuple[float, ...]  # linear R, G and B, over 0 and up to 1

    def __init__(self, box_px: Sequence[float], albedo: float | Sequence[float]) -> None:
        values = np.ravel(albedo).tolist()
        box_px = np.ravel(box_px).tolist()
        if len(box_px) != 4 or not all(0 <= n < 2**31 for n in box_px) or min(box_px[2:]) < 1:
            raise UsageError(
                f"The reference's box {_listed(box_px)} is not possible. "
                "Give its left, top, width and height, in pixels."
            )
        if len(values) not in (1, 3) or not all(0 < value <= 1 for value in values):
            raise UsageError(
                f"An albedo of {_listed(values)} is not possible. Give one fraction, such as "
                "0.18 for a grey card, or three for R,G,B."
            )
        object.__setattr__(self, "box_px", tuple(round(n) for n in box_px))
        object.__setattr__(self, "albedo", tuple(map(float, values * (3 // len(values)))))

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """Read `X,Y,W,H=0.18` or `X,Y,W,H=R,G,B`, which is also what `str` gives."""
        try:
            box, albedo = ([float(n) for n in side.split(",")] for side in text.split("="))
        except ValueError as error:
            raise UsageError(
                f"{text!r} is not a reference. Write it like 120,80,40,40=0.18: the patch's left, "
                "top, width and height in pixels, then its albedo."
            ) from error
        return cls(box, albedo)

    def __str__(self) -> str:
        values = self.albedo if len(set(self.albedo)) > 1 else self.albedo[:1]
        return f"{_listed(self.box_px)}={_listed(values)}"

    def window(self, size_px: Size) -> tuple[slice, slice]:
        """The patch's rows and columns. InputError if it is off a picture of (width, height)."""
        x, y, width, height = self.box_px
        if x + width > size_px[0] or y + height > size_px[1]:
            raise InputError(
                f"The reference {self} reaches off the photograph, which is "
                f"{size_px[0]}x{size_px[1]}. Give the patch's left, top, width and height."
            )
        return slice(y, y + height), slice(x, x + width)


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:.12g}" for number in numbers)
