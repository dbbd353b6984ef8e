"""Real files from several makers. The expected values follow other programs' decoders."""

import numpy as np
import pytest

from heatlight.errors import InputError
from heatlight.imaging.pairing.shot_files import find_shot_files
from heatlight.imaging.radiometry import to_celsius
from heatlight.imaging.reading import read_pair, read_thermal
from tests.imaging.files.samples import photo, save


@pytest.fixture
def devices(reference_data):
    return reference_data / "devices"


@pytest.mark.parametrize(
    ("name", "first_frame_bytes", "shape", "expected"),
    [
        ("duo_pro_r.fff", None, (512, 640), (2623, 2739, 2710)),
        ("two_frames.seq", 617180, (480, 640), (17220, 20817, 17853)),
        ("video.csq", 213196, (768, 1024), (13721, 16295, 15697)),
    ],
)
def test_flir_frames(devices, tmp_path, name, first_frame_bytes, shape, expected):
    # A recording that was cut off within its second frame still gives its first.
    end = first_frame_bytes and first_frame_bytes + 5000
    take, camera = read_thermal(save(tmp_path / name, (devices / name).read_bytes()[:end]))
    counts = take.pixels_dn
    assert counts.shape == shape
    assert (counts.min(), counts.max(), counts[shape[0] // 2, shape[1] // 2]) == expected
    assert camera.radiometry


@pytest.mark.parametrize(("name", "frames"), [("two_frames.seq", 2), ("video.csq", 7)])
def test_a_flir_recording_is_averaged_like_any_other(devices, tmp_path, name, frames):
    shot = read_pair(save(tmp_path / "a.png", photo()), devices / name)
    assert f"holds {frames} frames" in shot.concerns[0].message
    with pytest.raises(InputError, match="FLIR SEQ file, which has no embedded photograph"):
        read_pair(devices / name)


def test_a_p2_pro_gives_its_temperatures_turned_like_its_picture(devices):
    take, camera = read_thermal(devices / "p2pro.jpg")
    celsius = to_celsius(take.pixels_dn, camera.radiometry)
    assert (celsius.min(), celsius.max()) == pytest.approx((24.16, 27.73), abs=0.01)
    data = (devices / "p2pro.jpg").read_bytes()
    as_sensed = np.rot90(take.pixels_dn)
    assert as_sensed.shape == (192, 256)
    assert as_sensed[0].astype("<u2").tobytes() in data
    assert data.index(as_sensed[0].tobytes()) < data.index(as_sensed[1].tobytes())


def test_a_lone_thermal_jpeg_is_told_what_it_lacks(devices, tmp_path):
    lone = save(tmp_path / "a.jpg", (devices / "p2pro.jpg").read_bytes())
    assert "thermal data, but no photograph" in find_shot_files([tmp_path])[1][0].reason
    with pytest.raises(InputError, match="is an InfiRay JPEG file"):
        read_pair(lone)


def test_an_irg_file_is_a_shot(devices):
    shot = read_pair(devices / "infiray.irg")
    celsius = to_celsius(shot.thermal.pixels_dn, shot.thermal_camera.radiometry)
    assert celsius.shape == (256, 192)
    assert (celsius.min(), celsius.max()) == pytest.approx((26.0, 49.375), abs=0.01)


def test_a_uni_t_bitmap_gives_the_picture_behind_its_overlays(devices):
    levels = read_thermal(devices / "uni_t.bmp", black_hot=True)[0].pixels_dn
    assert levels.shape == (320, 240)
    assert levels[100:160, 100:160].mean() > 150  # the hot hub
    assert levels[:30, 180:].max() < 40  # the date and the battery are drawn here


def test_kelvin_typed_for_celsius_gives_a_warning_and_no_temperatures(devices):
    shot = read_pair(devices / "c2_impossible_settings.jpg")
    assert shot.thermal_camera.radiometry is None
    assert "surroundings at 298 °C" in shot.concerns[0].message


@pytest.mark.parametrize("name", ["duo_pro_r.fff", "infiray.irg", "p2pro.jpg"])
def test_a_truncated_file_says_so(devices, tmp_path, name):
    with pytest.raises(InputError, match="truncated"):
        read_thermal(save(tmp_path / name, (devices / name).read_bytes()[:100_000]))
