"""One stored shot, opened for a close look: its layers, its facts and its pixel values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from heatlight.decompose.table import METHODS
from heatlight.errors import UsageError
from heatlight.imaging.colour import srgb_preview, thermal_preview
from heatlight.imaging.overlay import edge_overlay
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.imaging.writing import encode_picture
from heatlight.model.arrays import ByteImage, Size, size_of
from heatlight.storage.result import read_result
from heatlight.storage.session import Session
from heatlight.viewer.readings import Reading, colour_reading, thermal_reading
from heatlight.workflows.exporting.source import prepare_shot

Layer = Literal["photograph", "thermal", "alignment", "albedo", "shading", "confidence"]
_PICTURE_PX = 1600


@dataclass(frozen=True, slots=True, kw_only=True)
class ShotDetails:
    size_px: Size
    layers: tuple[Layer, ...]
    methods: tuple[str, ...]  # those that can decompose it in seconds
    quality: Literal["good", "weak", "retake"]
    is_refused: bool  # it is decomposed only if forced
    reasons: tuple[str, ...]
    facts: tuple[Reading, ...]


class OpenShot:
    """Aligned as its latest result was, so that every layer has the same pixels."""

    def __init__(self, session: Session, shot_id: str) -> None:
        self._prepared = prepared = prepare_shot(session, shot_id)
        self._pair = prepared.pair
        self._result = read_result(prepared.result) if prepared.result else None

    def details(self) -> ShotDetails:
        shot, verdict = self._prepared.shot, self._prepared.verdict
        results: tuple[Layer, ...] = ("albedo", "shading", "confidence") if self._result else ()
        at_hand = (None, "transient") if shot.transient else (None,)
        concerns = [concern.message for concern in shot.concerns]
        retake = any(concern.retake for concern in shot.concerns)
        return ShotDetails(
            size_px=size_of(self._pair.visible),
            layers=("photograph", "thermal", "alignment", *results),
            methods=tuple(
                name
                for name, method in METHODS.items()
                if method.needs in at_hand and not method.is_slow
            ),
            quality="retake" if retake or verdict.level == "unusable" else verdict.level,
            is_refused=verdict.level == "unusable",
            reasons=(*verdict.reasons, *concerns, *self._prepared.alignment.notes),
            facts=self._facts(),
        )

    def jpeg(self, layer: Layer) -> bytes:
        return encode_picture(self._picture(layer), ".jpg")

    def readings(self, x: int, y: int) -> list[Reading]:
        """Every layer's value at one visible pixel."""
        pair, result, shot = self._pair, self._result, self._prepared.shot
        width, height = size_of(pair.visible)
        if not (0 <= x < width and 0 <= y < height):
            raise UsageError(f"({x}, {y}) is outside this {width}x{height} shot. Point at it.")
        unit = "linear RGB, clipped" if pair.clipped is not None and pair.clipped[y, x] else ""
        readings = [colour_reading("Photograph", pair.visible[y, x], unit or "linear RGB")]
        if pair.seen is None or pair.seen[y, x]:
            readings.append(thermal_reading(float(pair.thermal[y, x]), shot.thermal_camera))
        else:
            readings.append(Reading("Thermal", "not seen by the thermal camera"))
        if result:
            readings += [
                colour_reading("Albedo", result.albedo[y, x], "relative"),
                colour_reading("Shading", result.shading[y, x], "relative"),
                Reading("Confidence", f"{result.confidence[y, x]:.2f}", "of 1"),
            ]
        return readings

    def _picture(self, layer: Layer) -> ByteImage:
        pair = self._pair
        if layer == "photograph":
            return srgb_preview(shrink_to_fit(pair.visible, _PICTURE_PX))
        if layer in ("thermal", "alignment"):
            thermal, seen = shrink_to_fit(pair.thermal, _PICTURE_PX), pair.seen
            if seen is not None:
                seen = shrink_to_fit(seen.astype(np.float32), _PICTURE_PX) > 0.5
            if layer == "thermal":
                return thermal_preview(thermal, seen)
            return edge_overlay(self._picture("photograph"), thermal, seen)
        if self._result is None:
            raise UsageError(f"{self._prepared.shot_id} has no {layer} yet. Decompose it first.")
        image = shrink_to_fit(getattr(self._result, layer), _PICTURE_PX)
        if layer == "confidence":
            return (np.clip(image, 0, 1) * 255).astype(np.uint8)
        return srgb_preview(image)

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
