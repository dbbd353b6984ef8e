import tracemalloc

import cv2
import numpy as np
import pytest
from scipy import ndimage

from heatlight.calibration.detect.finder import find_board, movement, never
from heatlight.calibration.survey import board_in_view, look_at, mistake
from heatlight.capture.sim.rendering import render_board_pair, render_scene
from heatlight.imaging.reading import read_pixels
from heatlight.model.board import Board
from heatlight.model.lens import Lens
from tests.calibration.boards import BOARD, SMALL_RIG, miss_px


@pytest.fixture(scope="module")
def pair():
    return render_board_pair(BOARD, 0, SMALL_RIG)


def as_bytes(image):
    return cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def under_a_lamp(heat):
    y, x = np.indices(heat.shape)
    return heat + 12 * np.ptp(heat) * np.exp(-((x - 70) ** 2 + (y - 60) ** 2) / (2 * 60**2))


def from_a_bad_sensor(heat):
    random, spread = np.random.default_rng(0), np.ptp(heat)
    heat = heat + random.normal(0, 0.03 * spread, heat.shape)
    heat += random.normal(0, 0.03 * spread, heat.shape[1])
    heat[::17, ::19], heat[5::31, 7::23] = 65535, np.nan
    return heat


def in_two_colours_of_one_brightness(heat):
    level = as_bytes(heat)
    return np.dstack([level, 255 - level, np.full_like(level, 90)])


@pytest.mark.parametrize(
    "degrade",
    [
        pytest.param(lambda heat: -heat, id="inverted"),
        pytest.param(lambda heat: 293 + heat * 1e-5, id="faint kelvin"),
        pytest.param(lambda heat: cv2.GaussianBlur(heat, (0, 0), 2), id="defocused"),
        pytest.param(lambda heat: cv2.applyColorMap(as_bytes(heat), cv2.COLORMAP_JET), id="jet"),
        under_a_lamp,
        from_a_bad_sensor,
        in_two_colours_of_one_brightness,
    ],
)
def test_a_degraded_board_is_found(pair, degrade):
    [found] = find_board(degrade(pair.thermal.astype(float)), BOARD).grids
    assert miss_px(found, pair.thermal_xy, BOARD) < 0.5


@pytest.mark.parametrize(
    "board",
    [
        Board(9, 6),
        Board(5, 5),
        Board(7, 5, "circles"),
        Board(5, 5, "circles"),
        Board(4, 11, "staggered"),
    ],
    ids=str,
)
def test_every_pattern_is_found_to_a_fraction_of_a_pixel(board):
    pair = render_board_pair(board, 3, SMALL_RIG)
    assert miss_px(find_board(pair.visible, board).grids[0], pair.visible_xy, board) < 0.1
    assert miss_px(find_board(pair.thermal, board).grids[0], pair.thermal_xy, board) < 0.15


@pytest.mark.parametrize("given", [Board(4, 7, "circles"), Board(7, 4, "staggered")], ids=str)
def test_a_staggered_grid_is_found_however_its_layout_was_given(given):
    board = Board(4, 7, "staggered")
    pair = render_board_pair(board, 3, SMALL_RIG)
    found = find_board(pair.thermal, given)
    assert found.board == board
    assert miss_px(found.grids[0], pair.thermal_xy, board) < 0.15


