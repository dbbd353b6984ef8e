"""Finding a camera, telling apart the reasons why not, and letting go of it."""

import importlib.machinery
import os
import signal
import subprocess
import sys
import types
from contextlib import closing

import pytest

from heatlight.capture import backends
from heatlight.capture.backends import find_cameras, open_camera
from heatlight.capture.transports import harvesters
from heatlight.errors import (
    CameraBusyError,
    CameraError,
    CameraLostError,
    CameraNotFoundError,
    CameraPermissionError,
    MissingDependencyError,
)
from tests.capture.genicam import fake_pyspin
from tests.capture.genicam.fake_harvester import require_harvesters, viky_spec
from tests.capture.genicam.fake_pyspin import on_pyspin
from tests.capture.genicam.models import A70, Ax5, Blackfly
from tests.refusals import refused


def with_serial(spec, serial):
    return spec.model_copy(update={"serial": serial})


def test_cameras_are_listed_with_their_band_and_a_spec_that_opens_them(attach):
    spec = attach(Ax5(), Blackfly(), A70())
    found = find_cameras(spec.backend, producer=spec.producer)
    assert [camera.band for camera in found] == ["thermal", "visible", "thermal"]
    with closing(open_camera("thermal", found[2].spec)) as camera:
        assert (camera.info.model, camera.info.serial) == ("FLIR A70", "8901")


def test_with_no_serial_only_the_sole_camera_of_a_band_is_taken(attach):
    spec = with_serial(attach(Ax5(), Blackfly(), A70()), None)
    with closing(open_camera("visible", spec)) as camera:
        assert camera.info.serial == "2001"
    with pytest.raises(CameraError, match=r"More than one.*6301.*8901"):
        open_camera("thermal", spec)


def test_a_wrong_or_swapped_serial_is_named(attach):
    spec = attach(Ax5())
    with pytest.raises(CameraNotFoundError, match=r"serial '999'.*FLIR AX5, serial 6301"):
        open_camera("thermal", with_serial(spec, "999"))
    with refused(CameraError, "wrong_family", family="ax5"):
        open_camera("visible", spec)


def test_a_camera_that_two_adapters_reach_is_one_camera(attach):
    device = Ax5()
    open_camera("thermal", with_serial(attach(device, device), None)).close()


def test_a_camera_held_by_another_program_is_busy(attach):
    with pytest.raises(CameraBusyError, match="6301"):
        open_camera("thermal", attach(Ax5(held_elsewhere=True)))


@pytest.mark.skipif(os.name != "posix", reason="these file names are not allowed on Windows")
@pytest.mark.parametrize("listed", [True, False])
def test_a_usb_camera_that_we_may_not_open_is_not_called_busy_or_absent(attach, usb, listed):
    files = {"busnum": "2", "devnum": "7", "2-1:1.0/bInterfaceClass": "ef"}
    files["2-1:1.0/bInterfaceSubClass"] = "05"
    (usb / "sys/2-1/2-1:1.0").mkdir(parents=True)
    for name, text in files.items():
        (usb / "sys/2-1" / name).write_text(f"{text}\n")
    spec = attach(*[Blackfly(held_elsewhere=True)] * listed)
    with pytest.raises(CameraPermissionError, match="002/007"):
        open_camera("visible", spec)

    (usb / "dev/002").mkdir(parents=True)
    (usb / "dev/002/007").touch()
    with pytest.raises(CameraBusyError if listed else CameraNotFoundError):
        open_camera("visible", spec)


def test_one_camera_comes_back_while_the_other_streams_on(attach):
    thermal_device = Ax5()
    spec = attach(thermal_device, Blackfly())
    with closing(open_camera("visible", with_serial(spec, "2001"))) as visible:
        with closing(open_camera("thermal", spec)) as thermal:
            thermal_device.unplug()
            with pytest.raises(CameraLostError):
                thermal.grab(timeout_s=0.1)
        with pytest.raises(CameraNotFoundError):
            open_camera("thermal", spec)
        thermal_device.plug()
        with closing(open_camera("thermal", spec)) as thermal:
            assert thermal.grab(timeout_s=1).pixels_dn[1, 1] == 7500
        assert visible.grab(timeout_s=1).pixels_dn.any()


@pytest.mark.parametrize("code", [-1002, -1010, -1011, -1001])
def test_every_way_that_spinnaker_reports_a_pulled_cable_is_a_loss(monkeypatch, clock, code):
    device = Ax5()
    with on_pyspin(monkeypatch, device) as spec, closing(open_camera("thermal", spec)) as camera:
        camera.grab(timeout_s=1)
        sys.modules["PySpin"].System.code_when_unplugged = code
        device.unplug()
        with pytest.raises(CameraLostError):
            camera.grab(timeout_s=0)


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, None])
def test_a_kept_traceback_holds_no_spinnaker_camera(monkeypatch, clock, interruption):
    def interrupt(timeout_s):
        raise interruption

    device = Ax5()
    with on_pyspin(monkeypatch, device) as spec, closing(open_camera("thermal", spec)) as camera:
        if interruption:
            device.take = interrupt
        else:
            device.unplug()
        with pytest.raises(interruption or CameraLostError) as kept:
            camera.grab(timeout_s=1)
    assert kept.value.__context__ is None


def test_ctrl_c_while_a_feature_is_being_written_is_not_swallowed(connect):
    def interrupt():
        del device.advance
        signal.raise_signal(signal.SIGINT)

    device = Blackfly()
    camera = connect(device)
    device.advance = interrupt
    with pytest.raises(KeyboardInterrupt):
        camera.set_exposure(0.002)


