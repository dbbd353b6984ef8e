"""A shot's two images less their borders: whole, and resampled onto the view that they share."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike

from heatlight.calibration import mapping
from heatlight.calibration.mapping import apply_homography
from heatlight.calibration.upsample import ThermalWarp
from heatlight.imaging import agreement
from heatlight.imaging.borders import photograph_area, thermal_area
from heatlight.imaging.colour import grey
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Mask, Pixels, Points, scaled_size, size_of
from heatlight.model.calibration import Calibration, Origin, resizing
from heatlight.model.shot import Shot

LEAST_GAIN = 0.03
_LEAST_GAIN_Z = 2.5
_LEVEL_SIDE_PX = 1280
_LEAST_SIDES_PX = 160, 24  # that a shared view is compared at, and that it must have
_TILE_PX = 8
_SAMPLE_STEP = 37
_MOST_ITERATIONS = 10
_SETTLED_PX = 0.05
_AXES = (1, 0), (0, 1)


class Pictures:
    def __init__(self, shot: Shot) -> None:
        """Captions are looked for only in files, and never in radiometric data."""
        camera, thermal = shot.thermal_camera, shot.thermal.pixels_dn
        self.is_file = is_file = camera.backend in ("file", "replay")
        self.visible, self.clipped = develop_visible(shot.visible, shot.visible_camera)
        self.visible_area = photograph_area(self.visible, overlays=is_file)
        self.thermal_area = thermal_area(thermal, overlays=is_file and camera.radiometry is None)
        self.thermal = self.on_scene(thermal)

    def on_scene(self, thermal: Pixels) -> Pixels:
        """A frame of the thermal camera, with NaN on its borders and captions."""
        mask = self.thermal_area.mask
        return thermal if mask is None else np.where(mask, thermal, np.float32("nan"))

    @cached_property
    def reduced(self) -> tuple[FloatImage, FloatImage, Points]:
        """The photograph inside its margins, and small enough to search.

        That is its `visible_level`, its share of scene, and the homography from the full picture.
        """
        (left, top, right, bottom), mask = self.visible_area.box_px, self.visible_area.mask
        window = slice(top, bottom), slice(left, right)
        small = grey(shrink_to_fit(self.visible[window], _LEVEL_SIDE_PX))
        scene = np.ones_like(small) if mask is None else mask[window].astype(np.float32)
        from_full = _box_to_box(self.visible_area.box_px, (0, 0, *size_of(small)))
        return agreement.visible_level(small), shrink_to_fit(scene, _LEVEL_SIDE_PX), from_full

    def same_views(self) -> list[Calibration]:
        """The ways for the two to cover one view, the likelier first.

        A border may have been added to one picture, or be padding that keeps the two in line.
        """
        visible_px, thermal_px = size_of(self.visible), size_of(self.thermal)
        whole = resizing(thermal_px, visible_px)
        inner = _box_to_box(self.thermal_area.box_px, self.visible_area.box_px)
        views, corners = [whole, inner], np.array([[0, 0], thermal_px], float)
        stretches = [abs(np.log(view[0, 0] / view[1, 1])) for view in views]
        if np.abs(apply_homography(whole, corners) - apply_homography(inner, corners)).max() < 2:
            views = [whole]
        elif visible_px != thermal_px and stretches[1] < stretches[0] + 0.01:
            views = [inner, whole]
        return [self._calibration(view, "exact") for view in views]

    def fitted_inside(self) -> Calibration:
        """The thermal scene in the middle of the visible one, as large as fits, unstretched."""
        visible, thermal = np.reshape(
            [self.visible_area.box_px, self.thermal_area.box_px], (2, 2, 2)
        )
        scale = (np.ptp(visible, axis=0) / np.ptp(thermal, axis=0)).min()
        inside = visible.mean(axis=0) + scale * (thermal - thermal.mean(axis=0))
        return self._calibration(_box_to_box(thermal, inside), "estimate")

    def _calibration(self, visible_from_thermal: Points, origin: Origin) -> Calibration:
        return Calibration.from_homography(
            visible_from_thermal,
            visible_size_px=size_of(self.visible),
            thermal_size_px=size_of(self.thermal),
            origin=origin,
        )


class Overlap:
    """Both images on a small copy of the photograph's pixels, cut to what the thermal camera saw.

    A `flow` gives, for each of these pixels, how far away its thermal value lies.
    """

    def __init__(
        self,
        pictures: Pictures,
        start: Calibration,
        side_px: int,
        flow_px: FloatImage | None = None,
    ) -> None:
        self.pictures, self.calibration = pictures, start
        full_px, pixel_px = start.visible_size_px, mapping.thermal_pixel_px(start)
        view_px = min(max(pictures.thermal.shape) * pixel_px, max(full_px))
        wanted_px = min(max(2 * view_px / pixel_px, _LEAST_SIDES_PX[0]), side_px)
        *_, reduced_from_full = pictures.reduced
        scale = min(wanted_px / view_px, reduced_from_full[0, 0])
        self.frame_px = scaled_size(full_px, scale)
        warp = ThermalWarp(start, flow_px=flow_px, size_px=self.frame_px)
        placed, seen = warp.apply(pictures.thermal)
        self.window = rows, columns = window = agreement.bounding_window(seen)
        self.thermal, self.seen = agreement.thermal_level(placed, seen)[window], seen[window]
        self.to_full = resizing(self.frame_px, full_px) @ shift(columns.start, rows.start)
        self.xy = mapping.pixel_grid(size_of(self.seen))
        self.is_usable = min(self.seen.shape) >= _LEAST_SIDES_PX[1]

    @cached_property
    def centred_xy(self) -> FloatImage:
        """From -1 to 1 along the longer side."""
        return (self.xy - self.xy[-1, -1] / 2) / (max(self.seen.shape) / 2)

    @cached_property
    def colour(self) -> FloatImage:
        """The photograph, as (H, W, 3) log RGB."""
        channels = cv2.split(self.cut(self.pictures.visible))
        return cv2.merge([agreement.visible_level(channel) for channel in channels])

    @cached_property
    def _fields(self) -> tuple[FloatImage, FloatImage]:
        mask = self.pictures.visible_area.mask
        share = np.ones(self.seen.shape) if mask is None else self.cut(mask.astype(np.float32))
        return _orientations(self.colour, share > 0.99), _orientations(self.thermal, self.seen)

    def cut(self, image: FloatImage, method: int = cv2.INTER_AREA) -> FloatImage:
        """An image of the whole photograph's view, on these pixels."""
        return cv2.resize(image, self.frame_px, interpolation=method)[self.window]

    def warp(self, image: FloatImage, flow: FloatImage | float) -> FloatImage:
        return cv2.remap(image, np.add(self.xy, flow, dtype=np.float32), None, cv2.INTER_LINEAR)

    def score(self, flow: FloatImage | float) -> FloatImage:
        """Each pixel's edge agreement. Its mean is about 1 at best, and 0 by chance."""
        return cv2.add(*cv2.split(self._fields[0] * self.warp(self._fields[1], flow)))

    def tiles(self, flow: FloatImage | float) -> Points:
        return agreement.tile_agreement(self._fields[0], self.warp(self._fields[1], flow))

    def fit(self, flows: FloatImage, start: FloatImage) -> FloatImage:
        """`start`, plus the mixture of (K, H, W, 2) flows that agrees best."""
        weights = gauss_newton(*self._fields, flows[:, ::2, ::2], (self.xy + start)[::2, ::2])
        return np.add(start, np.einsum("k,k...->...", weights, flows), dtype=np.float32, order="C")

    def tile_correlation(self, reach: float) -> tuple[FloatImage, Points]:
        """Each tile's agreement at each shift, as (row, column, y, x), and those shifts."""
        fixed, moving = (cv2.resize(field, None, fx=0.5, fy=0.5) for field in self._fields)
        most = round(reach * max(fixed.shape)) + 1
        moving = np.pad(moving, ((most, most), (most, most), (0, 0)))
        rows, columns = (side // _TILE_PX for side in fixed.shape[:2])
        scores = np.empty((rows, columns, 2 * most + 1, 2 * most + 1), np.float32)
        for row, column in np.ndindex(rows, columns):
            y, x, side = row * _TILE_PX, column * _TILE_PX, _TILE_PX + 2 * most
            tile, around = fixed[y:, x:][:_TILE_PX, :_TILE_PX], moving[y:, x:][:side, :side]
            scores[row, column] = cv2.matchTemplate(around, tile, cv2.TM_CCORR)
        return scores / _TILE_PX**2, 2.0 * np.arange(-most, most + 1)

    def flow_to(self, full_xy: Points, thermal_xy: Points) -> FloatImage:
        """The flow that brings these thermal pixels to these of the whole photograph."""
        flow_px = mapping.visible_from_thermal(self.calibration, thermal_xy) - full_xy
        return (np.nan_to_num(flow_px) / self.to_full.diagonal()[:2]).astype(np.float32)

    def full_xy(self, flow: FloatImage | float = 0) -> Points:
        """A sample of the seen pixels, moved by the flow, in the whole photograph's pixels."""
        sample = np.flatnonzero(self.seen)[::_SAMPLE_STEP]
        return apply_homography(self.to_full, (self.xy + flow).reshape(-1, 2)[sample])


def improves(tiles: Points, old_tiles: Points, least_gain: float = LEAST_GAIN) -> bool:
    """Whether the agreement rose by this share, and in many separate tiles."""
    gains = tiles - old_tiles
    return agreement.z_score(gains) > _LEAST_GAIN_Z and gains.sum() > least_gain * tiles.sum()


def gauss_newton(
    fixed: FloatImage, moving: FloatImage, flows: FloatImage, start_xy: FloatImage
) -> FloatImage:
    """The weights of (K, h, w, 2) flows that best align one edge field with the other.

    `flows` and `start_xy`, the places in `moving` to start from, are for every second pixel. It
    finds the nearest peak of agreement, from up to two pixels away.
    """
    slopes, moving_slopes = (
        cv2.merge([cv2.Sobel(field, cv2.CV_32F, *axis, ksize=1, scale=0.5) for axis in _AXES])
        for field in (fixed, moving)
    )
    slopes = slopes[::2, ::2].copy()
    flows, start_xy, by_axis = map(_planar, (flows, start_xy, slopes))
    jacobian = (flows[:, :1] * by_axis[:2] + flows[:, 1:] * by_axis[2:]).reshape(len(flows), -1)
    normal = np.einsum("in,jn->ij", jacobian, jacobian).astype(float)
    normal += (1e-3 * np.trace(normal) / len(normal) + 1e-9) * np.eye(len(normal))
    weights, energy = np.zeros(len(flows), np.float32), float(np.square(slopes).sum()) + 1e-9
    for _ in range(_MOST_ITERATIONS):
        x, y = start_xy + np.einsum("k,k...->...", weights, flows)
        values, moved = (
            cv2.remap(each, x, y, cv2.INTER_LINEAR) for each in (moving, moving_slopes)
        )
        # Only shared edges add to the peak's curvature, so scale the step by their share.
        shared = max(float((moved * slopes).sum()) / energy, 0.05)
        gradient = np.einsum("in,n->i", jacobian, _planar(values).ravel())
        step_px = -np.linalg.solve(normal, gradient) / shared
        length_px = float(np.abs(step_px).max())
        weights += step_px * min(1, 0.7 / (length_px + 1e-9))
        if length_px < _SETTLED_PX:
            break
    return weights


def gradients(image: FloatImage, sigma_px: float) -> FloatImage:
    """(2, channels, H, W): along x and along y."""
    channels = cv2.split(cv2.GaussianBlur(image, (0, 0), sigma_px))
    return np.array([[cv2.Sobel(each, cv2.CV_32F, *axis) for each in channels] for axis in _AXES])


def shift(x: float, y: float) -> Points:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def _planar(images: FloatImage) -> FloatImage:
    """(..., H, W, C) as (..., C, H, W), on which NumPy is several times faster."""
    return np.ascontiguousarray(np.moveaxis(images, -1, -3), np.float32)


def _orientations(image: FloatImage, valid: Mask) -> FloatImage:
    """Like `edge_field`, but finer, in colour, and with faint edges counting as much as strong.

    That places the outlines of near things better: a locally normalised gradient field.
    """
    dx, dy = gradients(image / (np.ptp(image) or 1), 0.6)
    xx, yy, xy = ((a * b).sum(axis=0) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = cv2.erode(valid.astype(np.uint8), cross, iterations=2, borderValue=0)
    slope = np.sqrt(xx + yy)
    floor = (cv2.blur(slope, (7, 7)) + 0.2 * float(slope[valid].sum() / (valid.sum() + 1))) ** 2
    parts = (inner * part / (xx + yy + floor + 1e-12) for part in (xx - yy, 2 * xy))
    field = cv2.merge([inner * (part - cv2.blur(part, (21, 21))) for part in parts])
    return field / np.float32(cv2.norm(field) / np.sqrt(inner.sum() + 1) + 1e-6)


def _box_to_box(source: ArrayLike, target: ArrayLike) -> Points:
    """The homography that lays one (left, top, right, bottom) on the other, edge to edge."""
    (source_xy, source_end), (target_xy, target_end) = np.reshape([source, target], (2, 2, 2))
    scale = resizing(source_end - source_xy, target_end - target_xy)
    return shift(*target_xy) @ scale @ shift(*-source_xy)
