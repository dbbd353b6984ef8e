"""The shading as it would be if the paper's model held exactly, with one set of constants.

Reflected plus absorbed light is all the light (Eq. 1 and 2), so shading = I + gain * (T - zero).
On one material under a lamp that is nearly true. Outdoors it is not, so the network decides where
to believe it.
"""

import cv2
import numpy as np

from heatlight.decompose.filters import dot, slopes
from heatlight.model.arrays import FloatImage

_LEAST_COSINE = 0.9
_LEAST_SLOPE = 0.02  # of log brightness
_WHOLE_WITHIN = 0.15
_GAINS = (0.1, 30.0)


def closed_form_shading(level: FloatImage, heat: FloatImage, is_valid: FloatImage) -> FloatImage:
    """Linear shading from brightness and heat, all (H, W), the first two of about unit range."""
    coarse_level, coarse_heat, valid = (cv2.pyrDown(x) for x in (level, heat, is_valid))
    light, warmth = slopes(coarse_level), slopes(coarse_heat)
    product, power = dot(light, warmth), dot(light, light)
    weight = np.sqrt(power) / (coarse_level + 0.02)
    is_clear = product * product > _LEAST_COSINE**2 * power * dot(warmth, warmth)
    is_clear &= (weight > _LEAST_SLOPE) & (valid > 0.99)
    rate, weight = product[is_clear] / power[is_clear], weight[is_clear]
    is_paint = rate < 0
    # Across paint the two changes cancel. Across a shadow both head for zero together.
    gain = -1 / _weighted_median(rate[is_paint], weight[is_paint], -1.0)
    zeros = coarse_heat[is_clear] - rate * coarse_level[is_clear]
    zero = _weighted_median(zeros[~is_paint], weight[~is_paint], float(coarse_heat.min()))
    return level + np.float32(np.clip(gain, *_GAINS)) * np.maximum(heat - zero, 0)


def model_fit(log_grey: FloatImage, closed_form: FloatImage, is_valid: FloatImage) -> float:
    """The share of the photograph's edges that the closed form gives wholly to one layer.

    Real edges are nearly all of one kind, so this is near 1 only where the model truly holds.
    """
    light, shading = (slopes(cv2.pyrDown(x)) for x in (log_grey, closed_form))
    paint = [whole - part for whole, part in zip(light, shading, strict=True)]
    power = dot(light, light) + np.float32(1e-9)
    weight = np.maximum(np.sqrt(power) - _LEAST_SLOPE, 0) * (
        cv2.erode(cv2.pyrDown(is_valid), None) > 0.99
    )
    is_whole = np.minimum(dot(shading, shading), dot(paint, paint)) < _WHOLE_WITHIN**2 * power
    return float((weight * is_whole).sum() / (weight.sum() + 1e-6))


def _weighted_median(values: FloatImage, weights: FloatImage, otherwise: float) -> float:
    if not values.size:
        return otherwise
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(running, running[-1] / 2)]])
