import numpy as np
import pytest
from scipy.spatial.distance import pdist

from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE, Labeller, edge_labels
from heatlight.decompose.sampling import partners, poisson_disk
from tests.decompose.scenes import discs, ideal, spotted_wall

LIGHTS = pytest.mark.parametrize("beta", [1.0, 1.4, 2.5], ids=["led", "sun", "incandescent"])
SPOTS = discs(0, 0.1, 0.3, background=0.7)
EVEN = np.full_like(SPOTS, 0.5)


def point_pairs(pair):
    return Labeller(pair).point_pairs(np.random.default_rng(0))


@LIGHTS
@pytest.mark.parametrize(
    ("albedo", "shading", "label"), [(SPOTS, EVEN, ALBEDO_EDGE), (EVEN, SPOTS, SHADING_EDGE)]
)
def test_the_same_photograph_gets_the_label_that_its_heat_implies(beta, albedo, shading, label):
    labels = edge_labels(ideal(albedo, shading, beta=beta).pair)
    is_edge = np.hypot(*np.gradient(SPOTS)) > 0.05
    assert (labels[is_edge] == label).mean() > 0.97
    assert (labels == -label).sum() < 0.002 * is_edge.sum()


@LIGHTS
def test_point_pairs_are_in_the_true_order_where_both_layers_vary(beta):
    rng = np.random.default_rng(1)
    y, x = np.mgrid[:192, :256] / 2
    albedo = 0.45 + 0.35 * np.sin(x / 9 + rng.random()) * np.cos(y / 13)
    shading = 0.6 + 0.35 * np.sin(y / 8 + x / 23)
    points, labels = point_pairs(ideal(albedo, shading, beta=beta).pair)
    for layer, label in ((shading, SHADING_EDGE), (albedo, ALBEDO_EDGE)):
        x, y = points[labels == label].T
        brighter, darker = layer[y, x]
        assert len(brighter) > 200
        assert (brighter > darker).all()


def test_flat_heat_gives_no_labels():
    flat = spotted_wall().changed(thermal=np.full((96, 128), 300, np.float32))
    assert not edge_labels(flat).any()
    assert len(point_pairs(flat)[0]) == 0


@pytest.mark.parametrize("field", ["seen", "clipped", "ignored"])
def test_pixels_without_a_reading_get_no_labels(field):
    left = np.indices((96, 128))[1] < 64
    pair = spotted_wall().changed(**{field: ~left if field == "seen" else left})
    labels, points = edge_labels(pair), point_pairs(pair)[0]
    assert labels[~left].any()
    assert not labels[left].any()
    assert points[..., 0].min() >= 64


def test_poisson_disk_points_keep_apart_and_leave_no_large_hole():
    points = poisson_disk((120, 80), 5.0, np.random.default_rng(0))
    assert pdist(points).min() >= 5.0
    assert np.histogram2d(*points.T, bins=(10, 6), range=((0, 120), (0, 80)))[0].min() >= 1


def test_partners_stay_inside_an_image_smaller_than_their_reach():
    rng = np.random.default_rng(0)
    others = partners(rng.integers(0, (30, 9), (2000, 2)), (30, 9), (3, 160), rng)
    assert (others.min(axis=0).tolist(), others.max(axis=0).tolist()) == ([0, 0], [29, 8])
