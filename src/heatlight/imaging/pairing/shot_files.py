"""Sorting users' files into shots: pairs by name or from a list, and files that hold both."""

import csv
import os
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from heatlight.errors import InputError, UsageError
from heatlight.imaging.formats.base import OpenFile, decoding
from heatlight.imaging.formats.known import band_of_suffix, format_of, format_of_name
from heatlight.imaging.formats.tables import read_lines
from heatlight.imaging.pairing.by_name import (
    BAND_WORDS,
    FoundPairs,
    ShotFiles,
    Unmatched,
    find_pairs,
    named_apart,
    named_band,
    stem_of,
    words,
)
from heatlight.imaging.reading import open_image

_JPEG = (".jpg", ".jpeg")

MAX_LIST_BYTES = 32 * 2**20  # over 100,000 pairs with long paths
_NOT_IN_NAMES = re.compile(r'[\\/:*?"<>|\x00-\x1f]')  # a name becomes a folder's
_LONGEST_NAME = 60


def find_shot_files(paths: Sequence[Path], pairs: str | Path | None = None) -> FoundPairs:
    """Every possible shot in some files and folders, and the files that belong to none.

    With `pairs`, a CSV file, the shots are those that it lists, and `paths` are where to look.
    """
    if pairs is not None:
        if stray := next((path for path in paths if not path.is_dir()), None):
            raise UsageError(f"With a list of pairs, give only folders to look in, not {stray}.")
        return listed_pairs(pairs, paths)
    found = find_pairs(paths)
    if len(found.unmatched) == 2 and _is_given_as_pair(paths):
        return FoundPairs([ShotFiles(stem_of(paths[0]), tuple(paths))], [])
    sources, unmatched = [], []
    for pair in found.pairs:
        # A file's own counts are better than anything exported from them.
        is_beside = pair.visible.with_suffix("") == pair.thermal.with_suffix("")
        if _band_held(pair.visible) == "both" != _band_held(pair.thermal):
            whole, spare = pair.visible, pair.thermal
        elif is_beside and _band_held(pair.thermal) == "both":  # the other is its screenshot
            whole, spare = pair.thermal, pair.visible
        else:
            sources.append(pair)
            continue
        sources.append(ShotFiles(stem_of(whole), (whole,)))
        unmatched.append(Unmatched(spare, f"{whole.name} holds both images itself"))
    for item in found.unmatched:
        path, held = item.path, _band_held(item.path)
        # A damaged JPEG may have held both, and reading it reports the cause.
        is_whole = held == "both" or (held == "damaged" and path.suffix.lower() in _JPEG)
        if is_whole or [path] == list(paths) or _has_fourth_band(path):
            sources.append(ShotFiles(stem_of(path), (path,)))
        elif path.suffix.lower() in _JPEG:  # its name does not show whether it holds thermal data
            contents = "thermal data, but no photograph" if held else "no radiometric data"
            unmatched.append(Unmatched(path, f"{item.reason}; it has {contents}"))
        else:
            unmatched.append(item)
    return FoundPairs(sources, unmatched)


def _is_given_as_pair(paths: Sequence[Path]) -> bool:
    """Two files given as VISIBLE THERMAL are a pair, whatever their names."""
    if len(paths) != 2 or not all(path.is_file() for path in paths):
        return False
    first, second = (band_of_suffix(path) or named_band(path) for path in paths)
    if first == "thermal" or _band_held(paths[0]) == "both" or _has_fourth_band(paths[0]):
        return False
    with suppress(InputError), open_image(paths[1], {}) as file:
        if file.band == "both":
            return first == "visible" or not file.stored.photograph
    return second == "thermal" or paths[1].suffix.lower() == ".npy"


def _band_held(path: Path) -> str | None:
    """As the file's content gives it, with no pixel decoded."""
    with suppress(InputError), decoding(path), OpenFile(path, {}) as file:
        return format_of(file).band
    return "damaged"


def _has_fourth_band(path: Path) -> bool:
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(InputError), open_image(path, {}) as file:
            return bool(file.stored.photograph)
    return False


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
    pairs: dict[tuple[Path, Path], ShotFiles] = {}
    unmatched = []
    for line, row in enumerate(rows[start:], start + 1):
        cells = [
            row[at] if at is not None and at < len(row) else "" for at in (visible, thermal, name)
        ]
        if all(map(_is_file_name, cells[:2])):
            photograph = _located(cells[0], [*folders, path.parent])
            files = photograph, _located(cells[1], [*folders[::-1], path.parent])
            label = _NOT_IN_NAMES.sub("_", cells[2]).strip(". ")[:_LONGEST_NAME]
            pairs.setdefault(files, ShotFiles(label or stem_of(photograph), files))
        elif any(row) and row != rows[start - 1] and not row[0].startswith("#"):
            text = ", ".join(filter(None, row))[:80]
            unmatched.append(Unmatched(path, f"line {line} does not name two image files: {text}"))
    return FoundPairs(named_apart(list(pairs.values())), unmatched)


def _rows(path: Path) -> list[list[str]]:
    """One for each line, so that a row's place is its line; a cell may run over several."""
    with decoding(path), OpenFile(path, {}) as file:
        lines = read_lines(file, MAX_LIST_BYTES)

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
    name = cell.strip().lower()
    return bool(format_of_name(name) or name.endswith(".txt")) and not cell.startswith("#")


def _located(cell: str, folders: Sequence[Path]) -> Path:
    """A missing file is reported later, when it is read, so that the other pairs go in."""
    if "\ufffd" in cell:
        raise InputError(f"The name {cell!r} in the list is not UTF-8. Save it as CSV UTF-8.")
    names = [unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")]
    tried = [folder / name for folder in folders for name in names]
    return next((each for each in tried if os.path.exists(each)), tried[0])  # noqa: PTH110 (never raises)
