"""What GenICam families share: a known starting state, and pixel formats."""

import re
from typing import NamedTuple, cast

import numpy as np

from heatlight.capture.backends import IDS_PACKINGS, RawFrame
from heatlight.capture.families.driver import Driver
from heatlight.errors import CameraError
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import BayerPattern

_PACKET_BYTES = 1400  # fits any Ethernet link; an Ax5 starts at 576
_NAME = re.compile(
    r"(Mono|Bayer(?:RG|GR|GB|BG)|RGBa?|BGRa?)(8|10|12|14|16)(p|Packed|g40IDS|g24IDS|)"
)
# GenICam names the first row of the tile. OpenCV's two-letter names mean the second.
_PATTERNS = {"BayerRG": "RGGB", "BayerGR": "GRBG", "BayerGB": "GBRG", "BayerBG": "BGGR"}


class PixelFormat(NamedTuple):
    name: str
    layout: str  # "Mono", "BayerRG", "RGB", "BGRa", ...
    bits: int
    packing: str  # its name's suffix; empty if each sample has bytes of its own

    @property
    def bayer_pattern(self) -> BayerPattern | None:
        return cast(BayerPattern | None, _PATTERNS.get(self.layout))

    def decode(self, raw: RawFrame) -> Pixels | None:
        """uint16 counts, (H, W) or (H, W, 3) RGB. None if the frame is too small to hold them."""
        width, height = raw.size_px
        channels = 1 if self.layout == "Mono" or self.bayer_pattern else len(self.layout)
        sample_bits = IDS_PACKINGS.get(self.packing, 8 if self.bits == 8 else 16)
        row_bytes = width * channels * sample_bits // 8
        data = raw.samples.reshape(-1).view(np.uint8)
        if data.size < row_bytes * height or data.size % height:
            return None
        rows = np.ascontiguousarray(data.reshape(height, -1)[:, :row_bytes])
        if self.packing in IDS_PACKINGS:
            return _ungroup(rows, self.bits)
        pixels = rows if self.bits == 8 else rows.view("<u2")
        if channels > 1:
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


class GenicamCamera(Driver):
    def _decode(self, raw: RawFrame) -> RawFrame:
        if (pixels_dn := self._format.decode(raw)) is None:
            raise CameraError(
                f"The {self._transport.name} sends 8-bit or cut-off pictures in place of "
                f"{self._format.name}. Power it off and on, or name another `pixel_format` in "
                "the rig file.",
                code="8_bit",
            )
        return raw._replace(samples=pixels_dn)

    def _run_free(self) -> None:
        """Undo whatever would keep the stream from starting: cameras remember the last program."""
        features = self._features
        features.set_if_present("AcquisitionMode", "Continuous")
        for trigger in features.entries("TriggerSelector"):
            if features.try_set("TriggerSelector", trigger):
                features.set_if_present("TriggerMode", "Off")
        features.set_if_present("TriggerMode", "Off")
        features.set_nearest("GevSCPSPacketSize", _PACKET_BYTES)

    def _formats(self) -> list[PixelFormat]:
        names = self._features.entries("PixelFormat")
        return [f for name in names if (f := parse_format(name, self._transport.packings))]

    def _choose_format(self) -> None:
        """Prefer, in order: mono for thermal only, more bits, Bayer, native layout, unpacked."""
        sensor = str(self._features.get("PixelColorFilter") or self._features.get("PixelFormat"))

        def merit(f: PixelFormat) -> tuple[int, ...]:
            suits = (f.layout == "Mono") == (self.band == "thermal")
            return suits, f.bits, bool(f.bayer_pattern), sensor.startswith(f.layout), not f.packing

        if best := max(self._formats(), key=merit, default=None):
            self._features.set("PixelFormat", self._spec.pixel_format or best.name)

    def _apply_rig_file(self) -> PixelFormat:
        """The user's own settings come last, so they win. Returns the format then in force."""
        if self._spec.pixel_format:
            self._features.set("PixelFormat", self._spec.pixel_format)
        for name, value in self._spec.nodes.items():
            self._features.set(name, value)
        name = str(self._features.get("PixelFormat"))
        if (pixel_format := parse_format(name, self._transport.packings)) is None:
            usable = ", ".join(f.name for f in self._formats()) or "none"
            fault = f"is set to {name}, which cannot be read (usable: {usable})"
            raise self._features.error(fault, "bad_value", "PixelFormat")
        self._format = pixel_format
        return pixel_format
