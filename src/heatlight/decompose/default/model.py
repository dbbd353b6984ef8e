"""The trained model. Training, `ddip` and the ONNX graphs all run this code.

Images are (B, C, H, W). Shading is a natural logarithm, which is 0 in full light. A colour shading
has three channels: that logarithm, and two of chroma.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from heatlight.decompose.default import constants
from heatlight.decompose.default.encoder import embed
from heatlight.decompose.default.features import (
    Features,
    log_chroma,
    measure_features,
    previous_planes,
)
from heatlight.decompose.default.networks import (
    EDGE_FIELDS,
    REGION_MAPS,
    Adapter,
    PairNetwork,
    Predictor,
    Refiner,
    unguided,
)
from heatlight.decompose.default.operators import (
    blur,
    box_blur,
    constant,
    enlarged,
    gradients,
    grey,
    integrate,
    pooled,
    pyramid_down,
    quantiles,
    slopes,
)
from heatlight.decompose.default.pretrained import encoder_weights
from heatlight.decompose.default.trained import WEIGHTS, Runner, run_exported
from heatlight.model.arrays import FloatImage

_LAYOUT = torch.channels_last


class Prediction(NamedTuple):
    features: Features
    log_shading: Tensor
    tint: Tensor  # (B, 2, H, W): the shading's chroma per unit of log shading
    log_error: Tensor  # at quarter size: the expected error of log albedo, less its local mean
    unmodelled_logits: Tensor  # (B, 2, H / 4, W / 4): of sky, and of heat sources
    lighting_logits: Tensor  # (B, len(Lighting))
    descriptors: Tensor  # at quarter size, for the pair network
    # What the shading was solved from, in units of the photograph's contrast:
    shading_gradients: Tensor  # a field
    log_uncertainty: Tensor  # a field: of those gradients
    level: Tensor  # the shading itself, roughly
    network_tint: Tensor  # before the fit to the picture's own shadows

    def colour_shading(self) -> Tensor:
        return torch.cat([self.log_shading, self.tint * self.log_shading], 1)

    def estimate(self) -> list[Tensor]:
        features = self.features
        return [
            self.colour_shading(),
            torch.cat([features.log_grey, features.chroma], 1),
            features.thermal,
            enlarged(self.log_error.exp(), 4, self.level),
            enlarged(self.unmodelled_logits.sigmoid(), 4, self.level),
            self.lighting_logits,
            features.contrast,
            features.floor,
        ]


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.predictor, self.pairs, self.refiner = Predictor(), PairNetwork(), Refiner()
        self.adapter = Adapter()

    def predict(
        self,
        visible: Tensor,
        thermal: Tensor,
        valid: Tensor,
        *,
        previous: Tensor | None = None,
        embedding: Tensor | None = None,
    ) -> Prediction:
        """One pass over a pair with even sides. Given the `previous` log shading, it corrects that.

        The paper labels an edge as shading or albedo, or leaves it out. Here the network shares
        each gradient of the photograph between the two, and says how uncertain that is.
        The photograph's `embedding`, of any size, tells it which parts are of one material.
        """
        with torch.no_grad():
            features = measure_features(visible, thermal, valid)
            recalled = None if previous is None else previous_planes(features, previous)
            smooth = features.smooth_gradients / features.contrast
            sharp = gradients(features.log_grey / features.contrast) - smooth
        guide = unguided if embedding is None else self.adapter(embedding)
        edges, regions, lighting = _run(
            partial(self.predictor, guide=guide), features.planes, features.coarse_planes, recalled
        )
        sharp_share, smooth_share, hidden, gate, log_uncertainty = edges.chunk(EDGE_FIELDS, 1)
        # `hidden` is a shading gradient that an opposite albedo gradient cancels in the photograph.
        shared = sharp_share.sigmoid() * sharp + smooth_share.sigmoid() * smooth + 0.04 * hidden
        closed_form, gate = features.closed_form / features.contrast, (gate - 1.5).sigmoid()
        shared = shared + gate * (gradients(closed_form) - shared)
        log_uncertainty = (log_uncertainty - 4).clamp(-7, 2)
        level, unmodelled, log_error, tint = regions[:, :REGION_MAPS].split([1, 2, 1, 2], 1)
        level = enlarged(level, 4, visible)
        lit_share = features.is_lit.mean((1, 2, 3), True) + 1e-6
        level = level + (gate * features.is_lit).mean((1, 2, 3), True) / lit_share * (
            closed_form - level
        )
        # Pure black says nothing of the shading, so there only the coarse level counts.
        wanted = (shared - gradients(level)) * features.is_lit
        weight = (constants.GRADIENT_WEIGHT * features.is_lit) * (-log_uncertainty).exp()
        log_shading = features.contrast * (level + integrate(wanted, weight))
        is_surface = features.is_lit * (enlarged(unmodelled[:, :1], 4, visible, "nearest") < 0)
        log_shading, tint = from_full_light(log_shading, is_surface), enlarged(tint / 5, 4, visible)
        return Prediction(
            features=features,
            log_shading=log_shading,
            tint=_fitted_tint(features, log_shading, tint),
            network_tint=tint,
            log_error=(log_error - 2).clamp(-7, 2),
            unmodelled_logits=unmodelled,
            lighting_logits=lighting,
            descriptors=regions[:, REGION_MAPS:],
            shading_gradients=shared,
            log_uncertainty=log_uncertainty,
            level=level,
        )

    def estimate(self, **inputs: Tensor) -> list[Tensor]:
        """`predict`, as the fields of `Estimate`."""
        return self.predict(**inputs).estimate()

    def embed(self, visible: Tensor, **weights: Tensor) -> list[Tensor]:
        return [embed(visible, weights or encoder_on(visible.device))]

    def order_logits(self, prediction: Prediction, pairs: Tensor) -> Tensor:
        """(B, N, 2, 3) for (B, 2, N) indices of brighter and darker points. See `PairNetwork`."""
        features, log_shading = prediction.features, prediction.log_shading.detach()
        levels = torch.cat([features.log_grey, log_shading, features.closed_form], 1)
        levels = 2 * (levels - levels.mean((2, 3), keepdim=True)) / features.contrast
        shade = box_blur(log_shading)
        shade = shade - shade.mean((2, 3), keepdim=True) - shade.std((2, 3), keepdim=True)
        albedo_chroma = features.chroma - prediction.tint.detach() * shade
        planes = torch.cat([levels, 4 * features.chroma, 4 * albedo_chroma, features.thermal], 1)
        x, y = pairs % planes.shape[3], pairs // planes.shape[3]
        coarse_pairs = y // 4 * prediction.descriptors.shape[3] + x // 4
        values = [
            at_pairs(prediction.descriptors, coarse_pairs),
            at_pairs(planes, pairs),
            torch.stack([x, y], 1) / 32,
        ]
        return self.pairs(*torch.cat(values, 1).permute(2, 0, 3, 1))

    def refine(self, visible: Tensor, shading: Tensor) -> Tensor:
        """Fit a coarser colour shading, enlarged to the photograph's pixels, to their detail.

        It sharpens shadows' edges, and moves fine texture to the albedo. `visible` is divided by
        `Features.floor`, and its sides are even.
        """
        with torch.no_grad():
            photograph = colour_planes(visible)
            layers = torch.cat([photograph - shading, shading[:, :1]], 1)
            smooth = box_blur(pooled(layers, 4))
            detail = (layers - enlarged(smooth, 4, layers)).clamp(-3, 3)
            gains = constant([4, 10, 16, 4], layers)[:, None, None]
            planes = [
                detail * gains,
                0.6 * photograph[:, :1] - 2.4,
                shading[:, :1],
                5 * shading[:, 1:],
            ]
        (outputs,) = _run(self.refiner, torch.cat(planes, 1))
        change, taken, returned = outputs.split([3, 1, 1], 1)
        # A greater contrast is paint, such as a black line, and must not be taken for shadow.
        moved = taken * detail[:, :1].clamp(-0.8, 0.8) - returned * detail[:, 3:]
        refined = shading + 0.2 * change + functional.pad(moved, (0, 0, 0, 0, 0, 2))
        return _with_colour_bleed(refined, photograph, layers)

    def refine_tile(
        self,
        inpainted: Tensor,
        measured: Tensor,
        shading: Tensor,
        floor: Tensor,
        is_backdrop: Tensor,
    ) -> list[Tensor]:
        """The refined colour shading of part of a `Photograph`, and the two layers."""
        shading = self.refine(inpainted / floor, shading)
        albedo, linear_shading = layers_of(measured / floor, shading, is_backdrop)
        return [shading, albedo * floor, linear_shading]


def layers_of(visible: Tensor, shading: Tensor, is_backdrop: Tensor) -> tuple[Tensor, Tensor]:
    """Linear RGB albedo and shading, from a photograph in units of the floor, and its shading.

    The albedo is the photograph over the shading, in the same units, so it keeps every detail.
    """
    level, brightness = grey(visible), shading[:, :1].exp()
    # The shading was solved for photograph + floor, which understates the deepest shadows.
    understated = (1 - brightness).relu() * (1 - is_backdrop * (level <= 0))
    first, second = (-shading[:, 1:]).split(1, 1)
    axes = constant(constants.CHROMA_AXES, visible)[..., None, None]
    hue = (visible + constants.HUE_FLOOR) * (first * axes[0] + second * axes[1]).exp()
    # The light's colour must not change the albedo's brightness, which was solved in grey.
    offset = constants.HUE_FLOOR / brightness.clamp(min=1)
    scale = ((level + understated) / brightness + offset) / grey(hue)
    albedo = (hue * scale - offset).relu()
    return albedo, (visible + constants.HUE_FLOOR) / (albedo + constants.HUE_FLOOR / brightness)


def colour_planes(visible: Tensor) -> Tensor:
    """Log brightness and chroma of RGB in units of the floor."""
    chroma = log_chroma(visible, constant([constants.HUE_FLOOR], visible))
    return torch.cat([(grey(visible) + 1).log(), chroma], 1)


def from_full_light(log_shading: Tensor, is_surface: Tensor) -> Tensor:
    """Shift it to 0 in full light, which counts as white: the albedo keeps the white balance."""
    return log_shading - quantiles(log_shading.detach(), is_surface > 0.5, [constants.LIT_SHARE])[0]


def at_pairs(planes: Tensor, pairs: Tensor) -> Tensor:
    """(B, C, H, W) at (B, 2, N) flat indices: (B, C, 2, N)."""
    index = pairs.flatten(1)[:, None].expand(-1, planes.shape[1], -1)
    return planes.flatten(2).gather(2, index).unflatten(2, (2, -1))


def equal_within(contrast: Tensor) -> Tensor:
    """How far two points of this contrast may differ in a layer, and still be labelled equal."""
    return constants.EQUAL_WITHIN[0] + constants.EQUAL_WITHIN[1] * contrast.abs()


@torch.no_grad()
def _fitted_tint(features: Features, log_shading: Tensor, tint: Tensor) -> Tensor:
    """The tint, refitted so that the albedo's chroma is constant across shadow edges.

    The fit is robust, since the borders of objects change colour too.
    """
    layers = [log_shading, features.log_grey - log_shading, features.chroma - tint * log_shading]
    along_x, along_y = slopes(pyramid_down(torch.cat(layers, 1)))
    power, albedo_power = (along_x[:, :2].square() + along_y[:, :2].square() + 1e-6).split(1, 1)
    left = (along_x[:, 2:] * along_x[:, :1] + along_y[:, 2:] * along_y[:, :1]) / power
    steepness = power.sqrt() / features.contrast
    weight = steepness.square() / (steepness + 0.1) / (1 + 8 * albedo_power / power)
    for spread in constants.TINT_SPREADS:
        trusted = weight / (1 + (left / spread).square().sum(1, keepdim=True))
        change = (trusted * left).mean((2, 3), True) / (trusted.mean((2, 3), True) + 1e-4)
        tint, left = tint + change, left - change
    sums = pooled(torch.cat([trusted, trusted * left], 1), 4)
    support, local = blur(sums, 1.5).split([1, 2], 1)
    return tint + enlarged(local / (support + constants.TINT_PRIOR), 8, tint)


def _with_colour_bleed(shading: Tensor, photograph: Tensor, layers: Tensor) -> Tensor:
    """Cameras blur colour more than brightness, so shade beside a lit surface is too saturated.

    The albedo would show that as a stripe. Its excess over the lit side's colour goes to the
    shading. `layers` are the log albedo, its chroma and the log shading before they were refined.
    """
    _, chroma, log_light = pooled(layers, 2).split([1, 2, 1], 1)
    light = log_light.exp()
    sums = blur(torch.cat([light, light * chroma], 1), constants.COLOUR_BLEED_PX / 2)
    around = torch.cat([sums[:, :1].log(), sums[:, 1:] / sums[:, :1]], 1)
    log_lit, colour = enlarged(around, 2, shading).split([1, 2], 1)
    along = torch.add(*((photograph[:, 1:] - shading[:, 1:]) * colour).split(1, 1))
    power = torch.add(*colour.square().split(1, 1))
    # The blur is of gamma-encoded values. At a mild edge, an excess is more likely texture.
    most = ((log_lit - shading[:, :1]) / 2).exp() - constants.LEAST_BLEED
    excess = ((along - power) / (power + 1e-3)).minimum(most).relu()
    return torch.cat([shading[:, :1], shading[:, 1:] + excess * colour], 1)


def _run(network: Callable[..., Any], *images: Tensor | None) -> list[Tensor]:
    """Convolutions are quickest with channels last. In training they may have run in 16 bits."""
    outputs = network(*(x if x is None else x.contiguous(memory_format=_LAYOUT) for x in images))
    return [x.contiguous().float() for x in (outputs if isinstance(outputs, tuple) else [outputs])]


@cache
def encoder_on(device: torch.device, dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    return {name: torch.from_numpy(x).to(device, dtype) for name, x in encoder_weights().items()}


def read_weights(model: nn.Module, path: Path) -> None:
    """The file is all the parameters in their order, in 16 bits. The ONNX graphs point into it."""
    parameters = list(model.parameters())
    stored = torch.from_numpy(np.fromfile(path, "<f2")).split([x.numel() for x in parameters])
    for parameter, values in zip(parameters, stored, strict=True):
        parameter.detach().copy_(values.view(parameter.shape))


@cache
def trained_model(device: torch.device) -> Model:
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        model = Model().requires_grad_(False).eval()
    read_weights(model, WEIGHTS)
    return model.to(device, memory_format=_LAYOUT)  # type: ignore[call-overload]


def runner_on(device: torch.device) -> Runner:
    def run(method: str, **inputs: FloatImage) -> list[FloatImage]:
        batches = dict(zip(inputs, as_batches(inputs.values(), device), strict=True))
        outputs = getattr(trained_model(device), method)(**batches)
        return [output[0].cpu().numpy() for output in outputs]

    return run_exported if device == torch.device("cpu") else run


def as_batches(images: Iterable[FloatImage], device: torch.device) -> list[Tensor]:
    """Each (C, H, W) array as a batch of one."""
    return [torch.from_numpy(image[None].copy()).to(device) for image in images]