def drawn(pattern, board, lens, distance):
    """A pattern given as a function of the board's (x, y), facing a 320x240 camera."""
    shift = np.array([0.2, 0.1, distance]) - board.points().mean(axis=0)
    pixels = np.dstack(np.meshgrid(np.arange(640), np.arange(480))) / 2 - 0.25
    x, y, _ = np.moveaxis(lens.unproject(pixels) * distance - shift, -1, 0)
    picture = cv2.resize(pattern(x, y).astype(float), (320, 240), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(picture, (0, 0), 0.7), lens.project(board.points() + shift)


def test_a_wide_lenses_bent_corners_are_not_straightened():
    def squares(x, y):
        return (np.floor(x) + np.floor(y)) % 2 * (abs(x - 4) < 5) * (abs(y - 2.5) < 3.5)

    board = Board(9, 6)
    picture, truth = drawn(squares, board, Lens.centred((320, 240), 170, k1=-0.35, k2=0.09), 6)
    assert miss_px(find_board(picture, board).grids[0], truth, board) < 0.5


@pytest.mark.parametrize("radius", [0.08, 0.45])
def test_tiny_dots_are_found_and_the_gaps_between_large_ones_are_not_taken_for_dots(radius):
    def dots(x, y):
        return np.hypot(x - np.clip(np.rint(x), 0, 6), y - np.clip(np.rint(y), 0, 4)) < radius

    board = Board(7, 5, "circles")
    picture, truth = drawn(dots, board, Lens.centred((320, 240), 300), 13)
    assert miss_px(find_board(picture, board).grids[0], truth, board) < 0.5


@pytest.mark.parametrize(("turn", "sign"), [((0.1, 0.7, 0), -1), ((-0.6, -0.2, 0.2), 1)])
def test_close_circles_through_a_wide_lens_are_found_at_their_true_centres(turn, sign):
    board, lens = Board(4, 3, "circles"), Lens.centred((320, 240), 200, k1=-0.3, k2=0.08)
    rotation = cv2.Rodrigues(np.array(turn, float))[0]
    shift = [0, 0, 2.9] - rotation @ board.points().mean(axis=0)
    pixels = np.dstack(np.meshgrid(np.arange(640), np.arange(480))) / 2 - 0.25
    on_board = lens.unproject(pixels) @ np.linalg.inv(np.column_stack([rotation[:, :2], shift])).T
    xy = on_board[..., :2] / on_board[..., 2:]
    dots = np.linalg.norm(xy - np.clip(np.rint(xy), 0, [3, 2]), axis=2) < 0.35
    picture = cv2.resize(sign * dots.astype(float), (320, 240), interpolation=cv2.INTER_AREA)
    truth = lens.project(board.points() @ rotation.T + shift)
    found = find_board(cv2.GaussianBlur(picture, (0, 0), 0.7), board).grids[0]
    centroids = ndimage.center_of_mass(dots, ndimage.label(dots)[0], range(1, 13))
    biased_px = np.linalg.norm(np.array(centroids)[:, None, ::-1] / 2 - 0.25 - truth, axis=2).min(0)
    misses_px = np.linalg.norm(found[:, None] - truth, axis=2).min(axis=0)
    assert np.median(misses_px) < 0.1 < 0.5 < np.median(biased_px)
    assert misses_px.max() < biased_px.max() / 2


@pytest.mark.parametrize(
    ("name", "centre_xy"), [("circles_close.png", (556, 233)), ("circles_dim.jpg", (1141, 678))]
)
def test_real_close_circles_are_found(reference_data, name, centre_xy):
    picture = read_pixels(reference_data / "field-files" / name)
    found = find_board(picture, Board(4, 3, "circles")).grids[0]
    # Perspective puts a circle's own centre a few pixels from its ellipse's.
    assert np.linalg.norm(found - centre_xy, axis=1).min() < 8


def dots_in_clutter(board, seed, *, tilt_deg, distance, radius, border):
    """A circle grid on a dark card, at a random turn, before bright and dark blocks."""
    random, lens = np.random.default_rng(seed), Lens.centred((320, 240), 300)
    axis, roll = random.uniform(0, 7), random.uniform(-0.7, 0.7)
    turn = cv2.Rodrigues(np.radians(tilt_deg) * np.array([np.cos(axis), np.sin(axis), 0]))[0]
    turn = turn @ cv2.Rodrigues(np.array([0, 0, roll]))[0]
    shift = [0, 0, distance] - turn @ board.points().mean(axis=0)
    card = np.full(
        np.rint((board.points()[:, 1::-1].max(axis=0) + 2 * border) * 40).astype(int), 0.3
    )
    for centre in np.rint((board.points()[:, :2] + border) * 40).astype(int).tolist():
        cv2.circle(card, centre, round(radius * 40), 0.9, -1)
    from_card = np.array([[1 / 40, 0, -border], [0, 1 / 40, -border], [0, 0, 1]])
    to_picture = lens.matrix() @ np.column_stack([turn[:, :2], shift]) @ from_card
    picture = np.kron(2 * random.random((12, 16)), np.ones((20, 20)))
    cv2.warpPerspective(card, to_picture, (320, 240), picture, borderMode=cv2.BORDER_TRANSPARENT)
    picture = cv2.GaussianBlur(picture, (0, 0), 0.8) + random.normal(0, 0.02, picture.shape)
    return picture, lens.project(board.points() @ turn.T + shift)


@pytest.mark.parametrize("seed", [3, 58])
def test_the_far_side_of_a_steep_circle_grid_is_not_misplaced(seed):
    board = Board(7, 5, "circles")
    picture, truth = dots_in_clutter(board, seed, tilt_deg=55, distance=12, radius=0.3, border=1.5)
    assert miss_px(find_board(picture, board).grids[0], truth, board) < 0.5


def test_the_gaps_of_a_staggered_grid_with_a_narrow_border_are_not_taken_for_its_dots():
    board = Board(4, 11, "staggered")
    picture, truth = dots_in_clutter(board, 24, tilt_deg=25, distance=20, radius=0.45, border=0.9)
    found = find_board(picture, board, finest_side_px=340).grids
    assert not [grid for grid in found if miss_px(grid, truth, board) > 0.5]


@pytest.mark.parametrize("gap_px", [0, 5, 10, 20])
def test_a_board_is_told_from_its_reflection(gap_px):
    squares = np.kron(np.indices((5, 7)).sum(axis=0) % 2, np.ones((10, 10)))
    scene = np.pad(np.vstack([squares, np.zeros((gap_px, 70)), 0.5 * squares[::-1]]), 20)
    found = find_board(cv2.GaussianBlur(scene, (0, 0), 1), BOARD).grids[0]
    assert miss_px(found, Board(6, 4).points()[:, :2] * 10 + 29.5, BOARD) < 0.2


def test_a_board_that_runs_off_the_picture_is_not_found(pair):
    last_column = int(np.sort(pair.thermal_xy[:, 0])[-3])
    assert not find_board(pair.thermal[:, :last_column], BOARD).grids


def test_no_board_is_found_where_there_is_none():
    noise = np.random.default_rng(0).random((120, 160))
    for image in (render_scene(0, SMALL_RIG).thermal, noise, noise * 0, noise * np.nan, noise[:2]):
        assert not find_board(image, BOARD, finest_side_px=340).grids


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        (Board(7, 5), "counted squares"),
        (Board(5, 7), "--board 4x6"),
        (Board(5, 4), "--board 6x4"),
    ],
)
def test_a_miscounted_board_is_not_found_and_the_right_count_is_given(pair, given, hint):
    detection = find_board(pair.thermal, given)
    assert not detection.grids
    other = detection.board
    assert hint in mistake(other, given)


