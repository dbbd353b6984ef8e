import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.imaging.writing import write_png
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.batch import decompose_stored
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.exporting.dataset import SessionDataset
from heatlight.workflows.exporting.export import export_session


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Shots of two sizes. The second is rejected, and only the third is decomposed."""
    wide = SMALL.model_copy(update={"visible_size_px": (192, 108)})
    with SessionWriter(tmp_path_factory.mktemp("day")) as writer:
        for seed, settings in enumerate((SMALL, SMALL, wide)):
            writer.save(render_scene(seed, settings).shot)
    writer.session.annotate("shot-00002", rejected=True)
    decompose_stored(writer.session.path, "shot-00003", DecomposeOptions(method="direct"))
    return writer.session.path


def test_items_leave_out_rejected_shots_and_keep_their_size(day):
    items = [(item["shot_id"], item["visible"].shape) for item in SessionDataset(day)]
    assert items == [("shot-00001", (3, 120, 160)), ("shot-00003", (3, 108, 192))]


def test_labels_and_results_fit_the_resized_images(day):
    (item,) = SessionDataset(day, size_px=(100, 90), results=True, point_pairs=50_000)
    visible, thermal = item["visible"].mean(axis=0), item["thermal"][0]
    labels = item["point_pair_labels"]
    assert set(labels.tolist()) == {-1, 0, 1}
    (x1, y1), (x2, y2) = item["point_pairs"][labels != 0].transpose(1, 2, 0)
    assert np.mean(visible[y1, x1] > visible[y2, x2]) > 0.9
    assert np.mean(np.sign(thermal[y1, x1] - thermal[y2, x2]) == labels[labels != 0]) > 0.9
    assert item["edge_labels"].shape == item["seen"].shape == (90, 100)
    error = np.abs(item["albedo"] * item["shading"] - item["visible"]).mean()
    assert error < 0.1 * visible.mean()


def test_a_resized_pixel_is_clipped_masked_or_unseen_if_any_part_of_it_is(day, tmp_path):
    export_session(day, tmp_path)
    speck, lattice = np.zeros((2, 120, 160), np.uint8)
    speck[0, 0] = lattice[::4, ::4] = 255
    write_png(tmp_path / "shot-00001/clipped.png", speck)
    write_png(tmp_path / "shot-00001/seen.png", ~speck)
    item = SessionDataset(tmp_path, size_px=(12, 9))[0]
    assert np.flatnonzero(item["clipped"]).tolist() == np.flatnonzero(~item["seen"]).tolist() == [0]

    data = SessionDataset(tmp_path, size_px=(40, 30))
    assert data[0]["point_pair_labels"].any()
    write_png(tmp_path / "shot-00001/ignored.png", lattice)
    assert not data[0]["point_pair_labels"].any()


def test_an_export_gives_the_same_items_as_its_session(day, tmp_path):
    export_session(day, tmp_path)
    assert SessionDataset(tmp_path).shot_ids == SessionDataset(day).shot_ids
    (stored,), (exported,) = (SessionDataset(str(p), results=True) for p in (day, tmp_path))
    assert exported.keys() == stored.keys()
    for name, value in stored.items():
        np.testing.assert_array_equal(exported[name], value)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("start", [None, pytest.param("spawn", marks=pytest.mark.acceptance)])
def test_a_data_loader_with_workers_makes_batches(day, start):
    from torch.utils.data import DataLoader

    data = SessionDataset(day, size_px=(64, 48))
    (batch,) = DataLoader(data, batch_size=2, num_workers=2, multiprocessing_context=start)
    assert batch["shot_id"] == ["shot-00001", "shot-00003"]
    assert batch["point_pairs"].shape == (2, 1024, 2, 2)
    np.testing.assert_allclose(batch["visible"][1].numpy(), data[1]["visible"])
