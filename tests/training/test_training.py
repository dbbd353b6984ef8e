"""The generator and the training command, at a tiny size."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from heatlight.decompose.default import trained
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.model import Model, read_weights
from heatlight.decompose.default.trained import Lighting
from heatlight.imaging.colour import grey

pytest.importorskip("embreex", reason="Embree has no wheel for this platform")

from training import train as training
from training.__main__ import main
from training.batches import Batch, Diet, batches
from training.chance import Chance
from training.scenes.stage import Kind
from training.scenes.tracing import trace_view
from training.shots import composing as channel
from training.shots.cameras import Look, decoded, evenly_lit
from training.shots.conditions import draw_daylight
from training.shots.twins import add_twins
from training.workspace import Workspace

pytestmark = pytest.mark.slow
VIEWS = 40  # with a dozen, one scene can decide a statistic


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    Workspace(folder, VIEWS, seed=0).prepare(workers=1)
    return folder


def shoot(folder, seed):
    return Workspace(folder, VIEWS, 0).studio.shoot((160, 128), 0, Chance(99, seed))


def test_a_seed_decides_a_view_and_a_sample(folder):
    stored = Workspace(folder, VIEWS, 0).studio.views
    np.testing.assert_array_equal(stored[2]["light_shares"], trace_view(0, 2)["light_shares"])
    assert not np.array_equal(stored[2]["light_shares"], trace_view(1, 2)["light_shares"])
    np.testing.assert_array_equal(shoot(folder, 0).thermal, shoot(folder, 0).thermal)
    assert not np.array_equal(shoot(folder, 0).visible, shoot(folder, 1).visible)


def test_a_camera_s_stripe_and_hairline_at_a_shadow_s_edge_are_not_in_the_true_albedo():
    look = Look(np.ones(3), 0.3, sharpening=0.8, colour_blur_px=4, is_linear=False)
    brick = np.full((8, 80, 3), (0.5, 0.25, 0.15), np.float32)
    radiance = brick * np.float32(np.where(np.arange(80) < 40, 0.05, 1))[:, None]
    row = decoded(look(radiance))[0]
    red_share = row[:, 0] / row.sum(axis=1)
    assert red_share[36] > red_share[0] + 0.1
    assert row[40].mean() > 1.05 * row[79].mean()
    assert np.ptp(evenly_lit(look, brick, radiance), axis=(0, 1)).max() < 1e-4


def test_a_plain_shape_stays_on_its_wall_and_cools_it_as_a_shadow_but_not_as_paint():
    surfaces, kinds = np.tile(np.arange(128) // 64, (96, 1)), np.array([Kind.WALL, Kind.FOLIAGE])
    shaded, darkened = [], []
    for chance in map(Chance, range(20)):
        scene = np.ones((96, 128, 16), np.float32)
        scene[..., : channel.GLOW], scene[..., channel.GLOW : channel.SHADING] = 0.4, 0
        before = scene.copy()
        add_twins(scene, surfaces, kinds, draw_daylight(chance), chance)
        np.testing.assert_allclose(scene[:, 64:], before[:, 64:], atol=1e-5)
        radiance, albedo = (grey(scene[..., k : k + 3]) for k in (channel.RADIANCE, channel.ALBEDO))
        is_bare, light = (scene[..., 3:6] == 0.4).all(2), scene[..., channel.SHADING]
        np.testing.assert_allclose(radiance[is_bare], 0.4 * light[is_bare], atol=1e-4)
        shaded += scene[is_bare & (light < 0.9), channel.ABSORBED].tolist()
        darkened += scene[(albedo < 0.3) & (light == 1), channel.ABSORBED].tolist()
    assert max(shaded) < 1 <= min(darkened) < np.mean(darkened)


def test_light_warms_and_pale_paint_cools_as_in_real_scenes(folder):
    """Mostly, but not always: on real pairs the rule holds for 88% of light and 67% of paint."""
    light, paint = [], []
    for sample in (shoot(folder, seed) for seed in range(300)):
        if sample.lighting == Lighting.DIRECT:
            level, albedo = (np.log(grey(x) + 1e-3) for x in (sample.clean, sample.albedo))
            level, albedo, heat = (x[:, 12:] - x[:, :-12] for x in (level, albedo, sample.thermal))
            near_sky = sample.is_sky[:, 12:] + sample.is_sky[:, :-12] > 0
            agrees, is_clear = level * heat > 0, (np.abs(level) > 0.5) & ~near_sky
            light += agrees[is_clear & (np.abs(albedo) < 0.1)].tolist()
            paint += agrees[is_clear & (np.abs(level - albedo) < 0.1)].tolist()
    assert 0.75 < np.mean(light) < 0.99
    assert 0.05 < np.mean(paint) < 0.5


def test_a_sample_returns_mirrored_after_its_rest_and_is_what_the_studio_shot(folder):
    workspace, diet = Workspace(folder, VIEWS, 0), Diet((64, 48), 0.3, 2, uses=2, rest_steps=3)
    feed = batches(workspace, diet, range(5, 9), torch.device("cpu"), workers=1)
    first, second, _, fourth = (Batch.of(planes) for planes in feed)
    assert torch.equal(fourth.visible[:2], first.mirrored().visible[2:])
    assert not torch.equal(second.visible, first.visible)
    sample = workspace.studio.shoot((64, 48), 0.3, Chance(6, 0, 64, 48, 5))
    assert first.lighting[0] == sample.lighting
    for name in set(Batch._fields) - {"lighting"}:
        wanted = np.atleast_3d(getattr(sample, name)).astype(float)
        wanted -= wanted.mean() * (name == "thermal")
        np.testing.assert_allclose(getattr(first, name)[0].permute(1, 2, 0), wanted, 1e-3, 1e-4)


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(training, "ROUND_STEPS", 2)
    diet = Diet((64, 64), 0.5, new_samples=1, uses=2, rest_steps=1)
    for name, stage in training.STAGES.items():
        monkeypatch.setitem(training.STAGES, name, replace(stage, diet=diet))
    yield
    torch.set_flush_denormal(False)


@pytest.fixture
def workspace(folder, tmp_path):
    for path in folder.glob("*.npy"):
        (tmp_path / path.name).hardlink_to(path)
    return Workspace(tmp_path, VIEWS, 0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no cuda device")
@pytest.mark.parametrize("stage", training.STAGES)
def test_replayed_steps_learn_what_plain_ones_do(workspace, monkeypatch, brief, encoder, stage):
    sizes = training.STAGES[stage].draw_sizes(Chance(1))
    same = replace(training.STAGES[stage], draw_sizes=lambda chance: sizes)
    monkeypatch.setitem(training.STAGES, stage, same)
    plan, start = training.Plan(stage, rounds=5, learning_rate=0.007), Model()

    def change():
        end = training.train(start, plan, workspace, torch.device("cuda"), workers=1)
        (workspace.folder / f"{stage}.pt").unlink()
        pairs = zip(end.parameters(), start.parameters(), strict=True)
        return torch.cat([(new - old).flatten() for new, old in pairs])

    replayed = change()
    monkeypatch.setattr(training, "_replayed", lambda learn: learn)
    plain = change()
    assert (replayed - plain).norm() < 0.3 * plain.norm()


def test_a_run_resumes_to_the_same_weights_on_any_workers(workspace, tmp_path, monkeypatch, brief):
    monkeypatch.setattr(training, "_AVERAGED_SHARE", 1)
    plan, start = training.Plan("predictor", rounds=2, learning_rate=0.007), Model()
    checkpoint, save = tmp_path / "predictor.pt", torch.save

    def train(start=start, plan=plan, workers=1):
        return training.train(start, plan, workspace, torch.device("cpu"), workers)

    def save_and_keep_the_first(state, path):
        save(state, path)
        if state["done"] == 1:
            shutil.copy(path, tmp_path / "first.pt")

    monkeypatch.setattr(torch, "save", save_and_keep_the_first)
    whole = train()
    first, last = (torch.load(x)["model"] for x in (tmp_path / "first.pt", checkpoint))
    torch.testing.assert_close(whole.state_dict(), {k: (first[k] + last[k]) / 2 for k in last})
    shutil.copy(tmp_path / "first.pt", checkpoint)
    torch.testing.assert_close(train(workers=2).state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not torch.equal(whole.predictor.stem.weight, start.predictor.stem.weight)
    for other in ({"plan": replace(plan, rounds=3)}, {"start": Model()}):
        with pytest.raises(SystemExit, match="another recipe"):
            train(**other)


def test_the_command_trains_every_network_and_writes_what_the_package_runs(
    folder, tmp_path, monkeypatch, brief, encoder
):
    options = f"--views {VIEWS} --rounds 1 --refiner-rounds 1 --workers 1"
    main([*options.split(), "--device", "cpu", "--work", str(folder), "--out", str(tmp_path)])
    torch.manual_seed(0)
    start, model = Model(), Model()
    read_weights(model, tmp_path / "weights.bin")
    for before, after in zip(start.children(), model.children(), strict=True):
        *_, (old, new) = zip(before.parameters(), after.parameters(), strict=True)
        assert not torch.equal(old.half(), new.half())
    logged = (tmp_path / "training.log").read_text()
    assert f"run --seed 0 --views {VIEWS} --rounds 1 " in logged
    assert "refiner 1" in logged

    monkeypatch.setattr(trained, "WEIGHTS", tmp_path / "weights.bin")
    sample = shoot(folder, 3)
    grid = Grid(sample.visible, sample.thermal, sample.valid)
    wanted = model.predict(*(torch.from_numpy(x[None]) for x in grid.planes())).colour_shading()[0]
    np.testing.assert_allclose(trained.predict(grid).shading, wanted.detach(), atol=2e-3)
