"""NumPy files: one image, or a recording that is never held in memory whole."""

import math
import tempfile
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
import zstandard
from numpy.lib import format as npy

from heatlight.atomic import explained_write_errors
from heatlight.errors import InputError
from heatlight.imaging.formats.base import OpenFile, Recording, as_picture, check_size, not_an_image
from heatlight.model.arrays import Pixels

NPY_MAGIC = b"\x93NUMPY"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
PACKED = (b"PK\x03\x04", b"PK\x05\x06", _ZSTD_MAGIC)
MAX_RECORDING_BYTES = 16 * 2**30  # seven minutes of a Boson at 60 Hz
_BOSON_FRAMES = "raw_thr_frames"
_CHUNK_BYTES = 2**22


def read_arrays(file: OpenFile) -> Recording:
    """From `.npy`, `.npz` or `.npz.zst`. The option `array` picks one of an archive's arrays."""
    stream: IO[bytes] = _unpacked(file) if file.head.startswith(_ZSTD_MAGIC) else file.stream
    is_archive = stream.read(2) == b"PK"
    stream.seek(0)
    if is_archive:
        archive = zipfile.ZipFile(stream)
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        chosen = _choose(names, file.options.get("array"))
        stream = file.enter_context(archive.open(f"{chosen}.npy"))
    return _recording(stream)


def _unpacked(file: OpenFile) -> IO[bytes]:
    """In a temporary file, since a zip file's directory is at its end."""
    packed = zstandard.ZstdDecompressor().stream_reader(file.stream, read_across_frames=True)
    with explained_write_errors(Path(tempfile.gettempdir())):
        unpacked = file.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        while chunk := packed.read(_CHUNK_BYTES):
            _check_bytes(unpacked.tell())
            unpacked.write(chunk)
        unpacked.seek(0)
    return unpacked


def _choose(names: list[str], wanted: str | None) -> str:
    if not names:
        raise InputError(
            "is an archive or a workbook with no NumPy array in it. Unpack it, or save the sheet "
            "as CSV."
        )
    frames = [name for name in names if name.startswith(_BOSON_FRAMES)] or names
    if wanted in names or (wanted is None and len(frames) == 1):
        return wanted or frames[0]
    problem = f"no array called {wanted!r}" if wanted else "more than one camera or array"
    choices = ", ".join(map(repr, frames[:8]))
    raise InputError(f"holds {problem}. Choose one of {choices} with --array NAME.")


def _recording(stream: IO[bytes]) -> Recording:
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    (shape, is_fortran, dtype), start = read_header(stream), stream.tell()
    has_channels = len(shape) > 2 and shape[-1] <= 4
    is_planar = len(shape) == 4 and not has_channels and shape[1] <= 4  # as PyTorch's batches
    frame_shape = shape[-3:] if has_channels or is_planar else shape[-2:]
    height, width = frame_shape[1:] if is_planar else (*frame_shape, 1, 1)[:2]
    if dtype.kind not in "buif" or not 2 <= len(shape) <= len(frame_shape) + 1 or min(shape) < 1:
        raise not_an_image(dtype, shape)
    if len(shape) == 3 and not has_channels and width < shape[0] and 3 * width <= height:
        raise InputError(
            f"has the shape {shape}, so its frames or bands seem to come last. Save it as "
            "(frames, height, width).",
            code="frames_last",
        )
    total = math.prod(shape) // math.prod(frame_shape)
    at_once = total if is_fortran else 1  # in Fortran order each frame is spread over the file
    block_bytes = at_once * math.prod(frame_shape) * dtype.itemsize
    _check_bytes(math.prod(shape) * dtype.itemsize)
    check_size(width, height * at_once)

    @lru_cache(1)
    def block(index: int) -> Pixels:
        stream.seek(start + index * block_bytes)
        if len(data := stream.read(block_bytes)) < block_bytes:
            raise ValueError("the array ends early")
        values = np.frombuffer(data, dtype)
        found = values.reshape(-1, *frame_shape, order="F" if is_fortran else "C")
        return np.moveaxis(found, 1, -1) if is_planar else found

    return Recording(total, lambda n: as_picture(block(n // at_once)[n % at_once].copy()), True)


def _check_bytes(size: int) -> None:
    if size > MAX_RECORDING_BYTES:
        raise InputError(
            f"is too large: it unpacks to over {MAX_RECORDING_BYTES // 2**30} GiB. Save the frames "
            "that you need in a file of their own.",
            code="too_large",
        )
