"""`heatlight decompose` on videos, numbered frames and bursts."""

import json
import shutil

import cv2
import numpy as np
import pytest
import tifffile

from heatlight import VideoOptions, decompose_video
from heatlight.decompose.inputs import linear_levels
from heatlight.decompose.metrics import si_mse
from heatlight.errors import InputError
from heatlight.imaging.writing import write_png
from heatlight.model.decomposition import Verdict
from heatlight.storage.video_result import VIDEOS, latest_video, read_video_record
from heatlight.workflows.video import watching, writing
from tests.storage.shots import SMALL_RIG
from tests.video.clips import Clip, courtyard, read_video, stretched, write_video

TIMES_S = [round(n / 30, 3) for n in range(42) if n not in (5, 20, 21)]


def clip(seed=1):
    return Clip(courtyard(seed, 260))


def short_videos(folder, count, thermal_seed=lambda number: 1):
    folder.mkdir(exist_ok=True)
    visible = write_video(folder / "v.mp4", (clip().visible(n / 30) for n in range(count)))
    thermal = (clip(thermal_seed(n)).thermal(n / 30) for n in range(count))
    return visible, write_video(folder / "t.mkv", thermal)


def test_a_turned_video_with_dropped_frames_and_a_late_9_hz_one_in_false_colour(cli, tmp_path):
    visible = write_video(tmp_path / "v.mp4", map(clip().visible, TIMES_S), TIMES_S, rotation=90)
    levels = (stretched(cv2.pyrUp(clip().thermal(n / 9 - 0.2))) for n in range(16))
    colours = (cv2.applyColorMap(each, cv2.COLORMAP_INFERNO)[..., ::-1] for each in levels)
    thermal = write_video(tmp_path / "t.mp4", colours, fps=9)
    done = cli("decompose", visible, thermal, "--out", out := tmp_path / "out", "--json")
    record = json.loads(done.stdout)
    assert (done.status, record["frames"], record["offset_from"]) == (0, 39, "motion")
    assert record["offset_s"] == pytest.approx(-0.2, abs=0.02)
    assert "unusable" not in {x["level"] for x in record["stretches"]}, done.stderr
    assert record == json.loads((out / "result.json").read_text()) | {"out": str(out)}
    assert record["reading"]["thermal"]["basis"] == "assumed"
    assert "Decomposing: 39/39" in done.stderr
    assert {path.stem for path in out.iterdir()} == {*VIDEOS, "result"}
    for name in VIDEOS:
        assert read_video(out / f"{name}.mp4")[0] == pytest.approx(TIMES_S, abs=1e-4)
    for time_s, albedo in zip(*read_video(out / "albedo.mp4"), strict=True):
        truth, photograph = clip().truth(time_s).albedo, linear_levels(clip().visible(time_s))
        assert si_mse(linear_levels(albedo), truth) < 0.5 * si_mse(photograph, truth)


def test_a_container_s_own_late_start_is_no_offset(tmp_path):
    visible = write_video(tmp_path / "v.ts", (clip().visible(n / 30) for n in range(4)))
    assert read_video(visible)[0][0] > 0.03
    thermal = short_videos(tmp_path, 4)[1]
    assert decompose_video(visible, thermal, tmp_path, VideoOptions(refine=False)).offset_s == 0


def test_a_recording_that_shrinks_while_it_is_read_gives_no_result(tmp_path):
    visible, thermal = short_videos(tmp_path, 4)

    def shorten(stage, done, total):
        if stage == "Reading t.mkv" and not done:
            write_video(visible, (clip().visible(n / 30) for n in range(2)))

    with pytest.raises(InputError, match="changed while"):
        decompose_video(visible, thermal, tmp_path / "out", VideoOptions(refine=False), shorten)
    assert not list((tmp_path / "out").glob("[!.]*"))


