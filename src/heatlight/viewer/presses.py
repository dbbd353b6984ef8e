"""What became of each press, kept on disk so that the next server can tell a window that asks."""

import secrets
import threading
from contextlib import suppress
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from heatlight.atomic import explained_write_errors
from heatlight.errors import HeatlightError
from heatlight.storage.notes import Journal
from heatlight.storage.session import Session
from heatlight.viewer.stored import page_folder, read_label, require_present

PressKind = Literal["shot", "burst", "dark-frame", "grey-card"]
# "saved" is still being checked, and "failed" saved nothing. What has no verdict is "done".
PressState = Literal[
    "taking", "saved", "good", "weak", "retake", "unchecked", "done", "failed", "unknown"
]
_RECENT = 8


class Press(BaseModel):
    """One press, as far as it has got. Its id is its window's, a dash, and a number."""

    id: str
    kind: PressKind
    state: PressState = "taking"
    progress: tuple[str, int, int] = ("Starting", 0, 1)
    prompt: str = ""  # the last thing that the person was asked to do, such as switch a lamp
    saved_id: str | None = None  # set once the shot or burst is safe on disk
    reasons: list[str] = []


class Entry(BaseModel):
    """A press, with what it takes to finish it if its server dies."""

    press: Press
    note: str = ""
    tags: tuple[str, ...] = ()
    taken_at: datetime | None = None  # of the shot or burst, from just before it is written


class PressLog:
    """Hold `lock` from `find` to `begin` or `refuse`, so that a press gets one answer."""

    def __init__(self, session: Session, *, is_writer: bool) -> None:
        self.run = secrets.token_hex(8)  # of this server; a press names the one it was meant for
        self.lock = threading.RLock()
        self._session = session
        self._journal = Journal(page_folder(session) / "presses.jsonl", Entry)
        self._earlier = {entry.press.id: entry for entry in self._journal.read()}
        self._taken = {press_id: entry.press for press_id, entry in self._earlier.items()}
        self._refused: dict[str, Press] = {}
        if is_writer:  # who alone knows that the earlier servers are dead
            for entry in self._earlier.values():
                self._settle(entry)

    def recent(self) -> list[Press]:
        """Newest first, without those that were refused."""
        return list(self._taken.values())[-_RECENT:][::-1]

    def find(self, press_id: str) -> Press | None:
        if press_id in self._earlier:
            self._settle(self._earlier[press_id])
        return self._taken.get(press_id) or self._refused.get(press_id)

    def outcome(self, press_id: str, kind: PressKind = "shot", was_accepted: bool = False) -> Press:
        """An unknown press is marked as refused, so that it cannot fire if it arrives late."""
        with self.lock:
            if press := self.find(press_id):
                return press
            if was_accepted:
                reason = "The record of this press is gone. Look for it in Review."
                return Press(id=press_id, kind=kind, state="unknown", reasons=[reason])
            return self.refuse(press_id, kind, "The press never reached heatlight. Press again.")

    def refuse(self, press_id: str, kind: PressKind, reason: str) -> Press:
        self._refused[press_id] = Press(id=press_id, kind=kind, state="failed", reasons=[reason])
        return self._refused[press_id]

    def begin(self, entry: Entry) -> None:
        """A press is on disk before the cameras do anything for it."""
        require_present(self._session)
        with explained_write_errors(folder := page_folder(self._session)):
            folder.mkdir(exist_ok=True)
        self._journal.append([entry])
        self._taken[entry.press.id] = entry.press

    def record(self, entry: Entry) -> None:
        """Log a change. A failed write is ignored: the earlier lines are enough for recovery."""
        with self.lock, suppress(HeatlightError):
            self.begin(entry)

    def _settle(self, entry: Entry) -> None:
        """End a press that a dead server left under way."""
        press = entry.press
        if press.state not in ("taking", "saved"):
            return
        press.saved_id = saved_id = press.saved_id or self._written_for(entry)
        press.state = "unchecked" if saved_id else "failed"
        if press.kind not in ("shot", "burst"):
            press.state, reason = "unknown", "heatlight stopped while it measured. Measure again."
        elif not saved_id:
            reason = f"heatlight stopped before the {press.kind} was saved. Take it again."
        elif press.kind == "shot":
            reason = "heatlight stopped before it checked the shot. Look at it in Review."
        else:
            reason = "heatlight stopped, so the burst may be cut short."
        press.reasons = [reason]
        if saved_id and (entry.note or entry.tags) and saved_id not in self._session.annotations():
            try:
                self._session.annotate(saved_id, note=entry.note or None, tags=entry.tags or None)
            except HeatlightError as error:
                press.reasons.append(f"Its note is not saved. {error}")
        self.record(entry)

    def _written_for(self, entry: Entry) -> str | None:
        """By its time, since another program may have added shots after the server died."""
        names = self._session.shot_ids if entry.press.kind == "shot" else self._session.burst_ids
        for name in reversed(names() if entry.taken_at else []):
            with suppress(HeatlightError):
                if read_label(self._session, name)["taken_at"] == entry.taken_at:
                    return name
        return None
