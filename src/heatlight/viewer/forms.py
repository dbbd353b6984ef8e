"""What the page sends. Fields arrive as they were typed."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.model.board import Pattern
from heatlight.storage.session import MAX_NOTE_CHARACTERS


def _number(typed: object) -> object:
    """Some phones' number pads have only a decimal comma. Nobody types "1,000" on one."""
    if not isinstance(typed, str):
        return typed
    return re.sub(r"^(\d*),(\d{1,2})$", r"\1.\2", typed.strip()) or None


Number = Annotated[float | None, BeforeValidator(_number)]
Text = Annotated[str, Field(max_length=MAX_NOTE_CHARACTERS)]


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid")


class LabelForm(_Form):
    note: Text | None = None
    tags: Text | None = None  # with commas between them

    def tag_list(self) -> list[str] | None:
        return None if self.tags is None else [tag for tag in self.tags.split(",") if tag.strip()]


class AnnotationForm(LabelForm):
    rejected: bool | None = None


class DistanceForm(_Form):
    distance: Number


class BoardForm(_Form):
    board: Annotated[str, Field(max_length=100)]
    pattern: Pattern = "chessboard"
    square: Number = None


class DecomposeForm(_Form):
    method: Annotated[str, Field(max_length=100)] = DEFAULT_METHOD
    force: bool = False
