"""One shot's folder in an exported data set."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from heatlight.decompose.paper.labels import (
    ALBEDO_EDGE,
    SHADING_EDGE,
    edge_labels,
    point_pair_labels,
)
from heatlight.errors import InputError
from heatlight.imaging.radiometry import ZERO_CELSIUS_K, to_kelvin
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.model.arrays import Mask, size_of
from heatlight.model.camera_info import CameraInfo
from heatlight.model.pair import AlignedPair
from heatlight.storage.result import MASK_NAME, RECORD_NAME, RESULT_NAMES, ResultRecord
from heatlight.storage.session import Annotation
from heatlight.workflows.decomposing.results import thermal_view
from heatlight.workflows.exporting.marker import checksum_of
from heatlight.workflows.exporting.privacy import Privacy, without_folders, without_serials
from heatlight.workflows.exporting.source import PreparedShot

_Json = dict[str, Any]
DESCRIPTION_NAME = "shot.json"
TEXT_NAMES = (DESCRIPTION_NAME, RECORD_NAME)
SHOT_FILE_NAMES = (
    *("visible.tiff", "thermal.tiff", "thermal_aligned.tiff", "temperature.tiff"),
    *("seen.png", "clipped.png", "edge_labels.png", "point_pairs.csv", DESCRIPTION_NAME),
    *RESULT_NAMES,
    MASK_NAME,
)
SHADING_EDGE_GREY = 255
ALBEDO_EDGE_GREY = 128
# The corners, file names and advice of a calibration stay at home.
_CALIBRATION_DETAILS = ("views", "rejected", "quality")


@dataclass(frozen=True, slots=True, eq=False)
class ShotExport:
    prepared: PreparedShot
    annotation: Annotation
    privacy: Privacy

    def write(self, folder: Path) -> _Json:
        """Fill an empty folder, and return what its shot.json holds."""
        shot, pair = self.prepared.shot, self.prepared.pair
        write_tiff(folder / "visible.tiff", pair.visible)
        write_tiff(folder / "thermal.tiff", shot.thermal.pixels_dn)
        write_tiff(folder / "thermal_aligned.tiff", pair.thermal)
        if radiometry := shot.thermal_camera.radiometry:
            kelvin = to_kelvin(shot.thermal.pixels_dn, radiometry)
            write_tiff(folder / "temperature.tiff", kelvin - np.float32(ZERO_CELSIUS_K))
        _write_mask(folder / "seen.png", True if pair.seen is None else pair.seen, pair)
        _write_mask(folder / "clipped.png", False if pair.clipped is None else pair.clipped, pair)
        if pair.ignored is not None:
            _write_mask(folder / MASK_NAME, pair.ignored, pair)
        if self.prepared.has_labels:
            _write_labels(folder, pair)
        if (result := self.prepared.result) and (record := self.prepared.record):
            self._write_result(result, record, folder)
        checksums = {file.name: checksum_of(file) for file in sorted(folder.iterdir())}
        description = self._description() | {"files_crc32": checksums}
        _write_json(folder / DESCRIPTION_NAME, description)
        return description

    def _write_result(self, result: Path, record: ResultRecord, folder: Path) -> None:
        _copy_images(result, folder)
        view = thermal_view(self.prepared.pair)
        if record.unseen_fraction is None and not view.all():  # 0.1.0 left it opaque
            opacity = view.astype(np.uint8) * np.uint8(255)
            write_png(
                folder / "albedo.png", np.dstack([read_pixels(folder / "albedo.png"), opacity])
            )
        sizes = {name: (folder / name).stat().st_size for name in record.file_bytes}
        record = record.model_copy(
            update={"file_bytes": sizes, "unseen_fraction": round(1 - float(view.mean()), 4)}
        )
        public = self._public(without_folders(_trimmed(record.plain())))
        # A digest can hold a serial's digits by chance.
        _write_json(folder / RECORD_NAME, public | record.identity().model_dump())

    def _description(self) -> _Json:
        prepared, shot = self.prepared, self.prepared.shot
        calibration = prepared.calibration and prepared.calibration.model_dump()
        details = {
            "source": shot.source_name,
            "rig": shot.rig_name,
            "size_px": size_of(prepared.pair.visible),
            "thermal_pixel_px": prepared.pair.thermal_pixel_px,
            "exposures_s": [take.exposure_s for take in shot.visible],
            "skew_s": shot.skew_s,
            "shutter": shot.shutter,
            "distance_m": "infinity" if prepared.distance_m == math.inf else prepared.distance_m,
            "visible_camera": self._camera(shot.visible_camera),
            "thermal_camera": self._camera(shot.thermal_camera),
            "calibration": calibration,
            "alignment": prepared.alignment,
            "verdict": prepared.verdict,
            "concerns": shot.concerns,
            "has_labels": prepared.has_labels,
            "method": prepared.record and prepared.record.method,
        }
        return {
            "shot_id": prepared.shot_id,
            "shot_crc32": prepared.checksum,
            "taken_at": shot.taken_at.isoformat(),
            **self._public({"note": self.annotation.note, "tags": self.annotation.tags}),
            **self._public(without_folders(_trimmed(_plain(details)))),
            **({"location": _plain(shot.location)} if self.privacy.include_location else {}),
        }

    def _camera(self, camera: CameraInfo) -> _Json:
        described = asdict(camera) | {"settings": self.privacy.settings(camera)}
        if not self.privacy.include_serials:
            del described["serial"]
        return described

    def _public(self, record: _Json) -> _Json:
        shot = self.prepared.shot
        serials = self.privacy.serials_to_hide(shot.visible_camera, shot.thermal_camera)
        return without_serials(record, serials)


def _write_mask(path: Path, mask: Mask | bool, pair: AlignedPair) -> None:
    write_png(path, np.broadcast_to(mask, pair.thermal.shape).astype(np.uint8) * np.uint8(255))


def _write_labels(folder: Path, pair: AlignedPair) -> None:
    edges = edge_labels(pair)
    picture = np.zeros(edges.shape, np.uint8)
    picture[edges == SHADING_EDGE] = SHADING_EDGE_GREY
    picture[edges == ALBEDO_EDGE] = ALBEDO_EDGE_GREY
    write_png(folder / "edge_labels.png", picture)
    pairs = point_pair_labels(pair)
    points = np.hstack([pairs.brighter_xy, pairs.darker_xy]).tolist()
    with (folder / "point_pairs.csv").open("w", encoding="utf-8") as file:
        print("brighter_x,brighter_y,darker_x,darker_y,higher_in", file=file)
        for row, is_shading in zip(points, pairs.is_shading, strict=True):
            print(*row, "shading" if is_shading else "albedo", sep=",", file=file)


def _copy_images(result: Path, folder: Path) -> None:
    for name in RESULT_NAMES:
        if name != RECORD_NAME:
            try:
                content = (result / name).read_bytes()
            except OSError as error:  # not to be taken for a failure of the export's disk
                raise InputError(
                    f"Cannot read {result / name}: {error.strerror}. Decompose the shot again."
                ) from error
            (folder / name).write_bytes(content)


def _trimmed(record: Any) -> Any:
    """The record with each calibration in it cut down to its geometry."""
    if not isinstance(record, dict):
        return record
    left_out = _CALIBRATION_DETAILS if "visible_from_thermal" in record else ()
    return {key: _trimmed(value) for key, value in record.items() if key not in left_out}


def _plain(value: object) -> Any:
    return json.loads(to_json(value, inf_nan_mode="null"))


def _write_json(path: Path, record: _Json) -> None:
    path.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
