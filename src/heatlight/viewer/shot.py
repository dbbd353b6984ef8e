"""One stored shot or burst, opened for a close look: its layers, facts and pixel values."""

import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from heatlight.decompose.methods import quick_result
from heatlight.decompose.table import METHODS
from heatlight.errors import InputError, SessionError, UsageError
from heatlight.imaging.colour import srgb_preview, thermal_preview
from heatlight.imaging.quick_look import develop_quickly, quick_jpeg
from heatlight.imaging.sheets import edge_overlay, shrink_to_fit
from heatlight.imaging.writing import encode_picture
from heatlight.model.arrays import ByteImage, Mask, size_of
from heatlight.model.corrections import Corrections
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.shot import Shot
from heatlight.storage.burst_file import Burst, read_part
from heatlight.storage.freshness import Freshness
from heatlight.storage.result import LAYERS, read_result
from heatlight.storage.session import Session
from heatlight.storage.video_result import VIDEOS, VideoRecord, is_whole, read_video_record
from heatlight.viewer import readings
from heatlight.viewer.marks import marks_of
from heatlight.viewer.readings import Reading
from heatlight.viewer.stored import Document, is_burst
from heatlight.workflows.capturing.burst import burst_concerns
from heatlight.workflows.decomposing.solving import judge_aligned
from heatlight.workflows.exporting.shot import prepare_shot

PICTURE_PX = 1600
_MASK_PX = 800


class OpenShot:
    """Aligned as its latest result was, so that every layer has the same pixels."""

    def __init__(self, session: Session, shot_id: str) -> None:
        self._session, self._id, self._problem = session, shot_id, None
        try:
            prepared = prepare_shot(session, shot_id)
            self._result = read_result(prepared.result) if prepared.result else None
        except InputError:  # the shot's own faults are raised again
            prepared = prepare_shot(session, shot_id, results=())
            self._result = None
            self._problem = "A file of its result is missing or damaged. Decompose it again."
        if prepared.record and prepared.record.quality.level == "unusable":
            self._problem = "This result was forced from a refused pair. Do not rely on it."
        self._prepared, self._pair = prepared, prepared.pair
        self.size_px = size_of(prepared.pair.visible)
        self._layers = ["photograph", "thermal", "alignment"]
        self._layers += ["disparity"] if prepared.pair.disparity_px is not None else []
        self._layers += [*(LAYERS if self._result else ()), "quick-albedo", "quick-shading"]
        self._quick: tuple[str | None, Decomposition] | None = None
        self._judged = prepared.pair.ignored, prepared.verdict
        self._solving = threading.Lock()

    def details(self) -> Document:
        shot_id, shot, record = self._id, self._prepared.shot, self._prepared.record
        at_hand = (None, "transient") if shot.transient else (None,)
        retake = any(concern.retake for concern in shot.concerns)
        marks_version, marks_problem = self._session.corrections_stamp(shot_id) or "", None
        try:
            kept = self._session.read_corrections(marks_version)
        except SessionError:
            kept = Corrections()
            marks_problem = "The files of this shot's corrections are damaged. Clear them."
        verdict, mask = self._verdict(kept.mask), _shrunk(kept.mask, _MASK_PX)
        outdated = Freshness(self._session).why_outdated(shot_id, record) if record else None
        # A result repeats the shot's concerns, and adds its own, such as patches that disagree.
        concerns = (*shot.concerns, *(record.concerns if record and not outdated else ()))
        messages = dict.fromkeys(concern.message for concern in concerns)
        return {
            "size_px": self.size_px,
            "layers": self._layers,
            "methods": [
                name for name, m in METHODS.items() if m.needs in at_hand and not m.is_slow
            ],
            "quality": "retake" if retake or verdict.level == "unusable" else verdict.level,
            "is_refused": verdict.level == "unusable",  # it is then decomposed only if forced
            "reasons": [*verdict.reasons, *messages, *self._prepared.alignment.notes],
            "facts": self._facts(),
            "method": record and record.method,
            "problem": self._problem or (outdated and outdated.message),
            "is_up_to_date": record is not None and not outdated,
            "marks": marks_of(kept),
            "marks_version": marks_version,
            "marks_problem": marks_problem,
            "mask_png": None if mask is None else encode_picture(mask.astype("u1") * 255, ".png"),
        }

    def quick_result(self, corrections: Corrections | None = None) -> Decomposition:
        """By default, with the corrections that the session keeps for the shot."""
        stamp = corrections.stamp() if corrections else self._session.corrections_stamp(self._id)
        with self._solving:
            if not self._quick or self._quick[0] != stamp:
                wanted = corrections or self._session.read_corrections(stamp)
                self._quick = stamp, quick_result(self._pair, wanted)
            return self._quick[1]

    def jpeg(self, layer: str) -> bytes:
        if layer not in self._layers:
            raise UsageError(f"{self._id} has no {layer} yet. Decompose it first.")
        return encode_picture(self._picture(layer), ".jpg")

    def readings(self, x: int, y: int, *, quick: bool = False) -> list[Reading]:
        """Every layer's value at one visible pixel; with `quick`, from the quick result."""
        pair, shot, (width, height) = self._pair, self._prepared.shot, self.size_px
        if not (0 <= x < width and 0 <= y < height):
            raise UsageError(f"({x}, {y}) is outside this {width}x{height} shot. Point at it.")
        unit = "linear RGB, clipped" if pair.clipped is not None and pair.clipped[y, x] else ""
        rows = [Reading("Pixel", f"{x}, {y}", "x, y")]
        rows += [readings.colour_reading("Photograph", pair.visible[y, x], unit or "linear RGB")]
        if pair.seen is None or pair.seen[y, x]:
            rows.append(readings.thermal_reading(float(pair.thermal[y, x]), shot.thermal_camera))
        else:
            rows.append(Reading("Thermal", "not seen by the thermal camera"))
        if pair.disparity_px is not None:
            rows.append(Reading("Disparity", f"{pair.disparity_px[y, x]:+.1f}", "px"))
        if result := self.quick_result() if quick else self._result:
            across, down = size_of(result.albedo)
            at = y * down // height, x * across // width
            names = ("Quick albedo", "Quick shading") if quick else ("Albedo", "Shading")
            scale = "reflectance" if result.is_absolute else "relative"
            rows += [
                readings.colour_reading(names[0], result.albedo[at], scale),
                readings.colour_reading(names[1], result.shading[at], "relative"),
                Reading("Confidence", f"{result.confidence[at]:.2f}", "of 1"),
            ]
        return rows

    def _verdict(self, mask: Mask | None) -> Verdict:
        """With the mask that the next decomposition will use, which may hide what is at fault."""
        judged_mask, verdict = self._judged
        if not np.array_equal(np.asarray(mask), np.asarray(judged_mask)):
            verdict = judge_aligned(Corrections(mask=mask).on(self._pair), self._prepared.alignment)
            self._judged = mask, verdict
        return verdict

    def _picture(self, layer: str) -> ByteImage:
        pair = self._pair
        if layer == "photograph":
            white = 1.0 if _is_dark(self._prepared.shot) else None
            return srgb_preview(shrink_to_fit(pair.visible, PICTURE_PX), white=white)
        if layer == "disparity" and pair.disparity_px is not None:
            return thermal_preview(shrink_to_fit(pair.disparity_px, PICTURE_PX))
        if layer in ("thermal", "alignment"):
            thermal = shrink_to_fit(pair.thermal, PICTURE_PX)
            seen = _shrunk(pair.seen, PICTURE_PX)
            if layer == "thermal":
                return thermal_preview(thermal, seen)
            return edge_overlay(self._picture("photograph"), thermal, seen)
        result = self.quick_result() if layer.startswith("quick-") else self._result
        image = shrink_to_fit(getattr(result, layer.removeprefix("quick-")), PICTURE_PX)
        if layer == "confidence":
            return (np.clip(image, 0, 1) * 255).astype(np.uint8)
        picture = srgb_preview(image, white=1.0 if layer.endswith("albedo") else None)
        return _chequered(picture, _shrunk(pair.seen, max(image.shape[:2])))

    def _facts(self) -> list[Reading]:
        shot = self._prepared.shot
        facts = [Reading("Size", "{}×{}".format(*size_of(self._pair.visible)), "px")]
        if shot.source_name:
            facts.append(Reading("Source", shot.source_name))
        if times := [f"{take.exposure_s * 1e3:.3g}" for take in shot.visible if take.exposure_s]:
            span = times[0] if len(times) == 1 else f"{times[0]} to {times[-1]}"
            facts.append(Reading(f"Exposures ({len(times)})", span, "ms"))
        if shot.skew_s is not None:
            facts.append(Reading("Skew", f"{shot.skew_s * 1e3:+.1f}", "ms"))
        facts += readings.distance_reading(self._prepared.alignment.distance_m)
        if parallax_px := self._prepared.alignment.parallax_px:
            facts.append(Reading("Parallax corrected", f"{parallax_px:.1f}", "px"))
        if self._result:
            facts.append(Reading("Method", self._result.method))
        return facts


