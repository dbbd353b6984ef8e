"""The thermal side of a video: each frame's partner in time, its alignment, and the verdict."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from heatlight.calibration.alignment import Aligner
from heatlight.calibration.files import load_calibration
from heatlight.calibration.tracking import best_placed, is_repeat, thumbnail
from heatlight.decompose.default.trained import Runner, run_exported
from heatlight.decompose.devices import choose_device, using
from heatlight.errors import InputError, UsageError
from heatlight.imaging.footage import TimedImage
from heatlight.imaging.radiometry import to_celsius
from heatlight.model.arrays import FloatImage
from heatlight.model.calibration import Calibration, check_distance
from heatlight.model.decomposition import Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.shot import Shot
from heatlight.workflows.decomposing.solving import judge_aligned

FRESH_S = 0.021  # a thermal picture so near in time shows the same moment
_LONGEST_SKEW_S = 0.25
_SHUTTER_S = 1.5  # a gap this long in the thermal video is bridged by earlier key frames
_JUDGE_EVERY, _FIRST_RETRY, _LAST_RETRY = 120, 20, 600  # frames
_FROZEN_AGREEMENT = 0.8  # of the last that was judged
_AGREEMENT_CHANGE = 0.6  # by this factor, either way, and the verdict is asked again
_LEAST_AGREEMENT = 0.04  # unrelated images reach this
_NO_THERMAL = (
    "The thermal camera gave no fresh frame here, so what came into view was split by the "
    "photograph alone. Beyond its shutter's pauses, check the recording's length and --offset."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoOptions:
    calibration: Calibration | str | Path | None = None  # replaces a burst's own
    distance_m: float | None = None
    refine: bool = True  # correct the alignment from the images, and track it
    offset_s: float | None = None  # how much later the thermal recording starts; None: find it
    fps: float | None = None  # of visible frames that have no times
    thermal_fps: float | None = None
    device: str = "cpu"  # where the model runs; any other needs torch
    frames: bool = False  # also write lossless linear frames
    force: bool = False  # write a result even if the verdict refuses all of it

    def __post_init__(self) -> None:
        check_distance(self.distance_m)
        rates = (rate for rate in (self.fps, self.thermal_fps) if rate is not None)
        if not (all(1e-3 <= rate <= 1e4 for rate in rates) and math.isfinite(self.offset_s or 0)):
            raise UsageError("Give a frame rate from 0.001 to 10,000, and an offset in seconds.")
        self.runner()  # a missing device is refused before a recording is read

    def runner(self) -> Runner:
        if self.device == "cpu":
            return run_exported
        device = choose_device(self.device)
        from heatlight.decompose.default.model import runner_on

        return using(device)(runner_on(device))

    def read_calibration(self) -> Calibration | None:
        given = self.calibration
        return load_calibration(Path(given)) if isinstance(given, str | Path) else given


DEFAULT_OPTIONS = VideoOptions()


class Moment(NamedTuple):
    visible: TimedImage
    thermal: TimedImage | None  # the nearest in time, unless none is near
    age_s: float  # how far from now that picture was new


class Births:
    """When each thermal frame's picture was new, since a slow or frozen camera repeats it."""

    def __init__(self) -> None:
        self._newest: FloatImage | None = None
        self._born_s = 0.0

    def of(self, frame: TimedImage) -> float:
        pixels_dn = frame.stored.pixels_dn
        if (pixels_dn[::7, ::7] == pixels_dn[0, 0]).all():
            return -math.inf  # some cameras show their shutter as a blank
        if not is_repeat(small := thumbnail(pixels_dn), self._newest):
            self._newest, self._born_s = small, frame.time_s
        return self._born_s


def paired(
    visible: Iterable[TimedImage], thermal: Iterable[TimedImage], period_s: float
) -> Iterator[Moment]:
    """Every visible frame, with its partner on the same clock. `period_s` is the visible one's."""
    births, reach_s = Births(), max(_LONGEST_SKEW_S, period_s / 2)  # a time-lapse reaches further
    coming = ((frame, births.of(frame)) for frame in thermal)
    nearest, following = next(coming, None), next(coming, None)
    for frame in visible:
        while nearest and following and nearest[0].time_s + following[0].time_s < 2 * frame.time_s:
            nearest, following = following, next(coming, None)
        if nearest and abs(nearest[0].time_s - frame.time_s) <= reach_s:
            yield Moment(frame, nearest[0], abs(frame.time_s - nearest[1]))
        else:
            yield Moment(frame, None, math.inf)


@dataclass(slots=True)
class Watched:
    """What `Watcher` knows so far, which is all that a resumed run needs of it."""

    alignment: AlignmentReport | None = None
    aligned_frame: int | None = None
    is_provisional: bool = True  # the pictures that were aligned were not of one moment
    verdict: Verdict | None = None
    last_verdict: Verdict | None = None  # of the last key frame, which may have had no thermal one
    judged_frame: int = 0
    agreement: float = 0.0  # on that frame
    usable_s: float | None = None  # when a usable thermal frame last came
    retry_frame: int = 0  # from which a refused pair may be aligned again
    retries: int = 0


