"""Decomposing a whole session, or folders of pairs."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from typing_extensions import Unpack

from heatlight.decompose.devices import choose_device, gpu_count, require_torch
from heatlight.decompose.table import METHODS
from heatlight.errors import DiskFullError, HeatlightError, InputError, SessionError, UsageError
from heatlight.imaging.pairing.by_name import Unmatched, match_folders
from heatlight.imaging.pairing.shot_files import ShotFiles, find_shot_files
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reading_options import ReadingOptions
from heatlight.storage import layout
from heatlight.storage.result import RESULT_NAMES
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.consistent import ConsistencyReport, make_consistent
from heatlight.workflows.decomposing.file_jobs import file_jobs
from heatlight.workflows.decomposing.job import BatchJob, remove_leftovers
from heatlight.workflows.decomposing.one_shot import DEFAULT_OPTIONS, decompose_job
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.results import check_destination
from heatlight.workflows.decomposing.workers import (
    Workers,
    default_worker_count,
    local_workers,
    run_jobs,
)
from heatlight.workflows.processes.supervisor import WorkerError

_MOST_WITHOUT_WORKERS = 3  # starting one takes as long as a few shots
_STAGE = "Decomposing"

_Outcomes = Generator[tuple[BatchJob, list[str] | BaseException], None, None]


@dataclass(frozen=True, slots=True)
class BatchFailure:
    name: str
    reason: str


@dataclass(slots=True, kw_only=True)
class BatchReport:
    """Shots go by their ids, and pairs of files by their names."""

    results: Path  # holds a folder for each
    decomposed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # finished by an earlier run
    failed: list[BatchFailure] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)  # marked so in the session, and left out
    unmatched: list[Unmatched] = field(default_factory=list)
    remarks: dict[str, list[str]] = field(default_factory=dict)  # on the newly decomposed
    consistency: ConsistencyReport | None = None

    def after(self, earlier: "BatchReport") -> "BatchReport":
        """This report, with credit for what an earlier part of the same command decomposed."""
        return replace(
            self,
            decomposed=sorted({*self.decomposed, *earlier.decomposed}),
            skipped=[name for name in self.skipped if name not in earlier.decomposed],
            remarks=earlier.remarks | self.remarks,
        )


def decompose_session(
    session_path: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    consistent: bool = False,
) -> BatchReport:
    """Decompose every unfinished shot. One that fails is listed, and the rest go on.

    `workers` is how many processes to start on this computer, and `scheduler` the address of a
    Dask cluster to use instead. With `consistent`, shots that overlap are then given one albedo.
    """
    session, options = Session.open(session_path), options.loaded()
    if options.hints or options.reference:
        raise UsageError("--hints and --reference are points of one shot. Name it with --shot ID.")
    key, shot_ids, stamps = options.key(), session.saved_shot_ids(), session.corrections_stamps()
    if not shot_ids:
        raise InputError(f"{session_path} holds no shots. Capture or import some first.")
    rejected = {shot_id for shot_id, note in session.annotations().items() if note.rejected}
    kept = [name for name in shot_ids if name not in rejected]
    jobs = [BatchJob.for_shot(session, name, key, stamps.get(name)) for name in kept]
    report = BatchReport(
        results=session.result_folder(shot_ids[0], key).parent,
        rejected=[name for name in shot_ids if name in rejected],
    )
    try:
        session.notes.check()
    except SessionError as error:
        report.remarks[layout.NOTES] = [str(error)]
    _run_batch(jobs, report, options, progress, workers, scheduler)
    if consistent and (done := {*report.decomposed, *report.skipped}):
        folders = {job.name: job.folder for job in jobs if job.name in done}
        report.consistency = make_consistent(session, folders, f"{key}-consistent", progress)
        report.results = report.results.with_name(f"{key}-consistent")
    return report


def decompose_folder(
    folder: str | Path,
    thermal_folder: str | Path | None,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    pairs: str | Path | None = None,
    **reading: Unpack[ReadingOptions],
) -> BatchReport:
    """Decompose a folder's pairs and FLIR JPEGs, or two folders' pairs, into `out`/NAME."""
    folder, out, options = Path(folder), Path(out), options.loaded()
    if thermal_folder is None or pairs is not None:
        folders = [folder] if thermal_folder is None else [folder, Path(thermal_folder)]
        sources, unmatched = find_shot_files(folders, pairs)
    else:
        found = match_folders(folder, Path(thermal_folder))
        sources = [ShotFiles(pair.name, (pair.visible, pair.thermal)) for pair in found.pairs]
        unmatched = list(found.unmatched)
    if not sources:
        raise InputError(
            f"{folder} is not a session, and holds no pairs of visible and thermal images. "
            "Name the files alike, such as a_visible.png and a_thermal.png."
        )
    jobs = file_jobs(sources, out, options.key(), reading)
    unmatched = [item for item in unmatched if item.path.name not in RESULT_NAMES]
    report = BatchReport(results=out, unmatched=unmatched)
    for source, job in zip(sources, jobs, strict=True):
        if job.name != source.name:
            report.remarks[job.name] = [f"This is {source.files[0]}: another pair has its name."]
    return _run_batch(jobs, report, options, progress, workers, scheduler)


def _run_batch(
    jobs: Sequence[BatchJob],
    report: BatchReport,
    options: DecomposeOptions,
    progress: Progress,
    workers: int | None,
    scheduler: str | None,
) -> BatchReport:
    if workers is not None and (scheduler is not None or workers < 1):
        raise UsageError("Give either --workers, with 1 or more, or --scheduler.")
    if options.nir is not None:
        raise UsageError("--nir is for one pair of files. Leave it out, or give the files.")
    finished = set()
    for job in jobs:
        if job.finished(force=options.force):
            job.mark_latest()
            finished.add(job.name)
            report.skipped.append(job.name)
    outcomes = {}
    if pending := [job for job in jobs if job.name not in finished]:
        check_destination(report.results, names=())
        outcomes = _outcomes(pending, options, progress, workers, scheduler)
    for job in pending:
        outcome = outcomes[job.name]
        if isinstance(outcome, BaseException):
            report.failed.append(BatchFailure(job.name, _reason(outcome)))
        else:
            finished.add(job.name)
            report.decomposed.append(job.name)
            if outcome:
                report.remarks.setdefault(job.name, []).extend(outcome)
    remove_leftovers([job for job in jobs if job.name in finished])
    return report


def _reason(error: BaseException) -> str:
    if isinstance(error, WorkerError):
        return f"Its worker {error}."
    return str(error) if isinstance(error, HeatlightError) else repr(error)


def _outcomes(
    jobs: Sequence[BatchJob],
    options: DecomposeOptions,
    progress: Progress,
    workers: int | None,
    scheduler: str | None,
) -> dict[str, list[str] | BaseException]:
    """Each job's remarks, or its error."""
    outcomes: dict[str, list[str] | BaseException] = {}

    def announce(stage: str) -> None:
        progress(stage, len(outcomes), len(jobs))

    is_brief = len(jobs) <= _MOST_WITHOUT_WORKERS and METHODS[options.method].ignores_threads
    if is_brief and workers is None and scheduler is None:
        running = _in_this_process(jobs, options, announce)
    else:
        opening = _open_workers(options, workers, scheduler, len(jobs))
        running = _on_workers(opening, jobs, options, announce)
    with closing(running):
        for job, outcome in running:
            if isinstance(outcome, DiskFullError | UsageError):  # every other would fail too
                raise outcome
            outcomes[job.name] = outcome
            announce(_STAGE)
    return outcomes


