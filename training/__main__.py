"""`python -m training`: trace, train and export. Stop it at any time, and run it again to go on."""

import argparse
import os
import shutil
from pathlib import Path

import torch

from heatlight.decompose.default.model import Model, read_weights
from heatlight.decompose.default.pretrained import encoder_weights
from heatlight.decompose.default.trained import WEIGHTS, weights_hash
from heatlight.decompose.devices import choose_device
from heatlight.errors import HeatlightError
from training.export import export
from training.train import ROUND_STEPS, Plan, train
from training.workspace import Workspace


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/training"), help="for views and checkpoints")
    add("--out", type=Path, default=WEIGHTS.parent, help="for the weights (default: the package's)")
    add("--views", type=int, default=2400, help="scenes to trace, at 3 MB each")
    add("--rounds", type=int, default=250, help=f"for the predictor, of {ROUND_STEPS} steps each")
    add("--refiner-rounds", type=int, default=80)
    add("--seed", type=int, default=0)
    add("--learning-rate", type=float, default=0.007, help="the predictor's; it falls to nothing")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--workers", type=int, default=os.cpu_count(), help="processes that make the scenes")
    add("--start-from", type=Path, help="a weights.bin to go on from, not random weights")
    options = parser.parse_args(arguments)
    torch.manual_seed(options.seed)
    model = Model()
    try:  # now, and not after hours
        device = choose_device(options.device)
        encoder_weights()
        if options.start_from:
            read_weights(model, options.start_from)
    except (HeatlightError, OSError, RuntimeError) as error:
        parser.error(f"cannot start: {error}")
    torch.set_flush_denormal(True)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    workspace = Workspace(options.work, options.views, options.seed)
    workspace.prepare(options.workers)
    workspace.log(_heading(options, device))
    usual_rate = parser.get_default("learning_rate")
    for plan in (
        Plan("predictor", options.rounds, options.learning_rate),
        Plan("refiner", options.refiner_rounds, usual_rate),
    ):
        model = train(model, plan, workspace, device, options.workers)
    export(model, options.out)
    shutil.copy(options.work / "training.log", options.out)
    print(f"Wrote {options.out}")


def _heading(options: argparse.Namespace, device: torch.device) -> str:
    """What decides the weights, besides the code."""
    names = ("seed", "views", "rounds", "refiner_rounds", "learning_rate")
    words = [f"--{name.replace('_', '-')} {getattr(options, name)}" for name in names]
    start = options.start_from and weights_hash(options.start_from)
    words += ["from", f"weights {start}" if start else "random weights"]
    chip = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"run {' '.join(words)} on {chip} with torch {torch.__version__}"


if __name__ == "__main__":
    main()
