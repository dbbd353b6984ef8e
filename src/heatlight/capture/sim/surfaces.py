"""A courtyard's surfaces, painted on a canvas: a decorated wall, paving, and round things on it.

Scene units: the colour camera is at the origin and looks along +z, with x to the right and y
down, at a wall that stands at z = 1. Canvas point (x, y) is whatever the ray (x, y, 1) meets.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from heatlight.imaging.colour import srgb_to_linear
from heatlight.model.arrays import FloatImage, Pixels, Size

HALF_WIDTH = 0.5
HALF_HEIGHT = 0.4
FLOOR_Y = 0.225

Window = tuple[slice, slice]
Colour = tuple[int, ...]  # sRGB, 0 to 255
Box = tuple[float, float, float, float]  # left, top, right, bottom

_OVERSAMPLING = 2
_LINEAR = srgb_to_linear(np.arange(256) / 255)

_RELIEF_DEPTH = 0.005

PAINTS: list[Colour] = [
    (200, 72, 56), (232, 172, 58), (42, 122, 130), (52, 88, 150), (88, 136, 82), (150, 70, 104),
]  # fmt: skip
_PLASTERS = [(230, 220, 200), (228, 204, 160), (224, 192, 172), (204, 216, 208), (226, 224, 218)]
_WHITE, _INK, _STONE = (236, 233, 224), (52, 54, 64), (188, 180, 166)
_WORDS = ["JAZZ", "LUX", "CAFE", "SOL", "EXPO", "FILM", "OPERA", "FETE"]
_CHART = [
    (116, 82, 66), (196, 148, 128), (96, 122, 158), (88, 108, 66), (130, 128, 176), (100, 188, 170),
    (216, 124, 46), (78, 92, 168), (194, 88, 98), (94, 60, 106), (158, 188, 64), (226, 162, 48),
    (54, 62, 148), (70, 148, 74), (176, 54, 60), (232, 198, 40), (186, 84, 148), (40, 134, 162),
    (240, 240, 238), (200, 200, 200), (160, 160, 160), (122, 122, 122), (86, 86, 86), (54, 54, 54),
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Canvas:
    px_per_unit: int

    @property
    def size_px(self) -> Size:
        return round(2 * HALF_WIDTH * self.px_per_unit), round(2 * HALF_HEIGHT * self.px_per_unit)

    def rays(self) -> tuple[FloatImage, FloatImage]:
        """Each pixel's x as a row and y as a column, which broadcast to the whole canvas."""
        x, y = ((np.arange(count) + 0.5) / self.px_per_unit for count in self.size_px)
        return (x - HALF_WIDTH).astype("f4")[None], (y - HALF_HEIGHT).astype("f4")[:, None]

    def window(self, left: float, top: float, right: float, bottom: float) -> Window:
        """The rows and columns that cover a box."""
        rows, columns = (
            slice(*(max(0, round((edge + half) * self.px_per_unit) + pad) for edge, pad in ends))
            for half, ends in (
                (HALF_HEIGHT, ((top, -1), (bottom, 1))),
                (HALF_WIDTH, ((left, -1), (right, 1))),
            )
        )
        return rows, columns

    def sample(self, layer: Pixels, x: FloatImage, y: FloatImage) -> FloatImage:
        """A layer's values at scene positions, mirrored beyond the canvas."""
        columns = (x + HALF_WIDTH) * self.px_per_unit - 0.5
        rows = (y + HALF_HEIGHT) * self.px_per_unit - 0.5
        return cv2.remap(layer, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def blur(self, layer: FloatImage, sigma: float) -> FloatImage:
        """A Gaussian blur whose width is in scene units."""
        return cv2.GaussianBlur(layer, (0, 0), max(sigma * self.px_per_unit, 0.3))

    def mottle(self, rng: np.random.Generator, cells: int) -> FloatImage:
        """Smooth noise of about unit strength, the same for any resolution."""
        lattice = rng.standard_normal((round(cells * HALF_HEIGHT / HALF_WIDTH), cells), np.float32)
        method = cv2.INTER_CUBIC if cells < self.size_px[0] else cv2.INTER_AREA
        return cv2.resize(lattice, self.size_px, interpolation=method)


class Finish(NamedTuple):
    """What a surface is made of. Each value runs from 0 to 1, and 0.5 is the wall's."""

    relief: float = 0.5  # how far it stands out
    infrared: float = 0.5  # how much of the light's infrared it absorbs
    insulation: float = 0.5  # how hot, and how quickly, a given heat makes it

    def as_colour(self) -> Colour:
        return tuple(round(255 * part) for part in self)


class Painter:
    def __init__(self, canvas: Canvas, background: Colour) -> None:
        self._scale = canvas.px_per_unit * _OVERSAMPLING
        size = (canvas.size_px[0] * _OVERSAMPLING, canvas.size_px[1] * _OVERSAMPLING)
        self._colour = Image.new("RGB", size, background)
        self._finish = Image.new("RGB", size, Finish().as_colour())
        self._pens = ImageDraw.Draw(self._colour), ImageDraw.Draw(self._finish)

    def polygon(self, points: Iterable[Any], colour: Colour, finish: Finish | None = None) -> None:
        """With no finish, this is a coat of paint on whatever is there."""
        corners = [self._pixel(x, y) for x, y in points]
        self._pens[0].polygon(corners, fill=colour)
        if finish is not None:
            self._pens[1].polygon(corners, fill=finish.as_colour())

    def box(self, box: Box, colour: Colour, finish: Finish | None = None) -> None:
        left, top, right, bottom = box
        self.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], colour, finish)

    def disc(
        self, x: float, y: float, radius: float, colour: Colour, finish: Finish | None = None
    ) -> None:
        self.polygon(arc(x, y, radius, 2 * np.pi), colour, finish)

    def text(self, x: float, y: float, words: str, height: float, colour: Colour) -> None:
        font = ImageFont.load_default(size=max(1.0, height * self._scale))
        weight = round(0.025 * height * self._scale)
        self._pens[0].text(self._pixel(x, y), words, colour, font, "mm", stroke_width=weight)

    def layers(self) -> tuple[FloatImage, FloatImage]:
        """Linear RGB albedo, and the three values of the finish."""
        albedo = cv2.LUT(np.asarray(self._colour.reduce(_OVERSAMPLING)), _LINEAR)
        return albedo, np.asarray(self._finish.reduce(_OVERSAMPLING), np.float32) / np.float32(255)

    def _pixel(self, x: float, y: float) -> tuple[float, float]:
        return (x + HALF_WIDTH) * self._scale, (y + HALF_HEIGHT) * self._scale


