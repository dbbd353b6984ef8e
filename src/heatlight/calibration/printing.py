"""A board to print at true scale."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from heatlight.atomic import atomic_file
from heatlight.errors import UsageError
from heatlight.model.arrays import Points
from heatlight.model.board import Board

DEFAULT_SQUARE_MM = 25.0
_A_SIDES_MM = 210, 297, 420, 594, 841, 1189  # each two in turn are a paper's, from A4 to A0
_FORMATS = {".pdf": "PDF", ".png": "PNG"}
_MARK = "heatlight calibration board"
_MOST_BYTES = 8 << 20
_PX_PER_MM = 8
_MARGIN_MM = 15  # printers cannot reach the edge, and a board needs a plain border
_DOT_RADIUS = {"circles": 0.3, "staggered": 0.42}  # in rows


def print_board(board: Board, path: str | Path) -> str:
    """Write a PDF or PNG on the smallest paper that holds the board, and name that paper."""
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"A board cannot be written as {path.name}. End the name in .pdf or .png.")
    board.check_square()
    if path.exists() and not _is_ours(path):
        message = f"{path} exists, and is not a board that heatlight made. Give a new name."
        raise UsageError(message, code="exists")
    square_mm = board.square_mm or DEFAULT_SQUARE_MM
    points = board.points()[:, :2] / board.pitch
    extent_mm = (points.max(axis=0) + 2) * square_mm
    paper, paper_mm = _paper_for(extent_mm)
    step_px = round(square_mm * _PX_PER_MM)  # whole, so that all squares are alike
    px_per_mm = step_px / square_mm
    page = Image.new("1", np.rint(paper_mm * px_per_mm).astype(int).tolist(), 1)
    origin = np.rint((page.size - points.max(axis=0) * step_px) / 2)

    draw = ImageDraw.Draw(page)
    if board.pattern == "chessboard":
        for cell in np.ndindex(board.columns + 1, board.rows + 1):
            if sum(cell) % 2 == 0:
                corner = origin + np.subtract(cell, 1) * step_px
                draw.rectangle([*corner, *(corner + step_px - 1)], 0)
    else:
        radius_px = round(_DOT_RADIUS[board.pattern] * step_px)
        for centre in origin + np.rint(points * step_px):
            draw.ellipse([*(centre - radius_px), *(centre + radius_px)], 0)
    caption = (
        f"--board {board.columns}x{board.rows} --pattern {board.pattern} --square-mm {square_mm:g}"
        f"     Print on {paper} at 100%, then measure."
    )
    font = ImageFont.load_default(size=round(3 * px_per_mm))
    draw.text((_MARGIN_MM * px_per_mm, page.height - 9 * px_per_mm), caption, 0, font)
    marks = PngInfo()
    marks.add_text("Software", _MARK)
    with atomic_file(path) as temporary:
        kind, dpi = _FORMATS[path.suffix.lower()], (25.4 * px_per_mm,) * 2
        page.save(temporary, kind, dpi=dpi, pnginfo=marks, title=_MARK)
    return paper


def _is_ours(path: Path) -> bool:
    with suppress(OSError):
        data = path.read_bytes() if path.stat().st_size < _MOST_BYTES else b""
        return _MARK.encode() in data or _MARK.encode("utf-16-be") in data
    return False


def _paper_for(extent_mm: Points) -> tuple[str, Points]:
    """Its name, and its width and height when it lies as the board does."""
    width_mm, height_mm = extent_mm
    for steps, sides_mm in enumerate(pairwise(_A_SIDES_MM)):
        paper_mm = np.array(sides_mm[::-1] if width_mm >= height_mm else sides_mm, float)
        if (extent_mm + 2 * _MARGIN_MM <= paper_mm).all():
            return f"A{4 - steps}", paper_mm
    raise UsageError(
        f"This board is {width_mm:.0f} by {height_mm:.0f} mm, too large for A0 paper. "
        "Give a smaller --square-mm."
    )
