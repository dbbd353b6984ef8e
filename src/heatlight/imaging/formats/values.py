"""What a picture's numbers mean: sRGB or linear light, or a thermal image with higher as hotter."""

from collections import deque
from contextlib import suppress
from dataclasses import replace

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.borders import inside_margins
from heatlight.imaging.colour import grey, is_grey, percentiles, srgb_preview
from heatlight.imaging.formats.base import Picture, Recording, roughness
from heatlight.imaging.formats.false_colour import GREY, invert_false_colour, palette_name
from heatlight.imaging.formats.profiles import Profile
from heatlight.imaging.radiometry import UNITS
from heatlight.model.arrays import Mask, Pixels
from heatlight.model.camera_info import Basis, Encoding, ReadingOptions
from heatlight.model.shot import Concern

FRAMES_AVERAGED = 8
_NO_DATA = (-9999, -10000, -32767, -32768)
_BOSON_SHAPES = ((514, 640), (258, 320))  # with two rows of telemetry
_LEAST_LEVELS = 16  # fewer could be round numbers by design, as in a chart
_ASSUMED_LINEAR = Concern(
    "assumed-linear",
    "The photograph has over 8 bits and no colour profile, so it was read as linear. If it looks "
    "normal in a picture viewer, and not dark, read it again as sRGB (--encoding srgb).",
)


def as_photograph(picture: Picture, encoding: Encoding | None) -> Picture:
    """The encoding is the user's, or else the file's profile, or else follows its bit depth."""
    if encoding in ("srgb", "linear"):
        picture = replace(picture, basis="option")
    elif picture.profile:
        return _as_declared(picture, picture.profile)
    else:
        picture = replace(picture, pixels=_as_integers(picture.pixels), basis="assumed")
        if (encoding := _encoding_by_depth(picture.pixels)) == "linear":
            picture = replace(picture, concerns=(_ASSUMED_LINEAR, *picture.concerns))
    if encoding == "linear":
        return replace(picture, tone_curved=False, read_as="linear")
    pixels = _from_zero_to_white(picture.pixels)
    return replace(picture, pixels=pixels, linear=False, tone_curved=True, read_as="sRGB")


def _encoding_by_depth(pixels: Pixels) -> Encoding:
    middle, top = percentiles(pixels, [50, 99.5]) if pixels.dtype.kind == "f" else (0, 0)
    if middle > 8 and 64 < top < 270:  # resizing overshoots 255
        raise InputError(
            f"holds fractions of up to about {top:.0f}, which may be 8-bit sRGB levels or linear "
            "light. Say which (--encoding srgb or linear)."
        )
    return "srgb" if pixels.dtype == np.uint8 else "linear"


def _as_declared(picture: Picture, profile: Profile) -> Picture:
    advice = "Save it as sRGB or, if it is already sRGB or linear, say which (--encoding)."
    if profile.icc is None:
        raise InputError(f"declares {profile.name}, which cannot be used. {advice}")
    try:
        plain, is_curved = profile.same_as(), profile.has_curve()
        pixels = _from_zero_to_white(picture.pixels) if is_curved else picture.pixels
        picture = replace(picture, pixels=pixels if plain else profile.to_linear(pixels))
    except (RuntimeError, ValueError) as error:
        message = f"has a colour profile that is damaged, or is not for RGB or grey. {advice}"
        raise InputError(message) from error
    return replace(picture, linear=plain != "srgb", tone_curved=is_curved, read_as=profile.name)


def _as_integers(pixels: Pixels) -> Pixels:
    """8- and 16-bit levels that were saved in a wider type, or 8-bit ones divided by 255."""
    if pixels.dtype.kind != "f":
        return pixels
    known = np.where(np.isnan(pixels), 0, pixels) if np.isnan(pixels.max()) else pixels
    if known.min() < 0 or (top := known.max()) > (65535 if known is pixels else 255):
        return pixels
    scale = np.float32(255 if top <= 1 else 1)
    stride = 1 + max(pixels.shape) // 256
    sample = known[::stride, ::stride] * scale
    # A half float holds 1/255 only roughly.
    is_whole = np.abs(sample - np.round(sample)).max() < (0.07 if top <= 1 else 1e-3)
    if not is_whole or (top <= 1 and len(np.unique(sample.round())) < _LEAST_LEVELS):
        return pixels
    return np.round(known * scale).astype(np.uint8 if top <= 255 else np.uint16)


def _from_zero_to_white(encoded: Pixels) -> Pixels:
    """Floats that are encoded by a curve, with white at 1 whatever they were scaled to."""
    encoded = _as_integers(encoded)
    if encoded.dtype.kind != "f":
        return encoded
    top = percentiles(encoded, [99.5])[0]
    return encoded / np.float32(1 if top < 4 else 255 if top < 1000 else 65535)


