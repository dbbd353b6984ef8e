"""A session as ordinary files: a data set fit to publish, or images for photogrammetry."""

from collections.abc import Iterable
from pathlib import Path

from heatlight.atomic import staged_directory
from heatlight.calibration.files import load_calibration
from heatlight.decompose.table import find_method
from heatlight.model.progress import Progress, no_progress
from heatlight.storage.result import RESULT_NAMES
from heatlight.storage.session import Session
from heatlight.workflows.exporting.card import data_set_card
from heatlight.workflows.exporting.folder import ExportFolder
from heatlight.workflows.exporting.images import export_images
from heatlight.workflows.exporting.manifest import Row, manifest_row
from heatlight.workflows.exporting.plan import ExportPlan, ExportReport
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.sheet import ContactSheets, thumbnail_strip
from heatlight.workflows.exporting.shot import DESCRIPTION_NAME, SHOT_FILE_NAMES, ShotExport
from heatlight.workflows.exporting.source import prepare_shot


def export_session(
    session: str | Path,
    out: str | Path,
    *,
    method: str | None = None,
    tags: str | Iterable[str] = (),
    images: bool = False,
    calibration: str | Path | None = None,
    include_location: bool = False,
    include_serials: bool = False,
    progress: Progress = no_progress,
) -> ExportReport:
    """Write a folder for each shot that is not rejected. A bad shot is listed in `failed`.

    Each shot's latest result is used, or its latest by `method`. With `tags`, only shots that
    have one of them go in. `images` writes albedo images and masks for photogrammetry instead.
    `calibration` is a file in place of the shots' own. The place and the cameras' serial numbers
    are left out unless asked for. `out` may hold this session's earlier export, which is brought
    up to date.
    """
    if method:
        find_method(method)
    plan = ExportPlan(
        Session.open(session),
        Path(out),
        method=method,
        tags=[tags] if isinstance(tags, str) else list(tags),
        calibration=load_calibration(calibration) if calibration else None,
        privacy=Privacy(include_location, include_serials),
    )
    (export_images if images else _export_data_set)(plan, progress)
    return plan.report


def _export_data_set(plan: ExportPlan, progress: Progress) -> None:
    report = plan.report
    folder = ExportFolder(report.out, plan.session)
    if not plan.shot_ids and not folder.shot_ids():
        raise plan.lack_of_shots()
    if plan.method and plan.shot_ids and not plan.has_results():
        earlier = filter(None, map(folder.earlier_result, plan.shot_ids))
        if all(record.method != plan.method for record in earlier):
            raise plan.lack_of_results()
    folder.begin(report.rejected)
    for shot_id in report.without_tag:
        with plan.failing_alone(shot_id):
            if (folder.path / shot_id / DESCRIPTION_NAME).exists():
                plan.session.shot_path(shot_id)  # the export may be a lost shot's last copy
            folder.require_replaceable(shot_id)
            report.edits_kept += folder.set_edits_aside(shot_id)
            folder.remove(shot_id, SHOT_FILE_NAMES)
    sheets, rows = ContactSheets(folder.path), []
    for shot_id in plan.each_shot(progress):
        with plan.failing_alone(shot_id):
            rows.append(_export_shot(plan, shot_id, folder, sheets))
    report.without_labels = [row["shot_id"] for row in rows if not row["has_labels"]]
    # An earlier export of a shot that is now lost may be its last copy, so it stays.
    for shot_id in sorted(set(folder.shot_ids()) - set(report.shots)):
        if (folder.path / shot_id / "visible.tiff").exists():
            report.outside_manifest.append(shot_id)
        folder.withdraw_private_text(shot_id, plan.privacy)
    sheets.write_page()
    report.card_kept = not folder.write_card(data_set_card(rows, plan.privacy))
    report.rows_set_aside = folder.user_cells.write_manifest(rows)


def _export_shot(
    plan: ExportPlan, shot_id: str, folder: ExportFolder, sheets: ContactSheets
) -> Row:
    here, earlier = folder.path / shot_id, folder.earlier_result(shot_id)
    results = list(plan.session.results(shot_id, plan.method))
    if earlier and plan.method in (None, earlier.method):
        results.append(here)
    elif not results:
        folder.require_replaceable(shot_id)
    prepared = prepare_shot(plan.session, shot_id, calibration=plan.calibration, results=results)
    strip = thumbnail_strip(prepared)
    with staged_directory(here, last=DESCRIPTION_NAME) as staging:
        export = ShotExport(prepared, plan.annotations[shot_id], plan.privacy)
        row = manifest_row(export.write(staging))
        left_over = {name for name in SHOT_FILE_NAMES if not (staging / name).exists()}
        plan.report.edits_kept += folder.set_edits_aside(shot_id)
    # An albedo that has lost its record is still this shot's, and may be the only one.
    folder.remove(shot_id, left_over if earlier else left_over - set(RESULT_NAMES))
    sheets.add(f"{shot_id} ({row['verdict']}) {row['source']}", strip)
    plan.count(prepared)
    if prepared.result == here:
        plan.report.results_kept.append(shot_id)
    return row
