"""The table of an exported data set: one row for each shot."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from heatlight.atomic import atomic_file

MANIFEST_NAME = "manifest.csv"
Row = dict[str, Any]
COLUMNS = (
    *("shot_id", "taken_at", "source", "width_px", "height_px", "visible_camera"),
    *("thermal_camera", "exposures", "skew_ms", "distance_m", "verdict", "concerns"),
    *("has_temperature", "has_labels", "method", "tags", "note"),
)
# Spreadsheets in much of Europe split cells at semicolons, even inside our quotes.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def manifest_row(description: dict[str, Any]) -> Row:
    """The row for what a shot.json holds, which is already free of anything private."""
    cameras = {name: description[name] for name in ("visible_camera", "thermal_camera")}
    skew_s = description["skew_s"]
    row = {
        **{name: description.get(name) for name in COLUMNS},
        **{name: f"{c['vendor']} {c['model']}".strip() for name, c in cameras.items()},
        "width_px": description["size_px"][0],
        "height_px": description["size_px"][1],
        "exposures": len(description["exposures_s"]),
        "skew_ms": None if skew_s is None else round(skew_s * 1000, 3),
        "verdict": description["verdict"]["level"],
        "concerns": ", ".join(concern["code"] for concern in description["concerns"]),
        "has_temperature": cameras["thermal_camera"]["radiometry"] is not None,
        "tags": ", ".join(description["tags"]),
    }
    return {name: _cell(value) for name, value in row.items()}


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    # Without the byte-order mark, Excel garbles every accented letter.
    with atomic_file(path) as temporary, temporary.open("w", encoding="utf-8-sig", newline="") as f:
        writer = csv.DictWriter(f, columns)
        writer.writeheader()
        writer.writerows(rows)


def _cell(value: object) -> object:
    """Text on one line, with an apostrophe before whatever a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", value).split())
    return _FORMULA_START.sub(r"\1'", line)
