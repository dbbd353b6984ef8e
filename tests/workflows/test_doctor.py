import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from heatlight.calibration.files import save_calibration
from heatlight.capture import backends
from heatlight.model.calibration import Calibration
from heatlight.workflows.diagnosing import cameras
from heatlight.workflows.diagnosing.doctor import diagnose
from tests.capture.fake_uvc import fake_boson, fake_lepton, fake_webcam
from tests.workflows.unplugged import install_module, unplugged_computer

WRONG_NUMPY = "raise ImportError('numpy.core.multiarray failed to import')"
CRASH = "import os; print('noise'); os._exit(139)"


@pytest.fixture(autouse=True)
def _roomy_disk(monkeypatch, encoder):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**12))


@pytest.fixture
def computer(monkeypatch, tmp_path):
    with unplugged_computer(monkeypatch, tmp_path):
        yield


def findings(diagnosis):
    return {c.subject: (c.status, c.code) for c in diagnosis.checks if c.status != "ok"}


def message(diagnosis, subject):
    return next(check.message for check in diagnosis.checks if check.subject == subject)


def test_with_no_rig_absent_sdks_and_cameras_are_no_failure(computer, cli):
    outcome = cli("doctor", "--json")
    report = json.loads(outcome.stdout)
    assert (outcome.status, report["ok"]) == (0, True)
    assert {c["subject"]: c["code"] for c in report["checks"] if c["status"] != "ok"} == {
        "pyspin": "missing_sdk",
        "harvesters": "no_producer",
        "gige": "missing_sdk",
        "pylon": "missing_sdk",
        "cameras": "no_camera",
    }
    assert "numpy" in report["versions"]


@pytest.mark.parametrize(
    ("rig", "code", "fix"),
    [
        ("boson-blackfly", "missing_sdk", "Spinnaker SDK"),
        ("boson-ids", "no_producer", "`producer`"),
        ("lepton-webcam", "no_camera", "cable"),
    ],
)
def test_what_a_rig_lacks_is_a_problem_with_its_fix(computer, rig, code, fix):
    diagnosis = diagnose(rig)
    assert not diagnosis.ok
    assert findings(diagnosis)["visible"] == ("problem", code)
    assert findings(diagnosis)["thermal"] == ("problem", "no_camera")
    assert fix in message(diagnosis, "visible")


def test_an_sdk_built_for_another_numpy_is_a_problem_even_with_no_rig(
    computer, monkeypatch, tmp_path
):
    install_module(monkeypatch, tmp_path, "PySpin", WRONG_NUMPY)
    diagnosis = diagnose()
    assert findings(diagnosis)["pyspin"] == ("problem", "wrong_numpy")
    assert "pip install" in message(diagnosis, "pyspin")


@pytest.mark.parametrize("rig", [None, "lepton-webcam"])
def test_a_busy_camera_and_a_forbidden_one_are_told_apart(computer, monkeypatch, cli, rig):
    with fake_webcam(monkeypatch, holder="a video call"), fake_lepton(monkeypatch, forbidden=True):
        diagnosis = diagnose(rig)
        outcome = cli("doctor")
    assert findings(diagnosis)["visible"] == ("problem", "camera_busy")
    assert findings(diagnosis)["thermal"] == ("problem", "no_permission")
    assert outcome.status == 1
    assert "Close that program" in outcome.stdout
    assert "usermod -aG video" in outcome.stdout


def test_a_connected_camera_is_described_and_left_as_found(computer, monkeypatch):
    with fake_boson(monkeypatch) as boson:
        before = dict(boson.port.registers)
        diagnosis = diagnose()
        assert (boson.holder, boson.port.registers) == (None, before)
    assert "serial 123456 (uvc): 640x512" in message(diagnosis, "thermal")
    assert findings(diagnosis)["cameras"] == ("warning", "no_camera")


