"""The training loop. A round depends on its number alone, so a run can resume after any."""

import hashlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import AdamW

from heatlight.decompose.default.model import Model
from training import losses
from training.batches import Batch, Diet, batches
from training.chance import Chance
from training.muon import Muon
from training.workspace import Workspace

ROUND_STEPS = 100
_ADAM_SHARE = 0.17  # of the learning rate, which is Muon's
_WARM_UP_STEPS = 200
_DECAY_SHARE = 0.6  # over this last share of the steps, the learning rate falls to nothing
# The result is the mean over this last share of the rounds. On real scenes, single ones scatter.
_AVERAGED_SHARE = 0.1


@dataclass(frozen=True)
class Stage:
    networks: tuple[str, ...]  # the parts of the model that it changes
    draw_sizes: Callable[[Chance], tuple]  # all that differs between steps, but for tensors' values
    losses: Callable[..., losses.Losses]  # of the model, a batch and those
    diet: Diet


STAGES = {
    "predictor": Stage(
        ("predictor", "adapter", "pairs"),
        losses.predictor_sizes,
        losses.predictor_losses,
        Diet((256, 192), close_up_share=0.25, new_samples=8, uses=4, rest_steps=100),
    ),
    "refiner": Stage(
        ("refiner",),
        losses.refiner_sizes,
        losses.refiner_losses,
        Diet((192, 160), close_up_share=0.7, new_samples=4, uses=6, rest_steps=50),
    ),
}


@dataclass(frozen=True)
class Plan:
    stage: str
    rounds: int
    learning_rate: float


class Learner:
    """Takes steps. It changes tensors only in place and never waits, so a GPU can replay them."""

    def __init__(self, model: Model, stage: Stage, device: torch.device) -> None:
        self.model, self._stage = model, stage
        number_type = losses.quickest_type(device)
        if number_type == torch.bfloat16:
            for network in (model.predictor, model.refiner, model.adapter):
                network.forward = torch.autocast(device.type, number_type)(network.forward)
        model.requires_grad_(False)
        networks = nn.ModuleList(getattr(model, name) for name in stage.networks)
        self._weights = list(networks.requires_grad_().parameters())
        kernels = [p for p in self._weights if p.ndim == 4 and p.shape[-1] > 1]
        others = [p for p in self._weights if all(p is not kernel for kernel in kernels)]
        self.muon = Muon(kernels, decay=0.03, dtype=number_type)
        self.adam = AdamW(others, 0, (0.9, 0.98), weight_decay=0.02, fused=True, capturable=True)
        self.rate = torch.zeros((), device=device)
        self.totals = defaultdict[str, Tensor](lambda: torch.zeros((), device=device))

    def step(self, planes: Tensor, sizes: tuple) -> None:
        found = self._stage.losses(self.model, Batch.of(planes), *sizes)
        gradients = torch.autograd.grad(sum(found.values()), self._weights, materialize_grads=True)
        for weight, gradient in zip(self._weights, gradients, strict=True):
            # One bad sample must not end a run. The log would show its loss.
            weight.grad = torch.nan_to_num(gradient, 0, 0, 0, out=torch.empty_like(weight))
        nn.utils.clip_grad_norm_(self._weights, 4.0)
        for optimiser, share in ((self.muon, 1), (self.adam, _ADAM_SHARE)):
            optimiser.param_groups[0]["lr"] = share * self.rate
            optimiser.step()
        for name, loss in found.items():
            self.totals[name] += loss.detach()


def train(
    model: Model, plan: Plan, workspace: Workspace, device: torch.device, workers: int
) -> Model:
    """Run one stage, or go on from its checkpoint. Each round is logged."""
    stage, checkpoint = STAGES[plan.stage], workspace.folder / f"{plan.stage}.pt"
    recipe = _recipe(model, plan, workspace)
    mean, model = (deepcopy(model).to(device, memory_format=torch.channels_last) for _ in range(2))
    learner = Learner(model, stage, device)
    parts = {"model": model, "mean": mean, "muon": learner.muon, "adam": learner.adam}
    steps = range(_resume(checkpoint, parts, recipe) * ROUND_STEPS, plan.rounds * ROUND_STEPS)
    if not steps:
        return mean.cpu()
    learn = _replayed(learner.step) if device.type == "cuda" else learner.step
    feed, started_s = batches(workspace, stage.diet, steps, device, workers), time.monotonic()
    for step, planes in zip(steps, feed, strict=True):
        chance = Chance(7, workspace.seed, list(STAGES).index(plan.stage), step)
        torch.manual_seed(chance.integers(2**62))
        pace = min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / steps.stop) / _DECAY_SHARE)
        learner.rate.fill_(pace * plan.learning_rate)
        learn(planes, stage.draw_sizes(chance))
        done, beyond = divmod(step + 1, ROUND_STEPS)
        if not beyond:
            averaged = max(1, done - int((1 - _AVERAGED_SHARE) * plan.rounds))
            for kept, weight in zip(mean.parameters(), model.parameters(), strict=True):
                kept.detach().lerp_(weight.detach(), 1 / averaged)
            _save(checkpoint, parts, recipe, done)
            report = " ".join(f"{name} {x / ROUND_STEPS:.4f}" for name, x in learner.totals.items())
            workspace.log(f"{plan.stage} {done} {time.monotonic() - started_s:.1f}s {report}")
            started_s = time.monotonic()
            for total in learner.totals.values():
                total.zero_()
    return mean.cpu()


def _replayed(learn: Callable[[Tensor, tuple], None]) -> Callable[[Tensor, tuple], None]:
    """A step's thousands of kernels take longer to launch than to run, unless they are a graph."""
    graphs: dict[tuple, torch.cuda.CUDAGraph] = {}
    pool = torch.cuda.graph_pool_handle()

    def replay(planes: Tensor, sizes: tuple) -> None:
        if sizes in graphs:
            graphs[sizes].replay()
        else:
            learn(planes, sizes)  # which also makes what is cached, since recording runs nothing
            graphs[sizes] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[sizes], pool, capture_error_mode="thread_local"):
                learn(planes, sizes)

    return replay


def _recipe(start: Model, plan: Plan, workspace: Workspace) -> str:
    """A fingerprint of all that decides the weights: the first ones, the options and the code."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    sources += sorted(Path(sys.modules[Model.__module__].__file__).parent.glob("*.py"))
    first_weights = (weights.detach().numpy().tobytes() for weights in start.parameters())
    options = f"{plan} {workspace.views} {workspace.seed}".encode()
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
