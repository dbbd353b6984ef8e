"""The settings of a decomposition, and the key that tells one result from another."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from heatlight.calibration.files import load_calibration
from heatlight.decompose.methods import method_settings
from heatlight.decompose.table import DEFAULT_METHOD, find_method
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.reading import read_pixels
from heatlight.model.arrays import Mask
from heatlight.model.calibration import Calibration
from heatlight.version import __version__

_LARGEST_SEED = 2**32 - 1


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class DecomposeOptions:
    method: str = DEFAULT_METHOD
    seed: int = 0
    device: str = "auto"
    calibration: Calibration | Path | None = None  # replaces the shot's own
    distance_m: float | None = None  # replaces the shot's own
    mask: Mask | Path | None = None  # true, or white, where the heat is not from light
    refine: bool = True  # correct the alignment from the images
    force: bool = False  # decompose a pair that the verdict refuses

    def __post_init__(self) -> None:
        find_method(self.method)
        if not 0 <= self.seed <= _LARGEST_SEED:
            raise UsageError(f"The seed {self.seed} is out of range. Give 0 to {_LARGEST_SEED}.")
        if self.distance_m is not None and not self.distance_m > 0:
            raise UsageError(
                f"A distance of {self.distance_m:g} m is not possible. Give metres, or inf."
            )

    def files(self) -> list[Path]:
        """The files that these options name."""
        return [
            Path(part) for part in (self.calibration, self.mask) if isinstance(part, str | Path)
        ]

    def read_calibration(self) -> Calibration | None:
        given = self.calibration
        return load_calibration(Path(given)) if isinstance(given, str | Path) else given

    def read_mask(self) -> Mask | None:
        if self.mask is None:
            return None
        is_file = isinstance(self.mask, str | Path)
        level = grey(read_pixels(Path(str(self.mask))) if is_file else np.asarray(self.mask))
        mask = np.nan_to_num(level) > np.nan_to_num(level).max() / 2
        if mask.all():
            raise InputError(
                "The mask covers the whole picture. "
                "Make it white where the heat is not from light, and black elsewhere."
            )
        return mask

    def loaded(self) -> "DecomposeOptions":
        """The same options with their files read, so that a batch cannot see them change."""
        return replace(self, calibration=self.read_calibration(), mask=self.read_mask())

    def key(self) -> str:
        """A folder name that changes with every setting that changes the result.

        Files count by their content. The device and `force` do not count.
        """
        calibration, mask = self.read_calibration(), self.read_mask()
        parts = (
            *(__version__, method_settings(self.method), self.seed, self.refine),
            self.distance_m and float(self.distance_m),
            calibration and calibration.model_dump_json(),
            None if mask is None else (mask.shape, hashlib.sha256(mask.tobytes()).hexdigest()),
        )
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return f"{self.method}-{digest[:12]}"
