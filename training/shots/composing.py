"""The light and heat that leave each pixel of a view, with the truth that goes with them."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from training.shots.textures import LEVELS, SIDE_PX

# The channels of a composition. Radiance is albedo * shading + glow.
RADIANCE, ALBEDO, GLOW = 0, 3, 6
SHADING, ABSORBED, HEAT_GAIN, HEAT_OFFSET, IS_SKY, HAS_OWN_HEAT, NEARNESS = range(9, 16)
_STARTS = np.cumsum([0] + [(SIDE_PX >> level) ** 2 for level in range(LEVELS)])
_F = np.float32
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy", forceinline=True)


@_compiled
def _look_up(bank: NDArray, texture: int, u: float, v: float, footprint: float) -> tuple:
    """Four channels from 0 to 1. Positions and the pixel's footprint are in texels."""
    level = 0
    while footprint > 1.7 and level < LEVELS - 1:
        u, v, footprint, level = u * _F(0.5), v * _F(0.5), footprint * _F(0.5), level + 1
    side, left, top = SIDE_PX >> level, np.floor(u), np.floor(v)
    x, y, u, v = int(left), int(top), u - left, v - top
    upper, lower = (
        _STARTS[level] + (y & side - 1) * side,
        _STARTS[level] + (y + 1 & side - 1) * side,
    )
    x, beside = x & side - 1, x + 1 & side - 1
    a, b, c, d = (
        np.uint64(upper + x),
        np.uint64(upper + beside),
        np.uint64(lower + x),
        np.uint64(lower + beside),
    )
    texture, one, byte = np.uint64(texture), _F(1), _F(1 / 255)

    def mixed(k: int) -> float:
        above = _F(bank[texture, a, k]) * (one - u) + _F(bank[texture, b, k]) * u
        below = _F(bank[texture, c, k]) * (one - u) + _F(bank[texture, d, k]) * u
        return (above + (below - above) * v) * byte

    return mixed(0), mixed(1), mixed(2), mixed(3)


