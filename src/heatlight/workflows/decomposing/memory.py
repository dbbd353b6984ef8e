"""Running out of memory, which each library reports in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager

from heatlight.errors import OutOfMemoryError, is_out_of_memory


@contextmanager
def explained_memory_errors() -> Iterator[None]:
    """Turn NumPy's, OpenCV's and torch's failures to allocate into ours."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            "There is not enough memory for this pair. Close other programs, give a batch "
            "--workers 1, or use a smaller photograph."
        ) from error
