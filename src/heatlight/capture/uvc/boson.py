"""The FLIR Boson: USB video with telemetry on top, and a serial port for its shutter."""

from dataclasses import replace

from heatlight.capture.uvc.boson_control import BosonControl
from heatlight.capture.uvc.boson_link import BosonLink, find_control_port
from heatlight.capture.uvc.frames import Decoded, Telemetry
from heatlight.capture.uvc.thermal_video import (
    SENSOR_RANGE_K,
    full_depth,
    reads_as_temperature,
    refuse_auto_contrast,
    thermal_mode,
)
from heatlight.capture.uvc.video_camera import VideoCamera
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, ShutterState
from heatlight.model.radiometry import LinearRadiometry

_NAME = "thermal camera (Boson)"
_SIZES_PX = ((640, 514), (640, 512), (320, 258), (320, 256))
_TELEMETRY_ROWS = 2
_FULL_RATE_HZ = 60.0  # a slower unit takes its nearest
_KELVIN_PER_COUNT = 0.01


class Boson(VideoCamera):
    band, name = "thermal", _NAME
    latency_ms = 18.0  # FLIR's figure for the Boson inside its ADK
    _shutter: ShutterState

    def grab(self, *, timeout_s: float) -> Frame:
        return replace(self._frames.grab(timeout_s), shutter=self._shutter)

    def run_shutter(self) -> None:
        self._control.run_shutter()
        self._shutter = "complete"
        self._frames.drop_earlier_frames()

    def _open(self) -> CameraInfo:
        spec = self._spec
        mode = thermal_mode(_NAME, spec, _SIZES_PX, _FULL_RATE_HZ)
        self._control = BosonControl(BosonLink(spec.serial_port or find_control_port(self._device)))
        self._opened.callback(self._control.close)
        self._control.configure(spec.nodes)
        self._start(mode, _decode)
        sample_dn = self._frames.sample.pixels_dn
        refuse_auto_contrast(_NAME, sample_dn)
        # The first frames were live, so any correction that was under way is over.
        state = self._control.shutter_state()
        self._shutter = state if state in ("never", "unknown") else "complete"
        is_kelvin = self._control.sends_centikelvin and reads_as_temperature(
            sample_dn, _KELVIN_PER_COUNT
        )
        return self._describe(
            self._control.settings,
            white_level_dn=65535,
            vendor="FLIR",
            model=f"Boson {self._control.part_number()}".strip(),
            serial=self._control.serial_number(),
            radiometry=LinearRadiometry(_KELVIN_PER_COUNT) if is_kelvin else None,
        )


def _decode(picture: Pixels) -> Decoded | None:
    pixels = full_depth(_NAME, picture, _SIZES_PX)
    if pixels.shape[0] % 256 != _TELEMETRY_ROWS:
        return pixels, None
    words = pixels[0].tolist()  # the high word comes first
    telemetry = Telemetry(
        frame_counter=words[42] << 16 | words[43],
        uptime_ms=words[140] << 16 | words[141],
        sensor_temperature_k=words[47] / 10,
    )
    if not SENSOR_RANGE_K[0] < telemetry.sensor_temperature_k < SENSOR_RANGE_K[1]:
        return None
    return pixels[_TELEMETRY_ROWS:], telemetry
