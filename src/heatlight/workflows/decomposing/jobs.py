"""One shot of a batch: where it comes from, where it goes, and whether it is done."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path

import numpy as np

from heatlight.decompose.table import METHODS
from heatlight.errors import HeatlightError, OutputError, explained_memory_errors
from heatlight.imaging.pairing.by_name import ShotFiles
from heatlight.imaging.reading import read_pair
from heatlight.model.camera_info import ReadingOptions
from heatlight.model.corrections import Corrections
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Concern, Shot
from heatlight.storage import result
from heatlight.storage.freshness import TIED_SUFFIX, Freshness
from heatlight.storage.result import ResultIdentity, ResultRecord
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.one_pair import check_destination, decompose_into
from heatlight.workflows.decomposing.options import DecomposeOptions

_SEPARATE = ".separate"  # no pair's name starts with a dot
_BLOCK_BYTES = 1 << 20
_HINTS_UNUSED = Concern(
    "hints_unused", "The hints that are kept for this shot were left out: this method takes none."
)


@dataclass(frozen=True, slots=True, eq=False)
class BatchJob:
    """It holds absolute paths and no pixels, so it is cheap to send to a worker."""

    name: str
    read: Callable[[], Shot]
    folder: Path
    tied_folder: Path  # for its result after `--consistent`
    identity: ResultIdentity
    session: Session | None = None

    @classmethod
    def for_shot(cls, freshness: Freshness, shot_id: str, key: str) -> "BatchJob":
        session, identity = freshness.session, freshness.inputs(shot_id, key)
        folder, tied = (session.result_folder(shot_id, each) for each in (key, key + TIED_SUFFIX))
        return cls(shot_id, partial(session.read_shot, shot_id), folder, tied, identity, session)

    def finished(self, *, force: bool) -> ResultRecord | None:
        """The record of a whole result of just this job. None if there is none."""
        record = result.whole_record_in(self.folder)
        is_current = record and record.identity() == self.identity and (force or not record.forced)
        return record if is_current else None

    @explained_memory_errors()
    def run(self, options: DecomposeOptions, progress: Progress = no_progress) -> ResultRecord:
        """Finish the job, unless it is finished. Two processes may safely take on the same one."""
        if record := self.finished(force=options.force):
            return record
        try:
            check_destination(self.folder)
            shot, options = self._corrected(self.read(), options)
            return decompose_into(self.folder, shot, options, progress, self.identity)
        except OutputError:
            if record := self.finished(force=options.force):
                return record
            raise

    def run_for_remarks(self, options: DecomposeOptions) -> list[str]:
        """For a worker: a record can hold a whole calibration, too much to send for each shot."""
        return self.run(options).remarks()

    def _corrected(self, shot: Shot, options: DecomposeOptions) -> tuple[Shot, DecomposeOptions]:
        """With the session's corrections. A mask for the whole run adds to the shot's own."""
        if not self.session:
            return shot, options
        for_run = options.read_corrections()
        for_run.check_fit(shot.visible_camera.size_px)
        kept = self.session.read_corrections(self.identity.corrections)
        masks = [each.mask for each in (for_run, kept) if each.mask is not None]
        hints = for_run.hints or kept.hints
        if hints and not METHODS[options.method].takes_hints:
            shot, hints = replace(shot, concerns=(*shot.concerns, _HINTS_UNUSED)), None
        joined = Corrections(
            hints=hints,
            references=for_run.references or kept.references,
            mask=np.logical_or.reduce(masks) if masks else None,
        )
        return shot, options.corrected(joined)


def file_jobs(
    sources: Sequence[ShotFiles], out: Path, key: str, reading: ReadingOptions
) -> list[BatchJob]:
    """A job for each, in `out`/NAME or, where another pair's result has that, `NAME (2)`.

    A camera's file names repeat from card to card, so a pair is known by its content.
    """
    given = sorted(item for item in reading.items() if item[1] and item[1] != "auto")
    key = f"{key}-{zlib.crc32(ascii(given).encode()):08x}"
    jobs, taken = [], set()
    for source in sources:
        identity = ResultIdentity(key=key, files_sha256=tuple(map(_digest, source.files)))
        read = partial(read_pair, *(file.absolute() for file in source.files), **reading)
        first = source.name.strip(". ") or "pair"
        for name in chain([first], (f"{first} ({number})" for number in count(2))):
            folder = out.absolute() / name
            job = BatchJob(name, read, folder, folder, identity)
            if name.casefold() not in taken and not _holds_another_pair(job):
                break
        taken.add(name.casefold())
        jobs.append(job)
    return jobs


def set_apart(job: BatchJob, *, force: bool) -> BatchJob:
    """A pair's job whose result is kept apart, so that the tied one can have its place."""
    apart = replace(job, folder=job.folder.parent / _SEPARATE / job.name)
    if record := job.finished(force=force):
        result.copy_result(job.folder, apart.folder, record)
    return apart


def _holds_another_pair(job: BatchJob) -> bool:
    """A pair stays the same pair while one of its files is unchanged."""
    if not (record := result.record_in(job.folder)):
        return False
    if record.files_sha256:
        return not set(record.files_sha256) & set(job.identity.files_sha256)
    with suppress(HeatlightError):
        return not result.is_result_of(job.folder, job.read())
    return True


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # reading the pair then reports the cause
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
