"""Pairing visible and thermal files by their names.

Two files are a pair when their paths are the same but for the words that name a band, the suffix,
letter case, separators and leading zeros; or else when they have the names that a known camera
gives to one shot. Each rule proposes candidates among the files that are left. The best candidate
for a file becomes a pair, and two that are equally good make none.
"""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, reduce
from itertools import product
from operator import and_
from pathlib import Path
from typing import NamedTuple

from heatlight.errors import InputError
from heatlight.imaging.formats.base import OpenFile, decoding
from heatlight.imaging.formats.known import band_of_suffix, format_of_name
from heatlight.imaging.formats.pictures import JPEG_MAGIC, Jpeg
from heatlight.model.frame import Band

# Each attempt: whether leading zeros count, and which processing words to ignore. So 01 matches 1
# only where there is no other 01, and an 8-bit copy is taken only where there is no 16-bit one.
_ATTEMPTS = (
    (True, ""),
    (False, ""),
    (False, r"(?<!\d)16[-_ ]?bits?|aligned"),
    (False, r"(?<!\d)8[-_ ]?bits?"),
)

_VISIBLE = "visible vis visual vi viz rgb colour color optical eo"
_THERMAL = "thermal thr therm thm th ir infrared inf lwir mwir tir thermogram radiometric"
_CLEAR_BAND_WORDS: dict[str, Band] = dict.fromkeys(_VISIBLE.split(), "visible")
_CLEAR_BAND_WORDS |= dict.fromkeys(_THERMAL.split(), "thermal")
# These have other meanings too, such as DJI's _W and _T or FLIR's DC_, and so count for less.
BAND_WORDS: dict[str, Band] = dict.fromkeys(("v", "w", "dc", "photo", "photos"), "visible")
BAND_WORDS |= dict.fromkeys(("t", "temp", "temperature", "heat", "flir"), "thermal")
BAND_WORDS |= _CLEAR_BAND_WORDS
_IGNORED_WORDS = {*BAND_WORDS, "img", "imgs", "image", "images"}

_DJI = r"DJI_(?:\d{14}_)?(\d{4})_%s(_.*)?\.\w+"
# Each camera's photographs and thermal files, the best for the job first. The groups are the shot's
# number and any label. Then the photograph's number less the thermal file's, the usual step first.
_CAMERAS = (
    # The wide view holds all of the thermal one, and the zoomed view may not.
    ([_DJI % lens for lens in "VWZ"], [_DJI % "T"], [0]),
    ([r"DJI_(\d+)\.jpg"], [r"DJI_(\d+)_R\.\w+"], [1, -1]),
    ([r"DC_(\d+)\.\w+"], [r"IR_(\d+)\.\w+"], [1, -1]),  # FLIR
    (
        [r"MAX_(\d+)\.jpg", r"MAX_(\d+)\.dng"],  # Autel
        [r"IRX_(\d+)\.tiff?", r"IRX_(\d+)\.irg", r"IRX_(\d+)\.jpg"],
        [0],
    ),
    ([r"HM(\d+)[._]VIS\.jpe?g"], [r"HM(\d+)\.jpe?g"], [0]),  # HIKMICRO
)
_SAME_SHOT_S = 5.0
_SAME_MOMENT_S = 1.0  # for the unusual order of numbers

_RUN = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_PART = re.compile(r"[A-Z]+(?![^A-Z])|[A-Z]?[^A-Z]+")


@dataclass(frozen=True, slots=True)
class ShotFiles:
    name: str  # unique among the pairs found together, with no folder separator
    files: tuple[Path, ...]  # visible and thermal, or one file that should hold both

    @property
    def visible(self) -> Path:
        return self.files[0]

    @property
    def thermal(self) -> Path:
        return self.files[-1]


@dataclass(frozen=True, slots=True)
class Unmatched:
    path: Path
    reason: str


