import numpy as np
import pytest

torch = pytest.importorskip("torch")

from heatlight import edge_loss, ordinal_labels, ordinal_loss, reconstruction_loss
from heatlight.decompose.default import double_dip
from heatlight.errors import InputError
from tests.decompose.scenes import spotted_wall
from tests.refusals import refused

pytestmark = pytest.mark.slow

STEP = torch.tensor([[0.0, 0.0, 1.0, 1.0]] * 2)
FLAT = torch.zeros_like(STEP)
AT_STEP = torch.tensor([[False, True, False, False]] * 2)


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
    labels = AT_STEP * (1 if is_shading_edge else -1)
    assert edge_loss(albedo, shading, labels) == expected


def test_the_defaults_edge_loss_grows_only_linearly_with_a_large_change():
    weight = torch.ones(1, 2, 2, 4)
    costs = [double_dip.edge_loss(STEP[None, None] * change, weight).item() for change in (1, 2)]
    assert costs[1] - costs[0] == pytest.approx(2 / 16, rel=1e-3)


def test_the_defaults_ordinal_loss_is_the_mean_hinge():
    differences, contrast = torch.tensor([[1.0, 0.01, -0.3], *[[0, 0, 0]] * 3]), torch.zeros(3)
    surely_higher = torch.zeros(2, 3, 3)
    surely_higher[0, 2] = 1
    expected = 0.25 * (0 + 0.05 + 0.36) / 3  # a margin of 0.06, and the weight of faint pairs
    for sign, orders in ((1, surely_higher), (-1, surely_higher.flip(1))):
        pairs = double_dip.LabelledPairs(None, contrast, orders)
        loss = double_dip.ordinal_loss(sign * differences, pairs, tint=torch.zeros(1))
        assert loss == pytest.approx(expected)


def test_reconstruction_ignores_unmeasured_pixels():
    layers = STEP[None], FLAT[None] + 1, FLAT[None]
    assert reconstruction_loss(*layers, STEP == 0) == pytest.approx(0, abs=1e-5)
    assert reconstruction_loss(*layers, STEP >= 0) == pytest.approx(0.5**0.5)


def batch():
    """Visible, thermal, albedo and shading for two walls, each (B, C, H, W)."""
    walls = [spotted_wall(seed) for seed in range(2)]
    layers = [(w.pair.visible, w.pair.thermal[..., None], w.albedo, w.shading) for w in walls]
    return [
        torch.tensor(np.stack(x)).float().permute(0, 3, 1, 2) for x in zip(*layers, strict=True)
    ]


def costs(albedo, shading, visible, labels):
    return torch.stack(
        [
            reconstruction_loss(albedo, shading, visible),
            edge_loss(albedo, shading, labels["edge_labels"]),
            ordinal_loss(albedo, shading, labels["point_pairs"], labels["point_pair_labels"]),
        ]
    )


def test_the_truth_costs_less_than_its_opposite_and_a_batch_is_the_mean_of_its_images():
    visible, thermal, albedo, shading = batch()
    labels = ordinal_labels(visible, thermal, point_pairs=4000)
    assert [tuple(x.shape) for x in labels.values()] == [(2, 96, 128), (2, 4000, 2, 2), (2, 4000)]
    swapped = costs(shading, albedo, visible, labels)
    assert (costs(albedo, shading, visible, labels)[1:] < swapped[1:] / 5).all()
    each = [
        costs(shading[n], albedo[n], visible[n], {name: x[n] for name, x in labels.items()})
        for n in range(2)
    ]
    torch.testing.assert_close(swapped, sum(each) / 2)


def test_the_gradients_are_those_of_the_losses():
    generator = torch.Generator().manual_seed(0)
    albedo, shading, visible = (
        torch.rand(2, channels, 4, 5, dtype=torch.float64, generator=generator, requires_grad=True)
        for channels in (3, 1, 3)
    )
    labels = {
        "edge_labels": torch.randint(-1, 2, (2, 4, 5), generator=generator),
        "point_pairs": torch.randint(4, (2, 9, 2, 2), generator=generator),
        "point_pair_labels": torch.randint(-1, 2, (2, 9), generator=generator),
    }
    assert torch.autograd.gradcheck(lambda a, s: costs(a, s, visible, labels), (albedo, shading))


def test_a_pair_charges_the_layer_that_its_label_names_and_spare_rows_cost_nothing():
    points = [[[0, 0], [3, 1]]] * 3
    assert ordinal_loss(STEP, FLAT, points, [-1, 0, 0]) == pytest.approx(1.1)
    assert ordinal_loss(STEP, FLAT, points, [1, -1, 0]) == pytest.approx((0.1 + 1.1) / 2)
    assert ordinal_loss(STEP, FLAT, points, [0, 0, 0]) == 0


def test_labels_of_other_pixels_are_refused():
    visible, thermal, albedo, shading = batch()
    labels = ordinal_labels(visible.numpy(), thermal[:, 0].numpy())
    crops = albedo[..., :64], shading[..., :64]
    with refused(InputError, "labels_mismatch"):
        edge_loss(*crops, labels["edge_labels"])
    with refused(InputError, "labels_mismatch"):
        ordinal_loss(*crops, labels["point_pairs"], labels["point_pair_labels"])
    with refused(InputError, "batch_mismatch"):
        ordinal_labels(visible, thermal[:1])


def test_each_image_of_a_batch_has_its_own_mask_with_or_without_a_channel():
    visible = torch.stack([STEP, 1 - STEP])[:, None].float()
    layers = torch.zeros_like(visible), torch.ones_like(visible), visible
    for measured in (visible == 0, visible[:, 0] == 0):
        assert reconstruction_loss(*layers, measured) == pytest.approx(0, abs=1e-5)


def test_reconstruction_has_a_gradient_in_16_bits_and_takes_no_srgb_bytes():
    albedo = torch.ones(1, 3, 4, 4, dtype=torch.float16, requires_grad=True)
    reconstruction_loss(albedo, albedo.detach(), albedo.detach()).backward()
    assert albedo.grad.isfinite().all()
    with pytest.raises(InputError, match="linear floats"):
        reconstruction_loss(albedo, albedo, albedo.detach().byte())
