import json
import re
from pathlib import Path

import pytest

from heatlight.capture import backends
from heatlight.capture.camera import FoundCamera
from heatlight.model.camera_spec import CameraSpec
from heatlight.rigs.rig import open_rig
from heatlight.rigs.rig_file import load_rig, parse_rig, preset_names, preset_text
from heatlight.workflows.diagnosing.new_rig import write_new_rig
from tests.capture.fake_uvc import fake_boson, fake_webcam
from tests.workflows.unplugged import unplugged_computer


@pytest.fixture(autouse=True)
def _computer(monkeypatch, tmp_path):
    with unplugged_computer(monkeypatch, tmp_path):
        yield


def test_the_list_has_every_preset_with_a_description(cli):
    presets = json.loads(cli("rig", "list", "--json").stdout)["presets"]
    assert [preset["name"] for preset in presets] == preset_names()
    assert all(preset["description"].endswith(".") for preset in presets)
    assert cli("rig", "list").stdout.startswith("sim ")


def test_the_file_for_what_is_connected_takes_a_shot(monkeypatch, cli):
    laptop = fake_webcam(monkeypatch, model='Integrated "HD"\x1b Camera', serial="0001")
    with laptop, fake_webcam(monkeypatch), fake_boson(monkeypatch):
        written = json.loads(cli("rig", "new", "field", "--json").stdout)
        with open_rig(written["path"]) as rig:
            shot = rig.take_shot()
    assert (shot.visible_camera.model, shot.visible_camera.linear) == ("HD Pro Webcam C920", False)
    assert (shot.thermal_camera.serial, shot.shutter) == ("123456", "complete")
    assert "also connected" in written["notes"][0]
    assert '#   serial = "0001"' in Path("field.toml").read_text()


def test_a_linear_camera_is_preferred_and_listed_once(monkeypatch):
    def find_cameras(backend):
        is_webcam = backend == "uvc"
        spec = CameraSpec(backend=backend, family="webcam" if is_webcam else "auto", serial="7")
        return [FoundCamera("", "M", "7", "visible", spec)]

    monkeypatch.setattr(backends, "find_cameras", find_cameras)
    rig = write_new_rig("field")
    assert load_rig(rig.path).visible == CameraSpec(backend="pyspin", serial="7")
    assert rig.path.read_text().count("Also connected") == 1


def test_with_nothing_connected_it_says_so_and_writes_a_file_to_edit(cli):
    outcome = cli("rig", "new", "rigs/field.toml")
    assert outcome.status == 0
    assert "No visible camera was found" in outcome.stdout
    assert load_rig("rigs/field.toml").is_hardware  # it never simulates unasked
    text = Path("rigs/field.toml").read_text()
    uncommented = re.sub(r"^# (\w+ = )", r"\1", text, flags=re.MULTILINE)
    assert parse_rig(uncommented, Path("a.toml")).shot.max_skew_ms == 10


@pytest.mark.parametrize("arguments", [("mine", "--from", "boson-ids"), ("boson-ids",)])
def test_a_preset_is_copied_with_its_comments(cli, arguments):
    assert cli("rig", "new", *arguments).status == 0
    assert Path(f"{arguments[0]}.toml").read_text() == preset_text("boson-ids")


def test_it_never_overwrites(cli):
    Path("mine.toml").write_text("precious")
    outcome = cli("rig", "new", "mine", "--from", "sim")
    assert (outcome.status, Path("mine.toml").read_text()) == (1, "precious")
    assert "exists already" in outcome.stderr


def test_a_file_that_appears_at_the_last_moment_is_not_overwritten(cli, monkeypatch):
    Path("mine.toml").write_text("precious")
    monkeypatch.setattr("os.path.lexists", lambda path: False)
    outcome = cli("rig", "new", "mine", "--from", "sim")
    assert (outcome.status, Path("mine.toml").read_text()) == (1, "precious")


@pytest.mark.parametrize("arguments", [("mine", "--from", "nope"), ("",), ("rigs/",)])
def test_wrong_usage_writes_nothing(cli, arguments):
    assert cli("rig", "new", *arguments).status == 2
    assert not list(Path().rglob("*.toml"))
