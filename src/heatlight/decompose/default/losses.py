"""The paper's losses, reworked for soft labels. Equation numbers are the paper's."""

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default import constants, outputs


def image_gradients(image: Tensor) -> Tensor:
    """(..., H, W) to (2, ..., H, W): forward differences along x and y, zero at the far border."""
    along_x = functional.pad(image.diff(dim=-1), (0, 1))
    return torch.stack([along_x, functional.pad(image.diff(dim=-2), (0, 0, 0, 1))])


def robust_edge_loss(log_layer: Tensor, wanted_gradients: Tensor, weight: Tensor) -> Tensor:
    """Eq. 17 for soft labels: each gradient of the photograph is shared out between the layers.

    The cost is absolute and not squared, so that a wrong label stays where it is. A square would
    spread it over the flat ground nearby, as a halo.
    """
    miss = image_gradients(log_layer) - wanted_gradients
    pull = (constants.EDGE_STIFFNESS * miss.detach()).clamp(-weight, weight)
    return (pull * (miss - pull / (2 * constants.EDGE_STIFFNESS))).mean()


def order_loss(difference: Tensor, chances: Tensor, contrast: Tensor) -> Tensor:
    """Eq. 19 for soft labels. `chances` (3, N) are that `difference` is negative, nil or positive.

    Each chance is raised to a power, so that a pair pulls only where the network is sure.
    """
    importance = constants.FAINT_PAIR_WEIGHT + (2 * contrast.abs()).tanh()
    lower, equal, higher = chances**constants.LABEL_POWER * importance
    margin = outputs.equal_within(contrast)
    hinges = higher * (margin - difference).relu() + lower * (margin + difference).relu()
    return hinges.mean() + tie_loss(difference, equal, slack=constants.TIE_SLACK)


def tie_loss(
    difference: Tensor, weight: Tensor, *, slack: float, reach: float | None = None
) -> Tensor:
    """The ordinal loss for pairs labelled equal.

    A difference within `slack` is barely pulled at, and one well over `reach` is let go.
    """
    if reach is not None:
        weight = weight * (-0.5 * (difference.detach() / reach).square().clamp(max=40)).exp()
    cost = functional.smooth_l1_loss(
        difference, torch.zeros_like(difference), beta=slack, reduction="none"
    )
    return (cost * weight).mean()