def arc(x: float, y: float, radius: float, angle: float) -> Iterable[tuple[float, float]]:
    angles = np.linspace(0, angle, 48)
    return zip(x + radius * np.cos(angles), y - radius * np.sin(angles), strict=True)


def vary(rng: np.random.Generator, colour: Colour, amount: float) -> Colour:
    """The colour made a little lighter or darker, and tinted less than that."""
    factors = 1 + amount * (rng.uniform(-1, 1) + 0.25 * rng.uniform(-1, 1, 3))
    return tuple(np.clip(np.multiply(colour, factors), 30, 242).astype(int).tolist())


def pick(rng: np.random.Generator, colours: Sequence[Colour]) -> Colour:
    return colours[int(rng.integers(len(colours)))]


@dataclass(frozen=True, slots=True)
class Ball:
    centre: tuple[float, float, float]
    radius: float
    colours: tuple[Colour, ...]  # stripes around `axis`, in turn
    axis: tuple[float, float, float] = (0.0, 1.0, 0.0)
    stripes: int = 1
    roughness: float = 0.0
    insulation: float = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Surfaces:
    canvas: Canvas
    albedo: FloatImage  # (H, W, 3)
    infrared: FloatImage  # this and the next as in `Finish`
    insulation: FloatImage
    depth: FloatImage  # z
    normal: FloatImage  # (3, H, W)
    ball_index: NDArray[np.int8]  # -1 for the wall and the floor
    balls: tuple[Ball, ...]

    def positions(self) -> FloatImage:
        """(3, H, W), in scene units."""
        x, y = self.canvas.rays()
        return np.stack([x * self.depth, y * self.depth, self.depth])


