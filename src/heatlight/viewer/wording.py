"""Messages in the page's own words. The workflows, and stored shots, speak of the terminal."""

import re

from heatlight.errors import HeatlightError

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
        (r"use `--method direct`", "choose the direct method"),
        (r"Free it, or use `--device cpu`", "Free it, or choose the direct method"),
        (r", give a batch --workers 1,", ","),
        (r"Try again with --workers 1", "Close other programs, and try again"),
        (r"drop them with `[^`]*--forget`", "press Clear"),
        (r"Give --out a file,", "Name a file as the rig file's calibration,"),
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
    """Name the page's field for each option. A message that is not known here is kept whole."""
    for pattern, words in _REWRITES:
        message = pattern.sub(words, message)
    return message


def failure_message(error: Exception) -> str:
    """Even a bug must show on the page, where nobody watches the terminal."""
    if isinstance(error, HeatlightError):
        return str(error)
    return f"heatlight met a fault of its own ({error!r}). Try again, and please report it."
