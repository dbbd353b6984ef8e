"""One shot's global alignment: a correction to its calibration, or a search where it has none.

A search always finds something, so a new transform must pass two tests: it agrees better than
unrelated scenes do by chance, and it improves on the old transform in many separate tiles. Nor may
it follow shadows that have moved since they cooled the ground.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import cv2
import numpy as np

from heatlight.calibration import mapping
from heatlight.calibration.alignment.edge_match import NO_MOVE, EdgeMatch, Motion, motion_flows
from heatlight.calibration.alignment.pictures import LEAST_GAIN, Overlap, Pictures, improves
from heatlight.calibration.alignment.stereo import albedo_gains
from heatlight.calibration.mapping import thermal_from_visible, visible_from_thermal
from heatlight.imaging.agreement import strength, z_score
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Points, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.lens import Lens
from heatlight.model.pair import AlignmentReport, Source

_SEARCH_SIDE_PX, _CHOICE_SIDE_PX, _FINE_SIDE_PX = 104, 224, 512
_NEAR_SCALES, _ALL_SCALES = tuple(np.geomspace(0.8, 1.25, 11)), tuple(np.geomspace(0.28, 1.8, 41))
_FINALISTS = 3
_SHORT_SHIFT, _LEAST_SHORT_SHIFT_GAIN = 0.002, 0.1
_LEAST_MOVE_PX = 0.55
_CONVINCING_STRENGTH = 2.5
_BETTER = 1.15
_LENS_SIDES_PX = (128, 256)
_TILES_ACROSS, _LEAST_LOSS_Z = 20, 2.5
_LENS_GAIN = 0.15
_LENS_STARTS = (0, -0.04, 0.04, -0.08, 0.08)  # the radial move at the rim, in half widths


@dataclass(frozen=True, slots=True)
class SearchLimits:
    """How far the starting transform may be from the truth."""

    reach: float  # a part of the thermal picture's width
    # The wider the search, the more it finds by chance.
    least_strength: float
    least_z: float = 3.5
    candidates: int = 2
    scales: tuple[float, ...] = (1.0,)
    roll_deg: float = 0
    least_reshaping_gain: float = LEAST_GAIN  # for more than a shift


# In a deep scene a homography always gains a little, by trading one surface against another.
_KNOCK = SearchLimits(reach=0.2, least_strength=1.5, least_reshaping_gain=0.25)
_LIMITS = {
    # A hand-made rig moves a little between shots, and near things add a shift.
    "shared": SearchLimits(reach=0.05, least_strength=1.0, least_reshaping_gain=0.1),
    # One camera took both pictures, so a fainter match can be believed.
    "estimate": SearchLimits(
        reach=0.25, least_strength=0.6, least_z=4.0, candidates=4, scales=_NEAR_SCALES, roll_deg=3
    ),
    "images": SearchLimits(
        reach=np.inf, least_strength=1.7, least_z=7.0, candidates=6, scales=_ALL_SCALES, roll_deg=4
    ),
}


class Registration(NamedTuple):
    calibration: Calibration  # for this shot alone: it no longer follows distance
    report: AlignmentReport
    strength: float = 0.0  # 0 if the start was kept only because nothing better passed the tests


def find_alignment(pictures: Pictures, shared: Calibration | None = None) -> Registration:
    """Align an uncalibrated pair. Where nothing is found, the two are taken to share one view.

    `shared` is what aligned other pairs of its import, and is one more place to start from.
    """
    near, *others = (register(pictures, view, "same view") for view in pictures.same_views())
    if shared:
        others.append(register(pictures, shared, "shared"))
    for other in others:
        # Of two that both fit, the one that needed less correction is the true one.
        is_as_good = other.strength > max(0.9 * near.strength, _KNOCK.least_strength)
        is_better = other.strength > max(_BETTER * near.strength, 1)
        moved_less = other.report.moved_thermal_px < near.report.moved_thermal_px
        if is_better or (is_as_good and moved_less):
            near = other
    if near.strength >= _CONVINCING_STRENGTH:
        return near
    far = register(pictures, pictures.fitted_inside(), "images")
    if far.report.motion is None or far.strength < _BETTER * near.strength:
        return near
    report = replace(far.report, agreement_before=near.report.agreement_before)
    return far._replace(report=replace(report, shift_px=(0.0, 0.0), moved_thermal_px=0.0))


def register(
    pictures: Pictures, start: Calibration, source: Source, flow_px: FloatImage | None = None
) -> Registration:
    """The correction that this shot's edges call for, if any. `flow_px` is its known parallax."""
    view, limits = Overlap(pictures, start, _FINE_SIDE_PX, flow_px), _LIMITS.get(source, _KNOCK)
    if not view.is_usable:
        return Registration(start, AlignmentReport(source=source))
    middle, fine = EdgeMatch(view, _CHOICE_SIDE_PX), EdgeMatch(view, max(view.seen.shape))
    affine = _best_affine(EdgeMatch(view, _SEARCH_SIDE_PX), middle, limits)
    move, motion = _simplest_move(fine, affine, limits)
    before, tiles, points = float(fine.tiles(NO_MOVE).sum()), fine.tiles(move), view.full_xy()
    thermal_xy, distortion_px = thermal_from_visible(start, points), 0.0
    fitted = (
        _joining(start, thermal_xy, mapping.apply_homography(move, points)) if motion else start
    )
    best = max(strength(tiles), strength(middle.tiles(move)))
    knows_lenses = source == "boards" or (source == "exact" and start.visible_lens)
    if not knows_lenses and z_score(tiles) > _KNOCK.least_z:
        least_gain = _LENS_GAIN if motion in (None, "shift") else LEAST_GAIN
        if lens_fit := _with_distortion(pictures, fitted, least_gain):
            (fitted, distortion_px, tiles), motion = lens_fit, "homography"
    best = max(best, strength(tiles))
    if motion and source != "estimate":  # an estimate is seldom right as it stands
        small = Overlap(pictures, start, _CHOICE_SIDE_PX, flow_px)
        motion = None if _follows_shadows(small, fitted) else motion
    if motion is None or best < limits.least_strength or z_score(tiles) < limits.least_z:
        unmoved = AlignmentReport(source=source, agreement_before=before, agreement=before)
        return Registration(start, unmoved, 0 if motion else best)
    shifts = visible_from_thermal(fitted, thermal_xy) - points
    report = AlignmentReport(
        source=source,
        motion=motion,
        shift_px=tuple(shifts.mean(axis=0).tolist()),
        moved_thermal_px=float(mapping.rms(shifts)) / mapping.thermal_pixel_px(fitted),
        distortion_px=distortion_px,
        agreement_before=before,
        agreement=float(tiles.sum()),
    )
    return Registration(fitted, report, best)


