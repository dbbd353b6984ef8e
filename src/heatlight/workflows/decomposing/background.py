"""Decomposing for capture or the page, in a low-priority process that no shot waits for."""

import os
import secrets
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from heatlight.errors import HeatlightError, UsageError
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.supervisor import POLL_S, Worker, WorkerError


@dataclass(slots=True)
class Job:
    shot_id: str
    shot_version: str  # when it was asked for
    method: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    progress: tuple[str, int, int] = ("Waiting", 0, 1)
    problem: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "running")

    def show(self, stage: str, done: int, total: int) -> None:
        self.progress = stage, done, total


class BackgroundDecomposer:
    """Decomposes shots one at a time, in order. If its process dies, only that shot fails.

    Any thread may call it. A job that is over is listed until its shot gets another.
    """

    def __init__(self, session_path: Path) -> None:
        self.results: dict[str, Path] = {}
        self.failures: dict[str, str] = {}
        self._session_path = session_path
        self._jobs: list[Job] = []
        self._changing = threading.Lock()
        self._feeder = ThreadPoolExecutor(1, thread_name_prefix="decompose")
        self._worker = _new_worker()

    def all(self) -> list[Job]:
        """As they are now, oldest first."""
        return [copy(job) for job in self._jobs]

    def add(self, shot_id: str, options: DecomposeOptions, shot_version: str = "") -> Job:
        job = Job(shot_id, shot_version, options.method)
        with self._changing:
            kept = [each for each in self._jobs if each.is_pending or each.shot_id != shot_id]
            asked = {(each.shot_id, each.shot_version, each.method) for each in kept}
            if (shot_id, shot_version, job.method) in asked:
                raise UsageError(f"This shot is already being decomposed with {job.method}.")
            self._jobs = [*kept, job]
            self.failures.pop(shot_id, None)
            self._feeder.submit(self._run, job, options)
        return job

    def wait(self, progress: Progress = no_progress) -> None:
        for done, job in enumerate(self._jobs):
            if job.is_pending:
                progress("Decomposing", done, len(self._jobs))
            while job.is_pending:
                time.sleep(POLL_S)
        if self._jobs:
            progress("Decomposing", len(self._jobs), len(self._jobs))

    def cancel(self, job_id: str) -> None:
        with self._changing:
            for job in self._jobs:
                if job.id == job_id and job.is_pending:
                    if job.state == "running":
                        self._worker.close()
                        self._worker = _new_worker()
                    job.state = "cancelled"

    def close(self) -> None:
        """Stop at once. `heatlight decompose SESSION` does what is left."""
        self._feeder.shutdown(wait=False, cancel_futures=True)
        self._worker.close()
        self._feeder.shutdown()

    def _run(self, job: Job, options: DecomposeOptions) -> None:
        with self._changing:
            if not job.is_pending:
                return
            job.state, job.progress, worker = "running", ("Starting", 0, 1), self._worker
        try:
            self.results[job.shot_id] = decompose_in_worker(
                worker, self._session_path, job.shot_id, options, job.show
            )
            job.state = "done"
        except CancelledError:
            pass
        except Exception as error:  # even a bug must show
            problem = str(error) if isinstance(error, HeatlightError) else f"A bug: {error!r}"
            self.failures[job.shot_id] = job.problem = problem
            job.state = "failed"


def _new_worker() -> Worker:
    """It downloads nothing: in the field, the network may be a phone's."""
    return Worker({**os.environ, "HF_HUB_OFFLINE": "1"}, low_priority=True)


def decompose_in_worker(
    worker: Worker, session_path: Path, shot_id: str, options: DecomposeOptions, progress: Progress
) -> Path:
    """Return the result's folder. Closing the worker meanwhile raises `CancelledError`."""
    try:
        return worker.call(_decompose_stored, session_path, shot_id, options, progress=progress)
    except (WorkerError, OSError, MemoryError) as error:
        cause = "ran out of memory" if isinstance(error, MemoryError) else error
        raise HeatlightError(
            f"The decomposing process stopped: {cause}. The shot is safe: run "
            "`heatlight decompose SESSION` later."
        ) from error


def _decompose_stored(
    session_path: Path, shot_id: str, options: DecomposeOptions, *, progress: Progress
) -> Path:
    """Runs in the worker, and only there are the solvers loaded."""
    from heatlight.decompose.default.pretrained import has_encoder

    has_encoder.cache_clear()  # it may have been downloaded since the last job
    if layout.BURST_ID.fullmatch(shot_id):
        from heatlight.workflows.video.bursts import decompose_burst, result_folder
        from heatlight.workflows.video.watching import VideoOptions

        record = decompose_burst(session_path, shot_id, VideoOptions(force=options.force), progress)
        return result_folder(session_path, shot_id, record.key)
    from heatlight.workflows.decomposing.batch import decompose_stored

    return decompose_stored(session_path, shot_id, options, progress)
