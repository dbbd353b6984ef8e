"""`--phone` listens on a network address, so it is tried where no network can be reached."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.needs import require

ADDRESS = "192.168.77.1"
SET_UP = f'ip link set lo up && ip address add {ADDRESS}/32 dev lo && exec "$@"'
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", SET_UP, "-"]


@pytest.mark.slow
def test_the_phone_in_a_loopback_only_namespace(tmp_path):
    require(shutil.which("chromium") and find_spec("playwright"), "needs Playwright and chromium")
    require(shutil.which("ip"), "needs iproute2")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    cases = Path(__file__).with_name("phone_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", cases, "--basetemp", tmp_path / "cases"]
    outcome = subprocess.run([*ISOLATED, *command], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert "skipped" not in outcome.stdout
