"""What every reader does first: refuse what is missing or too large, and explain what is broken."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from heatlight.errors import HeatlightError, InputError
from heatlight.model.reading_options import ReadingOptions

MAX_PIXELS = 120_000_000  # above 108-megapixel phones and medium-format backs
MAX_FILE_BYTES = 2 * 2**30  # that many float32 RGBA pixels, uncompressed
_HEAD_BYTES = 32

# With no handler, Python prints these libraries' log records on standard error.
for _library in ("tifffile", "imagecodecs", "PIL"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class OpenFile:
    """A user's file as formats see it, with the user's options. It is read at most once."""

    def __init__(self, path: Path, options: ReadingOptions) -> None:
        self.path, self.options, self.head = path, options, _read_head(path)

    @cached_property
    def data(self) -> bytes:
        return read_whole(self.path)


def _read_head(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give an image file.")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Give an image file.")
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from error
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
    if not head:
        raise InputError(f"{path} is empty (0 bytes). Copy it again from its source.")
    return head


def read_whole(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> bytes:
    size = path.stat().st_size
    if size > limit_bytes:
        raise InputError(
            f"{path} is too large: {size / 2**20:.0f} MiB, and the limit for its format is "
            f"{limit_bytes / 2**20:.0f} MiB. Save one image in a file of its own."
        )
    try:
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, f"it cannot be read to its end ({error.strerror})") from error


def check_size(path: Path, width: int, height: int) -> None:
    """Call with the size that a header claims, before any pixel is decoded."""
    if width < 1 or height < 1:
        raise damaged(path, f"it claims a size of {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is too large: {width}x{height} is {width * height / 1e6:.0f} megapixels, and "
            f"the limit is {MAX_PIXELS / 1e6:.0f}. Scale it down or crop it."
        )


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is truncated or damaged: {cause}. Copy it again from its source.")


def animated(path: Path) -> InputError:
    return InputError(f"{path} is an animation. Save one frame, or a TIFF stack of them.")


@contextmanager
def decoding(path: Path, kind: str) -> Iterator[None]:
    """Turn a decoder's failure into our error. On broken input, decoders raise every type."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except HeatlightError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise damaged(path, f"its {kind} data cannot be decoded ({detail})") from error
