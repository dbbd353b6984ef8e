"""The generator and the training command, at a tiny size."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from heatlight.decompose.default import trained
from heatlight.decompose.default.direct import solve_direct
from heatlight.decompose.default.evidence import weigh_evidence
from heatlight.decompose.default.features import COARSE_PLANES, PLANES
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.lighting import Lighting
from heatlight.decompose.default.pairs import point_table
from heatlight.decompose.default.recollection import EARLIER_PLANES
from heatlight.imaging.colour import grey

pytest.importorskip("embreex", reason="Embree has no wheel for this platform")

from training import curriculum
from training import train as training
from training.batches import collated, example
from training.chance import Chance
from training.export import export, load
from training.losses import point_values
from training.scenes.tracing import trace_view
from training.solving import solve
from training.workspace import open_studio, prepare

pytestmark = pytest.mark.slow
VIEWS = 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    prepare(folder, VIEWS, seed=0, workers=1)
    return folder


def shoot(folder, seed):
    return open_studio(folder, VIEWS, 0).shoot((160, 128), Chance(99, seed))


def test_a_seed_decides_a_view_and_a_sample(folder):
    stored = open_studio(folder, VIEWS, 0).views
    np.testing.assert_array_equal(stored[2]["light_shares"], trace_view(0, 2)["light_shares"])
    assert not np.array_equal(stored[2]["light_shares"], trace_view(1, 2)["light_shares"])
    np.testing.assert_array_equal(shoot(folder, 0).thermal, shoot(folder, 0).thermal)
    assert not np.array_equal(shoot(folder, 0).visible, shoot(folder, 1).visible)


def test_light_warms_and_pale_paint_cools_as_in_real_scenes(folder):
    """Mostly, but not always: on real pairs the rule holds for 88% of light and 67% of paint."""
    light, paint = [], []
    for sample in (shoot(folder, seed) for seed in range(60)):
        if sample.lighting == Lighting.DIRECT:
            level, albedo = (np.log(grey(x) + 1e-3) for x in (sample.clean, sample.albedo))
            level, albedo, heat = (x[:, 12:] - x[:, :-12] for x in (level, albedo, sample.thermal))
            near_sky = sample.is_sky[:, 12:] + sample.is_sky[:, :-12] > 0
            agrees, is_clear = level * heat > 0, (np.abs(level) > 0.5) & ~near_sky
            light += agrees[is_clear & (np.abs(albedo) < 0.1)].tolist()
            paint += agrees[is_clear & (np.abs(level - albedo) < 0.1)].tolist()
    assert 0.75 < np.mean(light) < 0.99
    assert 0.05 < np.mean(paint) < 0.5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of the exporter that OpenCV 4 needs
def test_training_resumes_to_the_same_weights_and_opencv_runs_them(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(curriculum, "ROUND_ITERATIONS", 4)
    monkeypatch.setattr(curriculum, "_CROPS", ((1.0, (64, 64), 2),))
    monkeypatch.setattr(training, "_AVERAGED_SHARE", 1)
    plan, cpu = (
        curriculum.Plan(folder, VIEWS, rounds=2, seed=0, learning_rate=0.007),
        torch.device("cpu"),
    )
    checkpoint, save = folder / "checkpoint.pt", torch.save

    def save_and_keep_the_first(state, path):
        save(state, path)
        if state["done"] == 1:
            shutil.copy(path, tmp_path / "first.pt")

    monkeypatch.setattr(torch, "save", save_and_keep_the_first)
    whole = training.train(training.new_networks(0), plan, cpu, 1)
    first, last = (torch.load(x)["networks"] for x in (tmp_path / "first.pt", checkpoint))
    torch.testing.assert_close(whole.state_dict(), {k: (first[k] + last[k]) / 2 for k in last})
    shutil.copy(tmp_path / "first.pt", checkpoint)
    resumed = training.train(training.new_networks(0), plan, cpu, 1)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not torch.equal(
        whole.evidence.stem.weight, training.new_networks(0).evidence.stem.weight
    )
    with pytest.raises(SystemExit, match="another recipe"):
        training.train(training.new_networks(0), replace(plan, seed=1), cpu, 1)
    with pytest.raises(SystemExit, match="another recipe"):
        training.train(training.new_networks(1), plan, cpu, 1)

    export(whole, tmp_path)
    load(stored := training.new_networks(1), tmp_path)
    torch.testing.assert_close(stored.state_dict(), whole.state_dict(), rtol=1e-3, atol=1e-6)
    monkeypatch.setattr(trained, "_stored", lambda name: (tmp_path / f"{name}.onnx").read_bytes())
    monkeypatch.setattr(trained, "_kept", trained._load)
    inputs = {
        "planes": torch.randn(1, PLANES, 64, 96),
        "coarse_planes": torch.randn(1, COARSE_PLANES, 32, 48),
        "earlier_planes": torch.randn(1, EARLIER_PLANES, 32, 48),
    }
    answers = trained.run_network(
        "evidence", ["edges", "regions"], **{name: x.numpy() for name, x in inputs.items()}
    )
    for found, wanted in zip(answers, stored.evidence(**inputs), strict=False):
        np.testing.assert_allclose(found, wanted.detach(), atol=2e-3)


def test_the_pair_network_sees_the_same_in_training_and_in_use(folder):
    sample = shoot(folder, 3)
    evidence = weigh_evidence(Grid(sample.visible, sample.thermal, sample.has_heat))
    log_shading = solve_direct(evidence)
    batch = collated([example(sample, Chance(0), mirrored=False)])
    answers = log_shading / evidence.seen.contrast, evidence.tint, evidence.description
    in_training = point_values(*(torch.tensor(x)[None] for x in answers), batch, batch["pairs"])
    in_use = point_table(evidence, log_shading)[batch["pairs"][0]]
    np.testing.assert_allclose(torch.cat(in_training), in_use, atol=1e-3)


def test_the_solve_is_the_same_in_training_and_in_use(folder):
    sample = shoot(folder, 3)
    evidence = weigh_evidence(Grid(sample.visible, sample.thermal, sample.has_heat))
    inputs = evidence.shading_gradients, evidence.firmness(), evidence.level
    in_training = solve(*(torch.tensor(x)[None] for x in inputs))[0].numpy()
    assert np.ptp(in_training) > 0.5
    assert np.ptp(in_training - solve_direct(evidence)) < 1e-3


def test_the_derivative_of_the_solve_matches_small_steps():
    torch.manual_seed(0)
    field, image = (2, 2, 5, 7), (2, 5, 7)
    inputs = torch.randn(field), torch.rand(field), torch.randn(image)
    assert torch.autograd.gradcheck(solve, [x.double().requires_grad_() for x in inputs], atol=1e-7)
