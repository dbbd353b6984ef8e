"""Alignment and the verdict, on the reference data and on simulated scenes.

    python -m benchmarks.alignment [--part NAME ...] [--sample N]

The reference data is found through HEATLIGHT_REFERENCE_DATA. All of it takes about half an
hour, mostly for the 702 pairings of one scene's photograph with another's heat.
"""

import argparse
import itertools
import math
import os
import random
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from heatlight import decompose_pair, si_mse
from heatlight.calibration.alignment import align_shot
from heatlight.calibration.alignment.parallax import find_parallax
from heatlight.calibration.alignment.pictures import Pictures
from heatlight.calibration.mapping import thermal_pixel_px
from heatlight.capture.sim.optics import Optics
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SimSettings
from heatlight.capture.sim.stage import Projection, scene_seen_by
from heatlight.decompose.verdict import judge_pair
from heatlight.errors import InputError
from heatlight.imaging.reading import read_pair, shot_from_arrays
from heatlight.model.arrays import size_of
from heatlight.model.calibration import Calibration
from heatlight.model.progress import no_progress
from heatlight.model.shot import Take
from heatlight.workflows.decomposing.options import DEFAULT_OPTIONS
from heatlight.workflows.decomposing.solving import check_shot, solve_shot
from heatlight.workflows.evaluating.scenes import find_scenes

LAB = SimSettings(distance_m=1, layout="side-by-side", baseline_m=0.12)


def aligned_shots(data):
    """Uncalibrated shots whose two images cover the same view."""
    folders = [data / name for name in ("vt-intrinsic", "rendered", "roadscene", "mit-intrinsic")]
    shots = {name: load().shot for name, load in find_scenes(folders, SimSettings()).items()}
    for seed in range(4):
        scene = render_scene(seed)
        shots[f"sim-{seed}"] = with_thermal(scene.shot, scene.thermal)
    return {name: replace(shot, calibration=None) for name, shot in shots.items()}


def with_thermal(shot, pixels):
    return replace(shot, thermal=Take(np.ascontiguousarray(pixels, np.float32)), calibration=None)


