"""What an import did, and merging sessions: shots, bursts, notes, corrections and results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from heatlight.errors import DamagedShotError, InputError, SessionError, UsageError
from heatlight.imaging.pairing.by_name import Unmatched
from heatlight.model.progress import Progress
from heatlight.model.shot import Shot
from heatlight.storage import layout, result
from heatlight.storage.freshness import Freshness
from heatlight.storage.notes import merged_entries
from heatlight.storage.session import Session
from heatlight.storage.shot_file import assemble_shot
from heatlight.storage.writer import SessionWriter


@dataclass(frozen=True, slots=True)
class ImportedShot:
    shot_id: str
    name: str
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()  # what was assumed in reading the files


@dataclass(frozen=True, slots=True)
class FailedImport:
    name: str
    files: tuple[Path, ...]
    error: str


@dataclass(frozen=True, slots=True)
class ImportReport:
    session: Path
    unmatched: list[Unmatched]
    imported: list[ImportedShot] = field(default_factory=list)
    already_present: list[ImportedShot] = field(default_factory=list)
    failed: list[FailedImport] = field(default_factory=list)


def open_sessions(
    paths: Sequence[Path], into: Path, *, has_options: bool
) -> tuple[list[Session], list[Path]]:
    """The sessions among some paths, checked so that they can be merged, and the rest."""
    days = [Session.open(path) for path in paths if Session.is_at(path)]
    others = [path for path in paths if not Session.is_at(path)]
    for path in others:
        layout.refuse_part_of_session(path)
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
    merger, origins = _Merger(source, writer), {}
    for name in source.saved_names():
        old_id = layout.owner_of(name)
        file = source.path.joinpath(*Path(name).parts[:2])  # a shot's file, or a burst's folder
        origins[old_id] = f"{source.path.name}/{old_id}", (file,)
    for done, old_id in enumerate(origins, start=1):
        try:
            merger.add(old_id)
        except SessionError as error:
            report.failed.append(FailedImport(*origins[old_id], str(error)))
        progress("Merging", done, len(origins))
    merger.add_results(progress)
    for old_id, new_id in merger.new_ids.items():
        entry = ImportedShot(new_id, *origins[old_id], tuple(merger.left_behind[old_id]))
        (report.already_present if new_id in merger.earlier_ids else report.imported).append(entry)
    if not origins:
        report.failed.append(FailedImport(source.path.name, (source.path,), "It holds no shots."))


@dataclass(frozen=True, slots=True, eq=False)
class _Offer:
    """One of the source's results."""

    folder: Path
    destination: Path
    record: result.ResultRecord  # as it would stand in the target
    group: str | None
    fits: bool  # it is current in the source, and the target has the same corrections
    had: result.ResultRecord | None  # the target's whole result for the same shot and key


