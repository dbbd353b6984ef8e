"""The generator, on rendered clips whose true layers are known."""

from itertools import count, islice
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from heatlight import decompose_frames, si_mse, split
from heatlight.decompose.inputs import linear_levels
from heatlight.decompose.video.keys import LiveLayers
from heatlight.decompose.video.motion import Match, View
from heatlight.imaging.colour import grey
from heatlight.model.pair import AlignedPair
from heatlight.workflows.video import frames as video
from tests.video.clips import Clip, courtyard, stretched


def clip(seed=1, **settings):
    return Clip(courtyard(seed, 260), **settings)


def albedos(pairs):
    return [frame.albedo for frame in decompose_frames(pairs, refine=False)]


def log_ratio(first, second):
    return np.log(grey(first) + 0.01) - np.log(grey(second) + 0.01)


@pytest.fixture(scope="module")
def plain():
    """A pan with nothing else in it."""
    return list(decompose_frames(clip().pairs(31)))


def test_a_pan_is_as_steady_as_its_photograph_and_multiplies_back_to_it(plain):
    photographs = [linear_levels(visible) for visible, _ in clip().pairs(31)]
    flicker = clip().flicker([frame.albedo for frame in plain])
    assert flicker.max() < 2 * np.median(clip().flicker(photographs))
    for number, (frame, photograph) in enumerate(zip(plain, photographs, strict=True)):
        np.testing.assert_allclose(frame.albedo * frame.shading, photograph, atol=1e-5)
        assert (frame.time_s, frame.verdict.level) == (number / 30, "good")
        assert frame.confidence.shape == photograph.shape[:2]


def test_frames_are_as_near_the_truth_as_the_same_pairs_alone():
    errors = []
    for frame in list(decompose_frames(clip().pairs(46)))[::5]:
        pair = clip().visible(frame.time_s), clip().thermal(frame.time_s)
        alone, truth = split(*pair, method="direct", refine=False), clip().truth(frame.time_s)
        errors.append([si_mse(each.albedo, truth.albedo) for each in (frame, alone)])
    video, stills = np.mean(errors, axis=0)
    assert video < 1.1 * stills


@pytest.mark.parametrize(
    ("pan", "numbers"), [(0.03, [0, 12, 24, 36, 60, 61]), (0.6, [0, 12, 24, 36, 48, 60, 61])]
)
def test_key_frames_thin_out_only_while_the_view_stays_known(pan, numbers):
    class Slide(Clip):
        def corner_px(self, time_s):
            return np.array([pan * 160 * time_s, 100])

    slide = Slide(courtyard(1, 400), (128, 96))
    with patch.object(video, "next_key", wraps=video.next_key) as next_key:
        found = albedos(slide.pairs(62))
    keys = np.cumsum([call.args[4] for call in next_key.call_args_list]) - 1
    assert keys.tolist() == numbers
    errors = [si_mse(found[n], slide.truth(n / 30).albedo) for n in (36, 48, 54, 60)]
    assert max(errors[1:3]) < 1.2 * max(errors[::3])


def test_a_shadow_that_leaves_no_cold_stays_in_the_shading(plain):
    shaded = clip(shadow=True, speed=0.6)
    found = albedos(shaded.pairs(31))
    for number in range(19, 31):  # until then it lies on ground that no key frame saw lit
        inside = shaded.shadow_at(number / 30) > 0.9
        was = log_ratio(shaded.truth(number / 30).shading, clip().truth(number / 30).shading)
        left = log_ratio(found[number], plain[number].albedo)
        assert np.abs(left[inside]).mean() < 0.15 * np.abs(was[inside]).mean()


@pytest.mark.slow
def test_a_frame_larger_than_the_matching_grid_loses_its_shadows_and_their_colour():
    large = Clip(courtyard(1, 800), (640, 480))
    frames = list(decompose_frames(large.pairs(7), refine=False))
    key, between = (
        np.log(frames[n].albedo + 0.01) - np.log(large.truth(n / 30).albedo + 0.01) for n in (0, 3)
    )
    for part in (lambda miss: miss[..., 1], lambda miss: miss[..., 2] - miss[..., 0]):
        assert part(between).std() < 1.1 * part(key).std()
    photographs = [linear_levels(visible) for visible, _ in large.pairs(7)]
    steady = large.flicker([frame.albedo for frame in frames]).mean()
    assert steady < 2 * large.flicker(photographs).mean()


@pytest.mark.parametrize(("colour", "is_striped"), [((0.5, 0.15, 0.1), True), ((0.15,) * 3, False)])
def test_a_walker_has_its_own_albedo_and_leaves_no_ghost(plain, colour, is_striped):
    crossed = clip(walker=colour, is_striped=is_striped, speed=0.6)
    found = albedos(crossed.pairs(31))
    for number in range(15, 31):
        now, before = (crossed.walker_at(n / 30) for n in (number, number - 8))
        behind = (before > 0.9) & (cv2.dilate(now, np.ones((5, 5))) == 0)
        assert np.abs(log_ratio(found[number], plain[number].albedo))[behind].mean() < 0.1
        error = log_ratio(found[number], crossed.truth(number / 30).albedo)
        assert np.abs(error[now == 1] - np.median(error)).mean() < 0.2


def test_a_grey_walker_who_enters_a_known_view_is_not_taken_for_a_shadow():
    class Late(Clip):
        def walker_at(self, time_s):
            return super().walker_at(time_s - 1.2)

    crossed = Late(courtyard(1, 260), walker=(0.15,) * 3)
    found, errors = albedos(crossed.pairs(85)), []
    for number in range(48, 85):
        error = log_ratio(found[number], crossed.truth(number / 30).albedo)
        errors.append(np.abs(error[crossed.walker_at(number / 30) == 1] - np.median(error)).mean())
    assert np.mean(errors) < 0.2


