"""Noticing, also between shots, that the light has changed. The heat takes a while to follow."""

import math
import threading
from dataclasses import dataclass

import numpy as np

from heatlight.model.frame import host_now_ns
from heatlight.rigs.light.thumbnail import Thumbnail, comparable, light_ratio

_CHANGE = 1.2


@dataclass(frozen=True, slots=True)
class LightChange:
    ratio: float
    time_ns: int


class LightWatch:
    """Compares each thumbnail with an earlier one of the same view, so a slow cloud counts too."""

    def __init__(self, settle_s: float) -> None:
        self._settle_ns = settle_s * 1e9
        self._baseline: Thumbnail | None = None
        self._change: LightChange | None = None
        self._from_ns = -math.inf
        self._lock = threading.Lock()

    def forget(self) -> None:
        """For a scene that is known to be new and settled."""
        with self._lock:
            self._from_ns = host_now_ns()
            self._baseline = self._change = None

    def unsettled_change(self) -> LightChange | None:
        change = self._change
        return change if change and host_now_ns() - change.time_ns < self._settle_ns else None

    def see(self, now: Thumbnail) -> None:
        with self._lock:
            if now.time_ns >= self._from_ns:
                self._compare(self._baseline, now)

    def _compare(self, baseline: Thumbnail | None, now: Thumbnail) -> None:
        if baseline is None or now.time_ns - baseline.time_ns > self._settle_ns:
            self._baseline = now
            return
        shows_more = np.count_nonzero(now.usable) > 1.2 * np.count_nonzero(baseline.usable)
        if not comparable(baseline, now):
            # A change of light can clip the whole frame until the exposure has followed it.
            self._baseline = now if shows_more else baseline
            return
        ratio = light_ratio(baseline, now)
        if ratio is not None and not 1 / _CHANGE < ratio < _CHANGE:
            self._change = LightChange(ratio, now.time_ns)
            self._baseline = now
        elif shows_more or (ratio is None and now.usable.mean() > baseline.usable.mean() / 2):
            self._baseline = now
