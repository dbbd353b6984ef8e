"""How wrong the networks are on a batch."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from heatlight.decompose.default import outputs
from heatlight.decompose.default.lighting import Lighting
from training.batches import Batch
from training.networks import PairNetwork
from training.solving import solve

WEIGHTS = {
    "gradients": 4.0,
    "pairs": 2.1,
    "whole": 0.7,
    "level": 0.25,
    "tint": 2.0,
    "cast": 2.0,
    "gradient_error": 0.02,
    "error": 0.04,
    "not_from_light": 0.15,
    "lighting": 0.05,
    "labels": 0.13,
}
_TEMPERED_FROM = 0.3


def losses(
    answers: tuple[Tensor, ...], pair_network: PairNetwork, batch: Batch
) -> tuple[dict[str, Tensor], Tensor]:
    """Each loss, and the log shading that the answers give."""
    edges, regions, lighting = (answer.contiguous().float() for answer in answers)
    truth, weight = batch["log_shading"], batch["weight"]
    fields = edges.chunk(outputs.EDGE_FIELDS, 1)
    wanted = fields[outputs.SHARP_LOGIT].sigmoid() * batch["sharp_gradients"]
    wanted = wanted.addcmul(fields[outputs.SLOW_LOGIT].sigmoid(), batch["slow_gradients"])
    wanted = wanted.add(fields[outputs.HIDDEN_GRADIENT], alpha=outputs.HIDDEN_SCALE)
    belief = (fields[outputs.CLOSED_FORM_LOGIT] + outputs.CLOSED_FORM_OFFSET).sigmoid()
    miss = wanted.lerp(batch["closed_form_gradients"], belief) - batch["true_gradients"]
    level = regions[:, outputs.LEVEL]
    log_miss = fields[outputs.LOG_GRADIENT_ERROR] + outputs.LOG_GRADIENT_ERROR_OFFSET
    # The solve works as well on the errors. Those in a black surround do not count.
    is_lit = batch["is_lit"]
    log_shading = truth + solve(
        functional.pixel_shuffle(miss, 2) * is_lit[:, None],
        functional.pixel_shuffle(outputs.FIRMNESS * (-log_miss.clamp(-7, 2)).exp(), 2),
        _centred(_enlarged(level) - truth, is_lit) * is_lit,
    )

    miss, edge_weight = miss.abs(), batch["edge_weight"]
    error = _centred(log_shading - truth, weight)
    coarse_weight = batch["coarse_weight"]
    tint = outputs.TINT_SCALE * _enlarged(regions[:, outputs.TINT])
    cast = tint * (truth * batch["contrast"])[:, None] - batch["light_chroma"]
    is_judged = (batch["lighting"] != Lighting.INVERTED)[:, None, None, None]
    not_from_light = functional.binary_cross_entropy_with_logits(
        regions[:, outputs.SKY_LOGIT : outputs.OWN_HEAT_LOGIT + 1],
        batch["not_from_light"],
        is_judged,
    )
    labelled = batch["pairs"][..., : batch["pairs"].shape[-1] // 2]
    description = regions[:, outputs.DESCRIPTION]
    ends = point_values(log_shading.detach(), tint.detach(), description, batch, labelled)
    logits = pair_network(*(end.flatten(0, 1) for end in ends)).unflatten(0, (len(level), -1))
    return {
        "gradients": (miss * edge_weight).mean(),
        "whole": (error.abs() * weight).mean(),
        "level": (
            _centred(level - batch["coarse_shading"], coarse_weight).abs() * coarse_weight
        ).mean(),
        "tint": (cast.abs() * weight[:, None]).mean(),
        "gradient_error": (_surprise(miss.detach() + 0.002, log_miss) * edge_weight).mean(),
        "error": _error_loss(
            error.detach() * batch["contrast"], regions[:, outputs.LOG_ERROR], coarse_weight
        ),
        "not_from_light": 2 * not_from_light,
        "lighting": functional.cross_entropy(lighting.flatten(1), batch["lighting"]),
        **_pair_losses(log_shading, cast, logits, batch),
    }, log_shading.detach()


def _pair_losses(
    log_shading: Tensor, cast: Tensor, logits: Tensor, batch: Batch
) -> dict[str, Tensor]:
    pairs, importance, count = batch["pairs"], batch["importance"], logits.shape[1]
    found = torch.sub(*_at(_softened(log_shading[:, None]), pairs))[:, 0]
    order = batch["orders"][:, :count].flatten()
    labels = functional.cross_entropy(logits.view(-1, 3), order, reduction="none")
    return {
        "pairs": (_tempered(found - batch["shading_across"]) * importance).mean(),
        "cast": (torch.sub(*_at(cast, pairs)).abs() * importance[:, None]).mean(),
        "labels": (labels.view(-1, count, 2).sum(2) * importance[:, :count]).mean(),
    }


def point_values(
    log_shading: Tensor, tint: Tensor, description: Tensor, batch: Batch, pairs: Tensor
) -> list[Tensor]:
    """What the pair network sees of the two ends of (B, 2, N) pairs: (B, N, POINT_VALUES) each."""
    found = _softened(log_shading[:, None])
    shade = (found - found.mean((2, 3), keepdim=True)) * batch["contrast"][:, None]
    shade = shade - shade.square().mean((2, 3), keepdim=True).sqrt()

    def at_ends(planes: Tensor) -> Tensor:
        return torch.cat(_at(planes, pairs), 2)

    levels = [
        2 * (at_ends(level[:, None]) - level.mean((1, 2))[:, None, None])
        for level in (batch["log_grey"], log_shading, batch["closed_form"])
    ]
    chroma = at_ends(batch["chroma"])
    paint = chroma - at_ends(tint) * at_ends(shade)
    values = torch.cat([*levels, 4 * chroma, 4 * paint, at_ends(batch["thermal"][:, None])], 1)
    width = log_shading.shape[-1]
    x, y = pairs % width, pairs // width
    ends = zip(
        _at(description, y // 4 * (width // 4) + x // 4),
        values.chunk(2, 2),
        (torch.stack([x, y], 2) / outputs.POINT_UNIT_PX).unbind(1),
        strict=True,
    )
    return [torch.cat(end, 1).transpose(1, 2) for end in ends]


def _error_loss(error: Tensor, log_error: Tensor, weight: Tensor) -> Tensor:
    """The error that counts is that of a pixel against its surroundings."""
    around = [
        functional.avg_pool2d(x[:, None], 13, 1, 6)[:, 0] for x in (_shrunk(error) * weight, weight)
    ]
    local = _shrunk((error - _enlarged(around[0] / (around[1] + 1e-3))).abs())
    return (_surprise(local + 0.005, log_error + outputs.LOG_ERROR_OFFSET) * weight).mean()


def _tempered(error: Tensor) -> Tensor:
    """Absolute, and then a root: pairs that nothing could get right must not teach it to hedge."""
    return 2 * _TEMPERED_FROM * ((1 + error.abs() / _TEMPERED_FROM).sqrt() - 1)


def _surprise(error: Tensor, log_expected: Tensor) -> Tensor:
    """The negative log likelihood under a Laplace distribution."""
    return error * (-log_expected).exp() + log_expected


def _at(planes: Tensor, pairs: Tensor) -> tuple[Tensor, ...]:
    """(B, C, H, W) at (B, 2, N) flat indices: two of (B, C, N)."""
    index = pairs.flatten(1)[:, None].expand(-1, planes.shape[1], -1)
    return planes.flatten(2).gather(2, index).chunk(2, 2)


def _centred(error: Tensor, weight: Tensor) -> Tensor:
    return error - (error * weight).mean((1, 2), True) / (weight.mean((1, 2), True) + 1e-6)


def _softened(planes: Tensor) -> Tensor:
    padded = functional.pad(planes, (1, 1, 1, 1), "replicate")
    rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _shrunk(image: Tensor) -> Tensor:
    return functional.avg_pool2d(image, 4)


def _enlarged(image: Tensor) -> Tensor:
    rows, columns = (_interpolation(side, image.device) for side in image.shape[-2:])
    return rows.T @ (image @ columns)


@cache
def _interpolation(side: int, device: torch.device) -> Tensor:
    return functional.interpolate(torch.eye(side)[None], scale_factor=4, mode="linear")[0].to(
        device
    )
