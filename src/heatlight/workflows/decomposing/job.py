"""One shot of a batch: where it comes from, where it goes, and whether it is done."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heatlight.atomic import PARTIAL_SUFFIX
from heatlight.errors import InputError
from heatlight.model.corrections import Corrections
from heatlight.model.shot import Shot
from heatlight.storage.result import ResultIdentity, ResultRecord, read_whole_record
from heatlight.storage.session import Session


@dataclass(frozen=True, slots=True)
class BatchJob:
    """It holds absolute paths and no pixels, so it is cheap to send to a worker."""

    name: str
    read: Callable[[], Shot]
    folder: Path
    identity: ResultIdentity
    session: Session | None = None

    @classmethod
    def for_shot(
        cls, session: Session, shot_id: str, key: str, corrections: str | None
    ) -> "BatchJob":
        """`corrections` is the stamp of those that the session keeps for the shot."""
        checksum = session.shot_checksum(shot_id)
        identity = ResultIdentity(key=key, shot_crc32=checksum, corrections=corrections)
        folder = session.result_folder(shot_id, key)
        return cls(shot_id, partial(session.read_shot, shot_id), folder, identity, session)

    def kept_corrections(self) -> Corrections:
        stamp = self.identity.corrections
        return self.session.read_corrections(stamp) if self.session else Corrections()

    def finished(self, *, force: bool) -> ResultRecord | None:
        """The record of a whole result of just this job. None if there is none."""
        try:
            record = read_whole_record(self.folder)
        except InputError:
            return None
        return (
            record if record.identity() == self.identity and (force or not record.forced) else None
        )

    def mark_latest(self) -> None:
        if self.session:
            self.session.mark_latest(self.name, self.folder.parent.name)


def remove_leftovers(finished: Sequence[BatchJob]) -> None:
    """Delete what killed runs left half written beside these finished results."""
    folders = {job.folder for job in finished}
    for parent in {folder.parent for folder in folders}:
        for path in parent.glob(f".*.*{PARTIAL_SUFFIX}"):
            if parent / path.name[1:].rsplit(".", 2)[0] in folders:
                shutil.rmtree(path, ignore_errors=True)
