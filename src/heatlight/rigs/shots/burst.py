"""Every frame of both cameras for a while, with the missing ones counted."""

from collections.abc import Generator
from contextlib import AbstractContextManager

from heatlight.errors import CameraTimeoutError
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.model.progress import no_progress
from heatlight.rigs.shots.shooting import wait_for_cameras
from heatlight.rigs.streams.frame_queue import FrameQueue
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream

BUFFER_BYTES = 512 << 20  # about four seconds at full rate, to ride out a slow disk


class BurstFrames:
    """An iterator of (band, frame). It holds the rig from its first frame until it ends.

    `lost` counts the frames that the camera, the link, a shutter or a slow consumer cost.
    """

    def __init__(
        self,
        visible: VisibleStream,
        thermal: ThermalStream,
        duration_s: float,
        exclusive: AbstractContextManager[None],
    ) -> None:
        self.lost: dict[Band, int] = {"visible": 0, "thermal": 0}
        # No reference back to self, so that a dropped burst frees the rig at once.
        self._frames = _frames(visible, thermal, duration_s, exclusive, self.lost)

    def __iter__(self) -> "BurstFrames":
        return self

    def __next__(self) -> tuple[Band, Frame]:
        return next(self._frames)

    def close(self) -> None:
        self._frames.close()


def _frames(
    visible: VisibleStream,
    thermal: ThermalStream,
    duration_s: float,
    exclusive: AbstractContextManager[None],
    lost: dict[Band, int],
) -> Generator[tuple[Band, Frame], None, None]:
    with exclusive:
        wait_for_cameras(visible, thermal)
        thermal.get_ready(no_progress)
        visible.expose_for_full_rate()
        start_ns = host_now_ns()
        queue = FrameQueue(
            from_ns=start_ns, until_ns=start_ns + duration_s * 1e9, capacity_bytes=BUFFER_BYTES
        )
        queue.lost = lost
        with visible.feeding(queue), thermal.feeding(queue):
            while item := queue.get(timeout_s=1.5 * visible.patience_s):
                yield item
        if not queue.finished:
            raise CameraTimeoutError(
                "A camera sent only old frames during the burst. Run `heatlight doctor`."
            )
