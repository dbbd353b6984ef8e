"""A wall or a pavement from close by, as a large photograph shows it at 100%.

No geometry is traced. Shadows and paint are drawn with the same shapes, and often the same tint, so
only the thermal image tells them apart.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.filters import blur
from training.chance import Chance
from training.scenes.stage import Kind
from training.shots import composing as channel
from training.shots.cameras import smooth_noise
from training.shots.conditions import weather
from training.shots.materials import PER_KIND, hue
from training.shots.textures import SIDE_PX

_BYTE = np.float32(255)
_KINDS = [*[Kind.WALL, Kind.PAVING] * 3, Kind.ROAD, Kind.ROCK, Kind.SOIL, Kind.GRASS, Kind.PAINTED]


def compose_close_up(
    shape: tuple[int, int], bank: NDArray, textures: NDArray, now: np.void, chance: Chance
) -> NDArray:
    """(H, W, 16), with the channels of `composing.compose`."""
    picture = np.zeros((*shape, 16), np.float32)
    materials = bank[chance.choice(_KINDS, 3), chance.integers(PER_KIND, size=3)]
    for _ in chance.count(0, 2):
        weather(materials, chance)
    albedo = _surface(shape, materials[0], textures, chance)
    gain, offset = np.ones(shape, np.float32), np.zeros(shape, np.float32)
    facing = np.exp(chance.scale(0.01, 0.25) * smooth_noise(shape, chance.integers(2, 7), chance))
    for material in materials[1 : chance.integers(1, 4)]:
        cover = blur(_polygon(shape, chance.uniform(0.25, 0.7), chance), 0.6)
        albedo += cover[..., None] * (_surface(shape, material, textures, chance) - albedo)
        gain += cover * (chance.scale(0.5, 1.6) - gain)
        offset += cover * (chance.normal(0, 0.08) - offset)
        facing *= 1 + cover * chance.uniform(-0.5, 0.2) * chance.happens(0.4)
    if chance.happens(0.3):
        tint = hue(chance.normal(-0.05, 0.15) * chance.happens(0.6), chance.normal(0, 0.03))
        power = chance.choice([-0.6, 1, 2.2], p=[0.2, 0.55, 0.25])  # pale, dark or nearly black
        paint = np.float32(chance.scale(0.12, 0.7) ** power * tint)
        albedo *= 1 + _shapes(shape, 0.2, chance)[..., None] * (paint - 1)
    if chance.happens(0.35):  # cracks, wires and print, which are darker than any thin shadow
        cover = _lines(shape, chance.scale(1, 4), chance)
        albedo *= chance.scale(0.008, 0.1) ** cover[..., None]

    lit = 1 - _shapes(shape, 1, chance) * chance.happens(0.9)
    if chance.happens(0.3):
        lit = (lit if chance.happens(0.4) else 1) * _through_twigs(shape, chance)
    sun = facing * (1 - lit if chance.happens(0.12) else lit)
    if chance.happens(0.3):
        cover, shadow = _railing(shape, chance)
        sun = (sun if chance.happens(0.4) else facing) * (1 - shadow)
        sun += cover * (chance.uniform(0.3, 1) - sun)
        paint = chance.scale(0.015, 0.4) * hue(*chance.normal(0, [0.15, 0.04]))
        albedo += cover[..., None] * (np.float32(paint) - albedo)
        gain += cover * (chance.scale(0.6, 2.5) - gain)
    albedo = albedo.clip(0.004, 0.95)
    shade = now["skylight"] + 0.2 * now["bounce"]
    shading = sun[..., None] * now["sun"] + shade
    # The shadows have moved a little since they cooled the surface.
    drift = np.float32(np.c_[np.eye(2), chance.normal(0, chance.scale(0.3, 4), 2)])
    warmed = cv2.warpAffine(sun, drift, shape[::-1], borderMode=cv2.BORDER_REFLECT)
    reflected = albedo.mean(axis=2)
    reflected += now["infrared_share"] * (0.35 - reflected)
    offset += chance.scale(0.003, 0.08) * smooth_noise(shape, chance.integers(3, 16), chance)
    if chance.happens(0.08):
        is_hot = _polygon(shape, chance.scale(0.06, 0.15), chance)
        albedo += is_hot[..., None] * (materials[2]["paints"][0, :3] - albedo)
        offset += is_hot * chance.scale(1.5, 10) * chance.sign()
        picture[..., channel.HAS_OWN_HEAT] = is_hot
    picture[..., channel.RADIANCE : channel.RADIANCE + 3] = albedo * shading
    picture[..., channel.ALBEDO : channel.ALBEDO + 3] = albedo
    picture[..., channel.SHADING] = sun * now["sun"].mean() + shade.mean()
    picture[..., channel.ABSORBED] = (now["sun_heat"] * warmed + now["sky_heat"]) * (1 - reflected)
    picture[..., channel.HEAT_GAIN], picture[..., channel.HEAT_OFFSET] = gain, offset
    picture[..., channel.NEARNESS] = 1
    return picture


def _surface(shape: tuple[int, int], material: np.void, bank: NDArray, chance: Chance) -> NDArray:
    def laid(texture: int, zoom: float) -> NDArray:
        texels = bank[texture, : SIDE_PX**2].reshape(SIDE_PX, SIDE_PX, 4)
        angle = chance.uniform(0, 360) if chance.happens(0.4) else chance.normal(0, 4)
        matrix = cv2.getRotationMatrix2D(chance.uniform(0, SIDE_PX, 2).tolist(), angle, zoom)
        matrix[1] *= chance.uniform(0.35, 1)  # seen at a slant
        return cv2.warpAffine(texels, matrix, shape[::-1], borderMode=cv2.BORDER_WRAP) / _BYTE

    paints, log_gain = material["paints"][:, :3], np.zeros(shape, np.float32)
    albedo = np.broadcast_to(paints[0], (*shape, 3))
    if chance.happens(0.2):  # plaster, on which every trace of a shadow shows
        stains = laid(material["grain"], chance.scale(0.7, 7))[..., :1] - 0.5
        return albedo * np.exp(chance.scale(0.02, 0.3) * stains)
    if material["pattern"] >= 0:
        cover = laid(material["pattern"], chance.scale(0.6, 3))
        albedo = albedo + cv2.transform(cover, np.c_[(paints[1:] - paints[0]).T, np.zeros(3)])
        log_gain += 6 * (cover[..., 3] - 0.5)
    if chance.happens(0.3):  # old stone has deep, dark joints
        albedo = paints[0] * (albedo / paints[0]).clip(0.1, 1.5) ** np.float32(chance.uniform(1, 2))
    tinge = np.zeros(shape, np.float32)
    for name, zoom in (("fine", chance.scale(0.7, 2)), ("coarse", chance.scale(2.5, 7))):
        grain = laid(material["grain"], zoom) - 0.5
        log_gain += 8 * material[name][0] * grain[..., 0]
        tinge += 8 * material[name][2] * grain[..., 2]
    if chance.happens(0.5):
        log_gain += chance.scale(0.08, 0.65) * _pits(shape, chance)
    return albedo * np.exp(cv2.merge([log_gain + tinge, log_gain, log_gain - tinge]))


def _pits(shape: tuple[int, int], chance: Chance) -> NDArray:
    """Log albedo of about unit spread. Rough stone has most of its contrast in single pixels."""
    noise = chance.standard_normal(shape, np.float32)
    across_px, down_px = chance.scale(0.3, 1.1), chance.scale(0.3, 0.6)
    noise = cv2.GaussianBlur(noise, (5, 5), sigmaX=across_px, sigmaY=down_px)
    depth = np.exp(np.float32(chance.uniform(0.1, 0.6)) * noise / noise.std())
    patchiness = np.exp(
        chance.uniform(0, 0.5) * smooth_noise(shape, chance.integers(6, 30), chance)
    )
    return ((depth.mean() - depth) / depth.std() * patchiness).clip(-4, 2)


def _shapes(shape: tuple[int, int], softness: float, chance: Chance) -> NDArray:
    """The cover of leaves, solid things and poles, each with its own penumbra."""
    clear, odds = np.ones(shape, np.float32), chance.permutation([1, 0.5, 0.3])
    if chance.happens(odds[0]):
        leaves = smooth_noise(shape, cells := int(chance.scale(4, 22)), chance)
        leaves += chance.uniform(0, 0.7) * smooth_noise(shape, int(2.5 * cells), chance)
        leaves += chance.uniform(0, 1.5) * smooth_noise(shape, 3, chance)
        cover = np.float32(leaves > chance.uniform(-0.3, 1))
        clear *= 1 - blur(cover, max(0.5, softness * chance.scale(0.8, 45 / cells)))
    if chance.happens(odds[1]):
        for _ in chance.count(1, 3):
            cover = _polygon(shape, chance.scale(0.1, 0.6), chance)
            clear *= 1 - blur(cover, max(0.5, softness * chance.scale(0.5, 5)))
    if chance.happens(odds[2]):
        cover = _lines(shape, chance.scale(1, 12), chance)
        clear *= 1 - blur(cover, max(0.4, softness * chance.scale(0.5, 2.5)))
    return 1 - clear


def _lines(shape: tuple[int, int], width_px: float, chance: Chance) -> NDArray:
    canvas, is_railing = np.zeros(shape, np.uint8), chance.happens(0.5)
    ends, step = chance.uniform(-0.1, 1.1, (2, 2)) * shape[::-1], chance.normal(0, 25, 2)
    for _ in chance.count(1, 6):
        cv2.line(canvas, *np.int32(ends).tolist(), 255, round(width_px), cv2.LINE_AA)
        ends = ends + (step if is_railing else chance.normal(0, 60, (2, 2)))
    return canvas / _BYTE


def _through_twigs(shape: tuple[int, int], chance: Chance) -> NDArray:
    """The share of the sun that passes a bare tree: many faint penumbrae, which overlap."""
    slant = cv2.getRotationMatrix2D((0, 0), chance.uniform(0, 180), 1)
    slant[0] /= chance.scale(1, 5) if chance.happens(0.5) else 1
    twigs = smooth_noise(shape, int(chance.scale(16, 55)), chance)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    twigs = cv2.warpAffine(twigs, slant, shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
    crown = smooth_noise(shape, chance.integers(3, 10), chance) + chance.uniform(-0.2, 1)
    depth = (crown + chance.uniform(0.2, 0.7) * twigs).clip(0) ** 1.5
    return np.exp(-chance.scale(0.5, 2) * depth)


def _railing(shape: tuple[int, int], chance: Chance) -> tuple[NDArray, NDArray]:
    """The cover of rails and posts, and of their shadow: the same lines, a little way off."""
    canvas, slant = np.zeros(shape, np.uint8), chance.normal(0, 0.3)
    for angle in (slant, np.pi / 2 + chance.normal(0, 0.15)):
        reach, width_px = 2 * max(shape) * np.r_[np.cos(angle), np.sin(angle)], chance.scale(2, 14)
        for _ in chance.count(1, 4):
            middle = chance.random(2) * shape[::-1]
            ends = np.int32([middle - reach, middle + reach]).tolist()
            cv2.line(canvas, *ends, 255, round(width_px), cv2.LINE_AA)
    cover = canvas / _BYTE
    throw = np.c_[np.eye(2) + chance.normal(0, 0.08, (2, 2)), chance.normal(0, 18, 2)]
    return blur(cover, 0.5), blur(cv2.warpAffine(cover, throw, shape[::-1]), chance.scale(0.5, 2))


def _polygon(shape: tuple[int, int], size: float, chance: Chance) -> NDArray:
    """`size` is a share of the picture's sides."""
    centre, canvas = chance.random(2) * shape[::-1], np.zeros(shape, np.uint8)
    if chance.happens(0.6):
        sides = size * max(shape) * np.exp(chance.normal(0, 0.5, 2))
        angle = chance.normal(0, chance.choice([2, 25]))
        corners = cv2.boxPoints((centre.tolist(), sides.tolist(), angle))
    else:
        angles = np.sort(chance.uniform(0, 2 * np.pi, chance.choice([4, 6, 40])))
        corners = centre + size * np.c_[np.cos(angles), np.sin(angles)] * shape[::-1]
    return cv2.fillPoly(canvas, [np.int32(corners)], 255, cv2.LINE_AA) / _BYTE