def test_a_rig_is_tried_with_no_other_backend_and_its_calibration_checked(computer, monkeypatch):
    monkeypatch.setattr(backends, "find_cameras", lambda *_: pytest.fail("looked for others"))
    with fake_webcam(monkeypatch), fake_lepton(monkeypatch):
        assert findings(diagnose("lepton-webcam")) == {
            "colour": ("note", "not_linear"),
            "calibration": ("warning", "not_calibrated"),
        }
        for thermal_px, expected in (
            ((160, 120), None),
            ((80, 60), ("problem", "bad_calibration")),
        ):
            calibration = Calibration.same_view(
                visible_size_px=(640, 480), thermal_size_px=thermal_px
            )
            save_calibration(calibration, Path("home/rigs/lepton-webcam.calibration.json"))
            assert findings(diagnose("lepton-webcam")).get("calibration") == expected


def test_a_replay_rig_with_no_folder_is_a_problem(computer):
    diagnosis = diagnose("replay")
    assert not diagnosis.ok
    assert "no folder" in message(diagnosis, "rig")


@pytest.mark.parametrize(
    ("free_bytes", "expected"),
    [(10**6, ("problem", "disk_full")), (10**9, ("warning", "disk_low"))],
)
def test_the_disk_of_a_session_yet_to_be_made(
    computer, monkeypatch, tmp_path, free_bytes, expected
):
    free = {tmp_path: SimpleNamespace(free=free_bytes)}
    monkeypatch.setattr(shutil, "disk_usage", free.__getitem__)
    diagnosis = diagnose(folder=Path("sessions/monday"))
    assert findings(diagnosis)["disk"] == expected
    assert "another disk" in message(diagnosis, "disk")


@pytest.mark.slow
def test_a_broken_torch_and_a_crashing_sdk_do_not_stop_it(monkeypatch, tmp_path, cli):
    monkeypatch.chdir(tmp_path)
    install_module(monkeypatch, tmp_path, "torch", "raise RuntimeError('bad build')")
    install_module(monkeypatch, tmp_path, "PySpin", CRASH)
    outcome = cli("doctor", "--rig", "ax5-blackfly", "--json")
    codes = {check["subject"]: check["code"] for check in json.loads(outcome.stdout)["checks"]}
    assert outcome.status == 1
    assert (codes["torch"], codes["thermal"], codes["disk"]) == ("no_torch", "crashed", "ok")


@pytest.mark.slow
def test_the_simulated_rig_is_well_with_no_torch(monkeypatch, tmp_path):
    install_module(monkeypatch, tmp_path, "torch", "raise ModuleNotFoundError('no torch')")
    diagnosis = diagnose("sim", folder=tmp_path)
    assert diagnosis.ok
    assert findings(diagnosis) == {"torch": ("warning", "no_torch")}


def test_a_broken_opencv_is_named_with_a_fix_that_keeps_numpy(monkeypatch, tmp_path):
    install_module(monkeypatch, tmp_path, "cv2", WRONG_NUMPY)
    diagnosis = diagnose(folder=tmp_path)
    assert findings(diagnosis) == {"libraries": ("problem", "missing_library")}
    assert "opencv-python-headless numpy==" in message(diagnosis, "libraries")


@pytest.mark.skipif(os.name != "posix", reason="these file names are not allowed on Windows")
@pytest.mark.parametrize(
    ("limit_mb", "interface", "rig", "warns"),
    [
        (16, "ef 05", None, True),
        (16, "ef 05", "boson-blackfly", True),
        (16, "ef 05", "lepton-webcam", False),
        (16, "0e 01", None, False),  # USB video does not go through usbfs
        (1000, "ef 05", None, False),
        (0, "ef 05", None, False),  # no limit
    ],
)
def test_a_low_usbfs_limit_is_a_warning_only_with_a_usb3_vision_camera(
    computer, monkeypatch, tmp_path, limit_mb, interface, rig, warns
):
    (folder := tmp_path / "usb/2-1/2-1:1.0").mkdir(parents=True)
    names = ("bInterfaceClass", "bInterfaceSubClass", "../busnum", "../devnum", "limit")
    for name, text in zip(names, (*interface.split(), 2, 7, limit_mb), strict=True):
        (folder / name).write_text(f"{text}\n")
    monkeypatch.setattr(backends, "USB_DEVICES", tmp_path / "usb")
    monkeypatch.setattr(cameras, "USBFS_LIMIT", folder / "limit")
    assert findings(diagnose(rig)).get("usb") == (("warning", "usbfs_limit") if warns else None)
