import io
import json
from datetime import datetime, timezone
from pathlib import Path

import pytest

from heatlight.capture.sim.simulator import Simulator
from heatlight.errors import RigFileError, ShotError, UsageError
from heatlight.rigs.rig import open_rig
from heatlight.rigs.rig_file import keep_in_rig_file, load_rig
from heatlight.workflows.capturing.measure_colour import (
    keep_dark_frame,
    keep_grey_card,
    measure_colour,
)
from tests.capture.fake_uvc import fake_lepton, fake_webcam
from tests.capture.genicam.fake_pyspin import on_pyspin
from tests.capture.genicam.models import Ax5, Blackfly
from tests.refusals import refused

SMALL_RIG = "# Mine\n[sim]\nvisible_size_px = [160, 120]  # quick\nthermal_size_px = [80, 64]\n"


def record_colour(rig, **values):
    return keep_in_rig_file(rig, "visible", values, source="a test")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HEATLIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(SMALL_RIG)


@pytest.fixture
def simulators(monkeypatch):
    """The simulated cameras pass for real ones, whose lens only the user can cap."""
    made = []

    def camera_source(config):
        made.append(Simulator(config.sim))
        return made[-1].open_camera

    monkeypatch.setattr("heatlight.rigs.rig.camera_source", camera_source)
    return made


def test_what_is_measured_is_kept_and_later_shots_record_it(cli):
    measured = json.loads(cli("rig", "measure", "mine", "--json").stdout)
    assert measured["black_level_dn"] == pytest.approx(64, abs=0.5)
    assert Path(measured["saved_to"]).read_text().startswith(SMALL_RIG)
    with open_rig("mine") as rig:
        camera = rig.take_shot().visible_camera
    assert camera.black_level_dn == round(measured["black_level_dn"], 3)
    assert camera.white_balance == tuple(round(gain, 4) for gain in measured["white_balance"])


def test_on_an_open_simulated_rig_the_lens_is_capped_and_uncapped_for_us():
    with open_rig("mine") as rig:
        assert keep_dark_frame(rig, "mine").black_level_dn == pytest.approx(64, abs=0.5)
        assert keep_grey_card(rig, "mine").white_balance == pytest.approx(
            (1 / 0.6, 1, 1 / 0.72), 0.02
        )
        truth = rig.simulator.truth()
    assert (truth.radiance == truth.albedo * truth.shading).all()


@pytest.mark.parametrize(
    ("change", "holds"),
    [("frame_rate_hz = 20", True), ("gain_db = 6", False), ('pixel_format = "BayerRG8"', False)],
)
def test_a_black_level_holds_only_for_the_settings_it_was_measured_at(monkeypatch, change, holds):
    file = Path("mine.toml")
    file.write_text('[thermal]\nbackend = "pyspin"\n[visible]\nbackend = "pyspin"\n')
    monkeypatch.setattr("heatlight.rigs.references.black_level_dn", lambda visible: 200.0)
    with on_pyspin(monkeypatch, Blackfly(), Ax5()):
        measure_colour("mine", ask=print, only="dark-frame")
        file.write_text(f"{file.read_text()}{change}\n")
        with open_rig("mine") as rig:
            assert rig.info("visible").black_level_dn == (200 if holds else 0)
            assert rig.missing_dark_frame != holds


def test_a_failed_grey_card_keeps_the_dark_frame(simulators):
    asked = []

    def cap_and_never_uncap(instruction):
        asked.append(instruction)
        simulators[0].cover_lens()

    with refused(ShotError, "bad_grey_card", fault="is too dark"):
        measure_colour("mine", ask=cap_and_never_uncap)
    assert [instruction.split()[0] for instruction in asked] == ["Cap", "Uncap"]
    visible = load_rig("mine").visible
    assert (round(visible.black_level_dn), visible.white_balance) == (64, None)


@pytest.mark.parametrize(("typed", "words"), [("\n", "not dark"), ("", "terminal")])
def test_an_uncapped_lens_or_no_user_changes_nothing(simulators, monkeypatch, cli, typed, words):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    outcome = cli("rig", "measure", "mine", "--only", "dark-frame")
    assert outcome.status != 0
    assert words in outcome.stderr
    assert Path("mine.toml").read_text() == SMALL_RIG


def test_a_webcam_is_refused_before_the_user_is_asked(monkeypatch):
    connected = fake_webcam(monkeypatch), fake_lepton(monkeypatch)
    with connected[0], connected[1], refused(UsageError, "not_linear"):
        measure_colour("lepton-webcam", ask=pytest.fail)


@pytest.mark.parametrize(
    "visible",
    [
        'visible = {backend = "gige", black_level_dn = 1}',
        'visible.backend = "gige"\nvisible.gain_db = 2',
        '[visible]\nbackend = "gige"\nblack_level_dn = 1  # old\n[visible.nodes]\nGamma = 1.0',
        '[visible.nodes]\nGamma = 1.0\n[shot]\n[visible]\nbackend = "gige"',
    ],
)
def test_recording_changes_those_keys_alone_however_the_table_is_written(visible):
    Path("mine.toml").write_text(f'{visible}\n[thermal]\nbackend = "gige"')
    before = load_rig("mine")
    record_colour("mine", black_level_dn=12.5)
    record_colour("mine", white_balance=(2.0, 1.0, 1.5))
    recorded = before.visible.model_copy(
        update={"black_level_dn": 12.5, "white_balance": (2, 1, 1.5)}
    )
    assert load_rig("mine") == before.model_copy(update={"visible": recorded})


def test_a_hardware_preset_remembers_and_keeps_its_calibration(tmp_path):
    calibration = load_rig("boson-ids").calibration
    assert record_colour("boson-ids", black_level_dn=9) == tmp_path / "home/rigs/boson-ids.toml"
    rig = load_rig("boson-ids")
    assert (rig.visible.black_level_dn, rig.calibration) == (9, calibration)


def test_a_simulated_preset_is_never_changed(tmp_path):
    assert record_colour("sim", black_level_dn=9) is None
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("keep", [keep_dark_frame, keep_grey_card])
def test_what_cannot_be_saved_is_not_used(keep):
    with open_rig("mine") as rig:
        before = rig.info("visible")
        Path("mine.toml").write_text(broken := f"{SMALL_RIG}\nsede = 3")
        with refused(RigFileError, "not_kept"):
            keep(rig, "mine")
        assert rig.info("visible") == before
        assert rig.measured_at == {"dark-frame": None, "grey-card": None}
    assert Path("mine.toml").read_text() == broken


def test_the_times_of_measuring_outlast_the_run_and_a_new_dark_frame_outdates_the_card():
    started = datetime.now(timezone.utc)
    measure_colour("mine", ask=pytest.fail)
    with open_rig("mine") as rig:
        assert started < rig.measured_at["dark-frame"] < rig.measured_at["grey-card"]
        assert not rig.needs_grey_card
        keep_dark_frame(rig, "mine")
        assert rig.needs_grey_card
    with open_rig("mine") as rig:
        assert rig.needs_grey_card
        keep_grey_card(rig, "mine")
        assert not rig.needs_grey_card
