"""Live view, the shutter and calibration, through the server."""

import base64
import math
import threading
from contextlib import ExitStack
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from heatlight.errors import DiskFullError
from heatlight.storage.session import Annotation, Session
from heatlight.viewer.live import frame as live_frame
from heatlight.viewer.live.shutter import ShutterRelease
from heatlight.workflows.capturing import field_day as capture
from heatlight.workflows.capturing.plan import ShotPlan
from tests.viewer.serving import PATIENCE_S, raw_request, request_text, serving, small_rig, until


@pytest.fixture
def hold(monkeypatch):
    """`hold(owner, name)` makes calls of that function wait, until `.release` is set."""
    gate = SimpleNamespace(reached=threading.Event(), release=threading.Event())

    def install(owner, name):
        original = getattr(owner, name)

        def held(*arguments, **keywords):
            gate.reached.set()
            gate.release.wait(PATIENCE_S)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, held)
        return gate

    yield install
    gate.release.set()


def test_a_shot_is_saved_labelled_and_mirrored(tmp_path):
    options = {"mirror": tmp_path / "copy", "distance_m": 3.0}
    with serving(tmp_path / "day", small_rig(), **options) as (_, api):
        first = api.shoot(note="north wall", tags="sun, brick,")
        api.send_form("distance", distance=" inf")
        api.shoot()
        api.send_form("distance", distance="2,5")
        for wrong in ("-1", "nan", "far", "1,000"):
            assert "distance" in api.post("distance", json={"distance": wrong}).json()["error"]
        assert api.rig()["distance"] == "2.5"
        api.send_form("shots/shot-00002/annotation", rejected=True)
        copy = Session.open(tmp_path / "copy")
        until(lambda: len(copy.shot_ids()) == len(copy.annotations()) == 2)
        assert first["shot_id"] == "shot-00001"
        assert [copy.read_shot(each).distance_m for each in copy.shot_ids()] == [3.0, math.inf]
        assert copy.annotations() == {
            "shot-00001": Annotation("north wall", ("sun", "brick")),
            "shot-00002": Annotation(rejected=True),
        }


def test_a_bad_shot_is_saved_and_called_a_retake_with_its_reason(served):
    served.simulator.cover_lens()
    attempt = served.api.shoot()
    assert (attempt["state"], attempt["shot_id"]) == ("retake", "shot-00001")
    assert "lens cap" in " ".join(attempt["reasons"])


def test_a_shot_that_cannot_be_saved_says_so_and_frees_the_shutter(served, monkeypatch):
    def full(shot):
        raise DiskFullError("The disk is full. Free some space.")

    with monkeypatch.context() as patch:
        patch.setattr(served.day.writer, "save", full)
        attempt = served.api.shoot()
    assert (attempt["state"], attempt["shot_id"]) == ("failed", None)
    assert attempt["reasons"] == ["The disk is full. Free some space."]
    assert served.api.shoot()["shot_id"] == "shot-00001"


def test_a_shot_that_fails_at_once_frees_the_shutter():
    def refuse(**_):
        raise DiskFullError("The disk is full. Free some space.")

    day = SimpleNamespace(listener=None, shoot=refuse, record_failure=lambda error: None)
    for _ in range(20):
        shutter = ShutterRelease(day)
        shutter.press(ShotPlan())
        shutter.close()
        assert shutter.attempts[0].state == "failed"


def test_slow_checks_of_earlier_shots_delay_no_shot(served, hold):
    gate = hold(capture, "_check")
    for _ in range(3):
        assert served.api.send_form("shoot").json() == {"started": True}
        until(lambda: served.api.rig()["attempts"][0]["shot_id"])
    assert [attempt["state"] for attempt in served.api.rig()["attempts"]] == ["saved"] * 3
    gate.release.set()


def test_during_a_shot_nothing_is_drawn_and_a_second_press_does_nothing(served, hold):
    gate = hold(served.day.rig, "take_shot")
    served.api.send_form("shoot")
    assert served.api.send_form("shoot").json() == {"started": False}
    assert served.api.read("live", layer="visible")["problem"] == "Taking a shot."
    assert served.api.read("preview", layer="albedo")["jpegs"] == {}
    gate.release.set()
    served.api.outcome()
    assert served.day.session.shot_ids() == ["shot-00001"]


