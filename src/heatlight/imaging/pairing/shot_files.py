"""Sorting users' files into what makes a shot: pairs, and radiometric JPEGs on their own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import InputError, UsageError
from heatlight.imaging.formats.guards import OpenFile
from heatlight.imaging.formats.known import band_of_suffix, format_of, read_file
from heatlight.imaging.formats.names import named_band, stem_of
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.imaging.pairing.by_list import listed_pairs
from heatlight.imaging.pairing.by_name import FilePair, Unmatched, find_pairs

_JPEG = (".jpg", ".jpeg")


@dataclass(frozen=True, slots=True)
class ShotFiles:
    name: str
    files: tuple[Path, ...]  # visible and thermal, or one file that should hold both


def find_shot_files(
    paths: Sequence[Path], pairs: str | Path | None = None
) -> tuple[list[ShotFiles], list[Unmatched]]:
    """Every possible shot in some files and folders, and the files that belong to none.

    With `pairs`, a CSV file, the shots are those that it lists, and `paths` are where to look.
    """
    if pairs is not None:
        if stray := next((path for path in paths if not path.is_dir()), None):
            raise UsageError(
                f"With a list of pairs, give only the folders to look in, not {stray}."
            )
        found = listed_pairs(pairs, paths)
        shots = [ShotFiles(pair.name, (pair.visible, pair.thermal)) for pair in found.pairs]
        return shots, list(found.unmatched)
    found = find_pairs(paths)
    if len(found.unmatched) == 2 and _is_given_as_pair(paths):
        return [ShotFiles(stem_of(paths[0]), tuple(paths))], []
    sources = []
    alone = list(found.unmatched)
    for pair in found.pairs:
        # A file's own counts are better than anything exported from them.
        if _holds_both(pair.visible) and not _holds_both(pair.thermal):
            alone += _split(pair)
        else:
            sources.append(ShotFiles(pair.name, (pair.visible, pair.thermal)))
    unmatched = []
    for item in alone:
        is_given_alone = item.path in paths and len(paths) == 1
        if is_given_alone or _holds_both(item.path, if_damaged=True):
            sources.append(ShotFiles(stem_of(item.path), (item.path,)))
        else:
            unmatched.append(_with_contents(item))
    return sources, unmatched


def _with_contents(item: Unmatched) -> Unmatched:
    """A JPEG's name does not show whether it holds heat, so say why it is no shot by itself."""
    if item.path.suffix.lower() not in _JPEG:
        return item
    is_thermal = format_of(OpenFile(item.path, {})).band == "thermal"
    held = "thermal data, but no photograph" if is_thermal else "no FLIR radiometric data"
    return Unmatched(item.path, f"{item.reason}; it has {held}")


def _split(pair: FilePair) -> list[Unmatched]:
    reason = f"{pair.visible.name} has thermal data of its own"
    return [Unmatched(pair.visible, ""), Unmatched(pair.thermal, reason)]


def _is_given_as_pair(paths: Sequence[Path]) -> bool:
    """Just two files, VISIBLE THERMAL, need not have matching names."""
    if len(paths) != 2 or not all(path.is_file() for path in paths):
        return False
    first, second = (band_of_suffix(path) or named_band(path) for path in paths)
    if first == "thermal" or _holds_both(paths[0], if_damaged=True):
        return False
    with suppress(InputError):
        if _holds_both(paths[1]) and isinstance(heat := read_file(paths[1]).contents, Thermogram):
            return first == "visible" or not heat.photograph
    return second == "thermal" or paths[1].suffix.lower() == ".npy"


def _holds_both(path: Path, *, if_damaged: bool = False) -> bool:
    try:
        return format_of(OpenFile(path, {})).band == "both"
    except InputError:
        return if_damaged and path.suffix.lower() in _JPEG  # reading it then reports the cause
