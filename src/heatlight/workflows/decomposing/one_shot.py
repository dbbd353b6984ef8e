"""Decomposing one shot, from memory, from files or from a session, into a folder of results."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from typing_extensions import Unpack

from heatlight.errors import OutputError
from heatlight.imaging.reading import read_pair
from heatlight.model.arrays import size_of
from heatlight.model.corrections import Corrections
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reading_options import ReadingOptions
from heatlight.model.shot import Shot
from heatlight.storage.result import ResultIdentity, ResultRecord, UsedOptions
from heatlight.storage.session import Session
from heatlight.version import __version__
from heatlight.workflows.decomposing.job import BatchJob
from heatlight.workflows.decomposing.memory import explained_memory_errors
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.results import (
    check_destination,
    keep_other_result,
    thermal_view,
    write_result,
)
from heatlight.workflows.decomposing.solving import solve_shot

DEFAULT_OPTIONS = DecomposeOptions()


def decompose_shot(
    shot: Shot,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Align, judge and decompose a shot, write the results to `out`, and return result.json.

    Another photograph's result in `out` is kept in a subfolder.
    Raises UnusablePairError for a pair that cannot work, unless forced. A failure writes nothing.
    """
    check_destination(Path(out), options.files())
    return _decompose(shot, Path(out), options, progress, ResultIdentity()).plain()


@explained_memory_errors()
def _decompose(
    shot: Shot, out: Path, options: DecomposeOptions, progress: Progress, identity: ResultIdentity
) -> ResultRecord:
    options = options.loaded()
    calibration, corrections = options.read_calibration(), options.read_corrections()
    solved = solve_shot(shot, options, progress)
    pair, result, verdict = solved.pair, solved.result, solved.verdict
    progress("Writing", 0, 1)
    record = ResultRecord(
        **identity.model_dump(),
        source=shot.source_name,
        method=result.method,
        settings=result.settings,
        seed=result.seed,
        device=result.device,
        size_px=size_of(pair.visible),
        scale="absolute" if result.is_absolute else "relative",
        unseen_fraction=round(1 - float(thermal_view(pair).mean()), 4),
        reading=shot.readings,
        options=UsedOptions(
            calibration=calibration,
            distance_m=options.distance_m,
            refine=options.refine,
            masked=corrections.mask is not None,
            hints=len(corrections.hints or ()),
            reference=str(corrections.reference) if corrections.reference else None,
        ),
        forced=verdict.level == "unusable",
        quality=verdict,
        alignment=solved.alignment,
        concerns=shot.concerns,
        versions=_versions(),
        timings=solved.timings_s,
        loss_history=result.loss_history,
        earlier_kept_in=None if identity.key else keep_other_result(out, shot),
    )
    return write_result(out, pair, result, record)


@explained_memory_errors()
def decompose_files(
    visible: str | Path,
    thermal: str | Path | None,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    **reading: Unpack[ReadingOptions],
) -> dict[str, Any]:
    """Decompose two image files, or one FLIR JPEG. `reading` goes to `read_pair`."""
    files = [Path(path) for path in (visible, thermal) if path is not None]
    check_destination(Path(out), files)
    shot = read_pair(files[0], None if thermal is None else files[1], **reading)
    return decompose_shot(shot, out, options, progress)


def decompose_stored(
    session_path: str | Path,
    shot_id: str,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
) -> Path:
    """Decompose one shot of a session with the corrections kept for it, unless that is done.

    Returns its result folder, which becomes the shot's latest.
    """
    options, session = options.loaded(), Session.open(session_path)
    session.shot_path(shot_id)
    job = BatchJob.for_shot(session, shot_id, options.key(), session.corrections_stamp(shot_id))
    decompose_job(job, options, progress)
    return job.folder


@explained_memory_errors()
def decompose_job(
    job: BatchJob, options: DecomposeOptions, progress: Progress = no_progress
) -> ResultRecord:
    """Finish a job, unless it is finished. Two processes may safely take on the same one."""
    try:
        if not (record := job.finished(force=options.force)):
            check_destination(job.folder)
            shot = job.read()
            corrections = _joined(options.read_corrections(), job.kept_corrections(), shot)
            options = options.corrected(corrections)
            record = _decompose(shot, job.folder, options, progress, job.identity)
    except OutputError:
        if not (record := job.finished(force=options.force)):
            raise
    job.mark_latest()
    return record


def _joined(for_run: Corrections, kept: Corrections, shot: Shot) -> Corrections:
    """A mask for the whole run, as for a tripod's leg, adds to the shot's own."""
    for_run.check_fit(shot.visible_camera.size_px)
    masks = [each.mask for each in (for_run, kept) if each.mask is not None]
    return Corrections(
        hints=for_run.hints or kept.hints,
        reference=for_run.reference or kept.reference,
        mask=np.logical_or.reduce(masks) if masks else None,
    )


@cache
def _versions() -> dict[str, str | None]:
    torch = next(iter(metadata.distributions(name="torch")), None)
    return {
        "heatlight": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "opencv": cv2.__version__,
        "torch": torch and torch.version,
    }
