"""One stored shot, opened for a close look: its layers, its facts and its pixel values."""

import math
import threading
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from heatlight.decompose.table import METHODS
from heatlight.errors import InputError, SessionError, UsageError
from heatlight.imaging.colour import srgb_preview, thermal_preview
from heatlight.imaging.overlay import edge_overlay
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.imaging.writing import encode_picture
from heatlight.model.arrays import ByteImage, Mask, Size, size_of
from heatlight.model.corrections import Corrections
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.hints import Hints
from heatlight.model.reference import Reference
from heatlight.storage.result import read_result
from heatlight.storage.session import Session
from heatlight.viewer.readings import Reading, colour_reading, thermal_reading
from heatlight.workflows.decomposing.preview import quick_result
from heatlight.workflows.exporting.source import prepare_shot
from heatlight.workflows.judging import judge_aligned

ResultLayer = Literal["albedo", "shading", "confidence"]
Layer = Literal["photograph", "thermal", "alignment", ResultLayer, "quick-albedo", "quick-shading"]
_PICTURE_PX = 1600
_MASK_PX = 800
_MOST_MARKS = 500  # of each kind; a file of hints may hold far more than can be drawn


@dataclass(frozen=True, slots=True, kw_only=True)
class Marks:
    """A shot's corrections, to be drawn over it."""

    version: str
    same_material: list[list[int]] = field(default_factory=list)  # x0, y0, x1, y1
    same_light: list[list[int]] = field(default_factory=list)
    reference: Reference | None = None
    mask_png: bytes | None = None  # white where masked
    problem: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ShotDetails:
    version: str
    size_px: Size
    layers: tuple[Layer, ...]
    methods: tuple[str, ...]  # those that can decompose it in seconds
    quality: Literal["good", "weak", "retake"]
    is_refused: bool  # it is decomposed only if forced
    reasons: tuple[str, ...]
    facts: tuple[Reading, ...]
    method: str | None  # of its result
    problem: str | None  # with its result
    is_up_to_date: bool  # it has a result, made with the corrections that it has now
    marks: Marks


