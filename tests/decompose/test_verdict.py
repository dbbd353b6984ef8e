from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from heatlight import align_shot, read_pair
from heatlight.decompose.verdict import judge_pair
from heatlight.imaging.colour import linear_to_srgb, srgb_to_linear
from heatlight.model.pair import AlignedPair
from tests.pairs import scene, warped

SHAPE = (192, 256)


def noise(shape=SHAPE):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def judged(**changes):
    return judge_pair(replace(scene().pair, **changes))


def as_8_bit(linear):
    return srgb_to_linear(np.round(linear_to_srgb(linear) * 255) / 255)


@pytest.mark.parametrize("seed", range(3))
def test_simulated_scenes_are_good_also_at_quarter_resolution(seed):
    pair = scene(seed).pair
    quarter = cv2.resize(pair.thermal, (64, 48), interpolation=cv2.INTER_AREA)
    coarse = replace(pair, thermal=cv2.resize(quarter, SHAPE[::-1]), thermal_pixel_px=4)
    assert judge_pair(pair).level == judge_pair(coarse).level == "good"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (lambda: {"thermal": np.full(SHAPE, 300, np.float32)}, "thermal image is flat."),
        (lambda: {"thermal": 30_000 + noise()}, "but for noise"),
        (lambda: {"thermal": noise() + 2 * noise((1, 256))}, "but for noise"),
        (
            lambda: {"thermal": cv2.resize(noise((48, 64)), (256, 192)), "thermal_pixel_px": 4},
            "but for noise",
        ),
        (lambda: {"thermal": scene(1).thermal}, "different scenes"),
        (lambda: {"thermal": scene().thermal[::-1, ::-1]}, "different scenes"),
        (lambda: {"thermal": warped(scene().thermal, [[1, 0, 6], [0, 1, 8]])}, "by 10 pixels"),
        (lambda: {"thermal": np.full(SHAPE, np.nan, np.float32)}, "too few"),
        (lambda: {"seen": np.zeros(SHAPE, bool)}, "too few"),
        (lambda: {"visible": np.zeros((*SHAPE, 3), np.float32)}, "is black"),
        (lambda: {"visible": np.abs(noise((*SHAPE, 3))) / 2000}, "is black"),
        (lambda: {"visible": as_8_bit(scene().visible / scene().visible.max() / 500)}, "is black"),
        (lambda: {"visible": np.ones((*SHAPE, 3), np.float32)}, "blank"),
    ],
)
def test_a_pair_that_cannot_work_is_refused_with_its_reason(changes, reason):
    verdict = judged(**changes())
    assert verdict.level == "unusable"
    assert reason in verdict.reasons[0]


def test_the_scale_and_offset_of_the_values_do_not_matter():
    faint = judged(visible=scene().visible * 1e-5, thermal=scene().thermal * 1e-3 + 273)
    assert faint.level == "good"
    assert faint.measures == pytest.approx(judged().measures, abs=0.05)


def test_a_shared_border_is_not_agreement():
    seen = np.zeros(SHAPE, bool)
    cv2.circle(seen.view(np.uint8), (128, 96), 80, 1, -1)
    pair = AlignedPair(visible=scene(0).visible * seen[..., None], thermal=noise() + 50 * seen)
    assert judge_pair(replace(pair, seen=seen)).level == "unusable"


def test_holes_and_masked_parts_are_left_out():
    visible, thermal, ignored = (
        scene().visible.copy(),
        scene().thermal.copy(),
        np.zeros(SHAPE, bool),
    )
    visible[20:30, 20:30], thermal[90:95, 40:200] = np.inf, np.nan
    ignored[120:160, 100:160] = True
    thermal[ignored] = 1e9
    assert judged(visible=visible, thermal=thermal, ignored=ignored).level == "good"


def test_dead_and_blazing_pixels_do_not_hide_the_scene():
    thermal = scene().thermal.copy()
    thermal[::31, ::37], thermal[50:56, 50:56] = 0, 1e7
    assert judged(thermal=thermal).level == "good"


@pytest.mark.parametrize("shadow_from_px", [24, 54, 60])
def test_a_scene_of_a_few_plain_shapes_is_not_refused(shadow_from_px):
    albedo, shading = np.full((2, 64, 96), 0.8, np.float32)
    albedo[16:40, 12:36], shading[:, shadow_from_px:] = 0.2, 0.2
    pair = AlignedPair(visible=np.dstack([albedo * shading] * 3), thermal=(1 - albedo) * shading)
    assert judge_pair(pair).level == "good"


def test_clipping_and_a_small_offset_make_a_pair_weak():
    verdict = judged(thermal=warped(scene().thermal, [[1, 0, 2], [0, 1, 0]]), clipped=noise() > 0)
    assert verdict.level == "weak"
    assert "2 pixels apart" in verdict.reasons[0]
    assert "50% of the photograph is clipped" in verdict.reasons[1]


def test_a_large_pair_whose_size_rounds_badly_is_judged():
    # 1000x558 shrinks to 320x179 in one step, and to 320x178 in two.
    pair = scene().pair
    visible, thermal = (cv2.resize(image, (1000, 558)) for image in (pair.visible, pair.thermal))
    assert judge_pair(AlignedPair(visible=visible, thermal=thermal)).level == "good"


def with_edges_drawn_in(pair, how):
    shown = linear_to_srgb(pair.visible.mean(axis=2) / np.percentile(pair.visible, 99.5))
    edges = {
        "detail": shown - cv2.GaussianBlur(shown, (0, 0), 2),
        "bright lines": 0.25 * (cv2.Canny(np.uint8(shown * 255), 60, 150) > 0),
        "dark lines": -cv2.magnitude(cv2.Sobel(shown, -1, 1, 0), cv2.Sobel(shown, -1, 0, 1)) / 4,
    }[how]
    spread = np.ptp(np.percentile(pair.thermal, [1, 99]))
    return replace(pair, thermal=np.float32(pair.thermal + spread * edges))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("how", ["detail", "bright lines", "dark lines"])
def test_the_photographs_edges_drawn_into_the_thermal_picture_are_named(seed, how):
    verdict = judge_pair(with_edges_drawn_in(scene(seed).pair, how))
    assert verdict.level != "good"
    assert "MSX" in verdict.reasons[0]


def test_a_real_msx_screenshot_is_named(reference_data, tmp_path):
    flir = reference_data / "flir-jpeg" / "c2.jpg"
    Image.open(flir).rotate(-90, expand=True).save(tmp_path / "screen.png")
    pair, _ = align_shot(read_pair(flir, tmp_path / "screen.png"))
    assert "MSX" in judge_pair(pair).reasons[0]


@pytest.mark.parametrize("left_px", [0, 10, 20])
def test_a_mask_that_leaves_too_little_is_named_as_the_cause(left_px):
    ignored = np.ones(SHAPE, bool)
    ignored[:left_px, :left_px] = False
    verdict = judged(ignored=ignored)
    assert verdict.level == "unusable"
    assert "leaves too little" in verdict.reasons[0]


def test_a_small_mask_is_not_blamed_for_a_wrong_pair():
    ignored = np.zeros(SHAPE, bool)
    ignored[:40, :40] = True
    assert "different scenes" in judged(thermal=scene(1).thermal, ignored=ignored).reasons[0]