def test_ctrl_c_as_the_stream_starts_leaves_the_camera_as_it_was_found(monkeypatch, clock):
    def begin_and_interrupt(camera):
        begin(camera)
        raise KeyboardInterrupt

    begin, device = fake_pyspin.Camera.BeginAcquisition, Ax5()
    monkeypatch.setattr(fake_pyspin.Camera, "BeginAcquisition", begin_and_interrupt)
    with on_pyspin(monkeypatch, device) as spec, pytest.raises(KeyboardInterrupt):
        open_camera("thermal", spec)
    assert (device.streaming, device["NUCMode"]) == (False, "Automatic")


FORGETFUL_SCRIPT = """
import atexit, os, sys
from heatlight.rigs.rig import open_rig
from heatlight.rigs.rig_config import RigConfig
from tests.capture.genicam import fake_pyspin, models

device = models.Ax5()
sdk = sys.modules["PySpin"] = fake_pyspin.make_module([device, models.Blackfly()])
atexit.register(lambda: print(device["NUCMode"]))
atexit.register(lambda: (sdk.System.alive or sdk.System.misuse) and os._exit(134))
rig = open_rig(RigConfig(visible={"backend": "pyspin"}, thermal={"backend": "pyspin"}))
"""


@pytest.mark.slow
def test_a_camera_left_open_is_restored_and_released_at_exit(pytestconfig):
    command = [sys.executable, "-c", FORGETFUL_SCRIPT]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (0, "Automatic"), result.stderr


@pytest.mark.parametrize(
    ("source", "code", "message"),
    [
        ("raise ModuleNotFoundError('none', name='PySpin')", "missing_sdk", "not installed"),
        ("raise ImportError('libSpinnaker.so.4: no such file')", "missing_sdk", "libSpinnaker"),
        ("raise ImportError('numpy.core.multiarray failed to import')", "wrong_numpy", "numpy"),
        ("spin = None", "missing_sdk", "pip uninstall pyspin"),  # where case is ignored
    ],
)
def test_an_unusable_pyspin_says_why(monkeypatch, tmp_path, source, code, message):
    (tmp_path / "PySpin.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "PySpin", None)  # so that it is forgotten afterwards
    del sys.modules["PySpin"]
    with pytest.raises(MissingDependencyError, match=message) as raised:
        find_cameras("pyspin")
    assert raised.value.code == code


def test_the_unrelated_pyspin_package_is_recognised(monkeypatch):
    spinner = types.ModuleType("pyspin")
    spinner.__spec__ = importlib.machinery.ModuleSpec("pyspin", None)
    monkeypatch.setitem(sys.modules, "pyspin", spinner)
    monkeypatch.setitem(sys.modules, "PySpin", None)
    with pytest.raises(MissingDependencyError, match="pip uninstall pyspin"):
        find_cameras("pyspin")


@pytest.mark.parametrize(
    ("backend", "module"),
    [("gige", "viva_genicam"), ("pylon", "pypylon.pylon"), ("harvesters", "harvesters.core")],
)
def test_a_missing_package_is_named(monkeypatch, backend, module):
    monkeypatch.setitem(sys.modules, module, None)
    with refused(MissingDependencyError, "missing_sdk", absent=True):
        find_cameras(backend)


def test_no_producer_is_told_from_a_broken_one(monkeypatch, tmp_path, capfd):
    require_harvesters()
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    with refused(MissingDependencyError, "no_producer"):
        find_cameras("harvesters")
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(tmp_path))
    with refused(MissingDependencyError, "no_producer"):
        find_cameras("harvesters")
    with pytest.raises(MissingDependencyError, match="not a file"):
        find_cameras("harvesters", producer=tmp_path / "typo.cti")
    (tmp_path / "broken.cti").write_text("not a library")
    with pytest.raises(MissingDependencyError, match=r"broken\.cti does not load"):
        find_cameras("harvesters")
    assert capfd.readouterr().err == ""


def test_producers_are_found_on_the_search_path_beside_a_broken_one(monkeypatch, tmp_path):
    (tmp_path / "broken.cti").write_text("not a library")
    folders = [tmp_path, viky_spec().producer.parent, ""]
    monkeypatch.setenv("GENICAM_GENTL64_PATH", os.pathsep.join(map(str, folders)))
    assert [found.serial for found in find_cameras("harvesters")] == ["0", "1", "2"]


def test_a_real_producer_reopens_one_camera_beside_another_and_refuses_a_second_user():
    with closing(open_camera("visible", viky_spec("0"))) as first:
        for _ in range(2):
            with closing(open_camera("visible", viky_spec("1", pixel_format="Mono8"))) as second:
                assert second.grab(timeout_s=20).pixels_dn.shape == (100, 120)
        with pytest.raises(CameraBusyError):
            open_camera("visible", viky_spec("0"))
        assert first.grab(timeout_s=20).pixels_dn.shape == (100, 120, 3)


def test_a_real_producers_own_buffers_can_be_read_as_those_of_ids_formats_are(monkeypatch):
    monkeypatch.setattr(backends, "IDS_PACKINGS", {"Mono8": 8})
    monkeypatch.setattr(backends, "BUFFER_COUNT", 1)  # so that one not handed back soon shows
    monkeypatch.delattr(harvesters.HarvestersTransport, "_copy")
    with closing(open_camera("visible", viky_spec(pixel_format="Mono8"))) as camera:
        frames = [camera.grab(timeout_s=20) for _ in range(6)]
    assert frames[-1].pixels_dn.shape == (100, 120)
    assert frames[-1].pixels_dn.std() > 0
    assert frames[-1].frame_id >= frames[0].frame_id + 5
