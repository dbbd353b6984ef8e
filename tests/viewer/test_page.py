"""The page itself, in Chromium."""

import re
from urllib.parse import urljoin

import httpx
import pytest

from heatlight.calibration.files import load_calibration
from heatlight.storage.session import Annotation, Session
from tests.storage.shots import save_shots
from tests.viewer.looking import check_readable
from tests.viewer.serving import BOARD_SIZES, another_site, serving, small_rig, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("screen", ["laptop", pytest.param("phone", marks=pytest.mark.acceptance)])
def test_calibrate_shoot_decompose_tag_and_review(tmp_path, open_tab, expect, screen):
    with serving(tmp_path, small_rig(**BOARD_SIZES)) as (page, _):
        tab, requested = open_tab("about:blank", screen, pictures=True), []
        tab.on("request", lambda request: requested.append(request.url))
        tab.goto(page.url)

        def press(role, name):
            control = tab.get_by_role(role, name=name).first
            control.tap() if screen == "phone" else control.click()

        press("link", "Calibrate")
        tab.get_by_label("Square, mm").fill("40")
        press("button", "Start calibrating")
        expect(tab.locator("#board-tiles .aside")).to_have_text(["board found"] * 2)
        expect(tab.locator("#coverage-text")).to_have_text(re.compile("[1-9][0-9]%"))
        expect(tab.locator("#board-tiles polygon").first).to_be_attached()
        expect(tab.locator("#guidance")).to_have_text(re.compile("calibration. The next shot uses"))
        expect(tab.locator("#calibration-summary")).to_contain_text("thermal pixels")
        expect(tab.locator("#in-use-text")).to_contain_text("poses of a 9x6 chessboard")
        expect(tab.locator("#board-tiles polygon")).to_have_count(0)
        check_readable(tab)
        press("link", "Open its report")
        expect(tab.locator("#report-picture")).not_to_have_js_property("naturalWidth", 0)
        expect(tab.locator("#report-summary")).to_contain_text("thermal pixels")
        press("button", "Close")

        press("link", "Live")
        expect(tab.locator("#tiles .picture:visible")).to_have_count(6)
        expect(tab.locator("#tiles .veil:visible")).to_have_count(0)
        expect(tab.locator(".meter")).to_contain_text([re.compile(r"clipped.*Focus \d"), "°C"])
        expect(tab.locator("#shutter")).to_be_in_viewport(ratio=1)
        press("button", "Previews")
        tab.locator("#next-tags").fill("sun")
        press("button", "Shoot")
        expect(tab.locator("#attempt")).to_have_text(re.compile("(Good|Retake)Saved shot-00001"))
        check_readable(tab)

        press("link", "shot-00001")
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "thermal")
        tab.get_by_label("Method").select_option("direct")
        press("button", "Decompose")
        expect(tab.locator(".job")).to_be_visible()
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "albedo")
        tab.get_by_label("Left layer").select_option("confidence")
        expect(tab.locator("#left-picture")).to_have_js_property("naturalWidth", 320)
        tab.locator("#wipe-position").fill("20")
        expect(tab.locator("#right-picture")).to_have_css("clip-path", "inset(0px 0px 0px 20%)")
        press("application", "The shot")
        expect(tab.locator("#pixel")).to_have_text(re.compile(r"Pixel1[56]\d, 1[12]\d.*°C.*Albedo"))
        tab.locator("#tags").press("End")
        tab.keyboard.type(", wall")
        tab.keyboard.press("Tab")
        tab.keyboard.type("by the door")
        press("button", "Reject")
        expect(tab.locator(".card")).to_have_text("shot-00001sun, wall, by the doorRejected")
        check_readable(tab)
        assert tab.errors == []
        tab.close()

    session = Session.open(tmp_path)
    assert session.annotations() == {"shot-00001": Annotation("by the door", ("sun", "wall"), True)}
    made = load_calibration(tmp_path / "calibration.json")
    assert session.read_shot("shot-00001").calibration == made
    assert all(url.removeprefix("blob:").startswith(urljoin(page.url, "/")) for url in requested)


def test_the_keyboard_alone_shoots_and_reviews(tmp_path, open_tab, expect):
    with serving(tmp_path, small_rig()) as (page, api):
        tab = open_tab(page.url, pictures=True)
        keys = tab.keyboard
        expect(tab.locator("#shutter")).to_be_visible()
        assert "token" not in tab.url
        tab.locator("#next-note").press_sequentially("a r 2")  # neither shoots nor leaves
        keys.press("Enter")
        keys.press("2")
        expect(tab.locator("#tiles figcaption b:visible")).to_have_text("Thermal")
        with tab.expect_request(re.compile("magnified=true.*layers=thermal$")):
            keys.press("m")
        for number in (1, 2):
            keys.press("Space")
            expect(tab.locator("#attempt")).to_contain_text(f"Saved shot-0000{number}")
        keys.press("r")
        expect(tab.locator("#shot-name")).to_have_text("shot-00002")
        expect(tab.locator(".card")).to_have_count(2)
        keys.press("Space")
        keys.press("ArrowRight")
        expect(tab.locator("#shot-name")).to_have_text("shot-00001")
        keys.press("x")
        expect(tab.locator(".card").last).to_contain_text("Rejected")
        expect(tab.locator("#pixel")).to_contain_text("53, 40")
        tab.locator("#wipe").press("Shift+ArrowLeft")
        expect(tab.locator("#pixel")).to_contain_text("33, 40")
        assert len(api.rig()["presses"]) == 2
        assert tab.errors == []
    assert Session.open(tmp_path).annotations() == {
        "shot-00001": Annotation("a r 2", rejected=True),
        "shot-00002": Annotation("a r 2"),
    }


