"""The OpenCV transport, the Lepton, webcams, and choosing among USB cameras."""

import subprocess
import sys
from contextlib import closing, suppress
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from heatlight.capture.backends import find_cameras, open_camera
from heatlight.capture.camera import MAX_FRAME_AGE_S, Adjustable, Shuttered
from heatlight.capture.transports import uvc
from heatlight.errors import (
    CameraBusyError,
    CameraError,
    CameraLostError,
    CameraNotFoundError,
    CameraPermissionError,
    CameraTimeoutError,
)
from heatlight.model.camera_spec import CameraSpec
from tests.capture.fake_uvc import SCENE_K, FakeWebcam, fake_boson, fake_lepton, fake_webcam
from tests.refusals import refused

pytestmark = pytest.mark.usefixtures("usb_clock")


def opened(fake, **keys):
    band = "visible" if isinstance(fake, FakeWebcam) else "thermal"
    return closing(open_camera(band, CameraSpec(backend="uvc", **keys)))


def drain(camera):
    for _ in range(1000):
        camera.grab(timeout_s=0.1)


def test_a_stuck_read_hangs_neither_grab_nor_close(monkeypatch, usb_clock):
    monkeypatch.setattr(uvc, "CLOSE_TIMEOUT_S", 0.05)
    with fake_lepton(monkeypatch) as fake:
        with opened(fake) as camera:
            fake.sending.clear()
            assert fake.read_is_stuck.wait(10)
            with refused(CameraTimeoutError, "silent"):
                drain(camera)
        assert fake.holder is not None
        fake.sending.set()
        usb_clock.sleep(0.1)
        assert fake.holder is None  # the reader lets go once its read returns


def test_a_slow_loop_gets_fresh_frames(monkeypatch, usb_clock):
    with fake_lepton(monkeypatch) as fake, opened(fake) as camera:
        for _ in range(2):
            usb_clock.sleep(0.5)
            newest = fake.frames_made()
            behind = newest - int(camera.grab(timeout_s=5).pixels_dn[0, 0])
            assert behind / fake.rate_hz <= MAX_FRAME_AGE_S


def test_frozen_frames_are_dropped_and_leave_a_gap(monkeypatch):
    with fake_lepton(monkeypatch) as fake, opened(fake) as camera:
        frames = [camera.grab(timeout_s=5)]
        fake.frozen_at = frozen_at = fake.frames_made()
        while fake.frames_made() < frozen_at + 20:
            with suppress(CameraTimeoutError):
                frames.append(camera.grab(timeout_s=0.05))
        fake.frozen_at = None
        while frames[-1].pixels_dn[0, 0] <= frozen_at:
            frames.append(camera.grab(timeout_s=5))
    shown = [int(frame.pixels_dn[0, 0]) for frame in frames]
    assert shown == sorted(set(shown))
    assert frames[-1].frame_id - frames[0].frame_id > len(frames)


def test_a_few_corrupt_frames_are_skipped_and_endless_ones_are_a_loss(monkeypatch):
    monkeypatch.setattr(uvc, "_PAUSE_AFTER_FAILED_READ_S", 0)
    with fake_webcam(monkeypatch) as fake, opened(fake) as camera:
        fake.corrupt_reads = 3
        while fake.corrupt_reads:
            camera.grab(timeout_s=5)
        [camera.grab(timeout_s=5) for _ in range(20)]
        fake.corrupt_reads = 1000
        with pytest.raises(CameraLostError, match="C920"):
            [camera.grab(timeout_s=5) for _ in range(100)]


@pytest.mark.parametrize("second_node", ["absent", "forbidden"])
def test_a_camera_needs_only_its_first_device_file(monkeypatch, second_node):
    """A container, or a rule of udev's, often gives just the one that captures."""
    monkeypatch.setattr(uvc, "_PAUSE_AFTER_FAILED_READ_S", 0)
    with fake_webcam(monkeypatch) as fake:
        node = uvc.NODE_FOLDER / f"video{fake.indices[1]}"
        if second_node == "absent":
            node.unlink()
            node.symlink_to("nowhere")  # which the fake can still unplug
        else:
            monkeypatch.setattr(fake.bus, "_is_forbidden", lambda path: path == node)
        with opened(fake) as camera:
            fake.corrupt_reads = 3
            frames = [camera.grab(timeout_s=5) for _ in range(20)]
        assert (len(frames), fake.corrupt_reads) == (20, 0)


@pytest.mark.parametrize(
    ("traits", "error", "words"),
    [
        ({"holder": "another program"}, CameraBusyError, "fuser"),
        ({"forbidden": True}, CameraPermissionError, "usermod -aG video"),
    ],
)
def test_each_failure_to_open_has_its_own_message(monkeypatch, traits, error, words):
    with fake_lepton(monkeypatch, **traits) as fake:
        with pytest.raises(error, match=words):
            opened(fake)
        assert fake.holder == traits.get("holder")


