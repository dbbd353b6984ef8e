"""Review in Chromium: searching, second windows, jobs, results and corrections."""

import re

import httpx
import numpy as np
import pytest

from heatlight.storage.result import read_record
from heatlight.storage.session import Annotation
from heatlight.storage.writer import SessionWriter
from heatlight.viewer.gallery import Review
from heatlight.workflows.decomposing import background
from heatlight.workflows.decomposing.batch import decompose_stored
from heatlight.workflows.decomposing.options import DecomposeOptions
from tests.storage.shots import make_shot, save_shots
from tests.viewer.looking import check_in_view, check_readable, wait_for
from tests.viewer.serving import another_site, serving, small_rig

pytestmark = pytest.mark.slow
DIRECT = DecomposeOptions(method="direct", force=True)


@pytest.fixture
def no_worker(monkeypatch):
    """A new process would spend seconds on its imports."""
    monkeypatch.setattr(
        background, "decompose_in_worker", lambda _, *arguments: decompose_stored(*arguments)
    )


def test_search_and_the_arrows_follow_what_the_cards_show(tmp_path, open_tab, expect):
    with SessionWriter(tmp_path) as writer:
        for name in ("", "", "", "DJI_0042"):
            writer.save(make_shot(source_name=name))
    writer.session.annotate("shot-00001", tags=["hot"])
    writer.session.annotate("shot-00002", note="Café", tags=["sun", "wall"])
    with serving(tmp_path) as (page, _):
        tab = open_tab(page.url)
        names, search = tab.locator(".card .name"), tab.locator("#search")
        for words, number in (("hot", 1), ("sun, wall", 2), ("dji_0042", 4), ("cafe", 2)):
            search.fill(words)
            expect(names).to_have_text([f"shot-0000{number}"])
        search.press("Escape")
        expect(search).to_have_value("")
        expect(names).to_have_count(4)

        tab.locator("#show").select_option("kept")
        tab.locator(".card").nth(1).click()
        expect(tab.locator("#shot-name")).to_have_text("shot-00003")
        tab.get_by_role("button", name="Reject").click()
        expect(names).to_have_count(3)
        tab.keyboard.press("ArrowRight")
        expect(tab.locator("#shot-name")).to_have_text("shot-00002")
        tab.get_by_role("link", name="Review").click()
        expect(tab.locator("#shot-name")).to_have_text("shot-00004")


def test_a_second_window_follows_a_note_and_overwrites_none(tmp_path, open_tab, expect):
    session = save_shots(tmp_path, 1)
    with serving(tmp_path) as (page, _):
        first, second = open_tab(page.url), open_tab(page.url, "phone")
        expect(second.locator("#pixel")).to_contain_text("°C")
        first.locator("#note").fill("one")
        expect(second.locator("#note")).to_have_value("one")

        second.route("**/api/**", lambda route: route.abort())
        expect(second.locator("#alarm")).to_be_visible()
        second.locator("#note").fill("one, second")
        first.locator("#note").fill("one, first")
        expect(first.locator("#note-state")).to_have_text("Saved.")
        second.unroute("**/api/**")
        expect(second.locator("#conflict-text")).to_have_text("one, first")
        second.reload()
        expect(second.locator("#conflict-text")).to_have_text("one, first")
        expect(second.locator("#note")).to_have_value("one, second")
        assert session.annotations() == {"shot-00001": Annotation("one, first")}
        check_readable(second)
        second.get_by_role("button", name="Keep both").click()
        expect(first.locator("#note")).to_have_value("one, first\none, second")


def test_a_lost_answer_does_not_set_a_window_against_itself(tmp_path, open_tab, expect):
    session = save_shots(tmp_path, 1)
    with serving(tmp_path) as (page, _):
        tab = open_tab(page.url)
        tab.route("**/note", lambda route: (route.fetch(), route.abort()), times=1)
        tab.locator("#note").fill("one")
        expect(tab.locator("#note-state")).to_contain_text("not saved yet")
        tab.locator("#note").fill("one two")
        expect(tab.locator("#note-state")).to_have_text("Saved.")
    assert session.annotations()["shot-00001"].note == "one two"


