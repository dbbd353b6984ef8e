"""Averaging frames as they arrive, so that only their sum is held."""

import numpy as np

from heatlight.model.arrays import Pixels
from heatlight.model.frame import Frame
from heatlight.model.shot import Take


class Average:
    def __init__(self, first: Frame) -> None:
        self._sum: Pixels = first.pixels_dn
        self._exposure_s = first.exposure_s
        self.host_times_ns = [first.host_time_ns]
        self._device_times_ns = [first.device_time_ns]

    def add(self, frame: Frame) -> None:
        if len(self.host_times_ns) == 1:
            self._sum = self._sum.astype(np.float64)
        self._sum += frame.pixels_dn
        self.host_times_ns.append(frame.host_time_ns)
        self._device_times_ns.append(frame.device_time_ns)

    def take(self) -> Take:
        """The mean as float32. A single frame keeps its own type."""
        count = len(self.host_times_ns)
        device_times_ns = tuple(time for time in self._device_times_ns if time is not None)
        return Take(
            self._sum if count == 1 else (self._sum / count).astype(np.float32),
            self._exposure_s,
            tuple(self.host_times_ns),
            device_times_ns if len(device_times_ns) == count else (),
        )
