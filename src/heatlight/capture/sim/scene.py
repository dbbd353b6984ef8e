"""One physical scene, drawn from a seed: the light on its surfaces, and the heat it leaves."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft

from heatlight.capture.sim.settings import Lighting
from heatlight.capture.sim.surfaces import FLOOR_Y, Canvas, Painter, Surfaces, build_surfaces
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Points

AIR_K = 293.0
_KELVIN_PER_HEAT = 12.0
_CONDUCTION_LENGTH = 0.002  # 8 mm on a wall 4 m away
_SUN_INFRARED = 0.7  # infrared power for each unit of visible

_SUN_RGB = np.array([1.06, 1.0, 0.88], np.float32)
_SKY_RGB = np.array([0.78, 0.98, 1.32], np.float32)
_PENUMBRA_RAD = 0.035
_OPEN, _BLOCKED = (255, 255, 255), (0, 0, 0)


class Scene:
    """All layers are on the canvas. Each light is worked out when it is first asked for."""

    def __init__(self, seed: int, canvas: Canvas) -> None:
        self.seed = seed
        self.canvas = canvas
        self.surfaces: Surfaces = build_surfaces(self._rng(0), canvas)
        # The temperature with no light: near the air's, but not the same everywhere.
        self.unlit_k = AIR_K + 0.12 * canvas.mottle(self._rng(3), 5)
        self.slowness = 1.4 - 0.8 * self.surfaces.insulation  # time constants over the wall's
        self._shadings: dict[Lighting, FloatImage] = {}

    def shading(self, light: Lighting) -> FloatImage:
        if light not in self._shadings:
            self._shadings[light] = self._irradiance(light)
        return self._shadings[light]

    def _irradiance(self, light: Lighting) -> FloatImage:
        """(H, W, 3), and about 1 on the sunlit wall."""
        rng = self._rng(1 if light == "sun" else 2)
        direct, diffuse = _direct_light(rng, self.surfaces), _open_sky(self.surfaces)
        if light == "sun":  # which is warm, under a blue sky
            sky = rng.uniform(0.17, 0.25) * diffuse
            return direct[..., None] * _SUN_RGB + sky[..., None] * _SKY_RGB
        # A white floodlight, and what the room throws back of it.
        x, y = self.canvas.rays()
        aim_x, aim_y = rng.uniform(-0.15, 0.15, 2).tolist()
        beam = 1.25 / (1 + ((x - aim_x) ** 2 + (y - aim_y) ** 2) / 0.4) ** 2
        return np.dstack([direct * beam + 0.16 * diffuse] * 3)

    def warming_k(self, light: Lighting) -> FloatImage:
        """The rise in temperature once this light has been on for long.

        Absorbed heat is (β − ρ) η, the paper's Eq. 8, with β = 1 for the lamp. It spreads
        sideways until T − L² ΔT balances it.
        """
        surfaces, shading = self.surfaces, self.shading(light)
        heat = grey((1 - surfaces.albedo) * shading)
        if light == "sun":
            heat += _SUN_INFRARED * surfaces.infrared * grey(shading)
        length_px = _CONDUCTION_LENGTH * self.canvas.px_per_unit
        return _conduct(heat * _KELVIN_PER_HEAT * (0.75 + 0.5 * surfaces.insulation), length_px)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])


def _conduct(heat: FloatImage, length_px: float) -> FloatImage:
    rows, columns = (
        2 - 2 * np.cos(np.pi * np.arange(count, dtype=np.float32) / count) for count in heat.shape
    )
    return fft.idctn(fft.dctn(heat) / (1 + length_px**2 * (rows[:, None] + columns)))


def _direct_light(rng: Generator, surfaces: Surfaces) -> FloatImage:
    side = rng.choice([-1.0, 1.0])
    to_light = np.array([side * rng.uniform(0.45, 0.85), -rng.uniform(0.6, 0.9), -1.0])
    positions = surfaces.positions()
    # Off-screen occluders are shadow maps on the wall. Project each point there along the light.
    on_wall = positions[:2] + np.float32(to_light[:2, None, None]) * (positions[2] - 1)
    unblocked = surfaces.canvas.sample(_shadows_on_wall(rng, surfaces.canvas), *on_wall)
    direction = (to_light / np.linalg.norm(to_light)).astype(np.float32)
    facing = np.maximum(np.einsum("c,chw->hw", direction, surfaces.normal), 0)
    return 1.1 * facing * unblocked * _past_balls(surfaces, positions, direction)


def _past_balls(surfaces: Surfaces, positions: FloatImage, direction: FloatImage) -> FloatImage:
    """The share of the light that passes the balls; penumbrae widen with distance from them."""
    passed = np.ones_like(surfaces.depth)
    rows = _lower_rows(surfaces)
    for index, ball in enumerate(surfaces.balls):
        offset = np.array(ball.centre, np.float32)[:, None, None] - positions[:, rows]
        along = np.einsum("c,chw->hw", direction, offset)
        miss = np.sqrt(np.maximum(np.einsum("chw,chw->hw", offset, offset) - along**2, 0))
        penumbra = _PENUMBRA_RAD * np.abs(along) + 1 / surfaces.canvas.px_per_unit
        clear = np.clip(0.5 + (miss - float(ball.radius)) / penumbra, 0, 1)
        passed[rows] *= np.where((along > 0) & (surfaces.ball_index[rows] != index), clear, 1)
    return passed


def _open_sky(surfaces: Surfaces) -> FloatImage:
    """Diffuse light: stronger from above, weaker in the wall's foot and beside the balls."""
    _, y = surfaces.canvas.rays()
    foot = 1 - 0.3 * np.exp(-np.abs(y - FLOOR_Y) / 0.025) * (surfaces.ball_index < 0)
    light = ((1 - 0.35 * surfaces.normal[1]) * foot).astype(np.float32)
    rows = _lower_rows(surfaces)
    positions = surfaces.positions()[:, rows]
    for ball in surfaces.balls:
        offset = np.array(ball.centre, np.float32)[:, None, None] - positions
        distance = np.sqrt(np.einsum("chw,chw->hw", offset, offset))
        cosine = np.einsum("chw,chw->hw", offset, surfaces.normal[:, rows]) / distance
        # The 0.03 fades the occlusion to zero before the edge of these rows.
        light[rows] *= 1 - np.clip(cosine * (ball.radius / distance) ** 2 - 0.03, 0, 0.8)
    return light


