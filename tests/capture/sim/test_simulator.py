"""The live cameras, on a clock that moves only when something sleeps."""

import time
from itertools import pairwise

import numpy as np
import pytest

from heatlight.capture.camera import MAX_FRAME_AGE_S
from heatlight.capture.sim.settings import SMALL
from heatlight.capture.sim.simulator import Simulator
from heatlight.errors import CameraLostError, CameraNotFoundError, CameraTimeoutError
from heatlight.model.board import Board
from heatlight.model.frame import host_now_ns


@pytest.fixture(autouse=True)
def _still_clock(monkeypatch):
    now_ns = 10**12

    def sleep(seconds):
        nonlocal now_ns
        now_ns += round(seconds * 1e9)

    monkeypatch.setattr(time, "perf_counter_ns", lambda: now_ns)
    monkeypatch.setattr(time, "sleep", sleep)


def start(**changes):
    simulator = Simulator(SMALL.model_copy(update=changes))
    return simulator, simulator.open_camera("visible"), simulator.open_camera("thermal")


def grab(camera, count=1):
    frames = [camera.grab(timeout_s=2) for _ in range(count)]
    return frames if count > 1 else frames[0]


def fresh(camera):
    time.sleep(0.3)
    return grab(camera).pixels_dn.astype(float)


@pytest.mark.parametrize(
    ("band", "rate_hz", "drift_ppm"), [("visible", 30, 40), ("thermal", 29.87, -65)]
)
def test_a_clock_that_drifts_and_wraps_is_mapped_to_the_true_times(band, rate_hz, drift_ppm):
    simulator = Simulator(SMALL)
    frames = grab(simulator.open_camera(band), 600)
    true_ns = np.array([simulator.true_time_ns(band, frame.frame_id) for frame in frames])
    device_ns = np.array([frame.device_time_ns for frame in frames])
    assert [frame.frame_id for frame in frames] == list(range(600))
    np.testing.assert_allclose(np.diff(true_ns), 1e9 / rate_hz, atol=2)
    assert device_ns[0] < 2**32 * 1000 < device_ns[-1]
    assert (np.ptp(device_ns) / np.ptp(true_ns) - 1) * 1e6 == pytest.approx(drift_ppm, abs=0.2)
    assert np.abs([frame.host_time_ns for frame in frames] - true_ns).max() < 300_000


def test_a_slow_reader_gets_recent_frames_and_sees_the_gap():
    _, *cameras = start()
    for camera in cameras:
        first = grab(camera)
        time.sleep(5)
        late = grab(camera)
        assert host_now_ns() - late.host_time_ns < MAX_FRAME_AGE_S * 1e9
        assert late.frame_id - first.frame_id > 140


def test_frames_that_still_have_the_old_exposure_are_never_delivered():
    _, visible, _ = start(exposure_lag_frames=3)
    before = grab(visible)
    visible.set_exposure(before.exposure_s / 3)
    after = grab(visible)
    assert after.host_time_ns - before.host_time_ns > 3 / 30 * 1e9
    assert (after.pixels_dn.mean() - 64) / (before.pixels_dn.mean() - 64) == pytest.approx(
        1 / 3, rel=0.01
    )
    assert visible.set_exposure(100) == visible.info.exposure_range_s[1]
    assert np.diff([frame.host_time_ns for frame in grab(visible, 2)]) == pytest.approx(
        5e8, rel=0.01
    )


def test_a_software_trigger_gives_one_frame():
    _, visible, _ = start()
    visible.set_trigger("software")
    time.sleep(0.0123)
    fired_ns = host_now_ns()
    visible.fire_trigger()
    frame = grab(visible)
    assert 0 < frame.host_time_ns - frame.exposure_s / 2 * 1e9 - fired_ns < 1e6
    with pytest.raises(CameraTimeoutError):
        grab(visible)


