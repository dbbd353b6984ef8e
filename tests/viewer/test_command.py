"""`heatlight view`."""

import asyncio
import json
import signal
import socket
import subprocess
import sys

import pytest
import uvicorn

from heatlight.storage.writer import SessionWriter
from tests.storage.shots import SMALL_RIG, save_shots
from tests.viewer.serving import PATIENCE_S, Api, raw_request, request_text, serving


def test_a_browser_that_connects_as_the_page_closes_does_not_keep_it_open(tmp_path, monkeypatch):
    shutdown, browsers = uvicorn.Server.shutdown, []

    async def connected_meanwhile(server, sockets):
        path = "/api/shots/shot-00001/note"
        half_sent = request_text("POST", path, headers={"content-length": 50})
        browsers.append(raw_request(page.url, half_sent))
        await asyncio.sleep(0.2)
        await asyncio.wait_for(shutdown(server, sockets), 20)
        browsers.pop().close()

    monkeypatch.setattr(uvicorn.Server, "shutdown", connected_meanwhile)
    with serving(save_shots(tmp_path, 1).path) as (page, api):
        api.read("status")
    assert not browsers


def test_a_port_in_use_is_named_and_no_session_is_made(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("view", tmp_path / "day", "--rig", "sim", "--port", port)
    assert outcome.status == 1
    assert f"Port {port} is in use" in outcome.stderr
    assert not (tmp_path / "day").exists()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ((), 1, "there is no such folder"),
        (("--mirror", "copy"), 2, "--mirror is for new shots"),
        (("--address", "127.0.0.2"), 2, "Add --phone"),
        (("--rig", "sim", "--distance", "0"), 2, "distance of 0 m"),
        (("--rig", "sim", "--calibration", "absent.json"), 1, "absent.json"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(cli, tmp_path, options, status, message):
    outcome = cli("view", tmp_path / "day", "--port", 0, *options)
    assert (outcome.status, outcome.stdout) == (status, "")
    assert message in outcome.stderr
    assert not (tmp_path / "day").exists()


def test_a_second_writer_is_refused(cli, tmp_path):
    with SessionWriter(tmp_path):
        assert cli("view", tmp_path, "--rig", "sim", "--port", 0).status == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_ending_it_saves_the_shot_under_way_despite_a_stalled_browser(tmp_path, ending):
    rig = tmp_path / "rig.toml"
    rig.write_text(SMALL_RIG.replace("shutter_s = 0.05", "shutter_s = 1"))
    command = ["-m", "heatlight", "view", tmp_path / "day", "--rig", rig, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *command], **pipes) as process:
        try:
            url = json.loads("".join(process.stdout.readline() for _ in range(4)))["url"]
            half_sent = request_text("POST", "/api/presses/a", headers={"content-length": 50})
            with raw_request(url, half_sent), Api(url) as api:
                api.press()
                process.send_signal(ending)
                stdout, stderr = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    assert (process.returncode, stdout) == (130, "")
    assert "saved shot-00001" in stderr
    assert "Traceback" not in stderr
    with SessionWriter(tmp_path / "day") as writer:
        assert writer.session.shot_ids() == ["shot-00001"]
