"""One shot's alignment, and the report on it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from heatlight.calibration import mapping
from heatlight.calibration.alignment.parallax import find_parallax, project_depth, read_depth
from heatlight.calibration.alignment.pictures import Pictures
from heatlight.calibration.alignment.register import find_alignment, register
from heatlight.calibration.upsample import ThermalWarp
from heatlight.imaging.develop import exposure_value
from heatlight.imaging.radiometry import to_celsius
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, Size, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.shot import Shot, Transient

KNOCK_THERMAL_PX = 1.5
_NOTED_PARALLAX = 0.01  # of the width
_SHARING_STRENGTHS = (2.0, 4.0)  # the least that is shared, and what ends the search
_MOST_SHOTS_TRIED = 6


def align_shot(
    shot: Shot,
    *,
    calibration: Calibration | None = None,
    distance_m: float | None = None,
    depth: str | Path | Pixels | None = None,
    refine: bool = True,
    longest_side_px: int | None = None,
) -> tuple[AlignedPair, AlignmentReport]:
    """Develop the photograph and put the thermal image on its pixels.

    `calibration` and `distance_m` replace the shot's own. `depth` is a depth map in metres on the
    photograph's pixels, or its file. `refine=False` fits nothing to the images, and
    `longest_side_px` shrinks the pair. A pair that cannot be aligned comes back unmoved, for
    `judge_pair` to refuse.
    """
    aligner = Aligner(
        shot, calibration=calibration, distance_m=distance_m, depth=depth, refine=refine
    )
    return aligner.pair(longest_side_px), aligner.report()


def learn_rig(shots: Iterable[Shot]) -> Calibration | None:
    """What the clearest of some uncalibrated shots of one size says about their rig.

    It stops at the first that is clear enough. None if they need no search, or none is aligned.
    """
    best, least_strength = None, _SHARING_STRENGTHS[0]
    for shot in islice(shots, _MOST_SHOTS_TRIED):
        found, report, strength = find_alignment(Pictures(shot))
        if strength > least_strength:
            least_strength, best = strength, found if report.motion else None
        if least_strength > _SHARING_STRENGTHS[1]:
            break
    return best and best.model_copy(update={"origin": "shared"})


class Aligner:
    """One shot's alignment, found once: a global transform first, and then parallax."""

    def __init__(
        self,
        shot: Shot,
        *,
        calibration: Calibration | None,
        distance_m: float | None,
        refine: bool,
        depth: str | Path | Pixels | None = None,
    ) -> None:
        self._shot, given = shot, calibration or shot.calibration
        distance_m = shot.distance_m if distance_m is None else distance_m
        self._pictures = pictures = Pictures(shot)
        self._size_px, self._has_depth = size_of(pictures.visible), depth is not None
        given = given and mapping.for_frames(given, self._size_px, size_of(pictures.thermal))
        is_rig = given is not None and given.origin != "shared"
        inverse_depth = None if depth is None else read_depth(depth, self._size_px)
        self._rig = rig = given if given and is_rig else pictures.same_views()[0]
        start = mapping.with_homography(rig, mapping.homography_at(rig, distance_m))
        parallax = None if inverse_depth is None else project_depth(inverse_depth, rig, distance_m)
        if not refine:
            found, report = start, AlignmentReport(source=rig.origin if is_rig else "same view")
        elif is_rig:
            flow_px = parallax.flow_px if parallax else None
            found, report, _ = register(pictures, start, rig.origin, flow_px)
        else:
            found, report, _ = find_alignment(pictures, given)
        if refine and not parallax:
            parallax = find_parallax(pictures, found, rig, inverse_depth)
        self._found, self._parallax = found, parallax
        self._report = replace(report, distance_m=distance_m)
        self._frame_warps: dict[bool, tuple[ThermalWarp, Mask]] = {}

    def pair(self, longest_side_px: int | None = None) -> AlignedPair:
        visible, clipped = self._pictures.visible, self._pictures.clipped
        if longest_side_px:
            visible = shrink_to_fit(visible, longest_side_px)
            clipped = shrink_to_fit(clipped.astype(np.float32), longest_side_px) > 0.25
        size_px, scale = size_of(visible), visible.shape[1] / self._size_px[0]
        pictures, (warp, unhidden) = self._pictures, self._warp(size_px)
        thermal, seen = warp.apply(pictures.thermal)
        captioned = np.zeros_like(seen)
        if (drawn := pictures.thermal_area.drawn) is not None:
            share, in_view = warp.apply(drawn.astype(np.float32), quick=True)
            captioned |= in_view & (share != 0)
        if (drawn := pictures.visible_area.drawn) is not None:
            captioned |= seen & (_share(drawn, size_px) > 0)
        seen &= unhidden
        disparity_px = None
        if self._parallax:
            disparity_px = cv2.resize(self._parallax.disparity_px * scale, size_px)
        radiometry = self._shot.thermal_camera.radiometry
        return AlignedPair(
            visible=visible,
            thermal=thermal,
            seen=None if seen.all() else seen,
            clipped=clipped if clipped.any() else None,
            captioned=captioned & ~seen if captioned.any() else None,
            thermal_pixel_px=mapping.thermal_pixel_px(self._found) * scale,
            disparity_px=disparity_px,
            temperature_c=to_celsius(thermal, radiometry) if radiometry else None,
            exposure_value=exposure_value(self._shot),
            tone_curved=self._shot.visible_camera.tone_curved,
        )

    def place(self, thermal: Pixels, *, parallax: bool) -> tuple[FloatImage, Mask]:
        """Another frame of this thermal camera on the photograph's pixels, and where it was seen.

        This shot's `parallax` holds only while the cameras stand still.
        """
        if parallax not in self._frame_warps:
            self._frame_warps[parallax] = self._warp(self._size_px, parallax)
        warp, unhidden = self._frame_warps[parallax]
        placed, seen = warp.apply(self._pictures.on_scene(thermal), quick=True)
        return placed, seen & unhidden

    def transient(self) -> Transient | None:
        """The shot's heating transient, on the visible pixels."""
        if self._shot.transient is None:
            return None
        frames, warp = self._shot.transient.pixels_dn, self._warp(self._size_px)[0]
        aligned = np.empty((len(frames), *self._size_px[::-1]), np.float32)
        for index, frame in enumerate(frames):
            aligned[index] = warp.apply(frame)[0]
        return replace(self._shot.transient, pixels_dn=aligned)

    def report(self) -> AlignmentReport:
        report, is_file = self._report, self._pictures.is_file
        is_rigid = report.source == "boards" or (report.source == "exact" and not is_file)
        report = replace(report, knocked=is_rigid and report.moved_thermal_px > KNOCK_THERMAL_PX)
        if parallax := self._parallax:
            range_px = float(np.ptp(np.percentile(parallax.disparity_px, [1, 99])))
            report = replace(report, parallax_px=range_px, parallax_from=parallax.source)
            report = replace(report, occluded=float(parallax.occluded.mean()))
        return replace(report, notes=tuple(self._notes(report)))

    def _warp(self, size_px: Size, with_parallax: bool = True) -> tuple[ThermalWarp, Mask]:
        """The warp, and the photograph's pixels that are neither border nor occluded."""
        parallax = self._parallax if with_parallax else None
        unhidden = np.ones(size_px[::-1], bool)
        if (scene := self._pictures.visible_area.mask) is not None:
            unhidden &= _share(scene, size_px) == 255
        if parallax:
            unhidden &= _share(parallax.occluded, size_px) < 128
        flow_px = parallax.flow_px if parallax else None
        return ThermalWarp(self._found, flow_px=flow_px, size_px=size_px), unhidden

    def _notes(self, report: AlignmentReport) -> Iterator[str]:
        calibration = self._rig
        if report.knocked:
            yield _knock_note(report, calibration)
        if calibration.quality and calibration.quality.verdict == "poor":
            yield "The calibration is a poor one. Check the edges in the overlay."
        if report.source == "images":
            yield (
                "With no calibration, the alignment was found from the images alone, and another "
                "scene of like layout can pass. Check the edges in the overlay."
            )
        is_used = mapping.uses_distance(calibration, report.distance_m)
        if report.distance_m is not None and not (is_used or report.source == "exact"):
            yield (
                "The distance was not used. That needs a stereo calibration that knows the size "
                "of the board's squares."
            )
        if self._has_depth and report.parallax_from != "depth":
            yield (
                "The depth map was not used. With no stereo calibration in metres it is fitted to "
                "the images, and it aligned them no better."
            )
        is_large = report.parallax_px > _NOTED_PARALLAX * self._size_px[0]
        if is_large and report.parallax_from == "images":
            yield (
                f"Parallax of {report.parallax_px:.0f} pixels between near and far things was "
                "corrected, as far as their edges show it. Check their outlines in the overlay. "
                "Standing farther back, or a depth map, does better."
            )


def _share(mask: Mask, size_px: Size) -> ByteImage:
    """How much of each pixel the mask covers at this size, from 0 to 255."""
    method = cv2.INTER_AREA if size_px[0] < mask.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), size_px, interpolation=method)


def _knock_note(report: AlignmentReport, calibration: Calibration) -> str:
    seen = (
        f"The thermal image lay {report.moved_thermal_px:.1f} thermal pixels from where the "
        "calibration puts it, and was moved back."
    )
    if calibration.stereo is None or report.parallax_from == "depth":
        return f"{seen} The rig seems to have been knocked: tighten it and calibrate again."
    remedy = "give the scene's distance"
    if not calibration.follows_distance:
        remedy = "run `heatlight calibrate --from FILE --square-mm MM` and " + remedy
    return (
        f"{seen} Either this is parallax, as the scene is not at the working distance, so "
        f"{remedy}, or the rig was knocked, so tighten it and calibrate again."
    )