def as_thermal(picture: Picture, options: ReadingOptions) -> Picture:
    """(H, W), with NaN for no reading. The options never override what a file states."""
    named = palette_name(name) if (name := options.get("palette")) else None
    if picture.why_not_thermal:
        raise InputError(picture.why_not_thermal, code="unknown_layout")
    if picture.is_cameras_own:
        read_as = "temperatures" if picture.radiometry else "counts, higher is hotter"
        return replace(picture, read_as=read_as)
    values, palette, linear = _levels(picture, named)
    if values.dtype == np.uint16 and values.shape in _BOSON_SHAPES:
        is_at_bottom = roughness(values[-3:]) > 5 * roughness(values[:3])
        values = values[:-2] if is_at_bottom else values[2:]
    picture = replace(picture, pixels=values, linear=linear, transparent=None)
    unit = picture.unit or options.get("thermal_unit")
    basis: Basis
    if linear and unit and (scale := UNITS[unit]):
        # An undeclared mark for no data, as nothing is at absolute zero.
        values = _without(values, values <= (1 - scale.offset_k) / scale.kelvin_per_count)
        read_as, basis = f"temperatures in {unit}", "declared" if picture.unit else "option"
        return replace(picture, pixels=values, radiometry=scale, read_as=read_as, basis=basis)
    read_as, reversed_as = "white-hot", "black-hot"
    if palette != GREY:
        read_as, reversed_as = f"the {palette} palette", f"the {palette} palette, reversed"
        message = (
            f"The thermal picture is in false colour, and was read as {read_as}. If that is "
            "wrong, read it again with its palette named (--palette)."
        )
        tags = replace(picture.tags, settings=picture.tags.settings | {"palette": palette})
        picture = replace(picture, tags=tags, concerns=(Concern("false-colour", message),))
    if options.get("black_hot"):
        values = ~values if values.dtype.kind == "u" else -values if linear else 255 - values
        return replace(picture, pixels=values, read_as=reversed_as, basis="option")
    basis = "option" if named and palette != GREY else "assumed"
    return replace(picture, read_as=read_as, basis=basis)


def _levels(picture: Picture, named: str | None) -> tuple[Pixels, str, bool]:
    """One channel, the palette that it was in, and whether it is linear in the camera's counts."""
    values, palette = picture.pixels, GREY
    linear = values.dtype != np.uint8
    if is_grey(values) and (values.ndim == 2 or named != "ironblack"):
        values = values if values.ndim == 2 else values[..., 0].copy()
    else:
        colours = _in_srgb(picture)
        # A figure's margin is in no palette, and would hide the one that its picture is in.
        window = inside_margins(colours / np.float32(255))
        inner, palette = invert_false_colour(np.ascontiguousarray(colours[window]), named)
        # Near-grey channels of over 8 bits are averaged at full depth, not through the palette.
        linear = linear and palette == GREY and not (named or picture.profile)
        values = grey(values) if linear else inner
        if values.shape != colours.shape[:2]:
            values = np.full(colours.shape[:2], np.nan, np.float32)
            values[window] = inner
    if values.dtype.kind == "f":
        values = _without(values, marks_no_data(values))
    return _without(values, picture.transparent), palette, linear


def marks_no_data(values: Pixels) -> Mask:
    """The values that mapping tools use for it, whether or not the file says so."""
    return (np.abs(values) > np.float32(1e30)) | np.isin(values, _NO_DATA)


def _without(values: Pixels, no_data: Mask | None) -> Pixels:
    if no_data is None or not no_data.any():
        return values
    return np.where(no_data, np.float32("nan"), values.astype(np.float32))


def _in_srgb(picture: Picture) -> Pixels:
    """Palettes are given in 8-bit sRGB, and a screenshot is often in its screen's colour space."""
    colours, profile = picture.pixels, picture.profile
    if colours.dtype != np.uint8:
        colours = np.clip(np.nan_to_num(colours), 0, 65535)
        white = next(level for level in (1, 255, 65535) if colours.max() <= level)
        colours = (colours * np.float32(255 / white) + 0.5).astype(np.uint8)
    with suppress(RuntimeError, ValueError):  # with a damaged profile, the colours may still fit
        if profile and profile.icc and profile.same_as() is None:
            return srgb_preview(profile.to_linear(colours), white=65535)
    return colours


def steady_thermal(recording: Recording, options: ReadingOptions) -> Picture:
    """The mean of a recording's end, where a heated scene is nearest to steady.

    Frames that are blank, torn or of a closed shutter are left out.
    """
    frames = [as_thermal(frame, options) for frame in _last_frames(recording)]
    stack = np.nan_to_num(np.array([frame.pixels for frame in frames], np.float32))
    usual = np.median(stack, axis=0)
    distances = np.abs(stack - usual).mean(axis=(1, 2))
    # An outlier is far from the median, against both the frames' spread and the scene's contrast.
    limit = max(5 * np.median(distances), np.abs(usual - np.median(usual)).mean() / 2)
    kept = [frame for frame, far in zip(frames, distances > limit, strict=True) if not far]
    mean = np.asarray(np.mean([each.pixels for each in kept], 0, np.float64), np.float32)
    concern = Concern(
        "recording",
        f"The thermal file holds {recording.total} frames, and the last {len(kept)} good ones were "
        "averaged. For another moment, save that frame in a file of its own.",
    )
    return replace(kept[-1], pixels=mean, concerns=(*kept[-1].concerns, concern))


def _last_frames(recording: Recording) -> list[Picture]:
    """Less those that a recorder left blank, having lost them or had no time to fill them."""
    reach = FRAMES_AVERAGED
    while True:
        frames = map(recording.frame, range(recording.total)[-reach:])
        filled = (each for each in frames if np.nanmax(each.pixels) > np.nanmin(each.pixels))
        last = deque(filled, FRAMES_AVERAGED)
        if len(last) == FRAMES_AVERAGED or reach >= recording.total:
            return list(last) or [recording.frame(recording.total - 1)]
        reach *= 4