def build_surfaces(rng: Generator, canvas: Canvas) -> Surfaces:
    albedo, finish = paint_wall(rng, canvas)
    relief, infrared, insulation = (np.ascontiguousarray(finish[..., part]) for part in range(3))
    _, y = canvas.rays()
    height = _RELIEF_DEPTH * canvas.blur(relief, 0.001) + 0.00012 * canvas.mottle(rng, 90)
    slope_y, slope_x = np.gradient(height, 1 / canvas.px_per_unit)
    normal = np.stack([-slope_x, -slope_y, np.full_like(height, -1)])
    normal /= np.sqrt(1 + slope_x**2 + slope_y**2)
    normal[:, y[:, 0] > FLOOR_Y] = np.array([0, -1, 0])[:, None, None]
    depth = np.tile(FLOOR_Y / np.maximum(y, FLOOR_Y), (1, canvas.size_px[0])).astype(np.float32)
    balls = tuple(sorted(_props(rng), key=lambda ball: -ball.centre[2]))
    ball_index = np.full(depth.shape, -1, np.int8)
    surfaces = Surfaces(canvas, albedo, infrared, insulation, depth, normal, ball_index, balls)
    grain = np.stack([canvas.mottle(rng, 170) for _ in range(3)])
    for index in range(len(balls)):
        _draw_ball(surfaces, index, grain)
    return surfaces


def _props(rng: Generator) -> list[Ball]:
    """A clipped shrub in a round pot, a stone ball and a child's ball."""
    places = rng.permutation([-0.28, -0.11, 0.12, 0.29])[:3]
    pot_x, stone_x, toy_x = places + rng.uniform(-0.025, 0.025, 3)
    pot, shrub, stone, toy = rng.uniform([0.042, 0.052, 0.04, 0.03], [0.05, 0.064, 0.052, 0.038])
    tilt = rng.uniform(-0.9, 0.9)
    clay, green, white = (192, 112, 74), (92, 134, 62), (234, 232, 226)
    toy_axis = (np.sin(tilt), 0.9 * np.cos(tilt), 0.436 * np.cos(tilt))
    toy_colours = (pick(rng, PAINTS), white)
    return [
        Ball((pot_x, FLOOR_Y - 0.8 * pot, 0.915), pot, (clay, clay, white), stripes=8),
        Ball((pot_x, FLOOR_Y - 1.4 * pot - 0.8 * shrub, 0.914), shrub, (green,), roughness=0.22),
        Ball((stone_x, FLOOR_Y - stone, 0.9), stone, ((208, 202, 190),), insulation=0.35),
        Ball((toy_x, FLOOR_Y - toy, 0.84), toy, toy_colours, toy_axis, stripes=5, insulation=0.75),
    ]


def _draw_ball(surfaces: Surfaces, index: int, grain: FloatImage) -> None:
    ball, canvas = surfaces.balls[index], surfaces.canvas
    centre = np.array(ball.centre, np.float32)[:, None, None]
    middle_x, middle_y, reach = np.divide([*ball.centre[:2], 1.3 * ball.radius], ball.centre[2])
    rows, columns = window = canvas.window(
        middle_x - reach, middle_y - reach, middle_x + reach, middle_y + reach
    )
    x, y = canvas.rays()
    rays = np.stack(np.broadcast_arrays(x[:, columns], y[rows], np.float32(1)))
    rays /= np.linalg.norm(rays, axis=0)
    bumps = ball.roughness * grain[:, rows, columns]
    radius = ball.radius * (1 + 0.12 * bumps[0])
    along = (rays * centre).sum(axis=0)
    miss = np.linalg.norm(centre - along * rays, axis=0)
    point = rays * (along - np.sqrt(np.maximum(radius**2 - miss**2, 0)))
    in_front = point[2] < surfaces.depth[window]
    cover = np.clip(0.5 + (radius - miss) * canvas.px_per_unit, 0, 1) * in_front
    normal = (point - centre) / ball.radius + bumps
    normal /= np.linalg.norm(normal, axis=0)

    latitude = np.tensordot(ball.axis, point - centre, 1) / ball.radius
    stripe = ((latitude + 1) / 2 * ball.stripes).astype(int) % len(ball.colours)
    albedo = srgb_to_linear(np.divide(ball.colours, 255))[stripe] * np.exp(bumps[1])[..., None]
    albedo = canvas.blur(albedo, 0.6 / canvas.px_per_unit)
    surfaces.albedo[window] += cover[..., None] * (albedo - surfaces.albedo[window])
    solid = cover > 0.5
    surfaces.depth[window][solid] = point[2][solid]
    surfaces.normal[:, rows, columns][:, solid] = normal[:, solid]
    surfaces.infrared[window][solid] = 0.5
    surfaces.insulation[window][solid] = ball.insulation
    surfaces.ball_index[window][solid] = index


