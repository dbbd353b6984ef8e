"""What users say about shots: notes and corrections. Nothing can make these again."""

import errno
import json
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from heatlight.atomic import explained_write_errors, sync_descriptor, sync_directory, write_whole
from heatlight.errors import HeatlightError, OutputError, SessionError
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.writing import encode_picture
from heatlight.model.corrections import Corrections, parse_references
from heatlight.model.hints import Hints
from heatlight.storage import layout

_COPIES = "notes-copy-*.jsonl"
Entry = TypeVar("Entry", bound=BaseModel)


class Journal(Generic[Entry]):
    """An append-only file of JSON lines, in which a torn line costs only itself."""

    def __init__(self, path: Path, entry_type: type[Entry]) -> None:
        self.path = path
        self._entry_type = entry_type

    def content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise layout.unreadable(self.path, error) from error

    def parse(self, content: bytes) -> tuple[list[Entry], list[int]]:
        """The entries, and the numbers of the lines that are not entries."""
        entries, broken = [], []
        for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), start=1):
            try:
                entries.append(self._entry_type.model_validate_json(line))
            except ValidationError:
                broken += [number] if line.strip() else []
        return entries, broken

    def read(self) -> list[Entry]:
        return self.parse(self.content())[0]

    def append(self, entries: Sequence[Entry]) -> None:
        """Add entries in one write, so that two processes can share the file, and sync it."""
        if not entries:
            return
        text = "".join(entry.model_dump_json(exclude_none=True) + "\n" for entry in entries)
        with explained_write_errors(self.path):
            with self.path.open("ab+", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                after_torn_line = file.read(1) not in (b"", b"\n")
                lines = b"\n" * after_torn_line + text.encode()
                if (written := file.write(lines)) < len(lines):
                    file.truncate(file.tell() - written)  # half a line would look like damage
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                sync_descriptor(file.fileno())
            if size == 0:
                sync_directory(self.path.parent)


class NoteEntry(BaseModel, frozen=True):
    """One change to what is said of a shot or burst. None leaves a field as it was."""

    id: str
    crc32: str | None = None  # of the shot, so that another under its id does not inherit this
    at: datetime | None = None
    note: str | None = None
    tags: tuple[str, ...] | None = None
    rejected: bool | None = None
    corrections: str | None = Field(default=None, pattern="^[0-9a-f]*$")  # a stamp, or empty


class NoteJournal:
    """notes.jsonl, and a copy that stands in for it when it has been cut short or garbled."""

    def __init__(self, session_path: Path, session_id: str) -> None:
        self._file = Journal(session_path / layout.NOTES, NoteEntry)
        copy_name = _COPIES.replace("*", f"{zlib.crc32(session_id.encode()):08x}")
        self._copy = Journal(session_path / copy_name, NoteEntry)

    def read(self) -> list[NoteEntry]:
        """Every change, oldest first."""
        earlier = [entry for copy in self._other_copies() for entry in copy.read() if entry.crc32]
        return earlier + self._file.parse(self._whole()[0])[0]

    def append(self, entries: Sequence[NoteEntry]) -> None:
        """Add changes, and mend whichever of the two files needs it."""
        content, copy = self._whole()
        if copy:
            write_whole(self._file.path, content)
        self._file.append(entries)
        content = self._file.content()
        if content != self._copy.content() and not self._file.parse(content)[1]:
            with suppress(OutputError):  # the note is safe, and the next one tries again
                write_whole(self._copy.path, content)

    def follow(self, source: "NoteJournal") -> None:
        """Add the changes that only `source` has, as its mirror does."""
        theirs, ours = source._whole()[0], self._whole()[0]
        if theirs != ours and theirs.startswith(ours) and not self._file.parse(theirs)[1]:
            write_whole(self._file.path, theirs)
        known = set(self.read())
        self.append([entry for entry in source.read() if entry not in known])

    def require_whole(self) -> None:
        """Raise `SessionError` if a change may have been lost for good."""
        if broken := self._file.parse(self._whole()[0])[1]:
            raise SessionError(
                f"Line {broken[0]} of {self._file.path} is cut short or damaged, so notes or "
                "rejections may be lost. Copy the file back from a mirror or a backup; or delete "
                "that line, and check which shots are rejected.",
                code="notes_lost",
            )

    def check(self) -> None:
        """Raise `SessionError` also for damage that the copy makes up for."""
        self.require_whole()
        if copy := self._whole()[1]:
            raise SessionError(
                f"{self._file.path} is cut short or damaged. Nothing is lost: "
                f"copy {copy.name} over it.",
                code="notes_in_copy",
            )

    def _other_copies(self) -> list[Journal[NoteEntry]]:
        """Copying another session over this one replaces notes.jsonl, but not our copy of it."""
        paths = set(self._file.path.parent.glob(_COPIES)) - {self._copy.path}
        return [Journal(path, NoteEntry) for path in sorted(paths)]

    def _whole(self) -> tuple[bytes, Path | None]:
        """The notes' bytes, and the copy that they come from if they are not the file's own."""
        journals = [self._copy] if self._copy.path.exists() else self._other_copies()
        copies = {each.path: each.content() for each in journals}  # first, as it is written second
        content = self._file.content()
        for path, copy in copies.items():
            if content != copy and len(copy) >= len(content):
                entries, broken = self._file.parse(content)
                is_garbled = bool(broken) and set(entries) <= set(self._file.parse(copy)[0])
                if copy.startswith(content) or is_garbled:
                    return copy, path
        return content, None


def merged_entries(ours: Sequence[NoteEntry], theirs: Sequence[NoteEntry]) -> list[NoteEntry]:
    """What to append to one shot's changes, to take in those that a copy of it has had.

    Where both changed a field, notes are joined, tags are pooled, and a rejection stands.
    Of two sets of corrections, ours stay in use.
    """
    new = [entry for entry in theirs if entry not in ours]
    if not new:
        return []
    shared, before = outcome([e for e in ours if e in theirs]), outcome(ours)
    after, settled = outcome([*ours, *new]), {}
    for name, own in before.items():
        if own and own != shared.get(name) and own != (other := after[name]):
            if name == "note":
                own = other if own in other else own if other in own else f"{own}\n{other}"
            elif name == "tags":
                own = tuple(dict.fromkeys([*own, *other]))
            settled[name] = own
    both = NoteEntry(id=new[0].id, crc32=new[0].crc32, at=datetime.now(timezone.utc), **settled)
    return [*new, both] if settled else new


def outcome(entries: Sequence[NoteEntry]) -> dict[str, Any]:
    """The last value that these changes give to each field."""
    fields = ("note", "tags", "rejected", "corrections")
    return {
        name: x for entry in entries for name in fields if (x := getattr(entry, name)) is not None
    }


def write_corrections(session_path: Path, corrections: Corrections) -> None:
    """The files are named after their content. The JSON is a points.json, so `--hints` reads it."""
    stem, mask = session_path / layout.CORRECTIONS / str(corrections.stamp()), corrections.mask
    if mask is not None:
        write_whole(stem.with_suffix(".png"), encode_picture(mask.astype("u1") * 255))
    stored = json.loads((corrections.hints or Hints()).to_json())
    stored |= {"reference": corrections.references_text, "masked": mask is not None}
    write_whole(stem.with_suffix(".json"), json.dumps(stored, separators=(",", ":")) + "\n")


def read_corrections(session_path: Path, stamp: str | None) -> Corrections:
    """Raise `SessionError` unless the files hold just what was written."""
    if not stamp:
        return Corrections()
    stem = session_path / layout.CORRECTIONS / stamp
    with suppress(OSError, ValueError, LookupError, TypeError, HeatlightError):
        stored = json.loads(Path(f"{stem}.json").read_bytes())
        corrections = Corrections(
            hints=Hints(stored["light"], stored["paint"], stored["sky"]),
            references=parse_references(stored["reference"]),
            mask=read_pixels(f"{stem}.png") > 0 if stored["masked"] else None,
        )
        if corrections.stamp() == stamp:
            return corrections
    raise SessionError(
        f"The corrections {stem}.* are missing or changed. Copy them back from a mirror "
        "or a backup, or drop them with `heatlight decompose SESSION --shot ID --forget`."
    )
