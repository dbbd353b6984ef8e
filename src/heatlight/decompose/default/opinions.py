"""Several looks at one pair, for the default method: mirrored, and at other sizes.

The network errs differently each time, so their mean is better than one, and their spread says
where to doubt it. The largest looks find the shadows that are too thin for the grid.
"""

from dataclasses import dataclass, replace

import numpy as np

from heatlight.decompose.default import constants
from heatlight.decompose.default.confidence import departure
from heatlight.decompose.default.direct import solve_direct
from heatlight.decompose.default.evidence import Evidence, weigh_evidence
from heatlight.decompose.default.features import Features
from heatlight.decompose.default.finish import Light
from heatlight.decompose.default.grid import Grid, grid_size, working_grid
from heatlight.decompose.filters import blur, gradients, resized
from heatlight.decompose.photograph import Photograph
from heatlight.model.arrays import FloatImage, Size, size_of
from heatlight.model.pair import AlignedPair


@dataclass(frozen=True, slots=True, eq=False)
class Opinions:
    evidence: Evidence  # on the grid, agreeing with the mean
    log_shading: FloatImage  # the mean
    spread: FloatImage
    details: list[tuple[Features, FloatImage]]  # log shading on ever finer pixels

    def sharpened(self, log_shading: FloatImage, tint: FloatImage) -> Light:
        """A solution on the grid, with the detail that each finer look adds to the one before."""
        seen = self.evidence.seen
        for seen, fine in self.details:  # noqa: B007
            change = log_shading - resized(fine, size_of(log_shading))
            log_shading = fine + resized(blur(change, constants.DETAIL_BLUR_PX), size_of(fine))
        return Light(seen, log_shading, tint)


def gather_opinions(pair: AlignedPair, photograph: Photograph) -> Opinions:
    finest = working_grid(pair, photograph, constants.DETAIL_ZOOMS[-1])
    size_px = size_of(pair.visible)
    grid_px = grid_size(size_px)
    looks: dict[tuple[Size, bool], tuple[Evidence, FloatImage]] = {}

    def look(zoom: float, mirrored: bool) -> tuple[Evidence, FloatImage]:
        key = grid_size(size_px, zoom), mirrored
        if key not in looks:
            looks[key] = _look(finest.resized(key[0]), mirrored)
        return looks[key]

    pooled = [look(*how) for how in constants.POOLED_LOOKS]
    shadings = np.stack([resized(shading, grid_px) for _, shading in pooled])
    first, mean = pooled[0][0], shadings.mean(axis=0)

    def averaged(name: str) -> FloatImage:
        fields = (getattr(evidence, name) for evidence, _ in pooled)
        return np.mean(
            [
                [resized(x, grid_px) for x in field.reshape(-1, *field.shape[-2:])]
                for field in fields
            ],
            axis=0,
        )

    evidence = replace(
        first,
        shading_gradients=gradients(mean),
        tint=averaged("tint"),
        not_from_light=averaged("not_from_light"),
        error=averaged("error")[0],
    )
    spread = np.mean([departure(shading, mean) for shading in shadings], axis=0)
    sizes = {grid_size(size_px, zoom): zoom for zoom in constants.DETAIL_ZOOMS}
    details = [look(zoom, False) for size, zoom in sizes.items() if size != grid_px]
    return Opinions(evidence, mean, spread, [(found.seen, shading) for found, shading in details])


def _look(grid: Grid, mirrored: bool) -> tuple[Evidence, FloatImage]:
    """The evidence and its solution. Of a mirrored look, only the plain maps are turned back."""
    evidence = weigh_evidence(grid.mirrored() if mirrored else grid)
    log_shading = solve_direct(evidence)
    if not mirrored:
        return evidence, log_shading
    maps = {
        name: getattr(evidence, name)[..., ::-1].copy()
        for name in ("tint", "not_from_light", "error")
    }
    return replace(evidence, **maps), log_shading[:, ::-1].copy()
