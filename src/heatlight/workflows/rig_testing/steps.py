"""The test's steps on an open rig. One that fails is a finding, and the rest go on."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TypeVar

from heatlight.capture.node_dump import node_dump
from heatlight.errors import HeatlightError, UsageError
from heatlight.model.camera_info import Setting
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.model.progress import Progress
from heatlight.rigs.measuring import NotMeasuredError, response, timing
from heatlight.rigs.measuring.delay import Delay, Film, delay_between
from heatlight.rigs.measuring.uniformity import Uniformity, uniformity
from heatlight.rigs.person import Person
from heatlight.rigs.rig import Rig
from heatlight.workflows.diagnosing.checks import Check, failed
from heatlight.workflows.rig_testing import findings

Value = TypeVar("Value")
BANDS: tuple[Band, Band] = ("visible", "thermal")


class Steps:
    """`measured` and `checks` grow as they run."""

    def __init__(self, rig: Rig, person: Person, progress: Progress) -> None:
        self.measured: dict[str, object] = {}
        self.checks: list[Check] = []
        self._rig, self._person, self._progress = rig, person, progress

    def time_the_streams(self, duration_s: float) -> None:
        arrivals: dict[Band, list[timing.Arrival]] = {band: [] for band in BANDS}

        def record() -> None:
            for band, frame in self._film("Counting frames", duration_s):
                arrivals[band].append(timing.Arrival.now(frame))

        self._attempt("streams", record)
        for band in BANDS:
            stated_hz = self._rig.info(band).frame_rate_hz
            self._measure(
                f"{band} stream",
                partial(timing.stream_timing, band, arrivals[band], stated_hz),
                partial(findings.of_timing, band),
            )

    def look_at_blanks(self) -> None:
        self._person.ask("show_blank")
        show = partial(self._progress, "Looking at the blanks")
        show(0, 5)
        self._measure("shutter freeze", self._shutter_freeze, findings.of_shutter)
        show(1, 5)
        lag = self._measure("exposure lag", self._exposure_lag, findings.of_exposure_lag)
        show(2, 5)
        stale_frames = lag.stale_frames if lag else 0
        self._measure("linearity", partial(self._linearity, stale_frames), findings.of_linearity)
        for done, band in enumerate(BANDS, start=3):
            show(done, 5)
            describe = partial(findings.of_uniformity, self._rig.info(band))
            self._measure(f"{band} pixels", partial(self._uniformity, band), describe)
        show(5, 5)

    def time_a_wave(self, duration_s: float) -> Delay | None:
        def measure() -> Delay:
            films = {band: Film(band) for band in BANDS}
            for band, frame in self._film("Filming the hand", duration_s):
                films[band].add(frame)
            return delay_between(films["visible"], films["thermal"])

        self._person.ask("wave_hand")
        delay = self._measure("delay", measure, findings.of_delay)
        self._person.prompt("show_scene")
        return delay

    def dump_nodes(self, band: Band) -> dict[str, Setting]:
        def dump() -> dict[str, Setting]:
            with self._rig.streams() as streams:
                return streams[BANDS.index(band)].call(node_dump)

        return self._attempt(f"{band} nodes", dump) or {}

    def _film(self, stage: str, duration_s: float) -> Iterator[tuple[Band, Frame]]:
        first_ns, shown, total = None, -1, max(round(duration_s), 1)
        with closing(self._rig.burst(duration_s)) as frames:
            for band, frame in frames:
                yield band, frame
                first_ns = first_ns or frame.host_time_ns
                if (seconds := int((frame.host_time_ns - first_ns) / 1e9)) > shown:
                    self._progress(stage, min(shown := seconds, total - 1), total)
        self._progress(stage, total, total)

    def _shutter_freeze(self) -> timing.ShutterFreeze:
        with self._rig.streams() as (_, thermal):
            return timing.shutter_freeze(thermal)

    def _exposure_lag(self) -> response.ExposureLag:
        with self._rig.streams() as (visible, _):
            return response.exposure_lag(visible)

    def _linearity(self, stale_frames: int) -> response.Linearity:
        with self._rig.streams() as (visible, _):
            return response.linearity(visible, stale_frames)

    def _uniformity(self, band: Band) -> Uniformity:
        with self._rig.streams() as streams:
            stream = streams[BANDS.index(band)]
            if not stream.info.linear:
                raise NotMeasuredError("This camera's pictures are not raw counts.")
            with stream.frames(from_ns=host_now_ns()) as frames:
                return uniformity(frames, stream.info)

    def _measure(
        self,
        subject: str,
        measure: Callable[[], Value],
        describe: Callable[[str, Value], Iterable[Check]],
    ) -> Value | None:
        value = self.measured[subject.replace(" ", "_")] = self._attempt(subject, measure)
        if value is not None:
            self.checks += describe(subject, value)
        return value

    def _attempt(self, subject: str, action: Callable[[], Value]) -> Value | None:
        try:
            return action()
        except UsageError:
            raise
        except NotMeasuredError as error:
            self.checks.append(Check(subject, "note", "not_measured", f"Not measured. {error}"))
        except HeatlightError as error:
            self.checks.append(failed(subject, error))
        return None
