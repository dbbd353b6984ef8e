"""What real cameras do to each band."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.filters import blur, filled, resized
from heatlight.imaging.colour import grey
from training.chance import Chance
from training.shots.materials import hue

_GAMMA = 2.2
_LUMA = np.array([0.3, 0.55, 0.15])


def smooth_noise(shape: tuple[int, ...], cells: int, chance: Chance) -> NDArray:
    coarse = chance.standard_normal((cells, cells, *shape[2:]), np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


@dataclass(frozen=True)
class Look:
    """A colour camera's response to light, the same at every pixel."""

    gains: NDArray
    softness_px: float
    veil: NDArray = field(default_factory=lambda: np.zeros(3))  # stray light
    shoulder: float = 0.0
    contrast: float = 1.0
    s_curve: float = 0.0
    lift: float = 0.0  # of black, which is crushed if this is negative
    saturation: float = 1.0
    sharpening: float = 0.0  # leaves a pale hairline along a shadow's edge
    sharpening_px: float = 1.0
    colour_blur_px: float = 0.0  # noise reduction, which bleeds a lit surface's colour into shade
    is_linear: bool = True

    def __call__(self, radiance: NDArray) -> NDArray:
        """Linear light to values encoded for display, from 0 to 1."""
        light = cv2.transform(
            blur(radiance, self.softness_px), np.c_[np.diag(self.gains), self.veil]
        )
        light *= (1 + self.shoulder) / (1 + self.shoulder * light)
        encoded = np.minimum(light + 1e-9, 1) ** np.float32(self.contrast / _GAMMA)
        encoded += self.s_curve * encoded * (1 - encoded) * (2 * encoded - 1)
        mixing = self.saturation * np.eye(3) + (1 - self.saturation) * _LUMA
        encoded = cv2.transform(encoded, mixing * (1 - self.lift)) + self.lift
        if self.colour_blur_px:
            colour = cv2.transform(encoded, np.eye(3) - _LUMA)
            encoded += blur(colour, self.colour_blur_px) - colour
        if self.sharpening:
            detail = encoded - blur(encoded, self.sharpening_px)
            encoded += self.sharpening * detail.clip(-0.15, 0.15)
        return encoded.clip(0, 1)


def evenly_lit(look: Look, even: NDArray, radiance: NDArray) -> NDArray:
    """The decoded picture of `even`. Pale paint keeps the detail that `radiance` shows in shade."""
    peak, own_peak = (
        np.maximum.reduce(cv2.split(x * np.float32(look.gains))) for x in (even, radiance)
    )
    excess = blur(np.maximum(peak / np.maximum(own_peak, 0.95), 1), look.softness_px)[..., None]
    middle, top = (decoded(look(np.float32([[x / look.gains]]))).mean() for x in (0.3, 0.9))
    return decoded(look(even / excess)) * excess ** np.float32(np.log(top / middle) / np.log(3))


def decoded(encoded: NDArray) -> NDArray:
    return np.maximum(encoded, 1e-6) ** np.float32(_GAMMA) * (encoded > 1e-3)


def draw_look(
    white: float, is_outdoors: bool, is_linear: bool, most_colour_blur_px: float, chance: Chance
) -> Look:
    """`white` is the radiance of the brightest surfaces."""
    cast = 2.2 if chance.happens(0.2) else 1  # the cheap colour cameras of thermal handhelds
    balance = hue(*chance.normal(0, [0.09 * cast, 0.035 * cast])) / white
    softness_px = chance.scale(0.2, 0.6) if chance.happens(0.8) else chance.uniform(0.6, 1.1)
    if is_linear or chance.happens(0.17 if is_outdoors else 0.55):
        return Look(balance * chance.scale(0.3, 0.85), softness_px)
    is_washed_out, is_grey = chance.happens(0.3 if is_outdoors else 0.1), chance.happens(0.05)
    return Look(
        gains=balance * chance.scale(0.3, 1.15),
        softness_px=softness_px,
        veil=chance.scale(0.0005, 0.06 if is_washed_out else 0.008)
        * hue(*chance.normal(0, [0.15, 0.05])),
        shoulder=chance.scale(0.05, 2.5),
        contrast=chance.scale(0.6, 1.1) if is_washed_out else chance.scale(0.8, 1.5),
        s_curve=chance.uniform(-0.1, 0.3 if is_washed_out else 0.8),
        lift=chance.uniform(0.05, 0.33) if is_washed_out else chance.uniform(-0.12, 0.04),
        saturation=0
        if is_grey
        else chance.scale(0.55, 1.2)
        if is_washed_out
        else chance.scale(0.8, 1.5),
        sharpening=chance.uniform(0.1, 0.9) * chance.happens(0.45),
        sharpening_px=chance.uniform(0.6, 1.3),
        colour_blur_px=chance.uniform(0.5, most_colour_blur_px) * chance.happens(0.45),
        is_linear=False,
    )


