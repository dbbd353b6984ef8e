"""The field page in Chromium, on the simulated rig: `python -m benchmarks.viewer [SECONDS]`.

It needs Playwright, and `chromium` on PATH. The browser shares the computer with the server.
"""

import secrets
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.rigs.rig_config import RigConfig
from heatlight.storage.writer import SessionWriter
from heatlight.viewer.gallery import PAGE_SHOTS
from heatlight.viewer.server import open_page

REPEATS = 5
RIGS = [((640, 480), (320, 256)), ((1440, 1080), (640, 512))]
COUNT_DRAWS = """async (seconds) => {
  const counts = {}, canvas = CanvasRenderingContext2D.prototype, draw = canvas.drawImage;
  canvas.drawImage = function (...parts) {
    const { layer } = this.canvas.closest("figure").dataset;
    counts[layer] = (counts[layer] ?? 0) + 1 / seconds;
    draw.apply(this, parts);
  };
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  canvas.drawImage = draw;
  return counts;
}"""
TIME_NEXT_PICTURE = """() => {
  let start;
  addEventListener("pointerdown", () => (start = performance.now()), { once: true });
  window.nextPictureS = new Promise((resolve) => {
    const onLoad = () => resolve((performance.now() - start) / 1e3);
    document.getElementById("right-picture").addEventListener("load", onLoad);
  });
}"""
UNTIL_SHOWN = """async (count) => {
  const shown = () => document.querySelectorAll(".card img[src], #wipe img[src]").length;
  while (shown() < count) await new Promise((resolve) => setTimeout(resolve, 5));
  return performance.now() / 1000;
}"""


def live(browser, folder, visible_px, thermal_px, seconds):
    sim = {"visible_size_px": visible_px, "thermal_size_px": thermal_px}
    rig = RigConfig.model_validate({"sim": sim | {"new_scene_each_shot": False}})
    print("Cameras of {}x{} and {}x{}:".format(*visible_px, *thermal_px))
    with open_page(folder, rig) as page:
        alone_s = shot_s(page.state)
        tab = browser.new_page(viewport={"width": 1366, "height": 768})
        tab.goto(page.url)
        for previews in ("on", "off"):
            time.sleep(2)
            rates = tab.evaluate(COUNT_DRAWS, seconds)
            slowest = min(rates.get(layer, 0) for layer in ("visible", "thermal", "overlay"))
            print(
                f"  previews {previews}: {slowest:.1f} frames a second, "
                f"and {rates.get('albedo', 0):.1f} previews"
            )
            tab.keyboard.press("p")
        watched_s = shot_s(page.state)
        print(
            f"  press to saved: {alone_s:.2f} s with no browser, {watched_s:.2f} s with one, "
            f"ratio {watched_s / alone_s:.2f}"
        )
        print(f"  second click of a hint to its quick result: {correction_s(tab, page.url):.2f} s")
        tab.close()


def correction_s(tab, url):
    tab.goto(f"{url}#review")
    tab.get_by_label("Right layer").select_option("quick-albedo")
    tab.get_by_role("button", name="Same material").click()
    tab.locator("#right-picture[alt=quick-albedo][src]").wait_for()
    times_s = []
    for repeat in range(REPEATS):
        tab.locator("#wipe").click(position={"x": 40, "y": 40 + 30 * repeat})
        tab.evaluate(TIME_NEXT_PICTURE)
        tab.locator("#wipe").click(position={"x": 200, "y": 40 + 30 * repeat})
        times_s.append(tab.evaluate("nextPictureS"))
    return statistics.median(times_s)


def shot_s(state):
    shutter, times_s = state.instrument.shutter, []
    for _ in range(REPEATS):
        start_s = time.perf_counter()
        press = shutter.press(secrets.token_hex(8), state.presses.run)
        while shutter.taking():
            time.sleep(0.005)
        times_s.append(time.perf_counter() - start_s)
        press = state.presses.outcome(press.id)
        assert press.saved_id, press.reasons
        time.sleep(3)
    return statistics.median(times_s)


def opening_s(browser, folder, count):
    """From asking a new server for the page until the gallery and the newest shot are shown."""
    shot = render_scene(0, SMALL).shot
    with SessionWriter(folder) as writer:
        for _ in range(count):
            writer.session.annotate(writer.save(shot), note="north wall", tags=["sun"])
    times_s = []
    for _ in range(REPEATS):
        with open_page(folder) as page:
            tab = browser.new_page()
            tab.goto(page.url)
            times_s.append(tab.evaluate(UNTIL_SHOWN, PAGE_SHOTS + 2))
            tab.close()
    return statistics.median(times_s)


if __name__ == "__main__":
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 20
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        for index, sizes_px in enumerate(RIGS):
            live(browser, Path(scratch) / f"live-{index}", *sizes_px, seconds)
        few_s, many_s = (opening_s(browser, Path(scratch) / str(n), n) for n in (100, 1000))
        print(
            f"Opening: {few_s:.2f} s with 100 shots, {many_s:.2f} s with 1,000, "
            f"ratio {many_s / few_s:.2f}"
        )
