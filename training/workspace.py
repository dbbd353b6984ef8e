"""The folder that holds traced views, textures and materials between runs."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from training.scenes.tracing import trace_view
from training.scenes.views import VIEW
from training.shots.materials import material_bank
from training.shots.samples import Studio
from training.shots.textures import texture_bank


def prepare(folder: Path, views: int, seed: int, workers: int) -> None:
    """Make whatever is missing. Delete a file to have it made again."""
    folder.mkdir(parents=True, exist_ok=True)
    path, materials, textures = _files(folder, views, seed)
    _keep(textures, partial(texture_bank, seed))
    _keep(materials, partial(material_bank, seed))
    stored = open_memmap(path, "r+" if path.exists() else "w+", VIEW, (views,))
    missing = np.flatnonzero(stored["focal_px"] == 0).tolist()
    with ProcessPoolExecutor(workers) as pool:
        for number, view in zip(missing, pool.map(partial(trace_view, seed), missing), strict=True):
            # The focal length goes in last, to mark the view as whole.
            focal_px, view["focal_px"] = float(view["focal_px"]), 0
            stored[number] = view
            stored["focal_px"][number] = focal_px
            if number % 100 == 0:
                print(f"traced {number} of {views} views", flush=True)


def open_studio(folder: Path, views: int, seed: int) -> Studio:
    return Studio(*(np.asarray(np.load(path, "r")) for path in _files(folder, views, seed)))


def _files(folder: Path, views: int, seed: int) -> list[Path]:
    names = (f"{views}-views", "materials", "textures")
    return [folder / f"{name}-seed-{seed}.npy" for name in names]


def _keep(path: Path, make: Callable[[], NDArray]) -> None:
    if not path.exists():
        np.save(unfinished := path.with_suffix(".partial.npy"), make())
        unfinished.replace(path)
