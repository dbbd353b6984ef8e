"""Which batches each round of training learns from."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from training.batches import Batch, collated, example
from training.chance import Chance
from training.workspace import open_studio

ROUND_ITERATIONS = 25
BATCHES_AT_ONCE = 2  # of each iteration, so that two cores can share it
# Until this share of the run: width and height, and samples to a batch. Small crops teach more in
# the same time, and large ones then teach the context.
_CROPS = ((0.3, (160, 128), 8), (0.65, (192, 160), 6), (1.0, (256, 192), 4))

Looks = tuple[Batch, Batch]  # the same samples, and mirrored
Round = list[list[Looks]]  # by iteration


@dataclass(frozen=True)
class Plan:
    folder: Path
    views: int
    rounds: int
    seed: int
    learning_rate: float

    def iterations(self, number: int) -> Round:
        """Every round has new samples: the network memorises one from a single step."""
        size_px, count = next(crop[1:] for crop in _CROPS if number < crop[0] * self.rounds)
        studio = open_studio(self.folder, self.views, self.seed)
        chance = Chance(6, self.seed, number)

        def looks() -> Looks:
            samples = [studio.shoot(size_px, chance) for _ in range(count)]
            first, second = (
                collated(
                    [example(x, chance, mirrored=k % 2 != turn) for k, x in enumerate(samples)]
                )
                for turn in range(2)
            )
            return first, second

        return [[looks() for _ in range(BATCHES_AT_ONCE)] for _ in range(ROUND_ITERATIONS)]

    def rounds_from(self, done: int, workers: int) -> Iterator[Round]:
        """Threads make the next rounds' batches while this one's are learned from."""
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque = deque()
            for number in range(done, self.rounds):
                ahead.append(pool.submit(self.iterations, number))
                if len(ahead) > workers:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
