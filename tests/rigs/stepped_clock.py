"""Simulated rigs in virtual time: work takes none, so a run is the same on any computer."""

import threading
from concurrent.futures import wait
from types import SimpleNamespace

from heatlight.capture import clock as camera_clock
from heatlight.capture.sim import cameras
from heatlight.model import frame
from heatlight.rigs import pairing, rig, shooting, stream, thermal_stream, visible_stream
from tests.capture.virtual_threads import VirtualThreads

_STREAMS = (pairing, rig, stream, thermal_stream, visible_stream)


def install_stepped_clock(monkeypatch):
    clock = VirtualThreads()

    def wait_for_futures(futures, timeout_s):
        clock.wait_for(lambda: all(future.done() for future in futures), timeout_s)
        return wait(futures, 0)

    for module in (frame, camera_clock, cameras, shooting, *_STREAMS):
        monkeypatch.setattr(module, "time", clock)
    threads = SimpleNamespace(
        Thread=clock.Thread,
        Event=clock.Event,
        Condition=clock.Condition,
        Lock=threading.Lock,
    )
    monkeypatch.setattr(stream, "threading", threads)
    monkeypatch.setattr(stream, "wait", wait_for_futures)
    return clock
