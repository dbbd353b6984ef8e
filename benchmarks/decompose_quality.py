"""The results tables of docs/method.md, as a list of runs of `heatlight evaluate`.

usage: python -m benchmarks.decompose_quality REFERENCE_DATA [--only METHOD ...]
"""

import argparse
from pathlib import Path

from heatlight import evaluate_scenes

METHODS = [
    "ddip",
    "direct",
    "retinex",
    "ddip,ordinal_weight=0",
    "ddip,edge_weight=0",
    "ddip,reconstruction_weight=0",
    "ddip,albedo_network=false",
    "ddip,shading_network=false",
    "ddip,albedo_network=false,shading_network=false",
]
FOLDERS = ("wild", "vt-intrinsic", "rendered", "mit-intrinsic")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=METHODS)
    arguments = parser.parse_args()
    for source in (*(arguments.data / name for name in FOLDERS), "sim:100-103"):
        evaluation = evaluate_scenes(source, methods=arguments.only)
        print(Path(source).name, *evaluation.failures)
        for name, scores in evaluation.methods.items():
            figures = scores.mean | scores.confidence
            print(f"  {name:30}", *(f"{key} {x:.3f}" for key, x in figures.items()), flush=True)


if __name__ == "__main__":
    main()
