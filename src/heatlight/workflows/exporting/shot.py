"""One shot of a data set: aligned as its result was, described, and written to its folder."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE, Labeller
from heatlight.errors import InputError
from heatlight.imaging.radiometry import ZERO_CELSIUS_K, to_kelvin
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.model.arrays import FloatImage, Mask, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.decomposition import Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.shot import Shot
from heatlight.storage import result as stored
from heatlight.storage.result import OPTIONAL_NAMES, RECORD_NAME, RESULT_NAMES, ResultRecord
from heatlight.storage.session import Annotation, Session
from heatlight.workflows.decomposing.one_pair import aligned_as
from heatlight.workflows.decomposing.solving import judge_aligned, thermal_view
from heatlight.workflows.exporting.folder import DESCRIPTION_NAME, crc32
from heatlight.workflows.exporting.privacy import Privacy

_Json = dict[str, Any]
SHOT_FILE_NAMES = (
    *("visible.tiff", "thermal.tiff", "thermal_aligned.tiff", "temperature.tiff"),
    *("seen.png", "clipped.png", "edge_labels.png", "point_pairs.csv"),
    *(DESCRIPTION_NAME, *RESULT_NAMES, *OPTIONAL_NAMES),
)
_LEAST_CONFIDENCE = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class PreparedShot:
    shot_id: str
    checksum: str
    shot: Shot
    pair: AlignedPair
    calibration: Calibration | None
    alignment: AlignmentReport
    verdict: Verdict
    result: Path | None
    record: ResultRecord | None

    @property
    def has_labels(self) -> bool:
        """The labels of a pair that cannot work would be noise that looks like data."""
        return self.verdict.level != "unusable"

    def description(self, annotation: Annotation, privacy: Privacy) -> _Json:
        """What shot.json holds, but for the checksums of the files."""
        shot, distance_m = self.shot, self.alignment.distance_m
        details = {
            "source": shot.source_name,
            "rig": shot.rig_name,
            "size_px": size_of(self.pair.visible),
            "thermal_pixel_px": self.pair.thermal_pixel_px,
            "exposures_s": [take.exposure_s for take in shot.visible],
            "skew_s": shot.skew_s,
            "shutter": shot.shutter,
            "distance_m": "infinity" if distance_m == math.inf else distance_m,
            "visible_camera": privacy.camera(shot.visible_camera),
            "thermal_camera": privacy.camera(shot.thermal_camera),
            "calibration": self.calibration and self.calibration.model_dump(),
            "alignment": self.alignment,
            "verdict": self.verdict,
            "concerns": shot.concerns,
            "has_labels": self.has_labels,
            "method": self.record and self.record.method,
        }
        return {
            "shot_id": self.shot_id,
            "shot_crc32": self.checksum,
            "taken_at": shot.taken_at.isoformat(),
            "note": privacy.text(annotation.note, shot),
            "tags": [privacy.text(tag, shot) for tag in annotation.tags],
            **privacy.record(_plain(details), shot),
            **({"location": _plain(shot.location)} if privacy.include_location else {}),
        }

    def write(self, folder: Path, description: _Json, privacy: Privacy) -> None:
        """Fill an empty folder."""
        shot, pair = self.shot, self.pair
        write_tiff(folder / "visible.tiff", pair.visible)
        write_tiff(folder / "thermal.tiff", shot.thermal.pixels_dn)
        write_tiff(folder / "thermal_aligned.tiff", pair.thermal)
        if radiometry := shot.thermal_camera.radiometry:
            kelvin = to_kelvin(shot.thermal.pixels_dn, radiometry)
            write_tiff(folder / "temperature.tiff", kelvin - np.float32(ZERO_CELSIUS_K))
        if pair.disparity_px is not None:
            write_tiff(folder / stored.DISPARITY_NAME, pair.disparity_px)
        for name, mask in (seen_and_clipped(pair) | {"ignored": pair.ignored}).items():
            if mask is not None:
                write_png(folder / f"{name}.png", mask * np.uint8(255))
        if self.has_labels:
            confidence = stored.read_result(self.result).confidence if self.result else None
            _write_labels(folder, confident_labeller(pair, confidence))
        if self.result and self.record:
            record = _copy_result(self.result, self.record, pair, folder)
            # The hashes are not redacted, though one may happen to contain a serial's digits.
            public = privacy.record(record.plain(), shot) | record.identity().model_dump()
            _write_json(folder / RECORD_NAME, public)
        checksums = {file.name: crc32(file.read_bytes()) for file in sorted(folder.iterdir())}
        _write_json(folder / DESCRIPTION_NAME, description | {"files_crc32": checksums})


def prepare_shot(
    session: Session,
    shot_id: str,
    *,
    calibration: Calibration | None = None,
    results: Iterable[Path] | None = None,
) -> PreparedShot:
    """A shot with the first of `results` that is its own; by default, with its latest.

    It is aligned by `calibration`, or else as that result was, or else by its own calibration.
    """
    shot, checksum = session.read_shot(shot_id), session.shot_checksum(shot_id) or ""
    results = session.results(shot_id) if results is None else results
    result = next((folder for folder in results if session.is_source_of(shot_id, folder)), None)
    record = stored.read_record(result) if result else None
    used = record.options if record else stored.UsedOptions()
    pair, alignment = aligned_as(shot, result or session.path, used, calibration)
    verdict = judge_aligned(pair, alignment)
    geometry = calibration or used.calibration or shot.calibration
    return PreparedShot(shot_id, checksum, shot, pair, geometry, alignment, verdict, result, record)


def seen_and_clipped(pair: AlignedPair) -> dict[str, Mask]:
    shape = pair.thermal.shape
    return {
        "seen": np.ones(shape, bool) if pair.seen is None else pair.seen,
        "clipped": np.zeros(shape, bool) if pair.clipped is None else pair.clipped,
    }


def confident_labeller(pair: AlignedPair, confidence: FloatImage | None) -> Labeller:
    """It labels nothing where the ordinal rules are not to be trusted, as in the sky."""
    if confidence is None:  # it has not been decomposed
        confidence = decompose_pair(pair, method="direct").confidence
    ignored = (confidence < _LEAST_CONFIDENCE) | (False if pair.ignored is None else pair.ignored)
    return Labeller(replace(pair, ignored=ignored))


def _write_labels(folder: Path, labeller: Labeller) -> None:
    edges = labeller.edges()
    picture = np.select([edges == SHADING_EDGE, edges == ALBEDO_EDGE], [255, 128])
    write_png(folder / "edge_labels.png", picture.astype(np.uint8))
    with (folder / "point_pairs.csv").open("w", encoding="utf-8") as file:
        print("brighter_x,brighter_y,darker_x,darker_y,higher_in", file=file)
        for points, label in zip(*labeller.point_pairs(np.random.default_rng(0)), strict=True):
            layer = "shading" if label == SHADING_EDGE else "albedo"
            print(*points.flat, layer, sep=",", file=file)


def _copy_result(result: Path, record: ResultRecord, pair: AlignedPair, to: Path) -> ResultRecord:
    """Copy the pictures, and return the record that describes the copies."""
    for name in {*RESULT_NAMES, *[stored.DEPTH_NAME] * record.options.depth} - {RECORD_NAME}:
        try:
            content = (result / name).read_bytes()
        except OSError as error:  # not to be taken for a failure of the export's disk
            raise InputError(
                f"Cannot read {result / name}: {error.strerror}. Decompose the shot again."
            ) from error
        (to / name).write_bytes(content)
    view = thermal_view(pair)
    if record.unseen_fraction is None and not view.all():  # the earliest results left it opaque
        opacity = view * np.uint8(255)
        write_png(to / "albedo.png", np.dstack([read_pixels(to / "albedo.png"), opacity]))
    sizes = {file.name: file.stat().st_size for file in to.iterdir()}
    update = {
        "file_bytes": {name: sizes[name] for name in record.file_bytes if name in sizes},
        "unseen_fraction": round(1 - float(view.mean()), 4),
    }
    return record.model_copy(update=update)


def _plain(value: object) -> Any:
    return json.loads(to_json(value, inf_nan_mode="null"))


def _write_json(path: Path, record: _Json) -> None:
    path.write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
