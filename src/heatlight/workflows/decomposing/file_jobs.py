"""Jobs for pairs of files. A camera's file names repeat from card to card, so content counts."""

import hashlib
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path

from heatlight.errors import HeatlightError
from heatlight.imaging.pairing.shot_files import ShotFiles
from heatlight.imaging.reading import read_pair
from heatlight.model.reading_options import ReadingOptions
from heatlight.storage.result import ResultIdentity, is_result_of, read_record
from heatlight.workflows.decomposing.job import BatchJob

_BLOCK_BYTES = 1 << 20


def file_jobs(
    sources: Sequence[ShotFiles], out: Path, key: str, reading: ReadingOptions
) -> list[BatchJob]:
    """A job for each, in `out`/NAME or, where another pair's result has that, `NAME (2)`."""
    key = f"{key}-{zlib.crc32(ascii(sorted(reading.items())).encode()):08x}"
    jobs, taken = [], set()
    for source in sources:
        identity = ResultIdentity(key=key, files_sha256=tuple(map(_digest, source.files)))
        read = partial(read_pair, *(file.absolute() for file in source.files), **reading)
        first = source.name.strip(". ") or "pair"
        for name in chain([first], (f"{first} ({number})" for number in count(2))):
            job = BatchJob(name, read, out.absolute() / name, identity)
            if name.casefold() not in taken and not _holds_another_pair(job):
                break
        taken.add(name.casefold())
        jobs.append(job)
    return jobs


def _holds_another_pair(job: BatchJob) -> bool:
    """A pair stays the same pair while one of its files is unchanged."""
    try:
        record = read_record(job.folder)
    except HeatlightError:
        return False
    if record.files_sha256:
        return not set(record.files_sha256) & set(job.identity.files_sha256)
    with suppress(HeatlightError):
        return not is_result_of(job.folder, job.read())
    return True


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # reading the pair then reports the cause
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
