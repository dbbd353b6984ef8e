"""The training loop."""

import hashlib
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path

import cv2
import torch
from torch import Tensor, nn

from heatlight.decompose import filters, sampling
from heatlight.decompose.default import closed_form, features, outputs, recollection
from training import curriculum
from training.batches import Batch, recollected
from training.curriculum import Looks, Plan
from training.losses import WEIGHTS, losses
from training.muon import Muon
from training.networks import EvidenceNetwork, PairNetwork

_ADAM_SHARE = 0.17  # of the learning rate, which is Muon's
_WARM_UP_ITERATIONS = 100
# The result is the mean over this last share of the rounds. On real scenes, single ones scatter.
_AVERAGED_SHARE = 0.3
_SHARED_WITH_THE_PACKAGE = (closed_form, features, filters, outputs, recollection, sampling)


def new_networks(seed: int) -> nn.ModuleDict:
    torch.manual_seed(seed)
    networks = nn.ModuleDict({"evidence": EvidenceNetwork(), "pairs": PairNetwork()})
    return networks.to(memory_format=torch.channels_last)


def train(networks: nn.ModuleDict, plan: Plan, device: torch.device, workers: int) -> nn.ModuleDict:
    """Goes on from the checkpoint in the plan's folder, if there is one."""
    recipe, checkpoint = _recipe(networks, plan), plan.folder / "checkpoint.pt"
    weights = list(networks.to(device).parameters())
    kernels = [p for p in weights if p.ndim == 4 and p.shape[-1] > 1]
    others = [p for p in weights if all(p is not kernel for kernel in kernels)]
    muon = Muon(kernels, decay=0.03, dtype=_quickest_type(device))
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    mean, first_averaged = deepcopy(networks), int((1 - _AVERAGED_SHARE) * plan.rounds)
    parts = {"networks": networks, "mean": mean, "muon": muon, "adam": adam}
    done = _resume(checkpoint, parts, recipe)
    learn = partial(_gradients, networks, device)
    cv2.setNumThreads(0)
    sys.setswitchinterval(1e-4)  # or each of torch's many small calls waits 5 ms for its turn
    threads = curriculum.BATCHES_AT_ONCE if device.type == "cpu" else 1
    with ThreadPoolExecutor(threads, initializer=_set_up_thread) as pool:
        for number, iterations in enumerate(plan.rounds_from(done, workers), done):
            started_s, totals = time.monotonic(), Counter[str]()
            for iteration, looks in enumerate(iterations, number * len(iterations)):
                gradients, found = zip(*pool.map(learn, looks), strict=True)
                for weight, (first, *rest) in zip(
                    weights, zip(*gradients, strict=True), strict=True
                ):
                    weight.grad = torch.empty_like(weight).copy_(sum(rest, first))
                nn.utils.clip_grad_norm_(weights, 4.0 * len(looks), error_if_nonfinite=True)
                pace = _pace(iteration, plan.rounds * len(iterations))
                for optimiser, share in ((muon, 1), (adam, _ADAM_SHARE)):
                    optimiser.param_groups[0]["lr"] = share * plan.learning_rate * pace
                    optimiser.step()
                totals.update(found[0])
            for averaged, weight in zip(mean.parameters(), weights, strict=True):
                averaged.detach().lerp_(weight.detach(), 1 / max(1, number + 1 - first_averaged))
            _save(checkpoint, parts, recipe, number + 1)
            report = " ".join(f"{name} {x / len(iterations):.4f}" for name, x in totals.items())
            took_s = time.monotonic() - started_s
            print(f"{number + 1}/{plan.rounds} {took_s:.1f} s {report}", flush=True)
    return mean.cpu()


def _gradients(
    networks: nn.ModuleDict, device: torch.device, looks: Looks
) -> tuple[list[Tensor], dict[str, float]]:
    """Of all the weights, with the losses. The second look is given the first one's answer."""
    gradients, found, log_shading = _look(networks, device, looks[0], None)
    earlier_shading = log_shading.flip(-1) * (looks[0]["contrast"] / looks[1]["contrast"])
    more, again, _ = _look(networks, device, looks[1], earlier_shading)
    return list(map(torch.add, gradients, more)), {**found, "pairs_again": again["pairs"]}


def _look(
    networks: nn.ModuleDict, device: torch.device, batch: Batch, earlier_shading: Tensor | None
) -> tuple[tuple[Tensor, ...], dict[str, float], Tensor]:
    batch = {**batch, "earlier_planes": recollected(batch, earlier_shading)}
    batch = {name: values.to(device) for name, values in batch.items()}
    is_quick = _quickest_type(device) == torch.bfloat16
    with torch.autocast(device.type, torch.bfloat16, enabled=is_quick):
        names = ("planes", "coarse_planes", "earlier_planes")
        answers = networks["evidence"](*(batch[name].permute(0, 3, 1, 2) for name in names))
    found, log_shading = losses(answers, networks["pairs"], batch)
    total = sum(WEIGHTS[name] * loss for name, loss in found.items())
    gradients = torch.autograd.grad(total, list(networks.parameters()))
    return gradients, {name: loss.item() for name, loss in found.items()}, log_shading.cpu()


def _set_up_thread() -> None:
    torch.set_num_threads(torch.get_num_threads())
    torch.set_flush_denormal(True)


def _quickest_type(device: torch.device) -> torch.dtype:
    is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native or device.type == "cuda" else torch.float32


def _recipe(start: nn.ModuleDict, plan: Plan) -> str:
    """A fingerprint of all that decides the weights: the first ones, the options and the code."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    sources += [Path(module.__file__) for module in _SHARED_WITH_THE_PACKAGE]
    first_weights = (weights.detach().numpy().tobytes() for weights in start.parameters())
    options = f"{plan.views} {plan.rounds} {plan.seed} {plan.learning_rate}".encode()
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


def _pace(iteration: int, iterations: int) -> float:
    return min((iteration + 1) / _WARM_UP_ITERATIONS, 1 - iteration / iterations)
