"""The albedo's scale, which the images cannot tell: by convention, or from known patches."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from heatlight.decompose.filters import resized
from heatlight.decompose.inputs import unmeasured_pixels
from heatlight.decompose.tiling import cropped
from heatlight.imaging.colour import grey, largest_channel, percentiles
from heatlight.model.arrays import FloatImage, Mask, size_of
from heatlight.model.corrections import Reference
from heatlight.model.pair import AlignedPair

WHITEST_ALBEDO = 0.9  # about that of white paint
WHITEST_PERCENTILE = 99.9
_LEAST_CONFIDENCE = 0.1  # sky and glints have less, and say nothing of the whitest surface
_LEAST_TRUSTED_SHARE = 0.02
_MOST_UNEVEN = 1.5  # a patch's upper quartile over its lower
_FAR_TOO_BRIGHT = 1.5  # a quarter of the scene above this albedo means a wrong reference
_MOST_MISFIT = 0.2  # of several patches: the standard deviation of their errors in log albedo
# What it takes to fit a tone curve: so many albedos, each 10% above the last, over a range of 4.
_LEAST_PATCHES, _LEAST_STEP, _LEAST_RANGE = 3, np.log(1.1), np.log(4)
_LEVELS = np.geomspace(1e-4, 1, 512)  # of a decoded photograph
_SHOULDER = 1.1  # the level that a curve tends to, a little above white
_SLOPES = (0.15, 2.5)  # of log albedo against the logit


def relative_gain(albedo: FloatImage, confidence: FloatImage) -> float:
    """The factor that makes the whitest trusted albedo as bright as white paint is.

    It never clips half the picture, since a plain, cold, white wall can be taken for sky.
    """
    peak, trusted = _sampled_peak(albedo, confidence)
    whitest = max(*percentiles(peak, [WHITEST_PERCENTILE], trusted), *percentiles(peak, [50]))
    return WHITEST_ALBEDO / whitest if whitest > 0 else 1.0


def check_patch(pair: AlignedPair, reference: Reference) -> None:
    """Refuse a patch whose albedo the pair cannot tell."""
    is_black = _colours(pair.visible, [reference]).min() <= 0
    x, y, width, height = reference.box_px
    patch = cropped(pair, (x, y, width, height))
    if unmeasured_pixels(patch).mean() > 0.25 or is_black:
        raise reference.refusal(
            "is clipped or black in the photograph. Choose a greyer one, or a better exposed shot.",
            "reference_clipped",
        )
    if patch.seen is not None and patch.seen.mean() < 0.5:
        raise reference.refusal(
            "is out of the thermal camera's view, so its shading is unknown. "
            "Choose one that both cameras saw.",
            "reference_unseen",
        )


def check_even(patch: FloatImage, reference: Reference, shading: FloatImage) -> None:
    """Refuse a photograph's `patch` of several materials. `shading` is rough, and of any size."""
    level = grey(patch)
    unshaded = level / resized(grey(shading), size_of(level))
    quartiles = (np.nanpercentile(each, [25, 75]) for each in (level, unshaded))
    if all(high > _MOST_UNEVEN * low for low, high in quartiles):
        raise reference.refusal(
            "is not one even colour. Draw its box inside the patch.", "reference_uneven"
        )


def is_too_bright(albedo: FloatImage, confidence: FloatImage, gain: FloatImage | float) -> bool:
    """Whether with this gain much of the scene would reflect more light than it gets."""
    peak, trusted = _sampled_peak(albedo, confidence, gain)
    return percentiles(peak, [75], trusted)[0] > _FAR_TOO_BRIGHT


def reference_gain(albedo: FloatImage, references: Sequence[Reference]) -> tuple[FloatImage, bool]:
    """The (3,) factors that best give the patches their albedos, and whether the patches agree."""
    found = np.maximum(_colours(albedo, references), 1e-20)
    log_gains = np.log([reference.albedo for reference in references] / found)
    gain = np.exp(np.median(log_gains, axis=0)).astype(np.float32)
    return gain, bool(log_gains.mean(axis=1).std() < _MOST_MISFIT)


