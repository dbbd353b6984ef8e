"""Turning a TOML syntax error into the line at fault and the usual cure."""

import re

from heatlight.model.text import printable

BACKSLASH_HINT = (
    "Between double quotes a backslash starts an escape, so put a Windows path in single "
    "quotes, as in 'D:\\field\\pairs', or write it with forward slashes."
)
_LONGEST_QUOTED_LINE = 200
# The first pattern that matches the line gives the hint.
_HINTS = {
    r'=\s*"[^"]*\\': BACKSLASH_HINT,
    "[“”‘’„]": "Use straight quotes: a word processor has curled these.",
    "[\u00a0\u200b\u202f\ufeff]": "It holds an invisible or non-breaking space. Type it again.",
    r"^\s*(//|;|%)": "A comment starts with #.",
    r"^\s*[\w.]+\s*:": "Write key = value.",
    r"=\s*(True|TRUE|False|FALSE|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)\s*(#|$)": "Write true or false.",
    r"=\s*(#|$)": "Give a value, or remove the line.",
    r"=\s*[-+]?\d+,\d+\s*(#|$)": "Write a decimal as 1.5, and a list as [640, 512].",
    r"=\s*[-+]?(\.\d+|\d+\.)\s*(#|$)": "A decimal point needs a digit on each side.",
    r"=\s*\(|=\s*\d+\s*[x×,]\s*\d+": "Write a list in square brackets, as in [640, 512].",
    r"=\s*[\d.]+\s*(m|s|ms|Hz|dB)\s*(#|$)": "Give the number alone: its unit is in the key's name.",
    r"""=\s*("[^"]*|'[^']*)$""": "Close the quotes.",
    r"""=\s*(0\d|\d+[A-Za-z]|[^\s\d"'\[{+-])""": "Put text in quotes.",
}


def explain_syntax(error: Exception, text: str) -> str:
    reason = str(error)
    lines = text.split("\n")
    if place := re.search(r"at line (\d+)", reason):
        number = int(place[1])
    elif "end of document" in reason:
        number = len(text.rstrip().split("\n"))
    else:
        return f"{reason}. Check that it is the file you meant."
    line = lines[number - 1][:_LONGEST_QUOTED_LINE]
    if "twice" in reason or "overwrite" in reason:
        hint = "Each key and each table may appear only once."
    else:
        hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, line))
        hint = next(hints, "Each line is key = value, a [table], or a comment that starts with #.")
    shown = printable(line, instead=" ").strip()
    return f"{reason}. Line {number} is `{shown}`. {hint}"
