"""The losses: tensors in, a scalar out. Equation numbers are VT-Intrinsic's (arXiv:2509.10388)."""

import torch
from torch import Tensor
from torch.nn import functional


def image_steps(image: Tensor) -> Tensor:
    """(..., H, W) to (2, ..., H, W): forward differences along x and y, zero at the far border."""
    along_x = functional.pad(image[..., 1:] - image[..., :-1], (0, 1))
    along_y = functional.pad(image[..., 1:, :] - image[..., :-1, :], (0, 0, 0, 1))
    return torch.stack([along_x, along_y])


def ordinal_loss(
    higher: Tensor, lower: Tensor, *, margin: Tensor | float, weight: Tensor | float = 1.0
) -> Tensor:
    """Eq. 19: the mean of max(lower - higher + margin, 0) over (N,) pairs. No pairs gives 0."""
    violations = (lower - higher + margin).relu() * weight
    return violations.sum() / max(violations.numel(), 1)
