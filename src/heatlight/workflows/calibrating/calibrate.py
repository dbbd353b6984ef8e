"""Calibrating from files, a session or saved points, and checking a calibration."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from heatlight.atomic import explained_write_errors
from heatlight.calibration import files
from heatlight.calibration.fit.solve import LEAST_PAIRS, check_board_distance, solve
from heatlight.calibration.fit.views import Views
from heatlight.calibration.report import median_example, report_files, saved_example, write_report
from heatlight.calibration.summary import CalibrationCheck, board_for, check_calibration, summarise
from heatlight.calibration.survey import PairSource, survey_pairs
from heatlight.errors import InputError, OutputError, UsageError
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.formats.false_colour import UnknownPaletteError
from heatlight.imaging.pairing.by_name import ShotFiles, find_pairs, match_folders
from heatlight.imaging.reading import read_pair, read_pixels
from heatlight.model.arrays import Pixels
from heatlight.model.board import Board
from heatlight.model.calibration import Calibration, RejectedPair
from heatlight.model.progress import Progress, no_progress
from heatlight.model.text import printable
from heatlight.storage.layout import MANIFEST
from heatlight.storage.session import Session

DEFAULT_PATH = Path("calibration.json")
Folders = Sequence[Path]  # the visible one and the thermal one, or one that holds both


@dataclass(frozen=True, slots=True)
class CalibrationOutcome:
    calibration: Calibration
    path: Path
    report_path: Path
    earlier_path: Path | None  # where the file that was at the asked path now is
    in_force: bool  # False: it is poor, and a better one keeps the asked path

    @property
    def summary(self) -> list[str]:
        lines = summarise(self.calibration)
        if not self.in_force:
            lines.append(f"{self.earlier_path} holds a better calibration, and was left as it is.")
        elif self.earlier_path:
            lines.append(f"The earlier file is kept as {self.earlier_path}.")
        return [*lines, f"Saved {self.path}. Open {self.report_path} for the pictures."]

    def record(self) -> dict[str, object]:
        """What `calibrate --json` prints."""
        calibration, stereo = self.calibration, self.calibration.stereo
        assert calibration.quality
        assert calibration.board
        return {
            "pairs_used": len(calibration.views),
            "pairs_rejected": calibration.rejected,
            "model": calibration.model_name,
            **calibration.quality.model_dump(),
            "working_distance": stereo.working_distance if stereo else None,
            "distance_unit": "m" if calibration.board.square_mm else "square",
            "calibration": self.path,
            "report": self.report_path,
            "earlier_calibration": self.earlier_path,
            "in_force": self.in_force,
        }


def calibrate_folders(
    visible: str | Path,
    thermal: str | Path,
    board: Board,
    *,
    out: str | Path = DEFAULT_PATH,
    distance_m: float | None = None,
    progress: Progress = no_progress,
) -> CalibrationOutcome:
    """Calibrate from two folders, in which the pictures of one name are a pair, and save to `out`.

    `board` is what they show. `distance_m` is the working distance in metres, which may be
    infinite; by default it is the boards' own.
    """
    return calibrate_files([Path(visible), Path(thermal)], board, Path(out), distance_m, progress)


def calibrate_files(
    folders: Folders, board: Board, out: Path, distance_m: float | None, progress: Progress
) -> CalibrationOutcome:
    check_board_distance(board, distance_m)
    check_destination(out)
    return calibrate_views(
        _survey(folders, board, LEAST_PAIRS, progress), out, distance_m, progress
    )


def calibrate_views(
    views: Views, out: Path, distance_m: float | None, progress: Progress, saved: Path | None = None
) -> CalibrationOutcome:
    """Fit and save. The calibration goes last, so that a failure leaves the one in force as it was.

    `saved` is the file that the points came from, if they were not found in pictures.
    """
    calibration, errors_xy = solve(views, distance_m, progress)
    example = saved_example(saved) if saved else median_example(calibration, errors_xy, views)
    try:
        page = write_report(
            files.destination_for(calibration, out), calibration, errors_xy, example
        )
    except OutputError as error:
        aside, outcome = files.unused_name(out, "unsaved"), f"{out} is unchanged."
        with suppress(OutputError):  # the poses may have taken minutes
            files.save_calibration(calibration, aside)
            outcome += f" The new calibration is kept as {aside}."
        raise type(error)(f"{error} {outcome}") from error
    path, earlier_path = files.replace_calibration(calibration, out)
    return CalibrationOutcome(calibration, path, page, earlier_path, in_force=path == out)


def solve_again(
    path: Path, out: Path, square_mm: float | None, distance_m: float | None, progress: Progress
) -> CalibrationOutcome:
    """Fit a file's own points again; by default for the distance that it has."""
    earlier = files.load_calibration(path)
    check_destination(out)
    views = Views.of(earlier)
    if square_mm is not None:
        views = replace(views, board=replace(views.board, square_mm=square_mm))
    if distance_m is None and earlier.stereo:
        kept = earlier.follows_distance or earlier.stereo.working_distance == "infinity"
        distance_m = float(earlier.stereo.working_distance) if kept else None
    return calibrate_views(views, out, distance_m, progress, saved=path)


