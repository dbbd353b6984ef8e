"""A decomposed video as a folder of files, and the record in its result.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from heatlight.errors import InputError
from heatlight.model.arrays import Size
from heatlight.model.camera_info import FileReading, Setting
from heatlight.model.decomposition import Verdict
from heatlight.model.frame import Band
from heatlight.model.pair import AlignmentReport
from heatlight.model.shot import Concern
from heatlight.storage import layout
from heatlight.storage.result import LAYERS, RECORD_NAME

VIDEOS = ("albedo", "shading", "overview")
FRAMES = "frames"
TIMES_NAME = f"{FRAMES}/times_s.txt"
_MOST_TOLD = 10


@dataclass(frozen=True, slots=True)
class Stretch:
    """Frames in a row with one verdict. They count from 0."""

    first_frame: int
    last_frame: int
    start_s: float
    end_s: float
    level: Literal["good", "weak", "unusable"]
    reasons: tuple[str, ...]


class VideoRecord(BaseModel, frozen=True):
    format: Literal["heatlight-video"] = "heatlight-video"
    format_version: Literal[1] = 1
    key: str  # stands for the options, the weights and the version
    frames_crc32: str  # stands for the inputs
    source: str
    method: str = "video"
    settings: dict[str, Setting | None]
    device: str = "cpu"
    size_px: Size
    frames: int
    duration_s: float
    offset_s: float  # how much later the thermal recording starts
    offset_from: Literal["option", "motion", "timestamps"]
    reading: dict[Band, FileReading]
    concerns: tuple[Concern, ...]
    damage: tuple[str, ...]  # where frames of the inputs were lost
    quality: Verdict = Verdict(level="unusable")  # weak where the stretches differ
    forced: bool = False
    stretches: tuple[Stretch, ...] = ()
    alignment: AlignmentReport | None = None
    shading_white: float = 0.0  # the linear shading that is white in shading.mp4
    versions: dict[str, str] = {}
    timings: dict[str, float] = {}  # seconds, of the last run
    earlier_kept_in: str | None = None  # another video's result, which was in this folder
    file_bytes: dict[Literal["albedo.mp4", "shading.mp4", "overview.mp4"], int] = {}

    def names(self) -> list[str]:
        """The files that belong to this result."""
        numbers = range(self.frames if self.settings["frames"] else 0)
        frames = [frame_name(layer, number) for layer in LAYERS for number in numbers]
        return [*self.file_bytes, *frames, *([TIMES_NAME] if frames else []), RECORD_NAME]

    def remarks(self) -> list[str]:
        """What the user should know about this result."""
        remarks = [concern.message for concern in self.concerns]
        remarks += self.alignment.notes if self.alignment else ()
        if self.earlier_kept_in:
            remarks.append(f"The folder held another result, now in its {self.earlier_kept_in}.")
        doubted = [each for each in self.stretches if each.level != "good"]
        remarks += [
            f"From {each.start_s:.2f} to {each.end_s:.2f} s the pair is {each.level}. "
            + " ".join(each.reasons)
            for each in sorted(doubted, key=lambda each: each.level)[:_MOST_TOLD]
        ]
        if len(doubted) > _MOST_TOLD:
            remarks.append(f"{RECORD_NAME} lists all {len(doubted)} weak or unusable stretches.")
        return [*remarks, *self.damage]


def frame_name(layer: str, number: int) -> str:
    return f"{FRAMES}/{layer}-{number:06}.tiff"


def is_whole(folder: Path, record: VideoRecord) -> bool:
    """Whether no file of a result is lost, and no video cut short."""
    return all((folder / name).is_file() for name in record.names()) and all(
        (folder / name).stat().st_size == size for name, size in record.file_bytes.items()
    )


def read_video_record(folder: Path) -> VideoRecord:
    try:
        return VideoRecord.model_validate_json((folder / RECORD_NAME).read_bytes())
    except (OSError, ValidationError) as error:
        message = f"The result in {folder} cannot be read. Decompose the video again."
        raise InputError(message, code="unreadable_result") from error


def latest_video(session_path: Path, burst_id: str) -> Path | None:
    """The folder of a burst's newest finished result."""
    folders = (each / burst_id for each in (session_path / layout.RESULTS).glob("video-*"))
    records = filter(Path.is_file, (folder / RECORD_NAME for folder in folders))
    newest = max(records, key=lambda path: path.stat().st_mtime_ns, default=None)
    return newest and newest.parent