class FoundPairs(NamedTuple):
    pairs: list[ShotFiles]  # in the order of their names, with 2 before 10
    unmatched: list[Unmatched]


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    parts: tuple[str, ...]  # the folders below a root that all files share, then the stem
    band: Band | None  # where the user has said which

    def words(self) -> list[str]:
        return [word for part in self.parts for word in words(part)]


class _Candidate(NamedTuple):
    files: tuple[_File, _File]  # visible and thermal
    rank: tuple[int, int]  # lower where the thermal file, or else the photograph, is a better kind
    distance: tuple[float, int] = (0, 0)  # lower where the two are closer in time and in number


def find_pairs(paths: Iterable[Path]) -> FoundPairs:
    """Match the given files, and those in and below the given folders."""
    given = [Path(path) for path in paths]
    found = {_absolute(file): file for path in given for file in _image_files(path)}
    by_band = {named_band(Path(_absolute(path).name)): path for path in given if path.is_dir()}
    if len(given) == 2 and set(by_band) == {"visible", "thermal"}:
        return match_folders(by_band["visible"], by_band["thermal"])
    has_one_drive = len({file.anchor for file in found}) == 1
    root = Path(os.path.commonpath([file.parent for file in found])) if has_one_drive else None
    return _match([_File(file, _parts(full, root), None) for full, file in found.items()], root)


def match_folders(visible_dir: Path, thermal_dir: Path) -> FoundPairs:
    """Match a folder of visible images with one of thermal images, whatever the two are called."""
    folders: dict[Band, Path] = {"visible": Path(visible_dir), "thermal": Path(thermal_dir)}
    if _absolute(folders["visible"]) == _absolute(folders["thermal"]):
        return find_pairs([visible_dir])
    files = []
    for band, folder in folders.items():
        if folder.is_file():
            raise InputError(f"{folder} is a file. Give the folder of {band} images.")
        files += [_File(file, _parts(file, folder), band) for file in _image_files(folder)]
    return _match(files, _absolute(folders["visible"]).parent)


def _match(files: list[_File], root: Path | None) -> FoundPairs:
    pairs, left = [], dict.fromkeys(files, "")
    for attempt in (*_ATTEMPTS, None):
        candidates = _named_alike(left, *attempt) if attempt else _named_by_camera(left)
        for best, rivals in _best_first(candidates):
            involved = {file for each in (best, *rivals) for file in each.files}
            if any(rival.rank == best.rank for rival in rivals):
                listed = ", ".join(sorted(str(file.path) for file in involved)[:5])
                left |= dict.fromkeys(involved, f"more than one pair could be made of {listed}")
                continue
            visible, thermal = best.files
            name = _pair_name(visible, thermal, root)
            pairs.append(ShotFiles(name, (visible.path, thermal.path)))
            left |= dict.fromkeys(involved, f"it was taken with the pair {name}")
            del left[visible], left[thermal]
    pairs.sort(key=lambda pair: (_natural_order(pair.name), pair.visible))
    unmatched = [Unmatched(file.path, why or _lone_reason(file)) for file, why in left.items()]
    return FoundPairs(named_apart(pairs), sorted(unmatched, key=lambda item: item.path))


def _best_first(candidates: Iterable[_Candidate]) -> Iterator[tuple[_Candidate, list[_Candidate]]]:
    """Each file's best candidate, with its rivals: those as good, and those of a worse kind."""
    ordered = sorted(candidates, key=lambda each: (each.rank, each.distance))
    by_file = defaultdict(list)
    for candidate in ordered:
        for file in candidate.files:
            by_file[file].append(candidate)
    settled: set[_File] = set()
    for best in ordered:
        if settled.isdisjoint(best.files):
            others = [each for file in best.files for each in by_file[file] if each is not best]
            others = [each for each in others if settled.isdisjoint(each.files)]
            # One that is only farther away may belong to the next shot.
            rivals = [x for x in others if x.rank != best.rank or x.distance == best.distance]
            settled.update(best.files, *(rival.files for rival in rivals))
            yield best, rivals


