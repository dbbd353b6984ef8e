"""The FLIR Boson: USB video with telemetry on top, and a serial port for settings and shutter."""

import binascii
import errno
import re
import struct
import time
from contextlib import closing, suppress
from dataclasses import replace
from enum import IntEnum

import serial
from serial.tools import list_ports

from heatlight import errors
from heatlight.capture.backends import Feature
from heatlight.capture.camera import families_of
from heatlight.capture.families.features import Features
from heatlight.capture.families.video import FFC_STATES, Telemetry, ThermalVideoCamera
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import CameraInfo, Setting
from heatlight.model.frame import ShutterState

REPLY_TIMEOUT_S = 1.5
_ATTEMPTS = 3
_BAUD = 921_600
_HEADER = struct.Struct(">BIII")  # channel, sequence, function, status
_REQUEST_STATUS = 0xFFFFFFFF
_CRC_START = 0x1D0F
_ESCAPE_OFFSET = 0x0D
_FRAME = re.compile(rb"\x8e([^\x8e\xae]*)\xae")
_STATUS_MEANINGS = {
    0x161: "unknown function",
    0x162: "bad payload",
    0x17D: "too few bytes",
    0x17E: "too many bytes",
    0x203: "out of range",
}
_TELEMETRY_ROWS = 2
SETTLE_AFTER_FFC_S = 1.0
FFC_TIMEOUT_S = 10.0
_FFC_POLL_S = 0.05

# These and `Function` are all that we send. Nothing goes to flash, so unplugging resets it.
# Each setting's function number, and its values in the camera's order. That number + 1 reads it.
FEATURES = {
    "FFCMode": (0x00050012, ("manual", "auto", "external")),
    "GainMode": (0x00050014, ("high", "low", "auto")),
    "ExternalSync": (0x00050098, ("off", "master", "slave")),
    "Telemetry": (0x00040001, ("off", "on")),
    "TelemetryLocation": (0x00040003, ("top", "bottom")),
    "TLinear": (0x003E0001, ("off", "on")),
    "USBVideoMode": (0x000E000D, ("16-bit", "14-bit", "tlinear")),
}
# What a rig file's `nodes` may set. Automatic gain would change the scale within a shot, and a
# slave with no master sends no frames.
_USER_CHOICES = {"GainMode": ("high", "low"), "ExternalSync": ("off", "master")}
_TABLE_TYPES = {"low": 0, "high": 1}  # the reverse of the gain modes' numbers


class Function(IntEnum):
    GET_SERIAL_NUMBER = 0x00050002
    GET_PART_NUMBER = 0x00050004
    RUN_FFC = 0x00050007
    CHECK_FOR_TABLE_SWITCH = 0x00050050
    GET_FFC_STATUS = 0x00050054
    REFRESH_TLINEAR_TABLE = 0x003E0007
    GET_RADIOMETRIC = 0x0042007D


class RefusedError(errors.CameraError):
    """The Boson answered with an error status. Older firmware lacks some functions."""


