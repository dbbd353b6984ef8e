import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from heatlight.cli import main
from heatlight.decompose.default.pretrained import has_encoder
from tests.needs import require

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference scenes, which may not be redistributed with the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("HEATLIGHT_REFERENCE_DATA", default))
    require(folder.is_dir(), "no reference data: set HEATLIGHT_REFERENCE_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def encoder():
    require(has_encoder(), "DINOv2's weights are absent, and cannot be downloaded")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(capfd):
    """Run the command line in this process: `cli("verify", session, "--json").stdout`."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Outcome(exit_info.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def stepped_clock(monkeypatch):
    """Simulated rigs run on it, in place of the real clock."""
    from tests.rigs.stepped_clock import install_stepped_clock

    return install_stepped_clock(monkeypatch)


@pytest.fixture(autouse=True)
def _private_home(tmp_path_factory, monkeypatch):
    """Presets keep their calibrations in the user's own folder, which tests must not touch."""
    monkeypatch.setenv("HEATLIGHT_HOME", str(tmp_path_factory.mktemp("home")))
