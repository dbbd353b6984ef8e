"""The whole job on two images in memory, for a notebook."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.decompose.tensors import as_image, as_tensor, is_tensor
from heatlight.errors import InputError
from heatlight.imaging.colour import percentiles
from heatlight.imaging.reading import read_pair, shot_from_arrays
from heatlight.model.arrays import Pixels
from heatlight.model.calibration import Calibration
from heatlight.model.decomposition import Verdict
from heatlight.model.hints import Hints
from heatlight.model.pair import AlignmentReport
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reading_options import ReadingOptions
from heatlight.model.reference import Reference
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.results import thermal_view
from heatlight.workflows.decomposing.solving import solve_shot

_DEEPEST_NOISE = 0.2  # of white: how far below 0 a dark frame's subtraction may leave a pixel


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, repr=False)
class Split:
    """The images are arrays of the shapes below, or else tensors of (C, H, W)."""

    albedo: Any  # (H, W, 3) linear float32, from 0 to 1
    shading: Any  # (H, W, 3); times the albedo, it is the linear photograph
    confidence: Any  # (H, W), from 0 to 1
    seen: Any  # (H, W) bool: where the thermal camera saw the scene; elsewhere shadows may stay
    verdict: Verdict
    alignment: AlignmentReport
    is_absolute: bool  # a reference made the albedo reflectance
    remarks: tuple[str, ...]  # what `heatlight decompose` would have said

    def __repr__(self) -> str:
        return "\n".join([f"Split {tuple(self.albedo.shape)}: {self.verdict.level}", *self.remarks])


def split(
    visible: Any,
    thermal: Any,
    *,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    device: str = "auto",
    calibration: Calibration | str | Path | None = None,
    distance_m: float | None = None,
    refine: bool = True,
    mask: Any = None,
    hints: Hints | str | Path | None = None,
    reference: Reference | str | None = None,
    nir: Any = None,
    force: bool = False,
    progress: Progress = no_progress,
    **reading: Unpack[ReadingOptions],
) -> Split:
    """Align, judge and decompose a photograph and a thermal image of any size.

    Each is an array or a tensor of (H, W), (H, W, C) or (C, H, W), or both are paths. Colour is
    RGB. Values that came from 8 bits are sRGB, and others linear. Higher is hotter. The keywords
    are the options of `heatlight decompose`, on the photograph's pixels. It raises
    UnusablePairError for a pair that cannot work, unless `force` is true. No gradient flows back.
    """
    options = DecomposeOptions(
        method=method,
        seed=seed,
        device=device,
        calibration=calibration,
        distance_m=distance_m,
        refine=refine,
        mask=_path_or_image(mask, "mask"),
        hints=hints,
        reference=reference,
        nir=_path_or_image(nir, "near-infrared image"),
        force=force,
    )
    first, second = _path_or_image(visible, "photograph"), _path_or_image(thermal, "thermal image")
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        _check_not_centred(first)
        shot = shot_from_arrays(first, second, reading)
    elif isinstance(first, Path) and not isinstance(second, np.ndarray):
        shot = read_pair(first, second, **reading)
    else:
        raise InputError("Give the photograph and the thermal image as two arrays, or two paths.")
    solved = solve_shot(shot, options.loaded(), progress)
    result = solved.result
    images = {
        "albedo": result.albedo,
        "shading": result.shading if result.shading.ndim == 3 else np.dstack([result.shading] * 3),
        "confidence": result.confidence,
        "seen": thermal_view(solved.pair),
    }
    concerns = (concern.message for concern in shot.concerns)
    return Split(
        **{name: as_tensor(x, visible) if is_tensor(visible) else x for name, x in images.items()},
        verdict=solved.verdict,
        alignment=solved.alignment,
        is_absolute=result.is_absolute,
        remarks=(*concerns, *solved.alignment.notes, *solved.verdict.reasons),
    )


def _check_not_centred(photograph: Pixels) -> None:
    if photograph.dtype.kind in "bu":
        return
    darkest, brightest = percentiles(photograph, [1, 99])
    if darkest < -_DEEPEST_NOISE * max(brightest, 0):
        raise InputError(
            f"The photograph runs from {darkest:.2g} to {brightest:.2g}, as if normalised for a "
            "network. Undo that, so that black is 0."
        )


def _path_or_image(given: Any, name: str) -> Any:
    if given is None:
        return None
    return Path(given) if isinstance(given, str | Path) else as_image(given, name)
