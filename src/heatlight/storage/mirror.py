"""A second copy of a session, which is a whole session itself. Its failures are only reported."""

import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path

from heatlight.atomic import explained_write_errors, write_whole
from heatlight.errors import DamagedShotError, HeatlightError, OutputError, SessionError
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout
from heatlight.storage.container import open_sealed, sealed_checksum
from heatlight.storage.layout import MirrorPlace, is_copy
from heatlight.storage.locked import LockedSession
from heatlight.storage.session import Session

_DRIVE_FOLDERS = tuple(map(Path, ("/media", "/mnt", "/run/media", "/Volumes")))
_FSTAB = Path("/etc/fstab")
BRIEF_WAIT_S = 10.0
HUNG_S = 60.0  # with no file copied
_POLL_S = 0.1
_Job = tuple[Callable[[], None], Future[None]]


class Mirror:
    """It copies on a thread of its own, since a failing drive can block a call for ever.

    Any thread may call it. Callers stop waiting for a slow drive, and its copying goes on.
    """

    def __init__(self, primary: LockedSession, named: str | Path | None) -> None:
        """In the folder that the user has just named, or else the one that the session had.

        Raises only if a newly named folder holds other files. Other failures are retried.
        """
        self._primary, self._source = primary, primary.session
        self._place = _place_of(self._source, named)
        self.path = self._place.path
        self.shares_disk = False  # with the session
        self.copy: LockedSession | None = None  # while its drive is there
        self._was_opened = self._place.holds_shots
        self._problem: str | None = None
        self._damaged: dict[str, str] = {}
        self._sealed: set[str] = set()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._overdue: Future[None] | None = None
        self._step: tuple[str, int, int] | None = None
        self._heard_at = time.monotonic()
        try:
            with explained_write_errors(self.path):
                self._open()
        except (OutputError, SessionError) as error:
            if named and isinstance(error, SessionError):
                raise
            self._problem = str(error)
        # An executor's thread would be joined at exit, and hang the process there.
        threading.Thread(target=self._run, name="mirror", daemon=True).start()

    @property
    def problem(self) -> str | None:
        """Why the mirror is behind; None while it is whole."""
        if self._overdue and not self._overdue.done():
            return (
                f"The drive of {self.path} is slow or has hung, so shots are saved without "
                "waiting for it. If this goes on, unplug it and plug it in again."
            )
        return self._problem

    def start(self, job: Callable[[], None]) -> Future[None]:
        """Queue a job for the mirror's thread, and return at once."""
        future: Future[None] = Future()
        self._jobs.put((job, future))
        return future

    def wait(self, job: Future[None], *, patiently: bool, progress: Progress = no_progress) -> None:
        """`patiently`: until copying stalls. Otherwise briefly, or not at all if it is behind."""
        brief_end, shown = 0.0, self._step
        if not self._overdue or self._overdue.done():
            self._heard_at, brief_end = time.monotonic(), time.monotonic() + BRIEF_WAIT_S
        try:
            while time.monotonic() < (self._heard_at + HUNG_S if patiently else brief_end):
                done = wait([job], _POLL_S).done
                if (step := self._step) and step is not shown:
                    progress(*(shown := step))
                if done:
                    return job.result()
        finally:
            if not job.done():
                self._overdue = job

    def close(self, *, discard_if_unused: bool) -> None:
        closing = self.start(lambda: self._release(discard_if_unused))
        self._jobs.put(None)
        self.wait(closing, patiently=False)

    def catch_up(self) -> None:
        """The job that copies the files and notes that the mirror lacks, and sets `problem`."""
        try:
            with explained_write_errors(self.path):
                self._remember()
                self._problem = self._copy_missing(self.copy or self._open())
        except HeatlightError as error:
            self._problem = str(error)
            self._release(discard_if_unused=False)

    def _run(self) -> None:
        for job, future in iter(self._jobs.get, None):
            self._heard_at = time.monotonic()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

    def _release(self, discard_if_unused: bool) -> None:
        if self.copy:
            self.copy.close(discard_if_unused=discard_if_unused)
        self.copy = None

    def _open(self) -> LockedSession:
        # A session that was only moved keeps its mirror.
        if is_copy(self._source.path, self._place.session_path):
            raise OutputError(
                f"This session is a copy of {self._place.session_path}, whose mirror {self.path} "
                "stays its own. Name another with --mirror, or give --no-mirror."
            )
        first, second = self._source.path.resolve(), self.path.resolve()
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise SessionError(
                f"The mirror {self.path} overlaps the session. Name a folder on another disk.",
                code="overlap",
            )
        if (self.path / layout.MANIFEST).exists():
            self._mend_manifest()
        elif self._was_opened:
            raise OutputError(
                f"{self.path} is no longer there. Plug its drive in again, or start a new copy "
                "in a folder of another name."
            )
        else:
            require_mounted(self.path)
        copy = LockedSession(self.path, self._source.manifest)
        if copy.session.manifest.session_id != self._source.manifest.session_id:
            copy.close()
            raise SessionError(
                f"The mirror {self.path} holds another session. Name a new or an empty folder.",
                code="other_session",
            )
        self.copy, self._was_opened = copy, True
        self.shares_disk = self.path.stat().st_dev == self._source.path.stat().st_dev
        return copy

    def _remember(self) -> None:
        if self.copy:
            now = {"session_path": self._source.path, "holds_shots": bool(self.copy.checksums)}
            self._place = self._place.model_copy(update=now)
        with suppress(OutputError, OSError):  # the session's own disk fails, which saving will say
            self._primary.require_present()
            self._place.save(self._source.path / layout.MIRROR)

    def _mend_manifest(self) -> None:
        file = self.path / layout.MANIFEST
        whole, found = (self._source.path / layout.MANIFEST).read_bytes(), file.read_bytes()
        if found != whole and whole.startswith(found):
            recorded = Session(self.path, self._source.manifest).recorded_checksums()
            if recorded and recorded.items() <= self._primary.checksums.items():
                write_whole(file, whole)

    def _copy_missing(self, copy: LockedSession) -> str | None:
        copy.require_present()
        names = [name for name in self._source.data_names() if name not in self._damaged]
        missing = [name for name in names if self._lacks(copy, name)]
        for done, name in enumerate(missing, start=1):
            try:
                with open_sealed(self._source.path / name) as sealed:
                    copy.add(name, sealed.checked_blocks(), replacing=True)
            except DamagedShotError as error:
                self._damaged[name] = str(error)
            self._remember()
            self._heard_at = time.monotonic()
            self._step = "Copying to the mirror", done, len(missing)
        self._place.save(self.path / layout.ORIGINAL)
        lost = copy.session.follow(self._source)
        for name, checksum in self._primary.checksums.copy().items():  # capture adds to them
            if copy.checksums.get(name, checksum) != checksum:
                return (
                    f"{self.path / name} is not the same as the session's, since both folders "
                    "were captured into. Keep both, and name a new mirror."
                )
        return next(iter(self._damaged.values()), lost)

    def _lacks(self, copy: LockedSession, name: str) -> bool:
        """Whether the mirror's file is absent, or is a truncated or wiped copy of this one."""
        file = self.path / name
        if not file.exists():
            return True
        checksum = self._primary.checksums.get(name)
        if copy.checksums.get(name, checksum) != checksum:
            return False
        if name not in self._sealed and not sealed_checksum(file):
            return True
        self._sealed.add(name)
        return file.stat().st_size != (self._source.path / name).stat().st_size


