"""VT-Intrinsic as published: the reference that the other methods are measured against."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heatlight.decompose.devices import seeded
from heatlight.decompose.inputs import prepare_photograph
from heatlight.decompose.paper.labels import Labeller
from heatlight.decompose.paper.objective import edge_loss, ordinal_loss, reconstruction_loss
from heatlight.decompose.table import PaperSettings, Solution
from heatlight.errors import InputError
from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import size_of
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress

_LARGEST_MEGAPIXELS = 2.5  # about 4 GiB, and seven hours on two cores
_SMALLEST_SIDE_PX = 64  # five halvings must leave more than one value for batch normalisation
_WIDTHS = (8, 16, 32, 64, 128)
_SKIP_WIDTHS = (0, 0, 0, 4, 4)
_KERNEL_PX = 5
_NOISE_CHANNELS = 8


def solve_paper(
    pair: AlignedPair,
    *,
    settings: PaperSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Solution:
    """Both layers are the networks' own output."""
    width, height = size_of(pair.visible)
    if min(width, height) < _SMALLEST_SIDE_PX or width * height > _LARGEST_MEGAPIXELS * 1e6:
        raise InputError(
            f"ddip-paper takes images from {_SMALLEST_SIDE_PX} pixels a side to "
            f"{_LARGEST_MEGAPIXELS} megapixels, and this one is {width}x{height}. "
            "Resize it, or use the default method."
        )
    photograph, labeller = prepare_photograph(pair), Labeller(pair)
    white = percentiles(photograph.inpainted, [99.5])[0] or 1.0
    target = torch.from_numpy(photograph.inpainted / np.float32(white)).permute(2, 0, 1).to(device)
    measured = torch.from_numpy(~photograph.unmeasured).to(device)
    edges = torch.from_numpy(labeller.edges()).to(device)
    with seeded(seed):
        networks = nn.ModuleList(
            nn.Sequential(_Level(_NOISE_CHANNELS, depth=0), nn.Conv2d(_WIDTHS[0], channels, 1))
            for channels in (3, 1)
        ).to(device)
        noise = (torch.rand(2, 1, _NOISE_CHANNELS, height, width) - 0.5).to(device)
    optimiser = torch.optim.Adam(networks.parameters(), settings.learning_rate)
    rng, history = np.random.default_rng(seed), []
    for step in range(settings.steps):
        albedo, shading = networks[0](noise[0])[0].sigmoid(), networks[1](noise[1])[0]
        pairs = labeller.point_pairs(rng)
        loss = (
            reconstruction_loss(albedo, shading, target, measured)
            + settings.edge_weight * edge_loss(albedo, shading, edges)
            + settings.ordinal_weight * ordinal_loss(albedo, shading, *pairs, settings.margin)
            + (-shading).relu().mean()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        history.append(loss.item())
        progress("Decomposing", step + 1, settings.steps)
    albedo, shading = albedo.permute(1, 2, 0).contiguous(), shading[0].relu() * white
    return Solution(albedo.detach().cpu().numpy(), shading.detach().cpu().numpy(), None, history)


class _Level(nn.Module):
    """The encoder-decoder of Double-DIP (Gandelsman et al., 2019), from this depth down."""

    def __init__(self, inputs: int, *, depth: int) -> None:
        super().__init__()
        width, skip_width = _WIDTHS[depth], _SKIP_WIDTHS[depth]
        is_deepest = depth == len(_WIDTHS) - 1
        joined = skip_width + (width if is_deepest else _WIDTHS[depth + 1])
        self.skip = _block(inputs, skip_width, 1) if skip_width else None
        self.down = nn.Sequential(
            _block(inputs, width, _KERNEL_PX, stride=2),
            _block(width, width, _KERNEL_PX),
            nn.Identity() if is_deepest else _Level(width, depth=depth + 1),
        )
        self.up = nn.Sequential(
            nn.BatchNorm2d(joined), _block(joined, width, _KERNEL_PX), _block(width, width, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        deep = functional.interpolate(self.down(features), features.shape[2:], mode="bilinear")
        return self.up(deep if self.skip is None else torch.cat([self.skip(features), deep], 1))


def _block(inputs: int, outputs: int, kernel_px: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel_px, stride, kernel_px // 2, padding_mode="replicate"),
        nn.BatchNorm2d(outputs),
        nn.LeakyReLU(0.2, inplace=True),
    )
