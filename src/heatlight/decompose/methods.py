"""One entry point for every method."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from heatlight.decompose.default.direct import confidence_in_shading
from heatlight.decompose.default.trained import weights_hash
from heatlight.decompose.devices import choose_device, using
from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import checked_pair, usable_thermal
from heatlight.decompose.photograph import unmeasured_pixels
from heatlight.decompose.reflectance import check_patch, reference_gain, relative_gain, rescaled
from heatlight.decompose.solution import Solution
from heatlight.decompose.table import DEFAULT_METHOD, find_method
from heatlight.errors import UsageError
from heatlight.model.arrays import Pixels, size_of
from heatlight.model.camera_info import Setting
from heatlight.model.decomposition import Decomposition
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reference import Reference
from heatlight.model.shot import Transient


def method_settings(method: str, settings: Any = None) -> dict[str, Setting]:
    """Everything besides the inputs and the seed that decides a method's result."""
    settings = settings or find_method(method).settings
    return {"weights": weights_hash(), **(asdict(settings) if settings else {})}


def decompose_pair(
    pair: AlignedPair,
    *,
    method: str = DEFAULT_METHOD,
    seed: int = 0,
    device: str = "auto",
    reference: Reference | None = None,
    transient: Transient | None = None,
    nir: Pixels | None = None,
    progress: Progress = no_progress,
    settings: Any = None,
) -> Decomposition:
    """Split an aligned pair of (H, W) pixels into albedo and shading. It does not judge the pair.

    `device` is auto, cpu, cuda, cuda:N or mps. A `reference` makes the albedo reflectance.
    `transient` is for jolht, with frames of (H, W), and `nir` is that method's (H, W) image.
    `settings` replaces the method's own, such as `DdipSettings`, for an ablation.
    """
    pair, chosen = checked_pair(pair), find_method(method)
    if settings is not None and type(settings) is not type(chosen.settings):
        raise UsageError(f"The {method} method takes no {type(settings).__name__}. Leave it out.")
    if reference:
        check_patch(pair, reference)
    arguments: dict[str, Any] = {"settings": settings or chosen.settings} if chosen.settings else {}
    if chosen.needs:
        arguments[chosen.needs] = {"transient": transient, "nir": nir}[chosen.needs]
    torch_device = choose_device(device) if chosen.uses_torch else None
    if torch_device:
        arguments |= {"seed": seed, "device": torch_device, "progress": progress}
    with using(torch_device) if torch_device else nullcontext():
        albedo, shading, confidence, history = Solution(*chosen.load_solver()(pair, **arguments))
    if confidence is None:
        confidence = confidence_in_shading(pair, shading)
    has_evidence = usable_thermal(pair) & ~unmeasured_pixels(pair)
    confidence = resized(confidence, size_of(albedo)) * has_evidence
    gain = (
        reference_gain(albedo, confidence, reference)
        if reference
        else relative_gain(albedo, confidence)
    )
    albedo, shading = rescaled(albedo, shading, gain)
    return Decomposition(
        albedo=albedo,
        shading=shading,
        confidence=confidence,
        method=method,
        seed=seed,
        device=str(torch_device or "cpu"),
        settings=method_settings(method, settings),
        loss_history=tuple(history),
        is_absolute=reference is not None,
    )
