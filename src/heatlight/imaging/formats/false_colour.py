"""Recognising a false-colour picture's palette, and turning its colours back into levels.

A palette is 256 RGB colours from cold to hot. One name covers the versions that different makers
give it. Those that OpenCV lacks are a few "level:rrggbb" points, with straight lines between them.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from heatlight.errors import InputError, UsageError
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels

GREY = "grey"
_FLIR_IRON_WARM = (
    "38:560997 56:7f0da3 81:ac1e94 107:ce3a6a 133:e45d3d 161:f18812 189:f4b10a 205:f2c61b "
    "223:efda49"
)
# In video range, 16 to 235, as FLIR's files store them. Some screens stretch that to 0 to 255.
_VIDEO_RANGE = {
    "iron": (
        f"0:101010 3:101123 7:101044 11:0f1456 23:2f0d7b {_FLIR_IRON_WARM} 238:e9e687 246:e4ecb3 "
        "250:e3ecd9 255:ebebeb",
        f"0:001f25 7:001844 16:1d1167 27:3d0b86 {_FLIR_IRON_WARM} 242:e7e99e 255:e1efef",
    ),
    "rainbow-hc": (
        "0:101010 31:d70fd4 62:0f0f91 93:0dd5d2 123:0e540e 157:d2d70b 190:76100e 223:ca3c3b "
        "255:e7e3e0",
    ),
    "lava": (
        "0:101010 21:2c4a9c 44:0d699e 83:0e8983 104:783a79 144:c22230 167:ee3f2c 186:ed5e0c "
        "207:eda10c 234:ebca0c 255:ebebeb",
    ),
    "arctic": (
        "0:0f1092 26:1012ef 73:36e3e8 84:42dcdc 100:57afaf 130:666666 187:ed650d 221:ebca0c "
        "255:ebe6c2",
    ),
}
_FULL_RANGE = {
    "iron": (
        "0:000000 16:08006c 32:34008c 62:8b009c 80:b40094 97:c91282 112:d82c5c 128:e44814 "
        "144:f06004 159:f47a00 208:fcd004 224:fce83c 240:fcf4ac 255:fcfcfc",  # the Lepton's
    ),
    "ironblack": (
        "0:ffffff 127:000000 143:1f0076 175:ba078d 192:e03931 207:ee6d0c 239:ffe01e 255:fffdeb",
    ),
    "rainbow": (
        "0:01034a 8:000352 22:002d80 47:0057c6 62:006ddf 71:0381d4 85:119784 94:43ab3c "
        "106:80c10e 125:d4d703 144:f4ca0a 164:ffa316 189:fb213b 201:f7184b 226:fc797b 255:ffe9d0",
    ),
    "jet": (
        "0:000080 28:0000ff 32:0000ff 87:00dbff 96:16ffe1 163:eeff09 168:fff600 227:ff1300 "
        "232:e80000 255:800000",
    ),  # Matplotlib's
    "coolwarm": (
        "0:3b4cc0 32:6282ea 64:8db0fe 96:b9d0f9 128:dddcdc 159:f4c5ad 191:f49a7b "
        "215:e57058 239:cb3e38 255:b40426",
    ),
}
_OPENCV = {"inferno", "magma", "plasma", "viridis", "cividis", "turbo", "parula"}
_OPENCV |= {"jet", "hot", "rainbow", "ocean"}
_ALIASES = {"ironbow": "iron", "fusion": "iron", "gray": GREY, "white-hot": GREY}
NAMES = tuple(sorted({*_VIDEO_RANGE, *_FULL_RANGE, *_OPENCV}))

# Distances are in luma and chroma, with chroma counting for less: JPEG keeps it more coarsely.
_METRIC = np.array(
    [[0.299, 0.587, 0.114], [-0.118, -0.232, 0.35], [0.35, -0.293, -0.057]], np.float32
).T
_ON_PALETTE = 11.0
_NEAR_PALETTE = 30.0
_SAMPLES = 2000
_CHUNK = 16384

# Spreads between a pixel's channels.
_NEUTRAL_DN = 8
_COLOURED_DN = 16
_VIVID_DN = 80
# Half of ironblack is grey, which most photographs are close to, so it has a test of its own.
_IRONBLACK = "ironblack"
_OTHERS = tuple(name for name in NAMES if name != _IRONBLACK)


def palette_name(text: str) -> str:
    """The name in `NAMES`, or `GREY`, that a user's spelling means."""
    name = "-".join(text.casefold().replace("_", " ").split())
    name = _ALIASES.get(name, name)
    if name not in (*NAMES, GREY):
        raise UsageError(f"{text!r} is an unknown palette. Choose from {', '.join(NAMES)} or grey.")
    return name


