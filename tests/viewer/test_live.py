"""Live view, the shutter and calibration, through the server."""

import base64
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from heatlight.errors import DiskFullError
from heatlight.rigs.rig import open_rig
from heatlight.storage.session import Annotation, Session
from heatlight.viewer import live as live_frame
from heatlight.workflows.capturing import field_day as capture
from tests.storage.shots import SMALL_RIG
from tests.viewer.serving import PATIENCE_S, raw_request, request_text, serving, small_rig, until


def test_a_shot_is_saved_labelled_and_mirrored(tmp_path):
    options = {"mirror": tmp_path / "copy", "distance_m": 3.0}
    with serving(tmp_path / "day", small_rig(), **options) as (_, api):
        first = api.shoot(note="north wall", tags="sun, brick,")
        api.shoot(distance=" inf")
        for wrong in ("-1", "nan", "far", "1,000"):
            assert "Distance" in api.read("distance", text=wrong)["problem"]
            refused = api.shoot(distance=wrong)
            assert (refused["state"], refused["saved_id"]) == ("failed", None)
        assert api.rig()["distance"] == "3"
        api.write("shot-00002", "rejected", True)
        copy = Session.open(tmp_path / "copy")
        until(lambda: len(copy.shot_ids()) == len(copy.annotations()) == 2)
        assert first["saved_id"] == "shot-00001"
        assert [copy.read_shot(each).distance_m for each in copy.shot_ids()] == [3.0, math.inf]
        assert copy.annotations() == {
            "shot-00001": Annotation("north wall", ("sun", "brick")),
            "shot-00002": Annotation(rejected=True),
        }


def test_a_bad_shot_is_saved_and_called_a_retake_with_its_reason(served):
    served.simulator.cover_lens()
    attempt = served.api.shoot()
    assert (attempt["state"], attempt["saved_id"]) == ("retake", "shot-00001")
    assert "lens cap" in " ".join(attempt["reasons"])


def test_a_shot_that_cannot_be_saved_says_so_and_frees_the_shutter(served, monkeypatch):
    def full(shot):
        raise DiskFullError("The disk is full. Free some space.")

    with monkeypatch.context() as patch:
        patch.setattr(served.day.writer, "save", full)
        attempt = served.api.shoot()
    assert (attempt["state"], attempt["saved_id"]) == ("failed", None)
    assert attempt["reasons"] == ["The disk is full. Free some space."]
    assert served.api.shoot()["saved_id"] == "shot-00001"


def test_a_shot_that_fails_at_once_frees_the_shutter(served, monkeypatch):
    monkeypatch.setattr(served.day, "take", lambda *_, **__: 1 / 0)
    for _ in range(10):
        press = served.api.shoot()
        assert press["state"] == "failed"
        assert "ZeroDivisionError" in press["reasons"][0]


def test_slow_checks_of_earlier_shots_delay_no_shot(served, hold):
    gate = hold(capture, "_check")
    for _ in range(3):
        assert served.api.press()["state"] == "taking"
        until(lambda: served.api.rig()["presses"][0]["saved_id"])
    assert [press["state"] for press in served.api.rig()["presses"]] == ["saved"] * 3
    gate.release.set()
    served.api.outcome(served.api.rig()["presses"][0]["id"])


def test_during_a_shot_nothing_is_drawn_and_a_second_press_is_refused(served, hold):
    gate = hold(served.day.rig, "take_shot")
    served.api.press("first")
    assert served.api.press("second")["state"] == "failed"
    assert served.api.press("first")["state"] == "taking"  # the same press, sent twice
    assert served.api.read("live", layers="visible")["problem"] == "Taking a shot."
    assert served.api.read("preview", layers="albedo") == {"problem": "Taking a shot."}
    gate.release.set()
    served.api.outcome("first")
    assert served.api.press("second")["state"] == "failed"
    assert served.day.session.shot_ids() == ["shot-00001"]


def test_a_press_that_was_called_lost_or_is_from_an_earlier_run_is_never_taken(served):
    assert "never reached" in served.api.outcome("late")["reasons"][0]
    assert served.api.press("late")["state"] == "failed"
    assert "restarted" in served.api.press(run="earlier")["reasons"][0]
    assert served.api.rig()["presses"] == []
    forgotten = served.api.send_form("presses/gone/outcome", was_accepted=True).json()
    assert forgotten["state"] == "unknown"


