"""Where a session's mirror is, and whether its drive is there."""

import json
import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from heatlight.atomic import atomic_file
from heatlight.errors import OutputError, SessionError
from heatlight.storage import layout

_DRIVE_FOLDERS = tuple(map(Path, ("/media", "/mnt", "/run/media", "/Volumes")))
_FSTAB = Path("/etc/fstab")


class MirrorPlace(BaseModel, frozen=True):
    """A session and its mirror, as mirror.json tells the one and original.json the other."""

    path: Path
    session_path: Path  # tells the session from a copy of it, which must not share the mirror
    holds_shots: bool = False

    @classmethod
    def read(cls, file: Path) -> "MirrorPlace | None":
        try:
            return cls.model_validate(json.loads(file.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise SessionError(
                f"{file} is damaged, so the session's mirror is not known. "
                "Name it with --mirror, or give --no-mirror."
            ) from error

    @classmethod
    def named(cls, session_path: Path, path: Path) -> "MirrorPlace":
        """The place that the user has just given, which may be the one from before."""
        before = None
        with suppress(SessionError):
            before = cls.read(session_path / layout.MIRROR)
        holds_shots = bool(
            before and before.holds_shots and before.path.resolve() == path.resolve()
        )
        return cls(path=path.absolute(), session_path=session_path, holds_shots=holds_shots)

    def save(self, file: Path) -> None:
        # Not pydantic's JSON, which refuses a folder's name that is not valid Unicode.
        with atomic_file(file) as temporary:
            temporary.write_text(json.dumps(dict(self), default=str, indent=2) + "\n")


def is_copy(folder: Path, other: Path) -> bool:
    """Whether two folders are there, are not one folder, and hold the same session."""
    with suppress(OSError):
        first, second = folder / layout.MANIFEST, other / layout.MANIFEST
        return not first.samefile(second) and first.read_bytes() == second.read_bytes()
    return False


def require_mounted(path: Path) -> None:
    """Refuse to start a mirror where a drive belongs but is not: it would fill the system disk."""
    path = path.resolve()
    nearest = next((folder for folder in (path, *path.parents) if folder.exists()), path)
    mount = next((folder for folder in (path, *path.parents) if os.path.ismount(folder)), path)

    def is_bare(place: Path) -> bool:
        return path.is_relative_to(place) and not mount.is_relative_to(place)

    # An ordinary folder can be there too. It holds something, and is the mirror's parent.
    is_in_use = nearest == path.parent and nearest.is_dir() and any(nearest.iterdir())
    is_in_use &= nearest not in _DRIVE_FOLDERS and nearest.name != os.environ.get("USER")
    if any(map(is_bare, _listed_mount_points())) or (
        any(map(is_bare, _DRIVE_FOLDERS)) and not is_in_use
    ):
        raise OutputError(f"No drive is mounted at {path}. Plug it in, and mount it.")


def _listed_mount_points() -> list[Path]:
    try:
        rows = [line.partition("#")[0].split() for line in _FSTAB.read_text().splitlines()]
    except (OSError, ValueError):
        return []
    return [Path(row[1].replace(r"\040", " ")) for row in rows if len(row) > 1]
