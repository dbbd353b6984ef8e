"""The scenes that methods are scored on, and the trials that change them first."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration.mapping import thermal_pixel_px
from heatlight.capture.sim.rendering import render_near_infrared, render_scene
from heatlight.capture.sim.settings import Lighting, SimSettings
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey, srgb_to_linear
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.pairing.by_name import find_pairs
from heatlight.imaging.reading import read_pair, read_pixels, read_visible
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, Pixels, Size, as_rgb, scaled_size, size_of
from heatlight.model.camera_info import CameraInfo
from heatlight.model.hints import Hints, read_hints
from heatlight.model.shot import Shot, Take

MAX_SEEDS = 10_000
_MARKS_OF_A_SCENE = ("visible.png", "diffuse.png", "points.json", "reflectance.png", "albedo.png")
Half = Literal["even", "odd"]  # of each kind of pair, counted from 0

_SHIFT_DIRECTION = np.array([0.8, 0.6])
_LEAST_SIDE_PX = 32


@dataclass(frozen=True, eq=False)
class KnownScene:
    shot: Shot
    albedo: FloatImage | None = None  # the truth, where it is known
    shading: FloatImage | None = None  # grey
    points: Hints | None = None  # to score at, the brighter of each pair first
    hints: Hints | None = None  # to tell the method
    nir: FloatImage | None = None  # near infrared, on the photograph's pixels
    mask: Mask | None = None  # the pixels that count, which no method is told; None: all
    published: Path | None = None  # a folder of <method>-albedo and <method>-shading pictures

    @cached_property
    def photograph(self) -> FloatImage:
        """Linear RGB, as the methods get it."""
        return develop_visible(self.shot.visible, self.shot.visible_camera)[0]


SceneLoader = Callable[[], KnownScene]


def find_scenes(sources: Sequence[str | Path], sim: SimSettings) -> dict[str, SceneLoader]:
    """Each source is a scene's folder, a folder of them or of pairs, or seeds such as sim:1-8."""
    scenes: dict[str, SceneLoader] = {}
    for source in sources:
        kind, colon, seeds = str(source).partition(":")
        if colon and kind in ("sim", "sim-lamp"):
            found = _seeds(seeds, sim, "lamp" if kind == "sim-lamp" else sim.light)
        else:
            found = _folder(Path(source))
        if repeated := sorted(found.keys() & scenes.keys()):
            raise UsageError(f"Two scenes are called {repeated[0]}. Evaluate them in two runs.")
        scenes |= found
    return scenes


def read_layer(path: Path, size_px: Size) -> FloatImage:
    """A linear image; 8-bit files are sRGB, as everywhere."""
    pixels = read_pixels(path)
    check_layer(pixels, str(path), size_px)
    if pixels.dtype.kind != "u":
        return pixels.astype(np.float32)
    levels = (pixels / np.iinfo(pixels.dtype).max).astype(np.float32)
    return srgb_to_linear(levels) if pixels.dtype == np.uint8 else levels


def check_layer(pixels: Pixels, name: str, size_px: Size) -> None:
    shape = size_px[::-1]
    if pixels.shape not in (shape, (*shape, 3)):
        raise InputError(
            f"{name} has the shape {pixels.shape}. Give it the photograph's, {shape}, RGB or grey."
        )
    if not np.isfinite(pixels).all():
        raise InputError(f"{name} holds values that are not finite. Fill them in to score it.")


def _seeds(text: str, settings: SimSettings, light: Lighting) -> dict[str, SceneLoader]:
    spans = [re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", s) for s in text.split(",")]
    runs = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else () for span in spans]
    if not all(runs) or sum(map(len, runs)) > MAX_SEEDS:
        raise UsageError(
            f"{text!r} is not a list of 1 to {MAX_SEEDS} seeds. Write it like sim:100-107,120."
        )
    settings = settings.model_copy(update={"light": light})
    prefix = "sim-lamp" if light == "lamp" else "sim"
    return {f"{prefix}-{seed}": partial(_simulated, seed, settings) for run in runs for seed in run}


def _folder(root: Path) -> dict[str, SceneLoader]:
    if not root.is_dir():
        raise InputError(
            f"There is no folder {root}. Give a folder of scenes, or seeds such as sim:100-107."
        )
    if _is_scene(root):
        return {root.resolve().name: partial(_from_folder, root)}
    folders = [path for path in sorted(root.glob("[!.]*")) if path.is_dir()]
    if any(map(_is_scene, folders)):
        broken_too = (f for f in folders if _is_scene(f) or (f / "thermal.png").exists())
        return {folder.name: partial(_from_folder, folder) for folder in broken_too}
    if pairs := find_pairs([root]).pairs:
        return {pair.name: partial(_from_pair, pair.visible, pair.thermal) for pair in pairs}
    raise InputError(
        f"{root} holds no scene. Give each a folder of its own, with visible.png and thermal.png."
    )


