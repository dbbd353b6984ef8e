"""The training loop."""

import hashlib
import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import torch
from torch import nn

from heatlight.decompose.default import features
from training.batches import Batch, collated, example
from training.chance import Chance
from training.losses import WEIGHTS, losses
from training.muon import Muon
from training.networks import EvidenceNetwork, PairNetwork
from training.workspace import open_studio

ROUND_ITERATIONS = 100
_USES = 4  # of each sample, since making one costs about as much as learning from it
_MUON_RATE, _ADAM_RATE = 0.009, 0.0015
_WARM_UP_ITERATIONS = 100
# Until this share of the run: width and height, and samples to a batch. Small crops teach more in
# the same time, and large ones then teach the context that a whole picture has.
_CROPS = ((0.5, (128, 96), 10), (0.82, (160, 128), 7), (1.0, (224, 160), 5))


@dataclass(frozen=True)
class Plan:
    folder: Path
    views: int
    rounds: int
    seed: int

    def recipe(self) -> str:
        """A fingerprint of the options and the code that decide the weights."""
        sources = [*sorted(Path(__file__).parent.rglob("*.py")), Path(features.__file__)]
        options = f"{self.views} {self.rounds} {self.seed}".encode()
        return hashlib.sha256(b"".join([options, *(x.read_bytes() for x in sources)])).hexdigest()

    def batches(self, number: int) -> list[Batch]:
        """Those of one round. A sample is mirrored at every other use."""
        size_px, count = next(crop[1:] for crop in _CROPS if number < crop[0] * self.rounds)
        studio, chance = open_studio(self.folder, self.views), Chance(4, self.seed, number)
        samples = [studio.shoot(size_px, chance) for _ in range(count * ROUND_ITERATIONS // _USES)]
        return [
            collated([example(samples[k], chance, mirrored=(k + again) % 2 == 1) for k in chosen])
            for again in range(_USES)
            for chosen in chance.permutation(len(samples)).reshape(-1, count)
        ]


def new_networks(seed: int) -> nn.ModuleDict:
    torch.manual_seed(seed)
    networks = nn.ModuleDict({"evidence": EvidenceNetwork(), "pairs": PairNetwork()})
    return networks.to(memory_format=torch.channels_last)


def train(plan: Plan, device: torch.device, workers: int) -> nn.ModuleDict:
    """Goes on from the checkpoint in the plan's folder, if there is one."""
    networks, checkpoint = new_networks(plan.seed).to(device), plan.folder / "checkpoint.pt"
    is_quick = device.type == "cuda" or (
        device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    )
    kernels = [p for p in networks.parameters() if p.ndim == 4 and p.shape[-1] > 1]
    others = [p for p in networks.parameters() if all(p is not kernel for kernel in kernels)]
    muon = Muon(kernels, decay=0.03, dtype=torch.bfloat16 if is_quick else torch.float32)
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    parts = {"networks": networks, "muon": muon, "adam": adam}
    done = _resume(checkpoint, parts, recipe := plan.recipe())
    for number, batches in enumerate(_rounds(plan, done, workers), done):
        started_s, totals = time.monotonic(), dict.fromkeys(WEIGHTS, 0.0)
        for iteration, batch in enumerate(batches, number * ROUND_ITERATIONS):
            pace = _pace(iteration, plan.rounds * ROUND_ITERATIONS)
            muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = (
                _MUON_RATE * pace,
                _ADAM_RATE * pace,
            )
            batch = {name: values.to(device) for name, values in batch.items()}
            with torch.autocast(device.type, torch.bfloat16, enabled=is_quick):
                images = (batch[name].permute(0, 3, 1, 2) for name in ("planes", "coarse_planes"))
                answers = networks["evidence"](*images)
            found = losses(answers, networks["pairs"], batch)
            networks.zero_grad()
            sum(WEIGHTS[name] * loss for name, loss in found.items()).backward()
            nn.utils.clip_grad_norm_(networks.parameters(), 2.0, error_if_nonfinite=True)
            muon.step()
            adam.step()
            totals = {name: totals[name] + found[name].item() / len(batches) for name in totals}
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save(
            {**state, "done": number + 1, "recipe": recipe},
            partial := checkpoint.with_suffix(".partial"),
        )
        partial.replace(checkpoint)
        report = " ".join(f"{name} {value:.4f}" for name, value in totals.items())
        print(
            f"{number + 1}/{plan.rounds} {time.monotonic() - started_s:.1f} s {report}", flush=True
        )
    return networks.cpu()


def _resume(checkpoint: Path, parts: dict, recipe: str) -> int:
    if not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, "cpu")
    if state["recipe"] != recipe:
        raise SystemExit(
            f"{checkpoint} is of another recipe or other options. Delete it to start afresh."
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["done"]


def _rounds(plan: Plan, done: int, workers: int) -> Iterator[list[Batch]]:
    """Threads make the next rounds' batches while this one's are learned from."""
    cv2.setNumThreads(0)
    sys.setswitchinterval(1e-4)  # or each of torch's many small calls waits 5 ms for its turn
    with ThreadPoolExecutor(workers) as pool:
        ahead: deque = deque()
        for number in range(done, plan.rounds):
            ahead.append(pool.submit(plan.batches, number))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _pace(iteration: int, iterations: int) -> float:
    return min((iteration + 1) / _WARM_UP_ITERATIONS, 1, (1 - iteration / iterations) / 0.7)
