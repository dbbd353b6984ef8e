"""What only Windows can show. `make test-windows` runs these, beside the ordinary tests."""

import json
import subprocess
import sys
import time

import pytest

from heatlight.atomic import atomic_file


def test_a_rename_that_an_open_file_blocks_is_waited_out(tmp_path, monkeypatch):
    with atomic_file(tmp_path / "file") as temporary:
        temporary.write_text("whole")
        held = temporary.open()
        monkeypatch.setattr(time, "sleep", lambda seconds: held.close())
    assert held.closed
    assert (tmp_path / "file").read_text() == "whole"


@pytest.mark.timeout(1200)  # each command takes a minute to start on a busy computer
def test_a_day_is_captured_decomposed_by_two_workers_verified_and_exported(tmp_path):
    def heatlight(*arguments):
        command = [sys.executable, "-m", "heatlight", *arguments, "--json"]
        run = subprocess.run(command, cwd=tmp_path, input=b"", capture_output=True)
        assert run.returncode == 0, run.stderr.decode(errors="replace")
        return json.loads(run.stdout)

    (tmp_path / "small.toml").write_text(
        "[sim]\nvisible_size_px = [320, 240]\nthermal_size_px = [160, 120]\n"
    )
    heatlight("capture", "día 1", "--rig", "small.toml", "--shots", "2")
    heatlight("decompose", "día 1", "--method", "direct", "--workers", "2")
    assert heatlight("verify", "día 1")["shots"] == ["shot-00001", "shot-00002"]
    heatlight("export", "día 1", "--out", "set")
    assert len(list(tmp_path.glob("set/*/albedo.tiff"))) == 2
