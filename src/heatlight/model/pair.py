"""A shot made ready for decomposition: both images on the visible image's pixels."""

from dataclasses import dataclass
from typing import Literal

from heatlight.model.arrays import FloatImage, Mask
from heatlight.model.calibration import Origin
from heatlight.model.hints import Hints

# A calibration's origin; with none, "same view" or, where a search found another, "images".
Source = Origin | Literal["same view", "images"]


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class AlignedPair:
    visible: FloatImage  # (H, W, 3) linear RGB, at any scale; may hold non-finite values
    thermal: FloatImage  # (H, W), at any scale and offset, higher is hotter
    seen: Mask | None = None  # where the thermal camera saw the scene too; None: everywhere
    clipped: Mask | None = None  # where a visible channel saturated; None: nowhere
    captioned: Mask | None = None  # unseen only because a caption or logo covers it: still scene
    ignored: Mask | None = None  # where the user says that the temperature is not due to light
    thermal_pixel_px: float = 1.0  # the width of one measured thermal pixel, in visible pixels
    # (H, W): how far parallax moved each pixel, larger for nearer; None: none was corrected
    disparity_px: FloatImage | None = None
    temperature_c: FloatImage | None = None  # (H, W); None unless the camera is radiometric
    exposure_value: float | None = None  # an upper bound on the scene's EV at ISO 100
    tone_curved: bool = False  # the photograph has a camera's tone curve, so is only roughly linear
    hints: Hints | None = None  # what the user says about materials and light


@dataclass(frozen=True, slots=True, kw_only=True)
class AlignmentReport:
    source: Source
    motion: str | None = None  # what was fitted to the images; None where nothing helped
    shift_px: tuple[float, float] = (0.0, 0.0)  # the thermal picture's mean move, in visible pixels
    moved_thermal_px: float = 0.0  # the same as an RMS over the shared view, in thermal pixels
    agreement_before: float | None = None
    agreement: float | None = None
    distance_m: float | None = None
    knocked: bool = False
    parallax_px: float = 0.0  # the disparity of the nearest things less that of the farthest
    parallax_from: Literal["images", "depth"] | None = None
    occluded: float = 0.0  # the share of the shared view that nearer things hid from thermal
    distortion_px: float = 0.0  # the most that a lens fitted to the images moved a pixel
    notes: tuple[str, ...] = ()  # for the user
