"""Merging one session into another: shots, bursts, notes, corrections and results."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from heatlight.atomic import staged_directory
from heatlight.errors import DamagedShotError, InputError, SessionError, UsageError
from heatlight.model.progress import Progress
from heatlight.model.shot import Shot
from heatlight.storage import layout
from heatlight.storage.corrections import write_corrections
from heatlight.storage.manifest import refuse_part_of_session
from heatlight.storage.notes import NoteEntry, merged_entries
from heatlight.storage.result import (
    MASK_NAME,
    RECORD_NAME,
    RESULT_NAMES,
    ResultRecord,
    is_result_of,
    read_whole_record,
    write_record,
)
from heatlight.storage.session import Session
from heatlight.storage.shot_file import assemble_shot
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.importing.report import FailedImport, ImportedShot, ImportReport


def open_sessions(
    paths: Sequence[Path], into: Path, *, has_options: bool
) -> tuple[list[Session], list[Path]]:
    """The sessions among some paths, once it is sure that they can be merged, and the rest."""
    days = [Session.open(path) for path in paths if Session.is_at(path)]
    others = [path for path in paths if not Session.is_at(path)]
    for path in others:
        refuse_part_of_session(path)
    if days and has_options and not others:
        raise UsageError(
            "A session's shots go in as they are. Leave out --calibration and the options for "
            "reading files; `heatlight decompose` takes a calibration."
        )
    for day in days:
        if into.resolve().is_relative_to(day.path.resolve()):
            raise UsageError(f"{day.path} cannot be imported into itself. Give another --into.")
        day.require_every_note()
    return days, others


def merge_session(
    source: Session, writer: SessionWriter, report: ImportReport, progress: Progress
) -> None:
    """Add what the writer's session lacks, under new ids. `source` is only read."""
    merger = _Merger(source, writer)
    owners = map(
        layout.owner_of,
        sorted({*source.recorded_checksums(), *source.data_names()}, key=layout.in_order),
    )
    identifiers = list(dict.fromkeys(owners))
    merged = []
    for done, identifier in enumerate(identifiers, start=1):
        name, is_shot = f"{source.path.name}/{identifier}", layout.SHOT_ID.fullmatch(identifier)
        file = layout.shot_name(identifier) if is_shot else f"{layout.BURSTS}/{identifier}"
        files = (source.path / file,)
        try:
            new_id, is_new, remarks = (merger.shot if is_shot else merger.burst)(identifier)
        except SessionError as error:
            report.failed.append(FailedImport(name, files, str(error)))
        else:
            merged.append((identifier, is_new, ImportedShot(new_id, name, files, tuple(remarks))))
        progress("Merging", done, len(identifiers))
    for done, (identifier, is_new, entry) in enumerate(merged, start=1):
        if layout.SHOT_ID.fullmatch(identifier):  # now that its neighbours' new ids are known
            entry = replace(entry, notes=(*entry.notes, *merger.results(identifier)))
        (report.imported if is_new else report.already_present).append(entry)
        progress("Merging results", done, len(merged))
    if not identifiers:
        report.failed.append(FailedImport(source.path.name, (source.path,), "It holds no shots."))


class _Merger:
    """Each shot that the target had stands for one of the source's, so twins both go in."""

    def __init__(self, source: Session, writer: SessionWriter) -> None:
        self._source, self._writer, self._target = source, writer, writer.session
        self._theirs, self._ours = _notes_by_id(source), _notes_by_id(self._target)
        self._new_ids: dict[str, str] = {}
        self._unclaimed: dict[object, list[str]] = defaultdict(list)
        for identifier in (*self._target.shot_ids(), *self._target.burst_ids()):
            with suppress(DamagedShotError):
                self._unclaimed[_label(self._target, identifier)].append(identifier)

    def shot(self, shot_id: str) -> tuple[str, bool, list[str]]:
        """Its id in the target, whether it is new there, and what was left behind."""
        shot = self._source.read_shot(shot_id)
        alike = self._unclaimed[_label(self._source, shot_id)]
        if known_id := next((other for other in alike if self._is_stored(shot, other)), None):
            alike.remove(known_id)
        new_id = self._new_ids[shot_id] = known_id or self._writer.save(shot)
        return new_id, known_id is None, self._copy_notes(shot_id, new_id)

    def burst(self, burst_id: str) -> tuple[str, bool, list[str]]:
        burst = self._source.read_burst(burst_id)
        alike = self._unclaimed[_label(self._source, burst_id)]
        known_id = alike.pop(0) if alike else None
        new_id = self._writer.copy_burst(burst, known_id)
        return new_id, known_id is None, self._copy_notes(burst_id, new_id)

    def _is_stored(self, shot: Shot, shot_id: str) -> bool:
        with suppress(DamagedShotError):
            stored = self._target.read_shot(shot_id)
            return assemble_shot(stored, "").seal == assemble_shot(shot, "").seal
        return False

    def _copy_notes(self, old_id: str, new_id: str) -> list[str]:
        tie = {"id": new_id, "crc32": self._target.shot_checksum(new_id)}
        theirs = [entry.model_copy(update=tie) for entry in self._theirs[old_id]]
        ours = [entry.model_copy(update=tie) for entry in self._ours[new_id]]
        lost: dict[str, str] = {}
        for stamp in {entry.corrections for entry in theirs if entry.corrections}:
            try:
                corrections = self._source.read_corrections(stamp)
            except SessionError as error:
                lost[stamp] = str(error)
            else:
                write_corrections(self._target.path / layout.CORRECTIONS, corrections)
        if entries := merged_entries(ours, [e for e in theirs if e.corrections not in lost]):
            self._target.notes.append(entries)
        return list(lost.values())

    def results(self, old_id: str) -> list[str]:
        """Copy a merged shot's results. One that had some in the target keeps its own latest."""
        new_id = self._new_ids[old_id]
        own, remarks = list(self._target.results(new_id)), []
        for folder in reversed(list(self._source.results(old_id))):
            key = folder.parent.name
            if (destination := self._target.result_folder(new_id, key)) in own:
                continue
            try:
                record = read_whole_record(folder)
                if not (record.shot_crc32 or is_result_of(folder, self._source.read_shot(old_id))):
                    continue
            except InputError as error:
                remarks.append(str(error))
                continue
            with staged_directory(destination, last=RECORD_NAME) as staging:
                for name in {*RESULT_NAMES, MASK_NAME} & record.file_bytes.keys():
                    shutil.copyfile(folder / name, staging / name)
                write_record(staging, self._renamed(record, new_id))
            self._target.mark_latest(new_id, key)
        if own:
            self._target.mark_latest(new_id, own[0].parent.name)
        return remarks

    def _renamed(self, record: ResultRecord, new_id: str) -> ResultRecord:
        ties = record.consistency
        if ties:
            tied_to = tuple(self._new_ids[old] for old in ties.tied_to if old in self._new_ids)
            ties = ties.model_copy(update={"tied_to": tied_to})
        checksum = self._target.shot_checksum(new_id)
        return record.model_copy(update={"shot_crc32": checksum, "consistency": ties})


def _label(session: Session, identifier: str) -> object:
    """Equal for two copies of one shot or burst, and found without reading pixels."""
    if layout.SHOT_ID.fullmatch(identifier):
        summary = session.read_summary(identifier)
        return summary.taken_at, summary.source_name
    return repr(session.read_burst(identifier).summary.setup)


def _notes_by_id(session: Session) -> dict[str, list[NoteEntry]]:
    entries = defaultdict(list)
    for entry in session.own_notes():
        entries[entry.id].append(entry)
    return entries
