"""Where a frame's pixels were in another frame, and whether they still show the same surface.

Light changes a surface's brightness, and its colour only between sun and sky. It leaves its
texture alone. Any other change is a new surface, to which nothing may be carried.
Images here are natural logarithms, and matches are on a grid a little coarser than the model's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from heatlight.decompose.default.constants import CHROMA_AXES
from heatlight.decompose.default.grid import grid_size
from heatlight.decompose.filters import blur, grow, resized
from heatlight.imaging.colour import grey
from heatlight.model.arrays import ByteImage, FloatImage, Pixels, size_of

# To log brightness and the model's two of chroma, of which the first is red against blue.
_FROM_RGB = np.array([(1 / 3,) * 3, *CHROMA_AXES], np.float32)
_ZOOM = 0.75  # of the model's grid
_ALONG_FLOW = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
_LEAST_SIDE_PX = 64  # for the flow's pyramid
_FLOOR_SHARE = 0.012  # of the typical brightness, against noise near black
_MOST_TINT = 0.45  # of a shadow: its change of chroma, for each unit of log brightness
_BLUEST = 0.6  # and the most that it can be in all, under a clear sky
_OTHER_COLOUR, _OTHER_TEXTURE, _NOISE = 0.11, 0.5, 0.05
_THIN_PX = 5  # a narrower mismatch is flow error along an edge
_EDGE_REACH_PX = 1.1  # of the grid
_SHADING_EDGE = (0.2, 0.5)  # a step of log shading that counts as none, and in full


class View(NamedTuple):
    """A frame, made ready to be matched."""

    photograph: FloatImage
    texture: ByteImage  # faint detail counts as much as strong, so a shadow cannot drag the flow
    floor: float

    @classmethod
    def of(cls, visible: FloatImage) -> "View":
        width, height = (max(x, _LEAST_SIDE_PX) for x in grid_size(size_of(visible), _ZOOM))
        small = resized(visible, (width, height))
        floor = _FLOOR_SHARE * float(np.sqrt(small[::4, ::4]).mean()) ** 2 + 1e-12
        photograph = np.log(small + floor)
        level = grey(photograph)
        texture = 60 * np.tanh((level - blur(level, 2)) / 0.08) + 25 * (level - level.mean())
        return cls(photograph, np.clip(128 + texture, 0, 255).astype(np.uint8), floor)


class Match(NamedTuple):
    """A frame against an earlier or a later one, on the frame's own pixels."""

    flow: FloatImage  # (H, W, 2): how far away each pixel lies in the other frame
    exposure: FloatImage  # (3,): the change that the whole picture shares
    change: FloatImage  # (H, W, 3): the rest, less its fine detail
    in_view: FloatImage  # (H, W): 1 where the other frame reaches
    same: FloatImage  # (H, W): 1 for the same surface, and 0 for another or one out of view
    likeness: float  # of the whole frames: near 1 for one view, and near 0 across a cut

    @classmethod
    def of(cls, view: View, other: View) -> "Match":
        finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        finder.setFinestScale(1)
        finder.setPatchSize(12)  # a smaller one follows the edge of a moving shadow
        finder.setPatchStride(6)
        finder.setVariationalRefinementIterations(2)
        flow = finder.calc(view.texture, other.texture, _pan(view.texture, other.texture))
        in_view = cv2.remap(np.ones(flow.shape[:2], np.float32), flow, None, _ALONG_FLOW)
        before, texture = _warped(flow, (other.photograph, other.texture), cv2.INTER_CUBIC)
        change = view.photograph - before
        exposure = np.median(change[::6, ::6], axis=(0, 1))
        change = cv2.transform(cv2.medianBlur(change, 5), _adding(-exposure))
        brightness, warmth, green = cv2.split(cv2.transform(change, _FROM_RGB))
        tint = np.clip(_MOST_TINT * brightness, -_BLUEST, _BLUEST) / 2
        colour = np.hypot(np.maximum(np.abs(warmth - tint) - np.abs(tint), 0), green)
        colour /= _OTHER_COLOUR * (1 + np.minimum(np.abs(brightness), 1))
        now, then = grey(view.photograph) - brightness, grey(before)
        now, then = (level - cv2.medianBlur(level, 5) for level in (now, then))
        lost, detail = (cv2.blur(x, (7, 7)) for x in (np.abs(now - then), abs(now) + abs(then)))
        doubt = np.maximum(colour, lost / (detail + _NOISE) / _OTHER_TEXTURE)
        doubt = grow(cv2.erode(doubt, np.ones((_THIN_PX,) * 2, np.uint8)), _THIN_PX // 2 + 1)
        same = in_view * np.clip(3 - 2.5 * doubt, 0, 1)
        return cls(flow, exposure, change, in_view, same, _likeness(view.texture, texture, in_view))

    @property
    def light(self) -> FloatImage:
        """(H, W, 3): the change of log shading from the other frame."""
        return cv2.transform(self.change * cv2.merge([self.same] * 3), _adding(self.exposure))

    def warped(
        self, *images: FloatImage, interpolation: int = cv2.INTER_LINEAR
    ) -> list[FloatImage]:
        """The other frame's images, all of any one size, on this one's pixels."""
        return _warped(self.flow, images, interpolation)


def carriable(log_grey: FloatImage, shading: FloatImage) -> FloatImage:
    """(H, W, 4): RGB shading, and the grey albedo.

    OpenCV warps four channels in half the time of three.
    """
    planes = list(cv2.split(shading))
    green, rates = planes[1], _colour_rates(shading)
    # Fine colour that no shadow explains is this frame's noise and bleed, which would spoil others.
    for k in (0, 2):
        planes[k] = rates[k] * green + blur(planes[k] - rates[k] * green, 1)
    return cv2.merge([*planes, log_grey - green])


def _colour_rates(shading: FloatImage) -> list[float]:
    """How much each channel changes with the green one, from sun to shade."""
    follows = np.cov(shading[::8, ::8].reshape(-1, 3).T, bias=True)[1] + 0.01
    return [float(rate) for rate in follows / follows[1]]


def relit_shading(log_grey: FloatImage, carried: FloatImage, light: FloatImage) -> FloatImage:
    """Carried shading in the new light, with its edges moved to where the carried albedo puts them.

    Away from them the photograph's detail goes to the albedo, so a poor flow smears nothing.
    """
    reach_px = round(_EDGE_REACH_PX * len(carried) / len(light))
    shading = cv2.cvtColor(carried, cv2.COLOR_RGBA2RGB)
    shading += resized(light, size_of(shading))
    level, square = cv2.extractChannel(shading, 1), np.ones((2 * reach_px + 1,) * 2, np.uint8)
    lowest, highest = cv2.erode(level, square), cv2.dilate(level, square)
    fitted = cv2.min(cv2.max(log_grey - cv2.extractChannel(carried, 3), lowest), highest)
    is_edge = np.clip((highest - lowest - _SHADING_EDGE[0]) / np.ptp(_SHADING_EDGE).item(), 0, 1)
    moved = (fitted - level) * is_edge
    # The shade's colour moves with its edge.
    shading += cv2.merge([moved * rate for rate in _colour_rates(shading)])
    return shading


def _warped(flow: FloatImage, images: Sequence[Pixels], interpolation: int) -> list[Pixels]:
    size_px = size_of(images[0])
    flow = cv2.transform(flow, np.diag(np.divide(size_px, size_of(flow))))
    flow, how = resized(flow, size_px), interpolation | cv2.WARP_RELATIVE_MAP
    return [cv2.remap(x, flow, None, how, borderMode=cv2.BORDER_REPLICATE) for x in images]


def _pan(first: ByteImage, second: ByteImage) -> FloatImage:
    """One shift for all, as a flow to start from. Without it a quick pan looks like a cut."""
    small = [cv2.pyrDown(image).astype(np.float32) for image in (first, second)]
    shift, _ = cv2.phaseCorrelate(*small, cv2.createHanningWindow(size_of(small[0]), cv2.CV_32F))
    return cv2.merge([np.full(first.shape, 2 * side, np.float32) for side in np.nan_to_num(shift)])


def _adding(rgb: FloatImage) -> FloatImage:
    """For `cv2.transform`, which is several times quicker than NumPy over so short an axis."""
    return np.column_stack([np.eye(3), rgb])


def _likeness(first: Pixels, second: Pixels, in_view: FloatImage) -> float:
    """The correlation of their detail. Frames with none, as black ones, are alike."""
    now, then = (
        cv2.boxFilter(x, cv2.CV_32F, (3, 3)) - cv2.boxFilter(x, cv2.CV_32F, (9, 9))
        for x in (first, second)
    )
    power = np.square(now).mean() + np.square(then).mean()
    return float((2 * (now * then * in_view).mean() + 10) / (power + 10))
