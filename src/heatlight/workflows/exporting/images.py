"""Albedo images under their source names, with EXIF and masks, for photogrammetry."""

import io
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path, PurePath
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import IFD, Base
from scipy import ndimage

from heatlight.atomic import atomic_file
from heatlight.errors import MissingDependencyError, UsageError
from heatlight.imaging.colour import linear_to_srgb, percentiles, srgb_preview
from heatlight.imaging.formats.exif import exif_for, upright
from heatlight.imaging.writing import encode_picture, write_png
from heatlight.model.arrays import FloatImage, Pixels, size_of
from heatlight.storage.result import read_result
from heatlight.workflows.decomposing.solving import thermal_view
from heatlight.workflows.exporting.folder import ExportFolder
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.shot import PreparedShot

_LAYOUTS = ("colmap", "realitycapture")
_NO_CONFIDENCE = 0.01  # as in the sky
_SPECK = 0.02  # of the longer side
_PNG_HEADER_BYTES = 33
_SRGB_CHROMATICITIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
_DJI = "drone-dji"
_XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {}/>'
    "</rdf:RDF></x:xmpmeta>"
)
_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on Windows
_LONGEST_STEM_BYTES = 200
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # each of the other six undoes itself


@dataclass(frozen=True, slots=True)
class ImageExport:
    """The images of one folder. Each is known by its shot's content, and never by its id."""

    folder: ExportFolder
    privacy: Privacy
    image_format: str
    layout: str

    def write(self, prepared: PreparedShot, result_folder: Path) -> str:
        """Write a shot's albedo and its mask, and return the photograph's name for them."""
        pair, shot, result = prepared.pair, prepared.shot, read_result(result_folder)
        orientation = int(shot.visible_camera.exif.get("Orientation", 1))
        # Specks of clipped paint have no confidence either, but must not leave holes in a texture.
        speck_px = 2 * round(_SPECK * max(pair.thermal.shape) / 2) + 1
        is_confident = ndimage.grey_closing(result.confidence > _NO_CONFIDENCE, size=speck_px)
        usable = thermal_view(pair) & is_confident
        usable &= True if pair.ignored is None else ~pair.ignored
        # COLMAP ignores EXIF orientation, so the pixels must lie as the original's did.
        albedo, usable = (
            upright(pixels, _INVERSE_ORIENTATIONS.get(orientation, orientation))
            for pixels in (result.albedo, usable)
        )
        # White is 1 in every image. Only the earliest results go higher, and are scaled.
        albedo = albedo / np.float32(max(percentiles(albedo, [99.5])[0], 1))
        name = self._reserve(self._file_name(prepared), prepared.checksum)
        image, mask = self._files_of(name)
        with self.folder.writing(image, edits_stay=True) as file:
            self._save(file, PurePath(image).suffix, np.ascontiguousarray(albedo), prepared)
        with self.folder.writing(mask, edits_stay=True) as file:
            write_png(file, usable * np.uint8(255))
        self.withdraw(prepared.checksum, keeping=name)
        return name

    def withdraw(self, shot_checksum: str | None, *, keeping: str = "") -> None:
        for name, owner in list(self.folder.index.images.items()):
            if owner == shot_checksum and name != keeping:
                for file in self._files_of(name):
                    self.folder.remove(file)
                del self.folder.index.images[name]

    def drop_locations(self) -> None:
        """From images that an earlier export wrote, and that this one has not made again."""
        folder = self.folder
        for name in (self._files_of(image)[0] for image in folder.index.images):
            with suppress(OSError):  # it is gone, or no picture any more
                picture = Image.open(io.BytesIO((folder.path / name).read_bytes()))
                exif, xmp = picture.getexif(), picture.info.pop("xmp", b"")
                if exif.pop(IFD.GPSInfo, None) is None and _DJI.encode() not in xmp:
                    continue
                is_users = folder.is_edited(name)
                if is_users:  # it stays theirs, and they also keep the original
                    folder.set_aside(name)
                with atomic_file(folder.path / name) if is_users else folder.writing(name) as file:
                    picture.save(file, picture.format, exif=exif, quality="keep")

    def _save(self, file: Path, suffix: str, albedo: FloatImage, prepared: PreparedShot) -> None:
        if self.image_format in _DEEP_FORMATS:
            _DEEP_FORMATS[self.image_format][1](file, albedo)
        else:
            picture = Image.fromarray(srgb_preview(albedo, white=1))
            kind = "PNG" if suffix.lower() == ".png" else "JPEG"
            picture.save(file, kind, **_tags(prepared, self.privacy), quality=97, subsampling=0)

    def _files_of(self, name: str) -> tuple[str, str]:
        if self.layout == "realitycapture":
            return f"images/{name}.texture{self._suffix(name)}", f"images/{name}.mask.png"
        return f"images/{name}", f"masks/{name}.png"

    def _suffix(self, name: str) -> str:
        if self.image_format in _DEEP_FORMATS:
            return _DEEP_FORMATS[self.image_format][0]
        suffix = PurePath(name).suffix
        return suffix if suffix.lower() in (".jpg", ".jpeg", ".png") else ".jpg"

    def _reserve(self, wanted: PurePath, shot_checksum: str) -> str:
        """The shot's name from before, since a reconstruction refers to it, or else a free one."""
        owners = self.folder.index.images
        pattern = f"{re.escape(wanted.stem)}(_[0-9]+)?{re.escape(wanted.suffix)}"
        for name, owner in owners.items():
            if owner == shot_checksum and re.fullmatch(pattern, name):
                return name
        present = (f"{file.parent.name}/{file.name}" for file in self.folder.path.glob("*/*"))
        taken = set(map(str.casefold, chain(present, *map(self._files_of, owners))))
        names = chain([wanted.name], (f"{wanted.stem}_{n}{wanted.suffix}" for n in count(2)))
        name = next(n for n in names if taken.isdisjoint(map(str.casefold, self._files_of(n))))
        owners[name] = shot_checksum
        self.folder.save_index()
        return name

    def _file_name(self, prepared: PreparedShot) -> PurePath:
        """The photograph's own, so that the images can stand in for the originals."""
        shot = prepared.shot
        reading = shot.visible_camera.read_from
        name = reading.file if reading else f"{shot.source_name or prepared.shot_id}.jpg"
        name = _NOT_IN_NAMES.sub("_", self.privacy.text(name, shot))
        stem = PurePath(name).stem.strip(". ").encode()[:_LONGEST_STEM_BYTES]
        # A layer is named after the original, whatever its own format.
        suffix = PurePath(name).suffix if self.layout == "realitycapture" else self._suffix(name)
        return PurePath((stem.decode(errors="ignore") or prepared.shot_id) + suffix)