def test_results_made_elsewhere_appear_as_what_they_are(scene_and_noise, open_tab, expect):
    session = scene_and_noise
    with serving(session.path) as (page, _):
        tab = open_tab(page.url)
        badges = tab.locator(".card .badge")
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "thermal")
        expect(badges).to_have_text(["", "Refused"])
        for name in session.shot_ids():
            folder = decompose_stored(session.path, name, DIRECT)
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "albedo")
        expect(badges).to_have_text(["Albedo", "Forced albedo"])
        expect(badges).to_have_class(["badge good", "badge bad"])

        (folder / "shading.tiff").unlink()
        expect(tab.locator("#result-warning")).to_contain_text("missing or damaged")
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "thermal")
        expect(tab.locator("#decompose")).to_be_enabled()
        expect(badges.first).to_have_text("Result damaged")
        check_readable(tab)
        tab.locator(".card").last.click()
        expect(tab.locator("#result-warning")).to_contain_text("forced")
        expect(tab.locator("#quick-warning")).to_be_hidden()
        tab.get_by_label("Right layer").select_option("quick-albedo")
        expect(tab.locator("#quick-warning")).to_contain_text("refused")
        check_readable(tab)


@pytest.mark.usefixtures("no_worker")
def test_jobs_queue_can_be_cancelled_and_end_without_moving_the_note(
    scene_and_noise, hold, open_tab, expect
):
    gate = hold(background, "decompose_in_worker")
    with serving(scene_and_noise.path) as (page, _):
        tab = open_tab(page.url, "phone")
        for method in ("direct", "retinex", "retinex"):
            tab.get_by_label("Method").select_option(method)
            tab.locator("#decompose").tap()
            expect(tab.locator(".job").last).to_contain_text(method)
        expect(tab.locator("#job-error")).to_contain_text("already being decomposed with retinex")
        tab.locator(".job button").last.tap()
        expect(tab.locator(".job")).to_have_text(["direct: StartingCancel"])
        expect(tab.locator("#job-error")).to_be_hidden()

        tab.locator("#note").fill("half a")
        expect(tab.locator("#note-state")).to_have_text("Saved.")
        tab.locator("#note").evaluate("(note) => note.scrollIntoView()")
        tab.locator("#review-view").evaluate("(view) => view.scrollBy(0, -150)")
        before = tab.locator("#note").bounding_box()["y"]
        gate.release.set()
        expect(tab.locator("#pixel")).to_contain_text("Albedo")
        tab.keyboard.type(" note")
        expect(tab.locator("#note")).to_have_value("half a note")
        assert tab.locator("#note").bounding_box()["y"] == pytest.approx(before, abs=2)
    assert [read_record(each).method for each in scene_and_noise.results("shot-00002")] == [
        "direct"
    ]


@pytest.mark.usefixtures("no_worker")
def test_corrections_are_drawn_kept_previewed_and_undone(scene_and_noise, open_tab, expect):
    session, name = scene_and_noise, "shot-00002"
    with serving(session.path) as (page, api):
        tab = open_tab(page.url)
        expect(tab.locator("#pixel")).to_contain_text("°C")

        def point_at(x, y):
            box = tab.locator("#wipe").bounding_box()
            scale = box["width"] / 160
            tab.mouse.move(box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale)

        def use(tool, *points):
            before = session.corrections_stamp(name)
            tab.get_by_role("button", name=tool, exact=True).click()
            for index, point in enumerate(points):
                point_at(*point)
                if tool.startswith("Same") or index == 0:
                    tab.mouse.down()
                if tool.startswith("Same") or index == len(points) - 1:
                    tab.mouse.up()
            wait_for(tab, lambda: session.corrections_stamp(name) != before)
            expect(tab.locator("#tool-help")).not_to_have_text("Working…")
            return session.corrections(name)

        plain = api.get(f"shots/{name}/layers/quick-albedo").content
        assert use("Same material", (20, 30), (80, 60)).hints.light.tolist() == [[20, 30, 80, 60]]
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "quick-albedo")
        assert use("Same light", (5, 6), (9, 8)).hints.paint.tolist() == [[5, 6, 9, 8]]
        mask = use("Mask", (30, 90), (60, 90)).mask
        assert mask[90, 30:61].all()
        assert not mask[:80].any()
        assert use("Unmask", (45, 90)).mask[90, [31, 45, 59]].tolist() == [True, False, True]
        assert api.get(f"shots/{name}/layers/quick-albedo").content != plain
        assert str(use("Reference", (152, 66), (149, 63)).references[0]) == "149,63,4,4=0.18"
        point_at(151, 65)
        expect(tab.locator("#pixel")).to_contain_text(re.compile(r"albedo0\.1[6-9].*reflectance"))

        tab.get_by_label("Method").select_option("direct")
        tab.locator("#decompose").click()
        expect(tab.locator("#right-picture")).to_have_attribute("alt", "albedo")
        record = read_record(session.latest_result(name))
        assert (record.scale, record.corrections) == ("absolute", session.corrections_stamp(name))
        check_readable(tab)

        tab.reload()
        assert use("Undo").references == ()
        expect(tab.locator("#result-warning")).to_contain_text("again")
        expect(tab.locator(".card .badge").first).to_have_text("Out of date")
        assert use("Clear").stamp() is None
        assert use("Undo").mask is not None
        assert np.array_equal(use("Undo").mask, mask)
        assert tab.errors == []


