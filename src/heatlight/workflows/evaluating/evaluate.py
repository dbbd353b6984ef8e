"""Scoring our methods, a user's function or another tool's results, on known scenes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from heatlight.atomic import staged_directory
from heatlight.decompose import metrics
from heatlight.decompose.table import DEFAULT_METHOD, METHODS
from heatlight.errors import HeatlightError, InputError, OutputError, UsageError
from heatlight.imaging.colour import grey, percentiles, srgb_preview, thermal_preview
from heatlight.imaging.sheets import labelled_sheet
from heatlight.imaging.writing import write_png
from heatlight.model.arrays import ByteImage, FloatImage, Points, as_rgb
from heatlight.model.progress import Progress, no_progress
from heatlight.version import __version__
from heatlight.workflows.evaluating import estimates
from heatlight.workflows.evaluating.estimates import Estimate, Estimator, Methods
from heatlight.workflows.evaluating.scenes import KnownScene, Trial, find_scenes

_UNCHANGED = Trial()
Measures = dict[str, float]
_NO_CONFIDENCE = 0.1
_PANEL_PX = 480
_UNPUBLISHED = "It has no published/<method>-albedo pictures. Leave out --published."


@dataclass(frozen=True, slots=True)
class Scores:
    scenes: dict[str, Measures]  # NaN where a scene cannot give a measure
    mean: Measures  # over the scenes that have each measure
    confidence: Measures  # over the points of all the scenes together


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
    without_hints: list[str] = field(default_factory=list)  # methods that cannot use the trial's


def evaluate_scenes(
    sources: str | Path | Sequence[str | Path],
    *,
    methods: Methods = (),
    results: str | Path | Sequence[str | Path] = (),
    published: bool = False,
    trial: Trial = _UNCHANGED,
    seed: int = 0,
    device: str = "auto",
    out: str | Path | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score `ddip`, or whatever is named instead. A failure is listed, and the rest goes on.

    `sources` are folders of scenes, or simulated ones such as "sim:4". `published` adds the results
    that came with the scenes, and `trial` shrinks or spoils the inputs first.
    A method is a name, or a function `(visible, thermal) -> (albedo, shading)` of the aligned
    images: linear RGB (H, W, 3) and (H, W). A dict gives each a name of your choice.
    `results` are folders of <scene>/albedo.tiff and shading.tiff. `out` gets evaluation.json,
    sheets/<scene>.png, and <method>/<scene>/ as `decompose` writes it.
    """
    folders = [Path(path) for path in _listed(results)]
    _check_finished(folders, published, trial)
    methods = methods if methods or folders or published else DEFAULT_METHOD
    solvers = estimates.named_solvers(methods, seed=seed, device=device)
    # A transient needs a lamp, and methods compare only on the same pictures.
    needs = {METHODS[solver.method].needs for solver in solvers.values() if not callable(solver)}
    light = trial.sim_settings("lamp" if "transient" in needs else "sun")
    scenes = find_scenes(_listed(sources), light)
    evaluation = Evaluation(seed=seed, trial=trial, scenes=list(scenes))
    if trial.hinted_pairs:
        evaluation.without_hints = [n for n, s in solvers.items() if not estimates.takes_hints(s)]
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    with staged_directory(Path(out)) if out else nullcontext() as folder:
        scored: dict[str, Estimator] = {
            name: partial(estimates.solved, solver, folder and folder / name)
            for name, solver in solvers.items()
        }
        for path in folders:
            name = f"./{path}" if str(path) in solvers else str(path)
            scored[name] = partial(estimates.stored, path)
        for index, (name, load) in enumerate(scenes.items()):
            progress("Scoring", index, len(scenes))
            with _noting_failure(evaluation, name, None):
                scene, found = trial.apply(load()), {}
                theirs = estimates.published(scene) if folder or published else {}
                if published and not theirs:
                    evaluation.failures.append(Failure(name, "published", _UNPUBLISHED))
                for method, estimator in (scored | theirs).items():
                    with _noting_failure(evaluation, name, method):
                        found[method] = estimator(name, scene)
                        if published or method in scored:
                            tallies[method].add(name, scene, found[method])
                if folder and found:
                    (folder / "sheets").mkdir(exist_ok=True)
                    write_png(folder / "sheets" / f"{name}.png", _comparison_sheet(scene, found))
        progress("Scoring", len(scenes), len(scenes))
        evaluation.methods = {method: tally.scores() for method, tally in tallies.items()}
        if folder:
            report = to_json(evaluation, indent=2, inf_nan_mode="null")
            (folder / "evaluation.json").write_bytes(report)
    return evaluation


