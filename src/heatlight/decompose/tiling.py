"""Cutting a large scene into overlapping tiles, each about as large as one thermal frame.

The model sees whatever it is given on one small grid, so the thermal detail sets a tile's size.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import usable_thermal
from heatlight.imaging.agreement import thermal_level
from heatlight.model.arrays import (
    Box,
    FloatImage,
    Mask,
    Pixels,
    Size,
    scaled_size,
    size_of,
    window_of,
)
from heatlight.model.decomposition import Verdict
from heatlight.model.hints import Hints
from heatlight.model.pair import AlignedPair

TILE_THERMAL_PX = 572  # a square with the area of a 640x512 frame
_SAMPLED_ROWS = 64
_ONE_SCENE_THERMAL_PIXELS = 1.05 * 1280 * 1024  # the largest single frames
_BLOCK_PX = 2048
_LAGS_PX = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64])
# The blur of real frames is 1.4 to 5 of their own pixels. With these limits, the sharpest at 12
# megapixels is still one scene, and the softest does not count as enlarged.
_BLUR_THERMAL_PX, _LEAST_ENLARGEMENT = 2.3, 2.5
_MOST_WEAK_SHARE, _MOST_UNUSABLE_SHARE = 0.2, 0.75


@dataclass(frozen=True, slots=True)
class Tiling:
    size_px: Size
    side_px: int  # of a tile

    @classmethod
    def of(cls, pair: AlignedPair) -> "Tiling":
        """A photograph that is merely wider than the thermal view stays one scene."""
        usable, rows = usable_thermal(pair), np.s_[:: 1 + len(pair.thermal) // _SAMPLED_ROWS]
        sample = np.where(usable[rows], pair.thermal[rows], np.nan)
        return cls.choose(size_of(usable), int(usable.sum()), pair.thermal_pixel_px, sample)

    @classmethod
    def choose(
        cls, size_px: Size, pixels: int, thermal_pixel_px: float, rows: Pixels, step_px: float = 1
    ) -> "Tiling":
        """For a picture of which so many `pixels` have a thermal reading.

        An image that was enlarged resolves less than `thermal_pixel_px` says, so that is measured
        too, in some of its `rows`, whose values are `step_px` apart.
        """
        one_scene = cls(size_px, max(size_px))
        least_px = math.sqrt(pixels / _ONE_SCENE_THERMAL_PIXELS)  # a thermal pixel in one scene
        if thermal_pixel_px >= least_px:
            return one_scene
        resolved_px = step_px * max(_blur_px(rows) / _BLUR_THERMAL_PX, _repeats(rows))
        is_enlarged = resolved_px > _LEAST_ENLARGEMENT * thermal_pixel_px
        pixel_px = resolved_px if is_enlarged else thermal_pixel_px
        # A frame that came at the photograph's size may have been enlarged by any amount.
        if (resolved_px if thermal_pixel_px < 1.1 else pixel_px) >= least_px:
            return one_scene
        return cls(size_px, round(TILE_THERMAL_PX * max(1, pixel_px)))

    @property
    def is_one_scene(self) -> bool:
        return self.side_px >= max(self.size_px)

    def tiles(self) -> dict[Box, Box]:
        """Each tile, with the part of the picture that is nearest to it. They overlap by half."""

        def spans(length_px: int) -> list[tuple[int, int, int, int]]:
            side = min(self.side_px, length_px)
            count = math.ceil(2 * (length_px - side) / side) + 1
            starts = np.linspace(0, length_px - side, count).round().astype(int)
            ends = [0, *((starts[1:] + starts[:-1] + side) // 2).tolist(), length_px]
            return [(int(x), side, ends[n], ends[n + 1] - ends[n]) for n, x in enumerate(starts)]

        return {
            (x[0], y[0], x[1], y[1]): (x[2], y[2], x[3], y[3])
            for y, x in product(*map(spans, self.size_px[::-1]))
        }

    def blocks(self) -> list[Box]:
        """The pieces in which the result is brought to full size. They do not overlap."""
        width, height = self.size_px
        return [
            (x, y, min(_BLOCK_PX, width - x), min(_BLOCK_PX, height - y))
            for y, x in product(range(0, height, _BLOCK_PX), range(0, width, _BLOCK_PX))
        ]

    def verdict(self, verdicts: Mapping[Box, Verdict]) -> Verdict:
        """The whole scene's, from its tiles'. Those at the rim of the shared view do not count."""
        if self.is_one_scene:
            return next(iter(verdicts.values()))
        covers = {tile: verdict.measures.get("usable", 0.0) for tile, verdict in verdicts.items()}
        least_cover, nearest = max(covers.values()) / 2, self.tiles()
        judged = {nearest[tile]: verdicts[tile] for tile in covers if covers[tile] >= least_cover}
        areas, shares, reasons = {}, {}, []
        for level, most in (("unusable", 0.0), ("weak", _MOST_WEAK_SHARE)):
            areas[level] = [box for box, verdict in judged.items() if verdict.level == level]
            shares[level] = round(len(areas[level]) / len(judged), 3)
            if shares[level] > most:
                usual = Counter(judged[box].reasons[0] for box in areas[level]).most_common(1)
                reasons.append(
                    f"Of the scene's {len(judged)} tiles, {len(areas[level])} are {level}, "
                    f"most often for this reason. {usual[0][0]}"
                )
        is_unusable = shares["unusable"] > _MOST_UNUSABLE_SHARE
        return Verdict(
            level="unusable" if is_unusable else "weak" if reasons else "good",
            reasons=tuple(reasons),
            measures={"tiles": len(judged), "tile_px": self.side_px, **shares},
            areas=areas,
        )


def _blur_px(rows: Pixels) -> float:
    """The longest lag at which the image is smooth: its curvature still grows faster than the lag.

    Noise and rounding make an enlarged image rough at the shortest lags, so the last one counts.
    """
    known = np.isfinite(rows)
    rows = np.where(known, thermal_level(rows, known), np.nan)
    curvatures = [
        rows[:, 2 * lag :] - 2 * rows[:, lag:-lag] + rows[:, : -2 * lag] for lag in _LAGS_PX
    ]
    powers = [np.nansum(np.square(x, dtype=float)) / (1 + np.isfinite(x).sum()) for x in curvatures]
    log_lags = np.log(_LAGS_PX)
    slopes = np.diff(np.log(np.maximum(powers, 1e-300))) / np.diff(log_lags) / 2
    last = max(np.flatnonzero(slopes > 1), default=0)
    middles = (log_lags[1:] + log_lags[:-1])[last : last + 2] / 2
    return math.exp(np.interp(-1, -slopes[last : last + 2], middles))


def _repeats(rows: Pixels) -> float:
    """How many times each column is there, as after enlarging by nearest neighbours."""
    changes = np.diff(rows)
    known, changed = (
        np.count_nonzero(x.any(axis=0)) for x in (np.isfinite(changes), abs(changes) > 0)
    )
    return int(known) / max(int(changed), 1)


def cropped(pair: AlignedPair, box: Box) -> AlignedPair:
    """Part of a pair. It keeps the hints that have both their points in it."""
    images = {name: getattr(pair, name) for name in AlignedPair.__dataclass_fields__}
    parts = {name: x[window_of(box)] for name, x in images.items() if isinstance(x, np.ndarray)}
    hints = pair.hints
    if hints:
        moved = (rows - np.tile(box[:2], 2) for rows in (hints.light, hints.paint))
        hints = Hints(*(x[((x >= 0) & (x < np.tile(box[2:], 2))).all(axis=1)] for x in moved))
    return replace(pair, **parts, hints=hints or None)  # type: ignore[arg-type]


def shrunk_pair(pair: AlignedPair, longest_side_px: int) -> AlignedPair:
    scale = min(1, longest_side_px / max(pair.thermal.shape))
    return resized_pair(pair, scaled_size(size_of(pair.thermal), scale))


def resized_pair(pair: AlignedPair, size_px: Size) -> AlignedPair:
    """What a solver needs of the pair, at another size."""
    if size_px == (full_px := size_of(pair.visible)):
        return pair

    def covering(mask: Mask | None, least: float) -> Mask | None:
        return None if mask is None else resized(mask.astype("f4"), size_px) > least

    return AlignedPair(
        visible=resized(pair.visible, size_px),
        thermal=resized(pair.thermal, size_px),
        seen=covering(pair.seen, 0.99),
        clipped=covering(pair.clipped, 0.25),
        ignored=covering(pair.ignored, 0.25),
        thermal_pixel_px=pair.thermal_pixel_px * size_px[0] / full_px[0],
        hints=pair.hints.scaled(full_px, size_px) if pair.hints else None,
        tone_curved=pair.tone_curved,
    )


def zero_unusable(confidence: FloatImage, verdict: Verdict, corner_px: Size = (0, 0)) -> None:
    """Zero the confidence in the verdict's unusable areas. It may be a crop at `corner_px`."""
    for box in verdict.areas.get("unusable", ()):
        start = np.subtract(box[:2], corner_px)
        (left, top), (right, bottom) = np.maximum([start, start + box[2:]], 0)
        confidence[top:bottom, left:right] = 0
