"""Calibrating from the page, and which calibration the next shot carries."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from heatlight.calibration.files import save_calibration
from heatlight.calibration.fit import solve
from heatlight.errors import CalibrationError
from heatlight.model.calibration import Calibration, Quality
from heatlight.viewer import calibrator as live_calibrator
from heatlight.workflows.calibrating import calibrate
from heatlight.workflows.calibrating.live import LiveCalibration
from tests.viewer.serving import BOARD_SIZES, serving, small_rig, until

FITTING = Calibration.same_view(visible_size_px=(160, 120), thermal_size_px=(80, 64))
STALE = Calibration.same_view(visible_size_px=(320, 240), thermal_size_px=(80, 64))


def act(api, action):
    return api.post(f"calibration/{action}", json={"id": api.calibrator()["id"]})


def calibrate_to(calibration, api, monkeypatch):
    outcome = SimpleNamespace(calibration=calibration, in_force=True, path=Path("made.json"))
    monkeypatch.setattr(LiveCalibration, "finish", lambda *_: outcome)
    api.send_form("calibration/start", board="9x6")
    monkeypatch.setattr(live_calibrator, "LEAST_PAIRS", 0)
    act(api, "finish")
    until(lambda: api.calibrator()["stage"] == "done")
    return api.calibrator()


def test_calibration_refuses_a_wrong_board_and_too_few_poses(served):
    api = served.api
    assert "not a board size" in api.post("calibration/start", json={"board": "big"}).text
    assert (
        "not believable"
        in api.post("calibration/start", json={"board": "9x6", "square": "0.025"}).text
    )
    assert "Inner corners is empty" in api.post("calibration/start", json={"board": " "}).text
    assert "in Live" in api.post("calibration/start", json={"board": "9x6", "distance": "?"}).text
    api.send_form("calibration/start", board="9 by 6", square="")
    assert api.calibrator()["board"] == "9x6 chessboard"
    assert "under way" in api.post("calibration/start", json={"board": "9x6"}).text
    assert "at least 3 are needed" in act(api, "finish").text
    assert "is over" in api.post("calibration/cancel", json={"id": "an earlier one"}).text
    assert api.calibrator()["stage"] == "collecting"
    act(api, "cancel")
    assert api.calibrator()["stage"] == "idle"


def test_a_poor_calibration_does_not_replace_a_better_one(served, monkeypatch):
    exact = served.day.rig.calibration
    quality = Quality(verdict="poor", held_out_px={}, held_out_thermal_px=4, coverage=0.1)
    poor = exact.model_copy(update={"quality": quality, "origin": "boards"})
    assert "earlier one stays" in calibrate_to(poor, served.api, monkeypatch)["message"]
    assert served.day.rig.calibration is exact


def test_a_calibration_of_another_size_is_reported_until_it_is_replaced(tmp_path, monkeypatch):
    path = tmp_path / "calibration.json"
    save_calibration(STALE, path)
    rig = small_rig().model_copy(update={"calibration": path})
    with serving(tmp_path / "day", rig) as (page, api):
        assert "made for 320x240" in api.read("status")["problems"][0]
        assert api.shoot()["saved_id"] == "shot-00001"
        assert "next shot uses it" in calibrate_to(FITTING, api, monkeypatch)["message"]
        assert api.read("status")["problems"] == []
        assert page.state.instrument.day.rig.calibration == FITTING
    with pytest.raises(CalibrationError), serving(tmp_path / "day", rig, calibration=path):
        pass


@pytest.mark.parametrize("is_named", [True, False])
def test_the_saved_calibration_is_in_use_after_a_restart(tmp_path, is_named):
    path = tmp_path / ("rig.json" if is_named else "day/calibration.json")
    rig = small_rig().model_copy(update={"calibration": path if is_named else None})
    with serving(tmp_path / "day", rig):
        save_calibration(FITTING, path)
    with serving(tmp_path / "day", rig) as (page, _):
        assert page.state.instrument.day.rig.calibration == FITTING


def test_a_board_of_unknown_size_takes_no_distance_but_infinity(served, monkeypatch):
    given = []

    def made(board, distance_m, **_):
        given.append(distance_m)
        return LiveCalibration(board)

    monkeypatch.setattr(live_calibrator, "LiveCalibration", made)
    for number, (distance, square) in enumerate((("3", "40"), ("3", ""), ("inf", ""))):
        served.api.send_form("calibration/start", board="9x6", square=square, distance=distance)
        until(lambda number=number: given[number:])
        act(served.api, "cancel")
    assert given == [3, None, float("inf")]


@pytest.mark.slow
@pytest.mark.parametrize("is_in_time", [True, False])
def test_a_fit_is_cancelled_until_it_is_being_saved(tmp_path, hold, is_in_time):
    gate = hold(solve, "try_models") if is_in_time else hold(calibrate, "write_report")
    with serving(tmp_path, small_rig(**BOARD_SIZES)) as (page, api):
        before = page.state.instrument.day.rig.calibration
        api.send_form("calibration/start", board="9x6")
        until(lambda: api.get("calibration/look") and api.calibrator()["can_finish"])
        act(api, "finish")
        until(gate.reached.is_set)
        assert ("too late" not in act(api, "cancel").text) is is_in_time
        assert api.calibrator()["stage"] == ("idle" if is_in_time else "saving")
        gate.release.set()
        page.state.instrument.calibrator._thread.join()
        assert api.calibrator()["stage"] == ("idle" if is_in_time else "done")
        assert not is_in_time or page.state.instrument.day.rig.calibration is before
    assert any(tmp_path.glob("calibration*.json")) is not is_in_time


def test_capture_uses_the_calibration_that_the_page_saved_in_the_session(tmp_path, cli):
    made = Calibration.same_view(visible_size_px=(640, 480), thermal_size_px=(320, 256))
    with serving(tmp_path / "day", "sim") as (page, _):
        save_calibration(made, page.state.instrument.day.calibration_out)
    assert cli("capture", tmp_path / "day", "--rig", "sim", "--shots", 1).status == 0
    assert page.state.session.read_summary("shot-00001").calibration == made
