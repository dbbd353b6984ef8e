"""One entry point for every method, and the quick result that is shown while correcting a shot."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from heatlight.decompose import reflectance
from heatlight.decompose.default.direct import confidence_in_shading, decompose_direct
from heatlight.decompose.default.pretrained import has_encoder
from heatlight.decompose.default.trained import load_graphs, weights_hash
from heatlight.decompose.devices import choose_device, using
from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import checked_pair, unmeasured_pixels, usable_thermal
from heatlight.decompose.table import (
    DEFAULT_METHOD,
    Solution,
    find_method,
    load_function,
    refuse_unused,
)
from heatlight.decompose.tiles import Estimator, solve_in_tiles
from heatlight.decompose.tiling import Tiling, shrunk_pair
from heatlight.errors import InputError
from heatlight.model.arrays import FloatImage, Pixels, Size, size_of
from heatlight.model.camera_info import Setting
from heatlight.model.corrections import Corrections, Reference, References, parse_references
from heatlight.model.decomposition import Decomposition
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Transient


def usual_settings(method: str) -> Any:
    """The method's own, but without the encoder if that is absent and cannot be downloaded."""
    settings = find_method(method).settings
    return replace(settings, encoder=has_encoder()) if hasattr(settings, "encoder") else settings


def method_settings(method: str, settings: Any = None) -> dict[str, Setting]:
    """Everything besides the inputs and the seed that decides a method's result."""
    settings = settings or usual_settings(method)
    return {"weights": weights_hash(), **(asdict(settings) if settings else {})}


@contextmanager
def loading_ahead(method: str, settings: Any = None) -> Iterator[None]:
    """Load the default's graphs meanwhile. A failure is left for the solver to meet, and report.

    The thread ends with the block, or a process that forks later would inherit its locks.
    """
    with ThreadPoolExecutor(1, "load") as pool:
        if hasattr(settings := settings or find_method(method).settings, "encoder"):
            pool.submit(load_graphs, encoder=settings.encoder)
        yield


def decompose_pair(
    pair: AlignedPair,
    *,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    device: str = "auto",
    reference: References = None,
    transient: Transient | None = None,
    nir: Pixels | None = None,
    progress: Progress = no_progress,
    settings: Any = None,
) -> Decomposition:
    """Split an aligned pair of (H, W) pixels into albedo and shading. It does not judge the pair.

    `device` is auto, cpu, cuda, cuda:N or mps. `reference` is one or more patches of known albedo.
    `transient` is for jolht, with frames of (H, W), and `nir` is that method's (H, W) image.
    `settings` replaces the method's own, such as `DdipSettings`, for an ablation.
    An input that the method would ignore is refused. `ddip` and `direct` solve a scene that is
    larger than a thermal frame in tiles.
    """
    inputs = {"transient": transient, "nir": nir}
    refuse_unused(method, device=device, settings=settings, hints=pair.hints or None, **inputs)
    is_srgb = np.asarray(pair.visible).dtype == np.uint8
    pair = replace(checked_pair(pair), tone_curved=pair.tone_curved or is_srgb)
    chosen, references = find_method(method), parse_references(reference)
    if references:  # so that every method refuses the same patches, and before it starts
        quick_result(pair, Corrections(hints=pair.hints, references=references, mask=pair.ignored))
    with _running(method, seed, device, settings, progress) as arguments:
        if chosen.needs:
            arguments[chosen.needs] = inputs[chosen.needs]
        solver = partial(chosen.load_solver(), **arguments)
        if chosen.estimator and not (tiling := Tiling.of(pair)).is_one_scene:
            estimator = _quiet(chosen.estimator, arguments)
            solver = partial(solve_in_tiles, tiling=tiling, estimator=estimator, progress=progress)
        result = _solved(pair, method, solver, references, _tone_curve(pair, references))[0]
    used = method_settings(method, settings)
    return replace(result, seed=seed, device=str(arguments.get("device", "cpu")), settings=used)


@contextmanager
def tile_estimator(
    method: str, *, seed: int, device: str, settings: Any
) -> Iterator[tuple[Estimator, str]]:
    """For `solve_tile`, with the name of the device that it runs on."""
    with _running(method, seed, device, settings, no_progress) as arguments:
        estimator = _quiet(str(find_method(method).estimator), arguments)
        yield estimator, str(arguments.get("device", "cpu"))


