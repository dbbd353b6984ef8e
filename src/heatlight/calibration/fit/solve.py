"""The whole fit: order the points, drop outliers, and choose a model by its held-out error."""

import math
from dataclasses import replace

import cv2
import numpy as np

from heatlight.calibration.fit.bundle import FIT_FAILURES, FULL, NO_DISTORTION, NO_PARALLAX, Bundle
from heatlight.calibration.fit.verdict import OUT_OF_STEP, Candidate, judge, transfer_errors
from heatlight.calibration.fit.views import Views, core_views, local_map, pose_numbers, settle_order
from heatlight.calibration.mapping import rms
from heatlight.errors import CalibrationError, UsageError
from heatlight.model.arrays import Mask, Points
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration, RejectedPair, check_distance
from heatlight.model.progress import Progress, no_progress

LEAST_PAIRS = 3
_MOST_FOLDS = 24  # past this, several poses are left out at once
_WORTHWHILE = 0.98  # a model with more freedom must cut the error to this share
_FREEDOMS = NO_PARALLAX, NO_DISTORTION, FULL
# An outlier exceeds both limits of either pair: a multiple of the median error, and coarser pixels.
# The second is for a steady set; a hand-held one has a long tail of ordinary errors.
_LIMITS = ((6.0, 3.0), (15.0, 1.0))


def check_board_distance(board: Board, distance_m: float | None) -> None:
    check_distance(distance_m)
    board.check_square()
    if board.square_mm is None and distance_m and math.isfinite(distance_m):
        raise UsageError(
            "A distance in metres needs the board's scale. Measure a square, and give its size "
            "(--square-mm).",
            code="no_scale",
        )


def solve(
    views: Views, distance_m: float | None = None, progress: Progress = no_progress
) -> tuple[Calibration, Points]:
    """A calibration, and its (views, points, 2) held-out errors in visible pixels.

    The working distance defaults to the boards' median one.
    """
    check_board_distance(views.board, distance_m)
    _check_views(views)
    try:
        views, order = settle_order(views)
        views = _without_outliers(views)
        _check_views(views)
        bundle = Bundle.first_guess(views).settled()
        distance = distance_m or bundle.usual_distance()
        candidates = try_models(bundle, distance, progress)
    except FIT_FAILURES as error:
        raise CalibrationError(
            "No pair of cameras explains these board points. Check that the pictures of one name "
            "were taken together, on one rigid rig."
        ) from error
    chosen = _simplest_good(candidates)
    best = {each.calibration.model_name: each for each in candidates}
    best["stereo"] = _simplest_good([each for each in candidates if each.calibration.stereo])
    best[chosen.calibration.model_name] = chosen
    quality = judge(chosen, best, bundle, distance, order)
    kept = {"board": views.board, "views": views.records(), "rejected": views.rejected}
    return chosen.calibration.model_copy(update={"quality": quality, **kept}), chosen.errors_xy


def try_models(start: Bundle, distance: float, progress: Progress) -> list[Candidate]:
    """Every model with its held-out errors, the simplest first."""
    views, folds = start.views, _folds(start.views)
    models = [(fit_homography(views), [fit_homography(views.only(~fold)) for fold in folds])]
    for done, freedom in enumerate(_FREEDOMS):
        progress("Fitting", done, len(_FREEDOMS))
        whole = start.settled(freedom)
        refits = [whole.only(~fold).fitted().calibration(distance) for fold in folds]
        models.append((whole.calibration(distance), refits))
    candidates = [Candidate(*model, np.zeros_like(views.visible_xy)) for model in models]
    for candidate in candidates:
        for refit, fold in zip(candidate.refits, folds, strict=True):
            candidate.errors_xy[fold] = transfer_errors(refit, views.only(fold))
    progress("Fitting", len(_FREEDOMS), len(_FREEDOMS))
    return candidates


def fit_homography(views: Views) -> Calibration:
    points = (xy.reshape(-1, 2) for xy in (views.thermal_xy, views.visible_xy))
    homography, _ = cv2.findHomography(*points)
    if homography is None:
        raise CalibrationError("The board points fit no mapping at all. Take new pairs.")
    return Calibration.from_homography(
        homography,
        visible_size_px=views.visible_size_px,
        thermal_size_px=views.thermal_size_px,
        origin="boards",
    )


def _simplest_good(candidates: list[Candidate]) -> Candidate:
    least_px = min(candidate.error_px for candidate in candidates)
    return next(each for each in candidates if _WORTHWHILE * each.error_px <= least_px)


def _folds(views: Views) -> list[Mask]:
    """Repeats of a pose are left out together, or the held-out error would be too low."""
    poses = pose_numbers(views)
    if not poses.any():  # one pose leaves nothing to fit, and is poor whatever its error
        poses = np.arange(len(views))
    count = min(poses.max() + 1, _MOST_FOLDS)
    return [poses % count == fold for fold in range(count)]


def _without_outliers(views: Views) -> Views:
    """Drop the pairs that are far worse than the rest. If all are poor, none is dropped."""
    core, linear = core_views(views)[0], views.linear_part()
    if len(core) == len(views):
        return views
    bundle = Bundle.first_guess(views.only(core)).settled()
    errors = rms(transfer_errors(bundle.calibration(), views))
    usual_px = float(np.median(errors))
    limit_px = min(max(times * usual_px, n * views.coarser_pixel_px()) for times, n in _LIMITS)
    kept, rejected = errors <= limit_px, list(views.rejected)
    for index in np.flatnonzero(~kept).tolist():
        # It may alone show the rim of the lens, or its clearest grid may be a reflection.
        for reading in views.readings(index, linear):
            trial = reading.only(np.union1d(core, [index]))
            refit = rms(transfer_errors(bundle.on(trial).fitted().calibration(), trial))
            if refit.max() <= limit_px / 2 and np.median(refit) <= 1.5 * usual_px + limit_px / 20:
                views, kept[index] = reading, True
                break
        else:
            reason = (
                f"It is {errors[index]:.1f} {OUT_OF_STEP}, where the others are "
                f"{usual_px:.1f} px. The board or a camera moved, or the two pictures are no pair."
            )
            rejected.append(RejectedPair(name=views.names[index], reason=reason))
    return replace(views.only(kept), rejected=tuple(rejected))


def _check_views(views: Views) -> None:
    if len(views) < LEAST_PAIRS:
        raise CalibrationError(
            f"Only {len(views)} pairs show the board and agree, and a calibration needs "
            f"{LEAST_PAIRS}. Take about 15, in varied poses.",
            code="too_few_pairs",
        )
    squares = views.board.points()[:, :2] / views.board.pitch
    maps = local_map(squares, np.stack([views.visible_xy, views.thermal_xy]))
    areas_px = np.abs(np.linalg.det(maps)).min(axis=0)
    if areas_px.min() < 1:  # saved points may have been edited
        message = f"The points of view {views.names[areas_px.argmin()]!r} form no grid."
        raise CalibrationError(f"{message} Delete that view.", code="no_grid")
