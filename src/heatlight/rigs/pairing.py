"""Averaging runs of frames, and pairing them by time, never by index: the rates drift."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from heatlight.errors import ShotError
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame
from heatlight.model.shot import Take


class FramePair(NamedTuple):
    visible: Frame
    thermal: Frame

    @property
    def skew_s(self) -> float:
        return (self.thermal.host_time_ns - self.visible.host_time_ns) / 1e9


@dataclass(frozen=True, slots=True, eq=False)
class LivePair:
    visible: Frame
    thermal: Frame
    skew_s: float
    visible_camera: CameraInfo
    thermal_camera: CameraInfo


def nearest_pairs(visible: Iterator[Frame], thermal: Iterator[Frame]) -> Iterator[FramePair]:
    """Pairs of frames that are each other's nearest in time. No frame is used twice."""
    streams = (visible, thermal)
    try:
        heads = [next(visible), next(thermal)]
        while True:
            early = int(heads[1].host_time_ns < heads[0].host_time_ns)
            late_ns = heads[1 - early].host_time_ns
            following = next(streams[early])
            if abs(following.host_time_ns - late_ns) >= late_ns - heads[early].host_time_ns:
                yield FramePair(*heads)
                heads[1 - early] = next(streams[1 - early])
            heads[early] = following
    except StopIteration:
        return


def pairs_in_step(
    pairs: Iterator[FramePair], tolerance_s: float, timeout_s: float
) -> Iterator[FramePair]:
    """Pass over pairs that are too far apart, and give up after a run of only those."""
    missed_s: list[float] = []
    deadline = 0.0
    for pair in pairs:
        if abs(pair.skew_s) <= tolerance_s:
            missed_s.clear()
            yield pair
            continue
        if not missed_s:
            deadline = time.monotonic() + timeout_s
        missed_s.append(abs(pair.skew_s))
        if time.monotonic() > deadline:
            raise ShotError(
                f"The cameras are out of step: the best of {len(missed_s)} pairs had a skew of "
                f"{min(missed_s) * 1e3:.3g} ms, over the tolerance of {tolerance_s * 1e3:.3g} ms. "
                "Raise max_skew_ms under [shot] in the rig file, or use a trigger.",
                code="out_of_step",
            )


def average(frames: Iterable[Frame]) -> Take:
    """The mean as float32, holding only the sum. A single frame keeps its own type."""
    frames = iter(frames)
    first = next(frames)
    total: Pixels = first.pixels_dn
    times_ns = [(first.host_time_ns, first.device_time_ns)]
    for frame in frames:
        total = np.add(total, frame.pixels_dn, dtype=np.float64)
        times_ns.append((frame.host_time_ns, frame.device_time_ns))
    mean = total if len(times_ns) == 1 else (total / len(times_ns)).astype(np.float32)
    host_ns, device_ns = zip(*times_ns, strict=True)
    return Take(mean, first.exposure_s, host_ns, () if None in device_ns else device_ns)
