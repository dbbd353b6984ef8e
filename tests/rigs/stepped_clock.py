"""A clock for simulated rigs that moves only while the test's thread waits.

One thread runs at a time, and work takes no time, so a run is the same on any computer.
"""

import threading
from concurrent.futures import wait
from types import SimpleNamespace

from heatlight.capture.sim import thermal_camera, timing
from heatlight.model import frame
from heatlight.rigs.shots import transient
from heatlight.rigs.streams import (
    frame_queue,
    live,
    pairing,
    stream,
    thermal_stream,
    trigger,
    visible_stream,
)

_STREAMS = (frame_queue, live, pairing, stream, thermal_stream, trigger, visible_stream)


class SteppedClock:
    """Stands in for the `time` module."""

    def __init__(self):
        self._now_ns = 10**12
        self._driver = threading.current_thread()
        self._changed = threading.Condition()
        self._readers = set()
        self._asleep = {}  # until when, by thread

    def perf_counter_ns(self):
        return self._now_ns

    def monotonic(self):
        return self._now_ns / 1e9

    def sleep(self, seconds):
        me, until_ns = threading.current_thread(), self._now_ns + round(seconds * 1e9)
        if me is self._driver:
            while self.step(until_ns):
                pass
            return
        with self._changed:
            self._asleep[me] = until_ns
            self._changed.notify_all()
            self._changed.wait_for(lambda: me not in self._asleep)

    def step(self, until_ns=None):
        """Run the reader that wakes next until it sleeps again. False if none is due by then."""
        with self._changed:
            self._settle()
            due = min(self._asleep, key=lambda t: (self._asleep[t], t.name), default=None)
            if due is None or (until_ns is not None and self._asleep[due] > until_ns):
                self._now_ns = until_ns or self._now_ns + 10**8
                return False
            self._now_ns = max(self._now_ns, self._asleep.pop(due))
            self._changed.notify_all()
            self._settle()
            return True

    def install(self, monkeypatch):
        clock = self

        class Thread(threading.Thread):
            def start(self):
                with clock._changed:
                    clock._readers.add(self)
                    super().start()
                    clock._settle()

            def run(self):
                try:
                    super().run()
                finally:
                    with clock._changed:
                        clock._readers.remove(self)
                        clock._changed.notify_all()

            def join(self, timeout=None):
                while self in clock._readers:
                    clock.step()

        class Event(threading.Event):
            def wait(self, timeout):
                clock.sleep(timeout)
                return self.is_set()

        class Condition(threading.Condition):
            def wait(self, timeout):
                self.release()
                clock.step()
                self.acquire()

        def step_and_look(futures, timeout):
            clock.step()
            return wait(futures, 0)

        for module in (frame, timing, thermal_camera, transient, *_STREAMS):
            monkeypatch.setattr(module, "time", self)
        threads = SimpleNamespace(Thread=Thread, Event=Event, Lock=threading.Lock)
        monkeypatch.setattr(stream, "threading", threads)
        monkeypatch.setattr(stream, "wait", step_and_look)
        monkeypatch.setattr(frame_queue, "threading", SimpleNamespace(Condition=Condition))
        return self

    def _settle(self):
        self._changed.wait_for(lambda: self._readers <= self._asleep.keys())
