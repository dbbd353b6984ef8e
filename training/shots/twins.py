"""Plain shapes on a traced surface, each as a shadow, as paint or as a pane.

A traced shadow is seldom an upright rectangle, and a window always is. Without these the networks
go by the shape, and not by the heat or by the texture that goes on beneath.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.filters import blur
from training.chance import Chance
from training.scenes.stage import Kind
from training.shots import composing as channel
from training.shots.materials import hue

_RADIANCE, _ALBEDO, _GLOW = (
    np.s_[..., first : first + 3] for first in (channel.RADIANCE, channel.ALBEDO, channel.GLOW)
)
_SUNLIT = 1.8  # times the shade's brightness
_WALL_ODDS = 3  # against other surfaces


def add_twins(
    scene: NDArray, surfaces: NDArray, kinds: NDArray, now: np.void, chance: Chance
) -> NDArray:
    """Change the composed `scene`, and return the cover of the new shadows.

    `surfaces` index `kinds`, and each shape stays on one.
    """
    usual_shade = 0.75 * now["skylight"] + 0.15 * now["bounce"]
    is_sunlit = scene[..., channel.SHADING] > _SUNLIT * usual_shade.mean()
    odds = np.where(kinds == Kind.WALL, _WALL_ODDS, kinds != Kind.FOLIAGE)[surfaces] * is_sunlit
    shadows = np.zeros(odds.shape, np.float32)
    if not odds.any():
        return shadows
    for place in chance.choice(odds.size, chance.integers(2, 8), p=odds.ravel() / odds.sum()):
        y, x = np.unravel_index(place, odds.shape)
        cover = _outline(odds.shape, (x, y), chance) * (surfaces == surfaces[y, x])
        left, top, width, height = cv2.boundingRect(np.uint8(cover > 0))
        box = np.s_[top : top + height, left : left + width]
        shadow = _fill(scene[box], cover[box], usual_shade, now["infrared_share"], chance)
        shadows[box] = np.maximum(shadows[box], shadow)
    return shadows


def _fill(
    scene: NDArray, cover: NDArray, usual_shade: NDArray, infrared_share: float, chance: Chance
) -> NDArray | float:
    """Make one shape a shadow, paint or a pane, and return the cover of its shadow."""
    albedo, shadow = scene[_ALBEDO], 0.0
    shading = (scene[_RADIANCE] - scene[_GLOW]) / (albedo + 1e-6)
    if (which := chance.random()) < 0.62:
        shade = usual_shade * hue(*chance.normal(0, [0.08, 0.02])) * chance.scale(0.7, 1.6)
        lost = cover[..., None] * (shading - shade).clip(0)
        kept = 1 - lost.sum(2) / (shading.sum(2) + 1e-6)
        shading, shadow = shading - lost, cover * (kept < 0.95)
        scene[..., channel.SHADING] *= kept
        # It may not have lain there long enough to cool the surface fully.
        scene[..., channel.ABSORBED] *= kept ** min(1, chance.uniform(0.3, 1.5))
    elif which < 0.82:
        paint = chance.scale(0.12, 0.6) * hue(*chance.normal([-0.05, 0], [0.15, 0.04]))
        darkening = cover[..., None] * albedo * (1 - paint)
        gained = (1 - infrared_share) * darkening.mean(2) / (1 - albedo.mean(2))
        scene[..., channel.ABSORBED] *= 1 + gained
        albedo -= darkening
    else:  # dark and often cool, like a shadow, but with a colour of its own and no texture
        pane = chance.scale(0.015, 0.15) * hue(*chance.normal([-0.08, 0.02], [0.15, 0.04]))
        albedo += cover[..., None] * (pane - albedo)
        scene[..., channel.HEAT_GAIN] *= 1 + cover * (chance.scale(0.25, 1.8) - 1)
    scene[_RADIANCE] = albedo * shading + scene[_GLOW]
    return shadow


def _outline(shape: tuple[int, ...], centre: tuple[int, int], chance: Chance) -> NDArray:
    """The cover of a box or an ellipse. Most are upright, or a little askew, as on a wall."""
    canvas, half_px = np.zeros(shape, np.uint8), chance.scale(8, 48)
    angles = np.pi / 4 + np.linspace(0, 2 * np.pi, 4 if chance.happens(0.8) else 32, False)
    corners = np.c_[np.cos(angles), np.sin(angles)] * np.exp(chance.normal([0, 0.25], 0.35))
    skew = np.eye(2) + chance.normal(0, chance.choice([0.01, 0.06, 0.3]), (2, 2))
    corners = centre + half_px * corners @ skew
    cv2.fillPoly(canvas, [np.int32(16 * corners)], 255, cv2.LINE_AA, shift=4)
    return blur(canvas / np.float32(255), chance.scale(0.3, 1.2))
