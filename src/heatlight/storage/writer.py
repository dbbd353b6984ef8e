"""Adding shots to a session and its mirror, and bursts at the cameras' full rate."""

import shutil
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal

from heatlight.errors import HeatlightError, SessionError
from heatlight.model.frame import Band, Frame
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Shot
from heatlight.storage import layout
from heatlight.storage.burst_file import (
    Burst,
    BurstSetup,
    BurstSummary,
    assemble_part,
    renamed_part,
)
from heatlight.storage.layout import new_manifest
from heatlight.storage.locked import LockedSession
from heatlight.storage.mirror import Mirror
from heatlight.storage.shot_file import assemble_shot

PART_BYTES = 64 << 20
PART_NS = 1_000_000_000  # slow cameras lose no more than this to a crash, either
_WAITING_PARTS = 6  # bounds memory, and rides out a disk stall of about three seconds
_THREADS = 3  # later parts are checksummed and written while one is synced


class BurstWriter:
    """Takes frames as they come. Leaving the block saves the rest, also after an error."""

    def __init__(
        self, folder: LockedSession, burst_id: str, setup: BurstSetup, lost: Mapping[Band, int]
    ) -> None:
        self._folder, self._lost = folder, lost
        self._burst_id, self._setup = burst_id, setup
        self._counts = dict.fromkeys(setup.cameras, 0)
        self._pool = ThreadPoolExecutor(_THREADS, thread_name_prefix="burst")
        self._writing: deque[Future[None]] = deque()
        self._parts = self._part_bytes = self._part_start_ns = 0
        self._frames: dict[Band, list[Frame]] = defaultdict(list)
        self.saved: BurstSummary | None = None  # as far as it is safe on disk

    def __enter__(self) -> "BurstWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # A failure here must not hide the one that ended the burst.
        secondary_errors = [HeatlightError] if error_type else []
        with self._pool, suppress(*secondary_errors):
            if self._part_bytes:
                self._submit(finished=error_type is None)
            if self._writing:
                self._writing[-1].result()

    def add(self, band: Band, frame: Frame) -> None:
        """Blocks only when the disk has fallen far behind. Raises if a part was not written."""
        if self._part_bytes and (
            self._part_bytes >= PART_BYTES or frame.host_time_ns - self._part_start_ns >= PART_NS
        ):
            self._submit(finished=False)
            while self._writing and (
                self._writing[0].done() or len(self._writing) > _WAITING_PARTS
            ):
                self._writing[0].result()  # a failed part stays, so that none is saved after it
                self._writing.popleft()
        if not self._part_bytes:
            self._part_start_ns = frame.host_time_ns
        self._frames[band].append(frame)
        self._counts[band] += 1
        self._part_bytes += frame.pixels_dn.nbytes

    def _submit(self, *, finished: bool) -> None:
        summary = BurstSummary(
            burst_id=self._burst_id,
            setup=self._setup,
            frames=dict(self._counts),
            lost_frames=dict(self._lost),
            finished=finished,
        )
        frames, self._frames = self._frames, defaultdict(list)
        self._part_bytes = 0
        self._parts += 1
        name = layout.part_name(self._burst_id, layout.numbered("part", self._parts))
        wait_for_previous = self._writing[-1].result if self._writing else lambda: None

        def write() -> None:
            # Parts appear in order, and none after one that failed, so a burst never has a hole.
            self._folder.add(name, assemble_part(summary, frames), before_rename=wait_for_previous)
            self.saved = summary

        self._writing.append(self._pool.submit(write))


