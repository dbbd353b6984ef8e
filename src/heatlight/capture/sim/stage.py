"""What the two cameras see, before any sensor, and how that changes with time."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import cv2
import numpy as np

from heatlight.capture.sim.boards import HeldBoard, numbered_pose
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.scene import Scene
from heatlight.capture.sim.settings import Lighting
from heatlight.capture.sim.surfaces import Canvas
from heatlight.model.arrays import FloatImage
from heatlight.model.board import Board
from heatlight.model.frame import Band

LENS_BLUR_PX = {"visible": 0.45, "thermal": 0.55}
_CANVAS_OVERSAMPLING = 1.15

Card = Literal["cap", "grey", "wedge", "blank"]
_SETTLED_TIME_CONSTANTS = 15
_SWAY_PX = 40
_LENS_CAP_K = 296.0

_SKIN = {"visible": np.array([0.55, 0.36, 0.27], np.float32), "thermal": np.array(306, np.float32)}
_FRACTION_BITS = 4
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTLINE_M = np.stack([0.05 * np.cos(_ANGLES), 0.09 * np.sin(_ANGLES), np.ones(48)], axis=1)


class Projection(NamedTuple):
    """Takes canvas layers to one camera's pixels."""

    canvas: Canvas
    x: FloatImage
    y: FloatImage
    blur: float

    @classmethod
    def of(cls, scene: Scene, optics: Optics, band: Band) -> "Projection":
        """Follow each pixel's ray to the surface that it meets, which gives true parallax."""
        centre_m, rays = optics.rays(band)
        centre_x, centre_y, _ = (centre_m / optics.settings.distance_m).tolist()
        slope_x, slope_y = rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2]
        x, y, nearest = slope_x + centre_x, slope_y + centre_y, np.full_like(slope_x, np.inf)
        # A ray can meet a near thing and then the wall, so it is followed from several depths.
        for start in np.linspace(1, scene.surfaces.depth.min(), 12 if centre_m.any() else 0):
            depth: FloatImage = np.full_like(slope_x, start)
            for _ in range(4):
                met_x, met_y, before = slope_x + centre_x / depth, slope_y + centre_y / depth, depth
                depth = scene.canvas.sample(scene.surfaces.depth, met_x, met_y)
            is_met = (start == 1) | (depth < nearest - 0.02) & (abs(depth - before) < 0.01)
            x, y, nearest = np.where(is_met, [met_x, met_y, depth], [x, y, nearest])
        return cls(scene.canvas, x, y, LENS_BLUR_PX[band] / optics.lens(band).focal_px[1])

    def __call__(self, layer: FloatImage) -> FloatImage:
        return self.canvas.sample(self.canvas.blur(layer, self.blur), self.x, self.y)


_scene = lru_cache(maxsize=2)(Scene)
_pose = lru_cache(maxsize=4)(numbered_pose)


def scene_seen_by(optics: Optics, seed: int) -> Scene:
    """The seed's scene, drawn finely enough for both cameras."""
    focal_px = max(optics.lens(band).focal_px[1] for band in ("visible", "thermal"))
    return _scene(seed, Canvas(5 * round(_CANVAS_OVERSAMPLING * focal_px / 5)))


@lru_cache(maxsize=2)
class View:
    """A scene's albedo and shading on the visible pixels, and its heat on the thermal ones."""

    def __init__(self, optics: Optics, seed: int, lights: frozenset[Lighting]) -> None:
        scene = scene_seen_by(optics, seed)
        visible, thermal = (Projection.of(scene, optics, band) for band in ("visible", "thermal"))
        self.albedo = visible(scene.surfaces.albedo)
        self.shading = {light: visible(scene.shading(light)) for light in lights}
        self.unlit_k = thermal(scene.unlit_k)
        self.warming_k = {light: thermal(scene.warming_k(light)) for light in lights}
        self.time_constant_s = thermal(scene.slowness) * np.float32(optics.settings.time_constant_s)


class LightStep(NamedTuple):
    time_ns: int
    light: Lighting
    step: float


class WavedBoard(NamedTuple):
    """A board that is held still at one pose after another."""

    board: Board
    since_ns: int
    hold_s: float


