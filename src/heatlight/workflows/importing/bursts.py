"""Making shots of a burst's frames, paired by time."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np

from heatlight.errors import DamagedShotError, InputError, UsageError
from heatlight.imaging.pairing.by_name import Unmatched
from heatlight.model.frame import Band, Frame
from heatlight.model.progress import Progress
from heatlight.model.shot import Shot
from heatlight.rigs.pairing import FramePair, average, nearest_pairs
from heatlight.storage import layout
from heatlight.storage.burst_file import BurstSetup, last_whole_summary, part_paths, read_part
from heatlight.storage.session import Session
from heatlight.workflows.importing.sessions import FailedImport, ImportReport

_LEAST_TOLERANCE_S = 0.02
_USUAL_RATE_HZ = 9.0  # of the slowest thermal cameras, for one that does not say
# Live streams never end, so pairing waits for a later frame before it gives up a pair.
_NEVER = Frame(np.empty(0), 2**62)


def find_bursts(
    paths: Sequence[Path], into: Path, every_s: float | None
) -> tuple[list[Path], list[Path]]:
    """The bursts' folders among some paths, and the rest. With `every_s`, a session's count too."""
    if every_s is not None and not 0 < every_s < math.inf:
        raise UsageError(f"A shot cannot be made every {every_s:g} s. Give seconds above 0.")
    bursts, others = [], []
    for path in paths:
        is_day = every_s is not None and Session.is_at(path)
        found = _burst_folders(path / layout.BURSTS if is_day else path)
        bursts += found
        if not found or (is_day and path.resolve() != into.resolve()):
            others.append(path)
    if every_s is not None and not bursts:
        raise UsageError("--every is for a burst, such as day-1/bursts/burst-00001. Leave it out.")
    return list(dict.fromkeys(bursts)), others


def _burst_folders(path: Path) -> list[Path]:
    """The burst that a path is or is a part of, or those in a session's `bursts` folder."""
    folder = path.parent if path.is_file() and layout.PART_ID.fullmatch(path.stem) else path
    if not folder.is_dir():
        return []
    inside = (folder / name for name in layout.ids_in(folder, layout.BURST_ID))
    return [each for each in (folder, *inside) if layout.ids_in(each, layout.PART_ID, ".h5")]


def burst_shots(
    folder: Path, every_s: float | None, report: ImportReport, progress: Progress
) -> Iterator[Shot]:
    """One at a time. A damaged part costs only its own frames, and goes in the report."""
    name, parts = folder.resolve().name, part_paths(folder)
    setup, damaged = last_whole_summary(parts).setup, set()

    def frames(band: Band) -> Iterator[Frame]:
        for done, path in enumerate(parts, start=1):
            try:
                yield from read_part(path, band)
            except DamagedShotError as error:
                damaged.add(str(error))
            if band == "visible":
                progress(f"Importing {name}", done, len(parts))
        yield _NEVER

    first_ns, due_s, made, passed_over = None, 0.0, 0, 0
    for pair in nearest_pairs(frames("visible"), frames("thermal")):
        first_ns = pair.visible.host_time_ns if first_ns is None else first_ns
        time_s = (pair.visible.host_time_ns - first_ns) / 1e9
        tolerance_s = _tolerance_s(setup, pair)
        # A frame's time jitters, and the next one may be a whole period late.
        if time_s < due_s - min(tolerance_s, (every_s or 0) / 4):
            continue
        if pair.thermal.shutter == "running" or abs(pair.skew_s) > tolerance_s:
            passed_over += 1
            continue
        if every_s:
            due_s = every_s * (math.floor(max(time_s, due_s) / every_s + 0.25) + 1)
        made += 1
        yield _shot(setup, pair, name, time_s)
    report.failed.extend(FailedImport(name, (folder,), text) for text in sorted(damaged))
    if passed_over:
        reason = f"{passed_over} pairs of frames were out of step, or saw a closed shutter"
        report.unmatched.append(Unmatched(folder, reason))
    if not (made or damaged):
        raise InputError(f"No two frames of {folder} were taken together. Record another.")


def _tolerance_s(setup: BurstSetup, pair: FramePair) -> float:
    """A little over half the faster camera's period, unless a frame was lost."""
    periods_s = {b: 1 / (each.frame_rate_hz or _USUAL_RATE_HZ) for b, each in setup.cameras.items()}
    visible_s = max(periods_s["visible"], pair.visible.exposure_s or 0.0)
    return max(_LEAST_TOLERANCE_S, 0.6 * min(visible_s, periods_s["thermal"]))


def _shot(setup: BurstSetup, pair: FramePair, burst_id: str, time_s: float) -> Shot:
    return Shot(
        visible=(average([pair.visible]),),
        thermal=average([pair.thermal]),
        visible_camera=setup.cameras["visible"],
        thermal_camera=setup.cameras["thermal"],
        taken_at=setup.taken_at + timedelta(seconds=time_s),
        rig_name=setup.rig_name,
        skew_s=pair.skew_s,
        shutter=pair.thermal.shutter,
        sensor_temperature_k=pair.thermal.sensor_temperature_k,
        calibration=setup.calibration,
        distance_m=setup.distance_m,
        source_name=f"{burst_id}_{round(time_s * 1000):07d}ms",
    )