@pytest.mark.parametrize(
    "given", [Board(50, 50), Board(20, 20), Board(4, 3), Board(9, 6, "circles")]
)
def test_the_board_in_view_is_named_whatever_was_typed(pair, given):
    seen = look_at(("pair", lambda: (pair.visible, pair.thermal)), given, 960, never)
    found = board_in_view([seen], given, [pair.visible])
    assert (found.columns, found.rows, found.pattern) == (6, 4, "chessboard")


@pytest.mark.parametrize("pattern", ["chessboard", "circles"])
def test_no_size_is_invented_for_a_board_that_is_cropped_absent_or_of_another_pattern(pattern):
    board, other = (
        Board(6, 4, pattern),
        Board(6, 4, "circles" if pattern == "chessboard" else "chessboard"),
    )
    shown = render_board_pair(board, 0, SMALL_RIG)
    left, top = np.percentile(shown.visible_xy, 25, axis=0).astype(int)
    right = int(shown.visible_xy[:, 0].max())
    crops = [shown.visible[:, left:], shown.visible[top:], shown.visible[:, : right - 2]]
    others = [render_scene(0, SMALL_RIG).visible, render_board_pair(other, 0, SMALL_RIG).visible]
    for picture in (*crops, *others):
        detection = find_board(picture, board, finest_side_px=480)
        assert (detection.grids, detection.board) == ((), None)


def test_staggered_dots_are_not_named_as_a_chessboard():
    shown = render_board_pair(Board(4, 7, "staggered"), 0, SMALL_RIG)
    assert [find_board(each, Board(9, 6)).board for each in (shown.visible, shown.thermal)] == [
        None
    ] * 2


def test_a_cancelled_search_stops_at_once_and_finds_nothing(pair):
    asked = []
    detection = find_board(
        pair.visible, BOARD, is_cancelled=lambda: asked.append(1) or len(asked) > 2
    )
    assert (detection.grids, detection.board) == ((), None)
    assert len(asked) <= 4


@pytest.mark.acceptance
def test_the_largest_board_is_found_without_comparing_every_point_with_every_other():
    board = Board(50, 50)
    squares = np.kron(np.indices((51, 51)).sum(axis=0) % 2, np.ones((8, 8)))
    picture = cv2.GaussianBlur(np.pad(squares, 20, constant_values=0.5), (0, 0), 1)
    tracemalloc.start()
    found = find_board(picture, board).grids[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert miss_px(found, board.points()[:, :2] * 8 + 27.5, board) < 0.2
    assert peak < 2500**2 * 8 * 4


def test_movement_is_measured_in_squares(pair):
    step_px = np.linalg.norm(pair.thermal_xy[1] - pair.thermal_xy[0])
    assert movement(pair.thermal, BOARD, pair.thermal_xy) < 0.02
    assert movement(
        pair.thermal, BOARD, np.add(pair.thermal_xy, [0.1 * step_px, 0])
    ) == pytest.approx(0.1, abs=0.03)
    assert movement(pair.thermal * 0, BOARD, pair.thermal_xy) == np.inf
