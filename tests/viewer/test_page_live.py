"""Live and Calibrate in Chromium: second windows, keys, small screens and wrong input."""

import re
import threading

import numpy as np
import pytest

from heatlight.errors import ShotError
from heatlight.rigs.rig_file import load_rig
from heatlight.storage.session import Annotation
from heatlight.workflows.calibrating.live import LiveCalibration
from tests.storage.shots import SMALL_RIG
from tests.viewer.looking import IS_WHOLLY_SEEN, MEAN_LEVEL, check_readable, wait_for
from tests.viewer.serving import BOARD_SIZES, serving, small_rig

pytestmark = pytest.mark.slow


def test_of_two_browsers_that_press_together_only_one_is_told_saved(served, hold, open_tab, expect):
    gate = hold(served.day.rig, "take_shot")
    first, second = open_tab(served.url), open_tab(served.url, "phone")
    for tab, note in ((first, "first"), (second, "second")):
        tab.locator("#next-note").fill(note)
    first.locator("#shutter").click()
    wait_for(first, gate.reached.is_set)
    second.locator("#shutter").click(force=True)
    expect(second.locator("#attempt-reasons")).to_contain_text("another window")
    expect(second.locator("#next-labels")).to_have_text("Next: second", use_inner_text=True)
    gate.release.set()
    expect(first.locator("#attempt")).to_contain_text("Saved shot-00001")
    expect(second.locator("#earlier-attempts")).to_contain_text("Another window: Saved shot-00001")
    expect(second.locator("#attempt")).to_have_text("Not takenNothing saved")
    assert served.day.session.annotations() == {"shot-00001": Annotation("first")}


def test_space_and_enter_do_what_the_button_says(served, open_tab, expect):
    tab = open_tab(served.url)
    keys, hint = tab.keyboard, tab.locator("#shutter-key")
    tab.locator("#magnify").press("Space")
    expect(tab.locator("#magnify")).to_have_attribute("aria-pressed", "true")
    expect(hint).to_have_text("Esc, then space")
    tab.locator("#next-note").press("Space")
    expect(hint).to_have_text("Esc, then space")
    expect(tab.locator("#attempt")).to_have_text("Ready")
    keys.press("Escape")
    expect(hint).to_have_text("space bar")
    keys.press("Space")
    expect(tab.locator("#attempt")).to_contain_text("Saved shot-00001")
    tab.locator("#shutter").focus()
    keys.down("Enter")
    expect(tab.locator("#attempt")).to_contain_text("Saved shot-00002")
    press_id = tab.locator("#attempt").get_attribute("data-press")
    keys.down("Enter")  # a repeat
    assert tab.locator("#attempt").get_attribute("data-press") == press_id


def test_a_phone_shows_whole_pictures_with_their_warnings_both_ways_up(served, open_tab, expect):
    tab = open_tab(served.url, "sideways", pictures=True)
    tab.locator("#previews").tap()
    visible, thermal = (tab.locator("#tiles .large .picture").nth(index) for index in (0, 1))
    expect(tab.locator(".meter").last).to_contain_text("°C")
    assert visible.locator("canvas").evaluate(MEAN_LEVEL) > 80

    def range_c():
        return float(np.ptp([float(n) for n in re.findall(r"\d+\.\d", span.inner_text())]))

    span = tab.locator(".meter .exposure").last
    whole_c = range_c()
    tab.locator("#magnify").tap()
    wait_for(tab, lambda: range_c() < whole_c - 1)
    served.simulator.cover_lens()
    expect(tab.locator("#warnings")).to_contain_text("Too dark")
    wait_for(tab, lambda: visible.locator("canvas").evaluate(MEAN_LEVEL) < 20)
    for width, height in ((844, 390), (390, 844), (360, 640), (667, 375)):
        tab.set_viewport_size({"width": width, "height": height})
        for part in (visible, thermal, tab.locator("#warnings"), tab.locator("#magnify")):
            assert part.evaluate(IS_WHOLLY_SEEN), (width, part)
        expect(tab.locator("#shutter")).to_be_in_viewport(ratio=1)
        small = thermal.bounding_box()
        thermal.tap()
        assert thermal.evaluate(IS_WHOLLY_SEEN), width
        assert all(
            thermal.bounding_box()[side] > 1.25 * small[side] for side in ("width", "height")
        )
        thermal.tap()
        check_readable(tab)
    served.simulator.show_scene()
    expect(tab.get_by_text("Too dark. Is")).to_be_hidden()


def test_a_vanished_session_shows_and_bad_news_follows_the_user(served, hold, open_tab, expect):
    gate, folder = hold(served.day.rig, "take_shot"), served.day.session.path
    tab = open_tab(served.url)
    tab.locator("#shutter").click()
    wait_for(tab, gate.reached.is_set)
    tab.get_by_role("link", name="Calibrate").click()
    folder.rename(folder.with_name("away"))
    expect(tab.locator("#alarm")).to_contain_text("is gone, so nothing can be saved")
    gate.release.set()
    expect(tab.locator(".press-notice")).to_contain_text("Not taken. Nothing saved")
    folder.with_name("away").rename(folder)
    expect(tab.locator("#alarm")).to_be_hidden()
    tab.get_by_role("button", name="Dismiss").click()
    expect(tab.locator(".press-notice")).to_be_hidden()


