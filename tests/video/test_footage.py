"""Reading recordings, pairing their frames in time, and writing mp4."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from heatlight.calibration.tracking import CameraPath, find_offset_s, thumbnail
from heatlight.errors import InputError
from heatlight.imaging.footage import TimedImage, numbered_footage, open_footage
from heatlight.imaging.mp4 import join_parts, part_writer
from heatlight.imaging.writing import write_png
from heatlight.model.shot import Take
from heatlight.workflows.video.watching import paired
from tests.video.clips import Clip, courtyard, read_video, write_video

PICTURE = np.kron(
    [[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (128,) * 3]], np.ones((16, 24, 1))
)
PICTURE = PICTURE.astype(np.uint8)
COUNTS = np.random.default_rng(0).integers(20_000, 20_050, (40, 32, 48), np.uint16)


def read(footage):
    frames = list(footage)
    return [frame.time_s for frame in frames], [frame.stored.pixels_dn for frame in frames]


@pytest.mark.parametrize(
    ("name", "rotation"),
    [("a.mp4", 0), ("a.mov", 90), ("a.mp4", 180), ("a.mp4", 270), ("a.mkv", 0), ("a.ts", 0)],
)
def test_a_video_is_read_upright_with_its_own_uneven_times(tmp_path, name, rotation):
    times_s = [0, 0.03, 0.07, 0.2, 0.23, 0.5]
    path = write_video(tmp_path / name, [PICTURE] * 6, times_s, rotation=rotation)
    footage = open_footage(path, {})
    found_s, frames = read(footage)
    assert np.subtract(found_s, found_s[0]) == pytest.approx(times_s, abs=1e-3)
    assert np.abs(frames[3][8::16, 12::24] - PICTURE[8::16, 12::24].astype(int)).max() <= 4
    assert footage.damage == []


def test_pixels_that_are_not_square_are_read_as_a_player_shows_them(tmp_path):
    path = write_video(tmp_path / "a.mp4", [PICTURE[:, ::2]] * 2, pixel_aspect=2)
    frame = read(open_footage(path, {}))[1][0]
    assert frame.shape == PICTURE.shape
    assert np.abs(frame[8::16, 12::24] - PICTURE[8::16, 12::24].astype(int)).max() <= 6


@pytest.mark.parametrize("name", ["a.mkv", "a.avi"])
def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path, name):
    path = write_video(tmp_path / name, COUNTS)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    np.testing.assert_array_equal(read(open_footage(path, {}))[1], COUNTS)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.tiff"])
def test_16_bits_are_read_exactly(tmp_path, name):
    if name == "a.tiff":
        tifffile.imwrite(tmp_path / name, COUNTS)
    else:
        write_video(tmp_path / name, COUNTS, fps=9)
    footage = open_footage(tmp_path / name, {})
    times_s, frames = read(footage)
    np.testing.assert_array_equal(frames, COUNTS)
    assert np.diff(times_s) == pytest.approx(1 / 9 if footage.is_timed else 1, abs=1e-3)
    assert (footage.expected, footage.damage) == (40, [])


def test_flirs_recordings_have_their_own_times(reference_data):
    footage = open_footage(reference_data / "devices" / "two_frames.seq", {})
    times_s, frames = read(footage)
    assert (footage.is_timed, len(frames), frames[0][240, 320]) == (True, 2, 17853)
    assert 0 == times_s[0] < times_s[1]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_file_cut_short_gives_its_first_frames_and_says_where_it_stopped(tmp_path, name):
    frames = (COUNTS * 5).astype(np.uint8) if name == "a.mp4" else COUNTS
    index_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, frames, **index_first)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    footage = open_footage(path, {})
    count = len(list(footage))
    assert 15 < count < 35
    assert f"after frame {count}" in footage.damage[-1]


def test_numbered_files_keep_the_places_of_missing_and_damaged_ones(tmp_path):
    for number in (8, 9, 10, 11, 13, 14):
        write_png(tmp_path / f"cam2_{number}.png", COUNTS[number])
    (tmp_path / "cam2_10.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    footage = numbered_footage(tmp_path, list(tmp_path.iterdir()), {})
    numbers, frames = read(footage)
    assert numbers == [8, 9, 11, 13, 14]
    np.testing.assert_array_equal(frames, COUNTS[[8, 9, 11, 13, 14]])
    assert "cam2_10.png" in footage.damage[0]


def test_what_is_no_video_is_refused_and_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("real.mp4", [PICTURE] * 3)
    write_video("one.mp4", [PICTURE])
    Path("list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    Path("cut.mp4").write_bytes(Path("real.mp4").read_bytes()[:500])
    for name, code in {
        "list.mp4": "damaged",
        "cut.mp4": "damaged",
        "one.mp4": "not_a_video",
    }.items():
        with pytest.raises(InputError) as caught:
            list(open_footage(Path(name), {}))
        assert caught.value.code == code


def test_each_frame_gets_the_nearest_partner_and_the_age_of_its_picture():
    def frames(times_s, pictures):
        return (
            TimedImage(s, Take(COUNTS[n]), None) for s, n in zip(times_s, pictures, strict=True)
        )

    thermal = frames([0.02, 0.13, 0.24, 0.35, 1.5], [0, 1, 1, 1, 2])
    moments = list(paired(frames([0, 0.07, 0.08, 0.33, 0.9, 1.5, 2], [0] * 7), thermal, 0.1))
    partners = [moment.thermal and moment.thermal.time_s for moment in moments]
    assert partners == [0.02, 0.02, 0.13, 0.35, None, 1.5, None]
    assert [moment.age_s for moment in moments[:4]] == pytest.approx([0.02, 0.05, 0.05, 0.2])
    time_lapse = paired(frames([0, 10, 20], [0] * 3), frames([2, 12], [0, 1]), 10)
    assert [moment.thermal and moment.thermal.time_s for moment in time_lapse] == [2, 12, None]


@pytest.mark.parametrize(("pan", "offset_s"), [(0.12, 0.37), (0.12, -0.6), (0.12, 0), (0, 0.4)])
def test_the_offset_is_found_from_the_motion_if_there_is_any(pan, offset_s):
    clip, paths = Clip(courtyard(1, 260), pan=pan), (CameraPath(), CameraPath())
    for time_s in np.arange(0, 2.5, 1 / 20):
        paths[0].add(time_s, thumbnail(clip.visible(time_s)))
    for time_s in np.arange(0, 2.5, 1 / 9):
        paths[1].add(time_s, thumbnail(clip.thermal(time_s + offset_s)[6:-6, 8:-8]))
    found_s = find_offset_s(*paths, 0.0)
    assert found_s == (pytest.approx(offset_s, abs=0.02) if pan else None)


def test_the_offset_of_a_year_s_time_lapse_is_sought_only_at_its_start():
    path = CameraPath()
    for day, pixels in enumerate(COUNTS[:3]):
        path.add(day * 180 * 86_400.0, thumbnail(pixels))
    assert find_offset_s(path, path, 0.0) is None


def test_joined_parts_have_the_given_times_and_colours_even_at_an_odd_size(tmp_path):
    parts, times_s = [tmp_path / "0.mp4", tmp_path / "1.mp4"], [0, 0.1, 0.15, 0.4, 0.41, 0.9, 1]
    for part in parts:
        with part_writer(part) as write:
            for _ in range(3):
                write(PICTURE[:29, :47])
    join_parts(parts, tmp_path / "whole.mp4", times_s)
    found_s, frames = read_video(tmp_path / "whole.mp4")
    assert found_s == pytest.approx(times_s[:-1])
    assert np.abs(frames[4][8::16, 12::24] - PICTURE[8::16, 12::24].astype(int)).max() <= 4
