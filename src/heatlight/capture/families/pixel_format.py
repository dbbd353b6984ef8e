"""GenICam pixel formats: which to ask for, and how to read one."""

import re
from dataclasses import dataclass

import numpy as np

from heatlight.capture.transports.transport import IDS_PACKINGS, RawFrame
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import BayerPattern

_NAME = re.compile(
    r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed|g40IDS|g24IDS|)"
)
# GenICam names the first row of the tile. OpenCV's two-letter names mean the second.
_PATTERNS: dict[str, BayerPattern] = {
    "BayerRG": "RGGB",
    "BayerGR": "GRBG",
    "BayerGB": "GBRG",
    "BayerBG": "BGGR",
}


@dataclass(frozen=True, slots=True)
class PixelFormat:
    name: str
    layout: str  # "Mono", "BayerRG", "RGB", "BGRa", ...
    bits: int
    packing: str  # its name's suffix; empty if each sample has bytes of its own

    @property
    def bayer_pattern(self) -> BayerPattern | None:
        return _PATTERNS.get(self.layout)

    @property
    def channels(self) -> int:
        """Samples a pixel as sent, alpha included."""
        return 1 if self.layout == "Mono" or self.bayer_pattern else len(self.layout)

    def decode(self, raw: RawFrame) -> Pixels | None:
        """uint16 counts, (H, W) or (H, W, 3) RGB. None if the frame is too small to hold them."""
        width, height = raw.size_px
        sample_bits = IDS_PACKINGS.get(self.packing, 8 if self.bits == 8 else 16)
        row_bytes = width * self.channels * sample_bits // 8
        data = raw.samples.reshape(-1).view(np.uint8)
        if data.size < row_bytes * height or data.size % height:
            return None
        rows = np.ascontiguousarray(data.reshape(height, -1)[:, :row_bytes])
        if self.packing in IDS_PACKINGS:
            return _ungroup(rows, self.bits)
        pixels = rows if self.bits == 8 else rows.view("<u2")
        if self.channels > 1:
            order = [self.layout.index(colour) for colour in "RGB"]
            pixels = pixels.reshape(height, width, -1)[..., order]
        return np.ascontiguousarray(pixels, dtype=np.uint16)


def _ungroup(rows: Pixels, bits: int) -> Pixels | None:
    """IDS sends a few pixels' top bytes, then one byte of their low bits, the first's lowest."""
    low_bits = bits - 8
    shifts = np.arange(0, 8, low_bits, dtype=np.uint16)
    if rows.shape[1] % (len(shifts) + 1):
        return None
    groups = rows.reshape(len(rows), -1, len(shifts) + 1).astype(np.uint16)
    low = groups[..., -1:] >> shifts & (2**low_bits - 1)
    return (groups[..., :-1] << low_bits | low).reshape(len(rows), -1)


def parse_format(name: str, packings: tuple[str, ...]) -> PixelFormat | None:
    """None for a format that does not hold plain counts, or is packed in none of `packings`."""
    match = _NAME.fullmatch(name)
    if match is None:
        return None
    layout, bits, suffix = match.groups()
    if layout.startswith(("RGB", "BGR")):
        # "RGB8Packed" is the old name of RGB8: its pixels are interleaved, not its bits.
        return PixelFormat(name, layout, int(bits), "") if suffix in ("", "Packed") else None
    return PixelFormat(name, layout, int(bits), suffix) if suffix in ("", *packings) else None


def best_format(formats: list[PixelFormat], *, sensor_layout: str) -> PixelFormat:
    """Colour before depth, then the raw mosaic in the sensor's own pattern, then unpacked."""
    return max(
        formats,
        key=lambda f: (
            f.layout != "Mono",
            f.bits,
            f.bayer_pattern is not None,
            f.layout == sensor_layout,
            not f.packing,
        ),
    )
