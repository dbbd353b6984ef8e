"""The simulator's pictures with no cameras and no waiting, for tests and evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from heatlight.capture.sim.boards import BoardPose, HeldBoard, numbered_pose
from heatlight.capture.sim.cameras import USUAL_EXPOSURE_S, ColourSensor, Microbolometer
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.stage import LightStep, Moment, Projection, Stage, scene_seen_by
from heatlight.model.arrays import FloatImage, Pixels, Points
from heatlight.model.board import Board
from heatlight.model.pair import AlignedPair
from heatlight.model.shot import Shot, Take, Transient

_FRAMES_AVERAGED = 5
_TRANSIENT_TIME_CONSTANTS = np.linspace(-0.25, 2.0, 28)
_SHOT_NOISE = 0.005  # of a white surface in the sun


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class RenderedScene:
    shot: Shot  # raw, as the rig would take it, with the exact calibration
    visible: FloatImage  # (H, W, 3), exactly albedo times shading
    thermal: FloatImage  # the shot's, in counts, resampled onto the visible pixels
    albedo: FloatImage
    shading: FloatImage  # (H, W, 3)
    thermal_pixel_px: float

    @property
    def pair(self) -> AlignedPair:
        return AlignedPair(
            visible=self.visible, thermal=self.thermal, thermal_pixel_px=self.thermal_pixel_px
        )


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class BoardPair:
    visible: Pixels  # (H, W, 3) uint16, linear
    thermal: Pixels  # (H, W) uint16
    visible_xy: Points  # where the board's points truly are
    thermal_xy: Points


def render_scene(
    seed: int, settings: SimSettings | None = None, *, knock_px: tuple[float, float] = (0.0, 0.0)
) -> RenderedScene:
    """One scene and its truth. Under a lamp, its shot also holds the warming that led to it.

    A knock moves the shot's thermal picture, and the shot's calibration does not know of it.
    """
    settings = (settings or SimSettings()).model_copy(update={"seed": seed})
    optics = Optics(settings, knock_px)
    stage = Stage(seed, optics, {settings.light: 1.0})
    moment = stage.moment(0)
    colour, bolometer = ColourSensor(settings), Microbolometer(settings)
    bolometer.corrected_at_s = settings.powered_on_s

    def thermal_dn(seen: Moment) -> FloatImage:
        return _average(partial(bolometer.read, seen.temperature_k(), settings.powered_on_s))

    transient = None
    if settings.light == "lamp":
        times_s = tuple((_TRANSIENT_TIME_CONSTANTS * settings.time_constant_s).tolist())
        warming = replace(stage, changes=(LightStep(0, "lamp", 1.0),))
        frames = [thermal_dn(warming.moment(round(t * 1e9))) for t in times_s]
        transient = Transient(np.stack(frames), times_s)

    radiance = moment.radiance()
    bracket_s = (USUAL_EXPOSURE_S, 4 * USUAL_EXPOSURE_S)
    shot = Shot(
        visible=tuple(Take(_average(colour.expose(radiance, each)), each) for each in bracket_s),
        thermal=Take(thermal_dn(moment)),
        visible_camera=colour.info,
        thermal_camera=bolometer.info,
        rig_name="sim",
        calibration=Optics(settings).calibration(),
        transient=transient,
    )
    return RenderedScene(
        shot=shot,
        visible=radiance,
        thermal=_onto_visible(shot.thermal.pixels_dn, optics),
        albedo=stage.view.albedo.copy(),
        shading=stage.shading(),
        thermal_pixel_px=optics.lens("visible").focal_px[1] / optics.lens("thermal").focal_px[1],
    )


def render_board_pair(
    board: Board, pose: BoardPose | int = 0, settings: SimSettings | None = None
) -> BoardPair:
    """The board at a pose, or at the `numbered_pose` of that number."""
    optics = Optics(settings or SimSettings())
    held = HeldBoard(board, numbered_pose(board, optics, pose) if isinstance(pose, int) else pose)
    moment = Stage(optics.settings.seed, optics, {optics.settings.light: 1.0}, board=held).moment(0)
    noise_seed = hash((*held.pose.centre_m, *held.pose.turn_deg)) % 2**32
    bolometer = Microbolometer(optics.settings.model_copy(update={"seed": noise_seed}))
    return BoardPair(
        visible=np.clip(moment.radiance() * 50_000, 0, 65535).astype(np.uint16),
        thermal=bolometer.read(moment.temperature_k(), optics.settings.powered_on_s),
        visible_xy=held.points_xy(optics, "visible"),
        thermal_xy=held.points_xy(optics, "thermal"),
    )


def _average(read: Callable[[], Pixels]) -> FloatImage:
    return np.mean([read() for _ in range(_FRAMES_AVERAGED)], axis=0, dtype=np.float32)


def _onto_visible(thermal: FloatImage, optics: Optics) -> FloatImage:
    on_wall_m = optics.rays("visible")[1].astype(float) * optics.settings.distance_m
    sources_xy = optics.project("thermal", on_wall_m).astype(np.float32)
    return cv2.remap(thermal, sources_xy, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def render_near_infrared(seed: int, settings: SimSettings | None = None) -> FloatImage | None:
    """(H, W) linear, for the scene of `render_scene`. None under the lamp, which has no infrared.

    Coloured paint is nearly transparent in this band, but black is not, so some albedo shows.
    The blue sky is dim in it, so shadows are deeper than in the photograph.
    """
    settings = (settings or SimSettings()).model_copy(update={"seed": seed})
    if settings.light != "sun":
        return None
    optics = Optics(settings)
    scene = scene_seen_by(optics, seed)
    surfaces, light = scene.surfaces, scene.shading("sun")
    reflectance = 1.5 * (1 - surfaces.infrared) * np.sqrt(surfaces.albedo.max(axis=2))
    red, green = light[..., 0], light[..., 1]
    radiance = Projection.of(scene, optics, "visible")(reflectance * red * np.square(red / green))
    noise = np.random.default_rng(seed).standard_normal(radiance.shape, np.float32)
    return np.maximum(radiance + _SHOT_NOISE * np.sqrt(np.maximum(radiance, 0)) * noise, 0)
