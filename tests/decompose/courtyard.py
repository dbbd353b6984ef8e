"""The simulator's courtyard with its truth, at any hour, and cut into overlapping shots."""

from itertools import combinations

import numpy as np

from heatlight.capture.sim.scene import Scene
from heatlight.capture.sim.surfaces import Canvas
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.model.pair import AlignedPair

EXPOSURES = (1.0, 0.45, 1.3)


class Courtyard(Scene):
    """One seed's surfaces. Each hour has other shadows."""

    def __init__(self, seed, hour=0, px_per_unit=300):
        self.hour = hour
        super().__init__(seed, Canvas(px_per_unit))

    def _rng(self, stream):
        return super()._rng(stream + 10 * self.hour if stream == 1 else stream)

    def pair(self):
        heat = self.unlit_k + self.warming_k("sun")
        noise = 0.03 * self._rng(1).standard_normal(heat.shape, np.float32)
        visible = 0.7 * self.surfaces.albedo * self.shading("sun")
        return AlignedPair(visible=visible, thermal=heat + noise)


def three_windows(shape):
    """Each has over half of its area in common with each other."""
    height, width = shape[:2]
    shares = [(0, 0.8, 0, 0.7), (0, 0.8, 0.3, 1), (0.2, 1, 0.15, 0.85)]
    return [
        np.s_[int(top * height) : int(bottom * height), int(left * width) : int(right * width)]
        for top, bottom, left, right in shares
    ]


def cropped(pair, window, exposure=1.0):
    visible = pair.visible[window] * np.float32(exposure)
    return AlignedPair(
        visible=np.minimum(visible, 1), thermal=pair.thermal[window], clipped=visible.max(2) >= 1
    )


def overlap_difference(albedos, windows):
    """The median difference where two windows overlap, as a share, for the worst two."""
    shape = (*(max(window[axis].stop for window in windows) for axis in range(2)), 3)
    placed = [np.full(shape, np.nan) for _ in windows]
    for whole, albedo, window in zip(placed, albedos, windows, strict=True):
        whole[window] = np.log(albedo + 1e-4)
    return max(np.expm1(np.nanmedian(np.abs(a - b))) for a, b in combinations(placed, 2))


def write_shots(folder, pairs):
    """Files that `import` pairs, and takes in this order."""
    folder.mkdir()
    for index, pair in enumerate(pairs):
        write_png(
            folder / f"{index:03}_visible.png", np.rint(65535 * pair.visible).astype(np.uint16)
        )
        write_tiff(folder / f"{index:03}_thermal.tiff", pair.thermal.astype(np.float32))
    return folder
