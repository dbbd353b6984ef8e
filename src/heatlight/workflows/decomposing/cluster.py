"""The user's own Dask cluster, as workers for a batch."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from distributed import Client, KilledWorker
from distributed.comm import get_address_host_port
from distributed.utils import silence_logging_cmgr

from heatlight.errors import HeatlightError
from heatlight.workflows.decomposing.workers import Workers

_CONNECT_S = 15


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """Join a running scheduler, and leave it running."""
    try:
        get_address_host_port(address)  # a Client given no port hangs as it is deleted
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HeatlightError(
            f"No Dask scheduler answered at {address} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://10.0.0.1:8786."
        ) from error

    def capacity() -> int:
        with suppress(OSError):
            if client.status == "running":
                return sum(client.nthreads().values())
        raise CancelledError

    # On losing the scheduler, Dask logs tracebacks beside our own message.
    with silence_logging_cmgr(logging.CRITICAL), client:
        try:
            yield Workers(client.get_executor(pure=False).submit, capacity, KilledWorker)
        except CancelledError as error:
            raise HeatlightError(
                "The Dask scheduler went away. Finished shots are kept: run the command again to "
                "go on."
            ) from error
