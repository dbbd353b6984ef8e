"""The albedo's scale, which the images cannot tell: by convention, or from a known patch."""

import numpy as np

from heatlight.decompose.photograph import unmeasured_pixels
from heatlight.errors import InputError
from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.pair import AlignedPair
from heatlight.model.reference import Reference

WHITEST_ALBEDO = 0.9  # about that of white paint
WHITEST_PERCENTILE = 99.9
_LEAST_CONFIDENCE = 0.1  # sky and glints have less, and say nothing of how white paint is
_LEAST_TRUSTED_SHARE = 0.02
_MOST_UNEVEN = 1.5  # a patch's upper quartile over its lower
_FAR_TOO_BRIGHT = 1.5  # an albedo that no error of the solver gives a quarter of a scene


def relative_gain(albedo: FloatImage, confidence: FloatImage) -> float:
    """The factor that makes the whitest trusted paint as bright as white paint is."""
    whitest = _trusted_percentile(albedo, confidence, WHITEST_PERCENTILE)
    return WHITEST_ALBEDO / whitest if whitest > 0 else 1.0


def check_patch(pair: AlignedPair, reference: Reference) -> None:
    """Refuse, before any solving, a patch whose albedo the pair cannot tell."""
    window = reference.window(size_of(pair.visible))
    patch = AlignedPair(
        visible=pair.visible[window],
        thermal=pair.thermal[window],
        clipped=None if pair.clipped is None else pair.clipped[window],
    )
    if unmeasured_pixels(patch).mean() > 0.25:
        raise InputError(
            f"The reference {reference} is clipped or black in the photograph. "
            "Choose a greyer patch, or a better exposed shot."
        )
    if pair.seen is not None and pair.seen[window].mean() < 0.5:
        raise InputError(
            f"The thermal camera did not see the reference {reference}, so its light is unknown. "
            "Choose a patch that both cameras saw."
        )


def reference_gain(albedo: FloatImage, confidence: FloatImage, reference: Reference) -> FloatImage:
    """The (3,) factors that give the patch its known albedo."""
    patch = albedo[reference.window(size_of(albedo))]
    found = np.median(patch.reshape(-1, 3), axis=0)
    low, high = np.percentile(grey(patch), [25, 75])
    if not found.all() or high > _MOST_UNEVEN * low:
        raise InputError(
            f"The reference {reference} is not one even colour. Draw its box inside the patch: "
            "the numbers are left, top, width and height."
        )
    gain = (reference.albedo / found).astype(np.float32)
    if _trusted_percentile(albedo, confidence, 75, gain) > _FAR_TOO_BRIGHT:
        raise InputError(
            f"With the reference {reference}, much of the scene would reflect more light than it "
            "gets. Check that the box is on the patch, and that its albedo is linear, not sRGB."
        )
    return gain


def rescaled(
    albedo: FloatImage, shading: FloatImage, gain: FloatImage | float
) -> tuple[FloatImage, FloatImage]:
    """Albedo times `gain`, in 0 to 1, and the shading that keeps their product. Works in place.

    `gain` is one number, (3,) or (H, W, 3). What would reflect more than all the light is a
    glint, a lamp or the sky, so its excess goes to the shading.
    """
    if shading.ndim == 2 and np.ndim(gain):
        shading = np.dstack([shading] * 3)
    albedo *= gain
    shading /= gain
    peak = _peak(albedo)
    is_over = peak > 1
    excess = peak[is_over]
    albedo[is_over] /= excess[:, None]
    shading[is_over] *= excess[:, None] if shading.ndim == 3 else excess
    return albedo, shading


def _trusted_percentile(
    albedo: FloatImage, confidence: FloatImage, level: float, gain: FloatImage | float = 1.0
) -> float:
    stride = max(1, max(confidence.shape) // 320)
    peak = _peak(albedo[::stride, ::stride] * gain)
    is_trusted = confidence[::stride, ::stride] > _LEAST_CONFIDENCE
    where = is_trusted if is_trusted.mean() > _LEAST_TRUSTED_SHARE else None
    return percentiles(peak, [level], where)[0]


def _peak(albedo: FloatImage) -> FloatImage:
    return np.maximum(np.maximum(albedo[..., 0], albedo[..., 1]), albedo[..., 2])
