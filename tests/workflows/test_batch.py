import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
from distributed import Client

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.errors import HeatlightError
from heatlight.storage.result import RESULT_NAMES, read_result
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing import workers
from heatlight.workflows.decomposing.batch import decompose_session, decompose_stored
from heatlight.workflows.decomposing.jobs import BatchJob
from heatlight.workflows.decomposing.options import DecomposeOptions
from tests.pairs import write_pair
from tests.refusals import refused
from tests.storage.shots import flip_byte

pytestmark = pytest.mark.slow
DIRECT = DecomposeOptions(method="direct", refine=False)


def make_session(path, count):
    shots = [render_scene(seed, SMALL).shot for seed in range(min(count, 3))]
    with SessionWriter(path) as writer:
        for index in range(count):
            writer.save(shots[index % 3])
    return writer.session


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def cluster(tmp_path):
    """A `dask scheduler` and two `dask worker` processes: (address, {name: process})."""
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", file]
            process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        processes = {"scheduler": start("scheduler", "--port", "0")}
        for name in ("left", "right"):
            processes[name] = start("worker", "--no-nanny", "--nthreads", "1", "--name", name)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"], processes


def test_a_real_cluster_loses_a_worker_and_no_shot(cli, cluster, tmp_path):
    address, processes = cluster
    session = make_session(tmp_path / "day", 12)
    corrupt = session.shot_path("shot-00005")
    flip_byte(corrupt, corrupt.stat().st_size // 2)
    killed = []
    with Client(address, set_as_default=False) as watcher:
        watcher.wait_for_workers(2, timeout=120)
        names = {at: info["name"] for at, info in watcher.scheduler_info()["workers"].items()}

        def kill_a_busy_worker(stage, done, total):
            busy = [names[at] for at, tasks in watcher.processing().items() if tasks]
            if done and busy and not killed:
                processes[busy[0]].kill()
                killed.append(done)

        report = decompose_session(session.path, DIRECT, kill_a_busy_worker, scheduler=address)
    assert killed
    assert [failure.name for failure in report.failed] == ["shot-00005"]
    assert "damaged" in report.failed[0].reason
    assert report.decomposed == [name for name in session.shot_ids() if name != "shot-00005"]
    for name in report.decomposed:
        assert {path.name for path in (report.results / name).iterdir()} == set(RESULT_NAMES)

    again = ("decompose", session.path, "--method", "direct", "--no-refine", "--scheduler", address)
    outcome = cli(*again, "--json")
    assert outcome.status == 1
    assert json.loads(outcome.stdout)["skipped"] == report.decomposed
    assert "shot-00005 failed" in outcome.stderr


@pytest.mark.acceptance
def test_a_scheduler_that_dies_is_named(cluster, tmp_path):
    address, processes = cluster
    session = make_session(tmp_path / "day", 12)

    def kill_the_scheduler(stage, done, total):
        if done:
            processes["scheduler"].kill()

    with refused(HeatlightError, "scheduler_lost"):
        decompose_session(session.path, DIRECT, kill_the_scheduler, scheduler=address)


def test_a_shot_that_kills_its_worker_fails_alone_and_no_port_is_opened(tmp_path, monkeypatch):
    session = make_session(tmp_path / "day", 5)
    session.annotate("shot-00004", rejected=True)
    for_shot = BatchJob.for_shot
    reads = {"shot-00001": partial(os._exit, 1), "shot-00002": partial(int, "a bug")}

    def sabotaged(freshness, shot_id, *more):
        job = for_shot(freshness, shot_id, *more)
        return replace(job, read=reads.get(shot_id, job.read))

    listening, earlier = set(), set(psutil.Process().children())

    def listeners(process):
        with suppress(psutil.NoSuchProcess):
            return {c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        return set()

    def note_listeners(*_):
        for process in {psutil.Process(), *psutil.Process().children()} - earlier:
            listening.update(listeners(process))

    monkeypatch.setattr(BatchJob, "for_shot", sabotaged)
    before = listeners(psutil.Process())
    report = decompose_session(session.path, DIRECT, note_listeners, workers=1)
    assert report.decomposed == ["shot-00003", "shot-00005"]
    assert report.rejected == ["shot-00004"]
    assert report.failed[0].code == "worker_died"
    assert "a bug" in report.failed[1].reason
    assert listening - before == set()
    assert set(psutil.Process().children()) == earlier


def test_a_plain_script_is_killed_and_resumed_with_the_same_results(tmp_path):
    session = make_session(tmp_path / "day", 6)
    script = tmp_path / "no_main_guard.py"
    script.write_text(
        "import sys\n"
        "from heatlight.workflows.decomposing.batch import DecomposeOptions, decompose_session\n"
        "def stall(stage, done, total):\n"
        "    if done == 2:\n"
        "        print(flush=True), sys.stdin.read()\n"
        "options = DecomposeOptions(method='direct', refine=False)\n"
        "decompose_session('day', options, stall, workers=1)\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, script], cwd=tmp_path, env=environment, **pipes) as run:
        assert run.stdout.readline()
        (worker,) = psutil.Process(run.pid).children()
        run.kill()
    wait_until(lambda: is_gone(worker))
    leftover = session.latest_result("shot-00001").with_name(".shot-00003.0a1b2c3d.partial")
    leftover.mkdir()

    report = decompose_session(session.path, DIRECT, workers=2)
    assert (report.skipped, report.decomposed) == (session.shot_ids()[:2], session.shot_ids()[2:])
    assert not leftover.exists()
    # Shots three apart are the same scene.
    albedos = [read_result(report.results / name).albedo for name in session.shot_ids()]
    np.testing.assert_array_equal(albedos[:3], albedos[3:])
    shutil.rmtree(report.results)
    alone = read_result(decompose_stored(session.path, "shot-00001", DIRECT))
    np.testing.assert_array_equal(alone.albedo, albedos[0])


@pytest.mark.acceptance
def test_the_default_method_gives_the_same_bits_with_any_number_of_workers(tmp_path):
    session, albedos = make_session(tmp_path / "day", 4), []
    for count in (1, 2):
        report = decompose_session(session.path, workers=count)
        albedos.append([read_result(report.results / name).albedo for name in session.shot_ids()])
        shutil.rmtree(report.results)
    np.testing.assert_array_equal(*albedos)
    np.testing.assert_array_equal(albedos[0][0], albedos[0][3])
    alone = read_result(decompose_stored(session.path, "shot-00001"))
    np.testing.assert_array_equal(alone.albedo, albedos[0][0])


def test_a_few_shots_need_no_workers_and_a_cut_result_is_made_again(tmp_path, monkeypatch):
    monkeypatch.delattr(workers, "WorkerPool")
    session, steps = make_session(tmp_path / "day", 3), []
    flip_byte(session.shot_path("shot-00002"), -1)
    report = decompose_session(session.path, DIRECT, lambda *step: steps.append(step))
    assert (report.decomposed, len(report.failed)) == (["shot-00001", "shot-00003"], 1)
    assert steps == [("Decomposing", done, 3) for done in range(4)]
    albedo = report.results / "shot-00003" / "albedo.tiff"
    whole = albedo.read_bytes()
    albedo.write_bytes(whole[:4096])
    report = decompose_session(session.path, DIRECT)
    assert (report.skipped, report.decomposed) == (["shot-00001"], ["shot-00003"])
    assert albedo.read_bytes() == whole


@pytest.mark.skipif(os.name != "posix", reason="links need rights on Windows")
def test_a_broken_link_costs_only_its_pair(cli, tmp_path):
    write_pair(tmp_path / "in", "wall")
    (tmp_path / "in" / "yard_vis.png").symlink_to("absent")
    (tmp_path / "in" / "yard_thr.png").symlink_to("absent")
    outcome = cli("decompose", tmp_path / "in", "--out", tmp_path / "out", "--method", "direct")
    assert (outcome.status, "1 decomposed" in outcome.stdout) == (1, True)
    assert "yard_vis.png does not exist" in outcome.stderr


def test_a_folder_of_pairs_is_decomposed_and_a_changed_pair_is_done_again(cli, tmp_path):
    write_pair(tmp_path / "in", "wall")
    write_pair(tmp_path / "in", "yard", thermal=np.full((192, 256), 30_000))
    write_pair(tmp_path / "in", "lone")[1].unlink()
    arguments = ("decompose", tmp_path / "in", "--out", tmp_path / "out", "--workers", 1)
    arguments += ("--method", "direct", "--no-refine")
    outcome = cli(*arguments)
    assert outcome.status == 1
    assert "1 decomposed, 0 already done, 1 failed" in outcome.stdout
    assert "yard failed: The thermal image is flat" in outcome.stderr
    assert "lone_visible.png" in outcome.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["wall"]
    for path in (tmp_path / "in").glob("yard*"):
        path.unlink()
    assert "0 decomposed, 1 already done, 0 failed" in cli(*arguments).stdout
    write_pair(tmp_path / "in", "wall", seed=1)
    assert "1 decomposed, 0 already done, 0 failed" in cli(*arguments).stdout


def test_a_session_takes_no_out_and_no_file_options(cli, tmp_path):
    session = make_session(tmp_path / "day", 1)
    assert cli("decompose", session.path, "--out", tmp_path / "out").status == 2
    assert "--black-hot" in cli("decompose", session.path, "--black-hot").stderr


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with refused(HeatlightError, "no_scheduler"):
            decompose_session(make_session(tmp_path / "day", 1).path, DIRECT, scheduler=address)


@pytest.mark.parametrize("address", ["127.0.0.1", "http://127.0.0.1:1"])
def test_an_address_that_is_no_schedulers_makes_no_client(address, monkeypatch):
    monkeypatch.setattr("distributed.Client", None)
    with refused(HeatlightError, "no_scheduler"), workers.cluster_workers(address):
        pass


def test_a_wrong_option_or_a_shared_failure_is_told_once(cli, tmp_path):
    for name in ("wall", "yard"):
        write_pair(tmp_path / "in", name, thermal=np.full((192, 256), 30_000))
    arguments = ("decompose", tmp_path / "in", "--out", tmp_path / "out", "--method", "direct")
    outcome = cli(*arguments, "--palette", "irn")
    assert (outcome.status, outcome.stderr.count("unknown palette")) == (2, 1)
    assert "wall, yard failed: The thermal image is flat" in cli(*arguments, "--no-refine").stderr


def test_workers_that_cannot_start_are_explained(tmp_path, monkeypatch):
    session = make_session(tmp_path / "day", 1)
    monkeypatch.setenv("PYTHONHASHSEED", "not a number")
    with refused(HeatlightError, "no_worker"):
        decompose_session(session.path, DIRECT, workers=1)


def test_each_worker_gets_one_of_the_allowed_gpus(monkeypatch):
    def devices():
        return [workers.worker_variables(i, 2)["CUDA_VISIBLE_DEVICES"] for i in range(3)]

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert devices() == ["0", "1", "0"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 5")
    assert devices() == ["3", "5", "3"]
    assert workers.default_worker_count(gpus=2) == 2
