"""Which batches each round of training learns from."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from training.batches import Batch, collated, example
from training.chance import Chance
from training.workspace import open_studio

ROUND_ITERATIONS = 100
BATCHES_AT_ONCE = 2  # of each iteration, so that two cores can share it
# Making a batch costs more than learning from it, so each serves in this many rounds, both as it is
# and mirrored.
_ROUNDS_SERVED = 4
# Until this share of the run: width and height, and samples to a batch. Small crops teach more in
# the same time, and large ones then teach the context that a whole picture has.
_CROPS = ((0.35, (160, 128), 8), (0.8, (224, 160), 5), (1.0, (288, 224), 3))


@dataclass(frozen=True)
class Plan:
    folder: Path
    views: int
    rounds: int
    seed: int

    def new_batches(self, number: int) -> list[Batch]:
        """Those that first serve in this round."""
        size_px, count = next(crop[1:] for crop in _CROPS if number < crop[0] * self.rounds)
        studio = open_studio(self.folder, self.views)
        chance, batches = Chance(4, self.seed, number + _ROUNDS_SERVED), []
        while len(batches) < ROUND_ITERATIONS * BATCHES_AT_ONCE / _ROUNDS_SERVED:
            samples = [studio.shoot(size_px, chance) for _ in range(count)]
            for mirrored in (False, True):
                batches.append(collated([example(x, chance, mirrored=mirrored) for x in samples]))
        return batches

    def rounds_from(self, done: int, workers: int) -> Iterator[list[list[Batch]]]:
        """Each round's iterations. Threads make later batches while these are learned from."""
        serving: deque = deque(maxlen=_ROUNDS_SERVED)
        first = done - _ROUNDS_SERVED + 1
        with ThreadPoolExecutor(workers) as pool:
            ahead = deque(
                pool.submit(self.new_batches, number)
                for number in range(first, min(first + workers, self.rounds))
            )
            for number in range(first, self.rounds):
                serving.append(ahead.popleft().result())
                if number + workers < self.rounds:
                    ahead.append(pool.submit(self.new_batches, number + workers))
                if number >= done:
                    batches = [batch for made in serving for batch in made]
                    order = Chance(5, self.seed, number).permutation(len(batches))
                    order = order[: ROUND_ITERATIONS * BATCHES_AT_ONCE].reshape(-1, BATCHES_AT_ONCE)
                    yield [[batches[k] for k in together] for together in order]
