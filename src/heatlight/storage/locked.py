"""A session folder held for writing: the one place where data files reach the disk."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from heatlight import atomic
from heatlight.errors import DamagedShotError, NotRenamedError, OutputError, SessionError
from heatlight.storage import layout
from heatlight.storage.container import Piece, open_sealed, sealed_checksum
from heatlight.storage.layout import Manifest, read_manifest
from heatlight.storage.session import LedgerEntry, Session

# What systems leave in a folder, or at the top of a drive, that its user would call empty.
_CLUTTER = {
    *(".DS_Store", ".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems", "lost+found"),
    *("Thumbs.db", "desktop.ini", "System Volume Information", "$RECYCLE.BIN", layout.LOCK),
}
UNFINISHED = f".*{atomic.PARTIAL_SUFFIX}"


class LockedSession:
    """Creates or resumes a session. The system drops the lock when its process ends."""

    def __init__(self, path: Path, manifest_if_new: Manifest) -> None:
        with atomic.explained_write_errors(path):
            _refuse_foreign_folder(path)
            self._made_folders = [p for p in (path, *path.parents) if not p.exists()]
            path.mkdir(parents=True, exist_ok=True)
            self._path = path.absolute()
            self._lock = _acquire(self._path)
            self._is_new = not (path / layout.MANIFEST).exists()
            try:
                self._prepare(manifest_if_new)
            except BaseException:
                self.close(discard_if_unused=True)
                raise

    def _prepare(self, manifest_if_new: Manifest) -> None:
        if self._is_new:
            text = manifest_if_new.model_dump_json(indent=2) + "\n"
            atomic.write_whole(self._path / layout.MANIFEST, text)
            for folder in self._made_folders:
                atomic.sync_directory(folder.parent)
        self.session = Session(self._path, read_manifest(self._path), tells_mirror=False)
        waiting = _settle_leftovers(self._path)
        self._ledger_lock = threading.Lock()
        self._unrecorded: list[LedgerEntry] = []
        self.checksums = self.session.recorded_checksums()
        self._names = set(self.session.saved_names())
        # A writer that was killed between the rename and the ledger left these.
        for name in sorted(self._names - self.checksums.keys()):
            self._record(name)
        self._names |= waiting

    def highest_number(self, kind: str) -> int:
        """The highest shot or burst number ever used here, even if its file is gone."""
        owners = map(layout.owner_of, self._names.copy())  # another thread may add one
        return max((layout.number_of(o) for o in owners if o.startswith(kind)), default=0)

    def require_present(self) -> None:
        """Once a drive is unplugged, writing on would fill the bare mount point instead."""
        if not (self._path / layout.MANIFEST).exists():
            raise OutputError(
                f"The session {self._path} is no longer there. Plug its drive in again.",
                code="unplugged",
            )

    def add(
        self,
        name: str,
        pieces: Iterable[Piece],
        *,
        before_rename: Callable[[], object] = lambda: None,
        replacing: bool = False,
    ) -> None:
        """Write a new data file. When this returns, the file survives a kill or a power cut."""
        path = self._path / name
        with atomic.explained_write_errors(path):
            self.require_present()
            if path.exists() and not replacing:
                raise SessionError(
                    f"{path} appeared while capturing, and is never overwritten. Start again, and "
                    "copy nothing into a session that is being written.",
                    code="in_the_way",
                )
            new_folders = [folder for folder in path.parents[:2] if not folder.exists()]
            try:
                with atomic.atomic_file(path) as temporary:
                    with temporary.open("wb") as file:
                        file.writelines(pieces)
                    before_rename()
            except NotRenamedError as error:
                self._names.add(name)  # no later shot may take its number
                raise NotRenamedError(f"{error} Resuming the session also does that.") from error
            self._record(name)
            for folder in new_folders:
                atomic.sync_directory(folder.parent)

    def _record(self, name: str) -> None:
        with self._ledger_lock:
            self._names.add(name)
            if checksum := sealed_checksum(self._path / name):
                self.checksums[name] = checksum
                self._unrecorded.append(LedgerEntry(file=name, crc32=checksum))
            # The file is safe without its entry, which the next save or resume adds.
            with suppress(OutputError):
                self.session.ledger.append(self._unrecorded)
                self._unrecorded = []

    def close(self, *, discard_if_unused: bool = False) -> None:
        with suppress(OSError):  # its drive may be gone
            self._lock.release()
            if discard_if_unused and self._is_new:
                self._discard_if_unused()

    def _discard_if_unused(self) -> None:
        if any(self._path.glob("*/**/*.h5*")):
            return
        for name in (layout.MANIFEST, layout.LOCK, layout.MIRROR, layout.ORIGINAL):
            (self._path / name).unlink(missing_ok=True)
        ours = [self._path / layout.SHOTS, self._path / layout.BURSTS]
        for folder in [*ours[1].glob("*"), *filter(Path.exists, ours), *self._made_folders]:
            folder.rmdir()


def _acquire(folder: Path) -> FileLock:
    lock = FileLock(folder / layout.LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        message = (
            f"Another heatlight is writing to {folder}. Stop it first, or use another session."
        )
        raise SessionError(message, code="locked") from error
    return lock


def _refuse_foreign_folder(path: Path) -> None:
    if (path / layout.MANIFEST).exists() or (path / layout.SHOTS).exists():
        Session.open(path)
    elif path.exists() and not (path.is_dir() and all(map(_is_clutter, path.iterdir()))):
        kind = "holds other files" if path.is_dir() else "is a file"
        raise SessionError(
            f"{path} {kind}, and is not a heatlight session. Name a new or an empty folder.",
            code="not_a_session",
        )


def _is_clutter(entry: Path) -> bool:
    return entry.name in _CLUTTER or entry.name.startswith("._") or entry.match(UNFINISHED)


def _settle_leftovers(session: Path) -> set[str]:
    """Save the whole temporary files that an earlier writer left, and delete the others.

    Returns the names that files still wait for.
    """
    waiting = set()
    records = (f".{name}" for name in (layout.MANIFEST, layout.MIRROR, layout.ORIGINAL))
    for folder in (*records, f"{layout.SHOTS}/", f"{layout.BURSTS}/*/"):
        for leftover in sorted(session.glob(folder + UNFINISHED)):
            path = atomic.name_when_finished(leftover)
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
        atomic.publish(leftover, path, keep=True)
    elif _checksum_if_whole(path) == checksum:  # a mirror has copied it again since
        leftover.unlink()


def _checksum_if_whole(path: Path) -> str | None:
    try:
        with open_sealed(path) as sealed:
            sealed.check()
            return sealed.checksum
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
