"""Writing a commented rig file, for the cameras that are connected or from a preset."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from heatlight.atomic import explained_write_errors
from heatlight.capture.camera import FoundCamera, camera_title
from heatlight.errors import OutputError, UsageError
from heatlight.model.camera_spec import CameraSpec
from heatlight.model.frame import Band
from heatlight.rigs.rig_config import RIG_FORMAT_VERSION
from heatlight.rigs.rig_file import preset_names, preset_text
from heatlight.workflows.diagnosing.cameras import discover_cameras
from heatlight.workflows.diagnosing.checks import Checks

_TEMPLATE = """\
# A heatlight rig. `heatlight doctor --rig FILE` tries it, and docs/rigs.md explains every key.
version = {version}
# distance_m = 10.0  # the working distance, or inf, if the cameras stand side by side
# calibration = "morning.json"  # by default, beside this file and named after it

[visible]
{visible}
# `heatlight rig measure FILE` adds black_level_dn and white_balance here.

[thermal]
{thermal}

[shot]
# trigger = "free"         # or "software", or "hardware" with a sync cable
# frames_averaged = 5      # at each exposure
# max_exposures = 20       # the bracket is metered, and often needs fewer
# max_skew_ms = 10         # a pair further apart is retaken
# shutter_interval_s = 180 # the thermal shutter runs before a shot when this has passed
"""
_EXAMPLES: dict[Band, str] = {
    "visible": """\
# No visible camera was found, so this is an example to edit.
backend = "harvesters"  # any GenTL producer; or "pyspin", "pylon", "gige", or "uvc" for a webcam
# serial = "4103000000"  # needed only when several could be meant""",
    "thermal": """\
# No thermal camera was found, so this is an example to edit.
backend = "uvc"  # a Boson or a Lepton; or "pyspin", "harvesters" or "gige" for a FLIR A-series
# serial = "123456"  # needed only when several could be meant""",
}
_BUILT_IN_WORDS = ("integrated", "built-in", "facetime", "virtual")


@dataclass(frozen=True, slots=True)
class NewRig:
    path: Path
    preset: str | None = None
    cameras: dict[Band, str] = field(default_factory=dict)  # those that were found and chosen
    notes: list[str] = field(default_factory=list)


def write_new_rig(name: str, *, preset: str | None = None) -> NewRig:
    """Write NAME.toml, and never over a file. A name that is a preset's gives that preset."""
    if not Path(name).stem.strip(". ") or name.endswith(("/", os.sep)):
        raise UsageError(f"{name!r} is no name for a rig. Give one such as field-rig.")
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    if os.path.lexists(path):
        raise OutputError(f"{path} exists already, and was left as it is. Choose another name.")
    if (preset := preset or (path.stem if path.stem in preset_names() else None)) is None:
        return _write_for_connected(path)
    if preset not in preset_names():
        raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(preset_names())}.")
    _create(path, preset_text(preset))
    return NewRig(path, preset=preset)


def _write_for_connected(path: Path) -> NewRig:
    cameras = discover_cameras(checks := Checks())
    rig = NewRig(path, notes=[f"{c.subject}: {c.message}" for c in checks if c.status == "problem"])
    tables = dict(_EXAMPLES)
    for band in _EXAMPLES:
        candidates = sorted((c for c in cameras if c.band == band), key=_preference)
        if not candidates:
            rig.notes.append(
                f"No {band} camera was found, so [{band}] holds an example to edit. "
                "`heatlight doctor` may say why."
            )
            continue
        best, *others = candidates
        rig.cameras[band] = camera_title(best)
        lines = [f"# {camera_title(best)}", *_keys(best.spec)]
        for other in others:
            title = camera_title(other)
            lines += [f"# Also connected: {title}", *(f"#   {key}" for key in _keys(other.spec))]
            rig.notes.append(f"{title} is also connected: see the comments under [{band}].")
        tables[band] = "\n".join(lines)
    _create(path, _TEMPLATE.format(version=RIG_FORMAT_VERSION, **tables))
    return rig


def _preference(camera: FoundCamera) -> tuple[bool, bool]:
    """A linear camera before a webcam, and any webcam before a laptop's own."""
    is_built_in = any(word in camera.model.lower() for word in _BUILT_IN_WORDS)
    return camera.spec.family in ("webcam", "lepton"), is_built_in


def _keys(spec: CameraSpec) -> list[str]:
    return tomlkit.dumps(spec.model_dump(mode="json", exclude_defaults=True)).split("\n")[:-1]


def _create(path: Path, text: str) -> None:
    with explained_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        try:
            path.write_text(text, encoding="utf-8")
        except BaseException:
            path.unlink()
            raise
