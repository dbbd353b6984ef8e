"""A visible and a thermal orthomosaic as shots, any part at a time, placed by their coordinates."""

import base64
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from heatlight.errors import InputError, UsageError
from heatlight.imaging.colour import grey
from heatlight.imaging.formats.base import Recording, as_picture, check_size, decoding
from heatlight.imaging.formats.profiles import Profile
from heatlight.imaging.formats.tiff import FOURTH_BAND, is_alpha
from heatlight.imaging.formats.values import marks_no_data
from heatlight.imaging.geotiff import Georeference, open_raster, with_gaps
from heatlight.imaging.radiometry import thermal_unit_named
from heatlight.imaging.reading import ImageFile, check_options, shot_of
from heatlight.model.arrays import Box, FloatImage, Mask, Points, Size, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo, ReadingOptions
from heatlight.model.shot import Shot, Take

_COLOURS = ("red", "green", "blue")
_THERMAL_NAME = re.compile("lwir|thermal|temperature|^tir$")
_BAND_OPTION = re.compile(r"\s*(red|green|blue|thermal)\s*=\s*([0-9]{1,5})\s*")
_SAMPLE_PX = 256
_REACH = 0.2  # of a window: the thermal margin from which the alignment may draw
_LEAST_SIDE_PX = 8
_SHARES = np.dstack(np.meshgrid(*[np.linspace(0, 1, 5)] * 2)).reshape(-1, 2)


@dataclass(frozen=True, slots=True)
class Raster:
    """The bands of a file that hold one of the two images."""

    path: Path
    size_px: Size
    georeference: Georeference | None
    bands: tuple[int, ...]  # from 1
    alpha: int | None
    is_guessed: bool  # it has a fourth band with no name
    is_zero_empty: bool  # though the file does not say so

    @classmethod
    def open(
        cls, path: Path, roles: Sequence[str], given: dict[str, int], is_both: bool
    ) -> "Raster":
        """Each role's band is the one that is given, or has its name, or has its usual place."""
        with open_raster(path) as file:
            last, count = file.count, file.count
            names = [re.sub("[^a-z]", "", (text or "").lower()) for text in file.descriptions]
            if count not in (1, 3) and last not in given.values() and not _role_of(names[-1]):
                sample = file.read(last, out_shape=(_SAMPLE_PX,) * 2, masked=True)
                count -= is_alpha(sample.filled(0))
            known = [_role_of(name) for name in names[:count]]
            is_guessed = count == 4 and not any(known) and not given
            if count in (3, 4) and not any(known[:3]):
                known = [kind.name for kind in file.colorinterp[:3]]
                known = [*(known if set(known) == set(_COLOURS) else _COLOURS), "thermal"][:count]
            found = {role: known.index(role) + 1 for role in known if known.count(role) == 1}
            found |= given
            if count == 1 and not is_both:
                found = dict.fromkeys(roles, 1) | given
            elif count == 3 and "thermal" in roles and "thermal" not in found and not is_both:
                roles, found = _COLOURS, dict(zip(_COLOURS, (1, 2, 3), strict=True))  # false colour
            if lacking := [role for role in roles if not 0 < found.get(role, 0) <= count]:
                listed = ", ".join(f"{n + 1} {x or 'unnamed'}" for n, x in enumerate(names[:count]))
                raise InputError(
                    f"does not say which band is {' or '.join(lacking)}. It has: {listed}. "
                    "Give the file that holds it, or name the bands, as in "
                    "--bands red=3,green=2,blue=1,thermal=6.",
                    code="bands",
                )
            bands, alpha = tuple(found[role] for role in roles), last if count < last else None
            is_zero_empty = roles == ["thermal"] and not alpha and _has_zero_corner(file, bands[0])
            size_px, place = (file.width, file.height), Georeference.of(file)
            return cls(path.absolute(), size_px, place, bands, alpha, is_guessed, is_zero_empty)

    def read(self, box: Box, size_px: Size, options: ReadingOptions) -> ImageFile:
        """Part of it, averaged down to this size, as if it were a file of its own."""
        from rasterio.enums import ColorInterp, Resampling
        from rasterio.windows import Window

        part = {"window": Window(*box), "out_shape": size_px[::-1]}
        with open_raster(self.path) as file:
            planes = file.read(list(self.bands), masked=True, resampling=Resampling.average, **part)
            pixels, indices = np.moveaxis(planes.data, 0, 2), np.subtract(self.bands, 1)
            # A colour that merely has the no-data value in one channel is still a colour.
            is_masked = np.ma.getmaskarray(planes)
            missing = np.asarray(is_masked.any(0) if planes.dtype.kind == "f" else is_masked.all(0))
            if self.alpha:
                opacity = file.read(self.alpha, resampling=Resampling.average, **part)
                missing |= ~(opacity > np.nanmax(opacity) / 2)
            if self.is_zero_empty or planes.dtype.kind != "u":
                # GDAL averages a mark that it was not told of into the pixels beside it.
                is_marked = marks_no_data(planes.data) | (self.is_zero_empty & (planes.data == 0))
                missing |= cv2.dilate((is_marked.any(0) & ~missing).view(np.uint8), None) > 0
            if file.colorinterp[indices[0]] == ColorInterp.palette:
                table = np.array([*file.colormap(self.bands[0]).values()], "u1")
                pixels = table[pixels[..., 0], :3]
            if missing.any():  # gaps repeat the values, from which palettes and encodings are told
                pixels[missing] = np.resize(pixels[~missing], (missing.sum(), pixels.shape[2]))
            if pixels.dtype == np.uint16 and pixels.shape[2] == 3:  # a curve must know its white
                pixels <<= 16 - int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 16))
            unit = thermal_unit_named(file.units[indices[0]] or "")
            scales, offsets = np.array([file.scales, file.offsets], np.float32)[:, indices]
            is_scaled = (scales != 1).any() or offsets.any()
            if unit or (is_scaled and options.get("thermal_unit") != "centikelvin"):
                pixels = pixels * scales + offsets
            icc = file.tags(ns="COLOR_PROFILE").get("SOURCE_ICC_PROFILE", "")
            picture = replace(
                as_picture(pixels, profile=Profile.embedded(base64.b64decode(icc))),
                transparent=missing if missing.any() else None,
                unit=unit,
                concerns=(FOURTH_BAND,) if self.is_guessed else (),
            )
        return ImageFile(self.path, "GeoTIFF", None, Recording.of(picture), options)


