"""Holding the network's sky and own heat to what the temperatures allow.

It judges much by looks, and a smooth pale wall looks like haze. Its maps are also coarse.
"""

import cv2
import numpy as np

from heatlight.decompose.default import constants
from heatlight.decompose.default.features import Features
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.filters import grow
from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, Mask


def stray_heat(grid: Grid) -> Mask:
    """Things far outside the scene's temperatures that look like the rest of it: engines, and metal
    that mirrors the sky. Left in, they would squeeze all other heat into a sliver of its range.
    """
    level, sample = grey(grid.visible), np.s_[::3, ::3]
    cold, hot = percentiles(grid.thermal[sample], [10, 90], grid.has_heat[sample])
    excess = np.maximum(grid.thermal - hot, cold - grid.thermal) * grid.has_heat
    is_far = (excess > constants.STRAY_SPREADS * (hot - cold)) & (hot > cold)
    if not is_far.any():
        return is_far
    usual, ratio = np.median(level[sample]), np.exp(constants.EXPLAINING_CONTRAST)
    looks_usual = (level < usual * ratio) & (level > usual / ratio)
    return (
        grow(
            (_region_means(is_far, looks_usual) > constants.STRAY_USUAL_SHARE).astype(np.float32), 2
        )
        > 0
    )


def plausible(not_from_light: FloatImage, seen: Features, has_heat: Mask) -> FloatImage:
    """The (2, H, W) chances of sky and of own heat, corrected region by region."""
    heat, rest = (
        seen.thermal,
        has_heat[::3, ::3] & (grow(not_from_light.max(axis=0)[::3, ::3], 3) < constants.POSSIBLE),
    )
    if not rest.any():
        return not_from_light
    cold, hot = percentiles(heat[::3, ::3], [10, 90], rest)
    (usual,) = percentiles(seen.log_grey[::3, ::3], [50], rest)
    sky, own_heat = not_from_light
    # Where the thermal camera did not see it, looks are all there is.
    is_skylike = ((heat <= cold) | ~has_heat) & (seen.log_grey > usual - constants.DARKEST_SKY)
    sky = sky * (
        _region_means(sky > constants.POSSIBLE, is_skylike) > constants.LEAST_SKYLIKE_SHARE
    )
    is_sure = has_heat & (np.maximum(sky, own_heat) > 0.5)
    for excess in (heat - hot, cold - heat):
        seeds = is_sure & (excess > constants.OUTLYING_SPREADS * (hot - cold))
        own_heat = np.maximum(own_heat, _whole_things(seeds, excess))
    return np.stack([sky, own_heat])


def _whole_things(seeds: Mask, excess: FloatImage) -> Mask:
    """A thing far outside the scene's temperatures ends where half of that excess is left."""
    if not seeds.any():
        return seeds
    is_beyond = excess > np.percentile(excess[seeds], 10) / 2
    return _region_means(is_beyond, seeds) > constants.LEAST_FOUND_SHARE


def _region_means(mask: Mask, values: FloatImage | Mask) -> FloatImage:
    """At each pixel of the mask, the mean over its connected region. Elsewhere 0."""
    _, regions = cv2.connectedComponents(mask.view(np.uint8))
    chosen = regions[mask]
    means = np.bincount(chosen, values[mask], 1) / np.maximum(np.bincount(chosen, None, 1), 1)
    return means.astype(np.float32)[regions]
