import shutil
import sys
import threading
from contextlib import closing
from dataclasses import replace
from functools import wraps
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.model.shot import Take
from heatlight.storage.writer import SessionWriter
from tests.needs import require
from tests.viewer.process import ViewProcess
from tests.viewer.serving import PATIENCE_S, serving, small_rig

SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 390, "height": 720}, "is_mobile": True, "has_touch": True},
    "sideways": {"viewport": {"width": 740, "height": 304}, "is_mobile": True, "has_touch": True},
}
# Live pictures are most of what a browser and a server spend, and few tests look at them.
NO_PICTURES = """{
  const real = fetch, none = async () => Response.json({ jpegs: {}, problem: "Not wanted." });
  window.fetch = (url, options) => /^.api.(live|preview)/.test(url) ? none() : real(url, options);
}"""


@pytest.fixture(autouse=True)
def _no_last_word(monkeypatch):
    """Only a `view` process waits, as it ends, for a window to hear of its press."""
    monkeypatch.setattr("heatlight.viewer.shutter._LAST_WORD_S", 0)


@pytest.fixture
def hold(monkeypatch):
    """`hold(owner, name)` makes calls of that function wait, until `.release` is set."""
    gate = SimpleNamespace(reached=threading.Event(), release=threading.Event())

    def install(owner, name):
        original = getattr(owner, name)

        @wraps(original)
        def held(*arguments, **keywords):
            gate.reached.set()
            gate.release.wait(PATIENCE_S)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, held)
        return gate

    yield install
    gate.release.set()


@pytest.fixture
def view(tmp_path):
    if sys.platform == "win32":
        pytest.skip("needs POSIX signals")
    with closing(ViewProcess(tmp_path)) as process:
        yield process


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path / "day", small_rig({"reconnect_s": 0.2})) as (page, api):
        day = page.state.instrument.day
        yield SimpleNamespace(
            url=page.url, state=page.state, api=api, day=day, simulator=day.rig.simulator
        )


@pytest.fixture
def scene_and_noise(tmp_path):
    """A session whose first pair is refused, and whose second is good."""
    shot = render_scene(0, SMALL).shot
    noise = np.random.default_rng(0).normal(30_000, 50, shot.thermal.pixels_dn.shape)
    with SessionWriter(tmp_path) as writer:
        writer.save(replace(shot, thermal=Take(noise.astype(np.uint16))))
        writer.save(shot)
    return writer.session


# For one module only: Playwright keeps an event loop running in the main thread.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    require(chromium and find_spec("playwright"), "needs Playwright, and chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    expect.set_options(timeout=1000 * PATIENCE_S)
    return expect


@pytest.fixture
def open_tab(browser):
    """`open_tab(url, screen)` is a browser of its own. `errors` holds its console's complaints."""
    contexts = []

    def opened(url, screen="laptop", *, pictures=False):
        contexts.append(browser.new_context(**SCREENS[screen]))
        contexts[-1].set_default_timeout(1000 * PATIENCE_S)
        if not pictures:
            contexts[-1].add_init_script(NO_PICTURES)
        tab = contexts[-1].new_page()
        tab.on("dialog", lambda dialog: dialog.accept())  # leaving with an unsaved note
        tab.errors = []
        tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
        tab.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.goto(url)
        return tab

    yield opened
    for context in contexts:
        context.close()
