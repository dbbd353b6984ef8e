"""Calibration files: our versioned JSON, and the way in for other programs' files."""

import json
import re
import shutil
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import ValidationError

from heatlight.atomic import atomic_file, write_whole
from heatlight.calibration.foreign import convert, parse_yaml
from heatlight.calibration.mapping import check_sizes, homography_at, thermal_pixel_px
from heatlight.errors import CalibrationError, HeatlightError
from heatlight.model.calibration import FORMAT_VERSION, Calibration

MAX_FILE_BYTES = 32 << 20
_MOST_YAML_CHARACTERS = 1 << 18
_OPENCV_PAIR = ("intrinsics", "extrinsics")
_REMEDY = "Restore it from a copy, or calibrate again."


def save_calibration(calibration: Calibration, path: str | Path) -> None:
    text = calibration.model_dump_json(indent=2, exclude_none=True)
    # One line for each point or matrix row.
    text = re.sub(r"\[\n[-+\d\s.,e]+\]", lambda row: json.dumps(json.loads(row[0])), text)
    write_whole(Path(path), text + "\n")


def replace_calibration(calibration: Calibration, path: Path) -> tuple[Path, Path | None]:
    """Save without losing what is at `path`. Returns where the new and the earlier file now are.

    The earlier file is copied aside.
    """
    target, earlier = destination_for(calibration, path), None
    if target != path:
        earlier = path
    elif path.is_file():
        earlier = unused_name(path, "earlier")
        with atomic_file(earlier) as temporary:
            shutil.copyfile(path, temporary)
    save_calibration(calibration, target)
    return target, earlier


def destination_for(calibration: Calibration, path: Path) -> Path:
    """A poor calibration never displaces a better one for frames of its size, and goes aside."""
    with suppress(CalibrationError):
        earlier = load_calibration(path)
        check_sizes(earlier, calibration.visible_size_px, calibration.thermal_size_px)
        if _is_poor(calibration) and not _is_poor(earlier):
            return unused_name(path, "poor")
    return path


def unused_name(path: Path, label: str) -> Path:
    names = (path.with_name(f"{path.stem}.{label}-{n}{path.suffix}") for n in count(1))
    return next(name for name in names if not name.exists())


def load_calibration(path: str | Path) -> Calibration:
    """Read a file from `heatlight calibrate`, OpenCV or Kalibr. CalibrationError if faulty."""
    path = Path(path)
    fields = _read_fields(path)
    calibration = (_validated if "format_version" in fields else _converted)(fields, path)
    _check_geometry(calibration, path)
    return calibration


def _validated(fields: dict[str, Any], path: Path) -> Calibration:
    version = fields["format_version"]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise CalibrationError(
            f"{path} has format version {version}, and this heatlight reads up to "
            f"{FORMAT_VERSION}. Upgrade heatlight.",
            code="newer_format",
        )
    try:
        return Calibration.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        problem = f"{place}: " * bool(place) + first["msg"].removeprefix("Value error, ")
        raise CalibrationError(f"{path} is damaged ({problem}). {_REMEDY}") from error
    except HeatlightError as error:
        raise CalibrationError(f"{path} describes an impossible board. {error}") from error


def _is_poor(calibration: Calibration) -> bool:
    return calibration.quality is not None and calibration.quality.verdict == "poor"


def _converted(fields: dict[str, Any], path: Path) -> Calibration:
    if path.stem in _OPENCV_PAIR:  # OpenCV's own sample writes these two files
        for other in filter(Path.is_file, map(path.with_stem, _OPENCV_PAIR)):
            fields = _read_fields(other) | fields
    try:
        return convert(fields)
    except (ValueError, KeyError, TypeError, AttributeError, cv2.error) as error:
        causes: dict[type, str] = {ValueError: str(error), KeyError: f"it has no {error}"}
        cause = causes.get(type(error), "a value is of the wrong kind")
        raise CalibrationError(
            f"{path} is not a heatlight calibration, as it has no format_version, nor a usable "
            f"one from OpenCV or Kalibr: {cause}. Correct it, or run `heatlight calibrate`.",
            code="unknown_calibration",
        ) from error


def _read_fields(path: Path) -> dict[str, Any]:
    def without_repeats(items: list[tuple[str, object]]) -> dict[str, object]:
        for key, times in Counter(key for key, _ in items).items():
            if times > 1:
                raise ValueError(f"{key!r} is given twice")
        return dict(items)

    kind = "JSON"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CalibrationError(
                f"{path} is over {MAX_FILE_BYTES >> 20} MiB, too large for a calibration. "
                "Give a file that `heatlight calibrate` wrote.",
                code="too_large",
            )
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        if text.lstrip().startswith("{") or len(text) > _MOST_YAML_CHARACTERS:
            fields = json.loads(text, object_pairs_hook=without_repeats)
        else:
            kind = "JSON or YAML"
            fields = parse_yaml(text)
    except OSError as error:
        raise CalibrationError(
            f"Cannot read the calibration {path}: {error.strerror or error}. "
            "Check the path, or make one with `heatlight calibrate`.",
            code="unreadable",
        ) from error
    except (ValueError, RecursionError) as error:
        raise CalibrationError(f"{path} is not valid {kind} ({error}). {_REMEDY}") from error
    return fields if isinstance(fields, dict) else {}


def _check_geometry(calibration: Calibration, path: Path) -> None:
    """Catch edits that leave every field well formed."""
    stored = np.array(calibration.visible_from_thermal)
    with np.errstate(all="ignore"):
        try:
            agrees = not calibration.stereo or np.allclose(
                homography_at(calibration), stored, rtol=1e-4, atol=1e-6
            )
            usable = 1e-3 < thermal_pixel_px(calibration) < 1e4
        except np.linalg.LinAlgError:
            agrees = usable = False
    if not agrees:
        raise CalibrationError(
            f"In {path}, visible_from_thermal no longer follows from the lenses and stereo, so one "
            "was edited. Undo that; to change the distance, run "
            "`heatlight calibrate --from FILE --distance M`."
        )
    if not usable:
        raise CalibrationError(f"{path} does not map one image onto the other. {_REMEDY}")
