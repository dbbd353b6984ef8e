import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from heatlight.calibration.alignment import Aligner, align_shot
from heatlight.calibration.mapping import thermal_pixel_px
from heatlight.capture.sim.settings import SimSettings
from heatlight.decompose.verdict import judge_pair
from heatlight.errors import CalibrationError
from heatlight.imaging.reading import read_pair, shot_from_arrays
from heatlight.model.calibration import Calibration
from heatlight.workflows.decomposing.solving import check_shot
from heatlight.workflows.evaluating.scenes import find_scenes
from tests.pairs import scene, warped, with_thermal
from tests.refusals import refused

SIZE_PX = (256, 192)


def same_view(thermal_px=SIZE_PX, origin="exact"):
    return Calibration.same_view(visible_size_px=SIZE_PX, thermal_size_px=thermal_px, origin=origin)


def mismatch(pair, truth):
    """How far the aligned heat is from the true one, in the true one's standard deviations."""
    seen = np.ones(truth.shape, bool) if pair.seen is None else pair.seen
    return (pair.thermal - truth)[seen].std() / truth[seen].std()


@pytest.mark.parametrize("layout", ["coaxial", "mirrored"])
def test_an_aligned_shot_comes_through_unmoved(layout):
    shot = scene(layout=layout).shot
    pair, report = align_shot(shot)
    assert (report.motion, report.knocked, report.notes) == (None, False, ())
    np.testing.assert_array_equal(pair.thermal, align_shot(shot, refine=False)[0].thermal)
    assert pair.thermal_pixel_px == pytest.approx(scene().thermal_pixel_px, rel=0.02)


@pytest.mark.parametrize("shrink", [1, 4])
def test_a_two_pixel_shift_is_repaired(shrink):
    shifted = warped(scene().thermal, [[1, 0, -1.6], [0, 1, 1.2]])
    small = cv2.resize(shifted, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    _, report = align_shot(with_thermal(scene().shot, small))
    assert (report.source, report.motion, report.knocked) == ("same view", "shift", False)
    assert report.shift_px == pytest.approx((-1.6, 1.2), abs=0.25 + shrink / 16)


@pytest.mark.parametrize("layout", ["coaxial", "mirrored", "side-by-side"])
def test_a_knock_is_recovered_to_half_a_thermal_pixel_and_reported(layout):
    shot = scene(knock_px=(3.0, -4.0), layout=layout).shot
    verdict, report = check_shot(shot)
    found_px = np.divide(report.shift_px, -thermal_pixel_px(shot.calibration))
    assert np.hypot(*(found_px - (-3 if layout == "mirrored" else 3, -4))) < 0.5
    assert report.knocked
    assert "knocked" in report.notes[0]
    assert verdict.level == "good"


def test_a_camera_that_has_turned_about_its_axis_is_turned_back():
    turned = warped(scene().thermal, cv2.getRotationMatrix2D((128, 96), 2.0, 1.0))
    pair, report = align_shot(with_thermal(scene().shot, turned, same_view()))
    assert report.motion == "similarity"
    assert mismatch(pair, scene().thermal) < 0.05


def test_an_estimate_is_refined_past_a_tenth_of_the_frame_without_talk_of_a_knock():
    moved = warped(scene().thermal, [[0.92, 0, 36], [0, 0.92, 2]])
    pair, report = align_shot(with_thermal(scene().shot, moved, same_view(origin="estimate")))
    assert mismatch(pair, scene().thermal) < 0.05
    assert not pair.seen[:, :30].any()
    assert pair.thermal_pixel_px == pytest.approx(0.92, abs=0.01)
    assert not report.knocked


def test_an_uncalibrated_part_of_the_view_is_found():
    part = warped(scene().thermal, [[1.25, 0.04, 70], [-0.04, 1.25, 25]], (120, 120))
    pair, report = align_shot(with_thermal(scene().shot, part))
    assert report.source == "images"
    assert "from the images alone" in report.notes[0]
    assert pair.thermal.shape == pair.visible.shape[:2]
    assert pair.seen.sum() == pytest.approx(150 * 150, rel=0.03)
    assert pair.thermal_pixel_px == pytest.approx(1.25, abs=0.02)
    assert mismatch(pair, scene().thermal) < 0.05


def test_shadows_that_have_moved_over_the_whole_view_are_not_followed():
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SIZE_PX[::-1]), (0, 0), 4)
    shadow, albedo = cv2.GaussianBlur(np.float32(noise > 0), (0, 0), 1), scene().albedo
    heat = (1.5 - albedo.mean(axis=2)) * (1 - 0.75 * np.roll(shadow, 5, axis=1))
    visible = albedo * (1 - 0.8 * shadow[..., None])
    report = align_shot(shot_from_arrays(visible, heat, {"encoding": "linear"}))[1]
    assert (report.motion, report.parallax_from) == (None, None)


