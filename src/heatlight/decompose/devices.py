"""Where the networks run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from heatlight.errors import HeatlightError, MissingDependencyError, UsageError

if TYPE_CHECKING:
    import torch


def require_torch() -> None:
    """Import torch, or say why the methods with networks cannot run."""
    was_collecting = gc.isenabled()
    gc.disable()  # it would spend a third of the import's time on torch's many new objects
    try:
        import torch  # noqa: F401
    except (ImportError, OSError) as error:
        raise MissingDependencyError(
            f"PyTorch could not be loaded ({error}). "
            "Run `pip install torch`, or use `--method direct`, which needs none."
        ) from error
    finally:
        if was_collecting:
            gc.enable()


def gpu_count() -> int:
    """How many CUDA devices torch can use."""
    require_torch()
    import torch

    # The count alone includes GPUs whose driver is too old for this build of torch.
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str) -> "torch.device":
    """`auto` is CUDA where there is one, else the CPU. MPS is used only when asked for."""
    require_torch()
    import torch

    present = ["cpu"]
    if gpu_count():
        present += ["cuda", *(f"cuda:{index}" for index in range(gpu_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name == "auto":
        return torch.device("cuda" if "cuda" in present else "cpu")
    if name not in present:
        raise UsageError(
            f"There is no device {name!r} on this machine. Choose from auto, {', '.join(present)}."
        )
    return torch.device(name)


@contextmanager
def using(device: "torch.device") -> Iterator[None]:
    """Run a solver. A GPU that is full, busy or too old for this torch gets a plain message."""
    from heatlight.decompose.repeatable import sole_use_of_torch

    try:
        with sole_use_of_torch(device):
            yield
    except RuntimeError as error:
        if device.type == "cpu":
            raise
        cause = str(error).partition("\n")[0]
        raise HeatlightError(
            f"The {device} device failed ({cause}). Free it, or use `--device cpu`."
        ) from error
