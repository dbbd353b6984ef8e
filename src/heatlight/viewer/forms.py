"""What the page sends. Text arrives as it was typed, and `typed` reads it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.model.board import Pattern
from heatlight.viewer.live.presses import PressKind

Short = Annotated[str, Field(max_length=100)]
Stamp = Annotated[str, Field(pattern="^[0-9a-f]{0,64}$")]
Coordinate = Annotated[int, Field(ge=-100_000, le=100_000)]
Point = tuple[Coordinate, Coordinate]


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class PressForm(_Form):
    run: Short  # of the server that the window was looking at
    kind: PressKind = "shot"
    note: str = ""
    tags: str = ""  # with commas between them
    distance: Short = ""
    burst: Short = ""


class OutcomeForm(_Form):
    kind: PressKind = "shot"
    was_accepted: bool = False


class DistanceForm(_Form):
    distance: Short


class BoardForm(_Form):
    board: Short
    pattern: Pattern = "chessboard"
    square: Short = ""
    distance: Short = ""


class CalibrationForm(_Form):
    id: Short


class TextForm(_Form):
    text: str
    version: Stamp  # of the text that this one was made from


class RejectionForm(_Form):
    rejected: bool


class DecomposeForm(_Form):
    method: Short = DEFAULT_METHOD
    force: bool = False


class CorrectionForm(_Form):
    """One step. Points are in the photograph's pixels."""

    version: Stamp  # of the corrections that the window shows; empty for none
    tool: Literal["same-material", "same-light", "mask", "erase", "reference", "restore"]
    points: Annotated[list[Point], Field(max_length=20_000)] = []
    radius_px: Annotated[int, Field(ge=1, le=10_000)] = 1  # of the brush
    albedo: Short = ""  # of the reference
    restored: Stamp = ""  # the version to go back to
