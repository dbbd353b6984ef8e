"""A rig file's text, read and validated. A mistake is named, with what was meant."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from heatlight.errors import RigFileError
from heatlight.model.text import printable
from heatlight.rigs.rig_config import RIG_FORMAT_VERSION, RigConfig

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_PATH_KEYS = ("calibration", "replay.folder", "visible.producer", "thermal.producer")
_MOST_MISTAKES = 8
_SYNONYMS = {
    "visible": ("rgb", "color", "colour"),
    "thermal": ("ir", "infrared", "lwir"),
    "backend": ("driver",),
    "frame_rate_hz": ("fps",),
    "size_px": ("resolution",),
    "folder": ("path", "dir", "directory"),
    "pyspin": ("spinnaker",),
    "harvesters": ("gentl",),
    "uvc": ("opencv",),
}
_BACKSLASH_HINT = (
    "Between double quotes a backslash starts an escape, so put a Windows path in single "
    "quotes, as in 'D:\\field\\pairs', or write it with forward slashes."
)
_LONGEST_QUOTED_LINE = 200
# The first pattern that matches the line gives the hint.
_HINTS = {
    r'=\s*"[^"]*\\': _BACKSLASH_HINT,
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


def parse_rig(text: str, file: Path) -> RigConfig:
    """Validate the text of `file`, against whose folder its relative paths are resolved."""
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _syntax_error(error, text, file) from error
    version = tables.get("version")
    if isinstance(version, int | float) and version > RIG_FORMAT_VERSION:
        raise RigFileError(
            f"{file} has `version` {version}, and this heatlight reads rig files up to version "
            f"{RIG_FORMAT_VERSION}. Upgrade heatlight.",
            code="later_version",
        )
    _resolve_paths(tables, file)
    try:
        config = RigConfig.model_validate({"name": file.stem or "rig"} | tables)
    except ValidationError as error:
        raise _invalid_rig(file, _explain_invalid(error)) from error
    if switches := dict(_explain_switches(tables, config.model_dump())):
        raise _invalid_rig(file, switches)
    beside = file.absolute().with_name(f"{file.stem}.calibration.json")
    return config if config.calibration else config.with_calibration_beside(beside)


def _resolve_paths(tables: dict[str, Any], file: Path) -> None:
    for dotted in _PATH_KEYS:
        outer, _, key = dotted.rpartition(".")
        table = tables.get(outer) if outer else tables
        if not isinstance(table, dict) or not isinstance(typed := table.get(key), str):
            continue
        portable = os.path.expanduser(typed.strip().replace("\\", "/"))  # noqa: PTH111
        if not portable:
            fault = "is empty. Give a path, or remove the line."
        elif min(typed) < " ":  # in double quotes, the \n of "data\new" is a line break
            fault = f"holds a control character: {typed!r}. {_BACKSLASH_HINT}"
        elif os.name != "nt" and portable[1:3] == ":/":
            fault = f"is {typed}, a path on a Windows drive. Give its path on this computer."
        else:
            table[key] = file.absolute().parent / portable
            continue
        raise _invalid_rig(file, {dotted: f"`{dotted}` {fault}"})


def keys_by_table() -> dict[str, list[str]]:
    """Every key that a rig file can hold. The top level is the table ""."""
    keys = {"": list(RigConfig.model_fields)}
    for name, field in RigConfig.model_fields.items():
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys[name] = list(kind.model_fields)
    return keys


def _invalid_rig(file: Path, mistakes: dict[str, str]) -> RigFileError:
    """From a sentence for each key at fault."""
    sentences = list(mistakes.values())[:_MOST_MISTAKES]
    message = (" " if len(sentences) == 1 else "\n  ").join([f"{file}:", *sentences])
    return RigFileError(message, code="invalid_rig", keys=tuple(mistakes))


def _explain_invalid(error: ValidationError) -> dict[str, str]:
    """pydantic's own sentences, with the key as it is typed and a guess at what was meant."""
    mistakes: dict[str, str] = {}
    for detail in error.errors():
        place = [part for part in detail["loc"] if isinstance(part, str)][:3]
        key, kind = printable(".".join(place)), detail["type"]
        fault = re.sub(r"^Value error, | after validation", "", detail["msg"]).rstrip(".")
        fault = fault.replace("a valid tuple", "a list in square brackets")
        if kind == "extra_forbidden":
            # A misspelt key also causes a "missing" error, which this one replaces.
            meant, advice = _meant_key(".".join(place[:-1]), place[-1])
            mistakes.pop(meant, None)
            mistakes[key] = f"`{key}` is not a key of a rig file. {advice}"
        elif kind == "missing" and isinstance(detail["loc"][-1], str):
            mistakes[key] = f"`{key}` is missing. `heatlight rig new NAME` writes a whole file."
        elif kind == "value_error" and isinstance(detail["input"], dict):
            mistakes[key] = f"{key}: {fault}." if key else f"{fault}."
        else:
            typed = json.dumps(detail["input"], default=str, ensure_ascii=False)[:80]
            choices = re.findall(r"'([^']*)'", detail.get("ctx", {}).get("expected", ""))
            close = closest(str(detail["input"]), choices)
            guess = f' Did you mean "{close}"?' if close else ""
            fault = "The list needs more numbers" if kind == "missing" else fault
            mistakes.setdefault(key, f"`{key}` is {typed}. {fault}.{guess}")
    return mistakes


