"""Runs the GigE and pylon tests, the contract's among them, in a network namespace of their own."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.capture.genicam.loopback import ARAVIS, INSIDE_FLAG
from tests.needs import require

HERE = Path(__file__).parent
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


@pytest.mark.slow
def test_gige_cameras_in_a_loopback_only_namespace():
    require(importlib.util.find_spec("viva_genicam"), "viva-genicam is not installed")
    require(importlib.util.find_spec("pypylon"), "pypylon is not installed")
    require(shutil.which(ARAVIS) and shutil.which("ip"), "needs aravis-tools and iproute2")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this user cannot make a network namespace")
    files = [HERE.parent / "test_contract.py", HERE / "in_namespace.py"]
    result = subprocess.run(
        [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env={**os.environ, INSIDE_FLAG: "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
