"""Recording every frame of both cameras to a session, for a while."""

from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timezone
from itertools import chain, islice

from heatlight.capture.camera import BANDS
from heatlight.errors import DiskFullError, ShotError
from heatlight.model.camera_info import CameraInfo
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Concern
from heatlight.rigs import concerns
from heatlight.rigs.rig import Rig
from heatlight.storage.burst_file import Burst, BurstSetup, BurstSummary, read_part
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.capturing.reports import NOBODY, CaptureListener, ShotPlan


def record_burst(
    writer: SessionWriter,
    rig: Rig,
    plan: ShotPlan,
    progress: Progress = no_progress,
    listener: CaptureListener = NOBODY,
    on_saved: Callable[[BurstSummary], None] = lambda summary: None,
) -> BurstSummary:
    """`on_saved` hears of whatever reached the disk, also when an error cuts the burst short."""
    duration_s = plan.burst_s or 0.0
    _require_room(writer, [rig.info(band) for band in BANDS], duration_s)
    with closing(rig.burst(duration_s, progress)) as frames:
        # The cameras are described once they have been metered, which can find the white level.
        if (first := next(frames, None)) is None:
            raise ShotError(f"No frame came in {duration_s:g} s. Ask for a longer burst.")
        setup = BurstSetup(
            cameras={band: rig.info(band) for band in BANDS},
            taken_at=datetime.now(timezone.utc),
            rig_name=rig.config.name,
            calibration=rig.calibration,
            distance_m=plan.distance_m or rig.config.distance_m,
        )
        listener.saving(setup.taken_at)
        stream = writer.start_burst(setup, frames.lost)
        try:
            with stream:
                for band, frame in chain([first], frames):
                    stream.add(band, frame)
        finally:
            if stream.saved:
                on_saved(stream.saved)
    assert stream.saved
    return stream.saved


def burst_concerns(burst: Burst) -> tuple[Concern, ...]:
    """Judged on the brightest of its start, middle and end, since a lamp may come on during it."""
    parts = sorted({burst.parts[index] for index in (0, len(burst.parts) // 2, -1)})
    found: list[Concern] = []
    for band, camera in burst.summary.setup.cameras.items():
        samples = [frame.pixels_dn for part in parts for frame in islice(read_part(part, band), 1)]
        if not samples:
            continue
        top = max(samples, key=lambda pixels_dn: float(pixels_dn.mean()))
        exposure = list(concerns.of_exposure(top, top, camera))
        if not exposure and all(concerns.is_blank(sample, camera) for sample in samples):
            exposure.append(concerns.concern("blank", band, retake=True))
        found += exposure
    return tuple(found)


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