def test_a_dark_frame_a_grey_card_and_a_burst_need_no_terminal(tmp_path, open_tab, expect):
    (rig_file := tmp_path / "mine.toml").write_text(SMALL_RIG)
    with serving(tmp_path / "day", rig_file) as (page, _):
        tab, session = open_tab(page.url + "#calibrate"), page.state.session
        for name in ("dark-frame", "grey-card"):
            expect(tab.locator(f"#{name}-in-use")).to_contain_text("No measurement")
            tab.locator(f"#{name}").click()
            expect(tab.locator(f"#{name}-outcome")).to_contain_text("kept in mine.toml")
            expect(tab.locator(f"#{name}-in-use")).to_contain_text(name.replace("-", " "))
            expect(tab.locator(f"#{name}-in-use")).to_contain_text("Last measured")
        expect(tab.locator("#grey-card-advice")).to_be_hidden()
        tab.locator("#dark-frame").click()
        expect(tab.locator("#grey-card-advice")).to_contain_text("needs the grey card")
        expect(tab.locator("#dark-frame-outcome")).to_contain_text("measure the grey card")
        check_readable(tab)
        assert load_rig(rig_file).visible.black_level_dn == pytest.approx(64, abs=1)
        assert load_rig(rig_file).visible.white_balance[0] > 1.2

        rig_file.write_text(SMALL_RIG + "\n[visibel")
        in_use = tab.locator("#grey-card-in-use").inner_text()
        tab.locator("#grey-card").click()
        expect(tab.locator("#grey-card-outcome")).to_contain_text("nothing has changed")
        expect(tab.locator("#grey-card-in-use")).to_have_text(in_use)

        tab.get_by_role("link", name="Live").click()
        expect(tab.locator("#warnings")).to_have_text("Measure the grey card again.")
        tab.locator("#take").select_option("burst")
        tab.locator("#next-note").fill("a cloud")
        tab.locator("#distance").fill("7")
        tab.locator("#burst").fill("0,5 s")
        tab.get_by_role("button", name="Record").click()
        expect(tab.locator("#attempt")).to_have_text("RecordedSaved burst-00001")
        tab.locator("#burst").fill("10 min")
        tab.get_by_role("button", name="Record").click()
        expect(tab.locator("#attempt")).to_have_text("RecordingBurst")
        expect(tab.locator("#burst-time")).to_have_text(re.compile(r"0:0[1-9] elapsed, 9:5\d left"))
        tab.keyboard.press("Escape")
        expect(tab.locator("#attempt")).to_have_text("RecordedSaved burst-00002")
        expect(tab.locator("#attempt-reasons")).to_contain_text("stopped early")

        expect(tab.locator("#session")).to_contain_text("0 shots · 2 bursts")
        tab.locator("#attempt a").click()
        expect(tab.locator(".card .name")).to_have_text(["burst-00002", "burst-00001"])
        expect(tab.locator(".card img[src]")).to_have_count(2)
        expect(tab.locator("#shot-reasons")).to_contain_text("stopped early")
        tab.keyboard.press("ArrowRight")
        expect(tab.locator("#shot-name")).to_have_text("burst-00001")
        expect(tab.locator("#shot-facts")).to_contain_text(re.compile(r"0\.[3-5] sDistance7 m"))
        expect(tab.locator("img#burst-picture")).to_have_js_property("naturalWidth", 160)
        expect(tab.locator("#note")).to_have_value("a cloud")
        tab.locator("#tags").fill("sky")
        expect(tab.locator("#note-state")).to_have_text("Saved.")
        assert session.annotations()["burst-00001"].tags == ("sky",)
        check_readable(tab)
        assert tab.errors == []
    for name, is_whole in (("burst-00001", True), ("burst-00002", False)):
        assert session.read_burst(name).summary.finished is is_whole
        assert next(session.read_burst(name).frames("visible")).pixels_dn.shape == (120, 160)
        assert session.annotations()[name].note == "a cloud"


def test_a_prompt_stays_while_the_progress_goes_on(served, monkeypatch, open_tab, expect):
    def take_shot(*, human, progress, **_):
        human.prompt("lamp_on")
        progress("Warming", 1, 2)
        is_seen.wait()
        return real()

    is_seen, real = threading.Event(), served.day.rig.take_shot
    monkeypatch.setattr(served.day.rig, "take_shot", take_shot)
    tab = open_tab(served.url)
    try:
        tab.locator("#shutter").click()
        expect(tab.locator("#attempt")).to_have_text("Hold stillWarming")
        expect(tab.locator("#prompt")).to_have_text("Switch the lamp on now.")
    finally:
        is_seen.set()


