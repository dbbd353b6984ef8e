"""The default method's two layers, each with its network, its losses and its optimiser."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from heatlight.decompose.default import constants
from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.default.losses import order_loss, robust_edge_loss, tie_loss
from heatlight.decompose.default.network import GuidedNetwork
from heatlight.decompose.filters import blur, gradients
from heatlight.decompose.settings import DdipSettings
from heatlight.model.arrays import FloatImage

Pairs = dict[str, Tensor]  # the fields of SoftPairs


@dataclass(frozen=True, slots=True, eq=False)
class Problem:
    evidence: Evidence
    warm_start: FloatImage  # log shading
    settings: DdipSettings
    device: torch.device

    def tensor(self, array: FloatImage) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array, dtype=np.float32)).to(self.device)

    def relative(self, logarithms: FloatImage) -> Tensor:
        """In units of the photograph's contrast, so that a hazy one is treated like a crisp one."""
        return self.tensor(logarithms / self.evidence.seen.contrast)

    def network(self, sharp: list[FloatImage], smooth_outputs: int) -> GuidedNetwork:
        """One that sees these images, and takes its detail from them."""
        doubt = np.log(self.evidence.gradient_error.max(axis=0))
        seen = np.stack([*sharp, self.evidence.seen.thermal, doubt, *np.indices(doubt.shape)])
        seen = (seen - seen.mean((1, 2), keepdims=True)) / (seen.std((1, 2), keepdims=True) + 0.05)
        details = ((image - blur(image, 6)) / self.evidence.seen.contrast for image in sharp)
        guides = constants.GUIDE_SCALE * np.stack([np.ones_like(doubt), *details])
        network = GuidedNetwork(self.tensor(seen).cpu(), self.tensor(guides).cpu(), smooth_outputs)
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
        wanted_gradients: FloatImage,
        network: GuidedNetwork | None,
    ) -> None:
        self._settings, self._network = problem.settings, network
        self._start, self._wanted_gradients = (
            problem.relative(start),
            problem.relative(wanted_gradients),
        )
        self._weight = problem.relative(constants.EDGE_FIRMNESS * problem.evidence.firmness())
        self._photograph = problem.relative(problem.evidence.seen.log_grey)
        self._pixels = torch.zeros_like(self._start, requires_grad=True)
        self._smooth_outputs = self._start.new_zeros(2, *start.shape)
        self._parameters = [self._pixels, *(network.parameters() if network else ())]
        self._means, self._powers = (
            [torch.zeros_like(p) for p in self._parameters] for _ in range(2)
        )
        self._step_counts = [torch.zeros(()) for _ in self._parameters]

    def draw(self) -> Tensor:
        """Run the network, and return the layer for the other to fit itself to."""
        self._level = self._start.add(self._pixels, alpha=constants.PIXEL_SCALE)
        if self._network:
            correction, self._smooth_outputs = self._network()
            self._level = self._level + correction
        return self._level.detach()

    def improve(self, other: Tensor, pairs: Pairs, learning_rate: float) -> float:
        """Take one step down the total loss (Eq. 20), and return this layer's part of it."""
        settings, level = self._settings, self._level
        loss = (
            settings.reconstruction_weight * (level + (other - self._photograph)).square().mean()
            + settings.edge_weight * robust_edge_loss(level, self._wanted_gradients, self._weight)
            + settings.ordinal_weight * self._pair_term(pairs)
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
    def _pair_term(self, pairs: Pairs) -> Tensor: ...


class ShadingLayer(Layer):
    """Guided by the photograph and the heat, since locally shading = a * visible + b * heat + c."""

    def __init__(self, problem: Problem) -> None:
        seen, start = problem.evidence.seen, problem.warm_start
        sharp = [start, seen.log_grey, seen.thermal * (seen.contrast / 2)]
        network = problem.network(sharp, 0) if problem.settings.shading_network else None
        super().__init__(problem, start, problem.evidence.shading_gradients, network)

    def _pair_term(self, pairs: Pairs) -> Tensor:
        return order_loss(_across(self._level, pairs), pairs["shading_order"], pairs["contrast"])


class AlbedoLayer(Layer):
    """Guided by colour. Its own colour is the photograph's, less a tint that grows with shade."""

    def __init__(self, problem: Problem) -> None:
        evidence, shading, seen = problem.evidence, problem.warm_start, problem.evidence.seen
        paint, start = seen.chroma - evidence.tint * shading, seen.log_grey - shading
        sharp = [start, shading, 2 * paint[0], 2 * paint[1]]
        network = problem.network(sharp, 2) if problem.settings.albedo_network else None
        wanted_gradients = gradients(seen.log_grey) - evidence.shading_gradients
        super().__init__(problem, start, wanted_gradients, network)
        self._tint = evidence.tint
        self._paint, self._shade = (
            problem.relative(np.stack([blur(plane, 1) for plane in planes]))
            for planes in (paint, [shading])
        )

    def tint(self) -> FloatImage:
        """(2, H, W): the light's chroma for each unit of its log brightness."""
        return self._tint + constants.TINT_SCALE * self._smooth_outputs.detach().cpu().numpy()

    def _pair_term(self, pairs: Pairs) -> Tensor:
        chances = pairs["albedo_order"]
        grey_term = order_loss(_across(self._level, pairs), chances, pairs["contrast"])
        # Two points that are as light as each other and nearly one colour are one material.
        tint = constants.TINT_SCALE * self._smooth_outputs
        colour_difference = _across(self._paint - tint * self._shade, pairs)
        distance = (colour_difference.square().sum(0) + 1e-4).sqrt()
        weight = chances[1] * pairs["contrast"].clamp(0, 1)
        colour_term = tie_loss(distance, weight, slack=0.0, reach=constants.COLOUR_REACH)
        return grey_term + constants.COLOUR_WEIGHT * (
            colour_term + constants.TINT_PULL * tint.square().mean()
        )


def _across(image: Tensor, pairs: Pairs) -> Tensor:
    """The brighter point's value less the darker one's."""
    flat, (brighter, darker) = image.flatten(-2), pairs["ends"]
    return flat.index_select(-1, brighter) - flat.index_select(-1, darker)
