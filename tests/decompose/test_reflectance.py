from dataclasses import replace

import numpy as np
import pytest

from heatlight import Session, import_files
from heatlight.decompose.methods import decompose_pair, quick_result
from heatlight.decompose.table import METHODS
from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import linear_to_srgb, srgb_preview, srgb_to_linear
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.model.corrections import Corrections, Reference
from heatlight.storage.notes import read_corrections
from heatlight.storage.result import read_record
from tests.decompose.scenes import ideal, spotted_wall

WALL = spotted_wall()
CARD = np.s_[4:24, 4:28]
PAINT = WALL.albedo.copy()
PAINT[CARD] = 0.18
SCENE = ideal(PAINT, np.where(np.arange(128)[:, None] < 40, 1.0, WALL.shading))
WARM = SCENE.changed(visible=SCENE.pair.visible * np.float32([9, 6, 3]))


def solve(pair=WARM, text="8,8,16,12=0.18", method="direct"):
    return decompose_pair(pair, method=method, reference=text and Reference.parse(text))


def test_a_grey_card_undoes_the_exposure_and_the_white_balance():
    pair = SCENE.changed(visible=SCENE.pair.visible * np.float32([7, 6, 5]))
    result = solve(pair)
    assert result.is_absolute
    assert np.median(np.abs(result.albedo / SCENE.albedo - 1)) < 0.08
    np.testing.assert_allclose(result.albedo * result.shading, pair.visible, rtol=0.02)


def test_three_values_colour_even_a_grey_shading():
    result = solve(text="8,8,16,12=0.1,0.12,0.14", method="retinex")
    np.testing.assert_allclose(result.albedo[14, 14], [0.1, 0.12, 0.14], rtol=0.02)
    np.testing.assert_allclose(result.albedo * result.shading, WARM.visible, rtol=1e-4)


@pytest.mark.parametrize("method", ["direct", "retinex"])
def test_a_glint_neither_darkens_the_albedo_nor_takes_it_over_one(method):
    visible = SCENE.pair.visible.copy()
    visible[60:62, 60:62] = 40
    result = solve(SCENE.changed(visible=visible), None, method)
    assert not result.is_absolute
    assert 0 <= result.albedo.min() < 0.4 < np.median(result.albedo) < result.albedo.max() <= 1
    product = result.albedo * np.atleast_3d(result.shading)
    np.testing.assert_allclose(product[60, 60], 40, rtol=0.02)


@pytest.mark.parametrize(
    ("text", "fields", "cause"),
    [
        ("120,8,16,12=0.18", {}, "off_picture"),
        ("18,8,20,12=0.18", {}, "uneven"),
        ("8,8,16,12=0.9", {}, "too_bright"),
        ("8,8,16,12=0.18", {"clipped": PAINT[..., 0] < 0.2}, "clipped"),
        ("8,8,16,12=0.18", {"seen": PAINT[..., 0] > 0.2}, "unseen"),
    ],
)
@pytest.mark.parametrize("method", METHODS)
def test_a_patch_that_cannot_give_the_scale_is_refused_before_solving(text, fields, cause, method):
    with pytest.raises(InputError) as refusal:
        solve(SCENE.changed(**fields), text, method)
    assert refusal.value.code == f"reference_{cause}"


def test_a_patch_that_the_quick_result_accepts_never_fails_a_method():
    random, accepted = np.random.default_rng(0), 0
    for _ in range(25):
        box = Reference([*random.integers(0, 80, 2), *random.integers(2, 16, 2)], 0.5)
        try:
            quick_result(WARM, Corrections(references=[box]))
        except InputError:
            continue
        accepted += solve(WARM, str(box), "retinex").is_absolute
    assert 5 <= accepted < 25


CURVES = {
    "contrast": lambda x: srgb_to_linear(0.4 * (v := linear_to_srgb(x)) + 0.6 * v**2 * (3 - 2 * v)),
    "filmic": lambda x: x * (2.51 * x + 0.03) / (x * (2.43 * x + 0.59) + 0.14),
    "power": lambda x: x**1.3,
}
GREYS = (0.03, 0.09, 0.2, 0.36, 0.59, 0.85)


