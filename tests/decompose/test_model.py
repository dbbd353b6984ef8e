"""The trained model: one in torch and in ONNX, on batches, in passes and in tiles."""

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from heatlight import SimSettings, render_scene
from heatlight.decompose.default import constants, operators, trained
from heatlight.decompose.default.finish import full_size_layers
from heatlight.decompose.default.grid import working_grid
from heatlight.decompose.default.model import trained_model
from heatlight.decompose.inputs import prepare_photograph
from heatlight.imaging.colour import grey
from tests.decompose.scenes import spotted_wall

pytestmark = pytest.mark.slow


def model():
    return trained_model(torch.device("cpu"))


def grid_of(pair):
    return working_grid(pair, pair.visible)[0]


def tensors(arrays):
    return [torch.from_numpy(array[None]) for array in arrays]


@pytest.mark.usefixtures("encoder")
@pytest.mark.parametrize("size_px", [(128, 96), (70, 38), (8, 8), (250, 302)])
def test_the_onnx_graphs_compute_what_torch_does_at_any_size(size_px):
    grid = grid_of(spotted_wall(size=size_px, sky=(0.7, 1, 1.5)).pair)
    estimate, visible = trained.predict(grid), grid.planes()[0]
    pair = dict(zip(grid._fields, grid.planes(), strict=True))
    patches = np.moveaxis(cv2.resize(grid.visible, [14 * (2 + x // 40) for x in size_px]), 2, 0)
    previous = {"previous": estimate.shading[:1]}
    guidance = {"embedding": trained.embedding_of(grid.visible)}
    tile = {"inpainted": visible, "measured": visible, "shading": estimate.shading}
    for method, inputs in [
        *(("estimate", pair | more) for more in ({}, previous, previous | guidance)),
        ("refine_tile", tile | {"floor": estimate.floor, "is_backdrop": 0 * estimate.floor}),
        ("embed", {"visible": patches}),
    ]:
        batch = dict(zip(inputs, tensors(inputs.values()), strict=True))
        expected = getattr(model(), method)(**batch)
        for found, wanted in zip(trained.run_exported(method, **inputs), expected, strict=True):
            np.testing.assert_allclose(found, wanted[0], atol=2e-3)


@pytest.mark.usefixtures("encoder")
def test_each_pair_of_a_batch_gets_its_own_result():
    def estimate(visible, thermal, valid):
        (embedding,) = model().embed(operators.resized(visible, (84, 112)))
        return model().estimate(visible=visible, thermal=thermal, valid=valid, embedding=embedding)

    walls = [spotted_wall(seed, beta=1 + seed) for seed in range(3)]
    pairs = [x.changed(visible=x.pair.visible * 10.0**k) for k, x in enumerate(walls)]
    alone = [tensors(grid_of(pair).planes()) for pair in pairs]
    together = estimate(*map(torch.cat, zip(*alone, strict=True)))
    for index, inputs in enumerate(alone):
        for found, wanted in zip(together, estimate(*inputs), strict=True):
            torch.testing.assert_close(found[index], wanted[0], atol=2e-3, rtol=1e-3)


def test_a_second_pass_learns_from_a_good_result_whatever_its_level():
    """With no thermal image, since with this ideal one the first pass leaves nothing to learn."""
    scene = render_scene(3, SimSettings(visible_size_px=(320, 240), thermal_size_px=(320, 256)))
    visible, thermal, valid = tensors(grid_of(scene.pair).planes())
    inputs = visible, 0 * thermal, 0 * valid
    truth = torch.from_numpy(np.log(grey(scene.shading)))[None, None]
    first, second, shifted = (
        model().predict(*inputs, previous=previous).log_shading
        for previous in (None, truth, truth + 3)
    )
    assert (second - first).abs().max() > 0.05
    assert (second - truth).std() < 0.9 * (first - truth).std()
    torch.testing.assert_close(shifted, second, atol=1e-3, rtol=0)


def test_the_solve_overrules_a_wrong_gradient_where_least_squares_would_leave_a_halo(monkeypatch):
    image = torch.zeros(1, 1, 24, 32)
    image[..., 8:16, 10:20] = 1
    field, weight = operators.gradients(image), torch.full((1, 2, 24, 32), 1.0)
    field[0, 0, 10:14, 25], weight[0, 0, 10:14, 25] = 1, 0.001

    def worst(rounds):
        monkeypatch.setattr(constants, "ADMM_ROUNDS", rounds)
        return (operators.integrate(field, weight) - (image - image.mean())).abs().max()

    assert worst(constants.ADMM_ROUNDS) < 0.75 * worst(0)
    assert worst(300) < 0.01


def test_a_camera_s_colour_blur_leaves_no_red_stripe_along_a_deep_shadow():
    light = np.tile(np.where(np.arange(128) < 64, np.float32(0.025), 1), (32, 1))
    encoded = cv2.cvtColor(
        (light[..., None] * np.float32([0.6, 0.3, 0.2])) ** 0.4545, cv2.COLOR_RGB2YCrCb
    )
    encoded[..., 1:] = cv2.GaussianBlur(encoded[..., 1:], (0, 0), 4)
    visible = cv2.cvtColor(encoded, cv2.COLOR_YCrCb2RGB).transpose(2, 0, 1) ** 2.2
    shading, one = np.stack([np.log(light), 0 * light, 0 * light]), np.ones((1, 1, 1))
    inputs = {"inpainted": visible, "measured": visible, "shading": shading}
    albedo = trained.run_exported("refine_tile", **inputs, floor=1e-3 * one, is_backdrop=0 * one)[1]
    redness, found = (np.log(x[0, 16] / x[2, 16] * 0.2 / 0.6) for x in (visible, albedo))
    assert redness[58:64].mean() > 0.7
    assert abs(found[58:64].mean()) < 0.25
    assert np.abs(found[[20, 108]]).max() < 0.05


def test_tiles_leave_no_seams(monkeypatch):
    scene = spotted_wall(size=(701, 517))
    grain = cv2.GaussianBlur(np.random.default_rng(0).lognormal(0, 0.5, (517, 701)), (0, 0), 1)
    pair = scene.changed(visible=np.float32(scene.pair.visible * grain[..., None]))
    arguments = prepare_photograph(pair), trained.predict(grid_of(pair))
    monkeypatch.setattr(constants, "TILE_PX", 1000)
    whole, _ = full_size_layers(*arguments)
    monkeypatch.setattr(constants, "TILE_PX", 150)
    np.testing.assert_allclose(full_size_layers(*arguments)[0], whole, rtol=0.005)
