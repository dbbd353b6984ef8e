"""The training loop. A batch depends on its number alone, so a run can resume anywhere."""

import hashlib
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn

from heatlight.decompose.default.model import Model
from training.chance import Chance
from training.losses import Batch, Losses, predictor_losses, quickest_type, refiner_losses
from training.muon import Muon
from training.shots.samples import Studio

ROUND_STEPS = 50
_BATCHES_PER_STEP = 2  # so that two threads can share a step
_ADAM_SHARE = 0.17  # of the learning rate, which is Muon's
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.6  # over this last share of the steps, the learning rate falls to nothing
# The result is the mean over this last share of the rounds. On real scenes, single ones scatter.
_AVERAGED_SHARE = 0.1


@dataclass(frozen=True)
class Stage:
    networks: tuple[str, ...]  # the parts of the model that it changes
    losses: Callable[[Model, Batch, Chance], Losses]
    size_px: tuple[int, int]
    samples: int  # to a batch
    close_up_share: float


STAGES = {
    "predictor": Stage(("predictor", "adapter", "pairs"), predictor_losses, (256, 192), 3, 0.25),
    "refiner": Stage(("refiner",), refiner_losses, (192, 160), 2, 0.7),
}


@dataclass(frozen=True)
class Plan:
    stage: str
    rounds: int
    learning_rate: float
    seed: int


def train(
    model: Model, plan: Plan, studio: Studio, folder: Path, device: torch.device, workers: int
) -> Model:
    """Run one stage, or go on from its checkpoint in `folder`. Each round is logged there too."""
    stage, checkpoint = STAGES[plan.stage], folder / f"{plan.stage}.pt"
    recipe = _recipe(model, plan, studio)
    mean, model = (deepcopy(model).to(device, memory_format=torch.channels_last) for _ in range(2))
    number_type = quickest_type(device)
    if number_type == torch.bfloat16:
        for network in (model.predictor, model.refiner, model.adapter):
            network.forward = torch.autocast(device.type, number_type)(network.forward)
    weights = [p for name in stage.networks for p in getattr(model, name).parameters()]
    model.requires_grad_(False)
    for weight in weights:
        weight.requires_grad_()
    kernels = [p for p in weights if p.ndim == 4 and p.shape[-1] > 1]
    others = [p for p in weights if all(p is not kernel for kernel in kernels)]
    muon = Muon(kernels, decay=0.03, dtype=number_type)
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    parts = {"model": model, "mean": mean, "muon": muon, "adam": adam}
    done = _resume(checkpoint, parts, recipe)

    def learn(step: int, index: int) -> tuple[tuple[Tensor, ...], dict[str, float]]:
        chance = Chance(6, plan.seed, list(STAGES).index(plan.stage), step, index)
        shoot = partial(studio.shoot, stage.size_px, stage.close_up_share, chance)
        batch = Batch.of([shoot() for _ in range(stage.samples)], device)
        losses = stage.losses(model, batch, chance)
        gradients = torch.autograd.grad(sum(losses.values()), weights, materialize_grads=True)
        return gradients, {name: loss.item() for name, loss in losses.items()}

    cv2.setNumThreads(0)
    sys.setswitchinterval(1e-4)  # or each of torch's many small calls waits 5 ms for its turn
    with ThreadPoolExecutor(workers, initializer=_set_up_thread) as pool:
        for number in range(done, plan.rounds):
            started_s, totals = time.monotonic(), Counter[str]()
            for step in range(number * ROUND_STEPS, (number + 1) * ROUND_STEPS):
                gradients, found = zip(
                    *pool.map(partial(learn, step), range(_BATCHES_PER_STEP)), strict=True
                )
                for weight, first, *rest in zip(weights, *gradients, strict=True):
                    weight.grad = torch.empty_like(weight).copy_(sum(rest, first))
                nn.utils.clip_grad_norm_(weights, 4.0 * len(found), error_if_nonfinite=True)
                left = 1 - step / (plan.rounds * ROUND_STEPS)
                pace = min((step + 1) / _WARM_UP_STEPS, 1, left / _DECAY_SHARE)
                for optimiser, share in ((muon, 1), (adam, _ADAM_SHARE)):
                    optimiser.param_groups[0]["lr"] = share * plan.learning_rate * pace
                    optimiser.step()
                totals.update(found[0])
            averaged = max(1, number + 1 - int((1 - _AVERAGED_SHARE) * plan.rounds))
            for kept, weight in zip(mean.parameters(), model.parameters(), strict=True):
                kept.detach().lerp_(weight.detach(), 1 / averaged)
            _save(checkpoint, parts, recipe, number + 1)
            report = " ".join(f"{name} {x / ROUND_STEPS:.4f}" for name, x in totals.items())
            log(folder, f"{plan.stage} {number + 1} {time.monotonic() - started_s:.0f}s {report}")
    return mean.cpu()


def log(folder: Path, line: str) -> None:
    print(line, flush=True)
    with (folder / "training.log").open("a") as file:
        print(line, file=file)


def _set_up_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def _recipe(start: Model, plan: Plan, studio: Studio) -> str:
    """A fingerprint of all that decides the weights: the first ones, the options and the code."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    sources += sorted(Path(sys.modules[Model.__module__].__file__).parent.glob("*.py"))
    first_weights = (weights.detach().numpy().tobytes() for weights in start.parameters())
    options = f"{plan} {len(studio.views)}".encode()
    everything = [options, *first_weights, *(source.read_bytes() for source in sources)]
    return hashlib.sha256(b"".join(everything)).hexdigest()


def _save(checkpoint: Path, parts: dict, recipe: str, done: int) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    unfinished = checkpoint.with_suffix(".partial")
    torch.save({**state, "done": done, "recipe": recipe}, unfinished)
    unfinished.replace(checkpoint)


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
