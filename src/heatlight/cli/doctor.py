from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heatlight.cli.console import JsonFlag, note, print_json

if TYPE_CHECKING:
    from heatlight.workflows.diagnosing.checks import Check


def doctor(
    rig: Annotated[
        str | None, typer.Option(help="Try this rig alone: a preset, a rig file or a folder.")
    ] = None,
    folder: Annotated[
        Path, typer.Option(help="Where sessions will go, for the check of free space.")
    ] = Path(),
    as_json: JsonFlag = False,
) -> None:
    """Say what is installed, what is connected, and what to fix."""
    from heatlight.workflows.diagnosing.doctor import diagnose

    note("Trying the libraries and the cameras...")
    diagnosis = diagnose(rig, folder=folder)
    if as_json:
        print_json(diagnosis)
    else:
        print_checks(diagnosis.checks)
    if not diagnosis.ok:
        raise typer.Exit(1)


def print_checks(checks: "list[Check]") -> None:
    width = max(12, *(len(check.subject) for check in checks))
    for check in checks:
        status = check.status.upper() if check.status == "problem" else check.status
        typer.echo(f"{status:<8} {check.subject:<{width}} {check.message}")
    statuses = [check.status for check in checks]
    typer.echo(f"\nProblems: {statuses.count('problem')}. Warnings: {statuses.count('warning')}.")