@cache
def versions(name: str) -> tuple[FloatImage, ...]:
    """Each (256, 3) version of a palette."""
    video = [_through(points) for points in _VIDEO_RANGE.get(name, ())]
    found = video + [np.clip((colours - 16) * 255 / 219, 0, 255) for colours in video]
    found += [_through(points) for points in _FULL_RANGE.get(name, ())]
    levels = np.arange(256, dtype=np.uint8)
    if name in _OPENCV:
        code = getattr(cv2, f"COLORMAP_{name.upper()}")
        found.append(cv2.applyColorMap(levels[None], code)[0, :, ::-1])
    if name == "rainbow":  # Matplotlib's, which is defined by these three curves
        x = levels / 255
        curves = (np.abs(2 * x - 0.5), np.sin(np.pi * x), np.cos(np.pi * x / 2))
        found.append(np.clip(np.stack(curves, axis=1), 0, 1) * 255)
    return tuple(colours.astype(np.float32) for colours in found)


def _through(points: str) -> FloatImage:
    levels, colours = zip(*(point.split(":") for point in points.split()), strict=True)
    channels = zip(*map(bytes.fromhex, colours), strict=True)
    at = [int(level) for level in levels]
    return np.stack([np.interp(range(256), at, channel) for channel in channels], axis=1)


@dataclass(frozen=True, slots=True, eq=False)
class _Fit:
    name: str
    colours: FloatImage  # (256, 3)
    levels: Pixels  # of the sampled pixels
    distances: FloatImage

    @property
    def error(self) -> float:
        return float(np.minimum(self.distances, _NEAR_PALETTE).mean())

    def disagrees_with(self, other: "_Fit") -> bool:
        mine, theirs = (fit.levels - fit.levels.mean() for fit in (self, other))
        return bool(mine @ theirs < 0.8 * np.linalg.norm(mine) * np.linalg.norm(theirs))


def _fit_palettes(sample: ByteImage, names: tuple[str, ...]) -> list[_Fit]:
    """Every version of the named palettes, the closest first."""
    fits = [_Fit(n, colours, *_nearest(sample, colours)) for n in names for colours in versions(n)]
    return sorted(fits, key=lambda fit: fit.error)


