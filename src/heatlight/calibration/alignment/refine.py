"""Correcting a calibration for one shot, or finding an alignment where there is none."""

from dataclasses import dataclass, replace

import numpy as np

from heatlight.calibration.alignment.edge_match import Motion, ReducedPhotograph, resizing, scale_at
from heatlight.calibration.alignment.pictures import Pictures
from heatlight.calibration.alignment.register import SearchLimits, register
from heatlight.calibration.mapping import apply_homography, thermal_pixel_px
from heatlight.calibration.upsample import resample_thermal
from heatlight.imaging.agreement import bounding_window, thermal_level, visible_level
from heatlight.imaging.colour import grey
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import Pixels, Points, size_of
from heatlight.model.calibration import Calibration

# In a deep scene a homography always gains a little, by trading one surface against another.
_KNOCK = SearchLimits(
    scales=(1.0,),
    angles_deg=(0,),
    reach=0.2,
    candidates=2,
    least_strength=1.5,
    least_evidence=3.5,
    least_reshaping_gain=0.25,
)
# One camera took both pictures, so a fainter match can be believed.
_ESTIMATE = SearchLimits(
    scales=tuple(np.geomspace(0.8, 1.25, 11)),
    angles_deg=(-3, 0, 3),
    reach=0.25,
    candidates=4,
    least_strength=0.6,
    least_evidence=4.0,
)
_UNKNOWN = SearchLimits(
    scales=tuple(np.geomspace(0.28, 1.8, 41)),
    angles_deg=(-4, 0, 4),
    reach=np.inf,
    candidates=6,
    least_strength=1.7,
    least_evidence=7.0,
)
_CONVINCING_STRENGTH = 2.5
_BETTER = 1.15
_SIDES_PX = (160, 512)  # the range of sizes that the shared view is compared at
_LEVEL_SIDE_PX = 1280
_LEAST_SIDE_PX = 24


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Refinement:
    calibration: Calibration
    correction: Points | None = None  # for `resample_thermal`; None where nothing helped
    motion: Motion | None = None
    shift_px: tuple[float, float] = (0.0, 0.0)  # of the shared view's middle, in visible pixels
    moved_px: float = 0.0  # RMS over the shared view
    scale: float = 1.0  # how much the correction enlarges the thermal picture
    agreement_before: float | None = None
    agreement: float | None = None
    strength: float = 0.0


def refine_calibration(
    pictures: Pictures, calibration: Calibration, distance_m: float | None = None
) -> Refinement:
    """The correction that this shot's edges call for, if they call for one."""
    limits = _ESTIMATE if calibration.origin == "estimate" else _KNOCK
    return _refine(_reduced(pictures), pictures.thermal, calibration, distance_m, limits)


def find_alignment(pictures: Pictures) -> Refinement:
    """Align an uncalibrated pair. Where nothing is found, the two are taken to share one view."""
    photograph, thermal = _reduced(pictures), pictures.thermal
    near, *others = (
        _refine(photograph, thermal, view, None, _KNOCK) for view in pictures.same_views()
    )
    for other in others:
        # Of two that both fit, the one that needed less correction is the true one.
        is_as_good = other.strength > max(0.9 * near.strength, _KNOCK.least_strength)
        if (is_as_good and other.moved_px < near.moved_px) or other.strength > max(
            _BETTER * near.strength, 1
        ):
            near = other
    if near.strength >= _CONVINCING_STRENGTH:
        return near
    far = _refine(photograph, thermal, pictures.fitted_inside(), None, _UNKNOWN)
    if far.correction is None or far.strength < _BETTER * near.strength:
        return near
    found = np.linalg.inv(far.correction) @ np.array(far.calibration.visible_from_thermal)
    return Refinement(
        calibration=pictures.calibration(found, "estimate"),
        motion=far.motion,
        agreement_before=near.agreement_before,
        agreement=far.agreement,
        strength=far.strength,
    )


def _reduced(pictures: Pictures) -> ReducedPhotograph:
    (left, top, right, bottom), mask = pictures.visible_area.box_px, pictures.visible_area.mask
    window = slice(top, bottom), slice(left, right)
    small = grey(shrink_to_fit(pictures.visible[window], _LEVEL_SIDE_PX))
    scene = (
        np.ones_like(small)
        if mask is None
        else shrink_to_fit(mask[window].astype(np.float32), _LEVEL_SIDE_PX)
    )
    shrink = resizing((right - left, bottom - top), size_of(small))
    from_full = shrink @ np.linalg.inv(_from_window(window))
    return ReducedPhotograph(visible_level(small), scene, from_full)


def _from_window(window: tuple[slice, slice]) -> Points:
    return np.array([[1.0, 0, window[1].start], [0, 1, window[0].start], [0, 0, 1]])


def _refine(
    photograph: ReducedPhotograph,
    thermal: Pixels,
    calibration: Calibration,
    distance_m: float | None,
    limits: SearchLimits,
) -> Refinement:
    full_px = calibration.visible_size_px
    view_px = min(max(thermal.shape) * thermal_pixel_px(calibration), max(full_px))
    side_px = np.clip(2 * view_px / thermal_pixel_px(calibration), *_SIDES_PX)
    scale = min(side_px / view_px, photograph.from_full[0, 0])
    grid_px = max(1, round(full_px[0] * scale)), max(1, round(full_px[1] * scale))
    placed, seen = resample_thermal(thermal, calibration, distance_m=distance_m, size_px=grid_px)
    window = bounding_window(seen)
    if min(seen[window].shape) < _LEAST_SIDE_PX:
        return Refinement(calibration=calibration)
    to_full, to_level = resizing(grid_px, full_px) @ _from_window(window), photograph.from_full
    heat = thermal_level(placed, seen)[window]
    found = register(heat, seen[window], photograph, to_level @ to_full, limits)
    result = Refinement(
        calibration=calibration,
        agreement_before=float(found.start_tiles.sum()),
        agreement=float(found.tiles.sum()),
        strength=found.strength,
    )
    if found.motion is None:
        return result
    move = np.linalg.solve(to_level, found.placing) @ np.linalg.inv(to_full)
    points = apply_homography(to_full, np.argwhere(seen[window])[::17, ::-1].astype(float))
    shifts = apply_homography(move, points) - points
    return replace(
        result,
        correction=np.linalg.inv(move),
        motion=found.motion,
        shift_px=(float(shifts[:, 0].mean()), float(shifts[:, 1].mean())),
        moved_px=float(np.sqrt(np.square(shifts).sum(axis=1).mean())),
        scale=scale_at(move, points.mean(axis=0)),
    )