def chart(curve=None):
    """A row of grey patches in even light, on a wall with dark spots and shadows."""
    albedo, patches = WALL.albedo.copy(), []
    for index, grey in enumerate(GREYS):
        albedo[4:20, 4 + 20 * index : 20 + 20 * index] = grey
        patches.append(Reference((8 + 20 * index, 8, 8, 8), grey))
    albedo[26:38, 10:40] = 0.05
    scene = ideal(albedo, np.where(np.arange(96)[:, None, None] < 40, 1.0, WALL.shading))
    visible = scene.pair.visible * np.float32([0.8, 0.7, 0.6])
    pair = scene.changed(visible=np.float32(CURVES[curve](visible)) if curve else visible)
    return replace(pair, tone_curved=bool(curve)), patches


def dark_paint(result):
    return np.median(result.albedo[29:35, 15:35]) / 0.05


@pytest.mark.parametrize("curve", CURVES)
def test_a_tone_curve_gives_reflectance_only_once_several_patches_have_fitted_it(curve):
    pair, patches = chart(curve)
    truth = dark_paint(decompose_pair(chart()[0], method="direct", reference=patches[2]))
    one = decompose_pair(pair, method="direct", reference=patches[2])
    assert not one.is_absolute
    assert abs(dark_paint(one) / truth - 1) > 0.2
    for chosen in (patches, patches[::2]):
        fitted = decompose_pair(pair, method="direct", reference=chosen)
        assert fitted.is_absolute
        assert dark_paint(fitted) == pytest.approx(1, abs=0.1)
        np.testing.assert_allclose(fitted.albedo * fitted.shading, pair.visible, rtol=0.02)


def test_patches_that_are_few_alike_or_wrong_are_not_called_reflectance():
    pair, patches = chart("contrast")
    swapped = [
        Reference(a.box_px, b.albedo) for a, b in zip(patches[:3], patches[2::-1], strict=True)
    ]
    for chosen in (patches[1:3], patches[3:], swapped):
        assert not decompose_pair(pair, method="direct", reference=chosen).is_absolute
    linear, mistaken = chart()[0], Reference(patches[3].box_px, 0.15)
    assert decompose_pair(linear, method="direct", reference=patches[2:4]).is_absolute
    assert not decompose_pair(linear, method="direct", reference=[patches[2], mistaken]).is_absolute
    eight_bits = replace(linear, visible=srgb_preview(linear.visible, white=1))
    assert not decompose_pair(eight_bits, method="direct", reference=patches[2]).is_absolute


def test_the_command_takes_several_patches_and_says_why_one_is_not_enough(cli, tmp_path):
    pair, patches = chart("contrast")
    write_png(tmp_path / "a_visible.png", srgb_preview(pair.visible, white=1))
    write_tiff(tmp_path / "a_thermal.tiff", np.float32(pair.thermal))
    import_files(tmp_path, tmp_path / "day")
    session, words = (
        Session.open(tmp_path / "day"),
        ("--method", "direct", "--no-refine", "--force"),
    )
    for chosen, scale in ((patches[2:3], "relative"), (patches, "absolute")):
        cli("decompose", session.path, *words, *(f"--reference={patch}" for patch in chosen))
        record = read_record(session.latest_result("shot-00001"))
        codes = [concern.code for concern in record.concerns]
        assert (record.scale, "tone_curve" in codes) == (scale, scale == "relative")
        assert session.corrections("shot-00001").references == tuple(chosen)


def test_corrections_that_an_earlier_release_stored_keep_their_stamp(tmp_path):
    (tmp_path / "corrections").mkdir()
    (tmp_path / "corrections" / "19e07ed07af68d3f.json").write_text(
        '{"light":[[1,2,3,4]],"paint":[],"sky":[],"reference":"5,6,7,8=0.18","masked":false}'
    )
    assert read_corrections(tmp_path, "19e07ed07af68d3f").references == (
        Reference((5, 6, 7, 8), 0.18),
    )


def test_a_reference_is_written_as_it_is_read():
    assert Reference.parse(" 1, 2, 3.0, 4 = .18") == Reference((1, 2, 3, 4), [0.18] * 3)
    assert Reference(np.arange(1, 5), np.array(0.18)) == Reference((1, 2, 3, 4), 0.18)
    for text in ("1,2,3,4=0.18", "1,2,3,4=0.1,0.2,0.333333"):
        assert str(Reference.parse(text)) == text


@pytest.mark.parametrize(
    "text", ["1,2,3,4", "1,2,3=0.5", "1,2,0,4=0.5", "1,2,3,4=18", "1,2,3,4=0,18", "1,2,3,nan=0.5"]
)
def test_a_mistyped_reference_is_refused(text):
    with pytest.raises(UsageError):
        Reference.parse(text)
