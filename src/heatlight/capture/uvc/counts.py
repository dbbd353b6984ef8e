"""16-bit video as OpenCV hands it over, sifted down to whole pictures of counts."""

from collections import deque

import numpy as np

from heatlight.model.arrays import Pixels, Size

_OPENCV_BUFFERS = 4
_LOWEST_IMAGE_ROW = -4  # above any telemetry


class WholeCounts:
    """Give it every picture of a stream, in order. A busy USB bus cuts some of them short."""

    def __init__(self, size_px: Size) -> None:
        self._shape = size_px[::-1]
        self._low_rows: deque[bytes] = deque(maxlen=_OPENCV_BUFFERS)

    def __call__(self, pixels: Pixels) -> Pixels | None:
        """(H, W) uint16 counts, or None for a picture that was cut short."""
        if pixels.dtype == np.uint8 and len(pixels) == 1:  # OpenCV 4.11 on Linux: a row of bytes
            is_whole = pixels.size == 2 * self._shape[0] * self._shape[1]
            return pixels.view("<u2").reshape(self._shape) if is_whole else None
        # Later versions fill a short picture up with what its buffer held before. Noise keeps a
        # live row from coming back, and a frozen one repeats the last picture's.
        row = pixels[_LOWEST_IMAGE_ROW]
        seen, earlier = row.tobytes(), list(self._low_rows)
        self._low_rows.append(seen)
        return None if seen in earlier and seen != earlier[-1] and np.ptp(row) else pixels
