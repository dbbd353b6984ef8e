"""The rig files that come with the package. The first line of each describes it."""

import os
from pathlib import Path

_FOLDER = Path(__file__).with_name("preset_files")


def preset_names() -> list[str]:
    """Those that need no hardware come first."""
    names = (file.stem for file in _FOLDER.glob("*.toml"))
    return sorted(names, key=lambda name: (not name.startswith("sim"), name != "replay", name))


def preset_text(name: str) -> str:
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def preset_description(name: str) -> str:
    return preset_text(name).partition("\n")[0].removeprefix("# ")


def users_copy_of_preset(name: str) -> Path:
    """Where a hardware preset keeps what was measured for it, with its calibration alongside."""
    home = os.environ.get("HEATLIGHT_HOME") or Path.home() / ".heatlight"
    return Path(home) / "rigs" / f"{name}.toml"
