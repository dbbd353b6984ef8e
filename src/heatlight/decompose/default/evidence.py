"""What the trained network reads from a pair.

The paper labels an edge as shading or albedo, or leaves it out. Here each gradient of the
photograph is shared out between the two, with a doubt that says how firmly a solver
should hold to that.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from heatlight.decompose.default import constants, outputs
from heatlight.decompose.default.closed_form import model_fit
from heatlight.decompose.default.features import Features, measure_features
from heatlight.decompose.default.grid import Grid
from heatlight.decompose.default.plausibility import plausible, stray_heat
from heatlight.decompose.default.recollection import EARLIER_PLANES, earlier_planes
from heatlight.decompose.default.trained import run_network
from heatlight.decompose.filters import filled, gradients, sigmoid
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Evidence:
    """Shading and its errors are natural logarithms. Images are the grid's size."""

    seen: Features
    shading_gradients: FloatImage  # a field
    gradient_error: FloatImage  # a field: the doubt in those, as it best serves the solve
    level: FloatImage  # the shading itself, roughly
    exactness: float  # from 0 to 1: how far the closed form is simply true of this pair
    tint: FloatImage  # (2, H, W): the light's chroma for each unit of its log brightness
    not_from_light: FloatImage  # (2, H, W): the chances of sky, and of heat from within
    error: FloatImage  # expected in the albedo, against its surroundings
    description: FloatImage  # (16, H / 4, W / 4), for the pair network
    lighting: FloatImage  # a logit for each kind of `Lighting`

    def is_surface(self) -> FloatImage:
        """The chance that a pixel is neither sky nor a black surround."""
        return (1 - self.not_from_light[0]) * self.seen.is_lit()

    def firmness(self) -> FloatImage:
        """A field: the hardest that each gradient pulls on a solution."""
        return outputs.FIRMNESS * self.seen.contrast**2 * self.seen.is_lit() / self.gradient_error


def weigh_evidence(grid: Grid, earlier_shading: FloatImage | None = None) -> Evidence:
    """Given the log shading of an earlier look, the network mends what is wrong with it."""
    if (is_stray := stray_heat(grid)).any():
        has_heat = grid.has_heat & ~is_stray
        grid = Grid(grid.visible, filled(grid.thermal, has_heat), has_heat)
    seen = measure_features(grid.visible, grid.thermal, grid.has_heat)
    height, width = seen.log_grey.shape
    edges, regions, lighting = _answers(seen, earlier_shading)
    edges = edges[..., :height, :width]
    maps = np.stack(
        [
            cv2.resize(plane, None, fx=4, fy=4)[:height, :width]
            for plane in regions[: outputs.DESCRIPTION.start]
        ]
    )
    steps = gradients(seen.log_grey)
    sharp_logit = _sharp_gain(steps, seen.contrast) * edges[outputs.SHARP_LOGIT]
    shared = sigmoid(sharp_logit) * (steps - seen.slow_gradients)
    shared += sigmoid(constants.SLOW_GAIN * edges[outputs.SLOW_LOGIT]) * seen.slow_gradients
    shared += (seen.contrast * outputs.HIDDEN_SCALE) * edges[outputs.HIDDEN_GRADIENT]
    belief = sigmoid(edges[outputs.CLOSED_FORM_LOGIT] + outputs.CLOSED_FORM_OFFSET)
    exactness = _exactness(grid, seen, belief)
    belief = np.maximum(belief, exactness * grid.has_heat, dtype=np.float32)
    level = seen.contrast * maps[outputs.LEVEL]
    shared += belief * (gradients(seen.closed_form) - shared)
    log_error = edges[outputs.LOG_GRADIENT_ERROR] + outputs.LOG_GRADIENT_ERROR_OFFSET
    not_from_light = sigmoid(maps[[outputs.SKY_LOGIT, outputs.OWN_HEAT_LOGIT]])
    not_from_light[1, is_stray] = 1
    return Evidence(
        seen=seen,
        shading_gradients=shared,
        gradient_error=seen.contrast * np.exp(log_error.clip(-7, 2)),
        level=level + exactness * (seen.closed_form - level),
        exactness=exactness,
        tint=outputs.TINT_SCALE * maps[outputs.TINT],
        not_from_light=plausible(not_from_light, seen, grid.has_heat),
        error=np.exp((maps[outputs.LOG_ERROR] + outputs.LOG_ERROR_OFFSET).clip(-7, 2)),
        description=regions[outputs.DESCRIPTION],
        lighting=lighting,
    )


def _sharp_gain(steps: FloatImage, contrast: float) -> FloatImage:
    """Among twigs and leaves a pixel holds both kinds of edge, and the network's share is right."""
    is_steep = (np.abs(steps).sum(axis=0) / contrast > constants.CLUTTER_STEP).astype(np.float32)
    busy = cv2.blur(is_steep, (constants.CLUTTER_WINDOW_PX,) * 2)
    calm = ((constants.CLUTTER_SHARES[1] - busy) / np.ptp(constants.CLUTTER_SHARES)).clip(0, 1)
    return 1 + (constants.SHARP_GAIN - 1) * calm.astype(np.float32)


def _exactness(grid: Grid, seen: Features, belief: FloatImage) -> float:
    """The network only ever half believes the closed form. Over a whole picture, that is enough."""
    is_valid = (grid.has_heat & (grey(grid.visible) > 0)).astype(np.float32)
    fit = model_fit(seen.log_grey, seen.closed_form, is_valid)
    usual_belief = float((belief[0] * is_valid).sum() / (is_valid.sum() + 1))
    return max(
        float(np.interp(fit, constants.EXACT_FITS, (0, 1))),
        float(np.interp(usual_belief, constants.EXACT_BELIEFS, (0, 1))),
    )


def _answers(
    seen: Features, earlier_shading: FloatImage | None
) -> tuple[FloatImage, FloatImage, FloatImage]:
    """Edges (fields, 2, H, W), regions (C, H / 4, W / 4), and the lighting's logits."""
    planes = _padded(seen.planes, outputs.STRIDE_PX)
    coarse_planes = _padded(seen.coarse_planes, outputs.STRIDE_PX // 2)
    if earlier_shading is None:
        earlier = np.zeros((1, EARLIER_PLANES, *coarse_planes.shape[2:]), np.float32)
    else:
        log_grey, log_shading = (x / seen.contrast for x in (seen.log_grey, earlier_shading))
        earlier = earlier_planes(log_grey, log_shading, seen.is_lit())
        earlier = _padded(earlier, outputs.STRIDE_PX // 2)
    edges, regions, lighting = run_network(
        "evidence",
        outputs.NAMES,
        planes=planes,
        coarse_planes=coarse_planes,
        earlier_planes=earlier,
    )
    quarters = edges.reshape(-1, 2, 2, 2, *edges.shape[2:])
    whole = np.empty((len(quarters), 2, *planes.shape[2:]), np.float32)
    for row, column in np.ndindex(2, 2):
        whole[..., row::2, column::2] = quarters[:, :, row, column]
    return whole, regions[0], lighting.ravel()


def _padded(planes: FloatImage, multiple: int) -> FloatImage:
    return np.pad(planes, [(0, 0), *((0, -side % multiple) for side in planes.shape[1:])], "edge")[
        None
    ]
