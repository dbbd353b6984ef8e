"""The page's fields, read as people type them. An error names the field as the page does."""

import math
import re
import unicodedata
from collections.abc import Callable

from heatlight.errors import UsageError
from heatlight.model.board import Board, Pattern
from heatlight.storage.session import MAX_NOTE_CHARACTERS

_METRES = {
    **dict.fromkeys(("", "m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "feet", "foot"), 0.3048),
    **dict.fromkeys(("in", "inch", "inches"), 0.0254),
    **{"km": 1000.0, "cm": 0.01, "mm": 0.001},
}
_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
}
_QUOTED_CHARACTERS = 30
_UNSTROKED = str.maketrans("øłđħı", "oldhi")  # Unicode does not take these letters apart


def distance_m(typed: str, field: str = "Distance") -> float | None:
    """None for an empty field."""
    if _plain(typed) in ("inf", "infinity", "infinite", "∞"):
        return math.inf
    return _amount(typed, field, "metres, such as 4.5, or inf", _METRES) if typed.strip() else None


def check_distance(text: str) -> dict[str, str]:
    try:
        distance_m(text)
    except UsageError as error:
        return {"text": text, "problem": str(error)}
    return {"text": text}


def square_mm(typed: str) -> float | None:
    """None for an empty field."""
    units = {unit: 1000 * metres for unit, metres in _METRES.items()} | {"": 1.0}
    advice = "millimetres, such as 25, or leave it empty"
    return _amount(typed, "Square", advice, units) if typed.strip() else None


def board(size: str, pattern: Pattern, square: str) -> Board:
    if not _plain(size):
        raise _refusal(size, "Inner corners", "their number each way, such as 9x6")
    return Board.parse(_plain(size).replace("by", "x"), pattern, square_mm(square))


def burst_s(typed: str) -> float:
    return _amount(typed, "Burst", "seconds, such as 10", _SECONDS)


def albedo(typed: str) -> tuple[float, ...]:
    """One value, or red, green and blue."""
    advice = "a share such as 0.18 or 18%, or three for red, green and blue"
    text = re.sub(r"\s+%", "%", _plain(typed))
    parts = re.split(r"[\s,;]+" if "." in text or "%," in text else r",?[\s;]+", text)
    values = tuple(_amount(part, "Patch's albedo", advice, {"": 1.0, "%": 0.01}) for part in parts)
    if len(values) not in (1, 3) or max(values) > 1:
        raise _refusal(typed, "Patch's albedo", advice)
    return values


def tags(typed: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (tag.strip() for tag in typed.split(",")))))


def check_length(*texts: str) -> None:
    if sum(map(len, texts)) > MAX_NOTE_CHARACTERS:
        raise UsageError(
            f"The note and tags may have {MAX_NOTE_CHARACTERS:,} characters. Shorten them."
        )


def matcher(search: str) -> Callable[[str], bool]:
    """Each word searched for must begin a word of the text, whatever its case and accents."""
    words = re.findall(r"[^\s,;]+", _folded(search))
    # Digits, and scripts that have no spaces, may be found anywhere.
    patterns = [re.compile("(?<![a-z])" * ("a" <= w[0] <= "z") + re.escape(w)) for w in words]
    return lambda text: all(pattern.search(_folded(text)) for pattern in patterns)


def _folded(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text.casefold()).translate(_UNSTROKED)
    return re.sub("[\u0300-\u036f]", "", parts)


def _amount(typed: str, field: str, advice: str, units: dict[str, float]) -> float:
    found = re.fullmatch(r"([0-9]{1,9}[.,]?[0-9]{0,9}|[.,][0-9]{1,9}) ?([a-z%]*)", _plain(typed))
    if not found or found[2] not in units:
        raise _refusal(typed, field, advice)
    # Some phones' number pads have only a decimal comma.
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", number := found[1]):
        either = f"{number.replace(',', '')} or {number.replace(',', '.')}"
        raise UsageError(f"{field}: “{number}” could mean {either}. Type one of those.")
    if not (amount := float(number.replace(",", ".")) * units[found[2]]):
        raise UsageError(f"{field} must be more than 0. Type {advice}.")
    return amount


def _plain(typed: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", typed).casefold().split())


def _refusal(typed: str, field: str, advice: str) -> UsageError:
    shown = typed.strip()[:_QUOTED_CHARACTERS]
    return UsageError(f"{field} {f'cannot be “{shown}”' if shown else 'is empty'}. Type {advice}.")
