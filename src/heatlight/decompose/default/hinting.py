"""Making a result obey the user's hints.

A hint speaks of two points, but means their regions. So the correction is a sum of bumps around
the hinted points, in a space of position, brightness, colour and shading: it fills a shadow or a
painted panel, and stops at its border.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from heatlight.decompose.default import constants
from heatlight.decompose.default.finish import Light
from heatlight.decompose.filters import resized
from heatlight.model.arrays import FloatImage, Points, size_of
from heatlight.model.pair import AlignedPair

_CHUNK_VALUES = 4_000_000


def obeying(pair: AlignedPair, light: Light) -> Light:
    hints = pair.hints
    if hints is None or not len(hints.light) + len(hints.paint):
        return light
    size_px, grid_px = size_of(pair.visible), size_of(light.log_shading)
    hints.check_inside(size_px)
    hints = hints.scaled(size_px, grid_px)
    ends = np.concatenate([hints.light, hints.paint]).reshape(-1, 2, 2) @ [1, grid_px[0]]
    is_one_material = np.arange(len(ends)) < len(hints.light)

    seen, tint = light.seen, np.stack([resized(plane, grid_px) for plane in light.tint])
    layers = np.stack([light.log_shading, *(tint * light.log_shading)])
    photographed = np.stack([seen.log_grey, *seen.chroma])
    patches = _patches(ends, grid_px)
    found, whole = (
        x.reshape(3, -1)[:, patches].mean(axis=3) @ [1, -1] for x in (layers, photographed)
    )
    misses = (whole * is_one_material - found).T

    places = _places(photographed, light.log_shading, seen.contrast)
    centres = np.unique(ends)
    centres = places[centres[:: 1 + len(centres) // constants.HINT_CENTRES]]
    effects = np.concatenate(
        [
            np.subtract(*_bumps(places[chunk], centres).mean(axis=2).transpose(1, 0, 2))
            for chunk in _chunks(patches, len(centres) * patches[0].size)
        ]
    )
    heights = _least_heights(effects, misses, centres, places[:: len(places) // 2000 | 1])
    correction = np.concatenate(
        [_bumps(x, centres) @ heights for x in _chunks(places, len(centres))]
    )
    brightness, *colour = correction.T.reshape(layers.shape).astype(np.float32)
    return replace(
        light, log_shading=light.log_shading + brightness, cast=np.stack(colour) - tint * brightness
    )


def _least_heights(
    effects: Points, misses: Points, centres: FloatImage, sample: FloatImage
) -> Points:
    """The bumps' heights (centres, 3) that meet the hints, smoothly and over the least area."""
    roughness = _bumps(centres, centres) + 1e-3 * np.eye(len(centres))
    spread, costs = _bumps(sample, centres), np.ones((len(sample), 1))
    for _ in range(3):  # reweighted, so that what need not change does not change at all
        area = constants.HINT_AREA_WEIGHT * spread.T @ (costs * spread) / len(sample)
        normal = effects.T @ effects + constants.HINT_SLACK * (roughness + area)
        heights = np.linalg.solve(normal, effects.T @ misses)
        costs = 0.3 / (0.05 + np.abs(spread @ heights[:, :1]))
    return heights.astype(np.float64)


def _patches(ends: NDArray[np.int64], grid_px: tuple[int, int]) -> NDArray[np.int64]:
    """(N, 2, 9): the flat indices around each end, since one pixel is noisy."""
    width, height = grid_px
    down, across = np.indices((3, 3)).reshape(2, -1) - 1
    y, x = np.divmod(ends[..., None], width)
    return np.clip(y + down, 0, height - 1) * width + np.clip(x + across, 0, width - 1)


def _places(photographed: FloatImage, log_shading: FloatImage, contrast: float) -> FloatImage:
    """(H * W, 6), as shares of the picture's side, and then in units of a bump's width."""
    brightness, *colour = (cv2.medianBlur(plane, 3) for plane in photographed)
    planes = [
        *np.indices(log_shading.shape) / max(log_shading.shape),
        brightness / (constants.HINT_BRIGHTNESS * contrast),
        cv2.medianBlur(log_shading, 3) / (constants.HINT_SHADING * contrast),
        *(plane / (constants.HINT_CHROMA * contrast) for plane in colour),
    ]
    return np.dstack(planes).reshape(-1, len(planes)).astype(np.float32)


def _bumps(places: FloatImage, centres: FloatImage) -> Points:
    """(..., centres). Their sharp tips let near hints disagree without ringing."""
    flat = places.reshape(-1, centres.shape[1])
    apart, unlike = (cdist(flat[:, x], centres[:, x], "sqeuclidean") for x in np.s_[:2, 2:])
    bumps = np.zeros_like(apart)
    for width, height in constants.HINT_BUMPS:
        distances = np.sqrt(apart / width**2 + unlike)
        bumps += height * (1 + distances) * np.exp(-distances)
    return bumps.reshape(*places.shape[:-1], -1)


def _chunks(rows: NDArray[Any], values_per_row: int) -> list[NDArray[Any]]:
    return np.array_split(rows, 1 + len(rows) * values_per_row // _CHUNK_VALUES)
