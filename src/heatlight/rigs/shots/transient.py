"""Recording a scene as it warms under a lamp."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, takewhile

import numpy as np

from heatlight.errors import ShotError, UsageError
from heatlight.model.frame import Frame, host_now_ns
from heatlight.model.progress import Progress
from heatlight.model.shot import Transient
from heatlight.rigs.config.recipe import LONGEST_TRANSIENT_S
from heatlight.rigs.light.metering import sample_levels
from heatlight.rigs.person import Person
from heatlight.rigs.shots.averaging import Average
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream

LAMP_WAIT_S = 60.0
_COLD_FRAMES = 10
_WARM_STEPS = 40
_ONSET_EXPOSURE_S = 0.02  # short enough to keep the frame rate, which times the onset


def check_transient(duration_s: float | None) -> None:
    if duration_s is not None and not 0 < duration_s <= LONGEST_TRANSIENT_S:
        raise UsageError(
            f"A transient cannot last {duration_s:g} s. "
            f"Give over 0 and up to {LONGEST_TRANSIENT_S:g}."
        )


def record_transient(
    visible: VisibleStream,
    thermal: ThermalStream,
    duration_s: float,
    person: Person,
    progress: Progress,
) -> Transient:
    """Start with the lamp off; `person` is asked to switch it on, and it is left on."""
    with thermal.frames(from_ns=host_now_ns()) as frames:
        early = deque((next(frames) for _ in range(_COLD_FRAMES)), maxlen=10 * _COLD_FRAMES)
        onset_ns = _wait_for_lamp(visible, frames, early, person)
        while early[-1].host_time_ns < onset_ns:
            early.append(next(frames))
        cold = [frame for frame in early if frame.host_time_ns < onset_ns]
        later = chain(list(early)[len(cold) :], frames)
        end_ns = onset_ns + duration_s * 1e9
        takes = [Average(frame).take() for frame in cold[-_COLD_FRAMES:]]
        # Equal steps of time, each averaged, keep the size the same for any duration.
        for step, run in groupby(
            takewhile(lambda frame: frame.host_time_ns < end_ns, later),
            key=lambda frame: int(
                (frame.host_time_ns - onset_ns) // (duration_s * 1e9 / _WARM_STEPS)
            ),
        ):
            takes.append(_mean(run).take())
            progress("Warming", max(step, 0), _WARM_STEPS)
    progress("Warming", _WARM_STEPS, _WARM_STEPS)
    thermal.check_undisturbed()
    return Transient(
        np.stack([take.pixels_dn for take in takes], dtype=np.float32),
        tuple(float(np.mean([t - onset_ns for t in take.host_times_ns])) / 1e9 for take in takes),
    )


def _wait_for_lamp(
    visible: VisibleStream, thermal: Iterator[Frame], early: deque[Frame], person: Person
) -> int:
    """The time at which the visible frames brighten. Keeps the thermal frames meanwhile."""
    camera = visible.info
    exposure_s = visible.exposure_s and min(visible.exposure_s, _ONSET_EXPOSURE_S)
    deadline = time.monotonic() + LAMP_WAIT_S
    with visible.frames_at(exposure_s) as frames:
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
        "Darken the room, start with the lamp off, and switch it on when asked."
    )


def _mean(frames: Iterable[Frame]) -> Average:
    frames = iter(frames)
    average = Average(next(frames))
    for frame in frames:
        average.add(frame)
    return average
