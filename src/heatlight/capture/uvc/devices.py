"""The USB video devices that are connected, listed without opening any."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import cv2

from heatlight.capture.family_table import FAMILIES, Family, families_of
from heatlight.capture.sdk_errors import MissingSdkError

SYSFS_FOLDER = Path("/sys/class/video4linux")
NODE_FOLDER = Path("/dev")


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoDevice:
    # OpenCV's indices. On Linux one camera has several, and not all of them capture.
    indices: tuple[int, ...]
    model: str
    usb_id: tuple[int, int] | None = None
    vendor: str = ""
    serial: str = ""
    usb_port: str = ""  # such as "1-2.4", which a Boson's serial port shares

    @property
    def family(self) -> Family:
        """By its USB identity; a webcam if that is no other family's."""
        known = (family for family in FAMILIES if self.usb_id and family.usb_id == self.usb_id)
        return next(known, families_of("visible", "uvc")["webcam"])

    def __str__(self) -> str:
        serial = f', serial "{self.serial}"' if self.serial else ""
        return f'"{self.model}" (device {self.indices[0]}{serial})'


def capture_api() -> int:
    """The OpenCV backend to use. Left to choose, OpenCV takes ones that cannot deliver Y16."""
    by_system = {"Linux": cv2.CAP_V4L2, "Windows": cv2.CAP_DSHOW, "Darwin": cv2.CAP_AVFOUNDATION}
    return by_system.get(platform.system(), cv2.CAP_ANY)


def node_path(index: int) -> Path | None:
    """The device file of an index, on the one system that has such files."""
    return NODE_FOLDER / f"video{index}" if platform.system() == "Linux" else None


def index_of_node(path: Path) -> int | None:
    """The index of a device file, or of a link to one such as those in /dev/v4l/by-id."""
    number = re.fullmatch(r"video(\d+)", path.resolve().name)
    return int(number[1]) if number else None


def list_video_devices() -> list[VideoDevice]:
    """One entry for each camera, however many device files it has."""
    return _list_from_sysfs() if platform.system() == "Linux" else _list_from_system_api()


def _list_from_sysfs() -> list[VideoDevice]:
    """Unlike asking the devices, this also finds those that the user may not open."""
    indices_by_interface: dict[Path, list[int]] = {}
    for entry in SYSFS_FOLDER.glob("video*"):
        if (index := index_of_node(entry)) is not None:
            indices_by_interface.setdefault((entry / "device").resolve(), []).append(index)
    # A laptop's camera has its infrared face sensor on a second interface, which must never
    # stand in for the first.
    indices_by_camera: dict[Path, list[int]] = {}
    for interface in sorted(indices_by_interface):
        indices_by_camera.setdefault(interface.parent, indices_by_interface[interface])
    devices = []
    for folder, indices in indices_by_camera.items():
        vendor_id, product_id = _attribute(folder, "idVendor"), _attribute(folder, "idProduct")
        if vendor_id and product_id:  # the rest are codecs and the like
            devices.append(
                VideoDevice(
                    indices=tuple(sorted(indices)),
                    model=_attribute(folder, "product") or f"USB {vendor_id}:{product_id}",
                    usb_id=(int(vendor_id, 16), int(product_id, 16)),
                    vendor=_attribute(folder, "manufacturer"),
                    serial=_attribute(folder, "serial"),
                    usb_port=folder.name,
                )
            )
    return sorted(devices, key=lambda device: device.indices)


def _attribute(folder: Path, name: str) -> str:
    try:
        return (folder / name).read_text(encoding="utf-8", errors="replace").strip()
    except OSError:  # optional, or just unplugged
        return ""


def _list_from_system_api() -> list[VideoDevice]:
    try:
        from cv2_enumerate_cameras import enumerate_cameras
    except ImportError as error:
        raise MissingSdkError(
            f"USB cameras cannot be listed: {error}. Run `pip install cv2-enumerate-cameras`."
        ) from error
    return [
        VideoDevice(
            indices=(camera.index,),
            model=camera.name,
            usb_id=None if camera.vid is None else (camera.vid, camera.pid),
        )
        for camera in enumerate_cameras(capture_api())
    ]
