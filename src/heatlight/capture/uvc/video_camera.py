"""What all USB video families share: a stream of frames, a description, and a tidy close."""

from contextlib import ExitStack
from typing import Any

from heatlight.capture.uvc.devices import VideoDevice
from heatlight.capture.uvc.frames import Decoder, FrameSource
from heatlight.capture.uvc.video import VideoStream
from heatlight.capture.uvc.video_mode import VideoMode
from heatlight.model.camera_info import CameraInfo, Setting
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band, Frame


class VideoCamera:
    """A `Camera` whose subclass supplies `_open`."""

    band: Band
    name: str  # for messages
    latency_ms: float | None = None  # unless the rig file says; None is one frame period

    def __init__(self, device: VideoDevice, spec: CameraSpec) -> None:
        self._device, self._spec = device, spec
        with ExitStack() as self._opened:
            self.info = self._open()
            self._opened = self._opened.pop_all()

    def grab(self, *, timeout_s: float) -> Frame:
        return self._frames.grab(timeout_s)

    def close(self) -> None:
        self._opened.close()

    def _open(self) -> CameraInfo:
        """Call `_start`, and return `_describe`. Put anything else to close on `_opened`."""
        raise NotImplementedError

    def _start(self, mode: VideoMode, decode: Decoder) -> None:
        stream = VideoStream(self.name, self._device, mode)
        self._opened.callback(stream.close)
        latency_ms = self.latency_ms if self._spec.latency_ms is None else self._spec.latency_ms
        # A colour camera's dark or clipped view can give two equal frames.
        is_thermal = self.band == "thermal"
        self._frames = FrameSource(stream, decode, latency_ms=latency_ms, drop_repeats=is_thermal)

    def _describe(self, settings: dict[str, Setting], **description: Any) -> CameraInfo:
        return CameraInfo(
            band=self.band,
            backend="uvc",
            size_px=self._frames.size_px,
            frame_rate_hz=self._frames.frame_rate_hz,
            settings=settings | {"latency_ms": self._frames.latency_ms},
            **description,
        )
