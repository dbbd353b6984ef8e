from pathlib import Path
from typing import Annotated, Literal

import typer

from heatlight.cli.console import JsonFlag, progress
from heatlight.errors import HeatlightError, UsageError, explained_memory_errors

DistanceOption = Annotated[
    float | None, typer.Option(help="The working distance in metres, or inf.")
]
CalibrationOption = Annotated[
    Path | None, typer.Option(help="A calibration file, in place of the rig's.")
]
MirrorOption = Annotated[
    Path | None, typer.Option(help="A folder on another disk, for a second copy. It is remembered.")
]
NoMirrorFlag = Annotated[
    bool, typer.Option("--no-mirror", help="Do without the session's mirror for this run.")
]


def chosen_mirror(mirror: Path | None, no_mirror: bool) -> Path | Literal[False] | None:
    if mirror and no_mirror:
        raise UsageError("--mirror and --no-mirror contradict each other. Give one of them.")
    return False if no_mirror else mirror


def capture(
    session: Annotated[Path, typer.Argument(help="The session's folder: new, or one to resume.")],
    rig: Annotated[
        str, typer.Option(help="A preset such as sim, a rig file, or a folder of pairs to replay.")
    ],
    shots: Annotated[
        int | None, typer.Option(help="Take this many shots. By default, Enter takes each.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(help="Seconds from the start of one shot to the next.")
    ] = None,
    note: Annotated[str, typer.Option(help="A note for each shot.")] = "",
    tag: Annotated[
        list[str] | None, typer.Option(help="A tag for each shot. Repeat it, or use commas.")
    ] = None,
    distance: DistanceOption = None,
    calibration: CalibrationOption = None,
    mirror: MirrorOption = None,
    no_mirror: NoMirrorFlag = False,
    burst: Annotated[
        float | None, typer.Option(help="Record every frame for so many seconds, not a shot.")
    ] = None,
    transient: Annotated[
        float | None,
        typer.Option(help="With each shot, record so many seconds of warming under a lamp."),
    ] = None,
    decompose: Annotated[
        bool, typer.Option("--decompose", help="Decompose each shot behind capture.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="With --decompose: ddip (the default), direct, ...")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="With --decompose.")] = None,
    device: Annotated[str | None, typer.Option(help="With --decompose: cpu, cuda or mps.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Take shots into a session: by key press, count or interval."""
    from heatlight.cli.capture_output import Printer, shoot_by_keys, split_tags
    from heatlight.workflows.capturing.field_day import open_field_day
    from heatlight.workflows.capturing.reports import ShotPlan
    from heatlight.workflows.decomposing.options import DecomposeOptions

    settings = {"method": method, "seed": seed, "device": device}
    given = {name: value for name, value in settings.items() if value is not None}
    if given and not decompose:
        raise UsageError(f"--{next(iter(given))} does nothing by itself. Add --decompose.")
    options = decompose and DecomposeOptions(**given)  # type: ignore[arg-type]
    if burst and shots is None and interval is None:
        shots = 1
    tags = split_tags(",".join(tag or ()))
    plan = ShotPlan(note, tags, distance, transient, burst, shots, interval_s=interval or 0)

    printer, day, error = Printer(as_json=as_json), None, None
    try:
        opening = open_field_day(
            session,
            rig,
            calibration=calibration,
            mirror=chosen_mirror(mirror, no_mirror),
            decompose=options,
            listener=printer,
            progress=progress,
        )
        with explained_memory_errors(), opening as day:
            printer.opened(day)
            if shots is None and interval is None:
                shoot_by_keys(day, rig, plan)
            else:
                day.take_series(plan, progress)
    except (HeatlightError, KeyboardInterrupt) as caught:
        error = caught
    raise typer.Exit(printer.finish(day.report if day else None, error, decomposing=decompose))