@contextmanager
def _running(
    method: str, seed: int, device: str, settings: Any, progress: Progress
) -> Iterator[dict[str, Any]]:
    """The keywords of a method's solver, while its device is held."""
    chosen, settings = find_method(method), settings or usual_settings(method)
    arguments: dict[str, Any] = {"settings": settings} if settings else {}
    if chosen.uses_torch:
        arguments |= {"seed": seed, "device": choose_device(device), "progress": progress}
    with using(arguments["device"]) if chosen.uses_torch else nullcontext():
        yield arguments


def _quiet(estimator: str, arguments: dict[str, Any]) -> Estimator:
    """Progress counts the tiles, and not each one's steps."""
    quiet = {"progress": no_progress} if "progress" in arguments else {}
    return partial(load_function(estimator), **arguments | quiet)


def quick_result(
    pair: AlignedPair, corrections: Corrections, *, longest_side_px: int = 480
) -> Decomposition:
    """The `direct` method on a shrunk copy. `corrections` are in the full-size pair's pixels.

    Only this checks references, so one that it accepts never fails a full decomposition.
    """
    pair, references = corrections.on(pair), corrections.references
    for reference in references:
        reflectance.check_patch(pair, reference)
    small = checked_pair(shrunk_pair(pair, longest_side_px))
    boxes = [_scaled(each, size_of(pair.visible), size_of(small.visible)) for each in references]
    result, is_too_bright = _solved(
        small, "direct", decompose_direct, boxes, _tone_curve(pair, references)
    )
    for reference, box in zip(references, boxes, strict=True):
        patch = pair.visible[reference.window(size_of(pair.visible))]
        reflectance.check_even(patch, reference, result.shading[box.window(size_of(result.albedo))])
    if is_too_bright:
        raise too_bright(references[-1])
    return result


def too_bright(reference: Reference) -> InputError:
    return reference.refusal(
        "would make much of the scene reflect more light than it gets. Check that the box is "
        "on the patch, and that its albedo is linear, not sRGB.",
        "reference_too_bright",
    )


def _solved(
    pair: AlignedPair,
    method: str,
    solver: Callable[[AlignedPair], Any],
    references: Sequence[Reference],
    tone_curve: FloatImage | None,
) -> tuple[Decomposition, bool]:
    """A solver's layers on their final scale, and whether the references made them too bright."""
    if tone_curve is not None:
        linearising = reflectance.linearising_gain(pair.visible, tone_curve)
        pair = replace(pair, visible=pair.visible * linearising, tone_curved=False)
    albedo, shading, confidence, history = Solution(*solver(pair))
    if confidence is None:
        confidence = confidence_in_shading(pair, shading)
    is_measured = usable_thermal(pair) & ~unmeasured_pixels(pair)
    confidence = resized(confidence, size_of(albedo)) * is_measured
    gain: FloatImage | float
    if references:
        gain, patches_agree = reflectance.reference_gain(albedo, references)
    else:
        gain, patches_agree = reflectance.relative_gain(albedo, confidence), False
    is_too_bright = bool(references) and reflectance.is_too_bright(albedo, confidence, gain)
    albedo, shading = reflectance.rescaled(albedo, shading, gain)
    if tone_curve is not None:  # the shading takes the curve, so the product is still as given
        shading /= linearising
    result = Decomposition(
        albedo=albedo,
        shading=shading,
        confidence=confidence,
        method=method,
        loss_history=tuple(history),
        is_absolute=patches_agree and not pair.tone_curved,
    )
    return result, is_too_bright


def _tone_curve(pair: AlignedPair, references: Sequence[Reference]) -> FloatImage | None:
    return reflectance.tone_curve_table(pair, references) if pair.tone_curved else None


def _scaled(reference: Reference, from_px: Size, to_px: Size) -> Reference:
    corner, size = np.reshape(reference.box_px, (2, 2)) * np.divide(to_px, from_px)
    return Reference([*np.floor(corner), *np.maximum(np.floor(size), 1)], reference.albedo)
