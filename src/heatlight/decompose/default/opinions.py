"""Several looks at one pair, for the default method: mirrored, and at other sizes.

Each is given an earlier answer to mend. The network errs differently each time, so their mean is
better than one, and their spread says where to doubt it. The largest looks find the shadows that
are too thin for the grid.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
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


class _Look(NamedTuple):
    evidence: Evidence  # as it was seen, so perhaps mirrored
    maps: list[FloatImage]  # the right way round: log shading, error, tint, and other heat

    def detail(self) -> tuple[LogPhotograph, FloatImage]:
        return self.evidence.seen.photograph(), self.maps[0]


def gather_opinions(pair: AlignedPair, photograph: Photograph) -> Opinions:
    finest = working_grid(pair, photograph, constants.FINEST_ZOOM)
    opinions = _pooled(finest, size_of(pair.visible))
    largest = opinions.details[-1][1] if opinions.details else opinions.log_shading
    if size_of(largest) != size_of(finest.thermal):
        opinions.details.append(_look(finest, opinions.log_shading, is_mirrored=False).detail())
    return opinions


def _pooled(finest: Grid, size_px: Size) -> Opinions:
    grid_px = grid_size(size_px)
    first = finest.resized(grid_size(size_px, constants.FIRST_ZOOM))
    look, looks = _look(first, None, is_mirrored=True), []
    for zoom, is_mirrored in constants.POOLED_LOOKS:
        grid = finest.resized(grid_size(size_px, zoom))
        looks.append(look := _look(grid, look.maps[0], is_mirrored=is_mirrored))
    maps = np.array([[resized(plane, grid_px) for plane in x.maps] for x in looks])
    mean, error, *others = maps.mean(axis=0)
    evidence = replace(
        looks[0].evidence,
        shading_gradients=gradients(mean),
        error=error,
        tint=np.stack(others[:2]),
        not_from_light=np.stack(others[2:]),
    )
    spread = np.mean([departure(shading, mean) for shading in maps[:, 0]], axis=0)
    is_finer = size_of(look.maps[0]) != grid_px
    return Opinions(evidence, mean, spread, [look.detail()] if is_finer else [])


def _look(grid: Grid, earlier_shading: FloatImage | None, *, is_mirrored: bool) -> _Look:
    def turned(image: FloatImage) -> FloatImage:
        return cv2.flip(image, 1) if is_mirrored else image

    if earlier_shading is not None:
        earlier_shading = turned(resized(earlier_shading, size_of(grid.thermal)))
    evidence = weigh_evidence(grid.mirrored() if is_mirrored else grid, earlier_shading)
    maps = [solve_direct(evidence), evidence.error, *evidence.tint, *evidence.not_from_light]
    return _Look(evidence, list(map(turned, maps)))
