"""Muon (Jordan et al., 2024): momentum made orthogonal, which here learns much faster than Adam.

torch's own takes only matrices, and always works in bfloat16, which many CPUs only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.93
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], *, decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": 0.0})
        self._decay, self._dtype = decay, dtype

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            # Convolutions are stored channels last, so this is a view.
            gradient = weight.grad.permute(0, 2, 3, 1).flatten(1)
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(gradient)
            state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = gradient.lerp(state["momentum"], _MOMENTUM)
            update = _orthogonal((update / (update.norm() + 1e-12)).to(self._dtype))
            stored = weight.permute(0, 2, 3, 1)
            stored -= group["lr"] * update.view(stored.shape).add(stored, alpha=self._decay)


def _orthogonal(wide: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    for _ in range(4):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide
