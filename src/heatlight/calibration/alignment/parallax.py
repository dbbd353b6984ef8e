"""Parallax: how far each pixel moves in the thermal image, from the images or from a depth map."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration import mapping
from heatlight.calibration.alignment.pictures import Overlap, Pictures, improves
from heatlight.calibration.alignment.stereo import find_direction, find_disparity
from heatlight.calibration.mapping import pixel_grid, thermal_at_depth, visible_from_thermal
from heatlight.calibration.upsample import fill_nearest
from heatlight.errors import InputError
from heatlight.imaging.reading import read_pixels
from heatlight.model.arrays import FloatImage, Mask, Pixels, Points, Size, scaled_size, size_of
from heatlight.model.calibration import Calibration

_Source = Literal["images", "depth"]
_SIDE_PX = 320
_MATCHED = 0.2
_NARROWEST_GAP_PX = 15
_REACH = 0.1  # the largest disparity sought, as a share of the shared view's width
_CALIBRATED_REACH = 0.25
_KNOCK_MARGIN = 0.03
_BOTH_WAYS = np.array([-1.0, 1.0])
_NEAREST_M = 0.25
_EPIPOLAR_MESH = (24, 24)
_DEPTH_SIDE_PX = 960
_FARTHEST_MEDIAN_M = 1000
_OCCLUDING_PX = 1.5  # a smaller step in disparity is a slope
_ANCHORS = (0.05, 0.25, 0.5, 0.75, 0.95)  # quantiles of depth that may lie on the fitted surface
_PIXELS_A_SAMPLE = 16  # neighbouring pixels are not independent


class Parallax:
    """Small images of the whole photograph's view, each pixel of which is `scale` of its own."""

    def __init__(
        self, flow: FloatImage, disparity: FloatImage, occluded: Mask, scale: float, source: _Source
    ) -> None:
        # An occluded pixel repeats its nearest seen neighbour, and not what stands before it.
        xy = pixel_grid(size_of(disparity))
        self.flow_px = (fill_nearest(xy + flow, ~occluded) - xy) * np.float32(scale)
        self.disparity_px = (disparity * scale).astype(np.float32)  # larger is nearer
        self.occluded, self.source = occluded, source


def read_depth(depth: str | Path | Pixels, size_px: Size) -> FloatImage:
    """Inverse depth in 1/m, small and with its holes filled, for a photograph of this size."""
    values = np.squeeze(read_pixels(depth) if isinstance(depth, str | Path) else depth)
    if values.ndim != 2 or values.dtype.kind not in "fiu" or values.dtype.itemsize == 1:
        raise InputError(
            "The depth map is not one channel of distances. Give floats in metres, or 16-bit "
            "whole numbers in millimetres, and not a coloured or 8-bit picture of them.",
            code="depth_type",
        )
    width, height = size_of(values)
    if abs(width * size_px[1] / size_px[0] - height) > 1:
        raise InputError(
            f"The depth map is {width}x{height}, and the photograph is {size_px[0]}x{size_px[1]}. "
            "Give one that is registered to the photograph.",
            code="depth_size",
        )
    small_px = scaled_size(size_px, min(1, _DEPTH_SIDE_PX / max(size_px)))
    metres = values.astype(np.float32) / (1000 if values.dtype == np.uint16 else 1)
    metres = cv2.resize(metres, small_px, interpolation=cv2.INTER_NEAREST_EXACT)
    known = metres > 1e-3
    finite = metres[known & np.isfinite(metres)]
    if not known.any() or (finite.size and np.median(finite) > _FARTHEST_MEDIAN_M):
        raise InputError(
            f"The depth map holds no distances, or mostly ones over {_FARTHEST_MEDIAN_M} m. "
            "Give it in metres, with 0 or NaN where it is unknown.",
            code="depth_values",
        )
    return 1 / fill_nearest(metres, known)