def check_files(
    path: Path, folders: Folders, board: Board | None, progress: Progress
) -> CalibrationCheck:
    """Measure a saved calibration on new pairs. The board defaults to the one it was made with."""
    saved = files.load_calibration(path)
    return check_calibration(saved, _survey(folders, board_for(saved, board), 1, progress))


def check_destination(out: Path) -> None:
    """Fail before the work, not after it."""
    if out.is_dir():
        raise UsageError(
            f"{out} is a folder. Name a file for the calibration, such as {out / DEFAULT_PATH}."
        )
    if blocker := next((each for each in report_files(out) if each.is_dir()), None):
        raise OutputError(f"The folder {blocker} stands where the report goes. Move it away.")
    with explained_write_errors(out):
        nearest = next(folder for folder in out.absolute().parents if folder.exists())
        TemporaryFile(dir=nearest).close()


def pairs_in(folders: Folders) -> tuple[list[PairSource], list[RejectedPair]]:
    """A session's shots that were not rejected; or the pairs of files, and the files left over."""
    if len(folders) == 1 and (folders[0] / MANIFEST).exists():
        session = Session.open(folders[0])
        rejected = {name for name, note in session.annotations().items() if note.rejected}
        if not (names := [name for name in session.shot_ids() if name not in rejected]):
            raise InputError(
                f"The session {folders[0]} has no shots to use. Take some of the board."
            )
        return [(name, partial(_read_shot, session, name)) for name in names], []
    found = match_folders(*folders) if len(folders) == 2 else find_pairs(folders)
    if not found.pairs:
        raise InputError(
            f"No pairs of pictures were found in {' and '.join(map(str, folders))}. "
            "Give the two of a pair the same name."
        )
    unmatched = [RejectedPair(name=file.path.name, reason=file.reason) for file in found.unmatched]
    return [(printable(pair.name), partial(_read_files, pair)) for pair in found.pairs], unmatched


def _survey(folders: Folders, board: Board, least: int, progress: Progress) -> Views:
    sources, unmatched = pairs_in(folders)
    views = survey_pairs(sources, board, least, progress)
    return replace(views, rejected=(*views.rejected, *unmatched))


def _read_files(pair: ShotFiles) -> tuple[Pixels, Pixels]:
    """A board shows in any encoding, so the levels are taken as they are."""
    try:
        shot = read_pair(pair.visible, pair.thermal, encoding="linear")
    except UnknownPaletteError:  # a board shows in any palette, without conversion to temperature
        return read_pixels(pair.visible), read_pixels(pair.thermal)
    return shot.visible[0].pixels_dn, shot.thermal.pixels_dn


def _read_shot(session: Session, shot_id: str) -> tuple[Pixels, Pixels]:
    shot = session.read_shot(shot_id)
    return develop_visible(shot.visible, shot.visible_camera)[0], shot.thermal.pixels_dn
