"""A calibration's quality in sentences: as it was fitted, or as checked on new pairs."""

import math
from dataclasses import dataclass

import numpy as np

from heatlight.calibration.fit.verdict import ERROR_LIMITS, grade_error, transfer_errors
from heatlight.calibration.fit.views import Views
from heatlight.calibration.mapping import check_sizes, linear_part, rms, thermal_pixel_px
from heatlight.errors import UsageError
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration, Grade, Quality, RejectedPair, Stereo

_NEAREST_FOCUS_M = 0.1
_MODELS = {
    "homography": "The cameras share a viewpoint, and their lenses distort alike.",
    "coaxial": "The cameras share a viewpoint. Their lenses' distortion is corrected.",
    "stereo": "The cameras are side by side, so the alignment depends on distance.",
}
_MEANINGS = {
    "good": "It can be used.",
    "fair": "It can be used, but could be better.",
    "poor": "Do not rely on it.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class CalibrationCheck:
    verdict: Grade
    error_px: float  # RMS, in visible pixels, measured as held-out error is
    error_thermal_px: float
    shift_px: tuple[float, float]  # the part of the error that all pairs share, as after a knock
    pair_errors_px: dict[str, float]
    pairs_rejected: tuple[RejectedPair, ...]


def board_for(calibration: Calibration, board: Board | None) -> Board:
    """The board to look for, in the unit that the calibration measures parallax in."""
    own = calibration.board
    if board is None:
        if own is None:
            raise UsageError("This calibration names no board. Give its size (--board 9x6).")
        return own
    is_same = own and {own.columns, own.rows} == {board.columns, board.rows}
    if own and is_same and not (board.square_mm and own.square_mm):
        return own
    if calibration.stereo and not (calibration.follows_distance and board.square_mm):
        raise UsageError(
            "Another board can check a stereo calibration only if the size of both is known. "
            "Use the board that it was made with, or give both sizes (--square-mm)."
        )
    return board


def check_calibration(calibration: Calibration, views: Views) -> CalibrationCheck:
    check_sizes(calibration, views.visible_size_px, views.thermal_size_px)
    linear, errors = linear_part(calibration), []
    for index in range(len(views)):
        readings = views.only([index]).readings(0, linear)
        options = (transfer_errors(calibration, reading)[0] for reading in readings)
        errors.append(min(options, key=lambda each: float(rms(each))))
    error_px = float(rms(np.vstack(errors)))
    error_thermal_px = error_px / max(1.0, thermal_pixel_px(calibration))
    return CalibrationCheck(
        verdict=grade_error(error_thermal_px),
        error_px=error_px,
        error_thermal_px=error_thermal_px,
        shift_px=tuple(np.mean(errors, axis=(0, 1)).tolist()),
        pair_errors_px=dict(zip(views.names, rms(np.array(errors)).tolist(), strict=True)),
        pairs_rejected=views.rejected,
    )


def summarise(calibration: Calibration) -> list[str]:
    """The grade first."""
    quality = calibration.quality
    if quality is None:
        return ["This calibration has no grade, since heatlight did not fit it to boards."]
    lines = [
        f"Grade: {quality.verdict}. {_MEANINGS[quality.verdict]}",
        *(f"Why: {reason}" for reason in quality.reasons),
        f"It used {len(calibration.views)} pairs, whose boards span {quality.coverage:.0%} of what "
        "both cameras see. On poses left out of the fit, the two pictures line up within "
        f"{quality.held_out_thermal_px:.2f} thermal pixels.",
        _MODELS[calibration.model_name],
    ]
    if quality.thermal_orientation != "upright":
        lines.append(
            f"The thermal picture is {quality.thermal_orientation}; the mapping undoes it."
        )
    if math.prod(calibration.thermal_size_px) > 4 * math.prod(calibration.visible_size_px):
        lines.append("The thermal pictures are far larger than the visible ones. Are they swapped?")
    lines += _distances(calibration.stereo, quality) if calibration.stereo else []
    lines += [f"To improve it: {advice}" for advice in quality.advice]
    return lines + _rejections(calibration.rejected)


def summarise_check(check: CalibrationCheck) -> list[str]:
    lines = [
        f"Grade: {check.verdict}. {_MEANINGS[check.verdict]}",
        f"Error on {len(check.pair_errors_px)} new pairs: {check.error_thermal_px:.2f} thermal "
        f"pixels ({check.error_px:.2f} visible pixels).",
    ]
    shift_px = math.hypot(*check.shift_px)
    if check.error_thermal_px > ERROR_LIMITS[0] and shift_px > 0.8 * check.error_px:
        lines.append(
            f"All pairs are off the same way, by {shift_px:.1f} visible pixels, so a camera has "
            "probably moved. Calibrate again."
        )
    return lines + _rejections(check.pairs_rejected)


def _distances(stereo: Stereo, quality: Quality) -> list[str]:
    def length(value: float | str) -> str:
        unit = "m" if stereo.unit == "m" else "squares"
        return value if isinstance(value, str) else f"{float(f'{value:.3g}'):g} {unit}"

    lines = [
        f"Working distance: {length(stereo.working_distance)}. The cameras are "
        f"{length(math.hypot(*stereo.translation))} apart."
    ]
    if quality.distance_range:
        near, far = quality.distance_range
        where = f"between {length(near)} and {length(far)}"
        if far == "infinity":
            is_close = near < (_NEAREST_FOCUS_M if stereo.unit == "m" else 1)
            where = "at any distance" if is_close else f"beyond {length(near)}"
        lines.append(f"Things {where} line up within one thermal pixel, with no correction.")
    if stereo.unit == "m":
        return [*lines, "For a scene at another distance, give that distance when you shoot."]
    return [
        *lines,
        "To use another distance, add the size of the board's squares: "
        "`heatlight calibrate --from FILE --square-mm MM`.",
    ]


def _rejections(rejected: tuple[RejectedPair, ...]) -> list[str]:
    return [f"Left out {pair.name}: {pair.reason}" for pair in rejected]
