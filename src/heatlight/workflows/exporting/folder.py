"""The folder that an export goes to. Only files that an export wrote are replaced or removed."""

import hashlib
import json
import re
import shutil
import struct
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from heatlight.atomic import PARTIAL_SUFFIX, atomic_file, explained_write_errors
from heatlight.errors import DamagedShotError, InputError, OutputError
from heatlight.storage import layout
from heatlight.storage.result import ResultRecord, read_record
from heatlight.storage.session import Session
from heatlight.workflows.exporting.manifest import MANIFEST_NAME, Row, manifest_row
from heatlight.workflows.exporting.marker import Marker, checksum_of
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.sheet import SHEET_NAME
from heatlight.workflows.exporting.shot import DESCRIPTION_NAME, SHOT_FILE_NAMES, TEXT_NAMES
from heatlight.workflows.exporting.user_cells import SET_ASIDE_NAME, UserCells

CARD_NAME = "README.md"
_OUR_NAMES = "|".join(
    [
        *map(re.escape, (MANIFEST_NAME, SET_ASIDE_NAME, CARD_NAME)),
        layout.SHOT_ID.pattern,
        SHEET_NAME,
    ]
)


class ExportFolder:
    def __init__(self, path: Path, session: Session) -> None:
        """Refuse a folder in which an export would lose anything. Nothing is written."""
        self.path, self._session = path, session
        self._marker = Marker.claim(path, session, "data set", _OUR_NAMES)
        recorded = session.recorded_checksums()
        for shot_id in self.shot_ids():
            checksum = session.shot_checksum(shot_id) or recorded.get(layout.shot_name(shot_id))
            if checksum and not self._holds(shot_id, checksum):
                raise OutputError(
                    f"{path / shot_id} is not this session's {shot_id}: it came from a copy of the "
                    "session. Choose another --out. `heatlight import` merges the two sessions."
                )
        self.user_cells = UserCells(path, self._row_as_written)

    def begin(self, rejected: Collection[str]) -> None:
        """Withdraw rejected shots first. The manifest comes last, so it marks a whole export."""
        self._marker.save(self.path)
        self.user_cells.set_all_aside()
        with explained_write_errors(self.path):
            for entry in list(self.path.iterdir()):
                if entry.name == MANIFEST_NAME or re.fullmatch(SHEET_NAME, entry.name):
                    entry.unlink()
            for prefix in ("", "shot-*/"):
                for leftover in list(self.path.glob(f"{prefix}.shot-*{PARTIAL_SUFFIX}")):
                    shutil.rmtree(leftover)
        for shot_id in rejected:
            self.remove(shot_id, SHOT_FILE_NAMES)

    def earlier_result(self, shot_id: str) -> ResultRecord | None:
        with suppress(InputError):
            return read_record(self.path / shot_id)
        return None

    def require_replaceable(self, shot_id: str) -> None:
        """Raise before an exported result goes that the session could not supply again."""
        earlier = self.earlier_result(shot_id)
        if earlier and not any(self._session.results(shot_id, earlier.method)):
            raise InputError(
                f"{self.path / shot_id} holds a result by {earlier.method} that the session "
                "does not have, so it is left as it is. Delete it, or choose another --out."
            )

    def set_edits_aside(self, shot_id: str) -> list[str]:
        """Rename a shot's files that were edited since they were exported. Returns their paths."""
        folder, kept = self.path / shot_id, []
        written = self._description(shot_id).get("files_crc32", {})
        for name in filter(written.__contains__, SHOT_FILE_NAMES):
            if (folder / name).is_file() and checksum_of(folder / name) != written[name]:
                names = chain([f"your_{name}"], (f"your_{n}_{name}" for n in count(2)))
                free = next(each for each in names if not (folder / each).exists())
                with explained_write_errors(folder):
                    (folder / name).rename(folder / free)
                kept.append(f"{shot_id}/{free}")
        return kept

    def withdraw_private_text(self, shot_id: str, privacy: Privacy) -> None:
        """For a shot that stays as an earlier export left it, perhaps under looser settings."""
        description = self._description(shot_id)
        has_serials = "serial" in description.get("visible_camera", {"serial": "unknown"})
        if has_serials and not privacy.include_serials:
            self.remove(shot_id, TEXT_NAMES)
        elif "location" in description and not privacy.include_location:
            self.remove(shot_id, [DESCRIPTION_NAME])

    def shot_ids(self) -> list[str]:
        return layout.ids_in(self.path, layout.SHOT_ID)

    def remove(self, shot_id: str, names: Iterable[str]) -> None:
        folder = self.path / shot_id
        with explained_write_errors(folder):
            for name in names:
                (folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # it stays if it holds anything else
            folder.rmdir()

    def write_card(self, text: str) -> bool:
        """Return False, and leave it alone, if the card was edited since it was written."""
        card = self.path / CARD_NAME
        with explained_write_errors(card):
            ours = (self._marker.card_sha256, _digest(text.encode()))
            if card.exists() and _digest(card.read_bytes()) not in ours:
                return False
        with atomic_file(card) as temporary:
            temporary.write_bytes(text.encode())
        self._marker.card_sha256 = ours[1]
        self._marker.save(self.path)
        return True

    def _description(self, shot_id: str) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / shot_id / DESCRIPTION_NAME).read_bytes()))
        return {}

    def _row_as_written(self, shot_id: str) -> Row | None:
        with suppress(KeyError, TypeError):
            return (
                manifest_row(self._description(shot_id))
                if layout.SHOT_ID.fullmatch(shot_id)
                else None
            )
        return None

    def _holds(self, shot_id: str, checksum: str) -> bool:
        """Whether the folder is of this very shot, or too broken to be anybody's."""
        if exported := self._description(shot_id).get("shot_crc32"):
            return exported == checksum
        try:
            thermal = tifffile.imread(self.path / shot_id / "thermal.tiff")
            shot = self._session.read_shot(shot_id)
        except (OSError, ValueError, struct.error, DamagedShotError):
            return True
        return not thermal.size or np.array_equal(thermal, shot.thermal.pixels_dn, equal_nan=True)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
