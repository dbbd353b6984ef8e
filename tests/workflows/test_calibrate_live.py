from dataclasses import replace

import numpy as np
import pytest
import tomlkit

from heatlight.calibration.files import load_calibration
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.rendering import render_board_pair
from heatlight.capture.sim.settings import SimSettings
from heatlight.errors import CalibrationError
from heatlight.model.board import Board
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame
from heatlight.model.progress import no_progress
from heatlight.rigs.pairing import LivePair
from heatlight.rigs.rig import open_rig
from heatlight.rigs.rig_file import load_rig
from heatlight.workflows.calibrating.live import LiveCalibration, calibrate_rig, check_rig
from tests.calibration.boards import BOARD, SMALL_RIG, worst_error_px

pytestmark = pytest.mark.slow
CAMERA = CameraInfo(band="visible", backend="sim", size_px=(320, 240), white_level_dn=65535)


def frames(pair, time_s):
    visible, thermal = (Frame(image, round(time_s * 1e9)) for image in (pair.visible, pair.thermal))
    return LivePair(visible, thermal, 0.0, CAMERA, CAMERA)


def offered(live, shown):
    """Each picture, with the one before it to judge stillness by."""
    pairs = [frames(pair, 0.2 * index) for index, pair in enumerate(shown)]
    return [live.offer(pair, earlier=pairs[max(n - 1, 0)]) for n, pair in enumerate(pairs)]


def sim_rig(settings, **changes):
    return load_rig("sim").model_copy(update={"sim": settings, **changes})


def test_a_view_is_taken_only_when_the_board_is_still_and_the_pose_is_new():
    first, second = (render_board_pair(BOARD, pose, SMALL_RIG) for pose in (0, 1))
    slid = replace(second, thermal=np.roll(second.thermal, 1, axis=1))
    cold = replace(second, thermal=second.thermal * 0)
    live = LiveCalibration(BOARD)
    shown = [first, first, first, second, slid, cold, second, second]
    steps = offered(live, shown)
    assert [step.pairs_taken for step in steps] == [0, 1, 1, 1, 1, 1, 1, 2]
    assert "new place" in steps[2].message
    assert steps[4].message == "Hold the board still."
    assert "thermal camera cannot see" in steps[5].message
    assert steps[5].visible_xy.shape == (24, 2)


def test_counting_squares_is_pointed_out_while_the_board_is_still_held(tmp_path):
    live, pair = LiveCalibration(Board(7, 5)), render_board_pair(BOARD, 0, SMALL_RIG)
    steps = offered(live, [pair] * 3)
    assert steps[-1].other_board == Board(6, 4)
    assert "this board has 6x4" in steps[-1].message
    with pytest.raises(CalibrationError, match=r"counted squares.*--board 6x4") as raised:
        live.finish(tmp_path / "rig.json")
    assert raised.value.fields == {"other_board": Board(6, 4)}


def test_a_wrong_pattern_is_named_and_a_cancelled_offer_keeps_nothing():
    pair = render_board_pair(BOARD, 0, SMALL_RIG)
    live = LiveCalibration(Board(6, 4, "circles"))
    steps = offered(live, [pair] * 3)
    assert steps[-1].other_board == Board(6, 4, "chessboard")
    live, now, earlier = LiveCalibration(BOARD), frames(pair, 1), frames(pair, 0)
    assert not live.offer(now, earlier=earlier, is_cancelled=lambda: True).taken
    assert live.offer(now, earlier=earlier).taken


def test_a_rig_is_calibrated_to_the_path_that_it_names_and_passes_a_check(tmp_path):
    settings = SMALL_RIG.model_copy(update={"layout": "mirrored"})
    path = tmp_path / "rig.json"
    path.write_text("damaged")
    rig = sim_rig(settings, calibration=path)
    outcome = calibrate_rig(rig, BOARD, pairs=6)
    assert outcome.calibration.quality.thermal_orientation == "mirrored left to right"
    assert worst_error_px(load_calibration(path), Optics(settings)) < 0.5
    assert check_rig(path, rig, None, 1, no_progress, print).verdict == "good"


def test_a_rig_that_works_at_infinity_needs_no_square_size(tmp_path):
    rig = sim_rig(SMALL_RIG.model_copy(update={"layout": "side-by-side"}), distance_m=np.inf)
    outcome = calibrate_rig(rig, Board(6, 4), out=tmp_path / "rig.json", pairs=4)
    assert outcome.calibration.stereo.working_distance == "infinity"


def test_an_interrupted_run_keeps_its_pairs_under_another_name(tmp_path):
    def interrupt(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        calibrate_rig(sim_rig(SMALL_RIG), BOARD, out=tmp_path / "rig.json", progress=interrupt)
    assert len(load_calibration(tmp_path / "rig.unfinished-1.json").views) == 3
    assert not (tmp_path / "rig.json").exists()


@pytest.mark.acceptance
@pytest.mark.parametrize("layout", ["coaxial", "mirrored", "side-by-side"])
def test_live_calibration_maps_the_simulated_rig_to_a_fifth_of_a_thermal_pixel(tmp_path, layout):
    settings = SimSettings(layout=layout)
    outcome = calibrate_rig(
        sim_rig(settings), Board(9, 6, square_mm=25), out=tmp_path / "rig.json", distance_m=4
    )
    assert outcome.calibration.quality.verdict == "good"
    assert worst_error_px(outcome.calibration, Optics(settings)) < 0.2


def test_a_simulated_rig_uses_the_calibration_just_saved_for_it_and_no_other_rig_does(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tables = {"sim": SMALL_RIG.model_dump(mode="json", exclude_defaults=True)}
    for name in ("sim.toml", "other.toml"):
        (tmp_path / name).write_text(tomlkit.dumps(tables))
    outcome = calibrate_rig("sim", BOARD, pairs=4)
    assert load_calibration("calibration.json") == outcome.calibration
    with open_rig("sim") as rig, open_rig("other") as other:
        assert rig.take_shot().calibration == outcome.calibration
        assert other.calibration.origin == "exact"
    (tmp_path / "sim.toml").unlink()
    assert load_rig("sim").kept_calibration.exists()  # the preset looks there too
