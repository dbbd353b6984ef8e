import pytest

from heatlight.errors import InputError
from heatlight.imaging.pairing.by_name import find_pairs, match_folders
from tests.imaging.files.samples import save


def make(root, *names):
    return [save(root / name, b"x") for name in names]


@pytest.mark.parametrize(
    ("visible", "thermal", "name"),
    [
        ("visible/01.jpg", "thermal/01.png", "01"),
        ("RGB/Door.JPG", "ir/DOOR.Tiff", "Door"),
        ("door_vis.png", "door_THR.png", "door"),
        ("vis-3.png", "thr_003.npy", "3"),
        ("doorRGB.png", "doorIR.png", "door"),
        ("door/visible.png", "door/thermal.png", "door"),
        ("rgb/day 1/a.png", "lwir/day 1/a.png", "day 1_a"),
        ("visible/IMG_7.jpg", "thermal/IR_7.jpg", "7"),
        ("images/7.jpg", "thermal_images/7.png", "images_7"),
        ("DJI_0001_W.JPG", "DJI_0001_T.JPG", "DJI_0001"),
        ("color_chart_vis.png", "color_chart_ir.png", "color_chart"),
        ("visible/t_1.png", "thermal/t_1.png", "t_1"),
        ("visible/ir_lamp.png", "thermal/ir_lamp.png", "ir_lamp"),
        ("wall.jpg", "wall_thermal.png", "wall"),
        ("wall.dng", "wall.npz.zst", "wall"),
        ("wall.jpg", "wall.csv", "wall"),
        ("cafe\u0301_vis.jpg", "caf\u00e9_ir.png", "caf\u00e9"),
    ],
)
def test_names_as_people_give_them(tmp_path, visible, thermal, name):
    root = tmp_path / "thermal data" / "survey"
    files = make(root, visible, thermal)
    found = find_pairs([root])
    assert [(pair.name, pair.visible, pair.thermal) for pair in found.pairs] == [(name, *files)]
    assert not found.unmatched


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (["visible/1.jpg", "thermal/2.png"], "image matches its name"),
        (["day/visible/1.jpg", "night/thermal/1.png"], "image matches its name"),
        (["vis_1_12.jpg", "thr_11_2.png"], "image matches its name"),
        (["thermal/1.png", "thermal/1.csv"], "no visible image"),
        (["IMG_0001.jpg", "FLIR0001.jpg"], "neither visible nor thermal"),
        (["a.jpg", "a.png"], "neither visible nor thermal"),
        (["visible/1.jpg", "visible/1.dng", "thermal/1.png"], "more than one"),
        (["1_vis.jpg", "1_ir.png", "1_thermal.tif"], "more than one"),
    ],
)
def test_nothing_is_guessed_and_every_file_left_is_listed(tmp_path, names, reason):
    files = make(tmp_path, *names)
    found = find_pairs([tmp_path])
    assert not found.pairs
    assert [item.path for item in found.unmatched] == sorted(files)
    assert all(reason in item.reason for item in found.unmatched)


def test_exact_numbers_come_first_and_pairs_are_in_natural_order(tmp_path):
    make(tmp_path, *(f"{band}/{n}.png" for band in ("rgb", "ir") for n in ("10", "2", "02", "1")))
    pairs = find_pairs([tmp_path]).pairs
    assert [pair.name for pair in pairs] == ["1", "02", "2", "10"]
    assert all(pair.visible.name == pair.thermal.name for pair in pairs)


def test_clutter_sessions_and_repeated_paths_are_passed_over(tmp_path):
    clutter = ["notes.md", "._a_vis.jpg", "__MACOSX/a_vis.jpg", "s/session.json", "s/r/albedo.png"]
    files = make(tmp_path, "a_vis.jpg", "a_thr.png", *clutter)
    found = find_pairs([tmp_path, files[0], tmp_path / "s" / ".."])
    assert ([pair.name for pair in found.pairs], found.unmatched) == (["a"], ())


def test_two_folders_need_no_common_parent_or_telling_names(tmp_path):
    left, right, *_ = make(tmp_path, "left/1.jpg", "right/1.png", "a/rgb/1.jpg", "b/ir/1.png")
    (pair,) = match_folders(left.parent, right.parent).pairs
    assert (pair.name, pair.visible, pair.thermal) == ("1", left, right)
    (pair,) = find_pairs([tmp_path / "b" / "ir", tmp_path / "a" / "rgb"]).pairs
    assert pair.visible.suffix == ".jpg"
    with pytest.raises(InputError, match="does not exist"):
        match_folders(tmp_path / "absent", right.parent)


def test_an_exported_shot_is_a_pair(tmp_path):
    names = ("visible", "thermal", "thermal_aligned", "temperature", "albedo")
    visible, thermal, *_ = make(tmp_path, *(f"shot-00001/{name}.tiff" for name in names))
    (pair,) = find_pairs([tmp_path]).pairs
    assert (pair.visible, pair.thermal) == (visible, thermal)


def test_the_users_name_is_in_no_pairs_name(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home" / "alice"))
    home = make(tmp_path, "home/alice/visible.png", "home/alice/thermal.png")
    card = make(tmp_path, "media/alice/card/1_vis.png", "media/alice/card/1_ir.png")
    assert [pair.name for pair in find_pairs(home + card).pairs] == ["home", "media_card_1"]
    assert [pair.name for pair in find_pairs(home).pairs] == ["pair"]
