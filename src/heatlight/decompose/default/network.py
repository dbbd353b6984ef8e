"""The small encoder-decoder of the default method."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_STRIDE_PX = 4
_WIDTH = 16
_LEVELS = 4
_SLOPE = 0.2


class GuidedNetwork(nn.Module):
    """A randomly initialised network that predicts a correction to one layer.

    The paper's networks draw every pixel from noise, and spend thousands of steps on detail that
    the photograph already holds. This one sees the images, works at a quarter of their size, and
    draws only smooth coefficients. The correction is a sum of sharp guide images times those.
    """

    coarse: Tensor
    guides: Tensor
    rows: Tensor
    columns: Tensor

    def __init__(self, inputs: Tensor, guides: Tensor, smooth_outputs: int) -> None:
        """`inputs` (I, H, W) are what it sees, and `guides` (G, H, W) give it its detail."""
        super().__init__()
        coarse = functional.avg_pool2d(inputs[None], _STRIDE_PX, ceil_mode=True)
        self.register_buffer("coarse", coarse.contiguous(memory_format=torch.channels_last))
        self.register_buffer("guides", guides)
        # Interpolating by two matrix products is several times faster than the general kernel.
        self.register_buffer("rows", _interpolation(coarse.shape[2], inputs.shape[1]).T.clone())
        self.register_buffer("columns", _interpolation(coarse.shape[3], inputs.shape[2]))
        # Normalisation needs more than one value at the deepest level.
        levels = min(_LEVELS, (max(coarse.shape[2:]) - 1).bit_length() - 1)
        self.encoder = nn.ModuleList(_block(n) for n in [len(inputs)] + [_WIDTH] * levels)
        self.decoder = nn.ModuleList(_block(_WIDTH) for _ in range(levels))
        self.head = nn.Conv2d(_WIDTH, len(guides) + smooth_outputs, 1, bias=False)
        nn.init.zeros_(self.head.weight)  # so that the first step is the warm start itself

    def forward(self) -> tuple[Tensor, Tensor]:
        """The correction (H, W), and the smooth outputs (S, H, W)."""
        features, skips = self.coarse, list[Tensor]()
        for block in self.encoder:
            features = block(
                functional.avg_pool2d(features, 2, ceil_mode=True) if skips else features
            )
            skips.append(features)
        for block, skip in zip(self.decoder, reversed(skips[:-1]), strict=True):
            enlarged = functional.interpolate(features, skip.shape[2:], mode="bilinear")
            features = block(enlarged.add(skip, alpha=0.7))
        wide, count = self.head(features)[0].contiguous() @ self.columns, len(self.guides)
        return ((self.rows @ wide[:count]) * self.guides).sum(0), self.rows @ wide[count:]


def _block(inputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, _WIDTH, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight, _SLOPE)
    normalisation = nn.BatchNorm2d(_WIDTH, affine=False, track_running_stats=False)
    return nn.Sequential(convolution, normalisation, nn.LeakyReLU(_SLOPE, inplace=True))


def _interpolation(coarse_px: int, fine_px: int) -> Tensor:
    return functional.interpolate(torch.eye(coarse_px)[None], fine_px, mode="linear")[0]
