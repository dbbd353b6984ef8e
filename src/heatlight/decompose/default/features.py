"""The network's input layer: fixed functions of the pair, which a small network learns slowly.

Their gains only bring each plane to about unit size. A change here needs new weights.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default import constants
from heatlight.decompose.default.operators import (
    blur,
    constant,
    enlarged,
    gradients,
    grey,
    median_filter,
    pyramid_down,
    quantiles,
    slopes,
    weighted_median,
)

PLANES, COARSE_PLANES, PREVIOUS_PLANES = 12, 13, 8
_THERMAL_KNOTS = [0, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 0.999]


class Features(NamedTuple):
    planes: Tensor  # (B, PLANES, H, W)
    coarse_planes: Tensor  # (B, COARSE_PLANES, H / 2, W / 2)
    log_grey: Tensor
    chroma: Tensor  # (B, 2, H, W): log colour along `constants.CHROMA_AXES`
    thermal: Tensor  # about -1 to 1
    is_lit: Tensor  # 0 on and beside pure black, and 1 elsewhere
    smooth_gradients: Tensor  # a field: those of log_grey, without its sharp edges
    closed_form: Tensor  # log shading, if the paper's model held exactly
    contrast: Tensor  # (B, 1, 1, 1): the spread of log_grey, and the unit of the network's outputs
    floor: Tensor  # (B, 1, 1, 1): added before a logarithm, so that noise near black makes no edges


def measure_features(visible: Tensor, thermal: Tensor, valid: Tensor) -> Features:
    """From linear RGB, a thermal image, and 1 where that is valid. Their units do not matter."""
    level = grey(visible)
    is_lit = level > 0
    low, *typical, high, white = quantiles(
        level, is_lit, [0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99]
    )
    white = _or_one(white)
    floor = constants.FLOOR_SHARE * _or_one(torch.cat(typical, 1).mean(1, keepdim=True))
    log_grey, chroma = (level + floor).log(), log_chroma(visible, floor + 0.03 * level)
    contrast = ((0.3 * ((high + floor) / (low + floor)).log()).square() + 0.2**2).sqrt()
    relative = (log_grey - (typical[3] + floor).log()) / contrast

    is_valid = (valid > 0) & is_lit
    knots = quantiles(thermal, is_valid, _THERMAL_KNOTS)
    extent = thermal.amax((2, 3), keepdim=True) - thermal.amin((2, 3), keepdim=True)
    median, spread = knots[4], _or_one(knots[7] - knots[1] + 0.02 * extent)
    thermal = (thermal - median) / spread
    smooth = blur(thermal, 0.5)
    thermal_planes = _thermal_planes(smooth, relative, valid, is_valid)
    colour_planes = [4 * chroma[:, :1], 8 * chroma[:, 1:], 10 * gradients(relative)]
    planes = [
        0.8 * relative.clamp(min=-6) + 0.5,
        3 * (level / white).clamp(max=2).sqrt().sqrt() - 2.2,
        2 - 2 * valid,
        _compressed(torch.cat(colour_planes, 1)),
        thermal_planes,
    ]

    closed_form = (_closed_form(level / white, thermal, valid * is_lit) + floor / white).log()
    closed_form = closed_form - quantiles(closed_form, is_lit, [0.7])[0]
    halved = pyramid_down(torch.cat([relative, smooth, closed_form / contrast, chroma, valid], 1))
    coarse_planes, smooth_slopes = _coarse_planes(halved, (torch.cat(knots, 1) - median) / spread)
    is_black = (level < 0.001 * floor).to(level.dtype)
    return Features(
        planes=torch.cat(planes, 1),
        coarse_planes=coarse_planes,
        log_grey=log_grey,
        chroma=chroma,
        thermal=thermal_planes[:, :1],
        is_lit=1 - functional.max_pool2d(is_black, 3, 1, 1),
        smooth_gradients=enlarged(smooth_slopes * (contrast / 2), 2, level),
        closed_form=closed_form,
        contrast=contrast,
        floor=floor,
    )


def log_chroma(rgb: Tensor, floor: Tensor) -> Tensor:
    """Along `constants.CHROMA_AXES`, written out since a product with zero would cost time."""
    red, green, blue = (rgb + floor).log().split(1, 1)
    return torch.cat([(red - blue) * 2**-0.5, (red - 2 * green + blue) * 6**-0.5], 1)


def _thermal_planes(thermal: Tensor, relative: Tensor, valid: Tensor, is_valid: Tensor) -> Tensor:
    """The thermal image, its slopes and its detail, and whether it rises with the photograph."""
    along_x, along_y = slopes(thermal)
    slope = _length(along_x, along_y) * valid
    usual = quantiles(slope, is_valid, [0.6])[0] + 0.3 * slope.mean((2, 3), keepdim=True) + 1e-5
    visible_x, visible_y = slopes(blur(relative, 0.9))
    agreement = (visible_x * along_x + visible_y * along_y) / (slope + 0.5 * usual)
    details = torch.cat([along_x, along_y, thermal - blur(thermal, 3)], 1) * (0.6 / usual)
    return _compressed(torch.cat([3 * thermal, details, 20 * agreement], 1) * valid)


def _closed_form(level: Tensor, thermal: Tensor, valid: Tensor) -> Tensor:
    """Linear shading by Eq. 1 and 2: reflected plus absorbed light, I + gain * (T - zero).

    Under a lamp that is nearly true, and outdoors it is not. The network decides where to use it.
    """
    halved = pyramid_down(torch.cat([level, thermal, valid], 1))
    coarse_level, coarse_thermal, valid = halved.split(1, 1)
    (visible_x, thermal_x), (visible_y, thermal_y) = (x.split(1, 1) for x in slopes(halved[:, :2]))
    product = visible_x * thermal_x + visible_y * thermal_y
    power = visible_x.square() + visible_y.square()
    weight = power.sqrt() / (coarse_level + 0.02)
    are_parallel = product.square() > 0.9**2 * power * (thermal_x.square() + thermal_y.square())
    weight = weight * (are_parallel & (weight > 0.02) & (valid > 0.99))
    rate = product / (power + 1e-20)
    # At an albedo edge I + gain * T is constant. Across a shadow, I and T - zero are proportional.
    gain = -1 / weighted_median(rate, weight * (rate < 0), -1.0)
    coldest = coarse_thermal.amin((2, 3), keepdim=True)
    zero = weighted_median(coarse_thermal - rate * coarse_level, weight * (rate >= 0), coldest)
    return level + gain.clamp(0.1, 30) * (thermal - zero).relu()


def _coarse_planes(halved: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """These planes, and the smooth part of the photograph's slopes."""
    relative, thermal, closed_form, _, valid = halved.split([1, 1, 1, 2, 1], 1)
    along_x, along_y = slopes(halved[:, :5])
    # A median passes a penumbra or a curved surface, and stops an albedo edge.
    smooth = blur(median_filter(torch.cat([along_x[:, :2], along_y[:, :2]], 1)), 1)
    visible_x, thermal_x, visible_y, thermal_y = smooth.split(1, 1)
    agreement = visible_x * thermal_x + visible_y * thermal_y
    agreement = agreement / (_length(thermal_x, thermal_y) + 0.002)
    # The local regression coefficient of each plane's gradient on the photograph's.
    products = blur(along_x * along_x[:, :1] + along_y * along_y[:, :1], 0.8)
    follows = products / (products[:, :1] + 0.003)
    smooth_slopes = torch.cat([visible_x, visible_y], 1)
    planes = [
        20 * smooth_slopes,
        torch.cat([40 * agreement, 1.5 * closed_form, 2 * follows[:, 2:3]], 1) * valid,
        10 * follows[:, 3:4],
        16 * follows[:, 4:],
        20 * (along_x[:, 3:].square() + along_y[:, 3:].square()).sum(1, keepdim=True).sqrt(),
        _thermal_in_context(relative, _equalised(thermal, knots)) * valid,
    ]
    return _compressed(torch.cat(planes, 1)), smooth_slopes


