"""The mirror on a thread of its own, since a failing drive can block a call for ever."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

from heatlight.model.progress import Progress, no_progress
from heatlight.storage.mirror import Mirror

BRIEF_WAIT_S = 10.0
HUNG_S = 60.0  # with no file copied
_POLL_S = 0.1


class MirrorThread:
    """Any thread may call it. Callers stop waiting for a slow drive, and its copying goes on."""

    def __init__(self, mirror: Mirror) -> None:
        self.highest_number = mirror.highest_number
        self._mirror = mirror
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], Future[None]] | None] = (
            queue.SimpleQueue()
        )
        self._overdue: Future[None] | None = None
        self._step: tuple[str, int, int] | None = None
        self._heard_at = time.monotonic()
        # An executor's thread would be joined at exit, and hang the process there.
        threading.Thread(target=self._run, name="mirror", daemon=True).start()

    @property
    def problem(self) -> str | None:
        if self._is_behind:
            return (
                f"The drive of {self._mirror.path} is slow or has hung, so shots are saved "
                "without waiting for it. If this goes on, unplug it and plug it in again."
            )
        return self._mirror.problem

    @property
    def shares_disk(self) -> bool:
        return self._mirror.shares_disk

    def catch_up(self) -> Future[None]:
        """Start copying what the mirror lacks, and return at once."""
        return self._submit(partial(self._mirror.catch_up, self._note_step))

    def wait(self, job: Future[None], *, patiently: bool, progress: Progress = no_progress) -> None:
        """For as long as files are being copied; or briefly, and not if it is behind already."""
        was_behind, started_at, shown = self._is_behind, time.monotonic(), self._step

        def is_worth_waiting() -> bool:
            if patiently:
                heard_at = self._heard_at if was_behind else max(self._heard_at, started_at)
                return time.monotonic() - heard_at < HUNG_S
            return not was_behind and time.monotonic() - started_at < BRIEF_WAIT_S

        try:
            while is_worth_waiting():
                done = wait([job], _POLL_S).done
                if (step := self._step) and step is not shown:
                    progress(*(shown := step))
                if done:
                    return job.result()
        finally:
            if not job.done():
                self._overdue = job

    def close(self, *, discard_if_unused: bool) -> None:
        closing = self._submit(partial(self._mirror.close, discard_if_unused=discard_if_unused))
        self._jobs.put(None)
        self.wait(closing, patiently=False)

    @property
    def _is_behind(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        self._jobs.put((job, future))
        return future

    def _note_step(self, stage: str, done: int, total: int) -> None:
        self._heard_at, self._step = time.monotonic(), (stage, done, total)

    def _run(self) -> None:
        while item := self._jobs.get():
            job, future = item
            self._heard_at = time.monotonic()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
