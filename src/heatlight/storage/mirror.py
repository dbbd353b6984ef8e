"""A second copy of a session, which is a whole session itself. Its failures are only reported."""

from contextlib import suppress

from heatlight.atomic import atomic_file, explained_write_errors
from heatlight.errors import DamagedShotError, HeatlightError, OutputError, SessionError
from heatlight.model.progress import Progress
from heatlight.storage import layout
from heatlight.storage.locked import LockedSession
from heatlight.storage.mirror_place import MirrorPlace, is_copy, require_mounted
from heatlight.storage.seal import open_sealed
from heatlight.storage.session import Session


class Mirror:
    def __init__(self, place: MirrorPlace, primary: LockedSession, *, is_named: bool) -> None:
        """Refuse a newly named folder that belongs to something else. All else is tried again."""
        self.path = place.path
        self.problem: str | None = None  # why the mirror is behind; None while it is whole
        self.shares_disk = False  # with the session
        self._place, self._saved_place = place, None if is_named else place
        self._primary = primary
        self._copy: LockedSession | None = None
        self._was_opened = place.holds_shots
        self._damaged: dict[str, str] = {}
        self._sealed: set[str] = set()
        self._whole_corrections: set[str] = set()
        self._names_original = False
        try:
            with explained_write_errors(self.path):
                self._open()
        except (OutputError, SessionError) as error:
            if is_named and isinstance(error, SessionError):
                raise
            self.problem = str(error)

    def highest_number(self, kind: str) -> int:
        copy = self._copy
        return copy.highest_number(kind) if copy else 0

    def catch_up(self, progress: Progress) -> None:
        """Copy the files and notes that the mirror lacks, and set `problem`."""
        try:
            with explained_write_errors(self.path):
                self._remember()
                self.problem = self._copy_missing(self._copy or self._open(), progress)
        except HeatlightError as error:
            self.problem = str(error)
            self.close()

    def close(self, *, discard_if_unused: bool = False) -> None:
        if self._copy:
            self._copy.close(discard_if_unused=discard_if_unused)
        self._copy = None

    def _open(self) -> LockedSession:
        source = self._primary.session
        if is_copy(source.path, self._place.session_path):  # one that was moved keeps its mirror
            raise OutputError(
                f"This session is a copy of {self._place.session_path}, whose mirror {self.path} "
                "stays its own. Name another with --mirror, or give --no-mirror."
            )
        first, second = source.path.resolve(), self.path.resolve()
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise SessionError(
                f"The mirror {self.path} overlaps the session. Name a folder on another disk."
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
        copy = LockedSession(self.path, source.manifest)
        if copy.session.manifest.session_id != source.manifest.session_id:
            copy.close()
            raise SessionError(
                f"The mirror {self.path} holds another session. Name a new or an empty folder."
            )
        self._copy, self._was_opened = copy, True
        self.shares_disk = self.path.stat().st_dev == source.path.stat().st_dev
        return copy

    def _remember(self) -> None:
        if self._copy:
            source_path, has_shots = self._primary.session.path, bool(self._copy.checksums)
            self._place = MirrorPlace(
                path=self.path, session_path=source_path, holds_shots=has_shots
            )
        if self._place != self._saved_place:
            with suppress(OutputError):  # the session's own disk is full, which saving will say
                self._primary.require_present()
                self._place.save(self._primary.session.path / layout.MIRROR)
                self._saved_place = self._place

    def _mend_manifest(self) -> None:
        source, file = self._primary.session, self.path / layout.MANIFEST
        whole, found = (source.path / layout.MANIFEST).read_bytes(), file.read_bytes()
        if found != whole and whole.startswith(found):
            recorded = Session(self.path, source.manifest).recorded_checksums()
            if recorded and recorded.items() <= self._primary.checksums.items():
                with atomic_file(file) as temporary:
                    temporary.write_bytes(whole)

    def _copy_missing(self, copy: LockedSession, progress: Progress) -> str | None:
        copy.require_present()
        source = self._primary.session
        names = [name for name in source.data_names() if name not in self._damaged]
        missing = [name for name in names if self._lacks(copy, name)]
        for done, name in enumerate(missing, start=1):
            try:
                with open_sealed(source.path / name) as sealed:
                    copy.add(name, sealed.checked_blocks(), sealed.seal.checksum, replacing=True)
            except DamagedShotError as error:
                self._damaged[name] = str(error)
            self._remember()
            progress("Copying to the mirror", done, len(missing))
        if not self._names_original:
            self._place.save(self.path / layout.ORIGINAL)
            self._names_original = True
        lost = copy.session.follow(source, self._whole_corrections)
        for name, checksum in self._primary.checksums.copy().items():  # capture adds to them
            if copy.checksums.get(name, checksum) != checksum:
                return (
                    f"{self.path / name} is not the same as the session's, since both folders "
                    "were captured into. Keep both, and name a new mirror."
                )
        return next(iter(self._damaged.values()), lost)

    def _lacks(self, copy: LockedSession, name: str) -> bool:
        """Whether the file is absent, or is this very shot's and is cut short or wiped."""
        file = self.path / name
        if not file.exists():
            return True
        checksum = self._primary.checksums.get(name)
        if copy.checksums.get(name, checksum) != checksum:
            return False
        if name not in self._sealed:
            try:
                with open_sealed(file):  # which reads only its first block
                    self._sealed.add(name)
            except DamagedShotError:
                return True
        return file.stat().st_size != (self._primary.session.path / name).stat().st_size
