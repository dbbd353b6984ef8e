"""The table of docs/video.md: `python -m benchmarks.video MEASURE [REFERENCE_DATA] [--every N]`.

MEASURE is flicker or error, which need the reference data and take every Nth scene, or speed or
memory, which run the command itself.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from heatlight import decompose_frames, si_mse, split
from heatlight.decompose.inputs import linear_levels
from heatlight.decompose.metrics import point_measures
from heatlight.imaging.reading import read_pixels
from heatlight.model.hints import read_hints
from tests.video.clips import Clip, World, courtyard, stretched, write_video

FRAMES, SCORED = 61, (18, 48)  # midway between key frames, first 12 apart and then 24
MARGIN_PX = 24


def pan_over(folder):
    """A pair as a flat world with mirrored margins. A real photograph stands for its albedo."""
    visible, thermal = (read_pixels(folder / f"{name}.png") for name in ("visible", "thermal"))
    albedo = photograph = linear_levels(visible) / (65535 if visible.dtype == np.uint16 else 1)
    if (folder / "albedo.png").exists():
        albedo = read_pixels(folder / "albedo.png") / np.float32(65535)
    kelvin = cv2.normalize(thermal, None, 290, 320, cv2.NORM_MINMAX, cv2.CV_32F)
    size_px = photograph.shape[1::-1]
    layers = albedo, photograph / np.maximum(albedo, 1e-4), cv2.resize(kelvin, size_px)
    padded = (cv2.copyMakeBorder(x, *[MARGIN_PX] * 4, cv2.BORDER_REFLECT) for x in layers)
    return Clip(World(*padded), size_px, thermal_step=1)


def scenes(data, names, every):
    return [x.parent for name in names for x in sorted((data / name).glob("*/visible.png"))][
        ::every
    ]


def flicker(data, every):
    ratios = []
    for folder in scenes(data, ("vt-intrinsic", "wild"), every):
        clip = pan_over(folder)
        pairs = list(clip.pairs(25))
        own = clip.flicker([linear_levels(visible) for visible, _ in pairs]).mean()
        steady = clip.flicker([frame.albedo for frame in decompose_frames(pairs)])
        alone = [split(*x, method="direct", refine=False, force=True).albedo for x in pairs[:3]]
        ratios.append(np.array([steady.mean(), steady.max(), clip.flicker(alone).mean()]) / own)
        print(f"{folder.name}: the photograph {own:.2%}, and over that", ratios[-1].round(2))
    print("Video, its worst frame, and `direct` frame by frame:", np.mean(ratios, axis=0).round(2))


def error(data, every):
    def against_truth(clip, time_s, albedo):
        return si_mse(albedo, clip.truth(time_s).albedo)

    def at_points(folder):
        def mixup(clip, time_s, albedo):
            move = np.c_[np.eye(2), clip.corner_px(time_s) - MARGIN_PX]
            layers = (linear_levels(clip.visible(time_s)), albedo)
            placed = (cv2.warpAffine(x, move, clip.size_px, borderMode=1) for x in layers)
            return point_measures(*placed, read_hints(folder / "points.json"))["mixup"]

        return mixup

    moving = {"walker": (0.4, 0.2, 0.1), "shadow": True}
    sets = {
        "wild, mixup": ((pan_over(x), at_points(x)) for x in scenes(data, ["wild"], every)),
        "rendered, si-MSE": (
            (pan_over(x), against_truth) for x in scenes(data, ["rendered"], every)
        ),
        "courtyard, si-MSE": (
            (Clip(courtyard(seed, 800), (640, 512), **moving), against_truth)
            for seed in range(100, 104, every)
        ),
    }
    for name, clips in sets.items():
        errors = []
        for clip, measure in clips:
            for number, frame in enumerate(decompose_frames(clip.pairs(FRAMES))):
                if number in SCORED:
                    still = split(
                        clip.visible(frame.time_s), clip.thermal(frame.time_s), force=True
                    )
                    errors.append([measure(clip, frame.time_s, x.albedo) for x in (frame, still)])
                    print(f"  {errors[-1][0]:.3f} {errors[-1][1]:.3f}", end="", flush=True)
        video, stills = np.nanmean(errors, axis=0)  # a scene may lack one kind of pair
        print(f"\n{name}: video {video:.3f}, stills {stills:.3f}, ratio {video / stills:.2f}")


def run_command(count, there, thermal_name):
    """Print the frames a second, from the command's start to its end. Return its peak memory."""
    order = np.resize([*range(len(there)), *range(len(there) - 2, 0, -1)], count)
    if thermal_name.endswith(".mp4"):
        there = [(visible, stretched(thermal)) for visible, thermal in there]
    with tempfile.TemporaryDirectory() as scratch:
        names = [Path(scratch, name) for name in ("visible.mp4", thermal_name, "out")]
        for band in (0, 1):
            write_video(names[band], (there[index][band] for index in order))
        command = [sys.executable, "-m", "heatlight", "decompose", *names[:2], "--out", names[2]]
        start_s, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.returncode == 0
        rate = count / (time.perf_counter() - start_s)
    height, width = there[0][1].shape
    print(f"{count} of {width}x{height}, {thermal_name}: {rate:.1f} a second, {peak >> 20} MiB")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["flicker", "error", "speed", "memory"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--every", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.measure in ("flicker", "error"):
        globals()[arguments.measure](arguments.data, arguments.every)
        return
    width = 640 if arguments.measure == "speed" else 320
    moving = {"walker": (0.4, 0.2, 0.1), "shadow": True, "thermal_step": 1}
    there = list(Clip(courtyard(1, width * 5 // 4), (width, width * 4 // 5), **moving).pairs(75))
    short = run_command(300, there, "thermal.mp4")
    if arguments.measure == "speed":
        run_command(300, there, "thermal.mkv")  # 16-bit FFV1, which is slow to decode
    else:
        print(f"3,000 frames over 300: {run_command(3000, there, 'thermal.mp4') / short:.2f}")


if __name__ == "__main__":
    main()
