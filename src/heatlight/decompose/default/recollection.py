"""An earlier answer, as the trained network sees it on a second look. Training calls this too.

On its first look the network shares out gradients without seeing what they add up to. On the
second it sees that albedo, where a shadow that is only half gone stands out.
"""

import cv2
import numpy as np

from heatlight.decompose.default.features import compress
from heatlight.decompose.filters import blur, dot, slopes
from heatlight.model.arrays import FloatImage

EARLIER_PLANES = 8  # all zero on a first look


def earlier_planes(log_grey: FloatImage, log_shading: FloatImage, is_lit: FloatImage) -> FloatImage:
    """(EARLIER_PLANES, H / 2, W / 2). The logarithms are over the photograph's contrast."""
    albedo, shading = (
        cv2.pyrDown((x - (x * is_lit).sum() / (is_lit.sum() + 1)) * is_lit)
        for x in (log_grey - log_shading, log_shading)
    )
    paint, light = slopes(albedo), slopes(shading)
    wide_paint, wide_light = (x - blur(x, 5) for x in (albedo, shading))
    planes = [
        np.ones_like(albedo),
        2 * albedo,
        1.5 * shading,
        20 * paint[0],
        20 * paint[1],
        5 * wide_paint,
        # The share of the light's changes that is left in the albedo, near and further.
        5 * blur(dot(paint, light), 0.8) / (blur(dot(light, light), 0.8) + 0.003),
        5 * blur(wide_paint * wide_light, 2) / (blur(wide_light * wide_light, 2) + 0.02),
    ]
    return compress(np.stack(planes))
