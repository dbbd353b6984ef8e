"""Finding the places whose temperature does not come from the light on them."""

import cv2
import numpy as np

from heatlight.decompose.filters import blur, grow, steepness
from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import FloatImage, Mask

_SKY_SLOPE = 0.03  # of log brightness, per pixel
_SMALLEST_SKY_SHARE = 0.002
_SKY_BLUENESS = 0.7  # twice as much blue as red
_LEAST_BLUE_SHARE = 0.1
_OUTLIER_SPREADS = 1.5  # beyond the scene's middle 80%, in widths of that range
_EXPLAINING_CONTRAST = 0.9  # of log brightness: a sunlit patch, or black paint


def find_exclusions(
    log_grey: FloatImage, blueness: FloatImage, thermal: FloatImage, usable: Mask
) -> tuple[Mask, FloatImage]:
    """The pixels to leave out, and how plausible each temperature is, from 0 to 1.

    `blueness` is the logarithm of blue over red.
    """
    sky = _smooth_sky(log_grey, thermal, usable) | _broken_sky(log_grey, blueness, thermal, usable)
    low, high = percentiles(thermal, [10, 90], usable & ~sky)
    excess = np.maximum(thermal - high, low - thermal) / ((high - low) or np.inf)
    plausible = 1 / (1 + np.square(np.square(np.clip(excess / _OUTLIER_SPREADS, 0, 100))))
    strays = _unexplained(log_grey, excess * (usable & ~sky))
    # The thermal image is the more blurred, so its trouble reaches a little further.
    return grow((sky | strays).astype(np.float32), 2) > 0, plausible


def _smooth_sky(log_grey: FloatImage, thermal: FloatImage, usable: Mask) -> Mask:
    """Smooth and not dark, reaching the top of the picture but not its foot, and colder than
    nearly all else. A white wall is cool too, but no cooler than the shade.
    """
    smooth = (steepness(log_grey, 1.0) < _SKY_SLOPE) & (log_grey > np.median(log_grey) - 0.5)
    _, regions, statistics, _ = cv2.connectedComponentsWithStats(
        smooth.view(np.uint8), None, None, None, 4
    )
    is_large = statistics[:, cv2.CC_STAT_AREA] > _SMALLEST_SKY_SHARE * smooth.size
    tops = [i for i in np.setdiff1d(regions[:3], regions[-3:]) if i and is_large[i]]
    sky = np.zeros_like(smooth)
    if not tops:
        return sky
    near_tops = grow(np.isin(regions, tops).astype(np.float32), 4) > 0
    ground = usable & ~near_tops
    if ground.mean() < 0.1:
        return sky
    coldest_ground = percentiles(thermal, [3], ground)[0]
    for index in tops:
        region = regions == index
        if (region & usable).any() and np.median(thermal[region & usable]) < coldest_ground:
            sky |= region
    return sky


def _broken_sky(
    log_grey: FloatImage, blueness: FloatImage, thermal: FloatImage, usable: Mask
) -> Mask:
    """Clouds and branches break the sky up in the photograph, but it is still one cold region:
    colder than the lower half of the thermal view, reaching only its top, and partly bright blue.
    """
    sky = np.zeros_like(usable)
    rows = np.flatnonzero(usable.any(axis=1))
    if not rows.size:
        return sky
    ground = usable.copy()
    ground[: rows[len(rows) // 2]] = False
    is_cold = usable & (thermal < percentiles(thermal, [5], ground)[0])
    _, regions = cv2.connectedComponents(is_cold.view(np.uint8))
    is_blue = (blueness > _SKY_BLUENESS) & (log_grey > np.median(log_grey[ground]) - 0.5)
    areas, blue_areas = (np.bincount(regions.ravel(), w) for w in (None, is_blue.ravel()))
    band = 1 + len(rows) // 20  # the thermal view may be tilted
    for index in np.setdiff1d(regions[rows[:band]], regions[rows[-band:]]):
        is_large = areas[index] > _SMALLEST_SKY_SHARE * usable.size
        if index and is_large and blue_areas[index] > _LEAST_BLUE_SHARE * areas[index]:
            sky |= regions == index
    return sky


def _unexplained(log_grey: FloatImage, excess: FloatImage) -> Mask:
    """The very hot or cold regions that look much like their surroundings in the photograph:
    people, engines, and metal that mirrors the sky. The mere tip of a warm slope is not one.
    """
    outlying = excess > _OUTLIER_SPREADS
    if not outlying.any():
        return outlying
    _, regions = cv2.connectedComponents(outlying.view(np.uint8))
    rest = (~outlying).astype(np.float32)
    surround = (blur(log_grey * rest, 8) + 1e-3 * np.median(log_grey)) / (blur(rest, 8) + 1e-3)
    areas = np.maximum(np.bincount(regions.ravel()), 1)
    contrast, mean_excess = (
        np.bincount(regions.ravel(), image.ravel()) / areas
        for image in (log_grey - surround, excess)
    )
    is_stray = (np.abs(contrast) < _EXPLAINING_CONTRAST) & (mean_excess > 1.5 * _OUTLIER_SPREADS)
    return outlying & is_stray[regions]
