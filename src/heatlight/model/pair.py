"""A shot made ready for decomposition: both images on the visible image's pixels."""

from dataclasses import dataclass

from heatlight.model.arrays import FloatImage, Mask
from heatlight.model.hints import Hints


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class AlignedPair:
    visible: FloatImage  # (H, W, 3) linear RGB, at any scale; may hold non-finite values
    thermal: FloatImage  # (H, W), at any scale and offset, higher is hotter
    seen: Mask | None = None  # where the thermal camera saw the scene too; None: everywhere
    clipped: Mask | None = None  # where a visible channel saturated; None: nowhere
    ignored: Mask | None = None  # where the user says that the heat is not from light
    thermal_pixel_px: float = 1.0  # the width of one measured thermal pixel, in visible pixels
    temperature_c: FloatImage | None = None  # (H, W); None unless the camera is radiometric
    exposure_value: float | None = None  # the scene's EV at ISO 100; None unless EXIF gives it
    hints: Hints | None = None  # what the user says about materials and light
