"""A batch's time and memory, by the number of shots and of workers, with `direct`.

    python -m benchmarks.batch [--shots 600] [--width 320] [--folder DIR]

The shots and results take about 4 MB each at the default width, and are removed again.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.batch import decompose_session
from heatlight.workflows.decomposing.options import DecomposeOptions

SCENES = 6


@dataclass
class Run:
    whole_s: float
    shot_s: float  # once the workers are running
    memory_mib: list[float]  # of this process and the workers, after each shot


def make_session(path, shots, count):
    with SessionWriter(path) as writer:
        for index in range(count):
            writer.save(shots[index % len(shots)])
    return path


def run(session, workers):
    times_s, memory_mib, this = [], [], psutil.Process()

    def sample(stage, done, total):
        if done > len(times_s):
            times_s.append(time.perf_counter())
            memory_mib.append(sum(p.memory_info().rss for p in (this, *this.children())) / 2**20)

    start_s = time.perf_counter()
    report = decompose_session(session, DecomposeOptions(method="direct"), sample, workers=workers)
    whole_s = time.perf_counter() - start_s
    if report.failed:
        raise SystemExit(f"Shots failed: {report.failed}")
    shutil.rmtree(report.results)
    shot_s = (times_s[-1] - times_s[workers - 1]) / (len(times_s) - workers)
    print(f"{len(times_s)} shots, {workers} at once: {whole_s:.1f} s, {shot_s:.3f} s a shot")
    return Run(whole_s, shot_s, memory_mib)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=600, help="40 or more")
    parser.add_argument("--width", type=int, default=320, help="of the visible image")
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    width, count = arguments.width, arguments.shots
    settings = SimSettings(
        visible_size_px=(width, width * 3 // 4), thermal_size_px=(width // 2, width * 2 // 5)
    )
    shots = [render_scene(seed, settings).shot for seed in range(SCENES)]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        tenth = run(make_session(Path(folder, "tenth"), shots, count // 10), workers=2)
        session = make_session(Path(folder, "all"), shots, count)
        two, one = run(session, workers=2), run(session, workers=1)
    part = count // 10
    early, late = (statistics.median(two.memory_mib[at : at + part]) for at in (part, count - part))
    print(f"Memory, last tenth over second tenth: {late / early:.2f} ({late:.0f} MiB)")
    print(
        f"Time, {count} shots over {part}: {two.whole_s / tenth.whole_s:.1f} "
        f"({10 * two.shot_s / tenth.shot_s:.1f} without start-up)"
    )
    print(f"Speed, two workers over one: {one.whole_s / two.whole_s:.2f}")


if __name__ == "__main__":
    main()
