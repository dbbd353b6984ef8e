"""The settings of a decomposition, and the key that tells one result from another."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from heatlight.calibration.files import load_calibration
from heatlight.decompose.methods import method_settings, usual_settings
from heatlight.decompose.table import DEFAULT_METHOD, refuse_unused
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.reading import read_picture, read_pixels, read_visible
from heatlight.model.arrays import Mask, Pixels
from heatlight.model.calibration import Calibration, check_distance
from heatlight.model.corrections import Corrections, References, parse_references
from heatlight.model.hints import Hints, read_hints
from heatlight.version import __version__

_LARGEST_SEED = 2**32 - 1


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class DecomposeOptions:
    method: str = DEFAULT_METHOD
    seed: int = 0
    device: str = "auto"
    calibration: Calibration | str | Path | None = None  # replaces the shot's own
    distance_m: float | None = None  # replaces the shot's own
    mask: Mask | str | Path | None = None  # true, or white, where the heat is not from light
    hints: Hints | str | Path | None = None  # points of one material, or under one light
    reference: References = None  # one or more patches of known albedo, each as "X,Y,W,H=0.18"
    nir: Pixels | str | Path | None = None  # for the nir method, on the photograph's pixels
    depth: Pixels | str | Path | None = None  # in metres, registered to the photograph
    refine: bool = True  # correct the alignment from the images
    force: bool = False  # decompose a pair that the verdict refuses
    settings: Any = None  # replaces the method's own, for an ablation

    def __post_init__(self) -> None:
        if not 0 <= self.seed <= _LARGEST_SEED:
            raise UsageError(f"The seed {self.seed} is out of range. Give 0 to {_LARGEST_SEED}.")
        check_distance(self.distance_m)
        if not isinstance(self.hints, Hints | str | Path | None):
            raise UsageError("Give the hints as Hints(light=..., paint=...), or as a file's path.")
        parse_references(self.reference)
        inputs = {"hints": self.hints or None, "nir": self.nir}
        refuse_unused(self.method, device=self.device, settings=self.settings, **inputs)

    def files(self) -> list[Path]:
        """The files that these options name."""
        parts = (self.calibration, self.mask, self.hints, self.nir, self.depth)
        return [Path(part) for part in parts if isinstance(part, str | Path)]

    def read_calibration(self) -> Calibration | None:
        given = self.calibration
        return load_calibration(Path(given)) if isinstance(given, str | Path) else given

    def read_corrections(self) -> Corrections:
        hints, mask = self.hints, self.mask
        if mask is not None:
            pixels = _read_mask(Path(mask)) if isinstance(mask, str | Path) else np.asarray(mask)
            level = np.nan_to_num(grey(pixels))
            mask = level > level.max() / 2
        return Corrections(
            hints=read_hints(hints) if isinstance(hints, str | Path) else hints,
            references=parse_references(self.reference),
            mask=mask,
        )

    def read_nir(self) -> Pixels | None:
        if not isinstance(self.nir, str | Path):
            return self.nir
        take, camera = read_visible(Path(self.nir))
        return develop_visible([take], camera)[0]

    def read_depth(self) -> Pixels | None:
        return read_pixels(self.depth) if isinstance(self.depth, str | Path) else self.depth

    def corrected(self, corrections: Corrections) -> "DecomposeOptions":
        """The same options with these corrections in place of their own."""
        hints, reference, mask = corrections.hints, corrections.references, corrections.mask
        return replace(self, hints=hints, reference=reference, mask=mask)

    def loaded(self) -> "DecomposeOptions":
        """The same options with their files read, so that a batch cannot see them change."""
        calibration, nir, depth = self.read_calibration(), self.read_nir(), self.read_depth()
        settings = self.settings or usual_settings(self.method)  # a worker must use the same
        read = replace(self, calibration=calibration, nir=nir, depth=depth, settings=settings)
        return read.corrected(self.read_corrections())

    def key(self) -> str:
        """A folder name that changes with every setting that changes the result.

        Files count by their content. The device and `force` do not count.
        """
        calibration, images = self.read_calibration(), (self.read_nir(), self.read_depth())
        parts = (
            *(__version__, method_settings(self.method, self.settings), self.seed, self.refine),
            self.distance_m and float(self.distance_m),
            calibration and calibration.model_dump_json(exclude={"views", "rejected"}),
            self.read_corrections().stamp(),
            *(x if x is None else hashlib.sha256(np.ravel(x).data).hexdigest() for x in images),
        )
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return f"{self.method}-{digest[:12]}"


DEFAULT_OPTIONS = DecomposeOptions()


def _read_mask(path: Path) -> Pixels:
    picture = read_picture(path)
    if picture.transparent is not None and not picture.pixels.any():
        raise InputError(
            f"The mask {path} is only black and transparent, and either could be meant. "
            "Paint it white where the heat is not from light."
        )
    return picture.pixels
