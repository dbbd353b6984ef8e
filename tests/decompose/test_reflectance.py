import numpy as np
import pytest

from heatlight.decompose.methods import decompose_pair
from heatlight.errors import InputError, UsageError
from heatlight.model.reference import Reference
from tests.decompose.scenes import ideal, spotted_wall

WALL = spotted_wall()
CARD = np.s_[4:24, 4:28]
PAINT = WALL.albedo.copy()
PAINT[CARD] = 0.18
SCENE = ideal(PAINT, np.where(np.arange(128)[:, None] < 40, 1.0, WALL.shading))
WARM = SCENE.changed(visible=SCENE.pair.visible * np.float32([9, 6, 3]))


def solve(pair=WARM, text="8,8,16,12=0.18", method="direct"):
    return decompose_pair(pair, method=method, reference=text and Reference.parse(text))


def test_a_grey_card_undoes_the_exposure_and_the_white_balance():
    pair = SCENE.changed(visible=SCENE.pair.visible * np.float32([7, 6, 5]))
    result = solve(pair)
    assert result.is_absolute
    assert np.median(np.abs(result.albedo / SCENE.albedo - 1)) < 0.08
    np.testing.assert_allclose(result.albedo * result.shading, pair.visible, rtol=0.02)


def test_three_values_colour_even_a_grey_shading():
    result = solve(text="8,8,16,12=0.1,0.12,0.14", method="retinex")
    np.testing.assert_allclose(result.albedo[14, 14], [0.1, 0.12, 0.14], rtol=0.02)
    np.testing.assert_allclose(result.albedo * result.shading, WARM.visible, rtol=1e-4)


@pytest.mark.parametrize("method", ["direct", "retinex"])
def test_a_glint_neither_darkens_the_albedo_nor_takes_it_over_one(method):
    visible = SCENE.pair.visible.copy()
    visible[60:62, 60:62] = 40
    result = solve(SCENE.changed(visible=visible), None, method)
    assert not result.is_absolute
    assert 0 <= result.albedo.min() < 0.4 < np.median(result.albedo) < result.albedo.max() <= 1
    product = result.albedo * np.atleast_3d(result.shading)
    np.testing.assert_allclose(product[60, 60], 40, rtol=0.02)


@pytest.mark.parametrize(
    ("text", "fields", "cause"),
    [
        ("120,8,16,12=0.18", {}, "off the photograph, which is 128x96"),
        ("18,8,20,12=0.18", {}, "not one even colour"),
        ("8,8,16,12=0.9", {}, "more light than it gets"),
        ("8,8,16,12=0.18", {"clipped": PAINT[..., 0] < 0.2}, "clipped"),
        ("8,8,16,12=0.18", {"seen": PAINT[..., 0] > 0.2}, "did not see"),
    ],
)
def test_a_patch_that_cannot_give_the_scale_is_refused(text, fields, cause):
    with pytest.raises(InputError, match=cause):
        solve(SCENE.changed(**fields), text)


def test_a_reference_is_written_as_it_is_read():
    assert Reference.parse(" 1, 2, 3.0, 4 = .18") == Reference((1, 2, 3, 4), [0.18] * 3)
    assert Reference(np.arange(1, 5), np.array(0.18)) == Reference((1, 2, 3, 4), 0.18)
    for text in ("1,2,3,4=0.18", "1,2,3,4=0.1,0.2,0.333333"):
        assert str(Reference.parse(text)) == text


@pytest.mark.parametrize(
    "text", ["1,2,3,4", "1,2,3=0.5", "1,2,0,4=0.5", "1,2,3,4=18", "1,2,3,4=0,18", "1,2,3,nan=0.5"]
)
def test_a_mistyped_reference_is_refused(text):
    with pytest.raises(UsageError):
        Reference.parse(text)
