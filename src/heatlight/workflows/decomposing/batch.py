"""Decomposing a session, one of its shots, or folders of pairs. What is finished is skipped."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from typing_extensions import Unpack

from heatlight.decompose.table import METHODS
from heatlight.errors import (
    HeatlightError,
    InputError,
    OutputError,
    SessionError,
    UnusablePairError,
    UsageError,
)
from heatlight.imaging.pairing.by_name import Unmatched, match_folders
from heatlight.imaging.pairing.shot_files import find_shot_files
from heatlight.model.camera_info import ReadingOptions
from heatlight.model.corrections import Corrections
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout, result
from heatlight.storage.freshness import Freshness
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.consistent import ConsistencyReport, make_consistent
from heatlight.workflows.decomposing.jobs import BatchJob, file_jobs, set_apart
from heatlight.workflows.decomposing.one_pair import check_destination
from heatlight.workflows.decomposing.options import DEFAULT_OPTIONS, DecomposeOptions
from heatlight.workflows.decomposing.workers import Workers

_UNTIED = "It was tied, and now has its own scale. A run with --consistent ties it again."
_DEPTH_LEFT_OUT = "Its last result used a depth map, and this one did not. Give --shot and --depth."


@dataclass(frozen=True, slots=True)
class BatchFailure:
    name: str
    reason: str
    code: str = ""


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

    def remark(self, name: str, *texts: str) -> None:
        for text in texts:
            self.remarks.setdefault(name, []).append(text)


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
    session, asked, options = Session.open(session_path), options, options.loaded()
    if options.hints or options.reference:
        raise UsageError("--hints and --reference are points of one shot. Name it with --shot ID.")
    _refuse_inputs_of_one(options)
    key, shot_ids, freshness = options.key(), session.saved_shot_ids(), Freshness(session)
    if not shot_ids:
        raise InputError(f"{session_path} holds no shots. Capture or import some first.")
    kept, folder = session.kept_shot_ids(), session.result_folder(shot_ids[0], key).parent
    jobs = _jobs(lambda key: [BatchJob.for_shot(freshness, x, key) for x in kept], asked, options)
    report = BatchReport(results=folder, rejected=[name for name in shot_ids if name not in kept])
    try:
        session.notes.check()
    except SessionError as error:
        report.remark(layout.NOTES, str(error))

    def use(job: BatchJob) -> None:
        earlier = freshness.in_use(job.name)
        if earlier and earlier.options.depth:
            report.remark(job.name, _DEPTH_LEFT_OUT)
        if not consistent:  # or an interrupted run would leave the session untied
            session.mark_latest(job.name, job.folder.parent.name)
            if earlier and earlier.consistency and earlier.consistency.tied_to:
                report.remark(job.name, _UNTIED)

    finished = _run(jobs, report, options, Workers(workers, scheduler, progress), use)
    if consistent and finished:
        report.results = finished[0].tied_folder.parent
        _tie(finished, report, progress)
    return report


def correct_shot(
    session_path: str | Path,
    shot_id: str | int,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    forget: bool = False,
    tie: bool = True,
) -> BatchReport:
    """Keep the options' hints, reference and mask for one shot, and decompose it with them.

    `shot_id` may be the shot's number. Each kind that is given replaces the kept one of its kind,
    and so does a calibration, distance or depth map that its latest result used; `forget` drops
    them all first. Corrections that the shot cannot take are not kept.
    The result becomes the latest, tied to the shot's group if it had one. Without `tie` it is only
    stored, for a `decompose_session` with the same options that follows.
    """
    session, shot_id = Session.open(session_path), str(shot_id)
    _refuse_inputs_of_one(replace(options, depth=None) if tie else options)
    shot_id = layout.numbered("shot", int(shot_id)) if shot_id.isdecimal() else shot_id
    session.shot_path(shot_id)
    given = options.read_corrections()
    kept = Corrections() if forget else session.corrections(shot_id)
    wanted = Corrections(
        hints=kept.hints if options.hints is None else given.hints,
        references=given.references or kept.references,
        mask=kept.mask if options.mask is None else given.mask,
    )
    if tie and not forget:
        options = _aligned_as_latest(session, shot_id, options)
    options = options.corrected(Corrections()).loaded()
    earlier = session.corrections_stamp(shot_id)
    session.correct(shot_id, wanted)
    job = BatchJob.for_shot(Freshness(session), shot_id, options.key())
    report = BatchReport(results=job.folder.parent)
    (report.skipped if job.finished(force=options.force) else report.decomposed).append(shot_id)
    try:
        report.remark(shot_id, *job.run(options, progress).remarks())
    except InputError:  # such as a clipped reference, which would fail every later batch
        session.use_corrections(shot_id, earlier)
        raise
    if tie:
        _make_latest(session, job, options, report, progress)
    return report


def decompose_stored(
    session_path: str | Path,
    shot_id: str,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
) -> Path:
    """`correct_shot` that changes no correction, and returns the result's folder."""
    session = Session.open(session_path)
    session.shot_path(shot_id)
    options = _aligned_as_latest(session, shot_id, options).loaded()
    job = BatchJob.for_shot(Freshness(session), shot_id, options.key())
    job.run(options, progress)
    report = BatchReport(results=job.folder.parent)
    _make_latest(session, job, options, report, progress)
    return report.results / shot_id


