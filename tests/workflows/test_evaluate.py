import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.errors import UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.storage.result import read_result
from heatlight.workflows.evaluating.evaluate import evaluate_scenes
from heatlight.workflows.evaluating.scenes import KnownScene, Trial, find_scenes
from tests.needs import require


def write_deep(path, linear):
    write_png(path, np.round(np.clip(linear, 0, 1) * 65535).astype(np.uint16))


@pytest.fixture
def scenes(tmp_path):
    """Scenes a and b with their truth and, beside them, a perfect tool's results."""
    rendered = render_scene(0, SMALL)
    shading = grey(rendered.shading) / 2
    for name in "ab":
        scene, result = tmp_path / "scenes" / name, tmp_path / "perfect" / name
        scene.mkdir(parents=True)
        result.mkdir(parents=True)
        write_deep(scene / "visible.png", rendered.albedo * shading[..., None])
        write_png(scene / "thermal.png", rendered.thermal.astype(np.uint16))
        for layer, image in (("albedo", rendered.albedo), ("shading", shading)):
            write_deep(scene / f"{layer}.png", image)
            write_tiff(result / f"{layer}.tiff", 7 * image)
    return tmp_path / "scenes"


def test_a_perfect_result_scores_perfectly(cli, scenes):
    perfect = scenes.with_name("perfect")
    outcome = cli("evaluate", scenes, "--results", perfect, "--json")
    assert outcome.status == 0
    assert json.loads(outcome.stdout)["methods"][str(perfect)]["mean"] == pytest.approx(
        {"albedo": 0, "shading": 0, "ordinal": 1, "residual": 0}, abs=1e-3
    )


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("perfect/a/shading.tiff", None, "shading.tiff"),
        ("perfect/a/albedo.tiff", np.ones((50, 60, 3), np.float32), "50, 60, 3.*120, 160"),
        ("perfect/a/albedo.tiff", np.full((120, 160, 3), np.nan, np.float32), "finite"),
        ("scenes/a/visible.png", None, "visible.png"),
        ("scenes/a/thermal.png", b"\x89PNG", "thermal.png"),
        ("scenes/a/points.json", b"{", "points.json"),
        ("scenes/a/points.json", b'{"light": [[0, 0, -1, 5]], "paint": []}', "off the image"),
    ],
)
def test_one_bad_file_is_named_and_hides_nothing_else(cli, scenes, path, content, cause):
    path = scenes.parent / path
    if content is None:
        path.unlink()
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        write_tiff(path, content)
    outcome = cli("evaluate", scenes, "--results", scenes.with_name("perfect"))
    assert outcome.status == 1
    assert re.search(f"Not scored: a.*{cause}", outcome.stderr)
    assert re.search(r"^b +0\.000.*\nmean of 1/2", outcome.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["sim:9-3"], 2, "seeds"),
        (["sim:0-999999999"], 2, "seeds"),
        (["sim:1", "sim:0-2"], 2, "Two scenes"),
        (["sim:1", "--method", "magic"], 2, "no method"),
        (["sim:1", "--method", "direct,retinex"], 2, "repeat --method"),
        (["sim:1", "--method", "ddip,steps=many"], 2, "integer"),
        (["sim:1", "--results", ".", "--thermal-noise"], 2, "changed scene"),
        (["sim:1", "--thermal-scale", "4"], 2, "fraction"),
        (["sim:1", "--method", "direct", "--device", "cuda"], 2, "--device"),
        (["sim:1", "--results", "absent"], 1, "no folder absent"),
        (["absent"], 1, "no folder absent"),
        (["."], 1, "holds no scene"),
    ],
)
def test_wrong_arguments_write_nothing(cli, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    outcome = cli("evaluate", *arguments, "--out", "report")
    assert (outcome.status, cause in outcome.stderr) == (status, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_report_holds_sheets_and_results_that_score_the_same_again(scenes, tmp_path):
    (scenes / "a" / "published").mkdir()
    for layer in ("albedo", "shading"):
        shutil.copy(scenes / "a" / f"{layer}.png", scenes / "a" / "published" / f"x-{layer}.png")
    out = tmp_path / "report"
    first = evaluate_scenes([scenes], methods=["direct", "retinex"], out=out)
    assert list(json.loads((out / "evaluation.json").read_text())["methods"]) == [
        "direct",
        "retinex",
    ]
    again = evaluate_scenes([scenes], results=[out / "direct"])
    assert again.methods[str(out / "direct")].mean.items() < first.methods["direct"].mean.items()
    with_published, without = (read_pixels(out / "sheets" / f"{name}.png") for name in "ab")
    assert with_published.shape[0] > without.shape[0]


def test_a_users_function_is_scored_under_its_name_beside_methods_and_results(scenes, tmp_path):
    def do_nothing(visible, thermal):
        assert (visible.shape, thermal.shape) == ((120, 160, 3), (120, 160))
        return visible.transpose(2, 0, 1), np.ones_like(thermal)

    perfect, out = str(scenes.with_name("perfect")), str(tmp_path / "report")
    found = evaluate_scenes(
        str(scenes / "a"), methods=["direct", do_nothing], results=perfect, out=out
    )
    errors = {name: scores.mean["albedo"] for name, scores in found.methods.items()}
    assert errors["do_nothing"] > errors["direct"] > errors[perfect]
    again = evaluate_scenes(scenes / "a", results=f"{out}/do_nothing")
    assert [scores.mean["albedo"] for scores in again.methods.values()] == [errors["do_nothing"]]


def test_a_users_mistakes_are_named(scenes):
    methods = {
        "ZeroDivisionError": lambda visible, thermal: 1 / 0,
        "must return": lambda visible, thermal: visible,
        "or grey": lambda visible, thermal: (visible[::2], thermal),
        "not finite": lambda visible, thermal: (visible * np.nan, thermal),
    }
    failures = evaluate_scenes(scenes / "a", methods=methods).failures
    assert [f.method for f in failures if f.method in f.reason] == list(methods)
    with pytest.raises(UsageError, match="Two methods are called lambda"):
        evaluate_scenes(scenes, methods=list(methods.values()))
    with pytest.raises(UsageError, match="plainer name"):
        evaluate_scenes(scenes, methods={"../up": "direct"})


def test_scenes_with_one_kind_of_pair_count_and_confidence_is_pooled(tmp_path):
    """Stripes of 20 pixels, in which the result has 0.1 more log albedo with each step right."""
    stripes = np.tile(np.arange(160, dtype=np.float32) // 20, (120, 1))
    points = {
        "a": {"light": [[30, 9, 10, 9], [50, 9, 10, 9]], "sky": [[150, 9]]},
        "b": {"paint": [[130, 9, 10, 9]], "sky": [[150, 9], [150, 50], [10, 9]]},
    }
    for name, content in points.items():
        (scene := tmp_path / name).mkdir()
        write_deep(scene / "visible.png", np.dstack([0.1 * np.exp(0.3 * stripes)] * 3))
        write_deep(scene / "thermal.png", stripes / 8)
        (scene / "points.json").write_text(json.dumps(content))

    def method(visible, thermal):
        return np.exp(0.1 * stripes), np.exp(0.2 * stripes), 1 - stripes / 7

    scores = evaluate_scenes(tmp_path, methods=method).methods["method"]
    assert np.isnan([row["mixup"] for row in scores.scenes.values()]).all()
    assert [scores.mean[key] for key in ("shadow", "change", "mixup")] == pytest.approx(
        [1 / 3, 2 / 3, 1], abs=0.01
    )
    assert scores.confidence == pytest.approx(
        {"least_sure": 1.2, "most_sure": 0.1, "sky": 0.75}, abs=0.01
    )
    assert scores.mean["whdr"] == 0.5  # every light pair of a is wrong, and b's paint pair right
    hinted = Trial(hinted_pairs="even")
    found = evaluate_scenes(tmp_path / "a", methods=["direct", "retinex"], trial=hinted)
    assert (found.without_hints, found.failures) == (["retinex"], [])
    halved = Trial(hinted_pairs="even", scored_pairs="odd").apply(
        find_scenes([tmp_path], SMALL)["a"]()
    )
    assert [halved.hints.light[0, 0], halved.points.light[0, 0], len(halved.hints)] == [30, 50, 1]


@pytest.mark.parametrize("option", ["hinted_pairs", "scored_pairs"])
def test_half_of_the_pairs_cannot_be_asked_of_a_scene_with_none(scenes, option):
    found = evaluate_scenes(scenes / "a", methods="direct", trial=Trial(**{option: "odd"}))
    assert (found.methods, [failure.scene for failure in found.failures]) == ({}, ["a"])


def test_a_mask_chooses_what_is_scored_and_tells_the_method_nothing(scenes, tmp_path):
    write_png(
        scenes / "a" / "mask.png", np.pad(np.full((60, 80), 255, np.uint8), ((0, 60), (0, 80)))
    )
    scores = evaluate_scenes(scenes, methods="direct", out=tmp_path / "out").methods["direct"]
    masked, whole = (read_pixels(tmp_path / "out/direct" / name / "albedo.tiff") for name in "ab")
    np.testing.assert_array_equal(masked, whole)
    assert scores.scenes["a"]["albedo"] != scores.scenes["b"]["albedo"]


@pytest.mark.slow
def test_an_ablation_is_a_method_with_changed_settings(scenes, tmp_path):
    evaluate_scenes(scenes / "a", methods="ddip, steps=2", out=tmp_path / "out")
    assert len(read_result(tmp_path / "out" / "ddip,steps=2" / "a").loss_history) == 2


def test_nir_gets_the_simulators_band_and_beats_retinex_with_it(scenes):
    found = evaluate_scenes(
        ["sim:100", scenes / "a"], methods=["nir", "retinex"], trial=Trial(longest_side_px=160)
    )
    errors = {name: scores.scenes["sim-100"]["albedo"] for name, scores in found.methods.items()}
    assert errors["nir"] < 0.6 * errors["retinex"]
    assert [(f.scene, f.method, "nir.png" in f.reason) for f in found.failures] == [
        ("a", "nir", True)
    ]


def test_an_object_with_no_thermal_image_gets_its_absorbed_heat(scenes):
    scene = scenes / "a"
    (scene / "visible.png").rename(scene / "diffuse.png")
    (scene / "albedo.png").rename(scene / "reflectance.png")
    mask = np.pad(np.ones((100, 140), bool), 10)
    write_png(scene / "mask.png", mask * np.uint16(65025))
    loaded = find_scenes([scene], SMALL)["a"]()
    total = loaded.shot.thermal.pixels_dn + grey(loaded.photograph)
    np.testing.assert_allclose(total[mask], loaded.shading[mask], atol=1e-4)

    perfect = scenes.with_name("perfect")
    write_tiff(perfect / "a" / "albedo.tiff", np.where(mask[..., None], loaded.albedo, 9))
    scores = evaluate_scenes([scene], results=[perfect]).methods[str(perfect)]
    assert scores.mean["albedo"] == pytest.approx(0, abs=1e-6)


def test_trials_change_the_thermal_image_as_stated(scenes):
    scene = find_scenes([scenes / "a"], SMALL)["a"]()
    thermal = scene.shot.thermal.pixels_dn

    def after(**trial):
        return Trial(**trial).apply(scene).shot.thermal.pixels_dn

    assert after(thermal_scale=0.5).shape == after(longest_side_px=80).shape == (60, 80)
    np.testing.assert_allclose(after(thermal_shift_px=5)[3:, 4:], thermal[:-3, :-4], atol=0.1)
    assert abs(np.corrcoef(after(thermal_noise=True).ravel(), thermal.ravel())[0, 1]) < 0.05
    assert Trial(thermal_scale=0.25).sim_settings("sun").thermal_size_px == (160, 120)


def test_a_shrunk_raw_photograph_is_developed_once():
    shot = render_scene(0, SMALL).shot
    camera = replace(shot.visible_camera, white_balance=(2.0, 1.0, 1.5), black_level_dn=8.0)
    scene = KnownScene(replace(shot, visible_camera=camera))
    small = Trial(longest_side_px=80).apply(scene).shot
    given = develop_visible(small.visible, small.visible_camera)[0]
    np.testing.assert_allclose(given.mean((0, 1)), scene.photograph.mean((0, 1)), rtol=1e-3)


@pytest.mark.slow
def test_jolht_gets_a_lamp_and_beats_retinex_under_it():
    evaluation = evaluate_scenes(
        ["sim:2"], methods=["jolht", "retinex"], trial=Trial(longest_side_px=320)
    )
    errors = {name: scores.mean["albedo"] for name, scores in evaluation.methods.items()}
    assert evaluation.scenes == ["sim-lamp-2"]
    assert errors["jolht"] < min(0.5, errors["retinex"] / 4)


@pytest.mark.slow
def test_noise_in_place_of_heat_is_scored_not_refused():
    errors = [
        evaluate_scenes(
            ["sim:2"], methods=["direct"], trial=Trial(longest_side_px=240, thermal_noise=noise)
        )
        .methods["direct"]
        .mean["albedo"]
        for noise in (False, True)
    ]
    assert errors[1] > 1.5 * errors[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vt-intrinsic/door", "rendered/street", "wild/vifb-carWhite"])
def test_measures_agree_with_the_reference_datas_own_scorer(reference_data, tmp_path, name):
    scorer = reference_data.parent / "score.py"
    require(scorer.is_file(), "no score.py beside the reference data")
    scene = shutil.copytree(reference_data / name, tmp_path / "scenes" / "one")
    result = tmp_path / "results" / "one"
    result.mkdir(parents=True)
    photograph = find_scenes([scene], SMALL)["one"]().photograph
    write_tiff(result / "albedo.tiff", photograph**0.6)
    write_tiff(result / "shading.tiff", grey(photograph) ** 0.3)
    printed = subprocess.check_output(
        [sys.executable, scorer, scene.parent, result.parent], text=True
    )
    words = printed.splitlines()[0].split()[1:]
    theirs = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    ours = evaluate_scenes([scene], results=[result.parent]).methods[str(result.parent)].mean
    assert len(theirs) >= 3
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=6e-4, nan_ok=True)
