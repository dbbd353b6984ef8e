"""Review, with no rig."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import numpy as np
import psutil
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.model.calibration import Calibration
from heatlight.model.shot import Take
from heatlight.storage.result import read_result
from heatlight.storage.session import MAX_NOTE_CHARACTERS, Annotation, Session
from heatlight.storage.writer import SessionWriter
from heatlight.viewer.gallery import PAGE_SHOTS, Review
from heatlight.viewer.marks import Step
from tests.storage.shots import burst_frames, flip_byte, make_shot, save_burst, save_shots, snapshot
from tests.viewer.serving import PATIENCE_S, serving, until


def readings(api, shot_id, x, y):
    found = api.read(f"shots/{shot_id}/pixel", x=x, y=y)
    return {name: (value, unit) for name, value, unit in found}


def listed(api, **query):
    return [int(card["id"][5:]) for card in api.read("shots", **query)["cards"]]


def test_review_follows_a_capture_and_rejecting_deletes_nothing(tmp_path):
    with SessionWriter(tmp_path) as writer, serving(tmp_path) as (_, api):
        assert listed(api) == []
        for seed in range(3):
            writer.save(make_shot(seed))
        before = snapshot(tmp_path / "shots")
        api.write("shot-00001", "note", "Façade, north")
        api.write("shot-00001", "tags", "sun, wall")
        api.write("shot-00001", "rejected", True)
        assert listed(api) == [3, 2, 1]
        assert listed(api, show="kept") == [3, 2]
        assert listed(api, show="rejected") == listed(api, search="FAÇADE sun") == [1]
        assert snapshot(tmp_path / "shots") == before
        assert "No rig" in api.get("live?layers=visible").json()["error"]


def test_a_change_to_an_old_version_is_refused_and_one_sent_twice_is_not(tmp_path):
    session = save_shots(tmp_path, 1)
    with serving(tmp_path) as (_, api):

        def write(field, text):
            return api.send_form(f"shots/shot-00001/{field}", value=text, version=empty).json()

        empty = api.read("shots/shot-00001")["note"]["version"]
        for _ in range(2):
            assert write("note", "first")["is_saved"]
            assert write("tags", " a,b ,a,")["now"]["value"] == "a, b"
        refused = write("note", "second")
    assert (refused["is_saved"], refused["now"]["value"]) == (False, "first")
    assert session.annotations() == {"shot-00001": Annotation("first", ("a", "b"))}
    assert len(session.notes.read()) == 2


def test_the_gallery_places_every_shot_so_that_the_arrows_can_leave_an_unlisted_one(tmp_path):
    save_shots(tmp_path, PAGE_SHOTS + 3).annotate("shot-00003", rejected=True)
    with serving(tmp_path) as (_, api):
        places = list(api.read("shots", show="kept")["page_of"].items())
    assert places[-4:-1] == [("shot-00004", 0), ("shot-00003", None), ("shot-00002", 1)]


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
        assert ["problem" in card for card in api.read("shots")["cards"]][::2] == [False, True]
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
        now = api.write("shot-00001", "note", "\x01" * MAX_NOTE_CHARACTERS)["now"]["version"]
        refused = api.post("shots/shot-00001/note", json={"value": "x" * 200_000, "version": now})
    assert "100,000 characters" in refused.json()["error"]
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
        assert "disparity" not in api.read("shots/shot-00001/details")["layers"]
        assert "outside" in api.get("shots/shot-00001/pixel?x=-1&y=0").json()["error"]


@pytest.mark.slow
def test_decomposing_reports_progress_and_refuses_a_bad_pair_unless_forced(tmp_path):
    shot = render_scene(0, SMALL).shot
    with SessionWriter(tmp_path) as writer:
        writer.save(shot)
        writer.save(replace(shot, thermal=Take(np.full_like(shot.thermal.pixels_dn, 30_000))))

    def decompose(shot_id, **form):
        api.send_form(f"shots/{shot_id}/decompose", method="direct", **form)
        first = jobs("waiting", "running")
        until(lambda: not jobs("waiting", "running"))
        return first, api.read(f"shots/{shot_id}/details")

    def jobs(*states):
        return [job["shot_id"] for job in api.read("status")["jobs"] if job["state"] in states]

    with serving(tmp_path) as (_, api):
        assert "Decompose it first" in api.get("shots/shot-00001/layers/albedo").text
        progress, details = decompose("shot-00001")
        assert list(progress) == ["shot-00001"]
        assert details["layers"][3:6] == ["albedo", "shading", "confidence"]
        albedo = read_result(writer.session.latest_result("shot-00001")).albedo
        shown = readings(api, "shot-00001", 100, 20)["Albedo"][0].split()
        np.testing.assert_allclose(np.array(shown, float), albedo[20, 100], rtol=0.01)

        _, details = decompose("shot-00002")
        assert details["is_refused"]
        assert "albedo" not in details["layers"]
        assert jobs("failed") == ["shot-00002"]
        assert "--" not in api.read("status")["jobs"][-1]["problem"]
        assert "albedo" in decompose("shot-00002", force=True)[1]["layers"]
        assert jobs("failed") == []
        assert [card["result"] for card in api.read("shots")["cards"]] == ["unusable", "good"]


def test_a_correction_that_is_stale_or_gives_no_result_is_not_kept(tmp_path):
    with SessionWriter(tmp_path) as writer:
        writer.save(render_scene(0, SMALL).shot)
    with serving(tmp_path) as (_, api):

        def correct(tool, *points, **step):
            return api.correct(tool=tool, points=points, **step)

        for refusal, words in (
            (correct("same-light", (5, 5), (5, 5)), "one point"),
            (correct("same-light", (5, 5), (160, 5)), "off the image"),
            (correct("mask", (80, 60), radius_px=200), "whole picture"),
            (correct("reference", (0, 0), (150, 110), albedo="0.18"), "0,0 (151x111 pixels)"),
            (correct("reference", (0, 0), (3, 3), albedo="18"), "Patch's albedo"),
        ):
            assert words in refusal["error"]
        assert writer.session.corrections_stamps() == {}
        version = correct("mask", (80, 60), radius_px=5)["marks_version"]
        assert "another window" in correct("restore")["error"]
        assert writer.session.corrections_stamps() == {"shot-00001": version}


def test_a_step_is_answered_with_its_own_version_while_another_window_corrects(tmp_path, hold):
    """Undo sends that version back, and must not take the other window's mark with it."""
    with SessionWriter(tmp_path) as writer:
        writer.save(render_scene(0, SMALL).shot)
    review, gate = Review(writer.session), hold(Review, "details")
    steps = [Step(tool="mask", points=[(x, 60)], radius_px=5) for x in (40, 80)]
    with ThreadPoolExecutor() as windows:
        first = windows.submit(review.correct, "shot-00001", steps[0])
        assert gate.reached.wait(PATIENCE_S)
        own = writer.session.corrections_stamp("shot-00001")
        gate.reached.clear()
        second = windows.submit(review.correct, "shot-00001", steps[1])
        gate.reached.wait(1)
        gate.release.set()
    assert first.result()[1]["marks_version"] == second.result()[0] == own


