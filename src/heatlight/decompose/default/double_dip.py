"""The paper's ordinal-constrained double deep image prior, as the last stage of `ddip`.

One untrained network corrects the albedo and another the shading, under reconstruction, edge and
ordinal losses. docs/method.md lists the departures. Equation numbers are the paper's.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from heatlight.decompose.default import constants
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.model import (
    Model,
    Prediction,
    as_batches,
    at_pairs,
    equal_within,
    trained_model,
)
from heatlight.decompose.default.operators import (
    blur,
    box_blur,
    enlarged,
    gradients,
    pooled,
    resized,
)
from heatlight.decompose.devices import seeded
from heatlight.decompose.sampling import jittered_grid, partners
from heatlight.decompose.table import DdipSettings
from heatlight.model.arrays import FloatImage
from heatlight.model.progress import Progress

_WIDTH, _LEVELS = 16, 4


class LabelledPairs(NamedTuple):
    """Point pairs with soft labels (Eq. 18). Unlike edges, they compare distant points."""

    ends: Tensor  # (1, 2, N) flat indices: the brighter point, and the darker
    contrast: Tensor  # (N,) of log brightness, over the photograph's usual contrast
    orders: Tensor  # (2, 3, N): for albedo and shading, the weights of lower, equal and higher


class GuidedNetwork(nn.Module):
    """A randomly initialised encoder-decoder that outputs a correction to one layer.

    The paper's networks generate every pixel from noise, and spend thousands of steps on detail
    that the photograph already holds. This one takes the images as input, and outputs only smooth
    coefficients of a few guide images.
    """

    def __init__(self, inputs: Tensor, outputs: int) -> None:
        super().__init__()
        # Normalisation needs more than one value at the deepest level.
        levels = min(_LEVELS, (max(inputs.shape[2:]) - 1).bit_length() - 1)
        self.encoder = nn.ModuleList(map(_block, [inputs.shape[1]] + [_WIDTH] * levels))
        self.decoder = nn.ModuleList(map(_block, [_WIDTH] * levels))
        self.head = nn.Conv2d(_WIDTH, outputs, 1, bias=False)
        nn.init.zeros_(self.head.weight)  # so that the first step is the ensemble's own result

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.encoder:
            skips.append(x := block(pooled(x, 2) if skips else x))
        for block, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            x = block(enlarged(x, 2, skip).add(skip, alpha=0.7))
        return self.head(x)


def _block(inputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight, 0.2)
    normalisation = nn.BatchNorm2d(_WIDTH, affine=False, track_running_stats=False)
    return nn.Sequential(convolution, normalisation, nn.LeakyReLU(0.2, inplace=True))


def optimise_layers(
    grid: Grid,
    embedding: FloatImage | None,
    ensemble: FloatImage,
    settings: DdipSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> tuple[FloatImage, list[float]]:
    """The ensemble's colour shading (3, H, W), corrected, and the loss at each step."""
    if not settings.steps:
        return ensemble, []
    model, (*pair, shading) = trained_model(device), as_batches([*grid.planes(), ensemble], device)
    guidance = None if embedding is None else as_batches([embedding], device)[0]
    prediction = model.predict(*pair, previous=shading[:, :1], embedding=guidance)
    features = prediction.features
    batches = draw_pairs(model, prediction._replace(log_shading=shading[:, :1]), seed)
    # Log values are divided by the photograph's contrast, to treat hazy and crisp ones alike.
    albedo = (torch.cat([features.log_grey, features.chroma], 1) - shading) / features.contrast
    grey_shading = shading[:, :1] / features.contrast
    sharp = torch.cat([grey_shading, albedo[:, :1], 2 * albedo[:, 1:], features.thermal / 2], 1)
    guides = 0.15 * torch.cat([torch.ones_like(grey_shading), sharp - blur(sharp, 6)], 1)
    uncertainty = prediction.log_uncertainty.amax(1, keepdim=True)
    inputs = _standardised(torch.cat([sharp, uncertainty, _positions(grey_shading)], 1))
    with seeded(seed):
        networks = nn.ModuleList(GuidedNetwork(inputs, guides.shape[1] + 2) for _ in range(2))
    networks.to(device)

    def corrections(guides: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """To the log albedo, to the log shading, and to the light's tint."""
        outputs = [resized(each(inputs), guides.shape[2:]).contiguous() for each in networks]
        to_albedo, to_shading = ((x[:, 2:] * guides).sum(1, keepdim=True) for x in outputs)
        tint = 0.03 * outputs[0][:, :2] * settings.albedo_network
        return to_albedo * settings.albedo_network, to_shading * settings.shading_network, tint

    # The losses are taken at half the grid's size, which is four times as quick.
    start, half_guides = (
        _halved(torch.cat([albedo[:, :1], grey_shading, albedo[:, 1:]], 1)),
        _halved(guides),
    )
    precision = prediction.log_uncertainty.neg().exp()
    weight = constants.EDGE_WEIGHT * _halved(features.is_lit * precision)
    step_with, history = _adam(list(networks.parameters())), []
    for step in range(settings.steps):
        to_albedo, to_shading, tint = corrections(half_guides)
        pairs = batches[step % len(batches)]
        layers = start + torch.cat([to_albedo, to_shading, -tint * start[:, 1:2]], 1)
        across = torch.sub(*at_pairs(layers, pairs.ends)[0].unbind(1))
        edges = edge_loss(to_albedo, weight) + edge_loss(to_shading, weight)
        loss = (
            settings.reconstruction_weight * (to_albedo + to_shading).square().mean()
            + settings.edge_weight * edges
            + settings.ordinal_weight * ordinal_loss(across, pairs, tint)
        )
        done = (step + 0.5) / settings.steps
        step_with(loss, settings.learning_rate * min(10 * done, math.cos(math.pi / 2 * done) ** 2))
        history.append(loss.detach())
        progress("Decomposing", step + 1, settings.steps)
    with torch.no_grad():
        to_albedo, to_shading, tint = corrections(guides)
    change = torch.cat([(to_shading - to_albedo) / 2, tint * grey_shading], 1) * features.contrast
    change[:, 1:] += prediction.tint * change[:, :1]
    return (shading + change)[0].cpu().numpy(), [x.item() for x in history]


def draw_pairs(model: Model, prediction: Prediction, seed: int) -> list[LabelledPairs]:
    """Batches of pairs, each spread over the whole grid, labelled by the trained pair network."""
    features, rng = prediction.features, np.random.default_rng(seed)
    height, width = features.log_grey.shape[2:]
    brightness = box_blur(features.log_grey) / features.contrast
    sky_logits = enlarged(prediction.unmodelled_logits[:, :1], 4, brightness)
    is_surface = features.is_lit * (-sky_logits).sigmoid()
    draw = partial(jittered_grid, (width, height), constants.PAIR_SPACING_PX, rng)
    points = np.concatenate([draw() for _ in range(constants.PAIR_BATCHES)])
    points = np.stack([points, partners(points, (width, height), constants.PAIR_REACH_PX, rng)])
    ends = torch.from_numpy(points[None] // 2 * 2 @ [1, width]).to(brightness.device)
    contrast = torch.sub(*at_pairs(brightness, ends)[0, 0])
    ends, contrast = torch.where(contrast < 0, ends.flip(1), ends), contrast.abs()
    orders = model.order_logits(prediction, ends)[0].permute(1, 2, 0).softmax(1)
    distance_px = torch.from_numpy(np.hypot(*(points[0] - points[1]).T).astype("f")).to(ends.device)
    orders[1, 1] *= (-distance_px / constants.EQUAL_SHADING_PX).exp()
    orders = (orders * at_pairs(is_surface, ends)[0, 0].prod(0)) ** constants.LABEL_POWER
    halved_ends = ends // width // 2 * (width // 2) + ends % width // 2
    parts = (x.chunk(constants.PAIR_BATCHES, -1) for x in (halved_ends, contrast, orders))
    return list(map(LabelledPairs, *parts))


def edge_loss(correction: Tensor, weight: Tensor) -> Tensor:
    """Eq. 17 for soft labels: changing a gradient costs more the lower its predicted uncertainty.

    The cost is L1, since L2 would spread each change over its surroundings, as a halo.
    """
    return (weight * (gradients(correction).square() + 1e-4).sqrt()).mean()


def ordinal_loss(differences: Tensor, pairs: LabelledPairs, tint: Tensor) -> Tensor:
    """Eq. 19 for soft labels, with a third label, equal, which also constrains albedo colour.

    `differences` are (4, N), across the pairs: of log albedo, log shading and the albedo's chroma.
    """
    layers, distance = differences[:2], (differences[2:].square().sum(0) + 1e-4).sqrt()
    is_same, is_near = (
        (-0.5 * (distance.detach() / chroma).square().clamp(max=40)).exp()
        for chroma in constants.SAME_CHROMA
    )
    lower, equal, higher = pairs.orders.unbind(1)
    margin, importance = equal_within(pairs.contrast), 0.25 + (2 * pairs.contrast).tanh()
    hinges = higher * (margin - layers).relu() + lower * (margin + layers).relu()
    # "Equal albedo" counts only between points of one colour; otherwise it is a coincidence.
    weight = constants.EQUAL_WEIGHT * torch.stack([equal[0] * is_same, equal[1]])
    brightness = ((hinges + weight * (layers.square() + 1e-3).sqrt()) * importance).sum(0).mean()
    is_cast = is_near * equal[0] ** (1 / constants.LABEL_POWER) * pairs.contrast.clamp(max=1)
    colour = (distance * is_cast).mean() + 0.3 * tint.square().mean()
    return brightness + constants.COLOUR_WEIGHT * colour


def _adam(parameters: list[nn.Parameter]) -> Callable[[Tensor, float], None]:
    """A step on a loss at a rate. `torch.optim.Adam` would spend a second importing a compiler."""
    weights = list[Tensor](parameters)
    means, powers = ([torch.zeros_like(x) for x in weights] for _ in range(2))
    counts = [torch.zeros(()) for _ in weights]
    options: dict[str, Any] = {"beta1": 0.8, "beta2": 0.95, "eps": 1e-10, "weight_decay": 0.0}
    options |= {"foreach": True, "amsgrad": False, "maximize": False}

    @torch.no_grad()
    def step(loss: Tensor, rate: float) -> None:
        slopes = list(torch.autograd.grad(loss, weights))
        adam(weights, slopes, means, powers, [], counts, lr=rate, **options)

    return step


def _halved(images: Tensor) -> Tensor:
    return box_blur(images)[..., ::2, ::2].contiguous()


def _positions(like: Tensor) -> Tensor:
    axes = [torch.arange(side, device=like.device, dtype=like.dtype) for side in like.shape[2:]]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))[None]


def _standardised(images: Tensor) -> Tensor:
    images = (images - images.mean((2, 3), True)) / (images.std((2, 3), keepdim=True) + 0.05)
    images = pooled(images, 4)
    # On MPS, normalising in the CPU's faster layout fails, or gives wrong gradients.
    return images.contiguous(memory_format=torch.channels_last) if images.is_cpu else images
