"""A session as a data set of ordinary files, fit to publish."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from heatlight.atomic import staged_directory
from heatlight.calibration.files import load_calibration
from heatlight.errors import HeatlightError, OutputError, SessionError
from heatlight.model.progress import Progress, no_progress
from heatlight.storage import layout
from heatlight.storage.session import Annotation, Session
from heatlight.workflows.exporting.card import data_set_card
from heatlight.workflows.exporting.folder import MANIFEST_NAME, ExportFolder
from heatlight.workflows.exporting.manifest import Row, manifest_row, write_manifest
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.sheet import ContactSheets, thumbnail_strip
from heatlight.workflows.exporting.shot import SHOT_FILE_NAMES, TEXT_NAMES, ShotExport
from heatlight.workflows.exporting.source import prepare_shot


@dataclass(slots=True, kw_only=True)
class ExportReport:
    out: Path
    shots: list[str] = field(default_factory=list)  # those exported
    rejected: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    methods: dict[str, int] = field(default_factory=dict)  # how many results are by each
    without_result: list[str] = field(default_factory=list)
    without_labels: list[str] = field(default_factory=list)  # pairs judged unusable
    card_kept: bool = False  # the README had been edited, so its figures were not updated


def export_session(
    session: str | Path,
    out: str | Path,
    *,
    calibration: str | Path | None = None,
    include_location: bool = False,
    include_serials: bool = False,
    progress: Progress = no_progress,
) -> ExportReport:
    """Write a folder for each shot that is not rejected. A bad shot is listed in `failed`.

    `out` may hold this session's earlier export, which is brought up to date.
    """
    source = Session.open(session)
    given = load_calibration(calibration) if calibration else None
    privacy = Privacy(include_location, include_serials)
    annotations = source.annotations()
    report = ExportReport(out=Path(out))
    wanted: list[str] = []
    for shot_id in _every_shot_id(source):
        is_rejected = annotations.get(shot_id, Annotation()).rejected
        (report.rejected if is_rejected else wanted).append(shot_id)

    folder = ExportFolder(report.out, source)
    if not wanted and not folder.shot_ids():
        cause = "Every shot is rejected" if report.rejected else "There is no shot"
        raise SessionError(f"{cause} in {session}. Capture, import or keep some, then export.")
    folder.begin(report.rejected)
    sheets, rows = ContactSheets(folder.path), []
    for done, shot_id in enumerate(wanted):
        progress("Exporting", done, len(wanted))
        try:
            annotation = annotations.get(shot_id, Annotation())
            prepared = prepare_shot(source, shot_id, calibration=given)
            rows.append(_export(ShotExport(prepared, annotation, privacy), folder, sheets))
        except OutputError:
            raise
        except Exception as error:  # whatever is wrong with one shot, the others are exported
            known = isinstance(error, HeatlightError)
            report.failed[shot_id] = str(error) if known else f"Unexpected failure: {error!r}"
    report.shots = [row["shot_id"] for row in rows]
    report.methods = dict(Counter(row["method"] for row in rows if row["method"]))
    report.without_result = [row["shot_id"] for row in rows if not row["method"]]
    report.without_labels = [row["shot_id"] for row in rows if not row["has_labels"]]
    # An earlier export of a shot that is now lost may be its last copy, so its pictures stay.
    # Its text was written under other privacy settings, perhaps, and goes.
    for shot_id in set(folder.shot_ids()) - set(report.shots):
        folder.remove(shot_id, TEXT_NAMES)
    sheets.write_page()
    report.card_kept = not folder.write_card(data_set_card(rows, privacy))
    write_manifest(folder.path / MANIFEST_NAME, rows)
    progress("Exporting", len(wanted), len(wanted))
    return report


def _every_shot_id(session: Session) -> list[str]:
    """Including those whose files have gone missing, which must be reported."""
    recorded = map(layout.owner_of, session.recorded_checksums())
    shot_ids = {*session.shot_ids(), *filter(layout.SHOT_ID.fullmatch, recorded)}
    return sorted(shot_ids, key=layout.number_of)


def _export(export: ShotExport, folder: ExportFolder, sheets: ContactSheets) -> Row:
    shot_id = export.prepared.shot_id
    strip = thumbnail_strip(export.prepared)
    with staged_directory(folder.path / shot_id) as staging:
        row = manifest_row(export.write(staging))
        left_over = [name for name in SHOT_FILE_NAMES if not (staging / name).exists()]
    folder.remove(shot_id, left_over)
    sheets.add(f"{shot_id} ({row['verdict']}) {row['source']}", strip)
    return row
