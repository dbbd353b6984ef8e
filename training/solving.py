"""`direct`'s solve in torch, so that the network is judged by what its gradients add up to."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor

from heatlight.decompose.default.outputs import LEVEL_WEIGHT, SOLVE_ROUNDS


def solve(wanted: Tensor, firmness: Tensor, level: Tensor) -> Tensor:
    """(B, H, W), from two fields (B, 2, H, W) and an image."""
    return _Solve.apply(wanted, firmness, level)


class _Solve(torch.autograd.Function):
    """The derivative is written out, since autograd's takes several times as long."""

    @staticmethod
    def forward(ctx: Any, wanted: Tensor, firmness: Tensor, level: Tensor) -> Tensor:
        wanted, least = wanted - _differences(level), -firmness
        correction, tension = _spread(_inflow(wanted)), torch.zeros_like(wanted)
        ctx.yielded = []
        for _ in range(SOLVE_ROUNDS):
            strain = _differences(correction).add_(tension).sub_(wanted)
            held = strain.clamp(least, firmness)
            ctx.yielded.append(strain.sub_(held).sign_())
            inflow = _inflow(tension.sub_(held, alpha=2)).sub_(correction, alpha=LEVEL_WEIGHT)
            correction, tension = _spread(inflow).add_(correction), held
        return level + correction

    @staticmethod
    def backward(ctx: Any, by_result: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        by_correction = by_result.clone()
        by_wanted, by_firmness, by_tension = (torch.zeros_like(ctx.yielded[0]) for _ in range(3))
        for yielded in reversed(ctx.yielded):
            by_inflow = _spread(by_correction)
            by_step = _differences(by_inflow)
            by_yield = by_tension.sub_(by_step, alpha=2) * yielded
            by_strain = by_tension.addcmul_(by_yield, yielded, value=-1)
            by_firmness += by_yield
            by_wanted -= by_strain
            by_correction.add_(_inflow(by_strain)).sub_(by_inflow, alpha=LEVEL_WEIGHT)
            by_tension = by_strain.add_(by_step)
        by_wanted += _differences(_spread(by_correction))
        return by_wanted, by_firmness, by_result - _inflow(by_wanted)


def _differences(image: Tensor) -> Tensor:
    field = image.new_empty(len(image), 2, *image.shape[1:])
    torch.sub(image[..., 1:], image[..., :-1], out=field[:, 0, :, :-1])
    torch.sub(image[:, 1:], image[:, :-1], out=field[:, 1, :-1])
    field[:, 0, :, -1] = field[:, 1, -1] = 0
    return field


def _inflow(field: Tensor) -> Tensor:
    """The transpose of `_differences`."""
    along_x, along_y = field[:, 0, :, :-1], field[:, 1, :-1]
    inflow = torch.zeros_like(field[:, 0])
    inflow[..., 1:].add_(along_x)
    inflow[..., :-1].sub_(along_x)
    inflow[:, 1:].add_(along_y)
    inflow[:, :-1].sub_(along_y)
    return inflow


def _spread(inflow: Tensor) -> Tensor:
    """The zero-mean solution of the screened Poisson equation."""
    rows, columns, inverse = _spectra(*inflow.shape[1:], inflow.device, inflow.dtype)
    return rows.T @ ((rows @ (inflow @ columns.T)).mul_(inverse) @ columns)


@cache
def _spectra(
    height: int, width: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, ...]:
    """The matrices of the DCT, and the inverses of the equation's eigenvalues."""
    matrices, eigenvalues = [], []
    for side in (height, width):
        k = torch.arange(side, device=device, dtype=dtype)
        matrices.append(torch.cos(math.pi * (k + 0.5) * k[:, None] / side) * math.sqrt(2 / side))
        matrices[-1][0] /= math.sqrt(2)
        eigenvalues.append(4 * torch.sin(math.pi * k / (2 * side)) ** 2)
    inverse = 1 / (eigenvalues[0][:, None] + eigenvalues[1] + LEVEL_WEIGHT)
    inverse[0, 0] = 0
    return *matrices, inverse
