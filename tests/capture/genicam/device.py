"""A GenICam device, as the fake SDKs see it: features with rules, and a stream in time."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from heatlight.model.frame import host_now_ns


@dataclass
class Node:
    value: object  # None for a command
    entries: tuple = ()
    low: float = 0
    high: float | Callable = 2**62
    step: int = 1
    locked: Callable = lambda: False
    selector: str | None = None
    by_entry: dict = field(default_factory=dict)

    @property
    def kind(self):
        kinds = {bool: "Boolean", int: "Integer", float: "Float", str: "Enumeration"}
        return kinds.get(type(self.value), "Command")

    @property
    def maximum(self):
        return self.high() if callable(self.high) else self.high


def choice(*entries, **rules):
    """An enumeration that starts at its first entry."""
    return Node(entries[0], entries, **rules)


def constant(value):
    return Node(value, low=-(2**31), locked=lambda: True)


@dataclass
class Exposure:
    number: int
    middle_ns: int
    arrives_ns: int
    ticks: int
    exposure_us: float
    shown: int  # whose picture it holds: an earlier frame's, while the shutter is closed
    complete: bool


class VirtualTime:
    """Stands in for the `time` module, so that waits cost nothing and load changes nothing."""

    def __init__(self):
        self.now_ns = 10**12

    def perf_counter_ns(self):
        self.now_ns += 1000
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)


class Device:
    """Subclasses give `features`, `period_s` and `picture`. Tests vary the class attributes."""

    vendor = model = serial = ""
    clock = time
    ticks_per_s = 10**9  # 0: no timestamps
    drift_ppm = 0.0
    clock_start_s = 41.0
    stamps_end = True
    delivery_s = 0.004
    first_counter = 1
    exposure_lag_frames = 0
    incomplete = silent = held_elsewhere = False
    sdk_fault = ""  # the SDK's error in place of each frame
    garbled_chunks = False
    sdk_converts_ticks = True  # Spinnaker's
    wall_tick_s = 0.0  # of `time.time`, with which harvesters times its waits
    without = ()  # features that this unit lacks
    ignores = ()  # features whose writes it acknowledges and forgets

    def __init__(self, **traits):
        self.__dict__.update(traits)
        self.nodes = {n: node for n, node in self.features().items() if n not in self.without}
        self.connected, self.streaming = True, False
        self.exposures = []  # the truth about every frame made
        self._born_ns = host_now_ns()
        self._waiting, self._on_the_way = deque(), deque()

    def __getitem__(self, name):
        node = self.nodes.get(name)
        return node and node.by_entry.get(self[node.selector], node.value)

    def __setitem__(self, name, value):
        self.advance()
        node = self.nodes[name]
        if name in self.ignores:
            return
        if node.selector:
            node.by_entry[self[node.selector]] = value
        else:
            node.value = value

    def settings(self):
        """Everything that a program could leave changed."""
        return {
            name: [node.by_entry.get(entry, node.value) for entry in self._entries_of(node)]
            for name, node in self.nodes.items()
            if not name.endswith(("TimestampValue", "LatchValue", "ChunkExposureTime"))
        }

    def execute(self, command):
        self.advance()
        if command.endswith("Latch"):
            value = "GevTimestampValue" if command.startswith("Gev") else "TimestampLatchValue"
            self.nodes[value].value = self.latched_ticks()

    def latched_ticks(self):
        return self.ticks_at(host_now_ns())

    def ticks_at(self, host_ns):
        seconds = (host_ns - self._born_ns) / 1e9 * (1 + self.drift_ppm / 1e6) + self.clock_start_s
        return round(seconds * self.ticks_per_s)

    def unplug(self):
        self.connected = self.streaming = False

    def plug(self):
        self.connected = True

    def start(self, buffers, *, overwrite):
        self._buffers, self._overwrite = buffers, overwrite
        self._waiting.clear()
        self._on_the_way.clear()
        self._lagging = deque([self["ExposureTime"] or 0.0] * self.exposure_lag_frames)
        self._next_ns = host_now_ns()
        self._first_number = len(self.exposures)
        self.streaming = True

    def runs_free(self):
        return True

    def shown_at(self, number, start_ns):
        """Which frame's picture is sent; None for none."""
        return number

    def counter(self, exposure):
        """GigE Vision's, which wraps from 65535 to 1."""
        return (self.first_counter - 1 + exposure.number - self._first_number) % 65535 + 1

    def expose(self, start_ns):
        self._lagging.append(self["ExposureTime"] or 0.0)
        exposure_us = self._lagging.popleft()
        end_ns = start_ns + round(exposure_us * 1000)
        shown = self.shown_at(len(self.exposures), start_ns)
        exposure = Exposure(
            number=len(self.exposures),
            middle_ns=(start_ns + end_ns) // 2,
            arrives_ns=end_ns + round(self.delivery_s * 1e9),
            ticks=self.ticks_at(end_ns if self.stamps_end else start_ns),
            exposure_us=exposure_us,
            shown=shown,
            complete=not self.incomplete,
        )
        self.exposures.append(exposure)
        if shown is not None and not self.silent:
            self._on_the_way.append(exposure)
        return end_ns

    def advance(self):
        now_ns = host_now_ns()
        while self.streaming and self.runs_free() and self._next_ns <= now_ns:
            end_ns = self.expose(self._next_ns)
            self._next_ns = max(end_ns, self._next_ns + round(self.period_s() * 1e9))
        while self._on_the_way and self._on_the_way[0].arrives_ns <= now_ns:
            self._waiting.append(self._on_the_way.popleft())
            if len(self._waiting) > self._buffers:
                (self._waiting.popleft if self._overwrite else self._waiting.pop)()

    def take(self, timeout_s):
        deadline_ns = host_now_ns() + timeout_s * 1e9
        while True:
            self.advance()
            if self._waiting:
                return self._waiting.popleft()
            events_ns = [deadline_ns, *(e.arrives_ns for e in self._on_the_way)]
            if self.streaming and self.runs_free():
                events_ns.append(self._next_ns)
            if host_now_ns() >= deadline_ns:
                return None
            self.clock.sleep(max(min(events_ns) - host_now_ns(), 0) / 1e9)

    def _entries_of(self, node):
        return self.nodes[node.selector].entries if node.selector in self.nodes else [None]
