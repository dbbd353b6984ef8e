"""`heatlight rig test`: a guided check that measures what a driver can only take on trust.

Its report is fit to attach to a public bug report: it has no serials, paths or pictures.
"""

import json
import platform
import re
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from heatlight.atomic import write_whole
from heatlight.capture.camera import BANDS, Camera
from heatlight.capture.families.driver import Driver
from heatlight.errors import CameraLostError, UsageError
from heatlight.model.camera_info import Setting
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.model.progress import Progress, no_progress
from heatlight.rigs.person import UNPROMPTED, Human
from heatlight.rigs.rig import Rig, open_rig
from heatlight.rigs.rig_file import file_to_keep_in, keep_in_rig_file, load_rig
from heatlight.rigs.stream import CameraStream
from heatlight.workflows.calibrating.calibrate import check_destination
from heatlight.workflows.diagnosing import sensors, timing
from heatlight.workflows.diagnosing.checks import Checks, Figures
from heatlight.workflows.diagnosing.doctor import library_versions

SECONDS_RANGE = (3.0, 3600.0)
_REAL_SECONDS = 60.0  # real cameras fail rarely, and a real hand is untidy
_SIMULATED_SECONDS = 8.0
_LONGEST_WAVE_S = 20.0

# Features that tell one unit, its network, its owner or its place from any other.
_PRIVATE = re.compile(
    r"(?i:serial|address|gateway|subnet|guid|uuid|password|hostname|ssid|latitude|longitude)"
    r"|(?i:user_?(id|name|defined|data|memory)|device_?id|url|key|identity)"
    r"|(?i:unique|(chip|sensor|lens|camera)_?id|(nick|friendly|camera)_?name)"
    r"|MAC|GPS|IP(?![a-z])|SN(?![A-Z])|Gev(SCD|MCD)A"
)

REPORT_FORMAT_VERSION = 1
# Named one by one, so that a key which is added later is private by default.
_PUBLIC_KEYS = {
    *("backend", "family", "size_px", "pixel_format", "frame_rate_hz", "gain_db", "latency_ms"),
    *("trigger_line", "black_level_dn", "white_balance"),
}
_PUBLIC_FACTS = (
    *("vendor", "model", "backend", "size_px", "frame_rate_hz", "linear", "bayer_pattern"),
    *("black_level_dn", "white_level_dn", "exposure_range_s", "radiometry"),
)
_PATH_START = r"(?<![\w.])(?:[A-Za-z]:[\\/]|[\\/]+(?=[\w.]))"
_PATH_REST = r"(?:.*[\\/])?\S*"  # to the line's last slash, since folders' names have spaces
_ADDRESS_OR_SERIAL = (
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b|\b(?:[0-9A-Fa-f]{2}[:-]){5}[0-9A-Fa-f]{2}\b"
    r"|(?<=serial )\w*\d[\w-]*"
)


@dataclass(frozen=True, slots=True)
class RigTest:
    ok: bool  # no check found a problem
    checks: Checks
    measured: dict[str, Figures | None]  # None for what could not be measured
    latency_ms: dict[Band, float]  # for the camera that stamps late, if one does
    saved_to: Path | None  # the rig file, if that latency was kept in it
    report: Path


def run_rig_test(
    rig: str | Path,
    *,
    out: str | Path | None = None,
    seconds: float | None = None,
    human: Human = UNPROMPTED,
    keep: Callable[[str], bool] = lambda question: False,
    progress: Progress = no_progress,
) -> RigTest:
    """Measure a rig file's or preset's cameras, and write a report to `out`, a new file.

    Frames are counted for `seconds`, and the hand is filmed for as long, up to 20 s. `keep` is
    asked whether a latency that was found should go into the rig file.
    """
    config = load_rig(rig)
    if config.replay:
        raise UsageError("A replay rig has no camera to test. Give a real or simulated rig.")
    if seconds is None:
        seconds = _REAL_SECONDS if config.is_hardware else _SIMULATED_SECONDS
    if not SECONDS_RANGE[0] <= seconds <= SECONDS_RANGE[1]:
        raise UsageError(
            f"A test cannot count frames for {seconds:g} s. "
            f"Give {SECONDS_RANGE[0]:g} to {SECONDS_RANGE[1]:g}."
        )
    path = _report_path(rig, out)
    # A trigger would tie one camera's rate to the other's.
    free = config.model_copy(update={"shot": config.shot.model_copy(update={"trigger": "free"})})
    checks = Checks()
    with open_rig(free, calibrated=False) as opened:
        measured = _measure(opened, checks, opened.person(human), seconds, progress)
        cameras = {str(stream.band): _camera(opened, stream, checks) for stream in opened.both}
    findings = {"checks": checks, "measured": measured, "shot": config.shot}
    write_report(path, findings | cameras, [opened.info(band).serial for band in BANDS])
    latency_ms, saved_to = {}, None
    if any(check.code == "delay" for check in checks) and (delay := measured["delay"]):
        # Only a difference is known, so raise the late camera's: no stamp moves into the future.
        band: Band = "thermal" if delay["thermal_late_ms"] > 0 else "visible"
        in_force = opened.info(band).settings.get("latency_ms", config.cameras[band].latency_ms)
        latency_ms[band] = value = round(float(in_force or 0) + abs(delay["thermal_late_ms"]), 1)
        file, source = file_to_keep_in(rig), f"rig test, {date.today()}"
        if file and keep(f"Keep latency_ms = {value:g} for the {band} camera in {file}?"):
            saved_to = keep_in_rig_file(rig, band, {"latency_ms": value}, source=source)
    return RigTest(checks.ok, checks, measured, latency_ms, saved_to, path)


