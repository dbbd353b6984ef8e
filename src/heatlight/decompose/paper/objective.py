"""The three terms of the paper's objective, batched and differentiable, for any network.

Equation numbers are VT-Intrinsic's (arXiv:2509.10388). A layer is (B, C, H, W) and linear, with
1 or 3 channels, or (C, H, W) with labels for one image. `ordinal_labels` and `SessionDataset`
give the labels. Each loss is a scalar, in which every image of a batch counts alike.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE
from heatlight.errors import InputError

if TYPE_CHECKING:  # `from heatlight import *` must work with no torch
    from torch import Tensor


def reconstruction_loss(
    albedo: Tensor, shading: Tensor, visible: Tensor, measured: Any = None
) -> Tensor:
    """The first term of Eq. 20: the root mean square of albedo times shading less the photograph.

    All three are (B, C, H, W) and linear. A pixel costs nothing where `measured`, (B, H, W) or
    (B, 1, H, W), is false.
    """
    import torch

    if albedo.shape != visible.shape or shading.ndim != albedo.ndim:
        raise InputError(
            f"The albedo is {tuple(albedo.shape)}, the shading {tuple(shading.shape)} and the "
            f"photograph {tuple(visible.shape)}. Give each as (B, C, H, W)."
        )
    visible = torch.as_tensor(visible, device=albedo.device)
    if not visible.is_floating_point():
        raise InputError(f"The photograph is {visible.dtype}. Give it as linear floats.")
    residual = albedo * shading - visible
    # 16 bits lose a small square.
    residual = residual.to(torch.promote_types(residual.dtype, torch.float32))
    if measured is not None:
        counts = torch.as_tensor(measured, device=albedo.device).bool()
        residual = torch.where(
            counts if counts.ndim == residual.ndim else counts.unsqueeze(-3), residual, 0
        )
    return (residual.square().mean((-3, -2, -1)) + 1e-12).sqrt().mean()


def edge_loss(albedo: Tensor, shading: Tensor, edge_labels: Any) -> Tensor:
    """Eq. 17: albedo is flat across a shading edge, and shading across an albedo edge.

    The layers are (B, C, H, W). `edge_labels` is (B, H, W): 1 for shading, -1 for albedo, else 0.
    """
    import torch

    labels = torch.as_tensor(edge_labels, device=albedo.device)
    layers = _grey_layers(albedo, shading, labels.shape[:-2])
    if layers.shape[1:] != labels.shape:
        raise _misfit(albedo, shading, f"labels of {tuple(labels.shape)}")
    along_x = layers.diff(dim=-1, append=layers[..., -1:])
    along_y = layers.diff(dim=-2, append=layers[..., -1:, :])
    in_albedo, in_shading = along_x.square() + along_y.square()
    return (in_albedo * (labels == SHADING_EDGE) + in_shading * (labels == ALBEDO_EDGE)).mean()


def ordinal_loss(
    albedo: Tensor, shading: Tensor, point_pairs: Any, point_pair_labels: Any, margin: float = 0.1
) -> Tensor:
    """Eq. 19: the mean of max(lower - higher + margin, 0) over the labelled pairs, or 0.

    The layers are (B, C, H, W). `point_pairs` is (B, N, 2, 2): x and y of the brighter point, then
    of the darker. Each of the (B, N) labels names the layer that is higher at the brighter point:
    1 for shading, -1 for albedo, and 0 for no pair. `margin` is in the layers' own units.
    """
    import torch

    points = torch.as_tensor(point_pairs).long()
    labels = torch.as_tensor(point_pair_labels, device=albedo.device)
    layers = _grey_layers(albedo, shading, labels.shape[:-1])
    height, width = layers.shape[-2:]
    x, y = points.unbind(-1)
    if x.shape != (*labels.shape, 2) or ((x < 0) | (x >= width) | (y < 0) | (y >= height)).any():
        raise _misfit(albedo, shading, f"these point pairs of {tuple(points.shape)}")
    index = (y * width + x).flatten(-2).to(albedo.device)
    values = layers.flatten(-2).gather(-1, torch.stack([index, index]))
    in_albedo, in_shading = values[..., ::2] - values[..., 1::2]
    order = torch.where(labels == SHADING_EDGE, in_shading, in_albedo)
    is_pair = labels != 0
    return (((margin - order).relu() * is_pair).sum(-1) / is_pair.sum(-1).clamp(min=1)).mean()


def _grey_layers(albedo: Tensor, shading: Tensor, batch: tuple[int, ...]) -> Tensor:
    """(2, B, H, W): the means over channels, which the paper writes with a bar."""
    import torch

    first, second = (x.mean(-3) if x.ndim == len(batch) + 3 else x for x in (albedo, shading))
    if first.shape != second.shape or first.shape[:-2] != batch:
        raise _misfit(albedo, shading, f"labels for a batch of {tuple(batch)}")
    return torch.stack([first, second])


def _misfit(albedo: Tensor, shading: Tensor, labels: str) -> InputError:
    return InputError(
        f"An albedo of {tuple(albedo.shape)} and a shading of {tuple(shading.shape)} do not fit "
        f"{labels}. Give (B, C, H, W), and make the labels after any crop or resize.",
        code="labels_mismatch",
    )
