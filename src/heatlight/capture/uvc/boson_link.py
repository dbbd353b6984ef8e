"""The Boson's serial protocol."""

import binascii
import errno
import re
import struct
import time
from enum import IntEnum

import serial
from serial.tools import list_ports

from heatlight.capture.family_table import families_of
from heatlight.capture.uvc.devices import VideoDevice
from heatlight.errors import (
    CameraBusyError,
    CameraError,
    CameraLostError,
    CameraNotFoundError,
    CameraPermissionError,
    CameraTimeoutError,
)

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


class Function(IntEnum):
    """All that we ever send. Saving to flash is left out on purpose: unplugging undoes us."""

    SET_TELEMETRY = 0x00040001
    GET_TELEMETRY = 0x00040002
    SET_TELEMETRY_LOCATION = 0x00040003
    GET_TELEMETRY_LOCATION = 0x00040004
    GET_SERIAL_NUMBER = 0x00050002
    GET_PART_NUMBER = 0x00050004
    RUN_FFC = 0x00050007
    SET_FFC_MODE = 0x00050012
    GET_FFC_MODE = 0x00050013
    SET_GAIN_MODE = 0x00050014
    GET_GAIN_MODE = 0x00050015
    CHECK_FOR_TABLE_SWITCH = 0x00050050
    GET_FFC_STATUS = 0x00050054
    SET_EXTERNAL_SYNC = 0x00050098
    GET_EXTERNAL_SYNC = 0x00050099
    SET_USB_VIDEO_MODE = 0x000E000D
    GET_USB_VIDEO_MODE = 0x000E000E
    SET_TLINEAR = 0x003E0001
    GET_TLINEAR = 0x003E0002
    REFRESH_TLINEAR_TABLE = 0x003E0007
    GET_RADIOMETRIC = 0x0042007D


class RefusedError(CameraError):
    """The Boson answered with an error status. Older firmware lacks some functions."""


class BosonLink:
    def __init__(self, port: str) -> None:
        self._name = f"Boson's control port {port}"
        self._sequence = 0
        self._received = b""
        try:
            self._port = serial.Serial(
                port, _BAUD, timeout=0.05, write_timeout=REPLY_TIMEOUT_S, exclusive=True
            )
        except (OSError, ValueError) as error:
            raise self._explain_opening(error) from error

    def call(self, function: Function, *values: int) -> bytes:
        """Send 4-byte values, and return the reply's data. Every function is safe to repeat."""
        for _ in range(_ATTEMPTS):
            self._sequence = (self._sequence + 1) % 2**32
            data = struct.pack(f">{len(values)}I", *values)
            try:
                self._port.write(encode_request(self._sequence, function, data))
                reply = self._await_reply(function)
            except OSError as error:  # pyserial's own errors are among these
                raise CameraLostError(
                    f"The {self._name} was disconnected. Check the thermal camera's cable."
                ) from error
            if reply is None:
                continue
            status, data = reply
            if status != 0:
                raise RefusedError(
                    f"The Boson refused {function.name} with status {status:#x} "
                    f"({_STATUS_MEANINGS.get(status, 'undocumented')}). Unplug it and try again."
                )
            return data
        raise CameraTimeoutError(
            f"The {self._name} did not answer {function.name}. "
            "Check that the port is the Boson's, then unplug the camera and try again."
        )

    def read_number(self, function: Function) -> int:
        """The reply of a function that takes nothing, as an unsigned integer."""
        return int.from_bytes(self.call(function), "big")

    def close(self) -> None:
        self._port.close()

    def _await_reply(self, function: Function) -> tuple[int, bytes] | None:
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

    def _explain_opening(self, error: Exception) -> CameraError:
        code = getattr(error, "errno", None)
        # On Windows pyserial gives no code, and a port in use is "access denied".
        if code in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in str(error):
            return CameraBusyError(
                f"Another program holds the {self._name}. Close FLIR's Boson app or any other "
                "heatlight; on Linux, ModemManager also holds a new port for a few seconds."
            )
        if code in (errno.EACCES, errno.EPERM):
            return CameraPermissionError(
                f"You may not open the {self._name}. "
                "Run `sudo usermod -aG dialout $USER`, then log out and in again."
            )
        return CameraNotFoundError(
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


def find_control_port(device: VideoDevice) -> str:
    """The serial port of this Boson, and never another's."""
    usb_id = families_of("thermal", "uvc")["boson"].usb_id
    ports = [port for port in list_ports.comports() if (port.vid, port.pid) == usb_id]
    if device.usb_port:
        ports = [
            port
            for port in ports
            if not port.location or port.location.partition(":")[0] == device.usb_port
        ]
    if len(ports) == 1:
        return str(ports[0].device)
    if ports:
        raise CameraNotFoundError(
            f"Several Bosons have a control port: {', '.join(port.device for port in ports)}. "
            "Name this one's as `serial_port` in the rig file."
        )
    raise CameraNotFoundError(
        "The Boson's video is connected, but not the serial port that controls its shutter. "
        "Unplug it and try again, or name the port as `serial_port` in the rig file."
    )
