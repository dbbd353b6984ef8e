"""Finding the image files below a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from heatlight.errors import InputError
from heatlight.imaging.formats.known import BY_SUFFIX


def image_files(path: Path) -> Iterator[Path]:
    """A file itself, or the image files below a folder, less hidden ones and sessions' results."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_dir():
        yield path
        return
    visited = set()
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in visited or "session.json" in names:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file.suffix.lower() in BY_SUFFIX)


def _refuse(error: OSError) -> None:
    raise InputError(
        f"Cannot list {error.filename}: {error.strerror}. Check its permissions."
    ) from error
