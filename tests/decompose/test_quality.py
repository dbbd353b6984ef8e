"""The default method's promises on the reference scenes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import heatlight
from heatlight.decompose.filters import blur
from heatlight.workflows.evaluating.evaluate import evaluate_scenes
from heatlight.workflows.evaluating.scenes import Trial

pytestmark = pytest.mark.usefixtures("encoder")
ERRORS = pytest.mark.parametrize(
    ("folder", "measure"), [("wild", "mixup"), ("vt-intrinsic", "leak"), ("rendered", "albedo")]
)


@cache
def scores(source, method="ddip", **trial):
    evaluation = evaluate_scenes([source], methods=[method], trial=Trial(**trial), device="cpu")
    assert not evaluation.failures
    return evaluation.methods[method]


@pytest.mark.slow
def test_a_real_scene_from_each_of_five_sources(reference_data):
    names = "adas-09730", "metu-s2-04770", "msrs-00099", "road-00306", "soy-6097"
    found = evaluate_scenes([reference_data / "wild" / x for x in names], device="cpu")
    wild = found.methods["ddip"]
    assert tuple(wild.scenes) == names
    assert wild.mean["mixup"] <= 0.33
    assert wild.mean["paint"] >= 0.85
    assert wild.mean["cast"] <= 0.6
    assert wild.confidence["sky"] >= 0.95


@pytest.mark.slow
def test_the_encoder_helps_away_from_streets(reference_data):
    sources = [
        reference_data / "elsewhere/sun" / x for x in ("cidis-042", "flir-beech", "flir-lettuce3")
    ]
    found = evaluate_scenes(sources, methods=["ddip", "ddip,encoder=false"], device="cpu")
    guided, alone = (method.mean["mixup"] for method in found.methods.values())
    assert guided < 0.8 * alone < 0.8 * 0.6


@pytest.mark.acceptance
@pytest.mark.parametrize(("folder", "share"), [("wild", 1 / 5), ("elsewhere/sun", 1 / 4)])
def test_the_encoder_removes_the_stated_share_of_error(reference_data, folder, share):
    without = scores(reference_data / folder, "ddip,encoder=false").mean["mixup"]
    assert scores(reference_data / folder).mean["mixup"] < (1 - share) * without


@pytest.mark.slow
def test_a_rendered_scene(reference_data):
    assert scores(reference_data / "rendered" / "chart-led").mean["albedo"] <= 0.5


@pytest.mark.acceptance
def test_ordinary_scenes(reference_data):
    wild = scores(reference_data / "wild")
    assert wild.mean["mixup"] <= 0.26
    assert wild.mean["paint"] >= 0.92
    assert wild.mean["cast"] <= 0.6
    assert not any(row.get("mixup", 0) > 0.8 for row in wild.scenes.values())
    assert wild.confidence["sky"] >= 0.95
    assert wild.confidence["least_sure"] >= 2 * wild.confidence["most_sure"]


@pytest.mark.acceptance
def test_the_papers_scenes(reference_data):
    real = scores(reference_data / "vt-intrinsic")
    assert real.mean["leak"] <= 0.10
    assert 0.85 <= real.mean["paint"] <= 1.2


@pytest.mark.acceptance
@pytest.mark.parametrize(("folder", "most"), [("rendered", 0.35), ("mit-intrinsic", 0.5)])
def test_scenes_with_a_true_albedo(reference_data, folder, most):
    found = scores(reference_data / folder)
    assert found.mean["albedo"] <= most
    assert all(row["albedo"] <= 1 for row in found.scenes.values())


@pytest.mark.acceptance
@pytest.mark.parametrize(("hinted", "other"), [("even", "odd"), ("odd", "even")])
def test_hints_are_obeyed_and_mend_the_other_pairs_too(reference_data, hinted, other):
    def mixup(**trial):
        return scores(reference_data / "wild", **trial).mean["mixup"]

    assert mixup(hinted_pairs=hinted, scored_pairs=hinted) <= 0.12
    assert mixup(hinted_pairs=hinted, scored_pairs=other) < mixup(scored_pairs=other)


@pytest.mark.acceptance
@ERRORS
def test_it_beats_retinex(reference_data, folder, measure):
    source = reference_data / folder
    assert scores(source).mean[measure] < scores(source, "retinex").mean[measure]


@pytest.mark.acceptance
@pytest.mark.parametrize("other", ["ddip,steps=0", "direct"])
@pytest.mark.parametrize(
    ("folder", "measure"), [("wild", "cast"), ("vt-intrinsic", "leak"), ("mit-intrinsic", "albedo")]
)
def test_the_ddip_stage_adds_what_the_manual_says(reference_data, folder, measure, other):
    source = reference_data / folder
    assert scores(source).mean[measure] < 0.9 * scores(source, other).mean[measure]


@pytest.mark.acceptance
@ERRORS
@pytest.mark.parametrize("trial", [{"thermal_scale": 0.25}, {"thermal_shift_px": 2}], ids=str)
def test_a_poorer_thermal_image_costs_at_most_a_quarter(reference_data, folder, measure, trial):
    source = reference_data / folder
    assert scores(source, **trial).mean[measure] <= 1.25 * scores(source).mean[measure]


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("folder", "measure", "share"),
    [("wild", "mixup", 1 / 5), ("vt-intrinsic", "mixup", 2 / 5), ("rendered", "albedo", 3 / 5)],
)
def test_the_thermal_image_removes_the_stated_share_of_error(
    reference_data, folder, measure, share
):
    source = reference_data / folder
    without = scores(source, thermal_noise=True).mean[measure]
    assert scores(source).mean[measure] < (1 - share) * without


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("x", "y", "width", "height"),
    [(1850, 840, 130, 220), (2000, 1000, 130, 220), (1700, 800, 300, 120)],
)
def test_a_shadow_shaped_like_a_window_leaves_the_bricks(reference_data, x, y, width, height):
    """It does not at every place on this wall: see the limits in docs/method.md."""
    files = (reference_data / f"unaligned/scene_3_{band}.jpg" for band in ("visible", "thermal"))
    pair = heatlight.align_shot(heatlight.read_pair(*files))[0]
    blocked = np.zeros_like(pair.thermal)
    blocked[y : y + height, x : x + width] = 1
    cooling = 0.35 * np.ptp(np.percentile(pair.thermal, [30, 98]))
    shaded = replace(
        pair,
        visible=pair.visible * (1 - blur(blocked, 1.5)[..., None] * np.float32([0.8, 0.77, 0.71])),
        thermal=pair.thermal - cooling * blur(blocked, 2 * pair.thermal_pixel_px),
    )
    before, after = (
        heatlight.decompose_pair(each, device="cpu").albedo[blur(blocked, 10) > 0.98].mean()
        for each in (pair, shaded)
    )
    assert after > 0.75 * before  # not 0.22