@dataclass(frozen=True, slots=True)
class Mosaic:
    """It holds no pixels, so it is cheap to send to a worker."""

    visible: Raster
    thermal: Raster
    options: ReadingOptions

    @classmethod
    def open(cls, visible: Path, thermal: Path, options: ReadingOptions) -> "Mosaic":
        """From two TIFFs, or one twice. Without coordinates, the two cover the same ground."""
        given = _given_bands(check_options(options).get("bands"))
        colours = {role: band for role, band in given.items() if role in _COLOURS}
        heat = {role: band for role, band in given.items() if role == "thermal"}
        is_both = visible.samefile(thermal)
        return cls(
            Raster.open(visible, _COLOURS, given if is_both else colours, is_both),
            Raster.open(thermal, ["thermal"], given if is_both else heat, is_both),
            options,
        )

    @property
    def whole(self) -> Box:
        return 0, 0, *self.visible.size_px

    def whole_shot(self, size_px: Size | None = None) -> Shot:
        """InputError if the two have no ground in common."""
        size_px = size_px or self.visible.size_px
        with decoding(self.visible.path):
            check_size(*size_px)
        if not (shot := self.shot(self.whole, size_px)):
            first, second = (
                f"{each.path}{f' ({each.georeference})' if each.georeference else ''}"
                for each in (self.visible, self.thermal)
            )
            raise InputError(
                f"{first} and {second} do not overlap, or have no data where they do. Check that "
                "they are of one site, and that their coordinate systems are right.",
                code="no_overlap",
            )
        return shot

    def read_as(self, shot: Shot) -> "Mosaic":
        """With the encoding and palette of this shot, since a small part could suggest others."""
        camera, options = shot.visible_camera, self.options.copy()
        if camera.read_from and camera.read_from.basis == "assumed":
            options["encoding"] = "linear" if camera.linear else "srgb"
        if palette := shot.thermal_camera.settings.get("palette"):
            options["palette"] = str(palette)
        return replace(self, options=options)

    def photograph(self, box: Box, size_px: Size) -> tuple[Take, CameraInfo]:
        file = self.visible.read(box, size_px, self.options)
        picture, camera = file.photograph()
        return Take(with_gaps(picture.pixels, picture.transparent)), camera

    def shot(self, box: Box, size_px: Size) -> Shot | None:
        """This part of the photograph at this size, and the thermal pixels on and around it.

        None if the two have no data in common there.
        """
        corner, sides = np.reshape(box, (2, 2))
        reached = self._to_thermal(corner + sides * (_SHARES * (1 + 2 * _REACH) - _REACH))
        bounds = np.array([reached.min(0), reached.max(0) + 1])
        start, end = np.clip(bounds, 0, self.thermal.size_px).astype(int)
        if min(end - start) < _LEAST_SIDE_PX:
            return None
        zoom = self.thermal_pixel_px() * size_px[0] / box[2]
        thermal_px = np.ceil((end - start) * min(zoom, 1)).astype(int)
        first = self.visible.read(box, size_px, self.options)
        second = self.thermal.read((*start, *end - start), tuple(thermal_px), self.options)
        grid = self._to_thermal(corner + sides * _SHARES)
        on_thermal = (grid - start) * thermal_px / (end - start)
        homography = cv2.findHomography(on_thermal - 0.5, _SHARES * size_px - 0.5)[0]
        has_heat = cv2.warpPerspective(_has_data(second).view(np.uint8), homography, size_px)
        if np.count_nonzero(has_heat & _has_data(first)) < _LEAST_SIDE_PX**2:
            return None
        shot, place = shot_of(first, second), self.visible.georeference
        return replace(
            shot,
            visible=(Take(with_gaps(shot.visible[0].pixels_dn, first.stored.transparent)),),
            calibration=Calibration.from_homography(
                homography,
                visible_size_px=size_px,
                thermal_size_px=size_of(shot.thermal.pixels_dn),
                origin="exact",
            ),
            location=place.as_location() if place else {},
        )

    def thermal_pixel_px(self) -> float:
        """The width of a thermal pixel, in the photograph's."""
        origin, *ends = self._to_thermal(np.divide(self.visible.size_px, 2) + np.eye(3, 2, -1))
        return 1 / (math.sqrt(abs(np.linalg.det(ends - origin))) or 1)  # 0 if they cannot be mapped

    def thermal_rows(self, count: int) -> FloatImage:
        """So many evenly spaced rows of the thermal raster, with NaN for no data."""
        width, height = self.thermal.size_px
        boxes = [(0, int(y), width, 1) for y in np.linspace(0, height - 1, count)]
        rows = (self.thermal.read(box, box[2:], self.options).stored for box in boxes)
        return np.concatenate([grey(with_gaps(row.pixels, row.transparent)) for row in rows])

    def _to_thermal(self, points_xy: Points) -> Points:
        """Here, as in GDAL, (0, 0) is the corner of the first pixel."""
        source, target = self.visible.georeference, self.thermal.georeference
        if not (source and target):
            return points_xy * np.divide(self.thermal.size_px, self.visible.size_px)
        with decoding(self.thermal.path):
            return source.carry(points_xy, target)


def _role_of(name: str) -> str:
    return name if name in _COLOURS else "thermal" if _THERMAL_NAME.search(name) else ""


def _has_zero_corner(file: Any, band: int) -> bool:
    """GDAL's tools fill with 0 unless told otherwise. In 8 bits, that is also just the coldest."""
    sides = (((0, _LEAST_SIDE_PX), (max(0, n - _LEAST_SIDE_PX), n)) for n in file.shape)
    corners = (file.read(band, window=window, masked=True) for window in product(*sides))
    return file.dtypes[band - 1] != "uint8" and not all(x.filled(1).any() for x in corners)


def _given_bands(text: str | None) -> dict[str, int]:
    parts = [_BAND_OPTION.fullmatch(part) for part in text.lower().split(",")] if text else []
    bands = {part[1]: int(part[2]) for part in parts if part}
    if len(bands) < len(parts):
        raise UsageError(
            f"{text!r} does not name bands. Write it like red=3,green=2,blue=1,thermal=6, "
            "counting from 1. Those that the file names may be left out.",
            code="bands",
        )
    return bands


def _has_data(file: ImageFile) -> Mask:
    return np.isfinite(grey(with_gaps(file.stored.pixels, file.stored.transparent)))
