"""What is in view when the board that the user gave is not. Only a whole board is ever named."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from heatlight.calibration.detect.finder import Cancelled, Sighting, find_board, never
from heatlight.errors import CalibrationError
from heatlight.model.arrays import Pixels
from heatlight.model.board import Board

QUICK_SEARCH_PX = 960


class BoardNotFoundError(CalibrationError):
    """Too few pairs show the board. `plain` is the message with no option's name in it."""

    plain = ""
    other_board: Board | None = None  # the one that the pictures show instead

    @classmethod
    def of(cls, plain: str, given: Board, other: Board | None) -> "BoardNotFoundError":
        error = cls(f"{plain} {options_for(other, given)}" if other else plain)
        error.plain, error.other_board = plain, other
        return error


def circle_layouts(board: Board) -> list[Board]:
    """The boards that a user may mean: a staggered grid is often called just a circle grid."""
    if board.pattern == "chessboard":
        return [board]
    staggered = replace(board, pattern="staggered")
    turned = replace(staggered, columns=board.rows, rows=board.columns)
    return list(dict.fromkeys([board, staggered, turned]))


def other_size(sightings: Iterable[Sighting]) -> Board | None:
    """The other board that the pictures show whole, more often than they show the given one."""
    sightings = list(sightings)
    counts = Counter(each.other_board for each in sightings if each.other_board)
    # A hand over a row makes a smaller board of a larger one, and never the reverse.
    largest = max(counts, key=lambda board: board.columns * board.rows, default=None)
    return largest if largest and counts[largest] > sum(bool(s.grids) for s in sightings) else None


def other_pattern(picture: Pixels, board: Board, is_cancelled: Cancelled = never) -> Board | None:
    """A whole board of circles where a chessboard was given, or the reverse."""
    swapped = replace(board, pattern="circles" if board.pattern == "chessboard" else "chessboard")
    other = None
    for layout in circle_layouts(swapped):
        found = find_board(
            picture, layout, finest_side_px=QUICK_SEARCH_PX, is_cancelled=is_cancelled
        )
        if found.grids:
            return layout
        other = other or found.other_board
    return other


def mistake(shown: Board, given: Board) -> str:
    """For the user, in words that suit the page and the command line alike."""
    size = shown.columns + 1, shown.rows + 1
    if shown.pattern == given.pattern == "chessboard" and size == (given.columns, given.rows):
        return (
            "It seems that you counted squares. Count the inner corners, where four squares "
            f"meet: this board has {shown.columns}x{shown.rows}."
        )
    return f"The board in view is a {shown}, not a {given}."


def options_for(shown: Board, given: Board) -> str:
    """The command line's way to say `shown`."""
    pattern = f" --pattern {shown.pattern}" * (shown.pattern != given.pattern)
    return f"Try --board {shown.columns}x{shown.rows}{pattern}."
