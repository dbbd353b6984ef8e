"""What is scored: our methods, their ablations, users' functions, and finished results."""

import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from heatlight.calibration.alignment import align_shot
from heatlight.decompose.default.pretrained import encoder_weights
from heatlight.decompose.table import find_method
from heatlight.decompose.tensors import as_image
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.writing import write_tiff
from heatlight.model.arrays import FloatImage, as_rgb, size_of
from heatlight.storage.result import LAYERS
from heatlight.workflows.decomposing.one_pair import decompose_shot
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.evaluating.scenes import KnownScene, check_layer, read_layer

UserMethod = Callable[[FloatImage, FloatImage], Sequence[Any]]
Methods = str | UserMethod | Sequence[str | UserMethod] | Mapping[str, str | UserMethod]

_RESULT_SUFFIXES = (".tiff", ".tif", ".exr", ".png", ".jpg", ".jpeg")  # in order of preference
_FOLDER_NAME = re.compile(r"(?!sheets$|evaluation\.json$)\w[\w .,=+-]{0,119}")


@dataclass(frozen=True, slots=True, eq=False)
class Estimate:
    albedo: FloatImage  # (H, W, 3)
    shading: FloatImage
    confidence: FloatImage | None = None
    solve_s: float | None = None


Estimator = Callable[[str, KnownScene], Estimate]  # given a scene's name and the scene
Solver = DecomposeOptions | UserMethod


def named_solvers(methods: Methods, *, seed: int, device: str) -> dict[str, Solver]:
    """Each method under the name that its scores and its folder get."""
    methods = [methods] if isinstance(methods, str) or callable(methods) else methods
    named = methods.items() if isinstance(methods, Mapping) else [(_name(m), m) for m in methods]
    found: dict[str, str | UserMethod] = {}
    for name, method in named:
        if found.setdefault(name, method) != method:
            raise UsageError(f"Two methods are called {name}. Give methods={{name: method, ...}}.")
    solvers = {name: m if callable(m) else _options(m, seed, device) for name, m in found.items()}
    devices = {solver.device for solver in solvers.values() if not callable(solver)}
    if device not in ("auto", "cpu", *devices):
        raise UsageError("No method here can use a GPU. Leave out --device.", code="option_unused")
    for name in solvers:
        if not _FOLDER_NAME.fullmatch(name):
            raise UsageError(f"{name!r} cannot name a method's folder. Choose a plainer name.")
    return solvers


def takes_hints(solver: Solver) -> bool:
    return not callable(solver) and find_method(solver.method).takes_hints


def solved(solver: Solver, out: Path | None, name: str, scene: KnownScene) -> Estimate:
    """Run one method on one scene, and leave its files in `out/<name>`."""
    if not isinstance(solver, DecomposeOptions):
        return _by_function(solver, out and out / name, scene)
    options = replace(solver, hints=scene.hints if takes_hints(solver) else None)
    if find_method(options.method).needs == "nir":
        if scene.nir is None:
            raise InputError("It has no near-infrared image. Add nir.png, or use `sim:` in sun.")
        options = replace(options, nir=scene.nir)
    with nullcontext(str(out)) if out else tempfile.TemporaryDirectory() as root:
        record = decompose_shot(replace(scene.shot, source_name=name), Path(root, name), options)
        return replace(stored(Path(root), name, scene), solve_s=record.timings["solve_s"])


def stored(results: Path, name: str, scene: KnownScene) -> Estimate:
    return _read_estimate(results / name, "", name, scene)


def published(scene: KnownScene) -> dict[str, Estimator]:
    files = sorted(scene.published.glob("[!.]*-albedo.*")) if scene.published else []
    prefixes = {file.stem.removesuffix("albedo"): file.parent for file in files}
    return {
        f"published/{prefix[:-1]}": partial(_read_estimate, folder, prefix)
        for prefix, folder in prefixes.items()
    }


def _name(method: str | UserMethod) -> str:
    if isinstance(method, str):
        return method.replace(" ", "")
    function = method.func if isinstance(method, partial) else method
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _options(text: str, seed: int, device: str) -> DecomposeOptions:
    """A method's name, and after commas any settings to change, as in `ddip,edge_weight=0`."""
    method, *parts = str(text).replace(" ", "").split(",")
    usual, settings = find_method(method).settings, None
    if changes := dict(part.partition("=")[::2] for part in parts):
        known = asdict(usual) if usual else {}
        if unknown := sorted(changes.keys() - known.keys()):
            raise UsageError(
                f"{method} has no setting {unknown[0]!r}. It has {', '.join(known) or 'none'}. "
                "To compare methods, repeat --method."
            )
        try:
            settings = TypeAdapter(type(usual)).validate_python(known | changes)
        except ValidationError as error:
            raise UsageError(f"{text} is not valid: {error.errors()[0]['msg']}.") from error
    if getattr(settings or usual, "encoder", False):
        encoder_weights()  # or a poorer method would be scored under this one's name
    device = device if find_method(method).uses_torch else "cpu"
    return DecomposeOptions(method=method, settings=settings, seed=seed, device=device, force=True)


def _by_function(function: UserMethod, out: Path | None, scene: KnownScene) -> Estimate:
    pair, _ = align_shot(scene.shot)
    start_s = time.perf_counter()
    try:
        returned = function(pair.visible, pair.thermal.astype(np.float32))
    except Exception as error:  # one scene's failure must not cost a long run
        raise InputError(f"The function raised {error!r}.") from error
    solve_s = round(time.perf_counter() - start_s, 3)
    if not isinstance(returned, tuple | list) or len(returned) not in (2, 3):
        raise InputError("The function must return (albedo, shading), and may add a confidence.")
    layers = []
    for name, image in zip(LAYERS, returned, strict=False):
        layers.append(as_image(image, name).astype(np.float32))
        check_layer(layers[-1], f"The {name}", size_of(pair.visible))
        if out:
            out.mkdir(parents=True, exist_ok=True)
            write_tiff(out / f"{name}.tiff", layers[-1])
    return Estimate(as_rgb(layers[0]), layers[1], grey(layers[2]) if layers[2:] else None, solve_s)


def _read_estimate(folder: Path, prefix: str, name: str, scene: KnownScene) -> Estimate:
    layers, size_px = [], size_of(scene.photograph)
    for layer in ("albedo", "shading"):
        paths = [folder / f"{prefix}{layer}{suffix}" for suffix in _RESULT_SUFFIXES]
        if not (path := next(filter(Path.exists, paths), None)):
            raise InputError(f"There is no {paths[0]}. Put the {layer} of {name} there.")
        layers.append(read_layer(path, size_px))
    path = folder / f"{prefix}confidence.tiff"
    confidence = grey(read_layer(path, size_px)) if path.exists() else None
    return Estimate(as_rgb(layers[0]), layers[1], confidence)
