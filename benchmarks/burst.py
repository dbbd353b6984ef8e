"""Bursts: whether full-rate frames reach the disk, and how fast beside a plain file.

    python -m benchmarks.burst [--seconds 60] [--folder DIR]

It writes about 8 GB a minute to the disk that holds DIR, and removes it again.
"""

import argparse
import os
import statistics
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import psutil

from heatlight.capture.clock import Ticks, wait_for_frame
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Frame, host_now_ns
from heatlight.rigs.rig import Rig
from heatlight.rigs.rig_config import RigConfig
from heatlight.storage.burst_file import BurstSetup
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.burst import record_burst
from heatlight.workflows.capturing.reports import ShotPlan
from heatlight.workflows.verify import verify_session

RENDERED_FRAMES = 7
UNPACED_SECONDS_OF_FRAMES = 15
UNPACED_ROUNDS = 5


class RenderedCamera:
    """Serves copies of ready frames on time. As on a real link, a late reader loses some."""

    def __init__(self, band, size_px, rate_hz, bayer_pattern=None):
        self.info = CameraInfo(
            band=band,
            backend="sim",
            size_px=size_px,
            white_level_dn=65535.0,
            frame_rate_hz=rate_hz,
            bayer_pattern=bayer_pattern,
        )
        shape = (RENDERED_FRAMES, *size_px[::-1])
        self.pictures = np.random.default_rng(0).integers(20_000, 40_000, shape, dtype=np.uint16)
        self._ticks = Ticks.from_now(rate_hz)
        self._next_id = self._ticks.first_from(host_now_ns())

    def grab(self, *, timeout_s):
        frame_id = self._ticks.next_to_deliver(self._next_id)
        time_ns = self._ticks.start_ns(frame_id)
        wait_for_frame(self.info.band, time_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        return Frame(self.pictures[frame_id % RENDERED_FRAMES].copy(), time_ns, frame_id)

    def close(self):
        pass


def cameras():
    return (
        RenderedCamera("visible", (1440, 1080), 30.0, "RGGB"),
        RenderedCamera("thermal", (640, 512), 60.0),
    )


def paced(folder, seconds):
    process, memory_mib = psutil.Process(), []

    def sample_memory(*_):
        memory_mib.append(process.memory_info().rss / 2**20)

    by_band = {camera.info.band: camera for camera in cameras()}
    with SessionWriter(folder) as writer, Rig(RigConfig(sim={}), by_band.get) as rig:
        start_s = time.process_time()
        summary = record_burst(writer, rig, ShotPlan(burst_s=seconds), sample_memory)
        cores = (time.process_time() - start_s) / seconds
    burst = writer.session.read_burst(summary.burst_id)
    print(f"Paced, {seconds:g} s, using {cores:.2f} cores:")
    for band, camera in summary.setup.cameras.items():
        ids = [frame.frame_id for frame in burst.frames(band)]
        due, gaps = round(camera.frame_rate_hz * seconds), ids[-1] - ids[0] + 1 - len(ids)
        print(f"  {band}: {len(ids)} frames read back, {due} due, {gaps} dropped")
    quarters = ", ".join(f"{part.max():.0f}" for part in np.array_split(np.array(memory_mib), 4))
    print(f"  peak memory in each quarter: {quarters} MiB")
    print(f"  damaged: {verify_session(folder).damaged or 'none'}")


def ready_frames(visible, thermal, seconds):
    for tick in range(round(60 * seconds)):
        for camera in (thermal, visible) if tick % 2 == 0 else (thermal,):
            pixels = camera.pictures[tick % RENDERED_FRAMES]
            yield camera.info.band, Frame(pixels, tick * 10**9 // 60, tick)


def write_plain(folder, frames, setup):
    with (folder / "plain.raw").open("wb") as file:
        for _, frame in frames:
            file.write(frame.pixels_dn)
        file.flush()
        os.fsync(file.fileno())


def write_burst(folder, frames, setup):
    with SessionWriter(folder) as writer, writer.start_burst(setup, {}) as burst:
        for band, frame in frames:
            burst.add(band, frame)


def unpaced(parent, seconds):
    pair = cameras()
    frames = list(ready_frames(*pair, seconds))
    setup = BurstSetup(
        cameras={camera.info.band: camera.info for camera in pair},
        taken_at=datetime.now(timezone.utc),
    )
    megabytes = sum(frame.pixels_dn.nbytes for _, frame in frames) / 1e6
    rates = {write_plain: [], write_burst: []}
    for round_number in range(UNPACED_ROUNDS):
        for write in list(rates)[:: -1 if round_number % 2 else 1]:  # neither always goes first
            with tempfile.TemporaryDirectory(dir=parent) as folder:
                start_s = time.perf_counter()
                write(Path(folder), frames, setup)
                rates[write].append(megabytes / (time.perf_counter() - start_s))
    ratios = np.divide(rates[write_burst], rates[write_plain])
    plain, burst = map(statistics.median, rates.values())
    print(f"Unpaced, {megabytes:.0f} MB, both synced, median of {UNPACED_ROUNDS} rounds:")
    print(f"  burst {burst:.0f} MB/s, plain file {plain:.0f} MB/s")
    print(f"  ratio {np.median(ratios):.2f} (from {ratios.min():.2f} to {ratios.max():.2f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--folder", type=Path, default=Path())
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        paced(Path(scratch), arguments.seconds)
    unpaced(arguments.folder, min(arguments.seconds, UNPACED_SECONDS_OF_FRAMES))