def _trace_palette(sample: ByteImage, name: str) -> _Fit:
    """Estimate the palette from the sample itself, given that its brightness always rises."""
    by_luma = sample[np.argsort(sample @ _METRIC[:, 0])]
    bins = (by_luma @ _METRIC[:, 0] // 8).astype(int)
    points = np.array([by_luma[bins == each].mean(axis=0) for each in np.unique(bins)])
    points = np.vstack([by_luma[0], points, by_luma[-1]])
    along = np.linalg.norm(np.diff(points, axis=0, prepend=points[:1]), axis=1).cumsum()
    steps = np.linspace(0, along[-1], 256)
    colours = np.stack([np.interp(steps, along, each) for each in points.T], 1, dtype=np.float32)
    return _Fit(name, colours, *_nearest(sample, colours))


def _sample_pixels(picture: ByteImage, where: Mask | None = None) -> ByteImage:
    """Pixels (N, 3) away from the sharpest edges, where compression and resizing mix colours."""
    height, width = picture.shape[:2]
    choices = height * width if where is None else np.flatnonzero(where)
    rows, columns = np.divmod(np.random.default_rng(0).choice(choices, _SAMPLES), width)
    around = [
        picture[np.clip(rows + down, 0, height - 1), np.clip(columns + across, 0, width - 1)]
        for down in (-2, 0, 2)
        for across in (-2, 0, 2)
    ]
    change = np.ptp(around, axis=0).max(axis=1)
    return picture[rows, columns][change <= max(np.percentile(change, 60), 24)]


def _nearest(pixels: ByteImage, colours: FloatImage) -> tuple[Pixels, FloatImage]:
    """For each of (N, 3) pixels, the level of the closest colour, and the distance to it."""
    points, targets = pixels.astype(np.float32) @ _METRIC, colours.astype(np.float32) @ _METRIC
    halves = (targets**2).sum(axis=1) / 2
    chunks = np.split(points, range(_CHUNK, len(points), _CHUNK))
    levels = np.concatenate([(chunk @ targets.T - halves).argmax(axis=1) for chunk in chunks])
    return levels.astype(np.uint8), np.linalg.norm(points - targets[levels], axis=1)


def _channel_spread(pixels: ByteImage) -> Pixels:
    """The largest channel less the smallest: 0 for grey."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


class UnknownPaletteError(InputError):
    """A colour picture that no one known palette explains, such as a photograph."""


def invert_false_colour(picture: ByteImage, name: str | None) -> tuple[Pixels, str]:
    """Levels from 0 to 255, and the palette's name. Overlays in other colours become NaN."""
    fit = None if name == GREY else _identify(picture, name)
    if fit is None:
        levels = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        is_overlay = (_channel_spread(picture) > 2 * _COLOURED_DN) & (name != GREY)
    else:
        packed = picture.astype(np.int32) @ np.array([1 << 16, 1 << 8, 1], np.int32)
        _, first, inverse = np.unique(packed.ravel(), return_index=True, return_inverse=True)
        found, distances = _nearest(picture.reshape(-1, 3)[first], fit.colours)
        levels = found[inverse].reshape(packed.shape)
        limit = _NEAR_PALETTE + 2 * float(np.median(fit.distances))
        is_overlay = (distances > limit)[inverse].reshape(packed.shape)
        # Overlays are grey, thin or small. Whole areas of other colours mean another palette.
        is_foreign = is_overlay & (_channel_spread(picture) > _VIVID_DN)
        areas = cv2.morphologyEx(is_foreign.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        if name is None and areas.mean() > 0.015:
            raise _unknown()
    if is_overlay.any():
        levels = np.where(is_overlay, np.float32("nan"), levels.astype(np.float32))
    return levels, fit.name if fit else GREY


def looks_false_colour(picture: Pixels) -> bool:
    """Whether a picture follows a palette over so much of its length that no scene would."""
    if picture.ndim != 3 or picture.dtype != np.uint8:
        return False
    sample = _sample_pixels(picture)
    fit = _fit_palettes(sample, _OTHERS)[0]
    is_vivid = np.median(_channel_spread(sample)) > _VIVID_DN
    return bool(is_vivid and _explains(fit, sample) and len(np.unique(fit.levels // 8)) >= 16)


def _identify(picture: ByteImage, name: str | None) -> _Fit | None:
    """None for a grey picture."""
    sample = _sample_pixels(picture)
    if name is None and (ironblack := _ironblack(picture, sample)):
        return ironblack
    if name != _IRONBLACK and _is_grey(sample):
        return None
    fits = _fit_palettes(sample, (name,) if name else _OTHERS)
    if name and np.median(fits[0].distances) < _NEAR_PALETTE / 2:
        return fits[0]
    if name:
        raise UnknownPaletteError(
            f"is not in the {name} palette. Name none, to have it recognised.", code="other_palette"
        )
    best, *rivals = [fit for fit in fits if _explains(fit, sample)] or [_any_iron(fits, sample)]
    for rival in rivals:
        if rival.error < 1.1 * best.error + 0.2 and best.disagrees_with(rival):
            raise UnknownPaletteError(
                f"fits both the {best.name} and the {rival.name} palette, which "
                "disagree on what is hot. Say which it is (--palette).",
                code="two_palettes",
            )
    return best


def _is_grey(sample: ByteImage) -> bool:
    """Allows for a tint, a logo or a crosshair. A black background says nothing either way."""
    lit = sample[sample.max(axis=1) > 2 * _COLOURED_DN]
    return bool(np.percentile(_channel_spread(lit if len(lit) else sample), 92) <= _NEUTRAL_DN)


def _explains(fit: _Fit, sample: ByteImage) -> bool:
    """Whether the palette fits. Grey pixels prove nothing: captions and photographs have them."""
    coloured = fit.distances[_channel_spread(sample) > _COLOURED_DN]
    if len(coloured) < len(sample) / 20 or np.mean(fit.distances < _ON_PALETTE) < 0.75:
        return False
    # Many palettes run close together for a stretch, so a short stretch must match more closely.
    is_long = np.ptp(np.percentile(fit.levels, [0.5, 99.5])) > 128
    limits = _ON_PALETTE * np.array([0.5 if is_long else 0.25, 1, 2])
    return bool(np.all(np.percentile(coloured, [50, 93, 98.5]) < limits))


def _ironblack(picture: ByteImage, sample: ByteImage) -> _Fit | None:
    """Greys from white to black, and then iron: there must be both, however small the hot part."""
    is_vivid = _channel_spread(picture) > _VIVID_DN
    is_mid_grey = (_channel_spread(sample) <= 2) & (sample[:, 0] > 40) & (sample[:, 0] < 230)
    if is_vivid.mean() < 0.001 or is_mid_grey.mean() < 0.03:
        return None
    fit = _fit_palettes(sample, (_IRONBLACK,))[0]
    hot = _fit_palettes(_sample_pixels(picture, is_vivid), (_IRONBLACK,))[0]
    # In this palette a hot spot is ringed with black, which a logo or a colour bar is not.
    rim = cv2.dilate(is_vivid.astype(np.uint8), np.ones((9, 9), np.uint8)) > is_vivid
    is_dark_around = rim.any() and np.median(picture[rim].min(axis=1)) < 80
    is_close = np.percentile(fit.distances, 90) < _ON_PALETTE / 2
    is_iron = np.percentile(hot.distances, 75) < _ON_PALETTE * 1.5
    return fit if is_dark_around and is_close and is_iron else None


def _any_iron(fits: list[_Fit], sample: ByteImage) -> _Fit:
    """Many programs draw their own iron: one thin line of colours, near FLIR's all along."""
    iron = next(fit for fit in fits if fit.name == "iron")
    is_near = np.percentile(iron.distances, 95) < _NEAR_PALETTE and np.ptp(iron.levels) > 128
    if is_near and np.median(_channel_spread(sample)) > _VIVID_DN:
        traced = _trace_palette(sample, "iron")
        if _explains(traced, sample):
            return traced
    raise _unknown()


def _unknown() -> UnknownPaletteError:
    return UnknownPaletteError(
        "is in colour, but is a photograph or in an unknown palette. Give the thermal data itself "
        f"or a grey picture or, if it is one of {', '.join(NAMES)}, say which (--palette).",
        code="unknown_palette",
    )
