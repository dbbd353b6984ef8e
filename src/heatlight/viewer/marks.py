"""A shot's corrections as marks on its picture, and what one click, stroke or drag does to them."""

from dataclasses import replace
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, Field

from heatlight.errors import UsageError
from heatlight.model.arrays import Size
from heatlight.model.corrections import Corrections, Reference
from heatlight.model.hints import Hints
from heatlight.viewer import typed
from heatlight.viewer.stored import Document

_Coordinate = Annotated[int, Field(ge=-100_000, le=100_000)]  # in the photograph's pixels
# A hint's stored key names what differs between its points.
_HINT_KEYS = {"same-material": "light", "same-light": "paint"}
_MOST_HINTS = 500  # of each kind; a file of hints may hold far more than can be drawn


class Step(BaseModel, extra="forbid"):
    """What a window sends: a mark to add or to remove, or an earlier version to restore."""

    tool: Literal["same-material", "same-light", "mask", "erase", "reference", "restore"]
    # A hint's ends, a patch's opposite corners, or a brush's path.
    points: list[tuple[_Coordinate, _Coordinate]] = Field([], max_length=20_000)
    remove: bool = False
    radius_px: int = Field(1, ge=1, le=10_000)  # of the brush
    albedo: str = Field("", max_length=100)  # of the patch, as typed
    restored: str = Field("", pattern="^[0-9a-f]{0,64}$")  # a version; empty for no corrections
    replaced: str = ""  # the version that it is to replace


def marks_of(kept: Corrections) -> list[Document]:
    """Each as the step that would add it. The mask has no points."""
    marks = [
        {"tool": tool, "points": row.reshape(2, 2)}
        for tool, key in _HINT_KEYS.items()
        for row in getattr(kept.hints or Hints(), key)[-_MOST_HINTS:]
    ]
    for patch in kept.references:
        x, y, width, height = patch.box_px
        corners = [(x, y), (x + width - 1, y + height - 1)]
        albedo = str(patch).partition("=")[2].replace(",", ", ")
        marks.append({"tool": "reference", "points": corners, "albedo": albedo})
    return marks if kept.mask is None else [*marks, {"tool": "mask", "points": []}]


def after_step(kept: Corrections, step: Step, size_px: Size) -> Corrections:
    if step.tool == "mask" and step.remove:
        return replace(kept, mask=None)
    if step.tool in ("mask", "erase") and step.points:
        mask = np.zeros(size_px[::-1], np.uint8) if kept.mask is None else kept.mask.astype("u1")
        stroke = np.array([step.points[0], *step.points], np.int32)  # one point is a dot
        cv2.polylines(mask, [stroke], False, int(step.tool == "mask"), 2 * step.radius_px)
        if mask.all():
            raise UsageError("That would mask the whole picture. Leave some of it.")
        return replace(kept, mask=mask > 0)
    if len(step.points) != 2 or (step.points[0] == step.points[1] and not step.remove):
        raise UsageError("That is one point. Choose two that are apart.")
    first, second = step.points
    if step.tool == "reference":
        box_px = *np.minimum(first, second), *(np.abs(np.subtract(first, second)) + 1)
        if step.remove:
            return replace(kept, references=tuple(p for p in kept.references if p.box_px != box_px))
        # A box that is drawn over another takes its place.
        others = [patch for patch in kept.references if not _overlap(patch.box_px, box_px)]
        return replace(kept, references=(*others, Reference(box_px, typed.albedo(step.albedo))))
    hints, key, row = kept.hints or Hints(), _HINT_KEYS[step.tool], [*first, *second]
    rows = [each for each in getattr(hints, key).tolist() if each != row]
    changed: Document = {key: rows if step.remove else [*rows, row]}
    return replace(kept, hints=replace(hints, **changed))


def _overlap(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Of two boxes, each as left, top, width and height."""
    return all(a[i] < b[i] + b[i + 2] and b[i] < a[i] + a[i + 2] for i in (0, 1))
