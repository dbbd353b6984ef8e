"""What a camera family needs from an SDK: named features, commands and a stream."""

import functools
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, Literal, ParamSpec, Protocol, TypeVar

from heatlight.errors import CameraError, CameraLostError
from heatlight.model.arrays import Pixels, Size
from heatlight.model.camera_info import Setting

BUFFER_COUNT = 16  # a quarter of a second at 60 Hz
IDS_PACKINGS = {"g40IDS": 10, "g24IDS": 12}  # bits a pixel; these arrive still packed


@dataclass(frozen=True, slots=True)
class Identity:
    vendor: str
    model: str
    serial: str  # empty if the camera would not tell
    has_thermal_features: bool = False  # known only where they can be read without opening it

    def __str__(self) -> str:
        return f"{self.model}, serial {self.serial or 'unknown'}"


@dataclass(frozen=True, slots=True)
class Feature:
    """A GenICam node as it stands on the device now, not in a cache."""

    value: Setting | None  # None for a command
    writable: bool
    entries: tuple[str, ...] = ()  # of an enumeration
    limits: tuple[float, float] | None = None  # of a number
    step: int = 1  # of an integer


@dataclass(frozen=True, slots=True, eq=False)
class RawFrame:
    samples: Pixels  # a copy, of any shape, in the pixel format's order; rows may be padded
    size_px: Size
    counter: int
    ticks: int  # of the camera's clock; 0 where it has none
    exposure_us: float | None  # from the frame's own chunk data
    waited: bool = False  # it came during `receive`, which waited although it was not asked to


@dataclass(frozen=True, slots=True)
class SdkFailure:
    """All that is kept of an SDK's exception."""

    kind: str
    code: int | None
    text: str


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A frame that the SDK failed to deliver, from a camera that still answers."""

    reason: str


Delivery = RawFrame | Literal["incomplete"] | Unreadable | None


class Transport(Protocol):
    """One connected camera. It raises only our own errors."""

    name: str  # for messages: "thermal camera (FLIR AX5, serial 123)"
    identity: Identity
    packings: tuple[str, ...]  # the packed pixel formats that it delivers, by their suffix
    stamps_in_ns: bool  # whether its SDK says that it converts a frame's ticks to nanoseconds
    sdk_errors: tuple[type[Exception], ...]

    def feature_names(self) -> list[str]:
        """The features that the camera offers its users, available now or not."""
        ...

    def describe(self, feature: str) -> Feature | None:
        """None if the camera lacks the feature, or it is unavailable now."""
        ...

    def write(self, feature: str, value: Setting) -> None:
        """Set a feature that `describe` gave as writable, to a value of its own type."""
        ...

    def execute(self, command: str) -> None:
        """Run a command, without waiting for it to finish."""
        ...

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def receive(self, timeout_s: float) -> Delivery:
        """The oldest waiting frame, or None in time. A timeout of 0 does not wait."""
        ...

    def responds(self) -> bool:
        """Whether the device itself still answers."""
        ...

    def close(self) -> None:
        """Release a stopped camera, even a lost one."""
        ...


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Transport = TypeVar("_Transport", bound=Transport)


def attempt(
    call: Callable[[], _Result], sdk_errors: tuple[type[Exception], ...]
) -> _Result | SdkFailure:
    """Make an SDK call so that no traceback keeps the SDK's objects alive.

    Spinnaker aborts the process at exit if anything still refers to a camera, so our errors are
    never chained to its own, and Ctrl-C passes through with its frames emptied.
    """
    try:
        return call()
    except sdk_errors as error:
        traceback.clear_frames(error.__traceback__)
        text = " ".join(str(error).split()).rstrip(".")
        return SdkFailure(type(error).__name__, getattr(error, "errorcode", None), text)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise


def translated(
    method: Callable[Concatenate[_Transport, _Arguments], _Result],
) -> Callable[Concatenate[_Transport, _Arguments], _Result]:
    """Turn a transport method's SDK errors into a lost camera or a refusal."""

    @functools.wraps(method)
    def call(self: _Transport, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        result = attempt(lambda: method(self, *args, **kwargs), self.sdk_errors)
        if not isinstance(result, SdkFailure):
            return result
        if not self.responds():
            raise lost_error(self.name)
        request = " ".join([method.__name__, *map(str, args)])
        raise CameraError(
            f"The {self.name} failed to {request}: {result.text}. "
            "Check its settings in the rig file, and power it off and on if this continues."
        )

    return call


def lost_error(name: str) -> CameraLostError:
    """For a camera that no longer answers. `name` is its transport's."""
    return CameraLostError(f"The {name} stopped answering. Check its cable and power.")
