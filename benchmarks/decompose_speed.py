"""The methods' speed and memory, side by side.

`ddip` is timed as a whole command. `ddip-paper` is timed over a few steps and scaled to 4,000.

usage: python -m benchmarks.decompose_speed [OTHER_SRC]    also time another release, by turns
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil

from heatlight.capture.sim.rendering import render_scene
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.table import PaperSettings
from heatlight.imaging.writing import write_png
from heatlight.model.pair import AlignedPair

PAPER_STEPS = 25
PAIR_PX, PREVIEW_PX = (625, 475), [(320, 240), (640, 512)]
LARGE_PX = [(2000, 1500), (4000, 3000)]


def at_size(pair: AlignedPair, size_px: tuple[int, int]) -> AlignedPair:
    visible, thermal = (cv2.resize(image, size_px) for image in (pair.visible, pair.thermal))
    return AlignedPair(visible=visible, thermal=thermal)


def whole_command(
    pair: AlignedPair, size_px: tuple[int, int], source: str = ""
) -> tuple[float, float]:
    """Seconds, and the peak resident GiB."""
    with tempfile.TemporaryDirectory() as name:
        visible, thermal, out = (Path(name) / part for part in ("v.png", "t.png", "out"))
        photograph = at_size(pair, size_px).visible
        write_png(visible, (photograph / photograph.max() * 60000).astype(np.uint16))
        write_png(
            thermal,
            at_size(pair, PAIR_PX if size_px == PAIR_PX else (640, 480)).thermal.astype(np.uint16),
        )
        command = [sys.executable, "-m", "heatlight", "decompose", visible, thermal, "--out", out]
        start_s, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(
            [*command, "--device", "cpu"],
            env=os.environ | ({"PYTHONPATH": source} if source else {}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"heatlight decompose failed at {size_px}")
        return time.perf_counter() - start_s, peak_bytes / 2**30


def paper_step_s(pair: AlignedPair) -> float:
    times_s = []
    decompose_pair(
        pair,
        method="ddip-paper",
        device="cpu",
        settings=PaperSettings(steps=PAPER_STEPS),
        progress=lambda *_: times_s.append(time.perf_counter()),
    )
    return float(np.median(np.diff(times_s)))


def previews_a_second(pair: AlignedPair) -> float:
    decompose_pair(pair, method="direct")  # loads the network
    start_s = time.perf_counter()
    for _ in range(20):
        decompose_pair(pair, method="direct")
    return 20 / (time.perf_counter() - start_s)


def main() -> None:
    pair = render_scene(100).pair
    for size_px in PREVIEW_PX:
        print(f"direct at {size_px}: {previews_a_second(at_size(pair, size_px)):.1f} a second")
    ddip_s, ddip_gib = sorted(whole_command(pair, PAIR_PX) for _ in range(3))[1]
    for source in sys.argv[1:]:
        turns = [[whole_command(pair, PAIR_PX, x)[0] for x in ("", source)] for _ in range(5)]
        ours_s, theirs_s = np.median(turns, axis=0)
        print(f"{ours_s:.2f} s is {ours_s / theirs_s:.2f} times the {theirs_s:.2f} s of {source}")
    paper_s = paper_step_s(at_size(pair, PAIR_PX)) * PaperSettings().steps
    print(f"ddip at {PAIR_PX}: {ddip_s:.1f} s, {ddip_gib:.2f} GiB (the median of 3)")
    print(f"ddip-paper: {paper_s:.0f} s, which is {paper_s / ddip_s:.0f} times as long", flush=True)
    for size_px in LARGE_PX:
        seconds, gib = whole_command(pair, size_px)
        print(
            f"ddip at {size_px}: {seconds:.1f} s, {gib:.2f} GiB; "
            f"{np.prod(size_px) / np.prod(PAIR_PX):.0f} times the pixels, "
            f"{seconds / ddip_s:.1f} times the time, {gib / ddip_gib:.1f} times the memory"
        )


if __name__ == "__main__":
    main()
