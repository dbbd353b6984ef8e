"""DINOv2-small (Oquab et al., 2023), a vision transformer that learned from real photographs.

Its patches are alike where they show one material, whatever the light on it. It is never trained
here, and `pretrained` fetches its weights.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default.constants import PATCH_PX
from heatlight.decompose.default.operators import constant, grey, quantiles

WIDTH = 384
TAPPED_BLOCKS = (5, 8, 11)  # from texture to whole objects
_HEADS, _TRAINED_PATCHES = 6, 37
_USUAL_RGB, _USUAL_SPREAD = (0.485, 0.456, 0.406), 0.226  # of the pictures that it learned from

Weights = Mapping[str, Tensor]


def embed(visible: Tensor, weights: Weights) -> Tensor:
    """Linear RGB with sides of whole patches, to (B, WIDTH for each tapped block, rows, columns).

    Each picture's mean is removed, since that is where simulated scenes differ most from real ones.
    """
    level = grey(visible)
    white = 1.25 * quantiles(level, level > 0, [0.97])[0] + 1e-30
    picture = (visible / white).clamp(0, 1) ** (1 / 2.2)
    picture = (picture - constant(_USUAL_RGB, visible)[:, None, None]) / _USUAL_SPREAD
    kernel, bias = _layer(weights, "embeddings.patch_embeddings.projection")
    patches = functional.conv2d(picture.to(kernel.dtype), kernel, bias, PATCH_PX)
    count, _, rows, columns = patches.shape
    summary, places = weights["embeddings.position_embeddings"].split([1, _TRAINED_PATCHES**2], 1)
    places = places.transpose(1, 2).reshape(1, WIDTH, _TRAINED_PATCHES, _TRAINED_PATCHES)
    places = places.cpu() if places.is_mps else places  # which long had no bicubic
    places = functional.interpolate(places, (rows, columns), mode="bicubic").to(patches.device)
    summary = (summary + weights["embeddings.cls_token"]).expand(count, 1, WIDTH)
    tokens, tapped = torch.cat([summary, (patches + places).flatten(2).transpose(1, 2)], 1), []
    for index in range(TAPPED_BLOCKS[-1] + 1):
        tokens = _block(tokens, weights, f"encoder.layer.{index}")
        if index in TAPPED_BLOCKS:
            found = _normalised(tokens[:, 1:], weights, "layernorm").float()
            tapped.append(functional.normalize(found - found.mean(1, keepdim=True), dim=2))
    return torch.cat(tapped, 2).transpose(1, 2).reshape(count, -1, rows, columns)


def _block(tokens: Tensor, weights: Weights, name: str) -> Tensor:
    def linear(x: Tensor, part: str) -> Tensor:
        # As a matrix, so that ONNX Runtime multiplies by the weights without transposing them.
        flat = functional.linear(x.flatten(0, 1), *_layer(weights, f"{name}.{part}"))
        return flat.reshape(x.shape[0], x.shape[1], -1)

    x = _normalised(tokens, weights, f"{name}.norm1")
    in_heads = x.shape[0], -1, _HEADS, WIDTH // _HEADS
    query, key, value = (
        linear(x, f"attention.attention.{part}").reshape(in_heads).transpose(1, 2)
        for part in ("query", "key", "value")
    )
    x = functional.scaled_dot_product_attention(query, key, value)
    x = linear(x.transpose(1, 2).flatten(2), "attention.output.dense")
    tokens = tokens + x * weights[f"{name}.layer_scale1.lambda1"]
    x = functional.gelu(linear(_normalised(tokens, weights, f"{name}.norm2"), "mlp.fc1"))
    return tokens + linear(x, "mlp.fc2") * weights[f"{name}.layer_scale2.lambda1"]


def _normalised(tokens: Tensor, weights: Weights, name: str) -> Tensor:
    return functional.layer_norm(tokens, (WIDTH,), *_layer(weights, name), eps=1e-6)


def _layer(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]