def kind_of_export(images: bool, image_format: str, layout: str, privacy: Privacy) -> str:
    """What export.json calls such a folder. Raises if it cannot be written."""
    for given, known in ((image_format, ("8-bit", *_DEEP_FORMATS)), (layout, _LAYOUTS)):
        if given not in known:
            raise UsageError(f"{given!r} is not one of {', '.join(known)}.", code="unknown_choice")
    unusual = [choice for choice in (image_format, layout) if choice not in ("8-bit", "colmap")]
    if unusual and not images:
        raise UsageError("--format and --layout are for --images. Add it.", code="option_unused")
    if privacy.include_location and image_format != "8-bit":
        raise UsageError(
            f"{image_format} images have no EXIF to hold a position. Leave out --include-location.",
            code="option_unused",
        )
    if image_format == "exr" and not find_spec("OpenEXR"):
        raise MissingDependencyError("EXR files need OpenEXR. Run `pip install heatlight[exr]`.")
    return ", ".join(["images", *unusual]) if images else "data set"


def _srgb_16_bit(albedo: FloatImage) -> Pixels:
    return np.rint(65535 * linear_to_srgb(albedo.clip(0, 1))).astype(np.uint16)


def _write_png16(path: Path, albedo: FloatImage) -> None:
    content = encode_picture(_srgb_16_bit(albedo))
    with path.open("wb") as file:
        file.write(content[:_PNG_HEADER_BYTES])
        PngImagePlugin.putchunk(file, b"sRGB", b"\0")  # OpenCV writes no colour space
        file.write(content[_PNG_HEADER_BYTES:])


def _write_tiff16(path: Path, albedo: FloatImage) -> None:
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tag = (Base.InterColorProfile, tifffile.DATATYPE.UNDEFINED, len(profile), profile, True)
    tifffile.imwrite(path, _srgb_16_bit(albedo), photometric="rgb", extratags=[tag])


def _write_exr(path: Path, albedo: FloatImage) -> None:
    import OpenEXR

    header = {"compression": OpenEXR.ZIP_COMPRESSION, "chromaticities": _SRGB_CHROMATICITIES}
    try:
        OpenEXR.File(header, {"RGB": albedo.astype(np.float16)}).write(str(path))
    except RuntimeError as error:
        raise OSError(str(error)) from error


_DEEP_FORMATS = {
    "png16": (".png", _write_png16),
    "tiff16": (".tif", _write_tiff16),
    "exr": (".exr", _write_exr),
}


def _tags(prepared: PreparedShot, privacy: Privacy) -> dict[str, Any]:
    """EXIF, and a drone's gimbal angles and RTK fix, which photogrammetry tools read from XMP."""
    shot, camera = prepared.shot, prepared.shot.visible_camera
    texts = {name: getattr(camera, name) for name in ("vendor", "model", "exif")}
    camera = replace(camera, **privacy.record(texts, shot))
    lens = prepared.calibration and prepared.calibration.visible_lens
    if lens and "FocalLengthIn35mmFilm" not in camera.exif:  # as from a rig, which writes no EXIF
        per_px = _FILM_DIAGONAL_MM / math.hypot(*size_of(prepared.pair.visible))
        focal = {"FocalLengthIn35mmFilm": round(abs(lens.focal_px[0]) * per_px)}
        camera = replace(camera, exif=camera.exif | focal)
    location = shot.location if privacy.include_location else {}
    names = filter(re.compile(rf"{_DJI}:\w+", re.ASCII).fullmatch, location)
    attributes = " ".join(f"{name}={quoteattr(str(location[name]))}" for name in names)
    xmp = _XMP.format(attributes) if attributes else ""
    return {"exif": exif_for(camera, location), "xmp": xmp.encode()}
