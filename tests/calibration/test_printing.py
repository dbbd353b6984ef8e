import re

import numpy as np
import pytest
from PIL import Image

from heatlight.calibration.detect.finder import find_board
from heatlight.calibration.printing import print_board
from heatlight.errors import UsageError
from heatlight.model.board import Board
from tests.refusals import refused


@pytest.mark.parametrize("pattern", ["chessboard", "circles", "staggered"])
def test_a_printed_board_is_found_at_its_true_scale(tmp_path, pattern):
    board = Board(4, 5, pattern, square_mm=17.3)
    assert print_board(board, tmp_path / "board.png") == "A4"
    with Image.open(tmp_path / "board.png") as page:
        mm_per_px = 4 * 25.4 / page.info["dpi"][0]
        found = find_board(np.asarray(page.convert("L").reduce(4)), board).grids[0]
    np.testing.assert_allclose(
        np.ptp(found, axis=0) * mm_per_px, np.ptp(board.points(), axis=0)[:2] * 1000, atol=0.1
    )


def test_a_pdf_has_its_papers_size(tmp_path):
    assert print_board(Board(9, 6, square_mm=35), tmp_path / "board.pdf") == "A3"
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", (tmp_path / "board.pdf").read_bytes())
    assert [float(side) * 25.4 / 72 for side in box.groups()] == pytest.approx([420, 297], abs=0.2)


@pytest.mark.parametrize(("name", "square_mm"), [("a.doc", 25), ("a.pdf", 500), ("a.pdf", 0.01)])
def test_what_cannot_be_printed_leaves_no_file(tmp_path, name, square_mm):
    with pytest.raises(UsageError):
        print_board(Board(9, 6, square_mm=square_mm), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["board.png", "board.pdf"])
def test_only_an_earlier_board_is_overwritten(tmp_path, name):
    path = tmp_path / name
    Image.new("RGB", (8, 8), "red").save(path)
    photograph = path.read_bytes()
    with refused(UsageError, "exists"):
        print_board(Board(4, 3), path)
    assert path.read_bytes() == photograph
    path.unlink()
    assert print_board(Board(4, 3), str(path)) == "A4"
    assert print_board(Board(4, 3, square_mm=60), path) == "A3"
