import numpy as np
import pytest
from PIL import Image

from heatlight.errors import InputError
from heatlight.imaging.pairing.by_name import find_pairs, match_folders
from heatlight.imaging.pairing.shot_files import find_shot_files, listed_pairs
from tests.imaging.files.samples import irg_bytes, photo, pillow_bytes, refused, save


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
    assert ([pair.name for pair in found.pairs], found.unmatched) == (["a"], [])


def test_two_folders_need_no_common_parent_or_telling_names(tmp_path):
    left, right, *_ = make(tmp_path, "left/1.jpg", "right/1.png", "a/rgb/1.jpg", "b/ir/1.png")
    (pair,) = match_folders(left.parent, right.parent).pairs
    assert (pair.name, pair.visible, pair.thermal) == ("1", left, right)
    (pair,) = find_pairs([tmp_path / "b" / "ir", tmp_path / "a" / "rgb"]).pairs
    assert pair.visible.suffix == ".jpg"
    with refused("missing"):
        match_folders(tmp_path / "absent", right.parent)


def test_an_exported_shot_is_a_pair(tmp_path):
    names = ("visible", "thermal", "thermal_aligned", "temperature", "albedo")
    visible, thermal, *_ = make(tmp_path, *(f"shot-00001/{name}.tiff" for name in names))
    (pair,) = find_pairs([tmp_path]).pairs
    assert (pair.visible, pair.thermal) == (visible, thermal)


def test_a_file_that_lost_to_a_better_one_is_told_its_pair(tmp_path):
    plain, *pair = make(tmp_path, "wall.jpg", "wall_vis.png", "wall_ir.png")
    found = find_pairs([tmp_path])
    assert [list(each.files) for each in found.pairs] == [pair]
    assert [(each.path, "pair wall" in each.reason) for each in found.unmatched] == [(plain, True)]


def test_the_users_name_is_in_no_pairs_name(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home" / "alice"))
    home = make(tmp_path, "home/alice/visible.png", "home/alice/thermal.png")
    card = make(tmp_path, "media/alice/card/1_vis.png", "media/alice/card/1_ir.png")
    assert [pair.name for pair in find_pairs(home + card).pairs] == ["home", "media_card_1"]
    assert [pair.name for pair in find_pairs(home).pairs] == ["pair"]


def paired(root):
    found = find_pairs([root])
    return {pair.visible.name: pair.thermal.name for pair in found.pairs}, found.unmatched


def timed(root, name, time):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: f"2025:05:30 {time}"}
    save(root / name, pillow_bytes(photo(16, 12), "JPEG", exif=exif))


@pytest.mark.parametrize(
    ("visible", "thermal"),
    [
        *(
            (f"DJI_20250530121700_0003_{lens}.JPG", "DJI_20250530121659_0003_T.JPG")
            for lens in "VWZ"
        ),
        ("DJI_20250530121639_0003_W_point2.JPG", "DJI_20250530121638_0003_T_point2.JPG"),
        ("rgb/DJI_20250530121639_0003_V.JPG", "ir/DJI_20250530121638_0003_T.tif"),
        ("DJI_0003_Z.JPG", "DJI_0003_T.JPG"),
        ("DC_6098.jpg", "IR_6097.jpg"),
        ("DJI_0002.jpg", "DJI_0001_R.JPG"),
        ("MAX_0001.JPG", "IRX_0001.JPG"),
        ("HM20260701124000.VIS.jpeg", "HM20260701124000.jpeg"),
        ("RGB/FLIR_00001.jpg", "thermal_16_bit/FLIR_00001.tiff"),
        ("RGB/FLIR_00001.jpg", "thermal_8_bit/FLIR_00001.jpeg"),
        ("fl_rgb/fl_rgb_1570722156_9521.png", "fl_ir_aligned/fl_ir_aligned_1570722156_9521.png"),
    ],
)
def test_names_as_devices_give_them(tmp_path, visible, thermal):
    files = make(tmp_path, visible, thermal)
    found = find_pairs([tmp_path])
    assert [[pair.visible, pair.thermal] for pair in found.pairs] == [files]
    assert not found.unmatched


def test_two_flights_with_the_same_numbers_are_kept_apart(tmp_path):
    times = [("121639", "121638"), ("140210", "140211")]
    for photograph, thermal in times:
        make(tmp_path, *(f"DJI_20250530{photograph}_0003_{lens}.JPG" for lens in "WZ"))
        make(tmp_path, f"DJI_20250530{thermal}_0003_T.JPG")
    make(tmp_path, "DJI_20250530121645_0004_V.JPG", "DJI_20250530140215_0004_T.JPG")
    pairs, unmatched = paired(tmp_path)
    assert pairs == {f"DJI_20250530{v}_0003_W.JPG": f"DJI_20250530{t}_0003_T.JPG" for v, t in times}
    assert [(item.path.stem[-1], item.reason[:17]) for item in unmatched] == [
        ("Z", "it was taken with"),
        ("V", "no thermal image "),
        ("Z", "it was taken with"),
        ("T", "no visible image "),
    ]


