import sys
from enum import Enum
from typing import Annotated

import typer

from heatlight.cli.console import JsonFlag, note, print_json
from heatlight.errors import UsageError

app = typer.Typer(
    help="List the presets, write a rig file, or measure a rig's colour.", no_args_is_help=True
)


class Reference(str, Enum):
    DARK_FRAME = "dark-frame"
    GREY_CARD = "grey-card"


@app.command("list")
def list_presets(as_json: JsonFlag = False) -> None:
    """Show the presets that --rig takes."""
    from heatlight.rigs.config.presets import preset_description, preset_names

    presets = {name: preset_description(name) for name in preset_names()}
    if as_json:
        print_json({"presets": [{"name": n, "description": text} for n, text in presets.items()]})
        return
    width = max(map(len, presets))
    for name, description in presets.items():
        typer.echo(f"{name:<{width}}  {description}")


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The file to write; .toml is added.")],
    preset: Annotated[
        str | None,
        typer.Option("--from", "--preset", help="Copy this preset, and look for no cameras."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a commented rig file for the cameras that are connected."""
    from heatlight.workflows.diagnosing.new_rig import write_new_rig

    rig = write_new_rig(name, preset=preset)
    if as_json:
        print_json(rig)
        return
    for line in (*(f"{band}: {camera}" for band, camera in rig.cameras.items()), *rig.notes):
        typer.echo(line)
    source = f" from the preset {rig.preset}" if rig.preset else ""
    typer.echo(f"Wrote {rig.path}{source}. Give it to --rig, starting with `heatlight doctor`.")


@app.command()
def measure(
    rig: Annotated[str, typer.Argument(help="A rig file or a preset.")],
    only: Annotated[Reference | None, typer.Option(help="Take just this one.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Take a dark frame and a grey card, and keep the results in the rig file."""
    from heatlight.workflows.capturing.measure_colour import measure_colour

    measured = measure_colour(rig, ask=_wait_for_enter, only=only.value if only else None)
    if as_json:
        print_json(measured)
        return
    if measured.black_level_dn is not None:
        typer.echo(f"Black level: {measured.black_level_dn:.1f} counts")
    if measured.white_balance is not None:
        typer.echo("White balance: " + ", ".join(f"{g:.3f}" for g in measured.white_balance))
    typer.echo(
        f"Saved in {measured.saved_to}"
        if measured.saved_to
        else "Not saved: a simulated preset has no file. `heatlight rig new` writes one."
    )


def _wait_for_enter(instruction: str) -> None:
    note(f"{instruction} Then press Enter.")
    if not sys.stdin.readline():
        raise UsageError("Input ended before Enter was pressed. Run this in a terminal.")