def _named_alike(files: Collection[_File], keep_zeros: bool, remark: str) -> Iterator[_Candidate]:
    groups = defaultdict(list)
    for file in files:
        groups[_key(file.parts, keep_zeros=keep_zeros, remark=remark)].append(file)
    for group in groups.values():
        counts = {file: Counter(file.words()) for file in group}
        # A word that all of them have, as in color_chart_vis and color_chart_ir, tells none apart.
        shared = reduce(and_, counts.values())
        bands = {file: file.band or _band(file, count - shared) for file, count in counts.items()}
        for photo, thermal in product(group, [f for f in group if bands[f] == "thermal"]):
            is_plain = bands[photo] is None and _is_plain_partner(photo, thermal)
            # An export has temperature.tiff beside thermal.tiff, which it was made from.
            is_derived = thermal.path.name == "temperature.tiff"
            if bands[photo] == "visible" or is_plain:
                yield _Candidate((photo, thermal), (is_derived, is_plain))


def _named_by_camera(files: Collection[_File]) -> Iterator[_Candidate]:
    """Numbers repeat on later days, so where both files have a time it must agree too."""
    time_of = cache(_time_of)
    for visible_names, thermal_names, steps in _CAMERAS:
        photographs = defaultdict(list)
        for rank, photo, place, number in _numbered(files, visible_names):
            for step in steps:
                photographs[place, number - step].append((rank, photo, step))
        for rank, thermal, place, number in _numbered(files, thermal_names):
            for photo_rank, photo, step in photographs[place, number]:
                first, second = time_of(photo.path), time_of(thermal.path)
                gap_s = abs(first - second).total_seconds() if first and second else _SAME_SHOT_S
                if gap_s <= (_SAME_SHOT_S if step == steps[0] else _SAME_MOMENT_S):
                    yield _Candidate((photo, thermal), (rank, photo_rank), (gap_s, -step))


def _numbered(files: Iterable[_File], names: list[str]) -> Iterator[tuple[int, _File, object, int]]:
    """The files with one of these names: which, the file, its folder and label, and its number."""
    for file, (rank, pattern) in product(files, enumerate(names)):
        if found := re.fullmatch(pattern, file.path.name, re.I):
            yield rank, file, (_key(file.parts[:-1]), found.groups()[1:]), int(found[1])


def _camera_band(file: _File) -> Band | None:
    for visible_names, thermal_names, _ in _CAMERAS:
        if any(_numbered([file], visible_names + thermal_names)):
            return "thermal" if any(_numbered([file], thermal_names)) else "visible"
    return None


def _time_of(path: Path) -> datetime | None:
    """As the camera's clock showed it, from the name or else from a JPEG's tags."""
    with suppress(ValueError, InputError):
        if stamp := re.match(r"DJI_(\d{14})_", path.name, re.I):
            return datetime.strptime(stamp[1], "%Y%m%d%H%M%S")
        with decoding(path), OpenFile(path, {}) as file:
            time = Jpeg(file.data).tags().taken_at if file.head.startswith(JPEG_MAGIC) else None
        return time and time.replace(tzinfo=None)
    return None


def _band(file: _File, telling_words: Counter[str]) -> Band | None:
    if band := band_of_suffix(file.path):
        return band
    for known in (_CLEAR_BAND_WORDS, BAND_WORDS):
        if bands := {known[word] for word in telling_words if word in known}:
            return bands.pop() if len(bands) == 1 else None
    return "thermal" if file.path.suffix.lower() == ".npy" else None


def _is_plain_partner(file: _File, thermal: _File) -> bool:
    """wall.jpg goes with wall_ir.png, but IMG_1.jpg and FLIR1.jpg only share a number."""
    is_within = set(words(file.parts[-1])) & _IGNORED_WORDS <= set(thermal.words())
    return is_within and "thermal" not in (named_band(file.path), _camera_band(file))


