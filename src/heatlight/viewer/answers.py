"""Records as the JSON that the page reads."""

import json

from fastapi import Response
from pydantic_core import to_jsonable_python

from heatlight.viewer.wording import in_page_words

# What a user typed is never under one of these names.
_MESSAGE_FIELDS = {"error", "message", "problem", "problems", "reasons", "summary"}


def answer(record: object, status_code: int = 200) -> Response:
    """Bytes become URL-safe base64. Not pydantic's `to_json`, which refuses some file names."""
    plain = to_jsonable_python(record, bytes_mode="base64", inf_nan_mode="null")
    return Response(json.dumps(_worded(plain)), status_code, media_type="application/json")


def _worded(value: object, is_message: bool = False) -> object:
    if isinstance(value, dict):
        return {name: _worded(each, name in _MESSAGE_FIELDS) for name, each in value.items()}
    if isinstance(value, list):
        return [_worded(each, is_message) for each in value]
    return in_page_words(value) if is_message and isinstance(value, str) else value
