"""Browsing a session. It takes no lock, so it works while another process captures."""

import threading
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal

from heatlight.errors import HeatlightError
from heatlight.imaging.quick_look import develop_quickly, quick_jpeg, quick_srgb
from heatlight.storage import layout
from heatlight.storage.result import read_whole_record
from heatlight.storage.session import Annotation, Session
from heatlight.viewer.identity import file_state, stamp
from heatlight.viewer.readings import is_too_dark
from heatlight.viewer.review.bursts import burst_thumbnail, is_burst, require_stored
from heatlight.viewer.review.notes import Text
from heatlight.viewer.review.search import matcher
from heatlight.viewer.review.shot import OpenShot, ShotDetails

Show = Literal["all", "kept", "rejected"]
Step = Literal["older", "newer"]
Standing = Literal["good", "weak", "forced", "damaged"]
PAGE_SHOTS = 24
_THUMBNAIL_PX = 320
_THUMBNAILS_KEPT = 512
_SHOTS_KEPT = 2  # a laptop's and a phone's


@dataclass(frozen=True, slots=True, kw_only=True)
class _Label:
    """What a shot's own file says of it."""

    taken_at: datetime | None = None
    source_name: str = ""
    retake: bool = False
    problem: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    """What can be said of a shot without reading its pixels."""

    shot_id: str
    version: str  # changes with its file, its result and its corrections
    note: Text
    tags: Text
    rejected: bool
    result: Standing | None  # of its latest
    taken_at: datetime | None
    source_name: str
    retake: bool  # the rig said so when it was taken
    problem: str | None  # why the file cannot be read


@dataclass(frozen=True, slots=True, kw_only=True)
class GalleryPage:
    cards: list[Card]  # shots and then bursts, each newest first
    page: int
    pages: int
    matching: int


@dataclass(frozen=True, slots=True)
class Place:
    shot_id: str
    page: int


class Review:
    """Any thread may call it. Pixels are read one shot at a time, which bounds the memory."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._opening, self._shrinking = threading.Lock(), threading.Lock()
        # The second argument of each is the state of the files that were read.
        self._opened = lru_cache(_SHOTS_KEPT)(lambda shot_id, _: OpenShot(session, shot_id))
        self._thumbnails = lru_cache(_THUMBNAILS_KEPT)(lambda shot_id, _: self._shrink(shot_id))
        self._labels = lru_cache(None)(lambda shot_id, _: self._read_label(shot_id))

    def gallery(self, page: int = 0, *, show: Show = "all", search: str = "") -> GalleryPage:
        """Unless it searches, only this page's shots are opened."""
        annotations, corrections = self.session.annotations(), self.session.corrections_stamps()
        shot_ids = self._listed(annotations, show, search)
        pages = max(-(-len(shot_ids) // PAGE_SHOTS), 1)
        page = min(max(page, 0), pages - 1)
        cards = [
            self._card(shot_id, annotations.get(shot_id, Annotation()), corrections.get(shot_id))
            for shot_id in shot_ids[page * PAGE_SHOTS : (page + 1) * PAGE_SHOTS]
        ]
        return GalleryPage(cards=cards, page=page, pages=pages, matching=len(shot_ids))

    def neighbour(self, shot_id: str, step: Step, *, show: Show, search: str) -> Place | None:
        """The nearest listed shot that way. `shot_id` itself need not be listed."""
        require_stored(self.session, shot_id)
        listed = list(enumerate(self._listed(self.session.annotations(), show, search)))
        is_newer, here = step == "newer", _rank(shot_id)
        for index, other in reversed(listed) if is_newer else listed:
            if other != shot_id and (_rank(other) > here) == is_newer:
                return Place(other, index // PAGE_SHOTS)
        return None

    def card(self, shot_id: str) -> Card:
        require_stored(self.session, shot_id)
        annotation = self.session.annotations().get(shot_id, Annotation())
        return self._card(shot_id, annotation, self.session.corrections_stamp(shot_id))

    def details(self, shot_id: str) -> ShotDetails:
        version = self.card(shot_id).version  # first, so that a change meanwhile is not missed
        return self.open(shot_id).details(version)

    def thumbnail(self, shot_id: str) -> bytes:
        require_stored(self.session, shot_id)
        with self._shrinking:
            return self._thumbnails(shot_id, file_state(self._path(shot_id)))

    def open(self, shot_id: str) -> OpenShot:
        """The shot with its latest result."""
        self.session.shot_path(shot_id)
        with self._opening:
            return self._opened(shot_id, self._files(shot_id, self.session.latest_result(shot_id)))

    def _listed(self, annotations: dict[str, Annotation], show: Show, search: str) -> list[str]:
        matches = matcher(search)

        def is_listed(shot_id: str) -> bool:
            annotation = annotations.get(shot_id, Annotation())
            if show != "all" and annotation.rejected != (show == "rejected"):
                return False
            if not search.strip():
                return True
            source_name = self._label(shot_id).source_name
            return matches(" ".join((shot_id, annotation.note, *annotation.tags, source_name)))

        return list(filter(is_listed, reversed(self.session.burst_ids() + self.session.shot_ids())))

    def _card(self, shot_id: str, annotation: Annotation, corrections: str | None) -> Card:
        label = self._label(shot_id)
        has_result = not (label.problem or is_burst(shot_id))
        result = self.session.latest_result(shot_id) if has_result else None
        return Card(
            shot_id=shot_id,
            version=stamp(self._files(shot_id, result), corrections),
            note=Text.of(annotation, "note"),
            tags=Text.of(annotation, "tags"),
            rejected=annotation.rejected,
            result=_standing(result) if result else None,
            taken_at=label.taken_at,
            source_name=label.source_name,
            retake=label.retake,
            problem=label.problem,
        )

    def _files(self, shot_id: str, result: Path | None) -> str:
        paths = [self._path(shot_id), *(sorted(result.glob("*")) if result else ())]
        return stamp(result, *map(file_state, paths))

    def _path(self, shot_id: str) -> Path:
        if is_burst(shot_id):
            return self.session.path / layout.BURSTS / shot_id
        return self.session.path / layout.shot_name(shot_id)

    def _label(self, shot_id: str) -> _Label:
        try:
            return self._labels(shot_id, file_state(self._path(shot_id)))
        except HeatlightError as error:
            return _Label(problem=str(error))

    def _read_label(self, shot_id: str) -> _Label:
        if is_burst(shot_id):
            return _Label(taken_at=self.session.read_burst(shot_id).summary.setup.taken_at)
        summary = self.session.read_summary(shot_id)
        retake = any(concern.retake for concern in summary.concerns)
        return _Label(taken_at=summary.taken_at, source_name=summary.source_name, retake=retake)

    def _shrink(self, shot_id: str) -> bytes:
        if is_burst(shot_id):
            return burst_thumbnail(self.session.read_burst(shot_id), _THUMBNAIL_PX)
        shot = self.session.read_shot(shot_id)
        linear, _ = develop_quickly(shot.visible[0].pixels_dn, shot.visible_camera, _THUMBNAIL_PX)
        is_dark = is_too_dark(shot.visible[-1].pixels_dn, shot.visible_camera)
        is_retake = self._label(shot_id).retake
        return quick_jpeg(quick_srgb(linear, white=1.0 if is_dark and is_retake else None))


def _rank(shot_id: str) -> tuple[bool, int]:
    return not is_burst(shot_id), layout.number_of(shot_id)


def _standing(result: Path) -> Standing:
    try:
        level = read_whole_record(result).quality.level
    except HeatlightError:
        return "damaged"
    return "forced" if level == "unusable" else level
