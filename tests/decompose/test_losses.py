import pytest
import torch

from heatlight.decompose.default.losses import robust_edge_loss, tie_loss
from heatlight.decompose.paper import losses

pytestmark = pytest.mark.slow

STEP = torch.tensor([[0.0, 0.0, 1.0, 1.0]] * 2)
FLAT = torch.zeros_like(STEP)
AT_STEP = torch.tensor([[False, True, False, False]] * 2)
NOWHERE = torch.zeros_like(AT_STEP)


@pytest.mark.parametrize(
    ("albedo", "shading", "is_shading_edge", "expected"),
    [
        (FLAT, STEP, True, 0),
        (STEP, FLAT, True, 0.25),
        (STEP, FLAT, False, 0),
        (FLAT, STEP, False, 0.25),
    ],
)
def test_the_edge_loss_charges_only_the_wrong_layer(albedo, shading, is_shading_edge, expected):
    first, second = (AT_STEP, NOWHERE) if is_shading_edge else (NOWHERE, AT_STEP)
    assert (
        losses.edge_loss(albedo, shading, is_shading_edge=first, is_albedo_edge=second) == expected
    )


def test_the_robust_edge_loss_grows_only_linearly_with_a_large_miss():
    wanted, weight = losses.image_steps(STEP), torch.ones(2, 2, 4)
    costs = [robust_edge_loss(STEP * (1 + miss), wanted, weight).item() for miss in (0, 1, 2)]
    assert costs[0] == 0
    assert costs[2] - costs[1] == pytest.approx(2 / 16)


def test_the_ordinal_loss_is_the_mean_hinge():
    higher, lower = torch.tensor([1.0, 0.55, 0.0]), torch.tensor([0.0, 0.5, 0.3])
    assert losses.ordinal_loss(higher, lower, margin=0.1) == pytest.approx((0 + 0.05 + 0.4) / 3)
    assert losses.ordinal_loss(higher[:0], lower[:0], margin=0.1) == 0


def test_a_tie_lets_go_of_a_pair_far_beyond_its_reach():
    difference = torch.tensor([0.05, 2.0], requires_grad=True)
    tie_loss(difference, torch.ones(2), slack=0.0, reach=0.3).backward()
    assert difference.grad.tolist() == pytest.approx([0.5, 0], abs=0.01)


def test_reconstruction_ignores_unmeasured_pixels():
    assert losses.reconstruction_loss(STEP, FLAT, STEP == 0) == pytest.approx(0, abs=1e-5)
    assert losses.reconstruction_loss(STEP, FLAT, STEP >= 0) == pytest.approx(0.5**0.5)
