"""Recording every frame of both cameras to a session, for a while."""

from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timezone
from itertools import chain

from heatlight.errors import DiskFullError, ShotError, UsageError
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band
from heatlight.model.progress import Progress, no_progress
from heatlight.rigs.rig import Rig
from heatlight.storage.burst_file import BurstSetup, BurstSummary
from heatlight.storage.writer import SessionWriter

_BANDS: tuple[Band, Band] = ("visible", "thermal")
_STEPS_PER_S = 10


def record_burst(
    writer: SessionWriter,
    rig: Rig,
    duration_s: float,
    *,
    distance_m: float | None = None,
    progress: Progress = no_progress,
    on_saving: Callable[[datetime], None] = lambda taken_at: None,
    on_saved: Callable[[BurstSummary], None] = lambda summary: None,
) -> BurstSummary:
    """`on_saved` hears of whatever reached the disk, also when an error cuts the burst short."""
    _require_room(writer, [rig.info(band) for band in _BANDS], duration_s)
    steps = max(round(duration_s * _STEPS_PER_S), 1)
    with closing(rig.burst(duration_s)) as frames:
        # The cameras are described once they have been metered, which can find the white level.
        if (first := next(frames, None)) is None:
            raise ShotError(f"No frame came in {duration_s:g} s. Ask for a longer burst.")
        setup = _setup(rig, distance_m)
        on_saving(setup.taken_at)
        stream = writer.start_burst(setup, frames.lost)
        try:
            with stream:
                first_ns, shown = first[1].host_time_ns, -1
                for band, frame in chain([first], frames):
                    stream.add(band, frame)
                    step = min(int((frame.host_time_ns - first_ns) / 1e9 * _STEPS_PER_S), steps)
                    if step > shown:
                        progress("Burst", shown := step, steps)
        finally:
            if stream.saved:
                on_saved(stream.saved)
    assert stream.saved
    return stream.saved


def _setup(rig: Rig, distance_m: float | None) -> BurstSetup:
    name = ""
    with suppress(UsageError):  # a rig made from two open cameras has no rig file
        name, distance_m = rig.config.name, distance_m or rig.config.distance_m
    return BurstSetup(
        cameras={band: rig.info(band) for band in _BANDS},
        taken_at=datetime.now(timezone.utc),
        rig_name=name,
        calibration=rig.calibration,
        distance_m=distance_m,
    )


def _frame_bytes(camera: CameraInfo) -> int:
    is_mono = str(camera.settings.get("PixelFormat")).startswith("Mono")
    is_rgb = camera.band == "visible" and not (camera.bayer_pattern or is_mono)
    return 2 * camera.size_px[0] * camera.size_px[1] * (3 if is_rgb else 1)


def _require_room(writer: SessionWriter, cameras: list[CameraInfo], duration_s: float) -> None:
    """Better to hear now than halfway through a transient that takes an hour to set up again."""
    bytes_per_s = sum(_frame_bytes(camera) * (camera.frame_rate_hz or 0) for camera in cameras)
    if (free := writer.free_bytes()) < bytes_per_s * duration_s:
        raise DiskFullError(
            f"The disk is too full for a burst of {duration_s:g} s: it has room for about "
            f"{free / bytes_per_s:.1f} s. Free some space, or ask for a shorter burst."
        )
