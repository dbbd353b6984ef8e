"""What became of each press, kept on disk so that the next server can tell a window that asks."""

import threading
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from heatlight.atomic import explained_write_errors
from heatlight.errors import HeatlightError
from heatlight.storage.journal import Journal
from heatlight.storage.session import Session
from heatlight.viewer.identity import page_folder, require_present

PressKind = Literal["shot", "burst", "dark-frame", "grey-card"]
PressState = Literal[
    "taking",
    "saved",  # and being checked
    "good",
    "weak",
    "retake",
    "unchecked",
    "done",  # for what is not a shot, and so has no verdict
    "failed",  # nothing was saved
    "unknown",
]
_RECENT = 8


class Press(BaseModel):
    """One press, as far as it has got. The window that pressed gave it its id."""

    model_config = ConfigDict(frozen=True)

    id: str
    kind: PressKind
    state: PressState = "taking"
    progress: tuple[str, int, int] = ("Starting", 0, 1)
    prompt: str = ""  # the last thing that the person was asked to do, such as switch a lamp
    saved_id: str | None = None  # set once the shot or burst is safe on disk
    reasons: tuple[str, ...] = ()

    @property
    def is_over(self) -> bool:
        return self.state not in ("taking", "saved")


class _Line(BaseModel):
    """A press, with what it takes to finish it if its server dies."""

    press: Press
    note: str = ""
    tags: tuple[str, ...] = ()
    taken_at: datetime | None = None  # of the shot or burst, from just before it is written


class PressLog:
    """Any thread may call it. A press is on disk before the cameras do anything for it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._journal = Journal(page_folder(session) / "presses.jsonl", _Line)
        self._lines = {line.press.id: line for line in self._journal.read()}
        self._orphans = {name for name, line in self._lines.items() if not line.press.is_over}
        self._refused: dict[str, Press] = {}
        self.lock = threading.RLock()

    def recent(self) -> tuple[Press, ...]:
        """Newest first, without those that were refused."""
        return tuple(line.press for line in reversed(list(self._lines.values())[-_RECENT:]))

    def find(self, press_id: str) -> Press | None:
        with self.lock:
            if press_id in self._orphans:
                self._settle(self._lines[press_id])
            line = self._lines.get(press_id)
            return line.press if line else self._refused.get(press_id)

    def outcome(self, press_id: str, kind: PressKind, *, was_accepted: bool) -> Press:
        """A press that has not arrived is refused from now on, so that the answer stays true."""
        with self.lock:
            if press := self.find(press_id):
                return press
            if was_accepted:
                reason = "The record of this press is gone. Look for it in Review."
                return Press(id=press_id, kind=kind, state="unknown", reasons=(reason,))
            return self.refuse(press_id, kind, "The press never reached heatlight. Press again.")

    def refuse(self, press_id: str, kind: PressKind, reason: str) -> Press:
        """Unless it is known already: the first answer to a press stands."""
        press = Press(id=press_id, kind=kind, state="failed", reasons=(reason,))
        with self.lock:
            return self.find(press_id) or self._refused.setdefault(press_id, press)

    def begin(self, press: Press, note: str, tags: tuple[str, ...]) -> None:
        line = _Line(press=press, note=note, tags=tags)
        with self.lock:
            self._append(line)
            self._lines[press.id] = line

    def show(self, press_id: str, **fields: Any) -> None:
        """A passing change, which is not written."""
        self._change(press_id, **fields)

    def before_saving(self, press_id: str, taken_at: datetime) -> None:
        with self.lock:
            self._lines[press_id].taken_at = taken_at
            self.record(press_id)

    def record(self, press_id: str, **fields: Any) -> None:
        """A failure to write costs no shot: what is on disk already is enough to settle it."""
        with self.lock, suppress(HeatlightError):
            line = self._change(press_id, **fields)
            self._append(_Line(press=line.press) if line.press.is_over else line)

    def settle_all(self) -> None:
        """Only for the session's writer, which knows that the earlier servers are dead."""
        for press_id in sorted(self._orphans):
            self.find(press_id)

    def _change(self, press_id: str, **fields: Any) -> _Line:
        with self.lock:
            line = self._lines[press_id]
            line.press = line.press.model_copy(update=fields)
            return line

    def _append(self, line: _Line) -> None:
        require_present(self._session)
        with explained_write_errors(folder := page_folder(self._session)):
            folder.mkdir(exist_ok=True)
        self._journal.append([line])

    def _settle(self, line: _Line) -> None:
        press = line.press
        saved_id = press.saved_id or self._written_for(line)
        state: PressState
        if press.kind not in ("shot", "burst"):
            state, reason = "unknown", "heatlight stopped while it measured. Measure again."
        elif not saved_id:
            state = "failed"
            reason = f"heatlight stopped before the {press.kind} was saved. Take it again."
        elif press.kind == "shot":
            state = "unchecked"
            reason = "heatlight stopped before it checked the shot. Look at it in Review."
        else:
            state, reason = "unchecked", "heatlight stopped, so the burst may be cut short."
        reasons = [reason]
        if saved_id and (line.note or line.tags) and saved_id not in self._session.annotations():
            try:
                self._session.annotate(saved_id, note=line.note or None, tags=line.tags or None)
            except HeatlightError as error:
                reasons.append(f"Its note is not saved. {error}")
        self._orphans.discard(press.id)
        self.record(press.id, state=state, saved_id=saved_id, reasons=tuple(reasons), prompt="")

    def _written_for(self, line: _Line) -> str | None:
        """By its time, since another program may have added shots after the server died."""
        session, is_shot = self._session, line.press.kind == "shot"
        if line.taken_at is None:
            return None
        for name in reversed(session.shot_ids() if is_shot else session.burst_ids()):
            with suppress(HeatlightError):
                found = (
                    session.read_summary(name)
                    if is_shot
                    else session.read_burst(name).summary.setup
                )
                if found.taken_at == line.taken_at:
                    return name
        return None
