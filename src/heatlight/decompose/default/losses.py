"""The paper's losses, reworked for soft labels. Equation numbers are the paper's."""

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.paper.losses import image_steps

_STIFFNESS = 7.0


def robust_edge_loss(log_layer: Tensor, wanted_steps: Tensor, weight: Tensor) -> Tensor:
    """Eq. 17 for soft labels: each step of the photograph is shared out between the two layers.

    The cost is absolute and not squared, so that a wrong label stays where it is. A square would
    spread it over the flat ground nearby, as a halo.
    """
    miss = image_steps(log_layer) - wanted_steps
    pull = (_STIFFNESS * miss.detach()).clamp(-weight, weight)
    return (pull * (miss - pull / (2 * _STIFFNESS))).mean()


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
