"""What a rig records: a shot's metered and paired bracket, a scene's warming, and a burst."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from itertools import chain, groupby, islice, takewhile
from typing import TYPE_CHECKING, cast

import numpy as np

from heatlight.errors import CameraLostError, ShotError, UsageError
from heatlight.model.camera_info import Setting
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Shot, Take, Transient
from heatlight.rigs import concerns
from heatlight.rigs.metering import Metered, meter_shadows, plan_bracket, sample_levels
from heatlight.rigs.pairing import FramePair, average, nearest_pairs, pairs_in_step
from heatlight.rigs.person import Human
from heatlight.rigs.rig_config import ShotRecipe
from heatlight.rigs.stream import FrameQueue
from heatlight.rigs.thermal_stream import DisturbedError
from heatlight.rigs.thumbnails import Thumbnail, thumbnail_of
from heatlight.rigs.visible_stream import VisibleStream

if TYPE_CHECKING:
    from heatlight.rigs.rig import Rig

BUFFER_BYTES = 512 << 20  # about four seconds at full rate, to ride out a slow disk
_STEPS_PER_S = 10
LAMP_WAIT_S = 60.0
_COLD_FRAMES = 10
_WARM_STEPS = 40
_ONSET_EXPOSURE_S = 0.02  # short enough to keep the frame rate, which times the onset


def shoot(rig: "Rig", progress: Progress) -> Shot:
    """Start again after a shutter or a dropout; nothing from before it is kept."""
    tries = rig.config.shot.retakes + 1
    for _ in range(tries):
        rig.wait_until_live()
        try:
            rig.thermal.get_ready(progress)
            return _take(rig, progress)
        except (DisturbedError, CameraLostError) as error:
            cause = str(error)
    rig.wait_until_live()
    count = f"{tries} tries" if tries > 1 else "one try"
    raise ShotError(f"No shot after {count}. {cause}", code="disturbed", tries=tries)


def shoot_warming(rig: "Rig", progress: Progress, duration_s: float, person: Human) -> Shot:
    """A transient, then the usual frames with the lamp on. Not retaken: the scene is now warm."""
    if rig.visible.replayed:
        raise ShotError("A replay rig has no lamp. Shoot it without a transient.", code="no_lamp")
    rig.wait_until_live()
    try:
        person.prompt("stay_dark")
        rig.thermal.get_ready(progress)
        return _take(rig, progress, _record_transient(rig, duration_s, person, progress))
    finally:
        person.prompt("lamp_off")
        rig.visible.light.forget()


def _take(rig: "Rig", progress: Progress, transient: Transient | None = None) -> Shot:
    """One try at a shot's frames, while the rig is held."""
    visible, thermal, recipe = rig.visible, rig.thermal, rig.config.shot
    taken_at = datetime.now(timezone.utc)
    shutter, seconds_since_shutter = thermal.shutter, thermal.seconds_since_shutter
    plan, metered = _meter(visible, recipe, progress)
    runs: list[list[Thumbnail]] = []  # of each exposure's frames, to notice a change of scene

    def inspected(frames: Iterator[Frame]) -> Iterator[Frame]:
        if visible.replayed:  # a file neither moves nor has fresh noise
            yield next(frames)
            return
        runs.append([])
        for frame in islice(frames, recipe.frames_averaged):
            thermal.check_undisturbed()
            runs[-1].append(thumbnail_of(frame, visible.info))
            yield frame

    shortest_s, *longer_s = plan
    # Longest first: metering ends there, and the last frames can be compared with its first.
    takes: list[Take] = []
    for exposure_s in reversed(longer_s):
        progress("Exposures", len(takes), len(plan))
        takes.insert(0, average(inspected(visible.frames_at(exposure_s))))
    progress("Exposures", len(takes), len(plan))
    # The shortest exposure is the one to pair, since its frames come fastest.
    thermal_frames, frames = thermal.frames(), visible.frames_at(shortest_s)
    max_skew_s = (recipe.max_skew_ms or 0) / 1e3 or rig.reachable_skew_s()
    pairs = nearest_pairs(frames, thermal_frames)
    pairs = pairs_in_step(pairs, max_skew_s, recipe.pairing_timeout_s)
    partners: list[Frame] = []
    takes.insert(0, average(inspected(_visible_halves(pairs, partners))))
    thermal_take = average(partners)
    skews_ns = np.subtract(thermal_take.host_times_ns, takes[0].host_times_ns).tolist()
    if shortest_s:
        visible.light.see(runs[-1][-1])
    progress("Exposures", len(plan), len(plan))

    camera, drift = visible.info, thermal.drift_k_per_min
    timing: dict[str, Setting] = {"trigger": recipe.trigger, "max_skew_s": max_skew_s}
    earlier = None if transient else visible.light.unsettled_change()
    return Shot(
        visible=tuple(takes),
        thermal=thermal_take,
        visible_camera=replace(camera, settings=camera.settings | timing),
        thermal_camera=thermal.info,
        taken_at=taken_at,
        skew_s=max(skews_ns, key=abs) / 1e9,
        shutter=shutter,
        seconds_since_shutter=seconds_since_shutter,
        sensor_temperature_k=thermal.sensor_temperature_k,
        transient=transient,
        concerns=(
            *concerns.of_exposure(takes[0].pixels_dn, takes[-1].pixels_dn, camera),
            *concerns.of_exposure(thermal_take.pixels_dn, thermal_take.pixels_dn, thermal.info),
            *(concerns.of_scene(runs, metered, earlier, recipe.light_settle_s) if runs else []),
            *([] if drift is None else [concerns.concern("warm_up", drift)]),
            *visible.concerns(),
        ),
    )


