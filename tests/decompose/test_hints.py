"""Hints as firm constraints that spread to their regions."""

from dataclasses import replace

import numpy as np
import pytest

from heatlight import AlignedPair, Hints, decompose_pair
from heatlight.errors import InputError

Y, X = np.indices((120, 200))
LEFT, RIGHT = (np.hypot(X - x, Y - 60) < 28 for x in (50, 150))
GROUND = ~(np.hypot(X % 100 - 50, Y - 60) < 34)
CORE = np.hypot(X % 100 - 50, Y - 60) < 22


def log_albedo(heat, hints, method="direct"):
    """A dark blue disc and a dark red one. `heat` says how much warmer each is."""
    visible = np.full((120, 200, 3), 0.5, np.float32)
    visible[LEFT], visible[RIGHT] = (0.1, 0.12, 0.16), (0.2, 0.08, 0.05)
    visible *= 1 + np.random.default_rng(0).normal(0, 0.02, (120, 200, 1)).astype(np.float32)
    pair = AlignedPair(visible=visible, thermal=300 + heat * (LEFT | RIGHT), hints=hints)
    return np.log(decompose_pair(pair, method=method).albedo)


def against_ground(image, disc):
    return image[disc & CORE].mean(axis=0) - image[GROUND].mean(axis=0)


@pytest.mark.parametrize("method", ["direct", pytest.param("ddip", marks=pytest.mark.slow)])
def test_one_material_removes_a_whole_shadow_and_its_colour_and_spares_other_paint(method):
    before = log_albedo(3.0, None, method)
    after = log_albedo(3.0, Hints(light=[[10, 60, 45, 60]]), method)
    assert against_ground(before, LEFT).mean() < -1
    assert np.abs(against_ground(after, LEFT)).max() < 0.2
    assert np.abs(against_ground(after - before, RIGHT)).max() < 0.2


def test_one_light_gives_paint_back():
    after = log_albedo(-3.0, Hints(paint=[[10, 60, 45, 60]]))
    assert against_ground(after, LEFT) == pytest.approx(np.log([0.2, 0.24, 0.32]), abs=0.15)


def test_of_two_regions_of_one_size_the_dark_one_is_corrected():
    visible = np.full((120, 200, 3), (0.45, 0.3, 0.1), np.float32)
    visible[LEFT], visible[RIGHT] = 0.1, 0.5
    visible *= 1 + np.random.default_rng(0).normal(0, 0.02, (120, 200, 1)).astype(np.float32)
    pair = AlignedPair(visible=visible, thermal=300 + 3.0 * LEFT - 1.0 * RIGHT)
    before, after = (
        np.log(decompose_pair(replace(pair, hints=hints), method="direct").albedo).mean(axis=2)
        for hints in (None, Hints(light=[[150, 60, 50, 60]]))
    )
    dark, bright = (against_ground(after - before, disc) for disc in (LEFT, RIGHT))
    assert dark > 1
    assert abs(bright) < 0.15 * dark


def test_hints_that_contradict_each_other_or_say_nothing_do_no_harm():
    rows = [[10, 60, 45, 60], [80, 20, 80, 20]]
    contrast = against_ground(log_albedo(3.0, Hints(light=rows, paint=rows)), LEFT).mean()
    assert np.log(0.25) < contrast < 0


def test_thousands_of_hints_are_all_obeyed():
    rng = np.random.default_rng(0)
    outside, inside = (rng.choice(np.argwhere(x)[:, ::-1], 3000) for x in (GROUND, LEFT & CORE))
    after = log_albedo(3.0, Hints(light=np.hstack([outside, inside])))
    assert np.abs(against_ground(after, LEFT)).max() < 0.05


def test_a_hint_off_the_image_is_named():
    with pytest.raises(InputError, match="200x120"):
        log_albedo(3.0, Hints(light=[[10, 60, 200, 60]]))
