"""The record of one traced view."""

import numpy as np

from training.scenes.stage import MOST_MATERIALS

WIDTH_PX, HEIGHT_PX = 480, 360
_IMAGE = (HEIGHT_PX, WIDTH_PX)

VIEW = np.dtype(
    [
        ("eye", np.float32, 3),
        ("axes", np.float32, (3, 3)),  # the camera's right, down and forward
        ("light", np.float32, 3),  # its position
        ("focal_px", np.float32),
        ("distance_m", np.float32, _IMAGE),  # 0 for the sky
        ("normal", np.int16, (*_IMAGE, 3)),
        ("material", np.uint8, _IMAGE),
        ("is_curved", np.uint8, _IMAGE),
        # Of 255: the light's disc, the sky, bounced light, and direct light minutes and hours ago.
        ("light_shares", np.uint8, (*_IMAGE, 5)),
        ("kinds", np.uint8, MOST_MATERIALS),
        ("is_outdoors", np.bool_),
    ],
    align=True,
)
