"""A Boson's serial port on a pty. It shares no code with the driver."""

import os
import select
import struct
import threading
import time

ESCAPES = {0x8E: b"\x9e\x81", 0x9E: b"\x9e\x91", 0xAE: b"\x9e\xa1"}
RUN_FFC, SAVE_TO_FLASH, REFRESH_TABLE = 0x00050007, 0x00050018, 0x003E0007
CHECK_FOR_TABLE_SWITCH = 0x00050050
# name: (the function that sets it, whose successor reads it; how many values it has)
REGISTERS = {
    "ffc_mode": (0x00050012, 3),
    "gain_mode": (0x00050014, 3),
    "external_sync": (0x00050098, 3),
    "telemetry": (0x00040001, 2),
    "telemetry_location": (0x00040003, 2),
    "tlinear": (0x003E0001, 2),
    "usb_video_mode": (0x000E000D, 3),
}
POWER_ON = dict.fromkeys(REGISTERS, 0) | {"ffc_mode": 1}


def crc16(data):
    crc = 0x1D0F
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x1021 if crc & 0x8000 else 0)) & 0xFFFF
    return crc.to_bytes(2, "big")


def framed(body):
    return b"\x8e" + b"".join(ESCAPES.get(byte, bytes([byte])) for byte in body) + b"\xae"


class FakeBosonPort:
    def __init__(self, misuse, *, serial, radiometric):
        self.registers = dict(POWER_ON)
        self.unknown_functions = set()
        self.ignored_registers = set()
        self.faults = []  # one for each coming reply: "late", "bad crc", "noise" or "none"
        self.ffc_delay_s, self.ffc_s = 0.0, 0.05
        self.ffc_times_s = []
        self.fresh_table = None  # the gain whose temperature table was last worked out
        self.nuc_table = self.desired_nuc_table = self.corrected_nuc_table = 1
        self._misuse = misuse
        self._constants = {
            0x00050002: struct.pack(">I", int(serial)),
            0x00050004: b"20640A050-6PAAX".ljust(20, b"\0"),
            0x0042007D: struct.pack(">I", radiometric),
        }
        self._held_back = b""
        self._master, self._slave = os.openpty()
        self.path = os.ttyname(self._slave)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        self._stop.set()
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def ffc_state(self, at_s):
        starts = [start for start in self.ffc_times_s if start <= at_s]
        return 0 if not starts else 2 if at_s < starts[-1] + self.ffc_s else 3

    def _serve(self):
        received = b""
        while not self._stop.is_set():
            if select.select([self._master], [], [], 0.02)[0]:
                *frames, received = (received + os.read(self._master, 1024)).split(b"\xae")
                for frame in frames:
                    self._answer(frame)

    def _answer(self, frame):
        body = frame[1:]
        for byte in (0x8E, 0xAE, 0x9E):
            body = body.replace(ESCAPES[byte], bytes([byte]))
        if framed(body) != frame + b"\xae" or len(body) < 15 or crc16(body[:-2]) != body[-2:]:
            self._misuse.append(f"a malformed request: {frame.hex()}")
            return
        channel, sequence, function, status = struct.unpack_from(">BIII", body)
        if (channel, status) != (0, 0xFFFFFFFF) or function == SAVE_TO_FLASH:
            self._misuse.append(f"a forbidden request: {frame.hex()}")
        status, data = self._perform(function, body[13:-2])
        body = struct.pack(">BIII", 0, sequence, function, status) + data
        reply = framed(body + crc16(body))
        fault = self.faults.pop(0) if self.faults else None
        if fault == "late":  # it arrives just before the next reply
            self._held_back += reply
        elif fault == "bad crc":
            os.write(self._master, framed(body[:-1] + b"\x07" + crc16(body)))
        elif fault != "none":
            noise = b"\x00\xae\x8e\x9e\xae\x8e\x01" if fault == "noise" else b""
            os.write(self._master, self._held_back + noise + reply)
            self._held_back = b""

    def _perform(self, function, data):
        readings = self._constants | {
            0x00050054: struct.pack(">I", self.ffc_state(time.perf_counter())),
            **{REGISTERS[name][0] + 1: struct.pack(">I", n) for name, n in self.registers.items()},
        }
        setters = {setter: name for name, (setter, _) in REGISTERS.items()}
        if function in self.unknown_functions:
            return 0x161, b""
        if function in readings or function in (RUN_FFC, CHECK_FOR_TABLE_SWITCH):
            if function == CHECK_FOR_TABLE_SWITCH and not data:
                self.nuc_table = self.desired_nuc_table
            if function == RUN_FFC and not data:
                self.ffc_times_s.append(time.perf_counter() + self.ffc_delay_s)
                self.corrected_nuc_table = self.nuc_table
            return (0x17E, b"") if data else (0, readings.get(function, b""))
        if function not in setters and function != REFRESH_TABLE:
            return 0x161, b""
        if len(data) != 4:
            return (0x17D if len(data) < 4 else 0x17E), b""
        if function == REFRESH_TABLE:  # it takes FLR_BOSON_TABLETYPE_E, not the gain mode
            self.fresh_table = {0: "low", 1: "high"}.get(int.from_bytes(data, "big"))
        if (name := setters.get(function)) and name not in self.ignored_registers:
            if int.from_bytes(data, "big") >= REGISTERS[name][1]:
                return 0x203, b""
            self.registers[name] = int.from_bytes(data, "big")
        return 0, b""
