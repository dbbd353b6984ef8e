"""Capture on the simulated rig, with real processes and signals."""

import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace

import psutil
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.errors import DiskFullError
from heatlight.storage.session import Session
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.burst import record_burst
from heatlight.workflows.capturing.reports import ShotPlan
from heatlight.workflows.decomposing.background import BackgroundDecomposer, Job
from heatlight.workflows.decomposing.options import DecomposeOptions
from tests.rigs.bench import Bench
from tests.storage.shots import SMALL_RIG, flip_byte

pytestmark = pytest.mark.slow
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and priorities")
SDKS = ["PySpin", "pypylon", "harvesters", "genicam", "viva_genicam"]


@pytest.fixture
def folder(tmp_path):
    """A working folder with a small rig, whose processes can import neither torch nor an SDK."""
    (tmp_path / "rig.toml").write_text(SMALL_RIG)
    for name in ("torch", *SDKS):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported ' + __name__)")
    return tmp_path


def wait_for(condition):
    while not (value := condition()):  # until the test's own time limit
        time.sleep(0.02)
    return value


def workers_of(pid):
    workers = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):  # libraries start short-lived helpers, such as uname
            if "import serve" in " ".join(child.cmdline()):
                workers.append(child)
    return workers


def test_help_loads_neither_torch_nor_an_sdk(folder):
    script = (
        "import sys; from heatlight.cli import main\n"
        "for command in ([], ['capture'], ['verify'], ['export']):\n"
        "    try: main([*command, '--help'])\n"
        "    except SystemExit as end: assert not end.code\n"
        "print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert not set(output.splitlines()[-1].split()) & {"torch", "cv2", "serial", "h5py", *SDKS}


def test_a_script_with_no_main_guard_and_no_torch_captures_and_decomposes(folder):
    (folder / "script.py").write_text(
        "from heatlight.workflows.capturing.field_day import DecomposeOptions, capture_session\n"
        "print('ran')\n"
        "options = DecomposeOptions(method='direct')\n"
        "report = capture_session('day', 'rig.toml', shots=2, decompose=options)\n"
        "print(report.partly_failed, *report.results, report.reports[0].verdict is not None)"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=folder, text=True)
    assert output == "ran\nFalse shot-00001 shot-00002 True\n"
    assert (Session.open(folder / "day").latest_result("shot-00002") / "albedo.tiff").exists()


@posix_only
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_stalled_decomposer_delays_no_shot_and_ends_with_the_capture(folder, ending):
    command = "-m heatlight capture day --rig rig.toml --interval 0 --decompose --method direct"
    with subprocess.Popen(
        [sys.executable, *command.split()],
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as run:
        try:
            (worker,) = wait_for(lambda: workers_of(run.pid))
            worker.suspend()
            count = len(Session.open(folder / "day").shot_ids())
            for _ in range(count + 2):
                assert run.stdout.readline().startswith("saved ")
            assert worker.nice() == min(psutil.Process(run.pid).nice() + 10, 19)
            run.send_signal(getattr(signal, ending))
            assert run.wait() == (130 if ending == "SIGINT" else -signal.SIGKILL)
        finally:
            run.kill()
    SessionWriter(folder / "day").close()  # the worker holds no lock
    with suppress(psutil.NoSuchProcess):  # it may be gone at any moment, which is the point
        if ending == "SIGKILL":
            worker.resume()
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_crash_or_a_bad_shot_costs_only_that_result(tmp_path, monkeypatch):
    with SessionWriter(tmp_path) as writer:
        crashed, damaged, good = map(writer.save, [render_scene(0, SMALL).shot] * 3)
    flip_byte(writer.session.shot_path(damaged), -1)
    stages = []
    with closing(BackgroundDecomposer(tmp_path)) as decomposer:
        for shot_id in (crashed, damaged, good):
            decomposer.add(shot_id, DecomposeOptions(method="direct"))
        wait_for(lambda: workers_of(os.getpid()))[0].kill()
        decomposer.wait(lambda *step: stages.append(step))
        assert decomposer.results == {good: writer.session.latest_result(good)}
        assert "process stopped" in decomposer.failures[crashed]
        assert stages[-1] == ("Decomposing", 3, 3)

        assert [job.state for job in decomposer.all()] == ["failed", "failed", "done"]
        monkeypatch.setattr(Job, "show", lambda job, stage, *_: stages.append(stage))
        decomposer.add(crashed, DecomposeOptions(method="retinex"))
        decomposer.wait()
    assert decomposer.results[crashed].parent.name.startswith("retinex")
    assert "Aligning" in stages
    assert list(decomposer.failures) == [damaged]
    assert "is damaged" in decomposer.failures[damaged]


def test_a_burst_and_a_transient_from_the_command_line(cli, folder):
    day, rig = folder / "day", folder / "rig.toml"
    outcome = cli("capture", day, "--rig", rig, "--burst", 1, "--tag", "lamp", "--json")
    (report,) = json.loads(outcome.stdout)["bursts"]
    session = Session.open(day)
    burst = session.read_burst(report["burst_id"])
    assert (outcome.status, burst.summary.finished, burst.summary.setup.rig_name) == (
        0,
        True,
        "rig",
    )
    assert session.annotations()["burst-00001"].tags == ("lamp",)
    for band in ("visible", "thermal"):
        times_ns = [frame.host_time_ns for frame in burst.frames(band)]
        assert times_ns == sorted(times_ns)
        assert len(times_ns) == report["frames"][band]
        assert len(times_ns) + report["lost_frames"][band] <= 32

    assert cli("capture", day, "--rig", rig, "--shots", 1, "--transient", 1).status == 0
    times_s = session.read_shot("shot-00001").transient.times_s
    assert times_s[0] < 0 < times_s[-1] <= 1


def test_a_burst_that_cannot_fit_is_refused_before_it_starts(cli, folder, monkeypatch):
    monkeypatch.setattr(SessionWriter, "free_bytes", lambda writer: 3_000_000)
    outcome = cli("capture", folder / "day", "--rig", folder / "rig.toml", "--burst", 60)
    assert outcome.status == 1
    assert "room for about 2.1 s" in outcome.stderr


def test_a_burst_from_an_rgb_camera_needs_room_for_three_channels(tmp_path, monkeypatch):
    bench = Bench()
    bench.visible.alter_info = lambda info: replace(info, bayer_pattern=None)
    infos = bench.visible.info, bench.thermal.info
    one_channel_bytes = sum(2 * math.prod(info.size_px) * info.frame_rate_hz for info in infos)
    monkeypatch.setattr(SessionWriter, "free_bytes", lambda writer: 2 * one_channel_bytes)
    with bench.rig() as rig, SessionWriter(tmp_path) as writer, pytest.raises(DiskFullError):
        record_burst(writer, rig, ShotPlan(burst_s=1))
