"""`heatlight export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heatlight.cli.console import JsonFlag, note, print_json, progress_display

if TYPE_CHECKING:
    from heatlight.workflows.exporting.plan import ExportReport


def export(
    session: Annotated[Path, typer.Argument(help="A session folder.")],
    out: Annotated[Path, typer.Option(help="A new folder, or this session's earlier export.")],
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this method's results, not the latest.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(help="Only shots with this tag. Repeat it for more shots.")
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Only albedo images and masks, for photogrammetry.")
    ] = False,
    calibration: Annotated[
        Path | None, typer.Option(help="Align with this file, not as each shot was decomposed.")
    ] = None,
    include_location: Annotated[
        bool, typer.Option("--include-location", help="Keep GPS positions.")
    ] = False,
    include_serials: Annotated[
        bool, typer.Option("--include-serials", help="Keep the cameras' serial numbers.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a session as a data set: images, labels, results, a manifest and a card."""
    from heatlight.workflows.exporting.export import export_session

    with progress_display() as progress:
        report = export_session(
            session,
            out,
            method=method,
            tags=tag or (),
            images=images,
            calibration=calibration,
            include_location=include_location,
            include_serials=include_serials,
            progress=progress,
        )
    _print_notes(report)
    if as_json:
        print_json(report)
    else:
        untagged = f"Without the tag: {len(report.without_tag)}. " if tag else ""
        typer.echo(
            f"Shots exported to {report.out}: {len(report.shots)}. "
            f"Rejected: {len(report.rejected)}. {untagged}Failed: {len(report.failed)}."
        )
    raise typer.Exit(1 if report.failed else 0)


def _print_notes(report: "ExportReport") -> None:
    for shot_id, reason in report.failed.items():
        note(f"not exported {shot_id}: {reason}")
    if report.without_labels:
        note(f"Unusable pairs, which have no labels: {', '.join(report.without_labels)}.")
    if report.methods:
        counts = ", ".join(f"{count} by {method}" for method, count in report.methods.items())
        note(f"Results: {counts}.")
    if report.without_result:
        count = len(report.without_result)
        note(f"Shots with no albedo yet: {count}. `heatlight decompose SESSION` makes it.")
    if report.card_kept:
        note("README.md was edited, so it is left as it is. Check its figures.")
    if report.edits_kept:
        note(f"Changed since they were exported, so kept: {', '.join(report.edits_kept)}.")
    if report.results_kept:
        note(f"The session has no result for {len(report.results_kept)}, so the earlier ones stay.")
    if report.outside_manifest:
        left = ", ".join(report.outside_manifest)
        note(f"Left from an earlier export, and no longer in the manifest: {left}.")
    if report.outdated:
        note(
            f"Corrected since they were decomposed: {', '.join(report.outdated)}. Decompose again."
        )
    if report.rows_set_aside:
        note(
            f"Your own cells for rows that have left the manifest ({report.rows_set_aside}) are in "
            "manifest_set_aside.csv. Move it away before you publish."
        )
    if report.scales > 1:
        note(
            f"The images are on {report.scales} unrelated scales, so seams may show. "
            "`heatlight decompose SESSION --consistent` ties those that overlap."
        )
