"""The colour camera's two references: a dark frame and a grey card."""

from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, Literal

import cv2
import numpy as np

from heatlight.errors import ShotError
from heatlight.imaging.develop import develop_visible, to_levels
from heatlight.model.arrays import FloatImage, Pixels
from heatlight.model.shot import Take
from heatlight.rigs.metering import Metered, sample_levels
from heatlight.rigs.pairing import average
from heatlight.rigs.visible_stream import VisibleStream, black_level_conditions

Reference = Literal["dark-frame", "grey-card"]
Gains = tuple[float, float, float]

_FRAMES = 5
_LEAK_EXPOSURE_S = 0.05
_HIGHEST_BLACK = 0.15  # these are shares of the white level
_MOST_LEAK = 0.002
_MOST_UNEVEN_BLACK = 0.01
_MOST_UNEVEN_CARD = 1.3
_LARGEST_GAIN = 5.0


def measure(visible: VisibleStream, reference: Reference) -> dict[str, Any]:
    """The keys that a rig file keeps the result in."""
    visible.wait_until_live()
    now = datetime.now().astimezone()
    if reference == "grey-card":
        return {"white_balance": white_balance(visible), "white_balance_at": now}
    level_dn, conditions = black_level_dn(visible), black_level_conditions(visible.info)
    return {"black_level_dn": level_dn, "black_level_for": conditions, "black_level_at": now}


def black_level_dn(visible: VisibleStream) -> float:
    """With the lens capped. Any light shows as a pattern, or as a rise with the exposure."""
    camera = visible.info
    if not (camera.linear and camera.white_level_dn):
        raise ShotError(
            "The visible camera's pictures are not raw counts, so it has no black level to "
            "measure. Shoot without a dark frame.",
            code="not_linear",
        )
    shortest_s, longest_s = visible.exposure_range_s or (0.0, 0.0)
    exposures_s = (shortest_s, max(min(longest_s, _LEAK_EXPOSURE_S), shortest_s))
    takes = [average(islice(visible.frames_at(each), _FRAMES)) for each in exposures_s]
    short, long = (_blocks(take.pixels_dn) / camera.white_level_dn for take in takes)
    if (
        long.mean() > _HIGHEST_BLACK
        or long.mean() - short.mean() > _MOST_LEAK
        or np.ptp(long) > _MOST_UNEVEN_BLACK
    ):
        raise ShotError(
            "The dark frame is not dark: light is reaching the visible camera. "
            "Cap its lens, and try again.",
            code="not_dark",
        )
    return round(float(takes[0].pixels_dn.mean(dtype=np.float64)), 3)


def white_balance(visible: VisibleStream) -> Gains:
    """Gains that make the middle fifth of the view grey, with green at 1."""
    visible.find_white_level()
    camera = replace(visible.info, white_balance=(1.0, 1.0, 1.0))

    def expose(exposure_s: float) -> Metered:
        levels = sample_levels(_middle(next(visible.frames_at(exposure_s)).pixels_dn), camera)
        return levels, visible.exposure_s or exposure_s

    visible.meter(expose=expose)
    middle_dn = _middle(average(islice(visible.frames_at(None), _FRAMES)).pixels_dn)
    card, clipped = develop_visible([Take(middle_dn)], camera)
    blocks = _blocks(card).reshape(-1, 3)
    low, colour, high = np.percentile(blocks, [5, 50, 95], axis=0)
    if clipped.mean() > 0.01:
        fault = "is clipped"
    elif to_levels(middle_dn, camera).mean() < 0.02:
        fault = "is too dark"
    elif np.any(high > _MOST_UNEVEN_CARD * low):
        fault = "is not one even colour"
    elif colour.max() >= _LARGEST_GAIN * colour.min():
        fault = "is too strongly coloured to be grey"
    else:
        return round(float(colour[1] / colour[0]), 4), 1.0, round(float(colour[1] / colour[2]), 4)
    raise ShotError(
        f"The middle of the visible image {fault}. Fill it with an evenly lit grey card, "
        "and try again.",
        code="bad_grey_card",
        fault=fault,
    )


def _blocks(pixels: Pixels) -> FloatImage:
    return cv2.resize(pixels.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)


def _middle(pixels: Pixels) -> Pixels:
    """Cut at even offsets, which keeps the Bayer pattern."""
    height, width = pixels.shape[:2]
    top, left = height // 5 * 2, width // 5 * 2
    return pixels[top : height - top, left : width - left]
