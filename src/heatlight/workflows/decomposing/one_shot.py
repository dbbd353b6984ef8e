"""Decomposing one shot, from memory, from files or from a session, into a folder of results."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from heatlight.calibration.alignment import Aligner
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.table import METHODS
from heatlight.errors import InputError, OutputError, UnusablePairError
from heatlight.imaging.reading import read_pair
from heatlight.model.arrays import Mask, size_of
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Shot
from heatlight.storage.result import ResultRecord, UsedOptions
from heatlight.storage.session import Session
from heatlight.version import __version__
from heatlight.workflows.decomposing.job import Job
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.results import check_destination, write_result
from heatlight.workflows.judging import judge_aligned

__all__ = [
    "DEFAULT_OPTIONS",
    "DecomposeOptions",
    "decompose_files",
    "decompose_job",
    "decompose_shot",
    "decompose_stored",
]

DEFAULT_OPTIONS = DecomposeOptions()


def decompose_shot(
    shot: Shot,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    key: str | None = None,
) -> ResultRecord:
    """Align, judge and decompose a shot, write the results to `out`, and return their record.

    Raises UnusablePairError for a pair that cannot work, unless forced. A failure writes nothing.
    """
    out = Path(out)
    check_destination(out, options.files())
    calibration, mask = options.read_calibration(), options.read_mask()
    timings_s: dict[str, float] = {}
    progress("Aligning", 0, 1)
    with _timed(timings_s, "align"):
        aligner = Aligner(
            shot, calibration=calibration, distance_m=options.distance_m, refine=options.refine
        )
        pair, alignment = _masked(aligner.pair(), mask), aligner.report()
        needs = METHODS[options.method].needs
        transient = aligner.transient() if needs == "transient" else None
    with _timed(timings_s, "verdict"):
        verdict = judge_aligned(pair, alignment)
    if verdict.level == "unusable" and not options.force:
        raise UnusablePairError(" ".join((*verdict.reasons, "--force decomposes it anyway.")))
    with _timed(timings_s, "solve"):
        result = decompose_pair(
            pair,
            method=options.method,
            seed=options.seed,
            device=options.device,
            transient=transient,
            progress=progress,
        )
    progress("Writing", 0, 1)
    record = ResultRecord(
        source=shot.source_name,
        key=key,
        method=result.method,
        settings=result.settings,
        seed=result.seed,
        device=result.device,
        size_px=size_of(pair.visible),
        options=UsedOptions(
            calibration=calibration,
            distance_m=options.distance_m,
            refine=options.refine,
            masked=mask is not None,
        ),
        forced=verdict.level == "unusable",
        quality=verdict,
        alignment=alignment,
        concerns=shot.concerns,
        versions=_versions(),
        timings=timings_s,
        loss_history=result.loss_history,
    )
    return write_result(out, pair, result, record)


def decompose_files(
    visible: str | Path,
    thermal: str | Path | None,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    **reading: Any,
) -> ResultRecord:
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
    """Decompose one shot of a session, unless that is done already. Returns its result folder."""
    options = options.loaded()
    job = Job.for_shot(Session.open(session_path), shot_id, options.key())
    decompose_job(job, options, progress)
    return job.folder


def decompose_job(
    job: Job, options: DecomposeOptions, progress: Progress = no_progress
) -> ResultRecord:
    """Finish a job, unless it is finished. Two processes may safely take on the same one."""
    try:
        return job.finished(force=options.force) or decompose_shot(
            job.read(), job.folder, options, progress, key=job.key
        )
    except OutputError:
        if record := job.finished(force=options.force):
            return record
        raise


def _masked(pair: AlignedPair, mask: Mask | None) -> AlignedPair:
    if mask is not None and mask.shape != pair.thermal.shape:
        (width, height), (wanted_width, wanted_height) = size_of(mask), size_of(pair.visible)
        raise InputError(
            f"The mask is {width}x{height}, but the visible image is "
            f"{wanted_width}x{wanted_height}. Draw the mask at that size."
        )
    return replace(pair, ignored=mask)


@contextmanager
def _timed(timings_s: dict[str, float], stage: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    timings_s[f"{stage}_s"] = round(time.perf_counter() - start_s, 3)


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
