"""A decomposition as a folder of files, the record in its result.json, and which is the latest."""

import json
import math
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tifffile
from pydantic import BaseModel, ValidationError, field_serializer, field_validator
from pydantic_core import to_json

from heatlight.atomic import PARTIAL_SUFFIX, name_when_finished, staged_directory
from heatlight.errors import InputError
from heatlight.imaging.colour import srgb_preview
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.sheets import first_panel, shrink_to_fit
from heatlight.model.arrays import ByteImage, FloatImage, Size, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import FileReading, Setting
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.frame import Band
from heatlight.model.pair import AlignmentReport
from heatlight.model.shot import Concern, Shot

FORMAT_VERSION = 1
RECORD_NAME = "result.json"
LAYERS = ("albedo", "shading", "confidence")
RESULT_NAMES = (
    *(f"{name}.tiff" for name in LAYERS),
    *("albedo.png", "shading.png", "overview.png", RECORD_NAME),
)
DISPARITY_NAME = "disparity.tiff"  # where parallax was corrected
# A batch or a session keeps these inputs with a result, so that its pair can be made again.
MASK_NAME, DEPTH_NAME = "ignored.png", "depth.tiff"
OPTIONAL_NAMES = (DISPARITY_NAME, MASK_NAME, DEPTH_NAME)
PANEL_PX = 640  # the longest side of a picture in overview.png
_MUCH_UNSEEN = 0.15


class UsedOptions(BaseModel, frozen=True):
    """What the user gave, as far as it is needed to make the same pair again."""

    calibration: Calibration | None = None
    distance_m: float | None = None
    refine: bool = True
    masked: bool = False
    depth: bool = False  # a depth map was given
    hints: int = 0  # how many
    reference: str | None = None

    @field_serializer("calibration")
    def _geometry_only(self, calibration: Calibration | None) -> Any:
        return calibration and calibration.model_dump(exclude={"views", "rejected"})

    @field_serializer("distance_m")
    def _infinity_as_text(self, distance_m: float | None) -> float | str | None:
        return "infinity" if distance_m == math.inf else distance_m


class ResultIdentity(BaseModel, frozen=True):
    """What a result in a session or a batch was made from. The oldest have only a key."""

    key: str | None = None  # stands for the settings
    shot_crc32: str | None = None  # a stored shot's checksum
    corrections: str | None = None  # the stamp of those that the session kept for it
    files_sha256: tuple[str, ...] = ()  # of image files


class Consistency(BaseModel, frozen=True):
    """How `--consistent` tied a result to others."""

    group: str  # the same in all the results that share a scale
    tied_to: tuple[str, ...]  # the shots that it shares points with; none if it could not be tied


