"""Where torch runs, and making it repeat from a seed without disturbing the caller's state."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from heatlight.errors import HeatlightError, MissingDependencyError, UsageError

if TYPE_CHECKING:
    import torch

_torch_lock = threading.RLock()


def require_torch() -> None:
    """Import torch, or say why the methods with networks cannot run."""
    was_collecting = gc.isenabled()
    gc.disable()  # it would spend a third of the import's time on torch's many new objects
    try:
        import torch  # noqa: F401
    except (ImportError, OSError) as error:
        raise MissingDependencyError(
            f"PyTorch could not be loaded ({error}). "
            "Run `pip install torch`, or use the direct method, which needs none."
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
            f"There is no device {name!r} on this machine. Choose from auto, {', '.join(present)}.",
            code="no_device",
        )
    return torch.device(name)


@contextmanager
def using(device: "torch.device") -> Iterator[None]:
    """Run a solver. A GPU that is full, busy or too old for this torch gets a plain message."""
    try:
        with _sole_use_of_torch(device):
            yield
    except RuntimeError as error:
        if device.type == "cpu":
            raise
        cause = str(error).partition("\n")[0]
        raise HeatlightError(
            f"The {device} device failed ({cause}). Free it, or run on the CPU (--device cpu)."
        ) from error


@contextmanager
def _sole_use_of_torch(device: "torch.device") -> Iterator[None]:
    """Set torch up for a solver, and put it back afterwards.

    Solvers in other threads wait their turn: these settings belong to the whole process, and MPS
    aborts if two threads use it at once.
    """
    import torch

    with _torch_lock, torch.inference_mode(False), torch.enable_grad(), ExitStack() as undo:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for kind in ("cpu", "cuda"):
            undo.enter_context(torch.autocast(kind, enabled=False))
        if device.type == "cuda":
            undo.enter_context(_deterministic_cuda())
        yield


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the CPU's generator. Weights are drawn there, so every device starts alike."""
    import torch

    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def _deterministic_cuda() -> Iterator[None]:
    """Avoid the kernels that add in a varying order. The CPU's do not."""
    import torch

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    was_on = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    was_benchmarking = torch.backends.cudnn.benchmark
    # Older releases read that variable once, so they would raise in a program that has already
    # multiplied on the GPU. The deterministic kernels are chosen either way.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_benchmarking
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
