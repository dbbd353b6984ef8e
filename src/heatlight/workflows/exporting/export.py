"""A session as ordinary files: a data set fit to publish, or images for photogrammetry."""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from tifffile import TiffFileError, imread

from heatlight.calibration.files import load_calibration
from heatlight.decompose.table import find_method
from heatlight.errors import DamagedShotError, HeatlightError, InputError, OutputError, SessionError
from heatlight.model.calibration import Calibration
from heatlight.model.progress import Progress, no_progress
from heatlight.storage.freshness import Freshness
from heatlight.storage.layout import shot_name
from heatlight.storage.result import RECORD_NAME, RESULT_NAMES, record_in
from heatlight.storage.session import Annotation, Session
from heatlight.workflows.exporting.card import ContactSheets, data_set_card
from heatlight.workflows.exporting.folder import CARD_NAME, DESCRIPTION_NAME, ExportFolder
from heatlight.workflows.exporting.images import ImageExport, kind_of_export
from heatlight.workflows.exporting.manifest import Manifest
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.shot import SHOT_FILE_NAMES, PreparedShot, prepare_shot


@dataclass(slots=True, kw_only=True)
class ExportReport:
    out: Path
    shots: list[str] = field(default_factory=list)  # those exported
    rejected: list[str] = field(default_factory=list)
    without_tag: list[str] = field(default_factory=list)  # left out for lack of the tags asked for
    failed: dict[str, str] = field(default_factory=dict)
    methods: dict[str, int] = field(default_factory=dict)  # how many results are by each
    without_result: list[str] = field(default_factory=list)
    results_kept: list[str] = field(default_factory=list)  # from before; the session has none
    outside_manifest: list[str] = field(default_factory=list)  # as an earlier export left them
    outdated: list[str] = field(default_factory=list)  # what their results were made from changed
    without_labels: list[str] = field(default_factory=list)  # pairs judged unusable
    edits_kept: list[str] = field(default_factory=list)  # where the files that the user edited are
    card_kept: bool = False  # the README had been edited, so its figures were not updated
    rows_set_aside: int = 0  # rows with the user's own cells, whose shots have left the manifest
    images: dict[str, str] = field(default_factory=dict)  # each shot's file, in an export of images
    scales: int = 0  # how many unrelated scales the albedos are on
    locations_left_out: int = 0  # shots whose position is known, and was not asked for


def export_session(
    session: str | Path,
    out: str | Path,
    *,
    method: str | None = None,
    tags: str | Iterable[str] = (),
    images: bool = False,
    image_format: str = "8-bit",
    layout: str = "colmap",
    calibration: str | Path | None = None,
    include_location: bool = False,
    include_serials: bool = False,
    progress: Progress = no_progress,
) -> ExportReport:
    """Write a folder for each shot that is not rejected. A bad shot is listed in `failed`.

    Each shot's latest result is used, or its latest by `method`. With `tags`, only shots that
    have one of them go in. `images` writes albedo images and masks for photogrammetry instead,
    as "8-bit", "png16", "tiff16" or "exr", and named for "colmap" or "realitycapture".
    `calibration` is a file in place of the shots' own. The place and the cameras' serial numbers
    are left out unless asked for. `out` may hold this session's earlier export, which is brought
    up to date; files that were edited there are moved to `OUT-edits`, and never replaced.
    """
    if method:
        find_method(method)
    privacy, opened = Privacy(include_location, include_serials), Session.open(session)
    folder = ExportFolder(Path(out), opened, kind_of_export(images, image_format, layout, privacy))
    geometry = load_calibration(calibration) if calibration else None
    export = _Export(opened, folder, method, geometry, privacy, progress)
    export.choose_shots([tags] if isinstance(tags, str) else list(tags))
    if images:
        export.write_images(ImageExport(folder, privacy, image_format, layout))
    else:
        export.write_data_set()
    return export.report


