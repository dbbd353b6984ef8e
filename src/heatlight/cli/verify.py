from pathlib import Path
from typing import Annotated

import typer

from heatlight.cli.console import JsonFlag, print_json, progress_display


def verify(
    session: Annotated[Path, typer.Argument(help="A session folder, or its mirror.")],
    as_json: JsonFlag = False,
) -> None:
    """Check every byte of a session's shots and bursts, and that its notes and results fit."""
    from heatlight.workflows.verify import verify_session

    with progress_display() as progress:
        report = verify_session(session, progress)
    if as_json:
        print_json(report)
    else:
        for identifier, reason in report.reasons.items():
            typer.echo(f"damaged {identifier}: {reason}")
        for burst_id in report.cut_short:
            typer.echo(f"{burst_id} was cut short. What it recorded is whole.")
        bursts = f" Whole bursts: {len(report.bursts)}." if report.bursts else ""
        typer.echo(f"Whole shots: {len(report.shots)}.{bursts} Damaged: {len(report.damaged)}.")
    raise typer.Exit(1 if report.damaged else 0)
