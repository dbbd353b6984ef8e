"""Runs the USB cameras' tests again, with the installed OpenCV in place of our fake of it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.capture.v4l2.emulator import ACTIVE_FLAG
from tests.needs import require

HERE = Path(__file__).parent


@pytest.mark.skipif(sys.platform != "linux", reason="V4L2 is Linux's")
def test_usb_cameras_through_real_opencv(tmp_path):
    """Not marked slow, so that it also runs on the oldest OpenCV."""
    require(shutil.which("cc"), "needs a C compiler")
    library = tmp_path / "preload.so"
    build = ["cc", "-shared", "-fPIC", "-Wall", "-o", library, HERE / "preload.c"]
    subprocess.run(build, check=True)
    files = [HERE.parent / f"test_{name}.py" for name in ("uvc", "boson", "contract")]
    selection = "(test_uvc or test_boson or uvc-) and not windows and not interpreter"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *files],
        env={**os.environ, "LD_PRELOAD": str(library), ACTIVE_FLAG: "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
