"""Names for the array types that cross package borders.

Images are indexed (row, column) and colour is RGB. Sizes are (width, height). Points are (x, y),
with (0, 0) at the centre of the top-left pixel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatImage = NDArray[np.floating[Any]]  # float32, which NumPy's types cannot follow through sums
ByteImage = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Pixels = NDArray[Any]  # as measured or stored: uint8, uint16 or float32
Points = NDArray[np.float64]
Size = tuple[int, int]
Box = tuple[int, int, int, int]  # left, top, width and height


def size_of(image: Pixels) -> Size:
    """The image's (width, height)."""
    return image.shape[1], image.shape[0]


def window_of(box: Box) -> tuple[slice, slice]:
    """The box's rows and columns."""
    return slice(box[1], box[1] + box[3]), slice(box[0], box[0] + box[2])


def scaled_size(size_px: Size, scale: float) -> Size:
    """To the nearest pixel, and at least one."""
    return max(1, round(size_px[0] * scale)), max(1, round(size_px[1] * scale))


def as_rgb(image: Pixels) -> Pixels:
    """(H, W, 3), also from a grey image."""
    return image if image.ndim == 3 else np.dstack([image] * 3)
