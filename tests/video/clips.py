"""Rendered clips with their truth: a camera pans over the courtyard, past a walker and a shadow."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import av
import cv2
import numpy as np

from heatlight.imaging.colour import grey, linear_to_srgb
from tests.decompose.courtyard import Courtyard

SHADE = np.array([0.17, 0.2, 0.26], np.float32)


class World(NamedTuple):
    albedo: np.ndarray
    shading: np.ndarray
    thermal: np.ndarray


@cache
def courtyard(seed, px_per_unit):
    scene = Courtyard(seed, px_per_unit=px_per_unit)
    heat = scene.unlit_k + scene.warming_k("sun")
    return World(scene.surfaces.albedo, 0.7 * scene.shading("sun"), heat.astype(np.float32))


@dataclass
class Clip:
    """Times are in seconds, and speeds in picture widths a second."""

    world: World
    size_px: tuple[int, int] = (192, 144)
    pan: float = 0.12  # how far the camera swings, which it does unevenly
    walker: tuple[float, float, float] | None = None  # the albedo of a warm thing that crosses
    is_striped: bool = False  # so that the flow can follow it
    shadow: bool = False  # one crosses too quickly to cool the ground
    speed: float = 0.35
    noise: float = 0.002
    thermal_step: int = 2  # visible pixels to a thermal one

    def corner_px(self, time_s):
        spare = np.subtract(self.world.thermal.shape[::-1], self.size_px) / 2
        swing = np.sin([1.9 * time_s, 1.3 * time_s + 1]) + 0.2 * np.sin([5.3 * time_s, 7 * time_s])
        return spare + np.minimum(self.pan * self.size_px[0], spare / 1.2) * swing

    def seen(self, image, time_s):
        move = np.column_stack([np.eye(2), self.corner_px(time_s)])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, move, self.size_px, None, flags, cv2.BORDER_REPLICATE)

    def walker_at(self, time_s):
        return self._ellipse(self.speed * time_s - 0.08, 0.55, 0.06, 0.2, 0.5)

    def shadow_at(self, time_s):
        return self._ellipse(1.12 - self.speed * time_s, 0.4, 0.09, 0.22, 1.5)

    def truth(self, time_s):
        albedo, shading, thermal = (self.seen(image, time_s) for image in self.world)
        if self.shadow:
            shade = np.minimum(shading, 0.7 * SHADE)
            shading = shading + self.shadow_at(time_s)[..., None] * (shade - shading)
        if self.walker:
            cover = self.walker_at(time_s)
            y, x = np.indices(cover.shape, np.float32) / self.size_px[0]
            stripes = np.sin(150 * (x - self.speed * time_s)) * np.sin(110 * y) * self.is_striped
            own = np.float32(self.walker) * (1 + 0.4 * stripes[..., None])
            albedo = albedo + cover[..., None] * (own - albedo)
            shading = shading + cover[..., None] * (0.7 - shading)
            thermal = thermal + cover * (297 + 14 * (1 - float(np.mean(self.walker))) - thermal)
        return World(albedo.clip(0), shading.clip(0), thermal)

    def visible(self, time_s, exposure=1.0):
        """8-bit sRGB."""
        albedo, shading, _ = self.truth(time_s)
        noise = self.noise * self._rng(time_s).standard_normal(albedo.shape, np.float32)
        linear = exposure * albedo * shading
        return np.rint(255 * linear_to_srgb(linear + noise * np.sqrt(linear))).astype(np.uint8)

    def thermal(self, time_s):
        """16-bit counts."""
        size_px = [side // self.thermal_step for side in self.size_px]
        kelvin = cv2.resize(self.truth(time_s).thermal, size_px, interpolation=cv2.INTER_AREA)
        noise = 0.03 * self._rng(time_s).standard_normal(kelvin.shape)
        return np.rint(100 * (kelvin + noise)).astype(np.uint16)

    def pairs(self, count, fps=30):
        return ((self.visible(n / fps), self.thermal(n / fps)) for n in range(count))

    def flicker(self, images, fps=30):
        """The median change of brightness at a point of the world, from one frame to the next."""
        levels, changes = [np.log(grey(image) + 1e-3) for image in images], []
        for n in range(1, len(levels)):
            half = (self.corner_px(n / fps) - self.corner_px((n - 1) / fps)) / 2
            pair = (
                cv2.warpAffine(
                    cv2.GaussianBlur(level, (0, 0), 1), np.c_[np.eye(2), move], self.size_px
                )
                for level, move in ((levels[n], half), (levels[n - 1], -half))
            )
            changes.append(np.median(np.abs(np.subtract(*pair))[8:-8, 8:-8]))
        return np.array(changes)

    def _ellipse(self, x, y, half_width, half_height, soft_px):
        width, height = self.size_px
        rows, columns = np.indices((height, width), np.float32)
        radius = np.hypot((columns / width - x) / half_width, (rows / height - y) / half_height)
        return np.clip((1 - radius) * half_width * width / soft_px / 2 + 0.5, 0, 1).astype("f")

    def _rng(self, time_s):
        return np.random.default_rng(abs(round(time_s * 1e4)))


def write_video(
    path, frames, times_s=None, *, fps=30, codec=None, rotation=0, pixel_aspect=1, **options
):
    """H.264, or FFV1 for 16 bits. `rotation` is the tag that turns the frames upright again."""
    with av.open(str(path), "w", options=options) as container:
        stream = None
        for number, pixels in enumerate(frames):
            pixels = np.ascontiguousarray(np.rot90(pixels, -rotation // 90))
            is_deep = pixels.dtype == np.uint16
            if stream is None:
                stream = container.add_stream(codec or ("ffv1" if is_deep else "libx264"), fps)
                context = stream.codec_context
                context.height, context.width = pixels.shape[:2]
                context.pix_fmt = "gray16le" if is_deep else "yuv420p"
                if context.name == "libx264":
                    context.options = {"crf": "14", "preset": "veryfast"}
                context.sample_aspect_ratio = Fraction(pixel_aspect)
                if times_s is not None:
                    context.time_base = Fraction(1, 1000)
            layout = "gray16le" if is_deep else "rgb24" if pixels.ndim == 3 else "gray"
            frame = av.VideoFrame.from_ndarray(pixels, format=layout)
            frame.pts = number if times_s is None else round(1000 * times_s[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if rotation:  # anticlockwise, as the matrix in an MP4's track header
        cos, sin = (round(65536 * f(np.radians(rotation))) for f in (np.cos, np.sin))
        data = bytearray(path.read_bytes())
        struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, cos, -sin, 0, sin, cos)
        path.write_bytes(data)
    return path


def read_video(path):
    """The frames' times, and the frames."""
    with av.open(str(path)) as container:
        frames = [(x.time, x.to_ndarray(format="rgb24")) for x in container.decode(video=0)]
    return [time_s for time_s, _ in frames], [pixels for _, pixels in frames]


def stretched(counts):
    """8 bits, as automatic gain makes them."""
    return cv2.normalize(counts, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
