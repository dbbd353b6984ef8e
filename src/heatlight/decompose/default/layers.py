"""The default method's two layers, each with its network, its losses and its optimiser."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.light_colour import lit_level
from heatlight.decompose.default.losses import robust_edge_loss, tie_loss
from heatlight.decompose.default.network import GuidedNetwork
from heatlight.decompose.filters import blur, steps
from heatlight.decompose.paper.losses import ordinal_loss
from heatlight.decompose.settings import DdipSettings
from heatlight.model.arrays import FloatImage

Pairs = dict[str, Tensor]  # the fields of SoftPairs
# An ordered pair should differ by this share of its contrast. The paper's margin is a constant.
_SHADING_MARGIN, _ALBEDO_MARGIN = 1.0, 0.55
_EQUAL_SHADING_REACH, _EQUAL_ALBEDO_REACH = 0.65, 0.2
_MARGIN_REACH = 1.0
_SLACK = 0.15  # keeps faint texture from being ironed out of a layer
# How far one step of the optimiser moves each kind of output.
_GUIDE_SCALE, _PIXEL_SCALE, _TINT_SCALE = 0.15, 12.0, 0.03
_TINT_WEIGHT, _TINT_PULL = 0.03, 0.01


@dataclass(frozen=True, slots=True, eq=False)
class Problem:
    grid: Grid
    evidence: Evidence
    warm_start: FloatImage  # log shading
    settings: DdipSettings
    device: torch.device

    def tensor(self, array: FloatImage) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, dtype=np.float32)).to(self.device)

    def network(self, sharp: list[FloatImage], smooth_outputs: int) -> GuidedNetwork:
        """One that sees these images, and takes its detail from them."""
        firmness = np.log(self.evidence.weight.min(axis=0))
        seen = np.stack([*sharp, self.grid.thermal, firmness, *np.indices(firmness.shape)])
        seen = (seen - seen.mean((1, 2), keepdims=True)) / (seen.std((1, 2), keepdims=True) + 0.05)
        guides = np.stack([np.ones_like(firmness), *(image - blur(image, 6) for image in sharp)])
        network = GuidedNetwork(
            self.tensor(seen).cpu(), self.tensor(_GUIDE_SCALE * guides).cpu(), smooth_outputs
        )
        if self.device.type != "cpu":
            # On MPS, normalising in the CPU's faster layout fails, or gives wrong gradients.
            network.coarse = network.coarse.contiguous()
        return network.to(self.device)


class Layer(ABC):
    """The grey logarithm of one layer: the warm start, a network's correction, and a free value at
    each pixel. The network moves whole regions, and the free values settle their borders.
    """

    def __init__(
        self,
        problem: Problem,
        start: FloatImage,
        wanted_steps: FloatImage,
        network: GuidedNetwork | None,
    ) -> None:
        self._settings, self._network = problem.settings, network
        self._start, self._wanted_steps = problem.tensor(start), problem.tensor(wanted_steps)
        self._weight = problem.tensor(problem.evidence.weight)
        self._photograph = problem.tensor(problem.grid.log_grey)
        self._pixels = torch.zeros_like(self._start, requires_grad=True)
        self._smooth_outputs = self._start.new_zeros(2, *start.shape)
        self._parameters = [self._pixels, *(network.parameters() if network else ())]
        self._means, self._powers = (
            [torch.zeros_like(p) for p in self._parameters] for _ in range(2)
        )
        self._step_counts = [torch.zeros(()) for _ in self._parameters]

    def draw(self) -> Tensor:
        """Run the network, and return the layer for the other to fit itself to."""
        self._level = self._start.add(self._pixels, alpha=_PIXEL_SCALE)
        if self._network:
            correction, self._smooth_outputs = self._network()
            self._level = self._level + correction
        return self._level.detach()

    def improve(self, other: Tensor, pairs: Pairs, learning_rate: float) -> float:
        """Take one step down the total loss (Eq. 20), and return this layer's part of it."""
        settings, level = self._settings, self._level
        loss = (
            settings.reconstruction_weight * (level + (other - self._photograph)).square().mean()
            + settings.edge_weight * robust_edge_loss(level, self._wanted_steps, self._weight)
            + settings.ordinal_weight * self._pair_term(*_at_ends(level, pairs), pairs)
        )
        self._descend(loss, learning_rate)
        return loss.item()

    @torch.no_grad()
    def _descend(self, loss: Tensor, learning_rate: float) -> None:
        # The functional form, because torch's optimiser classes take over a second to import.
        adam(
            self._parameters,
            list(torch.autograd.grad(loss, self._parameters)),
            self._means,
            self._powers,
            [],
            self._step_counts,
            foreach=True,
            amsgrad=False,
            beta1=0.8,
            beta2=0.95,
            lr=learning_rate,
            weight_decay=0.0,
            eps=1e-10,
            maximize=False,
        )

    @abstractmethod
    def _pair_term(self, brighter: Tensor, darker: Tensor, pairs: Pairs) -> Tensor: ...


