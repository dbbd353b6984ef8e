"""The pictures that can be made of one live pair. Each is made only when asked for."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration.mapping import inside, thermal_from_visible, thermal_pixel_px
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE, edge_labels
from heatlight.imaging.colour import grey, srgb_preview
from heatlight.imaging.overlay import edge_overlay
from heatlight.imaging.quick_look import (
    centre_crop,
    develop_quickly,
    quick_jpeg,
    quick_srgb,
    quick_thermal,
    shrink_quickly,
)
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Size, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.decomposition import Decomposition
from heatlight.model.pair import AlignedPair
from heatlight.rigs.streams.live import LivePair
from heatlight.viewer.readings import Meter, thermal_meter, visible_meter

StreamLayer = Literal[
    "visible", "thermal", "overlay", "overlay-small", "visible-centre", "thermal-centre"
]
PreviewLayer = Literal["edges", "albedo", "shading"]  # too slow for the cameras' rate

STREAM_PX = 640
_PREVIEW_PX = 320
_LEAST_OVERLAY_PX = 256
_CENTRE_SHARE = 1 / 3
_CLIPPED_RGB = (255, 0, 60)
_EDGE_RGB = {SHADING_EDGE: (0, 80, 220), ALBEDO_EDGE: (225, 85, 0)}  # as in the page's legend


class LiveFrame:
    def __init__(
        self, number: int, pair: LivePair, calibration: Calibration | None, distance_m: float | None
    ) -> None:
        self.number = number
        self.pair = pair
        self._calibration = calibration or Calibration.same_view(
            visible_size_px=size_of(pair.visible.pixels_dn),
            thermal_size_px=size_of(pair.thermal.pixels_dn),
        )
        self._distance_m = distance_m
        self._jpegs: dict[tuple[str, int], bytes] = {}
        self._developed: dict[tuple[float, int], tuple[ByteImage, Mask]] = {}

    def jpeg(self, layer: StreamLayer | PreviewLayer, side_px: int = STREAM_PX) -> bytes:
        """A stream's picture is at most `side_px` long. Previews have one size."""
        makers: dict[str, Callable[[], ByteImage]] = {
            "visible": lambda: _with_clipping(*self._develop(1.0, side_px)),
            "thermal": lambda: self._thermal(1.0, side_px),
            "overlay": lambda: self._overlay(side_px, side_px),
            "overlay-small": lambda: self._overlay(side_px, max(side_px // 2, _LEAST_OVERLAY_PX)),
            "visible-centre": lambda: _with_clipping(*self._develop(_CENTRE_SHARE, side_px)),
            "thermal-centre": lambda: self._thermal(_CENTRE_SHARE, side_px),
            "edges": self._edges,
            "albedo": lambda: srgb_preview(self._layers.albedo),
            "shading": lambda: srgb_preview(self._layers.shading),
        }
        if (layer, side_px) not in self._jpegs:
            self._jpegs[layer, side_px] = quick_jpeg(makers[layer]())
        return self._jpegs[layer, side_px]

    @cached_property
    def meters(self) -> dict[str, Meter]:
        pair = self.pair
        return {
            "visible": visible_meter(pair.visible.pixels_dn, pair.visible_camera),
            "thermal": thermal_meter(pair.thermal.pixels_dn, pair.thermal_camera),
        }

    @cached_property
    def _aligned(self) -> AlignedPair:
        pair = self.pair
        visible, clipped = develop_quickly(pair.visible.pixels_dn, pair.visible_camera, _PREVIEW_PX)
        thermal, seen = self._warped_thermal(size_of(visible))
        shrink = visible.shape[1] / self._calibration.visible_size_px[0]
        return AlignedPair(
            visible=visible,
            thermal=thermal,
            seen=seen,
            clipped=clipped,
            thermal_pixel_px=thermal_pixel_px(self._calibration) * shrink,
        )

    @cached_property
    def _layers(self) -> Decomposition:
        return decompose_pair(self._aligned, method="direct")

    def _develop(self, share: float, side_px: int) -> tuple[ByteImage, Mask]:
        if (share, side_px) not in self._developed:
            pixels_dn = centre_crop(self.pair.visible.pixels_dn, share)
            linear, clipped = develop_quickly(pixels_dn, self.pair.visible_camera, side_px)
            self._developed[share, side_px] = quick_srgb(linear), clipped
        return self._developed[share, side_px]

    def _thermal(self, share: float, side_px: int) -> ByteImage:
        pixels_dn = centre_crop(self.pair.thermal.pixels_dn, share)
        return quick_thermal(shrink_quickly(pixels_dn, side_px))

    def _overlay(self, side_px: int, shown_px: int) -> ByteImage:
        photograph = shrink_quickly(self._develop(1.0, side_px)[0], shown_px)
        return edge_overlay(photograph, *self._warped_thermal(size_of(photograph)))

    def _edges(self) -> ByteImage:
        labels = edge_labels(self._aligned)
        pale = (165 + 0.35 * grey(quick_srgb(self._aligned.visible))).astype(np.uint8)
        picture = np.dstack([pale] * 3)
        for label, colour in _EDGE_RGB.items():
            picture[labels == label] = colour
        return picture

    def _warped_thermal(self, size_px: Size) -> tuple[FloatImage, Mask]:
        """By the calibration alone, so that the overlay shows a knock and does not hide it."""
        source_xy, seen = _warp(_Same(self._calibration), self._distance_m, size_px)
        thermal = self.pair.thermal.pixels_dn.astype(np.float32)
        warped = cv2.remap(thermal, source_xy, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return warped, seen


class _Same:
    """A calibration as a cache key, which its dictionaries keep it from being itself."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration = calibration

    def __hash__(self) -> int:
        return hash(self.calibration.visible_from_thermal)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.calibration == self.calibration


@lru_cache(maxsize=8)
def _warp(key: _Same, distance_m: float | None, size_px: Size) -> tuple[FloatImage, Mask]:
    calibration = key.calibration
    grid_xy = np.dstack(np.meshgrid(*map(np.arange, size_px)))
    visible_xy = (grid_xy + 0.5) * np.divide(calibration.visible_size_px, size_px) - 0.5
    source_xy = thermal_from_visible(calibration, visible_xy, distance_m=distance_m)
    seen = inside(source_xy, calibration.thermal_size_px)
    return np.nan_to_num(source_xy).astype(np.float32), seen


def _with_clipping(picture: ByteImage, clipped: Mask) -> ByteImage:
    """Stripes, which no scene's own red can be taken for."""
    if not clipped.any():
        return picture
    rows, columns = np.nonzero(clipped)
    striped = (rows + columns) % 8 < 4
    marked = picture.copy()
    marked[rows[striped], columns[striped]] = _CLIPPED_RGB
    return marked
