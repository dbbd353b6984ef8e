"""Browsing a session. It takes no lock, so it works while another process captures."""

import threading
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Literal

from heatlight.errors import HeatlightError
from heatlight.imaging.quick_look import develop_quickly, quick_jpeg, quick_srgb
from heatlight.storage.session import Annotation, Session
from heatlight.viewer.review.shot import OpenShot

Show = Literal["all", "kept", "rejected"]
PAGE_SHOTS = 24
_THUMBNAIL_PX = 320
_THUMBNAILS_KEPT = 512
_SHOTS_KEPT = 2  # a laptop's and a phone's


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    """What can be said of a shot without reading its pixels."""

    shot_id: str
    annotation: Annotation
    result: str | None  # the name of its latest result's settings
    taken_at: datetime | None = None
    retake: bool = False  # the rig said so when it was taken
    problem: str | None = None  # why the file cannot be read


@dataclass(frozen=True, slots=True, kw_only=True)
class GalleryPage:
    cards: list[Card]  # newest first
    page: int
    pages: int
    matching: int


class Review:
    """Any thread may call it. Pixels are read one shot at a time, which bounds the memory."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._opening, self._shrinking = threading.Lock(), threading.Lock()
        self._opened = lru_cache(_SHOTS_KEPT)(lambda shot_id, _: OpenShot(session, shot_id))
        self._thumbnails = lru_cache(_THUMBNAILS_KEPT)(self._make_thumbnail)

    def gallery(self, page: int = 0, *, show: Show = "all", search: str = "") -> GalleryPage:
        """Only this page's shots are opened. `search` looks in ids, notes and tags."""
        annotations, plain = self.session.annotations(), Annotation()
        words = search.casefold().split()

        def matches(shot_id: str) -> bool:
            annotation = annotations.get(shot_id, plain)
            if show != "all" and annotation.rejected != (show == "rejected"):
                return False
            text = " ".join((shot_id, annotation.note, *annotation.tags)).casefold()
            return all(word in text for word in words)

        shot_ids = list(filter(matches, reversed(self.session.shot_ids())))
        pages = max(-(-len(shot_ids) // PAGE_SHOTS), 1)
        page = min(max(page, 0), pages - 1)
        shown = shot_ids[page * PAGE_SHOTS : (page + 1) * PAGE_SHOTS]
        cards = [self._card(shot_id, annotations.get(shot_id, plain)) for shot_id in shown]
        return GalleryPage(cards=cards, page=page, pages=pages, matching=len(shot_ids))

    def card(self, shot_id: str) -> Card:
        self.session.shot_path(shot_id)
        return self._card(shot_id, self.session.annotations().get(shot_id, Annotation()))

    def thumbnail(self, shot_id: str) -> bytes:
        with self._shrinking:
            return self._thumbnails(shot_id)

    def open(self, shot_id: str) -> OpenShot:
        """The shot with its latest result."""
        with self._opening:
            result = self.session.latest_result(shot_id)
            return self._opened(shot_id, result and (result, result.stat().st_mtime_ns))

    def _card(self, shot_id: str, annotation: Annotation) -> Card:
        folder = self.session.latest_result(shot_id)
        result = folder.parent.name if folder else None
        try:
            summary = self.session.read_summary(shot_id)
        except HeatlightError as error:
            return Card(shot_id=shot_id, annotation=annotation, result=result, problem=str(error))
        return Card(
            shot_id=shot_id,
            annotation=annotation,
            result=result,
            taken_at=summary.taken_at,
            retake=any(concern.retake for concern in summary.concerns),
        )

    def _make_thumbnail(self, shot_id: str) -> bytes:
        shot = self.session.read_shot(shot_id)
        linear, _ = develop_quickly(shot.visible[0].pixels_dn, shot.visible_camera, _THUMBNAIL_PX)
        return quick_jpeg(quick_srgb(linear))
