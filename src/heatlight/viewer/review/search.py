"""Finding shots by the words on their cards."""

import re
import unicodedata
from collections.abc import Callable

_UNSTROKED = str.maketrans("øłđħı", "oldhi")  # Unicode does not take these letters apart


def matcher(search: str) -> Callable[[str], bool]:
    """Each word searched for must begin a word of the text, whatever its case and accents."""
    words = re.findall(r"[^\s,;]+", _folded(search))
    # Digits, and scripts that have no spaces, may be found anywhere.
    patterns = [re.compile("(?<![a-z])" * ("a" <= w[0] <= "z") + re.escape(w)) for w in words]
    return lambda text: all(pattern.search(_folded(text)) for pattern in patterns)


def _folded(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text.casefold()).translate(_UNSTROKED)
    return re.sub("[\u0300-\u036f]", "", parts)
