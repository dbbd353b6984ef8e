"""What `capture/camera.py` promises, checked on every backend in real time."""

import signal
import threading
import time
from contextlib import closing, suppress
from itertools import pairwise
from typing import get_args

import numpy as np
import pytest

from heatlight.capture.camera import MAX_FRAME_AGE_S, Adjustable, Shuttered
from heatlight.errors import CameraLostError, CameraTimeoutError
from heatlight.model.arrays import size_of
from heatlight.model.camera_spec import GENICAM_BACKENDS, HARDWARE_BACKENDS, Backend
from heatlight.model.frame import host_now_ns
from heatlight.workflows.diagnosing.rig_test import node_dump
from tests.capture.enrolled import ENROLLED, PATIENCE_S, keep_grabbing, runnable

LATENCY_S = 0.15  # the most that a driver subtracts for exposure and delivery
every_camera = pytest.mark.parametrize("enrolment", runnable())


@pytest.fixture
def bench(enrolment, monkeypatch, tmp_path):
    with enrolment.bench(enrolment.band, monkeypatch, tmp_path) as bench:
        yield bench


@pytest.fixture
def camera(bench):
    with closing(bench.open()) as opened:
        yield opened


def test_every_backend_is_enrolled():
    assert {enrolment.backend for enrolment in ENROLLED} == set(get_args(Backend))


@every_camera
def test_frames_are_as_described_ever_newer_and_ours_to_keep(camera, enrolment):
    info = camera.info
    assert (info.band, info.backend) == (enrolment.band, enrolment.backend)
    assert isinstance(camera, Shuttered) == ("shutter" in enrolment.abilities)
    exposable = isinstance(camera, Adjustable) and info.exposure_range_s is not None
    assert exposable == ("exposure" in enrolment.abilities)

    assert "latency_ms" in info.settings or info.backend not in HARDWARE_BACKENDS
    dump = node_dump(camera)
    assert dump.keys() >= info.settings.keys()
    assert (len(dump) > len(info.settings)) == (info.backend in GENICAM_BACKENDS)
    assert len(info.serial) < 4 or info.serial not in map(str, dump.values())

    frames, copies = [], []
    for _ in range(6):
        frames.append(camera.grab(timeout_s=PATIENCE_S))
        copies.append(frames[-1].pixels_dn.copy())
        assert frames[-1].host_time_ns <= host_now_ns()
    camera.close()
    for frame, copy in zip(frames, copies, strict=True):
        pixels = frame.pixels_dn
        np.testing.assert_array_equal(pixels, copy)
        assert (pixels.dtype, size_of(pixels)) == (np.uint16, info.size_px)
        assert 0 < pixels.max() <= 1.001 * (info.white_level_dn or np.inf)
        assert pixels.shape[2:] in ([()] if info.bayer_pattern else [(), (3,)])
        if info.band == "thermal":
            assert pixels.ndim == 2
            assert pixels.max() > 255
    for earlier, later in pairwise(frames):
        assert not np.shares_memory(earlier.pixels_dn, later.pixels_dn)
        assert later.host_time_ns > earlier.host_time_ns
        assert later.frame_id is None or later.frame_id > earlier.frame_id
        assert later.device_time_ns is None or later.device_time_ns > earlier.device_time_ns


@pytest.mark.slow
@every_camera
def test_a_caller_that_was_away_gets_a_recent_frame(camera):
    camera.grab(timeout_s=PATIENCE_S)
    time.sleep(0.8)
    asked_ns = host_now_ns()
    age_s = (asked_ns - camera.grab(timeout_s=PATIENCE_S).host_time_ns) / 1e9
    assert age_s < MAX_FRAME_AGE_S + LATENCY_S


@every_camera
def test_closing_twice_is_safe_and_frees_the_camera_for_another_thread(bench, camera):
    camera.close()
    camera.close()
    reopened = []
    thread = threading.Thread(target=lambda: reopened.append(bench.open()))
    thread.start()
    thread.join()
    with closing(reopened[0]) as again:
        assert size_of(again.grab(timeout_s=PATIENCE_S).pixels_dn) == camera.info.size_px


@every_camera
def test_ctrl_c_interrupts_a_grab_and_a_pulled_cable_names_the_camera(bench, camera, enrolment):
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        keep_grabbing(camera)
    camera.grab(timeout_s=PATIENCE_S)
    if bench.unplug:
        bench.unplug()
        with pytest.raises(CameraLostError, match=enrolment.band):
            keep_grabbing(camera)


@pytest.mark.slow
@pytest.mark.parametrize("enrolment", runnable("exposure"))
def test_the_next_frame_has_the_new_exposure(camera):
    for wanted_s in (0.001, 0.004):
        taken_s = camera.set_exposure(wanted_s)
        assert taken_s == pytest.approx(wanted_s, rel=0.02)
        assert camera.grab(timeout_s=PATIENCE_S).exposure_s == pytest.approx(taken_s, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("enrolment", runnable("trigger"))
def test_a_triggered_camera_sends_only_when_fired(camera):
    camera.set_trigger("software")
    with pytest.raises(CameraTimeoutError):
        [camera.grab(timeout_s=0.3) for _ in range(3)]
    frames, fired_ns = [], host_now_ns()
    while not frames and host_now_ns() - fired_ns < PATIENCE_S * 1e9:
        camera.fire_trigger()
        with suppress(CameraTimeoutError):
            frames.append(camera.grab(timeout_s=1))
    assert frames[0].host_time_ns > fired_ns - LATENCY_S * 1e9
    camera.set_trigger("free")
    assert camera.grab(timeout_s=PATIENCE_S).host_time_ns > frames[0].host_time_ns


@pytest.mark.slow
@pytest.mark.parametrize("enrolment", runnable("shutter"))
def test_frames_after_the_shutter_are_live(camera):
    started_ns = host_now_ns()
    camera.run_shutter()
    first, second = (camera.grab(timeout_s=PATIENCE_S) for _ in range(2))
    assert first.host_time_ns > started_ns
    assert first.shutter == "complete"
    assert not np.array_equal(first.pixels_dn, second.pixels_dn)
