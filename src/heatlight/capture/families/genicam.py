"""What all GenICam families share: a known starting state, a stream, and a tidy close."""

import atexit
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from heatlight.capture.families.features import Features
from heatlight.capture.families.pixel_format import PixelFormat, parse_format
from heatlight.capture.families.stream import Stream
from heatlight.capture.transports.transport import Transport
from heatlight.errors import CameraError
from heatlight.model.arrays import size_of
from heatlight.model.camera_info import CameraInfo, Setting
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band, Frame

_FIRST_FRAME_S = 5.0
_FRAMES_TO_JUDGE_CLOCK = 10
_PACKET_BYTES = 1400  # fits any Ethernet link; an Ax5 starts at 576
_ALWAYS_RECORDED = ("DeviceFirmwareVersion", "DeviceVersion", "PixelFormat", "Width", "Height")


class GenicamCamera:
    """Owns its transport from construction. A subclass supplies `_configure`."""

    band: Band
    info: CameraInfo

    def __init__(self, transport: Transport, spec: CameraSpec) -> None:
        self._transport, self._spec = transport, spec
        self._features = Features(transport)
        self._lock = threading.RLock()
        self._closed = False
        atexit.register(self.close)  # an SDK that outlives its cameras aborts the process
        try:
            self._run_free()
            self._configure()
        except BaseException:
            self.close()
            raise

    def grab(self, *, timeout_s: float) -> Frame:
        with self._in_use():
            return self._stream.next_frame(timeout_s)

    def read_features(self) -> dict[str, Setting]:
        with self._in_use():
            return self._features.read_all(self._transport.feature_names())

    def close(self) -> None:
        was_closed, self._closed = self._closed, True
        with self._lock, ExitStack() as steps:
            if was_closed:
                return
            atexit.unregister(self.close)
            steps.callback(self._transport.close)
            with suppress(CameraError):  # a lost camera has nothing to restore
                self._transport.stop()
                with suppress(CameraError):
                    self._unlock_settings()
                self._features.restore()

    def _configure(self) -> None:
        """Set the camera up, then call `_start`."""
        raise NotImplementedError

    def _unlock_settings(self) -> None:
        """Leave any mode in which the settings found could not be written back."""

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        # Checked before the lock too, so that a busy thread cannot keep `close` waiting.
        if not self._closed:
            with self._lock:
                if not self._closed:
                    yield
                    return
        raise CameraError(f"The {self._transport.name} is closed. Open it again to use it.")

    def _run_free(self) -> None:
        """Undo whatever would keep the stream from starting: cameras remember the last program."""
        features = self._features
        features.insist("AcquisitionMode", "Continuous")
        for trigger in features.entries("TriggerSelector"):
            if features.offer("TriggerSelector", trigger):
                features.insist("TriggerMode", "Off")
        features.insist("TriggerMode", "Off")
        features.approach("GevSCPSPacketSize", _PACKET_BYTES)

    def _formats(self) -> list[PixelFormat]:
        names = self._features.entries("PixelFormat")
        return [f for name in names if (f := parse_format(name, self._transport.packings))]

    def _apply_rig_file(self) -> PixelFormat:
        """The user's own settings come last, so they win. Returns the format then in force."""
        if self._spec.pixel_format:
            self._features.set("PixelFormat", self._spec.pixel_format)
        for name, value in self._spec.nodes.items():
            self._features.set(name, value)
        name = str(self._features.get("PixelFormat"))
        pixel_format = parse_format(name, self._transport.packings)
        if pixel_format is None:
            usable = ", ".join(f.name for f in self._formats()) or "none"
            raise self._features.error(f"is set to {name}, which cannot be read (usable: {usable})")
        return pixel_format

    def _start(self, stream: Stream, recorded: Iterable[str], **description: Any) -> None:
        """Prove that frames come, and describe the camera."""
        self._stream = stream
        settings = self._features.record([*_ALWAYS_RECORDED, *recorded])
        rate_hz = description["frame_rate_hz"]
        stream.timer.period_s = 1 / rate_hz if rate_hz else 0.0
        stream.start()
        for _ in range(_FRAMES_TO_JUDGE_CLOCK):
            stream.drain()  # only a frame that was waited for shows how the clock runs
            first = stream.next_frame(_FIRST_FRAME_S)
            if first.device_time_ns is None or stream.timer.source != "arrival":
                break
        identity = self._transport.identity
        self.info = CameraInfo(
            band=self.band,
            backend=self._spec.backend,
            size_px=size_of(first.pixels_dn),
            vendor=str(self._features.get("DeviceVendorName") or identity.vendor),
            model=str(self._features.get("DeviceModelName") or identity.model),
            serial=identity.serial,
            settings=settings
            | {"host_clock_from": stream.timer.source, "latency_ms": stream.latency_ms},
            **description,
        )
