"""GigE Vision peers. Discovery broadcasts, so they are met only where loopback is all there is."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from heatlight.capture.backends import find_cameras
from heatlight.model.camera_spec import CameraSpec

ARAVIS = "arv-fake-gv-camera-0.8"
AX5_XML = Path(__file__).with_name("ax5.xml")
INSIDE_FLAG = "HEATLIGHT_TEST_LOOPBACK_ONLY"
INSIDE = bool(os.environ.get(INSIDE_FLAG))


def assert_isolated():
    assert INSIDE
    links = subprocess.run(["ip", "-brief", "link", "show", "up"], capture_output=True, text=True)
    assert [line.split()[0] for line in links.stdout.splitlines()] == ["lo"]


@contextmanager
def aravis_camera(*options):
    """Yields (spec, process) of Aravis's fake camera, once it answers."""
    assert_isolated()
    with subprocess.Popen([ARAVIS, "-i", "127.0.0.1", "-s", "ARV1", *options]) as process:
        try:
            time.sleep(0.1)
            assert any(find_cameras("gige") for _ in range(60))
            yield CameraSpec(backend="gige", serial="ARV1", size_px=(96, 64)), process
        finally:
            process.kill()


@contextmanager
def viva_camera(**options):
    """Yields (spec, fake) of viva-genicam's own fake camera, which has chunks and a latch."""
    from viva_genicam.testing import FakeGigeCamera

    assert_isolated()
    with FakeGigeCamera(**options) as fake:
        yield CameraSpec(backend="gige", size_px=(96, 64)), fake


def basler_spec(monkeypatch, **keys):
    """One of Basler's own emulated cameras. pylon looks for GigE ones too."""
    assert_isolated()
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    return CameraSpec(**{"backend": "pylon", "serial": "0815-0001", "size_px": (96, 64), **keys})
