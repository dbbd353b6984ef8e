import json
import sys
import tracemalloc

import numpy as np
import pytest

from heatlight.calibration.files import save_calibration
from heatlight.imaging.writing import encode_picture
from heatlight.model.calibration import Calibration
from heatlight.storage.session import Session
from heatlight.workflows.importing.files import import_files
from tests.imaging.files.samples import counts, flir_bytes, photo, save
from tests.pairs import write_pair
from tests.storage.shots import flip_byte

FLIR = flir_bytes(picture=encode_picture(photo(), ".jpg"), gps=(48.5, -3.25, 12))


def add_pair(folder, name, seed=0, size=(160, 120)):
    save(folder / "visible" / f"{name}.png", photo(*size, seed=seed))
    save(folder / "thermal" / f"{name}.png", counts(seed=seed))


def names(entries):
    return [entry.name for entry in entries]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate("ab"):
        add_pair(tmp_path / "in", name, seed)
    return tmp_path / "in"


def test_pairs_and_flir_files_go_in_whole_and_the_rest_is_listed(cli, folder, tmp_path):
    save(folder / "FLIR0001.jpg", FLIR)
    strays = [save(folder / "FLIR0001.csv", b"1"), save(folder / "visible" / "c.jpg", photo())]
    outcome = cli("import", folder, "--into", tmp_path / "s", "--json")
    report = json.loads(outcome.stdout)
    assert outcome.status == 0
    assert [shot["name"] for shot in report["imported"]] == ["a", "b", "FLIR0001"]
    assert {item["path"] for item in report["unmatched"]} == set(map(str, strays))
    _, pair, flir = map(
        Session.open(tmp_path / "s").read_shot, Session.open(tmp_path / "s").shot_ids()
    )
    np.testing.assert_array_equal(pair.visible[0].pixels_dn, photo(seed=1), strict=True)
    np.testing.assert_array_equal(pair.thermal.pixels_dn, counts(seed=1), strict=True)
    assert (pair.calibration, pair.thermal_camera.radiometry) == (None, None)
    assert (flir.calibration.origin, flir.location["latitude_deg"]) == ("estimate", 48.5)
    assert str(tmp_path) not in repr(flir)


def test_a_bad_file_is_listed_and_the_rest_go_in(cli, folder, tmp_path):
    cut = folder / "thermal" / "a.png"
    save(cut, cut.read_bytes()[:200])
    save(folder / "cut.jpg", FLIR[:4000])
    outcome = cli("import", folder, "--into", tmp_path / "s")
    assert outcome.status == 1
    assert outcome.stderr.count("is truncated") == 2
    assert "1 imported, 0 already there, 2 failed" in outcome.stdout


def test_importing_again_adds_only_what_is_new(folder, tmp_path):
    save(folder / "FLIR0001.jpg", FLIR)
    import_files([folder], tmp_path / "s")
    add_pair(folder, "0 copy of b", seed=1)
    again = import_files([folder], tmp_path / "s")
    assert (names(again.imported), len(again.already_present)) == (["0 copy of b"], 3)
    (tmp_path / "other").mkdir()
    folder.rename(tmp_path / "other" / "moved")
    add_pair(tmp_path / "other", "c", seed=2)
    assert names(import_files([tmp_path / "other"], tmp_path / "s").imported) == ["c"]


