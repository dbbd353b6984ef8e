"""The near-infrared baseline, after Cheng et al., "Non-Local Intrinsic Decomposition with
Near-Infrared Priors" (ICCV 2019). docs/evaluation.md says where ours departs from theirs.

Most dyes and paints are nearly transparent to near infrared, so that image shows the shading with
little of the albedo: where it is smooth, so is the shading.
"""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from heatlight.decompose.filters import blur, filled, gradients, integrate_gradients, resized
from heatlight.decompose.inputs import linear_levels, prepare_photograph
from heatlight.errors import InputError
from heatlight.imaging.colour import grey
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import FloatImage, Pixels, size_of
from heatlight.model.pair import AlignedPair

_WORKING_SIDE_PX = 640
# The best of a small grid on the simulator's seeds 0 to 3.
_SHARPNESS = 4.0  # of the choice between shading and albedo
_BANDWIDTH = 0.1  # of log colour and log level: albedos this near are one material
_HOMOGENEITY = 0.005  # the weight of the non-local term
_ROBUSTNESS = 0.02  # the local term's Huber threshold
_ROUNDS = 20
_BINS = 48


def solve_nir(pair: AlignedPair, nir: Pixels | None) -> tuple[FloatImage, FloatImage]:
    """RGB albedo and grey shading. `nir` is (H, W) on the photograph's pixels, or RGB."""
    photograph = prepare_photograph(pair)
    infrared = _checked(nir, pair)
    log_colour, log_nir = (
        shrink_to_fit(np.log(image + np.float32(floor)), _WORKING_SIDE_PX)
        for image, floor in (
            (photograph.inpainted, photograph.floor()),
            (infrared, 0.01 * infrared.mean()),
        )
    )
    log_grey = shrink_to_fit(photograph.log_grey(), _WORKING_SIDE_PX)
    red, green, blue = cv2.split(log_colour)
    chroma = np.stack([(red - blue) / 2**0.5, (red - 2 * green + blue) / 6**0.5])
    local = _shading_gradients(log_grey, log_nir)
    log_shading, dual = integrate_gradients(*local), np.zeros_like(local)
    for _ in range(_ROUNDS):  # ADMM, with the non-local term's target renewed in each round
        homogeneous = log_grey - _mean_of_alike(np.stack([*chroma, log_grey - log_shading]))
        shifted = gradients(log_shading) + dual
        dual = np.clip(shifted - local, -_ROBUSTNESS, _ROBUSTNESS)
        wanted = shifted - 2 * dual - gradients(homogeneous)
        log_shading = homogeneous + integrate_gradients(*wanted, flatness=_HOMOGENEITY)
    shading = np.exp(resized(log_shading, size_of(infrared)))
    return photograph.measured / shading[..., None], shading


def _checked(nir: Pixels | None, pair: AlignedPair) -> FloatImage:
    if nir is None:
        raise InputError(
            "The nir method needs a near-infrared image on the photograph's pixels, and this "
            "pair has none. Give it with --nir, or use another method.",
            code="no_nir",
        )
    if np.shape(nir) not in (pair.thermal.shape, pair.visible.shape):
        raise InputError(
            f"The near-infrared image is {np.shape(nir)} and the photograph {pair.visible.shape}. "
            "Resample it to the photograph's pixels.",
            code="nir_size",
        )
    level = np.maximum(grey(linear_levels(np.asarray(nir))), 0)
    level = filled(level, np.isfinite(level))
    if not level.any():
        raise InputError(
            "The near-infrared image is black. Give one of the lit scene.", code="nir_black"
        )
    return level


def _shading_gradients(log_grey: FloatImage, log_nir: FloatImage) -> FloatImage:
    """The local term: a gradient is shading to the extent that near infrared shares it."""
    visible = gradients(log_grey)
    shared, whole = (
        blur((visible * other).sum(axis=0), 0.7) for other in (gradients(log_nir), visible)
    )
    return visible * np.clip(shared / (whole + 1e-8), 0, 1) ** _SHARPNESS


def _mean_of_alike(features: FloatImage) -> FloatImage:
    """The non-local term: each pixel's last feature, averaged over all the pixels like it.

    A convolution of their histogram does that in time linear in the pixels.
    """
    centred = features - np.median(features, axis=(1, 2), keepdims=True)
    bins = np.rint(2 * centred / _BANDWIDTH).astype(int) + _BINS // 2
    index = np.ravel_multi_index(tuple(bins), (_BINS,) * 3, mode="clip")
    count, total = (
        gaussian_filter(np.bincount(index.ravel(), weights, _BINS**3).reshape((_BINS,) * 3), 2)
        for weights in (np.ones(index.size), features[-1].ravel())
    )
    return (total.ravel()[index] / count.ravel()[index]).astype(np.float32)
