"""Pairing two cameras' frames by time, never by index: their rates differ and drift."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from heatlight.errors import ShotError
from heatlight.model.frame import Frame
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream

_LEAST_TOLERANCE_S = 0.02


class FramePair(NamedTuple):
    visible: Frame
    thermal: Frame

    @property
    def skew_s(self) -> float:
        return (self.thermal.host_time_ns - self.visible.host_time_ns) / 1e9


def reachable_skew_s(visible: VisibleStream, thermal: ThermalStream) -> float:
    """Every frame of the slower camera is within half the faster one's period of a partner."""
    # Where we set the exposure, the measured period may still be that of an earlier one.
    rate_hz = visible.info.frame_rate_hz if visible.exposure_s else None
    visible_period_s = max(1 / rate_hz if rate_hz else visible.period_s, visible.exposure_s or 0.0)
    return max(_LEAST_TOLERANCE_S, 0.6 * min(visible_period_s, thermal.period_s))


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
                "Raise max_skew_ms under [shot] in the rig file, or use a trigger."
            )
