"""Checking every byte of a session."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import DamagedShotError, HeatlightError, InputError, SessionError
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout
from heatlight.storage.burst_file import read_part_summary
from heatlight.storage.container import damage, open_sealed
from heatlight.storage.session import Session
from heatlight.storage.shot_file import read_summary_file

_COPIED_OVER = "Another session seems to have been copied over this one."
_OTHER_SHOTS = (
    f"The notes tell of other shots under the ids {{}}. {_COPIED_OVER} "
    "Import this one into a new session, and the lost shots from their mirror."
)
_OTHER_RESULT = (
    f"It was made from another shot, and is never exported. {_COPIED_OVER} "
    "Delete the result, and merge sessions with `heatlight import`."
)


@dataclass(frozen=True, slots=True, kw_only=True)
class VerifyReport:
    shots: list[str]  # those that are whole
    bursts: list[str]
    # Shots and bursts with a changed, unreadable or missing file; then notes, corrections and
    # results, by their paths in the session.
    damaged: list[str]
    reasons: dict[str, str]  # for each of the damaged
    cut_short: list[str]  # whole bursts that were stopped before their end


def verify_session(path: str | Path, progress: Progress = no_progress) -> VerifyReport:
    """Read everything and write nothing. A capture may be running meanwhile."""
    session = Session.open(path)
    recorded, names = session.recorded_checksums(), session.saved_names()
    reasons: dict[str, str] = {}

    @contextmanager
    def checking(name: str, damage_type: type[HeatlightError]) -> Iterator[None]:
        try:
            yield
        except damage_type as error:
            reasons.setdefault(name, str(error))

    for done, name in enumerate(names, start=1):
        with checking(layout.owner_of(name), DamagedShotError):
            _check_file(session, name, recorded.get(name))
        progress("Verifying", done, len(names))
    whole = [owner for owner in dict.fromkeys(map(layout.owner_of, names)) if owner not in reasons]
    bursts = list(filter(layout.BURST_ID.fullmatch, whole))
    shots = list(filter(layout.SHOT_ID.fullmatch, whole))

    with checking(layout.NOTES, SessionError):
        session.notes.check()
    own = session.own_notes()
    if strays := sorted({entry.id for entry in session.notes.read() if entry not in own[entry.id]}):
        reasons[layout.SHOTS] = _OTHER_SHOTS.format(", ".join(strays))
    for stamp in sorted(set(session.corrections_stamps().values())):
        with checking(f"{layout.CORRECTIONS}/{stamp}", SessionError):
            session.read_corrections(stamp)

    results = [folder for shot_id in shots for folder in session.result_folders(shot_id)]
    for done, folder in enumerate(results, start=1):
        with checking(folder.relative_to(session.path).as_posix(), InputError):
            if not session.is_source_of(folder.name, folder):
                raise InputError(_OTHER_RESULT)
        progress("Verifying results", done, len(results))
    return VerifyReport(
        shots=shots,
        bursts=bursts,
        damaged=list(reasons),
        reasons=reasons,
        cut_short=[burst for burst in bursts if not session.read_burst(burst).summary.finished],
    )


def _check_file(session: Session, name: str, recorded_checksum: str | None) -> None:
    path = session.path / name
    with open_sealed(path) as sealed:
        sealed.check()
    if recorded_checksum not in (None, sealed.checksum):
        raise damage(path, "is not the file that was saved under this name")
    (read_summary_file if name.startswith(layout.SHOTS) else read_part_summary)(path)
