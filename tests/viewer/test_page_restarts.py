"""The page in Chromium while its server, a real process, is stopped, killed and started again."""

import re
from urllib.parse import urlsplit

import pytest

from heatlight.storage.session import Annotation, Session
from heatlight.storage.writer import SessionWriter
from tests.storage.shots import make_shot, save_shots
from tests.viewer import process
from tests.viewer.looking import check_readable, wait_for
from tests.viewer.serving import Api, serving, small_rig

pytestmark = pytest.mark.slow
JUDGED = "(Good|Weak|Retake)"


def test_a_kill_at_any_stage_of_a_shot_is_reported_as_it_was(view, open_tab, expect):
    stages = {
        process.BEFORE_THE_CAMERAS: "Not takenNothing saved",
        process.BEFORE_THE_FILE: "Not takenNothing saved",
        process.BEFORE_THE_NOTE: "Not checkedSaved shot-00002",
        process.BEFORE_THE_CHECK: "Not checkedSaved shot-00003",
    }
    view.start(hold=process.BEFORE_THE_CAMERAS)
    tab = open_tab(view.url)
    for (stage, outcome), next_stage in zip(stages.items(), [*stages, None][1:], strict=True):
        tab.locator("#next-note").fill(stage)
        tab.locator("#shutter").click()
        view.wait_until_held()
        view.kill()
        expect(tab.locator("#attempt")).to_contain_text(re.compile("Not known|Not checked"))
        if stage == process.BEFORE_THE_FILE:  # the next shot on disk is then not the press's
            with SessionWriter(view.session) as writer:
                writer.save(make_shot())
        view.start(hold=next_stage)
        expect(tab.locator("#attempt")).to_have_text(outcome)
        expect(tab.locator("#attempt-reasons")).to_contain_text("heatlight stopped before")
    tab.reload()
    expect(tab.locator("#attempt")).to_have_text(outcome)
    check_readable(tab)
    tab.locator("#shutter").click()
    expect(tab.locator("#attempt")).to_have_text(re.compile(f"{JUDGED}Saved shot-00004"))
    notes = {name: each.note for name, each in Session.open(view.session).annotations().items()}
    assert notes == {
        "shot-00002": process.BEFORE_THE_NOTE,
        "shot-00003": process.BEFORE_THE_CHECK,
        "shot-00004": process.BEFORE_THE_CHECK,
    }


def test_a_normal_stop_finishes_the_shot_and_the_fields_outlive_it(view, open_tab, expect):
    tab = open_tab(view.start("--distance", "3", hold=process.BEFORE_THE_FILE)["url"])
    typed = {"#distance": "12 m", "#next-tags": "sun, wall", "#next-note": "north"}
    for field, text in typed.items():
        tab.locator(field).fill(text)
    tab.locator("#shutter").click()
    view.wait_until_held()
    view.interrupt()
    view.release()
    assert view.wait() == 130
    expect(tab.locator("#alarm")).to_contain_text("lost")
    expect(tab.locator("#attempt")).to_have_text(re.compile(f"{JUDGED}Saved shot-00001"))

    view.start()
    expect(tab.locator("#alarm")).to_be_hidden()
    tab.locator("#shutter").click()
    expect(tab.locator("#attempt")).to_have_text(re.compile(f"{JUDGED}Saved shot-00002"))
    tab.reload()
    for field, text in typed.items():
        expect(tab.locator(field)).to_have_value(text)
    tab.locator("#distance").fill("12 paces")
    expect(tab.locator("#distance-error")).to_contain_text("Distance cannot be “12 paces”")
    tab.locator("#shutter").click()
    expect(tab.locator("#attempt")).to_have_text("Not takenNothing saved")
    tab.locator("#distance").fill("12")
    expect(tab.locator("#distance-error")).to_be_hidden()
    session = Session.open(view.session)
    assert [session.read_summary(name).distance_m for name in session.shot_ids()] == [12, 12]
    assert set(session.annotations().values()) == {Annotation("north", ("sun", "wall"))}


def test_a_press_that_crosses_a_restart_is_not_taken_late(view, open_tab, expect):
    tab, held = open_tab(view.start()["url"]), []
    tab.route("**/api/presses/*", lambda route: held.append(route), times=1)
    tab.locator("#shutter").click()
    wait_for(tab, lambda: held)
    view.kill()
    view.start()
    held[0].continue_()
    expect(tab.locator("#attempt")).to_have_text("Not takenNothing saved")
    tab.get_by_role("link", name="Review").click()
    expect(tab.locator("#review-message")).to_have_text("This session has no shots yet.")