def test_a_patchs_field_shows_the_albedo_that_is_in_use(scene_and_noise, hold, open_tab, expect):
    gate = hold(Review, "correct")
    with serving(scene_and_noise.path) as (page, _):
        tab = open_tab(page.url)
        following, own = tab.locator("#patch-albedo"), tab.locator("#mark-albedo")
        tab.get_by_role("button", name="Reference").click()

        def drag(*points):
            box = tab.locator("#wipe").bounding_box()
            for point, act in zip(points, (tab.mouse.down, tab.mouse.up), strict=True):
                x, y = (np.add(point, 0.5) * box["width"] / 160).tolist()
                tab.mouse.move(box["x"] + x, box["y"] + y)
                act()

        def kept():
            expect(tab.locator("#tool-help")).not_to_have_text("Working…")
            (patch,) = scene_and_noise.corrections("shot-00002").references
            return str(patch), own.input_value()

        drag((149, 63), (152, 66))
        following.fill("0.5")
        gate.release.set()
        assert kept() == ("149,63,4,4=0.18", "0.18")
        drag((150, 64), (152, 66))
        assert kept() == ("150,64,3,3=0.5", "0.5")
        own.fill("18")
        own.press("Enter")
        expect(tab.locator("#tool-error")).to_contain_text("cannot be “18”")
        assert kept() == ("150,64,3,3=0.5", "0.5")
        own.fill("20%")
        own.press("Enter")
        assert kept() == ("150,64,3,3=0.2", "0.2")


def test_marks_are_placed_by_keyboard_and_later_selected_hidden_and_deleted(
    scene_and_noise, open_tab, expect
):
    with serving(scene_and_noise.path) as (page, _):
        tab = open_tab(page.url)
        for tool, moves in (
            ("Same material", ["Shift+ArrowLeft", "ArrowUp"]),
            ("Same light", ["Shift+ArrowDown"]),
            ("Mask", ["Shift+ArrowDown"]),
        ):
            tab.get_by_role("button", name=tool, exact=True).press("Enter")
            for name in ("Enter", *moves, "Enter"):
                tab.keyboard.press(name)
            expect(tab.locator("#mark")).to_contain_text(tool)
    kept = scene_and_noise.corrections("shot-00002")
    assert kept.hints.light.tolist() == [[53, 40, 33, 39]]
    assert kept.hints.paint.tolist() == [[33, 39, 33, 59]]
    assert kept.mask[59:80, 33].all()

    with serving(scene_and_noise.path) as (page, _):
        tab = open_tab(page.url)
        expect(tab.locator("#marks g")).to_have_count(2)
        tab.keyboard.press("h")
        expect(tab.locator("#marks")).to_have_count(0)
        tab.keyboard.press("h")
        scale = tab.locator("#wipe").bounding_box()["width"] / 160
        tab.locator("#wipe").click(position={"x": 46 * scale, "y": 40 * scale})
        expect(tab.locator("#mark")).to_have_value("Same material 53,40 to 33,39")
        tab.keyboard.press("Delete")
        expect(tab.locator("#marks g")).to_have_count(1)
        tab.locator("#mark").select_option("Mask")
        tab.get_by_role("button", name="Delete").click()
        expect(tab.locator("#marks rect")).to_have_count(0)
        assert tab.errors == []
    kept = scene_and_noise.corrections("shot-00002")
    assert (len(kept.hints), len(kept.hints.paint), kept.mask) == (1, 1, None)


