"""The quick pictures and the numbers under them."""

from dataclasses import replace
from typing import get_args

import cv2
import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.imaging.colour import srgb_preview, thermal_preview
from heatlight.imaging.develop import colour_sites
from heatlight.imaging.quick_look import (
    centre_crop,
    develop_quickly,
    quick_srgb,
    quick_thermal,
    sharpness,
)
from heatlight.model.camera_info import BayerPattern
from heatlight.model.frame import Frame
from heatlight.rigs.pairing import LivePair
from heatlight.viewer.readings import meters
from tests.storage.shots import make_shot

SHOT = make_shot()


@pytest.mark.parametrize("side_px", [200, 40, 7])
@pytest.mark.parametrize("pattern", get_args(BayerPattern))
def test_a_quick_picture_has_the_right_colours_at_any_size(pattern, side_px):
    camera = replace(SHOT.visible_camera, bayer_pattern=pattern)
    colour = np.array([0.5, 0.25, 0.1])
    mosaic = np.empty((91, 123), np.uint16)
    for channel, sites in colour_sites(pattern):
        mosaic[sites] = round(16 + colour[channel] * (4095 - 16))
    for pixels in (mosaic, centre_crop(mosaic, 1 / 3), mosaic.astype(np.float32)):
        linear, clipped = develop_quickly(pixels, camera, side_px)
        assert max(linear.shape[:2]) == min(side_px, pixels.shape[1])
        assert np.abs(linear - colour * camera.white_balance).max() < 1e-3
        assert not clipped.any()


def test_the_quick_encoding_is_srgb():
    ramp = np.minimum(np.linspace(0, 1.2, 3 * 64 * 64, dtype=np.float32), 1).reshape(64, 64, 3)
    assert np.abs(quick_srgb(ramp).astype(int) - srgb_preview(ramp)).max() <= 1


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_the_quick_thermal_picture_has_the_usual_colours(dtype):
    ramp = np.tile(np.clip(np.arange(400), 50, 350) + 30_000, (40, 1)).astype(dtype)
    ramp[1, 1] = 0  # a dead pixel is cold, and does not stretch the range
    assert np.abs(quick_thermal(ramp).astype(int) - thermal_preview(ramp)).max() <= 8


@pytest.mark.parametrize("band", ["visible", "thermal"])
def test_sharpness_falls_with_blur_and_ignores_exposure(band):
    image = getattr(render_scene(0, SMALL).pair, band)
    noise = np.random.default_rng(0).normal(0, 0.03 * image.std(), image.shape).astype("f4")
    values = [sharpness(cv2.GaussianBlur(image, (0, 0), px) + noise) for px in (0.1, 1, 2, 4)]
    assert np.all(np.diff(values) < -0.03)
    assert sharpness(8 * (image + noise) + 100) == pytest.approx(values[0], rel=0.01)


def test_noise_and_a_blank_wall_have_no_sharpness():
    assert sharpness(np.random.default_rng(0).normal(3000, 20, (256, 320))) is None
    assert sharpness(np.full((120, 160), 3000, np.uint16)) is None


def meters_of(pixels, thermal_camera=SHOT.thermal_camera, share=1.0):
    frame = Frame(pixels, 0)
    return meters(LivePair(frame, frame, 0.0, SHOT.visible_camera, thermal_camera), share)


def test_the_meter_counts_clipped_pixels():
    pixels = np.full((40, 40), 16, np.uint16)
    pixels[:10] = 4095
    meter = meters_of(pixels)["visible"]
    assert meter["clipped"] == 0.25
    assert (meter["histogram"][0], meter["histogram"][-1]) == (1200, 400)


def test_the_thermal_range_is_in_degrees_only_if_radiometric():
    pixels = np.repeat([29_315, 31_315], 800).reshape(40, 40).astype(np.uint16)
    assert meters_of(pixels)["thermal"]["span"] == "20.0 to 40.0 °C"
    plain = replace(SHOT.thermal_camera, radiometry=None)
    assert meters_of(pixels, plain)["thermal"]["span"] == "29,315 to 31,315 counts, scale unknown"


def test_a_magnified_thermal_picture_has_its_own_range():
    pixels = np.full((64, 80), 35_315, np.uint16)
    pixels[16:48, 20:60] = 29_315
    assert meters_of(pixels)["thermal"]["span"] == "20.0 to 80.0 °C"
    assert meters_of(pixels, share=1 / 3)["thermal"]["span"] == "20.0 to 20.0 °C"
