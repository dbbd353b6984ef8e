from dataclasses import replace

import numpy as np
import pytest

from heatlight.imaging.develop import develop_visible
from heatlight.rigs.metering import saturation_level
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.burst import record_burst
from heatlight.workflows.capturing.reports import ShotPlan
from tests.rigs.bench import Bench

RANGE_S = (2e-5, 0.25)
SCENES = {"sunlit": np.geomspace(0.01, 1, 20_000), "flat": np.ones(20_000)}


def sensor(scene, *, well, black=0.0, unevenness=0.0):
    random = np.random.default_rng(0)
    wells = well * (1 + unevenness * random.standard_normal(scene.size))

    def expose(exposure_s):
        noisy = black + scene * exposure_s + random.normal(0, 0.001, scene.size)
        return np.minimum(noisy, wells), exposure_s

    return expose


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("start_s", [2e-5, 0.002, 0.06])
@pytest.mark.parametrize("well", [1, 0.984, 0.9, 0.6, 0.25, 0.0625])
def test_the_level_at_which_the_counts_stop_is_found(scene, start_s, well):
    expose = sensor(SCENES[scene] * 300, well=well, black=0.04 * well)
    assert saturation_level(expose, start_s, RANGE_S) == pytest.approx(well)


def test_uneven_wells_give_a_level_that_nearly_all_of_them_reach():
    expose = sensor(SCENES["sunlit"] * 300, well=0.8, unevenness=0.01)
    assert 0.77 < saturation_level(expose, 0.002, RANGE_S) < 0.79


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("black", [0, 0.02, 0.06, 0.15])
@pytest.mark.parametrize("light", [0, 0.01, 0.1, 0.4, 2])
def test_a_dark_scene_or_an_unknown_black_level_is_not_saturation(scene, black, light):
    expose = sensor(SCENES[scene] * light, well=1, black=black)
    assert saturation_level(expose, 0.002, RANGE_S) is None


def bench_that_saturates_at(white_dn):
    bench = Bench()
    bench.visible.alter_info = lambda info: replace(info, backend="pyspin")
    bench.visible.alter = lambda f: replace(f, pixels_dn=np.minimum(f.pixels_dn, white_dn))
    return bench


@pytest.mark.slow
def test_a_sensor_that_saturates_early_merges_as_a_whole_one_does():
    images = []
    for white_dn in (4095, 2400):
        with bench_that_saturates_at(white_dn).rig(min_exposures=3) as rig:
            shot = rig.take_shot()
        assert shot.visible_camera.white_level_dn == white_dn
        image = develop_visible(shot.visible, shot.visible_camera)[0][..., 1]
        images.append(image / np.median(image))
    brightest = images[0] > np.percentile(images[0], 90)
    assert np.median(images[1][brightest] / images[0][brightest]) == pytest.approx(1, abs=0.01)


def test_a_burst_records_the_true_white_level(tmp_path):
    with bench_that_saturates_at(2400).rig() as rig, SessionWriter(tmp_path) as writer:
        summary = record_burst(writer, rig, ShotPlan(burst_s=0.5))
    assert summary.setup.cameras["visible"].white_level_dn == 2400