class SessionWriter:
    """Creates or resumes a session, and keeps other writers out until it is closed.

        with SessionWriter("day-1", mirror="/media/usb/day-1") as writer:
            shot_id = writer.save(shot)

    With no `mirror`, a resumed session goes on with the one that it had; False goes without.
    If the block fails before anything is saved, a session that it created is removed again.
    """

    def __init__(
        self, path: str | Path, *, mirror: str | Path | Literal[False] | None = None
    ) -> None:
        self._folder = LockedSession(Path(path), new_manifest())
        self.session = self._folder.session
        self._turn = threading.RLock()
        self._is_open = True
        self._mirror: Mirror | None = None
        try:
            if mirror is not False and (mirror or (self.session.path / layout.MIRROR).exists()):
                self._mirror = Mirror(self._folder, mirror)
        except BaseException:
            self._folder.close(discard_if_unused=True)
            raise
        self.mirror_path = self._mirror.path if self._mirror else None

    def __enter__(self) -> "SessionWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(failed=error_type is not None)

    @property
    def mirror_problem(self) -> str | None:
        """Why the mirror lacks something; None if it is whole, or there is none."""
        return self._mirror.problem if self._mirror else None

    def save(self, shot: Shot) -> str:
        """Return the new shot's id once it is safe on disk. It is mirrored in the background."""
        with self._turn:
            shot_id = self._next_id("shot")
            self._folder.add(layout.shot_name(shot_id), assemble_shot(shot, shot_id))
            self.update_mirror()
            return shot_id

    def start_burst(self, setup: BurstSetup, lost: Mapping[Band, int]) -> BurstWriter:
        """Begin a burst. The mirror gets it afterwards, so that a slow drive drops no frames.

        `lost` is the source's running count of missing frames, which is saved with each part.
        """
        with self._turn:
            return BurstWriter(self._folder, self._next_id("burst"), setup, lost)

    def copy_burst(self, burst: Burst, burst_id: str | None = None) -> str:
        """Add another session's burst, or finish an earlier copy of it under `burst_id`."""
        with self._turn:
            burst_id = burst_id or self._next_id("burst")
            for part in burst.parts:
                name = layout.part_name(burst_id, part.stem)
                if not (self.session.path / name).exists():
                    self._folder.add(name, renamed_part(part, burst_id))
            return burst_id

    def update_mirror(self) -> None:
        """Start copying whatever the mirror lacks, and return at once."""
        if self._mirror and self._is_open:
            self._mirror.start(self._mirror.catch_up)

    def wait_for_mirror(self, *, patiently: bool, progress: Progress = no_progress) -> None:
        """Copy whatever the mirror lacks. A failure only sets `mirror_problem`.

        Unless `patiently`, a long copy continues in the background. Other threads can save
        meanwhile.
        """
        if self._mirror and self._is_open:
            job = self._mirror.start(self._mirror.catch_up)
            self._mirror.wait(job, patiently=patiently, progress=progress)

    def free_bytes(self) -> int:
        """The room on the session's disk: none while it is unplugged."""
        try:
            return shutil.disk_usage(self.session.path).free
        except OSError:
            return 0

    def shots_that_fit(self, *, extra_bytes: int = 0) -> int | None:
        """How many more shots like the last fit, each with `extra_bytes`. None before the first."""
        try:
            last = self.session.shot_path(self.session.shot_ids()[-1]).stat()
        except (IndexError, OSError, SessionError):
            return None
        copies = 2 if self._mirror and self._mirror.shares_disk else 1
        return self.free_bytes() // max(copies * last.st_size + extra_bytes, 1)

    def close(self, *, failed: bool = False) -> None:
        """Release the session. Safe to call twice."""
        with self._turn:
            if not self._is_open:
                return
            try:
                if not failed:
                    self.wait_for_mirror(patiently=True)
            finally:
                self._is_open = False
                if self._mirror:
                    self._mirror.close(discard_if_unused=failed)
                self._folder.close(discard_if_unused=failed)

    def _next_id(self, kind: str) -> str:
        if not self._is_open:
            raise SessionError(f"The writer of {self.session.path} is closed. Open a new one.")
        folders = filter(None, (self._folder, self._mirror.copy if self._mirror else None))
        return layout.numbered(kind, max(folder.highest_number(kind) for folder in folders) + 1)
