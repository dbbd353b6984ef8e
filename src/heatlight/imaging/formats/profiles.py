"""Colour profiles: from what a file declares to sRGB's primaries, through Little CMS."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Literal

import numpy as np
from imagecodecs import CMS, cms_profile, cms_transform
from PIL import ImageCms

from heatlight.imaging.colour import linear_to_srgb, srgb_to_linear
from heatlight.model.arrays import Pixels, as_rgb
from heatlight.model.text import printable

D65 = (0.3127, 0.3290)
SRGB_PRIMARIES = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_SAME_LEVEL = 1.5 / 255  # vendors' copies of one profile differ by their rounding


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    icc: bytes | None  # None: the file declares something that cannot be turned into light

    @classmethod
    def embedded(cls, icc: bytes | None) -> "Profile | None":
        if not icc:
            return None
        name = ""
        with suppress(OSError, ImageCms.PyCMSError):
            name = printable(ImageCms.getProfileDescription(BytesIO(icc)).strip())[:60]
        return cls(name or "an unnamed ICC profile", icc)

    @classmethod
    def described(
        cls,
        name: str,
        gamma: float | Literal["srgb"],
        primaries_xy: Sequence[float] = SRGB_PRIMARIES,
        white_xy: Sequence[float] = D65,
    ) -> "Profile":
        """From a curve, and the chromaticities of red, green, blue and white."""
        colours = {"whitepoint": tuple(white_xy), "primaries": tuple(primaries_xy)}
        with suppress(RuntimeError):
            if gamma != "srgb":
                return cls(name, cms_profile("rgb", gamma=gamma, **colours))
            table = srgb_to_linear(np.linspace(0, 1, 4096)) * 65535 + 0.5
            return cls(name, cms_profile("rgb", transferfunction=table.astype("u2"), **colours))
        return cls(name, None)

    def same_as(self) -> Literal["srgb", "linear"] | None:
        """Most profiles are one of these two by another name, and need no conversion."""
        levels = np.linspace(0, 1, 17, dtype=np.float32)
        probe = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(17, -1, 3)
        light = self.to_linear(probe)
        for name, expected in (("srgb", srgb_to_linear(probe)), ("linear", probe)):
            # Rounded primaries leak a little of each channel into the others.
            leak = 0.002 * expected.max(axis=-1, keepdims=True)
            near = np.clip(expected, light - leak, light + leak)
            if np.abs(linear_to_srgb(near) - linear_to_srgb(expected)).max() < _SAME_LEVEL:
                return "srgb" if name == "srgb" else "linear"
        return None

    def has_curve(self) -> bool:
        """Without a curve, floats above 1 are HDR values, not levels on a scale such as 0-255."""
        return bool(abs(self.to_linear(np.full((1, 1), 0.5, np.float32)).item() - 0.5) > 0.01)

    def to_linear(self, pixels: Pixels) -> Pixels:
        """Linear light with sRGB's primaries: float32 for floats, and else uint16."""
        assert self.icc is not None
        is_grey = self.icc[16:20] == b"GRAY"
        if is_grey:
            source, target = pixels.reshape(1, -1), cms_profile("gray", whitepoint=D65, gamma=1.0)
        else:
            source = as_rgb(pixels)
            target = cms_profile("rgb", whitepoint=D65, primaries=SRGB_PRIMARIES, gamma=1.0)
        light = cms_transform(
            source,
            self.icc,
            target,
            colorspace="gray" if is_grey else "rgb",
            planar=False,
            outdtype=np.float32 if pixels.dtype.kind == "f" else np.uint16,
            intent=CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=CMS.FLAGS.NOOPTIMIZE,  # its coarse tables would band the shadows
        )
        return light.reshape(pixels.shape) if is_grey or pixels.ndim == 3 else light[..., 1].copy()
