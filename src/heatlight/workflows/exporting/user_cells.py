"""What users write into an export's manifest, which must outlive the next export."""

import csv
import io
from collections.abc import Callable, Sequence
from itertools import chain, count, zip_longest
from pathlib import Path

from heatlight.atomic import explained_write_errors
from heatlight.errors import OutputError
from heatlight.storage.layout import SHOT_ID
from heatlight.workflows.exporting.manifest import COLUMNS, MANIFEST_NAME, Row, write_table

SET_ASIDE_NAME = "manifest_set_aside.csv"
_ID = "shot_id"
# A spreadsheet rewrites times and numbers by itself, so a change to those is no edit.
_TEXT_COLUMNS = (
    "source",
    "visible_camera",
    "thermal_camera",
    "verdict",
    "concerns",
    "method",
    "tags",
    "note",
)


class UserCells:
    """Their own columns and rows, and their edits of our text, which move to `your_COLUMN`."""

    def __init__(self, folder: Path, as_written: Callable[[str], Row | None]) -> None:
        """`as_written` gives a shot's row as the last export wrote it, if that is known."""
        self._folder = folder
        self.columns: list[str] = []
        self._rows: list[Row] = []
        for name in (MANIFEST_NAME, SET_ASIDE_NAME):
            header, rows = read_table(folder / name)
            self._add_columns([column for column in header if column not in COLUMNS])
            for row in rows:
                written = as_written(row[_ID]) if name == MANIFEST_NAME else None
                is_ours = name == MANIFEST_NAME and SHOT_ID.fullmatch(row[_ID])
                cells = {k: v for k, v in row.items() if v and not (is_ours and k in COLUMNS)}
                for column in _TEXT_COLUMNS:
                    if written and (text := row.get(column)) and text != (written[column] or ""):
                        cells[f"your_{column}"] = text
                cells[_ID] = row[_ID]
                if any(cells[k] for k in cells if k != _ID) and cells not in self._rows:
                    self._add_columns([column for column in cells if column not in COLUMNS])
                    self._rows.append(cells)

    def set_all_aside(self) -> None:
        """Keep them safe while there is no manifest."""
        if self.columns or self._rows:
            self._write_set_aside(self._rows)

    def write_manifest(self, rows: Sequence[Row]) -> int:
        """Write our rows with their cells. Returns how many of their rows had no place in it."""
        merged, left = {row[_ID]: dict(row) for row in rows}, []
        unclaimed = set(merged)
        for cells in self._rows:
            if cells[_ID] in unclaimed:
                unclaimed.remove(cells[_ID])
                merged[cells[_ID]] |= cells
            else:
                left.append(cells)
        write_table(self._folder / MANIFEST_NAME, (*COLUMNS, *self.columns), merged.values())
        if left:
            self._write_set_aside(left)
        else:
            with explained_write_errors(self._folder):
                (self._folder / SET_ASIDE_NAME).unlink(missing_ok=True)
        return len(left)

    def _add_columns(self, columns: list[str]) -> None:
        self.columns += [column for column in columns if column not in self.columns]

    def _write_set_aside(self, rows: list[Row]) -> None:
        ours = [name for name in COLUMNS if name == _ID or any(name in row for row in rows)]
        write_table(self._folder / SET_ASIDE_NAME, (*ours, *self.columns), rows)


def read_table(path: Path) -> tuple[list[str], list[Row]]:
    """A manifest as a spreadsheet may have saved it. Every column gets a name of its own."""
    try:
        text = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        if not text.strip():
            return [], []
        separator = max(",;\t", key=text.partition("\n")[0].count)
        names, *lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise OutputError(
            f"{path} cannot be read, and what you wrote in it would be lost. "
            'Close it, or save it as "CSV UTF-8".'
        ) from error
    header: list[str] = []
    for index in range(max(map(len, [names, *lines]))):
        first = "".join(names[index : index + 1]).strip()
        if first or any(line[index : index + 1] not in ([], [""]) for line in lines):
            first = first or f"column {index + 1}"
            choices = chain([first], (f"{first} ({number})" for number in count(2)))
            first = next(name for name in choices if name not in header)
        header.append(first)
    if _ID not in header:
        raise OutputError(f"{path} has no {_ID} column. Put it back, or move the file away.")
    rows = [dict(zip_longest(header, line, fillvalue="")) for line in lines]
    return list(filter(None, header)), [row | {_ID: row[_ID].strip()} for row in rows]
