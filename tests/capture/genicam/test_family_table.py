"""A new family is one file and one line of the table."""

import sys
from contextlib import closing
from pkgutil import resolve_name

import pytest

from heatlight import Session, capture_session
from heatlight.capture import families
from heatlight.capture.backends import find_cameras, open_camera
from heatlight.capture.camera import FAMILIES, Family
from heatlight.rigs.rig_config import RigConfig
from tests.capture.fake_uvc import fake_lepton, fake_webcam
from tests.capture.genicam.device import constant
from tests.capture.genicam.models import Ax5

GENICAM_DRIVER = """
from heatlight.capture.families.thermal import ThermalCamera
from heatlight.model.camera_info import LinearRadiometry

class Acme(ThermalCamera):
    def _radiometry(self):
        return LinearRadiometry(self._features.number("AcmeScale"))
"""
USB_DRIVER = """
from heatlight.capture.families.video import ThermalVideoCamera

class Acme(ThermalVideoCamera):
    sizes_px = ((160, 120),)

    def _split(self, pixels):
        return pixels[:100], None
"""


@pytest.fixture
def add_family(monkeypatch, tmp_path):
    def add(source, family):
        (tmp_path / "acme.py").write_text(source)
        monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
        FAMILIES.append(family)

    yield add
    FAMILIES.pop()
    del sys.modules["heatlight.capture.families.acme"]


def thermal_spec(backend):
    thermal = {"backend": backend, "family": "acme"}
    return RigConfig(visible={"backend": "uvc"}, thermal=thermal).thermal


def test_a_genicam_family_is_listed_named_in_a_rig_file_and_opened(attach, add_family):
    device = Ax5(vendor="Acme", model="T1", without=["TemperatureLinearMode"])
    device.nodes["AcmeScale"] = constant(0.25)
    spec = attach(device)
    row = Family("acme", "thermal", "acme:Acme", "AcmeScale", "Acme T")
    add_family(GENICAM_DRIVER, row)
    assert [c.band for c in find_cameras(spec.backend, producer=spec.producer)] == ["thermal"]
    for named in (spec, thermal_spec(spec.backend).model_copy(update={"producer": spec.producer})):
        with closing(open_camera("thermal", named)) as camera:
            assert camera.info.radiometry.kelvin_per_count == 0.25


def test_a_named_family_is_used_though_the_camera_also_fits_another(attach, add_family):
    device = Ax5()
    device.nodes["AcmeScale"] = constant(0.25)
    spec = attach(device).model_copy(update={"family": "acme"})
    add_family(GENICAM_DRIVER, Family("acme", "thermal", "acme:Acme", "AcmeScale"))
    with closing(open_camera("thermal", spec)) as camera:
        assert camera.info.radiometry.kelvin_per_count == 0.25


def test_a_usb_family_is_listed_named_in_a_rig_file_and_shoots(monkeypatch, add_family, tmp_path):
    add_family(USB_DRIVER, Family("acme", "thermal", "acme:Acme", usb_id=(1, 2)))
    with fake_lepton(monkeypatch, usb_id=(1, 2)), fake_webcam(monkeypatch):
        assert ("thermal", "acme") in [(c.band, c.spec.family) for c in find_cameras("uvc")]
        rig = RigConfig(visible={"backend": "uvc"}, thermal=thermal_spec("uvc"))
        (shot_id,) = capture_session(tmp_path / "day", rig).shots
    assert Session.open(tmp_path / "day").read_shot(shot_id).thermal.pixels_dn.shape == (100, 160)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.driver)
def test_every_line_names_a_driver(family):
    assert hasattr(resolve_name(f"heatlight.capture.families.{family.driver}"), "grab")