def test_a_killed_run_resumes_to_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "PART_FRAMES", 6)
    videos, options, shown = short_videos(tmp_path, 19), VideoOptions(frames=True), []

    def watch(stage, done, total):
        shown.extend([done] if stage == "Decomposing" else [])
        if stage == "Decomposing" and len(shown) == 16:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        decompose_video(*videos, tmp_path / "resumed", options, watch)
    assert not list((tmp_path / "resumed").glob("[!.]*"))
    for _ in range(2):  # and a finished one is not made again
        decompose_video(*videos, tmp_path / "resumed", options, watch)
    assert shown[16:] == [*range(14, 20)]
    decompose_video(*videos, whole := tmp_path / "whole", options)
    files = [*whole.glob("*.mp4"), *whole.glob("frames/*")]
    assert len(files) == 3 + 3 * 19 + 1
    for file in files:
        assert file.read_bytes() == (tmp_path / "resumed" / file.relative_to(whole)).read_bytes()
    albedo, shading = (tifffile.imread(whole / f"frames/{x}-000009.tiff") for x in VIDEOS[:2])
    assert np.abs(albedo * shading - linear_levels(read_video(videos[0])[1][9])).max() < 1e-5


def test_a_refused_stretch_is_marked_and_damage_is_told(cli, tmp_path):
    visible, thermal = short_videos(tmp_path, 44, lambda number: 2 if 18 < number <= 30 else 1)
    thermal.write_bytes(thermal.read_bytes()[: thermal.stat().st_size * 7 // 8])
    done = cli("decompose", visible, thermal, "--out", tmp_path, "--offset", 0, "--no-refine")
    record = read_video_record(tmp_path)
    stretches = [(each.first_frame, each.level) for each in record.stretches]
    assert stretches[:3] == [(0, "good"), (13, "unusable"), (36, "good")]
    assert (done.status, record.frames, record.quality.level) == (1, 44, "weak")
    assert "From 0.43 to 1.20 s the pair is unusable" in done.stderr
    assert "after frame 38" in done.stderr
    corners = [frame[2, 2] for frame in read_video(tmp_path / "overview.mp4")[1]]
    is_red = np.abs(np.subtract(corners, (220, 0, 0))).max(axis=1) < 30
    # The later frames have lost their thermal ones, and may be refused too.
    assert np.flatnonzero(is_red[:37]).tolist() == [*range(13, 36)]


def test_a_gap_in_a_clip_that_is_weak_anyway_has_a_stretch_of_its_own(cli, tmp_path, monkeypatch):
    weak = Verdict(level="weak", reasons=("The thermal image is noisy.",))
    monkeypatch.setattr(watching, "judge_aligned", lambda *_: weak)
    pairs = list(Clip(courtyard(1, 260)).pairs(42))
    thermal = (0 * heat if 20 < n < 30 else heat for n, (_, heat) in enumerate(pairs))
    write_video(tmp_path / "v.mp4", (visible for visible, _ in pairs))
    write_video(tmp_path / "t.mkv", thermal)
    cli("decompose", tmp_path / "v.mp4", tmp_path / "t.mkv", "--out", tmp_path, "--no-refine")
    record = read_video_record(tmp_path)
    assert [each.reasons == weak.reasons for each in record.stretches] == [True, False, True]
    assert len(record.quality.reasons) == 2


def test_a_clip_that_is_all_refused_needs_force_and_no_result_is_lost(cli, tmp_path):
    options = ("--out", out := tmp_path / "out", "--no-refine", "--json")
    wrong = short_videos(tmp_path / "wrong", 3, lambda number: 2)
    assert json.loads(cli("decompose", *wrong, *options).stdout)["code"] == "unusable_pair"
    assert not list(out.glob("[!.]*"))
    assert json.loads(cli("decompose", *wrong, *options, "--force").stdout)["forced"]
    forced = (out / "albedo.mp4").read_bytes()
    right = short_videos(tmp_path / "right", 2)
    (out / "frames").mkdir()
    (out / "frames" / "mine.png").write_text("not a result")
    assert json.loads(cli("decompose", *right, *options).stdout)["earlier_kept_in"] == "earlier/1"
    assert (out / "earlier/1/albedo.mp4").read_bytes() == forced
    assert json.loads(cli("decompose", *right, *options, "--frames").stdout)["code"] == "in_the_way"
    assert (out / "frames" / "mine.png").exists()
    (out / "shading.mp4").write_bytes(b"")
    assert cli("decompose", *right, *options).status == 0
    assert len(read_video(out / "shading.mp4")[0]) == 2
    shutil.copy(right[0], mine := tmp_path / "albedo.mp4")
    for inputs, place in ((right, tmp_path), ((out / "albedo.mp4", right[1]), out)):
        done = cli("decompose", *inputs, "--out", place, "--json")
        assert json.loads(done.stdout)["code"] == "in_the_way"
    assert mine.read_bytes() == right[0].read_bytes()


@pytest.mark.parametrize("layout", ["one folder", "a folder and a stack"])
def test_numbered_frames_and_stacks_are_given_their_rates(cli, tmp_path, layout):
    (folder := tmp_path / "in").mkdir()
    inputs, is_mixed = [folder], layout == "one folder"
    for number in range(10):
        write_png(folder / f"{number + 1}_visible.png", clip().visible(number / 20))
        if is_mixed:
            write_png(folder / f"{number + 1}_thermal.png", clip().thermal(number / 20))
    if not is_mixed:
        inputs.append(tmp_path / "stack.tif")
        tifffile.imwrite(inputs[1], np.stack([clip().thermal(n / 10) for n in range(5)]))
    done = cli("decompose", *inputs, "--video", "--fps", 20, "--no-refine", "--out", tmp_path)
    record = read_video_record(tmp_path)
    assert (done.status, record.duration_s, record.offset_s) == (0, 0.5, 0)
    assert f"{20 if is_mixed else 10} frames a second were assumed" in done.stderr
    assert record.stretches[0].level == "good"


@pytest.mark.parametrize(
    "option",
    [
        ("--method", "retinex"),
        ("--mask", "m.png"),
        ("--fps", 25),
        ("--offset", "nan"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, tmp_path, option):
    done = cli("decompose", *short_videos(tmp_path, 2), "--out", tmp_path / "out", *option)
    assert done.status == 2
    assert not (tmp_path / "out").exists()


def test_a_missing_gpu_is_refused_before_anything_is_written(cli, tmp_path):
    pytest.importorskip("torch")
    options = "--out", tmp_path / "out", "--device", "cuda:99", "--json"
    done = cli("decompose", *short_videos(tmp_path, 2), *options)
    assert (done.status, json.loads(done.stdout)["code"]) == (2, "no_device")
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("stepped_clock")
def test_a_burst_is_kept_in_its_session_which_stays_whole(cli, tmp_path):
    (rig := tmp_path / "rig.toml").write_text(SMALL_RIG)
    day = tmp_path / "day"
    assert cli("capture", day, "--rig", rig, "--burst", 1.3).status == 0
    assert latest_video(day, "burst-00001") is None
    record = json.loads(cli("decompose", day, "--burst", "burst-00001", "--json").stdout)
    assert record["out"] == str(latest_video(day, "burst-00001"))
    assert (record["alignment"]["source"], record["quality"]["level"]) == ("exact", "good")
    assert len(read_video(f"{record['out']}/albedo.mp4")[0]) == record["frames"] > 5
    assert cli("verify", day).status == 0
    assert cli("decompose", day, "--burst", "burst-00002").status == 1
    max(day.glob("bursts/*/*.h5")).write_bytes(b"lost")
    done = cli("decompose", day, "--burst", "burst-00001", "--out", tmp_path / "out", "--json")
    assert done.status == 1
    assert 5 < json.loads(done.stdout)["frames"] < record["frames"]
