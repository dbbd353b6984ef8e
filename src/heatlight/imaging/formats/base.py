"""What every reader is given, and what it returns: a picture or a recording.

Readers run inside `decoding`, which names the file. So their `InputError` messages have no subject,
as in "is an animation". Any other exception is reported as damage to the file.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError

from heatlight.errors import HeatlightError, InputError
from heatlight.imaging.formats.exif import Tags, upright
from heatlight.imaging.formats.profiles import Profile
from heatlight.model.arrays import Mask, Pixels, Size
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import Basis, Radiometry, ReadingOptions, ThermalUnit
from heatlight.model.shot import Concern

MAX_PIXELS = 120_000_000  # above 108-megapixel phones and medium-format backs
MAX_FILE_BYTES = 2 * 2**30  # that many float32 RGBA pixels, uncompressed
_HEAD_BYTES = 32
_SIZE_ADVICE = f"The limit is {MAX_PIXELS / 1e6:.0f} megapixels. Scale it down or crop it."

# With no handler, Python prints these libraries' log records on standard error.
for _library in ("tifffile", "imagecodecs", "PIL"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class OpenFile(ExitStack):
    """A user's file and options. What a reader enters on this stack stays open for its frames."""

    def __init__(self, path: Path, options: ReadingOptions) -> None:
        super().__init__()
        self.path, self.options, self.size = path, options, path.stat().st_size
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "a pipe or a device"
            raise InputError(f"is {kind}. Give an image file.", code="not_a_file")
        if not self.size:
            raise InputError("is empty (0 bytes). Copy it again from its source.", code="empty")
        self.stream = self.enter_context(path.open("rb"))
        self.head = self.stream.peek()[:_HEAD_BYTES].ljust(_HEAD_BYTES, b"\0")

    @cached_property
    def data(self) -> bytes:
        return self.whole(MAX_FILE_BYTES)

    def whole(self, limit_bytes: int) -> bytes:
        if self.size > limit_bytes:
            raise InputError(
                f"is too large: {self.size / 2**20:.0f} MiB, and the limit for its format is "
                f"{limit_bytes / 2**20:.0f} MiB. Save one image in a file of its own.",
                code="too_large",
            )
        return self.path.read_bytes()


@dataclass(frozen=True, slots=True, eq=False)
class Picture:
    """An image from either kind of camera, and what is known of its numbers."""

    pixels: Pixels  # upright (H, W) or (H, W, 3): uint8, uint16 or float32; 0 where transparent
    tags: Tags = field(default_factory=Tags)
    transparent: Mask | None = None
    stored_as: str = "numbers"  # for the user, such as "16-bit colour"
    profile: Profile | None = None  # what the file says that its levels mean
    unit: ThermalUnit | None = None  # and what it says that its numbers are
    concerns: tuple[Concern, ...] = ()
    why_not_thermal: str = ""  # for the screenshot of a file whose own data cannot be read

    # From a thermal camera's own file. The user's options never change how that is read.
    is_cameras_own: bool = False
    radiometry: Radiometry | None = None
    photograph: Callable[[], "Picture"] | None = None  # decodes an embedded photograph
    # The camera's own guess at the alignment, given the photograph's size and the thermal image's.
    estimate: Callable[[Size, Size], Calibration | None] | None = None

    # Set by `as_photograph` and `as_thermal`. See `FileReading` and `CameraInfo` for their meaning.
    linear: bool = True
    tone_curved: bool | None = None
    read_as: str = ""
    basis: Basis = "declared"


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """Frames that are decoded on demand, while their file is open. Going forward is quickest."""

    total: int
    frame: Callable[[int], Picture]
    may_be_channels: bool = False  # the file does not say whether they are frames or channels
    is_cut_short: bool = False  # a part of one more frame follows

    @classmethod
    def of(cls, picture: Picture) -> "Recording":
        return cls(1, lambda _: picture)