def test_a_refusal_goes_once_it_is_no_longer_true(served, open_tab, expect):
    tab = open_tab(served.url + "#calibrate")
    error, start = tab.locator("#board-error"), tab.get_by_role("button", name="Start calibrating")
    tab.get_by_label("Square, mm").fill("big")
    start.click()
    expect(error).to_contain_text("Square cannot be “big”")
    tab.get_by_label("Square, mm").fill("2.5 cm")
    expect(error).to_be_hidden()
    tab.get_by_label("Inner corners").fill("99x6")
    start.click()
    expect(error).to_contain_text("3 to 50 points a side")
    served.api.send_form("calibration/start", board="7x5")  # as another window would
    expect(tab.locator("#board-name")).to_have_text("7x5 chessboard")
    expect(error).to_be_hidden()


@pytest.mark.parametrize(
    ("board", "advice"),
    [
        ({"board_held": "absent"}, "whole board"),
        pytest.param({"board_held": "cropped"}, "whole board", marks=pytest.mark.acceptance),
        pytest.param({"board_pattern": "circles"}, "circle", marks=pytest.mark.acceptance),
        ({"board_points": (7, 5)}, "7x5"),
    ],
)
def test_no_board_size_is_invented(tmp_path, monkeypatch, open_tab, expect, board, advice):
    said, offer = [], LiveCalibration.offer

    def overheard(*arguments, **keywords):
        said.append((step := offer(*arguments, **keywords)).message)
        return step

    monkeypatch.setattr(LiveCalibration, "offer", overheard)
    with serving(tmp_path, small_rig(**BOARD_SIZES, **board)) as (page, api):
        tab = open_tab(page.url + "#calibrate")
        tab.get_by_role("button", name="Start calibrating").click()
        wait_for(tab, lambda: len(said) >= 3)
        expect(tab.locator("#guidance")).to_contain_text(advice)
        check_readable(tab)
        assert api.calibrator()["taken"] == 0
        if "board_held" in board:
            expect(tab.locator("#use-other-board")).to_be_hidden()
        else:
            tab.locator("#use-other-board").click()
            expect(tab.locator("#poses-text")).to_have_text(re.compile("^[1-9]"))
    true_size = "{}x{}".format(*board.get("board_points", (9, 6)))
    assert set(re.findall(r"\d+x\d+", " ".join(said))) <= {true_size, "9x6"}


def test_a_stop_that_is_lost_says_so_and_is_sent_again(served, open_tab, expect):
    tab = open_tab(served.url)
    tab.locator("#take").select_option("burst")
    tab.locator("#burst").fill("10 min")
    tab.locator("#shutter").click()
    expect(tab.locator("#attempt")).to_have_text("RecordingBurst")
    tab.locator("#shutter").click(force=True)
    expect(tab.locator("#attempt-reasons")).to_contain_text("second tap took nothing")
    tab.route("**/stop", lambda route: route.abort())
    tab.locator("#stop-burst").click()
    expect(tab.locator("#stop-lost")).to_contain_text("may still be running")
    assert served.api.rig()["presses"][0]["state"] == "taking"
    tab.unroute("**/stop")
    expect(tab.locator("#attempt")).to_have_text("RecordedSaved burst-00001")
    expect(tab.locator("#stop-lost")).to_be_hidden()


def test_a_tap_during_a_measurement_and_its_refusal_are_both_told_in_live(
    served, monkeypatch, open_tab, expect
):
    def refuse(*_):
        is_seen.wait()
        raise ShotError("Light is getting in.")

    is_seen = threading.Event()
    monkeypatch.setattr("heatlight.viewer.shutter.keep_dark_frame", refuse)
    tab = open_tab(served.url + "#calibrate")
    try:
        tab.locator("#dark-frame").click()
        wait_for(tab, served.state.instrument.shutter.taking)
        tab.get_by_role("link", name="Live").click()
        tab.locator("#shutter").click(force=True)
        expect(tab.locator("#attempt")).to_have_text("Not takenNothing saved")
        expect(tab.locator("#attempt-reasons")).to_contain_text("busy with a dark frame.")
    finally:
        is_seen.set()
    expect(tab.locator(".press-notice")).to_contain_text("dark frame: Not taken. Light is getting")


def test_a_window_knows_its_own_shots_after_many_refusals(served, open_tab, expect):
    tab = open_tab(served.url)
    tab.locator("#shutter").click()
    expect(tab.locator("#attempt")).to_contain_text(re.compile("(Good|Weak|Retake)Saved"))
    tab.locator("#distance").fill("far")
    for _ in range(12):
        with tab.expect_response("**/api/presses/*"):
            tab.locator("#shutter").click()
        expect(tab.locator("#attempt")).to_have_text("Not takenNothing saved")
    expect(tab.locator("#earlier-attempts > div").last).to_have_text(
        re.compile("^Saved shot-00001")
    )
