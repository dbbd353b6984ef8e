"""Noticing what spoils a shot or a burst, and telling the user while they can take it again."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from heatlight.imaging.colour import grey
from heatlight.imaging.develop import CLIPPED_LEVEL
from heatlight.model.arrays import Pixels
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import host_now_ns
from heatlight.model.shot import Concern
from heatlight.rigs.metering import sample_levels
from heatlight.rigs.thumbnails import (
    LightChange,
    Thumbnail,
    brightness_ratio,
    comparable,
    light_ratio,
    moved_share,
)

# Shares of the view: worth a mention, and worth a retake.
_CLIPPED_SHARES = (0.01, 0.1)
_MOVED_SHARES = (0.004, 0.02)
_DARK_LEVEL = 0.02
_CHANGE_IN_SHOT = 1.05  # a ratio of brightness
_MESSAGES = {
    "clipping": "{:.0%} of the visible image is clipped. "
    "Close the aperture, or keep the sun and lamps out of view.",
    "thermal_clipping": "{:.0%} of the thermal image is hotter than the camera can measure. "
    "Choose its wider temperature range.",
    "too_dark": "The visible image is nearly black. Take off the lens cap, or open the aperture. "
    "For a shot, you can also raise max_exposure_ms under [shot] in the rig file.",
    "blank": "The {} image shows nothing but noise. Take off its lens cap, or wait for the scene "
    "to be lit and warmed.",
    "movement": "{:.1%} of the view moved during the shot, and will be smeared. "
    "Steady the tripod, and wait until the scene is still.",
    "light_changed": "The light {} by {:.0%} {}, and temperatures lag behind it. "
    "Wait for {:.0f} s of steady light and take the shot again.",
    "warm_up": "The thermal sensor is drifting by {:+.2f} K a minute. "
    "Leave the camera on, out of the sun, for about 15 minutes.",
    "no_dark_frame": "The visible camera's black level has not been measured at these settings, "
    "so shadows may be too bright. Take a dark frame (`heatlight rig measure RIG`).",
    "not_linear": "The visible camera's pictures are not linear in light, so the albedo is "
    "approximate. For measurements, use a GenICam camera.",
    "no_calibration": "The rig has no calibration, so the shot must be aligned from its images "
    "alone. Calibrate it before the cameras are taken apart.",
    "poor_calibration": "The rig's calibration was judged poor. "
    "Calibrate it again before the cameras are taken apart.",
}

_BLANK_SIGMAS = 2.0  # of one pixel's noise. Noise and stripes stay under 1, and real scenes pass 10


def concern(code: str, *values: object, retake: bool = False) -> Concern:
    return Concern(code, _MESSAGES[code].format(*values), retake)


def of_exposure(shortest: Pixels, longest: Pixels, camera: CameraInfo) -> Iterator[Concern]:
    """From the counts of the shortest and the longest exposure. A thermal camera has only one."""
    if camera.band == "visible" and camera.white_level_dn:
        yield from _of_share("clipping", sample_levels(shortest, camera) >= CLIPPED_LEVEL)
        if np.percentile(sample_levels(longest, camera), 90) < _DARK_LEVEL:
            yield concern("too_dark", retake=True)
    elif camera.linear and camera.white_level_dn:
        yield from _of_share("thermal_clipping", shortest >= CLIPPED_LEVEL * camera.white_level_dn)


def of_scene(
    runs: list[list[Thumbnail]],
    first: Thumbnail | None,
    earlier: LightChange | None,
    settle_s: float,
) -> Iterator[Concern]:
    """From each exposure's thumbnails, any from before them, and any earlier change of light."""
    first, last = first or runs[0][0], runs[-1][-1]
    compared = [(first, last), *pairwise(run[0] for run in runs)]
    compared += [(run[0], later) for run in runs for later in run[1:]]
    moved, ratio = max(moved_share(*pair) for pair in compared), 1.0
    if comparable(first, last):
        # Brightness needs no edges, so it serves a blank wall too.
        is_alike = not moved and first.exposure_s == last.exposure_s
        ratio = (brightness_ratio if is_alike else light_ratio)(first, last) or 1.0
    if not 1 / _CHANGE_IN_SHOT < ratio < _CHANGE_IN_SHOT:
        # New light also moves shadows, so this is not reported as movement as well.
        yield _light_changed(ratio, "during the shot", settle_s)
        return
    if earlier:
        age_s = (host_now_ns() - earlier.time_ns) / 1e9
        yield _light_changed(earlier.ratio, f"{age_s:.0f} s ago", max(settle_s - age_s, 1))
    yield from _of_share("movement", moved, _MOVED_SHARES)


def is_poor(calibration: Calibration) -> bool:
    return calibration.quality is not None and calibration.quality.verdict == "poor"


def _of_share(
    code: str, affected: Pixels | float, limits: tuple[float, float] = _CLIPPED_SHARES
) -> Iterator[Concern]:
    if (share := float(np.mean(affected))) >= limits[0]:
        yield concern(code, share, retake=share >= limits[1])


def _light_changed(ratio: float, when: str, wait_s: float) -> Concern:
    verb = "rose" if ratio > 1 else "fell"
    return concern("light_changed", verb, abs(ratio - 1), when, wait_s, retake=True)


def is_blank(pixels_dn: Pixels, camera: CameraInfo) -> bool:
    """Whether a frame has no edge: only the noise, stripes and smooth shading of a capped lens."""
    image = grey(pixels_dn[::2, ::2] if camera.bayer_pattern else pixels_dn).astype(np.float32)
    noise = float(np.median(np.abs(np.diff(image, 2)))) / 0.6745 / 6**0.5
    edges = np.abs(cv2.GaussianBlur(image, (0, 0), 1.5) - cv2.GaussianBlur(image, (0, 0), 4))
    margin = min(8, len(image) // 4)  # at the border, smooth shading looks like an edge
    strongest = np.percentile(edges[margin:-margin, margin:-margin], 99.9)
    return bool(strongest <= _BLANK_SIGMAS * max(noise, 0.5 * (pixels_dn.dtype.kind == "u")))
