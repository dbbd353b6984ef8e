import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from heatlight.decompose import methods
from heatlight.decompose.default import trained
from heatlight.decompose.filters import gradients, integrate_gradients
from heatlight.decompose.methods import decompose_pair, method_settings
from heatlight.decompose.metrics import residual, si_mse
from heatlight.errors import InputError, UsageError
from heatlight.model.pair import AlignedPair
from tests.decompose.scenes import discs, ideal, spotted_wall
from tests.pairs import scene as scene_with_truth


def direct(pair):
    return decompose_pair(pair, method="direct")


def box(top, left, height, width, shape=(96, 128)):
    inside = np.zeros(shape, bool)
    inside[top : top + height, left : left + width] = True
    return inside


def test_integration_undoes_differences():
    image = np.random.default_rng(0).normal(size=(17, 23)).astype(np.float32)
    restored = integrate_gradients(*gradients(image))
    np.testing.assert_allclose(restored, image - image.mean(), atol=1e-4)


@pytest.mark.parametrize("beta", [1.0, 2.0])
def test_shadows_leave_the_albedo_and_the_layers_give_back_the_photograph(beta):
    scene = spotted_wall(beta=beta)
    result = direct(scene.pair)
    assert scene.error(result) < 0.1 * si_mse(scene.pair.visible, scene.albedo)
    assert residual(scene.pair.visible, result.albedo, result.shading) < 0.005


def test_noise_in_place_of_the_thermal_image_makes_it_much_worse():
    scene = spotted_wall()
    noise = np.random.default_rng(0).normal(size=(96, 128)).astype(np.float32)
    assert scene.error(direct(scene.changed(thermal=noise))) > 8 * scene.error(direct(scene.pair))


def test_a_wide_penumbra_is_removed_beneath_paint():
    albedo = discs(3, 0.1, 0.3, background=0.8, size=(256, 192))
    shading = 1 - 0.7 * np.exp(-(((np.indices(albedo.shape)[1] - 130) / 25) ** 2))
    scene = ideal(albedo, shading, noise=0.01)
    assert scene.error(direct(scene.pair)) < 0.05 * si_mse(scene.pair.visible, scene.albedo)


def test_blue_skylight_goes_to_the_shading():
    scene = spotted_wall(sky=(0.7, 1.0, 1.5))
    in_shade = scene.shading[..., 1] < 0.26

    def blueness(image):
        ratio = np.log(image[..., 2] / image[..., 0])
        return np.median(ratio[in_shade]) - np.median(ratio[~in_shade])

    assert blueness(scene.pair.visible) > 0.5
    assert abs(blueness(direct(scene.pair).albedo)) < 0.2 * blueness(scene.pair.visible)


@pytest.mark.parametrize("width_px", [2, 4, 8])
def test_thin_black_paint_stays_black_beside_white(width_px):
    is_bar = np.indices((96, 128))[1] % 32 < width_px
    albedo = direct(ideal(np.where(is_bar, 0.01, 0.8), np.ones((96, 128))).pair).albedo
    assert np.median(albedo[is_bar]) < 0.02 * np.median(albedo[~is_bar])


@pytest.mark.parametrize(("roughness", "most_left"), [(0.05, 0.3), (0.2, 0.55)])
def test_the_refiner_sharpens_a_shadows_soft_edge_even_on_rough_ground(roughness, most_left):
    y, x = np.indices((128, 128))
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(size=x.shape), (0, 0), 0.8)
    across_px = x - y // 4 - 48
    light = cv2.GaussianBlur(np.where(across_px > 0, 0.2, 1), (0, 0), 1.2)
    visible = np.stack([0.3 * np.exp(roughness * grain / grain.std()) * light] * 3)
    soft, one = np.zeros_like(visible), np.ones((1, 1, 1))
    soft[0] = cv2.GaussianBlur(np.log(light), (0, 0), 2)
    tile = {"inpainted": visible, "measured": visible, "shading": soft}
    refined, *_ = trained.run_exported(
        "refine_tile", **tile, floor=0.003 * one, is_backdrop=0 * one
    )

    def line(shading):
        return max(abs((shading[0] - np.log(light))[across_px == k].mean()) for k in range(-8, 9))

    assert line(refined) < most_left * line(soft)


