"""Finding, reading and editing a rig file or preset."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import tomlkit
from tomlkit.items import Table

from heatlight.atomic import atomic_file
from heatlight.errors import RigFileError
from heatlight.model.frame import Band
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.rig_parsing import closest, parse_rig

MAX_RIG_FILE_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 2_000  # the parser's work grows as the square of a key's length
_PRESETS = Path(__file__).with_name("presets")  # the first line of each file describes it


def load_rig(name_or_path: str | Path) -> RigConfig:
    """Read a rig file or a preset, or make a replay rig of a folder of aligned pairs."""
    name = str(name_or_path)
    if (file := find_rig_file(name)) is not None:
        return parse_rig(read_rig_text(file), file)
    if name in preset_names():
        config = parse_rig(text := preset_text(name), Path(f"{name}.toml"))
        # A hardware preset's calibration must be found from any folder.
        return parse_rig(text, users_copy_of_preset(name)) if config.is_hardware else config
    if os.path.isdir(name):  # noqa: PTH112 (unlike Path's, it never raises)
        folder = Path(name).resolve()
        tables = {"name": folder.name or "replay", "replay": {"folder": folder}}
        return RigConfig.model_validate(tables)
    nearby = [path.name for path in Path().glob("*.toml")]
    close = closest(name, [*preset_names(), *nearby])
    guess = f" Did you mean {close}?" if close else ""
    raise RigFileError(
        f"There is no rig file, folder or preset named {name!r}.{guess} "
        "`heatlight rig list` shows the presets, and `heatlight rig new NAME` writes a file.",
        code="no_rig",
        meant=close,
    )


def find_rig_file(name: str) -> Path | None:
    """The user's own file that `name` stands for, which takes the place of a preset."""
    other = users_copy_of_preset(name) if name in preset_names() else name
    for candidate in (f"{name}.toml", other):
        if os.path.isfile(candidate):  # noqa: PTH113 (unlike Path's, it never raises)
            return Path(candidate)
    return None


def read_rig_text(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_RIG_FILE_CHARACTERS + 1)
    except (UnicodeDecodeError, OSError) as error:
        fault = getattr(error, "strerror", "it is not UTF-8 text. Save it with that encoding")
        raise RigFileError(f"Cannot read {file}: {fault}.", code="unreadable") from error
    if len(text) > MAX_RIG_FILE_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE_CHARACTERS:
        raise RigFileError(
            f"{file} is too long for a rig file, which has up to {MAX_RIG_FILE_CHARACTERS:,} "
            f"characters and {MAX_LINE_CHARACTERS:,} a line. Check that it is the file you meant.",
            code="too_long",
        )
    return text


def preset_names() -> list[str]:
    """Those that need no hardware come first."""
    names = (file.stem for file in _PRESETS.glob("*.toml"))
    return sorted(names, key=lambda name: (not name.startswith("sim"), name != "replay", name))


def preset_text(name: str) -> str:
    return (_PRESETS / f"{name}.toml").read_text(encoding="utf-8")


def preset_description(name: str) -> str:
    return preset_text(name).partition("\n")[0].removeprefix("# ")


def users_folder() -> Path:
    """Where heatlight keeps what belongs to this user and to no session."""
    return Path(os.environ.get("HEATLIGHT_HOME") or Path.home() / ".heatlight")


def users_copy_of_preset(name: str) -> Path:
    """Where a hardware preset keeps what was measured for it, with its calibration alongside."""
    return users_folder() / "rigs" / f"{name}.toml"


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
    """Set these keys of one camera, each with a comment that names its `source`."""
    if (file := file_to_keep_in(rig)) is None:
        return None
    text = read_rig_text(file) if file.exists() else preset_text(str(rig))
    parse_rig(text, file)  # it may have been edited since the rig was opened
    document = tomlkit.parse(text)
    for key, value in values.items():
        table, item = document.setdefault(band, tomlkit.table()), tomlkit.item(value)
        if isinstance(table, Table):  # an inline table can hold no comment
            item.comment(source)
        table[key] = item
    edited = document.as_string()
    parse_rig(edited, file)
    with atomic_file(file.resolve()) as temporary:
        temporary.write_text(edited, encoding="utf-8")
        if file.exists():
            shutil.copymode(file, temporary)
    return file
