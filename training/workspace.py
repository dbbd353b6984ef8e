"""The folder that holds traced views, textures and materials between runs."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from training.scenes.tracing import trace_view
from training.scenes.views import VIEW
from training.shots.materials import material_bank
from training.shots.samples import Studio
from training.shots.textures import texture_bank


def prepare(folder: Path, views: int, workers: int) -> None:
    """Make whatever is missing. Delete a file to have it made again."""
    folder.mkdir(parents=True, exist_ok=True)
    _keep(folder / "textures.npy", texture_bank)
    _keep(folder / "materials.npy", material_bank)
    path = folder / f"views-{views}.npy"
    stored = open_memmap(path, "r+" if path.exists() else "w+", VIEW, (views,))
    missing = np.flatnonzero(stored["focal_px"] == 0).tolist()
    with ProcessPoolExecutor(workers) as pool:
        for seed, view in zip(missing, pool.map(trace_view, missing), strict=True):
            # The focal length goes in last, to mark the view as whole.
            focal_px, view["focal_px"] = float(view["focal_px"]), 0
            stored[seed] = view
            stored["focal_px"][seed] = focal_px
            if seed % 100 == 0:
                print(f"traced {seed} of {views} views", flush=True)


def open_studio(folder: Path, views: int) -> Studio:
    names = (f"views-{views}", "materials", "textures")
    return Studio(*(np.asarray(np.load(folder / f"{name}.npy", "r")) for name in names))


def _keep(path: Path, make: Callable[[], NDArray]) -> None:
    if not path.exists():
        np.save(partial := path.with_suffix(".partial.npy"), make())
        partial.replace(path)
