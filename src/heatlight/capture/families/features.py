"""A camera's features: set by name, read back, and put back as they were found."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from heatlight.capture.backends import Feature, Transport
from heatlight.errors import CameraError, CameraLostError, CameraTimeoutError
from heatlight.model.camera_info import Setting

# Features that hold one value for each entry of a selector.
_SELECTORS = {
    "BalanceRatio": "BalanceRatioSelector",
    "BalanceRatioAbs": "BalanceRatioSelector",
    "ChunkEnable": "ChunkSelector",
    "CurrentIOConfig": "CurrentPort",
    "Gain": "GainSelector",
    "GainRaw": "GainSelector",
    "LineMode": "LineSelector",
    "LineSource": "LineSelector",
    "TriggerActivation": "TriggerSelector",
    "TriggerDelay": "TriggerSelector",
    "TriggerMode": "TriggerSelector",
    "TriggerOverlap": "TriggerSelector",
    "TriggerSource": "TriggerSelector",
}
_FLOAT_TOLERANCE = 0.02  # cameras round floats to their own steps


class Features:
    def __init__(self, transport: Transport, link: Any = None) -> None:
        """They are reached through the transport, or through a `link` of the camera's own."""
        transport.held.callback(self._restore)
        link = link or transport
        self.camera_name, self.vendor = transport.name, transport.found.vendor
        self.describe: Callable[[str], Feature] = partial(transport.call, link.describe)
        self.execute = partial(transport.call, transport.execute)
        self._write = partial(transport.call, link.write)
        # (feature, its selector's entry) -> the value found, in the order first set
        self._found: dict[tuple[str, Setting | None], Setting] = {}

    def first(self, *names: str) -> str | None:
        """The first of these names that the camera has: makers spell features differently."""
        return next((name for name in names if self.describe(name).exists), None)

    def get(self, name: str) -> Setting | None:
        """None for a feature that is absent or cannot be read."""
        return self.describe(name).value

    def number(self, name: str) -> float | None:
        """As `get`, and None also for text."""
        value = self.get(name)
        return None if value is None or isinstance(value, str) else value

    def entries(self, name: str) -> tuple[str, ...]:
        """An enumeration's choices; none if it is absent."""
        return self.describe(name).entries

    def set(self, name: str, wanted: Setting) -> None:
        """Raise `CameraError` unless the camera then holds this value."""
        feature = self.describe(name)
        if feature.value is None:
            raise self.error(f"has no setting called {name}", "no_feature", name)
        if (value := _acceptable(feature, wanted)) is None:
            fault = f"cannot set {name} to {wanted!r}: it takes {_choices(feature)}"
            raise self.error(fault, "bad_value", name)
        if value != feature.value and not feature.writable:
            raise self.error(f"does not let {name} change from {feature.value!r}", "locked", name)
        if not _agree(taken := self._change(name, feature, value), value):
            raise self.error(f"kept {name} at {taken!r}, not {wanted!r}", "not_taken", name)

    def set_if_present(self, name: str, wanted: Setting) -> None:
        """As `set`, but do nothing if the camera lacks the feature."""
        if self.get(name) is not None:
            self.set(name, wanted)

    def try_set(self, name: str, *candidates: Setting) -> bool:
        """Set the first of these values that the camera allows now, if any."""
        feature = self.describe(name)
        for candidate in candidates:
            value = _acceptable(feature, candidate)
            if value is not None and (feature.writable or value == feature.value):
                self.set(name, candidate)
                return True
        return False

    def set_nearest(self, name: str, wanted: float) -> float | None:
        """Move a number as near as its limits and step allow. Returns what the camera holds."""
        feature = self.describe(name)
        if feature.limits is None or feature.value is None:
            return None
        if not feature.writable:
            return float(feature.value)
        low, high = feature.limits
        value: float = float(min(max(wanted, low), high))
        if isinstance(feature.value, int):
            value = int(low + (round(value) - low) // feature.step * feature.step)
        return float(self._change(name, feature, value) or 0)

    def record(self, names: Iterable[str]) -> dict[str, Setting]:
        """These features and all that we set, as the camera reports them."""
        values = {}
        for name in sorted({*names, *(name for name, _ in self._found)}):
            with _unless_refused():
                if isinstance(value := self.get(name), Setting):
                    values[name] = value
        return values

    def _restore(self) -> None:
        """Undo our changes, the latest first, since a setting can lock an earlier one."""
        changes = list(reversed(self._found.items()))
        for (name, entry), value in changes * 2:  # a size and its offset each limit the other
            with _unless_refused():
                if entry is not None:
                    self.set(_SELECTORS[name], entry)
                self.set(name, value)

    def error(self, fault: str, code: str = "", feature: str | None = None) -> CameraError:
        """An error that reads "The <camera> <fault>", with what to do."""
        advice = "Check its table in the rig file, and that no other program is using it."
        return CameraError(f"The {self.camera_name} {fault}. {advice}", code=code, feature=feature)

    def _change(self, name: str, feature: Feature, value: Setting) -> Setting | None:
        entry = self.get(_SELECTORS[name]) if name in _SELECTORS else None
        if feature.value is not None:
            self._found.setdefault((name, entry), feature.value)
        if value == feature.value:
            return value
        self._write(name, value)
        return self.get(name)


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Pass over what a camera refuses, but not over a camera that has stopped answering."""
    try:
        yield
    except CameraError as error:
        if isinstance(error, CameraLostError | CameraTimeoutError):
            raise


def _acceptable(feature: Feature, wanted: Setting) -> Setting | None:
    """The value in the feature's own type, or None if the feature does not take it."""
    match feature.value, wanted:
        # Makers differ on whether a switch is a boolean or an On/Off enumeration.
        case bool(), _:
            return {"On": True, "Off": False, "True": True, "False": False}.get(str(wanted))
        case str(), bool() if feature.entries:
            return _acceptable(feature, "On" if wanted else "Off")
        case str(), str():
            return wanted if wanted in (feature.value, *(feature.entries or [wanted])) else None
        case (int() | float()) as held, (int() | float()) as number if type(number) is not bool:
            low, high = feature.limits or (-(2**63), 2**63)
            is_on_a_step = isinstance(held, float) or (number - low) % feature.step == 0
            if number == held or (low <= number <= high and is_on_a_step):
                return type(held)(number)
    return None


def _choices(feature: Feature) -> str:
    if feature.entries:
        return ", ".join(feature.entries)
    if feature.limits is None:
        return "true or false" if isinstance(feature.value, bool) else "text"
    steps = f" in steps of {feature.step}" if isinstance(feature.value, int) else ""
    return f"{feature.limits[0]:g} to {feature.limits[1]:g}{steps}"


def _agree(taken: Setting | None, value: Setting) -> bool:
    if isinstance(value, float) and isinstance(taken, float):
        return math.isclose(taken, value, rel_tol=_FLOAT_TOLERANCE, abs_tol=_FLOAT_TOLERANCE)
    return taken == value
