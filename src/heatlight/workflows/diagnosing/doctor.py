"""What is installed, what is connected, and what to fix.

This module loads no library that can break: other processes try them first.
"""

import importlib
import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from heatlight.errors import HeatlightError, MissingDependencyError
from heatlight.version import __version__
from heatlight.workflows import supervisor
from heatlight.workflows.diagnosing.checks import Checks

FULL_DISK_BYTES = 200_000_000  # about one long bracket from a large sensor
LOW_DISK_BYTES = 10_000_000_000  # about a field day
_PACKAGE_BY_MODULE = {
    "numpy": "numpy",
    "cv2": "opencv-python-headless",
    "h5py": "h5py",
    "scipy.ndimage": "scipy",
    "serial.tools.list_ports": "pyserial",
}


@dataclass(frozen=True, slots=True)
class Diagnosis:
    ok: bool  # no check found a problem
    versions: dict[str, str]
    checks: Checks


def diagnose(rig: str | Path | None = None, *, folder: str | Path = Path()) -> Diagnosis:
    """Try the rig's cameras or, with no rig, all that are connected, and the disk of `folder`."""
    checks = Checks()
    if versions := checks.run("libraries", supervisor.run_isolated, library_versions):
        from heatlight.workflows.diagnosing.cameras import check_cameras

        with ThreadPoolExecutor(max_workers=1) as background:
            torch = background.submit(_check_torch)
            cameras = check_cameras(rig)
        checks.add("libraries", ", ".join(" ".join(each) for each in versions.items()))
        checks.extend([*torch.result(), *cameras])
        _check_encoder(checks)
    _check_disk(Path(folder).absolute(), checks)
    return Diagnosis(checks.ok, versions or _own_versions(), checks)


def _own_versions() -> dict[str, str]:
    return {"heatlight": __version__, "python": platform.python_version()}


def library_versions() -> dict[str, str]:
    """Load what capture cannot do without."""
    versions = _own_versions()
    for module, package in _PACKAGE_BY_MODULE.items():
        try:
            importlib.import_module(module)
        except Exception as error:
            keep = f" numpy=={versions['numpy']}" if "numpy" in versions else ""
            raise MissingDependencyError(
                f"{package} does not load ({error}). "
                f"Run `pip install --force-reinstall {package}{keep}`."
            ) from error
        versions[package] = importlib.import_module(module.partition(".")[0]).__version__
    return versions


def describe_torch() -> str:
    from heatlight.decompose.devices import gpu_count

    gpus = gpu_count()
    return f"{importlib.import_module('torch').__version__}, CUDA devices: {gpus}"


def _check_torch() -> Checks:
    checks = Checks()
    try:
        checks.add("torch", supervisor.run_isolated(describe_torch))
    except supervisor.WorkerError as error:
        cure = "Run `pip install --force-reinstall torch`."
        checks.add("torch", f"PyTorch {error}. {cure}", no_torch=True)
    except HeatlightError as error:
        checks.add("torch", str(error), no_torch=True)
    return checks


def _check_encoder(checks: Checks) -> None:
    """It is downloaded now if it is absent, since there may be no network in the field."""
    from heatlight.decompose.default.pretrained import encoder_weights

    try:
        millions = sum(each.size for each in encoder_weights().values()) / 1e6
        checks.add("encoder", f"DINOv2-small, with {millions:.0f} million weights.")
    except MissingDependencyError as error:
        checks.add("encoder", str(error), no_encoder=True)


def _check_disk(folder: Path, checks: Checks) -> None:
    existing = next(filter(os.path.isdir, (folder, *folder.parents)), None)
    if existing is None:
        return checks.add("disk", f"The drive of {folder} is absent.", no_disk=True)
    free_bytes = shutil.disk_usage(existing).free
    return checks.add(
        "disk",
        f"{free_bytes / 1e9:.1f} GB are free in {existing}.",
        disk_full=free_bytes < FULL_DISK_BYTES,
        not_writable=not os.access(existing, os.W_OK),
        disk_low=free_bytes < LOW_DISK_BYTES,
    )
