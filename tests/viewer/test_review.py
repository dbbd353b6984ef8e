"""Review, with no rig."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.model.calibration import Calibration
from heatlight.model.shot import Take
from heatlight.storage.result import read_result
from heatlight.storage.session import MAX_NOTE_CHARACTERS, Session
from heatlight.storage.writer import SessionWriter
from heatlight.viewer.review.gallery import PAGE_SHOTS
from tests.storage.shots import flip_byte, make_shot, save_shots, snapshot
from tests.viewer.serving import serving, until


def readings(api, shot_id, x, y):
    found = api.read(f"shots/{shot_id}/pixel", x=x, y=y)
    return {each["name"]: (each["value"], each["unit"]) for each in found}


def listed(api, **query):
    return [int(card["shot_id"][5:]) for card in api.read("shots", **query)["cards"]]


def test_review_follows_a_capture_and_rejecting_deletes_nothing(tmp_path):
    with SessionWriter(tmp_path) as writer, serving(tmp_path) as (_, api):
        assert listed(api) == []
        for seed in range(3):
            writer.save(make_shot(seed))
        before = snapshot(tmp_path / "shots")
        api.send_form("shots/shot-00001/annotation", note="Façade, north", tags="sun, wall")
        api.send_form("shots/shot-00001/annotation", rejected=True)
        assert listed(api) == [3, 2, 1]
        assert listed(api, show="kept") == [3, 2]
        assert listed(api, show="rejected") == listed(api, search="FAÇADE sun") == [1]
        assert snapshot(tmp_path / "shots") == before
        assert "--rig" in api.post("shoot", json={}).json()["error"]


def test_a_page_of_the_gallery_opens_only_its_own_shots(tmp_path, monkeypatch):
    save_shots(tmp_path, PAGE_SHOTS + 2)
    opened, read_summary = [], Session.read_summary
    monkeypatch.setattr(
        Session, "read_summary", lambda self, name: opened.append(name) or read_summary(self, name)
    )
    with serving(tmp_path) as (_, api):
        assert api.read("status")["shots"] == PAGE_SHOTS + 2
        assert listed(api, page=1) == [2, 1]
        assert opened == ["shot-00002", "shot-00001"]
        assert listed(api, page=99) == [2, 1]


def test_a_damaged_shot_is_named_and_spoils_no_other(tmp_path):
    session = save_shots(tmp_path, 3)
    session.shot_path("shot-00001").write_bytes(b"")
    flip_byte(session.shot_path("shot-00002"), -10)
    with serving(tmp_path) as (_, api):
        assert [bool(card["problem"]) for card in api.read("shots")["cards"]][::2] == [False, True]
        for shot_id in ("shot-00001", "shot-00002", "shot-00009"):
            for part in ("details", "thumbnail"):
                assert shot_id in api.get(f"shots/{shot_id}/{part}").json()["error"]
        assert api.get("shots/shot-00003/thumbnail").content.startswith(b"\xff\xd8")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_folder_name_in_another_encoding_breaks_no_answer(tmp_path):
    session = save_shots(tmp_path / os.fsdecode(b"caf\xe9"), 1)
    session.shot_path("shot-00001").write_bytes(b"")
    with serving(session.path) as (_, api):
        assert api.read("status")["session"].startswith("caf")
        assert "shot-00001" in api.read("shots")["cards"][0]["problem"]


def test_the_longest_note_fits_a_request_and_a_longer_one_is_explained(tmp_path):
    session = save_shots(tmp_path, 1)
    with serving(tmp_path) as (_, api):
        api.send_form("shots/shot-00001/annotation", note="\x01" * MAX_NOTE_CHARACTERS)
        refused = api.post("shots/shot-00001/annotation", json={"note": "x" * 200_000})
    assert refused.json()["error"].startswith("Check the note.")
    assert session.annotations()["shot-00001"].note == "\x01" * MAX_NOTE_CHARACTERS


def test_only_a_radiometric_camera_reads_in_degrees(tmp_path):
    half_seen = Calibration.from_homography(
        np.eye(3), visible_size_px=(64, 48), thermal_size_px=(32, 24), origin="exact"
    )
    thermal = Take(np.full((24, 32), 30_015, np.uint16))
    shot = make_shot(size_px=(64, 48), thermal=thermal, calibration=half_seen, transient=None)
    with SessionWriter(tmp_path) as writer:
        writer.save(shot)
        writer.save(replace(shot, thermal_camera=replace(shot.thermal_camera, radiometry=None)))
    with serving(tmp_path) as (_, api):
        assert readings(api, "shot-00001", 9, 9)["Thermal"] == ("27.0", "°C")
        assert readings(api, "shot-00002", 9, 9)["Thermal"] == ("30,015", "counts, scale unknown")
        assert "not seen" in readings(api, "shot-00001", 60, 9)["Thermal"][0]
        assert "outside" in api.get("shots/shot-00001/pixel?x=-1&y=0").json()["error"]


@pytest.mark.slow
def test_decomposing_reports_progress_and_refuses_a_bad_pair_unless_forced(tmp_path):
    shot = render_scene(0, SMALL).shot
    with SessionWriter(tmp_path) as writer:
        writer.save(shot)
        writer.save(replace(shot, thermal=Take(np.full_like(shot.thermal.pixels_dn, 30_000))))

    def decompose(shot_id, **form):
        ended = api.read("status")["jobs_ended"]
        api.send_form(f"shots/{shot_id}/decompose", method="direct", **form)
        first = api.read("status")
        until(lambda: api.read("status")["jobs_ended"] > ended)
        return first["decomposing"], api.read(f"shots/{shot_id}/details")

    with serving(tmp_path) as (_, api):
        assert "Decompose it first" in api.get("shots/shot-00001/layers/albedo").text
        progress, details = decompose("shot-00001")
        assert list(progress) == ["shot-00001"]
        assert details["layers"][-3:] == ["albedo", "shading", "confidence"]
        albedo = read_result(writer.session.latest_result("shot-00001")).albedo
        shown = readings(api, "shot-00001", 100, 20)["Albedo"][0].split()
        np.testing.assert_allclose(np.array(shown, float), albedo[20, 100], rtol=0.01)

        _, details = decompose("shot-00002")
        assert details["is_refused"]
        assert "albedo" not in details["layers"]
        assert list(api.read("status")["not_decomposed"]) == ["shot-00002"]
        assert "albedo" in decompose("shot-00002", force=True)[1]["layers"]
        assert api.read("status")["not_decomposed"] == {}
