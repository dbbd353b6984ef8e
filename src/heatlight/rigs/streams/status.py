"""How a rig is doing at this moment."""

from dataclasses import dataclass

from heatlight.model.frame import ShutterState, host_now_ns
from heatlight.rigs.streams.live import LiveView
from heatlight.rigs.streams.stream import CameraState, CameraStream
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream


@dataclass(frozen=True, slots=True, kw_only=True)
class CameraStatus:
    state: CameraState
    problem: str | None  # why it is not live, and what to do
    frame_rate_hz: float  # as measured; 0 while no frames arrive
    lost_frames: int
    reconnections: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RigStatus:
    visible: CameraStatus
    thermal: CameraStatus
    busy: bool  # with a shot, a burst or a reference
    skew_s: float | None  # of the newest pair
    exposure_s: float | None
    shutter: ShutterState
    seconds_since_shutter: float | None
    sensor_temperature_k: float | None
    drift_k_per_min: float | None  # None: steady, or unknown
    light_unsettled: bool  # the light has just changed

    @property
    def warming_up(self) -> bool:
        return self.drift_k_per_min is not None


def rig_status(
    visible: VisibleStream, thermal: ThermalStream, live: LiveView, *, busy: bool
) -> RigStatus:
    pair = live.newest()
    return RigStatus(
        visible=_camera_status(visible),
        thermal=_camera_status(thermal),
        busy=busy,
        skew_s=pair.skew_s if pair else None,
        exposure_s=visible.exposure_s,
        shutter=thermal.shutter,
        seconds_since_shutter=thermal.seconds_since_shutter,
        sensor_temperature_k=thermal.sensor_temperature_k,
        drift_k_per_min=thermal.drift_k_per_min,
        light_unsettled=visible.light.unsettled_change() is not None,
    )


def _camera_status(stream: CameraStream) -> CameraStatus:
    times_s = [frame.host_time_ns / 1e9 for frame in stream.recent]
    flowing = len(times_s) > 1 and host_now_ns() / 1e9 - times_s[-1] < 1 + 2 * stream.period_s
    return CameraStatus(
        state=stream.state,
        problem=stream.problem,
        frame_rate_hz=(len(times_s) - 1) / (times_s[-1] - times_s[0]) if flowing else 0.0,
        lost_frames=stream.lost_frames,
        reconnections=stream.reconnections,
    )
