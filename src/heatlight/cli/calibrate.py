"""`heatlight calibrate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from heatlight.cli.console import JsonFlag, finish, note, progress
from heatlight.errors import UsageError


def _path(flag: str, metavar: str, help_text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=metavar, help=help_text)


def calibrate(
    board: Annotated[
        str | None, typer.Option(metavar="9x6", help="Inner corners, or circles, each way.")
    ] = None,
    rig: Annotated[
        str | None, typer.Option(metavar="RIG", help="Work live, with a preset or a rig file.")
    ] = None,
    visible: Annotated[Path | None, _path("--visible", "DIR", "Photographs of the board.")] = None,
    thermal: Annotated[Path | None, _path("--thermal", "DIR", "Its thermal pictures.")] = None,
    session: Annotated[
        Path | None, _path("--session", "DIR", "A session, or one folder of pairs.")
    ] = None,
    saved: Annotated[
        Path | None, _path("--from", "FILE", "Solve a saved calibration's points again.")
    ] = None,
    pattern: Annotated[
        Literal["chessboard", "circles", "staggered"], typer.Option(help="The board's kind.")
    ] = "chessboard",
    square_mm: Annotated[
        float | None, typer.Option(metavar="MM", help="A square's side, or the step between rows.")
    ] = None,
    distance: Annotated[
        float | None,
        typer.Option(metavar="M", help="Working distance in metres, or inf. Default: the boards'."),
    ] = None,
    out: Annotated[
        Path | None, _path("--out", "FILE", "Default: the rig's own path, or calibration.json.")
    ] = None,
    poses: Annotated[
        int | None,
        typer.Option(
            "--poses", "--pairs", min=3, max=200, help="Live: stop after this many poses."
        ),
    ] = None,
    check: Annotated[
        Path | None, _path("--check", "FILE", "Only measure this calibration on the new pairs.")
    ] = None,
    print_to: Annotated[
        Path | None, _path("--print", "FILE", "Only write the board, as .pdf or .png.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find where each thermal pixel lies in the visible image, from views of a warm board."""
    from heatlight.calibration.printing import print_board
    from heatlight.calibration.summary import summarise_check
    from heatlight.model.board import Board
    from heatlight.rigs.rig_file import load_rig
    from heatlight.workflows.calibrating import calibrate as files
    from heatlight.workflows.calibrating import live

    def given_board() -> Board:
        if board is None:
            raise UsageError("The board's size is missing. Count its inner corners: --board 9x6.")
        return Board.parse(board, pattern, square_mm)

    folders = [folder for folder in (visible, thermal, session) if folder]
    if (visible is None) != (thermal is None):
        raise UsageError("--visible and --thermal go together. Give both folders.")
    if sum(each is not None for each in (rig, visible, session, saved, print_to)) != 1:
        raise UsageError(
            "Give one of: --rig, --visible with --thermal, --session, --from, --print."
        )
    _refuse("--poses", poses, {"--visible": visible, "--session": session, "--from": saved})
    writing = {"--out": out, "--distance": distance}
    _refuse("--check", check, {"--from": saved, "--print": print_to, **writing})
    _refuse("--from", saved, {"--board": board})
    _refuse("--print", print_to, {"--poses": poses, **writing})
    if print_to:
        paper = print_board(given_board(), print_to)
        advice = f"Print it on {paper} at 100%, then measure a square for --square-mm."
        finish({"board": print_to, "paper": paper}, [f"Wrote {print_to}. {advice}"], as_json)
    if check:
        shown = None if board is None else given_board()
        if rig is None:
            result = files.check_files(check, folders, shown, progress)
        else:
            result = live.check_rig(check, load_rig(rig), shown, poses, progress, note)
        finish(result, summarise_check(result), as_json, failed=result.verdict == "poor")
    if saved:
        outcome = files.solve_again(saved, out or saved, square_mm, distance, progress)
    elif rig is None:
        out = out or files.DEFAULT_PATH
        outcome = files.calibrate_files(folders, given_board(), out, distance, progress)
    else:
        shown = given_board()
        outcome = live.calibrate_rig(
            rig, shown, out=out, distance_m=distance, pairs=poses, progress=progress, guide=note
        )
    finish(outcome.record(), outcome.summary, as_json, failed=not outcome.in_force)


def _refuse(flag: str, value: object, others: dict[str, object]) -> None:
    for other, given in others.items():
        if value is not None and given is not None:
            raise UsageError(f"{other} does not go with {flag}. Leave it out.")