class ResultRecord(ResultIdentity, frozen=True):
    """What result.json holds. A field that format 1 did not always have needs a default."""

    format_version: Literal[1] = 1
    source: str
    method: str
    settings: dict[str, Setting]
    seed: int
    device: str
    size_px: Size
    scale: Literal["absolute", "relative"] = "relative"  # absolute: the albedo is reflectance
    consistency: Consistency | None = None
    unseen_fraction: float | None = None  # of the photograph, which had no thermal view
    reading: dict[Band, FileReading] = {}
    options: UsedOptions
    forced: bool
    quality: Verdict
    alignment: AlignmentReport
    concerns: tuple[Concern, ...]
    versions: dict[str, str | None]
    timings: dict[str, float]  # seconds
    loss_history: tuple[float, ...]
    earlier_kept_in: str | None = None  # another photograph's result, which was in this folder
    file_bytes: dict[str, int] = {}

    @field_validator("quality", "loss_history", mode="before")
    @classmethod
    def _null_as_nan(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cls._null_as_nan(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(cls._null_as_nan, value))
        return math.nan if value is None else value

    def identity(self) -> ResultIdentity:
        return ResultIdentity(**{name: getattr(self, name) for name in ResultIdentity.model_fields})

    def plain(self) -> dict[str, Any]:
        """As result.json has it, with null for a number that is not finite."""
        return json.loads(to_json(self.model_dump(), inf_nan_mode="null"))

    def remarks(self) -> list[str]:
        """What the user should know about this result."""
        remarks = [concern.message for concern in self.concerns]
        if self.unseen_fraction and self.unseen_fraction >= _MUCH_UNSEEN:
            remarks.append(
                f"About {5 * round(20 * self.unseen_fraction)}% of the photograph had no thermal "
                "view. Its shadows may stay in albedo.tiff, and albedo.png is transparent there."
            )
        if self.earlier_kept_in:
            remarks.append(
                f"The folder held another photograph's result, now in its {self.earlier_kept_in}."
            )
        return [*remarks, *self.alignment.notes, *self.quality.reasons]


class ResultJson(dict[str, Any]):
    """result.json as a dict, which also has each field of `ResultRecord` as a typed attribute."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as pickle and copy ask of an empty one
            raise AttributeError(name)
        return getattr(ResultRecord(**self), name)


def publish_result(folder: Path, write_files: Callable[[Path], ResultRecord]) -> ResultRecord:
    """Write a result whole, or not at all. `write_files` fills a folder and gives its record.

    Returns the record as it was written, with the files' sizes.
    """
    earlier = old.file_bytes.keys() & OPTIONAL_NAMES if (old := record_in(folder)) else set()
    with staged_directory(folder, last=RECORD_NAME) as staging:
        record = write_files(staging)
        file_bytes = {file.name: file.stat().st_size for file in sorted(staging.iterdir())}
        record = record.model_copy(update={"file_bytes": file_bytes})
        text = json.dumps(record.plain(), indent=2) + "\n"
        (staging / RECORD_NAME).write_text(text, encoding="utf-8")
    for name in earlier - file_bytes.keys():
        (folder / name).unlink(missing_ok=True)
    return record


def copy_result(source: Path, destination: Path, record: ResultRecord) -> None:
    """Copy a whole result's files, with `record` as their record."""

    def copy_files(staging: Path) -> ResultRecord:
        for name in record.file_bytes.keys() & {*RESULT_NAMES, *OPTIONAL_NAMES}:
            shutil.copyfile(source / name, staging / name)
        return record

    publish_result(destination, copy_files)


def remove_leftovers(finished: Collection[Path]) -> None:
    """Delete what killed runs left half written in or beside these finished results."""
    for folder in {*finished, *(each.parent for each in finished)}:
        for path in folder.glob(f".*.*{PARTIAL_SUFFIX}"):
            if folder in finished or name_when_finished(path) in finished:
                shutil.rmtree(path, ignore_errors=True)


def read_record(folder: str | Path) -> ResultRecord:
    """The record of the result in this folder."""
    try:
        content = json.loads(Path(folder, RECORD_NAME).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"A newer heatlight wrote the result in {folder}. Upgrade to read it.")
        return ResultRecord.model_validate(content)
    except ValidationError as error:
        raise _unreadable(folder, f"{RECORD_NAME} is not valid") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _unreadable(folder, error) from error


def record_in(folder: Path) -> ResultRecord | None:
    """The same, or None where there is none to read."""
    with suppress(InputError):
        return read_record(folder)
    return None


def read_whole_record(folder: Path) -> ResultRecord:
    """`read_record`, unless a file is lost, or cut short as by an interrupted copy."""
    record = read_record(folder)
    for name, size in record.file_bytes.items():
        if not (folder / name).is_file():
            raise _unreadable(folder, f"{name} is missing")
        if (folder / name).stat().st_size != size:
            raise _unreadable(folder, f"{name} has changed")
    return record


def whole_record_in(folder: Path) -> ResultRecord | None:
    """The same, or None where there is no whole result."""
    with suppress(InputError):
        return read_whole_record(folder)
    return None


def read_result(folder: str | Path) -> Decomposition:
    """The decomposition that was written to this folder."""
    record = read_record(folder)
    try:
        layers: dict[str, Any] = {
            name: tifffile.imread(Path(folder, f"{name}.tiff")) for name in LAYERS
        }
    except (OSError, ValueError) as error:
        raise _unreadable(folder, error) from error
    names = ("method", "seed", "device", "settings", "loss_history")
    shared = {name: getattr(record, name) for name in names}
    return Decomposition(**layers, **shared, is_absolute=record.scale == "absolute")


def overview_photograph(visible: FloatImage) -> ByteImage:
    """The first panel of overview.png. It must not change, since results are known by it."""
    return srgb_preview(shrink_to_fit(visible, PANEL_PX))


def is_result_of(folder: Path, shot: Shot) -> bool:
    """Whether the result's overview shows this shot's photograph, to within rounding.

    It is the only test for a result that does not name its source, as the oldest do not.
    Albedo times shading cannot tell, as for some methods it only approximates the photograph.
    """
    own = overview_photograph(develop_visible(shot.visible, shot.visible_camera)[0])
    try:
        shown = first_panel(read_pixels(folder / "overview.png"), size_of(own))
    except InputError as error:
        raise _unreadable(folder, "overview.png is missing or damaged") from error
    return shown.shape == own.shape and bool(np.abs(shown.astype(int) - own).max() <= 1)


def _unreadable(folder: str | Path, error: Exception | str) -> InputError:
    return InputError(f"The result in {folder} cannot be read ({error}). Decompose the pair again.")
