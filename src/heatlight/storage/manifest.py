"""session.json: what marks a folder as a session. It is written once."""

import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from heatlight.atomic import atomic_file
from heatlight.errors import SessionError, UsageError
from heatlight.storage import layout
from heatlight.storage.container import FORMAT_VERSION, refuse_newer


class _Format(BaseModel):
    format: Literal["heatlight-session"]
    format_version: int


class Manifest(_Format):
    session_id: str = ""  # shared by a session and its mirrors
    created_at: datetime | None = None


def new_manifest() -> Manifest:
    return Manifest(
        format="heatlight-session",
        format_version=FORMAT_VERSION,
        session_id=uuid.uuid4().hex,
        created_at=datetime.now(timezone.utc),
    )


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_file(folder / layout.MANIFEST) as temporary:
        temporary.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    path = folder / layout.MANIFEST
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        refuse_newer(_Format.model_validate_json(text).format_version, folder)
        return Manifest.model_validate_json(text)
    except (FileNotFoundError, NotADirectoryError) as error:
        cause = f"it has no {layout.MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise _not_a_session(folder, cause) from error
    except ValidationError as error:
        raise _not_a_session(folder, f"its {layout.MANIFEST} is damaged or not ours") from error
    except OSError as error:
        raise layout.unreadable(path, error) from error


def refuse_part_of_session(path: Path) -> None:
    """Shots and bursts are not image files, and must not be called damaged ones."""
    if path.suffix == ".h5" and layout.SHOT_ID.fullmatch(path.stem):
        raise UsageError(
            f"{path} is one shot of a session. Give the session's folder, which holds "
            f"{layout.SHOTS}/. `heatlight decompose SESSION --shot ID` does one shot."
        )
    if layout.ids_in(path, layout.SHOT_ID, ".h5"):
        raise UsageError(f"{path} holds a session's shots. Give the session's own folder.")
    if layout.ids_in(path, layout.PART_ID, ".h5"):
        raise UsageError(
            f"{path} is a burst. Make shots of it with `heatlight import BURST --into SESSION`."
        )


def _not_a_session(folder: Path, cause: str) -> SessionError:
    advice = "Give a folder that `heatlight capture` or `heatlight import` made."
    if layout.ids_in(folder / layout.SHOTS, layout.SHOT_ID, ".h5"):
        least = _Format(format="heatlight-session", format_version=FORMAT_VERSION)
        advice = f"Its shots are still there: put {least.model_dump_json()} in that file."
    return SessionError(f"{folder} is not a heatlight session: {cause}. {advice}")
