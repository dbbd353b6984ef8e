"""The figures of docs/reflectance.md.

usage: python -m benchmarks.consistency REFERENCE_DATA [--method M] [--only crops views card time]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import heatlight
from heatlight.capture.sim.settings import SimSettings
from heatlight.decompose.metrics import point_measures
from heatlight.workflows.evaluating.scenes import find_scenes
from tests.decompose.courtyard import (
    EXPOSURES,
    Courtyard,
    cropped,
    overlap_difference,
    three_windows,
    write_shots,
)

CARD = heatlight.Reference((25, 200, 30, 30), 0.18)  # in the first window alone


def through_a_session(pairs, method, reference=None):
    """The albedos without and with --consistent, its report, and the seconds that it added."""
    options = heatlight.DecomposeOptions(method=method, refine=False, force=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "session")
        heatlight.import_files([write_shots(Path(folder, "files"), pairs)], path)
        if reference:
            heatlight.correct_shot(path, 1, replace(options, reference=reference))
        albedos = []
        for consistent in (False, True):
            start_s = time.perf_counter()
            report = heatlight.decompose_session(path, options, consistent=consistent)
            seconds = time.perf_counter() - start_s
            assert not report.failed, report.failed
            shots = sorted(report.results.iterdir())
            albedos.append([heatlight.read_result(shot).albedo for shot in shots])
    return *albedos, report.consistency, seconds


def real_scenes(source, prefix=""):
    for name, load in find_scenes([source], SimSettings()).items():
        if name.startswith(prefix):
            scene = load()
            yield name, heatlight.align_shot(scene.shot, refine=False)[0], scene.points


def crop_figures(source, method):
    """Rows for without and with: the median and the worst scene's difference, and the mixup."""
    differences, measures = [], []
    for name, pair, points in real_scenes(source):
        windows = three_windows(pair.thermal.shape)
        crops = [cropped(pair, *both) for both in zip(windows, EXPOSURES, strict=True)]
        *runs, report, _ = through_a_session(crops, method)
        differences.append([overlap_difference(albedos, windows) for albedos in runs])
        print(f"  {name:20}", np.round(differences[-1], 3), *report.untied, flush=True)
        for window, *albedos in zip(windows, *runs, strict=True):
            corner, size_px = (
                np.tile([window[1].start, window[0].start], 2),
                albedos[0].shape[1::-1],
            )
            moved = (kind - corner for kind in (points.light, points.paint))
            inside = heatlight.Hints(*(p[((p >= 0) & (p < size_px * 2)).all(1)] for p in moved))
            found = [point_measures(pair.visible[window], albedo, inside) for albedo in albedos]
            measures.append([[row["shadow"], row["change"]] for row in found])
    mixup = np.nanmean(measures, axis=0).sum(axis=1)
    return np.column_stack([np.median(differences, axis=0), np.max(differences, axis=0), mixup])


def card_errors(seed, method):
    """The median error of absolute albedo in the card's shot, and in two that overlap it."""
    scene = Courtyard(seed, px_per_unit=500)
    x, y, width, height = CARD.box_px
    truth = scene.surfaces.albedo
    truth[y - 5 : y + height + 5, x - 5 : x + width + 5] = CARD.albedo
    windows, pair = three_windows(truth.shape), scene.pair()
    crops = [cropped(pair, *both) for both in zip(windows, EXPOSURES, strict=True)]
    coarse = [replace(crop, thermal=cv2.pyrDown(crop.thermal)) for crop in crops]
    alone, tied, *_ = through_a_session(coarse, method, CARD)
    shots = zip([alone[0], *tied], [windows[0], *windows], strict=True)
    return [np.median(np.abs(albedo / truth[window] - 1)) for albedo, window in shots]


def walk_seconds(count):
    """A walk along a mottled wall, shuffled, in which each shot shares half with the next."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(240, 160 * count + 160, 3)).astype(np.float32)
    wall = 0.2 * np.exp(np.clip(5 * cv2.GaussianBlur(noise, (0, 0), 4), -1.4, 1.4))
    # With no shadow at all, the verdict cannot tell soft paint from dappled light in black-hot.
    is_shaded = cv2.GaussianBlur(rng.normal(size=wall.shape[:2]), (0, 0), 14) > 0.005
    light = cv2.GaussianBlur(np.where(is_shaded, 0.25, 1).astype(np.float32), (0, 0), 1.5)
    heat = 300 + 9 * light * (1 - wall.mean(axis=2))
    pair = heatlight.AlignedPair(visible=wall * light[..., None], thermal=heat)
    crops = [cropped(pair, np.s_[:, 160 * n : 160 * n + 320]) for n in rng.permutation(count)]
    *_, report, seconds = through_a_session(crops, "direct")
    assert (len(report.groups), report.untied) == (1, []), report
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--method", default="ddip")
    parser.add_argument("--only", nargs="+", default=["crops", "views", "card", "time"])
    arguments = parser.parse_args()
    data, method, parts = arguments.data, arguments.method, arguments.only
    for name in ("vt-intrinsic", "wild") if "crops" in parts else ():
        figures = crop_figures(data / name, method).round(3)
        print(f"{name}: median, worst, mixup: {figures[0]} without, {figures[1]} with")
    for place in ("metu-s1", "metu-s2", "metu-s3") if "views" in parts else ():
        pairs = [pair for _, pair, _ in real_scenes(data / "wild", place)]
        print(place, through_a_session(pairs, method)[2], flush=True)
    if "card" in parts:
        errors = [card_errors(seed, method) for seed in range(100, 108)]
        print("card: alone, tied, and the two others", np.round(errors, 3), sep="\n")
        print("  median", np.median(errors, axis=0).round(3))
    if "time" in parts:
        print(f"80 shots take {walk_seconds(80) / walk_seconds(20):.1f} times as long as 20")


if __name__ == "__main__":
    main()
