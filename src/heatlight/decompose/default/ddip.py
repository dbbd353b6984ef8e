"""The default method: the ordinal-constrained double deep image prior, reworked for speed.

As in the paper, one random network draws the albedo and another the shading, under
reconstruction, edge and ordinal losses. docs/method.md lists the departures. The main one is that
both work on logarithms, and correct the direct solution instead of starting from noise. The
labels that those losses need come from the trained network.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from heatlight.decompose.default.confidence import grid_confidence
from heatlight.decompose.default.evidence import Evidence
from heatlight.decompose.default.finish import from_full_light, full_size_layers
from heatlight.decompose.default.hinting import obeying
from heatlight.decompose.default.layers import AlbedoLayer, Layer, Problem, ShadingLayer
from heatlight.decompose.default.light_colour import fitted_tint
from heatlight.decompose.default.opinions import gather_opinions
from heatlight.decompose.default.pairs import draw_pairs
from heatlight.decompose.photograph import prepare_photograph
from heatlight.decompose.repeatable import seeded
from heatlight.decompose.settings import DdipSettings
from heatlight.decompose.solution import Solution
from heatlight.model.arrays import FloatImage
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress

_WARM_UP_SHARE = 0.1


def decompose_ddip(
    pair: AlignedPair,
    *,
    settings: DdipSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Solution:
    photograph = prepare_photograph(pair)
    opinions = gather_opinions(pair, photograph)
    log_shading, tint, history = solve_ddip(
        opinions.evidence,
        opinions.log_shading,
        settings,
        seed=seed,
        device=device,
        progress=progress,
    )
    light = obeying(pair, opinions.sharpened(log_shading, tint), opinions.evidence)
    confidence = grid_confidence(opinions.evidence, opinions.spread)
    return Solution(*full_size_layers(photograph, light), confidence, history)


def solve_ddip(
    evidence: Evidence,
    warm_start: FloatImage,
    settings: DdipSettings,
    *,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> tuple[FloatImage, FloatImage, list[float]]:
    """Log shading, the tint of shadows at each pixel (2, H, W), and the loss at each step."""
    batches = [
        {name: torch.from_numpy(values).to(device) for name, values in pairs._asdict().items()}
        for pairs in draw_pairs(evidence, warm_start, np.random.default_rng(seed))
    ]
    evidence, history = replace(evidence, tint=fitted_tint(evidence, warm_start)), []
    with _layer_threads(device) as pool:
        with seeded(seed):
            problem = Problem(evidence, warm_start, settings, device)
            albedo, shading = AlbedoLayer(problem), ShadingLayer(problem)
        layers = (albedo, shading)
        for step in range(settings.steps):
            drawn = list(pool.map(Layer.draw, layers))
            rates = [settings.learning_rate * _schedule((step + 0.5) / settings.steps)] * 2
            pairs = [batches[step % len(batches)]] * 2
            history.append(sum(pool.map(Layer.improve, layers, drawn[::-1], pairs, rates)))
            progress("Decomposing", step + 1, settings.steps)
        drawn = list(pool.map(Layer.draw, layers))
    log_albedo, log_shading = (evidence.seen.contrast * level.cpu().numpy() for level in drawn)
    # What the two layers leave unexplained is shared between them.
    log_shading = (log_shading + evidence.seen.log_grey - log_albedo) / 2
    return from_full_light(log_shading, evidence.is_surface()), albedo.tint(), history


def _schedule(share_done: float) -> float:
    return min(share_done / _WARM_UP_SHARE, 0.5 + 0.5 * math.cos(math.pi * share_done))


@contextmanager
def _layer_threads(device: torch.device) -> Iterator[ThreadPoolExecutor]:
    """Each layer adds up its sums alone, so the result is the same on any number of cores.

    On a GPU the layers take turns in one thread, since MPS aborts if two threads use it at once.
    """
    workers = 2 if device.type == "cpu" else 1
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
