"""Running jobs in other processes, so that no job's failure costs another its result."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from dask.system import CPU_COUNT

from heatlight.errors import HeatlightError
from heatlight.workflows.decomposing.job import BatchJob
from heatlight.workflows.processes.supervisor import POLL_S, WorkerDiedError, WorkerPool

Result = TypeVar("Result")

_WORKER_BYTES = 4 << 30  # what a 12-megapixel shot may take
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_MOST_DEATHS = 2
_DEADLY = (
    "Its worker process died each time that it was tried, perhaps for lack of memory. "
    "Try again with --workers 1."
)


@dataclass(frozen=True, slots=True)
class Workers:
    submit: Callable[..., Future[Any]]
    capacity: Callable[[], int]  # how many shots can run now
    death: type[Exception]  # what a job's future holds if its worker died


def default_worker_count(gpus: int) -> int:
    """One to a GPU; with none, one to a core, as far as memory allows."""
    from distributed.system import MEMORY_LIMIT  # it heeds a container's limit

    return gpus or max(1, min(CPU_COUNT, round(MEMORY_LIMIT / _WORKER_BYTES)))


@contextmanager
def local_workers(count: int, *, gpus: int = 0) -> Iterator[Workers]:
    """Processes on this computer. They are reached by pipes, so no port is opened."""
    with closing(WorkerPool([worker_variables(index, gpus) for index in range(count)])) as pool:
        if error := pool.submit(os.getpid).exception():
            raise HeatlightError(
                f"A worker process cannot start: it {error}. Check Python's environment variables."
            ) from error
        yield Workers(pool.submit, lambda: count, WorkerDiedError)


def worker_variables(index: int, gpus: int) -> dict[str, str]:
    """A worker's environment. Its thread count never depends on the number of workers."""
    variables = dict.fromkeys(_THREAD_VARIABLES, "1") | dict(os.environ)
    if gpus:
        allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = allowed.split(",") if allowed else range(gpus)
        variables["CUDA_VISIBLE_DEVICES"] = str(names[index % gpus]).strip()
    return variables


def run_jobs(
    workers: Workers,
    work: Callable[[BatchJob], Result],
    jobs: Sequence[BatchJob],
    on_workers: Callable[[bool], None],
) -> Iterator[tuple[BatchJob, Result | BaseException]]:
    """Yield each job with its result or its error, as it ends.

    `on_workers` hears whether there are any workers, at first and whenever that changes.
    No more are sent than can run at once: Dask blames a worker's death on all that it held.
    """
    waiting = deque((job, 0) for job in jobs)
    running: dict[Future[Result], tuple[BatchJob, int]] = {}
    had_workers = None
    while waiting or running:
        capacity = workers.capacity()
        while waiting and len(running) < capacity:
            job, deaths = waiting.popleft()
            running[workers.submit(work, job)] = job, deaths
        if had_workers != bool(capacity):
            on_workers(had_workers := bool(capacity))
        if not running:
            time.sleep(POLL_S)
        for future in wait(running, POLL_S, FIRST_COMPLETED).done:
            job, deaths = running.pop(future)
            if not isinstance(error := future.exception(), workers.death):
                yield job, error or future.result()
            elif deaths + 1 < _MOST_DEATHS:
                waiting.append((job, deaths + 1))
            else:
                yield job, HeatlightError(_DEADLY)
