"""Albedo images under their source names, with EXIF and masks, for photogrammetry."""

import io
import math
import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePath

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD

from heatlight.atomic import atomic_file, explained_write_errors
from heatlight.imaging.colour import percentiles, srgb_preview
from heatlight.imaging.formats.exif import exif_for
from heatlight.model.arrays import ByteImage, size_of
from heatlight.model.progress import Progress
from heatlight.storage.layout import shot_name
from heatlight.storage.result import ResultRecord, read_result
from heatlight.workflows.decomposing.results import thermal_view
from heatlight.workflows.exporting.marker import Marker, checksum_of
from heatlight.workflows.exporting.plan import ExportPlan
from heatlight.workflows.exporting.privacy import Privacy, without_serials
from heatlight.workflows.exporting.source import PreparedShot, prepare_shot

IMAGES, MASKS = "images", "masks"
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_NOT_IN_NAMES = re.compile(r'[<>:"/\\|?*\x00-\x1f]')  # on Windows
_LONGEST_STEM_BYTES = 200
_FILM_DIAGONAL_MM = math.hypot(36, 24)


def export_images(plan: ExportPlan, progress: Progress) -> None:
    report, session = plan.report, plan.session
    folder = _ImageFolder(
        report.out, Marker.claim(report.out, session, "images", f"{IMAGES}|{MASKS}")
    )
    if not folder.marker.images and not plan.has_results():
        raise plan.lack_of_results() if plan.shot_ids else plan.lack_of_shots()
    recorded = session.recorded_checksums()
    for shot_id in report.rejected:
        folder.withdraw(session.shot_checksum(shot_id) or recorded.get(shot_name(shot_id)))
    for shot_id in report.without_tag:
        if session.latest_result(shot_id):  # or its image could not be made again
            folder.withdraw(session.shot_checksum(shot_id), unless_edited=True)
    scales = set()
    for shot_id in plan.each_shot(progress):
        with plan.failing_alone(shot_id):
            session.shot_path(shot_id)
            results = list(session.results(shot_id, plan.method))
            prepared = results and prepare_shot(
                session, shot_id, calibration=plan.calibration, results=results
            )
            if prepared and prepared.result and prepared.record:
                report.images[shot_id] = folder.add(prepared, prepared.result, plan.privacy)
                scales.add(_scale_of(shot_id, prepared.record))
                plan.count(prepared)
            elif session.shot_checksum(shot_id) in folder.marker.images.values():
                report.results_kept.append(shot_id)
            else:
                report.without_result.append(shot_id)
    if not (folder.marker.images or report.failed or report.rejected):
        raise plan.lack_of_results()  # those that it had were other shots'
    report.scales, report.edits_kept = len(scales), folder.edits_kept
    if not plan.privacy.include_location:
        folder.drop_locations()