def _meter(
    visible: VisibleStream, recipe: ShotRecipe, progress: Progress
) -> tuple[Sequence[float | None], Thumbnail | None]:
    """The bracket's exposures, and the scene at about the shortest."""
    if (range_s := visible.exposure_range_s) is None:
        return [None], None
    progress("Metering", 0, 1)
    levels, highlights_s = cast(Metered, visible.meter())
    metered = thumbnail_of(visible.metered_frame, visible.info)
    shadows_s = highlights_s
    if recipe.max_exposures > 1:
        shadows_s = meter_shadows(visible.expose, levels, highlights_s, range_s[1])
    progress("Metering", 1, 1)
    return plan_bracket(highlights_s, shadows_s, range_s, recipe), metered


def _visible_halves(pairs: Iterator[FramePair], partners: list[Frame]) -> Iterator[Frame]:
    for pair in pairs:
        partners.append(pair.thermal)
        yield pair.visible


def _record_transient(
    rig: "Rig", duration_s: float, person: Human, progress: Progress
) -> Transient:
    """Start with the lamp off; `person` is asked to switch it on, and it is left on."""
    frames = rig.thermal.frames()
    early = deque((next(frames) for _ in range(_COLD_FRAMES)), maxlen=10 * _COLD_FRAMES)
    onset_ns = _wait_for_lamp(rig.visible, frames, early, person)
    while early[-1].host_time_ns < onset_ns:
        early.append(next(frames))
    cold = [frame for frame in early if frame.host_time_ns < onset_ns]
    later = chain(list(early)[len(cold) :], frames)
    end_ns, step_ns = onset_ns + duration_s * 1e9, duration_s * 1e9 / _WARM_STEPS
    warm = takewhile(lambda frame: frame.host_time_ns < end_ns, later)
    takes = [average([frame]) for frame in cold[-_COLD_FRAMES:]]
    # Equal steps of time, each averaged, keep the size the same for any duration.
    for step, run in groupby(warm, lambda f: int((f.host_time_ns - onset_ns) // step_ns)):
        takes.append(average(run))
        progress("Warming", max(step, 0), _WARM_STEPS)
    progress("Warming", _WARM_STEPS, _WARM_STEPS)
    rig.thermal.check_undisturbed()
    return Transient(
        np.stack([take.pixels_dn for take in takes], dtype=np.float32),
        tuple(float(np.mean([t - onset_ns for t in take.host_times_ns])) / 1e9 for take in takes),
    )


def _wait_for_lamp(
    visible: VisibleStream, thermal: Iterator[Frame], early: deque[Frame], person: Human
) -> int:
    """The time at which the visible frames brighten. Keeps the thermal frames meanwhile."""
    camera = visible.info
    exposure_s = visible.exposure_s and min(visible.exposure_s, _ONSET_EXPOSURE_S)
    deadline = time.monotonic() + LAMP_WAIT_S
    frames = visible.frames_at(exposure_s)
    before = next(frames)
    dark = max(float(sample_levels(before.pixels_dn, camera).mean()), 0.0)
    if known_ns := person.prompt("lamp_on"):
        return known_ns
    while time.monotonic() < deadline:
        frame = next(frames)
        if sample_levels(frame.pixels_dn, camera).mean() > 1.2 * dark + 0.005:
            return (before.host_time_ns + frame.host_time_ns) // 2
        before = frame
        while early[-1].host_time_ns < frame.host_time_ns:
            early.append(next(thermal))
    raise ShotError(
        f"The visible camera saw no lamp come on within {LAMP_WAIT_S:g} s. "
        "Darken the room, start with the lamp off, and switch it on when asked.",
        code="no_lamp",
    )


class BurstFrames(Iterator[tuple[Band, Frame]]):
    """It holds the rig from its first frame until it ends.

    `lost` counts the frames that the camera, the link, a shutter or a slow consumer cost.
    """

    def __init__(self, rig: "Rig", duration_s: float, progress: Progress) -> None:
        self.lost: dict[Band, int] = {"visible": 0, "thermal": 0}
        # No reference back to self, so that a dropped burst frees the rig at once.
        self._frames = _burst(rig, duration_s, progress, self.lost)

    def __next__(self) -> tuple[Band, Frame]:
        return next(self._frames)

    def close(self) -> None:
        self._frames.close()


def _burst(
    rig: "Rig", duration_s: float, progress: Progress, lost: dict[Band, int]
) -> Generator[tuple[Band, Frame], None, None]:
    with rig.hold("burst"):
        rig.wait_until_live()
        rig.thermal.get_ready(no_progress)
        rig.visible.meter(rig.visible.full_rate_exposure_s)
        start_ns, shown, steps = host_now_ns(), -1, max(round(duration_s * _STEPS_PER_S), 1)
        until_ns = start_ns + duration_s * 1e9
        for band, frame in FrameQueue(rig.both, start_ns, until_ns, BUFFER_BYTES, lost):
            yield band, frame
            if (step := int((frame.host_time_ns - start_ns) / 1e9 * _STEPS_PER_S)) > shown:
                progress("Burst", shown := step, steps)


def check_duration(what: str, duration_s: float | None, longest_s: float = 1e9) -> None:
    if duration_s is not None and not 0 < duration_s <= longest_s:
        raise UsageError(f"A {what} lasts over 0 and up to {longest_s:g} s, not {duration_s:g} s.")