def project_depth(
    inverse_depth: FloatImage, calibration: Calibration, distance_m: float | None
) -> Parallax | None:
    """With no search; None unless this is a stereo calibration in metres."""
    if not (calibration.follows_distance and (stereo := calibration.stereo)):
        return None
    xy = pixel_grid(size_of(inverse_depth), within_px=calibration.visible_size_px).astype(float)
    thermal_xy = thermal_at_depth(calibration, xy, inverse_depth)
    flow = np.nan_to_num(visible_from_thermal(calibration, thermal_xy, distance_m=distance_m) - xy)
    scale = calibration.visible_size_px[0] / inverse_depth.shape[1]
    flow /= scale
    is_nearer = np.sign(inverse_depth - 1 / float(distance_m or stereo.working_distance))
    disparity = is_nearer * np.linalg.norm(flow, axis=2)
    return Parallax(flow, disparity, _occluded(flow, disparity), scale, "depth")


def find_parallax(
    pictures: Pictures, aligned: Calibration, rig: Calibration, inverse_depth: FloatImage | None
) -> Parallax | None:
    """From the depth map if it helps, or else from the images. None where neither shows any."""
    # Boards at several distances showed that these cameras share a viewpoint.
    is_coaxial = rig.quality and rig.quality.distance_range and not rig.stereo
    if is_coaxial or not (view := Overlap(pictures, aligned, _SIDE_PX)).is_usable:
        return None
    from_depth = None if inverse_depth is None else _fit_depth(inverse_depth, view)
    return from_depth or _match_images(view, rig)


def _fit_depth(inverse_depth: FloatImage, view: Overlap) -> Parallax | None:
    """With no stereo calibration, the baseline is fitted. None if that aligns nothing better."""
    inverse = view.cut(inverse_depth, cv2.INTER_NEAREST_EXACT)
    low, high = np.percentile(inverse[view.seen], [1, 99])
    if high - low < 1e-3:
        return None
    inverse = (inverse - np.float32(low)) / np.float32(high - low)
    # The global alignment has fitted one surface: it faces the camera, or slopes with the scene.
    plane = np.dstack([view.centred_xy, np.ones_like(inverse)])
    slope = plane @ np.linalg.lstsq(plane[view.seen], inverse[view.seen], rcond=None)[0]
    options = [d - at for d in (inverse, inverse - slope) for at in np.quantile(d, _ANCHORS)]
    scores, shifts = view.tile_correlation(_CALIBRATED_REACH)
    rows, columns = np.indices(scores.shape[:2]).reshape(2, -1, 1)
    baselines, best = np.reshape(np.meshgrid(shifts, shifts), (2, -1)), []
    for option in options:
        tiles = cv2.resize(option, size_of(scores), interpolation=cv2.INTER_AREA).reshape(-1, 1)
        x, y = np.searchsorted((shifts[1:] + shifts[:-1]) / 2, tiles * baselines[:, None])
        totals = scores[rows, columns, y, x].sum(axis=0)
        best.append((totals.max(), option, baselines[:, totals.argmax()]))
    _, relative, baseline = max(best, key=lambda each: each[0])
    start = relative[..., None] * baseline
    terms = [relative, *np.moveaxis(plane, 2, 0)]
    flows = np.array([term[..., None] * axis for term in terms for axis in np.eye(2)])
    flow, flat = view.fit(flows, start), view.fit(flows[2:], 0 * start)
    if not baseline.any() or not improves(view.tiles(flow), view.tiles(flat)):
        return None
    disparity = relative * np.hypot(*baseline)
    return _of_view(view, flow, disparity, "depth", _occluded(flow, disparity))


def _match_images(view: Overlap, rig: Calibration) -> Parallax | None:
    """None where no part of the view clearly agrees better at another disparity."""
    if rig.stereo:
        step, range_px = _epipolar_lines(view, rig)
    else:
        step, range_px = find_direction(view, _REACH), _REACH * max(view.seen.shape) * _BOTH_WAYS
    found = find_disparity(view, step, range_px, is_known=rig.stereo is not None)
    if found is None:
        return None
    step, disparity = found
    sign = 1 if rig.stereo else _nearer_sign(view, disparity[..., None] * step, disparity)
    step, disparity = sign * step, sign * disparity
    # A narrow gap in a near thing is seldom real, and its outline is uncertain by a pixel or more.
    closed = cv2.morphologyEx(disparity, cv2.MORPH_CLOSE, _square(_NARROWEST_GAP_PX))
    grown = cv2.dilate(closed, _square(3))
    disparity = np.where(grown > disparity + _OCCLUDING_PX, grown, disparity)
    flow = disparity[..., None] * step
    return _of_view(view, flow, disparity, "images", _maybe_occluded(view, step, disparity))