def _best_affine(coarse: EdgeMatch, middle: EdgeMatch, limits: SearchLimits) -> Points:
    """Of the fits from the start and from the search's finalists, the one that agrees best."""
    angles_deg = sorted({-limits.roll_deg, 0, limits.roll_deg})
    found = coarse.search(limits.scales, angles_deg, limits.reach, limits.candidates)
    guesses = [coarse.fit(guess, "similarity") for guess in found if coarse.gap_px(guess) > 0.8]
    guesses.sort(key=lambda guess: -coarse.tiles(guess).sum())
    others = [guess for guess in guesses[:_FINALISTS] if middle.gap_px(guess) > 1.5]
    fitted = [middle.fit(guess, "affine") for guess in (middle.fit(NO_MOVE, "shift"), *others)]
    return max(fitted, key=lambda move: middle.tiles(move).sum())


def _simplest_move(
    fine: EdgeMatch, affine: Points, limits: SearchLimits
) -> tuple[Points, Motion | None]:
    """The simplest move near this affine one that measurably helps, or no move."""
    best, best_motion = NO_MOVE, None
    for motion in get_args(Motion):
        guess = fine.nearest(affine, motion)
        if fine.gap_px(guess, best) < _LEAST_MOVE_PX / 2 and motion != "homography":
            continue
        if motion == "homography" and best_motion is None:
            break  # perspective is seldom the only fault, and it is the slowest to fit
        move = fine.fit(guess, motion)
        moved_px, least_gain = fine.gap_px(move, best), limits.least_reshaping_gain
        if motion == "shift":
            # Heat spreads and lags, so even an aligned pair may favour a very short shift.
            is_short = moved_px <= _SHORT_SHIFT * max(fine.size_px)
            least_gain = _LEAST_SHORT_SHIFT_GAIN if is_short else LEAST_GAIN
        if moved_px > _LEAST_MOVE_PX and improves(fine.tiles(move), fine.tiles(best), least_gain):
            best, best_motion = move, motion
    return best, best_motion


