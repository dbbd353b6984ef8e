"""Where board pairs come from: folders of files, or a session's shots."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from heatlight.calibration.survey import PairSource
from heatlight.errors import InputError
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.formats.false_colour import UnknownPaletteError
from heatlight.imaging.pairing.by_name import FilePair, FoundPairs, find_pairs, match_folders
from heatlight.imaging.reading import read_pair, read_pixels
from heatlight.model.arrays import Pixels
from heatlight.model.calibration import RejectedPair
from heatlight.model.text import printable
from heatlight.storage.layout import MANIFEST
from heatlight.storage.session import Session


@dataclass(frozen=True, slots=True)
class BoardPairs:
    sources: tuple[PairSource, ...]
    unmatched: tuple[RejectedPair, ...] = ()


def pairs_in_folders(visible: str | Path, thermal: str | Path) -> BoardPairs:
    return _of_files(match_folders(Path(visible), Path(thermal)), f"{visible} and {thermal}")


def pairs_in(folder: str | Path) -> BoardPairs:
    """A session's shots that were not rejected, or the pairs of files in any other folder."""
    if not (Path(folder) / MANIFEST).exists():
        return _of_files(find_pairs([Path(folder)]), str(folder))
    session = Session.open(folder)
    rejected = {name for name, note in session.annotations().items() if note.rejected}
    names = [name for name in session.shot_ids() if name not in rejected]
    if not names:
        raise InputError(f"The session {folder} has no shots to use. Take some of the board.")
    return BoardPairs(tuple(PairSource(n, partial(_read_shot, session, n)) for n in names))


def _of_files(found: FoundPairs, place: str) -> BoardPairs:
    if not found.pairs:
        raise InputError(
            f"No pairs of pictures were found in {place}. Give the two of a pair the same name."
        )
    return BoardPairs(
        tuple(PairSource(printable(pair.name), partial(_read_files, pair)) for pair in found.pairs),
        tuple(RejectedPair(name=f.path.name, reason=f.reason) for f in found.unmatched),
    )


def _read_files(pair: FilePair) -> tuple[Pixels, Pixels]:
    """A board shows in any encoding, so the levels are taken as they are."""
    try:
        shot = read_pair(pair.visible, pair.thermal, encoding="linear")
    except UnknownPaletteError:  # a board shows in any palette, without turning it back into heat
        return read_pixels(pair.visible), read_pixels(pair.thermal)
    return shot.visible[0].pixels_dn, shot.thermal.pixels_dn


def _read_shot(session: Session, shot_id: str) -> tuple[Pixels, Pixels]:
    shot = session.read_shot(shot_id)
    return develop_visible(shot.visible, shot.visible_camera)[0], shot.thermal.pixels_dn
