"""One shot's way from its images to its verdict and its layers, with no files."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from heatlight.calibration.alignment import Aligner, align_shot
from heatlight.decompose.default.pretrained import NO_ENCODER, has_encoder
from heatlight.decompose.methods import decompose_pair, loading_ahead
from heatlight.decompose.stitching import without_steps
from heatlight.decompose.table import METHODS
from heatlight.decompose.tiling import zero_unusable
from heatlight.decompose.verdict import judge_pair
from heatlight.errors import UnusablePairError, explained_memory_errors
from heatlight.imaging.geotiff import Georeference
from heatlight.model.arrays import Mask
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.progress import Progress
from heatlight.model.shot import Concern, Shot
from heatlight.workflows.decomposing.options import DecomposeOptions

_CHECK_SIDE_PX = 640
_CHECK_TAKES = 4
_TONE_CURVE = Concern(
    "tone_curve",
    "The photograph has the camera's tone curve, so its albedo is not reflectance: it is right "
    "only near the reference's own brightness. Use a raw or linear photograph, or give three or "
    "more patches, from dark to light, that lie in the same light.",
)
_REFERENCES_DISAGREE = Concern(
    "references_disagree",
    "The reference patches disagree about the scale, so the albedo is not called reflectance. "
    "Check each one's box and albedo.",
)
_SEED_UNUSED = Concern("seed_unused", "This method is not random, so every seed gives this result.")


@dataclass(frozen=True, slots=True, eq=False)
class SolvedShot:
    pair: AlignedPair
    alignment: AlignmentReport
    verdict: Verdict
    result: Decomposition
    concerns: tuple[Concern, ...]  # the shot's own, then those about this run
    timings_s: dict[str, float]


@explained_memory_errors()
def solve_shot(shot: Shot, options: DecomposeOptions, progress: Progress) -> SolvedShot:
    """Align, judge and decompose. UnusablePairError for a pair that cannot work, unless forced."""
    calibration, corrections = options.read_calibration(), options.read_corrections()
    nir = options.read_nir()
    timings_s: dict[str, float] = {}
    progress("Aligning", 0, 1)
    with loading_ahead(options.method, options.settings):
        with timed(timings_s, "align"):
            aligner = Aligner(
                shot,
                calibration=calibration,
                distance_m=options.distance_m,
                depth=options.read_depth(),
                refine=options.refine,
            )
            pair, alignment = corrections.on(aligner.pair()), aligner.report()
            needs = METHODS[options.method].needs
            transient = aligner.transient() if needs == "transient" else None
            if Georeference.from_location(shot.location):
                pair = without_steps(on_its_data(pair))
        with timed(timings_s, "verdict"):
            verdict = judge_aligned(pair, alignment)
    refuse_unusable(verdict, options)
    with timed(timings_s, "solve"):
        result = decompose_pair(
            pair,
            method=options.method,
            seed=options.seed,
            device=options.device,
            reference=corrections.references,
            transient=transient,
            nir=nir,
            settings=options.settings,
            progress=progress,
        )
    zero_unusable(result.confidence, verdict)
    concerns = shot.concerns + run_concerns(pair, result, options)
    return SolvedShot(pair, alignment, verdict, result, concerns, timings_s)


def refuse_unusable(verdict: Verdict, options: DecomposeOptions) -> None:
    if verdict.level == "unusable" and not options.force:
        raise UnusablePairError(" ".join(verdict.reasons), code="unusable_pair")


def run_concerns(
    pair: AlignedPair, result: Decomposition, options: DecomposeOptions
) -> tuple[Concern, ...]:
    concerns = []
    if options.reference and not result.is_absolute:
        concerns.append(_TONE_CURVE if pair.tone_curved else _REFERENCES_DISAGREE)
    if result.settings.get("encoder") is False and not has_encoder():
        concerns.append(NO_ENCODER)
    if options.seed and not METHODS[options.method].uses_torch:
        concerns.append(_SEED_UNUSED)
    return tuple(concerns)


def on_its_data(pair: AlignedPair) -> AlignedPair:
    """A mosaic's pair, marked unseen where its photograph has no data."""
    return replace(pair, seen=thermal_view(pair) & np.isfinite(pair.visible[..., 0]))


def check_shot(shot: Shot) -> tuple[Verdict, AlignmentReport]:
    """A verdict while the shot can still be retaken. It loads no torch."""
    chosen = np.linspace(0, len(shot.visible) - 1, min(len(shot.visible), _CHECK_TAKES))
    brief = replace(shot, visible=tuple(shot.visible[round(index)] for index in chosen))
    pair, report = align_shot(brief, longest_side_px=_CHECK_SIDE_PX)
    return judge_aligned(pair, report), report


def judge_aligned(pair: AlignedPair, report: AlignmentReport) -> Verdict:
    """The verdict on what `align_shot` gave. An "estimate" means that one camera took both."""
    return judge_pair(pair, same_scene=report.source == "estimate")


def thermal_view(pair: AlignedPair) -> Mask:
    """Where the thermal camera saw the scene, and gave a reading."""
    return np.isfinite(pair.thermal) & (True if pair.seen is None else pair.seen)


@contextmanager
def timed(timings_s: dict[str, float], stage: str) -> Iterator[None]:
    start_s = time.perf_counter()
    yield
    timings_s[f"{stage}_s"] = round(time.perf_counter() - start_s, 3)
