import numpy as np
import pytest

from heatlight.calibration.alignment import align_shot
from heatlight.capture.replay import Replay, ReplaySettings
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.errors import InputError
from heatlight.imaging.colour import srgb_preview
from heatlight.imaging.reading import read_pair
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.rigs.rig import open_rig
from tests.refusals import refused


@pytest.fixture
def folder(tmp_path):
    """An 8-bit pair, and a smaller float pair whose thermal image has half the resolution."""
    scene = render_scene(0, SMALL)
    write_png(tmp_path / "a_visible.png", srgb_preview(scene.visible))
    write_png(tmp_path / "a_thermal.png", scene.thermal.astype(np.uint16))
    write_tiff(tmp_path / "b_visible.tiff", scene.visible[:100, :140])
    write_tiff(tmp_path / "b_thermal.tiff", scene.thermal[:100:2, :140:2] / 100)
    return tmp_path


def test_replayed_shots_are_the_files_in_turn(folder):
    with open_rig(folder) as rig:
        shots = [rig.take_shot() for _ in range(3)]
    assert [shot.source_name for shot in shots] == ["a", "b", "a"]
    for shot in shots:
        files = read_pair(*sorted(folder.glob(f"{shot.source_name}_*"), reverse=True))
        replayed, read = (align_shot(each, refine=False)[0] for each in (shot, files))
        np.testing.assert_array_equal(shot.thermal.pixels_dn, files.thermal.pixels_dn)
        np.testing.assert_array_equal(replayed.visible, read.visible)
        np.testing.assert_array_equal(replayed.thermal, read.thermal)


def test_only_pairs_that_can_be_aligned_bring_a_calibration(folder):
    assert Replay(ReplaySettings(folder=folder)).calibration().origin == "exact"
    assert Replay(ReplaySettings(folder=folder, aligned=False)).calibration() is None
    write_png(folder / "a_thermal.png", render_scene(0, SMALL).thermal[:, :120].astype(np.uint16))
    assert Replay(ReplaySettings(folder=folder)).calibration() is None


def test_a_damaged_pair_is_named_and_passed_over(folder):
    (folder / "a_thermal.png").write_bytes(b"\x89PNG")
    replay = Replay(ReplaySettings(folder=folder))
    assert replay.shot.source_name == "b"
    assert "a_thermal.png" in replay.shot.concerns[0].message
    (folder / "b_visible.tiff").write_bytes(b"")
    with refused(InputError, "unreadable"):
        Replay(ReplaySettings(folder=folder))


@pytest.mark.parametrize(("name", "code"), [("absent", "no_folder"), (".", "no_pairs")])
def test_a_folder_with_nothing_to_replay_is_refused(tmp_path, name, code):
    with refused(InputError, code):
        Replay(ReplaySettings(folder=tmp_path / name))
