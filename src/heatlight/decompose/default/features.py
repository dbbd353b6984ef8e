"""What the trained network sees. Training calls this too, so a change here needs new weights.

The gains only bring each plane to about unit size. Products and ratios of gradients are given
ready-made, since a small network learns those slowly.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.decompose.default.closed_form import closed_form_shading
from heatlight.decompose.filters import blur, dot, gradients, grow, length, slopes
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Mask, size_of

CHROMA_AXES = np.array([[1, 0, -1] / np.sqrt(2), [1, -2, 1] / np.sqrt(6)], dtype=np.float32)
PLANES, COARSE_PLANES = 12, 13
_FLOOR_SHARE = 0.01


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LogPhotograph:
    log_grey: FloatImage  # (H, W)
    chroma: FloatImage  # (2, H, W): log colour along the rows of CHROMA_AXES
    contrast: float  # the spread of log_grey, and the unit of the network's answers
    floor: float  # added before a logarithm, so that noise near black makes no edges

    def is_lit(self) -> FloatImage:
        """0 on and beside pure black, and 1 elsewhere."""
        return 1 - grow((self.log_grey < np.log(1.001 * self.floor)).astype(np.float32), 1)


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Features(LogPhotograph):
    planes: FloatImage  # (PLANES, H, W)
    coarse_planes: FloatImage  # (COARSE_PLANES, H / 2, W / 2)
    slow_gradients: FloatImage  # a field: those of log_grey, without its sharp edges
    closed_form: FloatImage  # (H, W): log shading, if the paper's model held exactly
    thermal: FloatImage  # (H, W), about -1 to 1

    def photograph(self) -> LogPhotograph:
        """What is still needed after the network, in an eighth of the memory."""
        return LogPhotograph(
            log_grey=self.log_grey, chroma=self.chroma, contrast=self.contrast, floor=self.floor
        )


def measure_features(visible: FloatImage, thermal: FloatImage, has_heat: Mask) -> Features:
    """From linear RGB (H, W, 3) and a thermal image (H, W). Neither one's units matter."""
    level = grey(visible)
    is_lit = level > 0
    *typical, white = _quantiles(level, is_lit, [0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    white, floor = white or 1.0, _FLOOR_SHARE * (float(np.mean(typical)) or 1.0)
    log_grey, chroma = log_planes(visible, floor)
    low, high = _quantiles(log_grey, is_lit, [0.05, 0.95])
    contrast = float(np.hypot(0.3 * (high - low), 0.2))
    relative = (log_grey - np.float32(np.log(typical[3] + floor))) / contrast

    cold, usual, hot = _quantiles(thermal, has_heat & is_lit, [0.03, 0.5, 0.97])
    spread = np.float32(hot - cold + 0.02 * np.ptp(thermal) or 1.0)
    heat, seen = blur((thermal - usual) / spread, 0.5), has_heat.astype(np.float32)
    heat_x, heat_y = slopes(heat)
    heat_slope = length(heat_x, heat_y) * seen
    usual_slope = _quantiles(heat_slope, has_heat & is_lit, [0.6])[0] + 1e-5
    usual_slope += 0.3 * float(heat_slope.mean())
    light_x, light_y = slopes(blur(relative, 0.9))
    agreement = (light_x * heat_x + light_y * heat_y) / (heat_slope + 0.5 * usual_slope)

    planes = np.empty((PLANES, *level.shape), np.float32)
    planes[0] = 0.8 * np.maximum(relative, -6) + 0.5
    planes[1] = 3 * np.sqrt(np.sqrt(np.minimum(level / white, 2))) - 2.2
    planes[2] = 2 - 2 * seen
    planes[3], planes[4], planes[5:7] = 4 * chroma[0], 8 * chroma[1], 10 * gradients(relative)
    planes[7], planes[8], planes[9] = 3 * heat, heat_x, heat_y
    planes[10], planes[11] = heat - blur(heat, 3), 20 * agreement
    planes[8:11] *= 0.6 / usual_slope
    planes[7:] *= seen
    for plane in planes[3:]:
        compress(plane)

    is_valid = seen * is_lit
    arrived = closed_form_shading(level / white, (thermal - usual) / spread, is_valid)
    arrived = np.log(arrived + np.float32(floor / white))
    arrived -= np.float32(_quantiles(arrived, is_lit, [0.7])[0])
    halved = [cv2.pyrDown(x) for x in (relative, arrived / contrast, heat, seen, *chroma)]
    coarse_planes, slow = _coarse_planes(*halved)
    return Features(
        planes=planes,
        coarse_planes=coarse_planes,
        log_grey=log_grey,
        slow_gradients=np.stack(
            [cv2.pyrUp(x * (contrast / 2), None, size_of(level)) for x in slow]
        ),
        chroma=chroma,
        closed_form=arrived,
        thermal=planes[7].copy(),
        contrast=contrast,
        floor=floor,
    )


def log_planes(visible: FloatImage, floor: float) -> tuple[FloatImage, FloatImage]:
    """Log brightness (H, W) and chroma (2, H, W) of linear RGB."""
    channels = cv2.split(visible)
    level = (channels[0] + channels[1] + channels[2]) / 3
    # A channel that is nearly empty in a strong colour is mostly noise too.
    noise = floor + 0.03 * level
    red, green, blue = (np.log(channel + noise) for channel in channels)
    chroma = np.stack([(red - blue) * 2**-0.5, (red - 2 * green + blue) * 6**-0.5])
    return np.log(level + floor), chroma


def _coarse_planes(
    relative: FloatImage,
    arrived: FloatImage,
    heat: FloatImage,
    seen: FloatImage,
    *chroma: FloatImage,
) -> tuple[FloatImage, list[FloatImage]]:
    """These planes, and the slow part of the photograph's slopes."""
    light, warmth = slopes(relative), slopes(heat)
    # A median passes a penumbra or a curved surface, and stops a painted edge.
    slow, slow_warmth = ([blur(cv2.medianBlur(x, 5), 1) for x in both] for both in (light, warmth))
    slow_agreement = dot(slow, slow_warmth) / (length(*slow_warmth) + 0.002)
    power = blur(dot(light, light), 0.8) + 0.003

    def follows(image: FloatImage) -> FloatImage:
        return blur(dot(slopes(image), light), 0.8) / power

    planes = [
        20 * slow[0],
        20 * slow[1],
        40 * slow_agreement * seen,
        1.5 * arrived * seen,
        2 * follows(arrived) * seen,
        10 * follows(chroma[0]),
        16 * follows(chroma[1]),
        20 * length(length(*slopes(chroma[0])), length(*slopes(chroma[1]))),
        *(plane * seen for plane in _heat_in_context(relative, _evened(heat, seen > 0.5))),
    ]
    return compress(np.stack(planes)), slow


def _evened(heat: FloatImage, is_seen: Mask) -> FloatImage:
    """Towards its rank, so that a hot door does not hide the faint shadows on a stone wall."""
    knots = np.array(_quantiles(heat, is_seen, [0, 0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97, 0.999]))
    widths = np.diff(knots)
    rises = np.minimum(0.14, 5 * widths) + 0.15 * np.minimum(widths, 1)
    levels = np.concatenate([[0], np.cumsum(rises)])
    return np.interp(heat, knots, levels - levels[4]).astype(np.float32)


def _heat_in_context(relative: FloatImage, heat: FloatImage) -> list[FloatImage]:
    """The heat, and at two reaches how far it stands out and how well it goes with brightness."""
    planes = [3 * heat]
    for reach_px in (2, 6):
        light, warmth = (x - blur(x, reach_px) for x in (relative, heat))
        light_spread = np.sqrt(blur(light * light, reach_px) + np.float32(0.05**2))
        warmth_spread = np.sqrt(blur(warmth * warmth, reach_px) + np.float32(0.012**2))
        together = blur(light * warmth, reach_px / 2) / (light_spread * warmth_spread)
        planes += [1.3 * warmth / warmth_spread, 2 * together]
    return planes


def compress(values: FloatImage) -> FloatImage:
    """In place: small values stay, and large ones grow as their root."""
    size = np.abs(values)
    size += 1
    values /= np.sqrt(size, out=size)
    return np.clip(values, -6, 6, out=values)


def _quantiles(image: FloatImage, where: Mask, shares: list[float]) -> list[float]:
    ordered = np.sort(image[::3, ::3][where[::3, ::3]])
    return [float(ordered[int(share * len(ordered))]) if ordered.size else 0.0 for share in shares]
