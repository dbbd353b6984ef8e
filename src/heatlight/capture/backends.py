"""Finding and opening a real camera through its backend's SDK, which a `Transport` wraps."""

import importlib
import os
import re
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from threading import RLock
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from heatlight import errors
from heatlight.capture.camera import FAMILIES, Camera, Family, FoundCamera, camera_title
from heatlight.model.arrays import Pixels, Size
from heatlight.model.camera_info import Setting
from heatlight.model.camera_spec import Backend, CameraSpec
from heatlight.model.frame import Band

BUFFER_COUNT = 16  # a quarter of a second at 60 Hz
IDS_PACKINGS = {"g40IDS": 10, "g24IDS": 12}  # bits a pixel; these arrive still packed
USB_DEVICES = Path("/sys/bus/usb/devices")
USB_NODES = Path("/dev/bus/usb")

_Result = TypeVar("_Result")
_NUMPY_1 = '"numpy<2" "opencv-python-headless<4.12"'  # later OpenCV wheels demand NumPy 2


def open_camera(band: Band, spec: CameraSpec) -> Camera:
    """Open, set up and start the camera of a rig file's table `spec`. The caller closes it.

    With no serial number, it is the only one of its band.
    """
    transport = _transport(spec)
    try:
        transport.connect(band)
        return resolve_name(f"{__package__}.families.{transport.family(band).driver}")(transport)
    except BaseException:
        transport.close()
        raise


def find_cameras(backend: Backend, *, producer: Path | None = None) -> list[FoundCamera]:
    """List a backend's cameras without disturbing them. `producer` is as in a rig file."""
    with closing(_transport(CameraSpec(backend=backend, producer=producer))) as transport:
        if not (cameras := transport.find()):
            transport.check_access()
    return [replace(camera, handle=None) for camera in cameras]


def _transport(spec: CameraSpec) -> "Transport":
    name = f"{__package__}.transports.{spec.backend}:{spec.backend.title()}Transport"
    return resolve_name(name)(spec)


class Feature(NamedTuple):
    """A GenICam node as it is on the device now, not in a cache. `Feature()` is an absent one."""

    value: Setting | None = None  # None for a command
    writable: bool = False
    entries: tuple[str, ...] = ()  # of an enumeration
    limits: tuple[float, float] | None = None  # of a number
    step: int = 1  # of an integer

    @property
    def exists(self) -> bool:
        return self.value is not None or self.writable


class RawFrame(NamedTuple):
    samples: Pixels  # a copy, of any shape, in the pixel format's order; rows may be padded
    size_px: Size
    counter: int | None = None
    ticks: int = 0  # of the camera's clock; 0 where it has none
    exposure_us: float | None = None  # from the frame's own chunk data
    arrived_ns: int | None = None  # None: it was found in the SDK's queue


class Dropped(NamedTuple):
    """A frame that cannot be used, from a camera that still answers."""

    reason: Literal["incomplete", "unreadable", "garbled", "frozen", "stale"]
    sdk_text: str = ""


class SdkFailure(str):
    """All that is kept of an SDK's exception: its class's name, its words and its code."""


