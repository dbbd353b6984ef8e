"""A warm hand that waves from side to side, a metre in front of the rig."""

import math

import cv2
import numpy as np

from heatlight.capture.sim.optics import Optics
from heatlight.model.arrays import FloatImage
from heatlight.model.frame import Band

_SKIN = {"visible": np.array([0.55, 0.36, 0.27], np.float32), "thermal": np.array(306, np.float32)}
_FRACTION_BITS = 4
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTLINE_M = np.stack([0.05 * np.cos(_ANGLES), 0.09 * np.sin(_ANGLES), np.ones(48)], axis=1)


def hand_offset_m(time_s: float) -> float:
    """Two swings at once, so that no wave is like the last."""
    return 0.15 * math.sin(2 * math.pi * 0.9 * time_s) + 0.08 * math.sin(
        2 * math.pi * 1.37 * time_s
    )


def draw_hand(picture: FloatImage, offset_m: float, optics: Optics, band: Band) -> FloatImage:
    """Over radiance, or over kelvin. It moves in an arc, as from an elbow."""
    outline_xy = optics.project(band, _OUTLINE_M + np.array([offset_m, offset_m**2, 0]))
    cover = np.zeros(picture.shape[:2], np.uint8)
    fixed_point = np.round(outline_xy * (1 << _FRACTION_BITS)).astype(np.int32)
    cv2.fillPoly(cover, [fixed_point], (255,), cv2.LINE_AA, _FRACTION_BITS)
    left, top, width, height = cv2.boundingRect(cover)
    box = np.s_[top : top + height, left : left + width]
    share = cover[box] / np.float32(255)
    drawn = picture.copy()
    drawn[box] += (share[..., None] if picture.ndim == 3 else share) * (_SKIN[band] - drawn[box])
    return drawn
