import numpy as np
import pytest

from heatlight.capture.sim.cameras import ColourSensor, Microbolometer
from heatlight.capture.sim.settings import SMALL
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.radiometry import to_kelvin
from heatlight.model.shot import Take

WALL_K = np.full((64, 80), 300, np.float32)


def read(sensor, radiance, exposure_s):
    return sensor.expose(np.full((120, 160, 3), radiance, np.float32), exposure_s)()


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_each_mosaic_develops_to_the_colour_that_lit_it(pattern):
    sensor = ColourSensor(SMALL.model_copy(update={"bayer_pattern": pattern}))
    take = Take(read(sensor, [0.8, 0.4, 0.1], 0.003))
    colour = develop_visible([take], sensor.info)[0].mean(axis=(0, 1))
    np.testing.assert_allclose(colour / colour[1], [2, 1, 0.25], rtol=0.01)


def test_counts_rise_from_the_black_level_with_shot_noise_and_then_clip():
    sensor = ColourSensor(SMALL)
    dark, dim, bright, clipped = (read(sensor, 1, s)[::2, 1::2] for s in (0, 5e-4, 2e-3, 0.01))
    black_dn = sensor.info.black_level_dn
    assert dark.mean() == pytest.approx(black_dn, abs=0.1)
    assert dark.std() == pytest.approx(1.5, abs=0.1)
    assert (bright.mean() - black_dn) / (dim.mean() - black_dn) == pytest.approx(4, rel=0.002)
    assert bright.std() / dim.std() == pytest.approx(2, rel=0.06)
    assert (clipped == sensor.info.white_level_dn).all()


def test_averaging_thermal_frames_removes_the_noise_but_not_the_column_stripes():
    sensor = Microbolometer(SMALL)
    frames_dn = np.array([sensor.read(WALL_K, sensor.corrected_at_s) for _ in range(100)])
    kelvin = to_kelvin(frames_dn, sensor.info.radiometry).astype(float)
    mean_k = kelvin.mean(axis=0)
    assert mean_k.mean() == pytest.approx(300, abs=0.01)
    assert kelvin.std(axis=0).mean() == pytest.approx(0.05, rel=0.05)
    assert mean_k.mean(axis=0).std() == pytest.approx(0.02, rel=0.3)
    assert mean_k.std(axis=0).mean() < 0.014


def test_a_cold_camera_drifts_until_its_shutter_runs():
    sensor = Microbolometer(SMALL.model_copy(update={"powered_on_s": 0.0}))
    drifted_k = sensor.read(WALL_K, 400) * 0.01 - 300
    assert drifted_k.mean() > 1
    assert drifted_k[:4, :4].mean() > drifted_k[30:34, 38:42].mean() + 0.2
    sensor.corrected_at_s = 400
    assert sensor.read(WALL_K, 400).mean() * 0.01 == pytest.approx(300, abs=0.01)
