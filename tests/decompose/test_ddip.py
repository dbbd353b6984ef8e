from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.metrics import si_mse
from heatlight.decompose.table import DdipSettings, PaperSettings
from heatlight.errors import InputError, UsageError
from heatlight.model.pair import AlignedPair
from heatlight.workflows.evaluating.evaluate import evaluate_scenes
from tests.decompose.scenes import bricks_under_a_hard_shadow, discs, ideal, spotted_wall

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("encoder")]


def ddip(pair, *, seed=0, device="cpu", **settings):
    return decompose_pair(pair, seed=seed, device=device, settings=DdipSettings(**settings))


@cache
def courtyard():
    return render_scene(100, SimSettings(visible_size_px=(320, 240), thermal_size_px=(320, 256)))


def error(result):
    return si_mse(result.albedo, courtyard().albedo)


@cache
def default_result():
    return ddip(courtyard().pair)


@cache
def simulated_error(method):
    """Over four scenes, since on any one a part may gain nothing."""
    return evaluate_scenes("sim:0-3", methods=[method], device="cpu").methods[method].mean["albedo"]


def test_it_beats_direct():
    assert simulated_error("ddip") < 0.7 * simulated_error("direct")


@pytest.mark.parametrize(
    ("without", "least_cost"),
    [
        ("ordinal_weight=0", 1.15),
        ("albedo_network=false", 1.05),
        pytest.param("shading_network=false", 1.05, marks=pytest.mark.acceptance),
    ],
)
def test_each_part_does_its_share(without, least_cost):
    assert simulated_error(f"ddip,{without}") > least_cost * simulated_error("ddip")


def test_the_layers_give_back_the_photograph():
    result = default_result()
    np.testing.assert_allclose(result.albedo * result.shading, courtyard().pair.visible, atol=1e-3)


def test_texture_survives_under_a_hard_shadows_edge():
    scene = bricks_under_a_hard_shadow()
    found, truth = (np.log(x[..., 1]) for x in (ddip(scene.pair).albedo, scene.albedo))
    sun = scene.shading[..., 1]
    near_edge = cv2.dilate(np.uint8((sun > 0.25) & (sun < 0.95)), np.ones((15, 15))) > 0
    fine, true_fine = ((x - cv2.GaussianBlur(x, (0, 0), 2.5))[near_edge] for x in (found, truth))
    assert fine @ true_fine > 0.75 * true_fine @ true_fine
    miss = found - truth
    assert abs(np.median(miss[sun < 0.25]) - np.median(miss[sun > 0.95])) < 0.1  # of 1.6


def test_a_shadow_too_thin_for_the_grid_leaves_the_albedo_of_a_large_photograph():
    y, x = np.indices((960, 1280))
    is_wire = np.abs((x + 0.2 * y) % 160 - 80) < 1.5
    shading = cv2.GaussianBlur(np.where(is_wire, 0.3, 1.0), (0, 0), 0.8)
    paint = discs(1, 0.1, 0.3, background=0.6, size=(1280, 960))
    scene = ideal(paint, shading, noise=0.002)
    coarse = cv2.resize(cv2.resize(scene.pair.thermal, (640, 480), None, 0, 0, 3), (1280, 960))
    level = np.log(ddip(scene.changed(thermal=coarse)).albedo[..., 1] / paint)
    left = level[is_wire].mean() - np.median(level)
    assert abs(left) < 0.25 * abs(np.log(shading[is_wire]).mean())


def test_noise_in_place_of_the_thermal_image_makes_it_much_worse():
    pair = courtyard().pair
    noise = np.random.default_rng(0).normal(size=pair.thermal.shape).astype(np.float32)
    assert error(ddip(replace(pair, thermal=noise))) > 2 * error(default_result())