def _maybe_occluded(view: Overlap, step: FloatImage, disparity: FloatImage) -> Mask:
    """Hidden pixels match nothing, so a near thing's disparity spreads over them. Trace it back."""
    flow, most_px = disparity[..., None] * step, int(np.ptp(disparity)) + 1
    jump_px = disparity - cv2.erode(disparity, _square(2 * most_px + 1))
    is_unmatched = cv2.GaussianBlur(view.score(flow), (0, 0), 2) < _MATCHED
    mask = _occluded(flow, disparity)
    for depth_px in range(most_px):
        is_next = view.warp(mask.astype(np.float32), step) > 0.5
        mask |= is_next & is_unmatched & (depth_px < jump_px)
    return mask


def _epipolar_lines(view: Overlap, rig: Calibration) -> tuple[FloatImage, Points]:
    """Which way each pixel moves as it comes nearer, and the disparities that a scene can have."""
    assert rig.stereo
    change = 0.01 / (float(np.linalg.norm(rig.stereo.translation)) + 1e-9)
    xy = mapping.apply_homography(view.to_full, cv2.resize(view.xy, _EPIPOLAR_MESH))
    at_infinity, nearer = (view.flow_to(xy, thermal_at_depth(rig, xy, d)) for d in (0, change))
    length = float(np.linalg.norm(nearer - at_infinity, axis=2).mean()) + 1e-12
    step, width = (nearer - at_infinity) / length, max(view.seen.shape)
    farthest = (at_infinity * step).sum(axis=2).mean()
    nearest = farthest + length / change / _NEAREST_M if rig.follows_distance else width
    range_px = [min(farthest, 0), max(nearest, 0)] + _KNOCK_MARGIN * width * _BOTH_WAYS
    return cv2.resize(step, size_of(view.seen)), range_px.clip(
        *_CALIBRATED_REACH * width * _BOTH_WAYS
    )


def _nearer_sign(view: Overlap, flow: FloatImage, disparity: FloatImage) -> int:
    """Whether larger disparities are the nearer ones, which no calibration says here."""
    # Of two surfaces that land on one thermal pixel, the nearer is the one that matches it.
    score, both = view.score(flow), [_occluded(flow, sign * disparity) for sign in (1, -1)]
    far, near = (float(score[mask].sum()) for mask in both)
    spread = np.sqrt(_PIXELS_A_SAMPLE * np.square(score[both[0] | both[1]]).sum())
    lead = (near - far) / (spread + 1e-6)
    # Where that is unclear: the top and the sides of a picture are usually background.
    rim = np.concatenate([disparity[0], disparity[:, 0], disparity[:, -1]])
    return 1 if lead + 1.5 * np.sign(disparity.mean() - rim.mean()) >= 0 else -1


def _occluded(flow: FloatImage, disparity: FloatImage) -> Mask:
    """A z-buffer in the thermal camera's view."""
    margin = int(min(np.abs(flow).max(), max(disparity.shape))) + 2
    nearest = np.full(np.add(disparity.shape, 2 * margin), -1e6, np.float32)
    target = np.rint(pixel_grid(size_of(disparity)) + flow.clip(1 - margin, margin - 1)) + margin
    x, y = np.moveaxis(target.astype(np.intp), 2, 0)
    np.maximum.at(nearest, (y, x), disparity)
    nearest = cv2.morphologyEx(nearest, cv2.MORPH_CLOSE, _square(3))
    return nearest[y, x] > disparity + _OCCLUDING_PX


def _square(side_px: int) -> Pixels:
    return np.ones((side_px, side_px), np.uint8)


def _of_view(
    view: Overlap, flow: FloatImage, disparity: FloatImage, source: _Source, occluded: Mask
) -> Parallax:
    (rows, columns), (width, height) = view.window, view.frame_px
    margins = (rows.start, height - rows.stop), (columns.start, width - columns.stop)
    flow, disparity = np.pad(flow, (*margins, (0, 0)), "edge"), np.pad(disparity, margins, "edge")
    return Parallax(flow, disparity, np.pad(occluded, margins), view.to_full[0, 0], source)
