"""Bringing users' files into a session, one shot at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from typing_extensions import Unpack

from heatlight.calibration.files import load_calibration
from heatlight.calibration.mapping import check_sizes
from heatlight.errors import CalibrationError, DamagedShotError, InputError, MissingDependencyError
from heatlight.imaging.pairing.shot_files import ShotFiles, find_shot_files
from heatlight.imaging.reading import read_pair
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.progress import Progress, no_progress
from heatlight.model.reading_options import ReadingOptions
from heatlight.model.shot import Shot, Take
from heatlight.model.text import printable
from heatlight.storage.session import Session
from heatlight.storage.shot_file import ShotSummary
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.importing.report import FailedImport, ImportedShot, ImportReport
from heatlight.workflows.importing.sessions import merge_session, open_sessions

_DIGEST = "pixels_sha256"


def import_files(
    paths: Iterable[str | Path],
    session: str | Path,
    *,
    calibration: Calibration | str | Path | None = None,
    progress: Progress = no_progress,
    **reading: Unpack[ReadingOptions],
) -> ImportReport:
    """Add the pairs and FLIR JPEGs in some files and folders, or other sessions, to a session.

    A file that cannot be read is reported and the rest go in. If nothing goes in, no session is
    made. `reading` goes to `read_pair`.
    """
    given = [Path(path) for path in paths]
    if isinstance(calibration, str | Path):
        calibration = load_calibration(Path(calibration))
    has_options = calibration or any(value and value != "auto" for value in reading.values())
    days, files = open_sessions(given, Path(session), has_options=bool(has_options))
    sources, unmatched = find_shot_files(files)
    if not sources and not unmatched and not days:
        raise InputError(
            f"There are no image files in {', '.join(map(str, given))}. Give FLIR radiometric "
            "JPEGs, or folders of visible and thermal images."
        )
    report = ImportReport(Path(session), unmatched)
    with SessionWriter(session) as writer:
        for day in days:
            merge_session(day, writer, report, progress)
        earlier = _EarlierImports(
            writer.session, {printable(each.name, instead="") for each in sources}
        )
        for done, source in enumerate(sources):
            progress("Importing", done, len(sources))
            try:
                shot = _read(source, calibration, reading)
            except (InputError, CalibrationError, MissingDependencyError) as error:
                report.failed.append(FailedImport(source.name, source.files, str(error)))
                continue
            notes = tuple(concern.message for concern in shot.concerns)
            known_id = earlier.claim(shot)
            entry = ImportedShot(known_id or writer.save(shot), source.name, source.files, notes)
            (report.already_present if known_id else report.imported).append(entry)
            del shot  # or two shots would be in memory while the next is read
        if sources:
            progress("Importing", len(sources), len(sources))
        writer.close(failed=not (report.imported or report.already_present))
    return report


def _read(source: ShotFiles, calibration: Calibration | None, reading: ReadingOptions) -> Shot:
    shot = read_pair(*source.files, **reading)
    if calibration is not None:
        check_sizes(
            calibration,
            visible_size_px=shot.visible_camera.size_px,
            thermal_size_px=shot.thermal_camera.size_px,
        )
    return replace(
        shot,
        source_name=printable(source.name, instead=""),
        calibration=calibration or shot.calibration,
        visible_camera=_with_digest(shot.visible_camera, shot.visible[0]),
        thermal_camera=_with_digest(shot.thermal_camera, shot.thermal),
    )


def _with_digest(camera: CameraInfo, take: Take) -> CameraInfo:
    digest = hashlib.sha256(take.pixels_dn.ravel().data).hexdigest()
    return replace(camera, settings=camera.settings | {_DIGEST: digest})


class _EarlierImports:
    """The shots that a session had before this import, by their content.

    Each stands for one source only, so identical files under several names all go in.
    """

    def __init__(self, session: Session, source_names: set[str]) -> None:
        self._session = session
        self._source_names = source_names
        self._by_content: dict[int, dict[str, str]] = defaultdict(dict)
        for shot_id in session.shot_ids():
            with suppress(DamagedShotError):
                summary = session.read_summary(shot_id)
                self._by_content[_content(summary)][shot_id] = summary.source_name

    def claim(self, shot: Shot) -> str | None:
        """The id of a whole shot that is the same as this one, under this name or a former one."""
        names = self._by_content[_content(shot)]
        same_name = [shot_id for shot_id, name in names.items() if name == shot.source_name]
        renamed = [shot_id for shot_id, name in names.items() if name not in self._source_names]
        for shot_id in same_name + renamed:
            del names[shot_id]
            with suppress(DamagedShotError):
                self._session.read_shot(shot_id)
                return shot_id
        return None


def _content(shot: Shot | ShotSummary) -> int:
    """The pixels and how they are read, so that an import with corrected options is a new shot."""
    cameras = (shot.visible_camera, shot.thermal_camera)
    images = [
        (camera.settings.get(_DIGEST), camera.linear, camera.radiometry) for camera in cameras
    ]
    return hash((*images, shot.calibration and shot.calibration.visible_from_thermal))
