"""Samples as tensors. A batch depends on its number alone, so training can resume anywhere."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from heatlight.decompose.default.features import log_planes, measure_features
from heatlight.decompose.default.lighting import Lighting
from heatlight.decompose.filters import blur, gradients, grow
from heatlight.decompose.sampling import partners
from heatlight.imaging.colour import grey
from training.chance import Chance
from training.shots.samples import Sample

Batch = dict[str, Tensor]
PIXELS_PER_PAIR = 12
_SKY_WEIGHT = 0.1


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
    height, width = level.shape
    first = chance.integers(0, (width, height), (level.size // PIXELS_PER_PAIR, 2))
    ends = np.stack([first, partners(first, (width, height), (3, 0.6 * width), chance)]) @ [
        1,
        width,
    ]
    is_darker = np.subtract(*log_clean.ravel()[ends]) < 0
    return {
        "planes": cv2.merge(seen.planes),
        "coarse_planes": cv2.merge(seen.coarse_planes),
        "slow_gradients": seen.slow_gradients / seen.contrast,
        "log_grey": seen.log_grey / seen.contrast,
        "closed_form": seen.closed_form / seen.contrast,
        "chroma": seen.chroma,
        "thermal": seen.thermal,
        "contrast": np.float32([[seen.contrast]]),
        "log_shading": (log_clean - log_albedo) / seen.contrast,
        "log_albedo": log_albedo / seen.contrast,
        "light_chroma": chroma - albedo_chroma,
        "weight": weight,
        "is_lit": -grow(-np.float32(level > 0), 1),
        "not_from_light": cv2.resize(
            np.dstack([is_sky, view(sample.has_own_heat)]), None, None, 0.25, 0.25, cv2.INTER_AREA
        ).transpose(2, 0, 1),
        "lighting": np.int64(sample.lighting),
        "pairs": np.where(is_darker, ends[::-1], ends),
    }


def collated(examples: list[dict[str, NDArray]]) -> Batch:
    return {name: torch.from_numpy(np.stack([x[name] for x in examples])) for name in examples[0]}
