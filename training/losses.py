"""How wrong the model is on a batch. Each function returns its losses by name, already weighted."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default.constants import PATCH_PX
from heatlight.decompose.default.encoder import WIDTH, embed
from heatlight.decompose.default.model import (
    Model,
    Prediction,
    at_pairs,
    colour_planes,
    encoder_on,
    equal_within,
)
from heatlight.decompose.default.operators import blur, box_blur, enlarged, gradients, resized
from heatlight.decompose.default.trained import Lighting
from heatlight.decompose.sampling import partners
from training.batches import Batch
from training.chance import Chance

Losses = dict[str, Tensor]
_PIXELS_PER_PAIR = 16
_SKY_WEIGHT = 0.1
_SAME_HUE = 0.12  # of chroma


def predictor_sizes(chance: Chance) -> tuple[float, int | None, bool]:
    """The last arguments of `predictor_losses`.

    A fine pass has the grid's embedding, so its patches cover more of its pixels.
    """
    patch_px = int(chance.choice([14, 14, 19, 19, 27, 39])) if chance.happens(0.8) else None
    is_first_guided = patch_px is not None and chance.happens(0.3)
    return float(chance.choice([0.5, 0.625, 0.625, 0.75, 1])), patch_px, is_first_guided


def predictor_losses(
    model: Model, batch: Batch, first_scale: float, patch_px: int | None, is_first_guided: bool
) -> Losses:
    """Two passes, as `ddip` makes them: the second is mirrored, larger, and sees the first.

    It mostly has the embedding too. The first may have it, as `ddip` also corrects guided passes.
    """
    embedding = None if patch_px is None else _embedding(batch, patch_px)
    smaller = batch.shrunk(first_scale).mirrored()
    first = model.predict(*smaller[:3], embedding=embedding.flip(3) if is_first_guided else None)
    previous = resized(first.log_shading.detach().flip(3), batch.visible.shape[2:])
    # On real walls, a coarser pass often takes these for windows.
    outside = 1.001 - (3 * box_blur(batch.plain_shadows)).clamp(max=1)
    mistaken = batch.plain_shadows * (_uniform(batch) < 0.55)
    previous = previous.lerp(blur(previous * outside, 9) / blur(outside, 9), mistaken)
    second = model.predict(*batch[:3], previous=previous, embedding=embedding)
    one, other = _pass_losses(model, first, smaller), _pass_losses(model, second, batch)
    return {name: 0.5 * one[name] + other[name] for name in one}


def _embedding(batch: Batch, patch_px: int) -> Tensor:
    """On a real wall the encoder takes a plain shadow for a window. So it is often shown some other
    dark thing there, and the predictor learns when to overrule it.
    """
    other, device = batch.visible.roll(1, 0).flip(2), batch.visible.device
    other = other * batch.visible.mean((1, 2, 3), True) / (other.mean((1, 2, 3), True) + 1e-6)
    other = 0.1 * 5 ** _uniform(batch) * other.lerp(other.mean((1, 2, 3), True), _uniform(batch))
    shown = batch.visible.lerp(other, batch.plain_shadows * (_uniform(batch) < 0.7))
    shape = [PATCH_PX * round(side / patch_px) for side in batch.visible.shape[2:]]
    embedding = embed(resized(shown, shape), encoder_on(device, quickest_type(device)))
    # Real scenes have features that these lack. Noise teaches the adapter to ignore those.
    noise = _uniform(batch, 0, 0.5)
    embedding = embedding + noise * WIDTH**-0.5 * torch.randn_like(embedding)
    return embedding / (1 + noise.square()).sqrt()


def _uniform(batch: Batch, low: float = 0, high: float = 1) -> Tensor:
    """A random number for each sample, as (B, 1, 1, 1)."""
    return batch.visible.new_empty(len(batch.visible), 1, 1, 1).uniform_(low, high)


def quickest_type(device: torch.device) -> torch.dtype:
    is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native or device.type == "cuda" else torch.float32


def _pass_losses(model: Model, found: Prediction, batch: Batch) -> Losses:
    """Logarithms of brightness are in units of the photograph's contrast."""
    features = found.features
    with torch.no_grad():
        clean, albedo = (colour_planes(x / features.floor) for x in (batch.clean, batch.albedo))
        light = clean - albedo
        truth = light[:, :1] / features.contrast
        true_gradients, towards = gradients(truth), gradients(albedo[:, :1]).sign()
        # Among leaves no one can tell the layers apart, and trying would use up the network.
        # The blur is wide, so that a thin shadow does not count as leaves.
        clutter = blur(true_gradients.abs().sum(1, keepdim=True), 8) / 0.35
        weight = _weight(batch, clean) * (0.3 + 0.9 / (1 + clutter.square()))
        # One object on black counts as much as a scene that fills the frame.
        weight = weight / features.is_lit.mean((2, 3), True).clamp(min=0.3)
        coarse_weight = _quartered(weight)
        unlit = _quartered(torch.cat([batch.is_sky, batch.has_own_heat], 1))
    miss = found.shading_gradients - true_gradients
    error = _centred(found.log_shading / features.contrast - truth, weight)
    cast = found.network_tint * light[:, :1] - light[:, 1:]
    is_judged = (batch.lighting != Lighting.INVERTED)[:, None, None, None]
    # The error to expect is that of a pixel against its surroundings.
    absolute = error.detach() * features.contrast
    around = _around(_quartered(absolute), coarse_weight, 3.75)
    local = _quartered((absolute - enlarged(around, 4, absolute)).abs())
    return {
        "gradients": 4.0 * (_tempered(miss.abs(), 0.03) * weight).mean(),
        "detail": 1.5 * (_cautious(gradients(error), towards, 0.15) * weight).mean(),
        "whole": (error.abs() * weight).mean(),
        "level": 0.25 * (_centred(found.level - truth, weight).abs() * weight).mean(),
        "tint": 2.0 * (cast.abs() * weight).mean(),
        "uncertainty": 0.02
        * (_laplace_nll(miss.detach().abs() + 0.002, found.log_uncertainty) * weight).mean(),
        "error": 0.04 * (_laplace_nll(local + 0.005, found.log_error) * coarse_weight).mean(),
        "unlit": 0.4
        * functional.binary_cross_entropy_with_logits(found.unmodelled_logits, unlit, is_judged),
        "lighting": 0.08 * functional.cross_entropy(found.lighting_logits, batch.lighting),
        **_pair_losses(model, found, [albedo, truth, weight], [error, cast]),
    }


