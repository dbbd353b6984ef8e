"""Which batches each round of training learns from."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from training.batches import Batch, collated, example
from training.chance import Chance
from training.workspace import open_studio

ROUND_ITERATIONS = 50
BATCHES_AT_ONCE = 2  # of each iteration, so that two cores can share it
# Until this share of the run: width and height, and samples to a batch. Small crops teach more in
# the same time, and large ones then teach the context.
_CROPS = ((0.35, (160, 128), 8), (1.0, (192, 160), 6))


@dataclass(frozen=True)
class Plan:
    folder: Path
    views: int
    rounds: int
    seed: int

    def iterations(self, number: int) -> list[list[Batch]]:
        """One round's. A sample serves twice, once mirrored: more, and the network memorises it."""
        size_px, count = next(crop[1:] for crop in _CROPS if number < crop[0] * self.rounds)
        studio, chance = open_studio(self.folder, self.views), Chance(6, self.seed, number)
        total = count * ROUND_ITERATIONS * BATCHES_AT_ONCE // 2
        samples = [studio.shoot(size_px, chance) for _ in range(total)]
        batches = [
            collated([example(samples[k], chance, mirrored=(k + again) % 2 == 1) for k in chosen])
            for again in range(2)
            for chosen in chance.permutation(total).reshape(-1, count)
        ]
        return [batches[k : k + BATCHES_AT_ONCE] for k in range(0, len(batches), BATCHES_AT_ONCE)]

    def rounds_from(self, done: int, workers: int) -> Iterator[list[list[Batch]]]:
        """Threads make the next rounds' batches while this one's are learned from."""
        with ThreadPoolExecutor(workers) as pool:
            ahead: deque = deque()
            for number in range(done, self.rounds):
                ahead.append(pool.submit(self.iterations, number))
                if len(ahead) > workers:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
