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
from heatlight.decompose.default.features import LogPhotograph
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
    details: list[tuple[LogPhotograph, FloatImage]]  # log shading on ever finer pixels

    def sharpened(self, log_shading: FloatImage, tint: FloatImage) -> Light:
        """A solution on the grid, with the detail that each finer look adds to the one before."""
        for _, fine in self.details:
            change = log_shading - resized(fine, size_of(log_shading))
            log_shading = fine + resized(blur(change, constants.DETAIL_BLUR_PX), size_of(fine))
        seen = self.details[-1][0] if self.details else self.evidence.seen
        return Light(seen, log_shading, tint)


def gather_opinions(pair: AlignedPair, photograph: Photograph) -> Opinions:
    finest = working_grid(pair, photograph, max(constants.DETAIL_ZOOMS))
    size_px = size_of(pair.visible)
    grid_px = grid_size(size_px)
    # A small photograph is the same at several zooms, and is looked at once.
    wanted = dict.fromkeys((grid_size(size_px, zoom), x) for zoom, x in constants.POOLED_LOOKS)
    looks = [_look(finest.resized(size), is_mirrored, grid_px) for size, is_mirrored in wanted]
    maps = np.stack([look_maps for _, look_maps in looks])
    mean, error, *pooled = maps.mean(axis=0)
    evidence = replace(
        looks[0][0],
        shading_gradients=gradients(mean),
        error=error,
        tint=np.stack(pooled[:2]),
        not_from_light=np.stack(pooled[2:]),
    )
    spread = np.mean([departure(shading, mean) for shading in maps[:, 0]], axis=0)
    finer = sorted({grid_size(size_px, zoom) for zoom in constants.DETAIL_ZOOMS} - {grid_px})
    return Opinions(evidence, mean, spread, [_detail(finest.resized(size)) for size in finer])


def _detail(grid: Grid) -> tuple[LogPhotograph, FloatImage]:
    evidence = weigh_evidence(grid)
    return evidence.seen.photograph(), solve_direct(evidence)


def _look(grid: Grid, is_mirrored: bool, grid_px: Size) -> tuple[Evidence, FloatImage]:
    """The evidence, and on the usual grid its shading, error, tint and chances of other heat."""
    evidence = weigh_evidence(grid.mirrored() if is_mirrored else grid)
    planes = [solve_direct(evidence), evidence.error, *evidence.tint, *evidence.not_from_light]
    maps = np.stack([resized(plane, grid_px) for plane in planes])
    return evidence, maps[..., ::-1] if is_mirrored else maps
