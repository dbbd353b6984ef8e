from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from heatlight.calibration.detect.finder import Detection
from heatlight.calibration.fit.bundle import Bundle
from heatlight.calibration.fit.solve import solve
from heatlight.calibration.fit.views import SeenPair, Views, settle_order
from heatlight.calibration.mapping import thermal_from_visible
from heatlight.capture.sim.boards import BoardPose
from heatlight.errors import CalibrationError, UsageError
from heatlight.model.board import Board
from heatlight.model.calibration import RejectedPair
from heatlight.model.lens import Lens
from tests.calibration.boards import optics_of, scrambled, true_views, worst_error_px
from tests.refusals import refused


@pytest.mark.parametrize("board", [Board(6, 4), Board(5, 5), Board(4, 7, "staggered")], ids=str)
@pytest.mark.parametrize(
    ("turn", "name"),
    [
        ([[1, 0], [0, 1]], "upright"),
        ([[-1, 0], [0, -1]], "upside down"),
        ([[-1, 0], [0, 1]], "mirrored left to right"),
        ([[1, 0], [0, -1]], "mirrored top to bottom"),
        ([[0, -1], [1, 0]], "turned a quarter turn clockwise"),
        ([[0, 1], [1, 0]], "mirrored and turned a quarter turn"),
    ],
)
def test_corner_order_is_settled_however_the_camera_is_mounted(board, turn, name):
    views = true_views(optics_of(), 6, board=board)
    views = replace(views, thermal_xy=(views.thermal_xy - 150) @ np.transpose(turn) + 150)
    ordered, certainty = settle_order(scrambled(views))
    np.testing.assert_array_equal(ordered.thermal_xy, views.thermal_xy)
    assert (ordered.orientation(), certainty) == (name, "good")


@pytest.mark.parametrize(("layout", "model"), [("mirrored", "coaxial"), ("side-by-side", "stereo")])
def test_the_right_model_is_chosen_and_holds_far_from_the_boards(layout, model):
    optics = optics_of(layout)
    calibration, _ = solve(scrambled(true_views(optics, noise_px=0.02)), distance_m=4)
    assert (calibration.model_name, calibration.quality.verdict) == (model, "good")
    assert not calibration.rejected
    assert max(worst_error_px(calibration, optics, metres) for metres in (None, 1, np.inf)) < 0.2


def test_distortion_is_left_out_where_there_is_none():
    calibration, _ = solve(true_views(optics_of("coaxial", lens_distortion=False), 6))
    assert calibration.model_name == "homography"


def test_parallax_is_one_thermal_pixel_at_each_end_of_the_stated_range():
    optics = optics_of()
    calibration, _ = solve(true_views(optics, 6), distance_m=3)
    points = np.array([[320.0, 240]])
    for end_m in calibration.quality.distance_range:
        parallax = optics.thermal_from_visible(points, end_m) - thermal_from_visible(
            calibration, points
        )
        assert np.linalg.norm(parallax) == pytest.approx(1, abs=0.1)


def test_pairs_out_of_step_are_dropped_and_a_reflection_gives_way_to_its_board():
    optics = optics_of()
    views = true_views(optics, 10)
    thermal = views.thermal_xy.copy()
    thermal[2] += [3, 0]
    thermal[5] = views.thermal_xy[6]
    thermal[7] += [0, 70]
    both = (Detection((views.visible_xy[7],)), Detection((thermal[7], views.thermal_xy[7][::-1])))
    pairs = {"07": SeenPair("07", None, None, *both)}
    calibration, _ = solve(replace(views, thermal_xy=thermal, pairs=pairs), distance_m=4)
    assert [pair.name for pair in calibration.rejected] == ["02", "05"]
    assert "out of step" in calibration.rejected[0].reason
    assert worst_error_px(calibration, optics) < 0.5


def test_a_set_that_is_loose_throughout_keeps_its_pairs_and_is_poor():
    views = true_views(optics_of(), 8)
    shaken = views.thermal_xy + np.random.default_rng(0).normal(0, 3, (8, 1, 2))
    calibration, _ = solve(replace(views, thermal_xy=shaken))
    assert (calibration.quality.verdict, len(calibration.views)) == ("poor", 8)
    assert "disagree" in " ".join(calibration.quality.reasons)


