import errno
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from heatlight.calibration.alignment import align_shot
from heatlight.calibration.files import load_calibration
from heatlight.calibration.summary import summarise
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.rendering import render_board_pair, render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.writing import write_png
from heatlight.model.board import Board
from heatlight.model.progress import no_progress
from heatlight.model.shot import Take
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.calibrating.calibrate import calibrate_folders, solve_again
from tests.calibration.boards import SMALL_RIG, worst_error_px, write_pairs

pytestmark = pytest.mark.slow
RIG = SMALL_RIG.model_copy(update={"layout": "side-by-side"})


def folders(path):
    return "--visible", path / "visible", "--thermal", path / "thermal"


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("boards"), RIG, range(9))


@pytest.fixture(scope="module")
def saved(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("saved") / "rig.json"
    return calibrate_folders(pairs / "visible", pairs / "thermal", Board(6, 4), out=out).path


@pytest.fixture
def three(pairs, tmp_path):
    return shutil.copytree(pairs, tmp_path / "three", ignore=shutil.ignore_patterns("0[3-9].png"))


def test_an_untidy_folder_calibrates_and_each_pair_left_out_has_its_reason(cli, pairs, tmp_path):
    folder = shutil.copytree(pairs, tmp_path / "boards")
    photograph, heat = (read_pixels(folder / band / "00.png") for band in ("visible", "thermal"))
    for name, thermal in {"cold&b": heat * 0, "cropped": heat[:-2], "cut": heat}.items():
        write_png(folder / "visible" / f"{name}.png", photograph)
        write_png(folder / "thermal" / f"{name}.png", thermal)
    (folder / "thermal" / "cut.png").write_bytes(b"\x89PNG")
    write_png(folder / "visible" / "alone.png", photograph)
    out = tmp_path / "new" / "rig.json"
    size = ("--board", "6x4", "--square-mm", 60, "--distance", 4)
    outcome = cli("calibrate", *folders(folder), *size, "--out", out, "--json")

    result = json.loads(outcome.stdout)
    reasons = {pair["name"]: pair["reason"] for pair in result["pairs_rejected"]}
    assert (outcome.status, result["pairs_used"], result["verdict"]) == (0, 9, "good")
    assert result["held_out_px"]["stereo"] < 0.2 < result["held_out_px"]["homography"]
    assert reasons.keys() == {"cold&b", "cropped", "cut", "alone.png"}
    assert reasons["cold&b"] == "No board was found in the thermal picture."
    assert "160x126" in reasons["cropped"]
    assert worst_error_px(load_calibration(out), Optics(RIG)) < 0.2
    page = out.with_suffix(".report.html").read_text()
    assert "Grade: good" in page
    assert "cold&amp;b" in page
    assert read_pixels(out.with_suffix(".report.png")).std() > 20


def test_a_file_is_solved_again_with_a_scale_and_another_distance(cli, saved, tmp_path):
    path = shutil.copy(saved, tmp_path / "rig.json")
    assert cli("calibrate", "--from", path, "--distance", 2).status == 2
    outcome = cli("calibrate", "--from", path, "--square-mm", 60, "--distance", "inf")
    assert "Working distance: infinity. The cameras are 0.06" in outcome.stdout.replace(
        "0.059", "0.06"
    )
    assert worst_error_px(load_calibration(path), Optics(RIG), np.inf) < 0.3
    assert (tmp_path / "rig.earlier-1.json").read_bytes() == saved.read_bytes()


def test_a_report_that_is_made_again_keeps_its_overlay_while_the_pictures_are_whole(
    saved, tmp_path
):
    def sheet_shape(path):
        return read_pixels(path.with_suffix(".report.png")).shape

    again = solve_again(saved, tmp_path / "again.json", 60, None, no_progress).path
    assert sheet_shape(again) == sheet_shape(saved)
    pictures = again.with_suffix(".report.npz")
    pictures.write_bytes(pictures.read_bytes()[:1000])
    assert (
        sheet_shape(solve_again(again, again, None, None, no_progress).path)[0]
        < sheet_shape(saved)[0]
    )


def test_a_check_passes_until_a_camera_moves_and_refuses_other_sizes(cli, saved, tmp_path):
    folder = write_pairs(tmp_path / "new", RIG, [20])
    check = ("calibrate", "--check", saved, *folders(folder))
    assert json.loads(cli(*check, "--json").stdout)["error_thermal_px"] < 0.1
    heat = read_pixels(folder / "thermal" / "20.png")
    write_png(folder / "thermal" / "20.png", np.roll(heat, 4, axis=1))
    knocked = cli(*check)
    assert (knocked.status, "probably moved" in knocked.stdout) == (1, True)
    write_png(folder / "thermal" / "20.png", np.pad(heat, 2, "edge"))
    assert json.loads(cli(*check, "--json").stdout)["code"] == "frame_size"


def test_a_poor_result_is_printed_and_leaves_the_earlier_file(cli, saved, three, tmp_path):
    path = shutil.copy(saved, tmp_path / "rig.json")
    outcome = cli("calibrate", *folders(three), "--board", "6x4", "--out", path, "--json")
    result = json.loads(outcome.stdout)
    assert (outcome.status, result["verdict"], result["in_force"]) == (1, "poor", False)
    assert path.read_bytes() == saved.read_bytes()


def test_a_report_that_cannot_be_written_costs_neither_calibration(
    cli, saved, tmp_path, monkeypatch
):
    path = shutil.copy(saved, tmp_path / "rig.json")
    (tmp_path / "rig.report.html").mkdir()
    again = ("calibrate", "--from", path, "--square-mm", 60)
    assert "stands where the report goes" in cli(*again).stderr
    (tmp_path / "rig.report.html").rmdir()

    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("heatlight.calibration.report.write_png", full)
    outcome = cli(*again)
    assert (outcome.status, "is unchanged" in outcome.stderr) == (1, True)
    assert path.read_bytes() == saved.read_bytes()
    assert load_calibration(tmp_path / "rig.unsaved-1.json").board.square_mm == 60


def test_counting_squares_is_pointed_out_and_nothing_is_written(cli, three, tmp_path):
    outcome = cli(
        "calibrate", *folders(three), "--board", "7x5", "--out", tmp_path / "a" / "b.json"
    )
    assert (outcome.status, "counted squares" in outcome.stderr) == (1, True)
    assert not (tmp_path / "a").exists()


def test_the_wrong_pattern_is_pointed_out(cli, tmp_path):
    dots = write_pairs(tmp_path / "dots", RIG, [0], Board(4, 7, "staggered"))
    outcome = cli("calibrate", *folders(dots), "--board", "4x7", "--out", tmp_path / "rig.json")
    assert (outcome.status, "--board 4x7 --pattern staggered" in outcome.stderr) == (1, True)


def test_swapped_grey_pictures_are_questioned_by_their_sizes(saved):
    calibration = load_calibration(saved)
    swapped = calibration.model_copy(update={"thermal_size_px": (1440, 1080)})
    assert ["swapped" in " ".join(summarise(each)) for each in (calibration, swapped)] == [
        False,
        True,
    ]


def test_swapped_folders_are_pointed_out(cli, three, tmp_path):
    swapped = ("--visible", three / "thermal", "--thermal", three / "visible")
    outcome = cli("calibrate", *swapped, "--board", "6x4", "--out", tmp_path / "rig.json")
    assert (outcome.status, "swapped" in outcome.stderr) == (1, True)


def test_an_uncalibrated_shot_is_aligned_by_a_later_calibration(saved, tmp_path):
    scene = render_scene(0, RIG)
    with SessionWriter(tmp_path / "day") as writer:
        shot_id = writer.save(replace(scene.shot, calibration=None, distance_m=RIG.distance_m))
        shot = writer.session.read_shot(shot_id)
    at_the_boards = align_shot(shot, calibration=load_calibration(saved))[1]
    assert "--from FILE --square-mm" in at_the_boards.notes[0]
    scaled = solve_again(saved, tmp_path / "rig.json", 60, None, no_progress).calibration
    report = align_shot(shot, calibration=scaled)[1]
    assert (report.source, report.motion, report.notes) == ("boards", None, ())


def test_a_session_of_a_staggered_grid_calibrates_without_its_rejected_shots(cli, tmp_path):
    scene = render_scene(0, RIG).shot
    camera = replace(scene.visible_camera, bayer_pattern=None, white_level_dn=65535)
    with SessionWriter(tmp_path / "day") as writer:
        for pose in range(4):
            pair = render_board_pair(Board(3, 7, "staggered"), pose, RIG)
            takes = {"visible": (Take(pair.visible),), "thermal": Take(pair.thermal)}
            last = writer.save(replace(scene, visible_camera=camera, **takes))
        writer.session.annotate(last, rejected=True)
    board = ("--board", "3x7", "--pattern", "circles")
    cli("calibrate", "--session", tmp_path / "day", *board, "--out", tmp_path / "rig.json")
    calibration = load_calibration(tmp_path / "rig.json")
    assert (calibration.board.pattern, len(calibration.views)) == ("staggered", 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--board 9x6", "Give one of"),
        ("--rig sim", "--board 9x6"),
        ("--rig sim --session day --board 9x6", "Give one of"),
        ("--visible a --board 9x6", "go together"),
        ("--rig sim --board 9x6 --distance 3", "--square-mm"),
        ("--rig sim --board 9x6 --square-mm 0.025", "If that is metres, give 25"),
        ("--rig sim --board 9x6 --out .", "is a folder"),
        ("--rig sim --check a.json --out b.json", "does not go with"),
    ],
)
def test_wrong_usage_is_explained(cli, arguments, cause):
    outcome = cli("calibrate", *arguments.split())
    assert (outcome.status, cause in outcome.stderr) == (2, True)


@pytest.mark.acceptance
@pytest.mark.parametrize("layout", ["coaxial", "mirrored", "side-by-side"])
def test_the_simulated_rig_is_mapped_to_a_fifth_of_a_thermal_pixel(tmp_path, layout):
    settings, board = SimSettings(layout=layout), Board(9, 6, square_mm=25)
    folder = write_pairs(tmp_path, settings, range(12), board)
    outcome = calibrate_folders(
        folder / "visible", folder / "thermal", board, out=tmp_path / "rig.json", distance_m=4
    )
    assert worst_error_px(outcome.calibration, Optics(settings)) < 0.2
