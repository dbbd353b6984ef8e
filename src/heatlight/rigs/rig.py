"""Two cameras as one instrument: `with open_rig("sim") as rig: shot = rig.take_shot()`."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any

from heatlight import errors
from heatlight.calibration.files import load_calibration
from heatlight.calibration.mapping import check_sizes
from heatlight.capture.backends import open_camera
from heatlight.capture.camera import BANDS, Camera
from heatlight.capture.replay import Replay
from heatlight.capture.sim.simulator import Simulator
from heatlight.model.calibration import Calibration, check_distance
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band, ShutterState, host_now_ns
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Shot
from heatlight.rigs import references
from heatlight.rigs.concerns import concern, is_poor
from heatlight.rigs.pairing import FramePair, LivePair
from heatlight.rigs.person import UNPROMPTED, Human
from heatlight.rigs.rig_config import LONGEST_TRANSIENT_S, RigConfig
from heatlight.rigs.rig_file import load_rig
from heatlight.rigs.shooting import BurstFrames, check_duration, shoot, shoot_warming
from heatlight.rigs.stream import POLL_S, CameraStatus, Opener
from heatlight.rigs.thermal_stream import ThermalStream
from heatlight.rigs.visible_stream import VisibleStream

_LEAST_TOLERANCE_S = 0.02
_OLDEST_NS = 1_000_000_000
_POLL_EVERY_S = 0.005
_FIRST_EXPOSURE_WAIT_S = 2.0
_CLOSE_TIMEOUT_S = 20.0  # a slow camera may be opening, or running its shutter


@dataclass(frozen=True, slots=True, kw_only=True)
class RigStatus:
    visible: CameraStatus
    thermal: CameraStatus
    busy: bool  # with a shot, a burst or a reference
    skew_s: float | None  # of the newest pair
    exposure_s: float | None
    shutter: ShutterState
    seconds_since_shutter: float | None
    sensor_temperature_k: float | None
    drift_k_per_min: float | None  # None: steady, or unknown
    light_unsettled: bool  # the light has just changed

    @property
    def warming_up(self) -> bool:
        return self.drift_k_per_min is not None


def open_rig(
    rig: str | Path | RigConfig, *, calibration: str | Path | None = None, calibrated: bool = True
) -> "Rig":
    """Open a preset, a rig file or a folder of pairs.

    `calibration` takes the place of the rig file's, which need not exist yet. With `calibrated`
    off the rig file's is not read, so that one which no longer fits can be replaced.
    """
    config = rig if isinstance(rig, RigConfig) else load_rig(rig)
    if calibration is None and calibrated and (kept := config.kept_calibration) and kept.exists():
        calibration = kept
    loaded = load_calibration(calibration) if calibration else None
    return Rig(config, camera_source(config), loaded)


def camera_source(config: RigConfig) -> Opener | Simulator | Replay:
    if config.is_hardware:
        return lambda band: open_camera(band, config.cameras[band])
    latency_ms = {band: spec.latency_ms or 0.0 for band, spec in config.cameras.items()}
    return Replay(config.replay) if config.replay else Simulator(config.sim, latency_ms)


class Rig:
    """Two streaming cameras, with their calibration. Any thread may call it."""

    def __init__(
        self,
        config: RigConfig,
        source: Opener | Simulator | Replay,
        calibration: Calibration | None = None,
    ) -> None:
        self.config = config
        self.simulator = source if isinstance(source, Simulator) else None
        self._replay = source if isinstance(source, Replay) else None
        self._shown_ns = (0, 0)
        self._turn = threading.Lock()
        self._job: str | None = None
        opener = source if callable(source) else source.open_camera
        with ExitStack() as until_streaming:
            visible, thermal = _open_both(opener, until_streaming)
            self.thermal = ThermalStream(thermal, opener, config.shot)
            self.visible = VisibleStream(visible, opener, config, self.thermal)
            # Read once, so that a later knock makes the calibration wrong, as on a real rig.
            exact = self.simulator.calibration() if self.simulator else None
            self.calibration = calibration or exact
            # Thermal first: when it gives the trigger, its loss silences both.
            self.both = (self.thermal, self.visible)
            for stream in self.both:
                stream.thread.start()
                until_streaming.callback(stream.thread.join, _CLOSE_TIMEOUT_S)
                until_streaming.callback(stream.stop)
            until_streaming.pop_all()
        atexit.register(self.close)  # some SDKs abort at exit if a camera is still open

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for stream in self.both:
            stream.stop()
        for stream in self.both:
            stream.thread.join(_CLOSE_TIMEOUT_S)
        atexit.unregister(self.close)

    def info(self, band: Band) -> CameraInfo:
        return self.visible.info if band == "visible" else self.thermal.info

    @contextmanager
    def hold(self, job: str) -> Iterator[None]:
        """Sole use of both cameras, with the live view's automatic exposure paused."""
        while not self._turn.acquire(timeout=POLL_S):
            if self._job == "burst":  # which this very thread may have left unfinished
                message = "The rig is taking a burst. Wait for it to end, or close it."
                raise errors.ShotError(message, code="busy")
        try:
            self._job, self.visible.held = job, True
            yield
        finally:
            self._job, self.visible.held = None, False
            self._turn.release()

    def wait_until_live(self) -> None:
        for stream in self.both:
            stream.wait_until_live()

    def reachable_skew_s(self) -> float:
        """Every frame of the slower camera is within half the faster one's period of a partner."""
        visible = self.visible
        # Where we set the exposure, the measured period may still be that of an earlier one.
        rate_hz = visible.info.frame_rate_hz if visible.exposure_s else None
        period_s = max(1 / rate_hz if rate_hz else visible.period_s, visible.exposure_s or 0.0)
        return max(_LEAST_TOLERANCE_S, 0.6 * min(period_s, self.thermal.period_s))

    def status(self) -> RigStatus:
        visible, thermal, pair = self.visible, self.thermal, self._newest(0, 0)
        return RigStatus(
            visible=visible.status(),
            thermal=thermal.status(),
            busy=self._job is not None,
            skew_s=pair.skew_s if pair else None,
            exposure_s=visible.exposure_s,
            shutter=thermal.shutter,
            seconds_since_shutter=thermal.seconds_since_shutter,
            sensor_temperature_k=thermal.sensor_temperature_k,
            drift_k_per_min=thermal.drift_k_per_min,
            light_unsettled=visible.light.unsettled_change() is not None,
        )

    def live_pair(self, *, timeout_s: float = 5.0) -> LivePair:
        """The newest synchronised pair, never one returned before. It does not disturb a shot."""
        start_s, (visible_ns, thermal_ns) = time.monotonic(), self._shown_ns
        while True:
            waited_s = time.monotonic() - start_s
            exposed_ns = self.visible.well_exposed_ns
            settling = not visible_ns and waited_s < min(timeout_s / 2, _FIRST_EXPOSURE_WAIT_S)
            if (exposed_ns is not None or not settling) and (
                pair := self._newest(max(visible_ns, (exposed_ns or 0) - 1), thermal_ns)
            ):
                self._shown_ns = (pair.visible.host_time_ns, pair.thermal.host_time_ns)
                return LivePair(*pair, pair.skew_s, self.visible.info, self.thermal.info)
            late = waited_s > timeout_s
            for stream in self.both:
                if (problem := stream.problem) and (late or stream.state == "lost"):
                    raise errors.CameraLostError(problem)
            if late:
                slowest = min(self.both, key=lambda s: [f.host_time_ns for f in s.recent[-1:]])
                raise errors.CameraTimeoutError(
                    f"The {slowest.band} camera sent no new frame in step within "
                    f"{timeout_s:g} s. Wait if its shutter is running; else check its cable."
                )
            time.sleep(_POLL_EVERY_S)

    def _newest(self, visible_ns: int, thermal_ns: int) -> FramePair | None:
        """The newest synchronised pair whose frames are after these times."""
        oldest_ns, tolerance_s = host_now_ns() - _OLDEST_NS, self.reachable_skew_s()
        visible, thermal = (
            [frame for frame in stream.recent if frame.host_time_ns > max(after_ns, oldest_ns)]
            for stream, after_ns in ((self.visible, visible_ns), (self.thermal, thermal_ns))
        )
        pairs = (FramePair(*frames) for frames in product(visible, thermal))
        return max(
            (pair for pair in pairs if abs(pair.skew_s) <= tolerance_s),
            key=lambda pair: (min(frame.host_time_ns for frame in pair), -abs(pair.skew_s)),
            default=None,
        )

    @property
    def calibration(self) -> Calibration | None:
        """What the next shot will carry. It can be set, for example after calibrating live."""
        return self._calibration or (self._replay.calibration() if self._replay else None)

    @calibration.setter
    def calibration(self, calibration: Calibration | None) -> None:
        self._calibration = self._if_it_fits(calibration)

    @property
    def missing_dark_frame(self) -> bool:
        return self.visible.missing_dark_frame

    @property
    def measured_at(self) -> dict[str, datetime | None]:
        """When the black level and the white balance in use were measured, if that is known."""
        spec, has_black = self.visible.spec, self.visible.black_level_dn is not None
        return {
            "dark-frame": spec.black_level_at if has_black else None,
            "grey-card": spec.white_balance_at if spec.white_balance else None,
        }

    @property
    def needs_grey_card(self) -> bool:
        """The card's gains are worked out above the black level, so a new one outdates them."""
        dark_at, card_at = self.measured_at.values()
        return dark_at is not None and (card_at is None or card_at < dark_at)

    def person(self, human: Human = UNPROMPTED) -> Human:
        """Who does things in front of these cameras: `human`, unless they are simulated."""
        return replace(human, simulator=self.simulator)

    def take_shot(
        self,
        *,
        distance_m: float | None = None,
        transient_s: float | None = None,
        progress: Progress = no_progress,
        human: Human = UNPROMPTED,
    ) -> Shot:
        """Take a bracket of colour frames and a synchronised average of thermal ones.

        `distance_m` is the working distance, in place of the rig file's. With `transient_s`, the
        scene is first filmed for that long as a lamp warms it, which `human` is asked to switch.
        """
        check_distance(distance_m)
        check_duration("transient", transient_s, LONGEST_TRANSIENT_S)
        with self.hold("shot"):
            if duration_s := transient_s or self.config.shot.transient_s:
                shot = shoot_warming(self, progress, duration_s, self.person(human))
            else:
                shot = shoot(self, progress)
            calibration, read = self.calibration, self._replay.shot if self._replay else None
            found = list(shot.concerns)
            if calibration is None or is_poor(calibration):
                found.append(concern("poor_calibration" if calibration else "no_calibration"))
            try:
                return replace(
                    shot,
                    rig_name=self.config.name,
                    calibration=self._if_it_fits(calibration),
                    distance_m=distance_m or self.config.distance_m,
                    source_name=(read or shot).source_name,
                    concerns=(*found, *(read.concerns if read else ())),
                )
            finally:
                # As the user of a real rig does between shots.
                simulator = self.simulator if self.config.sim.new_scene_each_shot else None
                if source := self._replay or simulator:
                    source.next_scene()
                    self.visible.light.forget()

    def burst(self, duration_s: float, progress: Progress = no_progress) -> BurstFrames:
        """Every (band, frame) of both cameras, at one exposure. Close it if you stop early."""
        check_duration("burst", duration_s)
        return BurstFrames(self, duration_s, progress)

    def measure(self, reference: references.Reference) -> dict[str, Any]:
        """Rig-file keys, which `visible.use` takes into use."""
        with self.hold(reference):
            return references.measure(self.visible, reference)

    def measure_black_level(self) -> float:
        """Take a dark frame, with the lens capped. Later shots use and record the result."""
        return self.visible.use(self.measure("dark-frame")).black_level_dn

    def measure_white_balance(self) -> references.Gains:
        """From a grey card in the middle of the view. Later shots use and record the result."""
        return self.visible.use(self.measure("grey-card")).white_balance

    def _if_it_fits(self, calibration: Calibration | None) -> Calibration | None:
        if calibration:
            visible_px, thermal_px = self.visible.info.size_px, self.thermal.info.size_px
            check_sizes(calibration, visible_size_px=visible_px, thermal_size_px=thermal_px)
        return calibration


def _open_both(opener: Opener, opened: ExitStack) -> list[Camera]:
    """The visible and the thermal camera. One error names every camera that failed."""
    cameras: list[Camera] = []
    # Only the type and the text: a traceback would hold on to the SDK's camera.
    failures: list[tuple[type[errors.HeatlightError], str]] = []
    for band in BANDS:
        try:
            cameras.append(opened.enter_context(closing(opener(band))))
        except errors.HeatlightError as error:
            failures.append((type(error), f"The {band} camera did not open. {error}"))
    if failures:
        kinds, messages = zip(*failures, strict=True)
        raise (kinds[0] if len(set(kinds)) == 1 else errors.CameraError)("\n".join(messages))
    return cameras
