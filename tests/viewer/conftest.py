import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from tests.needs import require
from tests.viewer.serving import PATIENCE_S, serving, small_rig

SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True},
}


@pytest.fixture
def served(tmp_path):
    with serving(tmp_path / "day", small_rig({"reconnect_s": 0.2})) as (page, api):
        day = page.state.instrument.day
        yield SimpleNamespace(url=page.url, api=api, day=day, simulator=day.rig.simulator)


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
    """`open_tab(url, screen)` is a page whose `errors` holds what its console complained of."""
    contexts = []

    def opened(url, screen="laptop"):
        contexts.append(browser.new_context(**SCREENS[screen]))
        contexts[-1].set_default_timeout(1000 * PATIENCE_S)
        tab = contexts[-1].new_page()
        tab.errors = []
        tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
        tab.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.goto(url)
        return tab

    yield opened
    for context in contexts:
        context.close()