@dataclass(eq=False)
class _Export:
    session: Session
    folder: ExportFolder
    method: str | None
    calibration: Calibration | None
    privacy: Privacy
    progress: Progress

    def __post_init__(self) -> None:
        self.session.require_every_note()
        self.report = ExportReport(out=self.folder.path, edits_kept=self.folder.edits_kept)
        self._annotations = self.session.annotations()
        self._recorded = self.session.recorded_checksums()
        self._freshness = Freshness(self.session, self.method)
        self._shot_ids: list[str] = []
        self._scales: set[str] = set()

    def choose_shots(self, tags: list[str]) -> None:
        wanted, report = {tag.strip().casefold() for tag in tags}, self.report
        for shot_id in self.session.saved_shot_ids():
            annotation = self._annotations.setdefault(shot_id, Annotation())
            if annotation.rejected:
                report.rejected.append(shot_id)
            elif tags and wanted.isdisjoint(map(str.casefold, annotation.tags)):
                report.without_tag.append(shot_id)
            else:
                self._shot_ids.append(shot_id)
        if report.without_tag and not self._shot_ids:
            known = sorted({tag for i in report.without_tag for tag in self._annotations[i].tags})
            raise SessionError(
                f"No kept shot in {self.session.path} has the tag {' or '.join(map(repr, tags))}. "
                f"Its tags are: {', '.join(map(repr, known)) or 'none'}.",
                code="no_such_tag",
            )

    def write_data_set(self) -> None:
        folder, report = self.folder, self.report
        if not self._shot_ids and not folder.shot_ids():
            raise self._nothing_to_export()
        if self.method and self._shot_ids and not any(map(self._results, self._shot_ids)):
            raise self._nothing_to_export()
        with folder.locked():
            for shot_id in folder.shot_ids():
                self._require_same_shot(shot_id)
            manifest, sheets = Manifest(folder), ContactSheets(folder)
            for shot_id in folder.shot_ids():
                if shot_id in report.rejected:
                    folder.remove(shot_id)
                elif shot_id in report.without_tag:
                    self._attempt(self._withdraw_untagged, shot_id)
            self._export_each(partial(self._write_shot, manifest, sheets))
            for shot_id in sorted(set(folder.shot_ids()) - set(report.shots)):
                self._leave_unlisted(shot_id)
            sheets.write_page()
            report.card_kept = folder.is_edited(CARD_NAME)
            if not report.card_kept:
                with folder.writing(CARD_NAME) as file:
                    file.write_bytes(data_set_card(manifest.rows, self.privacy, report.scales))
            report.rows_set_aside = manifest.write()

    def write_images(self, images: ImageExport) -> None:
        folder, report, session = self.folder, self.report, self.session
        if not folder.index.images and not any(map(self._results, self._shot_ids)):
            raise self._nothing_to_export()
        with folder.locked():
            # An image stays if it could not be made again, unless its shot is rejected.
            for shot_id in (*report.rejected, *filter(session.latest_result, report.without_tag)):
                images.withdraw(self._checksum(shot_id))
            self._export_each(partial(self._write_image, images))
            if not self.privacy.include_location:
                images.drop_locations()
        # Nothing is known of the scale of an image that was not made again.
        report.scales += len(folder.index.images.keys() - report.images.values())
        if not (folder.index.images or report.failed or report.rejected):
            raise self._nothing_to_export()  # the results that it had were other shots'

    def _write_image(self, images: ImageExport, shot_id: str) -> None:
        self.session.shot_path(shot_id)
        prepared = self._prepare(shot_id) if self._results(shot_id) else None
        if prepared and prepared.result:
            self.report.images[shot_id] = images.write(prepared, prepared.result)
            self._count(prepared)
        elif self._checksum(shot_id) in self.folder.index.images.values():
            self.report.results_kept.append(shot_id)
        else:
            self.report.without_result.append(shot_id)

    def _write_shot(self, manifest: Manifest, sheets: ContactSheets, shot_id: str) -> None:
        folder, here = self.folder, self.folder.path / shot_id
        if not self._results(shot_id):
            self._require_replaceable(shot_id)
        prepared, had_result = self._prepare(shot_id), bool(record_in(here))
        description = prepared.description(self._annotations[shot_id], self.privacy)
        row = manifest.row_for(description)
        with folder.writing(shot_id) as staging:
            prepared.write(staging, description, self.privacy)
            sheets.add(row, prepared)
            left_over = {name for name in SHOT_FILE_NAMES if not (staging / name).exists()}
            if prepared.result == here:  # set edits aside, or the copy would record them as ours
                self.report.results_kept.append(shot_id)
                for name in filter(folder.is_edited, (f"{shot_id}/{n}" for n in RESULT_NAMES)):
                    folder.set_aside(name)
        # An albedo that has lost its record is still this shot's, and may be the only one.
        for name in sorted(left_over if had_result else left_over - set(RESULT_NAMES)):
            folder.remove(f"{shot_id}/{name}")
        manifest.rows.append(row)
        self._count(prepared)
        if not prepared.has_labels:
            self.report.without_labels.append(shot_id)

    def _withdraw_untagged(self, shot_id: str) -> None:
        self.session.shot_path(shot_id)  # the export may be a lost shot's last copy
        self._require_replaceable(shot_id)
        self.folder.remove(shot_id)

    def _leave_unlisted(self, shot_id: str) -> None:
        """A lost shot's export may be its last copy, so it stays, less what is now private."""
        if (self.folder.path / shot_id / "visible.tiff").exists():
            self.report.outside_manifest.append(shot_id)
        description = self.folder.description(shot_id)
        has_serials = "serial" in description.get("visible_camera", {"serial": "unknown"})
        if has_serials and not self.privacy.include_serials:
            self.folder.remove(f"{shot_id}/{RECORD_NAME}")
            self.folder.remove(f"{shot_id}/{DESCRIPTION_NAME}")
        elif "location" in description and not self.privacy.include_location:
            self.folder.remove(f"{shot_id}/{DESCRIPTION_NAME}")

    def _require_same_shot(self, shot_id: str) -> None:
        """Two copies of a session can each have taken another shot under one id."""
        here, checksum = self.folder.path / shot_id, self._checksum(shot_id)
        exported = self.folder.description(shot_id).get("shot_crc32")
        is_same = not (checksum and exported) or exported == checksum
        if checksum and not exported:  # compare the pixels; if they are unreadable, allow it
            with suppress(OSError, ValueError, struct.error, TiffFileError, DamagedShotError):
                thermal = imread(here / "thermal.tiff")
                own = self.session.read_shot(shot_id).thermal.pixels_dn
                is_same = not thermal.size or np.array_equal(thermal, own, equal_nan=True)
        if not is_same:
            raise OutputError(
                f"{here} is not this session's {shot_id}: it came from a copy of the "
                "session. Choose another --out. `heatlight import` merges the two sessions.",
                code="other_shot",
            )

    def _require_replaceable(self, shot_id: str) -> None:
        """Raise before an exported result goes that the session could not supply again."""
        earlier = record_in(self.folder.path / shot_id)
        if earlier and not any(self.session.results(shot_id, earlier.method)):
            raise InputError(
                f"{self.folder.path / shot_id} holds a result by {earlier.method} that the session "
                "does not have, so it is left as it is. Delete it, or choose another --out."
            )

    def _results(self, shot_id: str) -> list[Path]:
        """Those that may be exported: the session's, the latest first, then the export's own."""
        results, here = list(self.session.results(shot_id, self.method)), self.folder.path / shot_id
        earlier = record_in(here)
        return [*results, here] if earlier and self.method in (None, earlier.method) else results

    def _checksum(self, shot_id: str) -> str | None:
        return self.session.shot_checksum(shot_id) or self._recorded.get(shot_name(shot_id))

    def _prepare(self, shot_id: str) -> PreparedShot:
        results = self._results(shot_id)
        return prepare_shot(self.session, shot_id, calibration=self.calibration, results=results)

    def _nothing_to_export(self) -> SessionError:
        if not self._shot_ids:
            cause = "Every shot is rejected" if self.report.rejected else "There is no shot"
            message = f"{cause} in {self.session.path}. Capture, import or keep some, then export."
            return SessionError(message, code="no_shots")
        by, option = (f" by {self.method}", f" --method {self.method}") if self.method else ("", "")
        return SessionError(
            f"No shot to export has a result{by}. Run `heatlight decompose SESSION{option}` first.",
            code="no_results",
        )

    def _export_each(self, write: Callable[[str], None]) -> None:
        for done, shot_id in enumerate(self._shot_ids):
            self.progress("Exporting", done, len(self._shot_ids))
            self._attempt(write, shot_id)
        self.progress("Exporting", len(self._shot_ids), len(self._shot_ids))

    def _attempt(self, step: Callable[[str], None], shot_id: str) -> None:
        """Whatever is wrong with one shot, the others are exported. A failing disk stops all."""
        try:
            step(shot_id)
        except OutputError:
            raise
        except Exception as error:
            known = isinstance(error, HeatlightError)
            self.report.failed[shot_id] = str(error) if known else f"Unexpected failure: {error!r}"

    def _count(self, prepared: PreparedShot) -> None:
        """Enter a shot that has been written."""
        shot_id, record, report = prepared.shot_id, prepared.record, self.report
        report.shots.append(shot_id)
        if prepared.shot.location and not self.privacy.include_location:
            report.locations_left_out += 1
        if not record:
            report.without_result.append(shot_id)
            return
        report.methods[record.method] = report.methods.get(record.method, 0) + 1
        if self._freshness.why_outdated(shot_id, record):
            report.outdated.append(shot_id)
        group = record.consistency.group if record.consistency else shot_id
        self._scales.add("absolute" if record.scale == "absolute" else group)
        report.scales = len(self._scales)