def _listed(paths: str | Path | Sequence[str | Path]) -> list[str | Path]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _check_finished(results: Sequence[Path], published: bool, trial: Trial) -> None:
    if trial.changes_inputs and (results or published):
        raise UsageError(
            "Finished results cannot be made again from a changed scene. "
            "Use --longest-side, --hinted-pairs and the --thermal options with --method alone."
        )
    for folder in results:
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Give one with a folder for each scene.")


@contextmanager
def _noting_failure(evaluation: Evaluation, scene: str, method: str | None) -> Iterator[None]:
    try:
        yield
    except OutputError:
        raise
    except HeatlightError as error:
        evaluation.failures.append(Failure(scene, method, str(error)))


@dataclass(slots=True)
class _Tally:
    """Collects one method's scenes, and keeps no pictures."""

    _rows: dict[str, Measures] = field(default_factory=dict)
    _samples: list[Points] = field(default_factory=list)  # each (N, 2): confidence, then error
    _sky: list[float] = field(default_factory=list)  # the confidence at each point

    def add(self, name: str, scene: KnownScene, estimate: Estimate) -> None:
        self._rows[name] = _measures(scene, estimate)
        albedo, confidence, points = estimate.albedo, estimate.confidence, scene.points
        if confidence is None:
            return
        if points:
            self._samples.append(metrics.pair_errors(scene.photograph, albedo, confidence, points))
            self._sky += confidence[points.sky[:, 1], points.sky[:, 0]].tolist()
        elif scene.albedo is not None:
            self._samples.append(metrics.pixel_errors(scene.albedo, albedo, confidence, scene.mask))

    def scores(self) -> Scores:
        rows = self._rows.values()
        mean: Measures = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            known = [row[key] for row in rows if not np.isnan(row.get(key, np.nan))]
            mean[key] = float(np.mean(known)) if known else np.nan
        if "mixup" in mean:  # from the two means, so that a scene with one kind of pair counts
            mean["mixup"] = mean["shadow"] + mean["change"]
        confidence = metrics.confidence_measures(np.vstack([np.empty((0, 2)), *self._samples]))
        if self._sky:
            confidence["sky"] = float(np.mean(np.less(self._sky, _NO_CONFIDENCE)))
        return Scores(self._rows, mean, confidence)


def _measures(scene: KnownScene, estimate: Estimate) -> Measures:
    """Every measure that this scene's truth or points allow."""
    albedo, shading, pairs = estimate.albedo, estimate.shading, scene.points
    measures = metrics.point_measures(scene.photograph, albedo, pairs) if pairs else {}
    if scene.albedo is not None and scene.shading is not None:
        measures["albedo"] = metrics.si_mse(albedo, scene.albedo, scene.mask)
        measures["shading"] = metrics.si_mse(grey(shading), scene.shading, scene.mask)
        pairs = metrics.pairs_from_truth(scene.albedo, scene.shading, scene.mask)
    if pairs:
        measures["ordinal"] = metrics.ordinal_accuracy(albedo, shading, pairs)
    measures["residual"] = metrics.residual(scene.photograph, albedo, shading, scene.mask)
    return measures if estimate.solve_s is None else measures | {"solve_s": estimate.solve_s}


def _comparison_sheet(scene: KnownScene, results: Mapping[str, Estimate]) -> ByteImage:
    """The inputs, the truth where it is known, then each result's albedo and shading."""
    panels = [
        ("Photograph", srgb_preview(scene.photograph)),
        ("Thermal", thermal_preview(scene.shot.thermal.pixels_dn)),
    ]
    if scene.albedo is not None and scene.shading is not None:
        results = {"Truth": Estimate(scene.albedo, scene.shading), **results}
    for name, estimate in results.items():
        panels.append((f"{name}: albedo", _preview(estimate.albedo, scene.albedo, scene)))
        panels.append((f"{name}: shading", _preview(estimate.shading, scene.shading, scene)))
    return labelled_sheet(panels, columns=4 if len(panels) > 6 else 2, panel_px=_PANEL_PX)


def _preview(layer: FloatImage, truth: FloatImage | None, scene: KnownScene) -> ByteImage:
    """At the truth's brightness where there is one, so that an error shows as a difference."""
    if scene.mask is not None:
        layer = as_rgb(layer) * scene.mask[..., None]
    if truth is None:
        return srgb_preview(layer)
    white = percentiles(truth, [99.5], scene.mask)[0]
    return srgb_preview(layer * metrics.best_scale(grey(layer), grey(truth)), white=white)
