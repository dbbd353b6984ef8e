"""The network's second look, and the pooling of several."""

import cv2
import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.decompose.default import constants
from heatlight.decompose.default.direct import solve_direct
from heatlight.decompose.default.evidence import weigh_evidence
from heatlight.decompose.default.grid import working_grid
from heatlight.decompose.default.opinions import gather_opinions
from heatlight.decompose.photograph import prepare_photograph
from heatlight.imaging.colour import grey
from heatlight.model.arrays import size_of
from tests.decompose.scenes import ideal, spotted_wall


def grid_of(pair):
    return working_grid(pair, prepare_photograph(pair))


def test_a_second_look_learns_from_a_good_answer_whatever_its_level():
    scene = render_scene(3, SimSettings(visible_size_px=(320, 240), thermal_size_px=(320, 256)))
    grid, truth = grid_of(scene.pair), np.log(grey(scene.shading))
    first, second, shifted = (
        solve_direct(weigh_evidence(grid, earlier)) for earlier in (None, truth, truth + 3)
    )
    assert np.abs(second - first).max() > 0.05
    assert np.std(second - truth) < np.std(first - truth)
    np.testing.assert_allclose(shifted, second, atol=1e-3)


@pytest.mark.parametrize(
    ("size_px", "detail_widths_px"),
    [((128, 96), []), ((400, 300), [400]), ((800, 600), [640, 800])],
)
def test_looks_agree_and_reach_the_photographs_own_size(size_px, detail_widths_px):
    scene = spotted_wall(size=size_px)
    opinions = gather_opinions(scene.pair, prepare_photograph(scene.pair))
    details = [log_shading for _, log_shading in opinions.details]
    assert [size_of(detail)[0] for detail in details] == detail_widths_px
    for found in (opinions.log_shading, *details):
        truth = cv2.resize(np.log(scene.shading[..., 1]), size_of(found))
        assert np.std(found - truth) < 0.25 * np.std(truth)


def test_edges_are_made_decisive_in_the_open_but_not_among_twigs(monkeypatch):
    rng = np.random.default_rng(0)
    wall = spotted_wall()
    albedo, shading = wall.albedo.copy(), wall.shading.copy()
    for layer in (albedo, shading):
        layer[:, :48] = rng.uniform(0.05, 1, (96, 48, 1))
    grid = grid_of(ideal(albedo, shading, noise=0.002).pair)
    decisive = weigh_evidence(grid).shading_gradients
    monkeypatch.setattr(constants, "SHARP_GAIN", 1.0)
    change = np.abs(decisive - weigh_evidence(grid).shading_gradients)
    assert np.median(change[:, 8:-8, 8:40]) == 0
    assert change[..., 60:].max() > 0.02