class OpenShot:
    """Aligned as its latest result was, so that every layer has the same pixels."""

    def __init__(self, session: Session, shot_id: str) -> None:
        self._session, self._is_damaged = session, False
        try:
            prepared = prepare_shot(session, shot_id)
            self._result = read_result(prepared.result) if prepared.result else None
        except InputError:  # the shot's own faults are raised again
            prepared = prepare_shot(session, shot_id, results=())
            self._result, self._is_damaged = None, True
        self._prepared, self._pair = prepared, prepared.pair
        self.size_px = size_of(prepared.pair.visible)
        self._quick: tuple[str | None, Decomposition] | None = None
        self._judged = prepared.pair.ignored, prepared.verdict
        self._solving = threading.Lock()

    def details(self, version: str) -> ShotDetails:
        shot, record = self._prepared.shot, self._prepared.record
        absent = () if self._result else get_args(ResultLayer)
        at_hand = (None, "transient") if shot.transient else (None,)
        concerns = [concern.message for concern in shot.concerns]
        retake = any(concern.retake for concern in shot.concerns)
        kept, marks = self._marks()
        verdict = self._verdict(kept.mask)
        is_up_to_date = record is not None and (record.corrections or "") == marks.version
        return ShotDetails(
            version=version,
            size_px=self.size_px,
            layers=tuple(layer for layer in get_args(Layer) if layer not in absent),
            methods=tuple(
                name
                for name, method in METHODS.items()
                if method.needs in at_hand and not method.is_slow
            ),
            quality="retake" if retake or verdict.level == "unusable" else verdict.level,
            is_refused=verdict.level == "unusable",
            reasons=(*verdict.reasons, *concerns, *self._prepared.alignment.notes),
            facts=self._facts(),
            method=record.method if record else None,
            problem=self._result_problem(is_up_to_date),
            is_up_to_date=is_up_to_date,
            marks=marks,
        )

    def quick_result(self, corrections: Corrections | None = None) -> Decomposition:
        """By default, with the corrections that the session keeps for the shot."""
        session, shot_id = self._session, self._prepared.shot_id
        stamp = corrections.stamp() if corrections else session.corrections_stamp(shot_id)
        with self._solving:
            if not self._quick or self._quick[0] != stamp:
                wanted = corrections or session.read_corrections(stamp)
                self._quick = stamp, quick_result(self._pair, wanted)
            return self._quick[1]

    def jpeg(self, layer: Layer) -> bytes:
        return encode_picture(self._picture(layer), ".jpg")

    def readings(self, x: int, y: int, *, quick: bool = False) -> list[Reading]:
        """Every layer's value at one visible pixel; with `quick`, from the quick result."""
        pair, shot, (width, height) = self._pair, self._prepared.shot, self.size_px
        if not (0 <= x < width and 0 <= y < height):
            raise UsageError(f"({x}, {y}) is outside this {width}x{height} shot. Point at it.")
        unit = "linear RGB, clipped" if pair.clipped is not None and pair.clipped[y, x] else ""
        readings = [colour_reading("Photograph", pair.visible[y, x], unit or "linear RGB")]
        if pair.seen is None or pair.seen[y, x]:
            readings.append(thermal_reading(float(pair.thermal[y, x]), shot.thermal_camera))
        else:
            readings.append(Reading("Thermal", "not seen by the thermal camera"))
        if result := self.quick_result() if quick else self._result:
            across, down = size_of(result.albedo)
            at = y * down // height, x * across // width
            names = ("Quick albedo", "Quick shading") if quick else ("Albedo", "Shading")
            scale = "reflectance" if result.is_absolute else "relative"
            readings += [
                colour_reading(names[0], result.albedo[at], scale),
                colour_reading(names[1], result.shading[at], "relative"),
                Reading("Confidence", f"{result.confidence[at]:.2f}", "of 1"),
            ]
        return readings

    def _result_problem(self, is_up_to_date: bool) -> str | None:
        if self._is_damaged:
            return "A file of this shot's result is missing or damaged. Decompose it again."
        if not (record := self._prepared.record):
            return None
        if record.quality.level == "unusable":
            return "This result was forced from a pair that was refused. Do not rely on it."
        if not is_up_to_date:
            return "The result was made with other corrections. Decompose again to use these."
        return None

    def _verdict(self, mask: Mask | None) -> Verdict:
        """With the mask that the next decomposition will use, which may hide what is at fault."""
        judged_mask, verdict = self._judged
        if not np.array_equal(np.asarray(mask), np.asarray(judged_mask)):
            verdict = judge_aligned(Corrections(mask=mask).on(self._pair), self._prepared.alignment)
            self._judged = mask, verdict
        return verdict

    def _marks(self) -> tuple[Corrections, Marks]:
        version = self._session.corrections_stamp(self._prepared.shot_id) or ""
        try:
            kept = self._session.read_corrections(version)
        except SessionError:
            problem = "The files of this shot's corrections are damaged. Clear them to start again."
            return Corrections(), Marks(version=version, problem=problem)
        hints, mask = kept.hints or Hints(), _shrunk(kept.mask, _MASK_PX)
        return kept, Marks(
            version=version,
            same_material=hints.light[-_MOST_MARKS:].tolist(),
            same_light=hints.paint[-_MOST_MARKS:].tolist(),
            reference=kept.reference,
            mask_png=None if mask is None else encode_picture(mask.astype("u1") * 255, ".png"),
        )

    def _picture(self, layer: Layer) -> ByteImage:
        pair = self._pair
        if layer == "photograph":
            return srgb_preview(shrink_to_fit(pair.visible, _PICTURE_PX))
        if layer in ("thermal", "alignment"):
            thermal, seen = (
                shrink_to_fit(pair.thermal, _PICTURE_PX),
                _shrunk(pair.seen, _PICTURE_PX),
            )
            if layer == "thermal":
                return thermal_preview(thermal, seen)
            return edge_overlay(self._picture("photograph"), thermal, seen)
        result = self.quick_result() if layer.startswith("quick-") else self._result
        if result is None:
            raise UsageError(f"{self._prepared.shot_id} has no {layer} yet. Decompose it first.")
        image = shrink_to_fit(getattr(result, layer.removeprefix("quick-")), _PICTURE_PX)
        if layer == "confidence":
            return (np.clip(image, 0, 1) * 255).astype(np.uint8)
        picture = srgb_preview(image, white=1.0 if layer.endswith("albedo") else None)
        return _chequered(picture, _shrunk(pair.seen, max(image.shape[:2])))

    def _facts(self) -> tuple[Reading, ...]:
        shot, distance_m = self._prepared.shot, self._prepared.distance_m
        facts = [Reading("Size", "{}×{}".format(*size_of(self._pair.visible)), "px")]
        if shot.source_name:
            facts.append(Reading("Source", shot.source_name))
        if times := [f"{take.exposure_s * 1e3:.3g}" for take in shot.visible if take.exposure_s]:
            span = times[0] if len(times) == 1 else f"{times[0]} to {times[-1]}"
            facts.append(Reading(f"Exposures ({len(times)})", span, "ms"))
        if shot.skew_s is not None:
            facts.append(Reading("Skew", f"{shot.skew_s * 1e3:+.1f}", "ms"))
        if distance_m is not None:
            distance = ("infinity",) if math.isinf(distance_m) else (f"{distance_m:g}", "m")
            facts.append(Reading("Distance", *distance))
        if self._result:
            facts.append(Reading("Method", self._result.method))
        return tuple(facts)


def _shrunk(mask: Mask | None, longest_side_px: int) -> Mask | None:
    return None if mask is None else shrink_to_fit(mask.astype(np.float32), longest_side_px) > 0.5


def _chequered(picture: ByteImage, seen: Mask | None) -> ByteImage:
    """Where the thermal camera saw nothing, the shadows stay, so no result is shown."""
    if seen is not None:
        rows, columns = np.nonzero(~seen)
        side_px = max(picture.shape[:2]) // 60 + 1
        greys = np.where((rows // side_px + columns // side_px) % 2, 160, 200).astype(np.uint8)
        picture[rows, columns] = greys[:, None]
    return picture
