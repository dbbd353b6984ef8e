"""The results table of docs/method.md: the methods, and the default one with each part removed.

usage: python -m benchmarks.decompose_quality REFERENCE_DATA [--only NAME ...]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from heatlight.calibration.alignment import align_shot
from heatlight.capture.sim.settings import SimSettings
from heatlight.decompose.methods import decompose_pair
from heatlight.decompose.settings import DdipSettings
from heatlight.imaging.colour import grey
from heatlight.model.decomposition import Decomposition
from heatlight.workflows.evaluating.evaluate import score_layers
from heatlight.workflows.evaluating.scenes import Scene, find_scenes

VARIANTS = {
    "ddip": {},
    "direct": {"method": "direct"},
    "retinex": {"method": "retinex"},
    "no-ordinal-loss": {"settings": DdipSettings(ordinal_weight=0)},
    "no-edge-loss": {"settings": DdipSettings(edge_weight=0)},
    "no-reconstruction-loss": {"settings": DdipSettings(reconstruction_weight=0)},
    "no-albedo-network": {"settings": DdipSettings(albedo_network=False)},
    "no-shading-network": {"settings": DdipSettings(shading_network=False)},
    "no-networks": {"settings": DdipSettings(albedo_network=False, shading_network=False)},
}


def confidence_measures(scene: Scene, result: Decomposition) -> dict[str, float]:
    """Whether confidence predicts the error of log albedo: by rank, and in its outer fifths."""
    counted = np.ones(result.confidence.shape, bool) if scene.mask is None else scene.mask
    estimate, truth = (grey(layer)[counted][::7] for layer in (result.albedo, scene.albedo))
    error = np.log((estimate + 0.01 * estimate.mean()) / (truth + 0.01 * truth.mean()))
    error, confidence = np.abs(error - np.median(error)), result.confidence[counted][::7]
    fifths = np.array_split(error[np.argsort(confidence)], 5)
    return {
        "rank": spearmanr(confidence, -error)[0],
        "least-sure": fifths[0].mean(),
        "most-sure": fifths[-1].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    real, rendered, mit = (
        arguments.data / n for n in ("vt-intrinsic", "rendered", "mit-intrinsic")
    )
    for source in (real, rendered, "sim:100-103", mit):
        rows = defaultdict(list)
        for load in find_scenes([source], SimSettings()).values():
            scene = load()
            pair, _ = align_shot(scene.shot)
            for name in arguments.only:
                result = decompose_pair(pair, **VARIANTS[name])
                row = score_layers(scene, (result.albedo, result.shading))
                if scene.albedo is not None:
                    row |= confidence_measures(scene, result)
                rows[name].append(row)
        print(Path(source).name)
        for name, scores in rows.items():
            means = (f"{key} {np.mean([row[key] for row in scores]):.3f}" for key in scores[0])
            print(f"  {name:24}", *means, flush=True)


if __name__ == "__main__":
    main()
