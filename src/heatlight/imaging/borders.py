"""Which part of a picture is scene: not a frame, a side bar, a margin or a warp's black corners.

A sky, a wall or a backdrop can be nearly as flat. But a border has no noise or gradient, and its
inner edge is straight. That edge is sharper than a lens gives, or another border is equally wide.
Levels are (H, W, channels), from 0 to 1 as a screen shows them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from heatlight.imaging.captions import drawn_on_photograph, drawn_on_thermal
from heatlight.imaging.colour import largest_channel, linear_to_srgb, percentiles
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, Pixels, Size, size_of

_SIDE_PX = 1600
_LEAST_SIDE_PX = 32
_NO_DATA_LEVEL = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class SceneArea:
    box_px: tuple[int, int, int, int]  # left, top, right and bottom, inside any margins
    mask: Mask | None  # (H, W), true on the scene; None: everywhere
    drawn: Mask | None = None  # outside `mask` only because a caption or a logo covers it


def photograph_area(visible: FloatImage, *, overlays: bool = True) -> SceneArea:
    """The scene in linear (H, W, 3) RGB. Without `overlays`, only margins are looked for."""
    if not (overlays or _may_have_border(_shown(_sample(visible)))):
        return SceneArea((0, 0, *size_of(visible)), None)
    levels = _shown(shrink_to_fit(visible, _SIDE_PX))
    drawn_in = (lambda part: drawn_on_photograph(levels[part])) if overlays else None
    return _area(visible, levels, drawn_in)


def thermal_area(thermal: Pixels, *, overlays: bool = True) -> SceneArea:
    """The scene in an (H, W) thermal image, in which NaN is no reading."""
    small = shrink_to_fit(thermal.astype(np.float32), _SIDE_PX)
    levels = np.nan_to_num(_stretched(small), nan=_NO_DATA_LEVEL)[..., None]
    drawn_in = (lambda part: drawn_on_thermal(_stretched(small[part]))) if overlays else None
    return _area(thermal, levels, drawn_in)


def _area(
    image: Pixels, levels: FloatImage, drawn_in: Callable[[tuple[slice, slice]], Mask] | None
) -> SceneArea:
    (width, height), is_scene = size_of(image), np.zeros(levels.shape[:2], bool)
    if min(is_scene.shape) < _LEAST_SIDE_PX:
        return SceneArea((0, 0, width, height), None)
    rows, columns = window = inside_margins(levels)
    is_scene[window] = ~_black_padding(levels[window])
    is_drawn = np.zeros_like(is_scene)
    if drawn_in:
        is_drawn[window] = drawn_in(window) & is_scene[window]
    edges = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
    left, top, right, bottom = np.round(edges * size_of(image) / size_of(levels)).astype(int).flat
    box_px = int(left), int(top), int(right), int(bottom)

    def enlarged(mask: Mask) -> Mask:
        """Dilate by a pixel, since resizing and compression blend an edge into its neighbours."""
        grown = cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))
        return cv2.resize(grown, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0

    left_out = ~is_scene | is_drawn
    mask = ~enlarged(left_out) if left_out.any() else None
    return SceneArea(box_px, mask, enlarged(is_drawn) if is_drawn.any() else None)


def _sample(image: FloatImage) -> FloatImage:
    """A few rows and columns, the outermost among them."""
    rows, columns = (np.linspace(0, side - 1, 64).astype(int) for side in image.shape[:2])
    return image[np.ix_(rows, columns)]


def _shown(linear: FloatImage) -> FloatImage:
    linear = np.nan_to_num(linear, posinf=0, neginf=0)
    white = min(float(linear.max()), 16 * percentiles(linear, [99])[0]) or 1.0
    return linear_to_srgb(linear / np.float32(white))


def _stretched(thermal: FloatImage) -> FloatImage:
    """From 0 to 1, with outliers such as dead pixels and flames clipped."""
    known = thermal[np.isfinite(thermal)]
    if not known.size:
        return np.full(thermal.shape, np.nan, np.float32)
    low, high = percentiles(thermal, [1, 99])
    reach = 4 * (high - low)
    low, high = max(float(known.min()), low - reach), min(float(known.max()), high + reach)
    return np.clip((thermal - low) / ((high - low) or 1.0), 0, 1)


class _Tolerance(NamedTuple):
    flat: float  # how much a border's own pixels may vary
    ringing: float  # how far compression moves them near the picture
    sudden: float  # the least step to the picture
    straight_share: float  # of the edge, that must show that step
    most_px: float = np.inf


_USUAL = _Tolerance(2.5 / 255, 10 / 255, 12 / 255, 0.6)
_LOSSLESS = _Tolerance(0.2 / 255, 0.4 / 255, 0.4 / 255, 0.9)  # a scene nearly the border's colour
_COMPRESSED = _Tolerance(8 / 255, 24 / 255, 32 / 255, 0.8, 20)  # a JPEG's border of one block
_LEAST_PICTURE_SHARE = 0.2
_SAME = 0.5 / 255
_RINGING_PX = 18  # a JPEG's block of colour, and a little more
_MOST_NESTED = 3  # such as a black frame on a white page


def _may_have_border(levels: FloatImage) -> bool:
    """A quick test, from the outermost pixels alone."""
    return bool(_flat_sides(levels, _COMPRESSED)) or _has_black_foot(levels)


def inside_margins(levels: FloatImage) -> tuple[slice, slice]:
    """The rows and columns of the picture proper. What stands in a margin goes with it."""
    height, width = levels.shape[:2]
    top, bottom, left, right = 0, height, 0, width
    for _ in range(_MOST_NESTED):
        part = levels[top:bottom, left:right]
        boxes = (
            _picture_on(part, colour, tolerance)
            for tolerance in (_USUAL, _LOSSLESS, _COMPRESSED)
            for colour in _flat_sides(part, tolerance)
        )
        box = next(filter(None, boxes), (0, 0, 0, 0))
        area_px = (box[1] - box[0]) * (box[3] - box[2])
        if area_px < _LEAST_PICTURE_SHARE * height * width:
            break
        top, bottom, left, right = top + box[0], top + box[1], left + box[2], left + box[3]
    return slice(top, bottom), slice(left, right)


def _black_padding(levels: FloatImage) -> Mask:
    """The black corners round a picture that was turned or rectified."""
    brightest = largest_channel(levels)
    padding = np.zeros(brightest.shape, bool)
    if not _has_black_foot(levels):
        return padding
    lit = _opened(brightest > _USUAL.flat)
    if lit.mean() < 2 * _LEAST_PICTURE_SHARE:
        return padding
    outline = cv2.convexHull(cv2.findNonZero(lit))
    sides_px = _inner_sides_px(outline, size_of(lit))
    # A picture has four straight sides. One alone is a black wall; a curve, an object's outline.
    if len(sides_px) == 1 or sides_px[-4:].sum() < 0.85 * sides_px.sum():
        return padding
    hull = cv2.fillConvexPoly(np.zeros(lit.shape, np.uint8), outline, (1,))
    depth_px = cv2.distanceTransform(hull, cv2.DIST_C, 3)
    count, corners = cv2.connectedComponents(1 - hull)
    for corner in (corners == label for label in range(1, min(count, 9))):
        if corner.mean() < 0.002:
            continue
        rim = (cv2.dilate(corner.view(np.uint8), np.ones((9, 9), np.uint8)) > 0) & (depth_px == 4)
        if rim.any() and np.mean(brightest[rim] > _USUAL.sudden) > 0.75:
            # The hull passes outside a ragged edge, by a pixel or two.
            padding |= cv2.dilate(corner.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    # A cold sky over a straight roof looks the same, but does not reach the bottom row.
    return padding & padding[-1].any()


def _inner_sides_px(outline: Pixels, size_px: Size) -> Pixels:
    """The lengths of an outline's straight sides, shortest first, less those on the file's edge."""
    starts = cv2.approxPolyDP(outline, 0.012 * max(size_px), closed=True)[:, 0]
    ends = np.roll(starts, 1, axis=0)
    middles = (starts + ends) / 2
    is_inside = np.minimum(middles, size_px - middles).min(axis=1) > 0.012 * max(size_px)
    return np.sort(np.hypot(*(starts - ends)[is_inside].T))


def _has_black_foot(levels: FloatImage) -> bool:
    return bool((levels[-1, [0, -1]].max(axis=1) <= _USUAL.flat / 2).any())


def _flat_sides(levels: FloatImage, tolerance: _Tolerance) -> list[FloatImage]:
    """The colours of the outermost lines that have one colour."""
    colours: list[FloatImage] = []
    for line in (levels[0], levels[-1], levels[:, 0], levels[:, -1]):
        colour = np.median(line, axis=0)
        is_new = all(np.abs(colour - other).max() > tolerance.flat for other in colours)
        if is_new and np.mean(np.abs(line - colour).max(axis=1) <= tolerance.flat) > 0.8:
            colours.append(colour)
    return colours


def _picture_on(
    levels: FloatImage, colour: FloatImage, tolerance: _Tolerance
) -> tuple[int, int, int, int] | None:
    """Top, bottom, left and right of the largest picture on a ground of this colour."""
    away = largest_channel(np.abs(levels - colour))
    marked = _opened(away > tolerance.ringing)
    left, right = _heaviest_run(marked.mean(axis=0))
    top, bottom = _heaviest_run(marked[:, left:right].mean(axis=1))
    left, right = _heaviest_run(marked[top:bottom].mean(axis=0))
    if min(right - left, bottom - top) < 24 or _is_flat(levels[top:bottom, left:right]):
        return None
    height, width = away.shape
    across, down = away[top:bottom].T, away[:, left:right]
    inwards = down, down[::-1], across, across[::-1]  # from the top, bottom, left and right
    sides = list(zip(inwards, (top, height - bottom, left, width - right), strict=True))
    found = [_margin_depth(lines, depth, tolerance) for lines, depth in sides]
    if not all(found):
        # Resizing blends one line of a margin's edge. Allow none at the top, where it may be sky.
        found = [
            depth
            if sum(abs(depth - each) <= 2 for each in found) > 1
            or _mixed_lines(lines, depth) <= (side > 0)
            else 0
            for side, (depth, (lines, _)) in enumerate(zip(found, sides, strict=True))
        ]
    if not any(found):
        return None
    # Where the scene has the border's own colour, as a white sky has, one side cannot be seen.
    # It is taken to match the opposite side or, in a frame, any side, within the flat lines.
    all_round = max(found) if any(found[:2]) and any(found[2:]) else 0
    depths = [found[side] or min(sides[side][1], found[side ^ 1] or all_round) for side in range(4)]
    return depths[0], height - depths[1], depths[2], width - depths[3]


def _margin_depth(lines: FloatImage, depth: int, tolerance: _Tolerance) -> int:
    """How many lines are margin, if it ends straight and suddenly near `depth`; or else 0.

    `lines` hold each pixel's distance from the margin's colour, from the outside in.
    """
    if not 0 < depth <= tolerance.most_px:
        return 0
    typical = np.median(lines[: depth + 8], axis=1)
    # Ringing, or a figure's ticks, can stand a few lines outside the picture.
    start = max(depth - 2, 1)
    end = start + int(np.argmax(typical[start:] > max(typical[start:].max() / 2, tolerance.sudden)))
    is_flat = np.median(typical[:end]) <= tolerance.flat / 2
    is_flat &= typical[max(end - 3, 0)] <= 2 * tolerance.flat
    is_drawn = end <= _RINGING_PX or np.mean(lines[: 1 + (end - _RINGING_PX) // 2] <= _SAME) > 0.7
    step = lines[end : end + 2].max(axis=0)
    is_sudden = np.mean(step > tolerance.sudden) > tolerance.straight_share
    is_level = end < 2 or np.mean(lines[end - 2] > np.maximum(step / 2, tolerance.ringing)) < 0.1
    return end if is_flat and is_drawn and is_sudden and is_level else 0


def _mixed_lines(lines: FloatImage, depth: int) -> int:
    """How many lines are part margin and part picture."""
    typical = np.median(lines[max(depth - 3, 0) : depth + 3], axis=1)
    whole = typical[-2:].max()
    is_mixed = (typical > max(0.08 * whole, _USUAL.flat)) & (typical < 0.8 * whole)
    return int(is_mixed[:-2].sum())


def _heaviest_run(shares: Pixels) -> tuple[int, int]:
    """The start and end of the unbroken run of lines that holds the most."""
    edges = np.flatnonzero(np.diff(shares > 0.02, prepend=False, append=False)).reshape(-1, 2)
    runs = [(int(start), int(end)) for start, end in edges]
    return max(runs, key=lambda run: shares[run[0] : run[1]].sum(), default=(0, len(shares)))


def _is_flat(levels: FloatImage) -> bool:
    """A few flat patches on a flat ground are a drawing or a test chart, not a framed picture."""
    return bool(np.mean(np.diff(levels[::4, ::4], axis=1) == 0) > 0.9)


def _opened(mask: Mask) -> Pixels:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
