"""The trained model on arrays. A GPU runs it in torch, and the CPU runs its export to ONNX.

`training/export.py` traces that from `model`, so both compute the same. On the CPU it is the
quicker, and lets `direct`, live view and the verdict do without torch.
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from heatlight.decompose.default.constants import PATCH_PX
from heatlight.decompose.default.grid import Grid, grid_size
from heatlight.decompose.default.pretrained import cached_file, encoder_weights
from heatlight.decompose.filters import resized
from heatlight.errors import MissingDependencyError
from heatlight.model.arrays import FloatImage, size_of

WEIGHTS = Path(__file__).with_name("weights") / "weights.bin"
# Calls the method of `Model` that is named, with keywords that are arrays with no batch axis.
Runner = Callable[..., list[FloatImage]]
OPTIONAL_INPUTS = ("previous", "embedding")  # none, the first or both: each has a graph of its own
_loading = defaultdict[str, threading.Lock](threading.Lock)  # or two threads would load one graph


class Lighting(IntEnum):
    """The kinds of scene that the model tells apart."""

    DIRECT = 0  # the sun or a lamp, which heats what it lights
    OVERCAST = 1
    NIGHT = 2
    UNHEATED = 3  # room light, too weak to have made the heat
    INVERTED = 4  # direct light, but with the thermal image black-hot


class Estimate(NamedTuple):
    """What the model found in one pair. Images are (C, H, W), and logarithms are natural."""

    shading: FloatImage  # log brightness, which is 0 in full light, and two of chroma
    photograph: FloatImage  # likewise
    thermal: FloatImage  # about -1 to 1, and exactly 0 where there is no reading
    error: FloatImage  # the expected error of log albedo, less its local mean
    unmodelled: FloatImage  # the probabilities of sky, and of a heat source
    lighting_logits: FloatImage  # for each kind of `Lighting`
    contrast: FloatImage  # (1, 1, 1): the spread of the photograph's log brightness
    floor: FloatImage  # (1, 1, 1): what was added to the photograph before its logarithm


def graph_name(method: str, inputs: Collection[str]) -> str:
    return "-".join([method, *(name for name in OPTIONAL_INPUTS if name in inputs)]) + ".onnx"


def run_exported(method: str, **inputs: FloatImage) -> list[FloatImage]:
    session, weights = _loaded(method, inputs)
    feed = {name: np.ascontiguousarray(x[None], np.float32) for name, x in inputs.items()}
    return [output[0] for output in session.run(None, feed | weights)]


def load_graphs(*, encoder: bool) -> None:
    """Those of `ddip`, in the order of their use. Loading them leaves other threads free to run."""
    _loaded("estimate", ())
    if encoder := encoder and cached_file().is_file():  # a download waits until it is needed
        _loaded("embed", ())
    _loaded("estimate", OPTIONAL_INPUTS[: 1 + encoder])


def embedding_of(visible: FloatImage, run: Runner = run_exported) -> FloatImage:
    """(C, rows, columns): what the encoder sees in a linear photograph, shrunk to the grid."""
    sides_px = grid_size(size_of(visible))
    width, height = (PATCH_PX * max(2, round(side / PATCH_PX)) for side in sides_px)
    return run("embed", visible=np.moveaxis(resized(visible, (width, height)), 2, 0))[0]


def predict(
    grid: Grid,
    previous: FloatImage | None = None,
    embedding: FloatImage | None = None,
    *,
    mirrored: bool = False,
    run: Runner = run_exported,
) -> Estimate:
    """One pass. Given the `previous` log shading, it corrects that, guided by the photograph's
    `embedding` if there is one. Both may be of any size.

    The model errs in other places on a mirrored pair, so the mean of both is better than either.
    """

    def turned(image: FloatImage) -> FloatImage:
        return image[..., ::-1] if mirrored and image.ndim == 3 else image

    inputs = dict(zip(Grid._fields, grid.planes(), strict=True))
    if previous is not None:
        inputs["previous"] = resized(previous, size_of(grid.valid))[None]
    if embedding is not None:
        inputs["embedding"] = embedding
    outputs = run("estimate", **{name: turned(image) for name, image in inputs.items()})
    return Estimate(*map(turned, outputs))


@cache
def weights_hash(path: Path | None = None) -> str:
    return hashlib.sha256((path or WEIGHTS).read_bytes()).hexdigest()[:16]


def _loaded(method: str, inputs: Collection[str]) -> tuple[Any, dict[str, FloatImage]]:
    """A graph, and the weights that it takes as inputs."""
    with _loading[name := graph_name(method, inputs)]:
        return _session(WEIGHTS.with_name(name)), encoder_weights() if method == "embed" else {}


@cache
def _session(path: Path) -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise MissingDependencyError(
            f"ONNX Runtime could not be loaded ({error}). Run `pip install onnxruntime`."
        ) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2  # fixed, since the order of its sums depends on the number
    # Idle threads must not spin, since the cameras and video's encoder need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
