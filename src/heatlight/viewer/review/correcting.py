"""A click, a stroke or a drag, as a change to the corrections that the session keeps for a shot."""

import threading
from dataclasses import replace

import cv2
import numpy as np

from heatlight.errors import UsageError
from heatlight.model.arrays import Size
from heatlight.model.corrections import Corrections
from heatlight.model.hints import Hints
from heatlight.model.reference import Reference
from heatlight.viewer import typed
from heatlight.viewer.forms import CorrectionForm
from heatlight.viewer.review.gallery import Review


class Corrector:
    """The session keeps every version, so a window undoes a step by naming the one before it."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self._changing = threading.Lock()

    def apply(self, shot_id: str, form: CorrectionForm) -> str:
        """Return the new version. A step that gives no result is refused, and not kept."""
        session = self._review.session
        with self._changing:
            if form.version != (session.corrections_stamp(shot_id) or ""):
                raise UsageError(
                    "These corrections had been changed in another window. Look, and try again."
                )
            if form.tool == "restore":
                wanted = session.read_corrections(form.restored)
            else:
                shot = self._review.open(shot_id)
                wanted = _changed(session.corrections(shot_id), form, shot.size_px)
                shot.quick_result(wanted)
            session.correct(shot_id, wanted)
            return wanted.stamp() or ""


def _changed(kept: Corrections, form: CorrectionForm, size_px: Size) -> Corrections:
    if form.tool in ("mask", "erase") and form.points:
        mask = np.zeros(size_px[::-1], np.uint8) if kept.mask is None else kept.mask.astype("u1")
        stroke = np.array([form.points[0], *form.points], np.int32)  # one point is a dot
        cv2.polylines(mask, [stroke], False, int(form.tool == "mask"), 2 * form.radius_px)
        if mask.all():
            raise UsageError("That would mask the whole picture. Leave some of it.")
        return replace(kept, mask=mask > 0)
    if len(set(form.points)) != 2:
        raise UsageError("That is one point. Choose two that are apart.")
    first, second = form.points[0], form.points[-1]
    if form.tool == "reference":
        box_px = *np.minimum(first, second), *(np.abs(np.subtract(first, second)) + 1)
        return replace(kept, reference=Reference(box_px, typed.albedo(form.albedo)))
    hints, row = kept.hints or Hints(), [*first, *second]
    # A hint is named for what differs between its points.
    if form.tool == "same-material":
        return replace(kept, hints=Hints(np.vstack([hints.light, row]), hints.paint, hints.sky))
    return replace(kept, hints=Hints(hints.light, np.vstack([hints.paint, row]), hints.sky))
