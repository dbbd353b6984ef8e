"""Software triggering: each colour exposure is centred on a coming thermal frame."""

import math
import time

from heatlight.capture.camera import Triggerable
from heatlight.model.frame import Frame, host_now_ns
from heatlight.rigs.streams.frame_queue import POLL_S
from heatlight.rigs.streams.stream import CameraStream

_UNANSWERED_S = 0.3  # some cameras ignore their first trigger
_LONGEST_DELAY_S = 0.03


class SoftwareTrigger:
    def __init__(self, thermal: CameraStream) -> None:
        self._thermal = thermal
        self._aimed_at_s: float | None = None
        self._delay_s = 0.0  # from the command to the start of the exposure, as learnt

    def fire_unless_pending(self, camera: Triggerable, exposure_s: float) -> None:
        now_s = host_now_ns() / 1e9
        if self._aimed_at_s is not None and now_s < self._aimed_at_s + exposure_s + _UNANSWERED_S:
            return
        soonest_s = now_s + self._delay_s + exposure_s / 2
        wait_s = 0.0
        if recent := self._thermal.recent:
            wait_s = (recent[-1].host_time_ns / 1e9 - soonest_s) % self._thermal.period_s
        wait_s = min(wait_s, 5 * POLL_S)
        time.sleep(wait_s)
        camera.fire_trigger()
        self._aimed_at_s = soonest_s + wait_s

    def note_answer(self, frame: Frame) -> None:
        late_s = frame.host_time_ns / 1e9 - (self._aimed_at_s or math.inf)
        if abs(late_s) < _LONGEST_DELAY_S:
            # Small steps, so that one late wake-up of this thread teaches little.
            step_s = min(max(late_s / 2, -0.001), 0.001)
            self._delay_s = min(max(self._delay_s + step_s, 0.0), _LONGEST_DELAY_S)
        self._aimed_at_s = None