def test_confidence_predicts_error():
    result = default_result()
    miss = np.log(result.albedo.mean(axis=2) / courtyard().albedo.mean(axis=2))
    miss = np.abs(miss - np.median(miss)).ravel()[np.argsort(result.confidence.ravel())]
    least_sure, *_, most_sure = np.array_split(miss, 5)
    assert least_sure.mean() > 3 * most_sure.mean()


def test_it_finds_the_colour_of_each_shadow():
    y, x = np.indices((96, 192))
    in_shade = (np.abs(y - 48) < 20) & (np.abs(x % 96 - 48) < 20)
    ambient = np.where((x < 96)[..., None], (0.22, 0.25, 0.29), (0.28, 0.25, 0.22))
    scene = ideal(np.full(x.shape, 0.5), ambient + 0.75 * ~in_shade[..., None], noise=0.002)

    def cast(result):
        return np.abs(np.log(result.albedo[..., 2] / result.albedo[..., 0]))[in_shade].mean()

    assert cast(ddip(scene.pair)) < 0.1  # of 0.26, where one tint for both would leave it all


def test_a_blue_shadow_leaves_no_ghost_on_strong_colours():
    y, x = np.indices((96, 192))
    in_shade = (np.abs(y - 48) < 20) & (np.abs(x % 96 - 48) < 20)
    albedo = np.where((x < 96)[..., None], (0.05, 0.1, 0.6), (0.6, 0.1, 0.05))
    sun = cv2.GaussianBlur(0.75 * ~in_shade, (0, 0), 1.5)
    scene = ideal(albedo, sun[..., None] + (0.15, 0.22, 0.33), noise=0.002)
    level = np.log(ddip(scene.pair).albedo.mean(axis=2))
    for side in (x < 96, x >= 96):
        assert abs(np.median(level[side & in_shade]) - np.median(level[side & ~in_shade])) < 0.05


def test_deep_shade_loses_a_jpegs_colour_blotches_and_keeps_most_of_its_paint():
    y, x = np.indices((240, 320))
    is_red, in_shade = (abs(x - 240) < 15) & (abs(y - 120) < 15), x > 200
    albedo = np.where(is_red[..., None], (0.5, 0.25, 0.2), 0.5)
    scene = ideal(albedo, cv2.GaussianBlur(0.9 * ~in_shade, (0, 0), 1.5) + 0.04, noise=0.002)
    blotches = np.float32(np.sin(x / 2.5) * np.sin(y / 2.5))[..., None] * np.float32([-1, 1, -1])
    visible = (scene.pair.visible ** (1 / 2.2) + 1.5 / 255 * blotches) ** 2.2
    found = ddip(scene.changed(visible=visible, tone_curved=True)).albedo
    before, after = (np.log(image[..., 0] / image[..., 1]) for image in (visible, found))
    is_grey = (x > 215) & (abs(y - 120) > 30)
    assert after[is_grey].std() < 0.4 * before[is_grey].std()
    assert np.median(after[is_red]) - np.median(after[is_grey]) > 0.7 * np.log(2)


def test_the_seed_alone_decides_the_result_and_the_callers_state_is_kept():
    pair, threads, workers = spotted_wall().pair, torch.get_num_threads(), cv2.getNumThreads()
    results = []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            cv2.setNumThreads(count)
            state = torch.manual_seed(count).get_state()
            with torch.no_grad():
                results.append(ddip(pair, steps=8).albedo)
            assert torch.equal(torch.get_rng_state(), state)
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
        cv2.setNumThreads(workers)
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], ddip(pair, seed=1, steps=8).albedo)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_an_accelerator_repeats_itself_and_agrees_with_the_cpu(device):
    if not getattr(torch, device).is_available():
        with pytest.raises(UsageError, match=f"no device '{device}'"):
            ddip(courtyard().pair, device=device)
        pytest.skip(f"there is no {device} device")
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


def test_the_papers_method_has_double_dips_steps_and_rate():
    assert (PaperSettings().steps, PaperSettings().learning_rate) == (4000, 1e-3)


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