@pytest.mark.parametrize("exposure_s", [0.002, 0.05])
def test_a_hardware_trigger_starts_each_exposure_at_a_thermal_frame(exposure_s):
    simulator, visible, _ = start()
    time.sleep(3)
    visible.set_trigger("hardware")
    visible.set_exposure(exposure_s)
    thermal = simulator.open_camera("thermal")
    for _ in range(5):
        start_ns = grab(visible).host_time_ns - exposure_s / 2 * 1e9
        periods = (start_ns - grab(thermal).host_time_ns) * 29.87e-9
        assert periods == pytest.approx(round(periods), abs=0.02)


@pytest.mark.parametrize("during", ["flagged", "repeats", "gap"])
def test_a_shutter_that_runs_unasked_freezes_the_picture(during):
    _, _, thermal = start(shutter_s=0.5, forced_shutter_every_s=1.0, during_shutter=during)
    frames = grab(thermal, 55)
    repeats = [np.array_equal(a.pixels_dn, b.pixels_dn) for a, b in pairwise(frames)]
    lost = frames[-1].frame_id - frames[0].frame_id - 54
    assert (sum(repeats), lost) == ((0, 15) if during == "gap" else (15, 0))
    assert sum(frame.shutter == "running" for frame in frames) == (15 if during == "flagged" else 0)


def test_no_frame_after_a_commanded_shutter_is_from_before_its_end():
    _, _, thermal = start()
    thermal.run_shutter()
    ended_ns = host_now_ns()
    frame = grab(thermal)
    assert frame.host_time_ns >= ended_ns - 300_000
    assert frame.shutter == "complete"


def test_heat_follows_the_lamp_with_the_time_constant_and_light_follows_at_once():
    simulator, visible, thermal = start(light="lamp")
    assert fresh(visible).mean() == pytest.approx(64, abs=0.1)
    cold_dn = fresh(thermal)
    switched_ns = simulator.switch_lamp(True)
    assert fresh(visible).mean() > 300
    time.sleep(1.2)
    warming = grab(thermal)
    time.sleep(60)
    reached = np.median((warming.pixels_dn - cold_dn) / (fresh(thermal) - cold_dn + 0.1))
    elapsed_s = (warming.host_time_ns - switched_ns) / 1e9
    assert reached == pytest.approx(1 - np.exp(-elapsed_s / SMALL.time_constant_s), abs=0.02)
    simulator.switch_lamp(False, settled=True)
    assert fresh(thermal).mean() == pytest.approx(cold_dn.mean(), abs=5)


def test_a_frame_fetched_late_shows_its_own_time():
    simulator, visible, _ = start()
    time.sleep(0.05)
    simulator.cover_lens()
    assert [frame.pixels_dn.mean() < 65 for frame in grab(visible, 4)] == [False, False, True, True]


@pytest.mark.parametrize(
    "change",
    [
        Simulator.next_scene,
        lambda simulator: simulator.knock(2, 0),
        lambda simulator: simulator.move(20),
        lambda simulator: simulator.wave_board(Board(7, 5)),
        lambda simulator: simulator.change_light(0.3, settled=True),
    ],
)
def test_a_change_shows_in_the_frames_and_in_the_truth(change):
    simulator, _, thermal = start()
    before_dn = fresh(thermal)
    change(simulator)
    time.sleep(0.3)
    grab(thermal)
    after_dn = grab(thermal).pixels_dn
    assert np.std(after_dn - before_dn) > 50
    assert np.std(after_dn - 100 * simulator.truth().temperature_k) < 8


def test_the_helper_holds_each_pose_still():
    simulator, _, _ = start()
    simulator.wave_board(Board(7, 5), hold_s=1)
    pictures = []
    for _ in range(3):
        time.sleep(0.4)
        pictures.append(simulator.truth().radiance)
    assert [np.array_equal(*two) for two in pairwise(pictures)] == [True, False]


def test_an_unplugged_camera_is_lost_until_it_is_opened_again():
    simulator, visible, thermal = start()
    simulator.unplug("thermal")
    with pytest.raises(CameraNotFoundError):
        simulator.open_camera("thermal")
    simulator.plug("thermal")
    with pytest.raises(CameraLostError, match="thermal"):
        grab(thermal)
    assert grab(simulator.open_camera("thermal")).pixels_dn.shape == (64, 80)
    assert grab(visible).pixels_dn.shape == (120, 160)
