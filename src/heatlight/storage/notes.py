"""What users say about shots. Nothing can make it again, so it is kept twice."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from heatlight.atomic import atomic_file
from heatlight.errors import OutputError, SessionError
from heatlight.storage import layout
from heatlight.storage.journal import Journal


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
        self._copy = Journal(session_path / layout.notes_copy_name(session_id), NoteEntry)

    def read(self) -> list[NoteEntry]:
        """Every change, oldest first."""
        earlier = [entry for copy in self._other_copies() for entry in copy.read() if entry.crc32]
        return earlier + self._file.parse(self._whole()[0])[0]

    def append(self, entries: Sequence[NoteEntry]) -> None:
        """Add changes, and mend whichever of the two files needs it."""
        content, copy = self._whole()
        if copy:
            _replace(self._file.path, content)
        self._file.append(entries)
        content = self._file.content()
        if content != self._copy.content() and not self._file.parse(content)[1]:
            with suppress(OutputError):  # the note is safe, and the next one tries again
                _replace(self._copy.path, content)

    def follow(self, source: "NoteJournal") -> None:
        """Add the changes that only `source` has, as its mirror does."""
        theirs, ours = source._whole()[0], self._whole()[0]
        if theirs != ours and theirs.startswith(ours) and not self._file.parse(theirs)[1]:
            _replace(self._file.path, theirs)
        known = set(self.read())
        self.append([entry for entry in source.read() if entry not in known])

    def require_whole(self) -> None:
        """Raise `SessionError` if a change may have been lost for good."""
        if broken := self._file.parse(self._whole()[0])[1]:
            raise SessionError(
                f"Line {broken[0]} of {self._file.path} is cut short or damaged, so notes or "
                "rejections may be lost. Copy the file back from a mirror or a backup; or delete "
                "that line, and check which shots are rejected."
            )

    def check(self) -> None:
        """Raise `SessionError` also for damage that the copy makes up for."""
        self.require_whole()
        if copy := self._whole()[1]:
            raise SessionError(
                f"{self._file.path} is cut short or damaged. Nothing is lost: "
                f"copy {copy.name} over it."
            )

    def _other_copies(self) -> list[Journal[NoteEntry]]:
        """Copying another session over this one replaces notes.jsonl, but not our copy of it."""
        paths = set(self._file.path.parent.glob(layout.NOTES_COPIES)) - {self._copy.path}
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
    shared, before = _outcome([e for e in ours if e in theirs]), _outcome(ours)
    after, settled = _outcome([*ours, *new]), {}
    for name, own in before.items():
        if own and own != shared.get(name) and own != (other := after[name]):
            if name == "note":
                own = other if own in other else own if other in own else f"{own}\n{other}"
            elif name == "tags":
                own = tuple(dict.fromkeys([*own, *other]))
            settled[name] = own
    both = NoteEntry(id=new[0].id, crc32=new[0].crc32, at=datetime.now(timezone.utc), **settled)
    return [*new, both] if settled else new


def _outcome(entries: Sequence[NoteEntry]) -> dict[str, Any]:
    changes = (e.model_dump(exclude={"id", "crc32", "at"}, exclude_none=True) for e in entries)
    return {name: value for change in changes for name, value in change.items()}


def _replace(path: Path, content: bytes) -> None:
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)