class _Merger:
    """A target's shot matches at most one of the source's, so identical shots both go in."""

    def __init__(self, source: Session, writer: SessionWriter) -> None:
        self._source, self._writer, self._target = source, writer, writer.session
        self._their_notes, self._our_notes = source.own_notes(), self._target.own_notes()
        self.earlier_ids = [*self._target.shot_ids(), *self._target.burst_ids()]
        self.new_ids: dict[str, str] = {}
        self.left_behind: dict[str, list[str]] = defaultdict(list)  # why, by the source's ids
        self._unclaimed: dict[object, list[str]] = defaultdict(list)
        for identifier in self.earlier_ids:
            with suppress(DamagedShotError):
                self._unclaimed[_label(self._target, identifier)].append(identifier)

    def add(self, old_id: str) -> None:
        """One shot or burst, with its notes and corrections."""
        alike = self._unclaimed[_label(self._source, old_id)]
        if layout.SHOT_ID.fullmatch(old_id):
            shot = self._source.read_shot(old_id)
            known_id = next((other for other in alike if self._is_stored(shot, other)), None)
            new_id = known_id or self._writer.save(shot)
        else:
            known_id = alike[0] if alike else None
            new_id = self._writer.copy_burst(self._source.read_burst(old_id), known_id)
        if known_id:
            alike.remove(known_id)
        identity = {"id": new_id, "crc32": self._target.shot_checksum(new_id)}
        theirs = [entry.model_copy(update=identity) for entry in self._their_notes[old_id]]
        ours = [entry.model_copy(update=identity) for entry in self._our_notes[new_id]]
        stamps = {entry.corrections for entry in theirs if entry.corrections}
        lost = self._source.copy_corrections(stamps, self._target)
        if entries := merged_entries(ours, [e for e in theirs if e.corrections not in lost]):
            self._target.notes.append(entries)
        self.new_ids[old_id], self.left_behind[old_id] = new_id, list(lost.values())

    def _is_stored(self, shot: Shot, shot_id: str) -> bool:
        with suppress(DamagedShotError):
            stored = self._target.read_shot(shot_id)
            return assemble_shot(stored, "")[0] == assemble_shot(shot, "")[0]  # their seals
        return False

    def add_results(self, progress: Progress) -> None:
        """Copy the results that the target lacks or has outdated.

        A tied group replaces the target's results whole, or not at all. Everything is decided
        before anything is written, and the order before the results, so a resumed merge ends alike.
        """
        ours, theirs = Freshness(self._target), Freshness(self._source)
        old_ids = filter(layout.SHOT_ID.fullmatch, self.new_ids)
        offers = {self.new_ids[old]: list(self._offers(old, theirs, ours)) for old in old_ids}
        every = [offer for own in offers.values() for offer in own]
        needed = {o for o in every if not o.had or ours.why_outdated(o.destination.name, o.had)}
        groups = {o.group for o in needed} - {o.group for o in every if not o.fits}
        orders = {new_id: _merged_order(ours, new_id, own) for new_id, own in offers.items()}
        for done, (new_id, own) in enumerate(offers.items(), start=1):
            self._target.order_results(new_id, orders[new_id])
            for offer in own:
                is_wanted = offer.group in groups if offer.group else offer in needed and offer.fits
                if not offer.had or (is_wanted and _origin(offer.had) != _origin(offer.record)):
                    result.copy_result(offer.folder, offer.destination, offer.record)
            progress("Merging results", done, len(offers))
        result.remove_leftovers({offer.destination for offer in every})

    def _offers(self, old_id: str, theirs: Freshness, ours: Freshness) -> Iterator[_Offer]:
        """A shot's whole results in the source, the latest first."""
        source, new_id = self._source, self.new_ids[old_id]
        for folder in source.results(old_id):
            try:
                if not source.is_source_of(old_id, folder):
                    continue
                record = result.read_record(folder)
            except InputError as error:
                self.left_behind[old_id].append(str(error))
                continue
            now, tied = ours.inputs(new_id, record.key), record.consistency
            fits = record.corrections == now.corrections
            if tied:
                fits &= not theirs.why_outdated(old_id, record)
                # A neighbour that was not merged stays listed, so the group shows as incomplete.
                tied_to = (self.new_ids.get(n, f"{source.path.name}/{n}") for n in tied.tied_to)
                tied = tied.model_copy(update={"tied_to": tuple(tied_to)})
            record = record.model_copy(update={"shot_crc32": now.shot_crc32, "consistency": tied})
            destination = self._target.result_folder(new_id, folder.parent.name)
            had = result.whole_record_in(destination)
            had = had if had and had.shot_crc32 in (None, now.shot_crc32) else None
            yield _Offer(folder, destination, record, tied.group if tied else None, fits, had)


def _origin(record: result.ResultRecord) -> object:
    return record.identity(), record.consistency


def _merged_order(ours: Freshness, shot_id: str, offers: Sequence[_Offer]) -> list[str]:
    """The target's latest result stays first, unless the source supersedes or updates it."""
    own = ours.session.result_keys(shot_id)
    theirs = [offer.folder.parent.name for offer in offers]
    if not (own and theirs):
        return own + theirs
    is_shared, why = own[0] in theirs, ours.why_outdated(shot_id)
    has_gone_on = is_shared and theirs[0] not in own
    has_mended = offers[0].fits and why and (is_shared or why.code == "corrected")
    return [theirs[0] if has_gone_on or has_mended else own[0], *own, *theirs]


def _label(session: Session, identifier: str) -> object:
    """Equal for two copies of one shot or burst, and found without reading pixels."""
    if layout.SHOT_ID.fullmatch(identifier):
        summary = session.read_summary(identifier)
        return summary.taken_at, summary.source_name
    return repr(session.read_burst(identifier).summary.setup)
