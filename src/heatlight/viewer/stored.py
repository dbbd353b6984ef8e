"""What is on the disk now: whether it is still this window's session, and what has changed."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from heatlight.errors import SessionError
from heatlight.storage import layout
from heatlight.storage.session import Session

Document = dict[str, Any]  # an answer that only the page's scripts read


def stamp(*parts: object) -> str:
    """A short name for a state, which changes whenever one of its parts does."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def require_present(session: Session) -> None:
    with suppress(SessionError):
        if Session.open(session.path).manifest.session_id == session.manifest.session_id:
            return
    raise SessionError(
        f"The session's folder, {session.path}, is gone, so nothing can be saved. "
        "Plug its drive in again, or put the folder back."
    )


def page_folder(session: Session) -> Path:
    """Where the page keeps what must outlive its server. It is not created."""
    return session.path / "page"


def revision(session: Session) -> str:
    """Changes with the shots, bursts, notes and results, whichever program writes them."""
    paths: set[Path] = set()
    for folder in (session.path, session.path / layout.RESULTS, session.path / layout.BURSTS):
        with suppress(OSError):
            paths.update(folder.iterdir())
    return stamp(*map(file_state, sorted(paths - {page_folder(session)})))


def file_state(path: Path) -> tuple[str, int, int]:
    with suppress(OSError):
        found = path.stat()
        return path.name, found.st_mtime_ns, found.st_size
    return path.name, 0, 0


def is_burst(name: str) -> bool:
    return layout.BURST_ID.fullmatch(name) is not None


def read_label(session: Session, name: str) -> Document:
    """What a shot's or a burst's own file says of it."""
    if is_burst(name):
        return {"taken_at": session.read_burst(name).summary.setup.taken_at}
    summary = session.read_summary(name)
    retake = any(concern.retake for concern in summary.concerns)
    return {"taken_at": summary.taken_at, "source_name": summary.source_name, "retake": retake}
