"""The scene in near infrared, on the colour camera's pixels, for the `nir` baseline."""

import numpy as np

from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.view import Projection, scene_seen_by
from heatlight.model.arrays import FloatImage

_SHOT_NOISE = 0.005  # of a white surface in the sun


def render_near_infrared(seed: int, settings: SimSettings | None = None) -> FloatImage | None:
    """(H, W) linear, for the scene of `render_scene`. None under the lamp, which has no infrared.

    Coloured paint is nearly clear in this band, but black pigment is not, so some paint shows.
    The blue sky is dim in it, so shadows are deeper than in the photograph.
    """
    settings = (settings or SimSettings()).model_copy(update={"seed": seed})
    if settings.light != "sun":
        return None
    optics = Optics(settings)
    scene = scene_seen_by(optics, seed)
    surfaces, light = scene.surfaces, scene.shading("sun")
    reflectance = 1.5 * (1 - surfaces.infrared) * np.sqrt(surfaces.albedo.max(axis=2))
    red, green = light[..., 0], light[..., 1]
    radiance = Projection.of(scene, optics, "visible")(reflectance * red * np.square(red / green))
    noise = np.random.default_rng(seed).standard_normal(radiance.shape, np.float32)
    return np.maximum(radiance + _SHOT_NOISE * np.sqrt(np.maximum(radiance, 0)) * noise, 0)