def _lone_reason(file: _File) -> str:
    band = file.band or band_of_suffix(file.path) or named_band(file.path)
    last_word = "".join(words(file.parts[-1])[-1:])
    band = band or _camera_band(file) or BAND_WORDS.get(last_word)
    if band is None:
        return "no other file matches it, and its name says neither visible nor thermal"
    return f"no {'visible' if band == 'thermal' else 'thermal'} image matches its name"


def _key(parts: Sequence[str], *, keep_zeros: bool = False, remark: str = "") -> str:
    return "".join(
        f"<{word if keep_zeros else word.lstrip('0')}>" if word.isdigit() else word
        for word in words(re.sub(remark or "^", "", "/".join(parts), flags=re.I))
        if word not in _IGNORED_WORDS
    )


def _pair_name(visible: _File, thermal: _File, root: Path | None) -> str:
    unshared = (set(visible.words()) ^ set(thermal.words())) & _IGNORED_WORDS
    user = Path(os.path.expanduser("~")).name  # noqa: PTH111 (unlike Path's, it never raises)
    # Names are published, and the path between two distant folders may hold the user's name.
    parts = [*(folder for folder in visible.parts[:-1] if folder != user), visible.parts[-1]]
    name = "_".join(filter(None, (_without_words(part, unshared) for part in parts)))
    return name or (root and root.name != user and root.name) or "pair"


def _natural_order(name: str) -> list[str]:
    return [word.rjust(20, "0") if word.isdigit() else word for word in words(name)]


def named_apart(pairs: Sequence[ShotFiles]) -> list[ShotFiles]:
    seen: Counter[str] = Counter()
    named = []
    for pair in pairs:
        seen[pair.name] += 1
        count = seen[pair.name]
        named.append(pair if count == 1 else replace(pair, name=f"{pair.name} ({count})"))
    return named


def _absolute(path: Path) -> Path:
    # Not resolve(): the name that counts is a link's own, not its target's.
    return Path(os.path.normpath(path.absolute()))


def _parts(file: Path, root: Path | None) -> tuple[str, ...]:
    return (*file.parent.relative_to(root or file.anchor).parts, stem_of(file))


def _image_files(path: Path) -> Iterator[Path]:
    """A file itself, or the image files below a folder, less hidden ones and sessions' results."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.", code="missing")
    if not path.is_dir():
        yield path
        return
    visited = set()
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in visited or "session.json" in names:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if format_of_name(file.name))


def _refuse(error: OSError) -> None:
    raise InputError(
        f"Cannot list {error.filename}: {error.strerror}. Check its permissions."
    ) from error


def stem_of(path: Path) -> str:
    """The name without its suffix, or both suffixes of an `.npz.zst`."""
    return Path(path.stem).stem if path.suffix.lower() == ".zst" else path.stem


def words(name: str) -> list[str]:
    """Lower-case words and numbers: "doorIR_02" gives door, ir and 02."""
    runs = _RUN.findall(unicodedata.normalize("NFC", name))  # macOS stores accents apart
    return [word.casefold() for run in runs for word in _split(run)]


def _without_words(name: str, unwanted: Container[str]) -> str:
    """The name as its owner wrote it, less some words and the separators that they leave."""

    def kept(run: re.Match[str]) -> str:
        return "".join(part for part in _split(run[0]) if part.casefold() not in unwanted) or "\0"

    marked = _RUN.sub(kept, unicodedata.normalize("NFC", name))
    return re.sub(r"[-_. ]*\0", "", marked).strip("-_. ")


def named_band(path: Path) -> Band | None:
    """The band that a name plainly gives or, failing that, its folder's name."""
    for name in (stem_of(path), path.parent.name):
        bands = {_CLEAR_BAND_WORDS[word] for word in words(name) if word in _CLEAR_BAND_WORDS}
        if bands:
            return bands.pop() if len(bands) == 1 else None
    return None


def _split(run: str) -> list[str]:
    return [run] if run.casefold() in BAND_WORDS else _CAMEL_PART.findall(run)
