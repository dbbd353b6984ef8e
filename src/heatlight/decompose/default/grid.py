"""The pair at the size where the solvers work, so that their time does not grow with the image."""

from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.decompose.default.constants import GRID_PIXELS
from heatlight.decompose.filters import filled, resized
from heatlight.decompose.inputs import usable_thermal
from heatlight.decompose.photograph import Photograph
from heatlight.model.arrays import FloatImage, Mask, Size, size_of
from heatlight.model.pair import AlignedPair


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    visible: FloatImage  # (H, W, 3) linear
    thermal: FloatImage  # filled in smoothly where there is no reading
    has_heat: Mask

    def mirrored(self) -> "Grid":
        return Grid(
            cv2.flip(self.visible, 1), cv2.flip(self.thermal, 1), self.has_heat[:, ::-1].copy()
        )

    def resized(self, size_px: Size) -> "Grid":
        if size_px == size_of(self.thermal):
            return self
        return _shrunk(self.visible, self.thermal, self.has_heat, size_px)


def grid_size(size_px: Size, zoom: float = 1.0) -> Size:
    """`zoom` times the sides of the usual grid, but never more than the photograph has."""
    width, height = size_px
    scale = min(1.0, zoom * (GRID_PIXELS / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))


def working_grid(pair: AlignedPair, photograph: Photograph, zoom: float = 1.0) -> Grid:
    usable = usable_thermal(pair)
    # The offset goes first: in float32, 300 K would swallow differences of a millikelvin.
    offset = pair.thermal.flat[usable.argmax()] if usable.any() else 0
    thermal = np.where(usable, pair.thermal - offset, 0).astype(np.float32, copy=False)
    return _shrunk(photograph.mended, thermal, usable, grid_size(size_of(thermal), zoom))


def _shrunk(visible: FloatImage, thermal: FloatImage, usable: Mask, size_px: Size) -> Grid:
    share = resized(usable.astype(np.float32), size_px)
    known = share > 0.5
    thermal = filled(resized(thermal * usable, size_px) / np.maximum(share, 0.5), known)
    return Grid(resized(visible, size_px), thermal, known)