def _equalised(thermal: Tensor, knots: Tensor) -> Tensor:
    """Partial histogram equalisation, so that a hot door does not hide faint shadows."""
    widths = knots[:, 1:] - knots[:, :-1]
    rises = (5 * widths).clamp(max=0.14) + 0.15 * widths.clamp(max=1)
    passed = ((thermal - knots[:, :-1]) / (widths + 1e-6)).clamp(0, 1)
    return (passed * rises).sum(1, keepdim=True) - rises[:, :4].sum(1, keepdim=True)


def _thermal_in_context(relative: Tensor, thermal: Tensor) -> Tensor:
    """The thermal image and, at two scales, its local contrast and correlation with brightness."""
    both, planes = torch.cat([relative, thermal], 1), [3 * thermal]
    noise = constant([0.05**2, 0.012**2], both)[:, None, None]
    for sigma_px in (2, 6):
        detail = both - blur(both, sigma_px)
        spread = (blur(detail.square(), sigma_px) + noise).sqrt()
        covariance = blur(detail[:, :1] * detail[:, 1:], sigma_px / 2)
        correlation = covariance / (spread[:, :1] * spread[:, 1:])
        planes += [1.3 * detail[:, 1:] / spread[:, 1:], 2 * correlation]
    return torch.cat(planes, 1)


def previous_planes(features: Features, log_shading: Tensor) -> Tensor:
    """(B, PREVIOUS_PLANES, H / 2, W / 2): the layers of the pass before.

    A shadow that was only half removed stands out in that albedo.
    """
    layers = torch.cat([features.log_grey - log_shading, log_shading], 1) / features.contrast
    count = features.is_lit.sum((2, 3), keepdim=True) + 1
    layers = layers - (layers * features.is_lit).sum((2, 3), keepdim=True) / count
    layers = pyramid_down(layers * features.is_lit)
    (along_x, along_y), detail = slopes(layers), layers - blur(layers, 5)
    # The share of the shading's changes that is left in the albedo, near and further.
    near = blur(along_x * along_x[:, 1:] + along_y * along_y[:, 1:], 0.8)
    far = blur(detail * detail[:, 1:], 2)
    planes = [
        torch.ones_like(layers[:, :1]),
        2 * layers[:, :1],
        1.5 * layers[:, 1:],
        20 * along_x[:, :1],
        20 * along_y[:, :1],
        5 * detail[:, :1],
        5 * near[:, :1] / (near[:, 1:] + 0.003),
        5 * far[:, :1] / (far[:, 1:] + 0.02),
    ]
    return _compressed(torch.cat(planes, 1))


def _compressed(values: Tensor) -> Tensor:
    """Linear near 0, and a square root for large values."""
    return (values / (values.abs() + 1).sqrt()).clamp(-6, 6)


def _length(first: Tensor, second: Tensor) -> Tensor:
    return (first.square() + second.square()).sqrt()


def _or_one(scale: Tensor) -> Tensor:
    return torch.where(scale > 0, scale, 1.0)
