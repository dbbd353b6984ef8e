"""The guided dark frame and grey card, whose results are kept in the rig file."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Literal

import tomlkit
from tomlkit.items import Table

from heatlight.atomic import atomic_file
from heatlight.errors import UsageError
from heatlight.rigs.config.presets import preset_names, preset_text, users_copy_of_preset
from heatlight.rigs.config.rig_file import find_rig_file, load_rig, parse_rig, read_rig_text
from heatlight.rigs.person import UNPROMPTED, Human, Person, Task
from heatlight.rigs.rig import Rig, open_rig
from heatlight.rigs.streams.visible_stream import Gains, black_level_conditions

Reference = Literal["dark-frame", "grey-card"]
_NO_CAMERA = "A replay rig has no camera to measure. Give a real or simulated rig."


@dataclass(frozen=True, slots=True)
class MeasuredColour:
    black_level_dn: float | None = None
    white_balance: Gains | None = None
    saved_to: Path | None = None  # None: the rig has no file to keep them in


def measure_colour(
    rig: str | Path, *, ask: Callable[[str], None], only: Reference | None = None
) -> MeasuredColour:
    """`ask` returns once the user has done what it says. The simulator does that by itself.

    Each result is saved at once, so a failed grey card does not cost the dark frame.
    """
    config = load_rig(rig)
    if config.replay:
        raise UsageError(_NO_CAMERA)
    human, measured = Human(confirm=ask), MeasuredColour()
    with open_rig(config, calibrated=False) as opened:
        if only != "grey-card":
            measured = keep_dark_frame(opened, rig, human)
        if only != "dark-frame":
            card = keep_grey_card(opened, rig, human)
            measured = replace(card, black_level_dn=measured.black_level_dn)
    return measured


def keep_dark_frame(opened: Rig, rig: str | Path, human: Person = UNPROMPTED) -> MeasuredColour:
    """Measure the black level, and record it in the file of `rig` with the camera's settings."""
    with _in_view(opened, "cap_lens", human):
        level_dn = opened.measure_black_level()
    conditions = black_level_conditions(opened.info("visible"))
    saved_to = record_colour(rig, black_level_dn=level_dn, black_level_for=conditions)
    return MeasuredColour(level_dn, None, saved_to)


def keep_grey_card(opened: Rig, rig: str | Path, human: Person = UNPROMPTED) -> MeasuredColour:
    """Measure the white balance, and record it in the file of `rig`."""
    with _in_view(opened, "show_grey_card", human):
        gains = opened.measure_white_balance()
    return MeasuredColour(None, gains, record_colour(rig, white_balance=gains))


@contextmanager
def _in_view(opened: Rig, task: Task, human: Person) -> Iterator[None]:
    camera = opened.info("visible")
    if camera.backend == "replay":
        raise UsageError(_NO_CAMERA)
    if not camera.linear:
        raise UsageError(
            "A webcam sets its own black level and white balance, so there is nothing to "
            "measure. Capture without them."
        )
    person = opened.person(human)
    person.ask(task)
    try:
        yield
    finally:
        person.prompt("show_scene")


def record_colour(
    rig: str | Path,
    *,
    black_level_dn: float | None = None,
    black_level_for: str | None = None,
    white_balance: Gains | None = None,
) -> Path | None:
    """Set these keys in the rig's file, keeping all else, and return the file.

    A hardware preset gets a copy of the user's own, which its name means from then on. A
    simulated preset and a folder of pairs have no file, and give None.
    """
    name = str(rig)
    if file := find_rig_file(name):
        text = read_rig_text(file)
    elif name in preset_names() and load_rig(name).is_hardware:
        file, text = users_copy_of_preset(name), preset_text(name)
    else:
        return None
    parse_rig(text, file)  # it may have been edited since the rig was opened
    document = tomlkit.parse(text)
    if black_level_dn is not None:
        _set_visible_key(document, "black_level_dn", round(black_level_dn, 3), "dark frame")
    if black_level_for is not None:
        _set_visible_key(document, "black_level_for", black_level_for, "dark frame")
    if white_balance is not None:
        gains = [round(gain, 4) for gain in white_balance]
        _set_visible_key(document, "white_balance", gains, "grey card")
    edited = document.as_string()
    parse_rig(edited, file)
    with atomic_file(file.resolve()) as temporary:
        temporary.write_text(edited, encoding="utf-8")
        if file.exists():
            shutil.copymode(file, temporary)
    return file


def _set_visible_key(document: tomlkit.TOMLDocument, key: str, value: object, source: str) -> None:
    if "visible" not in document:
        document["visible"] = tomlkit.table()
    table = document["visible"]
    item = tomlkit.item(value)
    if isinstance(table, Table):  # an inline table can hold no comment
        item.comment(f"{source}, {date.today()}")
    table[key] = item
