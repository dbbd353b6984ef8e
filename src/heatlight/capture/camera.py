"""The interface that every camera meets, and the table of the families that have a driver."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

from heatlight.model.camera_info import CameraInfo
from heatlight.model.camera_spec import GENICAM_BACKENDS, Backend, CameraSpec
from heatlight.model.frame import Band, Frame
from heatlight.model.text import printable

TriggerMode = Literal["free", "software", "hardware"]
BANDS: tuple[Band, Band] = ("visible", "thermal")
MAX_FRAME_AGE_S = 0.25


class Camera(Protocol):
    """An open, streaming camera. One thread uses it at a time."""

    @property
    def info(self) -> CameraInfo:
        """Its identity and how to read its counts, both fixed once the camera is open."""

    def grab(self, *, timeout_s: float) -> Frame:
        """Return the next whole frame, or raise `CameraTimeoutError` or `CameraLostError`.

        A caller that keeps up gets every frame. Frames older than `MAX_FRAME_AGE_S` are dropped.
        """

    def close(self) -> None:
        """Restore the settings that we changed and release the device. Safe to call twice."""


@runtime_checkable
class Adjustable(Protocol):
    """A colour camera whose exposure and trigger we set. The thermal camera always runs freely."""

    def set_exposure(self, exposure_s: float) -> float:
        """Return the nearest in `info.exposure_range_s`. No later grab has the old one."""

    def set_trigger(self, mode: TriggerMode) -> None:
        """Raise `CameraError` if this model cannot."""

    def fire_trigger(self) -> None:
        """Start one exposure, in software mode."""


@runtime_checkable
class Shuttered(Protocol):
    """A thermal camera whose flat-field shutter runs only when told to."""

    def run_shutter(self) -> None:
        """Return once the correction is over. No later grab is from before its end."""


@dataclass(frozen=True, slots=True)
class FoundCamera:
    vendor: str
    model: str
    serial: str  # empty if the camera has none, or would not tell
    band: Band  # a guess, from the model's name or USB identity
    spec: CameraSpec  # opens this camera
    handle: Any = None  # what its transport opens it by

    def __str__(self) -> str:
        device = self.spec.device
        return camera_title(self) + ("" if device is None else f", device {device!r}")


def camera_title(camera: FoundCamera | CameraInfo) -> str:
    """The device supplies this text, so it is made safe for a terminal and for a TOML comment."""
    vendor, model = camera.vendor, camera.model
    words = model if vendor.casefold() in model.casefold() else f"{vendor} {model}"
    title = (words.strip() or "Camera") + (f", serial {camera.serial}" if camera.serial else "")
    return printable(title, instead="")


class Family(NamedTuple):
    """A family with no `feature`, or an empty `usb_id`, is the fallback for unknown cameras."""

    name: str  # a rig file's `family`
    band: Band
    driver: str  # "module:Class" in `families`, imported only when a camera is opened
    feature: str | None = None  # a GenICam feature that only this family has
    models: str = "(?!)"  # a pattern in "vendor model", which tells the band before opening
    usb_id: tuple[int, ...] | None = None  # of a USB video camera; None for a GenICam one


_FLIR_A = r"(?i)flir.*\bA(X5|TAU|\d{2,3})(sc|f)?\b"
FAMILIES = [
    Family("irformat", "thermal", "thermal:IrFormatCamera", "IRFormat", _FLIR_A),
    Family("ax5", "thermal", "thermal:Ax5Camera", "TemperatureLinearMode", _FLIR_A),
    Family("genicam", "thermal", "thermal:ThermalCamera"),
    Family("genicam", "visible", "colour:ColourCamera"),
    Family("boson", "thermal", "boson:Boson", usb_id=(0x09CB, 0x4007)),
    Family("lepton", "thermal", "video:Lepton", usb_id=(0x1E4E, 0x0100)),
    Family("webcam", "visible", "video:Webcam", usb_id=()),
]


def families_of(band: Band, backend: Backend) -> dict[str, Family]:
    """The families that a backend can drive in a band, by name."""
    return {
        family.name: family
        for family in FAMILIES
        if family.band == band
        and backend in (GENICAM_BACKENDS if family.usb_id is None else ["uvc"])
    }
