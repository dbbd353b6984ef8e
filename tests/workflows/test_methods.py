"""Every option against every method in the table: it changes the result, or it is refused."""

import json
from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest

from heatlight import DecomposeOptions, Hints, Session, align_shot, decompose_pair, export_session
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.decompose import baselines
from heatlight.decompose.table import METHODS, DdipSettings, Method
from heatlight.errors import UsageError
from heatlight.imaging.writing import write_png
from heatlight.model.calibration import Calibration
from heatlight.model.corrections import Corrections
from heatlight.model.shot import Transient
from heatlight.storage.result import read_record, read_result
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.batch import correct_shot
from heatlight.workflows.decomposing.solving import solve_shot
from tests.pairs import write_pair

HINTS = Hints(light=[[40, 50, 90, 70]])
MASK = np.zeros((120, 160), bool)
MASK[30:80, 40:100] = True
CHANGES = {
    "seed": 1,
    "device": "cuda:99",
    "calibration": Calibration.same_view(visible_size_px=(160, 120), thermal_size_px=(80, 64)),
    "mask": MASK,
    "hints": HINTS,
    "reference": "78,58,4,4=0.2",
    "nir": np.linspace(0.1, 1, 120 * 160).reshape(120, 160),
    "settings": DdipSettings(steps=3),
}
# These choose the pair, or whether to go on, before any method is called.
FOR_ALL_METHODS = {"method", "distance_m", "depth", "refine", "force"}


@cache
def shot():
    """With a recording of the scene warming, so that every method can run."""
    shot, times_s = render_scene(0, SMALL).shot, np.arange(6.0)
    heat = shot.thermal.pixels_dn - shot.thermal.pixels_dn.min()
    frames = np.float32(-np.expm1(-times_s / 2))[:, None, None] * heat
    return replace(shot, transient=Transient(frames, tuple(times_s)))


def solved(method, **changes):
    chosen = METHODS[method]
    usual = {"refine": False, "force": True, "device": "cpu"}
    if chosen.settings:
        usual["settings"] = replace(chosen.settings, steps=2)
    if chosen.needs == "nir":
        usual["nir"] = align_shot(shot(), refine=False)[0].visible
    return solve_shot(shot(), DecomposeOptions(method=method, **usual | changes), lambda *_: None)


usual_result = cache(lambda method: solved(method).result)


def test_no_option_is_left_out():
    assert {field.name for field in fields(DecomposeOptions)} == CHANGES.keys() | FOR_ALL_METHODS


@pytest.mark.parametrize("option", CHANGES)
@pytest.mark.parametrize("method", METHODS)
def test_an_option_acts_or_is_refused(method, option):
    if METHODS[method].uses_torch:
        pytest.importorskip("torch")
    try:
        changed = solved(method, **{option: CHANGES[option]})
    except UsageError as error:
        assert option in ("device", "hints", "nir", "settings")
        is_sought = option == "device" and METHODS[method].uses_torch
        expected = ("no_device", {}) if is_sought else ("option_unused", {"option": option})
        assert (error.code, error.fields) == expected  # noqa: PT017
        return
    # The nir method reads no thermal image, so these change only its confidence.
    layer = "confidence" if method == "nir" and option in ("mask", "calibration") else "albedo"
    acts = not np.allclose(getattr(changed.result, layer), getattr(usual_result(method), layer))
    is_told = any(concern.code == "seed_unused" for concern in changed.concerns)
    assert acts != is_told


@pytest.mark.parametrize("method", [name for name in METHODS if not METHODS[name].takes_hints])
def test_hints_are_refused_at_every_entrance(cli, tmp_path, method):
    (tmp_path / "points.json").write_text(HINTS.to_json())
    words = ("--method", method, "--hints", tmp_path / "points.json", "--json")
    outcome = cli("decompose", *write_pair(tmp_path), "--out", tmp_path / "out", *words)
    assert (outcome.status, json.loads(outcome.stdout)["code"]) == (2, "option_unused")
    with pytest.raises(UsageError) as refusal:
        decompose_pair(replace(align_shot(shot(), refine=False)[0], hints=HINTS), method=method)
    assert refusal.value.fields == {"option": "hints"}


@pytest.mark.parametrize("option", ["transient", "nir"])
def test_arrays_for_another_method_are_refused(option):
    with pytest.raises(UsageError) as refusal:
        decompose_pair(align_shot(shot(), refine=False)[0], method="direct", **{option: MASK})
    assert refusal.value.fields == {"option": option}


@pytest.fixture
def day(tmp_path):
    with SessionWriter(tmp_path / "day") as writer:
        writer.save(shot())
    return Session.open(tmp_path / "day")


def test_kept_hints_are_not_recorded_as_used_by_a_method_that_takes_none(day):
    day.correct("shot-00001", Corrections(hints=HINTS))
    correct_shot(day.path, 1, DecomposeOptions(method="retinex", refine=False))
    record = read_record(day.latest_result("shot-00001"))
    assert (record.options.hints, record.concerns[-1].code) == (0, "hints_unused")
    assert day.corrections("shot-00001").hints


def test_workers_are_refused_for_one_shot(cli, day):
    assert cli("decompose", day.path, "--shot", 1, "--workers", 2).status == 2


def test_a_new_method_is_one_file_and_one_line(cli, day, tmp_path, monkeypatch):
    (tmp_path / "flat.py").write_text(
        "import numpy as np\n"
        "def solve_flat(pair):\n"
        "    return pair.visible.copy(), np.ones(pair.thermal.shape, np.float32)\n"
    )
    monkeypatch.setattr(baselines, "__path__", [*baselines.__path__, str(tmp_path)])
    monkeypatch.setitem(METHODS, "flat", Method("baselines.flat:solve_flat", ignores_threads=True))
    write_png(tmp_path / "mask.png", MASK.astype(np.uint8) * 255)
    corrections = ("--mask", tmp_path / "mask.png", "--reference", CHANGES["reference"])
    assert cli("decompose", day.path, "--method", "flat", "--no-refine", *corrections).status == 0
    assert export_session(day.path, tmp_path / "set", method="flat").methods == {"flat": 1}
    result = read_result(tmp_path / "set" / "shot-00001")
    assert np.median(result.albedo[58:62, 78:82]) == pytest.approx(0.2, rel=0.02)
    assert result.confidence[MASK].max() == 0 < result.confidence.max()