def paint_wall(rng: Generator, canvas: Canvas) -> tuple[FloatImage, FloatImage]:
    """The albedo and finish of the wall and the floor."""
    painter = Painter(canvas, vary(rng, pick(rng, _PLASTERS), 0.03))
    dado_y = rng.uniform(0.07, 0.11)
    (_bricks if rng.random() < 0.6 else _tiles)(rng, painter, dado_y)
    painter.box((-HALF_WIDTH, dado_y - 0.009, HALF_WIDTH, dado_y), _STONE, Finish(relief=0.9))
    features = [_door if rng.random() < 0.65 else _window, _notices, _mural]
    for feature, x in zip(rng.permutation(3), (-0.255, 0.0, 0.255), strict=True):
        features[feature](rng, painter, x + rng.uniform(-0.012, 0.012))
    _paving(rng, painter)
    albedo, finish = painter.layers()
    weathering = 1 + 0.015 * canvas.mottle(rng, 14) + 0.012 * canvas.mottle(rng, 220)
    return np.clip(albedo * weathering[..., None], 0.02, 0.92), finish


def _bricks(rng: Generator, painter: Painter, top: float) -> None:
    colour = pick(rng, [(172, 96, 70), (186, 124, 86), (150, 84, 72)])
    painter.box((-HALF_WIDTH, top, HALF_WIDTH, FLOOR_Y), (196, 186, 170), Finish(relief=0.35))
    for row, y in enumerate(np.arange(top + 0.002, FLOOR_Y, 0.021)):
        for x in np.arange(-HALF_WIDTH - 0.028 * (row % 2), HALF_WIDTH, 0.056):
            painter.box((x, y, x + 0.052, y + 0.017), vary(rng, colour, 0.14), Finish(infrared=0.6))


def _tiles(rng: Generator, painter: Painter, top: float) -> None:
    colour, side = pick(rng, PAINTS[2:5]), 0.044
    painter.box((-HALF_WIDTH, top, HALF_WIDTH, FLOOR_Y), _STONE, Finish(relief=0.38))
    for row, y in enumerate(np.arange(top + side / 2, FLOOR_Y + side, side)):
        for column, x in enumerate(np.arange(-HALF_WIDTH, HALF_WIDTH + side, side)):
            ground, motif = (colour, _WHITE) if (row + column) % 2 else (_WHITE, colour)
            half, arm = side / 2 - 0.001, side / 3
            painter.box((x - half, y - half, x + half, y + half), vary(rng, ground, 0.04), Finish())
            painter.polygon([(x - arm, y), (x, y - arm), (x + arm, y), (x, y + arm)], motif)
            painter.disc(x, y, side / 9, PAINTS[1])


def _door(rng: Generator, painter: Painter, x: float) -> None:
    colour, half, top = pick(rng, PAINTS), 0.082, rng.uniform(-0.17, -0.13)
    for margin, paint, finish in (
        (0.016, _STONE, Finish(relief=0.95, insulation=0.4)),
        (0.0, _INK, Finish(relief=0.05, insulation=0.8)),
    ):
        painter.box((x - half - margin, top, x + half + margin, FLOOR_Y), paint, finish)
        painter.polygon(arc(x, top, half + margin, np.pi), paint, finish)
    wood, plank = Finish(relief=0.25, infrared=0.4, insulation=0.8), 2 * half / 6
    for left in x - half + plank * np.arange(6):
        across = np.linspace(left + 0.0008, left + plank - 0.0008, 8)
        arch = top - np.sqrt(half**2 - (across - x) ** 2)
        outline = [*zip(across, arch, strict=True), (across[-1], FLOOR_Y), (across[0], FLOOR_Y)]
        painter.polygon(outline, vary(rng, colour, 0.06), wood)
    for y in (top + 0.02, FLOOR_Y - 0.06):
        painter.box((x - half, y, x + 0.02, y + 0.009), _INK, Finish(0.45, 0.6, 0.8))
    painter.disc(x + 0.06, 0.04, 0.007, PAINTS[1], Finish(0.7, 0.4, 0.8))
    painter.box((x - 0.022, top + 0.05, x + 0.022, top + 0.085), _WHITE)
    painter.text(x, top + 0.0675, str(rng.integers(2, 99)), 0.028, _INK)