def whole_video_in(folder: Path | None) -> VideoRecord | None:
    with suppress(InputError):
        if folder and is_whole(folder, record := read_video_record(folder)):
            return record
    return None


def burst_details(burst: Burst, result: Path | None) -> Document:
    summary, concerns, record = burst.summary, burst_concerns(burst), whole_video_in(result)
    level = record and record.quality.level
    is_refused = any(concern.retake for concern in concerns) or level == "unusable"
    reasons = [*(concern.message for concern in concerns), *(record.remarks() if record else ())]
    if not summary.finished:
        reasons.append("It was stopped early, or is still being recorded.")
    times_ns = [
        frame.host_time_ns
        for part in {burst.parts[0], burst.parts[-1]}
        for band in summary.frames
        for frame in read_part(part, band)
    ]
    return {
        "quality": "retake" if is_refused else level,
        "is_refused": is_refused,
        "reasons": list(dict.fromkeys(reasons)),
        "videos": VIDEOS if record else (),
        "methods": (),  # there is no choice of one
        "facts": [
            Reading("Length", f"{np.ptp(times_ns or [0]) / 1e9:.1f}", "s"),
            *readings.distance_reading(summary.setup.distance_m),
            *(Reading(f"{band.title()} frames", f"{n:,}") for band, n in summary.frames.items()),
            Reading("Lost frames", f"{sum(summary.lost_frames.values()):,}"),
        ],
    }


def first_jpeg(session: Session, name: str, side_px: int) -> bytes:
    """The first photograph of a shot or a burst, developed quickly."""
    if is_burst(name):
        burst = session.read_burst(name)
        if (frame := next(burst.frames("visible"), None)) is None:
            raise SessionError(f"{name} holds no photograph.")
        pixels_dn, camera = frame.pixels_dn, burst.summary.setup.cameras["visible"]
        is_dark = readings.is_too_dark(pixels_dn, camera)
    else:
        shot = session.read_shot(name)
        pixels_dn, camera, is_dark = shot.visible[0].pixels_dn, shot.visible_camera, _is_dark(shot)
    return quick_jpeg(readings.shown(develop_quickly(pixels_dn, camera, side_px)[0], is_dark))


def _is_dark(shot: Shot) -> bool:
    is_retake = any(concern.retake for concern in shot.concerns)
    return is_retake and readings.is_too_dark(shot.visible[-1].pixels_dn, shot.visible_camera)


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
