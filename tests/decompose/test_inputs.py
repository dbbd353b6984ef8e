"""Arrays as people really hold them."""

import numpy as np
import pytest

from heatlight.decompose.methods import decompose_pair
from heatlight.errors import InputError
from heatlight.imaging.colour import linear_to_srgb, srgb_to_linear
from heatlight.model.shot import Transient
from tests.decompose.scenes import spotted_wall

WALL = spotted_wall()
PATCH = np.pad(np.ones((20, 20), bool), ((0, 76), (0, 108)))


def albedo(method="direct", **fields):
    return decompose_pair(WALL.changed(**fields), method=method).albedo


@pytest.mark.parametrize("method", ["direct", "retinex"])
@pytest.mark.parametrize("kind", [np.uint16, np.int32, np.float16, np.float64])
def test_the_type_of_the_numbers_does_not_matter(method, kind):
    visible, thermal = np.rint(255 * WALL.pair.visible), np.rint(30 * (WALL.pair.thermal - 295))
    found = albedo(method, visible=visible.astype(kind), thermal=thermal.astype(kind))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, albedo(method, visible=visible, thermal=thermal), rtol=1e-3)


def test_eight_bits_are_srgb_and_clip_at_255():
    encoded = np.rint(255 * linear_to_srgb(WALL.pair.visible)).astype(np.uint8)
    encoded[PATCH] = 255
    found = decompose_pair(WALL.changed(visible=encoded), method="direct")
    decoded = srgb_to_linear(encoded / 255)
    np.testing.assert_allclose(found.albedo, albedo(visible=decoded, clipped=PATCH), rtol=1e-3)
    assert not found.confidence[PATCH].any()


def test_a_grey_photograph_needs_no_channels():
    np.testing.assert_array_equal(albedo(visible=WALL.pair.visible[..., 0]), albedo())


@pytest.mark.parametrize("name", ["seen", "clipped", "ignored"])
def test_a_mask_may_hold_numbers_but_must_fit(name):
    np.testing.assert_array_equal(albedo(**{name: PATCH * np.uint8(255)}), albedo(**{name: PATCH}))
    with pytest.raises(InputError, match=rf"`{name}` is \(128, 96\)"):
        albedo(**{name: PATCH.T})


def test_the_no_data_value_of_a_map_counts_as_missing():
    marked, missing = (
        albedo(thermal=np.where(PATCH, np.float32(value), WALL.pair.thermal))
        for value in (np.finfo(np.float32).min, np.nan)
    )
    np.testing.assert_array_equal(marked, missing)


def test_a_photograph_in_photons_does_not_overflow():
    np.testing.assert_allclose(
        albedo(visible=WALL.pair.visible * np.float32(1e22)), albedo(), atol=0.01
    )


def test_a_transient_of_another_size_is_refused():
    transient = Transient(np.zeros((4, 48, 64), np.float32), (0.0, 1.0, 2.0, 3.0))
    with pytest.raises(InputError, match=r"frames are \(48, 64\)"):
        decompose_pair(WALL.pair, method="jolht", transient=transient)
