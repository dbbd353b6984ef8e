import cv2
import numpy as np
import pytest

from heatlight.calibration.detect.finder import find_board
from heatlight.calibration.fit.solve import fit_homography
from heatlight.calibration.fit.verdict import transfer_errors
from heatlight.calibration.fit.views import Views
from heatlight.calibration.mapping import rms
from heatlight.calibration.survey import survey_pairs
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.imaging.writing import write_png
from heatlight.model.arrays import size_of
from heatlight.model.calibration import Calibration
from heatlight.model.lens import Lens
from heatlight.model.progress import no_progress
from heatlight.workflows.calibrating.calibrate import calibrate_folders, calibrate_views, pairs_in
from tests.calibration.boards import miss_px
from tests.calibration.real_boards import REAL_SETS, miss_in_squares, reference_corners

WRONG = 0.25  # of a square


def sources_of(folder):
    return dict(pairs_in([folder / "visible", folder / "thermal"])[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pair"),
    [
        ("lepton35_zed", "11"),
        ("vims_lamp16", "06"),
        ("uav_sun", "02"),
        ("mints_range", "08"),
        ("mints_range", "12"),
    ],
)
def test_the_hardest_real_pairs_are_found(reference_data, name, pair):
    folder, board = reference_data / "boards" / name, REAL_SETS[name].board
    for image, truth in zip(
        sources_of(folder)[pair](), reference_corners(folder)[pair], strict=True
    ):
        found = find_board(image, board).grids[0]
        assert miss_px(found, truth, board) < WRONG * np.linalg.norm(truth[1] - truth[0])


def fit_with_opencv(views):
    flags = cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
    boards = [views.board.points().astype(np.float32)] * len(views)
    points = [list(xy.astype(np.float32)) for xy in (views.visible_xy, views.thermal_xy)]
    sizes = {"visible_size_px": views.visible_size_px, "thermal_size_px": views.thermal_size_px}
    first, second = (
        cv2.calibrateCamera(boards, xy, size, None, None, flags=flags)[1:3]
        for xy, size in zip(points, sizes.values(), strict=True)
    )
    flags |= cv2.CALIB_USE_INTRINSIC_GUESS
    fit = cv2.stereoCalibrate(boards, *points, *first, *second, views.visible_size_px, flags=flags)
    lenses = (
        Lens(tuple(np.diag(k)[:2]), tuple(k[:2, 2]), d.flat[0]) for k, d in (fit[1:3], fit[3:5])
    )
    return Calibration.from_stereo(
        *lenses,
        rotation=fit[5],
        translation=fit[6].ravel(),
        working_distance=10,
        origin="boards",
        **sizes,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "vims_lamp16",
        *(
            pytest.param(n, marks=pytest.mark.acceptance)
            for n in ("lepton35_zed", "uav_sun", "mints_foil")
        ),
    ],
)
def test_our_measure_gives_the_published_errors_from_the_published_corners(reference_data, name):
    """Not `mints_range`: on boards that were never tilted, OpenCV's fit is unstable."""
    folder, real = reference_data / "boards" / name, REAL_SETS[name]
    corners = reference_corners(folder)
    visible_xy, thermal_xy = np.stack(list(corners.values()), axis=1)
    visible, thermal = map(size_of, sources_of(folder)["01"]())
    views = Views(
        board=real.board,
        visible_size_px=visible,
        thermal_size_px=thermal,
        names=tuple(corners),
        visible_xy=visible_xy,
        thermal_xy=thermal_xy,
    )
    for fit, published_px in (
        (fit_homography, real.homography_px),
        (fit_with_opencv, real.stereo_px),
    ):
        folds = np.eye(len(views), dtype=bool)
        errors = [transfer_errors(fit(views.only(~fold)), views.only(fold)) for fold in folds]
        assert rms(np.reshape(errors, (-1, 2))) == pytest.approx(published_px, abs=0.01)


@pytest.mark.acceptance
@pytest.mark.parametrize("name", REAL_SETS)
def test_every_real_pair_is_used_and_beats_the_published_error(reference_data, tmp_path, name):
    folder, real = reference_data / "boards" / name, REAL_SETS[name]
    calibration = calibrate_folders(
        folder / "visible", folder / "thermal", real.board, out=tmp_path / "rig.json"
    ).calibration
    corners, errors = reference_corners(folder), calibration.quality.held_out_px
    assert [view.name for view in calibration.views] == list(corners)
    assert max(miss_in_squares(view, corners[view.name]) for view in calibration.views) < WRONG
    assert min(errors["homography"], errors["stereo"]) < min(real.homography_px, real.stereo_px)
    assert (calibration.quality.verdict == "poor") == (name == "uav_sun")


def mirrored(image, xy):
    return image[:, ::-1], [image.shape[1] - 1, 0] + xy * [-1, 1]


def turned_and_inverted(image, xy):
    return -np.rot90(image).astype(np.float32), [0, image.shape[1] - 1] + xy[:, ::-1] * [1, -1]


def shrunk(image, xy):
    small = shrink_to_fit(image, 240)
    return small, (xy + 0.5) * small.shape[1] / image.shape[1] - 0.5


@pytest.mark.acceptance
@pytest.mark.parametrize("change", [mirrored, turned_and_inverted, shrunk])
@pytest.mark.parametrize("name", REAL_SETS)
def test_a_real_set_calibrates_with_another_thermal_camera(reference_data, tmp_path, name, change):
    folder = reference_data / "boards" / name
    corners, originals, sources = reference_corners(folder), sources_of(folder), []
    for pair, truth in corners.items():
        visible, thermal = originals[pair]()
        thermal, truth[1] = change(thermal, truth[1])
        sources.append((pair, lambda pixels=(visible, thermal): pixels))
    found = survey_pairs(sources, REAL_SETS[name].board, 3, no_progress)
    outcome = calibrate_views(found, tmp_path / "a.json", None, no_progress)
    views = outcome.calibration.views
    assert len(views) >= len(corners) - 1
    assert max(miss_in_squares(view, corners[view.name]) for view in views) < WRONG


@pytest.mark.acceptance
@pytest.mark.parametrize("palette", ["JET", "TURBO", "HSV", "OCEAN"])
@pytest.mark.parametrize("name", ["uav_sun", "mints_foil", "vims_lamp16"])
def test_a_real_board_is_found_in_false_colour(reference_data, tmp_path, name, palette):
    folder, board = reference_data / "boards" / name, REAL_SETS[name].board
    level = cv2.normalize(sources_of(folder)["02"]()[1], None, 0, 255, cv2.NORM_MINMAX)
    picture = cv2.applyColorMap(level.astype(np.uint8), getattr(cv2, f"COLORMAP_{palette}"))
    (tmp_path / "thermal").mkdir()
    write_png(tmp_path / "thermal" / "02.png", picture[..., ::-1])
    [(_, read)], _ = pairs_in([folder / "visible", tmp_path / "thermal"])
    truth = reference_corners(folder)["02"][1]
    found = find_board(read()[1], board).grids[0]
    assert miss_px(found, truth, board) < WRONG * np.linalg.norm(truth[1] - truth[0])
