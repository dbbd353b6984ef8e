"""`cv2.VideoCapture` as OpenCV's source has it, for V4L2 and for DirectShow."""

import threading

import cv2
import numpy as np

from tests.capture.fake_video_driver import Y16, YUYV, VideoFile, nearest

WIDTH, HEIGHT = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT


class V4l2Capture:
    def __init__(self, camera, misuse):
        self._misuse, self._thread = misuse, threading.current_thread()
        self._asked = {WIDTH: 640, HEIGHT: 480, cv2.CAP_PROP_FOURCC: YUYV, cv2.CAP_PROP_FPS: 30}
        self._asked |= {cv2.CAP_PROP_CONVERT_RGB: 1, cv2.CAP_PROP_BUFFERSIZE: 4}
        self._file = None
        if camera and not (camera.holder or camera.forbidden):
            self._file = VideoFile(camera)
            self._restart(None)

    def isOpened(self):
        return self._file is not None

    def set(self, prop, value):
        self._check_thread()
        self._asked[prop] = value
        if prop == cv2.CAP_PROP_FOURCC:
            self._asked[cv2.CAP_PROP_CONVERT_RGB] = 1
        if prop != cv2.CAP_PROP_CONVERT_RGB:
            self._restart(prop)
        return True

    def get(self, prop):
        width, height = self._file.size_px
        return float({WIDTH: width, HEIGHT: height, cv2.CAP_PROP_FOURCC: self._file.fourcc}[prop])

    def read(self):
        self._check_thread()
        file = self._file
        for buffer in self._idle_buffers:
            file.queue(buffer)
        self._idle_buffers = []
        try:
            buffer, _, data = file.dequeue()
        except OSError as error:
            if "corrupt" in str(error):
                raise cv2.error("imdecode: the buffer is empty") from error
            return False, None
        file.queue(buffer)
        self._held[buffer] = data + self._held.get(buffer, b"")[len(data) :]
        return True, self._as_array(data, self._held[buffer])

    def release(self):
        self._check_thread()
        if self._file:
            self._file.close()
        self._file = None

    def _restart(self, prop):
        self._file.set_format(*self._choose_format(prop))
        self._file.set_rate(self._asked[cv2.CAP_PROP_FPS])
        self._file.drop_buffers()
        self._held = {}
        self._idle_buffers = range(self._asked[cv2.CAP_PROP_BUFFERSIZE])

    def _choose_format(self, prop):
        return self._asked[cv2.CAP_PROP_FOURCC], (self._asked[WIDTH], self._asked[HEIGHT])

    def _as_array(self, data, whole_buffer):
        width, height = self._file.size_px
        converts = self._asked[cv2.CAP_PROP_CONVERT_RGB]
        if self._file.camera.opencv_flattens and not converts:
            return np.frombuffer(data, np.uint8)[None]
        pixels = np.frombuffer(whole_buffer, np.uint8).reshape(height, width, 2)
        if self._file.fourcc == Y16:
            return np.dstack([pixels[..., 1]] * 3) if converts else pixels.view("<u2")[..., 0]
        return cv2.cvtColor(pixels, cv2.COLOR_YUV2BGR_YUYV) if converts else pixels

    def _check_thread(self):
        if threading.current_thread() is not self._thread:
            self._misuse.append("a capture was used from a second thread")


class DirectShowCapture(V4l2Capture):
    def _choose_format(self, prop):
        """Any setting but the format forgets the format, and the size counts for more."""
        modes = self._file.camera.modes()
        is_format = prop == cv2.CAP_PROP_FOURCC
        asked_px = self._file.size_px if is_format else (self._asked[WIDTH], self._asked[HEIGHT])
        size_px = nearest([size for sizes in modes.values() for size in sizes], asked_px)
        having = [fourcc for fourcc, sizes in modes.items() if size_px in sizes]
        return self._asked[prop] if is_format and self._asked[prop] in having else having[
            0
        ], size_px