def _explain_switches(typed: Any, read: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Refuse true or false for a number: pydantic has `read` what was `typed` as 1 or 0."""
    if isinstance(typed, dict):
        for name in typed:
            yield from _explain_switches(typed[name], read.get(name), f"{key}.{name}")
    elif type(read) is not bool and bool in map(type, typed if type(typed) is list else [typed]):
        yield key[1:], f"`{key[1:]}` should be a number, not true or false."


def _meant_key(table: str, key: str) -> tuple[str, str]:
    """The same key in another table, or else the nearest in this one or in any; and advice."""
    keys = keys_by_table()
    homes = {name: home for home in reversed(keys) for name in keys[home]}
    homes |= dict.fromkeys(keys[table], table)
    meant = key if key in homes else closest(key, keys[table]) or closest(key, homes)
    if meant is None:
        return "", f"The keys there are {', '.join(keys[table])}."
    home = homes[meant]
    where = f"under [{home}]" if home else "at the top of the file, above the first [table]"
    advice = f"Did you mean `{meant}`?" if home == table else f"`{meant}` goes {where}."
    return f"{home}.{meant}".lstrip("."), advice


def closest(typed: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    word = typed.strip().lower()[:100]
    word = next((ours for ours, others in _SYNONYMS.items() if word in others), word)
    close = get_close_matches(word, by_lower_case, n=1, cutoff=0.7)
    # A key with its unit left off, such as `gain` for `gain_db`.
    close += [choice for choice in by_lower_case if choice.startswith(f"{word}_")]
    return by_lower_case[close[0]] if close else None


def _syntax_error(error: Exception, text: str, file: Path) -> RigFileError:
    """The parser's own reason, with its line, and a hint where that shows a common slip."""
    lines, place = text.rstrip().split("\n"), re.search(r"at line (\d+)", str(error))
    number = min(int(place[1]), len(lines)) if place else len(lines)
    line = lines[number - 1][:_LONGEST_QUOTED_LINE]
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, line))
    hint = next(hints, "Each line is key = value, a [table], or a comment that starts with #.")
    if re.search("twice|overwrite", str(error)):
        hint = "Each key and each table may appear only once."
    shown = printable(line, instead=" ").strip()
    message = f"{file} is not valid TOML: {error}. Line {number} is `{shown}`. {hint}"
    return RigFileError(message, code="invalid_toml", line=number)