@_compiled
def _dot(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_compiled
def _unit(x: float, y: float, z: float) -> tuple:
    scale = _F(1) / math.sqrt(x * x + y * y + z * z + _F(1e-12))
    return x * scale, y * scale, z * scale


@_compiled
def _growth(x: float) -> float:
    """Like exp(x) for the small values met here, and much quicker."""
    half = max(_F(1) + _F(0.25) * x, _F(0.2))
    return (half * half) * (half * half)


@_compiled
def _steepened(share: float, slope: float) -> float:
    return min(max(_F(0.5) + slope * (share - _F(0.5)), _F(0)), _F(1))


@_compiled
def _sky(out: NDArray, ray: tuple, now: np.void, bank: NDArray) -> None:
    height = math.sqrt(max(ray[2], _F(0)))
    far = _F(25) / (max(ray[2], _F(0)) + _F(0.3))
    noise = _look_up(bank, now.sky_texture, ray[0] * far + now.shift[0], ray[1] * far, _F(1))
    cloud = min(max((noise[3] - _F(0.5)) * 8 - now.cloud, 0), 1)
    for k in range(3):
        clear = now.horizon[k] + (now.zenith[k] - now.horizon[k]) * min(1.5 * height, 1)
        white = (now.horizon[2] + 0.25) * (0.2 + 1.8 * noise[2]) * (0.94 + 0.05 * k)
        out[RADIANCE + k] = out[GLOW + k] = clear + cloud * (white - clear)
    out[HEAT_OFFSET] = -now.sky_cold * (0.1 + 1.3 * height) * (1 - 0.5 * cloud)
    out[IS_SKY] = now.sky_cold > 0


@_compiled
def _place_on_surface(point: tuple, normal: tuple, view: np.void, is_curved: bool) -> tuple:
    if is_curved:
        return _dot(point, view.axes[0]), _dot(point, view.axes[1])
    if abs(normal[2]) > 0.9:
        return point[0], point[1]
    along = _unit(-normal[1], normal[0], _F(0))
    return _dot(point, along), -point[2]


@_compiled
def _direct(point: tuple, normal: tuple, view: np.void, now: np.void, material: np.void) -> tuple:
    """The direct light on a surface if nothing is in the way, and its fading from a lamp."""
    light = view.light
    x, y, z = light[0] - point[0], light[1] - point[1], light[2] - point[2]
    fading = min(_dot(light, light) / (x * x + y * y + z * z), _F(3))
    x, y, z, towards = (
        point[0] - now.beam[0],
        point[1] - now.beam[1],
        point[2] - now.beam[2],
        _unit(x, y, z),
    )
    fading /= _F(1) + now.beam[3] * (x * x + y * y + z * z)
    facing = _dot(normal, towards)
    return max(facing + material.translucency * (_F(1) - facing), _F(0)), fading


@numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def compose(
    view: np.void, window: tuple, materials: NDArray, now: np.void, bank: NDArray
) -> NDArray:
    """(height, width, 16) for the `window` (top, left, height, width) of the view."""
    top, left, height, width = window
    picture = np.zeros((height, width, 16), np.float32)
    axes, eye, focal = view.axes, view.eye, view.focal_px
    rows, columns = view.material.shape
    one, half = _F(1), _F(0.5)
    for row, column in np.ndindex(height, width):
        out, y, x = picture[row, column], top + row, left + column
        across, down = _F(x - columns / 2), _F(y - rows / 2)
        ray = _unit(
            across * axes[0, 0] + down * axes[1, 0] + focal * axes[2, 0],
            across * axes[0, 1] + down * axes[1, 1] + focal * axes[2, 1],
            across * axes[0, 2] + down * axes[1, 2] + focal * axes[2, 2],
        )
        distance = view.distance_m[y, x]
        if distance == 0:
            _sky(out, ray, now, bank)
            continue
        material = materials[view.material[y, x]]
        point = eye[0] + ray[0] * distance, eye[1] + ray[1] * distance, eye[2] + ray[2] * distance
        normal = _unit(_F(view.normal[y, x, 0]), _F(view.normal[y, x, 1]), _F(view.normal[y, x, 2]))
        head_on = min(abs(_dot(normal, ray)), one)
        footprint = distance / (focal * math.sqrt(head_on + _F(0.05)))
        u, v = _place_on_surface(point, normal, view, view.is_curved[y, x])

        per_m = one / (material.grain_px * now.pixel_m)
        fine = _look_up(bank, material.grain, u * per_m, v * per_m, footprint * per_m)
        per_m *= _F(0.17)
        coarse = _look_up(
            bank, material.grain, u * per_m + now.shift[0], v * per_m, footprint * per_m
        )
        mottle = _F(8) * (
            material.fine[0] * (fine[0] - half) + material.coarse[0] * (coarse[0] - half)
        )
        relief = _F(8) * (
            material.fine[1] * (fine[1] - half) + material.coarse[1] * (coarse[1] - half)
        )
        tinge = _F(8) * (
            material.fine[2] * (fine[2] - half) + material.coarse[2] * (coarse[2] - half)
        )
        warmth = _F(8) * (
            material.fine[3] * (fine[3] - half) + material.coarse[3] * (coarse[3] - half)
        )
        cover = _F(0), _F(0), _F(0), half
        if material.pattern >= 0:
            per_m = _F(SIDE_PX) / material.pattern_m
            u, v = u * per_m + now.shift[0], v * per_m + now.shift[1]
            cover = _look_up(bank, material.pattern, u, v, footprint * per_m)
        gain, bare = (
            _growth(mottle + _F(6) * (cover[3] - half)),
            one - cover[0] - cover[1] - cover[2],
        )

        shares, byte = view.light_shares[y, x], _F(1 / 255)
        facing, fading = _direct(point, normal, view, now, material)
        lit, lit_before = one, one
        if now.shadow >= 0:
            per_m = _F(SIDE_PX) / now.shadow_m
            u, v = _dot(point, now.shadow_axes[0]) * per_m, _dot(point, now.shadow_axes[1]) * per_m
            blurs = _look_up(
                bank, now.shadow, u + now.shift[1], v + now.shift[0], footprint * per_m
            )
            sharpened = _steepened(blurs[0], _F(2.2) * now.crispness)
            lit = _dot((sharpened, blurs[1], blurs[2]), now.shadow_softness)
            earlier = blurs[3] if view.is_outdoors and now.shadow_softness[2] == 0 else lit
            lit_before = one + now.shadow_age * (earlier - one)
        lit *= _steepened(
            _F(shares[0]) * byte, math.sqrt(now.crispness) if view.is_outdoors else one
        )
        sun = facing * fading * lit * _growth(relief)
        open_sky = _F(shares[1]) * byte
        sky = (
            (now.fill + (one - now.fill) * open_sky)
            * _growth(_F(0.4) * relief)
            * (_F(0.6) + _F(0.4) * lit_before)
        )
        bounce = _F(shares[2]) * byte * fading

        grazing = (one - head_on) * (one - head_on)
        upward = min(max(_F(0.3) + _F(4) * (ray[2] + _F(2) * head_on * normal[2]), _F(0)), one)
        mirrored = (one + _F(4) * grazing * grazing) * upward * open_sky
        haze = one - one / (one + distance * now.haze_per_m)
        reflected = _F(0)
        for k in range(3):
            paints = material.paints
            paint = (
                bare * paints[0, k]
                + cover[0] * paints[1, k]
                + cover[1] * paints[2, k]
                + cover[2] * paints[3, k]
            )
            albedo = min(max(paint * gain * (one + tinge * _F(1 - k)), _F(0.004)), _F(0.95))
            shading = sun * now.sun[k] + sky * now.skylight[k] + bounce * now.bounce[k]
            out[ALBEDO + k] = albedo * (one - haze)
            out[GLOW + k] = (haze * half + material.gloss * mirrored) * now.horizon[k]
            out[RADIANCE + k] = out[ALBEDO + k] * shading + out[GLOW + k]
            out[SHADING] += shading * _F(1 / 3)
            reflected += albedo * _F(1 / 3)
        infrared = (
            bare * paints[0, 3]
            + cover[0] * paints[1, 3]
            + cover[1] * paints[2, 3]
            + cover[2] * paints[3, 3]
        )
        reflected += now.infrared_share * (infrared - reflected)
        recent, old = _F(shares[3]) * lit_before, _F(shares[4]) * (half + half * lit_before)
        before = (recent + now.old_share * (old - recent)) * byte * fading
        before = before if view.is_outdoors else sun  # a lamp has not moved
        arrived = (
            now.sun_heat * (sun + material.lag * (before - sun) + bounce * now.bounce[1])
            + now.sky_heat * sky
        )
        # The base paint's share stays as sharp as the object. The rest is conducted sideways.
        base = (
            one
            - _F(1 / 3) * (paints[0, 0] + paints[0, 1] + paints[0, 2]) * (one - now.infrared_share)
            - now.infrared_share * paints[0, 3]
        )
        out[ABSORBED] = arrived * (one - reflected) / base
        out[HEAT_GAIN] = material.heat_gain * base * (one - haze)
        own = material.own_heat * (one + _F(1.5) * (coarse[3] - half))
        cold = now.sky_cold * material.heat_mirror * mirrored * _F(0.4)
        sheltered = now.shelter * (one - open_sky) * material.lag
        out[HEAT_OFFSET] = (material.heat_offset + own + warmth + sheltered - cold) * (one - haze)
        out[HAS_OWN_HEAT] = abs(material.own_heat) > 0.3
        out[NEARNESS] = min(now.pixel_m * focal / distance, _F(3))
    return picture
