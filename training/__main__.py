"""`python -m training`: trace, train and export. Stop it at any time, and run it again to go on."""

import argparse
from pathlib import Path

import torch

from heatlight.decompose.devices import choose_device
from training.curriculum import Plan
from training.export import export, load
from training.train import new_networks, train
from training.workspace import prepare

_SHIPPED = Path(__file__).parents[1] / "src/heatlight/decompose/default/weights"


def main() -> None:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/training"), help="for views and the checkpoint")
    add("--out", type=Path, default=_SHIPPED, help="for the ONNX files (default: the package's)")
    add("--views", type=int, default=3000, help="scenes to trace, at 3 MB each")
    add("--rounds", type=int, default=1000, help="of 100 batches each")
    add("--seed", type=int, default=0)
    add("--learning-rate", type=float, default=0.007, help="at the start; it falls to nothing")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--workers", type=int, default=1, help="that trace views, and then make samples")
    add("--threads", type=int, default=1, help="that torch may use on the CPU, for each batch")
    add("--start-from", type=Path, help="a folder of ONNX files to go on from, not random weights")
    options = parser.parse_args()
    device = choose_device(options.device)
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    prepare(options.work, options.views, options.seed, options.workers)
    plan = Plan(options.work, options.views, options.rounds, options.seed, options.learning_rate)
    networks = new_networks(options.seed)
    if options.start_from:
        load(networks, options.start_from)
    export(train(networks, plan, device, options.workers), options.out)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
