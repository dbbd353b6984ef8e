"""Decomposing behind capture, in a process of low priority that capture never waits for."""

from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path

from heatlight.errors import HeatlightError
from heatlight.model.progress import Progress, no_progress
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.processes.supervisor import POLL_S, Worker, WorkerError


class BackgroundDecomposer:
    """Decomposes shots one at a time, in order. If its process dies, only that shot fails."""

    def __init__(self, session_path: Path, options: DecomposeOptions) -> None:
        self.results: dict[str, Path] = {}
        self.failures: dict[str, str] = {}
        self.progress: dict[str, tuple[str, int, int]] = {}  # of each shot that is not over yet
        self._session_path = session_path
        self._options = options
        self._worker = Worker(low_priority=True)
        self._feeder = ThreadPoolExecutor(1, thread_name_prefix="decompose")
        self._jobs: list[Future[None]] = []

    @property
    def waiting(self) -> int:
        return len(self.progress)

    def submit(self, shot_id: str, options: DecomposeOptions | None = None) -> None:
        self.failures.pop(shot_id, None)
        self.progress[shot_id] = ("Waiting", 0, 1)
        self._jobs.append(self._feeder.submit(self._decompose, shot_id, options or self._options))

    def wait(self, progress: Progress = no_progress) -> None:
        for done, job in enumerate(self._jobs):
            if not job.done():
                progress("Decomposing", done, len(self._jobs))
            while wait([job], POLL_S).not_done:
                pass
            job.result()
        if self._jobs:
            progress("Decomposing", len(self._jobs), len(self._jobs))

    def close(self) -> None:
        """Stop at once. `heatlight decompose SESSION` does what is left."""
        self._worker.close()
        self._feeder.shutdown(cancel_futures=True)
        self.progress.clear()

    def _decompose(self, shot_id: str, options: DecomposeOptions) -> None:
        def show(stage: str, done: int, total: int) -> None:
            self.progress[shot_id] = (stage, done, total)

        try:
            self.results[shot_id] = decompose_in_worker(
                self._worker, self._session_path, shot_id, options, show
            )
        except CancelledError:
            pass
        except HeatlightError as error:
            self.failures[shot_id] = str(error)
        finally:
            self.progress.pop(shot_id, None)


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
    from heatlight.workflows.decomposing.one_shot import decompose_stored

    return decompose_stored(session_path, shot_id, options, progress)
