"""Live pictures on demand. Nothing is computed while nobody asks, or during a shot."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field

from heatlight.calibration.mapping import thermal_pixel_px, uses_distance
from heatlight.calibration.upsample import ThermalWarp
from heatlight.capture.camera import BANDS
from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE, edge_labels
from heatlight.decompose.video.keys import Layers, LiveLayers
from heatlight.errors import HeatlightError
from heatlight.imaging import quick_look as quick
from heatlight.imaging.colour import grey
from heatlight.imaging.sheets import edge_overlay
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.frame import Band
from heatlight.model.pair import AlignedPair
from heatlight.rigs.pairing import LivePair
from heatlight.rigs.rig import Rig
from heatlight.viewer import typed
from heatlight.viewer.readings import is_too_dark, meters, shown
from heatlight.viewer.stored import Document

_Made = TypeVar("_Made")
_WITH_COMMAS = BeforeValidator(typed.tags)
_STREAM_PX = 640
_PREVIEW_PX = 320
_LEAST_OVERLAY_PX = 256
_MAGNIFIED_SHARE = 1 / 3
_CLIPPED_RGB = (255, 0, 60)
_EDGE_RGB = {SHADING_EDGE: (0, 80, 220), ALBEDO_EDGE: (225, 85, 0)}  # as in the page's legend
_DISTANCES_KEPT = 3
_FRAME_WAIT_S = 0.4
_FRESH_S = 0.1
_SHORTEST_PERIOD_S = 1 / 25  # more than this costs battery, and helps nobody to aim
_BURST_PERIOD_S = 1 / 4  # the recording needs the processor more
_PREVIEW_SHARE = 0.85  # of one core, at most


@dataclass(frozen=True, slots=True, eq=False)
class LiveFrame:
    number: int
    pair: LivePair
    is_too_dark: bool
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, make: Callable[..., _Made], *arguments: Hashable) -> _Made:
        """`make(self, *arguments)`, worked out only for the first window that asks."""
        if (make, arguments) not in self._made:
            self._made[make, arguments] = make(self, *arguments)
        return self._made[make, arguments]

    def answer(self, jpegs: dict[str, bytes]) -> Document:
        return {"number": self.number, "is_too_dark": self.is_too_dark, "jpegs": jpegs}

    def jpeg(self, band: Band, side_px: int = _STREAM_PX, share: float = 1.0) -> bytes:
        """The middle `share` of what one camera sees, at most `side_px` long."""
        return self.once(_visible_jpeg if band == "visible" else _thermal_jpeg, side_px, share)


class LiveView:
    """Any number of threads may watch. They share frames, and the work on them.

    An answer without pictures has the `problem` instead.
    """

    def __init__(self, rig: Rig, taking: Callable[[], str | None]) -> None:
        self._rig, self._taking = rig, taking  # which says what the rig is busy with
        self._frame: LiveFrame | None = None
        self._previewed: LiveFrame | None = None
        self._fetched_s = self._previewed_s = self._preview_due_s = 0.0
        self._fetching, self._streaming, self._previewing = (threading.Lock() for _ in range(3))
        # One for each distance, or one window's key frames would show in the other's albedo.
        self._steady = lru_cache(_DISTANCES_KEPT)(lambda _: LiveLayers())
        # The first argument stands for the calibration, which is not hashable itself.
        self._warps = lru_cache(8)(lambda _, **how: ThermalWarp(self._calibration(), **how))

    def stream(
        self,
        layers: Annotated[list[Band | Literal["overlay"]], _WITH_COMMAS],
        after: int = 0,
        metered: bool = False,
        magnified: bool = False,
        side_px: Annotated[int, Field(ge=128, le=_STREAM_PX)] = _STREAM_PX,
        distance: str = "",
    ) -> Document:
        """The quick pictures, with their meters if asked."""
        share = _MAGNIFIED_SHARE if magnified else 1.0
        try:
            frame, distance_m = self.frame(after), self._distance_m(distance)
            with self._streaming:
                jpegs: dict[str, bytes] = {
                    band: frame.jpeg(band, side_px, share) for band in BANDS if band in layers
                }
                if "overlay" in layers:  # which is small beside the others
                    shown_px = max(side_px // 2, _LEAST_OVERLAY_PX) if jpegs else side_px
                    jpegs["overlay"] = frame.once(self._overlay_jpeg, side_px, shown_px, distance_m)
        except HeatlightError as error:
            return {"problem": str(error)}
        return frame.answer(jpegs) | {"meters": meters(frame.pair, share) if metered else {}}

    def preview(
        self,
        layers: Annotated[list[Literal["edges", "albedo", "shading"]], _WITH_COMMAS],
        after: int = 0,
        distance: str = "",
    ) -> Document:
        """The slow pictures. They take at most a share of one core, and never hold up `stream`."""
        with self._previewing:
            if taking := self._taking():
                return {"problem": f"Taking a {taking}."}
            try:
                frame, distance_m = self._frame_to_preview(after), self._distance_m(distance)
                if frame.is_too_dark:
                    return frame.answer({}) | {"problem": "Too dark."}
                start_s = time.monotonic()
                jpegs: dict[str, bytes] = {
                    layer: frame.once(self._preview_jpeg, layer, distance_m) for layer in layers
                }
            except HeatlightError as error:
                return {"problem": str(error)}
            if frame is not self._previewed:
                self._previewed, self._previewed_s = frame, time.monotonic()
            busy_s = time.monotonic() - start_s
            self._preview_due_s = max(self._preview_due_s, start_s) + busy_s / _PREVIEW_SHARE
        return frame.answer(jpegs)

    def frame(self, after: int = 0) -> LiveFrame:
        """A fresh frame other than number `after`, or a HeatlightError."""
        if (taking := self._taking()) not in (None, "burst"):
            raise HeatlightError("Taking a shot.")
        # The time is read first and written last, so that an old frame never has a new one's.
        fetched_s, last = self._fetched_s, self._frame
        if last and last.number != after and time.monotonic() - fetched_s < _FRESH_S:
            return last
        with self._fetching:
            if self._frame is None or self._frame is last:  # no other thread has fetched meanwhile
                period_s = _BURST_PERIOD_S if taking else _SHORTEST_PERIOD_S
                time.sleep(max(self._fetched_s + period_s - time.monotonic(), 0))
                pair, now_s = self._rig.live_pair(timeout_s=_FRAME_WAIT_S), time.monotonic()
                is_dark = is_too_dark(pair.visible.pixels_dn, pair.visible_camera)
                self._frame = LiveFrame(last.number + 1 if last else 1, pair, is_dark)
                self._fetched_s = now_s
            return self._frame

    def _frame_to_preview(self, after: int) -> LiveFrame:
        """One that has just been previewed for another window will do for this one too."""
        last = self._previewed
        if last and last.number != after and time.monotonic() - self._previewed_s < _FRESH_S:
            return last
        time.sleep(max(self._preview_due_s - time.monotonic(), 0))
        return self.frame(last.number if last else 0)

    def _overlay_jpeg(
        self, frame: LiveFrame, side_px: int, shown_px: int, distance_m: float | None
    ) -> bytes:
        under = quick.shrink_quickly(frame.once(_photograph, side_px, 1.0)[0], shown_px)
        return quick.quick_jpeg(edge_overlay(under, *self._warped(frame, under, distance_m)))

    def _preview_jpeg(self, frame: LiveFrame, layer: str, distance_m: float | None) -> bytes:
        if layer == "edges":
            return quick.quick_jpeg(_edges(frame.once(self._align, distance_m)))
        linear = getattr(frame.once(self._split, distance_m), layer)
        return quick.quick_jpeg(quick.quick_srgb(linear))

    def _split(self, frame: LiveFrame, distance_m: float | None) -> Layers:
        return self._steady(distance_m).of(frame.once(self._align, distance_m))

    def _align(self, frame: LiveFrame, distance_m: float | None) -> AlignedPair:
        pixels_dn, camera = frame.pair.visible.pixels_dn, frame.pair.visible_camera
        visible, clipped = quick.develop_quickly(pixels_dn, camera, _PREVIEW_PX)
        thermal, seen = self._warped(frame, visible, distance_m)
        pixel_px = thermal_pixel_px(self._calibration()) * visible.shape[1] / pixels_dn.shape[1]
        return AlignedPair(
            visible=visible, thermal=thermal, seen=seen, clipped=clipped, thermal_pixel_px=pixel_px
        )

    def _warped(
        self, frame: LiveFrame, onto: Pixels, distance_m: float | None
    ) -> tuple[FloatImage, Mask]:
        """By the calibration alone, so that the overlay shows a knock and does not hide it."""
        key = self._calibration().visible_from_thermal
        warp = self._warps(key, distance_m=distance_m, size_px=size_of(onto))
        return warp.apply(frame.pair.thermal.pixels_dn, quick=True)

    def _distance_m(self, text: str) -> float | None:
        """None where it would change no picture, so that such windows share theirs."""
        distance_m = typed.distance_m(text) or self._rig.config.distance_m
        return distance_m if uses_distance(self._calibration(), distance_m) else None

    def _calibration(self) -> Calibration:
        return self._rig.calibration or Calibration.same_view(
            visible_size_px=self._rig.info("visible").size_px,
            thermal_size_px=self._rig.info("thermal").size_px,
        )


def _visible_jpeg(frame: LiveFrame, side_px: int, share: float) -> bytes:
    return quick.quick_jpeg(_with_clipping(*frame.once(_photograph, side_px, share)))


def _thermal_jpeg(frame: LiveFrame, side_px: int, share: float) -> bytes:
    pixels_dn = quick.centre_crop(frame.pair.thermal.pixels_dn, share)
    return quick.quick_jpeg(quick.quick_thermal(quick.shrink_quickly(pixels_dn, side_px)))


def _photograph(frame: LiveFrame, side_px: int, share: float) -> tuple[ByteImage, Mask]:
    pixels_dn = quick.centre_crop(frame.pair.visible.pixels_dn, share)
    linear, clipped = quick.develop_quickly(pixels_dn, frame.pair.visible_camera, side_px)
    return shown(linear, frame.is_too_dark), clipped


def _edges(pair: AlignedPair) -> ByteImage:
    labels = edge_labels(pair)
    pale = (165 + 0.35 * grey(quick.quick_srgb(pair.visible))).astype(np.uint8)
    picture = np.dstack([pale] * 3)
    for label, colour in _EDGE_RGB.items():
        picture[labels == label] = colour
    return picture


def _with_clipping(picture: ByteImage, clipped: Mask) -> ByteImage:
    """Stripes, which no scene's own red can be taken for."""
    if not clipped.any():
        return picture
    rows, columns = np.nonzero(clipped)
    striped = (rows + columns) % 8 < 4
    marked = picture.copy()
    marked[rows[striped], columns[striped]] = _CLIPPED_RGB
    return marked
