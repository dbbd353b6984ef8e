"""The Python half of `preload.c`: the fake cameras, as real OpenCV meets them."""

import ctypes
import errno
import os

from tests.capture.fake_video_driver import VideoFile

ACTIVE_FLAG = "HEATLIGHT_TEST_V4L2_EMULATED"
ACTIVE = bool(os.environ.get(ACTIVE_FLAG))
_Handler = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.POINTER(ctypes.c_uint32)
)
_emulators = []  # OpenCV may close a file after its test is over


class Emulator:
    def __init__(self, bus):
        library = ctypes.CDLL(None)
        self._bus = bus
        self._files = _emulators[0]._files if _emulators else {}
        self._buffer_spacing = ctypes.c_uint32.in_dll(library, "buffer_spacing").value
        self._handler = _Handler(self._handle)
        _emulators.append(self)
        library.emulate(self._handler)

    def _handle(self, call, descriptor, numbers):
        try:
            for place, number in enumerate(self._answer(call.decode(), descriptor, numbers) or ()):
                numbers[place] = number
        except OSError as error:
            return error.errno
        except Exception as error:  # ctypes would only print it
            self._bus.misuse.append(f"the emulator failed on {call}: {error!r}")
            return errno.EFAULT
        return 0

    def _answer(self, call, descriptor, numbers):
        if call == "open":
            return self._open(descriptor, numbers[0])
        file = self._files[descriptor]
        if file is None:
            raise OSError(errno.EINVAL, "this node has only metadata")
        if call == "set_format":
            file.set_format(numbers[0], numbers[1:3])
        elif call == "set_period":
            file.set_rate(numbers[1] / numbers[0])
        elif call == "dequeue":
            buffer, number, data = file.dequeue()
            os.pwrite(descriptor, data, buffer * self._buffer_spacing)
            return buffer, number, len(data)
        elif call == "queue":
            return file.queue(numbers[0])
        elif not call.startswith("get"):
            return getattr(file, call)()
        return (file.fourcc, *file.size_px) if "format" in call else (1, round(file.rate_hz))

    def _open(self, descriptor, index):
        for camera in self._bus.cameras:
            if index in camera.indices:
                self._files[descriptor] = (
                    VideoFile(camera) if index == camera.capture_index else None
                )
                return
        raise OSError(errno.ENOENT, "no such device")