def decompose_folder(
    folder: str | Path,
    thermal_folder: str | Path | None,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    consistent: bool = False,
    pairs: str | Path | None = None,
    **reading: Unpack[ReadingOptions],
) -> BatchReport:
    """Decompose a folder's pairs and FLIR JPEGs, or two folders' pairs, into `out`/NAME."""
    folder, out, asked, options = Path(folder), Path(out), options, options.loaded()
    _refuse_inputs_of_one(options)
    if thermal_folder is None or pairs is not None:
        folders = [folder] if thermal_folder is None else [folder, Path(thermal_folder)]
        sources, unmatched = find_shot_files(folders, pairs)
    else:
        sources, unmatched = match_folders(folder, Path(thermal_folder))
    if not sources:
        raise InputError(
            f"{folder} is not a session, and holds no pairs of visible and thermal images. "
            "Name the files alike, such as a_visible.png and a_thermal.png."
        )
    jobs = _jobs(lambda key: file_jobs(sources, out, key, reading), asked, options)
    ours = result.RESULT_NAMES + result.OPTIONAL_NAMES
    report = BatchReport(results=out, unmatched=[x for x in unmatched if x.path.name not in ours])
    for source, job in zip(sources, jobs, strict=True):
        if job.name != source.name:
            report.remark(job.name, f"This is {source.files[0]}: another pair has its name.")
    if consistent:
        jobs = [set_apart(job, force=options.force) for job in jobs]
    finished = _run(jobs, report, options, Workers(workers, scheduler, progress))
    if consistent:
        _tie(finished, report, progress)
    return report


def _jobs(
    for_key: Callable[[str], list[BatchJob]], asked: DecomposeOptions, loaded: DecomposeOptions
) -> list[BatchJob]:
    """A computer that lacks the encoder leaves alone the results that were made with it."""
    jobs, best = for_key(loaded.key()), asked.settings or METHODS[asked.method].settings
    if best == loaded.settings:
        return jobs
    both = zip(for_key(replace(loaded, settings=best).key()), jobs, strict=True)
    return [better if better.finished(force=loaded.force) else job for better, job in both]


def _refuse_inputs_of_one(options: DecomposeOptions) -> None:
    if options.nir is not None:
        raise UsageError("--nir is for one pair of files. Leave it out, or give the files.")
    if options.depth is not None:
        raise UsageError("--depth is for one pair of files, or one --shot without --consistent.")


def _aligned_as_latest(
    session: Session, shot_id: str, options: DecomposeOptions
) -> DecomposeOptions:
    """Reuse the latest result's alignment options, so that adding a hint does not lose them."""
    folder = session.latest_result(shot_id)
    if not folder or not (record := result.whole_record_in(folder)):
        return options
    used = record.options
    return replace(
        options,
        calibration=options.calibration or used.calibration,
        distance_m=options.distance_m or used.distance_m,
        depth=folder / result.DEPTH_NAME if used.depth and options.depth is None else options.depth,
    )


def _run(
    jobs: Sequence[BatchJob],
    report: BatchReport,
    options: DecomposeOptions,
    workers: Workers,
    use: Callable[[BatchJob], None] = lambda job: None,
) -> list[BatchJob]:
    """Fill in the report, and return the finished jobs. Each is given to `use` at once."""
    tasks, outcomes = {}, {}
    for job in jobs:
        if job.finished(force=options.force):
            report.skipped.append(job.name)
            use(job)
        else:
            tasks[job] = partial(job.run_for_remarks, options)
    if tasks:
        check_destination(report.results, names=())
    with closing(workers.run("Decomposing", tasks, options)) as running:
        for job, outcome in running:
            outcomes[job] = outcome
            if not isinstance(outcome, HeatlightError):
                use(job)
    for job in tasks:  # in their own order, and not as they ended
        if isinstance(outcome := outcomes[job], HeatlightError):
            report.failed.append(BatchFailure(job.name, str(outcome), outcome.code))
        else:
            report.decomposed.append(job.name)
            report.remark(job.name, *outcome)
    finished = [job for job in jobs if not isinstance(outcomes.get(job), HeatlightError)]
    result.remove_leftovers({job.folder for job in finished})
    return finished


def _make_latest(
    session: Session,
    job: BatchJob,
    options: DecomposeOptions,
    report: BatchReport,
    progress: Progress,
) -> None:
    """Put one shot's finished result to use: as it is, or tied to its group if it had one."""
    freshness, key = Freshness(session), job.folder.parent.name
    keys = freshness.to_tie_with(job.name)
    if not keys:
        session.mark_latest(job.name, key)
        return
    report.results, tied = job.tied_folder.parent, result.whole_record_in(job.tied_folder)
    if tied and tied == freshness.in_use(job.name) and not any(map(freshness.why_outdated, keys)):
        return
    members = []
    keys[job.name] = key
    for name in sorted(keys, key=layout.number_of):
        member = BatchJob.for_shot(freshness, name, keys[name])
        if keys[name] == key:  # with other settings it cannot be made here, and stays outdated
            with suppress(InputError, OutputError, SessionError, UnusablePairError):
                member.run(options, progress)
        if member.finished(force=True):
            members.append(member)
    _tie(members, report, progress)


def _tie(jobs: Sequence[BatchJob], report: BatchReport, progress: Progress) -> None:
    ready = []
    for done, job in enumerate(jobs):
        progress("Checking shots", done, len(jobs))
        try:  # now, since a member that could not be written would leave its group outdated
            job.read()
            check_destination(job.tied_folder)
            ready.append(job)
        except (InputError, OutputError, SessionError) as error:
            report.failed.append(BatchFailure(job.name, str(error), error.code))
    if ready:
        report.consistency = make_consistent(ready, progress)