def test_detail_finer_than_the_working_grid_stays_in_the_albedo():
    scene = spotted_wall(size=(1280, 960))
    weave = 1 + 0.2 * (np.indices((960, 1280)).sum(axis=0) % 2 - 0.5)
    result = direct(
        scene.changed(visible=(scene.pair.visible * weave[..., None]).astype(np.float32))
    )
    albedo_step, shading_step = (
        np.abs(np.diff(np.log(layer[..., 1]))).mean() for layer in (result.albedo, result.shading)
    )
    assert albedo_step > 0.18
    assert shading_step < 0.02


@pytest.mark.parametrize(("visible_scale", "thermal_scale"), [(1e-4, 1e3), (6e4, 1e-3)])
def test_units_do_not_matter(visible_scale, thermal_scale):
    scene = spotted_wall()
    scaled = scene.changed(
        visible=scene.pair.visible * visible_scale, thermal=scene.pair.thermal * thermal_scale
    )
    np.testing.assert_allclose(direct(scaled).albedo, direct(scene.pair).albedo, atol=0.01)


@pytest.mark.parametrize("where", ["specks", "patch"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0, -1.0, "clipped", "thermal"])
def test_bad_pixels_do_not_spoil_their_neighbours(where, value):
    scene = spotted_wall()
    specks = np.random.default_rng(0).random((96, 128)) < 0.01
    bad = specks if where == "specks" else box(40, 55, 12, 14)
    visible, thermal = scene.pair.visible.copy(), scene.pair.thermal.copy()
    if value == "thermal":
        thermal[bad] = np.nan
    else:
        visible[bad] = 5.0 if value == "clipped" else value
    clipped = bad if value == "clipped" else None
    result = direct(scene.changed(visible=visible, thermal=thermal, clipped=clipped))
    assert all(np.isfinite(x).all() for x in (result.albedo, result.shading, result.confidence))
    assert not result.confidence[bad].any()
    assert scene.error(result, ~bad) < scene.error(direct(scene.pair), ~bad) + 0.1


@pytest.mark.parametrize("change_k", [60, -60], ids=["engine", "shiny metal"])
def test_heat_that_is_not_from_light_is_distrusted_and_contained(change_k):
    scene, thing = spotted_wall(), box(30, 50, 28, 16)
    glow = cv2.GaussianBlur(thing.astype(np.float32), (0, 0), 1)
    visible = scene.pair.visible.copy()
    visible[thing] = (0.5, 0.4, 0.3)
    result = direct(scene.changed(visible=visible, thermal=scene.pair.thermal + change_k * glow))
    assert result.confidence[thing].max() < 0.1
    assert np.median(result.confidence[~thing]) > 0.5
    assert scene.error(result, ~thing) < scene.error(direct(scene.pair), ~thing) + 0.15


def test_sky_is_distrusted_and_contained():
    scene, sky = spotted_wall(), box(0, 0, 30, 128)
    visible, thermal = scene.pair.visible.copy(), scene.pair.thermal.copy()
    visible[sky], thermal[sky] = (0.5, 0.7, 0.95), 250
    result = direct(scene.changed(visible=visible, thermal=thermal))
    assert result.confidence[sky].max() < 0.1
    assert np.median(result.confidence[~sky]) > 0.5
    assert scene.error(result, ~sky) < scene.error(direct(scene.pair), ~sky) + 0.15


def test_a_sky_with_clouds_is_distrusted_where_the_thermal_view_starts_below_the_top():
    scene, sky = spotted_wall(), box(0, 0, 40, 128)
    cloud = discs(5, 0.5, 1.0, background=0.0, count=30)[sky]
    visible, thermal = scene.pair.visible.copy(), scene.pair.thermal.copy()
    visible[sky] = np.float32([0.1, 0.25, 0.6]) + cloud[:, None] * np.float32([0.8, 0.65, 0.3])
    thermal[sky] = 285 + 5 * cloud
    result = direct(scene.changed(visible=visible, thermal=thermal, seen=box(8, 0, 88, 128)))
    assert result.confidence[sky].max() < 0.1
    assert np.median(result.confidence[~sky]) > 0.5


def test_a_blue_shadow_at_the_top_is_not_taken_for_sky():
    in_shade = box(0, 0, 30, 128)
    shading = np.where(in_shade[..., None], (0.1, 0.17, 0.3), 1.0)
    assert direct(ideal(np.full((96, 128), 0.5), shading, noise=0.002).pair).confidence.min() > 0


