"""Where a rig's cameras come from: hardware, the simulator or files."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import get_args

from heatlight.capture.camera import Camera
from heatlight.capture.replay import Replay
from heatlight.capture.sim.simulator import Simulator
from heatlight.errors import CameraError, HeatlightError
from heatlight.model.frame import Band
from heatlight.rigs.config.rig_config import RigConfig


@dataclass(frozen=True, slots=True)
class CameraSupply:
    open_camera: Callable[[Band], Camera] | None = None  # None: a lost camera stays lost
    simulator: Simulator | None = None
    replay: Replay | None = None

    def next_scene(self) -> bool:
        """What the user does between shots on a real rig. Returns whether the scene is new."""
        if self.replay:
            self.replay.next_scene()
            return True
        if self.simulator and self.simulator.settings.new_scene_each_shot:
            self.simulator.next_scene()
            return True
        return False


def supply_for(config: RigConfig) -> CameraSupply:
    if config.replay:
        replay = Replay(config.replay)
        return CameraSupply(replay.open_camera, replay=replay)
    if config.visible.backend == "sim":
        simulator = Simulator(config.sim)
        return CameraSupply(simulator.open_camera, simulator=simulator)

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