def _with_distortion(
    pictures: Pictures, start: Calibration, least_gain: float
) -> tuple[Calibration, float, Points] | None:
    """A homography and one radial term fitted together, if the radial term measurably helps.

    It also gives the most that a homography alone would miss by, and the tiles' agreement.
    """
    coarse, fine = (Overlap(pictures, start, side) for side in _LENS_SIDES_PX)
    if not coarse.is_usable:
        return None
    flows, radius = _lens_flows(coarse), max(coarse.seen.shape) / 2
    fits = (coarse.fit(flows, k * radius * flows[-1]) for k in _LENS_STARTS)
    flow = max(fits, key=lambda each: coarse.tiles(each).sum())
    flow = cv2.resize(flow, size_of(fine.seen)) * (coarse.to_full[0, 0] / fine.to_full[0, 0])
    flows = _lens_flows(fine)
    flow = fine.fit(flows, flow)
    tiles = fine.tiles(flow)
    is_better = improves(tiles, fine.tiles(0), least_gain)
    if not (is_better and improves(tiles, fine.tiles(fine.fit(flows[:-1], 0 * flow)))):
        return None
    from scipy.optimize import minimize_scalar  # slow to load, and most pairs end above

    visible_xy, thermal_xy = fine.full_xy(), thermal_from_visible(start, fine.full_xy(flow))
    thermal_lens = Lens.centred(start.thermal_size_px, max(start.thermal_size_px))

    def with_lens(k1: float) -> Calibration:
        lens = Lens.centred(start.visible_size_px, max(start.visible_size_px), k1=float(k1))
        lenses = {"visible_lens": lens, "thermal_lens": thermal_lens}
        return _joining(start.model_copy(update=lenses), thermal_xy, visible_xy)

    def errors_px(k1: float) -> Points:
        return np.linalg.norm(visible_from_thermal(with_lens(k1), thermal_xy) - visible_xy, axis=1)

    best = minimize_scalar(lambda k1: errors_px(k1).mean(), bounds=(-2, 2), options={"xatol": 1e-3})
    return with_lens(best.x), float(errors_px(0).max()), tiles


def _follows_shadows(view: Overlap, fitted: Calibration) -> bool:
    """Whether the edges that no shadow makes agreed clearly better before the fit."""
    xy = mapping.apply_homography(view.to_full, view.xy)
    flow = view.flow_to(xy, thermal_from_visible(fitted, xy))
    gain = np.add(*albedo_gains(view, flow))
    return z_score(shrink_to_fit(gain, _TILES_ACROSS).ravel().astype(float)) < -_LEAST_LOSS_Z


def _lens_flows(view: Overlap) -> FloatImage:
    """A homography's flows, then a radial one, which is zero at a middle radius."""
    xy = view.centred_xy
    radial = xy * (np.square(xy).sum(axis=2, keepdims=True) - 0.5)
    return np.concatenate([motion_flows("homography", xy), radial[None]])


def _joining(calibration: Calibration, thermal_xy: Points, visible_xy: Points) -> Calibration:
    """The same lenses, with the homography that best joins these pixels."""
    if calibration.thermal_lens and calibration.visible_lens:
        thermal_xy = calibration.thermal_lens.undistort(thermal_xy)
        visible_xy = calibration.visible_lens.undistort(visible_xy)
    return mapping.with_homography(calibration, cv2.findHomography(thermal_xy, visible_xy)[0])