class BosonLink:
    def __init__(self, port: str) -> None:
        self._name = f"Boson's control port {port}"
        self._sequence = 0
        self._received = b""
        self._written: dict[str, Setting] = {}
        try:
            self._port = serial.Serial(
                port, _BAUD, timeout=0.05, write_timeout=REPLY_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise self._explain_opening(error) from error

    def call(self, function: int, *values: int) -> bytes:
        """Send 4-byte values, and return the reply's data. Every function is safe to repeat."""
        for _ in range(_ATTEMPTS):
            self._sequence = (self._sequence + 1) % 2**32
            data = struct.pack(f">{len(values)}I", *values)
            try:
                self._port.write(encode_request(self._sequence, function, data))
                reply = self._await_reply(function)
            except OSError as error:  # pyserial's own errors are among these
                raise errors.CameraLostError(
                    f"The {self._name} was disconnected. Check the thermal camera's cable."
                ) from error
            if reply is None:
                continue
            status, data = reply
            if status != 0:
                raise RefusedError(
                    f"The Boson refused function {function:#x} with status {status:#x} "
                    f"({_STATUS_MEANINGS.get(status, 'undocumented')}). Unplug it and try again."
                )
            return data
        raise errors.CameraTimeoutError(
            f"The {self._name} did not answer function {function:#x}. "
            "Check that the port is the Boson's, then unplug the camera and try again."
        )

    def read_number(self, function: int) -> int:
        """The reply of a function that takes nothing, as an unsigned integer."""
        return int.from_bytes(self.call(function), "big")

    def describe(self, name: str) -> Feature:
        """Where the firmware cannot read a setting back, give the value last written."""
        if name not in FEATURES:
            return Feature()
        setter, values = FEATURES[name]
        with suppress(RefusedError, IndexError):
            return Feature(values[self.read_number(setter + 1)], True, values)
        return Feature(self._written.get(name, "unknown"), True, values)

    def write(self, name: str, value: str) -> None:
        setter, values = FEATURES[name]
        self.call(setter, values.index(value))
        self._written[name] = value

    def close(self) -> None:
        self._port.close()

    def _await_reply(self, function: int) -> tuple[int, bytes] | None:
        """Skip noise, frames with a bad CRC, and late replies to earlier requests."""
        until_s = time.monotonic() + REPLY_TIMEOUT_S
        while time.monotonic() < until_s:
            self._received += self._port.read(max(self._port.in_waiting, 1))
            while frame := _FRAME.search(self._received):
                self._received = self._received[frame.end() :]
                if (body := checked_body(frame[1])) is None:
                    continue
                _, sequence, answered, status = _HEADER.unpack_from(body)
                if (sequence, answered) == (self._sequence, function) and status != _REQUEST_STATUS:
                    return status, body[_HEADER.size :]
        return None

    def _explain_opening(self, error: Exception) -> errors.CameraError:
        code = getattr(error, "errno", None)
        # On Windows pyserial gives no code, and a port in use is "access denied".
        if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
            return errors.CameraBusyError(
                f"Another program holds the {self._name}. Close FLIR's Boson app or any other "
                "heatlight; on Linux, ModemManager also holds a new port for a few seconds."
            )
        if code in (errno.EACCES, errno.EPERM):
            return errors.CameraPermissionError(
                f"You may not open the {self._name}. "
                "Run `sudo usermod -aG dialout $USER`, then log out and in again."
            )
        return errors.CameraNotFoundError(
            f"Cannot open the {self._name}: {error}. Check `serial_port` in the rig file."
        )


def encode_request(sequence: int, function: int, data: bytes) -> bytes:
    """A whole frame for the wire: header, `data` and CRC, escaped and delimited."""
    body = _HEADER.pack(0, sequence, function, _REQUEST_STATUS) + data
    body += binascii.crc_hqx(body, _CRC_START).to_bytes(2, "big")
    escaped = re.sub(rb"[\x8e\x9e\xae]", lambda m: bytes([0x9E, m[0][0] - _ESCAPE_OFFSET]), body)
    return b"\x8e" + escaped + b"\xae"


def checked_body(escaped: bytes) -> bytes | None:
    """A frame's header and data, or None if it is damaged."""
    body = re.sub(rb"\x9e([\x81\x91\xa1])", lambda m: bytes([m[1][0] + _ESCAPE_OFFSET]), escaped)
    is_whole = len(body) >= _HEADER.size + 2 and binascii.crc_hqx(body, _CRC_START) == 0
    return body[:-2] if is_whole else None


def find_control_port(usb_port: str) -> str:
    """The serial port of the Boson at this place on the bus, and never another's."""
    ports = [
        str(port.device)
        for port in list_ports.comports()
        if (port.vid, port.pid) == families_of("thermal", "uvc")["boson"].usb_id
        and not (usb_port and port.location and port.location.partition(":")[0] != usb_port)
    ]
    if len(ports) != 1:
        raise errors.CameraNotFoundError(
            "The Boson's video is connected, but the serial port that controls its shutter is "
            f"not known (Bosons' ports: {', '.join(ports) or 'none'}). "
            "Unplug it and try again, or name the port as `serial_port` in the rig file."
        )
    return ports[0]


class Boson(ThermalVideoCamera):
    sizes_px = ((640, 514), (640, 512), (320, 258), (320, 256))
    rate_hz = 60.0  # a slower unit takes its nearest
    latency_ms = 18.0  # FLIR's figure for the Boson inside its ADK

    def run_shutter(self) -> None:
        """Return once the flat-field correction is over, and the picture has settled."""
        # With a manual shutter, it switches to its temperature's gain table only on command.
        with suppress(RefusedError):
            self._link.call(Function.CHECK_FOR_TABLE_SWITCH)
        self._link.call(Function.RUN_FFC)
        self._await_shutter()
        time.sleep(SETTLE_AFTER_FFC_S)
        # The first "complete" may have been left over from the correction before.
        if self._await_shutter():
            time.sleep(SETTLE_AFTER_FFC_S)
        self._drain()
        self._shutter = "complete"

    def _configure(self) -> CameraInfo:
        video = self._transport
        port = self._spec.serial_port or find_control_port(video.found.handle.usb_port)
        self._link = link = video.held.enter_context(closing(BosonLink(port)))
        self._features = Features(video, link)
        self._select_signal()
        info = super()._configure()
        # The first frames were live, so any correction that was under way is over.
        state = self._shutter_state()
        self._shutter = state if state in ("never", "unknown") else "complete"
        part = link.call(Function.GET_PART_NUMBER).decode("ascii", "replace").strip("\0 ")
        serial_number = str(link.read_number(Function.GET_SERIAL_NUMBER))
        return replace(info, vendor="FLIR", model=f"Boson {part}".strip(), serial=serial_number)

    def _select_signal(self) -> None:
        """Set manual shutter, gain, telemetry and temperatures."""
        features, nodes = self._features, self._spec.nodes
        for name, value in nodes.items():
            if value not in _USER_CHOICES.get(name, ()):
                known = "; ".join(f"{key} = {' or '.join(v)}" for key, v in _USER_CHOICES.items())
                raise features.error(f"takes only these `nodes`: {known}", "bad_value", name)
        features.set("FFCMode", "manual")
        features.set("GainMode", gain := str(nodes.get("GainMode", "high")))
        if features.get("ExternalSync") == "slave":
            features.set("ExternalSync", "off")
        with suppress(RefusedError):  # early firmware has no telemetry, and sends none
            features.set("Telemetry", "on")
            features.set("TelemetryLocation", "top")
        with suppress(RefusedError):
            if self._link.read_number(Function.GET_RADIOMETRIC):
                features.set("TLinear", "on")
                features.set("USBVideoMode", "tlinear")
                self._link.call(Function.REFRESH_TLINEAR_TABLE, _TABLE_TYPES[gain])
                self._kelvin_per_count = 0.01 if gain == "high" else None  # low gain's is not known

    def _split(self, pixels: Pixels) -> tuple[Pixels, Telemetry | None]:
        if len(pixels) % 256 != _TELEMETRY_ROWS:
            return pixels, None
        words = pixels[0].tolist()  # the high word comes first
        return pixels[_TELEMETRY_ROWS:], Telemetry(
            frame_counter=words[42] << 16 | words[43],
            uptime_ms=words[140] << 16 | words[141],
            sensor_temperature_k=words[47] / 10,
        )

    def _shutter_state(self) -> ShutterState:
        """The state of its correction, or "unknown" on firmware that does not say."""
        with suppress(RefusedError, IndexError):
            return FFC_STATES[self._link.read_number(Function.GET_FFC_STATUS)]
        return "unknown"

    def _await_shutter(self) -> bool:
        """Wait for a correction to end. Returns whether one was under way."""
        until_s = time.monotonic() + FFC_TIMEOUT_S
        has_waited = False
        while self._shutter_state() in ("imminent", "running"):
            if time.monotonic() > until_s:
                raise errors.CameraTimeoutError(
                    f"The Boson's shutter did not finish within {FFC_TIMEOUT_S:g} s. "
                    "Unplug the thermal camera and try again.",
                    code="shutter_stuck",
                )
            has_waited = True
            time.sleep(_FFC_POLL_S)
        return has_waited
