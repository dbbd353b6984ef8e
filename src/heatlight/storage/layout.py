"""The names inside a session folder. They are valid on exFAT, NTFS and case-blind disks."""

import re
import zlib
from pathlib import Path

from heatlight.errors import SessionError

MANIFEST = "session.json"
NOTES = "notes.jsonl"
NOTES_COPIES = "notes-copy-*.jsonl"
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


def notes_copy_name(session_id: str) -> str:
    return NOTES_COPIES.replace("*", f"{zlib.crc32(session_id.encode()):08x}")


def owner_of(name: str) -> str:
    """The id of the shot or burst that a file belongs to."""
    return name.split("/")[1].removesuffix(".h5")


def in_order(name: str) -> tuple[bool, list[int]]:
    """A sort key for file names: shots, then bursts, each by number."""
    return name.startswith(BURSTS), [int(n) for n in re.findall(r"-([0-9]+)", name)]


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
        f"Cannot read {path}: {error.strerror}. Check its disk and its permissions."
    )
