"""USB video cameras, whose rate must be measured: webcams, and FLIR's cores with telemetry."""

import platform
from abc import abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from heatlight.capture.backends import Dropped, RawFrame
from heatlight.capture.clock import COUNTER_PERIOD, unwrapped
from heatlight.capture.families.driver import Driver
from heatlight.capture.transports.uvc import RAW_FORMAT, UvcTransport
from heatlight.errors import CameraError
from heatlight.model.arrays import Pixels, Size
from heatlight.model.camera_info import CameraInfo, LinearRadiometry
from heatlight.model.frame import ShutterState

# How FLIR's cores number the states of their flat-field correction (FFC).
FFC_STATES: tuple[ShutterState, ...] = ("never", "imminent", "running", "complete")
_FRAMES_TO_LEARN_RATE = 7
_SENSOR_RANGE_K = (213.0, 393.0)  # outside this, the rows are not telemetry
_SCENE_RANGE_K = (200.0, 450.0)

# Words 48 and 49 of the third 80-word telemetry line: TLinear is on, and its resolution.
_KELVIN_PER_COUNT_BY_TLINEAR_WORDS = {(1, 0): 0.1, (1, 1): 0.01}


class Telemetry(NamedTuple):
    frame_counter: int
    uptime_ms: int
    sensor_temperature_k: float


class VideoCamera(Driver):
    """Its latency is one frame period, unless its family or the rig file says."""

    first_frame_s = 15.0
    _transport: UvcTransport

    def _start_video(
        self, sizes_px: tuple[Size, ...], fourcc: str | None, rate_hz: float | None, **facts: Any
    ) -> CameraInfo:
        """`_start` in the first of these sizes that it has, and time its first frames."""
        video = self._transport
        video.sizes_px = (self._spec.size_px,) if self._spec.size_px else sizes_px
        video.fourcc, video.rate_hz = fourcc, self._spec.frame_rate_hz or rate_hz
        for name, value in self._spec.nodes.items():
            self._features.set(name, value)
        info = self._start((), **facts)
        frames = [self.grab(timeout_s=self.first_frame_s) for _ in range(_FRAMES_TO_LEARN_RATE)]
        intervals_ms = np.diff([each.device_time_ns or each.host_time_ns for each in frames]) / 1e6
        without_gaps_ms = intervals_ms[intervals_ms <= 1.5 * np.median(intervals_ms)]
        period_ms = max(float(without_gaps_ms.mean()), 1.0)
        if self._spec.latency_ms is None:
            self.latency_ms = self.latency_ms or period_ms
        settings = info.settings | {"latency_ms": self.latency_ms}
        return replace(info, frame_rate_hz=round(1e3 / period_ms, 1), settings=settings)


