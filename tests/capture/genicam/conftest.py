from contextlib import ExitStack, closing

import pytest

from heatlight.capture import backends
from heatlight.capture.backends import open_camera
from heatlight.model import frame
from heatlight.model.camera_spec import CameraSpec
from tests.capture.genicam.device import Device, VirtualTime
from tests.capture.genicam.fake_harvester import on_genapi
from tests.capture.genicam.fake_pyspin import on_pyspin
from tests.capture.genicam.models import Blackfly


@pytest.fixture(autouse=True)
def usb(monkeypatch, tmp_path):
    """An empty stand-in for the computer's own USB devices."""
    monkeypatch.setattr(backends, "USB_DEVICES", tmp_path / "sys")
    monkeypatch.setattr(backends, "USB_NODES", tmp_path / "dev")
    return tmp_path


@pytest.fixture
def clock(monkeypatch):
    virtual = VirtualTime()
    monkeypatch.setattr(frame, "time", virtual)
    monkeypatch.setattr(Device, "clock", virtual)
    return virtual


@pytest.fixture(params=[on_pyspin, on_genapi], ids=["pyspin", "genapi"])
def attach(request, monkeypatch, clock):
    """`attach(*devices)` connects them to an SDK and returns the first one's spec."""
    with ExitStack() as stack:
        yield lambda *devices: stack.enter_context(request.param(monkeypatch, *devices))


@pytest.fixture
def connect(attach):
    """`connect(device, **rig_file_keys)` returns an open camera, closed after the test."""
    with ExitStack() as stack:

        def connect(device, **keys):
            spec = CameraSpec(**{**attach(device).model_dump(), **keys})
            band = "visible" if isinstance(device, Blackfly) else "thermal"
            return stack.enter_context(closing(open_camera(band, spec)))

        yield connect