def test_a_browser_that_closes_as_it_shoots_loses_nothing(served, hold):
    gate = hold(served.day.rig, "take_shot")
    with raw_request(served.url, request_text("POST", "/api/shoot", body='{"note": "kept"}')):
        assert gate.reached.wait(PATIENCE_S)
    gate.release.set()
    until(served.day.session.annotations)
    assert served.day.session.annotations() == {"shot-00001": Annotation("kept")}


def test_stalled_browsers_and_a_stuck_preview_hold_up_neither_stream_nor_shot(served, hold):
    gate = hold(live_frame, "decompose_pair")
    first = served.api.live("visible")
    with ExitStack() as browsers:
        for text in (
            request_text("GET", "/api/preview?layer=albedo") * 50,
            request_text("GET", "/api/live?layer=visible&layer=overlay") * 500,
            request_text("POST", "/api/shoot", headers={"content-length": 50}),
        ):
            browsers.enter_context(raw_request(served.url, text))
        assert gate.reached.wait(PATIENCE_S)
        assert served.api.live("visible", after=first["number"])["jpegs"] != first["jpegs"]
        assert served.api.shoot()["shot_id"] == "shot-00001"
        # Now with every one of the server's threads stuck behind that preview.
        for _ in range(45):
            text = request_text("GET", "/api/preview?layer=albedo")
            browsers.enter_context(raw_request(served.url, text))
        served.api.send_form("shoot")
        until(lambda: len(served.day.session.shot_ids()) == 2)
        gate.release.set()


def test_only_what_is_asked_for_is_computed(served, monkeypatch):
    made = []
    for name in ("quick_jpeg", "decompose_pair", "edge_labels", "edge_overlay", "visible_meter"):
        original = getattr(live_frame, name)
        monkeypatch.setattr(
            live_frame, name, lambda *a, _f=original, **k: made.append(_f.__name__) or _f(*a, **k)
        )
    served.api.shoot()
    assert made == []
    served.api.live("thermal")
    assert made == ["quick_jpeg"]
    served.api.live("albedo", "shading", path="preview")
    assert made.count("decompose_pair") == 1


def test_pictures_are_no_larger_than_asked_for(served):
    for side_px, widths in ((128, [128, 128]), (640, [160, 160])):
        jpegs = served.api.live("visible", "overlay-small", side_px=side_px)["jpegs"].values()
        files = [np.frombuffer(base64.urlsafe_b64decode(jpeg), np.uint8) for jpeg in jpegs]
        assert [cv2.imdecode(file, cv2.IMREAD_COLOR).shape[1] for file in files] == widths


@pytest.mark.parametrize("band", ["visible", "thermal"])
def test_a_lost_camera_gives_no_picture_until_it_is_back(served, band):
    api = served.api
    last = api.live("visible", "thermal")
    served.simulator.unplug(band)
    until(lambda: api.rig()["cameras"][band]["state"] == "lost")
    answer = api.read("live", layer=band, after=last["number"])
    assert answer["jpegs"] == {}
    assert f"The {band} camera is lost" in answer["problem"]
    assert api.shoot()["state"] == "failed"
    served.simulator.plug(band)
    assert api.live(band)["number"] > last["number"]


def test_the_overlay_and_labels_follow_the_calibration(served):
    pair, exact = served.day.rig.live_pair(timeout_s=PATIENCE_S), served.day.rig.calibration
    served.simulator.knock(5, 0)
    knocked = served.simulator.calibration()

    def pictures(calibration):
        frame = live_frame.LiveFrame(1, pair, calibration, None)
        return frame.jpeg("overlay"), frame.jpeg("edges")

    assert pictures(exact) == pictures(exact.model_copy())
    for other in (knocked, None):
        assert not set(pictures(exact)) & set(pictures(other))


def test_decomposing_leaves_the_last_room_to_shots(served, monkeypatch):
    served.api.shoot()
    monkeypatch.setattr(served.day.writer, "free_bytes", lambda: 1000)
    assert "kept for shots" in served.api.post("shots/shot-00001/decompose", json={}).text
    assert served.api.read("status")["decomposing"] == {}
