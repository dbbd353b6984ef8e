"""The scenes that methods are scored on: folders of images, and seeds of the simulator."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from heatlight.capture.sim.near_infrared import render_near_infrared
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import Lighting, SimSettings
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey, srgb_to_linear
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.pairing.by_name import find_pairs
from heatlight.imaging.reading import read_pair, read_pixels, read_visible
from heatlight.model.arrays import FloatImage, Mask, Pixels, size_of
from heatlight.model.camera_info import CameraInfo
from heatlight.model.hints import Hints, read_hints
from heatlight.model.shot import Shot, Take

MAX_SEEDS = 10_000
_MARKS_OF_A_SCENE = ("visible.png", "diffuse.png", "points.json", "reflectance.png", "albedo.png")


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class KnownScene:
    shot: Shot
    photograph: FloatImage  # linear RGB
    albedo: FloatImage | None = None  # the truth, where it is known
    shading: FloatImage | None = None  # grey
    points: Hints | None = None  # to score at, the brighter of each pair first
    hints: Hints | None = None  # to tell the method
    nir: FloatImage | None = None  # near infrared, on the photograph's pixels
    mask: Mask | None = None  # the pixels that count, which no method is told; None: all
    published: Path | None = None  # a folder of <method>-albedo and <method>-shading pictures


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


def read_layer(path: Path, like: Pixels) -> FloatImage:
    """A linear image of the size of `like`; 8-bit files are sRGB, as everywhere."""
    pixels = read_pixels(path)
    if size_of(pixels) != size_of(like):
        sizes = ("{}x{}".format(*size_of(image)) for image in (pixels, like))
        raise InputError(
            f"{path} is {next(sizes)}, not {next(sizes)}. Give it the photograph's size."
        )
    if not np.isfinite(pixels).all():
        raise InputError(f"{path} holds values that are not finite. Fill them in to score it.")
    if pixels.dtype.kind != "u":
        return pixels.astype(np.float32)
    levels = (pixels / np.iinfo(pixels.dtype).max).astype(np.float32)
    return srgb_to_linear(levels) if pixels.dtype == np.uint8 else levels


def as_rgb(layer: FloatImage) -> FloatImage:
    return layer if layer.ndim == 3 else np.dstack([layer] * 3)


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
    rendered = render_scene(seed, settings)
    shot = rendered.shot
    return KnownScene(
        shot=shot,
        photograph=develop_visible(shot.visible, shot.visible_camera)[0],
        albedo=rendered.albedo,
        shading=grey(rendered.shading),
        nir=render_near_infrared(seed, settings),
    )


def _from_pair(visible: Path, thermal: Path) -> KnownScene:
    shot = read_pair(visible, thermal)
    return KnownScene(shot=shot, photograph=develop_visible(shot.visible, shot.visible_camera)[0])


def _from_folder(folder: Path) -> KnownScene:
    if (folder / "diffuse.png").exists() or (folder / "reflectance.png").exists():
        return _with_simulated_heat(folder)
    bare = _from_pair(folder / "visible.png", folder / "thermal.png")
    photograph = bare.photograph
    points, nir = folder / "points.json", folder / "nir.png"
    albedo = shading = None
    if (folder / "albedo.png").exists() or (folder / "shading.png").exists():
        albedo = as_rgb(read_layer(folder / "albedo.png", photograph))
        shading = grey(read_layer(folder / "shading.png", photograph))
    return KnownScene(
        shot=bare.shot,
        photograph=photograph,
        albedo=albedo,
        shading=shading,
        points=read_hints(points, size_of(photograph)) if points.is_file() else None,
        nir=read_layer(nir, photograph) if nir.is_file() else None,
        mask=_mask(folder / "mask.png", photograph),
        published=folder / "published",
    )


def _with_simulated_heat(folder: Path) -> KnownScene:
    """An MIT intrinsic object. Its thermal image is the ideal absorbed heat, (1 − ρ̄) η."""
    take, camera = read_visible(folder / "diffuse.png")
    photograph = develop_visible([take], camera)[0]
    albedo = as_rgb(read_layer(folder / "reflectance.png", photograph))
    shading = grey(read_layer(folder / "shading.png", photograph))
    mask = _mask(folder / "mask.png", photograph)
    heat = (1 - grey(albedo)) * shading * (True if mask is None else mask)
    shot = Shot(
        visible=(take,),
        thermal=Take(heat),
        visible_camera=camera,
        thermal_camera=CameraInfo(
            band="thermal", backend="file", size_px=size_of(heat), white_level_dn=None
        ),
    )
    return KnownScene(shot=shot, photograph=photograph, albedo=albedo, shading=shading, mask=mask)


def _mask(path: Path, photograph: FloatImage) -> Mask | None:
    if not path.exists():
        return None
    mask = grey(read_layer(path, photograph)) > 0
    if not mask.any():
        raise InputError(f"{path} is all black. Make the pixels to score white.")
    return mask