class ShadingLayer(Layer):
    """Guided by the photograph and the heat, since locally shading = a * visible + b * heat + c."""

    def __init__(self, problem: Problem) -> None:
        grid, start = problem.grid, problem.warm_start
        sharp = [start, grid.log_grey, grid.thermal / (2 * grid.thermal.std() + 1e-6)]
        network = problem.network(sharp, 0) if problem.settings.shading_network else None
        super().__init__(problem, start, problem.evidence.shading_steps, network)

    def _pair_term(self, brighter: Tensor, darker: Tensor, pairs: Pairs) -> Tensor:
        margin, difference = _SHADING_MARGIN * pairs["contrast"], brighter - darker
        # A pair far short of its margin differs in paint too, which must stay out of the shading.
        firmness = 1 / (1 + ((margin - difference.detach()).relu() / _MARGIN_REACH).square())
        return (
            ordinal_loss(brighter, darker, margin=margin, weight=pairs["higher_shading"] * firmness)
            + tie_loss(difference, pairs["alike"], slack=_SLACK)
            + tie_loss(
                difference - pairs["soft_light"],
                pairs["equal_shading"],
                slack=_SLACK,
                reach=_EQUAL_SHADING_REACH,
            )
        )


class AlbedoLayer(Layer):
    """Guided by colour. Its own colour is the photograph's, less a tint that grows with shade."""

    def __init__(self, problem: Problem) -> None:
        grid, evidence, shading = problem.grid, problem.evidence, problem.warm_start
        self._scene_tint, self._lit = evidence.tint[:, None, None], float(lit_level(shading))
        paint = grid.chroma - self._scene_tint * (shading - self._lit)
        start = grid.log_grey - shading
        sharp = [start, shading, 2 * paint[0], 2 * paint[1]]
        network = problem.network(sharp, 2) if problem.settings.albedo_network else None
        super().__init__(problem, start, steps(grid.log_grey) - evidence.shading_steps, network)
        self._paint = problem.tensor(np.stack([blur(plane, 1) for plane in paint]))

    def tint(self) -> FloatImage:
        """(2, H, W): the colour of shadow at each place, as `fit_shadow_tint` gives it for all."""
        return self._scene_tint + _TINT_SCALE * self._smooth_outputs.detach().cpu().numpy()

    def _pair_term(self, brighter: Tensor, darker: Tensor, pairs: Pairs) -> Tensor:
        margin, difference = (
            _ALBEDO_MARGIN * (pairs["contrast"] - pairs["soft_light"].relu()),
            brighter - darker,
        )
        return (
            ordinal_loss(brighter, darker, margin=margin, weight=pairs["higher_albedo"])
            + tie_loss(difference, pairs["equal_albedo"], slack=_SLACK, reach=_EQUAL_ALBEDO_REACH)
            + self._colour_term(difference.detach(), pairs)
        )

    def _colour_term(self, albedo_difference: Tensor, pairs: Pairs) -> Tensor:
        """Points in and out of shade that nearly match in albedo are taken to be one colour."""
        tint = _TINT_SCALE * self._smooth_outputs
        shade = self._photograph - self._level.detach() - self._lit
        brighter, darker = _at_ends(self._paint - tint * shade, pairs)
        colour_difference = ((brighter - darker).square().sum(0) + 1e-4).sqrt()
        is_equal = (-(albedo_difference / _EQUAL_ALBEDO_REACH).square().clamp(max=20)).exp()
        tie = tie_loss(colour_difference, pairs["across_shadow"] * is_equal, slack=0.0, reach=0.15)
        return _TINT_WEIGHT * tie + _TINT_PULL * tint.square().mean()


def _at_ends(image: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
    flat = image.flatten(-2)
    return flat.index_select(-1, pairs["brighter"]), flat.index_select(-1, pairs["darker"])
