import inspect
from dataclasses import fields
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

import heatlight
from heatlight.decompose.metrics import si_mse
from heatlight.decompose.tensors import as_image
from heatlight.errors import InputError, UnusablePairError, UsageError
from heatlight.imaging.colour import srgb_preview, srgb_to_linear
from heatlight.imaging.writing import write_png, write_tiff
from tests.calibration.test_parallax import lab
from tests.decompose.courtyard import Courtyard

SCENE = Courtyard(0, px_per_unit=200)
VISIBLE = srgb_preview(SCENE.pair().visible, white=1)
THERMAL = cv2.resize(SCENE.pair().thermal, (120, 96), interpolation=cv2.INTER_AREA)


def split(visible=VISIBLE, thermal=THERMAL, **options):
    return heatlight.split(visible, thermal, **{"method": "direct", "refine": False} | options)


plain = cache(split)


def test_it_aligns_judges_and_decomposes():
    shifted = np.roll(THERMAL, 2, axis=1)
    found, photograph = split(thermal=shifted, refine=True), srgb_to_linear(VISIBLE / 255)
    assert (found.verdict.level, found.confidence.shape) == ("good", (160, 200))
    assert abs(found.alignment.shift_px[0]) == pytest.approx(2 * 200 / 120, abs=0.7)
    assert (
        si_mse(found.albedo, SCENE.surfaces.albedo) < si_mse(photograph, SCENE.surfaces.albedo) / 2
    )
    assert np.median(np.abs(found.albedo * found.shading - photograph)) < 1e-3


@pytest.mark.parametrize(
    ("visible", "thermal"),
    [
        (VISIBLE.transpose(2, 0, 1), THERMAL[None]),
        (Image.fromarray(VISIBLE).convert("RGBA"), THERMAL[..., None].astype(float)),
        (VISIBLE / 255, np.dstack([THERMAL] * 3)),
        (srgb_to_linear(VISIBLE / 255), np.ma.masked_invalid(THERMAL)),
    ],
    ids=["channels first", "a picture", "0 to 1", "linear"],
)
def test_each_form_of_the_images_gives_one_result(visible, thermal):
    np.testing.assert_allclose(split(visible, thermal).albedo, plain().albedo, atol=0.01)


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_a_picture_is_read_by_its_colours(mode):
    picture = Image.fromarray(VISIBLE).convert(mode)
    np.testing.assert_array_equal(as_image(picture, "photograph"), picture.convert("RGB"))


def test_files_give_it_too(tmp_path):
    write_png(first := tmp_path / "a.png", VISIBLE)
    write_tiff(second := tmp_path / "b.tiff", THERMAL)
    np.testing.assert_array_equal(split(str(first), second).albedo, plain().albedo)


