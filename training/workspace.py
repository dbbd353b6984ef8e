"""The folder that holds traced views, textures and materials between runs."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from training.scenes.tracing import trace_view
from training.scenes.views import VIEW
from training.shots.materials import material_bank
from training.shots.samples import Studio
from training.shots.textures import texture_bank


@dataclass(frozen=True)
class Workspace:
    folder: Path
    views: int
    seed: int

    def prepare(self, workers: int) -> None:
        """Make whatever is missing. Delete a file to have it made again."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path, *banks = self._files()
        stored = open_memmap(path, "r+" if path.exists() else "w+", VIEW, (self.views,))
        missing = np.flatnonzero(stored["focal_px"] == 0).tolist()
        with ProcessPoolExecutor(workers) as pool:
            kept = pool.map(partial(_keep, self.seed), banks, (material_bank, texture_bank))
            traced = pool.map(partial(trace_view, self.seed), missing)
            for number, view in zip(missing, traced, strict=True):
                # The focal length goes in last, to mark the view as whole.
                focal_px, view["focal_px"] = float(view["focal_px"]), 0
                stored[number] = view
                stored["focal_px"][number] = focal_px
                if number % 100 == 0:
                    print(f"traced {number} of {self.views} views", flush=True)
            list(kept)

    @cached_property
    def studio(self) -> Studio:
        return Studio(*(np.asarray(np.load(path, "r")) for path in self._files()))

    def log(self, line: str) -> None:
        print(line, flush=True)
        with (self.folder / "training.log").open("a") as file:
            print(line, file=file)

    def _files(self) -> list[Path]:
        names = (f"{self.views}-views", "materials", "textures")
        return [self.folder / f"{name}-seed-{self.seed}.npy" for name in names]


def _keep(seed: int, path: Path, make: Callable[[int], NDArray]) -> None:
    if not path.exists():
        np.save(unfinished := path.with_suffix(".partial.npy"), make(seed))
        unfinished.replace(path)
