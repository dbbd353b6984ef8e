"""The grid of numbers in a CSV file, as camera software and spreadsheets save it."""

import csv
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.guards import decoding, read_whole
from heatlight.model.arrays import Pixels

MAX_TABLE_BYTES = 64 * 2**20  # over twice a 2048x1536 export
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_NUMBER = re.compile(
    r"([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?)(\s*[°º˚\ufffd]?\s*[CFK℃℉])?"
)
_RULE = re.compile(r"[-\s,;|]+")
_FRAME_LABEL = re.compile(r"(frame|image|bild)\W*\d+\W*", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(
    r"(\w+ )?(total|sum|mean|average|avg|min|max|minimum|maximum)s?\b", re.IGNORECASE
)


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    frames: list[Pixels]  # float64 (H, W), NaN where a cell is blank
    notes: list[str]  # the lines above and below the grid, and any units in its cells


@dataclass(frozen=True, slots=True, eq=False)
class _Row:
    line: int
    values: Pixels  # NaN where a cell is not a number
    texts: dict[int, str]  # by column, the cells that are neither numbers nor blank
    filled: int  # numbers, and marks for a missing one

    @property
    def label(self) -> str:
        return self.texts.get(0, "")


def read_table(path: Path) -> Table:
    data = read_whole(path, MAX_TABLE_BYTES)
    text = data.decode(json.detect_encoding(data), errors="replace")  # Excel also writes UTF-16
    if "\0" in text:
        raise InputError(f"{path} is damaged, or not text at all. Save it again as CSV.")
    lines = text.replace("\u2212", "-").splitlines()
    cell_units: set[str] = set()
    with decoding(path, "CSV"):
        rows = list(_rows(lines, cell_units, path))
    widest = max((row.filled for row in rows), default=0)
    # A line of dashes is a rule or a row of units, where a line of NaN is a row of pixels.
    rows = [row for row in rows if not _RULE.fullmatch(lines[row.line - 1])]
    full = [index for index, row in enumerate(rows) if 2 * row.filled > widest]
    if widest < 4 or len(full) < 2:
        raise InputError(
            f"{path} holds no grid of numbers. Export the image with one line for each row of "
            "pixels, and one cell for each pixel."
        )
    # Below the grid only words are a footer: bare numbers are a row, perhaps cut short.
    last = max(index for index, row in enumerate(rows) if index in full[-1:] or not row.texts)
    notes = [lines[row.line - 1] for row in rows[: full[0]] + rows[last + 1 :]]
    frames = [_grid(frame, path) for frame in _frames(rows[full[0] : last + 1])]
    if len({frame.shape for frame in frames}) != 1:
        raise InputError(f"The frames in {path} differ in size. Export one frame alone.")
    return Table(frames, notes + [f"({unit})" for unit in cell_units])


def _rows(lines: list[str], cell_units: set[str], path: Path) -> Iterator[_Row]:
    # Commas come late, since with any other delimiter they are decimal marks.
    sample = sorted(lines, key=lambda line: sum(map(line.count, "0123456789")))[-1] if lines else ""
    delimiter = next((mark for mark in ";\t|" if sample.count(mark) >= 3), None)
    if delimiter is None:
        is_spaced = re.search(r"\d +-?\d", sample) is not None
        delimiter = " " if is_spaced else ","
    marks: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
        values, texts, filled = np.full(len(cells), np.nan), {}, 0
        for column, cell in enumerate(map(str.strip, cells)):
            if found := _NUMBER.fullmatch(cell):
                values[column] = float(found[1].replace(",", "."))
                cell_units.update((found[2] or "")[-1:])
                filled += 1
            elif cell.casefold() in _MISSING:
                filled += 1
            elif cell:
                texts[column] = cell
        if filled >= 4:
            joined = "".join(cell for column, cell in enumerate(cells) if column not in texts)
            marks |= {mark: number for mark in ".," if mark in joined and mark not in marks}
        if filled or texts:
            yield _Row(number, values, texts, filled)
    if len(marks) == 2:
        raise InputError(
            f"{path} has numbers with a point (line {marks['.']}) and with a comma (line "
            f"{marks[',']}), so one may separate thousands. Save it with one decimal mark."
        )


def _frames(rows: list[_Row]) -> list[list[_Row]]:
    frames: list[list[_Row]] = [[]]
    for row in rows:
        if _FRAME_LABEL.fullmatch(row.label):
            frames.append([])
        # A line of words is a remark or names the columns. Among the rows, a full one is a fault.
        is_remark = not row.filled and (len(row.texts) <= 2 or not frames[-1])
        if not (is_remark or _SUMMARY_LABEL.match(row.label)):
            frames[-1].append(row)
    return [frame for frame in frames if frame]


def _grid(rows: list[_Row], path: Path) -> Pixels:
    ends = [np.flatnonzero(~np.isnan(row.values)).max(initial=-1) + 1 for row in rows]
    width = max(ends)
    first = int(all(math.isnan(row.values[0]) for row in rows))  # past any row labels
    for row in rows:
        for column, cell in row.texts.items():
            if first <= column < width or cell.startswith("#"):  # "#": a formula's error
                raise InputError(
                    f"{path}, line {row.line}, cell {column + 1}: {cell[:30]!r} is not a number. "
                    "Correct it, or leave the cell empty."
                )
        if len(row.values) < width:
            raise InputError(
                f"{path}, line {row.line}: {len(row.values)} cells where other lines have {width}. "
                "The file is truncated, or uses commas both as decimal marks and between cells. "
                "Export it again, with semicolons if your decimal mark is a comma."
            )
    grid = np.array([row.values[:width] for row in rows])
    margin = np.argmax(np.isfinite(grid).any(axis=0)) if width else 0
    return _without_numbering(_without_numbering(grid[:, margin:]).T).T


def _without_numbering(grid: Pixels) -> Pixels:
    """Drop a first row of 0, 1, 2... or 1, 2, 3..., which pandas and others write."""
    if min(grid.shape) < 3 or grid.shape[1] < 4:
        return grid
    with np.errstate(invalid="ignore"):
        counts_up = (np.diff(grid[:2, 1:]) == 1).all(axis=1)
    return grid[1:] if counts_up[0] and not counts_up[1] and grid[0, 1] in (0, 1, 2) else grid
