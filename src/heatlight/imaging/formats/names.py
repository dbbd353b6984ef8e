"""What a file's name says about which camera it came from."""

import re
import unicodedata
from collections.abc import Container
from pathlib import Path

from heatlight.model.frame import Band

_VISIBLE = "visible vis visual vi viz rgb colour color optical eo"
_THERMAL = "thermal thr therm thm th ir infrared inf lwir mwir tir thermogram radiometric"
CLEAR_BAND_WORDS: dict[str, Band] = dict.fromkeys(_VISIBLE.split(), "visible")
CLEAR_BAND_WORDS |= dict.fromkeys(_THERMAL.split(), "thermal")
# These have other meanings too, such as DJI's _W and _T or FLIR's DC_, and so count for less.
BAND_WORDS: dict[str, Band] = dict.fromkeys(("v", "w", "dc", "photo", "photos"), "visible")
BAND_WORDS |= dict.fromkeys(("t", "temp", "temperature", "heat", "flir"), "thermal")
BAND_WORDS |= CLEAR_BAND_WORDS

_RUN = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_PART = re.compile(r"[A-Z]+(?![^A-Z])|[A-Z]?[^A-Z]+")


def stem_of(path: Path) -> str:
    """The name without its suffix, or both suffixes of an `.npz.zst`."""
    return Path(path.stem).stem if path.suffix.lower() == ".zst" else path.stem


def words(name: str) -> list[str]:
    """Lower-case words and numbers: "doorIR_02" gives door, ir and 02."""
    runs = _RUN.findall(unicodedata.normalize("NFC", name))  # macOS stores accents apart
    return [word.casefold() for run in runs for word in _split(run)]


def without_words(name: str, unwanted: Container[str]) -> str:
    """The name as its owner wrote it, less some words and the separators that they leave."""

    def kept(run: re.Match[str]) -> str:
        return "".join(part for part in _split(run[0]) if part.casefold() not in unwanted) or "\0"

    marked = _RUN.sub(kept, unicodedata.normalize("NFC", name))
    return re.sub(r"[-_. ]*\0", "", marked).strip("-_. ")


def named_band(path: Path) -> Band | None:
    """The band that a name plainly gives or, failing that, its folder's name."""
    for name in (stem_of(path), path.parent.name):
        bands = {CLEAR_BAND_WORDS[word] for word in words(name) if word in CLEAR_BAND_WORDS}
        if bands:
            return bands.pop() if len(bands) == 1 else None
    return None


def _split(run: str) -> list[str]:
    return [run] if run.casefold() in BAND_WORDS else _CAMEL_PART.findall(run)