def test_corrected_options_or_a_damaged_shot_import_anew(folder, tmp_path):
    import_files([folder], tmp_path / "s")
    path = Session.open(tmp_path / "s").shot_path("shot-00002")
    flip_byte(path, path.stat().st_size // 2)
    assert names(import_files([folder], tmp_path / "s").imported) == ["b"]
    assert names(import_files([folder], tmp_path / "s", black_hot=True).imported) == ["a", "b"]


def test_a_calibration_is_stored_and_refuses_other_sizes(folder, tmp_path):
    add_pair(folder, "c", size=(100, 80))
    calibration = Calibration.same_view(visible_size_px=(160, 120), thermal_size_px=(80, 60))
    save_calibration(calibration, tmp_path / "c.json")
    report = import_files([folder], tmp_path / "s", calibration=tmp_path / "c.json")
    assert Session.open(tmp_path / "s").read_summary("shot-00001").calibration == calibration
    assert names(report.failed) == ["c"]
    assert "100x80" in report.failed[0].error


def test_two_files_given_as_a_pair_need_not_be_named_alike(tmp_path):
    files = save(tmp_path / "DSC_81.jpg", photo()), save(tmp_path / "0004.jpg", flir_bytes())
    assert import_files(files, tmp_path / "s").imported[0].files == files


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["in/visible"], 1, "No two files make a pair"),
        (["plain.jpg"], 1, "no radiometric data"),
        (["in", "absent"], 1, "does not exist"),
        (["empty"], 1, "no image files"),
        (["in", "--palette", "irn"], 2, "unknown palette"),
    ],
)
def test_nothing_to_import_leaves_no_session(cli, folder, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(folder.parent)
    save(folder.parent / "plain.jpg", photo())
    (folder.parent / "empty").mkdir()
    outcome = cli("import", *arguments, "--into", "s")
    assert outcome.status == status
    assert cause in outcome.stderr
    assert not (folder.parent / "s").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_another_encoding_or_with_control_codes_stays_text(cli, tmp_path):
    save(tmp_path / "in" / "caf\udce9\x1b[2J.jpg", FLIR)
    as_text = cli("import", tmp_path / "in", "--into", tmp_path / "s")
    assert "imported shot-00001  caf??[2J" in as_text.stdout
    as_json = cli("import", tmp_path / "in", "--into", tmp_path / "s", "--json")
    assert len(json.loads(as_json.stdout)["already_present"]) == 1


def test_memory_does_not_grow_with_the_number_of_pairs(tmp_path):
    def peak_bytes(count):
        for number in range(count):
            add_pair(tmp_path / f"in{count}", number, size=(400, 300))
        tracemalloc.start()
        assert (
            len(import_files([tmp_path / f"in{count}"], tmp_path / f"s{count}").imported) == count
        )
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    few = peak_bytes(2)
    assert peak_bytes(12) < few + 400 * 300 * 3


def test_two_flir_files_of_one_shot_are_one_shot(tmp_path):
    files = [save(tmp_path / "in" / f"wall_{band}.jpg", FLIR) for band in ("visible", "thermal")]
    (shot,) = import_files(str(tmp_path / "in"), tmp_path / "s").imported
    assert (shot.name, list(shot.files)) == ("wall", files)
    assert Session.open(tmp_path / "s").read_summary(shot.shot_id).calibration.origin == "estimate"


def test_a_list_overrules_the_names_and_a_missing_file_costs_only_its_line(cli, folder, tmp_path):
    text = b"name,thermal,visible\nx,thermal/b.png,visible/a.png\ny,thermal/z.png,visible/b.png"
    beside, elsewhere = save(folder / "pairs.csv", text), save(tmp_path / "pairs.csv", text)
    for name, arguments in (("s", ["--pairs", beside]), ("t", [folder, "--pairs", elsewhere])):
        outcome = cli("import", *arguments, "--into", tmp_path / name)
        assert (outcome.status, "z.png does not exist" in outcome.stderr) == (1, True)
        shot = Session.open(tmp_path / name).read_shot("shot-00001")
        np.testing.assert_array_equal(shot.visible[0].pixels_dn, photo(seed=0))
        np.testing.assert_array_equal(shot.thermal.pixels_dn, counts(seed=1))
        assert shot.source_name == "x"


def test_decompose_takes_the_same_list(cli, tmp_path):
    visible, thermal = write_pair(tmp_path / "in")
    visible.rename(visible.with_name("IMG_12.png"))
    thermal.rename(thermal.with_name("0007.png"))
    pairs = save(tmp_path / "pairs.csv", b"IMG_12.png,0007.png")
    options = ("--pairs", pairs, "--out", tmp_path / "out", "--method", "retinex", "--workers", 1)
    assert cli("decompose", tmp_path / "in", *options).status == 0
    record = json.loads((tmp_path / "out" / "IMG_12" / "result.json").read_text())
    assert record["reading"]["thermal"]["file"] == "0007.png"
