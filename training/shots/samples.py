"""One training sample: a pair of images as the network sees them, and the truth."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.default.constants import LIT_SHARE
from heatlight.decompose.default.trained import Lighting
from heatlight.decompose.filters import blur
from heatlight.imaging.colour import grey
from training.chance import Chance
from training.scenes.stage import MOST_MATERIALS, Kind
from training.scenes.views import HEIGHT_PX, WIDTH_PX
from training.shots import cameras
from training.shots import composing as channel
from training.shots.close_ups import compose_close_up
from training.shots.conditions import draw_conditions, draw_daylight, draw_materials, idealise
from training.shots.twins import add_twins

_HEATED = (Lighting.DIRECT, Lighting.INVERTED)


@dataclass(frozen=True, kw_only=True)
class Sample:
    visible: NDArray  # (H, W, 3) linear, as a user's file decodes
    thermal: NDArray
    valid: NDArray  # where the thermal image has a reading
    clean: NDArray  # the photograph without noise or compression
    # The photograph that the same camera would take under even light. Under a tone curve or
    # haze, no other albedo gives one material one value.
    albedo: NDArray
    is_sky: NDArray
    has_own_heat: NDArray
    plain_shadows: NDArray  # the cover of those that have the shape of a window or a door
    lighting: Lighting


@dataclass(frozen=True)
class Studio:
    views: NDArray
    materials: NDArray
    textures: NDArray

    def shoot(self, size_px: tuple[int, int], close_up_share: float, chance: Chance) -> Sample:
        if not chance.happens(close_up_share):
            return self._from_a_view(size_px, chance)
        now = draw_daylight(chance)
        scene = compose_close_up(size_px[::-1], self.materials, self.textures, now, chance)
        setting = _Setting(Lighting.DIRECT, True, False, 7.0, chance.scale(1, 7), 5.5)
        return _photographed(scene, np.zeros(size_px[::-1]), now, setting, chance)

    def _from_a_view(self, size_px: tuple[int, int], chance: Chance) -> Sample:
        view = self.views[chance.integers(len(self.views))]
        # Still lifes are quick to trace and few, but they alone teach form and soft light.
        if view["is_outdoors"] and chance.happens(0.9):
            other = self.views[chance.integers(len(self.views))]
            view = view if other["is_outdoors"] else other
        is_outdoors, lighting = bool(view["is_outdoors"]), _draw_lighting(view, chance)
        turns = chance.integers(1, 4) if chance.happens(0.06 if is_outdoors else 0.3) else 0
        width, height = size_px[::-1] if turns % 2 else size_px
        window, areas, usual_m = _frame(view, width, height, chance)
        now = draw_conditions(view, lighting, usual_m, chance)
        materials = draw_materials(self.materials, view, areas, lighting, chance)
        if is_ideal := chance.happens(0.015 if is_outdoors else 0.45) and lighting in _HEATED:
            idealise(materials, now)
        scene = channel.compose(view, window, materials, now, self.textures)
        top, left, rows, columns = window
        surfaces = view["material"][top : top + rows, left : left + columns]
        if is_ideal and not is_outdoors and chance.happens(0.5):
            _cut_out(scene, view["kinds"][surfaces])
        scene, shadows = cv2.resize(scene, (width, height)), np.zeros((height, width))
        if is_outdoors and lighting in _HEATED and chance.happens(0.5):
            surfaces = cv2.resize(surfaces, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            shadows = add_twins(scene, surfaces, view["kinds"], now, chance)
        scene, shadows = np.rot90(scene, turns), np.rot90(shadows, turns)
        pixel_px = 1 if chance.happens(0.65) else chance.scale(1.2, 5)
        setting = _Setting(lighting, is_outdoors, is_ideal, np.clip(45 / usual_m, 3, 7), pixel_px)
        return _photographed(scene, shadows, now, setting, chance)


class _Setting(NamedTuple):
    lighting: Lighting
    is_outdoors: bool
    is_ideal: bool  # the paper's model holds exactly
    most_conduction_px: float
    thermal_pixel_px: float
    most_colour_blur_px: float = 1.5  # a whole view has been shrunk, and its blur with it


def _photographed(
    scene: NDArray, plain_shadows: NDArray, now: np.void, setting: _Setting, chance: Chance
) -> Sample:
    lighting, is_outdoors, is_ideal, most_conduction_px, pixel_px, most_colour_blur_px = setting
    radiance, albedo, glow = (
        np.ascontiguousarray(scene[..., first : first + 3])
        for first in (channel.RADIANCE, channel.ALBEDO, channel.GLOW)
    )
    planes = {k: np.ascontiguousarray(scene[..., k]) for k in range(channel.SHADING, 16)}
    if lighting == Lighting.NIGHT:
        radiance = cameras.street_lamps(radiance, chance)
    is_surface = albedo[::3, ::3, 1] > 0
    lit = _quantile(planes[channel.SHADING][::3, ::3][is_surface], LIT_SHARE)
    shade = 0.7 * now["skylight"]
    light = shade + max(lit - shade.mean(), 0) * now["sun"] / now["sun"].mean()
    even = cv2.transform(albedo, np.diag(light * lit / light.mean())) + glow
    white = _quantile(grey(radiance[::3, ::3])[is_surface], 0.97)
    look = cameras.draw_look(white, is_outdoors, is_ideal, most_colour_blur_px, chance)
    clean = look(radiance if look.is_linear else cameras.local_tone_mapping(radiance, chance))
    if is_ideal:
        heat = planes[channel.HEAT_OFFSET] + planes[channel.HEAT_GAIN] * planes[channel.ABSORBED]
        thermal = cameras.aligned_thermogram(heat, look, chance)
    else:
        heat = _conducted_heat(planes, chance.scale(0.5, most_conduction_px), chance)
        thermal = cameras.thermogram(heat, planes[channel.NEARNESS], is_outdoors, pixel_px, chance)
    thermal, valid = cameras.partly_unseen(thermal, chance)
    return Sample(
        visible=cameras.decoded(cameras.spoiled(clean, look, chance)),
        thermal=-thermal if lighting == Lighting.INVERTED else thermal,
        valid=valid,
        clean=cameras.decoded(clean),
        albedo=cameras.evenly_lit(look, even, radiance),
        is_sky=planes[channel.IS_SKY],
        has_own_heat=planes[channel.HAS_OWN_HEAT],
        plain_shadows=plain_shadows,
        lighting=lighting,
    )


def _cut_out(scene: NDArray, kinds: NDArray) -> None:
    """Black out the backdrop, as data sets of single objects do."""
    if (is_behind := np.isin(kinds, [Kind.BACKDROP, Kind.SKY])).mean() < 0.85:
        scene[is_behind] = 0


def _draw_lighting(view: np.void, chance: Chance) -> Lighting:
    if chance.happens(0.04):
        return Lighting.INVERTED
    if not view["is_outdoors"]:
        return Lighting.UNHEATED if chance.happens(0.07) else Lighting.DIRECT
    if chance.happens(0.08):
        return Lighting.NIGHT if chance.happens(0.55) else Lighting.OVERCAST
    return Lighting.DIRECT


def _frame(view: np.void, width: int, height: int, chance: Chance) -> tuple[tuple, NDArray, float]:
    """A window of the view, its materials' shares of it, and its usual distance in metres."""
    scale = min(chance.uniform(1.4, 2.3), WIDTH_PX / width, HEIGHT_PX / height)
    width, height = int(scale * width), int(scale * height)
    for _ in range(3):
        top, left = chance.integers([HEIGHT_PX - height + 1, WIDTH_PX - width + 1])
        probe = np.s_[top : top + height : 12, left : left + width : 8]
        materials, distances = view["material"][probe], view["distance_m"][probe]
        areas = np.bincount(materials.ravel(), minlength=MOST_MATERIALS) / materials.size
        if areas[0] < 0.6 and areas.max() < 0.9:
            break
    return (top, left, height, width), areas, _quantile(distances[distances > 0], 0.4)


def _quantile(values: NDArray, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))]) + 1e-6 if values.size else 1.0


def _conducted_heat(planes: dict[int, NDArray], reach_px: float, chance: Chance) -> NDArray:
    absorbed, gain = planes[channel.ABSORBED], planes[channel.HEAT_GAIN]
    is_solid = np.float32(gain > 0)
    spread = blur(absorbed, reach_px) / (blur(is_solid, reach_px) + 1e-3)
    absorbed = absorbed + min(1, chance.uniform(0.2, 1.3)) * (spread - absorbed)
    return planes[channel.HEAT_OFFSET] + gain * absorbed