class _ImageFolder:
    """A file is known by its shot's content, so no other shot and no user's file is replaced."""

    def __init__(self, path: Path, marker: Marker) -> None:
        self._path, self.marker = path, marker
        self.edits_kept: list[str] = []
        marker.images = {n: crc for n, crc in marker.images.items() if PurePath(n).name == n}
        present = (
            (path / IMAGES).glob("*"),
            (file.with_suffix("") for file in (path / MASKS).glob("*")),
        )
        self._taken = {
            name.casefold() for name in chain(marker.images, (f.name for f in chain(*present)))
        }

    def add(self, prepared: PreparedShot, result: Path, privacy: Privacy) -> str:
        shot, pair = prepared.shot, prepared.pair
        serials = privacy.serials_to_hide(shot.visible_camera, shot.thermal_camera)
        name = self._reserve(_file_name(prepared, serials), prepared.checksum)
        picture = Image.fromarray(_albedo_picture(result))
        exif = _exif(prepared, serials, privacy)
        self._write(f"{IMAGES}/{name}", _encoded(picture, name, exif, quality=97, subsampling=0))
        usable = thermal_view(pair) & (True if pair.ignored is None else ~pair.ignored)
        mask = Image.fromarray(usable.astype(np.uint8) * np.uint8(255))
        self._write(f"{MASKS}/{name}.png", _encoded(mask, f"{name}.png", Image.Exif()))
        self.marker.save(self._path)
        self.withdraw(prepared.checksum, keeping=name)
        return name

    def withdraw(
        self, checksum: str | None, *, keeping: str | None = None, unless_edited: bool = False
    ) -> None:
        for name, owner in list(self.marker.images.items()):
            if owner != checksum or name == keeping:
                continue
            files = (f"{IMAGES}/{name}", f"{MASKS}/{name}.png")
            if unless_edited and (edited := list(filter(self._is_edited, files))):
                self.edits_kept += edited
                continue
            for file in files:
                with explained_write_errors(self._path):
                    (self._path / file).unlink(missing_ok=True)
                self.marker.files_crc32.pop(file, None)
            del self.marker.images[name]
            self.marker.save(self._path)

    def drop_locations(self) -> None:
        """From images that an earlier export wrote, and that this one has not made again."""
        for file in (f"{IMAGES}/{name}" for name in self.marker.images):
            with suppress(OSError):  # it is gone, or no picture any more
                picture = Image.open(io.BytesIO((self._path / file).read_bytes()))
                exif = picture.getexif()
                if exif.pop(IFD.GPSInfo, None) is not None:
                    content = _encoded(picture, file, exif, quality="keep")
                    self._replace(file, content, is_ours=not self._is_edited(file))
                    self.marker.save(self._path)

    def _is_edited(self, file: str) -> bool:
        written, path = self.marker.files_crc32.get(file), self._path / file
        return bool(written) and path.is_file() and checksum_of(path) != written

    def _write(self, file: str, content: bytes) -> None:
        if self._is_edited(file) and (self._path / file).read_bytes() != content:
            self.edits_kept.append(file)
        else:
            self._replace(file, content, is_ours=True)

    def _replace(self, file: str, content: bytes, *, is_ours: bool) -> None:
        with atomic_file(self._path / file) as temporary:
            temporary.write_bytes(content)
        if is_ours:
            self.marker.files_crc32[file] = checksum_of(self._path / file)

    def _reserve(self, wanted: PurePath, checksum: str) -> str:
        """The shot's name from before, since a reconstruction refers to it, or else a free one."""
        pattern = f"{re.escape(wanted.stem)}(_[0-9]+)?{re.escape(wanted.suffix)}"
        for name, owner in self.marker.images.items():
            if owner == checksum and re.fullmatch(pattern, name):
                return name
        names = chain([wanted.name], (f"{wanted.stem}_{n}{wanted.suffix}" for n in count(2)))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        self.marker.images[name] = checksum
        self.marker.save(self._path)
        return name


def _file_name(prepared: PreparedShot, serials: list[str]) -> PurePath:
    """The photograph's own, so that the images can stand in for the originals."""
    shot = prepared.shot
    reading = shot.visible_camera.read_from
    name = reading.file if reading else f"{shot.source_name or prepared.shot_id}.jpg"
    stem, _, suffix = _NOT_IN_NAMES.sub("_", without_serials(name, serials)).rpartition(".")
    suffix = f".{suffix}" if f".{suffix.lower()}" in _FORMATS else ".jpg"
    return PurePath(
        (
            stem.strip(". ").encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
            or prepared.shot_id
        )
        + suffix
    )


def _albedo_picture(folder: Path) -> ByteImage:
    """White is an albedo of 1 in every image. Only 0.1.0's albedos go higher, and are scaled."""
    result = read_result(folder)
    return srgb_preview(result.albedo, white=max(percentiles(result.albedo, [99.5])[0], 1))


def _exif(prepared: PreparedShot, serials: list[str], privacy: Privacy) -> Image.Exif:
    shot = prepared.shot
    camera = shot.visible_camera
    texts = {name: getattr(camera, name) for name in ("vendor", "model", "exif")}
    camera = replace(camera, **without_serials(texts, serials))
    lens = prepared.calibration and prepared.calibration.visible_lens
    if lens and "FocalLengthIn35mmFilm" not in camera.exif:  # as from a rig, which writes no EXIF
        per_px = _FILM_DIAGONAL_MM / math.hypot(*size_of(prepared.pair.visible))
        focal = {"FocalLengthIn35mmFilm": round(abs(lens.focal_px[0]) * per_px)}
        camera = replace(camera, exif=camera.exif | focal)
    return exif_for(camera, shot.location if privacy.include_location else None)


def _scale_of(shot_id: str, record: ResultRecord) -> str:
    own = record.consistency.group if record.consistency else shot_id
    return record.scale if record.scale == "absolute" else own


def _encoded(picture: Image.Image, name: str, exif: Image.Exif, **jpeg: int | str) -> bytes:
    content = io.BytesIO()
    picture.save(content, _FORMATS[PurePath(name).suffix.lower()], exif=exif or b"", **jpeg)
    return content.getvalue()