class Watcher:
    """Aligns once, follows small slips, and aligns again only when the verdict refuses a pair."""

    def __init__(self, options: VideoOptions, known: Watched) -> None:
        self._options, self._calibration, self.known = options, options.read_calibration(), known
        self._aligned: tuple[Aligner, AlignedPair] | None = None

    def align(self, number: int, moment: Moment) -> None:
        options, known = self._options, self.known
        aligner = Aligner(
            _shot(moment),
            calibration=self._calibration,
            distance_m=options.distance_m,
            refine=options.refine,
        )
        self._aligned, known.alignment = (aligner, aligner.pair()), aligner.report()
        known.aligned_frame, known.is_provisional = number, moment.age_s > FRESH_S

    def passed(self, moment: Moment) -> None:
        """Any frame, so that a gap is timed from its own start, and not from the last key frame."""
        was_usable = self.known.last_verdict and self.known.last_verdict.level != "unusable"
        if was_usable and self.known.usable_s is not None and moment.age_s <= FRESH_S:
            self.known.usable_s = moment.visible.time_s

    def pair(self, number: int, moment: Moment, alone: AlignedPair) -> tuple[AlignedPair, Verdict]:
        """A key frame's pair, given the one that has its photograph alone."""
        known, time_s = self.known, moment.visible.time_s
        is_brief = known.usable_s is not None and time_s - known.usable_s < _SHUTTER_S
        missing = Verdict(level="weak" if is_brief else "unusable", reasons=(_NO_THERMAL,))
        if moment.thermal is None:
            return alone, missing
        try:
            shot = _shot(moment)
        except InputError as error:  # as for a blank frame, whose palette cannot be told
            return alone, replace(missing, reasons=(str(error),))
        if not self._aligned or (known.is_provisional and moment.age_s <= FRESH_S):
            self.align(number, moment)
            known.verdict, known.retry_frame = None, number + 1
        pair, agreement = self._placed(shot, alone)
        change = max(agreement, _LEAST_AGREEMENT) / max(known.agreement, _LEAST_AGREEMENT)
        if moment.age_s > _LONGEST_SKEW_S and change < _FROZEN_AGREEMENT:
            return alone, missing  # it froze, and the camera has moved on
        is_alike = _AGREEMENT_CHANGE < change < 1 / _AGREEMENT_CHANGE
        if not (known.verdict and is_alike and number - known.judged_frame < _JUDGE_EVERY):
            known.verdict = self._judged(shot, pair)
            known.judged_frame, known.agreement = number, agreement
        may_retry = self._options.refine and number >= known.retry_frame and agreement != 0
        if known.verdict.level == "unusable" and may_retry:
            pair = self._realigned(number, moment, alone) or pair
        if known.verdict.level != "unusable":
            known.usable_s, known.retries, known.retry_frame = time_s, 0, 0
        return pair, known.verdict

    def _realigned(self, number: int, moment: Moment, alone: AlignedPair) -> AlignedPair | None:
        """None if that does not help. Each try waits longer, or a night would go on searching."""
        known, shot = self.known, _shot(moment)
        known.retry_frame = number + min(_FIRST_RETRY * 2**known.retries, _LAST_RETRY)
        known.retries += 1
        before = self._aligned, known.alignment, known.aligned_frame, known.is_provisional
        self.align(number, moment)
        pair, agreement = self._placed(shot, alone)
        if (verdict := self._judged(shot, pair)).level == "unusable":
            self._aligned, known.alignment, known.aligned_frame, known.is_provisional = before
            return None
        known.verdict, known.agreement = verdict, agreement
        return pair

    def _placed(self, shot: Shot, alone: AlignedPair) -> tuple[AlignedPair, float]:
        assert self._aligned
        aligner, first = self._aligned
        ways = (False,) if first.disparity_px is None else (False, True)
        placings = [aligner.place(shot.thermal.pixels_dn, parallax=way) for way in ways]
        thermal, seen, agreement = best_placed(alone.visible, placings, shifts=self._options.refine)
        pair = replace(first, visible=alone.visible, clipped=alone.clipped)
        return replace(pair, thermal=thermal, seen=seen), agreement

    def _judged(self, shot: Shot, pair: AlignedPair) -> Verdict:
        assert self.known.alignment
        if radiometry := shot.thermal_camera.radiometry:
            pair = replace(pair, temperature_c=to_celsius(pair.thermal, radiometry))
        return judge_aligned(pair, self.known.alignment)


def _shot(moment: Moment) -> Shot:
    assert moment.thermal
    visible, visible_camera = moment.visible.read("visible")
    thermal, thermal_camera = moment.thermal.read("thermal")
    return Shot(
        visible=(visible,),
        thermal=thermal,
        visible_camera=visible_camera,
        thermal_camera=thermal_camera,
    )
