"""Changing a scene before a method sees it: smaller, with worse heat, or with hints."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration.mapping import thermal_pixel_px
from heatlight.capture.sim.settings import Lighting, SimSettings
from heatlight.errors import UsageError
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import Pixels, Size, size_of
from heatlight.model.hints import Hints
from heatlight.model.shot import Shot, Take
from heatlight.workflows.evaluating.scenes import KnownScene

Half = Literal["even", "odd"]  # of each kind of pair, counted from 0

_SHIFT_DIRECTION = np.array([0.8, 0.6])
_LEAST_SIDE_PX = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class Trial:
    longest_side_px: int | None = None  # shrink the whole scene, for a slow method
    thermal_scale: float | None = None  # the thermal image's width over the photograph's
    thermal_shift_px: float = 0.0  # in the photograph's pixels
    thermal_noise: bool = False  # pure noise takes the thermal image's place
    hinted_pairs: Half | None = None  # these labelled pairs are given to the method as hints
    scored_pairs: Half | None = None  # only these are scored

    def __post_init__(self) -> None:
        if self.thermal_scale is not None and not 0 < self.thermal_scale <= 1:
            raise UsageError(
                f"A thermal scale of {self.thermal_scale:g} is not possible. "
                "Give a fraction of the photograph's width, such as 0.25."
            )
        if not math.isfinite(self.thermal_shift_px):
            raise UsageError("The thermal shift is not a number. Give it in pixels, such as 2.")
        if self.longest_side_px is not None and self.longest_side_px < 2 * _LEAST_SIDE_PX:
            raise UsageError(
                f"{self.longest_side_px} pixels is too small to score. "
                f"Give {2 * _LEAST_SIDE_PX} or more."
            )

    @property
    def changes_inputs(self) -> bool:
        return replace(self, scored_pairs=None) != Trial()

    def sim_settings(self, light: Lighting) -> SimSettings:
        """Simulated scenes are not resized: their cameras are built at the wanted sizes."""
        usual = SimSettings()
        scale = min(1.0, (self.longest_side_px or math.inf) / max(usual.visible_size_px))
        visible_px = _scaled(usual.visible_size_px, scale)
        thermal_px = _scaled(usual.thermal_size_px, scale)
        if self.thermal_scale:
            thermal_px = _scaled(visible_px, self.thermal_scale)
        return SimSettings(light=light, visible_size_px=visible_px, thermal_size_px=thermal_px)

    def apply(self, scene: KnownScene) -> KnownScene:
        if self.longest_side_px and max(scene.photograph.shape[:2]) > self.longest_side_px:
            scene = _shrunk(scene, self.longest_side_px)
        if self.thermal_scale or self.thermal_shift_px or self.thermal_noise:
            scene = replace(scene, shot=self._degraded(scene.shot))
        if scene.points and self.hinted_pairs:
            scene = replace(
                scene, hints=_half(Hints(scene.points.light, scene.points.paint), self.hinted_pairs)
            )
        if scene.points and self.scored_pairs:
            scene = replace(scene, points=_half(scene.points, self.scored_pairs))
        return scene

    def _degraded(self, shot: Shot) -> Shot:
        """The method is not told: it meets the result as it would meet a user's files."""
        visible_px, thermal_px = shot.visible_camera.size_px, shot.thermal_camera.size_px
        pixel_px = visible_px[0] / thermal_px[0]
        if shot.calibration:
            pixel_px = thermal_pixel_px(shot.calibration)
        elif self.thermal_scale and self.thermal_scale < 1 / pixel_px:
            thermal_px = _scaled(visible_px, self.thermal_scale)
        shift = np.column_stack([np.eye(2), _SHIFT_DIRECTION * self.thermal_shift_px / pixel_px])
        rng = np.random.default_rng(0)

        def degrade(frame: Pixels) -> Pixels:
            frame = cv2.warpAffine(
                frame.astype(np.float32),
                shift,
                size_of(frame),
                flags=cv2.INTER_CUBIC,
                borderMode=cv2.BORDER_REPLICATE,
            )
            frame = cv2.resize(frame, thermal_px, interpolation=cv2.INTER_AREA)
            if self.thermal_noise:
                noise = rng.standard_normal(frame.shape, np.float32)
                return np.nanmean(frame) + np.nanstd(frame) * noise
            return frame

        shot = _with_thermal(shot, degrade(shot.thermal.pixels_dn))
        if shot.transient:
            frames = np.stack([degrade(frame) for frame in shot.transient.pixels_dn])
            shot = replace(shot, transient=replace(shot.transient, pixels_dn=frames))
        return shot


def _half(points: Hints, half: Half) -> Hints:
    first = ("even", "odd").index(half)
    return Hints(points.light[first::2], points.paint[first::2], points.sky)


def _shrunk(scene: KnownScene, longest_side_px: int) -> KnownScene:
    def shrink(layer: Pixels) -> Pixels:
        return shrink_to_fit(layer.astype(np.float32), longest_side_px)

    photograph = shrink(scene.photograph)
    size_px = size_of(photograph)
    camera = replace(scene.shot.visible_camera, size_px=size_px, linear=True)
    camera = replace(camera, white_level_dn=camera.white_level_dn and 1.0)
    shot = replace(scene.shot, visible=(Take(photograph),), visible_camera=camera)
    return KnownScene(
        shot=_with_thermal(shot, shrink(shot.thermal.pixels_dn)),
        photograph=photograph,
        albedo=None if scene.albedo is None else shrink(scene.albedo),
        shading=None if scene.shading is None else shrink(scene.shading),
        points=scene.points and scene.points.scaled(size_of(scene.photograph), size_px),
        nir=None if scene.nir is None else shrink(scene.nir),
        mask=None if scene.mask is None else shrink(scene.mask) > 0.99,
    )


def _with_thermal(shot: Shot, pixels_dn: Pixels) -> Shot:
    camera = replace(shot.thermal_camera, size_px=size_of(pixels_dn))
    return replace(shot, thermal=Take(pixels_dn), thermal_camera=camera)


def _scaled(size_px: Size, scale: float) -> Size:
    scale = max(scale, min(1.0, _LEAST_SIDE_PX / min(size_px)))
    return round(size_px[0] * scale), round(size_px[1] * scale)
