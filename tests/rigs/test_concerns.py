from dataclasses import replace

import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns
from heatlight.rigs.thumbnails import LightWatch, moved_share, thumbnail_of
from tests.rigs.bench import FAST, Bench, codes, once_at, sim_rig, wait_until


def retakes(shot):
    return {concern.code for concern in shot.concerns if concern.retake}


@pytest.mark.slow
@pytest.mark.parametrize("count", [6, pytest.param(100, marks=pytest.mark.acceptance)])
def test_good_shots_of_one_scene_after_another_raise_no_concern(count):
    bench = Bench()  # the rig is not told when the scene changes, as in the field
    with bench.rig() as rig:
        for _ in range(count):
            assert rig.take_shot().concerns == ()
            bench.simulator.next_scene()


def test_movement_during_the_bracket():
    with sim_rig() as rig:
        shot = rig.take_shot(progress=once_at("Exposures", 1, lambda: rig.simulator.move(30)))
    assert "movement" in retakes(shot)


@pytest.mark.parametrize("daylight", [0.9, 0.4])
def test_light_that_changes_during_the_shot(daylight):
    with sim_rig() as rig:
        cloud = once_at("Exposures", 1, lambda: rig.simulator.change_light(daylight))
        shot = rig.take_shot(progress=cloud)
    assert codes(shot) == retakes(shot) == {"light_changed"}
    assert f"fell by {1 - daylight:.0%} during" in shot.concerns[0].message


def test_light_that_changes_on_a_blank_wall():
    bench = Bench()
    bench.simulator.show_grey_card()

    def dimmed(frame):
        return replace(frame, pixels_dn=frame.pixels_dn - frame.pixels_dn // 4)

    with bench.rig() as rig:
        dim = once_at("Exposures", 0, lambda: setattr(bench.visible, "alter", dimmed))
        assert retakes(rig.take_shot(progress=dim)) == {"light_changed"}


@pytest.mark.parametrize("daylight", [0.3, 8])
def test_light_that_changed_between_shots(daylight):
    with sim_rig() as rig:
        assert rig.take_shot().concerns == ()
        rig.simulator.change_light(daylight)
        assert retakes(rig.take_shot()) == {"light_changed"}
        assert rig.status().light_unsettled


def test_clipping_and_darkness():
    with sim_rig({"max_exposure_ms": 10, "light_settle_s": 0}, time_constant_s=1e6) as rig:
        rig.simulator.change_light(5000)
        assert retakes(rig.take_shot()) == {"clipping"}
        rig.simulator.change_light(1, settled=True)
        rig.simulator.cover_lens()
        assert retakes(rig.take_shot()) == {"too_dark"}


def test_a_scene_too_hot_for_the_thermal_camera():
    bench = Bench()
    limit_dn = np.median(bench.simulator.truth().temperature_k) * 100
    bench.thermal.alter_info = lambda info: replace(info, white_level_dn=limit_dn)
    with bench.rig(max_exposures=1) as rig:
        assert retakes(rig.take_shot()) == {"thermal_clipping"}


@pytest.mark.parametrize(("k_per_s", "expected"), [(0.3, {"warm_up"}), (0, set())])
def test_warm_up_drift_is_told_from_a_flickering_reading(k_per_s, expected):
    bench = Bench()
    start_ns = host_now_ns()
    bench.thermal.alter = lambda frame: replace(
        frame,
        sensor_temperature_k=300
        + k_per_s * (frame.host_time_ns - start_ns) / 1e9
        + 0.1 * (frame.host_time_ns - start_ns > 0.5e9),
    )
    with bench.rig(max_exposures=1) as rig:
        wait_until(
            lambda: host_now_ns() - start_ns > 1e9 and rig.status().warming_up == bool(k_per_s)
        )
        assert codes(rig.take_shot()) == expected


@pytest.fixture(scope="module")
def view():
    radiance = render_scene(3, FAST.model_copy(update={"visible_size_px": (320, 240)})).visible
    return radiance / np.percentile(radiance, 99.5) * 0.6


def look(view, *, exposure_s=1.0, black_dn=0, ago_s=0.0):
    """A noisy 8-bit camera, whose black level we have not been told."""
    noise_dn = np.random.default_rng(int(view.sum())).normal(0, 1.5, view.shape)
    pixels = np.clip(view * exposure_s * 255 + black_dn + noise_dn, 0, 255).astype(np.uint16)
    camera = CameraInfo(band="visible", backend="sim", size_px=(320, 240), white_level_dn=255.0)
    return thumbnail_of(
        Frame(pixels, host_now_ns() - round(ago_s * 1e9), exposure_s=exposure_s), camera
    )


def change_seen(*thumbnails):
    watch = LightWatch(settle_s=60)
    for each in thumbnails:
        watch.see(each)
    return watch.unsettled_change()


def test_a_new_exposure_with_an_unknown_black_level_is_neither_light_nor_movement(view):
    short, long = (look(view, exposure_s=s, black_dn=16) for s in (0.5, 2.0))
    assert change_seen(short, long) is None
    assert moved_share(short, long) == 0


@pytest.mark.parametrize("shift_px", [1, 2, 3, 10, 100])
def test_turning_the_tripod_is_movement_and_not_light(view, shift_px):
    before, after = look(view), look(np.roll(view, shift_px, axis=1))
    assert change_seen(before, after) is None
    assert moved_share(before, after) > 0.02


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7])
def test_someone_passing_is_not_a_change_of_light(view, share):
    blocked = view.copy()
    blocked[:, : round(share * 320)] = 0.03
    assert change_seen(look(view), look(blocked), look(view)) is None


def test_a_corner_that_looks_alike_in_two_views_is_not_a_change_of_light(view):
    corner = np.full_like(view, 2.0)  # the rest is clipped
    corner[:80, :80] = view[:80, :80]
    assert change_seen(look(view), look(np.where(corner < 2, corner / 2, corner))) is None


def test_a_cloud_that_takes_every_shadow_away_is_noticed_coming_and_going(view):
    rows, columns = np.indices(view.shape[:2])
    sunlit = view * np.where((rows // 16 + columns // 16) % 4, 1.0, 0.25)[..., None]
    assert change_seen(look(sunlit), look(view / 4)).ratio < 0.5
    assert change_seen(look(view / 4), look(sunlit)).ratio > 2


def test_a_slow_cloud_is_noticed_and_dusk_is_not(view):
    strengths = np.linspace(1, 0.6, 20)
    for duration_s, noticed in [(20, True), (600, False)]:
        ages_s = np.linspace(duration_s, 0, 20)
        thumbnails = [look(view * s, ago_s=age) for s, age in zip(strengths, ages_s, strict=True)]
        assert bool(change_seen(*thumbnails)) == noticed


def test_a_change_of_light_is_forgotten_once_the_heat_has_followed(view):
    assert change_seen(look(view, ago_s=31), look(view / 2, ago_s=30)).ratio == pytest.approx(
        0.5, rel=0.05
    )
    assert change_seen(look(view, ago_s=91), look(view / 2, ago_s=90)) is None
