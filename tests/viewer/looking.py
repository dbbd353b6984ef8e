"""What the browser tests look for on any view."""

import re

from tests.viewer.serving import until

LEAST_CONTRAST = """() => {
  const numbers = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => numbers(colour).slice(0, 3).reduce((sum, value, index) =>
    sum + [0.2126, 0.7152, 0.0722][index] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const ground = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return numbers(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const shown = [...document.querySelectorAll("*")].filter((n) => n.offsetParent && hasText(n));
  const ratios = shown.map((node) => light(getComputedStyle(node).color) / light(ground(node)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def check_readable(tab):
    assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]
    assert tab.evaluate(LEAST_CONTRAST) >= 7
    assert not re.search(r"--[a-z]|Errno|Input should", tab.locator("body").inner_text())


def wait_for(tab, condition):
    """`until`, while the browser's events go on being handled."""
    return until(lambda: tab.title() is not None and condition())
