from dataclasses import replace

import cv2
import numpy as np
import pytest

from heatlight import AlignedPair, Hints, decompose_pair, judge_pair
from heatlight.decompose import tiling
from heatlight.decompose.stitching import without_steps
from heatlight.decompose.tiles import Tile, tie_tiles
from heatlight.decompose.tiling import Tiling, cropped
from heatlight.imaging.colour import srgb_to_linear
from heatlight.model.arrays import window_of
from tests.maps import mirrored, use_small_tiles
from tests.pairs import scene


def frame(size_px, seed=0):
    """Heat with detail at every scale, through a lens."""
    chance = np.random.default_rng(seed)
    octaves = (chance.normal(size=(size_px[1] >> n, size_px[0] >> n)) for n in range(7))
    heat = sum(cv2.resize(np.float32(octave), size_px) for octave in octaves)
    return cv2.GaussianBlur(heat, (0, 0), 0.8)


def tiling_of(thermal, **pair):
    return Tiling.of(AlignedPair(visible=None, thermal=thermal, **pair))


@pytest.mark.parametrize("levels", [None, 256])
@pytest.mark.parametrize("interpolation", [cv2.INTER_LINEAR, cv2.INTER_NEAREST])
def test_one_frame_is_one_scene_however_it_was_enlarged(levels, interpolation):
    enlarged = cv2.resize(frame((640, 512)), (4000, 3000), interpolation=interpolation)
    if levels:
        enlarged = np.round(enlarged / np.ptp(enlarged) * levels)
    assert tiling_of(enlarged).is_one_scene
    assert tiling_of(frame((1280, 1024))).is_one_scene


def test_a_narrow_thermal_view_does_not_make_a_photograph_a_mosaic():
    heat, seen = frame((2000, 1500)), np.zeros((1500, 2000), bool)
    seen[500:1012, 700:1340] = True
    assert tiling_of(heat, seen=seen).is_one_scene
    assert not tiling_of(heat).is_one_scene


def test_tiles_grow_with_the_thermal_pixel_whether_it_is_stated_or_measured():
    heat = frame((2400, 1600))
    assert tiling_of(heat).side_px == 572
    assert tiling_of(heat, thermal_pixel_px=1.5).side_px == 858
    assert not tiling_of(cv2.GaussianBlur(heat, (0, 0), 2), thermal_pixel_px=1.5).is_one_scene
    rows = cv2.resize(heat[::25], (2400 * 5, 64))
    assert 3 * 572 < Tiling.choose((12_000, 8_000), 12_000 * 8_000, 1, rows).side_px < 7 * 572


@pytest.mark.parametrize("size_px", [(1500, 1201), (573, 5000), (3000, 100)])
def test_each_pixel_is_nearest_to_one_tile_and_in_one_block(size_px):
    cut = Tiling(size_px, 572)
    for boxes in (cut.tiles().values(), cut.blocks()):
        count = np.zeros(size_px[::-1], int)
        for box in boxes:
            count[window_of(box)] += 1
        assert (count == 1).all()
    for tile, nearest in cut.tiles().items():
        assert min(np.subtract(nearest[:2], tile[:2])) >= 0
        assert (np.add(nearest[:2], nearest[2:]) <= np.add(tile[:2], tile[2:])).all()


def test_a_shadow_that_is_wider_than_a_tile_is_tied_to_the_light_beside_it():
    cut, truth = Tiling((800, 100), 100), np.zeros((100, 800, 5), np.float16)
    truth[:, 300:500, 0], truth[..., 3:] = -1.5, 1
    tiles = {(0, 0, 800, 100): Tile(truth[::4, ::4], 1.0)}
    for box in cut.tiles():  # each takes its own brightest part for full light
        planes = truth[window_of(box)].copy()
        planes[..., 0] -= planes[..., 0].max()
        tiles[box] = Tile(planes, 1.0)
    offsets = tie_tiles(cut, list(tiles), tiles.get).offsets
    assert offsets[350, 0, 100, 100][0] == pytest.approx(-1.5, abs=0.15)
    assert offsets[0, 0, 100, 100][0] == pytest.approx(0, abs=0.1)


def test_a_tile_keeps_the_hints_that_lie_within_it():
    hints = Hints(light=[[60, 10, 70, 20], [10, 10, 70, 20]])
    pair = AlignedPair(visible=np.ones((50, 100, 3)), thermal=np.ones((50, 100)), hints=hints)
    assert cropped(pair, (50, 0, 50, 50)).hints.light.tolist() == [[10, 10, 20, 20]]
    assert cropped(pair, (0, 0, 50, 50)).hints is None


def simulated(across=1, down=1):
    return AlignedPair(
        visible=mirrored(scene().visible, across, down),
        thermal=mirrored(scene().thermal, across, down),
    )


def test_blocks_leave_no_seams_and_the_layers_give_back_the_photograph(monkeypatch):
    use_small_tiles(monkeypatch, 256)
    pair, stages = simulated(2), set()
    whole = decompose_pair(pair, method="direct", progress=lambda name, *_: stages.add(name))
    monkeypatch.setattr(tiling, "_BLOCK_PX", 128)
    pieces = decompose_pair(pair, method="direct")
    assert "Solving tiles" in stages
    np.testing.assert_allclose(pieces.albedo, whole.albedo, rtol=0.01, atol=1e-3)
    np.testing.assert_allclose(whole.albedo * whole.shading, pair.visible, rtol=0.02, atol=2e-3)


def test_the_verdict_says_where_a_mosaic_fails(monkeypatch):
    use_small_tiles(monkeypatch, 256)
    pair = simulated(3)
    pair.thermal[:, 470:] = frame((298, 192)) * pair.thermal.std() / 3 + pair.thermal.mean()
    verdict = judge_pair(pair)
    assert verdict.level == "weak"
    assert (576, 0, 192, 192) in verdict.areas["unusable"]
    assert min(box[0] for box in verdict.areas["unusable"]) > 400
    assert judge_pair(replace(pair, thermal=frame((768, 192)))).level == "unusable"


def real(reference_data, name):
    photograph = cv2.imread(str(reference_data / name / "visible.png"))[..., ::-1]
    thermal = cv2.imread(str(reference_data / name / "thermal.png"), cv2.IMREAD_ANYDEPTH)
    return AlignedPair(visible=srgb_to_linear(photograph / 255), thermal=np.float32(thermal))


def test_steps_between_frames_are_halved_and_a_scenes_own_edges_stay(reference_data):
    pair = real(reference_data, "elsewhere/sun/flame-forest")
    assert without_steps(pair) is pair
    y, x = np.indices(pair.thermal.shape)
    steps = np.float32((x + 0.3 * y > 330) - 0.7 * (y > 200 + 0.2 * x)) * pair.thermal.std()
    left = without_steps(replace(pair, thermal=pair.thermal + steps)).thermal - pair.thermal
    assert left.std() < 0.6 * steps.std()


@pytest.mark.acceptance
def test_a_scene_in_a_mosaic_is_like_the_scene_alone(reference_data):
    pair = real(reference_data, "wild/metu-s3-13398")
    mosaic = AlignedPair(visible=mirrored(pair.visible, 3, 3), thermal=mirrored(pair.thermal, 3, 3))
    alone, whole = (np.log(decompose_pair(x).shading.mean(axis=2)) for x in (pair, mosaic))
    height, width = alone.shape
    assert (whole[2 * height :, 2 * width :] - alone).std() < 0.2 * alone.std()
