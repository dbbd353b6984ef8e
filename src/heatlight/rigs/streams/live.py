"""The newest pair of frames, for aiming and calibrating. Watching takes no part in a shot."""

import time
from dataclasses import dataclass
from itertools import product

from heatlight.errors import CameraLostError, CameraTimeoutError
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns
from heatlight.rigs.streams.pairing import FramePair, reachable_skew_s
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream

_OLDEST_NS = 1_000_000_000
_LOOK_EVERY_S = 0.005
_FIRST_EXPOSURE_WAIT_S = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class LivePair:
    visible: Frame
    thermal: Frame
    skew_s: float
    visible_camera: CameraInfo
    thermal_camera: CameraInfo


class LiveView:
    def __init__(self, visible: VisibleStream, thermal: ThermalStream) -> None:
        self._visible, self._thermal = visible, thermal
        self._shown_ns = (0, 0)

    def newest(self, after_ns: tuple[int, int] = (0, 0)) -> FramePair | None:
        """The newest pair in step whose visible and thermal frames are after these times."""
        oldest_ns = host_now_ns() - _OLDEST_NS
        visible, thermal = (
            [frame for frame in stream.recent if frame.host_time_ns > max(shown_ns, oldest_ns)]
            for stream, shown_ns in zip((self._visible, self._thermal), after_ns, strict=True)
        )
        tolerance_s = reachable_skew_s(self._visible, self._thermal)
        pairs = (FramePair(*frames) for frames in product(visible, thermal))
        return max(
            (pair for pair in pairs if abs(pair.skew_s) <= tolerance_s),
            key=lambda pair: (min(frame.host_time_ns for frame in pair), -abs(pair.skew_s)),
            default=None,
        )

    def next_pair(self, timeout_s: float) -> LivePair:
        start_s, (visible_ns, thermal_ns) = time.monotonic(), self._shown_ns
        while True:
            waited_s = time.monotonic() - start_s
            exposed_ns = self._visible.well_exposed_ns
            settling = not visible_ns and waited_s < min(timeout_s / 2, _FIRST_EXPOSURE_WAIT_S)
            if (exposed_ns is not None or not settling) and (
                pair := self.newest((max(visible_ns, (exposed_ns or 0) - 1), thermal_ns))
            ):
                self._shown_ns = (pair.visible.host_time_ns, pair.thermal.host_time_ns)
                return LivePair(*pair, pair.skew_s, self._visible.info, self._thermal.info)
            late = waited_s > timeout_s
            for stream in (self._thermal, self._visible):
                if (problem := stream.problem) and (late or stream.state == "lost"):
                    raise CameraLostError(problem)
            if late:
                raise CameraTimeoutError(
                    f"The {self._slowest()} camera sent no new frame in step within "
                    f"{timeout_s:g} s. Wait if its shutter is running; else check its cable."
                )
            time.sleep(_LOOK_EVERY_S)

    def _slowest(self) -> str:
        streams = (self._thermal, self._visible)
        return min(streams, key=lambda s: [frame.host_time_ns for frame in s.recent[-1:]]).band
