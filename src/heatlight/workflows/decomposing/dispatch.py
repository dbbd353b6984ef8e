"""Telling the forms of `heatlight decompose` apart."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

from typing_extensions import Unpack

from heatlight.errors import InputError, UsageError
from heatlight.model.corrections import Corrections
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reading_options import ReadingOptions
from heatlight.storage.manifest import refuse_part_of_session
from heatlight.storage.result import ResultRecord
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.batch import BatchReport, decompose_folder, decompose_session
from heatlight.workflows.decomposing.correcting import correct_shot
from heatlight.workflows.decomposing.one_shot import DEFAULT_OPTIONS, decompose_files
from heatlight.workflows.decomposing.options import DecomposeOptions


def decompose_any(
    source: Path,
    thermal: Path | None,
    out: Path | None,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    shot: str | None = None,
    forget: bool = False,
    consistent: bool = False,
    pairs: Path | None = None,
    **reading: Unpack[ReadingOptions],
) -> ResultRecord | BatchReport:
    """Decompose two files, a FLIR JPEG, a session, or one or two folders of pairs."""
    for path in (source, thermal):
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist. Check its name.")
    if pairs and (Session.is_at(source) or not source.is_dir()):
        raise UsageError(f"--pairs is for a folder of image files, and {source} is not one.")
    given = {name: value for name, value in reading.items() if value and value != "auto"}
    reading = cast(ReadingOptions, given)
    if Session.is_at(source):
        if thermal or out:
            raise UsageError(
                f"{source} is a session, which keeps its own results. Give it alone, with no "
                "--out, and then use `heatlight export` to copy them elsewhere."
            )
        if reading:
            option = next(iter(reading)).replace("_", "-")
            raise UsageError(f"--{option} is for image files. Give it to `heatlight import`.")
        whole = partial(
            decompose_session, workers=workers, scheduler=scheduler, consistent=consistent
        )
        return _decompose_in_session(source, shot, forget, options, progress, whole, consistent)
    refuse_part_of_session(source)
    if shot or forget or consistent:
        raise UsageError(
            f"--shot, --forget and --consistent are for a session, and {source} is not one. "
            "Make one with `heatlight import`."
        )
    if out is None:
        raise UsageError(f"{source} is not a session, so its results need a place. Add --out DIR.")
    if thermal is not None and source.is_dir() != thermal.is_dir():
        raise UsageError(f"Only one of {source} and {thermal} is a folder. Give two of a kind.")
    if source.is_dir():
        return decompose_folder(
            source,
            thermal,
            out,
            options,
            progress,
            workers=workers,
            scheduler=scheduler,
            pairs=pairs,
            **reading,
        )
    if workers is not None or scheduler is not None:
        raise UsageError("--workers and --scheduler are for a session or a folder. Leave them out.")
    return ResultRecord(**decompose_files(source, thermal, out, options, progress, **reading))


def _decompose_in_session(
    source: Path,
    shot: str | None,
    forget: bool,
    options: DecomposeOptions,
    progress: Progress,
    whole: Callable[[Path, DecomposeOptions, Progress], BatchReport],
    consistent: bool,
) -> BatchReport:
    if shot is None and (options.hints or options.reference or forget):
        shot_ids = Session.open(source).shot_ids()
        if len(shot_ids) != 1:
            raise UsageError("--hints, --reference and --forget are for one shot. Add --shot ID.")
        shot = shot_ids[0]
    if shot is None:
        return whole(source, options, progress)
    report = correct_shot(source, shot, options, progress, forget=forget)
    if consistent:
        return whole(source, options.corrected(Corrections()), progress).after(report)
    return report
