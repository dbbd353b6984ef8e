"""What the two cameras draw agrees with the geometry that the simulator calls true."""

import cv2
import numpy as np
import pytest

from heatlight.calibration.mapping import thermal_from_visible
from heatlight.capture.sim.boards import HeldBoard, cropped_pose, numbered_pose
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.rendering import render_board_pair, render_scene
from heatlight.capture.sim.settings import SMALL, SimSettings
from heatlight.capture.sim.stage import Projection, scene_seen_by
from heatlight.capture.sim.surfaces import FLOOR_Y
from heatlight.imaging.colour import grey
from heatlight.model.board import Board

LAYOUTS = ["coaxial", "mirrored", "side-by-side"]
BOARD = Board(7, 5)
POINTS_XY = np.array([[0.0, 0], [159, 0], [80, 60], [0, 119], [159, 119]])


def small(layout, **changes):
    return SMALL.model_copy(update={"layout": layout, **changes})


def rms(errors):
    return np.sqrt(np.mean(np.sum(np.square(errors), axis=-1)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("distance_m", [None, 1.5, np.inf])
def test_the_exact_calibration_is_the_true_mapping(layout, distance_m):
    optics = Optics(small(layout))
    np.testing.assert_allclose(
        thermal_from_visible(optics.calibration(), POINTS_XY, distance_m=distance_m),
        optics.thermal_from_visible(POINTS_XY, distance_m),
        atol=1e-4,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_both_cameras_draw_a_surface_where_its_own_depth_puts_it(layout):
    optics = Optics(small(layout, baseline_m=0.3))
    scene = scene_seen_by(optics, 0)
    seen = Projection.of(scene, optics, "thermal")
    depth = scene.canvas.sample(scene.surfaces.depth, seen.x, seen.y)
    rays_m = np.dstack([seen.x, seen.y, np.ones_like(depth)]) * optics.settings.distance_m
    pixels_xy = np.dstack(np.meshgrid(np.arange(80), np.arange(64)))
    near = depth < 0.9

    def error_px(points_m):
        return np.median(np.abs(optics.project("thermal", points_m) - pixels_xy)[near, 0])

    assert error_px(rays_m * depth[..., None]) < 0.01
    assert (error_px(rays_m) > 1) == (layout == "side-by-side")


def test_the_wall_does_not_show_through_a_near_thing():
    optics = Optics(small("side-by-side", distance_m=0.3, thermal_size_px=(320, 256)))
    scene = scene_seen_by(optics, 0)
    seen, surfaces = Projection.of(scene, optics, "thermal"), scene.surfaces
    is_ball = (surfaces.ball_index >= 0).astype(np.uint8)
    inner = cv2.erode(is_ball, np.ones((3, 3))) > 0
    points_m = 0.3 * surfaces.positions()[:, inner].T.astype(float)
    x, y = np.rint(optics.project("thermal", points_m)).astype(int).T
    assert scene.canvas.sample(is_ball, seen.x, seen.y)[y, x].mean() > 0.98


def test_the_wall_comes_as_near_as_30_cm_with_the_parallax_of_that_distance():
    def settings(distance_m):
        return SimSettings(**dict(SMALL) | {"layout": "side-by-side", "distance_m": distance_m})

    near, far = (render_scene(0, settings(distance_m)) for distance_m in (0.3, 1000))
    np.testing.assert_array_equal(near.visible, far.visible)
    # Both thermal pictures were mapped for the wall, so only what stands before it has moved.
    wall, floor = np.s_[8:60, 30:130], np.s_[112:, 30:130]
    assert np.corrcoef(near.thermal[wall].ravel(), far.thermal[wall].ravel())[0, 1] > 0.97
    optics = Optics(settings(0.3))
    depth_m = 0.3 * FLOOR_Y / optics.lens("visible").unproject(np.array([80.0, 116]))[1]
    expected_px = optics.lens("visible").focal_px[0] * 0.06 * (1 / depth_m - 1 / 0.3)
    shifts_px = range(-20, 21)
    errors = [np.std((np.roll(near.thermal, n, axis=1) - far.thermal)[floor]) for n in shifts_px]
    assert expected_px > 8
    assert shifts_px[np.argmin(errors)] == pytest.approx(expected_px, abs=1)
    with pytest.raises(ValueError, match="distance_m"):
        settings(0.29)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_knock_moves_the_thermal_picture_by_that_many_pixels(layout):
    before, after = (
        Optics(small(layout), knock_px).thermal_from_visible(POINTS_XY[2])
        for knock_px in ((0, 0), (4, -3))
    )
    np.testing.assert_allclose(after - before, [4, -3], atol=0.05)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chessboard_corners_are_drawn_within_a_twentieth_of_a_pixel(layout):
    settings = SimSettings(layout=layout, visible_size_px=(288, 216), thermal_size_px=(240, 192))
    pair = render_board_pair(BOARD, 2, settings)
    for image, true_xy in ((pair.visible, pair.visible_xy), (pair.thermal, pair.thermal_xy)):
        start_xy = (true_xy + 0.4).astype(np.float32).reshape(-1, 1, 2)
        stop = (cv2.TERM_CRITERIA_COUNT, 30, 0)
        smooth = cv2.GaussianBlur(grey(image), (0, 0), 0.8)
        found_xy = cv2.cornerSubPix(smooth, start_xy, (4, 4), (-1, -1), stop)
        assert rms(found_xy.reshape(-1, 2) - true_xy) < 0.05


@pytest.mark.parametrize("board", [Board(5, 4, "circles"), Board(3, 7, "staggered", 40)])
def test_circles_are_centred_on_the_boards_points(board):
    pair = render_board_pair(board, 1, small("coaxial", visible_size_px=(288, 216)))
    _, labels = cv2.connectedComponents((grey(pair.visible) < 20_000).astype(np.uint8))
    centres_xy = [
        np.argwhere(labels == labels[round(y), round(x)]).mean(axis=0)[::-1]
        for x, y in pair.visible_xy
    ]
    assert rms(centres_xy - pair.visible_xy) < 0.25


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_helper_keeps_the_board_in_both_views_and_reaches_every_corner(layout):
    optics = Optics(small(layout))
    held = [HeldBoard(BOARD, numbered_pose(BOARD, optics, index)) for index in range(9)]
    assert all(board.fits(optics) for board in held)
    distances_m = [board.pose.centre_m[2] for board in held[:6]]
    assert max(distances_m) > 1.5 * min(distances_m)
    reached_xy = np.concatenate([board.points_xy(optics, "visible") for board in held])
    for corner_xy in POINTS_XY:
        assert np.linalg.norm(reached_xy - corner_xy, axis=1).min() < 0.15 * 160


@pytest.mark.parametrize("band", ["visible", "thermal"])
def test_a_cropped_board_is_partly_out_of_view(band):
    optics = Optics(SimSettings())
    for index in range(9):
        points = HeldBoard(BOARD, cropped_pose(BOARD, optics, index)).points_xy(optics, band)
        inside = ((points >= 0) & (points <= optics.size_px(band))).all(axis=1)
        assert 0.3 < inside.mean() <= 2 / 3
