"""Pairs that the user lists in a CSV file: a photograph and a thermal image on each line."""

import csv
import json
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from heatlight.errors import InputError
from heatlight.imaging.formats.guards import OpenFile, read_whole
from heatlight.imaging.formats.known import BY_SUFFIX
from heatlight.imaging.formats.names import BAND_WORDS, stem_of, words
from heatlight.imaging.pairing.by_name import FilePair, FoundPairs, Unmatched, named_apart

MAX_LIST_BYTES = 32 * 2**20  # over 100,000 pairs with long paths
_NOT_IN_NAMES = re.compile(r'[\\/:*?"<>|\x00-\x1f]')  # a name becomes a folder's
_LONGEST_NAME = 60
_SUFFIXES = (*BY_SUFFIX, ".txt")


def listed_pairs(path: str | Path, folders: Sequence[Path] = ()) -> FoundPairs:
    """Relative names are looked for in `folders`, and then beside the list.

    A heading may say which column is which, and give a `name`. With none, visible comes first.
    """
    path = Path(path)
    rows = _rows(path)
    first = next((index for index, row in enumerate(rows) if len(_file_columns(row)) > 1), None)
    if first is None:
        raise InputError(
            f"{path} lists no pairs. Give each line two file names with their suffixes: the "
            "photograph, and then the thermal image."
        )
    start, visible, thermal, name = _layout(rows, first, path)
    pairs: dict[tuple[Path, Path], FilePair] = {}
    unmatched = []
    for line, row in enumerate(rows[start:], start + 1):
        cells = [
            row[at] if at is not None and at < len(row) else "" for at in (visible, thermal, name)
        ]
        if all(map(_is_file_name, cells[:2])):
            files = (
                _located(cells[0], [*folders, path.parent]),
                _located(cells[1], [*folders[::-1], path.parent]),
            )
            label = _NOT_IN_NAMES.sub("_", cells[2]).strip(". ")[:_LONGEST_NAME] or stem_of(
                files[0]
            )
            pairs.setdefault(files, FilePair(label, *files))
        elif any(row) and row != rows[start - 1] and not row[0].startswith("#"):
            reason = (
                f"line {line} does not name two image files: {', '.join(filter(None, row))[:80]}"
            )
            unmatched.append(Unmatched(path, reason))
    return FoundPairs(named_apart(list(pairs.values())), tuple(unmatched))


def _rows(path: Path) -> list[list[str]]:
    """One for each line, so that a row's place is its line; a cell may run over several."""
    data = read_whole(OpenFile(path, {}).path, MAX_LIST_BYTES)
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()

    def pairs_with(delimiter: str) -> int:
        return sum(
            len(_file_columns(line.replace('"', "").split(delimiter))) > 1 for line in lines[:200]
        )

    reader = csv.reader(
        lines, delimiter=max(",;\t|", key=pairs_with), skipinitialspace=True, strict=True
    )
    rows: list[list[str]] = []
    try:
        for row in reader:
            rows += [[cell.strip() for cell in row], *[[]] * (reader.line_num - len(rows) - 1)]
    except csv.Error as error:
        raise InputError(
            f"{path}, line {len(rows) + 1}: {error}. Check its quotation marks."
        ) from error
    return rows


def _layout(rows: list[list[str]], first: int, path: Path) -> tuple[int, int, int, int | None]:
    """Where the pairs start, and the columns of the visible file, the thermal file and the name."""
    columns = _file_columns(rows[first])
    for index in reversed(range(first)):
        heading = rows[index]
        bands = [{BAND_WORDS.get(word) for word in words(cell)} - {None} for cell in heading]
        found = [
            [at for at in columns if bands[at : at + 1] == [{band}]]
            for band in ("visible", "thermal")
        ]
        if [len(each) for each in found] == [1, 1]:
            name = next((at for at, cell in enumerate(heading) if cell.casefold() == "name"), None)
            return index + 1, found[0][0], found[1][0], name
    if len(columns) > 2:
        raise InputError(
            f"{path}, line {first + 1}, names {len(columns)} files. Head two of the columns "
            "`visible` and `thermal`."
        )
    start = next(index for index, row in enumerate(rows) if index == first or _file_columns(row))
    return start, columns[0], columns[1], None


def _file_columns(row: list[str]) -> list[int]:
    return [at for at, cell in enumerate(row) if _is_file_name(cell)]


def _is_file_name(cell: str) -> bool:
    return cell.strip().lower().endswith(_SUFFIXES) and not cell.startswith("#")


def _located(cell: str, folders: Sequence[Path]) -> Path:
    """A file that is nowhere is left for reading to report, so that the other pairs go in."""
    if "\ufffd" in cell:
        raise InputError(f"The name {cell!r} in the list is not UTF-8. Save it as CSV UTF-8.")
    names = [unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")]
    tried = [folder / name for folder in folders for name in names]
    return next((each for each in tried if os.path.exists(each)), tried[0])  # noqa: PTH110 (never raises)
