"""Images as researchers hold them: arrays or torch tensors, with channels first or last."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from heatlight.errors import InputError
from heatlight.model.arrays import Pixels

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CHANNELS = 4
_CODED_PIL_MODES = ("P", "PA", "CMYK", "YCbCr", "HSV")  # their numbers are neither grey nor RGB


def is_tensor(image: Any) -> bool:
    """It never loads torch: whoever holds a tensor has done that."""
    return isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_image(image: Any, name: str) -> Pixels:
    """An array of (H, W), or (H, W, C) with 2 to 4 channels. Its type and memory may be shared."""
    if is_tensor(image):
        image = image.detach().cpu()
        if image.is_floating_point() and image.element_size() < 4:
            # Such a type holds 8-bit levels only roughly, and they would pass for linear light.
            levels = (image.float() * 255).round() / 255
            image = levels if levels.to(image.dtype).equal(image) else image.float()
    elif getattr(image, "mode", None) in _CODED_PIL_MODES:
        image = image.convert("RGB")
    elif np.ma.is_masked(image):
        image = image.astype(np.float32).filled(np.nan)
    try:
        pixels = np.asarray(image)
    except ValueError as error:
        raise InputError(f"The {name} is a list of unequal parts. Give one image.") from error
    if pixels.dtype.kind not in "buif":
        raise InputError(f"The {name} is a {type(image).__name__}. Give an array of numbers.")
    given = pixels.shape
    pixels = pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels
    if pixels.ndim == 3 and len(pixels) <= _MOST_CHANNELS < pixels.shape[2]:
        pixels = np.moveaxis(pixels, 0, 2)
    if not pixels.size or pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4:
        raise InputError(
            f"The {name} is {given}. Give one image: (H, W), (H, W, C) or (C, H, W).",
            code="not_an_image",
        )
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def as_tensor(image: Pixels, like: "Tensor") -> "Tensor":
    """(C, H, W) on the device of `like`."""
    import torch

    planes = np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), 2, 0))
    return torch.from_numpy(planes).to(like.device)


def stack(images: list[Any]) -> Any:
    return sys.modules["torch"].stack(images) if is_tensor(images[0]) else np.stack(images)
