"""How far a calibration can be trusted, and which poses would improve it."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from heatlight.calibration import mapping
from heatlight.calibration.fit.bundle import Bundle, board_pose
from heatlight.calibration.fit.views import Views, pose_numbers
from heatlight.calibration.mapping import mesh, rms, thermal_from_visible, visible_from_thermal
from heatlight.model.arrays import Points
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration, Grade, ModelName, Quality

OUT_OF_STEP = "px out of step"  # marks an outlier's reason, also in saved files
_ENOUGH_TILT_DEG = 15.0
_ENOUGH_DEPTH_RATIO = 1.3
_ROWS, _COLUMNS = ("top", "", "bottom"), ("left", "", "right")
_NINTHS = [f"{row} {column}".strip() or "middle" for row in _ROWS for column in _COLUMNS]
_TILTS = "to the left or right", "up or down"
_GRADES: tuple[Grade, ...] = ("poor", "fair", "good")
# Each limit is (good, fair). Errors are in pixels of the coarser camera.
ERROR_LIMITS = (1.0, 2.5)
_UNCERTAINTY_LIMITS = (1.0, 5.0)
_COVERAGE_LIMITS = (0.4, 0.1)
_POSE_LIMITS = (8, 5)
_REJECTED_LIMITS = (0.25, 0.5)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    calibration: Calibration  # fitted to every view
    refits: list[Calibration]  # each with some views left out
    errors_xy: Points  # (views, points, 2) in visible pixels, each from a fit without that view

    @property
    def error_px(self) -> float:
        return float(rms(self.errors_xy.reshape(-1, 2)))

    def uncertainty_px(self) -> float:
        """The jackknife's RMS standard error over the shared view, also where no board was."""
        thermal_xy = thermal_from_visible(self.calibration, shared_view(self.calibration))
        mapped = np.array([visible_from_thermal(refit, thermal_xy) for refit in self.refits])
        spread = rms(np.nan_to_num(mapped - mapped.mean(axis=0), nan=1e4).reshape(-1, 2))
        return float(spread * math.sqrt(len(mapped) - 1))


class Coverage:
    """Where the boards were, and which poses to add."""

    def __init__(self, bundle: Bundle, calibration: Calibration) -> None:
        shared, distances = shared_view(calibration), bundle.board_distances()
        hull = cv2.convexHull(bundle.views.visible_xy.reshape(-1, 2).astype(np.float32))
        covered = np.array([cv2.pointPolygonTest(hull, xy, False) >= 0 for xy in shared.tolist()])
        self.share = float(covered.mean())  # of the shared view
        self.tilts_deg = np.abs(bundle.board_tilts_deg()).max(axis=0).tolist()
        self.has_depth = distances.max() / distances.min() >= _ENOUGH_DEPTH_RATIO

        thirds = (3 * (shared - shared.min(axis=0)) / (np.ptp(shared, axis=0) + 1e-6)).astype(int)
        ninths = {name: covered[thirds @ [1, 3] == index] for index, name in enumerate(_NINTHS)}
        missing = ", ".join(name for name, part in ninths.items() if part.sum() < 0.2 * part.size)
        self.advice = []
        if missing:
            self.advice.append(f"Show the board in these parts of the shared view: {missing}.")
        for tilt_deg, way in zip(self.tilts_deg, _TILTS, strict=True):
            if tilt_deg < _ENOUGH_TILT_DEG:
                self.advice.append(f"Tilt the board {way} by about 30 degrees.")
        if not self.has_depth:
            self.advice.append("Hold the board nearer, and as far away as it is still found.")


def on_board(calibration: Calibration, board: Board, visible_xy: Points) -> Calibration:
    """A stereo calibration for the plane of the board that the photograph shows there."""
    if not (parts := calibration.stereo_parts()):
        return calibration
    stereo, visible, thermal = parts
    pose = board_pose(board.points(), visible, visible_xy)
    normal = cv2.Rodrigues(pose[:3])[0][:, 2]
    homography = stereo.homography(visible, thermal, float(normal @ pose[3:]), tuple(normal))
    return mapping.with_homography(calibration, homography)


def transfer_errors(calibration: Calibration, views: Views) -> Points:
    """From each visible point to where the calibration puts the corresponding thermal one."""
    mapped = [
        visible_from_thermal(on_board(calibration, views.board, visible_xy), thermal_xy)
        for visible_xy, thermal_xy in zip(views.visible_xy, views.thermal_xy, strict=True)
    ]
    return np.nan_to_num(mapped - views.visible_xy, nan=max(views.visible_size_px))


