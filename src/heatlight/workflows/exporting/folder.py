"""The folder that an export goes to, and the one rule that protects users' work in it.

export.json lists the checksum of every file that was written. A file that does not match is the
user's. It is never overwritten or deleted, but moved whole to a folder beside the export.
"""

import hashlib
import json
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path, PurePath
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from heatlight import atomic
from heatlight.atomic import explained_write_errors
from heatlight.errors import OutputError
from heatlight.storage.layout import SHOT_ID, ids_in
from heatlight.storage.session import Session

INDEX_NAME = "export.json"
CARD_NAME = "README.md"
DESCRIPTION_NAME = "shot.json"
_LOCK_NAME = ".export.lock"
_JOURNAL_NAME = ".export.journal"  # files written since the index was saved, in case of a kill
_TEMPORARY = f".*.{'[0-9a-f]' * 8}{atomic.PARTIAL_SUFFIX}"
_DATA_SET_NAMES = rf"manifest\.csv|README\.md|contact_sheet(_\d+)?\.png|{SHOT_ID.pattern}"


class Index(BaseModel):
    """What export.json holds."""

    format: Literal["heatlight-export"]
    format_version: Literal[1, 2]
    session_id: str
    kind: str = "data set"  # or "images", with any format and layout that are not the usual
    files_crc32: dict[str, str] = {}  # by path; format 1 has a data set's in each shot.json
    cells_crc32: dict[str, dict[str, str]] = {}  # of our values in the manifest, by shot and column
    images: dict[str, str] = {}  # the checksum of the shot behind each image
    card_sha256: str = ""  # format 1 only


class _EditStaysError(Exception):
    """Discards a file that was written to replace the user's."""


