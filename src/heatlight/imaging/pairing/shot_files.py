"""Sorting users' files into what makes a shot: pairs, and radiometric JPEGs on their own."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import InputError
from heatlight.imaging.formats.flir import open_flir
from heatlight.imaging.formats.names import band_of_format, named_band, stem_of
from heatlight.imaging.pairing.by_name import FilePair, Unmatched, find_pairs


@dataclass(frozen=True, slots=True)
class ShotFiles:
    name: str
    files: tuple[Path, ...]  # visible and thermal, or one file that should hold both


def find_shot_files(paths: Sequence[Path]) -> tuple[list[ShotFiles], list[Unmatched]]:
    """Every possible shot in some files and folders, and the files that belong to none."""
    found = find_pairs(paths)
    if len(found.unmatched) == 2 and _is_given_as_pair(paths):
        return [ShotFiles(stem_of(paths[0]), tuple(paths))], []
    sources = []
    alone = list(found.unmatched)
    for pair in found.pairs:
        if _is_flir(pair.visible):  # its counts are better than anything exported from them
            alone += _split(pair)
        else:
            sources.append(ShotFiles(pair.name, (pair.visible, pair.thermal)))
    unmatched = []
    for item in alone:
        is_given_alone = item.path in paths and len(paths) == 1
        if is_given_alone or _is_flir(item.path, if_damaged=True):
            sources.append(ShotFiles(stem_of(item.path), (item.path,)))
        elif item.path.suffix.lower() in (".jpg", ".jpeg"):
            unmatched.append(
                Unmatched(item.path, f"{item.reason}; it has no FLIR radiometric data")
            )
        else:
            unmatched.append(item)
    return sources, unmatched


def _split(pair: FilePair) -> list[Unmatched]:
    reason = f"{pair.visible.name} has thermal data of its own"
    return [Unmatched(pair.visible, ""), Unmatched(pair.thermal, reason)]


def _is_given_as_pair(paths: Sequence[Path]) -> bool:
    """Just two files, VISIBLE THERMAL, need not have matching names."""
    if len(paths) != 2 or not all(path.is_file() for path in paths):
        return False
    first, second = (band_of_format(path) or named_band(path) for path in paths)
    if first == "thermal" or _is_flir(paths[0], if_damaged=True):
        return False
    with suppress(InputError):
        if flir := open_flir(paths[1]):
            return first == "visible" or not flir.has_photograph
    return second == "thermal" or paths[1].suffix.lower() == ".npy"


def _is_flir(path: Path, *, if_damaged: bool = False) -> bool:
    try:
        return open_flir(path) is not None
    except InputError:
        return if_damaged  # reading it then reports the cause