def _measure(
    rig: Rig, checks: Checks, person: Human, seconds: float, progress: Progress
) -> dict[str, Figures | None]:
    measured: dict[str, Figures | None] = {}

    def measure(subject: str, step: Callable[..., Figures], *arguments: Any) -> Figures:
        measured[key := subject.replace(" ", "_")] = checks.run(subject, step, checks, *arguments)
        return measured[key] or {}

    def look(subject: str, step: Callable[..., Figures], *arguments: Any) -> Figures:
        progress("Looking at the blanks", len(measured), 5)
        with rig.hold("test"):
            with suppress(CameraLostError):  # the step fails too, and says why
                rig.wait_until_live()
            return measure(subject, step, *arguments)

    def film(stage: str, duration_s: float, see: Callable[[Band, Frame], None]) -> None:
        with closing(rig.burst(duration_s, lambda _, *steps: progress(stage, *steps))) as frames:
            for band, frame in frames:
                see(band, frame)

    person.ask("show_blank")
    look("shutter freeze", timing.shutter_freeze, rig.thermal)
    lag = look("exposure lag", sensors.exposure_lag, rig.visible)
    look("linearity", sensors.linearity, rig.visible, lag.get("stale_frames", 0))
    for stream in (rig.visible, rig.thermal):
        look(f"{stream.band} pixels", sensors.uniformity, stream)

    person.ask("wave_hand")
    films = {band: timing.Film(band) for band in BANDS}
    wave_s = min(seconds, _LONGEST_WAVE_S)
    checks.run("delay", film, "Filming the hand", wave_s, lambda band, new: films[band].add(new))
    measure("delay", timing.delay_between, *films.values())
    person.prompt("show_scene")

    # Last, so that the user need not stay.
    arrivals: dict[Band, list[timing.Arrival]] = {band: [] for band in BANDS}

    def note(band: Band, frame: Frame) -> None:
        times_ns = frame.host_time_ns, frame.device_time_ns, host_now_ns()
        arrivals[band].append(timing.Arrival(frame.frame_id, *times_ns))

    checks.run("streams", film, "Counting frames", seconds, note)
    for band in BANDS:
        stated_hz = rig.info(band).frame_rate_hz
        measure(f"{band} stream", timing.stream_timing, band, arrivals[band], stated_hz)
    return measured


def _report_path(rig: str | Path, out: str | Path | None) -> Path:
    names = (Path(f"{Path(rig).stem}.rig-test-{number}.json") for number in count(1))
    path = Path(out) if out else next(name for name in names if not name.exists())
    if path.exists():
        raise UsageError(f"{path} exists already. Give --out a new file's name.")
    check_destination(path)
    return path


def _camera(rig: Rig, stream: CameraStream, checks: Checks) -> dict[str, Any]:
    spec = rig.config.cameras[stream.band]
    return {
        **{name: getattr(stream.info, name) for name in _PUBLIC_FACTS},
        "rig_file": spec.model_dump(include=_PUBLIC_KEYS, exclude_none=True),
        "nodes": checks.run(f"{stream.band} nodes", stream.call, node_dump) or {},
    }


def node_dump(camera: Camera) -> dict[str, Setting]:
    """An open camera's features by name, without serial numbers, addresses or given names.

    A GenICam camera gives all that can be read, which may take seconds; others give the settings
    that are stored with a shot. Call it from the thread that uses the camera.
    """
    features = camera.read_features() if isinstance(camera, Driver) else {}
    serial = camera.info.serial
    own_serial = re.compile(rf"(?<!\d)0*{re.escape(serial)}(?!\d)" if len(serial) > 3 else "(?!)")
    return {
        name: value
        for name, value in sorted((camera.info.settings | features).items())
        if not _PRIVATE.search(name) and not own_serial.search(str(value))
    }


def write_report(path: Path, findings: dict[str, Any], serials: list[str]) -> None:
    """Any text may name a camera, its address or a file in the user's folder, so all is cleaned."""
    home = [re.escape(str(Path.home()))] if Path.home().name else []
    paths = f"(?:{'|'.join([*home, _PATH_START])}){_PATH_REST}"
    known = [re.escape(each) for each in serials if len(each) > 3]
    private = re.compile("|".join([paths, _ADDRESS_OR_SERIAL, *known]))

    def cleaned(table: dict[str, Any]) -> dict[str, Any]:
        # A firmware's version can look like an address.
        texts = (name for name in table if isinstance(table[name], str) and "Version" not in name)
        return table | {name: private.sub("[removed]", table[name]) for name in texts}

    text = json.dumps(to_jsonable_python(findings, inf_nan_mode="null"))
    report = {
        "format_version": REPORT_FORMAT_VERSION,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "versions": library_versions(),
        **json.loads(text, object_hook=cleaned),
    }
    write_whole(path, json.dumps(report, indent=2) + "\n")