def _is_scene(folder: Path) -> bool:
    return any((folder / name).exists() for name in _MARKS_OF_A_SCENE)


def _simulated(seed: int, settings: SimSettings) -> KnownScene:
    rendered, nir = render_scene(seed, settings), render_near_infrared(seed, settings)
    return KnownScene(rendered.shot, rendered.albedo, grey(rendered.shading), nir=nir)


def _from_pair(visible: Path, thermal: Path) -> KnownScene:
    return KnownScene(read_pair(visible, thermal))


def _from_folder(folder: Path) -> KnownScene:
    if (folder / "diffuse.png").exists() or (folder / "reflectance.png").exists():
        return _with_simulated_thermal(folder)
    shot = read_pair(folder / "visible.png", folder / "thermal.png")
    size_px, points, nir = shot.visible_camera.size_px, folder / "points.json", folder / "nir.png"
    has_truth = (folder / "albedo.png").exists() or (folder / "shading.png").exists()
    return KnownScene(
        shot,
        albedo=as_rgb(read_layer(folder / "albedo.png", size_px)) if has_truth else None,
        shading=grey(read_layer(folder / "shading.png", size_px)) if has_truth else None,
        points=read_hints(points, size_px) if points.is_file() else None,
        nir=read_layer(nir, size_px) if nir.is_file() else None,
        mask=_mask(folder / "mask.png", size_px),
        published=folder / "published",
    )


def _with_simulated_thermal(folder: Path) -> KnownScene:
    """An MIT intrinsic object. Its thermal image is the ideal absorbed heat, (1 − ρ̄) η."""
    take, camera = read_visible(folder / "diffuse.png")
    albedo = as_rgb(read_layer(folder / "reflectance.png", camera.size_px))
    shading = grey(read_layer(folder / "shading.png", camera.size_px))
    mask = _mask(folder / "mask.png", camera.size_px)
    heat = Take((1 - grey(albedo)) * shading * (True if mask is None else mask))
    ideal = CameraInfo(band="thermal", backend="file", size_px=camera.size_px, white_level_dn=None)
    shot = Shot(visible=(take,), thermal=heat, visible_camera=camera, thermal_camera=ideal)
    return KnownScene(shot, albedo, shading, mask=mask)


def _mask(path: Path, size_px: Size) -> Mask | None:
    if not path.exists():
        return None
    mask = grey(read_layer(path, size_px)) > 0
    if not mask.any():
        raise InputError(f"{path} is all black. Make the pixels to score white.")
    return mask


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
        points = scene.points
        if self.hinted_pairs:
            half = _half(points, self.hinted_pairs)
            scene = replace(scene, hints=Hints(half.light, half.paint))
        if self.scored_pairs:
            scene = replace(scene, points=_half(points, self.scored_pairs))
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
            frame, border = frame.astype(np.float32), cv2.BORDER_REPLICATE
            frame = cv2.warpAffine(frame, shift, size_of(frame), None, cv2.INTER_CUBIC, border)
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


def _half(points: Hints | None, half: Half) -> Hints:
    if not points:
        raise InputError("It has no points.json to take pairs from.", code="no_points")
    first = ("even", "odd").index(half)
    return Hints(points.light[first::2], points.paint[first::2], points.sky)


def _shrunk(scene: KnownScene, longest_side_px: int) -> KnownScene:
    def shrink(layer: Pixels) -> Pixels:
        return shrink_to_fit(layer.astype(np.float32), longest_side_px)

    photograph = shrink(scene.photograph)
    size_px, white_dn = size_of(photograph), scene.shot.visible_camera.white_level_dn and 1.0
    # It is developed already, and must not get a black level or a white balance again.
    camera = CameraInfo(band="visible", backend="file", size_px=size_px, white_level_dn=white_dn)
    shot = replace(scene.shot, visible=(Take(photograph),), visible_camera=camera)
    return KnownScene(
        _with_thermal(shot, shrink(shot.thermal.pixels_dn)),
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
    return scaled_size(size_px, max(scale, min(1.0, _LEAST_SIDE_PX / min(size_px))))
