"""Looking for the board in many pairs. Where it is not found: why, and which board is there."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np

from heatlight.calibration.detect.finder import FULL_SEARCH_PX, QUICK_SEARCH_PX, find_board, never
from heatlight.calibration.detect.subpixel import Cancelled
from heatlight.calibration.fit.views import SeenPair, Views
from heatlight.errors import CalibrationError, HeatlightError
from heatlight.model.arrays import Pixels, Size, size_of
from heatlight.model.board import Board
from heatlight.model.calibration import RejectedPair
from heatlight.model.progress import Progress

# A name, and how to read its (visible, thermal) pixels when wanted, so that many fit in memory.
PairSource = tuple[str, Callable[[], tuple[Pixels, Pixels]]]
MAX_PAIRS = 2000
_MOST_THREADS = 4
_PROBED_PAIRS = 3


def survey_pairs(
    sources: Sequence[PairSource], board: Board, least: int, progress: Progress
) -> Views:
    """Search every pair. Fewer than `least` with the board is an error that says why."""
    if len(sources) > MAX_PAIRS:
        raise CalibrationError(
            f"{len(sources)} pairs are more than the {MAX_PAIRS} allowed. Choose about 20."
        )
    seen, unreadable, ended = [], [], Event()
    progress("Finding boards", 0, len(sources))
    pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
    try:
        looks = [
            pool.submit(look_at, each, board, FULL_SEARCH_PX, ended.is_set) for each in sources
        ]
        for done, ((name, _), look) in enumerate(zip(sources, looks, strict=True), 1):
            try:
                seen.append(look.result())
            except HeatlightError as error:
                unreadable.append(RejectedPair(name=name, reason=str(error)))
            progress("Finding boards", done, len(sources))
    finally:
        ended.set()  # so that Ctrl-C need not wait for the searches under way
        pool.shutdown(cancel_futures=True)

    views = views_of(seen, board, unreadable)
    if len(views) < least:
        probed = seen[:: math.ceil(len(seen) / _PROBED_PAIRS) or 1]
        other = board_in_view(seen, board, (each for pair in probed for each in pair.read()))
        raise CalibrationError(
            f"The {views.board} was found in both pictures of {len(views)} of {len(sources)} "
            f"pairs, and at least {least} must show it. "
            + (mistake(other, board) if other else _next_step(seen, views.rejected)),
            code="board_not_found",
            other_board=other,
        )
    return views


def look_at(source: PairSource, board: Board, finest_px: int, is_cancelled: Cancelled) -> SeenPair:
    name, read = source
    visible, thermal = read()
    detections = (find_board(each, board, finest_px, is_cancelled) for each in (visible, thermal))
    return SeenPair(name, read, (size_of(visible), size_of(thermal)), *detections)


def views_of(seen: list[SeenPair], board: Board, rejected: Iterable[RejectedPair] = ()) -> Views:
    """Each picture's clearest grid, from the pairs that show the usual layout at the usual sizes.

    The two cameras' points are not yet in one order.
    """
    kinds = Counter((pair.board, pair.sizes_px) for pair in seen if pair.board)
    board, sizes_px = max(kinds, key=kinds.__getitem__, default=(board, ((0, 0), (0, 0))))
    kept = [pair for pair in seen if (pair.board, pair.sizes_px) == (board, sizes_px)]
    left_out = (_rejection(pair, board, sizes_px) for pair in seen if pair not in kept)
    return Views(
        board=board,
        visible_size_px=sizes_px[0],
        thermal_size_px=sizes_px[1],
        names=tuple(pair.name for pair in kept),
        visible_xy=np.array([pair.visible.grids[0] for pair in kept]),
        thermal_xy=np.array([pair.thermal.grids[0] for pair in kept]),
        rejected=(*rejected, *left_out),
        pairs={pair.name: pair for pair in kept},
    )


def board_in_view(
    seen: list[SeenPair], given: Board, pictures: Iterable[Pixels], is_cancelled: Cancelled = never
) -> Board | None:
    """The whole board that these pairs show more often than the given one.

    If they show neither, `pictures` are searched for circles in place of corners, or the reverse.
    """
    detections = [each for pair in seen for each in (pair.visible, pair.thermal)]
    found = sum(bool(each.grids) for each in detections)
    others = Counter(each.board for each in detections if each.board and not each.grids)
    # A hand over a row makes a smaller board of a larger one, and never the reverse.
    largest = max(others, key=lambda board: board.count, default=None)
    if largest and others[largest] > found:
        return largest
    swapped = replace(given, pattern="circles" if given.has_corners else "chessboard")
    boards = (find_board(each, swapped, QUICK_SEARCH_PX, is_cancelled).board for each in pictures)
    return None if found else next(filter(None, boards), None)


def mistake(shown: Board, given: Board) -> str:
    """Tell the user which board is in view, and how to give it."""
    size = f"{shown.columns}x{shown.rows}"
    is_one_over = (given.columns - shown.columns, given.rows - shown.rows) == (1, 1)
    if shown.has_corners and given.has_corners and is_one_over:
        return (
            "It seems that you counted squares. Count the inner corners, where four squares "
            f"meet: this board has {size} (--board {size})."
        )
    pattern = f" --pattern {shown.pattern}" * (shown.pattern != given.pattern)
    return f"The board in view is a {shown} (--board {size}{pattern}), not a {given}."


def _rejection(pair: SeenPair, board: Board, usual_px: tuple[Size, Size]) -> RejectedPair:
    reasons = []
    if pair.board == board:
        own, usual = (" and ".join(f"{w}x{h}" for w, h in two) for two in (pair.sizes_px, usual_px))
        reasons.append(f"Its pictures are {own}, and the other pairs' are {usual}.")
    for band, shown in (("visible", pair.visible), ("thermal", pair.thermal)):
        if not (shown.board or shown.shows_part):
            reasons.append(f"No board was found in the {band} picture.")
        elif shown.board != board:
            reasons.append(
                f"The {band} picture shows no whole {board}: part may be hidden, faint or out of "
                "view."
            )
    return RejectedPair(name=pair.name, reason=" ".join(reasons))


def _next_step(seen: list[SeenPair], rejected: Sequence[RejectedPair]) -> str:
    visible = sum(bool(pair.visible.grids) for pair in seen)
    thermal = sum(bool(pair.thermal.grids) for pair in seen)
    if not rejected:
        return "Take about 15, in varied poses."
    if thermal < visible / 2:
        return f"It shows in {visible} visible pictures: warm it, so that it shows in thermal too."
    first = f"In {rejected[0].name}: {rejected[0].reason}"
    return first if visible or not seen else f"Check the board's size and pattern. {first}"