def _lower_rows(surfaces: Surfaces) -> slice:
    """The rows in which the balls can cast shadows."""
    return surfaces.canvas.window(0, -0.12, 0, 1)[0]


def _shadows_on_wall(rng: Generator, canvas: Canvas) -> FloatImage:
    """The share of light that passes a railing (sharp), a near branch, and a far tree (soft)."""
    side = rng.choice([-1.0, 1.0])
    railing, branch, tree = (Painter(canvas, _OPEN) for _ in range(3))
    _railing(rng, railing, -side)
    start = np.array([side * 0.46, rng.uniform(-0.33, -0.2)])
    _branch(rng, branch, start, np.pi / 2 + side * rng.uniform(1.15, 1.45), length=0.5, forks=2)
    crown = np.array([-side * rng.uniform(0.25, 0.4), rng.uniform(-0.36, -0.28)])
    for x, y in crown + rng.normal(0, [0.09, 0.055], (16, 2)):
        tree.disc(x, y, rng.uniform(0.025, 0.055), _BLOCKED)
    passed = np.ones(canvas.size_px[::-1], np.float32)
    penumbrae = {railing: 0.0009, branch: 0.002, tree: rng.uniform(0.008, 0.016)}
    for painter, penumbra in penumbrae.items():
        passed *= canvas.blur(cv2.extractChannel(painter.layers()[0], 0), penumbra)
    return passed


def _railing(rng: Generator, painter: Painter, side: float) -> None:
    """A stair rail that climbs towards one side of the view."""
    slope, pitch, lean = rng.uniform(0.3, 0.5), rng.uniform(0.042, 0.055), rng.uniform(-0.2, 0.2)

    def rail(across: float, below: float = 0.0) -> Points:
        return np.array([side * across + lean * below, 0.1 - slope * across + below])

    first = rng.uniform(-0.08, 0.02)
    _stroke(painter, rail(first), rail(0.6), 0.016)
    _stroke(painter, rail(first, 0.045), rail(0.6, 0.045), 0.007)
    for across in np.arange(first, 0.6, pitch):
        _stroke(painter, rail(across), rail(across, 0.6), 0.02 if across == first else 0.0095)
    knob_x, knob_y = rail(first, -0.018)
    painter.disc(knob_x, knob_y, 0.018, _BLOCKED)


def _branch(
    rng: Generator, painter: Painter, start: Points, angle: float, *, length: float, forks: int
) -> None:
    steps = max(2, round(length / 0.04))
    for step in range(steps):
        angle += rng.normal(0, 0.13)
        end = start + length / steps * _heading(angle)
        _stroke(painter, start, end, 0.002 + 0.022 * length * (1 - step / steps))
        turn = (-1) ** step * rng.uniform(0.5, 1.0)
        if forks and rng.random() < 0.55:
            twig = length * 0.5 * (1 - 0.6 * step / steps)
            _branch(rng, painter, end, angle + turn, length=twig, forks=forks - 1)
        _leaf(painter, end, angle - turn, rng.uniform(0.035, 0.06))
        start = end
    _leaf(painter, start, angle, 0.05)


def _leaf(painter: Painter, stalk: Points, angle: float, length: float) -> None:
    turn = np.linspace(0, 2 * np.pi, 20)[:, None]
    along, across = (1 - np.cos(turn)) / 2, 0.22 * np.sin(turn) * np.abs(np.sin(turn)) ** 0.6
    outline = stalk + length * (along * _heading(angle) + across * _heading(angle + np.pi / 2))
    painter.polygon(outline, _BLOCKED)


def _stroke(painter: Painter, start: Points, end: Points, width: float) -> None:
    run = end - start
    half = width / 2 * np.array([-run[1], run[0]]) / np.linalg.norm(run)
    painter.polygon([start + half, end + half, end - half, start - half], _BLOCKED)


def _heading(angle: float) -> Points:
    return np.array([np.cos(angle), np.sin(angle)])