def _window(rng: Generator, painter: Painter, x: float) -> None:
    colour, top = pick(rng, PAINTS), rng.uniform(-0.24, -0.2)
    bottom = top + 0.23
    painter.box((x - 0.098, top - 0.014, x + 0.098, bottom), _WHITE, Finish(relief=0.75))
    painter.box((x - 0.108, bottom, x + 0.108, bottom + 0.015), _STONE, Finish(relief=1.0))
    for left in (x - 0.084, x + 0.001):
        painter.box((left, top, left + 0.083, bottom), colour, Finish(0.5, 0.4, 0.8))
        for y in np.arange(top + 0.012, bottom - 0.02, 0.0175):
            slat = (left + 0.011, y, left + 0.072, y + 0.013)
            painter.box(slat, vary(rng, colour, 0.07), Finish(0.15, 0.4, 0.8))


def _notices(rng: Generator, painter: Painter, x: float) -> None:
    paper = Finish(relief=0.56, infrared=0.4, insulation=0.6)
    top = rng.uniform(-0.275, -0.255)
    grounds = rng.permutation(len(PAINTS))
    for index, word in enumerate(rng.choice(_WORDS, 2, replace=False)):
        middle, y = x + 0.112 * (index - 0.5), top + rng.uniform(0, 0.02)
        ground, accent = PAINTS[grounds[index]], PAINTS[grounds[index + 2]]
        painter.box((middle - 0.051, y, middle + 0.051, y + 0.145), _WHITE, paper)
        painter.box((middle - 0.046, y + 0.005, middle + 0.046, y + 0.1), ground)
        if index:
            for width, paint in ((0.04, _WHITE), (0.022, accent)):
                peak = (middle, y + 0.1 - 2 * width)
                painter.polygon([(middle - width, y + 0.1), peak, (middle + width, y + 0.1)], paint)
        else:
            painter.disc(middle, y + 0.052, 0.035, _WHITE)
            painter.disc(middle + 0.008, y + 0.046, 0.02, accent)
        painter.text(middle, y + 0.122, str(word), 0.027, _INK)
    left, top, pitch = x - 0.093, top + 0.18, 0.031
    painter.box((left - 0.005, top - 0.005, x + 0.094, top + 4 * pitch + 0.001), _INK, paper)
    for index, colour in enumerate(_CHART):
        patch_x, patch_y = left + pitch * (index % 6), top + pitch * (index // 6)
        painter.box((patch_x, patch_y, patch_x + 0.027, patch_y + 0.027), colour)


def _mural(rng: Generator, painter: Painter, x: float) -> None:
    y, paints = rng.uniform(-0.15, -0.11), [PAINTS[i] for i in rng.permutation(len(PAINTS))]
    if rng.random() < 0.5:
        petals = int(rng.integers(6, 10)) * 2
        for petal in range(petals):
            angles = 2 * np.pi * (petal + np.array([-0.55, 0, 0.55])) / petals
            radii = np.array([0.068, 0.118 - 0.016 * (petal % 2), 0.068])
            tips = zip(x + radii * np.cos(angles), y + radii * np.sin(angles), strict=True)
            painter.polygon(tips, PAINTS[petal % 2])
        for radius, paint in zip((0.064, 0.046, 0.03), (paints[0], _WHITE, paints[1]), strict=True):
            painter.disc(x, y, radius, paint)
        return
    for radius, paint in zip(np.linspace(0.108, 0.028, 5), paints, strict=False):
        for band, colour in ((radius, paint), (radius - 0.016, _WHITE)):
            painter.polygon(arc(x, y, band, np.pi), colour)
            painter.box((x - band, y, x + band, 0.035), colour)


def _paving(rng: Generator, painter: Painter) -> None:
    colours = [(190, 176, 154), pick(rng, [(168, 116, 92), (128, 128, 130), (170, 158, 140)])]
    painter.box((-HALF_WIDTH, FLOOR_Y, HALF_WIDTH, HALF_HEIGHT), (104, 96, 86), Finish())
    side, joint = 0.085, 0.003
    for row, far in enumerate(np.arange(1.0, 0.55, -side)):
        for column, left in enumerate(np.arange(-0.6, 0.6, side)):
            right, near = left + side - joint, far - side + joint
            corners = [(left, far), (right, far), (right, near), (left, near)]
            colour = vary(rng, colours[(row + column) % 2], 0.07)
            slab = Finish(infrared=0.55, insulation=0.4)
            painter.polygon([(x / z, FLOOR_Y / z) for x, z in corners], colour, slab)