def test_a_window_writes_nothing_into_the_next_session(view, tmp_path, open_tab, expect):
    first, second = save_shots(view.session, 1), save_shots(tmp_path / "other", 1)
    tab = open_tab(view.start(rig=False)["url"])
    expect(tab.locator("#pixel")).to_contain_text("°C")
    view.stop()
    tab.locator("#note").fill("of the first day")
    view.session = second.path
    view.start(rig=False)
    expect(tab.locator("#alarm")).to_contain_text("now serves another session, other")
    expect(tab.locator("#unsaved")).to_contain_text("of the first day")
    check_readable(tab)
    tab.get_by_role("button", name="Open that session").click()
    expect(tab.locator("#session")).to_contain_text("other")
    expect(tab.locator("#pixel")).to_contain_text("°C")
    expect(tab.locator("#note")).to_have_value("")
    view.stop()
    view.session = first.path
    view.start(rig=False)
    tab.get_by_role("button", name="Open that session").click()
    wait_for(tab, lambda: first.annotations() == {"shot-00001": Annotation("of the first day")})
    assert second.annotations() == {}


def test_a_decomposition_that_a_restart_drops_says_so(view, open_tab, expect):
    save_shots(view.session, 1)
    hold = "heatlight.workflows.decomposing.background:decompose_in_worker"
    tab = open_tab(view.start(rig=False, hold=hold)["url"])
    expect(tab.locator("#pixel")).to_contain_text("°C")
    tab.locator("#force:visible, #decompose:enabled").click()
    expect(tab.locator(".job")).to_be_visible()
    view.kill()
    view.start(rig=False)
    expect(tab.locator("#job-error")).to_contain_text("restarted before this was decomposed")


def test_poses_and_the_board_outlive_a_kill(view, open_tab, expect):
    sizes = "visible_size_px = [320, 240]\nthermal_size_px = [160, 128]"
    view.rig.write_text(f"[sim]\n{sizes}\nboard_points = [6, 4]\n")
    tab = open_tab(view.start()["url"] + "#calibrate")
    tab.get_by_label("Inner corners").fill("6x4")
    tab.get_by_role("button", name="Start calibrating").click()
    expect(tab.locator("#poses-text")).to_have_text(re.compile("^[4-9] of"))
    view.kill()
    view.start()
    tab.reload()
    expect(tab.locator("#guidance")).to_contain_text("poses from before heatlight stopped are kept")
    kept = int(tab.locator("#poses-text").inner_text())
    tab.get_by_role("button", name="Finish now").click()
    expect(tab.locator("#guidance")).to_contain_text("calibration. The")
    expect(tab.locator("#calibration-summary")).to_contain_text(f"{kept} p")
    expect(tab.get_by_label("Inner corners")).to_have_value("6x4")
    check_readable(tab)
    assert kept >= 4
    assert not (view.session / "page/poses").exists()


def test_cancel_and_ctrl_c_do_not_wait_for_a_search_that_never_ends(view, open_tab, expect):
    hold = "heatlight.workflows.calibrating.live:LiveCalibration.offer"
    tab = open_tab(view.start(hold=hold)["url"] + "#calibrate")
    tab.get_by_label("Inner corners").fill("50x50")
    tab.get_by_role("button", name="Start calibrating").click()
    view.wait_until_held()
    tab.get_by_role("button", name="Cancel").click()
    expect(tab.get_by_role("button", name="Start calibrating")).to_be_visible()
    with Api(view.url) as api:
        assert api.shoot()["saved_id"] == "shot-00001"
    view.stop()


def test_a_grey_card_that_a_restart_forgot_is_not_said_to_be_in_use(tmp_path, open_tab, expect):
    with serving(tmp_path, small_rig()) as (page, _):
        tab = open_tab(page.url + "#calibrate")
        tab.locator("#grey-card").click()
        expect(tab.locator("#grey-card-outcome")).to_contain_text("in use, but not saved")
    with serving(tmp_path, small_rig(), port=urlsplit(page.url).port):
        expect(tab.locator("#grey-card-outcome")).to_contain_text("before heatlight was restarted")
        expect(tab.locator("#grey-card-in-use")).to_contain_text("from the camera")
