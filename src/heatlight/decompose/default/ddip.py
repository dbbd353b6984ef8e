"""The default method: an ensemble of the trained model's passes, corrected by the paper's
ordinal-constrained double deep image prior, and refined to full size.

All the networks and solves run on the chosen device.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

import cv2
import numpy as np
import torch

from heatlight.decompose.default import constants
from heatlight.decompose.default.double_dip import optimise_layers
from heatlight.decompose.default.finish import (
    Map,
    Unrefined,
    confidence_of,
    full_size_layers,
    local_difference,
)
from heatlight.decompose.default.grid import grid_size, working_grid
from heatlight.decompose.default.hints import with_hints
from heatlight.decompose.default.model import runner_on
from heatlight.decompose.default.trained import Estimate, embedding_of, predict
from heatlight.decompose.filters import blur, resized_planes
from heatlight.decompose.inputs import Photograph, prepare_photograph
from heatlight.decompose.table import DdipSettings, Solution
from heatlight.model.arrays import FloatImage, Size, size_of
from heatlight.model.pair import AlignedPair
from heatlight.model.progress import Progress


def decompose_ddip(pair: AlignedPair, *, device: torch.device, **arguments: Any) -> Solution:
    photograph = prepare_photograph(pair)
    estimate, confidence, history = estimate_ddip(pair, photograph, device=device, **arguments)
    with _threads(device) as each:
        layers = full_size_layers(photograph, estimate, runner_on(device), each)
    return Solution(*layers, confidence, history)


def estimate_ddip(
    pair: AlignedPair,
    photograph: Photograph,
    *,
    settings: DdipSettings,
    seed: int,
    device: torch.device,
    progress: Progress,
) -> Unrefined:
    finest_grid, is_outlier = working_grid(pair, photograph.inpainted, constants.FINEST_ZOOM)
    run, size_px = runner_on(device), grid_size(size_of(pair.thermal))

    def one_pass(step: tuple[float, bool], *given: FloatImage | None) -> Estimate:
        grid = finest_grid.resized(grid_size(size_of(pair.thermal), step[0]))
        return predict(grid, *given, mirrored=step[1], run=run)

    def embed() -> FloatImage | None:
        return embedding_of(finest_grid.visible, run=run) if settings.encoder else None

    def fine_pass() -> Estimate | None:
        """Where there are pixels to spare, it sees texture that the encoder's patches hide."""
        is_large = finest_grid.valid.shape[1] > constants.LEAST_FINE_ZOOM * size_px[0]
        return predict(finest_grid, run=run) if is_large else None

    first_steps, second_steps = zip(*constants.CHAINS, strict=True)
    with _threads(device) as each:
        # The first passes do not wait for the embedding.
        jobs = [embed, *(partial(one_pass, step) for step in first_steps), fine_pass]
        embedding, *firsts, fine = each(lambda job: job(), jobs)
        previous = (first.shading[0] for first in firsts)
        passes = list(each(one_pass, second_steps, previous, repeat(embedding)))
        shadings = [resized_planes(found.shading, size_px) for found in passes]
        mean = np.mean(shadings, axis=0)
        if fine is not None:
            mean = _following_surest(mean, [*passes, fine])
        passes.append(finest := predict(finest_grid, mean[0], embedding, mirrored=True, run=run))
        shadings.append(resized_planes(finest.shading, size_px))
        ensemble = _following_surest(np.mean(shadings, axis=0), passes)
        grid = finest_grid.resized(size_px)
        shading, history = optimise_layers(
            grid, embedding, ensemble, settings, seed, device, progress
        )
    estimate = finest._replace(
        shading=_with_detail(shading, finest.shading, size_of(pair.thermal)),
        error=_on_grid([found.error for found in passes], size_px).mean(axis=0),
        unmodelled=_on_grid([found.unmodelled for found in passes], size_px).mean(axis=0),
    )
    spread = np.mean([local_difference(member[0], ensemble[0]) for member in shadings], axis=0)
    confidence = confidence_of(estimate, is_outlier, spread)
    if pair.tone_curved:  # a raw file's colour has only fine noise, which the refiner takes
        estimate = _without_blotches(estimate)
    return Unrefined(with_hints(estimate, pair), confidence, history)


def _on_grid(fields: list[FloatImage], size_px: Size) -> FloatImage:
    return np.array([resized_planes(field, size_px) for field in fields])


def _following_surest(shading: FloatImage, passes: list[Estimate]) -> FloatImage:
    """The (3, H, W) shading, with the local brightness of the passes that expect least error there.

    Only a fine pass sees that the bricks go on under a shadow which has the shape of a window.
    """
    fields = _on_grid([np.stack([x.shading[0], x.error[0]]) for x in passes], size_of(shading[0]))
    weights = np.array([blur(error, 3) for error in fields[:, 1]]) ** -constants.ERROR_POWER
    changes = [x - blur(x, constants.SURROUNDINGS_PX) for x in fields[:, 0] - shading[0]]
    return np.array([shading[0] + np.average(changes, 0, weights), *shading[1:]])


def _with_detail(shading: FloatImage, finest: FloatImage, photograph_px: Size) -> FloatImage:
    """Add what is too fine for the grid, but leave the photograph's own texture to the refiner."""
    change = shading - resized_planes(finest, size_of(shading[0]))
    change = np.array([blur(plane, constants.DETAIL_BLUR_PX) for plane in change])
    detailed = finest + resized_planes(change, size_of(finest[0]))
    enlargement = photograph_px[0] / finest.shape[2]
    # A small photograph has its shadows' edges at that scale too, so it is smoothed less.
    sigma_px = min(constants.TEXTURE_PX / enlargement, enlargement / 2)
    return np.array([blur(plane, sigma_px) for plane in detailed])


def _without_blotches(estimate: Estimate) -> Estimate:
    """In deep shade a JPEG's colour is off by a few levels, which the albedo would magnify.

    So a difference from the brighter surroundings goes to the shading, if that error explains it.
    """
    shading, photograph = estimate.shading, estimate.photograph
    size_px, usual = size_of(shading[0]), estimate.floor.item() / constants.FLOOR_SHARE
    encoded = np.exp((photograph[0] - math.log(usual)) / 2.2)
    noise = constants.COLOUR_NOISE / encoded * (1 - np.exp(shading[0])).clip(0)
    chroma, weight = photograph[1:] - shading[1:], encoded.clip(max=1)
    sums = resized_planes(np.array([weight, *weight * chroma]), grid_size(size_px))
    sums = np.array([blur(plane, constants.BLOTCH_PX) for plane in sums])
    difference = chroma - resized_planes(sums[1:] / sums[0], size_px)
    share = noise**2 / (noise**2 + np.square(difference).sum(axis=0) + 1e-9)
    return estimate._replace(shading=np.array([shading[0], *shading[1:] + share * difference]))


@contextmanager
def _threads(device: torch.device) -> Iterator[Map]:
    """A parallel `map`. torch gets one thread, so the result is the same on any number of cores.

    On a GPU the jobs take turns in the caller's thread, since MPS aborts if two threads use it.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    pool = ThreadPoolExecutor(max(1, cv2.getNumThreads()), "ddip")
    try:
        yield pool.map if device.type == "cpu" else map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
