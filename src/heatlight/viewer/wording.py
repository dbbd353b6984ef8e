"""Messages in the page's own words. The workflows, and stored shots, speak of the terminal."""

import re

from heatlight.errors import HeatlightError

_OPTION = r"(?<![^\s(`])--[a-z]"
_REWRITES = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r"--force decomposes it anyway", "“Decompose anyway” tries all the same"),
        (r"give --distance M \(or inf\) when you shoot", "fill in Distance before you shoot"),
        (r": `?heatlight calibrate --from FILE --square-mm MM`?", ": fill in Square next time"),
        (r"give --distance to `[^`]*`", "calibrate with Square and then fill in Distance"),
        (r"give --distance,", "fill in Distance,"),
        (r"give --square-mm", "fill in Square"),
        (r"made with --square-mm", "made with Square filled in"),
        (r"add --black-hot", "import it again as black-hot"),
        (r"add --encoding srgb", "import it again as sRGB"),
        (r"use --palette", "import it again with its palette named"),
        (r"add --thermal-unit", "import it again as"),
        (r"Run `heatlight calibrate`", "Use the Calibrate view"),
        (r"Take a dark frame; `heatlight rig measure[^.]*", "Take a dark frame under Calibrate"),
        (r"run `heatlight decompose SESSION` later", "press Decompose again"),
        (r"`heatlight verify --json` lists the rest", "Choose one from the gallery"),
        (r"The reference [\d,]+=[\d.,]*\d", "The patch"),
        (r": the numbers are left, top, width and height", ""),
        (r"( under \[\w+\])(?! in)", r"\1 in the rig file"),
        (r"\[Errno \d+\] ", ""),
    )
]


def in_page_words(message: str) -> str:
    """Name the page's field for each option. Advice that the page has no field for is left out."""
    for pattern, words in _REWRITES:
        message = pattern.sub(words, message)
    first, *rest = re.split(r"(?<=\.) (?=[A-Z`-])", message)
    # The first sentence says what happened, so it loses only the clause with the option.
    first = re.sub(rf"[,;:(][^,;:(]*{_OPTION}.*", ".", first)
    return " ".join([first, *(each for each in rest if not re.search(_OPTION, each))])


def failure_message(error: Exception) -> str:
    """Even a bug must show on the page, where nobody watches the terminal."""
    if isinstance(error, HeatlightError):
        return str(error)
    return f"heatlight met a fault of its own ({error!r}). Try again, and please report it."