@pytest.mark.slow
def test_tensors_give_tensors_with_channels_first():
    import torch

    visible = (torch.from_numpy(VISIBLE).permute(2, 0, 1) / 255).requires_grad_()
    found = split(visible, torch.from_numpy(THERMAL))
    np.testing.assert_allclose(found.albedo.permute(1, 2, 0), plain().albedo, atol=0.01)
    assert (found.shading.shape, found.confidence.shape) == ((3, 160, 200), (1, 160, 200))
    heat = torch.from_numpy(THERMAL - 293).bfloat16()
    assert split(visible[None], heat[None, None], method="retinex").shading.shape == (
        1,
        3,
        160,
        200,
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tensors", "arrays"])
def test_a_batch_gives_each_pair_the_result_that_it_has_alone(kind):
    import torch

    other = Courtyard(1, px_per_unit=200).pair()
    visible = np.stack([SCENE.pair().visible, 0.3 * other.visible])
    thermal = np.stack([np.roll(SCENE.pair().thermal, 3, axis=1), 100 * other.thermal])
    mask = np.zeros((2, 160, 200), bool)
    mask[1, :40] = True
    if kind == "tensors":
        visible = torch.from_numpy(visible).permute(0, 3, 1, 2)
        thermal, mask = (torch.from_numpy(images)[:, None] for images in (thermal, mask))
    batch = split(visible, thermal, mask=mask, refine=True)
    assert batch.albedo.shape == visible.shape
    for index, pair in enumerate(batch.pairs):
        alone = split(visible[index], thermal[index], mask=mask[index], refine=True)
        assert (pair.verdict, pair.alignment) == (alone.verdict, alone.alignment)
        for name in ("albedo", "shading", "confidence", "seen"):
            np.testing.assert_array_equal(getattr(batch, name)[index], getattr(alone, name))
            np.testing.assert_array_equal(getattr(pair, name), getattr(alone, name))
    assert batch.pairs[0].alignment != batch.pairs[1].alignment


def test_a_pair_that_cannot_work_is_not_hidden_in_a_batch():
    noise = np.random.default_rng(0).normal(size=THERMAL.shape)
    images = np.stack([VISIBLE] * 2), np.stack([THERMAL, noise])
    with pytest.raises(UnusablePairError) as refusal:
        split(*images)
    assert refusal.value.fields["pair"] == 1
    forced = split(*images, force=True)
    levels = [each.verdict.level for each in (forced, *forced.pairs)]
    assert levels == ["unusable", "good", "unusable"]


def test_lists_are_batches_too():
    images = [VISIBLE] * 3, [THERMAL] * 3
    masks = [np.indices(VISIBLE.shape[:2])[0] < rows for rows in (0, 20, 40)]
    stacked = split(*map(np.stack, images), mask=np.stack(masks))
    np.testing.assert_array_equal(split(*images, mask=masks).albedo, stacked.albedo)


@pytest.mark.slow
def test_8_bit_levels_in_bfloat16_are_still_srgb():
    import torch

    found = split((torch.from_numpy(VISIBLE) / 255).bfloat16(), THERMAL)
    np.testing.assert_allclose(found.albedo.permute(1, 2, 0), plain().albedo, atol=0.01)


@pytest.mark.parametrize("join", [np.stack, list])
def test_too_few_masks_for_a_batch_are_not_taken_for_the_channels_of_one(join):
    with pytest.raises(InputError) as refusal:
        split(np.stack([VISIBLE] * 3), np.stack([THERMAL] * 3), mask=join([THERMAL < 0] * 2))
    assert refusal.value.code == "batch_mismatch"


def test_corrections_are_keywords():
    mask = np.zeros((1, 160, 200), bool)
    mask[:, 100:] = True
    found = split(SCENE.pair().visible, mask=mask, reference="90,3,8,8=0.5")
    assert found.is_absolute
    assert np.median(found.albedo[3:11, 90:98]) == pytest.approx(0.5, abs=0.01)
    assert not found.confidence[100:].any()


def test_every_option_is_a_keyword():
    options = {field.name for field in fields(heatlight.DecomposeOptions)}
    assert options - inspect.signature(heatlight.split).parameters.keys() == {"settings"}


def test_a_depth_map_is_an_array_a_file_or_a_batch(tmp_path):
    shot, depth_m, _ = lab()
    depth_m = depth_m.copy()
    depth_m[:4, :4], depth_m[-4:, :4] = np.nan, 0
    visible = heatlight.develop_visible(shot.visible, shot.visible_camera)[0]
    images, rig = (visible, shot.thermal.pixels_dn), {"calibration": shot.calibration}
    near, far = (
        heatlight.align_shot(shot, depth=each, refine=False)[1].parallax_px
        for each in (depth_m, 2 * depth_m)
    )
    write_png(tmp_path / "mm.png", np.rint(1000 * np.nan_to_num(depth_m)).astype(np.uint16))
    found = [
        split(*images, depth=each, force=True, **rig) for each in (depth_m, tmp_path / "mm.png")
    ]
    batch = (np.stack([image] * 2) for image in images)
    found += split(*batch, depth=np.stack([depth_m, 2 * depth_m]), force=True, **rig).pairs
    assert {each.alignment.parallax_from for each in found} == {"depth"}
    parallaxes = [each.alignment.parallax_px for each in found]
    assert parallaxes == pytest.approx([near, near, near, far], rel=0.02)


@pytest.mark.parametrize("given", [{"hints": {"light": []}}, {"reference": ((1, 1, 8, 8), 0.5)}])
def test_a_correction_of_another_type_is_told_how_to_write_it(given):
    with pytest.raises(UsageError, match=next(iter(given)).title()):
        split(**given)


def test_a_pair_that_cannot_work_is_refused_unless_forced():
    noise = np.random.default_rng(0).normal(size=THERMAL.shape)
    with pytest.raises(UnusablePairError):
        split(thermal=noise)
    assert split(thermal=noise, force=True).verdict.level == "unusable"


@pytest.mark.parametrize(
    ("visible", "cause"),
    [
        (np.stack([VISIBLE] * 2), "as many thermal images"),
        (np.zeros((9, 9, 9)), "one image"),
        (VISIBLE / 127.5 - 1, "normalised"),
        ({}, "array of numbers"),
        ("a.png", "two arrays"),
    ],
)
def test_what_is_not_one_image_is_named(visible, cause):
    with pytest.raises(InputError, match=cause):
        split(visible)