@pytest.mark.parametrize(("gap", "levels"), [([60], {"good"}), (range(56, 68), {"good", "weak"})])
def test_a_shutter_between_distant_key_frames_is_bridged(gap, levels):
    pairs = list(clip(pan=0.03).pairs(73, fps=15))
    timed = [(v, 0 * t + 29_001 if n in gap else t, n / 15) for n, (v, t) in enumerate(pairs)]
    assert {frame.verdict.level for frame in decompose_frames(timed, refine=False)} == levels


def test_the_shutter_automatic_gain_and_exposure_do_not_flash(plain):
    def troubled(number):
        thermal = stretched(clip().thermal((2 if 2 < number < 12 else number) / 30))
        if 12 <= number < 24:
            thermal = np.full_like(thermal, 90)
        if number > 25:
            thermal = (255 * (thermal / 400) ** 0.7).astype(np.uint8)
        return clip().visible(number / 30, 0.6 if number > 3 else 1), thermal

    found = list(decompose_frames(map(troubled, range(31))))
    usual = clip().flicker([frame.albedo for frame in plain]).max()
    assert clip().flicker([frame.albedo for frame in found]).max() < 2 * usual
    assert abs(np.median(log_ratio(found[-1].albedo, plain[-1].albedo))) < 0.03
    assert [found[n].verdict.level == "good" for n in (0, 18, 30)] == [True, False, True]


def test_a_cut_starts_afresh(plain):
    before, after = list(clip().pairs(13)), list(clip(2).pairs(5))
    found, alone = albedos([*before, *after]), albedos(after)
    assert np.abs(log_ratio(found[12], plain[12].albedo)).mean() < 0.04
    for cut, fresh in zip(found[13:], alone, strict=True):
        assert log_ratio(cut, fresh).std() < 0.04


def test_a_cut_that_a_slow_thermal_camera_shows_late_is_refused_only_until_then():
    pairs = [*clip().pairs(4), *clip(2).pairs(6)]
    pairs[4:6] = [(visible, pairs[3][1]) for visible, _ in pairs[4:6]]
    levels = [frame.verdict.level for frame in decompose_frames(pairs, refine=False)]
    assert [n for n, level in enumerate(levels) if level != "good"] == [4, 5]


def test_a_black_start_does_not_set_the_scale(plain):
    visible, thermal = next(clip().pairs(1))
    _, found = decompose_frames([(0 * visible, thermal), (visible, thermal)])
    assert abs(np.median(log_ratio(found.albedo, plain[0].albedo))) < 0.02


def test_a_quick_pan_is_no_cut():
    quick = Clip(courtyard(1, 400), (128, 96), pan=0.6)
    views = [View.of(linear_levels(quick.visible(time_s))) for time_s in (0, 0.1)]
    moved_px = quick.corner_px(0.1) - quick.corner_px(0)
    match = Match.of(views[1], views[0])
    assert moved_px[0] > 128 / 6
    assert np.median(match.flow, axis=(0, 1)) == pytest.approx(moved_px, abs=0.5)
    assert match.likeness > 0.5


def test_a_knock_is_followed(plain):
    pairs = [(v, np.roll(t, 4 * (n > 2), 1)) for n, (v, t) in enumerate(clip().pairs(19))]
    found = list(decompose_frames(pairs))
    assert {frame.verdict.level for frame in found} == {"good"}
    assert np.abs(log_ratio(found[18].albedo, plain[18].albedo)).mean() < 0.04


def test_an_endless_loop_that_reuses_its_arrays_is_read_only_a_little_ahead(plain):
    visible, thermal = next(clip().pairs(1))
    numbers = count()

    def camera():
        for number in numbers:
            visible[:], thermal[:] = clip().visible(number / 30), clip().thermal(number / 30)
            yield visible, thermal, 5 + number / 30

    found = list(islice(decompose_frames(camera()), 3))
    assert next(numbers) <= 16
    assert found[2].time_s == 5 + 2 / 30
    np.testing.assert_array_equal(found[2].albedo, plain[2].albedo)


def test_pairs_stay_paired_when_their_clock_stands_still():
    found = albedos((*pair, 0.0) for pair in clip().pairs(13))
    assert np.abs(log_ratio(found[12], albedos(clip().pairs(13))[12])).max() < 1e-6


@pytest.mark.parametrize("shape", [(9, 11), (16, 300)])
def test_black_and_tiny_frames_are_refused_but_still_given(shape):
    pairs = [(np.full((*shape, 3), value, "f"), np.zeros(shape)) for value in (0, np.nan, 0)]
    pairs[1][0][0] = 0.5
    found = list(decompose_frames(pairs, refine=False))
    assert [frame.verdict.level for frame in found] == ["unusable"] * 3
    assert all(np.isfinite(frame.albedo * frame.shading).all() for frame in found)
    assert not any(frame.confidence.any() for frame in found)


def test_live_layers_are_steady_with_no_later_frame_to_go_by():
    live, found, photographs = LiveLayers(), [], []
    for visible, thermal in clip().pairs(20):
        photographs.append(linear_levels(visible))
        thermal = cv2.resize(thermal.astype(np.float32), clip().size_px)
        found.append(live.of(AlignedPair(visible=photographs[-1], thermal=thermal)).albedo)
    assert clip().flicker(found).mean() < 2 * clip().flicker(photographs).mean()
