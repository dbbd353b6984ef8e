"""The findings of `heatlight doctor` and `heatlight rig test`, and the runner that both use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from heatlight import errors
from heatlight.workflows.supervisor import WorkerError

# Only a problem stops a field day. A note is about something that may not be wanted at all.
Status = Literal["ok", "note", "warning", "problem"]
Value = TypeVar("Value")
Figures = dict[str, Any]  # what a step of `rig test` measured, for its report

_REPORT_IT = "Please send us the report."
_CALIBRATE = "Run `heatlight calibrate` on this rig."
_MAKE_ROOM = "Free some space, or put the session on another disk."
_SWITCH_OFF = "off gamma, look-up tables and HDR modes, under [visible.nodes] in the rig file."
# How bad each finding is, and what to do about it. An error is a problem, and has its own advice.
_FINDINGS: dict[str, tuple[Status, str]] = {
    "ok": ("ok", ""),
    "not_measured": ("note", ""),
    "crashed": ("problem", "Install it again, for this version of Python and NumPy."),
    "no_torch": ("warning", "Capture does not need it."),
    "no_encoder": ("warning", "Until then albedos are poorer. Capture does not need it."),
    "no_disk": ("problem", "Connect it."),
    "disk_full": ("problem", f"It is full. {_MAKE_ROOM}"),
    "disk_low": ("warning", f"A field day can fill it. {_MAKE_ROOM}"),
    "not_writable": ("warning", "You may not write there. Put the session in another folder."),
    "not_calibrated": ("warning", f"Shots are saved all the same. {_CALIBRATE}"),
    "poor_calibration": ("warning", f"It is poor. {_CALIBRATE}"),
    "wrong_rate": ("warning", "Check frame_rate_hz in the rig file, and the link's bandwidth."),
    "frame_loss": ("warning", "Give it its own port and a short cable, and close other programs."),
    "pauses": ("note", ""),
    "clock_drift": ("warning", f"Pairs may be further apart than recorded. {_REPORT_IT}"),
    "stale_exposure": ("problem", f"Brackets would be merged wrongly. {_REPORT_IT}"),
    "gamma": ("problem", f"Albedos would be wrong. Switch {_SWITCH_OFF}"),
    "not_linear": ("warning", f"If no lamp flickered, switch {_SWITCH_OFF}"),
    "dead_pixels": ("warning", "They show as specks. The maker's software can correct them."),
    "delay": ("warning", "Setting latency_ms corrects it."),
}
_CODE_BY_ERROR: dict[type[Exception], str] = {
    errors.MissingDependencyError: "missing_library",
    errors.CameraNotFoundError: "no_camera",
    errors.CameraBusyError: "camera_busy",
    errors.CameraPermissionError: "no_permission",
    errors.CameraTimeoutError: "no_frames",
    errors.CameraError: "camera_error",
    errors.CalibrationError: "bad_calibration",
    errors.HeatlightError: "failed",
}
_SDK_CODES = ("missing_sdk", "wrong_numpy", "no_producer")  # errors that carry their own


class NotMeasuredError(errors.HeatlightError):
    """The camera or the scene does not allow a measurement. It is no fault of the rig's."""


@dataclass(frozen=True, slots=True)
class Check:
    subject: str
    status: Status
    code: str  # for programs, such as "camera_busy"
    message: str  # what was found and, unless all is well, what to do


class Checks(list[Check]):
    """Findings in order. A step that fails becomes one of them, and the other steps go on."""

    @property
    def ok(self) -> bool:
        return all(check.status != "problem" for check in self)

    def lines(self) -> Iterator[str]:
        """As a table, with a count of what is wrong."""
        width = max(12, *(len(check.subject) for check in self))
        for check in self:
            status = check.status.upper() if check.status == "problem" else check.status
            yield f"{status:<8} {check.subject:<{width}} {check.message}"
        statuses = [check.status for check in self]
        yield f"\nProblems: {statuses.count('problem')}. Warnings: {statuses.count('warning')}."

    def add(self, subject: str, found: str, **faults: object) -> None:
        """`faults` says for each code whether it applies. The first that does is the finding's."""
        code = next((code for code, applies in faults.items() if applies), "ok")
        status, advice = _FINDINGS[code]
        self.append(Check(subject, status, code, f"{found} {advice}".strip()))

    def run(self, subject: str, step: Callable[..., Value], *arguments: Any) -> Value | None:
        """The step's result, or None after adding its failure."""
        try:
            return step(*arguments)
        except errors.UsageError:
            raise
        except NotMeasuredError as error:
            self.add(subject, f"Not measured. {error}", not_measured=True)
        except WorkerError as error:
            self.add(subject, f"Its software {error}.", crashed=True)
        except errors.HeatlightError as error:
            code = next(code for kind, code in _CODE_BY_ERROR.items() if isinstance(error, kind))
            code = error.code if error.code in _SDK_CODES else code
            self.append(Check(subject, "problem", code, str(error)))
        return None
