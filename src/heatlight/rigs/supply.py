"""Where a rig's cameras come from: hardware, the simulator or files."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import get_args

from heatlight.capture.camera import Camera
from heatlight.capture.replay import Replay
from heatlight.capture.sim.simulator import Simulator
from heatlight.errors import CameraError, HeatlightError
from heatlight.model.calibration import Calibration
from heatlight.model.frame import Band
from heatlight.model.shot import Shot
from heatlight.rigs.config.rig_config import RigConfig
from heatlight.rigs.person import Person, SimulatedPerson


@dataclass
class CameraSupply:
    """Real cameras, in front of which a human does what needs doing."""

    open_camera: Callable[[Band], Camera] | None = None  # None: a lost camera stays lost
    simulator: Simulator | None = None  # only so that users can reach it as `rig.simulator`
    first_calibration: Calibration | None = None  # for a rig that is opened with none

    def person(self, human: Person) -> Person:
        return human

    def calibration(self) -> Calibration | None:
        """The present scene's own, for a rig that has none."""
        return None

    def labelled(self, shot: Shot) -> Shot:
        """With what only the supply knows of it."""
        return shot

    def next_scene(self) -> bool:
        """What the user does between shots on a real rig. Returns whether the scene is new."""
        return False


class _Simulated(CameraSupply):
    simulator: Simulator

    def __init__(self, simulator: Simulator) -> None:
        # The calibration is taken now, so that a later knock makes it wrong, as on a real rig.
        super().__init__(simulator.open_camera, simulator, simulator.calibration())

    def person(self, human: Person) -> Person:
        return SimulatedPerson(self.simulator)

    def next_scene(self) -> bool:
        if moves_on := self.simulator.settings.new_scene_each_shot:
            self.simulator.next_scene()
        return moves_on


class _Replayed(CameraSupply):
    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.open_camera)
        self._replay = replay

    def calibration(self) -> Calibration | None:
        return self._replay.calibration()

    def labelled(self, shot: Shot) -> Shot:
        read = self._replay.shot
        return replace(shot, source_name=read.source_name, concerns=shot.concerns + read.concerns)

    def next_scene(self) -> bool:
        self._replay.next_scene()
        return True


def supply_for(config: RigConfig) -> CameraSupply:
    if config.replay:
        return _Replayed(Replay(config.replay))
    if config.visible.backend == "sim":
        latency_ms = {band: spec.latency_ms or 0.0 for band, spec in config.cameras.items()}
        return _Simulated(Simulator(config.sim, latency_ms=latency_ms))

    from heatlight.capture.backends import open_camera

    return CameraSupply(lambda band: open_camera(band, config.cameras[band]))


def open_both(open_camera: Callable[[Band], Camera]) -> tuple[Camera, Camera]:
    """The visible and the thermal camera, or neither. One error names every camera that failed."""
    cameras: list[Camera] = []
    # Only the type and the text: a traceback would hold on to the SDK's camera.
    failures: list[tuple[type[HeatlightError], str]] = []
    with ExitStack() as opened:
        for band in get_args(Band):
            try:
                cameras.append(open_camera(band))
                opened.callback(cameras[-1].close)
            except HeatlightError as error:
                failures.append((type(error), f"The {band} camera did not open. {error}"))
        if not failures:
            opened.pop_all()
            return cameras[0], cameras[1]
    kinds, messages = zip(*failures, strict=True)
    raise (kinds[0] if len(set(kinds)) == 1 else CameraError)("\n".join(messages))