class ThermalVideoCamera(VideoCamera):
    """16-bit video with a few rows of telemetry."""

    band = "thermal"
    sizes_px: tuple[Size, ...]  # with those rows, in order of preference
    rate_hz: float | None = None  # to ask for, unless the rig file says
    _kelvin_per_count: float | None = None  # as far as the camera says
    _last_count: int | None = None
    _counts_per_frame = COUNTER_PERIOD
    _frames_sent = _uptime_ms = 0

    @abstractmethod
    def _split(self, pixels: Pixels) -> tuple[Pixels, Telemetry | None]:
        """A picture's counts as the image and its telemetry."""

    def _configure(self) -> CameraInfo:
        if self._spec.pixel_format not in (None, RAW_FORMAT.strip(), RAW_FORMAT):
            raise self._features.error("is always read as Y16, so it takes no other `pixel_format`")
        if self._spec.size_px not in (None, *self.sizes_px):
            sizes = ", ".join(str(list(size_px)) for size_px in self.sizes_px)
            raise self._features.error(f"has no such `size_px`: it takes {sizes}")
        info = self._start_video(self.sizes_px, RAW_FORMAT, self.rate_hz, white_level_dn=65535)
        sample_dn = self.grab(timeout_s=self.first_frame_s).pixels_dn
        if sample_dn.max() <= 255:  # raw counts lie in the thousands
            raise CameraError(
                f"The {self._transport.name} sent 8-bit auto-contrast values inside its 16-bit "
                "video. Another program left AGC on: unplug the camera to reset it.",
                code="agc",
            )
        # No scale is confirmed on hardware, so one is used only if it gives plausible temperatures.
        scale = self._kelvin_per_count or 0
        is_likely = _SCENE_RANGE_K[0] <= np.median(sample_dn) * scale <= _SCENE_RANGE_K[1]
        return replace(info, radiometry=LinearRadiometry(scale) if is_likely else None)

    def _decode(self, raw: RawFrame) -> RawFrame | Dropped:
        pixels = raw.samples[..., 0] if raw.samples.shape[2:] == (1,) else raw.samples
        if pixels.dtype != np.uint16 or pixels.ndim != 2:  # OpenCV converts silently
            advice = "Close other programs that use it, unplug it, and try again."
            if platform.system() == "Darwin":
                advice = "macOS cannot deliver its 16-bit video, so use Linux or Windows."
            raise CameraError(
                f"The {self._transport.name} sent its 8-bit auto-contrast picture in place of "
                f"16-bit counts. {advice}",
                code="8_bit",
            )
        if raw.size_px not in self.sizes_px:
            fault = f"sent frames of {list(raw.size_px)}, a size that its family does not have"
            raise self._features.error(fault, code="wrong_size")
        image, telemetry = self._split(pixels)
        if telemetry is None:
            return raw._replace(samples=image.copy())
        if not _SENSOR_RANGE_K[0] < telemetry.sensor_temperature_k < _SENSOR_RANGE_K[1]:
            return Dropped("garbled")
        self._sensor_temperature_k = telemetry.sensor_temperature_k
        last_count, self._last_count = self._last_count, telemetry.frame_counter
        if last_count == telemetry.frame_counter:
            return Dropped("frozen")
        if last_count is not None:
            # Slow cameras count their sensor's frames, of which they send every second or third.
            step = (telemetry.frame_counter - last_count) % COUNTER_PERIOD
            self._counts_per_frame = min(self._counts_per_frame, step)
            self._frames_sent += round(step / self._counts_per_frame)
        self._uptime_ms = unwrapped(telemetry.uptime_ms, self._uptime_ms)
        ticks = self._uptime_ms * 1_000_000
        return raw._replace(samples=image.copy(), counter=self._frames_sent, ticks=ticks)


class Lepton(ThermalVideoCamera):
    """On a PureThermal board. Each frame says what its shutter is doing.

    That runs by itself: commanding it takes UVC extension units, which OpenCV cannot reach.
    """

    sizes_px = ((160, 122), (160, 120), (80, 63), (80, 60))

    def _configure(self) -> CameraInfo:
        info = super()._configure()
        settings = info.settings | {"Telemetry": "on" if self._sensor_temperature_k else "off"}
        return replace(info, vendor="FLIR", model=f"Lepton on {info.model}", settings=settings)

    def _split(self, pixels: Pixels) -> tuple[Pixels, Telemetry | None]:
        image_rows = pixels.shape[1] * 3 // 4
        words = pixels[image_rows:].ravel().tolist()  # the low word comes first
        if not words:
            return pixels, None
        self._shutter = FFC_STATES[words[3] >> 4 & 0b11]
        self._kelvin_per_count = _KELVIN_PER_COUNT_BY_TLINEAR_WORDS.get((words[208], words[209]))
        return pixels[:image_rows], Telemetry(
            frame_counter=words[21] << 16 | words[20],
            uptime_ms=words[2] << 16 | words[1],
            sensor_temperature_k=words[24] / 100,
        )


class Webcam(VideoCamera):
    """It sets its own exposure and tone curve, so it is marked as not linear."""

    band = "visible"

    def _configure(self) -> CameraInfo:
        size_px, fourcc = self._spec.size_px, self._spec.pixel_format
        if fourcc is not None and not (len(fourcc) == 4 and fourcc.isascii()):
            raise self._features.error('takes a `pixel_format` of four letters, such as "MJPG"')
        info = self._start_video((), fourcc, None, white_level_dn=255, linear=False)
        if size_px not in (None, info.size_px):
            fault = f"has no such `size_px`, and gave {list(info.size_px)}"
            raise self._features.error(fault, code="wrong_size")
        return info

    def _decode(self, raw: RawFrame) -> RawFrame:
        order = cv2.COLOR_BGR2RGB if raw.samples.ndim == 3 else cv2.COLOR_GRAY2RGB
        return raw._replace(samples=cv2.cvtColor(raw.samples, order).astype(np.uint16))
