"""What is kept of each shot while a session is made consistent: about 2 MB, whatever its size."""

import os
import pickle
import tempfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.atomic import explained_write_errors
from heatlight.decompose.filters import blur, grow, resized
from heatlight.imaging.colour import grey
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Points, Size, size_of
from heatlight.model.corrections import Reference
from heatlight.model.decomposition import Decomposition

TEXTURE_PER_LOG = 64  # levels of a texture for each unit of log brightness
_FEATURE_SIDE_PX = 640
_TEXTURE_SIDE_PX = 400
_VALUE_SIDE_PX = 320
_FEATURES = 2000  # of each copy
_SQUEEZES = (0.67, 0.45)
_TEXTURE_FLOOR, _ALBEDO_FLOOR = 0.005, 0.001  # of the mean, added before a logarithm
_LEAST_TONE_RANGE = 1.0  # so that a plain wall's grain is not spread over all the tones
# A reference's box lies inside its card, which ends within this share of the picture, or where the
# log albedo changes by this much.
_CARD_REACH, _CARD_EVENNESS = 0.1, 0.15


@dataclass(frozen=True, slots=True, eq=False)
class Keypoints:
    xy: Points  # in the pixels of the view's textures
    descriptors: ByteImage  # (N, 128), the strongest first


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ShotView:
    # Of the photograph, which suits shots in one light, then of the albedo, for when it moved.
    textures: tuple[ByteImage, ...]
    features: Keypoints
    values: NDArray[np.floating]  # (H, W, 4): log albedo in R, G and B, and confidence
    tone: NDArray[np.float16]  # (H, W): see `tone_of`
    tone_limits: tuple[float, float]  # the photograph's darks and lights, as logarithms
    anchor_uv: Points | None  # (1, 2): the middle of its reference, where its albedo is true
    card: Mask | None  # (H, W): the patch that the reference lies in

    @property
    def size_px(self) -> Size:
        return size_of(self.textures[0])

    def at(self, points_uv: Points) -> FloatImage:
        """(N, 4) values at points given as shares of the width and the height."""
        return _sampled(self.values, points_uv)

    def tone_at(self, points_uv: Points) -> FloatImage:
        return _sampled(self.tone, points_uv)

    def is_on_card(self, points_uv: Points) -> Mask:
        if self.card is None:
            return np.zeros(len(points_uv), bool)
        size_px = np.array(size_of(self.card))
        x, y = np.minimum((points_uv * size_px).astype(int), size_px - 1).T
        return self.card[y, x]


class ViewStore:
    """A list of views in a temporary file, which the system deletes even after a kill."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with explained_write_errors(folder):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets: list[int] = []
        self._cached = lru_cache(maxsize=16)(self._read)

    def close(self) -> None:
        self._file.close()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> ShotView:
        return self._cached(self._offsets[index])

    def append(self, view: ShotView) -> None:
        with explained_write_errors(self._folder):
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(view, self._file)
            self._file.flush()

    def _read(self, offset: int) -> ShotView:
        self._file.seek(offset)
        return pickle.load(self._file)


Views = ViewStore | list[ShotView]


def make_view(result: Decomposition, reference: Reference | None = None) -> ShotView:
    """`reference` is the one that the result was scaled by, if any."""
    albedo, shading = (shrink_to_fit(x, _FEATURE_SIDE_PX) for x in (result.albedo, result.shading))
    levels = [
        _log(grey(image), _TEXTURE_FLOOR) for image in (albedo * np.atleast_3d(shading), albedo)
    ]
    textures = tuple(_texture(shrink_to_fit(level, _TEXTURE_SIDE_PX)) for level in levels)
    small = shrink_to_fit(albedo, _VALUE_SIDE_PX)
    log_albedo, anchor_uv, card = _log(small, _ALBEDO_FLOOR), None, None
    brightness = shrink_to_fit(levels[0], _VALUE_SIDE_PX)
    confidence = resized(result.confidence, size_of(small))
    dark, light = np.percentile(brightness, [2, 98])
    limits = float(dark), float(max(light, dark + _LEAST_TONE_RANGE))
    if reference:
        x, y, width, height = reference.box_px
        anchor_uv = np.array([[x + width / 2, y + height / 2]]) / size_of(result.albedo)
        card = _card(log_albedo, reference, max(small.shape[:2]) / max(result.albedo.shape[:2]))
    return ShotView(
        textures=textures,
        features=_features(_texture(levels[0]), _texture(levels[1]), size_of(textures[0])),
        values=np.dstack([log_albedo, confidence]).astype(np.float16),
        tone=resized(_between(brightness, limits), size_of(small)).astype(np.float16),
        tone_limits=limits,
        anchor_uv=anchor_uv,
        card=card,
    )


def tone_of(result: Decomposition, limits: tuple[float, float]) -> FloatImage:
    """(H, W): the photograph's log brightness, from 0 in its darks to 1 in its lights."""
    photograph = grey(result.albedo * np.atleast_3d(result.shading))
    return _between(_log(photograph, _TEXTURE_FLOOR), limits)


