"""Temporary files that an earlier writer left in a session: whole ones are saved, others go."""

from contextlib import suppress
from pathlib import Path

from heatlight.atomic import PARTIAL_SUFFIX, name_when_finished, publish
from heatlight.errors import DamagedShotError, NotRenamedError
from heatlight.storage import layout
from heatlight.storage.seal import open_sealed

UNFINISHED = f".*{PARTIAL_SUFFIX}"


def settle_leftovers(session: Path) -> set[str]:
    """Only the session's writer may call this. Returns the names that files still wait for."""
    waiting = set()
    records = (f".{name}" for name in (layout.MANIFEST, layout.MIRROR, layout.ORIGINAL))
    for folder in (*records, f"{layout.SHOTS}/", f"{layout.BURSTS}/*/"):
        for leftover in sorted(session.glob(folder + UNFINISHED)):
            path = name_when_finished(leftover)
            with suppress(OSError, NotRenamedError):  # a scanner still holds it
                _settle(leftover, path)
            name = path.relative_to(session).as_posix()
            if leftover.exists() and layout.is_data_name(name):
                waiting.add(name)
    return waiting


def _settle(leftover: Path, path: Path) -> None:
    checksum = _checksum_if_whole(leftover)
    if checksum is None or _would_leave_a_hole(path):
        leftover.unlink()
    elif not path.exists():
        publish(leftover, path, keep=True)
    elif _checksum_if_whole(path) == checksum:  # a mirror has copied it again since
        leftover.unlink()


def _checksum_if_whole(path: Path) -> str | None:
    try:
        with open_sealed(path) as sealed:
            sealed.check()
            return sealed.seal.checksum
    except DamagedShotError as error:
        if isinstance(error.__cause__, OSError):  # unreadable now, which is not damaged
            raise error.__cause__ from None
        return None


def _would_leave_a_hole(path: Path) -> bool:
    """A burst's parts are written side by side, so a whole one can follow one that is not."""
    if not layout.PART_ID.fullmatch(path.stem) or layout.number_of(path.stem) <= 1:
        return False
    before = layout.numbered("part", layout.number_of(path.stem) - 1)
    return not any(path.parent.glob(f"*{before}.*"))