def test_a_clash_shows_the_newest_text_and_is_settled_for_every_tab(tmp_path, open_tab, expect):
    save_shots(tmp_path, 1)
    with serving(tmp_path) as (page, api):
        tab = open_tab(page.url)
        expect(tab.locator("#note")).to_be_visible()
        tab.route("**/note", lambda route: route.abort())
        tab.locator("#note").fill("mine")
        api.write("shot-00001", "note", "first")
        tab.unroute("**/note")
        expect(tab.locator("#conflict-text")).to_have_text("first")
        api.write("shot-00001", "note", "second")
        expect(tab.locator("#conflict-text")).to_have_text("second")

        other = tab.context.new_page()
        other.goto(page.url)
        expect(other.locator("#conflict")).to_be_visible()
        tab.get_by_role("button", name="Keep both").click()
        expect(other.locator("#note")).to_have_value("second\nmine")
        expect(other.locator("#conflict")).to_be_hidden()


def test_a_near_scenes_parallax_is_named_and_its_disparity_shown(tmp_path, open_tab, expect):
    sizes = {"visible_size_px": (400, 300), "thermal_size_px": (240, 192)}
    rig = small_rig(**sizes, layout="side-by-side", baseline_m=0.12, distance_m=1.0)
    with serving(tmp_path, rig) as (page, _):
        tab = open_tab(page.url)
        tab.locator("#shutter").click()
        expect(tab.locator("#attempt-reasons")).to_contain_text("Parallax")
        tab.locator("#attempt a").click()
        expect(tab.locator("#shot-reasons")).to_contain_text("Parallax")
        expect(tab.locator("#shot-facts")).to_contain_text(re.compile(r"Parallax corrected\d"))
        tab.get_by_label("Right layer").select_option("disparity")
        expect(tab.locator("#layer-legend")).to_contain_text("parallax")
        expect(tab.locator("#right-picture[alt=disparity]")).to_have_js_property(
            "naturalWidth", 400
        )

        def disparity_px(share_down):
            box = tab.locator("#wipe").bounding_box()
            tab.mouse.move(box["x"] + box["width"] / 2, box["y"] + share_down * box["height"])
            row = re.compile(rf"Pixel\d+, {30 * share_down:.0f}\d x")
            expect(tab.locator("#pixel")).to_contain_text(row)
            return float(re.search(r"Disparity(\S+)", tab.locator("#pixel").text_content())[1])

        assert disparity_px(0.94) > disparity_px(0.31) + 2  # the floor is nearer than the wall


def test_a_burst_is_decomposed_and_played_and_no_other_site_can_play_it(tmp_path, open_tab, expect):
    embed = """(src) => new Promise((resolve) => Object.assign(document.createElement("video"),
      { onloadedmetadata: () => resolve("played"), onerror: () => resolve("refused"), src }))"""
    with serving(tmp_path / "day", small_rig()) as (_, api):
        api.shoot(kind="burst", burst="0.5")
    with serving(tmp_path / "day") as (page, _), another_site(tmp_path) as site:
        tab = open_tab(page.url, "sideways")
        video = tab.locator("video")
        tab.locator("#decompose").tap()
        wait_for(tab, lambda: video.count() and video.evaluate("(video) => video.currentTime"))
        expect(tab.locator(".card .badge")).to_have_text(re.compile("[Aa]lbedo"))
        tab.locator("#video").select_option("albedo")
        expect(video).to_have_js_property("videoWidth", 160)
        check_in_view(tab, "video")
        check_readable(tab)
        assert tab.errors == []

        url = video.evaluate("(video) => video.src")
        assert httpx.get(url, trust_env=False).status_code == 401
        assert tab.evaluate(embed, url) == "played"
        tab.goto(site)
        assert tab.evaluate(embed, url) == "refused"

        next(tmp_path.rglob("shading.mp4")).unlink()
        tab.goto(page.url)
        expect(tab.locator(".card .badge")).to_have_text("Result damaged")
        expect(tab.locator("img#burst-picture")).to_be_visible()