def test_one_pose_repeated_fits_closely_but_is_poor_and_says_what_to_add():
    calibration, _ = solve(true_views(optics_of(), poses=[BoardPose((0, 0, 2))] * 6))
    quality, advice = calibration.quality, " ".join(calibration.quality.advice)
    assert quality.held_out_thermal_px < 0.2
    assert (quality.verdict, quality.distance_range) == ("poor", None)
    assert "mirrored or turned" in " ".join(quality.reasons)
    assert all(word in advice for word in ("top left", "left or right", "up or down", "nearer"))


def test_repeats_of_a_pose_do_not_vouch_for_one_another():
    views = true_views(optics_of(), 4)
    shaken = views.thermal_xy + np.random.default_rng(0).normal(0, 0.7, (4, 1, 2))
    views = replace(views, thermal_xy=shaken)
    once, thrice = (solve(views.only([0, 1, 2, 3] * times))[0].quality for times in (1, 3))
    assert thrice.held_out_px["homography"] == pytest.approx(once.held_out_px["homography"], 0.01)
    assert thrice.verdict == "poor"
    assert "poses number only 4" in " ".join(thrice.reasons)


def test_solving_again_does_not_forget_the_pairs_that_were_out_of_step():
    cold = RejectedPair(name="x", reason="No board was found in the thermal picture.")
    views = true_views(optics_of(), 11)
    thermal = views.thermal_xy.copy()
    thermal[:3] += [8, 0]
    first, _ = solve(replace(views, thermal_xy=thermal, rejected=(cold,)))
    again, _ = solve(Views.of(first))
    assert "3 pairs were out of step" in " ".join(first.quality.reasons)
    assert again.quality.reasons == first.quality.reasons


def test_long_lenses_are_fitted_to_the_end():
    board, random = Board(9, 6, square_mm=25), np.random.default_rng(3)
    visible, thermal = Lens.centred((1440, 1080), 9000), Lens.centred((320, 256), 2000)
    turns = Rotation.from_rotvec(random.uniform(-0.5, 0.5, (8, 3))).as_matrix()
    centres = random.uniform([-0.1, -0.1, 3], [0.1, 0.1, 5], (8, 1, 3))
    points = (board.points() - board.points().mean(axis=0)) @ turns + centres
    noise = random.normal(0, 0.15, (2, 8, 54, 2))
    views = Views(
        board=board,
        visible_size_px=(1440, 1080),
        thermal_size_px=(320, 256),
        names=tuple("abcdefgh"),
        visible_xy=visible.project(points) + noise[0],
        thermal_xy=thermal.project(points - [0.06, 0, 0]) + noise[1],
    )
    bundle = Bundle.first_guess(views).settled()
    assert bundle.lenses()[0].focal_px[0] == pytest.approx(9000, rel=0.04)


def test_boards_that_were_never_tilted_do_not_fix_distances_in_metres():
    places = [(x, y, z) for x in (-0.25, 0.25) for y in (-0.2, 0.2) for z in (1.6, 2.4)]
    poses = [BoardPose((x * z, y * z, z), (0, 0, 60 * x)) for x, y, z in places]
    quality = solve(true_views(optics_of(), poses=poses), distance_m=4)[0].quality
    assert quality.verdict == "fair"
    assert "hardly tilted" in " ".join(quality.reasons)


def test_flat_boards_at_one_distance_cannot_serve_another():
    places = [(x, y) for x in (-0.4, 0, 0.4) for y in (-0.3, 0, 0.3)]
    poses = [BoardPose((x, y, 1.6), (0, 0, 20 * x)) for x, y in places]
    views = true_views(optics_of(), poses=poses)
    assert solve(views)[0].quality.verdict == "fair"
    assert solve(views, distance_m=np.inf)[0].quality.verdict == "poor"


def test_too_few_pairs_and_a_distance_without_a_scale_are_refused():
    with pytest.raises(CalibrationError) as few:
        solve(true_views(optics_of(), 2))
    with pytest.raises(UsageError) as unscaled:
        solve(true_views(optics_of(), board=Board(6, 4)), distance_m=3)
    assert (few.value.code, unscaled.value.code) == ("too_few_pairs", "no_scale")


@pytest.mark.slow
def test_points_that_fit_no_rig_are_poor_or_refused():
    views = true_views(optics_of(), 6)
    unrelated = replace(views, thermal_xy=views.thermal_xy[[3, 0, 5, 1, 2, 4]])
    assert solve(unrelated)[0].quality.verdict == "poor"
    with refused(CalibrationError, "no_grid"):
        solve(replace(views, thermal_xy=views.thermal_xy * 0))
