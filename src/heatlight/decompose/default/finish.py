"""From the light on a grid to both layers at the photograph's own size."""

from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.decompose.default.constants import LIT_PERCENTILE, NOISE_FLOORS, OVERSHOOT
from heatlight.decompose.default.features import CHROMA_AXES, LogPhotograph
from heatlight.decompose.default.grid import grid_size
from heatlight.decompose.filters import blur, gradients, grow, resized
from heatlight.decompose.photograph import Photograph
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Mask, size_of


@dataclass(frozen=True, slots=True, eq=False)
class Light:
    """The shading on the pixels of `seen`. Its chroma is tint * log_shading + cast."""

    seen: LogPhotograph
    log_shading: FloatImage  # (H, W); 0 in full light
    tint: FloatImage  # (2, h, w), of any size
    cast: FloatImage | None = None  # (2, H, W)


def from_full_light(log_shading: FloatImage, is_surface: FloatImage) -> FloatImage:
    """Shift it to 0 in full light, which counts as white: the albedo keeps the white balance."""
    sample, chosen = log_shading[::3, ::3], is_surface[::3, ::3] > 0.5
    return log_shading - np.percentile(sample[chosen] if chosen.any() else sample, LIT_PERCENTILE)


def full_size_layers(photograph: Photograph, light: Light) -> tuple[FloatImage, FloatImage]:
    """Albedo and RGB shading. The albedo is the photograph over the shading, in full detail."""
    size_px, floor = size_of(photograph.measured), np.float32(light.seen.floor)
    log_shading = _with_detail(photograph, light)
    colour = resized(_as_rgb(light.tint), size_px)
    colour *= log_shading[..., None]
    if light.cast is not None:
        colour += resized(_as_rgb(light.cast), size_px)
    np.exp(colour, out=colour)

    # The solve was of log(photograph + floor), which understates the deepest shadows.
    level, shading = grey(photograph.measured), np.exp(log_shading, out=log_shading)
    understated = floor * np.maximum(1 - shading, 0)
    understated[_black_surround(level)] = 0
    albedo_level = (level + understated) / shading
    shading *= 1 - understated / (level + understated + floor / 4)

    albedo = photograph.measured / colour
    # The light's colour must not change the albedo's brightness, which was solved in grey.
    whitened = grey(albedo) + np.float32(1e-3) * floor
    colour *= (shading * whitened / (level + np.float32(1e-3) * floor))[..., None]
    albedo /= whitened[..., None]
    _calm_near_black(albedo, level / floor)
    albedo *= albedo_level[..., None]
    return albedo, colour


def _with_detail(photograph: Photograph, light: Light) -> FloatImage:
    """Detail finer than the grid goes to the shading in the share that the grid's own gradients
    did there, so a shadow's edge stays as sharp as it was photographed.
    """
    size_px, seen, coarse = size_of(photograph.measured), light.seen, light.log_shading
    if size_px == size_of(coarse):
        return coarse.copy()
    slopes = gradients(seen.log_grey)
    share = blur((gradients(coarse) * slopes).sum(axis=0), 0.7)
    share = np.clip(share / (blur(np.square(slopes).sum(axis=0), 0.7) + 1e-3), 0, 1)
    fine = np.log(grey(photograph.mended) + seen.floor)
    fine -= resized(seen.log_grey, size_px)
    fine *= resized(share, size_px)
    fine += resized(coarse, size_px)
    np.maximum(fine, resized(-grow(-coarse, 1) - OVERSHOOT, size_px), out=fine)
    return np.minimum(fine, resized(grow(coarse, 1) + OVERSHOOT, size_px), out=fine)


def _black_surround(level: FloatImage) -> Mask:
    """Black in a deep shadow is not black paint. Black all round a cut-out object is."""
    is_black = level <= 0
    rim = np.concatenate([is_black[0], is_black[-1], is_black[:, 0], is_black[:, -1]])
    return is_black if rim.mean() > 0.5 else np.zeros_like(is_black)


def _as_rgb(chroma: FloatImage) -> FloatImage:
    return cv2.transform(cv2.merge(list(chroma)), CHROMA_AXES.T)


def _calm_near_black(hue: FloatImage, floors: FloatImage) -> None:
    """There the colour is amplified noise, so it leans on the colour of its surroundings."""
    trust = 1 - 1 / (1 + np.square(np.minimum(floors / NOISE_FLOORS, 1e6)))
    hue *= trust[..., None]
    around = blur(resized(hue, grid_size(size_of(hue))), 3) + np.float32(1e-4)
    missing = 1 - grey(hue)
    for channel, plane in enumerate(cv2.split(around / grey(around)[..., None])):
        hue[..., channel] += missing * resized(plane, size_of(hue))