def as_picture(
    pixels: Pixels,
    tags: Tags | None = None,
    profile: Profile | None = None,
    no_data: Mask | None = None,
) -> Picture:
    """Turn decoded pixels upright, split off their alpha, and give them one of our three types."""
    tags = tags or Tags()
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or pixels.dtype.kind not in "buif":
        raise not_an_image(pixels.dtype, pixels.shape)
    kind = {"f": " float", "i": " signed"}.get(pixels.dtype.kind, "")
    stored_as = f"{8 * pixels.itemsize}-bit{kind} {'colour' if pixels.shape[2] > 2 else 'grey'}"
    if pixels.dtype.kind in "ui" and pixels.itemsize == 2 and _has_swapped_bytes(pixels[..., 0]):
        pixels, stored_as = pixels.byteswap(), f"{stored_as} with its bytes swapped"
    pixels = upright(_standard_type(pixels), tags.orientation)
    colours = np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0])
    transparent = None if no_data is None else upright(no_data, tags.orientation)
    # Frame grabbers leave the fourth channel zero throughout, and mean nothing by it.
    if pixels.shape[2] in (2, 4) and pixels[..., -1].any() and not pixels[..., -1].all():
        transparent = (pixels[..., -1] == 0) | (False if transparent is None else transparent)
    if transparent is not None:
        colours[transparent] = 0
    return Picture(colours, tags, transparent, stored_as, profile)


def _standard_type(pixels: Pixels) -> Pixels:
    if pixels.dtype == bool:
        return pixels.astype(np.uint8) * np.uint8(255)
    is_narrow = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    return pixels.astype(pixels.dtype.newbyteorder("=") if is_narrow else np.float32, copy=False)


def _has_swapped_bytes(plane: Pixels) -> bool:
    """FLIR's PNGs, and many programs' PGMs, are little-endian against their formats' rules."""
    rows = plane[:: 1 + len(plane) // 64]
    as_stored, swapped = (roughness(each.reshape(1, -1)) for each in (rows, rows.byteswap()))
    # A chart of a few levels, or 8 bits in the high byte, can be smoother swapped by chance.
    return bool(as_stored > 8 * swapped and len(np.unique(rows)) > 16 and (rows % 256).any())


def roughness(image: Pixels) -> float:
    """The mean step between neighbours. Counts that are read wrongly are far rougher."""
    values = image.astype(np.float32)
    return float(sum(np.abs(np.diff(values, axis=axis)).sum() for axis in (0, 1))) / values.size / 2


def check_size(width: int, height: int) -> None:
    """Call with the size that a header claims, before any pixel is decoded."""
    if width < 1 or height < 1:
        raise ValueError(f"it claims a size of {width}x{height}")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"is too large: {width}x{height} is {width * height / 1e6:.0f} megapixels. "
            f"{_SIZE_ADVICE}",
            code="too_large",
        )


def not_an_image(dtype: object, shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"holds {dtype} values of shape {shape}, which are not an image. Give one grey or RGB "
        "image, or numbers of shape (frames, height, width).",
        code="not_an_image",
    )


def unknown_layout(maker: str) -> InputError:
    return InputError(
        f"holds {maker} data in a layout that heatlight cannot read. Export its temperatures as "
        "CSV from the maker's software, and give that with the photograph.",
        code="unknown_layout",
    )


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn a failure into our error, with the file's name. Decoders raise every type there is."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError as error:
        raise type(error)(f"{path} {error}", code=error.code, **error.fields) from error
    except (HeatlightError, MemoryError):
        raise
    except DecompressionBombError as error:  # Pillow's own refusal, at a size far past ours
        raise InputError(f"{path} is too large. {_SIZE_ADVICE}", code="too_large") from error
    except FileNotFoundError as error:
        message = f"{path} does not exist. Check the name and the folder."
        raise InputError(message, code="missing") from error
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            message = f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
            raise InputError(message, code="unreadable") from error
        cause = " ".join(str(error).split())[:120] or type(error).__name__
        message = f"{path} is truncated or damaged ({cause}). Copy it again from its source."
        raise InputError(message, code="damaged") from error