def warped(shot, source_from_output, size_px, shrink=1):
    thermal = shot.thermal.pixels_dn.astype(np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    matrix = np.array(source_from_output, float)
    thermal = cv2.warpAffine(thermal, matrix, size_px, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    small_px = tuple(side // shrink for side in size_px)
    return with_thermal(shot, cv2.resize(thermal, small_px, interpolation=cv2.INTER_AREA))


def shifts(data, sample):
    """A 2-pixel shift. The error is from the offset found in the pair as it came."""
    shots = aligned_shots(data)
    for name, shot in sample(shots.items()):
        size_px = size_of(shot.thermal.pixels_dn)
        verdict, own = check_shot(shot)
        line = f"{name:24} {verdict.level:5} {verdict.measures['strength']:5.1f}"
        line += f"  as given: {own.motion or 'unmoved':10} {own.moved_thermal_px:.2f} px"
        for shrink in (1, 4):
            verdict, report = check_shot(warped(shot, [[1, 0, -2], [0, 1, 0]], size_px, shrink))
            error_px = math.dist(report.shift_px, (own.shift_px[0] - 2, own.shift_px[1]))
            line += f"  1/{shrink} size: {verdict.level} {error_px:.2f} px left"
        print(line)


def knocks(data, sample):
    """A knock of 5 thermal pixels, against the same scene with none."""
    for layout in ("coaxial", "mirrored", "side-by-side"):
        errors, reported, false_alarms = [], 0, 0
        for seed in sample(range(8)):
            settings = SimSettings(layout=layout)
            knock_px = 5 * np.cos(seed * 0.9), 5 * np.sin(seed * 0.9)
            false_alarms += check_shot(render_scene(seed, settings).shot)[1].knocked
            shot = render_scene(seed, settings, knock_px=knock_px).shot
            report = check_shot(shot)[1]
            reported += report.knocked
            found = np.divide(report.shift_px, -thermal_pixel_px(shot.calibration))
            found[0] *= -1 if layout == "mirrored" else 1
            errors.append(np.hypot(*(found - knock_px)))
        print(
            f"{layout}: {reported} of {len(errors)} reported, {false_alarms} false alarms, "
            f"error {np.median(errors):.2f} (median) and {max(errors):.2f} (worst) thermal px"
        )


def crops(data, sample):
    """No calibration: the thermal image is a turned 4:3 part of the view, at half resolution."""
    rng, outcomes = np.random.default_rng(0), Counter()
    for name, shot in sample(aligned_shots(data).items()):
        width, height = size_of(shot.thermal.pixels_dn)
        part_width = int(rng.uniform(0.55, 0.9) * min(width, height * 4 / 3))
        size_px = np.array([part_width, part_width * 3 // 4])
        matrix = cv2.getRotationMatrix2D(size_px / 2, rng.uniform(-4, 4), 1)
        matrix[:, 2] += rng.uniform(0.1, 0.9, 2) * ((width, height) - size_px)
        pair, _ = align_shot(warped(shot, matrix, tuple(size_px.tolist()), 2))
        seen = np.ones((height, width), bool) if pair.seen is None else pair.seen
        truth = cv2.warpAffine(np.ones(size_px[::-1], np.float32), matrix, (width, height)) > 0.5
        overlap = (seen & truth).sum() / (seen | truth).sum()
        refused = judge_pair(pair).level == "unusable"
        outcome = "refused" if refused else "aligned" if overlap > 0.93 else "wrong"
        outcomes[outcome] += 1
        print(f"{name:24} {outcome:8} overlap {overlap:.3f}")
    print(dict(outcomes))


def files(data, sample):
    """Real pairs that need a search."""
    visible = sorted((data / "unaligned").glob("*_visible.jpg"))
    pairs = [(path, path.with_name(path.name.replace("visible", "thermal"))) for path in visible]
    for paths in sample([*pairs, *zip(sorted((data / "flir-jpeg").glob("*.jpg")))]):
        try:
            shot = read_pair(*paths)
        except InputError:
            continue
        start_s = time.process_time()
        verdict, report = check_shot(shot)
        print(
            f"{paths[0].name:24} {verdict.level:5} {report.motion or 'unmoved':10} agreement "
            f"{report.agreement_before:.2f} to {report.agreement:.2f}, "
            f"moved {report.moved_thermal_px:.1f} thermal px, {time.process_time() - start_s:.1f} s"
        )


def crossed(data, sample):
    """One scene's photograph with another's heat, after the widest search."""
    shots = aligned_shots(data)
    pairings = sample(itertools.permutations(shots, 2))
    for first, second in pairings:
        verdict, _ = check_shot(with_thermal(shots[first], shots[second].thermal.pixels_dn))
        if verdict.level != "unusable":
            print(f"{first} with {second}: {verdict.level}, {verdict.measures['strength']:.1f}")
    print(f"The rest of {len(pairings)} pairings were refused.")


def faults(data, sample):
    """Each scene with a fault in its thermal image, on a calibrated rig."""
    rng = np.random.default_rng(0)
    changes = {
        "noise": lambda heat: rng.normal(size=heat.shape),
        "upside down": lambda heat: heat[::-1, ::-1],
        "mirrored": lambda heat: heat[:, ::-1],
        "black-hot": lambda heat: -heat,
    }
    shots = sample(aligned_shots(data).items())
    for fault, change in changes.items():
        passed = []
        for name, shot in shots:
            heat = change(shot.thermal.pixels_dn.astype(np.float32))
            size_px = size_of(heat)
            calibration = Calibration.same_view(visible_size_px=size_px, thermal_size_px=size_px)
            level = check_shot(replace(with_thermal(shot, heat), calibration=calibration))[0].level
            passed += [] if level == "unusable" else [f"{name} ({level})"]
        print(f"{fault}: {len(shots) - len(passed)} of {len(shots)} refused; not {passed[:8]}")


def parallax(data, sample):
    """The simulator at 1 m: the albedo's si-MSE with a 12 cm baseline, over a coaxial rig's."""
    ratios = []
    for seed in sample(range(40, 46)):
        coaxial, shot = render_scene(seed, SimSettings(distance_m=1)), render_scene(seed, LAB).shot
        world = scene_seen_by(Optics(LAB), seed)
        rays = Projection.of(world, Optics(LAB), "visible")
        depth_m = world.canvas.sample(world.surfaces.depth, rays.x, rays.y)
        pairs = [align_shot(shot, **how) for how in ({"refine": False}, {}, {"depth": depth_m})]
        *errors, best = (
            si_mse(decompose_pair(pair).albedo, coaxial.albedo)
            for pair, _ in (*pairs, align_shot(coaxial.shot))
        )
        ratios.append(np.divide(errors, best))
    print("One plane, from the images, from a depth map:", np.mean(ratios, axis=0).round(2))


def shadows(data, sample):
    """Dappled shadows whose cooling lies 2% of the width to one side, which is no parallax."""
    rng, outcomes = np.random.default_rng(0), Counter()
    for name, shot in sample(aligned_shots(data).items()):
        pair = align_shot(shot, refine=False)[0]
        height, width = pair.thermal.shape
        leaves = cv2.GaussianBlur(rng.normal(size=(height, width)), (0, 0), height / 45)
        leaves[: round(0.55 * height)] = -1
        shadow = cv2.GaussianBlur(np.float32(leaves > 0), (0, 0), 1.2)
        visible = pair.visible * (1 - shadow[..., None] * np.float32([0.83, 0.77, 0.69]))
        cooled = cv2.GaussianBlur(np.roll(shadow, round(0.02 * width), axis=1), (0, 0), 2.5)
        heat = pair.thermal - 0.35 * np.ptp(np.percentile(pair.thermal, [30, 98])) * cooled
        report = align_shot(shot_from_arrays(visible, heat, {"encoding": "linear"}))[1]
        outcome = "parallax" if report.parallax_from else report.motion or "unmoved"
        outcomes[outcome] += 1
        print(f"{name:24} {outcome}")
    print(dict(outcomes))


def cost(data, sample):
    """The search for parallax at 640x512, over the time of the default's other work."""
    sizes = {"visible_size_px": (640, 512), "thermal_size_px": (640, 512)}
    for distance_m, baseline_m in ((1, 0.12), (20, 0.06)):
        changes = {**sizes, "distance_m": distance_m, "baseline_m": baseline_m}
        shot = render_scene(0, LAB.model_copy(update=changes)).shot
        pictures = Pictures(shot)
        times_s = []
        for _ in range(3):  # the first is slower
            start_s = time.perf_counter()
            found = find_parallax(pictures, shot.calibration, shot.calibration, None)
            middle_s = time.perf_counter()
            solve_shot(shot, DEFAULT_OPTIONS, no_progress)
            times_s.append((middle_s - start_s, time.perf_counter() - middle_s))
        search_s, whole_s = np.min(times_s, axis=0)
        outcome = "found" if found else "none found"
        print(f"At {distance_m} m, {outcome}: {search_s / (whole_s - search_s):.2f}")


def main():
    trials = shifts, knocks, crops, files, faults, parallax, shadows, cost, crossed
    parts = {part.__name__: part for part in trials}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--sample", type=int, help="at most this many cases in each part")
    arguments = parser.parse_args()

    def sample(cases):
        cases = list(cases)
        count = min(arguments.sample or len(cases), len(cases))
        return [cases[i] for i in sorted(random.Random(0).sample(range(len(cases)), count))]

    for name in arguments.part or parts:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name](Path(os.environ["HEATLIGHT_REFERENCE_DATA"]), sample)


if __name__ == "__main__":
    main()
