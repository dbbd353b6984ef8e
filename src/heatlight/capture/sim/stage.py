"""What stands before the rig, and how that changes with time."""

import threading
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from heatlight.capture.sim.boards import BoardPose, HeldBoard, helpers_pose
from heatlight.capture.sim.hand import draw_hand, hand_offset_m
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.settings import Lighting
from heatlight.capture.sim.view import View
from heatlight.model.arrays import FloatImage, Size
from heatlight.model.board import Board
from heatlight.model.frame import Band, host_now_ns

Card = Literal["cap", "grey", "wedge", "blank"]
_SETTLED_TIME_CONSTANTS = 15
_SWAY_PX = 40
_LENS_CAP_K = 296.0
_HISTORY_NS = 2_000_000_000


@dataclass(frozen=True, slots=True)
class ScheduledLight:
    time_ns: int
    light: Lighting
    step: float


@dataclass(frozen=True, slots=True)
class WavedBoard:
    """A helper holds the board still at one pose after another."""

    board: Board
    since_ns: int
    hold_s: float


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Stage:
    seed: int
    optics: Optics
    view: View
    strengths: dict[Lighting, float] = field(default_factory=dict)
    changes: tuple[ScheduledLight, ...] = ()  # those that the heat may still be following
    board: HeldBoard | WavedBoard | None = None
    card: Card | None = None  # fills the colour camera's view; "blank" fills both
    hand_since_ns: int | None = None
    speed_px_s: float = 0.0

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

    def unsettled_changes(self, time_ns: int) -> tuple[ScheduledLight, ...]:
        settled_ns = _SETTLED_TIME_CONSTANTS * self.optics.settings.time_constant_s * 1e9
        return tuple(change for change in self.changes if time_ns - change.time_ns < settled_ns)


@dataclass(frozen=True, slots=True)
class Moment:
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
            return _card(stage.card, stage.optics.size_px("visible"))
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


class Timeline:
    """The recent stages, so that a frame which is fetched late still shows its own time."""

    def __init__(self, stage: Stage) -> None:
        self._lock = threading.Lock()
        self._stages = deque([(host_now_ns(), stage)])

    @property
    def latest(self) -> Stage:
        with self._lock:
            return self._stages[-1][1]

    def begin(self, stage: Stage, time_ns: int) -> None:
        with self._lock:
            self._stages.append((time_ns, stage))
            while self._stages[1][0] < time_ns - _HISTORY_NS:
                self._stages.popleft()

    def at(self, time_ns: int) -> Moment:
        with self._lock:
            begun = (stage for since_ns, stage in reversed(self._stages) if since_ns <= time_ns)
            stage = next(begun, self._stages[0][1])
        return stage.moment(time_ns)


@lru_cache(maxsize=4)
def _pose(board: Board, optics: Optics, index: int) -> BoardPose:
    return helpers_pose(board, optics, index)


def _card(card: Card, size_px: Size) -> FloatImage:
    width, height = size_px
    steps = np.logspace(-4, 1, 11)[np.arange(width) * 11 // width]
    row = {"cap": 0.0, "grey": 0.18, "blank": 0.7, "wedge": steps[:, None]}[card]
    return np.full((height, width, 3), row, np.float32)
