"""The trained networks. `model` says what their inputs and outputs mean."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from heatlight.decompose.default import encoder
from heatlight.decompose.default.features import COARSE_PLANES, PLANES, PREVIOUS_PLANES
from heatlight.decompose.default.operators import enlarged, pooled
from heatlight.decompose.default.trained import Lighting

EDGE_FIELDS, REGION_MAPS, DESCRIPTOR_VALUES = 5, 6, 16
POINT_VALUES = DESCRIPTOR_VALUES + 10
REFINER_PLANES, REFINER_OUTPUTS = 8, 5
_WIDTHS = (32, 48, 80, 112, 96)  # the predictor's, from half size down
_GUIDE_WIDTH, _SHARED_WIDTH = 128, 32

# Changes the predictor's features at the place that is named, such as "down2".
Guide = Callable[[str, Tensor], Tensor]


def unguided(place: str, features: Tensor) -> Tensor:
    return features


def _conv(inputs: int, width: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, width, size, stride, (size - 1) // 2)
    nn.init.normal_(conv.weight, std=gain / (inputs * size * size) ** 0.5)
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width, gain=1.4), _conv(width, width, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x).relu_()


class Predictor(nn.Module):
    """A U-Net. No layer works at full size, where a CPU would spend most of its time."""

    def __init__(self) -> None:
        super().__init__()
        widths, neighbours = _WIDTHS, list(pairwise(_WIDTHS))
        self.fine = _conv(PLANES, widths[0], 4, 2)
        self.coarse = _conv(COARSE_PLANES, widths[0], 1)
        self.previous = _conv(PREVIOUS_PLANES, widths[0], 1, gain=0.3)
        self.previous_halved = _conv(PREVIOUS_PLANES, widths[1], 3, 2, 0.3)
        self.stem = _conv(widths[0], widths[0], gain=1.4)
        self.halve = nn.ModuleList(_conv(fine, coarse, 3, 2, 1.4) for fine, coarse in neighbours)
        self.down = nn.ModuleList(map(_Residual, widths[1:]))
        self.deepest = _Residual(widths[-1])
        self.summary = _conv(sum(widths[2:]), 96, 1, gain=1.4)
        self.context = _conv(96, widths[-1], 1, gain=0.3)
        self.narrow = nn.ModuleList(_conv(coarse, fine, 1) for fine, coarse in neighbours)
        self.up = nn.ModuleList(_conv(fine, fine) for fine, _ in neighbours)
        self.refine = nn.ModuleList([nn.Identity(), *map(_Residual, widths[1:-1])])
        self.edges = _conv(widths[0], 8 * EDGE_FIELDS, 1, gain=0.1)
        self.regions = _conv(widths[1], REGION_MAPS + DESCRIPTOR_VALUES, 1, gain=0.3)
        self.lighting = _conv(96, len(Lighting), 1, gain=0.1)

    def forward(
        self, planes: Tensor, coarse_planes: Tensor, previous: Tensor | None, guide: Guide
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Edges (B, 2 * EDGE_FIELDS, H, W), regions at quarter size, and the lighting's logits."""
        x = self.fine(planes).add_(self.coarse(coarse_planes))
        if previous is not None:
            x = x.add_(self.previous(previous))
        levels = [self.stem(x.relu_()).relu_()]
        for index, (halve, block) in enumerate(zip(self.halve, self.down, strict=True)):
            x = halve(levels[-1])
            if index == 0 and previous is not None:
                x = x.add_(self.previous_halved(previous))
            levels.append(guide(f"down{index + 1}", block(x.relu_())))
        levels[-1] = self.deepest(levels[-1])
        # The whole picture says how its light is coloured, and how well the thermal image follows.
        means = [functional.adaptive_avg_pool2d(level, 1) for level in levels[2:]]
        summary = self.summary(torch.cat(means, 1)).relu()
        levels[-1] = levels[-1] + self.context(summary)
        for index in reversed(range(len(self.up))):
            above = enlarged(self.narrow[index](levels[index + 1]), 2, levels[index], "nearest")
            x = self.refine[index](self.up[index](above + levels[index]).relu_())
            levels[index] = guide(f"up{index}", x)
        edges = functional.pixel_shuffle(self.edges(levels[0]).contiguous(), 2)
        return edges, self.regions(levels[1]), self.lighting(summary).flatten(1)