def test_a_browser_that_closes_as_it_shoots_loses_nothing(served, hold):
    gate = hold(served.day.rig, "take_shot")
    body = json.dumps({"run": served.state.presses.run, "note": "kept"})
    with raw_request(served.url, request_text("POST", "/api/presses/a", body=body)):
        assert gate.reached.wait(PATIENCE_S)
    gate.release.set()
    until(served.day.session.annotations)
    assert served.day.session.annotations() == {"shot-00001": Annotation("kept")}


def test_a_session_that_is_gone_is_not_made_again_by_a_press(served, tmp_path):
    (tmp_path / "day").rename(tmp_path / "away")
    assert "is gone" in served.api.shoot()["reasons"][0]
    assert "is gone" in served.api.post("calibration/start", json={"board": "9x6"}).text
    assert not (tmp_path / "day").exists()
    (tmp_path / "away").rename(tmp_path / "day")
    assert served.api.shoot()["saved_id"] == "shot-00001"


def test_stalled_browsers_and_a_stuck_preview_hold_up_neither_stream_nor_shot(served, hold):
    gate = hold(live_frame.LiveLayers, "of")
    first = served.api.live("visible")
    with ExitStack() as browsers:
        for text in (
            request_text("GET", "/api/preview?layers=albedo") * 50,
            request_text("GET", "/api/live?layers=visible,overlay") * 500,
            request_text("POST", "/api/presses/a", headers={"content-length": 50}),
        ):
            browsers.enter_context(raw_request(served.url, text))
        assert gate.reached.wait(PATIENCE_S)
        assert served.api.live("visible", after=first["number"])["jpegs"] != first["jpegs"]
        assert served.api.shoot()["saved_id"] == "shot-00001"
        # Now with every one of the server's threads stuck behind that preview.
        for _ in range(45):
            text = request_text("GET", "/api/preview?layers=albedo")
            browsers.enter_context(raw_request(served.url, text))
        served.api.send_form("presses/b", run=served.state.presses.run)
        assert served.api.outcome("b")["saved_id"] == "shot-00002"
        gate.release.set()


@pytest.fixture
def made(monkeypatch):
    """The names of the live view's costly functions, as they are called."""
    names = []
    costly = [(live_frame, name) for name in ("edge_labels", "edge_overlay", "meters")]
    for owner, name in [*costly, (live_frame.quick, "quick_jpeg"), (live_frame.LiveLayers, "of")]:
        original = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *a, _f=original, **k: names.append(_f.__name__) or _f(*a, **k)
        )
    return names


def test_only_what_is_asked_for_is_computed(served, made):
    served.api.shoot()
    assert made == []
    served.api.live("thermal")
    assert made == ["quick_jpeg"]
    served.api.live("albedo", "shading", path="preview")
    assert made.count("of") == 1


@pytest.mark.parametrize(
    ("path", "layers"), [("live", "visible,thermal,overlay"), ("preview", "edges,albedo,shading")]
)
def test_a_second_window_is_given_the_first_ones_pictures(served, made, monkeypatch, path, layers):
    monkeypatch.setattr(live_frame, "_FRESH_S", math.inf)
    served.day.rig.calibration = None  # so that a distance changes no picture
    first = served.api.live(layers, path=path)
    if path == "preview":  # the quick pictures have moved on meanwhile
        served.api.live("visible", after=first["number"])
    made.clear()
    assert served.api.live(layers, path=path, distance="7") == first
    assert made == []
    assert served.api.live(layers, path=path, after=first["number"])["number"] > first["number"]


def test_a_window_with_another_distance_leaves_the_first_ones_albedo_alone(tmp_path, monkeypatch):
    def albedo(distances):
        """The last of these windows' pictures. All are of one unchanging pair of frames."""
        view = live_frame.LiveView(rig, lambda: None)
        answers = [view.preview(["albedo"], distance=distance) for distance in distances]
        return answers[-1]["jpegs"]["albedo"]

    with open_rig(small_rig(layout="side-by-side")) as rig:
        pair = rig.live_pair(timeout_s=PATIENCE_S)
        monkeypatch.setattr(rig, "live_pair", lambda timeout_s: pair)
        assert albedo(["0.5", "3"]) == albedo(["3"]) != albedo(["0.5"])