def shared_view(calibration: Calibration) -> Points:
    """(N, 2) visible pixels, spread evenly over what both cameras see at the working distance."""
    origin, last = np.zeros(2), np.subtract(calibration.visible_size_px, 1.0)
    thermal = mesh(origin, np.subtract(calibration.thermal_size_px, 1.0))
    footprint = np.clip(np.nan_to_num(visible_from_thermal(calibration, thermal)), 0, last)
    points = mesh(footprint.min(axis=0), footprint.max(axis=0))
    shared = mapping.inside(thermal_from_visible(calibration, points), calibration.thermal_size_px)
    return points[shared] if shared.any() else points


def grade_error(error: float, limits: tuple[float, float] = ERROR_LIMITS) -> Grade:
    return "good" if error <= limits[0] else "fair" if error <= limits[1] else "poor"


def judge(
    chosen: Candidate,
    best: dict[ModelName, Candidate],
    bundle: Bundle,
    distance: float,
    order: Grade,
) -> Quality:
    """The lowest grade that any test gives, with the reasons for all that are not good.

    `best` holds each model's candidate, and `order` grades the numbering of the points.
    """
    views, coverage = bundle.views, Coverage(bundle, chosen.calibration)
    among_boards = (
        1 / _ENOUGH_DEPTH_RATIO < distance / bundle.usual_distance() < _ENOUGH_DEPTH_RATIO
    )
    one_distance: Grade = "fair" if among_boards or chosen.calibration.stereo else "poor"
    pairs, poses, pixel_px = len(views), len(set(pose_numbers(views))), views.coarser_pixel_px()
    error, uncertainty = chosen.error_px / pixel_px, chosen.uncertainty_px() / pixel_px
    outliers = sum(OUT_OF_STEP in pair.reason for pair in views.rejected)
    too_few = (
        f"Only {pairs} pairs could be used."
        if poses == pairs
        else f"The {pairs} pairs repeat one another: their different poses number only {poses}."
    )
    needs_tilt = chosen.calibration.follows_distance and max(coverage.tilts_deg) < _ENOUGH_TILT_DEG
    findings: list[tuple[Grade, str]] = [
        (
            grade_error(error),
            f"The pairs disagree by {error:.1f} thermal pixels. Keep the board and the cameras "
            "still for each pair, and check that the mount is rigid and the board flat.",
        ),
        (
            grade_error(uncertainty, _UNCERTAINTY_LIMITS),
            f"Over the whole view at the working distance the mapping is uncertain by "
            f"{uncertainty:.1f} thermal pixels. Add poses, some as near that distance as you can.",
        ),
        (
            _grade_amount(coverage.share, _COVERAGE_LIMITS),
            f"The boards span only {coverage.share:.0%} of the shared view. Move the board about.",
        ),
        (_grade_amount(poses, _POSE_LIMITS), f"{too_few} Take {_POSE_LIMITS[0]} or more."),
        (
            grade_error(outliers / (pairs + outliers), _REJECTED_LIMITS),
            f"{outliers} pairs were out of step with the rest. If a camera moved on its mount "
            "meanwhile, calibrate again.",
        ),
        (
            "good" if coverage.has_depth else one_distance,
            "All boards were at about one distance, so parallax at any other is unknown.",
        ),
        (
            "fair" if needs_tilt else "good",
            "The board was hardly tilted, so the focal lengths are poorly fixed, and with them "
            "every distance in metres.",
        ),
        (
            order,
            "These poses hardly tell whether one camera is mirrored or turned. Add some with the "
            "board off centre, and some with it turned like a steering wheel.",
        ),
    ]
    findings.sort(key=lambda finding: _GRADES.index(finding[0]))
    verdict = findings[0][0]
    knows_parallax = coverage.has_depth and verdict != "poor"
    return Quality(
        verdict=verdict,
        reasons=tuple(reason for grade, reason in findings if grade != "good"),
        advice=tuple(coverage.advice),
        thermal_orientation=views.orientation(),
        held_out_px={model: candidate.error_px for model, candidate in best.items()},
        held_out_thermal_px=error,
        coverage=coverage.share,
        distance_range=_distance_range(best["stereo"].calibration) if knows_parallax else None,
    )


def _distance_range(calibration: Calibration) -> tuple[float, float | Literal["infinity"]]:
    """The nearest and farthest planes whose parallax is within one thermal pixel everywhere."""
    assert calibration.stereo
    stereo, points = calibration.stereo, shared_view(calibration)
    inverse = 1 / float(stereo.working_distance)
    step = 1e-4 / (float(np.linalg.norm(stereo.translation)) + 1e-9)
    here, nearer = (mapping.thermal_at_depth(calibration, points, inverse + d) for d in (0, step))
    # Parallax is very nearly linear in 1 / distance.
    tolerance = step / (np.linalg.norm(nearer - here, axis=1).max() + 1e-12)
    nearest = 1 / (inverse + tolerance)
    return nearest, 1 / (inverse - tolerance) if inverse > tolerance else "infinity"


def _grade_amount(amount: float, limits: tuple[float, float]) -> Grade:
    return grade_error(-amount, (-limits[0], -limits[1]))
