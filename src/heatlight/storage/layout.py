"""A session folder: the names in it, what marks it as a session, and where its mirror is.

The names are valid on exFAT, NTFS and case-insensitive disks.
"""

import json
import re
import uuid
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from heatlight.atomic import write_whole
from heatlight.errors import SessionError, UsageError
from heatlight.version import __version__

FORMAT_VERSION = 1  # of sessions, shots and bursts

MANIFEST = "session.json"
NOTES = "notes.jsonl"
LEDGER = "saved.jsonl"
MIRROR = "mirror.json"
ORIGINAL = "original.json"
LOCK = "writer.lock"
SHOTS = "shots"
BURSTS = "bursts"
RESULTS = "results"
CORRECTIONS = "corrections"

SHOT_ID = re.compile(r"shot-[0-9]{5,}")
BURST_ID = re.compile(r"burst-[0-9]{5,}")
PART_ID = re.compile(r"part-[0-9]{5,}")


def numbered(kind: str, number: int) -> str:
    """An id such as `shot-00007`. The prefix keeps a spreadsheet from reading it as 7."""
    return f"{kind}-{number:05d}"


def number_of(identifier: str) -> int:
    return int(identifier.rpartition("-")[2])


def shot_name(shot_id: str) -> str:
    """A shot file's name within its session."""
    return f"{SHOTS}/{shot_id}.h5"


def part_name(burst_id: str, part_id: str) -> str:
    """The name of one of a burst's files within its session."""
    return f"{BURSTS}/{burst_id}/{part_id}.h5"


def owner_of(name: str) -> str:
    """The id of the shot or burst that a file belongs to."""
    return name.split("/")[1].removesuffix(".h5")


def is_data_name(name: str) -> bool:
    patterns = shot_name(SHOT_ID.pattern), part_name(BURST_ID.pattern, PART_ID.pattern)
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def ids_in(folder: Path, pattern: re.Pattern[str], suffix: str = "") -> list[str]:
    """The ids that name entries of a folder, in order. Anything else in it is not ours."""
    try:
        names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
    except OSError as error:
        raise unreadable(folder, error) from error
    stems = (name.removesuffix(suffix) for name in names if name.endswith(suffix))
    return sorted(filter(pattern.fullmatch, stems), key=number_of)


def unreadable(path: Path, error: OSError) -> SessionError:
    return SessionError(
        f"Cannot read {path}: {error.strerror}. Check its disk and its permissions.",
        code="unreadable",
    )


class Manifest(BaseModel):
    format: Literal["heatlight-session"]
    format_version: int
    session_id: str = ""  # shared by a session and its mirrors
    created_at: datetime | None = None


_LEAST_MANIFEST: dict[str, Any] = {"format": "heatlight-session", "format_version": FORMAT_VERSION}


def new_manifest() -> Manifest:
    now = datetime.now(timezone.utc)
    return Manifest(**_LEAST_MANIFEST, session_id=uuid.uuid4().hex, created_at=now)


def read_manifest(folder: Path) -> Manifest:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        refuse_newer(content["format_version"], folder)
        return Manifest.model_validate(content)
    except (FileNotFoundError, NotADirectoryError):
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
    except (ValueError, LookupError, TypeError):
        cause = f"its {MANIFEST} is damaged or not ours"
    except OSError as error:
        raise unreadable(folder / MANIFEST, error) from error
    advice = "Give a folder that `heatlight capture` or `heatlight import` made."
    if ids_in(folder / SHOTS, SHOT_ID, ".h5"):
        advice = f"Its shots are still there: put {json.dumps(_LEAST_MANIFEST)} in that file."
    message = f"{folder} is not a heatlight session: {cause}. {advice}"
    raise SessionError(message, code="not_a_session")


def refuse_newer(format_version: int, path: object) -> None:
    if format_version > FORMAT_VERSION:
        raise SessionError(
            f"{path} has format {format_version}, and heatlight {__version__} reads up to "
            f"{FORMAT_VERSION}. Install a newer heatlight.",
            code="newer_format",
        )


def refuse_part_of_session(path: Path) -> None:
    """Shots and bursts are not image files, and must not be called damaged ones."""
    if path.suffix == ".h5" and SHOT_ID.fullmatch(path.stem):
        raise UsageError(
            f"{path} is one shot of a session. Give the session's folder, which holds "
            f"{SHOTS}/. `heatlight decompose SESSION --shot ID` does one shot."
        )
    if ids_in(path, SHOT_ID, ".h5"):
        raise UsageError(f"{path} holds a session's shots. Give the session's own folder.")
    if ids_in(path, PART_ID, ".h5"):
        raise UsageError(
            f"{path} is a burst. Decompose it with `heatlight decompose SESSION --burst ID`, or "
            "make shots of it with `heatlight import BURST --into SESSION`."
        )


class MirrorPlace(BaseModel, frozen=True):
    """Both paths. The session keeps them in mirror.json, and its mirror in original.json."""

    path: Path
    session_path: Path  # tells the session from a copy of it, which must not share the mirror
    holds_shots: bool = False

    @classmethod
    def read(cls, file: Path) -> "MirrorPlace":
        try:
            return cls.model_validate(json.loads(file.read_bytes()))
        except (OSError, ValueError) as error:
            raise SessionError(
                f"{file} is damaged, so the session's mirror is not known. "
                "Name it with --mirror, or give --no-mirror."
            ) from error

    def save(self, file: Path) -> None:
        """Write it, unless the file says this already."""
        # Not pydantic's JSON, which refuses a folder's name that is not valid Unicode.
        content = json.dumps(dict(self), default=str, indent=2).encode() + b"\n"
        if not file.exists() or file.read_bytes() != content:
            write_whole(file, content)


def is_copy(folder: Path, other: Path) -> bool:
    """Whether two folders are there, are not one folder, and hold the same session."""
    with suppress(OSError):
        first, second = folder / MANIFEST, other / MANIFEST
        return not first.samefile(second) and first.read_bytes() == second.read_bytes()
    return False
