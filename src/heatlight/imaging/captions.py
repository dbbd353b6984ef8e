"""What a camera or a program drew on a picture: captions, logos and colour bars.

Levels run from 0 to 1 as a screen shows them.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from heatlight.imaging.colour import largest_channel
from heatlight.model.arrays import FloatImage, Mask, Pixels

Box = tuple[int, int, int, int]  # left, top, right, bottom

_LEAST_LETTER_PX = 5
_MOST_LETTER_SHARE = 0.15  # of the picture's shorter side
_MOST_MARKS = 2000
_RIM_SHARE = 0.2  # how far in from its edges a picture is stamped
_RAMP_FIT = 0.96


def drawn_on_thermal(levels: FloatImage) -> Mask:
    """`levels` are (H, W), with NaN where a colour was not in the picture's palette."""
    known = np.nan_to_num(levels, nan=1.0)
    boxes = [*_captions(known, 0.8), *_captions(1 - known, 0.96)]
    boxes += [*_logos(known), *_logos(1 - known)]
    plain = cv2.medianBlur(known, 3)
    boxes += _colour_bars(plain)
    for top, left, bottom, right in _colour_bars(plain.T.copy()):  # those that lie flat
        boxes.append((left, top, right, bottom))
    # A camera that writes in mid-picture also writes at the rim. Text alone there is a real sign.
    height, width = levels.shape
    is_stamped = any(
        _at_rim(top, bottom, height) or _at_rim(left, right, width)
        for left, top, right, bottom in boxes
    )
    return _mask_of(boxes if is_stamped else [], levels.shape)


def drawn_on_photograph(levels: FloatImage) -> Mask:
    """`levels` are (H, W, 3). Scenes have writing too, so only pure ink at the rim counts."""
    brightest = largest_channel(levels)
    boxes = [*_captions(brightest, 0.94), *_captions(1 - brightest, 0.98)]
    at_rim = [box for box in boxes if _at_rim(box[1], box[3], len(brightest))]
    return _mask_of(at_rim, brightest.shape)


def _at_rim(start_px: int, end_px: int, side_px: int) -> bool:
    return end_px < _RIM_SHARE * side_px or start_px > (1 - _RIM_SHARE) * side_px


