"""The trained networks, run by OpenCV so that `direct` and the verdict need no torch."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from heatlight.errors import MissingDependencyError
from heatlight.model.arrays import FloatImage

_NETWORKS = ("evidence", "pairs")
_LARGEST_KEPT_VALUES = 2_500_000
_lock = threading.Lock()  # a network holds its input and its working memory


def run_network(name: str, answers: Sequence[str], **inputs: FloatImage) -> list[FloatImage]:
    with _lock:
        # A network keeps its working memory, which for a large input is hundreds of megabytes.
        is_large = any(values.size > _LARGEST_KEPT_VALUES for values in inputs.values())
        network = _load(name) if is_large else _kept(name)
        for input_name, values in inputs.items():
            network.setInput(np.ascontiguousarray(values, np.float32), input_name)
        return list(network.forward(list(answers)))


@cache
def weights_hash() -> str:
    return hashlib.sha256(b"".join(map(_stored, _NETWORKS))).hexdigest()[:16]


def _load(name: str) -> "cv2.dnn.Net":
    try:
        return cv2.dnn.readNetFromONNX(np.frombuffer(_stored(name), np.uint8))
    except cv2.error as error:
        raise MissingDependencyError(
            f"OpenCV {cv2.__version__} cannot read heatlight's {name} network. "
            "Install heatlight and opencv-python-headless again."
        ) from error


_kept = cache(_load)


def _stored(name: str) -> bytes:
    return (files("heatlight.decompose.default") / "weights" / f"{name}.onnx").read_bytes()
