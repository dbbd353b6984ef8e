"""Image operators on (B, C, H, W) tensors, each of which can be exported to ONNX.

A field is (B, 2, H, W): along x, then along y.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default import constants

_SAMPLE_STRIDE_PX = 5


def constant(values: Sequence[float] | Sequence[tuple[float, ...]], like: Tensor) -> Tensor:
    """`like.new_tensor`, but made only once, since a copy to a GPU waits for all its work."""
    return _constant(tuple(values), like.dtype, like.device)


@cache
@torch.inference_mode(False)
def _constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=dtype, device=device)


def grey(rgb: Tensor) -> Tensor:
    """The mean over channels, as a sum, since ONNX Runtime is slow to reduce that axis."""
    red, green, blue = rgb.split(1, 1)
    return (red + green + blue) / 3


def blur(images: Tensor, sigma_px: float) -> Tensor:
    """Gaussian. A wide one works at half the size, where it costs an eighth."""
    if sigma_px > 1.5:
        return enlarged(blur(pooled(images, 2), (sigma_px**2 / 4 - 0.25) ** 0.5), 2, images)
    radius = math.ceil(2.3 * sigma_px)
    taps = [math.exp(-0.5 * (k / sigma_px) ** 2) for k in range(-radius, radius + 1)]
    return _filtered(images, [tap / sum(taps) for tap in taps], 1)


def pooled(images: Tensor, factor: int) -> Tensor:
    """The mean of each block. Older ONNX Runtimes must be told that the last ones may be short."""
    return functional.avg_pool2d(images, factor, ceil_mode=True, count_include_pad=False)


def pyramid_down(images: Tensor) -> Tensor:
    return _filtered(images, [tap / 16 for tap in (1, 4, 6, 4, 1)], 2)


def box_blur(images: Tensor) -> Tensor:
    return _filtered(images, [1 / 3] * 3, 1)


def _filtered(images: Tensor, taps: list[float], stride: int) -> Tensor:
    count, channels = int(images.shape[0]), int(images.shape[1])
    line = constant(taps, images)
    kernel = torch.outer(line, line).expand(count * channels, 1, -1, -1)
    padded = functional.pad(images, (len(taps) // 2,) * 4, "replicate").flatten(0, 1)[None]
    filtered = functional.conv2d(padded, kernel, stride=stride, groups=count * channels)
    return filtered.reshape(count, channels, filtered.shape[2], filtered.shape[3])


def enlarged(images: Tensor, factor: int, like: Tensor, mode: str = "bilinear") -> Tensor:
    """Cut to the size of `like`, whose sides need not be multiples of `factor`."""
    larger = functional.interpolate(images, scale_factor=float(factor), mode=mode)
    return larger[..., : like.shape[2], : like.shape[3]]


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    """To (H, W): averaged when shrunk, and interpolated linearly when enlarged."""
    if tuple(shape) == images.shape[2:]:
        return images
    is_shrunk = shape[1] < images.shape[3]
    return functional.interpolate(images, tuple(shape), mode="bilinear", antialias=is_shrunk)


def median_filter(images: Tensor) -> Tensor:
    """The median of five rows' medians of five, which is close to that of the 5 x 5 window."""
    images = functional.pad(images, (2, 2, 2, 2), "replicate")
    windows = [slice(k, k - 4 or None) for k in range(5)]
    images = _median_of_five(*(images[..., window] for window in windows))
    return _median_of_five(*(images[..., window, :] for window in windows))


def _median_of_five(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor) -> Tensor:
    f, g = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
    return f.minimum(g).maximum(f.maximum(g).minimum(e))


