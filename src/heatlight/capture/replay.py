"""Image files served as two cameras, so that real pairs take the same path as a rig's frames."""

import math
import re
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from heatlight.capture.clock import Ticks, wait_for_frame
from heatlight.errors import InputError
from heatlight.imaging.pairing.by_name import find_pairs
from heatlight.imaging.reading import read_pair
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo, Encoding, ReadingOptions, ThermalUnit
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.model.shot import Concern, Shot

_ASPECT_TOLERANCE = 0.02
_OPTION = re.compile(r"--(encoding|black-hot|palette|thermal-unit|array)\b")


class ReplaySettings(BaseModel):
    """A rig file's `[replay]` table."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    folder: Path
    aligned: bool = True  # the two images of a pair cover the same view, edge to edge
    encoding: Encoding = "auto"
    black_hot: bool = False
    palette: str | None = None
    thermal_unit: ThermalUnit | None = None
    array: str | None = None
    frame_rate_hz: float = Field(default=30.0, ge=1, le=1000)


class Replay:
    """Shows one pair, `shot`, until `next_scene`, and the first again after the last.

    Its concerns say what was assumed in reading it, and which pairs were passed over to reach it.
    """

    def __init__(self, settings: ReplaySettings) -> None:
        self.settings = settings
        folder = settings.folder
        if not folder.is_dir():
            message = f"There is no folder {folder} to replay. Give a folder of image pairs."
            raise InputError(message, code="no_folder")
        found = find_pairs([folder])
        if not found.pairs:
            why = "".join(f" ({lone.path.name}: {lone.reason})" for lone in found.unmatched[:1])
            raise InputError(
                f"{folder} holds no pair of images to replay{why}. Name them alike, "
                "such as door_visible.png and door_thermal.png.",
                code="no_pairs",
            )
        self._pairs = found.pairs
        self._index = -1
        self.ticks = Ticks.from_now(settings.frame_rate_hz)
        self.next_scene()

    def open_camera(self, band: Band) -> "ReplayCamera":
        return ReplayCamera(self, band)

    def calibration(self) -> Calibration | None:
        """The current pair's. `aligned` is ignored for images of different aspect ratios."""
        shot = self.shot
        visible_px, thermal_px = shot.visible_camera.size_px, shot.thermal_camera.size_px
        aspects = visible_px[0] / visible_px[1], thermal_px[0] / thermal_px[1]
        if self.settings.aligned and math.isclose(*aspects, rel_tol=_ASPECT_TOLERANCE):
            return Calibration.same_view(visible_size_px=visible_px, thermal_size_px=thermal_px)
        return None

    def next_scene(self) -> None:
        """Move to the next pair that can be read."""
        settings = self.settings
        options = settings.model_dump(include=set(ReadingOptions.__annotations__))
        passed_over: list[Concern] = []
        for _ in self._pairs:
            self._index = (self._index + 1) % len(self._pairs)
            pair = self._pairs[self._index]
            try:
                shot = read_pair(pair.visible, pair.thermal, **options)
            except InputError as error:
                message = _for_rig_file(f"{pair.name} was not replayed. {error}")
                passed_over.append(Concern("unreadable", message))
                continue
            assumed = (replace(each, message=_for_rig_file(each.message)) for each in shot.concerns)
            concerns = (*passed_over, *assumed)
            self.shot: Shot = replace(shot, source_name=pair.name, concerns=concerns)
            return
        message = f"No pair in {settings.folder} can be read. {passed_over[0].message}"
        raise InputError(message, code="unreadable")


def _for_rig_file(advice: str) -> str:
    """The readers name command-line options, which a rig takes as keys of its file."""
    named, count = _OPTION.subn(lambda option: f"`{option[1].replace('-', '_')}`", advice)
    return f"{named} That is a key under [replay] in a rig file." if count else advice


class ReplayCamera:
    """Its frames have the file's own size, type and values, so `info` changes with the pair."""

    def __init__(self, replay: Replay, band: Band) -> None:
        self._replay = replay
        self._band = band
        self._next_id = replay.ticks.first_from(host_now_ns())

    @property
    def info(self) -> CameraInfo:
        shot = self._replay.shot
        info = shot.visible_camera if self._band == "visible" else shot.thermal_camera
        return replace(info, backend="replay", frame_rate_hz=self._replay.settings.frame_rate_hz)

    def grab(self, *, timeout_s: float) -> Frame:
        frame_id = self._replay.ticks.next_to_deliver(self._next_id)
        time_ns = self._replay.ticks.start_ns(frame_id)
        wait_for_frame(self._band, time_ns, timeout_s=timeout_s)
        self._next_id = frame_id + 1
        shot = self._replay.shot
        take = shot.visible[0] if self._band == "visible" else shot.thermal
        return Frame(take.pixels_dn.copy(), time_ns, frame_id, exposure_s=take.exposure_s)

    def close(self) -> None:
        """It holds nothing."""
