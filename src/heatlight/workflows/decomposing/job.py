"""One shot of a batch: where it comes from, where it goes, and whether it is done."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from heatlight.atomic import PARTIAL_SUFFIX
from heatlight.errors import InputError
from heatlight.imaging.reading import read_pair
from heatlight.model.shot import Shot
from heatlight.storage.result import RECORD_NAME, ResultRecord, read_whole_record
from heatlight.storage.session import Session


@dataclass(frozen=True, slots=True)
class Job:
    """It holds absolute paths and no pixels, so it is cheap to send to a worker."""

    name: str
    read: Callable[[], Shot]
    folder: Path
    key: str

    @classmethod
    def for_shot(cls, session: Session, shot_id: str, key: str) -> "Job":
        read = partial(_read_stored, session.path, shot_id)
        return cls(shot_id, read, session.result_folder(shot_id, key), key)

    @classmethod
    def for_files(
        cls, name: str, files: Sequence[Path], out: Path, key: str, reading: dict[str, Any]
    ) -> "Job":
        """Unlike shots, files can change, so their sizes and times join the key."""
        stamps = [_stamp(file) for file in files]
        digest = hashlib.sha256(ascii((stamps, sorted(reading.items()))).encode()).hexdigest()
        read = partial(read_pair, *(file.absolute() for file in files), **reading)
        return cls(name, read, out.absolute() / name, f"{key}-{digest[:12]}")

    def finished(self, *, force: bool) -> ResultRecord | None:
        """The record of a whole result, which becomes the shot's latest. None if there is none."""
        try:
            record = read_whole_record(self.folder)
        except InputError:
            return None
        if record.key != self.key or (record.forced and not force):
            return None
        with suppress(OSError):  # a read-only archive is still finished
            (self.folder / RECORD_NAME).touch()
        return record


def remove_leftovers(finished: Sequence[Job]) -> None:
    """Delete what killed runs left half written beside these finished results."""
    folders = {job.folder for job in finished}
    for parent in {folder.parent for folder in folders}:
        for path in parent.glob(f".*.*{PARTIAL_SUFFIX}"):
            if parent / path.name[1:].rsplit(".", 2)[0] in folders:
                shutil.rmtree(path, ignore_errors=True)


def _stamp(file: Path) -> tuple[str, int, int] | None:
    with suppress(OSError):  # as for a broken link, which reading then reports
        return file.name, file.stat().st_size, file.stat().st_mtime_ns
    return None


def _read_stored(session_path: Path, shot_id: str) -> Shot:
    return Session.open(session_path).read_shot(shot_id)
