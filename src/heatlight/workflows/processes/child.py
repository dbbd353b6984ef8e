"""The worker process's own side: pickled calls in, pickled progress and outcomes out."""

import os
import pickle
import queue
import threading
from typing import BinaryIO, NoReturn

from heatlight.errors import HeatlightError, is_out_of_memory


def serve(requests: BinaryIO, answers: BinaryIO) -> NoReturn:
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()

    def answer(kind: str, content: object) -> None:
        answers.write(pickle.dumps((kind, content)))
        answers.flush()

    def progress(stage: str, done: int, total: int) -> None:
        answer("progress", (stage, int(done), int(total)))

    while True:
        try:
            function, arguments, reports = pickle.loads(waiting.get())
            answer("result", function(*arguments, **({"progress": progress} if reports else {})))
        except (HeatlightError, OSError) as error:
            answer("error", error)
        except BaseException as error:  # as text, lest the parent import torch to read it
            if is_out_of_memory(error):
                answer("error", MemoryError(str(error)))
            else:
                answer("fault", f"{type(error).__name__}: {error}")


def _listen(requests: BinaryIO, waiting: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes when the parent ends, even by a kill. Then stop, also in mid-call."""
    try:
        while True:
            waiting.put(pickle.load(requests))
    finally:
        os._exit(0)
