"""Random draws that the generator uses everywhere."""

import math

import numpy as np


class Chance(np.random.Generator):
    def __init__(self, *seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def scale(self, low: float, high: float) -> float:
        """Uniform in the logarithm."""
        return low * math.pow(high / low, self.random())

    def happens(self, probability: float) -> bool:
        return self.random() < probability

    def sign(self) -> int:
        return 1 if self.happens(0.5) else -1

    def count(self, low: int, high: int) -> range:
        """From `low` to `high` repeats, inclusive."""
        return range(self.integers(low, high + 1))
