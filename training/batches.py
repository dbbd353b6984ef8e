"""Samples as tensors. A batch depends on its number alone, so training can resume anywhere."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heatlight.decompose.default.features import log_planes, measure_features
from heatlight.decompose.default.lighting import Lighting
from heatlight.decompose.default.outputs import equal_within
from heatlight.decompose.default.recollection import EARLIER_PLANES, earlier_planes
from heatlight.decompose.filters import blur, gradients, length
from heatlight.decompose.sampling import partners
from heatlight.imaging.colour import grey
from training.chance import Chance
from training.shots.samples import Sample

Batch = dict[str, Tensor]
PIXELS_PER_PAIR = 16
_SKY_WEIGHT = 0.1
_SAME_HUE = 0.12  # of chroma


def example(sample: Sample, chance: Chance, *, mirrored: bool) -> dict[str, NDArray]:
    """What the network sees, and the truth in its own units: those of the photograph's contrast."""

    def view(image: NDArray) -> NDArray:
        return cv2.flip(image, 1) if mirrored else image

    has_heat = sample.has_heat[:, ::-1] if mirrored else sample.has_heat
    seen = measure_features(view(sample.visible), view(sample.thermal), has_heat)
    clean, even, is_sky = view(sample.clean), view(sample.albedo), view(sample.is_sky)
    (log_clean, chroma), (log_albedo, albedo_chroma) = (
        log_planes(x, seen.floor) for x in (clean, even)
    )
    level = grey(clean)
    weight = level / (level + seen.floor) * (1 - (1 - _SKY_WEIGHT) * is_sky)
    weight *= {Lighting.INVERTED: 0, Lighting.NIGHT: 0.2}.get(sample.lighting, 1)
    # In foliage no one can tell the layers apart, and trying would use up the network.
    clutter = blur(np.abs(gradients(log_clean)).sum(axis=0), 3) / (0.3 * seen.contrast)
    weight *= 0.3 + 0.9 / (1 + clutter * clutter)
    log_shading, log_grey = (x / seen.contrast for x in (log_clean - log_albedo, seen.log_grey))
    closed_form, slow = seen.closed_form / seen.contrast, seen.slow_gradients / seen.contrast
    not_from_light = _shrunk(np.dstack([is_sky, view(sample.has_own_heat)]))
    return {
        "planes": cv2.merge(seen.planes),
        "coarse_planes": cv2.merge(seen.coarse_planes),
        "sharp_gradients": _in_quarters(gradients(log_grey) - slow),
        "slow_gradients": _in_quarters(slow),
        "closed_form_gradients": _in_quarters(gradients(closed_form)),
        "true_gradients": _in_quarters(gradients(log_shading)),
        "edge_weight": _in_quarters(np.stack([weight, weight])),
        "log_grey": log_grey,
        "closed_form": closed_form,
        "chroma": seen.chroma,
        "thermal": seen.thermal,
        "contrast": np.float32([[seen.contrast]]),
        "log_shading": log_shading,
        "coarse_shading": _shrunk(log_shading),
        "light_chroma": chroma - albedo_chroma,
        "weight": weight,
        "coarse_weight": _shrunk(weight),
        "is_lit": seen.is_lit(),
        "not_from_light": not_from_light.transpose(2, 0, 1),
        "lighting": np.int64(sample.lighting),
        **_pairs(log_albedo / seen.contrast, albedo_chroma, log_shading, log_grey, weight, chance),
    }


def _pairs(
    log_albedo: NDArray,
    albedo_chroma: NDArray,
    log_shading: NDArray,
    log_grey: NDArray,
    weight: NDArray,
    chance: Chance,
) -> dict[str, NDArray]:
    """Pairs of one material, or under one light, count most: people judge a result by those."""
    height, width = weight.shape
    first = chance.integers(0, (width, height), (weight.size // PIXELS_PER_PAIR, 2))
    second = partners(first, (width, height), (3, 0.85 * width), chance)
    ends = np.stack([first, second]) @ [1, width]
    planes = [cv2.blur(x, (3, 3)).ravel() for x in (log_albedo, log_shading, log_grey)]
    ends = np.where(np.less(*planes[2][ends]), ends[::-1], ends)
    albedo, shading, contrast = (np.subtract(*plane[ends]) for plane in planes)
    across = np.stack([albedo, shading]) / equal_within(contrast)
    is_light, is_paint = np.exp(-np.abs(across))
    # Two things that are as light as each other only by chance differ in colour.
    hues = [np.subtract(*cv2.blur(x, (3, 3)).ravel()[ends]) for x in albedo_chroma]
    is_light *= np.exp(-length(*hues) / _SAME_HUE)
    importance = weight.ravel()[ends].prod(axis=0) * (0.2 + np.tanh(2 * contrast))
    return {
        "pairs": ends,  # the brighter point, and the darker
        "shading_across": shading,
        "orders": (1 + (across > 1).astype(np.int64) - (across < -1)).T,
        # The generator has far more contrast of light than of paint. Both matter equally.
        "importance": importance * (0.3 + 2.0 * is_light + 4.2 * is_paint),
    }


def _in_quarters(field: NDArray) -> NDArray:
    """(2, H, W) to (8, H / 2, W / 2), as the network gives its edges."""
    _, height, width = field.shape
    quarters = field.reshape(2, height // 2, 2, width // 2, 2).transpose(0, 2, 4, 1, 3)
    return quarters.reshape(8, height // 2, width // 2)


def _shrunk(image: NDArray) -> NDArray:
    return cv2.resize(image, None, None, 0.25, 0.25, cv2.INTER_AREA)


def recollected(batch: Batch, earlier_shading: Tensor | None) -> Tensor:
    """The planes of an earlier answer, (B, H / 2, W / 2, EARLIER_PLANES)."""
    if earlier_shading is None:
        return torch.zeros(*batch["coarse_planes"].shape[:3], EARLIER_PLANES)
    images = (x.numpy() for x in (batch["log_grey"], earlier_shading, batch["is_lit"]))
    return torch.from_numpy(np.stack([cv2.merge(x) for x in map(earlier_planes, *images)]))


def collated(examples: list[dict[str, NDArray]]) -> Batch:
    return {name: torch.from_numpy(np.stack([x[name] for x in examples])) for name in examples[0]}