@dataclass(eq=False)
class Stage:
    """The simulator's immutable state. Its scene is rendered up front, so no grab waits for it."""

    seed: int
    optics: Optics
    strengths: dict[Lighting, float]
    changes: tuple[LightStep, ...] = ()  # those that the heat may still be following
    board: HeldBoard | WavedBoard | None = None
    card: Card | None = None  # fills the colour camera's view; "blank" fills both
    hand_since_ns: int | None = None
    speed_px_s: float = 0.0
    shutter_closed_ns: int = 0  # when the shutter was last commanded

    def __post_init__(self) -> None:
        self.view = View(self.optics, self.seed, frozenset(self.strengths))

    def shading(self) -> FloatImage:
        lights = (self.view.shading[light] * level for light, level in self.strengths.items())
        return sum(lights, np.zeros_like(self.view.albedo))

    def moment(self, time_ns: int) -> "Moment":
        board = self.board
        if isinstance(board, WavedBoard):
            index = max(0, int((time_ns - board.since_ns) / 1e9 / board.hold_s))
            board = HeldBoard(board.board, _pose(board.board, self.optics, index))
        travel_px = self.speed_px_s * time_ns / 1e9
        shift_px = abs(travel_px % (2 * _SWAY_PX) - _SWAY_PX) - _SWAY_PX / 2 if travel_px else 0.0
        since_ns = self.hand_since_ns
        hand_m = None if since_ns is None else hand_offset_m((time_ns - since_ns) / 1e9)
        warming_at_ns = time_ns if self.unsettled_changes(time_ns) else None
        return Moment(self, board, shift_px, warming_at_ns, hand_m)

    def unsettled_changes(self, time_ns: int) -> tuple[LightStep, ...]:
        settled_ns = _SETTLED_TIME_CONSTANTS * self.optics.settings.time_constant_s * 1e9
        return tuple(change for change in self.changes if time_ns - change.time_ns < settled_ns)


class Moment(NamedTuple):
    """The stage at one time. Equal moments look the same, so a camera draws each only once."""

    stage: Stage
    board: HeldBoard | None
    shift_px: float
    warming_at_ns: int | None  # None once the heat has settled
    hand_offset_m: float | None

    def radiance(self) -> FloatImage:
        """(H, W, 3) on the visible pixels; a white surface in the sun is about 1."""
        stage = self.stage
        if stage.card:
            width = stage.view.albedo.shape[1]
            steps = np.logspace(-4, 1, 11)[np.arange(width) * 11 // width, None]
            row = {"cap": 0.0, "grey": 0.18, "blank": 0.7, "wedge": steps}[stage.card]
            return np.full_like(stage.view.albedo, row)
        return self._finish(stage.view.albedo * stage.shading(), "visible")

    def temperature_k(self) -> FloatImage:
        stage, view = self.stage, self.stage.view
        if stage.card == "blank":
            return np.full_like(view.unlit_k, _LENS_CAP_K)
        kelvin = view.unlit_k.copy()
        for light, level in stage.strengths.items():
            kelvin += level * view.warming_k[light]
        if self.warming_at_ns is not None:
            for change in stage.unsettled_changes(self.warming_at_ns):
                elapsed_s = max(0, self.warming_at_ns - change.time_ns) / 1e9
                to_come = np.exp(-elapsed_s / view.time_constant_s)
                kelvin -= change.step * to_come * view.warming_k[change.light]
        return self._finish(kelvin, "thermal")

    def _finish(self, picture: FloatImage, band: Band) -> FloatImage:
        optics = self.stage.optics
        if self.board:
            picture = self.board.draw_over(picture, optics, band)
        if self.hand_offset_m is not None:
            picture = draw_hand(picture, self.hand_offset_m, optics, band)
        if self.shift_px:
            scale = optics.lens(band).focal_px[0] / optics.lens("visible").focal_px[0]
            shift = np.array([[1, 0, self.shift_px * scale], [0, 1, 0]])
            size_px = optics.size_px(band)
            picture = cv2.warpAffine(picture, shift, size_px, borderMode=cv2.BORDER_REFLECT)
        return picture


def hand_offset_m(time_s: float) -> float:
    """The sum of two sinusoids, so that the motion does not repeat."""
    turns = 2 * math.pi * time_s
    return 0.15 * math.sin(0.9 * turns) + 0.08 * math.sin(1.37 * turns)


def draw_hand(picture: FloatImage, offset_m: float, optics: Optics, band: Band) -> FloatImage:
    """A warm hand a metre away, over radiance or kelvin. It moves in an arc, as from an elbow."""
    outline_xy = optics.project(band, _OUTLINE_M + np.array([offset_m, offset_m**2, 0]))
    cover = np.zeros(picture.shape[:2], np.uint8)
    fixed_point = np.round(outline_xy * (1 << _FRACTION_BITS)).astype(np.int32)
    cv2.fillPoly(cover, [fixed_point], (255,), cv2.LINE_AA, _FRACTION_BITS)
    left, top, width, height = cv2.boundingRect(cover)
    box = np.s_[top : top + height, left : left + width]
    share = cover[box] / np.float32(255)
    drawn = picture.copy()
    drawn[box] += (share[..., None] if picture.ndim == 3 else share) * (_SKIN[band] - drawn[box])
    return drawn