class Transport(ABC):
    """A connection to one camera through one SDK, which nothing else imports.

    A subclass's methods may raise the SDK's errors: callers go through `call`, which gives ours.
    """

    module: str  # the SDK's
    how_to_install: str
    error_names: tuple[str, ...] = ()  # of the SDK's exceptions, in its module
    # Patterns in an `SdkFailure`: the camera is in use or denied, sent nothing in time, or is gone.
    refusal = timeout = loss = "(?!)"
    packings: tuple[str, ...] = ()  # the packed pixel formats that it delivers, by their suffix
    silence_advice = (
        "Close any other program that streams from it, let its packets through the firewall, "
        "and check the trigger cable if it has one."
    )

    def __init__(self, spec: CameraSpec) -> None:
        self.spec = spec
        self._sdk, self._sdk_errors = import_sdk(self.module, self.how_to_install, self.error_names)
        self.held = ExitStack()  # what `close` must undo, the latest first

    def find(self) -> list[FoundCamera]:
        """The connected cameras. Looking for GigE ones broadcasts."""
        if isinstance(listed := self._attempt(self._list), SdkFailure):
            raise errors.CameraError(
                f"The {self.spec.backend} backend could not list its cameras: {listed}. Check "
                "that the maker's own viewer sees them, and that a GigE camera's adapter is up."
            )
        return listed

    def connect(self, band: Band) -> None:
        """Take control of the only camera that fits the spec."""
        connected = self.find()
        fitting = [camera for camera in connected if self._fits(camera, band)]
        if not fitting:
            self.check_access()
            if not all(camera.serial or camera.spec.device is not None for camera in connected):
                raise _busy_error(f"{band} camera")  # one is too busy to identify itself
        # A camera that two network adapters reach is listed twice.
        if not fitting or any(camera.spec != fitting[0].spec for camera in fitting):
            keys = self.spec.model_dump(include={"family", "serial", "device"})
            wanted = [f"{key} {value!r}" for key, value in keys.items() if value is not None]
            raise errors.CameraNotFoundError(
                f"{'More than one' if fitting else 'No'} {band} camera ({', '.join(wanted)}) was "
                f"found. Connected: {'; '.join(map(str, connected)) or 'none'}. Check its cable "
                f"and power, and choose it by `serial` or `device` under [{band}] in a rig file "
                "(`heatlight rig new NAME` writes one).",
                code="several" if fitting else "absent",
            )
        self.found = fitting[0]
        self.name = f"{band} camera ({camera_title(self.found)})"  # for messages
        self._claim(self._open, self.found.handle)

    def family(self, band: Band) -> Family:
        """The connected camera's, told by a feature that only it has. Else the plain one."""
        own = [f for f in FAMILIES if f.feature and self.call(self.describe, f.feature).exists]
        named = [f for f in own if f.name == self.spec.family]
        plain = [f for f in FAMILIES if f.name == "genicam" and f.band == band]
        family = (named or own or plain)[0]
        if family.band != band or self.spec.family not in (family.name, "auto", "genicam"):
            raise errors.CameraError(
                f"The {self.name} is a {family.band} camera of the {family.name} family. Check "
                "`family` in the rig file, and that its two cameras' serials are not swapped.",
                code="wrong_family",
                family=family.name,
            )
        if band == "thermal" and not family.feature and self.spec.family == "auto":
            raise errors.CameraError(
                f"The {self.name} has no feature of a known thermal family. Check its `serial` "
                'in the rig file, or set `family = "genicam"` there to record its plain counts.',
                code="unknown_family",
            )
        return family

    def call(self, method: Callable[..., _Result], *arguments: object) -> _Result:
        """Run one of the methods below. An SDK's error becomes a lost camera or a refusal."""
        if not isinstance(result := self._attempt(method, *arguments), SdkFailure):
            return result
        self.check_answers()
        request = " ".join([method.__name__, *map(str, arguments)])
        raise errors.CameraError(
            f"The {self.name} failed to {request}: {result}. "
            "Check its settings in the rig file, and power it off and on if this continues."
        )

    def next_delivery(self, timeout_s: float) -> RawFrame | Dropped | None:
        """The oldest waiting frame, or None on a timeout. A timeout of 0 does not wait."""
        if not isinstance(delivery := self._attempt(self._receive, timeout_s), SdkFailure):
            return delivery
        if re.search(self.timeout, delivery):
            return None
        self.check_answers(gone=bool(re.search(self.loss, delivery)))
        return Dropped("unreadable", delivery)

    def check_answers(self, *, gone: bool = False) -> None:
        """Raise `CameraLostError` unless the device itself still answers."""
        if gone or self._attempt(self._responds) is not True:
            raise errors.CameraLostError(
                f"The {self.name} stopped answering. Check its cable and power."
            )

    def check_access(self) -> None:
        """To an SDK, a camera that this user may not open looks absent or in use."""
        for node in usb3_vision_nodes() if self.spec.backend not in ("gige", "uvc") else ():
            if not os.access(node, os.R_OK | os.W_OK):
                raise errors.CameraPermissionError(
                    f"You have no permission to open the USB3 Vision camera at {node}. Install its "
                    "SDK's udev rule, join the group that the rule names (flirimaging for "
                    "Spinnaker), and log in again."
                )

    def close(self) -> None:
        """Stop the camera, restore its settings, and release it and the SDK."""
        with suppress(errors.CameraError):  # a lost camera fails the first two
            self._attempt(self.held.close)

    @abstractmethod
    def _list(self) -> list[FoundCamera]: ...

    @abstractmethod
    def _open(self, handle: Any) -> None:
        """Open a camera that was listed, and give it a queue of buffers."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def _receive(self, timeout_s: float) -> RawFrame | Dropped | None: ...

    def feature_names(self) -> list[str]:
        """The features that a GenICam camera offers its users, available now or not."""
        return []

    def describe(self, feature: str) -> Feature:
        return Feature()

    def write(self, feature: str, value: Setting) -> None:
        """Set a feature that `describe` gave as writable, to a value of its own type."""
        raise NotImplementedError

    def execute(self, command: str) -> None:
        """Start a command, without waiting for it to finish."""
        raise NotImplementedError

    def _responds(self) -> bool:
        return self.describe("Width").exists

    def _fits(self, camera: FoundCamera, band: Band) -> bool:
        return camera.serial == self.spec.serial if self.spec.serial else camera.band == band

    def _listed(
        self, vendor: str, model: str, serial: str, handle: Any, features: Collection[str] = ()
    ) -> FoundCamera:
        """Its band is guessed from its name, and from any features that are known by now."""
        name = f"{vendor} {model}"
        bands = (f.band for f in FAMILIES if f.feature in features or re.search(f.models, name))
        spec = self.spec.model_copy(update={"serial": serial or None})
        return FoundCamera(vendor, model, serial, next(bands, "visible"), spec, handle)

    def _claim(self, step: Callable[..., object], *arguments: object) -> None:
        """Run a step that fails if another program has the camera."""
        if isinstance(failure := self._attempt(step, *arguments), SdkFailure):
            if re.search(self.refusal, failure):
                self.check_access()
                raise _busy_error(self.name)
            raise errors.CameraError(
                f"The {self.name} could not be opened: {failure}. Power it off and on; "
                "if it is a GigE camera, check that its address is in this computer's subnet."
            )

    def _optional(self, read: Callable[[], Any]) -> Any:
        """Read optional metadata: None if the SDK fails."""
        value = self._attempt(read)
        return None if isinstance(value, SdkFailure) else value or None

    def _attempt(self, call: Callable[..., _Result], *arguments: object) -> _Result | SdkFailure:
        """Make an SDK call so that no traceback keeps the SDK's objects alive.

        Spinnaker aborts the process at exit if anything still refers to a camera, so our errors
        are never chained to its own, and Ctrl-C passes through with its frames emptied.
        """
        try:
            return call(*arguments)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)
            if not isinstance(error, (OSError, *self._sdk_errors)):
                raise
            text = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
            code = f" [{error.errorcode}]" if hasattr(error, "errorcode") else ""
            return SdkFailure(text.removesuffix(code) + code)


def _busy_error(name: str) -> errors.CameraError:
    return errors.CameraBusyError(
        f"The {name} is in use by another program. "
        "Close that program, such as SpinView or another heatlight, and try again."
    )


def import_sdk(module: str, advice: str, names: Collection[str] = ()) -> tuple[Any, list[Any]]:
    """The module and these of its attributes, or an error that says why not and gives `advice`."""
    try:
        with warnings.catch_warnings():  # harvesters changes the filters as it loads
            sdk = importlib.import_module(module)
        return sdk, [getattr(sdk, name) for name in names]
    except (ImportError, OSError, AttributeError) as error:
        package = module.partition(".")[0]
        if "numpy" in str(error).lower() or "_ARRAY_API" in str(error):
            other = '"numpy>=2"' if np.__version__.startswith("1.") else _NUMPY_1
            raise errors.MissingDependencyError(
                f"{package} was not built for NumPy {np.__version__}. Run `pip install {other}`.",
                code="wrong_numpy",
            ) from error
        absent = isinstance(error, ModuleNotFoundError) and error.name in (package, module)
        fault = "is not installed" if absent else f"is installed but does not load ({error})"
        raise errors.MissingDependencyError(
            f"{package} {fault}. {advice}", code="missing_sdk", absent=absent
        ) from error


class SharedHandle:
    """A reference-counted SDK object: made for its first user, released after its last."""

    def __init__(self, release: Callable[[Any], None]) -> None:
        self._release, self._users = release, 0
        self.lock = RLock()

    @contextmanager
    def use(self, make: Callable[[], Any]) -> Iterator[Any]:
        with self.lock:
            if not self._users:
                self._handle = make()
            self._users += 1
        try:
            yield self._handle
        finally:
            with self.lock:
                self._users -= 1
                if not self._users:
                    handle, self._handle = self._handle, None
                    self._release(handle)


def usb3_vision_nodes() -> list[Path]:
    """The device files of the USB3 Vision cameras that Linux shows."""
    nodes = []
    for interface in USB_DEVICES.glob("*/*:*"):
        with suppress(OSError):  # unplugged while we looked
            kind = [(interface / f"bInterface{x}Class").read_text().strip() for x in ("", "Sub")]
            bus, number = (int((interface.parent / f"{x}num").read_text()) for x in ("bus", "dev"))
            nodes += [USB_NODES / f"{bus:03}" / f"{number:03}"] if kind == ["ef", "05"] else []
    return nodes
