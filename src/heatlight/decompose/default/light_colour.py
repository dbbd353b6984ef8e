"""The colour of shadows: lit by the sky alone, they are bluer than what the sun reaches."""

import cv2
import numpy as np

from heatlight.decompose.default import constants
from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.filters import blur, dot, length, resized, slopes
from heatlight.model.arrays import FloatImage, size_of


def fitted_tint(evidence: Evidence, log_shading: FloatImage) -> FloatImage:
    """The network's tint (2, H, W), corrected by the colour that is left across shadows' edges.

    The fit is robust, since the borders of objects change colour too.
    """
    seen, size_px = evidence.seen, size_of(log_shading)
    planes = (
        log_shading,
        seen.log_grey - log_shading,
        *(seen.chroma - evidence.tint * log_shading),
    )
    light, paint, *colour = (slopes(cv2.pyrDown(plane)) for plane in planes)
    power = dot(light, light) + np.float32(1e-6)
    left = np.stack([dot(x, light) for x in colour]) / power
    steepness = np.sqrt(power) / seen.contrast
    weight = steepness * steepness / (steepness + constants.TINT_STEEP_EDGE)
    weight /= 1 + constants.TINT_PAINT_PENALTY * dot(paint, paint) / power
    overall = np.zeros((2, 1, 1), np.float32)
    for spread in constants.TINT_SPREADS:
        trusted = weight / (1 + np.square(length(*(left - overall)) / spread))
        overall = (trusted * left).mean(axis=(1, 2), keepdims=True) / (trusted.mean() + 1e-4)

    def around(image: FloatImage) -> FloatImage:
        return blur(resized(image, (size_px[0] // 8 + 1, size_px[1] // 8 + 1)), constants.TINT_BLUR)

    support = around(trusted) + constants.TINT_PRIOR
    local = np.stack([around(trusted * x) / support for x in left - overall]) + overall
    return evidence.tint + np.stack([resized(plane, size_px) for plane in local])
