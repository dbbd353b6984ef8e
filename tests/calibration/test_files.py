import json
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heatlight.calibration import files
from heatlight.calibration.files import load_calibration, replace_calibration, save_calibration
from heatlight.calibration.fit.solve import solve
from heatlight.calibration.upsample import resample_thermal
from heatlight.errors import CalibrationError
from tests.calibration.boards import optics_of, true_views
from tests.refusals import refused


@pytest.fixture(scope="module")
def calibration():
    return solve(true_views(optics_of(), 5), distance_m=np.inf)[0]


@pytest.fixture
def path(tmp_path, calibration):
    save_calibration(calibration, tmp_path / "rig.json")
    return tmp_path / "rig.json"


def graded(calibration, verdict):
    quality = calibration.quality.model_copy(update={"verdict": verdict})
    return calibration.model_copy(update={"quality": quality})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_comes_back_whole_however_an_editor_saved_it(path, calibration, encoding):
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_calibration(path) == calibration


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade heatlight"),
        ('"format_version": 1,', "", "not a heatlight calibration"),
        ('"origin": "boards"', '"origin": "boards", "origin": "exact"', "given twice"),
        ('"origin": "boards",', '"origin": "boards"', "not valid JSON.*line 4"),
        ('"thermal_lens"', '"thermal_lense"', "thermal_lense"),
        ('"k1"', '"k_1"', "k_1"),
        ("[320, 256]", "[320, 0]", "thermal_size_px"),
        ('"working_distance": "infinity"', '"working_distance": 2', "--from FILE --distance"),
        ('"columns": 6', '"columns": 7', "do not match the board"),
        ('"columns": 6', '"columns": 1', "impossible board"),
    ],
)
def test_a_bad_edit_is_named(path, old, new, cause):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(CalibrationError, match=cause):
        load_calibration(path)


def test_a_missing_or_huge_file_is_named(path, monkeypatch):
    with refused(CalibrationError, "unreadable"):
        load_calibration(path.with_name("other.json"))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    with refused(CalibrationError, "too_large"):
        load_calibration(path)


@settings(max_examples=150)
@given(data=st.data())
def test_any_edit_gives_our_error_or_a_calibration_that_works(tmp_path_factory, calibration, data):
    fields, keys = json.loads(calibration.model_dump_json()), []
    if data.draw(st.booleans()):
        fields["stereo"] = None
    node = fields
    while isinstance(node, dict | list) and node and (not keys or data.draw(st.integers(0, 4))):
        keys.append(
            data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        )
        node = node[keys[-1]]
    values = st.none() | st.integers() | st.floats() | st.text(max_size=3) | st.just([])
    reduce(lambda part, key: part[key], keys[:-1], fields)[keys[-1]] = data.draw(values)
    path = tmp_path_factory.getbasetemp() / "edited.json"
    path.write_text(json.dumps(fields))
    with suppress(CalibrationError):
        image, _ = resample_thermal(np.ones((256, 320)), load_calibration(path), size_px=(16, 12))
        assert np.isfinite(image).all()


@given(st.binary(max_size=40))
def test_any_bytes_give_our_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "bytes.json"
    path.write_bytes(content)
    with pytest.raises(CalibrationError):
        load_calibration(path)


def test_a_poor_calibration_does_not_displace_a_better_one(path, calibration):
    written, earlier = replace_calibration(graded(calibration, "poor"), path)
    assert (written.name, earlier) == ("rig.poor-1.json", path)
    assert load_calibration(path) == calibration
    assert load_calibration(written).quality.verdict == "poor"


def test_a_calibration_for_other_frames_is_not_a_better_one(path, calibration):
    resized = graded(calibration, "poor").model_copy(update={"visible_size_px": (800, 600)})
    assert replace_calibration(resized, path) == (path, path.with_name("rig.earlier-1.json"))


def test_every_replaced_file_is_kept(path, calibration):
    first = path.read_bytes()
    replace_calibration(graded(calibration, "good"), path)
    path.write_text("notes")
    replace_calibration(graded(calibration, "poor"), path)
    assert path.with_name("rig.earlier-1.json").read_bytes() == first
    assert path.with_name("rig.earlier-2.json").read_text() == "notes"
    assert load_calibration(path).quality.verdict == "poor"
