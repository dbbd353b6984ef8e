"""Browsing and annotating a session. It takes no lock, so another process may be capturing."""

import math
import threading
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal, get_args

from heatlight.errors import HeatlightError, UsageError
from heatlight.storage import layout
from heatlight.storage.freshness import Freshness
from heatlight.storage.result import ResultRecord, whole_record_in
from heatlight.storage.session import Annotation, Session
from heatlight.storage.video_result import VIDEOS, latest_video
from heatlight.viewer import shot, typed
from heatlight.viewer.marks import Step, after_step
from heatlight.viewer.readings import Reading
from heatlight.viewer.stored import Document, file_state, is_burst, read_label, stamp
from heatlight.workflows.decomposing.solving import check_shot

Field = Literal["note", "tags", "rejected"]
PAGE_SHOTS = 24
_THUMBNAIL_PX = 320
_JPEGS_KEPT = 512
_SHOTS_KEPT = 2  # a laptop's and a phone's


class Review:
    """Any thread may call it. Pixels are read one shot at a time, which bounds the memory.

    A `name` is a shot's id or a burst's.
    """

    def __init__(self, session: Session, on_change: Callable[[], object] | None = None) -> None:
        self.session, self._on_change = session, on_change or (lambda: None)
        self._opening, self._reading, self._changing = (threading.Lock() for _ in range(3))
        # The second argument of each is the state of the files that were read.
        self._opened = lru_cache(_SHOTS_KEPT)(lambda name, _: shot.OpenShot(session, name))
        self._jpegs = lru_cache(_JPEGS_KEPT)(lambda name, _, px: shot.first_jpeg(session, name, px))
        self._labels = lru_cache(None)(lambda name, _: read_label(session, name))
        self._refusals = lru_cache(None)(lambda name, _: self._judge(name))

    def gallery(
        self, page: int = 0, show: Literal["all", "kept", "rejected"] = "all", search: str = ""
    ) -> Document:
        """One page of cards, newest first. Unless it searches, few other shots are opened."""
        annotations, matches = self.session.annotations(), typed.matcher(search)

        def is_listed(name: str) -> bool:
            said = annotations.get(name, Annotation())
            source_name = self._label(name).get("source_name", "") if search.strip() else ""
            is_shown = show == "all" or said.rejected == (show == "rejected")
            return is_shown and matches(" ".join((name, said.note, *said.tags, source_name)))

        every = self._newest_first()
        page_of = {name: index // PAGE_SHOTS for index, name in enumerate(filter(is_listed, every))}
        last_page = max(page_of.values(), default=0)
        page = min(page, last_page)
        return {
            "cards": self._cards([name for name in page_of if page_of[name] == page]),
            "page": page,
            "pages": last_page + 1,
            "page_of": dict.fromkeys(every) | page_of,  # None for those that are filtered out
        }

    def card(self, name: str) -> Document:
        """What can be said without reading any pixels."""
        (self.session.burst_folder if is_burst(name) else self.session.shot_path)(name)  # or raise
        return self._cards([name])[0]

    def details(self, name: str) -> Document:
        known = {"version": self.card(name)["version"]}  # first, so that no change is missed
        if is_burst(name):
            return known | shot.burst_details(self.session.read_burst(name), self._result(name))
        return known | self._open(name).details()

    def readings(self, name: str, x: int, y: int, quick: bool = False) -> list[Reading]:
        return self._open(name).readings(x, y, quick=quick)

    def is_refused(self, name: str) -> bool:
        version = self.card(name)["version"]
        with self._reading:
            return self._refusals(name, version)

    def thumbnail(self, name: str, large: bool = False) -> bytes:
        side_px = shot.PICTURE_PX if large else _THUMBNAIL_PX
        with self._reading:
            return self._jpegs(name, file_state(self._path(name)), side_px)

    def jpeg(self, name: str, layer: str) -> bytes:
        return self._open(name).jpeg(layer)

    def video(self, name: str, video: str) -> Path:
        result = self._result(name)
        if not (result and video in VIDEOS and shot.whole_video_in(result)):
            raise UsageError(f"{name} has no {video} video. Decompose it first.")
        return result / f"{video}.mp4"

    def write(self, name: str, field: Field, value: str | bool, version: str = "") -> Document:
        """A text is not saved if somebody else has changed it since `version`.

        Sending a change again is harmless, so a window may do so when its answer is lost.
        """
        change: Document = {field: typed.tags(str(value)) if field == "tags" else value}
        wanted = _versioned(Annotation(**change), field)
        with self._changing:
            present = _versioned(self.session.annotations().get(name, Annotation()), field)
            if present != wanted:
                if present["version"] != version and field != "rejected":
                    return {"is_saved": False, "now": present}
                self.session.annotate(name, **change)
                self._on_change()
        return {"is_saved": True, "now": wanted}

    def correct(self, name: str, step: Step) -> tuple[str, Document]:
        """Return the version before, and the details after. A mark with no result is refused.

        The session keeps every version, so a window undoes a step by restoring the one before it.
        """
        with self._changing:
            before = self.session.corrections_stamp(name) or ""
            if step.tool != "restore":
                opened = self._open(name)
                wanted = after_step(self.session.corrections(name), step, opened.size_px)
                if not step.remove:
                    opened.quick_result(wanted)
            elif step.replaced == before:
                wanted = self.session.read_corrections(step.restored)
            else:
                raise UsageError(
                    "These corrections had been changed in another window. Look, and try again."
                )
            self.session.correct(name, wanted)
            self._on_change()
            # Within the lock, or Undo could take another window's next step for this one's.
            return before, self.details(name)

    def _open(self, name: str) -> shot.OpenShot:
        """The shot with its latest result."""
        with self._opening:
            return self._opened(name, self._files(name, self._result(name)))

    def _newest_first(self) -> list[str]:
        """Shots by their numbers. Each burst is placed among them by bisection on its time."""

        def time_s(name: str) -> float:
            taken_at = self._label(name).get("taken_at")
            return taken_at.timestamp() if taken_at else -math.inf

        shots = self.session.shot_ids()
        places = {name: float(index) for index, name in enumerate(shots)}
        for name in self.session.burst_ids():
            places[name] = bisect_right(shots, time_s(name), key=time_s) - 0.5
        return sorted(places, key=places.__getitem__)[::-1]

    def _cards(self, names: list[str]) -> list[Document]:
        annotations, corrections = self.session.annotations(), self.session.corrections_stamps()
        freshness = Freshness(self.session)

        def card(name: str) -> Document:
            label, said = self._label(name), annotations.get(name, Annotation())
            result = None if "problem" in label else self._result(name)
            standing = result and _standing(name, result, freshness)
            version = stamp(self._files(name, result), corrections.get(name), standing)
            fields = {field: _versioned(said, field) for field in get_args(Field)}
            return {"id": name, "version": version, "result": standing, **label, **fields}

        return list(map(card, names))

    def _result(self, name: str) -> Path | None:
        if is_burst(name):
            return latest_video(self.session.path, name)
        return self.session.latest_result(name)

    def _files(self, name: str, result: Path | None) -> str:
        paths = [self._path(name), *(sorted(result.glob("*")) if result else ())]
        return stamp(result, *map(file_state, paths))

    def _path(self, name: str) -> Path:
        if is_burst(name):
            return self.session.path / layout.BURSTS / name
        return self.session.path / layout.shot_name(name)

    def _label(self, name: str) -> Document:
        try:
            return self._labels(name, file_state(self._path(name)))
        except HeatlightError as error:
            return {"problem": str(error)}

    def _judge(self, name: str) -> bool:
        """By the quick check that follows a shot, unless a mask may hide what is at fault."""
        if is_burst(name) or self.session.corrections_stamp(name):
            return bool(self.details(name)["is_refused"])
        return check_shot(self.session.read_shot(name))[0].level == "unusable"


def _versioned(annotation: Annotation, field: Field) -> Document:
    """A field as the page shows it. A change must name the version that it was made from."""
    value = ", ".join(annotation.tags) if field == "tags" else getattr(annotation, field)
    return {"value": value, "version": stamp(value)}


def _standing(name: str, result: Path, freshness: Freshness) -> str:
    record = shot.whole_video_in(result) if is_burst(name) else whole_record_in(result)
    if record is None:
        return "damaged"
    if isinstance(record, ResultRecord) and freshness.why_outdated(name, record):
        return "outdated"
    return record.quality.level
