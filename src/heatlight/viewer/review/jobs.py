"""The page's decompositions: one at a time, in order, in a process of low priority."""

import secrets
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from heatlight.errors import UsageError
from heatlight.viewer.wording import failure_message
from heatlight.workflows.capturing.background import decompose_in_worker
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.processes.supervisor import Worker


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    id: str
    shot_id: str
    shot_version: str  # when it was asked for
    method: str
    state: Literal["waiting", "running", "done", "failed", "cancelled"] = "waiting"
    progress: tuple[str, int, int] = ("Waiting", 0, 1)
    problem: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.state in ("waiting", "running")


class Jobs:
    """Any thread may call it. A job that is over is listed until its shot gets another."""

    def __init__(self, session_path: Path) -> None:
        self._session_path = session_path
        self._jobs: dict[str, Job] = {}
        self._changing = threading.RLock()
        self._feeder = ThreadPoolExecutor(1, thread_name_prefix="decompose")
        self._worker = Worker(low_priority=True)

    def all(self) -> tuple[Job, ...]:
        """Oldest first."""
        with self._changing:
            return tuple(self._jobs.values())

    def add(self, shot_id: str, shot_version: str, options: DecomposeOptions) -> Job:
        job = Job(
            id=secrets.token_hex(8),
            shot_id=shot_id,
            shot_version=shot_version,
            method=options.method,
        )
        with self._changing:
            for earlier in [each for each in self._jobs.values() if each.shot_id == shot_id]:
                if not earlier.is_pending:
                    del self._jobs[earlier.id]
                elif (earlier.method, earlier.shot_version) == (job.method, shot_version):
                    raise UsageError(f"This shot is already being decomposed with {job.method}.")
            self._jobs[job.id] = job
            self._feeder.submit(self._run, job, options)
        return job

    def cancel(self, job_id: str) -> None:
        with self._changing:
            job = self._jobs.get(job_id)
            self._change(job_id, state="cancelled")
            if job and job.state == "running":
                doomed, self._worker = self._worker, Worker(low_priority=True)
            else:
                return
        doomed.close()  # which waits for the call, whose progress needs the lock

    def close(self) -> None:
        """Stop at once. `heatlight decompose SESSION` does what is left."""
        self._feeder.shutdown(wait=False, cancel_futures=True)
        self._worker.close()
        self._feeder.shutdown()

    def _run(self, job: Job, options: DecomposeOptions) -> None:
        def show(stage: str, done: int, total: int) -> None:
            self._change(job.id, progress=(stage, done, total))

        with self._changing:
            if not self._change(job.id, state="running", progress=("Starting", 0, 1)):
                return
            worker = self._worker
        try:
            decompose_in_worker(worker, self._session_path, job.shot_id, options, show)
            self._change(job.id, state="done")
        except CancelledError:
            pass
        except Exception as error:  # even a bug must show
            self._change(job.id, state="failed", problem=failure_message(error))

    def _change(self, job_id: str, **fields: Any) -> bool:
        """A job that is over stays as it ended."""
        with self._changing:
            if (job := self._jobs.get(job_id)) and job.is_pending:
                self._jobs[job_id] = replace(job, **fields)
                return True
            return False
