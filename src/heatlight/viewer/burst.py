"""One stored burst, for a close look: its facts, its first photograph, and its decomposed video."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from heatlight.errors import InputError, SessionError
from heatlight.imaging.quick_look import develop_quickly, quick_jpeg
from heatlight.storage.burst_file import Burst, read_part
from heatlight.storage.video_result import VIDEOS, VideoRecord, is_whole, read_video_record
from heatlight.viewer.readings import Reading, distance_reading, is_too_dark, shown
from heatlight.viewer.stored import Document
from heatlight.workflows.capturing.burst import burst_concerns


def whole_video_in(folder: Path | None) -> VideoRecord | None:
    with suppress(InputError):
        if folder and is_whole(folder, record := read_video_record(folder)):
            return record
    return None


def burst_details(burst: Burst, result: Path | None) -> Document:
    summary, concerns, record = burst.summary, burst_concerns(burst), whole_video_in(result)
    level = record and record.quality.level
    is_refused = any(concern.retake for concern in concerns) or level == "unusable"
    reasons = [*(concern.message for concern in concerns), *(record.remarks() if record else ())]
    if not summary.finished:
        reasons.append("It was stopped early, or is still being recorded.")
    times_ns = [
        frame.host_time_ns
        for part in {burst.parts[0], burst.parts[-1]}
        for band in summary.frames
        for frame in read_part(part, band)
    ]
    return {
        "quality": "retake" if is_refused else level,
        "is_refused": is_refused,
        "reasons": list(dict.fromkeys(reasons)),
        "videos": VIDEOS if record else (),
        "methods": (),  # there is no choice of one
        "facts": [
            Reading("Length", f"{np.ptp(times_ns or [0]) / 1e9:.1f}", "s"),
            *distance_reading(summary.setup.distance_m),
            *(Reading(f"{band.title()} frames", f"{n:,}") for band, n in summary.frames.items()),
            Reading("Lost frames", f"{sum(summary.lost_frames.values()):,}"),
        ],
    }


def burst_jpeg(burst: Burst, side_px: int) -> bytes:
    """Its first photograph."""
    for frame in burst.frames("visible"):
        camera = burst.summary.setup.cameras["visible"]
        linear, _ = develop_quickly(frame.pixels_dn, camera, side_px)
        return quick_jpeg(shown(linear, is_too_dark(frame.pixels_dn, camera)))
    raise SessionError(f"{burst.summary.burst_id} holds no photograph.")
