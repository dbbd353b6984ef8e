"""One shot's way from its images to its layers, with no files."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from heatlight.calibration.alignment import Aligner
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.table import METHODS
from heatlight.errors import UnusablePairError
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.progress import Progress
from heatlight.model.shot import Shot
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.judging import judge_aligned


@dataclass(frozen=True, slots=True, eq=False)
class SolvedShot:
    pair: AlignedPair
    alignment: AlignmentReport
    verdict: Verdict
    result: Decomposition
    timings_s: dict[str, float]


def solve_shot(shot: Shot, options: DecomposeOptions, progress: Progress) -> SolvedShot:
    """Align, judge and decompose. UnusablePairError for a pair that cannot work, unless forced."""
    calibration, corrections = options.read_calibration(), options.read_corrections()
    nir = options.read_nir()
    timings_s: dict[str, float] = {}
    progress("Aligning", 0, 1)
    with _timed(timings_s, "align"):
        aligner = Aligner(
            shot, calibration=calibration, distance_m=options.distance_m, refine=options.refine
        )
        pair, alignment = corrections.on(aligner.pair()), aligner.report()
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
            reference=corrections.reference,
            transient=transient,
            nir=nir,
            settings=options.settings,
            progress=progress,
        )
    return SolvedShot(pair, alignment, verdict, result, timings_s)


@contextmanager
def _timed(timings_s: dict[str, float], stage: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    timings_s[f"{stage}_s"] = round(time.perf_counter() - start_s, 3)