def crc32(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


class ExportFolder:
    """Names of files are relative to the folder, with forward slashes."""

    def __init__(self, path: Path, session: Session, kind: str) -> None:
        """Refuse a folder that holds anything but this session's export. Nothing is written."""
        if path.resolve().is_relative_to(session.path.resolve()):
            raise OutputError(
                f"{path} is inside the session. Choose an --out beside it.", code="inside_session"
            )
        self.path, self._session_id, self._kind = path, session.manifest.session_id, kind
        self.edits_path = Path(f"{path.resolve()}-edits")
        self.edits_kept: list[str] = []  # where each of the user's files is now
        self.index = self._read_index()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for writing, and tidy up after an export that was killed."""
        lock = FileLock(self.path / _LOCK_NAME)
        with explained_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout as error:
                raise OutputError(
                    f"Another heatlight is exporting to {self.path}. Wait until it has finished.",
                    code="export_locked",
                ) from error
            try:
                self.index = self._read_index()  # another export may have run meanwhile
                self._recover()
                yield
                self.save_index()
            finally:
                lock.release()

    def save_index(self) -> None:
        text = json.dumps(self.index.model_dump(exclude_defaults=True), indent=1, sort_keys=True)
        atomic.write_whole(self.path / INDEX_NAME, text + "\n")
        (self.path / _JOURNAL_NAME).unlink(missing_ok=True)

    @contextmanager
    def writing(self, name: str, *, edits_stay: bool = False) -> Iterator[Path]:
        """Yield a path to write, or for a shot a folder to fill. It then replaces `name`.

        `edits_stay` is for a file that is meant to be retouched: the user's version stays in use.
        """
        target, is_shot = self.path / name, SHOT_ID.fullmatch(name)
        stage = partial(atomic.staged_directory, last=DESCRIPTION_NAME)
        try:
            with stage(target) if is_shot else atomic.atomic_file(target) as path:
                yield path
                files = {f"{name}/{x.name}": x for x in path.iterdir()} if is_shot else {name: path}
                written = {each: crc32(file.read_bytes()) for each, file in sorted(files.items())}
                for each in filter(self.is_edited, written):
                    if self._checksum(each) != written[each]:  # else only its checksum was lost
                        if edits_stay:
                            raise _EditStaysError
                        self.set_aside(each)
                with (self.path / _JOURNAL_NAME).open("a", encoding="utf-8") as journal:
                    print(json.dumps(written), file=journal)
            self.index.files_crc32 |= written
        except _EditStaysError:
            self.edits_kept.append(name)

    def remove(self, name: str) -> None:
        """Take a file out of the export, or a folder with all that it holds."""
        path = self.path / name
        with explained_write_errors(path):
            if path.is_dir() and not path.is_symlink():
                for entry in sorted(path.iterdir()):
                    self.remove(f"{name}/{entry.name}")
                path.rmdir()
            elif self.is_edited(name):
                self.set_aside(name)
            else:
                path.unlink(missing_ok=True)
        self.index.files_crc32.pop(name, None)

    def is_edited(self, name: str) -> bool:
        """Whether something is there that is not known to be as an export wrote it."""
        written = self.index.files_crc32.get(name)
        return (self.path / name).exists() and (not written or self._checksum(name) != written)

    def set_aside(self, name: str) -> None:
        target = self.place_for_edit(name)
        with explained_write_errors(target):
            shutil.move(self.path / name, target)

    def place_for_edit(self, name: str) -> Path:
        """Where a user's file goes, beside the export. The report will name it."""
        target = self._edits_of_this_run / name
        with explained_write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
        self.edits_kept.append(str(target))
        return target

    def shot_ids(self) -> list[str]:
        return ids_in(self.path, SHOT_ID)

    def description(self, shot_id: str) -> dict[str, Any]:
        """What a shot's shot.json holds, or nothing if it cannot be read."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / shot_id / DESCRIPTION_NAME).read_bytes()))
        return {}

    @cached_property
    def _edits_of_this_run(self) -> Path:
        return next(path for n in count(1) if not (path := self.edits_path / str(n)).exists())

    def _checksum(self, name: str) -> str | None:
        file = self.path / name
        with explained_write_errors(file):
            return crc32(file.read_bytes()) if file.is_file() else None

    def _read_index(self) -> Index:
        with explained_write_errors(self.path):
            try:
                index = Index.model_validate_json((self.path / INDEX_NAME).read_bytes())
            except (FileNotFoundError, ValidationError):
                return self._new_index()
        if (index.session_id, index.kind) != (self._session_id, self._kind):
            differs = "kind" if index.session_id == self._session_id else "session"
            raise OutputError(
                f"{self.path} holds an export ({index.kind}) of another {differs}. "
                "Choose another --out.",
                code=f"other_{differs}",
            )
        index.images = {n: shot for n, shot in index.images.items() if PurePath(n).name == n}
        return index

    def _new_index(self) -> Index:
        names = _DATA_SET_NAMES if self._kind == "data set" else "images|masks"
        for entry in sorted(self.path.iterdir()) if self.path.exists() else ():
            if re.fullmatch(f"{names}|{INDEX_NAME}", entry.name, re.IGNORECASE):
                raise OutputError(
                    f"{entry} is not from an export that can be updated, and would be replaced. "
                    "Choose a new or an empty folder for --out.",
                    code="not_an_export",
                )
        ours = {"format": "heatlight-export", "format_version": 2, "kind": self._kind}
        return Index.model_validate({"session_id": self._session_id, **ours})

    def _recover(self) -> None:
        subfolders = (self.path / name for name in ("images", "masks", *self.shot_ids()))
        for folder in (self.path, self.edits_path, *subfolders):
            for leftover in list(folder.glob(_TEMPORARY)):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        if self.index.format_version == 1:
            self._upgrade()
        journal = self.path / _JOURNAL_NAME
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError):  # a line that was cut short
                written = json.loads(line).items()
                self.index.files_crc32 |= {n: c for n, c in written if self._checksum(n) == c}
        self.save_index()

    def _upgrade(self) -> None:
        """Gather the checksums that format 1 kept. A file with none counts as the user's."""
        index, card = self.index, self.path / CARD_NAME
        for shot_id in self.shot_ids():
            files = self.description(shot_id).get("files_crc32", {})
            index.files_crc32 |= {f"{shot_id}/{name}": crc for name, crc in sorted(files.items())}
        if card.is_file() and hashlib.sha256(card.read_bytes()).hexdigest() == index.card_sha256:
            index.files_crc32[CARD_NAME] = crc32(card.read_bytes())
        index.format_version, index.card_sha256 = 2, ""
