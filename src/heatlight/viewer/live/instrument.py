"""A field day's rig, to be watched, fired and calibrated from other threads."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heatlight.errors import UsageError
from heatlight.rigs.streams.status import RigStatus
from heatlight.viewer import typed
from heatlight.viewer.forms import PressForm
from heatlight.viewer.live import colour
from heatlight.viewer.live.calibration_in_use import CalibrationInUse, CalibrationStatus
from heatlight.viewer.live.calibrator import CalibratorState, LiveCalibrator
from heatlight.viewer.live.pictures import LiveViewer
from heatlight.viewer.live.presses import Press, PressLog
from heatlight.viewer.live.shutter import ShutterRelease
from heatlight.workflows.capturing.field_day import LOW_ROOM_SHOTS, FieldDay
from heatlight.workflows.capturing.measure_colour import ColourReference
from heatlight.workflows.capturing.plan import ShotPlan


@dataclass(frozen=True, slots=True, kw_only=True)
class InstrumentStatus:
    name: str
    cameras: RigStatus
    calibration: CalibrationStatus
    colour: dict[ColourReference, str]
    distance: str  # what an empty field means: metres, "inf", or "" for the calibration's own
    free_bytes: int
    shots_that_fit: int | None
    low_on_room: bool
    presses: tuple[Press, ...]  # every window's, newest first
    calibrator: CalibratorState


class Instrument:
    """It holds no setting of a window's: each press brings its own note, tags and distance."""

    def __init__(
        self,
        day: FieldDay,
        presses: PressLog,
        calibration: CalibrationInUse,
        *,
        rig_name: str | Path,
        calibration_out: Path,
        distance_m: float | None,
    ) -> None:
        self.day, self.calibration = day, calibration
        self._presses, self._rig_name = presses, rig_name
        self._usual_distance_m = distance_m or day.rig.config.distance_m
        self.shutter = ShutterRelease(day, presses)
        self.viewer = LiveViewer(day.rig, self.shutter.is_shooting)
        self.calibrator = LiveCalibrator(
            day.rig, self.viewer, calibration, day.session, calibration_out
        )

    def distance_m(self, field: str, name: str = "Distance") -> float | None:
        """What the Distance field means."""
        return typed.distance_m(field, name) or self._usual_distance_m

    def press(self, press_id: str, form: PressForm) -> Press:
        if form.kind in ("dark-frame", "grey-card"):
            measure = partial(colour.measure, form.kind, self.day.rig, self._rig_name)
            return self.shutter.measure(press_id, form.kind, measure)
        try:
            typed.check_length(form.note, form.tags)
            plan = ShotPlan(
                note=form.note,
                tags=typed.tags(form.tags),
                distance_m=self.distance_m(form.distance),
                burst_s=typed.burst_s(form.burst) if form.kind == "burst" else None,
            )
        except UsageError as error:
            return self._presses.refuse(press_id, form.kind, str(error))
        return self.shutter.press(press_id, plan)

    @property
    def is_low_on_room(self) -> bool:
        room = self.day.shots_that_fit()
        return room is not None and room < LOW_ROOM_SHOTS

    def status(self) -> InstrumentStatus:
        day = self.day
        return InstrumentStatus(
            name=day.rig.config.name,
            cameras=day.rig.status(),
            calibration=self.calibration.status(),
            colour=colour.colour_in_use(day.rig),
            distance=f"{self._usual_distance_m:g}" if self._usual_distance_m else "",
            free_bytes=day.writer.free_bytes(),
            shots_that_fit=day.shots_that_fit(),
            low_on_room=self.is_low_on_room,
            presses=self._presses.recent(),
            calibrator=self.calibrator.state,
        )

    def problems(self) -> list[str]:
        cameras, mirror = self.day.rig.status(), self.day.writer.mirror_problem
        problems = (
            cameras.visible.problem,
            cameras.thermal.problem,
            mirror and f"The mirror is not complete. {mirror}",
            self.calibration.problem,
        )
        return [problem for problem in problems if problem]

    def close(self) -> None:
        self.shutter.close()
        self.calibrator.close()
