"""Scoring our methods, or another tool's results, on scenes whose answer is known."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from heatlight.atomic import staged_directory
from heatlight.decompose import metrics
from heatlight.decompose.table import DEFAULT_METHOD, find_method
from heatlight.errors import HeatlightError, InputError, OutputError, UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.writing import write_png
from heatlight.model.progress import Progress, no_progress
from heatlight.version import __version__
from heatlight.workflows.decomposing.one_shot import DecomposeOptions, decompose_shot
from heatlight.workflows.evaluating.scenes import Scene, as_rgb, find_scenes, read_layer
from heatlight.workflows.evaluating.sheets import Layers, comparison_sheet
from heatlight.workflows.evaluating.trials import Trial

Measures = dict[str, float]
_RESULT_SUFFIXES = (".tiff", ".tif", ".exr", ".png", ".jpg", ".jpeg")  # in order of preference
_UNCHANGED = Trial()


@dataclass(slots=True)
class Scores:
    scenes: dict[str, Measures] = field(default_factory=dict)
    mean: Measures = field(default_factory=dict)  # over the scenes that have each measure


@dataclass(frozen=True, slots=True)
class Failure:
    scene: str
    method: str | None  # None: the scene itself could not be read
    reason: str


@dataclass(slots=True, kw_only=True)
class Evaluation:
    format_version: int = 1
    heatlight: str = __version__
    seed: int
    trial: Trial
    scenes: list[str]
    methods: dict[str, Scores] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)


# Given a scene's name and the scene, returns its layers and any measures of the run itself.
Contender = Callable[[str, Scene], tuple[Layers, Measures]]


def evaluate_scenes(
    sources: Sequence[str | Path],
    *,
    methods: Sequence[str] = (),
    results: Sequence[Path] = (),
    published: bool = False,
    trial: Trial = _UNCHANGED,
    seed: int = 0,
    device: str = "auto",
    out: Path | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score `ddip`, or whatever is named instead. A failure is listed, and the rest goes on.

    `out` gets evaluation.json, sheets/<scene>.png, and <method>/<scene>/ as `decompose` writes it.
    """
    methods = methods or ([] if results or published else [DEFAULT_METHOD])
    _check_arguments(methods, results, published, trial)
    # A transient needs a lamp, and methods compare only on the same pictures.
    needs = {find_method(method).needs for method in methods}
    scenes = find_scenes(sources, trial.sim_settings("lamp" if "transient" in needs else "sun"))
    evaluation = Evaluation(seed=seed, trial=trial, scenes=list(scenes))
    with staged_directory(out) if out else nullcontext() as folder:
        contenders: dict[str, Contender] = {str(path): partial(_stored, path) for path in results}
        for method in methods:
            options = DecomposeOptions(method=method, seed=seed, device=device, force=True)
            contenders[method] = partial(_decomposed, options, folder)
        for index, (name, load) in enumerate(scenes.items()):
            progress("Scoring", index, len(scenes))
            try:
                scene = trial.apply(load())
            except HeatlightError as error:
                evaluation.failures.append(Failure(name, None, str(error)))
                continue
            _compare(name, scene, contenders, evaluation, folder, score_published=published)
        progress("Scoring", len(scenes), len(scenes))
        for scores in evaluation.methods.values():
            scores.mean = _means(list(scores.scenes.values()))
        if folder:
            report = to_json(evaluation, indent=2, inf_nan_mode="null")
            (folder / "evaluation.json").write_bytes(report)
    return evaluation


def score_layers(scene: Scene, layers: Layers) -> Measures:
    """Every measure that this scene's truth or points allow."""
    albedo, shading = layers
    measures: Measures = {}
    pairs = scene.points
    if pairs:
        measures |= metrics.point_measures(scene.photograph, albedo, pairs)
    if scene.albedo is not None and scene.shading is not None:
        measures["albedo"] = metrics.si_mse(albedo, scene.albedo, scene.mask)
        measures["shading"] = metrics.si_mse(grey(shading), scene.shading, scene.mask)
        pairs = metrics.pairs_from_truth(scene.albedo, scene.shading, scene.mask)
    if pairs:
        measures["ordinal"] = metrics.ordinal_accuracy(albedo, shading, pairs)
    return measures | {"residual": metrics.residual(scene.photograph, albedo, shading, scene.mask)}


def _check_arguments(
    methods: Sequence[str], results: Sequence[Path], published: bool, trial: Trial
) -> None:
    if methods and results:
        raise UsageError("--method and --results are alternatives. Give one of them.")
    if trial != _UNCHANGED and (results or published):
        raise UsageError(
            "Finished results cannot be made again from a changed scene. "
            "Use --longest-side and the --thermal options with --method alone."
        )
    for folder in results:
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Give one with a folder for each scene.")


def _compare(
    name: str,
    scene: Scene,
    contenders: dict[str, Contender],
    evaluation: Evaluation,
    folder: Path | None,
    *,
    score_published: bool,
) -> None:
    theirs = _published(scene) if folder or score_published else {}
    if score_published and not theirs:
        reason = "It has no published/<method>-albedo pictures. Leave out --published."
        evaluation.failures.append(Failure(name, "published", reason))
    shown: dict[str, Layers] = {}
    for method, contender in (contenders | theirs).items():
        try:
            shown[method], extras = contender(name, scene)
        except OutputError:
            raise
        except HeatlightError as error:
            evaluation.failures.append(Failure(name, method, str(error)))
            continue
        if score_published or method in contenders:
            scores = evaluation.methods.setdefault(method, Scores())
            scores.scenes[name] = score_layers(scene, shown[method]) | extras
    if folder and shown:
        (folder / "sheets").mkdir(exist_ok=True)
        write_png(folder / "sheets" / f"{name}.png", comparison_sheet(scene, shown))


def _decomposed(
    options: DecomposeOptions, out: Path | None, name: str, scene: Scene
) -> tuple[Layers, Measures]:
    """Exactly what `heatlight decompose --force` does, alignment included."""
    if scene.mask is not None:
        options = replace(options, mask=~scene.mask)
    with nullcontext(str(out)) if out else tempfile.TemporaryDirectory() as root:
        results = Path(root) / options.method
        record = decompose_shot(replace(scene.shot, source_name=name), results / name, options)
        return _stored(results, name, scene)[0], {"solve_s": record.timings["solve_s"]}


def _stored(results: Path, name: str, scene: Scene) -> tuple[Layers, Measures]:
    return _read_layers(results / name, "", name, scene)


def _published(scene: Scene) -> dict[str, Contender]:
    files = sorted(scene.published.glob("[!.]*-albedo.*")) if scene.published else []
    prefixes = {file.stem.removesuffix("albedo"): file.parent for file in files}
    return {
        f"published/{prefix[:-1]}": partial(_read_layers, folder, prefix)
        for prefix, folder in prefixes.items()
    }


def _read_layers(folder: Path, prefix: str, name: str, scene: Scene) -> tuple[Layers, Measures]:
    layers = []
    for layer in ("albedo", "shading"):
        paths = [folder / f"{prefix}{layer}{suffix}" for suffix in _RESULT_SUFFIXES]
        path = next(filter(Path.exists, paths), None)
        if path is None:
            raise InputError(f"There is no {paths[0]}. Put the {layer} of {name} there.")
        layers.append(read_layer(path, scene.photograph))
    return (as_rgb(layers[0]), layers[1]), {}


def _means(rows: list[Measures]) -> Measures:
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: float(np.mean([row[key] for row in rows if key in row])) for key in keys}
