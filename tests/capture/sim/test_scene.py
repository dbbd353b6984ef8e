"""The simulated scene obeys the physics that the method rests on."""

import cv2
import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.scene import Scene
from heatlight.capture.sim.settings import SMALL
from heatlight.capture.sim.surfaces import Canvas
from heatlight.imaging.colour import grey
from heatlight.imaging.develop import develop_visible


@pytest.fixture(scope="module")
def scene():
    return Scene(1, Canvas(300))


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_a_seed_gives_one_scene_at_any_resolution_and_the_next_seed_another(scene):
    def small(of):
        return cv2.resize(
            of.surfaces.albedo * of.shading("sun"), (50, 40), interpolation=cv2.INTER_AREA
        )

    np.testing.assert_array_equal(small(Scene(1, Canvas(300))), small(scene))
    assert correlation(small(Scene(1, Canvas(200))), small(scene)) > 0.98
    assert correlation(small(Scene(2, Canvas(300))), small(scene)) < 0.8


def test_shadows_are_dim_and_blue(scene):
    shading = scene.shading("sun")
    level, blueness = grey(shading), shading[..., 2] / shading[..., 0]
    shadow, sun = level < 0.3, level > 0.8
    assert shadow.mean() > 0.05
    assert sun.mean() > 0.3
    assert np.median(blueness[shadow]) > 1.5 * np.median(blueness[sun])


@pytest.mark.parametrize(("light", "beta"), [("lamp", 1.0), ("sun", 1.35)])
def test_heat_is_the_light_not_reflected_and_only_the_sun_adds_infrared(scene, light, beta):
    shading = scene.shading(light)
    terms = [grey(shading), -grey(scene.surfaces.albedo * shading), scene.warming_k(light)]
    wall = np.abs(scene.surfaces.insulation - 0.5) < 0.01
    *causes, warming = (cv2.GaussianBlur(term, (0, 0), 2)[wall] for term in terms)
    incoming, reflected = np.linalg.lstsq(np.column_stack(causes), warming, rcond=None)[0]
    assert incoming / reflected == pytest.approx(beta, abs=0.06)


def test_conduction_softens_the_heat(scene):
    def fine_detail(image):
        return np.std(cv2.Laplacian(image, -1)) / np.mean(image)

    absorbed = grey((1 - scene.surfaces.albedo) * scene.shading("lamp"))
    assert fine_detail(scene.warming_k("lamp")) < 0.5 * fine_detail(absorbed)


def test_a_rendered_shot_develops_to_albedo_times_shading():
    rendered = render_scene(0, SMALL)
    developed, clipped = develop_visible(rendered.shot.visible, rendered.shot.visible_camera)
    truth = rendered.albedo * rendered.shading
    gains = developed.mean(axis=(0, 1)) / truth.mean(axis=(0, 1))
    np.testing.assert_allclose(gains, gains.mean(), rtol=0.02)
    assert correlation(developed, truth) > 0.98
    assert not clipped.any()
