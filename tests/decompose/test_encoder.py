"""The pretrained encoder: what it computes, and a computer that does not have it."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from heatlight import DecomposeOptions, decompose_session, split
from heatlight.decompose import methods
from heatlight.decompose.default import pretrained
from heatlight.decompose.default.trained import embedding_of
from heatlight.errors import MissingDependencyError, UnusablePairError
from heatlight.storage.result import record_in
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.background import BackgroundDecomposer
from tests.pairs import scene, write_pair
from tests.video.clips import Clip, courtyard, stretched, write_video


def test_it_computes_what_the_transformers_library_does(encoder):
    y, x = np.indices((42, 56))
    checks = (x // 9 + y // 11) % 2 * 0.8 + 0.1
    visible = np.dstack([0.5 + 0.4 * np.sin(x / 5), 0.5 + 0.4 * np.cos(y / 7), checks])
    # From the hidden states of `Dinov2Model` in transformers 5.27.
    theirs = [0.0064, 0.0121, 0.0303, 0.0100, -0.0051, 0.0061, -0.0256, 0.0022]
    for exposure in (1, 1e-6, 6e4):
        found = embedding_of(np.float32(exposure * visible))
        np.testing.assert_allclose(found[::150, 1, 2], theirs, atol=1e-4)


@pytest.fixture
def offline(tmp_path):
    """The command line on a computer that has no network, and has never had one."""

    def run(*arguments):
        command = [sys.executable, "-m", "heatlight", *map(str, arguments), "--json"]
        variables = os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.slow
def test_without_it_a_batch_says_so_and_is_done_again_only_for_the_better(
    encoder, offline, cli, tmp_path
):
    pytest.importorskip("torch")
    write_pair(tmp_path / "in")
    arguments = "decompose", tmp_path / "in", "--out", tmp_path / "out"

    def made():
        record = json.loads((tmp_path / "out/wall/result.json").read_text())
        return record["settings"]["encoder"], [concern["code"] for concern in record["concerns"]]

    offline(*arguments)
    assert made() == (False, ["no_encoder"])
    assert cli(*arguments).status == 0
    assert made() == (True, [])
    assert offline(*arguments)["skipped"] == ["wall"]
    assert made() == (True, [])


@pytest.mark.slow
def test_without_it_a_session_keeps_its_better_results(encoder, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    with SessionWriter(tmp_path) as writer:
        first = writer.save(scene().shot)
        best = decompose_session(tmp_path).results
        second = writer.save(scene(1).shot)
    monkeypatch.setattr(methods, "has_encoder", lambda: False)
    report = decompose_session(tmp_path)
    assert (report.skipped, report.decomposed) == ([first], [second])
    latest = [writer.session.latest_result(name).parent for name in (first, second)]
    assert latest == [best, report.results] != [best, best]


@pytest.mark.slow
def test_the_page_uses_it_as_soon_as_it_is_downloaded(encoder, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    with SessionWriter(tmp_path / "day") as writer:
        shot_id = writer.save(scene().shot)
    model = pretrained.cached_file().parents[2]
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))

    def is_used():
        background.add(shot_id, DecomposeOptions())
        background.wait()
        return record_in(background.results[shot_id]).settings["encoder"]

    with closing(BackgroundDecomposer(tmp_path / "day")) as background:
        assert not is_used()
        shutil.copytree(model, tmp_path / "hub" / model.name)
        assert is_used()


@pytest.mark.slow
def test_without_it_video_and_the_doctor_say_so(encoder, offline, cli, tmp_path):
    visible, thermal = zip(*Clip(courtyard(1, 260)).pairs(3), strict=True)
    write_video(tmp_path / "v.mp4", visible)
    write_video(tmp_path / "t.mp4", map(stretched, thermal))
    arguments = "decompose", tmp_path / "v.mp4", tmp_path / "t.mp4", "--out", tmp_path / "out"
    assert [concern["code"] for concern in offline(*arguments)["concerns"]] == ["no_encoder"]
    assert json.loads(cli(*arguments, "--json").stdout)["settings"]["encoder"]
    assert offline(*arguments)["settings"]["encoder"]
    checks = offline("doctor", "--rig", "sim")["checks"]
    assert ("warning", "no_encoder") in [(check["status"], check["code"]) for check in checks]


def test_a_worker_is_told_whether_to_use_it(encoder):
    assert DecomposeOptions().loaded().settings.encoder is True


def test_no_loading_outlives_a_refusal_for_a_forked_process_to_wait_on(monkeypatch):
    monkeypatch.setattr(methods, "load_graphs", lambda **_: time.sleep(1))
    with pytest.raises(UnusablePairError):
        split(np.zeros((48, 64, 3)), np.zeros((48, 64)))
    assert not [each for each in threading.enumerate() if each.name.startswith("load")]


@pytest.mark.parametrize("keeps_its_size", [False, True])
def test_a_file_cut_short_is_named(encoder, tmp_path, monkeypatch, keeps_its_size):
    whole = pretrained.encoder_file().read_bytes()
    (path := tmp_path / "model.safetensors").write_bytes(whole[:100_000])
    if keeps_its_size:
        os.truncate(path, len(whole))
    monkeypatch.setattr(pretrained, "encoder_file", lambda: path)
    with pytest.raises(MissingDependencyError) as raised:
        pretrained.encoder_weights.__wrapped__()
    assert raised.value.code == "damaged_encoder"
    assert str(path) in str(raised.value)
