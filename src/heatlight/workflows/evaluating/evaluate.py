"""Scoring our methods, a user's function or another tool's results, on known scenes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from heatlight.atomic import staged_directory
from heatlight.decompose.table import DEFAULT_METHOD, METHODS
from heatlight.errors import HeatlightError, InputError, OutputError, UsageError
from heatlight.imaging.writing import write_png
from heatlight.model.progress import Progress, no_progress
from heatlight.version import __version__
from heatlight.workflows.evaluating import contenders
from heatlight.workflows.evaluating.contenders import Answer, Contender, Methods
from heatlight.workflows.evaluating.scenes import KnownScene, find_scenes
from heatlight.workflows.evaluating.scores import Scores, Tally
from heatlight.workflows.evaluating.sheets import comparison_sheet
from heatlight.workflows.evaluating.trials import Trial

_UNCHANGED = Trial()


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
    solvers = contenders.named_solvers(methods, seed=seed, device=device)
    if not (solvers or folders or published):
        solvers = contenders.named_solvers(DEFAULT_METHOD, seed=seed, device=device)
    # A transient needs a lamp, and methods compare only on the same pictures.
    needs = {METHODS[solver.method].needs for solver in solvers.values() if not callable(solver)}
    light = trial.sim_settings("lamp" if "transient" in needs else "sun")
    scenes = find_scenes(_listed(sources), light)
    evaluation = Evaluation(seed=seed, trial=trial, scenes=list(scenes))
    tallies: dict[str, Tally] = defaultdict(Tally)
    with staged_directory(Path(out)) if out else nullcontext() as folder:
        scored: dict[str, Contender] = {
            name: partial(contenders.solved, solver, folder and folder / name)
            for name, solver in solvers.items()
        }
        for path in folders:
            name = f"./{path}" if str(path) in solvers else str(path)
            scored[name] = partial(contenders.stored, path)
        for index, (name, load) in enumerate(scenes.items()):
            progress("Scoring", index, len(scenes))
            try:
                scene = trial.apply(load())
            except HeatlightError as error:
                evaluation.failures.append(Failure(name, None, str(error)))
                continue
            theirs = contenders.published(scene) if folder or published else {}
            if published and not theirs:
                reason = "It has no published/<method>-albedo pictures. Leave out --published."
                evaluation.failures.append(Failure(name, "published", reason))
            answers = _answers(name, scene, scored | theirs, evaluation.failures)
            for method, answer in answers.items():
                if published or method in scored:
                    tallies[method].add(name, scene, answer)
            if folder and answers:
                (folder / "sheets").mkdir(exist_ok=True)
                write_png(folder / "sheets" / f"{name}.png", comparison_sheet(scene, answers))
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


def _answers(
    name: str, scene: KnownScene, asked: dict[str, Contender], failures: list[Failure]
) -> dict[str, Answer]:
    answers = {}
    for method, contender in asked.items():
        try:
            answers[method] = contender(name, scene)
        except OutputError:
            raise
        except HeatlightError as error:
            failures.append(Failure(name, method, str(error)))
    return answers