def tone_curve_table(pair: AlignedPair, references: Sequence[Reference]) -> FloatImage | None:
    """(3, levels): the factor that makes each of `_LEVELS` proportional to light, in each channel.

    Patches in one light send it back in proportion to their albedos, so they sample the camera's
    response. Log albedo is fitted as a polynomial in the level's logit, which has the toe and the
    shoulder of a usual curve, and goes on straight beyond the patches. None if they are too few
    or too alike, or fit no such curve, as in unequal light.
    """
    if len(references) < _LEAST_PATCHES:
        return None
    known = np.log([reference.albedo for reference in references])
    table = []
    for log_albedo, level in zip(known.T, _colours(pair.visible, references).T, strict=True):
        steps = 1 + np.count_nonzero(np.diff(np.sort(log_albedo)) > _LEAST_STEP)
        place, wanted = _logit(level), _logit(_LEVELS)
        is_spread = np.ptp(log_albedo) >= _LEAST_RANGE and len(set(level)) >= steps
        if steps < _LEAST_PATCHES or not is_spread:
            return None
        curve = Polynomial.fit(place, log_albedo, 2 if steps < 5 else 3)
        inside = np.clip(wanted, place.min(), place.max())
        slope = curve.deriv()(inside)
        is_usual = _SLOPES[0] < slope.min() and slope.max() < _SLOPES[1]
        if not is_usual or np.std(curve(place) - log_albedo) > _MOST_MISFIT:
            return None
        exposure = np.mean(np.log(level) - log_albedo)  # keeps the brightness and white balance
        table.append(np.exp(curve(inside) + slope * (wanted - inside) + exposure) / _LEVELS)
    return np.array(table)


def linearising_gain(visible: FloatImage, table: FloatImage) -> FloatImage:
    """(H, W, 3): what to multiply a photograph by, to undo the tone curve of `table`."""
    gain = np.empty_like(visible)
    for channel, factors in enumerate(table):
        gain[..., channel] = np.interp(np.nan_to_num(visible[..., channel]), _LEVELS, factors)
    return gain


def rescaled(
    albedo: FloatImage, shading: FloatImage, gain: FloatImage | float
) -> tuple[FloatImage, FloatImage]:
    """Albedo times `gain`, in 0 to 1, and the shading that keeps their product. Works in place.

    `gain` is one number, (3,) or (H, W, 3).
    """
    if shading.ndim == 2 and np.ndim(gain):
        shading = np.dstack([shading] * 3)
    albedo *= gain
    shading /= gain
    return capped(albedo, shading)


def capped(albedo: FloatImage, shading: FloatImage) -> tuple[FloatImage, FloatImage]:
    """An albedo over 1 is a glint, a lamp or the sky, so its excess goes to the shading."""
    excess = np.fmax(largest_channel(albedo), 1)
    albedo /= (in_rgb := cv2.merge([excess] * 3))
    shading *= in_rgb if shading.ndim == 3 else excess
    return albedo, shading


def _sampled_peak(
    albedo: FloatImage, confidence: FloatImage, gain: FloatImage | float = 1.0
) -> tuple[FloatImage, Mask | None]:
    """The largest channel, and where it is trusted. None, for everywhere, if too little is."""
    stride = max(1, max(confidence.shape) // 320)
    peak = largest_channel(albedo[::stride, ::stride] * gain)
    is_trusted = confidence[::stride, ::stride] > _LEAST_CONFIDENCE
    return peak, is_trusted if is_trusted.mean() > _LEAST_TRUSTED_SHARE else None


def _colours(image: FloatImage, references: Sequence[Reference]) -> FloatImage:
    """(N, 3): each patch's median."""
    patches = (image[reference.window(size_of(image))] for reference in references)
    return np.array([np.nanmedian(patch, axis=(0, 1)) for patch in patches], float)


def _logit(level: FloatImage) -> FloatImage:
    return np.log(level / (_SHOULDER - np.minimum(level, 1)))
