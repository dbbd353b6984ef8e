"""export.json, which marks a folder as an export that may be brought up to date."""

import re
import zlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from heatlight.atomic import atomic_file, explained_write_errors
from heatlight.errors import OutputError
from heatlight.storage.session import Session

MARKER_NAME = "export.json"
Kind = Literal["data set", "images"]


def checksum_of(file: Path) -> str:
    """Noted when a file is exported, to tell later whether somebody has edited it."""
    with explained_write_errors(file):
        return f"{zlib.crc32(file.read_bytes()):08x}"


class Marker(BaseModel):
    format: Literal["heatlight-export"]
    format_version: Literal[1]
    session_id: str
    kind: Kind = "data set"
    card_sha256: str = ""  # tells a card that its publisher has edited
    images: dict[str, str] = {}  # the checksum of the shot behind each
    files_crc32: dict[str, str] = {}  # of those images and their masks, by path

    @classmethod
    def claim(cls, folder: Path, session: Session, kind: Kind, our_names: str) -> "Marker":
        """Refuse a folder in which an export would replace anything but its own earlier run.

        `our_names` is a pattern for the names that the export writes there. Nothing is written.
        """
        if folder.resolve().is_relative_to(session.path.resolve()):
            raise OutputError(f"{folder} is inside the session. Choose an --out beside it.")
        own_id = session.manifest.session_id
        marker = cls(format="heatlight-export", format_version=1, session_id=own_id, kind=kind)
        with explained_write_errors(folder):
            entries = sorted(folder.iterdir()) if folder.exists() else []
            try:
                marker = cls.model_validate_json((folder / MARKER_NAME).read_bytes())
            except (FileNotFoundError, ValidationError):
                pattern = re.compile(f"{our_names}|{re.escape(MARKER_NAME)}", re.IGNORECASE)
                if taken := next((e for e in entries if pattern.fullmatch(e.name)), None):
                    raise OutputError(
                        f"{taken} is not from an export that can be updated, and would be "
                        "replaced. Choose a new or an empty folder for --out."
                    ) from None
        if marker.session_id != own_id:
            raise OutputError(f"{folder} holds another session's export. Choose another --out.")
        if marker.kind != kind:
            raise OutputError(
                f"{folder} holds an export of another kind ({marker.kind}). Choose another --out."
            )
        return marker

    def save(self, folder: Path) -> None:
        with atomic_file(folder / MARKER_NAME) as temporary:
            text = self.model_dump_json(indent=2, exclude_defaults=True)
            temporary.write_text(text + "\n", encoding="utf-8")