def _place_of(session: Session, named: str | Path | None) -> MirrorPlace:
    file = session.path / layout.MIRROR
    if not named:
        return MirrorPlace.read(file)
    path, holds_shots = Path(named).absolute(), False
    with suppress(SessionError):
        before = MirrorPlace.read(file)
        holds_shots = before.holds_shots and before.path.resolve() == path.resolve()
    return MirrorPlace(path=path, session_path=session.path, holds_shots=holds_shots)


def require_mounted(path: Path) -> None:
    """Refuse to start a mirror where a drive belongs but is not: it would fill the system disk."""
    path = path.resolve()
    nearest = next((folder for folder in (path, *path.parents) if folder.exists()), path)
    mount = next((folder for folder in (path, *path.parents) if os.path.ismount(folder)), path)

    def is_bare(place: Path) -> bool:
        return path.is_relative_to(place) and not mount.is_relative_to(place)

    # An ordinary folder can be there too. It holds something, and is the mirror's parent.
    is_in_use = nearest == path.parent and nearest.is_dir() and any(nearest.iterdir())
    is_in_use &= nearest not in _DRIVE_FOLDERS and nearest.name != os.environ.get("USER")
    if any(map(is_bare, _listed_mount_points())) or (
        any(map(is_bare, _DRIVE_FOLDERS)) and not is_in_use
    ):
        raise OutputError(f"No drive is mounted at {path}. Plug it in, and mount it.")


def _listed_mount_points() -> list[Path]:
    try:
        rows = [line.partition("#")[0].split() for line in _FSTAB.read_text().splitlines()]
    except (OSError, ValueError):
        return []
    return [Path(row[1].replace(r"\040", " ")) for row in rows if len(row) > 1]
