"""Getting a video mode out of OpenCV, whose backends each replace what they cannot give."""

from dataclasses import dataclass
from typing import Any

import cv2

from heatlight.model.arrays import Size

RAW_FORMAT = "Y16 "


@dataclass(frozen=True, slots=True, kw_only=True)
class VideoMode:
    sizes_px: tuple[Size, ...] = ()  # in order of preference
    fourcc: str | None = None
    frame_rate_hz: float | None = None  # None: OpenCV asks for 30


def request_mode(capture: Any, mode: VideoMode) -> Size | None:
    """Set an open `cv2.VideoCapture` up. Returns its size if it now sends 16-bit counts."""
    code = None if mode.fourcc is None else cv2.VideoWriter.fourcc(*mode.fourcc)
    # The rates on offer depend on the format, and on DirectShow a new rate resets the format.
    settings = [
        (cv2.CAP_PROP_FOURCC, code),
        (cv2.CAP_PROP_FPS, mode.frame_rate_hz),
        (cv2.CAP_PROP_FOURCC, code),
    ]
    for size_px in mode.sizes_px or (None,):
        sides = zip(
            (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT), size_px or (), strict=False
        )
        for name, value in (*sides, *settings):
            if value is not None:
                capture.set(name, value)
        width, height = (
            capture.get(cv2.CAP_PROP_FRAME_WIDTH),
            capture.get(cv2.CAP_PROP_FRAME_HEIGHT),
        )
        # DirectShow would rather keep the size than the format: a Boson 320 has 8-bit 640x512.
        has_format = code in (None, capture.get(cv2.CAP_PROP_FOURCC))
        if has_format and (width, height) == size_px:
            break
    if mode.fourcc != RAW_FORMAT or not has_format:
        return None
    capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # last, since a new format turns it back on
    return int(width), int(height)
