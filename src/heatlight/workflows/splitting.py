"""The whole job in memory: two images in, albedo and shading out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.decompose.tensors import as_image, as_tensor, is_tensor, stack
from heatlight.errors import HeatlightError, InputError
from heatlight.imaging.colour import percentiles
from heatlight.imaging.reading import read_pair, shot_from_arrays
from heatlight.model.arrays import Pixels, as_rgb
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import ReadingOptions
from heatlight.model.corrections import References
from heatlight.model.decomposition import Verdict
from heatlight.model.hints import Hints
from heatlight.model.pair import AlignmentReport
from heatlight.model.progress import Progress, no_progress
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.solving import solve_shot, thermal_view

_DEEPEST_NOISE = 0.2  # of white: how far below 0 a dark frame's subtraction may leave a pixel
_IMAGES = ("albedo", "shading", "confidence", "seen")


@dataclass(frozen=True, slots=True, eq=False, kw_only=True, repr=False)
class Split:
    """The images are arrays of the shapes below, or else tensors of (C, H, W).

    A batch's have one more axis in front. Its `verdict` and `alignment` are its worst pair's.
    """

    albedo: Any  # (H, W, 3) linear float32, from 0 to 1
    shading: Any  # (H, W, 3); times the albedo, it is the linear photograph
    confidence: Any  # (H, W), from 0 to 1
    seen: Any  # (H, W) bool: where the thermal camera saw the scene; elsewhere shadows may stay
    verdict: Verdict
    alignment: AlignmentReport
    is_absolute: bool  # a reference made the albedo reflectance
    remarks: tuple[str, ...]  # what `heatlight decompose` would have said
    pairs: tuple["Split", ...] = ()  # of a batch: each pair's own result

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
    reference: References = None,
    nir: Any = None,
    depth: Any = None,
    force: bool = False,
    progress: Progress = no_progress,
    **reading: Unpack[ReadingOptions],
) -> Split:
    """Align, judge and decompose a photograph and a thermal image of any size.

    Each is an array or a tensor of (H, W), (H, W, C) or (C, H, W), or both are paths. Colour is
    RGB. Values that came from 8 bits are sRGB, and others linear. Higher is hotter. The keywords
    are the options of `heatlight decompose`, on the photograph's pixels. It raises
    UnusablePairError for a pair that cannot work, unless `force` is true. No gradient flows back.

    A batch of (B, C, H, W) gives each pair the result that it would have alone. Its `mask`,
    `nir` and `depth` may be batches too.
    """
    options = DecomposeOptions(
        method=method,
        seed=seed,
        device=device,
        calibration=calibration,
        distance_m=distance_m,
        refine=refine,
        hints=hints,
        reference=reference,
        force=force,
    )
    images = {"visible": visible, "thermal": thermal, "mask": mask, "nir": nir, "depth": depth}
    if _axes(visible) != 4:
        return _split_pair(images, options, reading, progress)
    count, others, pairs = len(visible), (mask, nir, depth), []
    # A short first axis is not rows, and so would be taken for one image's channels.
    is_odd = any(_axes(x) == 3 and len(x) in {2, 3, 4} - {count} for x in others)
    if not count or (count > 1 and (is_odd or not _is_batch(thermal, count))):
        raise InputError(
            f"A batch of {count} photographs needs as many thermal images, and at least one, as "
            "(B, 1, H, W) or (B, H, W). A mask, nir or depth may also be one (H, W) for all.",
            code="batch_mismatch",
        )
    if len({tuple(np.shape(image)) for image in visible}) > 1:
        raise InputError("A batch's photographs must be of one size.", code="batch_mismatch")
    for index in range(count):
        own = {name: x[index] if _is_batch(x, count) else x for name, x in images.items()}
        try:
            pairs.append(_split_pair(own, options, reading, progress))
        except HeatlightError as error:
            error.args, error.fields["pair"] = (f"Pair {index} of the batch: {error}",), index
            raise
    return _stacked(pairs)


def _is_batch(images: Any, count: int) -> bool:
    return _axes(images) > 2 and len(images) == count


def _axes(images: Any) -> int:
    is_list = isinstance(images, list | tuple) and images
    return 1 + _axes(images[0]) if is_list else getattr(images, "ndim", 0)


def _stacked(pairs: list[Split]) -> Split:
    images = {name: stack([getattr(pair, name) for pair in pairs]) for name in _IMAGES}
    # Each pair's images are slices of the batch's, so that they are not held twice.
    pairs = [
        replace(pair, **{name: images[name][index] for name in _IMAGES})
        for index, pair in enumerate(pairs)
    ]
    return replace(
        min(pairs, key=lambda pair: pair.verdict.rank()),
        **images,
        is_absolute=all(pair.is_absolute for pair in pairs),
        remarks=tuple(f"Pair {n}: {text}" for n, pair in enumerate(pairs) for text in pair.remarks),
        pairs=tuple(pairs),
    )


def _split_pair(
    given: dict[str, Any], options: DecomposeOptions, reading: ReadingOptions, progress: Progress
) -> Split:
    first = _path_or_image(given["visible"], "photograph")
    second = _path_or_image(given["thermal"], "thermal image")
    per_pixel = {name: _path_or_image(given[name], name) for name in ("mask", "nir", "depth")}
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        _check_not_centred(first)
        shot = shot_from_arrays(first, second, reading)
    elif isinstance(first, Path) and not isinstance(second, np.ndarray):
        shot = read_pair(first, second, **reading)
    else:
        raise InputError("Give the photograph and the thermal image as two arrays, or two paths.")
    solved = solve_shot(shot, replace(options, **per_pixel).loaded(), progress)
    result = solved.result
    images: dict[str, Any] = {
        "albedo": result.albedo,
        "shading": as_rgb(result.shading),
        "confidence": result.confidence,
        "seen": thermal_view(solved.pair),
    }
    if is_tensor(given["visible"]):
        images = {name: as_tensor(image, given["visible"]) for name, image in images.items()}
    concerns = (concern.message for concern in solved.concerns)
    return Split(
        **images,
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
