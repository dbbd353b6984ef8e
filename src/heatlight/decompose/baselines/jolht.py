"""The JoLHT-Video baseline (Ramanagopal et al., CVPR 2024): shading from a recorded warming.

Under a lamp with no infrared, light is either reflected or absorbed, so the two add up to the
shading: η = Ī + ζ c₁, where c₁ is the rise that the warming tends to.
"""

import cv2
import numpy as np
from scipy.optimize import minimize_scalar

from heatlight.decompose.filters import filled, gradients, grow
from heatlight.decompose.inputs import prepare_photograph
from heatlight.errors import InputError
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Mask
from heatlight.model.pair import AlignedPair
from heatlight.model.shot import Transient

_LEAST_LIT_FRAMES = 3
_TIME_CONSTANTS = np.geomspace(0.05, 5, 64)  # in lengths of the recording
_POOLING_THERMAL_PX = 1.0
_SPREAD_THERMAL_PX = 0.9  # how far conduction and the lens carry heat
_COARSE_THERMAL_PX = 1.5
_LEAST_SHADING = 0.02  # of the mean


def solve_jolht(pair: AlignedPair, transient: Transient | None) -> tuple[FloatImage, FloatImage]:
    """RGB albedo and grey shading, from a transient on the photograph's pixels.

    The paper takes ζ from a patch of known albedo. Shots have none, so we take the ζ that leaves
    the least albedo in the shading. The rise is first sharpened by the heat equation's Laplacian
    term, or every edge would leave a line.
    """
    if transient is None:
        raise InputError(
            "The jolht method needs a recording of the scene warming under a lamp, and this pair "
            "has none. Take the shot with `heatlight capture --transient SECONDS`, or use another "
            "method."
        )
    if transient.pixels_dn.shape[1:] != pair.thermal.shape:
        raise InputError(
            f"The transient's frames are {transient.pixels_dn.shape[1:]} and the pair is "
            f"{pair.thermal.shape}. Resample them to the photograph's pixels."
        )
    photograph = prepare_photograph(pair).measured
    known: Mask = np.asarray(np.isfinite(transient.pixels_dn).all(axis=0))
    known = known if pair.seen is None else known & pair.seen
    known = known if pair.ignored is None else known & ~pair.ignored
    rise = final_rise(transient, pooling_px=_POOLING_THERMAL_PX * pair.thermal_pixel_px)
    reflected = grey(photograph)
    if not (known.any() and rise[known].mean() > 0 and reflected[known].mean() > 0):
        raise InputError(
            "The recorded scene does not warm up, or its photograph is black. "
            "Switch the lamp on when asked, and leave it on for the photograph.",
            code="no_warming",
        )
    absorbed = np.maximum(rise, 0) * (reflected[known].mean() / rise[known].mean())
    pixel_px = pair.thermal_pixel_px
    absorbed = _sharpened(absorbed, pixel_px)
    weight = _smoothest_weight(reflected, absorbed, known, _COARSE_THERMAL_PX * pixel_px)
    shading = reflected + weight * absorbed
    # Where there is no thermal reading, the shading is inpainted.
    shading = filled(shading, known)
    shading = np.maximum(shading, _LEAST_SHADING * shading.mean())
    return photograph / shading[..., None], shading


def final_rise(transient: Transient, *, pooling_px: float = 1.0) -> FloatImage:
    """c₁ of each pixel's least-squares fit to T₀ + c₁ (1 − exp(−t / c₂)).

    For a given c₂ the fit is linear, so c₂ is found by a grid search. Its score is pooled over
    neighbours, because one dim pixel says little about it.
    """
    lit_s = np.maximum(transient.times_s, 0)
    if np.count_nonzero(lit_s) < _LEAST_LIT_FRAMES:
        raise InputError(
            f"The transient has {np.count_nonzero(lit_s)} frames with the lamp on, and jolht "
            f"needs {_LEAST_LIT_FRAMES}. Record for longer.",
            code="short_transient",
        )
    frames = np.nan_to_num(transient.pixels_dn.astype(np.float32), posinf=0, neginf=0, copy=False)
    frames -= frames.mean(axis=0)
    rise, best_fit = np.zeros((2, *frames.shape[1:]), np.float32)
    for time_constant_s in _TIME_CONSTANTS * lit_s.max():
        curve = -np.expm1(-lit_s / time_constant_s)
        curve -= curve.mean()
        length = float(np.linalg.norm(curve))
        along = np.tensordot((curve / length).astype(np.float32), frames, axes=1)
        fit = cv2.GaussianBlur(along * along, (0, 0), pooling_px)
        np.copyto(rise, along / length, where=fit > best_fit)
        np.maximum(best_fit, fit, out=best_fit)
    return rise


def _sharpened(image: FloatImage, pixel_px: float) -> FloatImage:
    """Never below the coolest neighbour: an undershoot in a shadow would blow up the albedo."""
    bend = cv2.Laplacian(cv2.GaussianBlur(image, (0, 0), 0.3 * pixel_px), -1)
    coolest = -grow(-image, round(2 * pixel_px))
    return np.maximum(image - (_SPREAD_THERMAL_PX * pixel_px) ** 2 * bend, coolest)


def _smoothest_weight(
    reflected: FloatImage, absorbed: FloatImage, known: Mask, blur_px: float
) -> float:
    """The ζ that makes the sum smoothest, at a scale where both images are equally sharp."""
    floor = _LEAST_SHADING * float(reflected.mean())
    inside = grow((~known).astype(np.float32), round(2 * blur_px)) == 0
    inside = inside if inside.any() else known
    reflected, absorbed = (cv2.GaussianBlur(i, (0, 0), blur_px) for i in (reflected, absorbed))

    def roughness(weight: float) -> float:
        level = np.log(np.maximum(reflected + np.float32(weight) * absorbed, floor))
        return float(np.mean(np.hypot(*gradients(level)), where=inside))

    return float(minimize_scalar(roughness, bounds=(0.05, 20), options={"xatol": 0.01}).x)
