from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.metrics import residual, si_mse
from heatlight.decompose.settings import DdipSettings, PaperSettings
from heatlight.errors import InputError, UsageError
from heatlight.model.pair import AlignedPair
from tests.decompose.scenes import ideal, spotted_wall

pytestmark = pytest.mark.slow


def ddip(pair, *, seed=0, device="cpu", **settings):
    return decompose_pair(pair, seed=seed, device=device, settings=DdipSettings(**settings))


@cache
def courtyard():
    return render_scene(100, SMALL)


def error(result):
    return si_mse(result.albedo, courtyard().albedo)


@cache
def default_result():
    return ddip(courtyard().pair)


def test_it_beats_its_warm_start_and_gives_back_the_photograph():
    pair, result = courtyard().pair, default_result()
    assert error(result) < 0.7 * error(decompose_pair(pair, method="direct"))
    assert residual(pair.visible, result.albedo, result.shading) < 0.01
    assert np.mean(result.loss_history[-10:]) < 0.8 * result.loss_history[0]


@pytest.mark.parametrize(
    ("without", "least_cost"),
    [
        ({"edge_weight": 0}, 1.3),
        ({"ordinal_weight": 0}, 1.3),
        ({"reconstruction_weight": 0}, 1.1),
        ({"albedo_network": False, "shading_network": False}, 1.05),
    ],
    ids=str,
)
def test_each_part_does_its_share(without, least_cost):
    assert error(ddip(courtyard().pair, **without)) > least_cost * error(default_result())


def test_noise_in_place_of_the_thermal_image_makes_it_much_worse():
    pair = courtyard().pair
    noise = np.random.default_rng(0).normal(size=pair.thermal.shape).astype(np.float32)
    assert error(ddip(replace(pair, thermal=noise))) > 3 * error(default_result())


def test_confidence_predicts_error():
    result = default_result()
    miss = np.log(result.albedo.mean(axis=2) / courtyard().albedo.mean(axis=2))
    miss = np.abs(miss - np.median(miss)).ravel()[np.argsort(result.confidence.ravel())]
    least_sure, *_, most_sure = np.array_split(miss, 5)
    assert least_sure.mean() > 3 * most_sure.mean()


def test_the_albedo_network_finds_the_colour_of_each_shadow():
    y, x = np.indices((96, 192))
    in_shade = (np.abs(y - 48) < 20) & (np.abs(x % 96 - 48) < 20)
    ambient = np.where((x < 96)[..., None], (0.22, 0.25, 0.29), (0.28, 0.25, 0.22))
    scene = ideal(np.full(x.shape, 0.5), ambient + 0.75 * ~in_shade[..., None], noise=0.002)

    def cast(result):
        return np.abs(np.log(result.albedo[..., 2] / result.albedo[..., 0]))[in_shade].mean()

    assert cast(ddip(scene.pair)) < 0.5 * cast(ddip(scene.pair, albedo_network=False))


def test_a_blue_shadow_leaves_no_ghost_on_strong_colours():
    y, x = np.indices((96, 192))
    in_shade = (np.abs(y - 48) < 20) & (np.abs(x % 96 - 48) < 20)
    albedo = np.where((x < 96)[..., None], (0.05, 0.1, 0.6), (0.6, 0.1, 0.05))
    scene = ideal(albedo, (0.15, 0.22, 0.33) + 0.75 * ~in_shade[..., None], noise=0.002)
    level = np.log(ddip(scene.pair).albedo.mean(axis=2))
    for side in (x < 96, x >= 96):
        assert abs(np.median(level[side & in_shade]) - np.median(level[side & ~in_shade])) < 0.05


def test_the_seed_alone_decides_the_result_and_the_callers_state_is_kept():
    pair, threads = spotted_wall().pair, torch.get_num_threads()
    results = []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            state = torch.manual_seed(count).get_state()
            with torch.no_grad():
                results.append(ddip(pair, steps=8).albedo)
            assert torch.equal(torch.get_rng_state(), state)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], ddip(pair, seed=1, steps=8).albedo)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_an_accelerator_repeats_itself_and_agrees_with_the_cpu(device):
    if not getattr(torch, device).is_available():
        with pytest.raises(UsageError, match=f"no device '{device}'"):
            ddip(courtyard().pair, device=device)
        return
    first, second = (ddip(courtyard().pair, device=device) for _ in range(2))
    np.testing.assert_array_equal(first.albedo, second.albedo)
    assert error(first) == pytest.approx(error(default_result()), rel=0.15)


@pytest.mark.parametrize("shape", [(8, 8), (9, 300)])
@pytest.mark.parametrize("value", [0.5, np.nan])
def test_a_featureless_pair_gives_finite_layers(shape, value):
    level = np.full(shape, value, np.float32)
    result = ddip(AlignedPair(visible=np.dstack([level] * 3), thermal=level), steps=3)
    assert np.isfinite(result.albedo).all()
    assert np.isfinite(result.shading).all()


def test_the_papers_method_separates_the_layers_and_needs_its_labels_to():
    scene = spotted_wall(size=(80, 64))

    def paper(**settings):
        settings = PaperSettings(steps=150, learning_rate=0.005, **settings)
        return scene.error(
            decompose_pair(scene.pair, method="ddip-paper", device="cpu", settings=settings)
        )

    with_labels = paper()
    assert with_labels < 0.6 * si_mse(scene.pair.visible, scene.albedo)
    assert paper(edge_weight=0, ordinal_weight=0) > 1.5 * with_labels


def test_the_papers_method_repeats_from_its_seed():
    first, second, other = (
        decompose_pair(
            spotted_wall().pair, method="ddip-paper", seed=seed, settings=PaperSettings(steps=2)
        ).albedo
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


def test_the_papers_method_refuses_a_size_that_its_networks_cannot_take():
    with pytest.raises(InputError, match="this one is 40x30"):
        decompose_pair(spotted_wall(size=(40, 30)).pair, method="ddip-paper")