def _between(brightness: FloatImage, limits: tuple[float, float]) -> FloatImage:
    return np.clip((brightness - limits[0]) / (limits[1] - limits[0]), 0, 1)


def _sampled(image: NDArray[np.floating], points_uv: Points) -> FloatImage:
    xy = (points_uv * size_of(image) - 0.5).astype(np.float32)[None]
    values = image.astype(np.float32)
    return cv2.remap(values, xy, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0]


def _card(log_albedo: FloatImage, reference: Reference, scale: float) -> Mask:
    x, y, width, height = (int(scale * n) for n in reference.box_px)
    box = np.zeros(log_albedo.shape[:2], np.float32)
    columns, rows = size_of(log_albedo)
    box[min(y, rows - 1) : y + height + 1, min(x, columns - 1) : x + width + 1] = 1
    unlikeness = np.abs(log_albedo - np.median(log_albedo[box > 0], axis=0)).max(axis=2)
    near = grow(box, round(_CARD_REACH * max(box.shape)))
    return grow(near * (unlikeness < _CARD_EVENNESS), 2) > 0


def _log(image: FloatImage, floor: float) -> FloatImage:
    return np.log(np.maximum(image, 0) + np.float32(floor * image.mean() + 1e-30))


def _texture(level: FloatImage) -> ByteImage:
    """Log brightness less its surroundings', which no exposure changes."""
    detail = level - blur(level, max(level.shape) / 40)
    return np.clip(128.5 + TEXTURE_PER_LOG * detail, 0, 255).astype(np.uint8)


def _features(photograph: ByteImage, albedo: ByteImage, to_px: Size) -> Keypoints:
    """Squeezed copies stand for walls that another shot sees at a slant (Morel and Yu, 2009)."""
    width, height = size_of(photograph)
    squeezed = [
        cv2.resize(photograph, (round(width * x), height), interpolation=cv2.INTER_AREA)
        for x in _SQUEEZES
    ]
    sift = cv2.SIFT_create(_FEATURES, contrastThreshold=0.01)
    xy, strengths, descriptors = [np.empty((0, 2))], [], [np.empty((0, 128), np.float32)]
    for texture in (photograph, albedo, *squeezed):
        points, found = sift.detectAndCompute(texture, None)
        if points:
            scale = np.divide(to_px, size_of(texture))
            xy.append((np.array([point.pt for point in points]) + 0.5) * scale - 0.5)
            strengths += [point.response * point.size for point in points]
            descriptors.append(found)
    order, counts = np.argsort(np.negative(strengths), kind="stable"), np.vstack(descriptors)
    # The square root of a histogram compares better (Arandjelović and Zisserman, CVPR 2012).
    rooted = 512 * np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + 1e-6))
    return Keypoints(np.vstack(xy)[order], np.minimum(rooted, 255).astype(np.uint8)[order])