def test_a_lost_camera_a_stalled_stream_and_a_lost_server_all_show(tmp_path, open_tab, expect):
    with serving(tmp_path, small_rig()) as (page, _):
        tab = open_tab(page.url, pictures=True)
        simulator = page.state.instrument.day.rig.simulator
        veil = tab.locator("#tiles [data-layer=thermal] .veil")
        expect(tab.locator(".meter").last).to_contain_text("°C")
        simulator.unplug("thermal")
        expect(veil).to_have_text("The thermal camera is lost")
        expect(tab.locator("#alarm")).to_contain_text("Plug it in again")
        expect(tab.locator(".meter").last).not_to_contain_text("°C")
        simulator.plug("thermal")
        expect(veil).to_be_hidden()
        expect(tab.locator("#alarm")).to_be_hidden()
        assert tab.errors == []
        tab.route("**/api/live*", lambda route: route.abort())
        expect(veil).to_have_text("Waiting for a picture")
    expect(veil).to_have_text("No connection")
    expect(tab.locator("#alarm")).to_contain_text("connection to heatlight is lost")
    tab.keyboard.press("Space")
    expect(tab.locator("#release")).to_contain_text("Not takenNothing saved")


def test_a_press_shows_at_once_and_takes_the_distance_being_typed(tmp_path, open_tab, expect):
    with serving(tmp_path, small_rig()) as (page, _):
        tab, held = open_tab(page.url, "phone"), []
        tab.locator("#shutter").tap()
        expect(tab.locator("#attempt")).to_contain_text("Saved shot-00001")
        tab.route("**/api/presses/*", lambda route: held.append(route))
        tab.locator("#distance").press_sequentially("7")
        tab.locator("#shutter").dispatch_event("click")  # as on iOS, the focus stays where it is
        expect(tab.locator("#attempt")).to_have_text("Hold stillStarting")
        until(lambda: tab.title() and held)[0].continue_()
        expect(tab.locator("#attempt")).to_contain_text("Saved shot-00002")
    assert Session.open(tmp_path).read_shot("shot-00002").distance_m == 7


def test_rejecting_hits_the_shot_shown_after_a_lost_connection(tmp_path, open_tab, expect):
    session = save_shots(tmp_path, 2)
    with serving(tmp_path) as (page, _):
        tab = open_tab(page.url)
        expect(tab.locator("#pixel")).to_contain_text("°C")
        tab.route("**/api/**", lambda route: route.abort())
        expect(tab.locator("#alarm")).to_be_visible()
        tab.locator(".card").last.click()
        expect(tab.locator("#review-message")).to_have_text("heatlight does not answer.")
        tab.unroute("**/api/**")
        expect(tab.locator("#shot-name")).to_have_text("shot-00001")
        tab.get_by_role("button", name="Reject").click()
        expect(tab.locator("#note-state")).to_contain_text("Saved.")
    assert session.annotations() == {"shot-00001": Annotation(rejected=True)}


def test_a_note_typed_while_the_server_is_away_is_saved_when_it_returns(tmp_path, open_tab, expect):
    session = save_shots(tmp_path, 1)
    with serving(tmp_path) as (page, _):
        tab = open_tab(page.url)
        expect(tab.locator("#pixel")).to_contain_text("°C")
        expect(tab.get_by_role("navigation").get_by_role("link")).to_have_text(["Review"])
    tab.locator("#note").fill("typed in the dark")
    expect(tab.locator("#note-state")).to_contain_text("not saved yet")
    with serving(tmp_path, port=httpx.URL(page.url).port):
        expect(tab.locator("#note-state")).to_have_text("Saved.")
    assert session.annotations()["shot-00001"].note == "typed in the dark"


def test_another_site_can_neither_shoot_nor_see_a_shot(tmp_path, open_tab):
    tries = """async ([url, run]) => {
      const [shot, shoot] = [`${url}api/shots/shot-00001/thumbnail`, `${url}api/presses/a`];
      const body = JSON.stringify({ run });
      const add = (tag, fields) => new Promise((resolve) => document.body.append(Object.assign(
        document.createElement(tag),
        { onload: () => resolve("loaded"), onerror: () => resolve("failed"), ...fields })));
      const ask = (to, options) => fetch(to, options).then((r) => r.status, () => "failed");
      const headers = { "x-heatlight": "1", "content-type": "application/json" };
      await Promise.all([url, shot].map((src) => add("iframe", { src })));
      await ask(shoot, { method: "POST", body, headers, mode: "no-cors" });
      return [await add("img", { src: shot }), await ask(shot, { headers }),
              await ask(shoot, { method: "POST", body, headers })];
    }"""
    with serving(tmp_path / "day", small_rig()) as (page, api), another_site(tmp_path) as site:
        api.shoot()
        tab, root = open_tab(page.url), urljoin(page.url, "/")  # the browser now has the cookie
        tab.goto(site)
        assert tab.evaluate(tries, [root, page.state.presses.run]) == ["failed"] * 3
        assert [frame.url.startswith(root) for frame in tab.frames] == [False] * 3
        assert len(api.rig()["presses"]) == 1
        tab.goto(root)
        assert tab.evaluate(tries, [root, page.state.presses.run])[1:] == [200, 200]
