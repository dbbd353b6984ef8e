"""Samples, made by worker processes and gathered on the device. A batch's number decides it.

A GPU learns from samples far quicker than they are made, so each is in several batches.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from heatlight.decompose.default.operators import resized
from training.chance import Chance
from training.workspace import Workspace

_CHANNELS = (3, 1, 1, 3, 3, 1, 1, 1, 1)  # of the fields of `Batch`


class Batch(NamedTuple):
    """The fields of `Sample`, as (B, C, H, W) tensors."""

    visible: Tensor
    thermal: Tensor
    valid: Tensor
    clean: Tensor
    albedo: Tensor
    is_sky: Tensor
    has_own_heat: Tensor
    plain_shadows: Tensor
    lighting: Tensor  # (B,)

    @classmethod
    def of(cls, planes: Tensor) -> "Batch":
        *images, lighting = planes.split(_CHANNELS, 1)
        return cls(*(x.float() for x in images), lighting[:, 0, 0, 0].long())

    def shrunk(self, scale: float) -> "Batch":
        shape = [4 * round(side * scale / 4) for side in self.visible.shape[2:]]
        smaller = Batch(*(resized(x, shape) for x in self[:-1]), self.lighting)
        return smaller._replace(valid=smaller.valid.round())

    def mirrored(self) -> "Batch":
        return Batch(*(x.flip(3) for x in self[:-1]), self.lighting)


@dataclass(frozen=True)
class Diet:
    size_px: tuple[int, int]
    close_up_share: float
    new_samples: int  # to a batch
    uses: int  # of each sample, alternately mirrored
    rest_steps: int  # between its uses, or the network would go by its memory of it


@dataclass(frozen=True)
class _NewSamples(Dataset):
    workspace: Workspace
    diet: Diet

    def __getitem__(self, number: int) -> Tensor:
        cv2.setNumThreads(0)
        diet, studio = self.diet, self.workspace.studio
        chance = Chance(6, self.workspace.seed, *diet.size_px, number)
        shape = diet.new_samples, sum(_CHANNELS), *diet.size_px[::-1]
        planes = torch.empty(shape, dtype=torch.half)
        for fields in planes:
            sample = studio.shoot(diet.size_px, diet.close_up_share, chance)
            for name, field in zip(Batch._fields, fields.split(_CHANNELS), strict=True):
                image = np.atleast_3d(np.ascontiguousarray(getattr(sample, name), np.float32))
                if name == "thermal":  # its zero means nothing, and 16 bits are finest near 0
                    image = image - image.mean()
                field.copy_(torch.from_numpy(image).permute(2, 0, 1))
        return planes


def batches(
    workspace: Workspace, diet: Diet, steps: range, device: torch.device, workers: int
) -> Iterator[Tensor]:
    """The planes of each step's `Batch`. They are always the same tensor, as a CUDA graph needs."""
    kept: deque[Tensor] = deque(maxlen=(diet.uses - 1) * diet.rest_steps + 1)
    loader = DataLoader(
        _NewSamples(workspace, diet),
        batch_size=None,
        sampler=range(steps.start, steps.stop + kept.maxlen - 1),
        num_workers=workers,
        prefetch_factor=4,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # or it would take a draw from the losses'
    )
    planes = torch.empty(0, dtype=torch.half, device=device)
    for new in loader:
        kept.append(new.to(device, non_blocking=True, copy=True))
        if len(kept) == kept.maxlen:
            parts = (kept[use * diet.rest_steps] for use in range(diet.uses))
            yield torch.cat([x.flip(3) if k % 2 else x for k, x in enumerate(parts)], out=planes)