def _pair_losses(
    model: Model, found: Prediction, known: list[Tensor], errors: list[Tensor]
) -> Losses:
    """Pairs of one material, or under one light, count most: people judge a result by those."""
    (albedo, truth, weight), (error, cast), features = known, errors, found.features
    height, width = weight.shape[2:]
    table, count = _many_pairs(width, height, weight.device), height * width // _PIXELS_PER_PAIR
    chosen = torch.randint(len(table), (len(weight), count), device=weight.device)
    pairs = table[chosen].transpose(1, 2).contiguous()
    with torch.no_grad():
        relative = torch.cat([features.log_grey, albedo[:, :1]], 1) / features.contrast
        planes = box_blur(torch.cat([relative, truth, albedo[:, 1:]], 1))
        pairs = torch.where(_across(planes[:, :1], pairs) < 0, pairs.flip(1), pairs)
        contrast, layers, hues = _across(planes, pairs).split([1, 2, 2], 1)
        layers = layers / equal_within(contrast)
        one_material, one_light = (-layers.abs()).exp().split(1, 1)
        # Two things that are as light as each other only by chance differ in colour.
        one_material = one_material * (-hues.norm(dim=1, keepdim=True) / _SAME_HUE).exp()
        # Faint pairs are many, and would teach it to change nothing. In a picture with few clear
        # pairs of one kind, such as one car on a road, each of those counts for more.
        importance, kinds = at_pairs(weight, pairs).prod(2), torch.cat([one_material, one_light], 1)
        clear = importance * (2 * contrast).tanh().square() * kinds
        shadow, paint = (1.5 * clear / (clear.mean(2, keepdim=True) + 0.01).sqrt()).split(1, 1)
        importance = 0.3 * importance + shadow + paint
        orders = 1 + (layers > 1).long() - (layers < -1).long()
    labelled = slice(pairs.shape[2] // 3)
    logits = model.order_logits(found, pairs[..., labelled]).permute(0, 3, 2, 1)
    labels = functional.cross_entropy(logits, orders[..., labelled], reduction="none")
    miss = _across(box_blur(error), pairs)
    # On real scenes it hedges more than on these, so paint lost and shadow left cost more than
    # going too far.
    charge = importance + miss.sign() * (0.45 * paint - 0.55 * shadow)
    return {
        "pairs": 3.6 * (_tempered(miss.abs(), 0.4) * charge).mean(),
        "cast": 2.0 * (_across(cast, pairs).abs() * importance).mean(),
        "labels": 0.26 * (labels * importance[..., labelled]).mean(),
    }


@cache
def _many_pairs(width: int, height: int, device: torch.device) -> Tensor:
    """(N, 2) flat indices."""
    chance = Chance(8)
    first = chance.integers(0, (width, height), (8 * height * width, 2))
    ends = np.stack([first, partners(first, (width, height), (3, 0.85 * width), chance)], 1)
    return torch.from_numpy(ends @ [1, width]).to(device)


def refiner_sizes(chance: Chance) -> tuple[float, bool]:
    """The last arguments of `refiner_losses`. A large photograph is refined several times."""
    return float(chance.choice([0.4375, 0.5, 0.625, 0.75, 0.875, 1, 1])), chance.happens(0.4)


def refiner_losses(model: Model, batch: Batch, scale: float, has_two_levels: bool) -> Losses:
    """The refiner is given what the predictor finds on fewer pixels, as in use."""
    levels = [batch.shrunk(0.5), batch] if has_two_levels else [batch]
    with torch.no_grad():
        coarse = levels[0].shrunk(scale)
        found = model.predict(*coarse[:3])
        floor = found.features.floor
        # Real stone and bark lose more of their texture than these do.
        albedo = colour_planes(coarse.albedo / floor)[:, :1]
        texture = albedo - blur(albedo, 0.8).lerp(blur(albedo, 3), _uniform(batch))
        lost = _uniform(batch, 0.15, 0.7) * (_uniform(batch) < 0.3)
        shading = found._replace(log_shading=found.log_shading + lost * texture).colour_shading()
        known = [_known(level, floor) for level in levels]
        shading = resized(shading, levels[0].visible.shape[2:])
        # One pass on a small picture mostly errs in ways that no refiner could mend.
        shading = shading.where(_uniform(batch) < 0.4, _nearly_right(batch, shading, *known[0]))
    total: Losses = {}
    for level, (truth, albedo, weight) in zip(levels, known, strict=True):
        given = resized(shading.detach(), level.visible.shape[2:])
        shading = model.refine(level.visible / floor, given)
        losses = _band_losses(shading - truth, albedo, weight)
        # What is wider than it can see stays as the predictor left it.
        losses["drift"] = 0.3 * blur(shading - given, 12).abs().mean()
        total = {name: total.get(name, 0) + loss / len(levels) for name, loss in losses.items()}
    return total


def _nearly_right(
    batch: Batch, found: Tensor, truth: Tensor, albedo: Tensor, weight: Tensor
) -> Tensor:
    """As the ensemble leaves it: edges are often soft and follow the texture, and paint shows."""
    # A black backdrop has no true shading.
    right = found.lerp(truth + _around(found - truth, weight, 8), (2 * weight).clamp(max=1))
    softness = _uniform(batch, -1.3, 1)
    soft = right.lerp(blur(right, 1), (1 + softness).clamp(0, 1))
    soft = soft.lerp(blur(right, 2.5), softness.relu())
    slope = gradients(blur(soft[:, :1], 1.4)).norm(dim=1, keepdim=True)
    at_edges, surroundings = (blur(slope, 2) / 0.1).clamp(max=1), blur(albedo, 6)
    texture = blur(albedo, 1.4) - surroundings
    texture = texture / (1 + 10 * blur(texture.square(), 3))  # an object's outline is not followed
    taken = _uniform(batch, -0.5, 1.5).relu() * at_edges * texture
    taken += _uniform(batch, -0.2, 0.2).relu() * (albedo - surroundings)
    soft[:, :1] += taken * weight
    return soft


def _band_losses(error: Tensor, albedo: Tensor, weight: Tensor) -> Losses:
    """On the error's gradients at three scales, for brightness and for colour."""
    grey = colour = error.new_zeros(())
    for share in (1.0, 0.7, 0.4):
        # A step onto a black backdrop has no true shading, and would teach it a bright rim.
        weight = -functional.max_pool2d(-weight, 3, 1, 1)
        towards, missed = gradients(albedo).sign(), gradients(error[:, :1])
        # A square finds the rare lines along shadows' edges, which the eye finds first.
        lines = functional.huber_loss(missed, torch.zeros_like(missed), "none", 0.15)
        grey = grey + share * ((_cautious(missed, towards, 0.3) + 4 * lines) * weight).mean()
        colour = colour + share * (gradients(error[:, 1:]).abs() * weight).mean()
        error, albedo, weight = (functional.avg_pool2d(x, 2) for x in (error, albedo, weight))
    return {"grey": 4 * grey, "colour": 8 * colour}


def _known(batch: Batch, floor: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The true colour shading, the log albedo and each pixel's weight.

    In shade the first also takes the colour noise, which the albedo would show as blotches.
    """
    noisy, clean, albedo = (
        colour_planes(x / floor) for x in (batch.visible, batch.clean, batch.albedo)
    )
    brightness, chroma = (clean - albedo).split([1, 2], 1)
    noise = (noisy - clean)[:, 1:] * (1 - brightness.exp()).relu()
    return torch.cat([brightness, chroma + noise], 1), albedo[:, :1], _weight(batch, clean)


def _weight(batch: Batch, clean: Tensor) -> Tensor:
    """Little near black, in the sky and at night, and nothing where the thermal image lies."""
    lighting = batch.lighting[:, None, None, None]
    weight = (1 - (-clean[:, :1]).exp()) * (1 - (1 - _SKY_WEIGHT) * batch.is_sky)
    return weight * (lighting != Lighting.INVERTED) * (1 - 0.8 * (lighting == Lighting.NIGHT))


def _cautious(miss: Tensor, albedo_sign: Tensor, caution: float) -> Tensor:
    """The absolute miss of a difference in shading, but more where it has taken the albedo's."""
    return miss.abs() + (caution * albedo_sign) * miss


def _tempered(error: Tensor, knee: float) -> Tensor:
    """Absolute, and a root beyond the knee, so that it pays to decide an edge and not to hedge."""
    return 2 * knee * ((1 + error / knee).sqrt() - 1)


def _laplace_nll(error: Tensor, log_expected: Tensor) -> Tensor:
    return error * (-log_expected).exp() + log_expected


def _across(planes: Tensor, pairs: Tensor) -> Tensor:
    return torch.sub(*at_pairs(planes, pairs).unbind(2))


def _around(images: Tensor, weight: Tensor, sigma_px: float) -> Tensor:
    return blur(images * weight, sigma_px) / (blur(weight, sigma_px) + 1e-3)


def _centred(error: Tensor, weight: Tensor) -> Tensor:
    return error - (error * weight).mean((2, 3), True) / (weight.mean((2, 3), True) + 1e-6)


def _quartered(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 4)
