"""The table of verdicts in docs/decompose.md: real pairs as they come, and as negatives.

usage: python -m benchmarks.verdict REFERENCE_DATA
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from heatlight import align_shot, judge_pair, read_pair

SETS = ("wild", "vt-intrinsic", "rendered", "day-night/day", "day-night/night", "roadscene")


def main(data: Path) -> None:
    for name in SETS:
        given, negative = Counter(), Counter()
        for visible in sorted((data / name).rglob("*visible.*")):
            thermal = visible.with_name(visible.name.replace("visible", "thermal"))
            pair, _ = align_shot(read_pair(visible, thermal))
            given[judge_pair(pair).level] += 1
            negative[judge_pair(replace(pair, thermal=-pair.thermal)).level] += 1
        print(f"{name:16} as given {dict(given)}, black-hot {dict(negative)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
