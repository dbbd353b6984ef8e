"""The visible image made safe to take the logarithm of."""

from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.decompose.filters import filled
from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, Mask
from heatlight.model.pair import AlignedPair

_FLOOR_SHARE = 0.01
_SPECK = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Photograph:
    measured: FloatImage  # (H, W, 3) as given, but finite and not negative
    mended: FloatImage  # the same with holes and clipped or black specks filled from around them
    unmeasured: Mask  # non-finite, clipped or black

    def floor(self) -> float:
        """Added before a logarithm, so that noise near black makes no edges."""
        # A mean would follow one glint of the sun in an HDR image.
        levels = percentiles(grey(self.measured), [10, 30, 50, 70, 90], ~self.unmeasured)
        return _FLOOR_SHARE * (float(np.mean(levels)) or 1.0)

    def log_grey(self) -> FloatImage:
        return np.log(grey(self.mended) + self.floor())


def prepare_photograph(pair: AlignedPair) -> Photograph:
    """Larger clipped and black areas are kept: their borders are still edges in the scene."""
    visible = np.asarray(pair.visible, dtype=np.float32)
    finite = np.isfinite(grey(visible))
    measured = np.maximum(visible, 0)
    measured[~finite] = 0
    extreme = unmeasured_pixels(pair)
    areas = cv2.morphologyEx((extreme & finite).view(np.uint8), cv2.MORPH_OPEN, _SPECK)
    mended = filled(measured, finite & (~extreme | areas.view(bool)))
    if not finite.all():
        measured[~finite] = mended[~finite]
    return Photograph(measured, mended, extreme)


def unmeasured_pixels(pair: AlignedPair) -> Mask:
    """Where the photograph is not finite, clipped or black."""
    visible = np.asarray(pair.visible, dtype=np.float32)
    unmeasured = ~np.isfinite(grey(visible)) | (grey(np.maximum(visible, 0)) <= 0)
    return unmeasured if pair.clipped is None else unmeasured | pair.clipped
