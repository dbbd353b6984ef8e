"""What a person knows about one photograph that its pixels do not say."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from heatlight.errors import InputError
from heatlight.model.arrays import Mask, Size, size_of
from heatlight.model.hints import Hints
from heatlight.model.pair import AlignedPair
from heatlight.model.reference import Reference


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Corrections:
    """All are in the photograph's pixels. Hints with no point, and a blank mask, become None."""

    hints: Hints | None = None
    reference: Reference | None = None
    mask: Mask | None = None  # (H, W), true where the heat is not from light

    def __post_init__(self) -> None:
        is_blank = self.mask is None or not np.any(self.mask)
        object.__setattr__(self, "mask", None if is_blank else np.asarray(self.mask, bool))
        object.__setattr__(self, "hints", self.hints or None)

    def stamp(self) -> str | None:
        """Equal for equal corrections, and None where there are none."""
        if not self.hints and not self.reference and self.mask is None:
            return None
        digest = hashlib.sha256(f"{self.hints and self.hints.to_json()} {self.reference}".encode())
        if self.mask is not None:
            digest.update(str(self.mask.shape).encode() + np.packbits(self.mask).tobytes())
        return digest.hexdigest()[:16]

    def check_fit(self, size_px: Size) -> None:
        """Raise InputError unless they fit a photograph of this (width, height)."""
        if self.hints:
            self.hints.check_inside(size_px)
        if self.reference:
            self.reference.window(size_px)
        if self.mask is not None and size_of(self.mask) != tuple(size_px):
            width, height = size_of(self.mask)
            raise InputError(
                f"The mask is {width}x{height}, but the visible image is "
                f"{size_px[0]}x{size_px[1]}. Draw the mask at that size."
            )
        if self.mask is not None and self.mask.all():
            raise InputError(
                "The mask covers the whole picture. "
                "Make it white where the heat is not from light, and black elsewhere."
            )

    def on(self, pair: AlignedPair) -> AlignedPair:
        """The pair with these hints and this mask, in place of any that it had."""
        self.check_fit(size_of(pair.visible))
        return replace(pair, hints=self.hints, ignored=self.mask)
