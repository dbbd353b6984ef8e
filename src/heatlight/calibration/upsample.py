"""The thermal image on the visible image's pixels.

Nothing here sees the visible picture. Guided upsampling would copy its edges into the thermal
image, and so invent the agreement that the decomposition measures.
"""

from functools import partial

import cv2
import numpy as np

from heatlight.calibration import mapping
from heatlight.model.arrays import FloatImage, Mask, Pixels, Size, size_of
from heatlight.model.calibration import Calibration

_MESH_NODES = 160  # along the longer side; the mapping is linear to 0.01 px between them
_STRIP_PIXELS = 1 << 15
_FAR_OUTSIDE_PX = -1e6
# From samples to a cubic B-spline's coefficients (Unser, 1999), as far as float32 can tell.
_PREFILTER = np.sqrt(3) * (np.sqrt(3) - 2) ** np.abs(np.arange(-13, 14))


class ThermalWarp:
    """Where each visible pixel lies in the thermal image: found once, for any number of frames.

    `distance_m` replaces the working distance. `flow_px` (h, w, 2), of any size, moves each visible
    pixel before it is mapped. `size_px` asks for the same view at another size.
    """

    def __init__(
        self,
        calibration: Calibration,
        *,
        distance_m: float | None = None,
        flow_px: FloatImage | None = None,
        size_px: Size | None = None,
    ) -> None:
        width, height = size_px = size_px or calibration.visible_size_px
        shrink = np.divide(calibration.visible_size_px, size_px)
        source_of = partial(mapping.thermal_from_visible, calibration, distance_m=distance_m)
        step = max(1, max(size_px) // _MESH_NODES)
        x, y = ((np.arange(-1, side // step + 2) + 0.5) * step for side in size_px)
        mesh = source_of(np.dstack(np.meshgrid(x * shrink[0] - 0.5, y * shrink[1] - 0.5)))
        mesh = np.nan_to_num(mesh, nan=_FAR_OUTSIDE_PX).astype(np.float32)
        source_xy = cv2.resize(mesh, None, fx=step, fy=step)[step:, step:][:height, :width]
        if flow_px is not None:
            xy = mapping.pixel_grid(size_of(flow_px), calibration.visible_size_px).astype(float)
            moves = np.nan_to_num(source_of(xy + flow_px) - source_of(xy))
            source_xy += cv2.resize(moves.astype(np.float32), size_px)
        self._in_view = mapping.inside(source_xy, calibration.thermal_size_px)
        for axis, side in enumerate(calibration.thermal_size_px):
            np.clip(source_xy[..., axis], 0, side - 1, out=source_xy[..., axis])
        self._calibration, self._source_xy = calibration, source_xy
        self._stride_px = float(shrink.max()) / mapping.thermal_pixel_px(calibration)

    def apply(self, thermal: Pixels, *, quick: bool = False) -> tuple[FloatImage, Mask]:
        """The (H, W) image on the visible pixels, and where it was seen.

        Unseen pixels repeat their nearest seen neighbour, so the result is finite and has no
        false edge. `quick` uses OpenCV's cubic, for live view and video.
        """
        mapping.check_sizes(self._calibration, thermal_size_px=size_of(thermal))
        measured, seen = np.isfinite(thermal), self._in_view.copy()
        values = fill_nearest(thermal, measured)
        if not measured.all():
            seen &= cv2.remap(measured.view(np.uint8), self._source_xy, None, cv2.INTER_NEAREST) > 0
        if quick:
            edge = cv2.BORDER_REPLICATE
            return cv2.remap(values, self._source_xy, None, cv2.INTER_CUBIC, borderMode=edge), seen
        if self._stride_px > 1.2:  # the output is the coarser of the two, and would alias
            values = cv2.GaussianBlur(values, (0, 0), 0.45 * np.sqrt(self._stride_px**2 - 1))
        return _interpolate(values, self._source_xy), seen


def resample_thermal(
    thermal: Pixels,
    calibration: Calibration,
    *,
    distance_m: float | None = None,
    size_px: Size | None = None,
) -> tuple[FloatImage, Mask]:
    """Undistort, warp and enlarge one image in one interpolation. See `ThermalWarp`."""
    return ThermalWarp(calibration, distance_m=distance_m, size_px=size_px).apply(thermal)


def fill_nearest(image: Pixels, known: Mask) -> FloatImage:
    """Each unknown pixel takes the nearest known one's value; with none known, 0."""
    if not known.any():
        return np.zeros(image.shape, np.float32)
    if not known.all():
        # Known pixels are numbered from 1, row by row.
        _, nearest = cv2.distanceTransformWithLabels(
            (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        image = image[known][nearest - 1]
    return image.astype(np.float32)


def _interpolate(values: FloatImage, source_xy: FloatImage) -> FloatImage:
    """A cubic spline, clamped to the range of its four nearest samples.

    OpenCV's cubic turns a ramp into steps, and an unclamped spline rings at an edge. Both reverse
    gradients, whose directions the ordinal labels read.
    """
    spline = np.pad(cv2.sepFilter2D(values, -1, _PREFILTER, _PREFILTER), (1, 2), "reflect")
    cell, pitch = np.ones((2, 2), np.uint8), spline.shape[1]
    low, high = (extreme(values, cell, anchor=(0, 0)) for extreme in (cv2.erode, cv2.dilate))
    result = np.zeros(source_xy.shape[:2], np.float32)
    rows = max(1, _STRIP_PIXELS // source_xy.shape[1])
    for top in range(0, len(result), rows):
        strip, xy = result[top : top + rows], np.array(cv2.split(source_xy[top : top + rows]))
        x, y = xy.astype(np.intp)
        weights = _basis(xy - np.floor(xy))
        corner = y * pitch + x
        for down, across in np.ndindex(4, 4):
            coefficients = spline.ravel()[down * pitch + across :].take(corner)
            strip += weights[across][0] * weights[down][1] * coefficients
        corner = y * values.shape[1] + x
        np.clip(strip, low.take(corner), high.take(corner), out=strip)
    return result


def _basis(after: FloatImage) -> list[FloatImage]:
    """The weights of the four coefficients around a point this far past the second."""
    ends = after, 1 - after
    far, near = [t * t * t / 6 for t in ends], [2 / 3 - t * t * (1 - t / 2) for t in ends]
    return [far[1], near[0], near[1], far[0]]