def _captions(levels: FloatImage, least_ink: float) -> Iterator[Box]:
    """Rows of thin, bright, hollow marks that stand on one line, with room for their backing."""
    most_px = max(12, round(_MOST_LETTER_SHARE * min(levels.shape)))
    reach = np.ones((most_px // 3 | 1,) * 2, np.uint8)
    rise = cv2.morphologyEx(levels, cv2.MORPH_TOPHAT, reach)
    # Threshold each stroke at half its contrast. Its peak must be as bright as ink.
    peak = cv2.dilate(levels, np.ones((5, 5), np.uint8))
    strokes = (peak >= least_ink) & (rise > 0.12) & (peak - levels < rise)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(strokes.view(np.uint8))
    left, top, width, height, _ = stats.T
    is_letter = (height >= _LEAST_LETTER_PX) & (height <= most_px) & (width <= 5 * height)
    letters = [index for index in np.argsort(left) if index and is_letter[index]][:_MOST_MARKS]
    bottom, right = top + height, left + width
    free = np.zeros(count, bool)
    free[letters] = True
    for first in letters:
        if not free[first]:
            continue
        size_px = height[first]
        on_line = free & (np.abs(bottom - bottom[first]) <= 1 + size_px // 16)
        on_line &= (height > 0.6 * size_px) & (height < 1.6 * size_px) & (left >= left[first])
        row = [first]
        for index in sorted(np.flatnonzero(on_line), key=lambda index: left[index]):
            if index != first and -2 <= left[index] - right[row[-1]] <= 1.2 * size_px:
                row.append(index)
        box = left[first], top[row].min(), right[row[-1]], bottom[row].max()
        pad = round(0.3 * (box[3] - box[1])) + 1
        part = np.s_[max(box[1] - pad, 0) : box[3] + pad, max(box[0] - pad, 0) : box[2] + pad]
        if len(row) > 1 and _is_writing(levels[part], labels[part], row, box):
            free[row] = False
            yield box[0] - 3 * pad, box[1] - pad - 1, box[2] + 3 * pad, box[3] + pad + 1
            yield from _plate(levels, box)


def _plate(levels: FloatImage, box: Box) -> Iterator[Box]:
    """The flat rectangle that a caption is written on, if there is one."""
    reach_px = 4 * (box[3] - box[1])
    left, top = max(box[0] - reach_px, 0), max(box[1] - reach_px, 0)
    part = levels[top : box[3] + reach_px, left : box[2] + reach_px]
    under = np.s_[box[1] - top : box[3] - top + 2, box[0] - left : box[2] - left]
    is_ground = np.abs(part - np.percentile(part[under], 25, method="lower")) < 0.04
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_ground.view(np.uint8), connectivity=4)
    commonest = 1 + np.bincount(labels[under].ravel(), minlength=2)[1:].argmax()
    x, y, width, height, area = stats[commonest]
    if height < reach_px and area > 0.6 * width * height:
        yield left + x - 1, top + y - 1, left + x + width + 1, top + y + height + 1


def _is_writing(levels: FloatImage, labels: Pixels, row: list[int], box: Box) -> bool:
    """Windows and twigs also stand in rows, but they are solid, soft, sprawling or crowded."""
    width, height = box[2] - box[0], box[3] - box[1]
    ink = np.isin(labels, row)
    if width < 1.5 * height or not 0.15 * width * height < ink.sum() < 0.8 * width * height:
        return False
    away_px = cv2.distanceTransform((labels == 0).view(np.uint8), cv2.DIST_C, 3)
    if not (away_px == 2).any() or np.count_nonzero(labels) > 1.5 * ink.sum():
        return False
    level, beside, behind = (np.median(levels[at]) for at in (ink, away_px == 1, away_px == 2))
    if level - behind < 0.2 or level - beside < 0.7 * (level - behind):
        return False
    letters = sum(_is_letter((labels == index).view(np.uint8)) for index in row)
    is_pure = level > 0.97 and level - behind > 0.45
    return bool(letters >= (2 if is_pure else 3) or (is_pure and level - behind > 0.65))


def _is_letter(mark: Pixels) -> bool:
    points = cv2.findNonZero(mark)
    _, _, width, height = cv2.boundingRect(points)
    hull = cv2.fillConvexPoly(np.zeros_like(mark), cv2.convexHull(points), (1,))
    return bool(0.35 * height < width < 1.25 * height and mark.sum() < 0.85 * hull.sum())


def _logos(levels: FloatImage) -> Iterator[Box]:
    """Shapes of pure ink in a corner, with edges sharper than a thermal lens can give."""
    height, width = levels.shape
    _, labels, stats, _ = cv2.connectedComponentsWithStats((levels > 0.96).view(np.uint8))
    for index in np.flatnonzero(stats[1:, 4] > max(30, 2e-4 * levels.size))[:_MOST_MARKS] + 1:
        left, top, across, down, _ = stats[index]
        gaps_px = min(left, width - left - across), min(top, height - top - down)
        nearer, farther = sorted(np.divide(gaps_px, (width, height)))
        is_in_corner = min(gaps_px) >= 3 and nearer <= _RIM_SHARE / 2 and farther <= _RIM_SHARE
        if not is_in_corner or across * down > 0.02 * levels.size:
            continue
        part = np.s_[max(top - 3, 0) : top + down + 3, max(left - 3, 0) : left + across + 3]
        away_px = cv2.distanceTransform((labels[part] != index).view(np.uint8), cv2.DIST_C, 3)
        near, far = (np.median(levels[part][away_px == px]) for px in (1, 3))
        if far < 0.8 and near - far < 0.25 * (1 - far):
            yield left - 2, top - 2, left + across + 2, top + down + 2


def _colour_bars(levels: FloatImage) -> Iterator[Box]:
    """Narrow upright strips at the rim, with sharp sides, that run evenly through the levels."""
    height, width = levels.shape
    length = max(9, height // 6 | 1)
    ramp = np.linspace(-1, 1, length, dtype=np.float32)[:, None]
    mean, square = (cv2.blur(each, (1, length)) for each in (levels, levels * levels))
    slope = cv2.filter2D(levels, -1, ramp / np.linalg.norm(ramp))
    fit = slope / np.sqrt(np.maximum(square - mean * mean, 1e-4) * length)
    for sign in (1, -1):
        is_ramp = (sign * fit > _RAMP_FIT).view(np.uint8)
        is_ramp = cv2.morphologyEx(is_ramp, cv2.MORPH_OPEN, np.ones((length // 2 | 1, 2), np.uint8))
        is_ramp = cv2.morphologyEx(is_ramp, cv2.MORPH_CLOSE, np.ones((length, 1), np.uint8))
        for left, top, across, down, _ in cv2.connectedComponentsWithStats(is_ramp)[2][1:]:
            first, last = max(top - length // 2, 0), min(top + down + length // 2, height)
            is_at_rim = min(left, width - left - across) < _RIM_SHARE * width
            if is_at_rim and 3 <= across < 0.15 * width:
                yield from _bar_box(levels, left, first, left + across, last)


def _bar_box(levels: FloatImage, left: int, top: int, right: int, bottom: int) -> Iterator[Box]:
    """The whole bar, if this stretch of ramp belongs to one."""
    rows, pad = levels[top:bottom], 3 + levels.shape[1] // 200
    profile = np.median(rows[:, left:right], axis=1)
    span = float(np.ptp(profile))
    if span < 0.5 or abs(np.corrcoef(profile, np.arange(len(profile)))[0, 1]) < _RAMP_FIT:
        return
    is_even = np.median(np.abs(rows[:, left:right] - profile[:, None])) < 0.015
    # Each side has a straight and sudden step, unless it is the picture's own edge.
    near, far = (np.percentile(np.abs(rows[:, px:] - rows[:, :-px]), 35, axis=0) for px in (1, 5))
    steps = near[2:-2] > np.maximum(0.04, 0.4 * far)
    sides = (left, left <= pad), (right, right >= levels.shape[1] - pad)
    has_sides = all(at_edge or steps[max(x - pad - 3, 0) : x + pad].any() for x, at_edge in sides)
    if is_even and has_sides:
        # Its ends may be flat, where the palette's colours are hard to tell apart.
        more = round((bottom - top) * (1 / span - 1)) + 3
        yield left - pad, top - more, right + pad, bottom + more


def _mask_of(boxes: list[Box], shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, bool)
    for left, top, right, bottom in boxes:
        mask[max(top, 0) : bottom, max(left, 0) : right] = True
    return mask
