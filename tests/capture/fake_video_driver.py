"""One open device file of Linux's uvcvideo driver. Our fake OpenCV and the real one both use it."""

import errno
import time

import cv2
import numpy as np

Y16, YUYV = (cv2.VideoWriter.fourcc(*name) for name in ("Y16 ", "YUYV"))


def nearest(sizes_px, asked_px):
    return min(sizes_px, key=lambda size: np.abs(np.subtract(size, asked_px)).sum())


class VideoFile:
    """Its calls raise `OSError` where the kernel's would."""

    def __init__(self, camera):
        self.camera = camera
        self.fourcc, self.size_px = YUYV, camera.sizes_px[0]
        self._every = 1  # it sends every so many of the sensor's frames
        self._queue = []  # (buffer, the frame that will fill it)

    def set_format(self, fourcc, size_px):
        """It takes the nearest that it has, and says nothing."""
        self._claim()
        sizes_px = self.camera.modes()
        self.fourcc = fourcc if fourcc in sizes_px else YUYV
        self.size_px = nearest(sizes_px[self.fourcc], size_px)
        self._every = 1

    def set_rate(self, rate_hz):
        sensor_hz = self.camera.rate_hz
        self._every = min(self.camera.sends_every, key=lambda n: abs(sensor_hz / n - rate_hz))

    @property
    def rate_hz(self):
        return self.camera.rate_hz / self._every

    def drop_buffers(self):
        self._queue.clear()

    def queue(self, buffer):
        """A buffer takes the first frame that starts after this, however long it then waits."""
        after = max([self.camera.frames_made() + self._every, *(n for _, n in self._queue)])
        self._queue.append((buffer, (after // self._every + 1) * self._every))

    def dequeue(self):
        """(buffer, frame number, bytes)."""
        camera = self.camera
        if not camera.sending.is_set():
            camera.read_is_stuck.set()
        if not camera.sending.wait(10) or not self._queue:
            raise OSError(errno.EIO, "no frame came")
        buffer, number = self._queue.pop(0)
        time.sleep(max(camera.started_s + number / camera.rate_hz - time.perf_counter(), 0))
        pixels = camera.picture(number, self.size_px) if camera.holder is self else None
        if pixels is None:
            raise OSError(errno.ENODEV, "unplugged")
        if camera.corrupt_reads:
            camera.corrupt_reads -= 1
            self.queue(buffer)
            raise OSError(errno.EIO, "a corrupt frame")
        if self.fourcc == YUYV:
            bgr = pixels if pixels.ndim == 3 else np.dstack([(pixels >> 8).astype(np.uint8)] * 3)
            pixels = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_YUYV)
        data = pixels.tobytes()
        if camera.cut_frames:
            camera.cut_frames -= 1
            data = data[: len(data) // 2]
        return buffer, number, data

    def close(self):
        if self.camera.holder is self:
            self.camera.holder = None

    def _claim(self):
        if self.camera not in self.camera.bus.cameras:
            raise OSError(errno.ENODEV, "unplugged")
        if self.camera.holder not in (None, self):
            raise OSError(errno.EBUSY, "another program streams from it")
        self.camera.holder = self
