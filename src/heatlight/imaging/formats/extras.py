"""OpenEXR and camera RAW, whose decoders are optional."""

import importlib
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from heatlight.errors import InputError, MissingDependencyError
from heatlight.imaging.formats.base import OpenFile, Picture, as_picture, check_size
from heatlight.imaging.formats.exif import raw_file_tags
from heatlight.imaging.formats.profiles import D65, SRGB_PRIMARIES, Profile

EXR_MAGIC = b"v/1\x01"
# Recognised by suffix, as most are TIFF files whose first page is a small preview.
RAW = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
)
_MAX_EXR_CHANNELS = 64
_LEAST_CLIPPED_PIXELS = 30


def read_exr(file: OpenFile) -> Picture:
    """The R, G, B and A channels of the first part, or its Y or only channel."""
    exr = _optional("OpenEXR", "exr", file.path)
    with _silenced():
        for part in exr.File(str(file.path), header_only=True).parts:
            low, high = (corner.astype(int) for corner in part.header["dataWindow"])
            check_size(*(high - low + 1).tolist())
            if len(part.header["channels"]) > _MAX_EXR_CHANNELS:
                raise InputError("has too many layers. Save the picture alone.")
        parts = exr.File(str(file.path), separate_channels=True).parts
    if not parts:
        raise ValueError("the OpenEXR file ends before its picture does")
    channels = parts[0].channels
    pixels = np.dstack([channels[name].pixels for name in _picture_channels(list(channels))])
    xy = [*parts[0].header.get("chromaticities", (*SRGB_PRIMARIES, *D65))]
    return as_picture(pixels, profile=Profile.described("linear", 1.0, xy[:6], xy[6:]))


def read_raw(file: OpenFile) -> Picture:
    """Upright 16-bit linear RGB with the camera's white balance, and no curve or brightening."""
    with _silenced(), _optional("rawpy", "raw", file.path).RawPy() as raw:
        raw.open_buffer(io.BytesIO(file.data))
        check_size(raw.sizes.raw_width, raw.sizes.raw_height)
        pixels = raw.postprocess(
            gamma=(1, 1),
            no_auto_bright=True,
            adjust_maximum_thr=0.0,  # it would scale each shot by its own brightest pixel
            user_sat=_early_saturation(raw),
            use_camera_wb=True,
            output_bps=16,
        )
    return as_picture(pixels, raw_file_tags(file.data), Profile.described("linear", 1.0))


def _early_saturation(raw: Any) -> int | None:
    """The level above black at which the sensor clipped, where that is below its stated white.

    Green would stop there while red and blue rise, so highlights would be pink, and not marked.
    Noise spreads real light over many levels, so a pile of pixels on the top ones is clipping.
    """
    black, levels = min(raw.black_level_per_channel), raw.raw_image_visible
    bright = np.sort(levels[levels > (black + raw.white_level) / 2]) - black
    if len(bright) < _LEAST_CLIPPED_PIXELS:
        return None
    top = bright[-_LEAST_CLIPPED_PIXELS]  # above it are hot pixels
    below, piled = np.diff(np.searchsorted(bright, top * np.array([0.98, 0.999, 1.001])))
    is_piled_up = piled > max(below / 2, _LEAST_CLIPPED_PIXELS) and top < raw.white_level - black
    return int(0.999 * top) if is_piled_up else None


def _picture_channels(names: list[str]) -> list[str]:
    # Renderers put the picture in a named layer, such as "ViewLayer.Combined.R".
    layers = [name[:-1] for name in names if name.split(".")[-1] == "R"]
    layers = [layer for layer in layers if layer in ("", "ViewLayer.Combined.")] or layers
    for wanted in ([layers[0] + band for band in "RGB"] if len(layers) == 1 else [], ["Y"]):
        if wanted and set(wanted) <= set(names) and "RY" not in names:
            return wanted + ["A"] * ("A" in names)
    if len(names) == 1:
        return names
    raise InputError(
        f"has the channels {names[:8]}, and it is not clear which are the picture. "
        "Save it with the channels R, G and B, or Y."
    )


def _optional(module: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"Reading {path} needs the {module} package. Run `pip install {module}`, or install "
            f"heatlight with its `{extra}` extra."
        ) from error


@contextmanager
def _silenced() -> Iterator[None]:
    """Both libraries print their complaints, from C, as well as raising them."""
    sys.stderr.flush()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        saved = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