def local_tone_mapping(radiance: NDArray, chance: Chance) -> NDArray:
    """Phones brighten wide shadows, and lenses darken the corners."""
    height, width = radiance.shape[:2]
    level = resized(grey(radiance), (width // 8, height // 8))
    level = blur(np.log(level / (level.mean() + 1e-9) + 0.05), chance.scale(1, 4))
    gain = -chance.uniform(0, 0.36) * chance.happens(0.35) * level
    gain += chance.scale(0.005, 0.08) * smooth_noise(level.shape, 2, chance)
    return radiance * resized(np.exp(gain), (width, height))[..., None]


def spoiled(encoded: NDArray, look: Look, chance: Chance) -> NDArray:
    """Noise and compression, which belong to neither layer."""
    if look.is_linear and chance.happens(0.25):
        return encoded
    noise = chance.standard_normal(encoded.shape[:2], np.float32)[..., None]
    encoded = encoded + noise * np.float32(chance.scale(0.0007, 0.012)) * (encoded > 1e-3)
    if look.is_linear:
        return encoded.clip(0, 1)
    if look.saturation and chance.happens(0.3):
        encoded = _colour_faults(encoded, chance)
    picture = np.uint8(encoded.clip(0, 1) * 255 + 0.5)
    if chance.happens(0.55):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(chance.uniform(80, 99))]
        picture = cv2.imdecode(cv2.imencode(".jpg", picture[..., ::-1], quality)[1], 1)[..., ::-1]
    return picture / np.float32(255)


def _colour_faults(encoded: NDArray, chance: Chance) -> NDArray:
    """A lens's fringes, and the blotches that noise reduction leaves."""
    shift_x, shift_y = chance.normal(0, 0.15, 2) * chance.happens(0.6)
    lean = np.float32([[0, -shift_y, 0], [-shift_x, 0, shift_x], [0, shift_y, 0]]) / 2
    height, width = encoded.shape[:2]
    blotches = chance.standard_normal((height // 4, width // 4), np.float32)
    fault = resized(blotches * np.float32(chance.scale(0.001, 0.007)), (width, height))
    red, green, blue = cv2.split(encoded)
    fault = (fault + cv2.filter2D(green, -1, lean)) * (green > 1e-3)
    return cv2.merge([red + fault, green, blue + chance.sign() * fault])


def street_lamps(radiance: NDArray, chance: Chance) -> NDArray:
    """Pools of coloured light, and the lamps' own glare."""
    shape = radiance.shape
    pools = chance.uniform(0.3, 1.2) * smooth_noise(shape[:2], chance.integers(3, 7), chance)
    colours = chance.uniform(0.03, 0.3) * smooth_noise(shape, 4, chance)
    radiance = radiance * np.exp(pools[..., None] + colours)
    usual, (y, x) = radiance.mean(), np.indices(shape[:2], np.float32)
    for _ in range(int(chance.scale(0.7, 16))):
        centre_y, centre_x = chance.normal(0.42, 0.18) * shape[0], chance.random() * shape[1]
        spread = ((x - centre_x) ** 2 + (y - centre_y) ** 2) / chance.scale(0.5, 3.5) ** 2
        glare = usual * chance.scale(8, 80) * (1 + spread) ** -chance.uniform(1, 1.8)
        radiance += glare[..., None] * hue(chance.normal(0.2, 0.7), chance.normal(0, 0.3))
    return radiance


def aligned_thermogram(heat: NDArray, look: Look, chance: Chance) -> NDArray:
    """As through a beam splitter, or as a paper simulates it."""
    heat = blur(heat, look.softness_px if chance.happens(0.65) else chance.uniform(0.5, 1.3))
    noise = chance.scale(0.0005, 0.02) * chance.happens(0.7) * heat.std()
    return heat + np.float32(noise) * chance.standard_normal(heat.shape, np.float32)


def thermogram(
    heat: NDArray, nearness: NDArray, is_outdoors: bool, pixel_px: float, chance: Chance
) -> NDArray:
    """The heat as a thermal camera beside the other delivers it, after a rough alignment."""
    height, width = shape = heat.shape
    error_px = chance.scale(0.2, 1.5) if is_outdoors else chance.scale(0.05, 0.8)
    error_px *= pixel_px**0.5  # a coarse image is aligned less well
    offsets = error_px * 0.7 * smooth_noise((*shape, 2), 3, chance)
    offsets += (blur(nearness, 1.5) - 1)[..., None] * np.float32(
        chance.normal(0, error_px * 0.6, 2)
    )
    y, x = np.indices(shape, np.float32)
    heat = cv2.remap(
        heat, x + offsets[..., 0], y + offsets[..., 1], 1, borderMode=cv2.BORDER_REFLECT
    )
    heat = resized(
        blur(heat, chance.scale(0.35, 1.2)), (int(width / pixel_px), int(height / pixel_px))
    )
    # The sky may lie far below this range, which sets the noise and a display's black.
    is_surface = resized(nearness, heat.shape[::-1])[::2, ::2] > 0
    ordered = np.sort(heat[::2, ::2][is_surface | (is_surface.mean() < 0.1)])
    low, high = ordered[len(ordered) // 50], ordered[-len(ordered) // 50]
    heat = (heat - low) / (high - low + 0.02)
    heat += chance.scale(0.0007, 0.016) * chance.standard_normal(heat.shape, np.float32)
    heat += chance.scale(0.0003, 0.008) * chance.standard_normal(heat.shape[1], np.float32)
    heat += chance.scale(0.003, 0.1) * smooth_noise(heat.shape, 3, chance)  # a lens's own warmth
    if chance.happens(0.65 if is_outdoors else 0.2):
        heat = _for_display(heat, chance)
    return cv2.resize(heat, (width, height), interpolation=cv2.INTER_CUBIC)


def _for_display(heat: NDArray, chance: Chance) -> NDArray:
    """Automatic gain, detail enhancement and eight bits."""
    below = np.minimum(heat, 0)
    heat += below / (1 - below / chance.scale(0.03, 1)) - below  # few greys go to the empty sky
    heat = (heat - heat.min()) / (1 - heat.min())
    if chance.happens(0.5):
        knots = np.sort(heat[::2, ::2], axis=None)
        knots = knots[np.linspace(0, len(knots) - 1, 9, dtype=int)]
        heat += chance.random() * (np.interp(heat, knots, np.linspace(0, 1, 9)) - heat)
    if chance.happens(0.45):
        heat += chance.scale(0.3, 2) * (heat - blur(heat, chance.scale(1, 7))).clip(-0.15, 0.15)
    black = chance.uniform(0, 0.25) if chance.happens(0.3) else -0.03
    heat = ((heat - black) / (chance.uniform(0.95, 1.3) - black)).clip(0, 1)
    return np.round(255 * heat ** np.float32(chance.scale(0.8, 1.9)))


def partly_unseen(thermal: NDArray, chance: Chance) -> tuple[NDArray, NDArray]:
    """A narrower thermal view, or a user's mask. Returns the image and where it has heat."""
    has_heat = np.ones(thermal.shape, bool)
    if (which := chance.random()) < 0.05:
        y, x = np.indices(thermal.shape) / max(thermal.shape) - 0.5
        angle = chance.integers(4) * np.pi / 2 + chance.normal(0, 0.05)
        has_heat = x * np.cos(angle) + y * np.sin(angle) < chance.uniform(-0.2, 0.47)
    elif which < 0.1:
        has_heat = smooth_noise(thermal.shape, chance.integers(3, 7), chance) < chance.normal(
            0.5, 0.7
        )
    elif which < 0.115:
        has_heat[:] = False
    return filled(thermal, has_heat), has_heat
