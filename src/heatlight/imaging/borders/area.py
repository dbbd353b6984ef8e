"""One picture's scene, from its margins and what is drawn on it."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.imaging.borders.margins import black_padding, inside_margins, may_have_border
from heatlight.imaging.borders.overlays import drawn_on_photograph, drawn_on_thermal
from heatlight.imaging.colour import linear_to_srgb, percentiles
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, Pixels, size_of

_SIDE_PX = 1600
_LEAST_SIDE_PX = 32
_NO_DATA_LEVEL = 2.0


@dataclass(frozen=True, slots=True, eq=False)
class SceneArea:
    box_px: tuple[int, int, int, int]  # left, top, right and bottom, inside any margins
    mask: Mask | None  # (H, W), true on the scene; None: everywhere


def photograph_area(visible: FloatImage, *, overlays: bool = True) -> SceneArea:
    """The scene in linear (H, W, 3) RGB. Without `overlays`, only margins are looked for."""
    if not (overlays or may_have_border(_shown(_sample(visible)))):
        return SceneArea((0, 0, *size_of(visible)), None)
    levels = _shown(shrink_to_fit(visible, _SIDE_PX))
    return _area(
        visible, levels, (lambda part: drawn_on_photograph(levels[part])) if overlays else None
    )


def thermal_area(thermal: Pixels, *, overlays: bool = True) -> SceneArea:
    """The scene in an (H, W) thermal image, in which NaN is no reading."""
    small = shrink_to_fit(thermal.astype(np.float32), _SIDE_PX)
    levels = np.nan_to_num(_stretched(small), nan=_NO_DATA_LEVEL)[..., None]
    return _area(
        thermal,
        levels,
        (lambda part: drawn_on_thermal(_stretched(small[part]))) if overlays else None,
    )


def _area(
    image: Pixels, levels: FloatImage, drawn_in: Callable[[tuple[slice, slice]], Mask] | None
) -> SceneArea:
    (width, height), is_scene = size_of(image), np.zeros(levels.shape[:2], bool)
    if min(is_scene.shape) < _LEAST_SIDE_PX:
        return SceneArea((0, 0, width, height), None)
    rows, columns = window = inside_margins(levels)
    is_scene[window] = ~black_padding(levels[window])
    if drawn_in:
        is_scene[window] &= ~drawn_in(window)
    edges = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
    left, top, right, bottom = np.round(edges * size_of(image) / size_of(levels)).astype(int).flat
    box_px = int(left), int(top), int(right), int(bottom)
    if is_scene.all():
        return SceneArea(box_px, None)
    # Resizing and compression blend a border into the pixels next to it.
    inner = cv2.erode(is_scene.view(np.uint8), np.ones((3, 3), np.uint8))
    return SceneArea(
        box_px, cv2.resize(inner, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    )


def _sample(image: FloatImage) -> FloatImage:
    """A few rows and columns, the outermost among them."""
    rows, columns = (np.linspace(0, side - 1, 64).astype(int) for side in image.shape[:2])
    return image[np.ix_(rows, columns)]


def _shown(linear: FloatImage) -> FloatImage:
    linear = np.nan_to_num(linear, posinf=0, neginf=0)
    white = min(float(linear.max()), 16 * percentiles(linear, [99])[0]) or 1.0
    return linear_to_srgb(linear / np.float32(white))


def _stretched(thermal: FloatImage) -> FloatImage:
    """From 0 to 1, with dead pixels and flames held near the rest."""
    known = thermal[np.isfinite(thermal)]
    if not known.size:
        return np.full(thermal.shape, np.nan, np.float32)
    low, high = percentiles(thermal, [1, 99])
    reach = 4 * (high - low)
    low, high = max(float(known.min()), low - reach), min(float(known.max()), high + reach)
    return np.clip((thermal - low) / ((high - low) or 1.0), 0, 1)
