"""The simulated rig: its two cameras, the truth behind their frames, and things to do to it."""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from heatlight.capture.camera import BANDS
from heatlight.capture.clock import Ticks
from heatlight.capture.sim.boards import BoardPose, HeldBoard, cropped_pose, numbered_pose
from heatlight.capture.sim.cameras import SimulatedColourCamera, SimulatedThermalCamera
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.settings import Lighting, SimSettings
from heatlight.capture.sim.stage import LightStep, Stage, WavedBoard
from heatlight.model.arrays import FloatImage, Points
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration
from heatlight.model.frame import Band, host_now_ns

_HISTORY_NS = 2_000_000_000
_FRAMES_REMEMBERED = 40_000


class Truth(NamedTuple):
    albedo: FloatImage  # the scene's, (H, W, 3) on the visible pixels
    shading: FloatImage  # likewise
    radiance: FloatImage  # their product, unless a board or a card is in the way
    temperature_k: FloatImage  # on the thermal pixels


class Simulator:
    """Any thread may call it. A change shows in the frames that are exposed after it.

    `latency_ms` is taken off each camera's time stamps, as a driver takes off the rig file's.
    """

    def __init__(self, settings: SimSettings, latency_ms: Mapping[Band, float] = {}) -> None:
        self.settings, self.latency_ms = settings, defaultdict(float, latency_ms)
        strengths = {settings.light: 1.0 if settings.light == "sun" else 0.0}
        stage = Stage(settings.seed, Optics(settings), strengths)
        self._stages = [(host_now_ns(), stage)]  # the recent ones, each with its start
        self._lock = threading.Lock()
        self.thermal_ticks = Ticks.from_now(settings.thermal_rate_hz)
        self.cables = {band: object() for band in BANDS}  # `plug` brings a new one
        self.delivered: deque[tuple[tuple[Band, int], int]] = deque(maxlen=_FRAMES_REMEMBERED)

    def open_camera(self, band: Band) -> SimulatedColourCamera | SimulatedThermalCamera:
        return SimulatedColourCamera(self) if band == "visible" else SimulatedThermalCamera(self)

    def stage_at(self, time_ns: int) -> Stage:
        """The stage as it was then, so that a frame fetched late shows the right moment."""
        begun = (stage for since_ns, stage in reversed(self._stages) if since_ns <= time_ns)
        return next(begun, self._stages[0][1])

    @property
    def _stage(self) -> Stage:
        return self._stages[-1][1]

    # The truth

    def calibration(self) -> Calibration:
        """Exact for the rig as it stands now, knocks included."""
        return self._stage.optics.calibration()

    def thermal_from_visible(self, points_xy: Points, *, distance_m: float | None = None) -> Points:
        return self._stage.optics.thermal_from_visible(points_xy, distance_m)

    def truth(self) -> Truth:
        moment = self._stage.moment(host_now_ns())
        albedo = moment.stage.view.albedo.copy()
        return Truth(albedo, moment.stage.shading(), moment.radiance(), moment.temperature_k())

    def true_time_ns(self, band: Band, frame_id: int) -> int:
        """When the middle of a delivered frame's exposure really was."""
        return dict(self.delivered.copy())[band, frame_id]

    # What the rig looks at

    def next_scene(self) -> None:
        """Move to the next seed's scene, whose heat has settled in the present light."""
        self._change(seed=self._stage.seed + 1, changes=())

    def show_board(self, board: Board, pose: BoardPose) -> None:
        self._change(board=HeldBoard(board, pose))

    def hold_board(self, pose_number: int, *, square_mm: float | None = None) -> None:
        """Hold up the simulator's own board, as its settings say, whichever board is looked for.

        It gets the caller's `square_mm`, which no picture could contradict.
        """
        settings = self.settings
        if settings.board_held == "absent":
            return self.hide_board()
        board = Board(*settings.board_points, settings.board_pattern, square_mm)
        place = cropped_pose if settings.board_held == "cropped" else numbered_pose
        return self.show_board(board, place(board, self._stage.optics, pose_number))

    def wave_board(self, board: Board, *, hold_s: float = 0.8) -> None:
        """Hold the board still at one new pose after another."""
        self._change(board=WavedBoard(board, host_now_ns(), hold_s))

    def hide_board(self) -> None:
        self._change(board=None)

    def cover_lens(self, covered: bool = True) -> None:
        self._change(card="cap" if covered else None)

    def show_grey_card(self) -> None:
        self._change(card="grey")

    def show_step_wedge(self) -> None:
        """Eleven grey columns, half a decade apart."""
        self._change(card="wedge")

    def show_blank(self) -> None:
        """A white sheet for the colour camera, and a cap on the thermal lens."""
        self._change(card="blank")

    def wave_hand(self) -> None:
        self._change(board=None, card=None, hand_since_ns=host_now_ns())

    def show_scene(self) -> None:
        """Take away any board, card, hand or lens cap."""
        self._change(board=None, card=None, hand_since_ns=None)

    # Light

    def switch_lamp(self, on: bool, *, settled: bool = False) -> int:
        """Return the host time of the switch. With `settled`, the heat follows at once."""
        return self._set_light("lamp", float(on), settled)

    def change_light(self, strength: float, *, settled: bool = False) -> int:
        """Set the daylight, as a passing cloud does; 1 is full sun."""
        return self._set_light("sun", float(strength), settled)

    # Faults

    def knock(self, dx_px: float, dy_px: float) -> None:
        """Turn the thermal camera so that its picture moves by this many of its own pixels."""
        old_x, old_y = self._stage.optics.knock_px
        self._change(optics=Optics(self.settings, (old_x + dx_px, old_y + dy_px)))

    def move(self, speed_px_s: float) -> None:
        """Sway the whole rig from side to side, in visible pixels a second; 0 stops it."""
        self._change(speed_px_s=speed_px_s)

    def force_shutter(self) -> None:
        """Have the thermal camera run its shutter unasked."""
        self._change(shutter_closed_ns=host_now_ns())

    def unplug(self, band: Band) -> None:
        self.cables.pop(band, None)

    def plug(self, band: Band) -> None:
        """The camera can be opened again; what was open before stays lost."""
        self.cables.setdefault(band, object())

    def _set_light(self, light: Lighting, strength: float, settled: bool) -> int:
        old, now_ns = self._stage, host_now_ns()
        change = LightStep(now_ns, light, strength - old.strengths.get(light, 0.0))
        changes = () if settled else (*old.unsettled_changes(now_ns), change)
        self._change(now_ns, strengths=old.strengths | {light: strength}, changes=changes)
        return now_ns

    def _change(self, time_ns: int | None = None, **fields: Any) -> None:
        """The list is replaced whole, so that the cameras need no lock."""
        with self._lock:
            stage, time_ns = replace(self._stage, **fields), time_ns or host_now_ns()
            old = sum(since_ns < time_ns - _HISTORY_NS for since_ns, _ in self._stages[1:])
            self._stages = [*self._stages[old:], (time_ns, stage)]
