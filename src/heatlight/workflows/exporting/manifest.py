"""manifest.csv: a row for each shot of a data set, with whatever the user has written in it."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count, zip_longest
from pathlib import Path
from typing import Any

from heatlight.atomic import write_whole
from heatlight.errors import OutputError
from heatlight.storage.layout import SHOT_ID
from heatlight.workflows.exporting.folder import DESCRIPTION_NAME, ExportFolder, crc32

Row = dict[str, str]
MANIFEST_NAME = "manifest.csv"
SET_ASIDE_NAME = "manifest_set_aside.csv"
COLUMNS = (
    *("shot_id", "taken_at", "source", "width_px", "height_px", "visible_camera"),
    *("thermal_camera", "exposures", "skew_ms", "distance_m", "verdict", "concerns"),
    *("has_temperature", "has_labels", "method", "tags", "note"),
)
# Spreadsheets in much of Europe split cells at semicolons, even inside our quotes.
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


class Manifest:
    """The user's columns stay. So does a cell that they changed, until our value for it changes."""

    def __init__(self, folder: ExportFolder) -> None:
        """Withdraw the old manifest, since only a finished export has one."""
        self._folder, self._written = folder, folder.index.cells_crc32
        self._waiting = folder.edits_path / SET_ASIDE_NAME
        self.rows: list[Row] = []  # of the shots that have been written
        self._ours: dict[str, Row] = {}
        self._replaced: list[Row] = []
        # Format 1 kept the waiting rows inside the export, with only the user's columns.
        earlier = _by_shot(self._waiting) | _by_shot(folder.path / SET_ASIDE_NAME)
        listed = _by_shot(folder.path / MANIFEST_NAME)
        earlier |= {i: dict.fromkeys(COLUMNS, "") | row for i, row in listed.items()}
        for shot_id in folder.shot_ids():
            if shot_id in listed or folder.is_edited(f"{shot_id}/{DESCRIPTION_NAME}"):
                with suppress(KeyError, TypeError):  # it is no longer a description
                    earlier[shot_id] = self._with_described_text(shot_id, earlier.get(shot_id, {}))
        self._earlier = {
            shot_id: row
            for shot_id, row in earlier.items()
            if _checksums(row) != self._written.get(shot_id)
        }
        self._keep_waiting(self._earlier.values())
        folder.save_index()
        for name in (MANIFEST_NAME, SET_ASIDE_NAME):
            folder.remove(name)

    def row_for(self, description: dict[str, Any]) -> Row:
        """A shot's row. A note or tags that the user changed also go into `description`."""
        ours = _row(description)
        shot_id, row = ours["shot_id"], dict(ours)
        self._ours[shot_id] = _checksums(ours)
        if theirs := self._earlier.get(shot_id):
            row |= {name: text for name, text in theirs.items() if name not in COLUMNS}
            for name, written in self._written.get(shot_id, {}).items():
                text = theirs.get(name, "")
                if self._ours[shot_id].get(name) == written:
                    row[name] = text
                elif crc32(text.encode()) != written and text != ours.get(name):
                    self._replaced.append({"shot_id": shot_id, "column": name, "yours": text})
        if row["note"] != ours["note"]:
            description["note"] = row["note"]
        if row["tags"] != ours["tags"]:
            description["tags"] = [tag.strip() for tag in row["tags"].split(",") if tag.strip()]
        return row

    def write(self) -> int:
        """Returns how many of the user's rows wait beside the export for their shot's return."""
        if self._replaced:
            write_whole(self._folder.place_for_edit("replaced_cells.csv"), _table(self._replaced))
        with self._folder.writing(MANIFEST_NAME) as file:
            file.write_bytes(_table(self.rows, COLUMNS))
        listed = {row["shot_id"] for row in self.rows}
        self._written |= {shot_id: self._ours[shot_id] for shot_id in listed}
        waiting = [row for shot_id, row in self._earlier.items() if shot_id not in listed]
        for shot_id in self._written.keys() - listed - self._earlier.keys():
            del self._written[shot_id]
        self._keep_waiting(waiting)
        return len(waiting)

    def _with_described_text(self, shot_id: str, row: Row) -> Row:
        """The row, with any note or tags that were changed in shot.json."""
        described = _row(self._folder.description(shot_id))
        written, row = self._written.setdefault(shot_id, _checksums(described)), described | row
        if self._folder.is_edited(f"{shot_id}/{DESCRIPTION_NAME}"):
            for name in ("note", "tags"):  # if both files were edited, publish the shorter text
                texts = (row[name], described[name])
                edited = [text for text in texts if crc32(text.encode()) != written[name]]
                row[name] = min(edited or texts, key=len)
        return row

    def _keep_waiting(self, rows: Iterable[Row]) -> None:
        if rows := list(rows):
            write_whole(self._waiting, _table(rows))
        elif self._waiting.exists():
            self._waiting.unlink()
            with suppress(OSError):  # it stays if it holds anything else
                self._waiting.parent.rmdir()


def read_table(path: Path) -> list[Row]:
    """A manifest as a spreadsheet may have saved it. Every column gets a name of its own."""
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        if not text.strip():
            return []
        separator = max(",;\t", key=text.partition("\n")[0].count)
        names, *lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise OutputError(
            f"{path} cannot be read, and what you wrote in it would be lost. "
            'Close it, or save it as "CSV UTF-8".',
            code="manifest_unreadable",
        ) from error
    columns: dict[str, list[str]] = {}
    for number, (title, *cells) in enumerate(zip_longest(names, *lines, fillvalue=""), 1):
        if title.strip() or any(cells):
            title = title.strip() or f"column {number}"
            choices = chain([title], (f"{title} ({n})" for n in count(2)))
            columns[next(name for name in choices if name not in columns)] = cells
    if "shot_id" not in columns:
        raise OutputError(
            f"{path} has no shot_id column. Put it back, or move the file away.",
            code="manifest_unreadable",
        )
    columns["shot_id"] = [text.strip() for text in columns["shot_id"]]
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _by_shot(path: Path) -> dict[str, Row]:
    """The first row of each shot. Any others stay only in the file that is set aside."""
    rows = reversed(read_table(path))
    return {row["shot_id"]: row for row in rows if SHOT_ID.fullmatch(row["shot_id"])}


def _table(rows: list[Row], columns: Iterable[str] = ()) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(chain(columns, *rows))))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # without that mark, Excel garbles accented letters


def _checksums(row: Row) -> Row:
    """Not the text itself, which the user may have removed from the manifest for privacy."""
    return {name: crc32(text.encode()) for name, text in row.items()}


def _row(description: dict[str, Any]) -> Row:
    """Our row for what a shot.json holds, which is already free of anything private."""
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
        "tags": ", ".join(description.get("tags") or ()),
    }
    return {name: _cell(value) for name, value in row.items()}


def _cell(value: object) -> str:
    """Text goes on one line, with an apostrophe before whatever a spreadsheet would run."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    line = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", value).split())
    return _FORMULA_START.sub(r"\1'", line)
