"""What a simulated camera is plugged into: its cable, its faults, and its frames' true times."""

from collections import OrderedDict

from heatlight.capture.sim.timing import DeviceClock
from heatlight.errors import CameraError, CameraLostError, CameraNotFoundError
from heatlight.model.frame import Band

_FRAMES_REMEMBERED = 20_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Port:
    """`delay_ms` is how late the stamps truly are, and `latency_ms` what is taken off them."""

    def __init__(self, band: Band, delay_ms: float, latency_ms: float, loss: float) -> None:
        self.band = band
        self.delay_ns, self.latency_ns = round(delay_ms * 1e6), round(latency_ms * 1e6)
        self.loss = loss
        self.plugged = True
        self.times_unplugged = 0
        self.true_times_ns: OrderedDict[int, int] = OrderedDict()  # by frame id


class Link:
    """One opening of a port. Once its cable has been pulled, it never works again."""

    def __init__(self, port: Port) -> None:
        if not port.plugged:
            raise CameraNotFoundError(f"The simulated {port.band} camera is unplugged. Plug it in.")
        self._port = port
        self._times_unplugged = port.times_unplugged
        self._clock = DeviceClock(port.band)
        self.closed = False

    def check(self) -> None:
        if self.closed:
            raise CameraError(f"The {self._port.band} camera is closed. Open it again.")
        if self._port.times_unplugged != self._times_unplugged:
            raise CameraLostError(f"The {self._port.band} camera was unplugged. Plug it in again.")

    def next_to_arrive(self, frame_id: int) -> int:
        """This frame's id or, if the cable loses it, a later one's. Losses are evenly spread."""
        while (frame_id + 1) * _GOLDEN_RATIO % 1 < self._port.loss:
            frame_id += 1
        return frame_id

    def stamp(self, frame_id: int, stamped_ns: int) -> tuple[int, int, int]:
        """(device time, host time, the time of the scene that it shows) for a frame."""
        self.check()
        true_times_ns = self._port.true_times_ns
        true_ns = true_times_ns[frame_id] = stamped_ns - self._port.delay_ns
        if len(true_times_ns) > _FRAMES_REMEMBERED:
            true_times_ns.popitem(last=False)
        device_ns, host_ns = self._clock.stamp(stamped_ns)
        return device_ns, host_ns - self._port.latency_ns, true_ns
