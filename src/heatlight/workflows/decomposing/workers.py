"""Running tasks here, in worker processes or on a Dask cluster. One's failure costs no other."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from heatlight.decompose.devices import choose_device, gpu_count, require_torch
from heatlight.decompose.table import METHODS
from heatlight.errors import DiskFullError, HeatlightError, UsageError
from heatlight.model.progress import Progress
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.supervisor import POLL_S, WorkerDiedError, WorkerError, WorkerPool

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

_MOST_WITHOUT_WORKERS = 3  # starting one takes as long as a few shots
_CONNECT_S = 15
_WORKER_BYTES = 4 << 30  # what a 12-megapixel shot may take
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
_DEADLY = (
    "Its worker process died each time that it was tried, perhaps for lack of memory. "
    "Try again with one worker (--workers 1)."
)


class _Pool(NamedTuple):
    submit: Callable[..., Future[Any]]
    capacity: Callable[[], int]  # how many tasks can run now
    death: type[Exception] = WorkerDiedError  # what a task's future holds if its worker died


@dataclass(frozen=True, slots=True)
class Workers:
    """`count` processes on this computer, the cluster at `scheduler`, or else whatever suits."""

    count: int | None
    scheduler: str | None
    progress: Progress

    def __post_init__(self) -> None:
        if self.count is not None and (self.scheduler is not None or self.count < 1):
            raise UsageError("Give either --workers, with 1 or more, or --scheduler.")

    def run(
        self, stage: str, tasks: Mapping[_Key, Callable[[], _Result]], options: DecomposeOptions
    ) -> Generator[tuple[_Key, _Result | HeatlightError], None, None]:
        """Yield each task's result or failure as it ends. One whose worker dies gets a second try.

        No more are sent than can run at once: Dask blames a worker's death on all that it held.
        """
        if not tasks:
            return
        waiting, retried, told = deque(tasks), set(), None
        running: dict[Future[_Result], _Key] = {}
        with self._pool(len(tasks), options) as pool:
            while waiting or running:
                capacity, done = pool.capacity(), len(tasks) - len(waiting) - len(running)
                state = stage if capacity else "Waiting for a worker", done, len(tasks)
                if state != told:
                    self.progress(*state)
                    told = state
                while waiting and len(running) < capacity:
                    key = waiting.popleft()
                    running[pool.submit(tasks[key])] = key
                if not running:
                    time.sleep(POLL_S)
                for future in wait(running, POLL_S, FIRST_COMPLETED).done:
                    key, error = running.pop(future), future.exception()
                    if not isinstance(error, pool.death):
                        yield key, _explained(error) if error else future.result()
                    elif key in retried:
                        yield key, HeatlightError(_DEADLY, code="worker_died")
                    else:
                        retried.add(key)
                        waiting.append(key)
        self.progress(stage, len(tasks), len(tasks))

    def _pool(self, tasks: int, options: DecomposeOptions) -> AbstractContextManager[_Pool]:
        method = METHODS[options.method]
        if self.scheduler is not None:
            return cluster_workers(self.scheduler)
        if self.count or tasks > _MOST_WITHOUT_WORKERS or not method.ignores_threads:
            return _local_workers(self.count, tasks, options)
        if method.uses_torch:
            require_torch()
        return nullcontext(_Pool(_run_here, lambda: 1))


def default_worker_count(gpus: int) -> int:
    """One to a GPU; with none, one to a core, as far as memory allows."""
    from dask.system import CPU_COUNT  # both heed a container's limits
    from distributed.system import MEMORY_LIMIT

    return gpus or max(1, min(CPU_COUNT, round(MEMORY_LIMIT / _WORKER_BYTES)))


def worker_variables(index: int, gpus: int) -> dict[str, str]:
    """A worker's environment. Its thread count never depends on the number of workers."""
    variables = dict.fromkeys(_THREAD_VARIABLES, "1") | dict(os.environ)
    if gpus:
        allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = allowed.split(",") if allowed else range(gpus)
        variables["CUDA_VISIBLE_DEVICES"] = str(names[index % gpus]).strip()
    return variables


@contextmanager
def cluster_workers(address: str) -> Iterator[_Pool]:
    """Join a running scheduler, and leave it running."""
    from distributed import Client, KilledWorker  # Dask takes a second to import
    from distributed.comm import get_address_host_port
    from distributed.utils import silence_logging_cmgr

    try:
        get_address_host_port(address)  # a Client given no port hangs as it is deleted
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HeatlightError(
            f"No Dask scheduler answered at {address} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786.",
            code="no_scheduler",
        ) from error

    def capacity() -> int:
        with suppress(OSError):
            if client.status == "running":
                return sum(client.nthreads().values())
        raise CancelledError

    # On losing the scheduler, Dask logs tracebacks beside our own message.
    with silence_logging_cmgr(logging.CRITICAL), client:
        try:
            yield _Pool(client.get_executor(pure=False).submit, capacity, KilledWorker)
        except CancelledError as error:
            raise HeatlightError(
                "The Dask scheduler went away. What is finished is kept, so run the command again.",
                code="scheduler_lost",
            ) from error


@contextmanager
def _local_workers(wanted: int | None, most: int, options: DecomposeOptions) -> Iterator[_Pool]:
    """Processes on this computer. They are reached by pipes, so no port is opened."""
    gpus = 0
    if METHODS[options.method].uses_torch and choose_device(options.device).type != "cpu":
        if options.device in ("auto", "cuda"):
            gpus = gpu_count()
        else:  # one device, which the user named
            wanted = wanted or 1
    count = min(wanted or default_worker_count(gpus), most)
    with closing(WorkerPool([worker_variables(index, gpus) for index in range(count)])) as pool:
        if error := pool.submit(os.getpid).exception():
            raise HeatlightError(
                f"A worker process cannot start: it {error}. Check Python's environment variables.",
                code="no_worker",
            ) from error
        yield _Pool(pool.submit, lambda: count)


def _run_here(task: Callable[[], _Result]) -> Future[_Result]:
    future: Future[_Result] = Future()
    try:
        future.set_result(task())
    except Exception as error:  # whatever one task raised must not stop the rest
        future.set_exception(error)
    return future


def _explained(error: BaseException) -> HeatlightError:
    lacks_encoder = getattr(error, "code", None) in ("no_encoder", "damaged_encoder")
    if lacks_encoder or isinstance(error, DiskFullError | UsageError):  # so would every other task
        raise error
    if isinstance(error, WorkerError):
        return HeatlightError(f"Its worker {error}.", code="worker_failed")
    return error if isinstance(error, HeatlightError) else HeatlightError(repr(error), code="bug")
