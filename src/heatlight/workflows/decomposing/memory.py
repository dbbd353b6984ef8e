"""Running out of memory, which each library reports in its own way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from heatlight.errors import OutOfMemoryError

_WORDS = re.compile("memory|bad_alloc|bad allocation|start new thread", re.IGNORECASE)


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    """Turn NumPy's, OpenCV's and torch's failures to allocate into ours."""
    try:
        yield
    except (MemoryError, RuntimeError, cv2.error) as error:
        if not isinstance(error, MemoryError) and not _WORDS.search(str(error)):
            raise
        raise OutOfMemoryError(
            "There is not enough memory for this pair. Close other programs, give a batch "
            "--workers 1, or use a smaller photograph."
        ) from error