class _Fusion(nn.Module):
    """Corrects one level of the predictor by each patch, and by what it found in similar ones."""

    def __init__(self, level: int) -> None:
        super().__init__()
        width, heads = _WIDTHS[level], len(encoder.TAPPED_BLOCKS)
        self.stride = 2 ** (3 - level)  # down to about a patch
        self.shared = _conv(width, _SHARED_WIDTH, 1)
        self.coarse = _conv(_GUIDE_WIDTH + heads * _SHARED_WIDTH, width, 1)
        # The second starts at zero, so that training starts from the predictor's own result.
        self.first, self.second = _conv(width, width), _conv(width, width, gain=0)

    def forward(self, x: Tensor, patches: Tensor, attention: Tensor) -> Tensor:
        count, _, rows, columns = patches.shape
        own = self.shared(pooled(x, self.stride))
        own = functional.interpolate(own, (rows, columns), mode="bilinear")
        own = own.flatten(2).transpose(1, 2)[:, None]
        others = (attention @ own - own).transpose(2, 3).reshape(count, -1, rows, columns)
        coarse = self.coarse(torch.cat([patches, others], 1))
        coarse = functional.interpolate(coarse, x.shape[2:], mode="bilinear")
        return self.second(self.first(x).add_(coarse).relu_()).add_(x).relu_()


class Adapter(nn.Module):
    """Guides the predictor by the encoder's embedding. The predictor also works without it."""

    def __init__(self) -> None:
        super().__init__()
        heads, places = len(encoder.TAPPED_BLOCKS), ("down2", "down3", "up3", "up2", "up1")
        self.narrow = _conv(heads * encoder.WIDTH, _GUIDE_WIDTH, 1)
        self.borders = _conv(2 * heads, _GUIDE_WIDTH)
        self.mix = _Residual(_GUIDE_WIDTH)
        self.sharpness = nn.Parameter(torch.ones(heads, 1, 1))
        self.fusions = nn.ModuleDict({place: _Fusion(int(place[-1])) for place in places})

    def forward(self, embedding: Tensor) -> Guide:
        count, _, rows, columns = embedding.shape
        blocks = embedding.reshape(count, -1, encoder.WIDTH, rows, columns)
        # The cosine distance to the next patch along each axis marks the borders of objects.
        along_x = (blocks[..., 1:] - blocks[..., :-1]).square().sum(2)
        along_y = (blocks[..., 1:, :] - blocks[..., :-1, :]).square().sum(2)
        borders = [functional.pad(along_x, (0, 1)), functional.pad(along_y, (0, 0, 0, 1))]
        patches = self.narrow(embedding * encoder.WIDTH**0.5)
        patches = self.mix((patches + self.borders(2 * torch.cat(borders, 1) - 1.5)).relu())
        similarity = blocks.flatten(3).transpose(2, 3) @ blocks.flatten(3)
        attention = (8 * similarity * self.sharpness).softmax(3)

        def guide(place: str, features: Tensor) -> Tensor:
            is_fused = place in self.fusions
            return self.fusions[place](features, patches, attention) if is_fused else features

        return guide


class PairNetwork(nn.Module):
    """For (..., POINT_VALUES) brighter and darker points, (..., 2, 3) logits: that the brighter
    one's albedo is lower, equal or higher, and then the same for its shading.
    """

    def __init__(self) -> None:
        super().__init__()
        self.brighter = nn.Linear(POINT_VALUES - 2, 64)
        self.difference, self.distance = (nn.Linear(POINT_VALUES, 64) for _ in range(2))
        self.rest = nn.Sequential(nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 6))

    def forward(self, brighter: Tensor, darker: Tensor) -> Tensor:
        difference = brighter - darker
        hidden = self.brighter(brighter[..., :-2])  # where a pair lies in the picture is left out
        hidden = hidden + self.difference(difference) + self.distance(difference.abs())
        return self.rest(hidden).unflatten(-1, (2, 3))


class Refiner(nn.Module):
    """A small U-Net that sees only a few dozen pixels around, so that it can run in tiles."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 48)  # from half size down
        neighbours = list(pairwise(widths))
        self.fine = _conv(REFINER_PLANES, 2 * widths[0], 4, 2)
        self.stem = _conv(2 * widths[0], widths[0], 1, gain=1.4)
        self.halve = nn.ModuleList(_conv(fine, coarse, 3, 2, 1.4) for fine, coarse in neighbours)
        self.down = nn.ModuleList([_conv(widths[1], widths[1], gain=1.4), _Residual(widths[2])])
        self.narrow = nn.ModuleList(_conv(coarse, fine, 1) for fine, coarse in neighbours)
        self.up = nn.ModuleList(_conv(fine, fine) for fine, _ in neighbours)
        self.widen = _conv(widths[0], 2 * widths[0], 1)
        self.head = _conv(2 * widths[0], 4 * REFINER_OUTPUTS, 1, gain=0.05)

    def forward(self, planes: Tensor) -> Tensor:
        fine = self.fine(planes)
        levels = [self.stem(fine.relu()).relu_()]
        for halve, block in zip(self.halve, self.down, strict=True):
            levels.append(block(halve(levels[-1]).relu_()).relu())
        x = levels.pop()
        for index in reversed(range(len(self.up))):
            above = enlarged(self.narrow[index](x), 2, levels[index], "nearest")
            x = self.up[index](above + levels[index]).relu_()
        return functional.pixel_shuffle(self.head(self.widen(x).add_(fine).relu_()).contiguous(), 2)
