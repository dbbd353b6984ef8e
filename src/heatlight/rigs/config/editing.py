"""Keeping what was measured in a rig file, with all else in it as the user wrote it."""

import shutil
from collections.abc import Mapping
from datetime import date
from pathlib import Path

import tomlkit
from tomlkit.items import Table

from heatlight.atomic import atomic_file
from heatlight.model.frame import Band
from heatlight.rigs.config.presets import preset_names, preset_text, users_copy_of_preset
from heatlight.rigs.config.rig_file import find_rig_file, load_rig, parse_rig, read_rig_text


def file_to_keep_in(rig: str | Path) -> Path | None:
    """A hardware preset gets a copy of the user's own, which its name means from then on.

    A simulated preset and a folder of pairs have no file, and give None.
    """
    name = str(rig)
    if file := find_rig_file(name):
        return file
    is_hardware_preset = name in preset_names() and load_rig(name).is_hardware
    return users_copy_of_preset(name) if is_hardware_preset else None


def keep_in_rig_file(
    rig: str | Path, band: Band, values: Mapping[str, object], *, source: str
) -> Path | None:
    """Set these keys of one camera, each with a comment that names its `source` and today."""
    if (file := file_to_keep_in(rig)) is None:
        return None
    text = read_rig_text(file) if file.exists() else preset_text(str(rig))
    parse_rig(text, file)  # it may have been edited since the rig was opened
    document = tomlkit.parse(text)
    for key, value in values.items():
        if band not in document:
            document[band] = tomlkit.table()
        table, item = document[band], tomlkit.item(value)
        if isinstance(table, Table):  # an inline table can hold no comment
            item.comment(f"{source}, {date.today()}")
        table[key] = item
    edited = document.as_string()
    parse_rig(edited, file)
    with atomic_file(file.resolve()) as temporary:
        temporary.write_text(edited, encoding="utf-8")
        if file.exists():
            shutil.copymode(file, temporary)
    return file