def test_an_old_frame_is_not_given_out_while_a_new_one_is_coming(served, hold):
    view = served.state.instrument.view
    old = until(lambda: view.stream(["thermal"]).get("number"))
    time.sleep(live_frame._FRESH_S)
    gate = hold(live_frame, "is_too_dark")
    with ThreadPoolExecutor() as windows:
        windows.submit(until, lambda: view.stream(["thermal"]).get("number"))
        assert gate.reached.wait(PATIENCE_S)
        second = windows.submit(view.frame)
        wait([second], 0.05)
        gate.release.set()
    assert second.result().number > old


def test_pictures_are_no_larger_than_asked_for(served):
    for side_px, widths in ((128, [128, 128]), (640, [160, 160])):
        jpegs = served.api.live("visible", "overlay", side_px=side_px)["jpegs"].values()
        files = [np.frombuffer(base64.urlsafe_b64decode(jpeg), np.uint8) for jpeg in jpegs]
        assert [cv2.imdecode(file, cv2.IMREAD_COLOR).shape[1] for file in files] == widths


@pytest.mark.parametrize("band", ["visible", "thermal"])
def test_a_lost_camera_gives_no_picture_until_it_is_back(served, band):
    api = served.api
    last = api.live("visible", "thermal")
    served.simulator.unplug(band)
    until(lambda: api.rig()["cameras"][band]["state"] == "lost")
    answer = api.read("live", layers=band, after=last["number"])
    assert "jpegs" not in answer
    assert f"The {band} camera is lost" in answer["problem"]
    assert api.shoot()["state"] == "failed"
    served.simulator.plug(band)
    assert api.live(band)["number"] > last["number"]


def test_the_overlay_and_labels_follow_the_calibration(served, monkeypatch):
    rig, view = served.day.rig, served.state.instrument.view
    pair = rig.live_pair(timeout_s=PATIENCE_S)
    monkeypatch.setattr(view, "frame", lambda _: live_frame.LiveFrame(1, pair, is_too_dark=False))
    exact = rig.calibration
    served.simulator.knock(5, 0)
    knocked = served.simulator.calibration()

    def pictures(calibration):
        rig.calibration = calibration
        overlay, edges = view.stream(["overlay"]), view.preview(["edges"], after=1)
        return overlay["jpegs"]["overlay"], edges["jpegs"]["edges"]

    assert pictures(exact) == pictures(exact.model_copy())
    for other in (knocked, None):
        assert not set(pictures(exact)) & set(pictures(other))


def test_decomposing_leaves_the_last_room_to_shots(served, monkeypatch):
    served.api.shoot()
    monkeypatch.setattr(served.day.writer, "free_bytes", lambda: 1000)
    assert "kept for shots" in served.api.post("shots/shot-00001/decompose", json={}).text
    assert served.api.read("status")["jobs"] == []


def test_a_burst_keeps_the_cameras_pictures_and_pauses_the_previews(served):
    api = served.api
    api.press("long", kind="burst", burst="60")
    until(lambda: api.rig()["presses"][0]["progress"][0] == "Burst")
    first = api.live("visible", "thermal")
    assert api.live("visible", after=first["number"])["number"] > first["number"]
    assert "jpegs" not in api.read("preview", layers="albedo")
    assert api.rig()["presses"][0]["state"] == "taking"
    api.send_form("presses/long/stop")
    assert api.outcome("long")["state"] == "done"
    assert (api.read("status")["shots"], api.read("status")["bursts"]) == (0, 1)


def test_a_burst_with_the_cap_on_is_a_retake_when_pressed_and_in_review(served):
    served.simulator.cover_lens()
    press = served.api.shoot(kind="burst", burst="0.3")
    assert (press["state"], press["saved_id"]) == ("retake", "burst-00001")
    details = served.api.read("shots/burst-00001/details")
    assert (details["quality"], details["reasons"][0]) == ("retake", press["reasons"][0])
    assert served.api.read("shots/burst-00001/refused") is True


def test_a_grey_card_that_the_rig_file_cannot_keep_changes_no_shot(tmp_path):
    (rig_file := tmp_path / "mine.toml").write_text(SMALL_RIG)
    with serving(tmp_path / "day", rig_file) as (page, api):
        before, gains = api.rig()["measured_at"], page.state.instrument.day.rig.info("visible")
        rig_file.write_text(SMALL_RIG + "\n[visibel")
        assert api.shoot(kind="grey-card")["state"] == "failed"
        assert api.rig()["measured_at"] == before
        shot = page.state.session.read_summary(api.shoot()["saved_id"])
    assert shot.visible_camera.white_balance == gains.white_balance