@pytest.mark.slow
def test_cancelling_a_running_job_ends_its_process_and_the_next_job_runs(tmp_path):
    with SessionWriter(tmp_path) as writer:
        writer.save(render_scene(0, SMALL).shot)
    others = set(psutil.Process().children())
    with serving(tmp_path) as (_, api):
        first = api.send_form("shots/shot-00001/decompose").json()
        api.send_form("shots/shot-00001/decompose", method="retinex")
        (worker,) = until(lambda: set(psutil.Process().children()) - others)
        api.send_form(f"jobs/{first['id']}/cancel")
        assert not worker.is_running()
        until(lambda: [job["state"] for job in api.read("status")["jobs"]] == ["cancelled", "done"])
    assert [read_result(each).method for each in writer.session.results("shot-00001")] == [
        "retinex"
    ]


def test_bursts_are_listed_among_the_shots_and_a_damaged_one_spoils_nothing(tmp_path):
    with SessionWriter(tmp_path) as writer:
        for _ in range(2):
            save_burst(writer, burst_frames(2))
        burst = writer.session.read_burst("burst-00002")
        for hours in (-2, -1, 1):
            writer.save(make_shot(taken_at=burst.summary.setup.taken_at + timedelta(hours=hours)))
    next((tmp_path / "bursts/burst-00001").glob("*.h5")).write_bytes(b"cut")
    with serving(tmp_path) as (_, api):
        names = [card["id"] for card in api.read("shots")["cards"]]
        assert names == ["shot-00003", "burst-00002", "shot-00002", "shot-00001", "burst-00001"]
        assert api.read("shots/burst-00001")["problem"]
        api.write("burst-00002", "note", "a cloud")
        assert api.read("shots", search="cloud")["cards"] == [api.read("shots/burst-00002")]
        assert "has no burst" in api.get("shots/burst-00003").text
        assert "has no burst" in api.post("shots/burst-00003/decompose", json={}).text
