"""The encoder-decoder of Double-DIP (Gandelsman et al., 2019), which the paper builds on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTHS = (8, 16, 32, 64, 128)
_SKIP_WIDTHS = (0, 0, 0, 4, 4)
_KERNEL_PX = 5
NOISE_CHANNELS = 8
# Five halvings must leave more than one value for batch normalisation.
SMALLEST_SIDE_PX = 64


class PaperNetwork(nn.Module):
    """Noise (1, NOISE_CHANNELS, H, W) to (1, channels, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = _Level(NOISE_CHANNELS, depth=0)
        self.head = nn.Conv2d(_WIDTHS[0], channels, 1)

    def forward(self, noise: Tensor) -> Tensor:
        return self.head(self.body(noise))


class _Level(nn.Module):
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
