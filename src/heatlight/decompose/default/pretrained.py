"""The encoder's weights, which are downloaded once into Hugging Face's cache.

They are Meta's, under the Apache 2.0 licence, and too large to ship.
"""

import hashlib
import os
import platform
from functools import cache
from pathlib import Path

from heatlight.errors import MissingDependencyError
from heatlight.model.arrays import FloatImage
from heatlight.model.shot import Concern

_FILE = "facebook/dinov2-small", "model.safetensors"
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"  # what the adapter was trained with
_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_PATIENCE_S = 5
_CURE = "With a network connection, `heatlight doctor` downloads its 88 MB into HF_HUB_CACHE."
NO_ENCODER = Concern(
    "no_encoder",
    "This was split without the DINOv2 encoder, so more shadow stays and dark things fade. "
    f"{_CURE} Then decompose it again.",
)


def cached_file() -> Path:
    """By the cache's documented layout, since to ask the client would load its HTTP library."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # which that import reads
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = "models--" + _FILE[0].replace("/", "--")
    return Path(HF_HUB_CACHE, folder, "snapshots", _REVISION, _FILE[1])


def encoder_file() -> Path:
    try:
        if cached_file().is_file():
            return cached_file()
        import huggingface_hub as hub

        # With no network this fails at once, where the download would retry for half a minute.
        address = hub.hf_hub_url(*_FILE, revision=_REVISION)
        hub.get_hf_file_metadata(address, token=False, timeout=_PATIENCE_S)
        return Path(hub.hf_hub_download(*_FILE, revision=_REVISION, token=False))
    except Exception as error:  # each version of the client has another HTTP library's
        cause = str(error).partition("\n")[0]
        message = f"The DINOv2 encoder is not on {platform.node()}, nor can it be had ({cause})."
        raise MissingDependencyError(f"{message} {_CURE}", code="no_encoder") from error


@cache
def has_encoder() -> bool:
    """Asked once, so that all the results of a run are made alike."""
    try:
        return bool(encoder_file())
    except MissingDependencyError:
        return False


@cache
def encoder_weights() -> dict[str, FloatImage]:
    from safetensors.numpy import load

    path = encoder_file()
    try:
        content = path.read_bytes()
        # A copy that was cut short may keep its size, and would give wrong layers in silence.
        if hashlib.sha256(content).hexdigest() != _SHA256:
            raise OSError("its content is damaged")
    except OSError as error:
        message = f"The DINOv2 encoder cannot be read ({error}). Delete {path.resolve()}. {_CURE}"
        raise MissingDependencyError(message, code="damaged_encoder") from error
    weights = load(content)
    del weights["embeddings.mask_token"]  # only for its own training
    return weights