def slopes(images: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along x and y, which lie on the pixels."""
    half = functional.pad(images / 2, (1, 1, 1, 1), "replicate")
    return half[..., 1:-1, 2:] - half[..., 1:-1, :-2], half[..., 2:, 1:-1] - half[..., :-2, 1:-1]


def gradients(image: Tensor) -> Tensor:
    """The field of an image's forward differences, which are zero in the last column and row."""
    along_x, along_y = _differences(image)
    return torch.cat([functional.pad(along_x, (0, 1)), functional.pad(along_y, (0, 0, 0, 1))], 1)


def _differences(image: Tensor) -> tuple[Tensor, Tensor]:
    return image[..., 1:] - image[..., :-1], image[..., 1:, :] - image[..., :-1, :]


def quantiles(image: Tensor, where: Tensor, shares: list[float]) -> tuple[Tensor, ...]:
    """(B, 1, 1, 1) for each share, of the pixels where `where` is true; 0 if there are none."""
    values, chosen = (_sampled(x) for x in (image, where))
    count = chosen.to(values.dtype).sum(1, keepdim=True)
    ordered = torch.where(chosen, values, 1e30).sort(1).values
    found = ordered.gather(1, (count * constant(shares, values)).long())
    return torch.where(count > 0, found, 0.0)[..., None, None].split(1, 1)


def weighted_median(image: Tensor, weight: Tensor, otherwise: Tensor | float) -> Tensor:
    """(B, 1, 1, 1). Every second row and column is enough."""
    ordered, order = image[..., ::2, ::2].flatten(1).sort(1)
    running = weight[..., ::2, ::2].flatten(1).gather(1, order).cumsum(1)
    total = running[:, -1:]
    found = ordered.gather(1, (running < total / 2).long().sum(1, keepdim=True))
    return torch.where(total[..., None, None] > 0, found[..., None, None], otherwise)


def _sampled(image: Tensor) -> Tensor:
    return image[..., ::_SAMPLE_STRIDE_PX, ::_SAMPLE_STRIDE_PX].flatten(1)


def integrate(field: Tensor, weight: Tensor) -> Tensor:
    """The zero-mean image whose gradients fit a field with the least weighted absolute error.

    Least squares alone would smear each wrong gradient into a halo. This is ADMM: each round is a
    screened Poisson equation, solved by the DCT, and the dual variable is bounded by the weight.
    """
    (rows, down), (columns, across) = (_dct(field.shape[axis], field) for axis in (2, 3))
    eigenvalues = down[:, None] + across
    inverse = (eigenvalues > 0) / (eigenvalues + constants.LEVEL_REACH_PX**-2)

    def poisson(along_x: Tensor, along_y: Tensor) -> Tensor:
        along_x = functional.pad(along_x, (1, 1, 0, 0))
        along_y = functional.pad(along_y, (0, 0, 1, 1))
        divergence = (
            along_x[..., 1:] - along_x[..., :-1] + along_y[..., 1:, :] - along_y[..., :-1, :]
        )
        return rows.T @ (((rows @ (divergence @ columns.T)) * -inverse) @ columns)

    wanted, bounds = ((x[:, :1, :, :-1], x[:, 1:, :-1]) for x in (field, weight))
    image, duals = poisson(*wanted), [torch.zeros_like(x) for x in wanted]
    for _ in range(constants.ADMM_ROUNDS):
        targets = []
        for axis, difference in enumerate(_differences(image)):
            shifted = difference + duals[axis]
            residual, bound = shifted - wanted[axis], bounds[axis]
            # This clamps the residual to the bound, and is quicker to differentiate than `clamp`.
            duals[axis] = (residual + bound).relu() - (residual - bound).relu() - bound
            targets.append(shifted.sub(duals[axis], alpha=2))
        image = poisson(*targets)
    return image


def _dct(side: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The orthonormal DCT's matrix, and the eigenvalues of the Laplacian along that side."""
    k = torch.arange(side, device=like.device).to(like.dtype)
    length = k[-1] + 1
    # Reduce the phase modulo a period while it is a whole number, to keep float32 exact.
    phase, turn = (2 * k + 1) * k[:, None], 4 * length
    phase = phase - turn * (phase / turn).floor()
    scale = ((1 + k.clamp(max=1)) / length).sqrt()
    matrix = (phase * (2 * math.pi / turn)).cos() * scale[:, None]
    return matrix, 4 * (math.pi * k / (2 * length)).sin().square()