def test_the_best_of_a_shots_files_are_its_pair(tmp_path):
    make(
        tmp_path, "MAX_0001.JPG", "IRX_0001.jpg", "IRX_0001.TIFF", "IRX_0001.irg", "RGB/FLIR_1.jpg"
    )
    make(tmp_path, "thermal_8_bit/FLIR_1.jpeg", "thermal_16_bit/FLIR_1.tiff")
    assert paired(tmp_path)[0] == {"MAX_0001.JPG": "IRX_0001.TIFF", "FLIR_1.jpg": "FLIR_1.tiff"}


def test_a_missing_file_does_not_shift_a_run_of_numbers(tmp_path):
    make(tmp_path, "IR_1.jpg", "DC_2.jpg", "DC_4.jpg", "IR_5.jpg", "IR_7.jpg", "DC_8.jpg")
    make(tmp_path, "one/IR_11.jpg", "two/DC_12.jpg")
    assert paired(tmp_path)[0] == {"DC_2.jpg": "IR_1.jpg", "DC_8.jpg": "IR_7.jpg"}


def test_the_clock_overrules_the_order_of_the_numbers(tmp_path):
    for number, second in ((1, 10), (3, 13)):  # the photograph first, against the habit
        timed(tmp_path, f"DJI_000{number}.jpg", f"12:00:{second}")
        timed(tmp_path, f"DJI_000{number + 1}_R.JPG", f"12:00:{second}")
    timed(tmp_path, "DJI_0005.jpg", "12:30:00")
    timed(tmp_path, "IRX_0001.jpg", "12:00:00")
    timed(tmp_path, "MAX_0001.jpg", "09:00:00")
    expected = {"DJI_0001.jpg": "DJI_0002_R.JPG", "DJI_0003.jpg": "DJI_0004_R.JPG"}
    assert paired(tmp_path)[0] == expected


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,é/1.png\nb.jpg,2.png\n",
        '\ufeffThermal file;Visible file;notes\r\né\\1.png;a.jpg;"x,\r\ny"\r\n\r\n2.png; b.jpg\r\n',
        'Survey of May\n\nid\trgb\tir\n1\t"a.jpg"\té/1.png\n2\tb.jpg\t2.png\n3\tb.jpg\t2.png',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_list_as_people_save_it(tmp_path, text, encoding):
    files = make(tmp_path, "a.jpg", "é/1.png", "b.jpg", "2.png")
    stored = (text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding)
    found = listed_pairs(save(tmp_path / "pairs.csv", stored))
    assert [file for pair in found.pairs for file in (pair.visible, pair.thermal)] == files
    assert ([pair.name for pair in found.pairs], found.unmatched) == (["a", "b"], [])


def test_no_line_of_a_list_is_dropped_in_silence(tmp_path):
    text = b"name,visible,thermal\nx,a.jpg,\n../wall,b.jpg,2.png\ny,c,3.png\n"
    found = listed_pairs(save(tmp_path / "pairs.csv", text))
    assert [pair.name for pair in found.pairs] == ["_wall"]
    assert [item.reason[:6] for item in found.unmatched] == ["line 2", "line 4"]
    for text, cause in [
        (b"a,b", "lists no pairs"),
        (b'a.jpg,b.png\n"c.jpg,d.png\ne.jpg,f.png', "line 2.*quotation"),
        (b"a.jpg,b.png,c.png", "names 3 files"),
        (b"\xe9.jpg,b.png", "UTF-8"),
    ]:
        with pytest.raises(InputError, match=cause):
            listed_pairs(save(tmp_path / "pairs.csv", text))


def test_a_thermal_preview_is_no_photograph_and_a_drones_own_data_is_preferred(tmp_path):
    photograph, preview = (save(tmp_path / f"{x}_0001.jpg", photo()) for x in ("MAX", "IRX"))
    data = save(tmp_path / "IRX_0001.irg", irg_bytes(np.full((6, 8), 2931), kind=1))
    shots, unmatched = find_shot_files([tmp_path])
    assert [shot.files for shot in shots] == [(photograph, data)]
    assert [item.path for item in unmatched] == [preview]


def test_a_handhelds_screenshot_is_not_taken_for_its_photograph(tmp_path):
    screenshot = save(tmp_path / "230201152910.jpg", photo())
    stored = irg_bytes(np.full((6, 8), 4700)) + screenshot.read_bytes()
    data = save(tmp_path / "230201152910.irg", stored)
    shots, unmatched = find_shot_files([tmp_path])
    assert ([shot.files for shot in shots], unmatched[0].path) == ([(data,)], screenshot)
