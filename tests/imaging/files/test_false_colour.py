import cv2
import numpy as np
import pytest

from heatlight.errors import UsageError
from heatlight.imaging.formats.false_colour import NAMES, looks_false_colour, versions
from heatlight.imaging.reading import read_pair, read_pixels
from heatlight.imaging.writing import encode_picture
from tests.imaging.files.samples import (
    counts,
    flir_bytes,
    heat,
    photo,
    pillow_bytes,
    read_thermal,
    refused,
    save,
)

LEVELS = (heat(160, 120) * 255).astype(np.uint8)


def coloured(name, levels=LEVELS, version=0):
    return versions(name)[version].round().astype(np.uint8)[levels]


def opencv_coloured(code):
    return cv2.applyColorMap(LEVELS, code)[..., ::-1].copy()


def agreement(found, truth):
    known = np.isfinite(found)
    assert known.mean() > 0.9
    return np.corrcoef(found[known], truth[known])[0, 1]


@pytest.mark.parametrize(
    ("name", "version"), [(name, n) for name in NAMES for n in range(len(versions(name)))]
)
def test_every_palette_is_recognised_and_inverted(tmp_path, name, version):
    picture = coloured(name, version=version)
    for kind, typical_error in (("PNG", 1), ("JPEG", 3)):
        path = save(tmp_path / "a.img", pillow_bytes(picture, kind, quality=90))
        take, camera = read_thermal(path, thermal_unit="celsius")
        assert (camera.settings["palette"], camera.linear, camera.radiometry) == (name, False, None)
        assert np.nanmedian(np.abs(take.pixels_dn.astype(float) - LEVELS)) <= typical_error
        assert agreement(take.pixels_dn, LEVELS) > 0.99


def test_a_programs_own_iron_is_inverted(tmp_path):
    stops = np.array([(0, 0, 0), (32, 0, 140), (204, 0, 119), (255, 165, 0), (255, 255, 255)])
    picture = np.dstack([np.interp(LEVELS, np.linspace(0, 255, 5), each) for each in stops.T])
    take, _ = read_thermal(save(tmp_path / "a.png", picture.astype(np.uint8)))
    assert agreement(take.pixels_dn, LEVELS) > 0.98


def test_real_lepton_pictures_are_iron(reference_data):
    for path in sorted((reference_data / "boards" / "lepton35_zed" / "thermal").iterdir())[::4]:
        take, camera = read_thermal(path)
        assert camera.settings["palette"] == "iron"
        assert agreement(take.pixels_dn, read_pixels(path) @ [0.3, 0.59, 0.11]) > 0.98


@pytest.mark.parametrize(
    ("name", "title", "palette"),
    [("c2", b"Iron", "iron"), ("one", b"Iron", "iron"), ("t420", b"Rainbow HC", "rainbow-hc")],
)
def test_our_palettes_agree_with_those_in_flirs_files(
    reference_data, tmp_path, name, title, palette
):
    original = reference_data / "flir-jpeg" / f"{name}.jpg"
    data = original.read_bytes()
    y_cr_cb = np.frombuffer(data, np.uint8, 224 * 3, data.index(title + b"\0") + 32)
    colours = cv2.cvtColor(y_cr_cb.reshape(1, 224, 3), cv2.COLOR_YCrCb2RGB)[0]
    take, _ = read_thermal(save(tmp_path / "a.png", colours[LEVELS.astype(int) * 223 // 255]))
    np.testing.assert_allclose(take.pixels_dn.astype(int), LEVELS, atol=5)
    screenshot = save(tmp_path / "screenshot.png", cv2.imread(str(original))[..., ::-1])
    assert read_thermal(screenshot)[1].settings["palette"] == palette


@pytest.mark.parametrize(
    "picture", [LEVELS, coloured("jet"), counts(160, 120)], ids=["8", "jet", "16"]
)
def test_black_hot_reverses_the_order(tmp_path, picture):
    take, _ = read_thermal(save(tmp_path / "a.png", picture), black_hot=True)
    assert agreement(take.pixels_dn, LEVELS) < -0.999


def test_a_coloured_mark_on_a_grey_picture_is_no_reading(tmp_path):
    picture = np.dstack([LEVELS] * 3)
    picture[50:52, 40:80] = (0, 255, 0)
    found = read_thermal(save(tmp_path / "a.png", picture))[0].pixels_dn
    assert np.isnan(found).sum() == 80
    np.testing.assert_array_equal(found[:50], LEVELS[:50])


def test_a_small_hot_spot_tells_ironblack_from_grey(tmp_path):
    rows, columns = np.indices(LEVELS.shape)
    spot = 150 * np.exp(-((rows - 60) ** 2 + (columns - 80) ** 2) / 60)
    levels = (LEVELS * 0.3 + 20 + spot).astype(np.uint8)
    take, _ = read_thermal(save(tmp_path / "a.png", coloured("ironblack", levels)))
    assert agreement(take.pixels_dn, levels) > 0.999


@pytest.mark.parametrize("name", ["TWILIGHT", "COOL", "SPRING", "PINK", "BONE", "HSV", "WINTER"])
def test_an_unknown_palette_is_refused(tmp_path, name):
    path = save(tmp_path / "a.png", opencv_coloured(getattr(cv2, f"COLORMAP_{name}")))
    with refused("unknown_palette"):
        read_pair(save(tmp_path / "b.png", photo()), path)


def test_real_photographs_are_in_no_palette(reference_data):
    paths = [*reference_data.glob("vt-intrinsic/*/visible.png")]
    paths += reference_data.glob("roadscene/*visible.jpg")
    assert len(paths) == 9
    for path in paths:
        assert not looks_false_colour(read_pixels(path))
        with refused("unknown_palette"):
            read_thermal(path)


def test_colours_that_two_palettes_order_differently_need_the_users_word(tmp_path):
    yellow_to_red = coloured("jet", 175 + LEVELS // 6)
    path = save(tmp_path / "a.jpg", yellow_to_red)
    with refused("two_palettes"):
        read_thermal(path)
    assert agreement(read_thermal(path, palette="Jet")[0].pixels_dn, LEVELS) > 0.99
    with refused("other_palette"):
        read_thermal(path, palette="viridis")
    with pytest.raises(UsageError, match="Choose from"):
        read_thermal(path, palette="jett")


@pytest.mark.parametrize(
    ("thermal_name", "thermal", "visible_name", "visible"),
    [
        ("a.png", counts(), "b.jpg", photo()),
        ("a.png", np.dstack([LEVELS] * 3), "b.jpg", photo()),
        ("a.png", coloured("iron"), "b.jpg", photo()),
        ("a.png", coloured("iron"), "b.jpg", photo()[..., 0]),
        ("a_ir.png", counts(), "a_vis.jpg", photo()[..., 0]),
        ("a.csv", b"1.5,2,3,5\n2,2,2,2\n", "b.jpg", photo()),
        ("a.jpg", flir_bytes(), "b.jpg", photo()),
        ("a.jpg", flir_bytes(picture=encode_picture(photo(), ".jpg")), "b.jpg", photo()),
    ],
    ids=["counts", "grey", "iron", "iron and mono", "names", "csv", "flir", "flir with photo"],
)
def test_swapped_arguments_are_called_swapped(
    tmp_path, thermal_name, thermal, visible_name, visible
):
    pair = save(tmp_path / visible_name, visible), save(tmp_path / thermal_name, thermal)
    assert read_pair(*pair).visible_camera.size_px == (160, 120)
    with refused("swapped"):
        read_pair(*reversed(pair))