def _open_workers(
    options: DecomposeOptions, workers: int | None, scheduler: str | None, most: int
) -> AbstractContextManager[Workers]:
    if scheduler is not None:
        from heatlight.workflows.decomposing import cluster  # Dask takes a second to import

        return cluster.cluster_workers(scheduler)
    gpus = 0
    if METHODS[options.method].uses_torch and choose_device(options.device).type != "cpu":
        if options.device in ("auto", "cuda"):
            gpus = gpu_count()
        else:  # one device, which the user named
            workers = workers or 1
    return local_workers(min(workers or default_worker_count(gpus), most), gpus=gpus)


def _on_workers(
    opening: AbstractContextManager[Workers],
    jobs: Sequence[BatchJob],
    options: DecomposeOptions,
    announce: Callable[[str], None],
) -> _Outcomes:
    def on_change(present: bool) -> None:
        announce(_STAGE if present else "Waiting for a worker")

    with opening as workers:
        yield from run_jobs(workers, partial(_work, options=options), jobs, on_change)


def _in_this_process(
    jobs: Sequence[BatchJob], options: DecomposeOptions, announce: Callable[[str], None]
) -> _Outcomes:
    if METHODS[options.method].uses_torch:
        require_torch()
    announce(_STAGE)
    for job in jobs:
        outcome: list[str] | BaseException
        try:
            outcome = _work(job, options)
        except Exception as error:  # whatever one shot raised must not stop the rest
            outcome = error
        yield job, outcome


def _work(job: BatchJob, options: DecomposeOptions) -> list[str]:
    return decompose_job(job, options).remarks()
