"""GigE Vision with no vendor SDK, through viva-genicam."""

import math
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from heatlight.capture.backends import Dropped, Feature, RawFrame, Transport
from heatlight.capture.camera import FoundCamera
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import Setting

_DISCOVERY_MS = 500
_SERIAL_REGISTER = (0xD8, 16)  # address and length, in GigE Vision's bootstrap registers


class GigeTransport(Transport):
    module, how_to_install = "viva_genicam", "Run `pip install viva-genicam`."
    error_names = ("GenicamError",)
    timeout = "timeout"
    packings = ("p", "Packed")

    def _list(self) -> list[FoundCamera]:
        answers = self._sdk.discover(_DISCOVERY_MS, all=True)  # on every network adapter
        cameras = []
        for device in {device.ip: device for device in answers}.values():
            serial, features = self._optional(partial(self._identify, device)) or ("", ())
            vendor, model = device.manufacturer or "", device.model or ""
            cameras.append(self._listed(vendor, model, serial, device, features))
        return cameras

    def _identify(self, device: Any) -> tuple[str, set[str]]:
        with self._sdk.connect_gige(device, monitor=True) as camera:
            features = set(camera.nodes())
            stored = camera.read_register(*_SERIAL_REGISTER).partition(b"\0")[0]
            serial = stored.decode(errors="replace")
            if not serial and "DeviceSerialNumber" in features:
                serial = camera.get("DeviceSerialNumber")
        return serial or device.mac, features

    def _open(self, handle: Any) -> None:
        # A camera that gave its serial number, but ignores a claim of control, is also in use.
        self.refusal = "ACCESS_DENIED" + ("|claim control" if self.found.serial else "")
        self._camera = self._sdk.connect_gige(handle)
        self.held.callback(self._camera.close)
        self._features, self._streaming = set(self._camera.nodes()), ExitStack()

    def _responds(self) -> bool:
        self._camera.read_register(0)
        return bool(self._camera.control_state == "Held")

    def feature_names(self) -> list[str]:
        return [name for names in self._camera.categories().values() for name in names]

    def describe(self, feature: str) -> Feature:
        if feature not in self._features:
            return Feature()
        self._camera.invalidate(feature)
        state = self._camera.feature_state(feature)
        if not (state.is_implemented and state.is_available):
            return Feature()
        bounds = state.range
        return Feature(
            value=state.value,
            writable=state.access in ("RW", "WO"),
            entries=tuple(state.enum_entries or ()),
            limits=(bounds.min, bounds.max) if bounds else None,
            step=int(bounds.inc or 1) if bounds else 1,
        )

    def write(self, feature: str, value: Setting) -> None:
        self._camera.set(feature, str(value))

    def execute(self, command: str) -> None:
        self._camera.execute(command, wait=False)  # not every camera reports completion

    def start(self) -> None:
        self._stream = self._streaming.enter_context(self._camera.stream(deliver_incomplete=True))

    def stop(self) -> None:
        self._streaming.close()

    def _receive(self, timeout_s: float) -> RawFrame | Dropped:
        frame = self._stream.next_frame(math.ceil(timeout_s * 1000))
        if frame is None:
            self.check_answers(gone=True)
        if not frame.is_complete:
            return Dropped("incomplete")
        exposure_us = self._camera.chunk_features(frame).get("ChunkExposureTime")
        return RawFrame(
            samples=_samples(frame),
            size_px=(frame.width, frame.height),
            counter=frame.block_id,
            ticks=frame.ts_dev or 0,
            exposure_us=float(exposure_us) or None if isinstance(exposure_us, str) else None,
        )


def _samples(frame: Any) -> Pixels:
    if frame.pixel_format.startswith(("Mono", "Bayer")):
        return frame.to_numpy()
    # `to_numpy` reorders some colour formats and not others.
    bytes_per_pixel = (frame.pixel_format_code >> 16 & 0xFF) // 8
    count = frame.height * (frame.width * bytes_per_pixel + frame.padding_x)
    return np.frombuffer(frame.payload(), np.uint8, count)
