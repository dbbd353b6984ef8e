from dataclasses import replace

import numpy as np
import pytest

from heatlight.decompose.baselines.jolht import final_rise, solve_jolht
from heatlight.decompose.baselines.retinex import solve_retinex
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.metrics import si_mse
from heatlight.errors import InputError
from heatlight.imaging.colour import grey
from heatlight.model.pair import AlignedPair
from heatlight.model.shot import Transient
from tests.decompose.scenes import spotted_wall
from tests.refusals import refused

PATCHES = np.random.default_rng(0).uniform(0.1, 0.9, (4, 5, 3))
ALBEDO = np.kron(PATCHES, np.ones((20, 20, 1))).astype(np.float32)
SHADING = (0.6 + 0.35 * np.cos(np.add.outer(np.arange(80), np.arange(100)) / 18)).astype(np.float32)
PAIR = AlignedPair(visible=ALBEDO * SHADING[..., None], thermal=(1 - grey(ALBEDO)) * SHADING)
UNSOLVED = si_mse(PAIR.visible, ALBEDO)
TIMES_S = np.linspace(-0.5, 3, 15)
HOLE = np.pad(np.ones((10, 10), bool), ((35, 35), (45, 45)))


def warming(rise, time_constant_s=1.5):
    curve = 1 - np.exp(-np.maximum(TIMES_S, 0)[:, None, None] / time_constant_s)
    return Transient((29_300 + rise * curve).astype(np.float32), tuple(TIMES_S))


def test_retinex_removes_smooth_shading_from_coloured_patches():
    albedo, shading = solve_retinex(PAIR)
    assert si_mse(albedo, ALBEDO) < UNSOLVED / 8
    np.testing.assert_allclose(albedo * shading[..., None], PAIR.visible, rtol=1e-5)


def test_retinex_is_not_pulled_by_what_lies_outside_a_mask():
    inside = np.pad(np.ones((80, 100), bool), 30)
    framed = np.pad(PAIR.visible, ((30, 30), (30, 30), (0, 0)))
    albedo, _ = solve_retinex(replace(PAIR, visible=framed, ignored=~inside))
    assert si_mse(albedo[30:-30, 30:-30], ALBEDO) < UNSOLVED / 8


def test_the_final_rise_is_found_from_a_warming_that_was_cut_short():
    time_constants_s = np.linspace(0.5, 4, 100)
    found = final_rise(warming(900 * PAIR.thermal, time_constants_s))
    np.testing.assert_allclose(found, 900 * PAIR.thermal, rtol=0.05)


@pytest.mark.parametrize("gain", [30, 5000])
def test_jolht_needs_no_known_patch(gain):
    albedo, shading = solve_jolht(PAIR, warming(gain * PAIR.thermal))
    assert si_mse(albedo, ALBEDO) < UNSOLVED / 10
    assert np.median(albedo / ALBEDO) == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(albedo * shading[..., None], PAIR.visible, rtol=1e-5)


def test_unmeasured_heat_does_not_spoil_jolht():
    transient = warming(np.where(HOLE, np.nan, 900 * PAIR.thermal))
    assert si_mse(solve_jolht(PAIR, transient)[0], ALBEDO) < UNSOLVED / 10


@pytest.mark.parametrize(
    "solve", [solve_retinex, lambda pair: solve_jolht(pair, warming(900 * PAIR.thermal))]
)
def test_missing_pixels_of_the_photograph_are_filled_from_around_them(solve):
    specks = np.random.default_rng(0).random((80, 100, 1)) < 0.02
    albedo, _ = solve(replace(PAIR, visible=np.where(specks, np.nan, PAIR.visible)))
    assert si_mse(albedo, solve(PAIR)[0]) < 0.05


@pytest.mark.parametrize(
    ("transient", "code"),
    [
        (warming(-100 * PAIR.thermal), "no_warming"),
        (Transient(np.zeros((2, 80, 100)), (-1.0, 1.0)), "short_transient"),
    ],
)
def test_jolht_refuses_a_transient_that_shows_no_warming(transient, code):
    with refused(InputError, code):
        solve_jolht(PAIR, transient)


def test_near_infrared_tells_grey_paint_from_shadow_where_retinex_cannot():
    wall = spotted_wall()
    nir = np.sqrt(wall.albedo[..., 0]) * wall.shading[..., 0]
    errors = [
        wall.error(decompose_pair(wall.pair, method=method, nir=nir if method == "nir" else None))
        for method in ("nir", "retinex")
    ]
    assert errors[0] < errors[1] / 5


@pytest.mark.parametrize(
    ("nir", "code"),
    [(None, "no_nir"), (np.ones((9, 9)), "nir_size"), (np.zeros((96, 128)), "nir_black")],
)
def test_nir_needs_its_image_on_the_photographs_pixels(nir, code):
    with refused(InputError, code):
        decompose_pair(spotted_wall().pair, method="nir", nir=nir)
