"""Points that look like chessboard corners, or like dots, at one scale.

Both come from second derivatives and are judged by shape, so neither contrast, polarity nor a
slope of heat across the board matters.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.calibration.detect.planes import blurred, sample
from heatlight.model.arrays import FloatImage, Points

_SIGMA_PX = 1.5
_BACKGROUND_SIGMA_PX = 4.0
_RING_RADIUS_PX = 3.0
_RING_ANGLES = np.arange(16) * np.pi / 8
_LEAST_RESPONSE = 2e-5  # of a plane that spans 0..1: above rounding, below any real board
_LEAST_PURITY = 0.4
_MOST_FEATURES = 4000


@dataclass(frozen=True, slots=True, eq=False)
class BoardFeatures:
    xy: Points
    strength: Points
    # Unit numbers. Neighbouring corners have opposite ones, and neighbouring dots equal ones.
    phase: NDArray[np.complex128]


def find_features(plane: FloatImage, *, corners: bool) -> BoardFeatures:
    smooth = blurred(plane, _SIGMA_PX)
    xx, yy = (cv2.Sobel(smooth, cv2.CV_32F, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smooth, cv2.CV_32F, 1, 1, ksize=3, scale=0.25)
    response = xy * xy - xx * yy if corners else xx * yy - xy * xy
    peaks = (response == cv2.dilate(response, np.ones((5, 5), np.uint8))) & (
        response > _LEAST_RESPONSE**2
    )
    y, x = (index + 2 for index in np.nonzero(peaks[2:-2, 2:-2]))
    strength = np.sqrt(response[y, x], dtype=float)
    strongest = np.argsort(-strength)[: 8 * _MOST_FEATURES]
    y, x, strength = y[strongest], x[strongest], strength[strongest]
    if not len(x):
        return BoardFeatures(np.zeros((0, 2)), strength, np.zeros(0, complex))

    points = np.column_stack([x, y]) + _peak_offsets(response, y, x)
    if corners:
        phase = (xx[y, x] - yy[y, x] + 2j * xy[y, x]).astype(complex)
        purity = _corner_purity(smooth - blurred(smooth, _BACKGROUND_SIGMA_PX), points)
    else:
        phase = (xx[y, x] + yy[y, x]).astype(complex)
        purity = 2 * strength / np.abs(phase)  # 1 for a round dot, 0 for a line
    kept = np.flatnonzero(purity > _LEAST_PURITY)[:_MOST_FEATURES]
    return BoardFeatures(points[kept], strength[kept], phase[kept] / np.abs(phase[kept]))


def _peak_offsets(response: FloatImage, y: NDArray[np.intp], x: NDArray[np.intp]) -> Points:
    before = np.column_stack([response[y, x - 1], response[y - 1, x]]).astype(float)
    after = np.column_stack([response[y, x + 1], response[y + 1, x]]).astype(float)
    curvature = 2 * response[y, x, None] - before - after
    return (after - before) / (2 * np.maximum(curvature, 1e-30))


def _corner_purity(detail: FloatImage, points: Points) -> Points:
    """The share of a ring's variation that goes light, dark, light, dark."""
    ring = _RING_RADIUS_PX * np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
    power = np.abs(np.fft.rfft(sample(detail, points[:, None] + ring))) ** 2
    return power[:, 2] / (power[:, 1:].sum(axis=1) + 1e-30)
