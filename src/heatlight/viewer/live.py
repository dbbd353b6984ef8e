"""Live pictures on demand. Nothing is computed while nobody asks, or during a shot."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from heatlight.calibration.mapping import thermal_pixel_px
from heatlight.calibration.upsample import ThermalWarp
from heatlight.capture.camera import BANDS
from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE, edge_labels
from heatlight.decompose.video.keys import LiveLayers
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

_WITH_COMMAS = BeforeValidator(typed.tags)
_STREAM_PX = 640
_PREVIEW_PX = 320
_LEAST_OVERLAY_PX = 256
_MAGNIFIED_SHARE = 1 / 3
_CLIPPED_RGB = (255, 0, 60)
_EDGE_RGB = {SHADING_EDGE: (0, 80, 220), ALBEDO_EDGE: (225, 85, 0)}  # as in the page's legend
_FRAME_WAIT_S = 0.4
_FRESH_S = 0.1
_SHORTEST_PERIOD_S = 1 / 22  # more than this costs battery, and helps nobody to aim
_BURST_PERIOD_S = 1 / 4  # the recording needs the processor more
_PREVIEW_SHARE = 0.85  # of one core, at most


class LiveFrame(NamedTuple):
    number: int
    pair: LivePair
    is_too_dark: bool

    def answer(self, pictures: dict[str, ByteImage]) -> Document:
        jpegs = {layer: quick.quick_jpeg(picture) for layer, picture in pictures.items()}
        return {"number": self.number, "is_too_dark": self.is_too_dark, "jpegs": jpegs}

    def picture(self, band: Band, side_px: int = _STREAM_PX, share: float = 1.0) -> ByteImage:
        """The middle `share` of what one camera sees, at most `side_px` long."""
        if band == "visible":
            return _with_clipping(*_photograph(self, side_px, share))
        pixels_dn = quick.centre_crop(self.pair.thermal.pixels_dn, share)
        return quick.quick_thermal(quick.shrink_quickly(pixels_dn, side_px))


class LiveView:
    """Any number of threads may watch. An answer without pictures has the `problem` instead."""

    def __init__(self, rig: Rig, taking: Callable[[], str | None]) -> None:
        self._rig, self._taking = rig, taking  # which says what the rig is busy with
        self._frame: LiveFrame | None = None
        self._fetched_s = self._preview_due_s = 0.0
        self._fetching, self._previewing = threading.Lock(), threading.Lock()
        self._steady = LiveLayers()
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
            frame = self.frame(after)
            pictures: dict[str, ByteImage] = {
                band: frame.picture(band, side_px, share) for band in BANDS if band in layers
            }
            if "overlay" in layers:  # which is small beside the others
                overlay_px = max(side_px // 2, _LEAST_OVERLAY_PX) if pictures else side_px
                under = quick.shrink_quickly(_photograph(frame, side_px, 1.0)[0], overlay_px)
                pictures["overlay"] = edge_overlay(under, *self._warped(frame, under, distance))
        except HeatlightError as error:
            return {"problem": str(error)}
        return frame.answer(pictures) | {"meters": meters(frame.pair, share) if metered else {}}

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
            time.sleep(max(self._preview_due_s - time.monotonic(), 0))
            try:
                frame, start_s = self.frame(after), time.monotonic()
                if frame.is_too_dark:
                    return frame.answer({}) | {"problem": "Too dark."}
                aligned = self._align(frame, distance)
                pictures = {"edges": _edges(aligned)} if "edges" in layers else {}
                if names := {"albedo", "shading"}.intersection(layers):
                    split = self._steady.of(aligned)
                    pictures |= {name: quick.quick_srgb(getattr(split, name)) for name in names}
            except HeatlightError as error:
                return {"problem": str(error)}
            self._preview_due_s = start_s + (time.monotonic() - start_s) / _PREVIEW_SHARE
        return frame.answer(pictures)

    def frame(self, after: int = 0) -> LiveFrame:
        """A fresh frame other than number `after`, or a HeatlightError. All who ask share it."""
        if (taking := self._taking()) not in (None, "burst"):
            raise HeatlightError("Taking a shot.")
        last = self._frame
        if last and last.number != after and time.monotonic() - self._fetched_s < _FRESH_S:
            return last
        with self._fetching:
            if self._frame is None or self._frame is last:  # no other thread has fetched meanwhile
                period_s = _BURST_PERIOD_S if taking else _SHORTEST_PERIOD_S
                time.sleep(max(self._fetched_s + period_s - time.monotonic(), 0))
                pair = self._rig.live_pair(timeout_s=_FRAME_WAIT_S)
                self._fetched_s = time.monotonic()
                is_dark = is_too_dark(pair.visible.pixels_dn, pair.visible_camera)
                self._frame = LiveFrame(last.number + 1 if last else 1, pair, is_dark)
            return self._frame

    def _warped(self, frame: LiveFrame, onto: Pixels, distance: str) -> tuple[FloatImage, Mask]:
        """By the calibration alone, so that the overlay shows a knock and does not hide it."""
        distance_m = typed.distance_m(distance) or self._rig.config.distance_m
        key = self._calibration().visible_from_thermal
        warp = self._warps(key, distance_m=distance_m, size_px=size_of(onto))
        return warp.apply(frame.pair.thermal.pixels_dn, quick=True)

    def _align(self, frame: LiveFrame, distance: str) -> AlignedPair:
        pixels_dn, camera = frame.pair.visible.pixels_dn, frame.pair.visible_camera
        visible, clipped = quick.develop_quickly(pixels_dn, camera, _PREVIEW_PX)
        thermal, seen = self._warped(frame, visible, distance)
        pixel_px = thermal_pixel_px(self._calibration()) * visible.shape[1] / pixels_dn.shape[1]
        return AlignedPair(
            visible=visible, thermal=thermal, seen=seen, clipped=clipped, thermal_pixel_px=pixel_px
        )

    def _calibration(self) -> Calibration:
        return self._rig.calibration or Calibration.same_view(
            visible_size_px=self._rig.info("visible").size_px,
            thermal_size_px=self._rig.info("thermal").size_px,
        )


@lru_cache(maxsize=2)  # for the overlay, and for a second window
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
