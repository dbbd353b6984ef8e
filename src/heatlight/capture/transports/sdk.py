"""Importing a camera SDK, and sharing its one handle between two cameras."""

import importlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np

from heatlight.capture.sdk_errors import MissingSdkError, WrongNumPyError

_NUMPY_1 = '"numpy<2" "opencv-python-headless<4.12"'  # later OpenCV wheels demand NumPy 2


def import_sdk(module: str, *, how_to_install: str) -> Any:
    """Import `module`, or raise an error that says why not and ends in `how_to_install`."""
    try:
        with warnings.catch_warnings():  # harvesters changes the filters as it loads
            return importlib.import_module(module)
    except (ImportError, OSError) as error:
        package = module.partition(".")[0]
        if "numpy" in str(error).lower() or "_ARRAY_API" in str(error):
            other = '"numpy>=2"' if np.__version__.startswith("1.") else _NUMPY_1
            raise WrongNumPyError(
                f"{package} was not built for NumPy {np.__version__}. Run `pip install {other}`."
            ) from error
        absent = isinstance(error, ModuleNotFoundError) and error.name in (package, module)
        fault = "is not installed" if absent else f"is installed but does not load ({error})"
        raise MissingSdkError(f"{package} {fault}. {how_to_install}") from error


class SharedHandle:
    """Made for its first user and released after its last."""

    def __init__(self, make: Callable[[], Any], release: Callable[[Any], None]) -> None:
        self._make, self._release = make, release
        self._handle: Any = None
        self._users = 0
        self.lock = RLock()

    @contextmanager
    def use(self) -> Iterator[Any]:
        with self.lock:
            if not self._users:
                self._handle = self._make()
            self._users += 1
        try:
            yield self._handle
        finally:
            with self.lock:
                self._users -= 1
                if not self._users:
                    handle, self._handle = self._handle, None
                    self._release(handle)
