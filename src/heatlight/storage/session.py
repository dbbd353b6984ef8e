"""Reading a session, and annotating it. Neither takes the writer's lock."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from heatlight.atomic import write_whole
from heatlight.errors import HeatlightError, InputError, OutputError, SessionError
from heatlight.model.corrections import Corrections
from heatlight.model.shot import Shot
from heatlight.storage import layout, notes, result
from heatlight.storage.burst_file import Burst
from heatlight.storage.container import damage, sealed_checksum
from heatlight.storage.layout import Manifest, MirrorPlace, is_copy, read_manifest
from heatlight.storage.shot_file import ShotSummary, read_shot_file, read_summary_file

MAX_NOTE_CHARACTERS = 100_000
_MIRROR_WAIT_S = 5.0
_FILE_TIME_STEP_S = 2  # FAT's
_ORDER = layout.RESULTS + "/latest/{}.json"
_KEYS = TypeAdapter(list[str])


@dataclass(frozen=True, slots=True)
class Annotation:
    note: str = ""
    tags: tuple[str, ...] = ()
    rejected: bool = False


class LedgerEntry(BaseModel):
    """A file was saved. This is what tells a lost file from one that never was."""

    file: str
    crc32: str


class Session:
    """A session folder: `Session.open("day-1").read_shot("shot-00001")`."""

    def __init__(self, path: Path, manifest: Manifest, *, tells_mirror: bool = True) -> None:
        """`tells_mirror` copies new notes to the mirror. A writer does that itself."""
        self.path = path
        self._tells_mirror = tells_mirror
        self._copied: set[tuple[Path, str]] = set()  # corrections known whole in another session
        self.manifest = manifest
        self.notes = notes.NoteJournal(path, manifest.session_id)
        self.ledger = notes.Journal(path / layout.LEDGER, LedgerEntry)

    @classmethod
    def open(cls, path: str | Path) -> "Session":
        """Open a session for reading. Nothing is written, and no shot is opened."""
        return cls(Path(path).absolute(), read_manifest(Path(path)))

    @staticmethod
    def is_at(path: str | Path) -> bool:
        """Whether a folder is meant to be a session, even one that cannot be opened."""
        return Path(path, layout.MANIFEST).exists() or any(Path(path, layout.SHOTS).glob("*.h5"))

    def shot_ids(self) -> list[str]:
        """The shots on disk, oldest first, including rejected ones."""
        return layout.ids_in(self.path / layout.SHOTS, layout.SHOT_ID, ".h5")

    def saved_shot_ids(self) -> list[str]:
        """The same, and those that were saved and have gone missing since."""
        recorded = filter(layout.SHOT_ID.fullmatch, map(layout.owner_of, self.recorded_checksums()))
        return sorted({*self.shot_ids(), *recorded}, key=layout.number_of)

    def kept_shot_ids(self) -> list[str]:
        """The saved shots that are not rejected."""
        rejected = {shot_id for shot_id, note in self.annotations().items() if note.rejected}
        return [shot_id for shot_id in self.saved_shot_ids() if shot_id not in rejected]

    def shot_path(self, shot_id: str) -> Path:
        name = layout.shot_name(shot_id)
        if layout.SHOT_ID.fullmatch(shot_id) and (self.path / name).exists():
            return self.path / name
        if name in self.recorded_checksums():
            raise damage(self.path / name, "is missing")
        raise self._no_such("shot", shot_id)

    def shot_checksum(self, shot_id: str) -> str | None:
        """What ties notes and results to a shot's content. None if its file cannot tell."""
        return sealed_checksum(self.path / layout.shot_name(shot_id))

    def read_shot(self, shot_id: str) -> Shot:
        """Raise `DamagedShotError` if any byte of the shot has changed."""
        return read_shot_file(self.shot_path(shot_id))

    def read_summary(self, shot_id: str) -> ShotSummary:
        """Everything but the pixels, which are neither read nor checked."""
        return read_summary_file(self.shot_path(shot_id))

    def burst_ids(self) -> list[str]:
        folders = layout.ids_in(self.path / layout.BURSTS, layout.BURST_ID)
        return [burst_id for burst_id in folders if self._part_names(burst_id)]

    def read_burst(self, burst_id: str) -> Burst:
        return Burst(self.burst_folder(burst_id))

    def burst_folder(self, burst_id: str) -> Path:
        if burst_id not in self.burst_ids():
            raise self._no_such("burst", burst_id)
        return self.path / layout.BURSTS / burst_id

    def data_names(self) -> list[str]:
        """Every shot and burst file on disk, relative to the session."""
        parts = [name for burst_id in self.burst_ids() for name in self._part_names(burst_id)]
        return [*map(layout.shot_name, self.shot_ids()), *parts]

    def saved_names(self) -> list[str]:
        """The same, and those that have gone missing: shots, then bursts, each by number."""
        names = {*self.recorded_checksums(), *self.data_names()}
        return sorted(names, key=lambda name: (name.startswith(layout.BURSTS), len(name), name))

    def recorded_checksums(self) -> dict[str, str]:
        """The checksum of every file that was saved, whether or not it is still there."""
        entries = self.ledger.read()
        return {entry.file: entry.crc32 for entry in entries if layout.is_data_name(entry.file)}

    def annotations(self) -> dict[str, Annotation]:
        """The current note, tags and rejection of each shot or burst that was ever annotated."""
        said = {name: notes.outcome(entries) for name, entries in self.own_notes().items()}
        for fields in said.values():
            fields.pop("corrections", None)
        return {name: Annotation(**fields) for name, fields in said.items() if fields}

    def own_notes(self) -> dict[str, list[notes.NoteEntry]]:
        """Each id's changes, oldest first, less those to shots that others have since replaced."""
        own, recorded = defaultdict(list), self.recorded_checksums()
        for entry in self.notes.read():
            is_recorded = entry.crc32 in (None, recorded.get(layout.shot_name(entry.id)))
            if is_recorded or self.shot_checksum(entry.id) in (None, entry.crc32):
                own[entry.id].append(entry)
        return own

    def annotate(
        self,
        shot_id: str,
        *,
        note: str | None = None,
        tags: Iterable[str] | None = None,
        rejected: bool | None = None,
    ) -> None:
        """Replace the given fields of a shot's or a burst's annotation. Nothing is deleted."""
        if not (layout.BURST_ID.fullmatch(shot_id) and self._part_names(shot_id)):
            self.shot_path(shot_id)
        if tags is not None:
            stripped = (tag.strip() for tag in ([tags] if isinstance(tags, str) else tags))
            tags = tuple(dict.fromkeys(map(_valid_text, filter(None, stripped))))
        if len(note or "") + sum(map(len, tags or ())) > MAX_NOTE_CHARACTERS:
            raise InputError(
                f"A note and its tags may have {MAX_NOTE_CHARACTERS:,} characters. Shorten them."
            )
        self._add_note(shot_id, note=note and _valid_text(note), tags=tags, rejected=rejected)

    def corrections_stamps(self) -> dict[str, str]:
        """The `Corrections.stamp` of each shot that has any. No file of theirs is read."""
        said = ((name, notes.outcome(entries)) for name, entries in self.own_notes().items())
        return {name: stamp for name, fields in said if (stamp := fields.get("corrections"))}

    def corrections_stamp(self, shot_id: str) -> str | None:
        return self.corrections_stamps().get(shot_id)

    def corrections(self, shot_id: str) -> Corrections:
        """The hints, reference and mask that are kept for a shot."""
        return self.read_corrections(self.corrections_stamp(shot_id))

    def read_corrections(self, stamp: str | None) -> Corrections:
        return notes.read_corrections(self.path, stamp)

    def correct(self, shot_id: str, corrections: Corrections) -> None:
        """Replace all of a shot's corrections. Every later decomposition of it uses them."""
        corrections.check_fit(self.read_summary(shot_id).visible_camera.size_px)
        if stamp := corrections.stamp():
            notes.write_corrections(self.path, corrections)
        self.use_corrections(shot_id, stamp)

    def use_corrections(self, shot_id: str, stamp: str | None) -> None:
        """Give a shot corrections that the session holds already, such as its earlier ones."""
        if stamp != self.corrections_stamp(shot_id):
            self._add_note(shot_id, corrections=stamp or "")

    def copy_corrections(self, stamps: Iterable[str], target: "Session") -> dict[str, str]:
        """Give another session those that it lacks whole. Returns why any could not be copied."""
        lost = {}
        for stamp in (each for each in stamps if (target.path, each) not in self._copied):
            try:
                try:
                    target.read_corrections(stamp)
                except SessionError:
                    notes.write_corrections(target.path, self.read_corrections(stamp))
                self._copied.add((target.path, stamp))
            except SessionError as error:
                lost[stamp] = str(error)
        return lost

    def follow(self, source: "Session") -> str | None:
        """Copy the notes and corrections that only `source` has. Returns why any was lost."""
        lost = source.copy_corrections(source.corrections_stamps().values(), self)
        self.notes.follow(source.notes)
        return next(iter(lost.values()), None)

    def require_every_note(self) -> None:
        """Raise if a rejection may have been lost. A mirror first takes its original's notes."""
        original = self._twin(layout.ORIGINAL)
        if original and not set(original.notes.read()) <= set(self.notes.read()):
            self.follow(original)
        self.notes.require_whole()

    def result_folder(self, shot_id: str, key: str) -> Path:
        """Where the result for the settings that `key` stands for belongs. It is not created."""
        if not layout.SHOT_ID.fullmatch(shot_id) or not re.fullmatch(r"\w[\w.+=-]*", key):
            raise ValueError(f"{key!r} and {shot_id!r} do not name a result folder")
        return self.path / layout.RESULTS / key / shot_id

    def result_folders(self, shot_id: str) -> list[Path]:
        """Every finished result under a shot's id, the latest first, whatever it was made from.

        Their order is written down, since copying changes file times. 0.1.0 wrote none, so its
        results go by file time or, if times were lost, by name, the default method first.
        """
        if not layout.SHOT_ID.fullmatch(shot_id):
            raise self._no_such("shot", shot_id)
        records = sorted(self.path.glob(f"{layout.RESULTS}/[!.]*/{shot_id}/{result.RECORD_NAME}"))
        if len(records) > 1:
            with suppress(OSError):
                created_at, file = self.manifest.created_at, (self.path / layout.MANIFEST).stat()
                if created_at and abs(file.st_mtime - created_at.timestamp()) < _FILE_TIME_STEP_S:
                    records = sorted(records, key=lambda path: -path.stat().st_mtime_ns)
            ranks = {key: rank for rank, key in enumerate(self._read_order(shot_id))}
            records.sort(key=lambda path: ranks.get(path.parts[-3], len(ranks)))
        return [path.parent for path in records]

    def results(self, shot_id: str, method: str | None = None) -> Iterator[Path]:
        """The same, less those that name another shot as their source, or another method."""
        for folder in self.result_folders(shot_id):
            # An unreadable one is given, so that its reader gets the error and no older result.
            if not (record := result.record_in(folder)):
                if method is None or folder.parent.name.startswith(f"{method}-"):
                    yield folder
                continue
            is_own = record.shot_crc32 in (None, self.shot_checksum(shot_id))
            if is_own and method in (None, record.method):
                yield folder

    def is_source_of(self, shot_id: str, folder: str | Path) -> bool:
        """Whether a result was made from this shot. InputError if the result is not whole."""
        if checksum := result.read_whole_record(Path(folder)).shot_crc32:
            return checksum == self.shot_checksum(shot_id)
        return result.is_result_of(Path(folder), self.read_shot(shot_id))

    def result_keys(self, shot_id: str) -> list[str]:
        """A shot's result keys, the latest first, including unfinished and lost results."""
        found = (folder.parent.name for folder in self.results(shot_id))
        return list(dict.fromkeys([*self._read_order(shot_id), *found]))

    def latest_result(self, shot_id: str) -> Path | None:
        """The folder of the result that was last made or asked for, if the shot has one."""
        return next(self.results(shot_id), None)

    def mark_latest(self, shot_id: str, key: str) -> None:
        """Record that a finished result is the one to show and to export."""
        folder = self.result_folder(shot_id, key)
        try:
            self.order_results(shot_id, [key, *self._read_order(shot_id)])
        except OutputError:
            if self.latest_result(shot_id) != folder:  # or a read-only archive is fine as it is
                raise

    def order_results(self, shot_id: str, keys: Iterable[str]) -> None:
        """Record a shot's results, the latest first. A key may come before its result does."""
        keys = list(dict.fromkeys(keys))
        if keys != self._read_order(shot_id):
            write_whole(self.path / _ORDER.format(shot_id), _KEYS.dump_json(keys) + b"\n")

    def _read_order(self, shot_id: str) -> list[str]:
        with suppress(OSError, ValidationError):
            return _KEYS.validate_json((self.path / _ORDER.format(shot_id)).read_bytes())
        return []

    def _add_note(self, shot_id: str, **changes: Any) -> None:
        checksum, now = self.shot_checksum(shot_id), datetime.now(timezone.utc)
        self.notes.append([notes.NoteEntry(id=shot_id, crc32=checksum, at=now, **changes)])
        if self._tells_mirror and (self.path / layout.MIRROR).exists():
            telling = threading.Thread(target=self._tell_mirror, daemon=True)  # a drive can hang
            telling.start()
            telling.join(_MIRROR_WAIT_S)

    def _tell_mirror(self) -> None:
        with suppress(HeatlightError, OSError):  # it catches up later
            if mirror := self._twin(layout.MIRROR):
                mirror.follow(self)

    def _twin(self, name: str) -> "Session | None":
        """The mirror or the original that this file names, unless this session is only a copy."""
        with suppress(SessionError):
            place = MirrorPlace.read(self.path / name)
            ends = place.session_path, place.path
            own, other = ends if name == layout.MIRROR else ends[::-1]
            if is_copy(self.path, other) and not is_copy(self.path, own):
                return Session.open(other)
        return None

    def _part_names(self, burst_id: str) -> list[str]:
        parts = layout.ids_in(self.path / layout.BURSTS / burst_id, layout.PART_ID, ".h5")
        return [layout.part_name(burst_id, part_id) for part_id in parts]

    def _no_such(self, kind: str, identifier: str) -> SessionError:
        return SessionError(
            f"{self.path} has no {kind} {identifier!r}. `heatlight verify --json` lists the rest.",
            code="no_such_id",
        )


def _valid_text(text: str) -> str:
    # Bytes that a terminal sent in another encoding arrive as surrogates, which JSON refuses.
    return text.encode(errors="replace").decode()
