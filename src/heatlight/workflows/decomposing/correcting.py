"""Giving one shot of a session its hints, reference or mask, which the session then keeps."""

from pathlib import Path

from heatlight.errors import InputError, UsageError
from heatlight.model.corrections import Corrections
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.batch import BatchReport
from heatlight.workflows.decomposing.job import BatchJob
from heatlight.workflows.decomposing.one_shot import DEFAULT_OPTIONS, decompose_job
from heatlight.workflows.decomposing.options import DecomposeOptions


def correct_shot(
    session_path: str | Path,
    shot_id: str | int,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    forget: bool = False,
) -> BatchReport:
    """Keep the options' hints, reference and mask for one shot, and decompose it with them.

    `shot_id` may be the shot's number. Each kind that is given replaces the kept one of its kind;
    `forget` drops them all first. Corrections that the shot cannot take are not kept.
    """
    session = Session.open(session_path)
    if options.nir is not None:
        raise UsageError("--nir is for one pair of files. Leave it out, or give the files.")
    shot_id = str(shot_id)
    shot_id = layout.numbered("shot", int(shot_id)) if shot_id.isdecimal() else shot_id
    session.shot_path(shot_id)
    given = options.read_corrections()
    kept = Corrections() if forget else session.corrections(shot_id)
    wanted = Corrections(
        hints=kept.hints if options.hints is None else given.hints,
        reference=given.reference or kept.reference,
        mask=kept.mask if options.mask is None else given.mask,
    )
    options = options.corrected(Corrections()).loaded()
    earlier = session.corrections_stamp(shot_id)
    session.correct(shot_id, wanted)
    job = BatchJob.for_shot(session, shot_id, options.key(), wanted.stamp())
    report = BatchReport(results=job.folder.parent)
    (report.skipped if job.finished(force=options.force) else report.decomposed).append(shot_id)
    try:
        remarks = decompose_job(job, options, progress).remarks()
    except InputError:  # such as a clipped reference, which would fail every later batch
        session.use_corrections(shot_id, earlier)
        raise
    report.remarks = {shot_id: remarks} if remarks else {}
    return report