@pytest.mark.parametrize(
    ("traits", "code"),
    [
        ({"only_8_bit": True}, "8_bit"),
        ({"agc": True}, "agc"),
        ({"raw_sizes_px": ((256, 192),)}, "wrong_size"),
    ],
)
def test_video_that_is_not_counts_is_refused_and_let_go(monkeypatch, traits, code):
    with fake_lepton(monkeypatch, **traits) as fake:
        with refused(CameraError, code):
            opened(fake)
        assert fake.holder is None


@pytest.mark.slow
def test_a_camera_left_open_is_released_before_the_interpreter_exits():
    script = """
import atexit, pytest
from heatlight.rigs.rig import open_rig
from tests.capture.fake_uvc import fake_lepton, fake_webcam

connections = [connect(pytest.MonkeyPatch()) for connect in (fake_webcam, fake_lepton)]
webcam, lepton = (connection.__enter__() for connection in connections)
atexit.register(lambda: print(webcam.holder or lepton.holder))
open_rig("lepton-webcam")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "None\n"


@pytest.mark.parametrize(
    ("sizes_px", "shape"),
    [(((160, 120), (160, 122)), (120, 160)), (((80, 60), (80, 63)), (60, 80))],
)
def test_lepton_telemetry_is_at_the_bottom_with_the_low_word_first(monkeypatch, sizes_px, shape):
    connected = fake_lepton(monkeypatch, raw_sizes_px=sizes_px, ffc_state=1)
    with connected as fake, opened(fake) as camera:
        frames = [camera.grab(timeout_s=5) for _ in range(4)]
    frame = frames[0]
    assert (frame.pixels_dn.shape, frame.shutter) == (shape, "imminent")
    assert frame.sensor_temperature_k == pytest.approx(305.55)
    assert frame.device_time_ns == int(70_000 + 1000 * int(frame.pixels_dn[0, 0]) / 60) * 10**6
    for earlier, later in pairwise(frames):  # though its counter moves in threes
        assert later.frame_id - earlier.frame_id == later.pixels_dn[0, 0] - earlier.pixels_dn[0, 0]
    assert not isinstance(camera, Shuttered)


@pytest.mark.parametrize("kelvin_per_count", [0.01, 0.1])
def test_a_radiometric_lepton_says_its_own_scale(monkeypatch, kelvin_per_count):
    with (
        fake_lepton(monkeypatch, kelvin_per_count=kelvin_per_count) as fake,
        opened(fake) as camera,
    ):
        counts = camera.grab(timeout_s=5).pixels_dn[0, 1]
    assert counts * camera.info.radiometry.kelvin_per_count == pytest.approx(SCENE_K)


@pytest.mark.parametrize("traits", [{"kelvin_per_count": None}, {"raw_sizes_px": ((160, 120),)}])
def test_a_lepton_that_does_not_say_its_scale_gives_no_kelvin(monkeypatch, traits):
    with fake_lepton(monkeypatch, **traits) as fake, opened(fake) as camera:
        assert (camera.info.size_px, camera.info.radiometry) == ((160, 120), None)


def test_a_webcam_gives_rgb_marked_as_not_linear(monkeypatch):
    with fake_webcam(monkeypatch) as fake, opened(fake, size_px=(320, 240)) as camera:
        pixels = camera.grab(timeout_s=5).pixels_dn
    assert (pixels.shape, pixels.dtype) == ((240, 320, 3), "uint16")
    assert tuple(pixels[5, 5]) == fake.colour_rgb
    assert (camera.info.linear, camera.info.white_level_dn) == (False, 255)
    assert not isinstance(camera, Adjustable)


def test_a_size_that_the_webcam_silently_replaces_is_an_error(monkeypatch):
    with fake_webcam(monkeypatch) as fake, refused(CameraError, "wrong_size"):
        opened(fake, size_px=(1920, 1080))


def test_the_node_that_captures_need_not_be_the_first(monkeypatch):
    with fake_webcam(monkeypatch, capturing_node=1) as fake, opened(fake) as camera:
        assert camera.info.model == fake.model


def test_a_laptops_face_sensor_never_stands_in_for_its_busy_webcam(monkeypatch):
    with (
        fake_webcam(monkeypatch, holder="a video call") as fake,
        fake_webcam(monkeypatch) as sensor,
    ):
        second_interface = fake.bus.folder / fake.usb_port / "interface2"
        second_interface.mkdir()
        for index in sensor.indices:
            link = fake.bus.folder / "class" / f"video{index}" / "device"
            link.unlink()
            link.symlink_to(second_interface)
        with pytest.raises(CameraBusyError):
            opened(fake)


def test_a_laptops_own_webcam_is_never_taken_by_guess(monkeypatch):
    laptop = fake_webcam(monkeypatch, model="Integrated Camera")
    with laptop, fake_webcam(monkeypatch) as fake:
        with refused(CameraNotFoundError, "several"):
            opened(fake)
        link = fake.bus.folder / "by-id"
        link.symlink_to(fake.bus.folder / "dev" / "video2")
        for selector in ("c920", 2, "2", str(link)):
            with opened(fake, device=selector) as camera:
                assert camera.info.model == fake.model
        fake.unplug()
        with pytest.raises(CameraNotFoundError, match=r"device 'c920'.* Connected: .*Integrated"):
            opened(fake, device="c920")


def test_a_thermal_camera_is_never_opened_as_a_webcam(monkeypatch):
    with fake_lepton(monkeypatch), refused(CameraNotFoundError, "absent"):
        open_camera("visible", CameraSpec(backend="uvc", device=0))


def test_found_cameras_open_again_after_their_indices_change(monkeypatch):
    with fake_webcam(monkeypatch) as webcam, fake_boson(monkeypatch) as boson:
        found = find_cameras("uvc")
        assert [(f.band, f.spec.family) for f in found] == [
            ("visible", "webcam"),
            ("thermal", "boson"),
        ]
        for fake, camera in zip((webcam, boson), found, strict=True):
            fake.unplug()
            fake.plug()
            with closing(open_camera(camera.band, camera.spec)):
                assert fake.holder is not None


def test_on_windows_cameras_are_told_apart_by_usb_identity(monkeypatch):
    listed = {
        cv2.CAP_DSHOW: [
            SimpleNamespace(index=0, name="Virtual Camera", vid=None, pid=None),
            SimpleNamespace(index=1, name="FLIR Video", vid=0x09CB, pid=0x4007),
        ]
    }
    library = SimpleNamespace(enumerate_cameras=listed.__getitem__)
    monkeypatch.setitem(sys.modules, "cv2_enumerate_cameras", library)
    monkeypatch.setattr(uvc, "platform", SimpleNamespace(system=lambda: "Windows"))
    assert [(f.spec.family, f.spec.device) for f in find_cameras("uvc")] == [
        ("webcam", "Virtual Camera"),
        ("boson", "FLIR Video"),
    ]


@pytest.mark.parametrize("connected", [fake_lepton, fake_boson], ids=["lepton", "boson"])
def test_counts_that_come_as_one_row_of_bytes_are_read(monkeypatch, connected):
    with connected(monkeypatch, opencv_flattens=True) as fake, opened(fake) as camera:
        pixels = camera.grab(timeout_s=5).pixels_dn
        expected = fake.picture(int(pixels[0, 0]), fake.raw_sizes_px[0])
    np.testing.assert_array_equal(pixels, expected)


def test_8_bit_video_of_two_bytes_a_pixel_is_never_taken_for_counts(monkeypatch):
    connected = fake_lepton(monkeypatch, opencv_flattens=True, only_8_bit=True)
    with connected as fake, refused(CameraError, "8_bit"):
        opened(fake)


@pytest.mark.parametrize("flattens", [True, False], ids=["row of bytes", "filled up"])
@pytest.mark.parametrize("connected", [fake_lepton, fake_boson], ids=["lepton", "boson"])
def test_frames_that_the_bus_cut_short_are_dropped(monkeypatch, connected, flattens):
    with connected(monkeypatch, opencv_flattens=flattens) as fake, opened(fake) as camera:
        frames = [camera.grab(timeout_s=5)]
        fake.cut_frames = 12
        frames += [camera.grab(timeout_s=5) for _ in range(3)]
    assert [f.frame_id - frames[0].frame_id for f in frames] == [0, 13, 14, 15]


def test_nodes_that_a_camera_would_ignore_are_refused(monkeypatch):
    with fake_lepton(monkeypatch) as fake, refused(CameraError, "no_feature", feature="GainMode"):
        opened(fake, nodes={"GainMode": "low"})


@pytest.mark.parametrize(
    ("connected", "source"), [(fake_lepton, "timestamp"), (fake_webcam, "arrival")]
)
def test_its_clock_is_recorded_and_its_latency_is_one_frame(monkeypatch, connected, source):
    with connected(monkeypatch, rate_hz=25.0) as fake, opened(fake) as camera:
        settings = camera.info.settings
    assert (settings["host_clock_from"], round(settings["latency_ms"])) == (source, 40)