def test_the_search_does_not_make_another_scene_agree():
    verdict, report = check_shot(with_thermal(scene(0).shot, scene(1).thermal))
    assert (verdict.level, report.motion) == ("unusable", None)


def test_a_calibration_for_other_frames_is_refused():
    with refused(CalibrationError, "frame_size"):
        align_shot(scene().shot, calibration=same_view((160, 120)))


def test_a_distance_that_cannot_be_used_is_said_to_be_unused():
    shot = with_thermal(scene().shot, scene().thermal, same_view(origin="boards"))
    assert "distance was not used" in align_shot(shot, distance_m=2, refine=False)[1].notes[0]


def test_a_preview_is_small_and_keeps_the_thermal_pixel_in_proportion():
    pair, _ = align_shot(scene().shot, refine=False, longest_side_px=64)
    assert pair.visible.shape == (48, 64, 3)
    assert pair.thermal_pixel_px == pytest.approx(scene().thermal_pixel_px / 4, rel=0.02)


def test_a_transient_follows_the_refined_alignment():
    shot = scene(knock_px=(3.0, 0.0), light="lamp").shot
    shot = replace(shot, transient=replace(shot.transient, pixels_dn=shot.thermal.pixels_dn[None]))
    aligner = Aligner(shot, calibration=None, distance_m=None, refine=True)
    assert aligner.report().knocked
    np.testing.assert_array_equal(aligner.transient().pixels_dn[0], aligner.pair().thermal)


def test_a_later_frame_is_placed_as_the_shots_own_was():
    shot = scene(knock_px=(3.0, 0.0)).shot
    aligner = Aligner(shot, calibration=None, distance_m=None, refine=True)
    placed, seen = aligner.place(shot.thermal.pixels_dn, parallax=False)
    assert mismatch(aligner.pair(), placed) < 0.1
    assert seen.mean() > 0.9


@pytest.mark.slow
def test_checking_a_shot_loads_neither_torch_nor_dask():
    code = (
        "import sys; from tests.pairs import scene; import heatlight.workflows.decomposing.batch;"
        "from heatlight.workflows.decomposing.solving import check_shot; check_shot(scene().shot);"
        "sys.exit(bool({'torch', 'distributed'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_aligning_an_aligned_pair_does_not_wait_for_scipy_to_load(tmp_path):
    np.savez(tmp_path / "pair.npz", scene().visible, scene().thermal)
    code = (
        "import sys, numpy; from heatlight import align_shot, load_calibration;"
        "from heatlight.imaging.reading import shot_from_arrays;"
        "align_shot(shot_from_arrays(*numpy.load(sys.argv[1]).values(), {}));"
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "pair.npz"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "least_agreement"),
    [
        (["flir-jpeg/e5.jpg"], 0.2),
        (["unaligned/scene_7_visible.jpg", "unaligned/scene_7_thermal.jpg"], 0.2),
    ],
)
def test_real_pairs_that_start_far_apart_are_aligned(reference_data, names, least_agreement):
    shot = read_pair(*(reference_data / name for name in names))
    verdict, report = check_shot(shot)
    assert report.agreement_before < 0.05
    assert verdict.measures["agreement"] > least_agreement
    assert verdict.level != "unusable"


@pytest.mark.slow
def test_thermal_edges_do_not_snap_to_a_black_frame(reference_data):
    verdict, report = check_shot(read_pair(reference_data / "flir-jpeg" / "ax8.jpg"))
    assert report.motion == "shift"
    assert report.shift_px == pytest.approx((-12, -9), abs=3.5)  # half a thermal pixel
    assert verdict.level != "unusable"


@pytest.mark.acceptance
@pytest.mark.parametrize("folder", ["vt-intrinsic", "rendered", "roadscene", "mit-intrinsic"])
def test_no_reference_pair_is_refused_or_made_worse(reference_data, folder):
    for name, load in find_scenes([reference_data / folder], SimSettings()).items():
        shot = replace(load().shot, calibration=None)
        pair, report = align_shot(shot)
        assert judge_pair(pair).level != "unusable", name
        if folder in ("rendered", "mit-intrinsic"):
            assert (report.motion, report.parallax_from) == (None, None), name
        thermal = shot.thermal.pixels_dn.astype(np.float32)
        quarter = cv2.resize(thermal, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        assert check_shot(with_thermal(shot, quarter))[0].level != "unusable", name
