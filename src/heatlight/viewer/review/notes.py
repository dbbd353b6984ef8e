"""Changing a shot's note or tags without overwriting what another window has written."""

import threading
from dataclasses import dataclass
from typing import Literal, Protocol

from heatlight.storage.session import Annotation, Session
from heatlight.viewer import typed
from heatlight.viewer.identity import stamp
from heatlight.viewer.review.bursts import require_stored

TextField = Literal["note", "tags"]


@dataclass(frozen=True, slots=True)
class Text:
    """A field as the page shows it. A change must name the version that it was made from."""

    text: str
    version: str

    @classmethod
    def of(cls, annotation: Annotation, field: TextField) -> "Text":
        text = annotation.note if field == "note" else ", ".join(annotation.tags)
        return cls(text, stamp(text))


@dataclass(frozen=True, slots=True)
class Written:
    is_saved: bool  # False: somebody else changed it first, and nothing was written
    now: Text


class Annotator(Protocol):
    def annotate(
        self,
        shot_id: str,
        *,
        note: str | None = None,
        tags: tuple[str, ...] | None = None,
        rejected: bool | None = None,
    ) -> None: ...


class Notes:
    def __init__(self, session: Session, annotator: Annotator) -> None:
        self._session, self._annotator = session, annotator
        self._writing = threading.Lock()

    def write(self, shot_id: str, field: TextField, text: str, version: str) -> Written:
        """Sending a change again is harmless, so a window may do so when its answer is lost."""
        typed.check_length(text)
        note, tags = (text, None) if field == "note" else (None, typed.tags(text))
        wanted = Text.of(Annotation(note or "", tags or ()), field)
        with self._writing:
            require_stored(self._session, shot_id)
            present = Text.of(self._session.annotations().get(shot_id, Annotation()), field)
            if present != wanted:
                if present.version != version:
                    return Written(False, present)
                self._annotator.annotate(shot_id, note=note, tags=tags)
        return Written(True, wanted)

    def reject(self, shot_id: str, rejected: bool) -> None:
        self._annotator.annotate(shot_id, rejected=rejected)
