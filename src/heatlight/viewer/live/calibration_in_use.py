"""The calibration that the next shot will carry, and where it came from."""

from dataclasses import dataclass
from pathlib import Path

from heatlight.calibration.files import load_calibration
from heatlight.calibration.summary import summarise
from heatlight.errors import HeatlightError
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration
from heatlight.rigs.rig import Rig


@dataclass(frozen=True, slots=True, kw_only=True)
class CalibrationStatus:
    standing: str  # its verdict, its origin if it has no verdict, or "none"
    description: str
    board: Board | None = None
    summary: tuple[str, ...] = ()
    has_report: bool = False


class CalibrationInUse:
    def __init__(self, rig: Rig, path: Path | None) -> None:
        """`path` is the file that the rig's calibration was read from, if any."""
        self.path = path
        self.problem: str | None = None  # why the saved calibration is not in use
        self._rig = rig

    def use_saved(self, path: Path) -> None:
        """One that no longer fits is only reported, since the page is where it gets replaced."""
        try:
            if path.exists():
                self.use(load_calibration(path), path)
        except HeatlightError as error:
            self.problem = f"The saved calibration is not in use. {error}"

    def use(self, calibration: Calibration, path: Path) -> bool:
        """Unless it is poor, and the one in use is not."""
        present = self._rig.calibration
        if present and _is_poor(calibration) and not _is_poor(present):
            if self.path == path:  # that file, and its report, are now the poor one's
                self.path = None
            return False
        self._rig.calibration, self.path, self.problem = calibration, path, None
        return True

    def status(self) -> CalibrationStatus:
        calibration, path = self._rig.calibration, self.path
        if calibration is None:
            description = "Shots are aligned from their pictures alone."
            return CalibrationStatus(standing="none", description=description)
        if not (quality := calibration.quality):
            source = path.name if path else "The rig's own"
            description = f"{source}. It was not fitted to a board."
            return CalibrationStatus(standing=calibration.origin, description=description)
        return CalibrationStatus(
            standing=quality.verdict,
            description=f"{f'{path.name}: ' if path else ''}{len(calibration.views)} poses of a "
            f"{calibration.board}, with an error of {quality.held_out_thermal_px:.2f} thermal "
            "pixels.",
            board=calibration.board,
            summary=tuple(summarise(calibration)),
            has_report=path is not None and report_picture(path).is_file(),
        )


def report_picture(calibration_path: Path) -> Path:
    return calibration_path.with_suffix(".report.png")


def _is_poor(calibration: Calibration) -> bool:
    return calibration.quality is not None and calibration.quality.verdict == "poor"
