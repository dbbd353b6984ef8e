from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from heatlight.calibration.alignment import align_shot
from heatlight.calibration.mapping import inside, thermal_from_visible
from heatlight.calibration.upsample import ThermalWarp, resample_thermal
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.errors import CalibrationError
from heatlight.model.calibration import Calibration
from heatlight.model.shot import Take
from tests.calibration.boards import optics_of
from tests.refusals import refused

FOURFOLD = Calibration.same_view(visible_size_px=(160, 120), thermal_size_px=(40, 30))


@pytest.mark.parametrize("size_px", [(640, 480), (160, 120)])
def test_each_pixel_takes_the_value_where_the_mapping_points(size_px):
    calibration = optics_of("mirrored").calibration()
    flow_px = np.full((480, 640, 2), (90, -3), np.float32)
    ramp = np.tile(np.arange(320, dtype=np.uint16), (256, 1))
    result, seen = ThermalWarp(calibration, flow_px=flow_px, size_px=size_px).apply(ramp)
    output_xy = np.dstack(np.meshgrid(*map(np.arange, size_px)))
    source = thermal_from_visible(
        calibration, (output_xy + 0.5) * 640 / size_px[0] - 0.5 + [90, -3]
    )
    assert 0.5 < seen.mean() < 0.95
    assert (seen != inside(source, (320, 256))).mean() < 1e-3
    clear_of_the_border = inside(source - 6, (308, 244))
    np.testing.assert_allclose(
        result[clear_of_the_border], source[clear_of_the_border][:, 0], atol=0.01
    )


def test_the_interpolation_is_the_cubic_spline_within_its_four_samples():
    thermal = np.random.default_rng(0).normal(size=(30, 40))
    y, x = np.clip((np.indices((120, 160)) + 0.5) / 4 - 0.5, 0, [[[29]], [[39]]])
    spline = ndimage.map_coordinates(thermal, [y, x], mode="mirror")
    padded = np.pad(thermal, (0, 1), "edge")
    samples = [padded[y.astype(int) + i, x.astype(int) + j] for i, j in np.ndindex(2, 2)]
    expected = np.clip(spline, np.min(samples, axis=0), np.max(samples, axis=0))
    np.testing.assert_allclose(resample_thermal(thermal, FOURFOLD)[0], expected, atol=1e-4)


def test_an_edge_does_not_ring():
    step = np.repeat([[0.0] * 20 + [1.0] * 20], 30, axis=0)
    assert np.diff(resample_thermal(step, FOURFOLD)[0], axis=1).min() >= 0


def test_a_pixel_with_no_reading_is_unseen_and_does_not_spread():
    thermal = np.full((30, 40), 7.0)
    thermal[10, 10], thermal[20, 30] = np.nan, np.inf
    result, seen = resample_thermal(thermal, FOURFOLD)
    assert (result == 7).all()
    assert (~seen).sum() == 2 * 16
    assert not seen[40:44, 40:44].any()


def test_a_frame_of_another_size_is_refused():
    with refused(CalibrationError, "frame_size"):
        resample_thermal(np.zeros((60, 80)), FOURFOLD)


def test_pure_noise_gains_none_of_the_photographs_edges():
    shot = render_scene(0, SimSettings(visible_size_px=(320, 240), thermal_size_px=(80, 64))).shot
    noise = np.random.default_rng(0).normal(size=(64, 80)).astype(np.float32)
    pair, _ = align_shot(replace(shot, thermal=Take(noise)))
    guide = pair.visible.mean(axis=2)

    def shared_edges(thermal):
        steepness = (np.hypot(*np.gradient(image)).ravel() for image in (guide, thermal))
        return np.corrcoef(*steepness)[0, 1]

    def local(image):
        return cv2.blur(image, (9, 9))

    # The measure can fail: a guided filter does invent agreement.
    covariance = local(guide * pair.thermal) - local(guide) * local(pair.thermal)
    gain = covariance / (local(guide * guide) - local(guide) ** 2 + 1e-3 * guide.var())
    guided = local(gain) * guide + local(local(pair.thermal) - gain * local(guide))
    assert abs(shared_edges(pair.thermal)) < 0.03
    assert shared_edges(guided) > 0.15
