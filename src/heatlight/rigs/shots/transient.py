"""Recording a scene as it warms under a lamp."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, takewhile

import numpy as np

from heatlight.errors import ShotError
from heatlight.model.frame import Frame, host_now_ns
from heatlight.model.progress import Progress
from heatlight.model.shot import Transient
from heatlight.rigs.light.metering import sample_levels
from heatlight.rigs.shots.averaging import Average
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream

Lamp = Callable[[bool], int]
"""Switches a lamp, and returns the host time at which it did."""

SWITCH_PROMPT = "Switch the lamp on now"
LAMP_WAIT_S = 60.0
_COLD_FRAMES = 10
_WARM_STEPS = 40
_ONSET_EXPOSURE_S = 0.02  # short enough to keep the frame rate, which times the onset


def record_transient(
    visible: VisibleStream,
    thermal: ThermalStream,
    duration_s: float,
    lamp: Lamp | None,
    progress: Progress,
) -> Transient:
    """Start with the lamp off; it is left on. Without `lamp`, the user is asked to switch it."""
    with thermal.frames(from_ns=host_now_ns()) as frames:
        early = deque((next(frames) for _ in range(_COLD_FRAMES)), maxlen=10 * _COLD_FRAMES)
        onset_ns = lamp(True) if lamp else _wait_for_lamp(visible, frames, early, progress)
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
    visible: VisibleStream, thermal: Iterator[Frame], early: deque[Frame], progress: Progress
) -> int:
    """The time at which the visible frames brighten. Keeps the thermal frames meanwhile."""
    camera = visible.info
    exposure_s = visible.exposure_s and min(visible.exposure_s, _ONSET_EXPOSURE_S)
    deadline = time.monotonic() + LAMP_WAIT_S
    with visible.frames_at(exposure_s) as frames:
        before = next(frames)
        dark = max(float(sample_levels(before.pixels_dn, camera).mean()), 0.0)
        progress(SWITCH_PROMPT, 0, 1)
        while time.monotonic() < deadline:
            frame = next(frames)
            if sample_levels(frame.pixels_dn, camera).mean() > 1.2 * dark + 0.005:
                progress(SWITCH_PROMPT, 1, 1)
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
