"""USB video cameras through OpenCV: the Boson, the Lepton and webcams.

OpenCV's read blocks for up to 10 s, with no timeout, and its driver hands out old frames to a
caller that pauses. So a reader thread does the blocking, and never pauses.
"""

import os
import platform
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from heatlight import errors
from heatlight.capture.backends import BUFFER_COUNT, RawFrame, Transport, import_sdk
from heatlight.capture.camera import FAMILIES, Family, FoundCamera, families_of
from heatlight.model.arrays import Pixels, Size, size_of
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band, host_now_ns

SYSFS_FOLDER = Path("/sys/class/video4linux")
NODE_FOLDER = Path("/dev")
RAW_FORMAT = "Y16 "
CLOSE_TIMEOUT_S = 2.0
_FAILED_READS_WHEN_LOST = 10  # fewer in a row are corrupt frames
_PAUSE_AFTER_FAILED_READ_S = 0.05
_SIDES = (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
# Left to choose, OpenCV takes backends that cannot deliver Y16.
_APIS = {"Linux": cv2.CAP_V4L2, "Windows": cv2.CAP_DSHOW, "Darwin": cv2.CAP_AVFOUNDATION}
_OPENCV_BUFFERS = 4
_LOWEST_IMAGE_ROW = -4  # above any telemetry


class VideoDevice(NamedTuple):
    indices: list[int]  # OpenCV's. On Linux one camera has several, and not all of them capture
    model: str
    usb_id: tuple[int, ...]
    vendor: str = ""
    serial: str = ""
    usb_port: str = ""  # such as "1-2.4", which a Boson's serial port shares
    nodes: tuple[Path, ...] = ()  # its device files, which only Linux has

    @property
    def is_gone(self) -> bool:
        """A container may have only the file that captures."""
        return bool(self.nodes) and not any(node.exists() for node in self.nodes)

    def matches(self, selector: int | str) -> bool:
        """A selector is an index, a device file, or a part of the model's name."""
        if isinstance(selector, int):
            return selector in self.indices
        if selector.startswith("/"):
            return any(node.resolve() == Path(selector).resolve() for node in self.nodes)
        return selector.casefold() in self.model.casefold()


class UvcTransport(Transport):
    """Its family sets the attributes below before the stream starts."""

    module, how_to_install = "cv2", "Run `pip install opencv-python-headless`."
    silence_advice = "Check its cable and power, and give it a USB port of its own."
    sizes_px: tuple[Size, ...] = ()  # in order of preference
    fourcc: str | None = None
    rate_hz: float | None = None  # None: OpenCV asks for 30

    def family(self, band: Band) -> Family:
        families = families_of(band, "uvc")
        return families.get(self.spec.family) or families[self.found.spec.family]

    def _list(self) -> list[FoundCamera]:
        is_linux = platform.system() == "Linux"
        devices = sorted(_devices_in_sysfs() if is_linux else _devices_from_system_api())
        return [_found(each, [other for other in devices if other != each]) for each in devices]

    def _fits(self, camera: FoundCamera, band: Band) -> bool:
        spec = self.spec
        families = list(families_of(band, "uvc")) if spec.family == "auto" else [spec.family]
        if spec.family != "auto" and spec.device is not None:
            families.append("webcam")  # a carrier board may have a USB identity of its own
        return (
            camera.spec.family in families
            and spec.serial in (None, camera.serial)
            and (spec.device is None or camera.handle.matches(spec.device))
        )

    def _open(self, handle: VideoDevice) -> None:
        """DirectShow needs one thread to open, read and release a device, so `_run` opens it."""
        node = next(filter(Path.exists, handle.nodes), None)
        if node and not os.access(node, os.R_OK | os.W_OK):
            raise errors.CameraPermissionError(
                f"You may not open the {self.name} at {node}. "
                "Run `sudo usermod -aG video $USER`, then log out and in again."
            )
        self._device = handle
        self._pictures: deque[RawFrame] = deque(maxlen=BUFFER_COUNT)
        self._low_rows: deque[bytes] = deque(maxlen=_OPENCV_BUFFERS)
        self._failure: errors.CameraError | None = None
        self._changed, self._stopping = threading.Condition(), threading.Event()

    def _responds(self) -> bool:
        return True  # only its video can tell, and `_receive` raises then

    def start(self) -> None:
        thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        thread.start()
        # A read that is stuck releases the device by itself when it returns.
        self.held.callback(thread.join, CLOSE_TIMEOUT_S)
        self.held.callback(self.stop)

    def stop(self) -> None:
        self._stopping.set()

    def _receive(self, timeout_s: float) -> RawFrame | None:
        with self._changed:
            if timeout_s and not (self._pictures or self._failure):
                self._changed.wait(timeout_s)
            if self._failure:
                raise type(self._failure)(str(self._failure))
            return self._pictures.popleft() if self._pictures else None

    def _run(self) -> None:
        try:
            for index in self._device.indices:
                capture = cv2.VideoCapture(index, _capture_api())
                try:
                    if capture.isOpened():
                        return self._read_until_stopped(capture, self._request_mode(capture))
                finally:
                    capture.release()
            raise self._gone_or_busy(has_streamed=False)
        except errors.CameraError as error:
            self._failure = error
        except Exception as error:
            self._failure = errors.CameraError(
                f"OpenCV failed on the {self.name}: {error}. Unplug it and try again."
            )

    def _request_mode(self, capture: Any) -> Size | None:
        """Set an open `cv2.VideoCapture` up. Returns its size if it now sends 16-bit counts."""
        code = None if self.fourcc is None else cv2.VideoWriter.fourcc(*self.fourcc)
        # The rates on offer depend on the format, and on DirectShow a new rate resets the format.
        fourcc = (cv2.CAP_PROP_FOURCC, code)
        settings = [fourcc, (cv2.CAP_PROP_FPS, self.rate_hz), fourcc]
        for size_px in self.sizes_px or (None,):
            sides = zip(_SIDES, size_px or (), strict=False)
            for name, value in (*sides, *settings):
                if value is not None:
                    capture.set(name, value)
            width, height = map(capture.get, _SIDES)
            # DirectShow would rather keep the size than the format: a Boson 320 has 8-bit 640x512.
            has_format = code in (None, capture.get(cv2.CAP_PROP_FOURCC))
            if has_format and (width, height) == size_px:
                break
        if self.fourcc != RAW_FORMAT or not has_format:
            return None
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # last, since a new format turns it back on
        return int(width), int(height)

    def _read_until_stopped(self, capture: Any, counts_px: Size | None) -> None:
        failed_reads, has_streamed = 0, False
        while not self._stopping.is_set():
            try:
                pixels = capture.read()[1]
            except cv2.error:  # a corrupt JPEG frame
                pixels = None
            if pixels is None or not pixels.size:
                failed_reads += 1
                if failed_reads >= _FAILED_READS_WHEN_LOST or self._device.is_gone:
                    raise self._gone_or_busy(has_streamed=has_streamed)
                self._stopping.wait(_PAUSE_AFTER_FAILED_READ_S)
                continue
            failed_reads, has_streamed = 0, True
            if counts_px and (pixels := self._whole_counts(pixels, *counts_px)) is None:
                continue
            with self._changed:
                self._pictures.append(RawFrame(pixels, size_of(pixels), arrived_ns=host_now_ns()))
                self._changed.notify_all()

    def _whole_counts(self, pixels: Pixels, width: int, height: int) -> Pixels | None:
        """(H, W) uint16 counts, or None for a picture that a busy USB bus cut short."""
        if pixels.dtype == np.uint8 and len(pixels) == 1:  # OpenCV 4.11 on Linux: a row of bytes
            is_whole = pixels.size == 2 * width * height
            return pixels.view("<u2").reshape(height, width) if is_whole else None
        # Later versions leave stale data at the end of a short picture, so a low row repeats an
        # older picture's. Noise keeps live rows unique, and a freeze repeats only the last one.
        row = pixels[_LOWEST_IMAGE_ROW]
        seen, earlier = row.tobytes(), list(self._low_rows)
        self._low_rows.append(seen)
        return None if seen in earlier and seen != earlier[-1] and np.ptp(row) else pixels

    def _gone_or_busy(self, *, has_streamed: bool) -> errors.CameraError:
        """OpenCV never says why it failed, so infer it from the device's present state."""
        if has_streamed or self._device.is_gone:
            return errors.CameraLostError(
                f"The {self.name} was disconnected. Check its cable and power."
            )
        also = "check that the system's privacy settings let this program use cameras"
        if nodes := self._device.nodes:
            also = f"find it with `fuser -v {' '.join(map(str, nodes))}`"
        return errors.CameraBusyError(
            f"The {self.name} is connected but does not start: another program probably holds "
            f"it. Close that program; if you see none, {also}."
        )


def _found(device: VideoDevice, others: list[VideoDevice]) -> FoundCamera:
    """An index changes when a camera is plugged in again, so it is the spec's last resort."""
    known = (family for family in FAMILIES if family.usb_id == device.usb_id)
    family = next(known, families_of("visible", "uvc")["webcam"])
    if device.serial and all(other.serial != device.serial for other in others):
        spec = CameraSpec(backend="uvc", family=family.name, serial=device.serial)
    else:
        is_named = device.model.isprintable() and device.model.strip()
        is_unique = is_named and not any(other.matches(device.model) for other in others)
        selector = device.model if is_unique else device.indices[0]
        spec = CameraSpec(backend="uvc", family=family.name, device=selector)
    return FoundCamera(device.vendor, device.model, device.serial, family.band, spec, device)


def _devices_in_sysfs() -> Iterator[VideoDevice]:
    """Unlike asking the devices, this also finds those that the user may not open."""
    indices_by_interface: dict[Path, list[int]] = {}
    for entry in SYSFS_FOLDER.glob("video[0-9]*"):
        index = int(entry.name.removeprefix("video"))
        indices_by_interface.setdefault((entry / "device").resolve(), []).append(index)
    # A laptop's camera has its infrared face sensor on a second interface, which must never
    # stand in for the first.
    firsts = {each.parent: each for each in sorted(indices_by_interface, reverse=True)}
    for folder, interface in firsts.items():
        names = ("product", "manufacturer", "serial", "idVendor", "idProduct")
        model, vendor, serial, *ids = (_attribute(folder / name) for name in names)
        if all(ids):  # the rest are codecs and the like
            indices, usb_id = sorted(indices_by_interface[interface]), [int(n, 16) for n in ids]
            model = model or f"USB {':'.join(ids)}"
            nodes = tuple(NODE_FOLDER / f"video{index}" for index in indices)
            yield VideoDevice(indices, model, tuple(usb_id), vendor, serial, folder.name, nodes)


def _attribute(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:  # optional, or just unplugged
        return ""


def _devices_from_system_api() -> Iterator[VideoDevice]:
    library, _ = import_sdk("cv2_enumerate_cameras", "Run `pip install cv2-enumerate-cameras`.")
    for camera in library.enumerate_cameras(_capture_api()):
        yield VideoDevice([camera.index], camera.name, (camera.vid, camera.pid))


def _capture_api() -> int:
    return _APIS.get(platform.system(), cv2.CAP_ANY)
