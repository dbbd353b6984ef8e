"""What every thermal format is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from heatlight.imaging.formats.exif import Tags
from heatlight.imaging.formats.pictures import FRAMES_AVERAGED, Picture
from heatlight.imaging.radiometry import ZERO_CELSIUS_K
from heatlight.model.arrays import Pixels, Size
from heatlight.model.calibration import Calibration
from heatlight.model.radiometry import LinearRadiometry, Radiometry
from heatlight.model.reading_options import ThermalUnit
from heatlight.model.shot import Concern

UNITS: dict[ThermalUnit, Radiometry | None] = {
    "celsius": LinearRadiometry(1.0, ZERO_CELSIUS_K),
    "fahrenheit": LinearRadiometry(5 / 9, ZERO_CELSIUS_K - 32 * 5 / 9),
    "kelvin": LinearRadiometry(1.0),
    "centikelvin": LinearRadiometry(0.01),
    "counts": None,
}


@dataclass(frozen=True, slots=True, eq=False)
class Thermogram:
    values: Pixels  # (H, W); NaN where the file has no reading
    tags: Tags = field(default_factory=Tags)
    radiometry: Radiometry | None = None
    linear: bool = True  # False for a picture whose contrast was mapped for display
    concerns: tuple[Concern, ...] = ()
    is_cameras_own: bool = False  # so that it rises with heat, whatever the user says
    photograph: Callable[[], Picture] | None = None  # decodes the one that the file holds
    # The camera's own guess at the alignment, given the photograph's size and the thermal image's.
    estimate: Callable[[Size, Size], Calibration | None] | None = None


def last_frames_mean(frames: Sequence[Pixels], total: int) -> tuple[Pixels, tuple[Concern, ...]]:
    """One image from the end of a recording, where a heated scene is nearest to steady."""
    if total == 1:
        return frames[0], ()
    last = frames[-FRAMES_AVERAGED:]
    message = (
        f"The thermal file holds {total} frames, and the last {len(last)} were averaged. "
        "For another moment, save that frame in a file of its own."
    )
    with np.errstate(all="ignore"):
        mean = np.asarray(np.mean(last, axis=0, dtype=np.float64), np.float32)
    return mean, (Concern("recording", message),)


def roughness(image: Pixels) -> float:
    """The mean step between neighbours. Counts that are read wrongly are far rougher."""
    values = image.astype(np.float32)
    return float(sum(np.abs(np.diff(values, axis=axis)).sum() for axis in (0, 1))) / values.size / 2
