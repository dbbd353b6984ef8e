"""Shots by count or by interval, with nobody at the keyboard."""

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from heatlight.errors import ShotError, UsageError
from heatlight.model.progress import Progress, no_progress
from heatlight.rigs.config.rig_file import RigConfig
from heatlight.rigs.rig import Rig
from heatlight.workflows.capturing.field_day import FieldDay, MirrorChoice, open_field_day
from heatlight.workflows.capturing.plan import ShotPlan
from heatlight.workflows.capturing.reports import CaptureReport
from heatlight.workflows.decomposing.options import DecomposeOptions

LONGEST_INTERVAL_S = 7 * 24 * 3600


def check_series(shots: int | None, interval_s: float) -> None:
    if shots is not None and shots < 1:
        raise UsageError(f"There is no taking {shots} shots. Ask for 1 or more.")
    if not 0 <= interval_s <= LONGEST_INTERVAL_S:
        raise UsageError(f"An interval of {interval_s:g} s is not possible. Give up to a week.")


def shoot_series(
    day: FieldDay,
    plan: ShotPlan,
    *,
    shots: int | None,
    interval_s: float = 0.0,
    progress: Progress = no_progress,
) -> None:
    """Start a shot every `interval_s`, without end if `shots` is None.

    A shot that the rig cannot take is recorded, and the next is tried. A lost camera or a full
    disk ends the series.
    """
    check_series(shots, interval_s)
    due_s = time.monotonic()
    for _ in itertools.count() if shots is None else range(shots):
        time.sleep(max(due_s - time.monotonic(), 0))
        try:
            day.take(plan, progress=progress)
        except ShotError as error:
            day.record_failure(error)
        # After a slow shot the series slips, and does not hurry to catch up.
        due_s = max(due_s + interval_s, time.monotonic())


def capture_session(
    session: str | Path,
    rig: str | Path | RigConfig | Rig,
    *,
    shots: int = 1,
    interval_s: float = 0.0,
    note: str = "",
    tags: Sequence[str] = (),
    distance_m: float | None = None,
    transient_s: float | None = None,
    burst_s: float | None = None,
    calibration: str | Path | None = None,
    mirror: MirrorChoice = None,
    decompose: DecomposeOptions | bool = False,
    progress: Progress = no_progress,
) -> CaptureReport:
    """`heatlight capture --shots N` in one call. See the report's `partly_failed`.

    A shot starts every `interval_s` seconds, and gets `note`, `tags` and the working distance
    `distance_m`. `transient_s` first films the scene warming under a lamp; `burst_s` records every
    frame for that long instead. The rest are as for `open_field_day`.
    """
    plan = ShotPlan(
        note=note, tags=tags, distance_m=distance_m, transient_s=transient_s, burst_s=burst_s
    )
    check_series(shots, interval_s)
    with open_field_day(
        session, rig, calibration=calibration, mirror=mirror, decompose=decompose, progress=progress
    ) as day:
        shoot_series(day, plan, shots=shots, interval_s=interval_s, progress=progress)
    return day.report
