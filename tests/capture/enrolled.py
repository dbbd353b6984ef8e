"""Every kind of camera, on the nearest thing to its hardware. Adding one here enrols it."""

import os
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import pytest

from heatlight.capture.backends import open_camera
from heatlight.capture.replay import Replay, ReplaySettings
from heatlight.capture.sim.settings import SMALL
from heatlight.capture.sim.simulator import Simulator
from heatlight.errors import CameraTimeoutError
from tests.capture import fake_uvc
from tests.capture.genicam import loopback
from tests.capture.genicam.fake_harvester import on_genapi, viky_spec
from tests.capture.genicam.fake_pyspin import on_pyspin
from tests.capture.genicam.models import A70, Ax5, Blackfly, Ids

PATIENCE_S = 20.0


@dataclass
class Bench:
    open: Callable
    unplug: Callable | None = None  # None: it has no cable


@contextmanager
def simulated(band, monkeypatch, folder):
    simulator = Simulator(SMALL)
    yield Bench(partial(simulator.open_camera, band), partial(simulator.unplug, band))


@contextmanager
def replayed(band, monkeypatch, folder):
    rng = np.random.default_rng(0)
    cv2.imwrite(str(folder / "a_visible.png"), rng.integers(0, 2**16, (48, 64, 3), np.uint16))
    cv2.imwrite(str(folder / "a_thermal.png"), rng.integers(7000, 8000, (24, 32), np.uint16))
    yield Bench(partial(Replay(ReplaySettings(folder=folder)).open_camera, band))


@contextmanager
def genicam(on_sdk, model, band, monkeypatch, folder):
    device = model()
    with on_sdk(monkeypatch, device) as spec:
        yield Bench(partial(open_camera, band, spec), device.unplug)


@contextmanager
def viky(band, monkeypatch, folder):
    yield Bench(partial(open_camera, band, viky_spec()))


@contextmanager
def uvc(fake_camera, band, monkeypatch, folder):
    if fake_camera is fake_uvc.fake_boson and os.name != "posix":
        pytest.skip("the Boson's fake serial port needs a pseudo-terminal")
    with fake_camera(monkeypatch) as fake:
        yield Bench(partial(open_camera, band, fake.spec), fake.unplug)


@contextmanager
def aravis(band, monkeypatch, folder):
    options = ("-g", loopback.AX5_XML) if band == "thermal" else ()
    with loopback.aravis_camera(*options) as (spec, process):
        yield Bench(partial(open_camera, band, spec), process.kill)


@contextmanager
def viva(band, monkeypatch, folder):
    with loopback.viva_camera() as (spec, fake):
        yield Bench(partial(open_camera, band, spec), fake.stop)


@contextmanager
def basler(band, monkeypatch, folder):
    yield Bench(partial(open_camera, band, loopback.basler_spec(monkeypatch)))


@dataclass(frozen=True)
class Enrolment:
    backend: str
    model: str
    band: str
    bench: Callable
    abilities: str = ""  # of "exposure", "trigger" and "shutter"


_COLOUR = "exposure trigger"
ENROLLED = [
    Enrolment("sim", "colour", "visible", simulated, _COLOUR),
    Enrolment("sim", "thermal", "thermal", simulated, "shutter"),
    Enrolment("replay", "colour", "visible", replayed),
    Enrolment("replay", "thermal", "thermal", replayed),
    Enrolment("pyspin", "blackfly", "visible", partial(genicam, on_pyspin, Blackfly), _COLOUR),
    Enrolment("pyspin", "ax5", "thermal", partial(genicam, on_pyspin, Ax5), "shutter"),
    Enrolment("pyspin", "a70", "thermal", partial(genicam, on_pyspin, A70), "shutter"),
    Enrolment("harvesters", "viky", "visible", viky),
    Enrolment("harvesters", "blackfly", "visible", partial(genicam, on_genapi, Blackfly), _COLOUR),
    Enrolment("harvesters", "ax5", "thermal", partial(genicam, on_genapi, Ax5), "shutter"),
    Enrolment("harvesters", "a70", "thermal", partial(genicam, on_genapi, A70), "shutter"),
    Enrolment("harvesters", "ids", "visible", partial(genicam, on_genapi, Ids), _COLOUR),
    Enrolment("pylon", "emulator", "visible", basler, _COLOUR),
    Enrolment("gige", "aravis", "visible", aravis, _COLOUR),
    Enrolment("gige", "aravis-ax5", "thermal", aravis, "shutter"),
    Enrolment("gige", "viva", "visible", viva, "exposure"),  # its fake ignores triggers
    Enrolment("uvc", "boson", "thermal", partial(uvc, fake_uvc.fake_boson), "shutter"),
    Enrolment("uvc", "lepton", "thermal", partial(uvc, fake_uvc.fake_lepton)),
    Enrolment("uvc", "webcam", "visible", partial(uvc, fake_uvc.fake_webcam)),
]


def runnable(ability=""):
    """Backends that broadcast run only in `test_gige.py`'s namespace, the others only outside."""
    return [
        pytest.param(enrolment, id=f"{enrolment.backend}-{enrolment.model}")
        for enrolment in ENROLLED
        if (enrolment.backend in ("gige", "pylon")) == loopback.INSIDE
        and ability in enrolment.abilities
    ]


def keep_grabbing(camera):
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        with suppress(CameraTimeoutError):
            camera.grab(timeout_s=0.1)
