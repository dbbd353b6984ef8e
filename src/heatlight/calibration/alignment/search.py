"""A coarse search for where a thermal picture lies in a visible one."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from heatlight.calibration.alignment.edge_match import EdgeMatch, resizing
from heatlight.imaging.agreement import edge_field
from heatlight.model.arrays import FloatImage, Points, Size, size_of

_LEAST_OVERLAP = 0.6  # of the smaller view, along each side
_PEAKS_PER_TRY = 2
_SAME_PLACING_PX = 4.0


def search_placings(
    match: EdgeMatch,
    *,
    scales: Iterable[float],
    angles_deg: Iterable[float],
    count: int,
    start: Points,
    reach: float,
) -> list[Points]:
    """The `count` most promising distinct placings, best first.

    A scale is the width of a given thermal pixel in given visible pixels. The thermal picture's
    middle stays within `reach`, a part of its width, of where `start` puts it.
    """
    width, height = match.size_px
    turned = [_turned_field(match, angle) for angle in angles_deg]
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    middle = corners.mean(axis=1)
    found = []
    for scale in scales:
        size = np.round(np.divide(size_of(match.level), scale * match.to_given[0, 0])).astype(int)
        size_px = max(int(size[0]), 4), max(int(size[1]), 4)
        to_level = resizing(size_px, size_of(match.level))
        level, scene = (
            cv2.resize(each, size_px, interpolation=cv2.INTER_AREA)
            for each in (match.level, match.scene)
        )
        field = edge_field(level, scene > 0.5)
        expected_xy = (np.linalg.solve(to_level, start @ match.to_given @ middle) - middle)[:2]
        for turn, template in turned:
            for score, x, y in _peaks(field, template, expected_xy, reach * width):
                placing = to_level @ np.array([[1, 0, x], [0, 1, y], [0, 0, 1]]) @ turn
                found.append((score, placing, _SAME_PLACING_PX * to_level[0, 0]))
    chosen: list[Points] = []
    for _, placing, same_px in sorted(found, key=lambda item: -item[0]):
        if len(chosen) < count and all(
            np.abs((placing - other) @ corners).max() > same_px for other in chosen
        ):
            chosen.append(placing)
    return [placing @ np.linalg.inv(match.to_given) for placing in chosen]


def _turned_field(match: EdgeMatch, angle_deg: float) -> tuple[Points, FloatImage]:
    width, height = match.size_px
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, 1)
    thermal = cv2.warpAffine(match.thermal, turn, match.size_px, borderMode=cv2.BORDER_REPLICATE)
    seen = cv2.warpAffine(match.seen.astype(np.float32), turn, match.size_px) > 0.99
    return np.vstack([turn, [0, 0, 1]]), edge_field(thermal, seen)


def _peaks(
    field: FloatImage, template: FloatImage, expected_xy: Points, reach_px: float
) -> Iterator[tuple[float, int, int]]:
    """The best (score, x, y) for the template's top-left corner."""
    (xs, across), (ys, down) = _overlaps(size_of(field), size_of(template))
    padding = (-ys[0], -ys[0], -xs[0], -xs[0])
    padded = cv2.copyMakeBorder(field, *map(int, padding), cv2.BORDER_CONSTANT, value=0)
    # Chance agreement grows as the root of the overlap.
    scores = cv2.matchTemplate(padded, template, cv2.TM_CCORR) / np.sqrt(np.outer(down, across))
    scores[np.hypot(xs - expected_xy[0], ys[:, None] - expected_xy[1]) > reach_px] = -np.inf
    for _ in range(_PEAKS_PER_TRY):
        row, column = np.unravel_index(np.argmax(scores), scores.shape)
        if scores[row, column] > 0:
            yield float(scores[row, column]), int(xs[column]), int(ys[row])
        scores[max(row - 4, 0) : row + 5, max(column - 4, 0) : column + 5] = -np.inf


def _overlaps(field_px: Size, template_px: Size) -> Iterator[tuple[Points, Points]]:
    """For each axis, the offsets that are tried and the length shared at each."""
    for whole, part in zip(field_px, template_px, strict=True):
        overhang = part - max(1, round(_LEAST_OVERLAP * min(whole, part)))
        offsets = np.arange(-overhang, whole - part + overhang + 1.0)
        yield offsets, np.minimum(offsets + part, whole) - np.maximum(offsets, 0)