def test_a_white_wall_is_not_taken_for_sky():
    albedo = np.where(box(0, 0, 30, 128), 0.85, 0.3)
    shading = np.where(box(50, 30, 30, 60), 0.15, 1.0)
    result = direct(ideal(albedo, shading, beta=1.5, noise=0.002).pair)
    assert np.median(result.confidence[:25]) > 0.4


def test_what_lies_under_the_users_mask_has_no_effect():
    scene, mask = spotted_wall(), box(20, 20, 30, 30)
    other_heat = np.where(
        mask, np.random.default_rng(0).normal(300, 3, mask.shape), scene.pair.thermal
    )
    first = direct(scene.changed(ignored=mask))
    second = direct(scene.changed(ignored=mask, thermal=other_heat.astype(np.float32)))
    np.testing.assert_array_equal(first.albedo, second.albedo)
    assert not first.confidence[mask].any()


@pytest.mark.parametrize("value", [0.0, 0.5, np.nan])
@pytest.mark.parametrize("shape", [(8, 8), (9, 700)])
def test_a_featureless_pair_gives_finite_layers(value, shape):
    level = np.full(shape, value, np.float32)
    result = direct(AlignedPair(visible=np.dstack([level] * 3), thermal=level))
    assert all(np.isfinite(x).all() for x in (result.albedo, result.shading, result.confidence))


def test_wrong_arguments_name_the_cause():
    scene = spotted_wall()
    with pytest.raises(InputError, match=r"\(96, 128, 3\) and the thermal one \(48, 128\)"):
        direct(scene.changed(thermal=scene.pair.thermal[:48]))
    with pytest.raises(InputError, match="--transient"):
        decompose_pair(scene.pair, method="jolht")
    with pytest.raises(UsageError, match="no method 'dip'"):
        decompose_pair(scene.pair, method="dip")


def test_without_torch_direct_works_and_ddip_says_what_to_do():
    program = """
import sys
sys.modules["torch"] = None
import heatlight
from tests.decompose.scenes import spotted_wall
print(heatlight.decompose_pair(spotted_wall().pair, method="direct").method)
try:
    heatlight.decompose_pair(spotted_wall().pair)
except heatlight.HeatlightError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.startswith("direct\nPyTorch could not be loaded")


@pytest.mark.parametrize(("side_px", "is_clipped"), [(20, True), (6, False)])
def test_a_glint_does_not_set_the_albedos_scale(side_px, is_clipped):
    scene, glint = spotted_wall(), box(40, 55, side_px, side_px)
    visible = np.where(glint[..., None], np.float32(50), scene.pair.visible)
    albedo = direct(scene.changed(visible=visible, clipped=glint & is_clipped)).albedo
    assert np.percentile(albedo[~glint], 99.9) == pytest.approx(0.9, abs=0.02)


def test_a_black_surround_does_not_lower_the_confidence_inside_it():
    pair, border = spotted_wall().pair, ((48, 48), (64, 64))
    framed = AlignedPair(
        visible=np.pad(pair.visible, (*border, (0, 0))),
        thermal=np.pad(pair.thermal, border, constant_values=295),
    )
    inside = direct(framed).confidence[48:-48, 64:-64]
    assert np.median(inside) > 0.8 * np.median(direct(pair).confidence)


def test_a_shadow_under_the_users_mask_is_still_removed():
    scene = scene_with_truth(1)
    mask = np.ones(scene.thermal.shape, bool)
    mask[:, :32] = False
    albedo = direct(replace(scene.pair, ignored=mask)).albedo
    assert si_mse(albedo, scene.albedo, mask) < 0.5 * si_mse(scene.visible, scene.albedo, mask)


def test_results_are_keyed_by_the_weights(monkeypatch, tmp_path):
    before = method_settings("direct")
    monkeypatch.setattr(methods, "weights_hash", trained.weights_hash.__wrapped__)
    assert method_settings("direct") == before
    monkeypatch.setattr(trained, "WEIGHTS", tmp_path / "weights.bin")
    trained.WEIGHTS.write_bytes(b"other weights")
    assert method_settings("direct") != before


def test_the_shipped_weights_are_small():
    assert sum(path.stat().st_size for path in trained.WEIGHTS.parent.iterdir()) < 7_000_000


def test_a_flat_thermal_image_gives_no_confidence():
    flat = np.full((96, 128), 300, np.float32)
    assert not direct(spotted_wall().changed(thermal=flat)).confidence.any()
