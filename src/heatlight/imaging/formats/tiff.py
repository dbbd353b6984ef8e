"""TIFF files, of any depth, layout and compression: one picture, its planes, or a stack."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from heatlight.errors import InputError
from heatlight.imaging.formats.base import OpenFile, Picture, Recording, as_picture, check_size
from heatlight.imaging.formats.exif import Tags, read_tags
from heatlight.imaging.formats.profiles import Profile
from heatlight.imaging.radiometry import thermal_unit_named
from heatlight.model.arrays import Mask, Pixels
from heatlight.model.shot import Concern

TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_READABLE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_GDAL_ITEM = r'<Item(?=[^<>]{0,200}sample="%d")[^<>]{0,200}role="(\w+)"[^<>]{0,200}>([^<]*)<'
FOURTH_BAND = Concern(
    "fourth-band",
    "A TIFF has a fourth band beside red, green and blue. It is the thermal image if that file is "
    "given alone or second, and is not used otherwise.",
)


def read_tiff(file: OpenFile) -> Recording:
    """The pages that are like the first. Previews, overviews and masks are left out."""
    tags, tiff = read_tags(file.stream), file.enter_context(tifffile.TiffFile(file.path))
    if not tiff.pages:
        raise ValueError("the TIFF's directory is missing")
    first, imagej = tiff.pages.first, tiff.imagej_metadata or {}
    _check_layout(first)
    pages = [p.aspage() for p in tiff.pages if (p.shape, p.dtype) == (first.shape, first.dtype)]
    if imagej and (series := tiff.series[0]).is_truncated and series.ndim == 3:
        # ImageJ lists only the first page of a stack over 4 GB. The rest follow its pixels.
        mapped = partial(tifffile.memmap, file.path, mode="r")  # anew, so its pages are let go
        return Recording(series.shape[0], lambda n: as_picture(np.array(mapped()[n]), tags))
    if len(pages) < imagej.get("images", 1):
        raise ValueError(f"it has {len(pages)} of its {imagej['images']} pages")
    channels = _channel_order(tiff) if len(pages) > 1 else [0]
    total = len(pages) // len(channels)
    if tiff.is_shaped and first.axes == "SYX" and total == 1 and 34675 not in first.tags:
        # tifffile stores any three or four frames as one picture's planes, with no ICC profile.
        planes = np.moveaxis(_decode(first), -1, 0)
        if len(planes) < 4 or not np.corrcoef(planes[2:].reshape(2, -1))[0, 1] < 0.9:
            return Recording(len(planes), lambda n: as_picture(planes[n].copy(), tags), True)

    def frame(index: int) -> Picture:
        planes = [_decode(pages[index * len(channels) + each]) for each in channels]
        return _picture(np.dstack(planes) if len(planes) > 1 else planes[0], tiff, tags, file)

    return Recording(total, frame, may_be_channels="frames" not in imagej)


def _picture(pixels: Pixels, tiff: tifffile.TiffFile, tags: Tags, file: OpenFile) -> Picture:
    """A fourth band that is not alpha is the thermal image, and the rest is its photograph."""
    page = tiff.pages.first
    if pixels.shape[2:] in ((2,), (4,)):
        band, missing = pixels[..., -1], _no_data(pixels[..., -1], tiff)
        if not is_alpha(band if missing is None else band[~missing]):
            if pixels.shape[2] == 2:
                raise _bands(2)
            concerns = (FOURTH_BAND,)
            rgb = replace(_picture(pixels[..., :3], tiff, tags, file), concerns=concerns)
            thermal = _in_stated_units(as_picture(band, tags, no_data=missing), 3, page, file)
            stored_as = f"{thermal.stored_as} in band 4"
            return replace(thermal, stored_as=stored_as, concerns=concerns, photograph=lambda: rgb)
    missing = _no_data(pixels, tiff)
    profile = Profile.embedded(page.tags.valueof("InterColorProfile"))
    if pixels.ndim == 3 or profile:
        pixels = _over_whole_range(pixels, page)
    picture = as_picture(pixels, tags, profile, missing)
    return picture if picture.pixels.ndim == 3 else _in_stated_units(picture, 0, page, file)


def is_alpha(band: Pixels) -> bool:
    """By its values, since writers call any last band alpha. Opacity is mostly full where not 0."""
    shown = band[np.isfinite(band) & (band != 0)]
    return not shown.size or bool(np.mean(shown == shown.max()) > 0.5)


def _channel_order(tiff: tifffile.TiffFile) -> list[int]:
    """Which of a frame's pages are red, green and blue, where ImageJ or OME gives each a page."""
    series = tiff.series[0]
    count = series.shape[series.axes.index("C")] if "C" in series.axes else 1
    tables = (tiff.imagej_metadata or {}).get("LUTs", ())
    shown_as = [int(np.argmax(table[:, -1])) for table in tables]
    # Unless it is told otherwise, tifffile calls a stack's frames channels. It gives no colours.
    if count == 1 or (series.axes == "CYX" and tiff.is_imagej and len(set(shown_as)) < 2):
        return [0]
    if count != 3 or not series.axes.endswith("CYX"):
        raise _bands(count)
    return np.argsort(shown_as).tolist() if sorted(shown_as) == [0, 1, 2] else [0, 1, 2]


def _decode(page: tifffile.TiffPage) -> Pixels:
    """Grey or RGB, with any alpha channel last."""
    # Decoders fill strips that are not there with black.
    ends = [at + size for at, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if not ends or max(ends) > page.parent.filehandle.size:
        raise ValueError("the file ends before its picture does")
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        table = page.colormap.T
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)[pixels.astype(int)]
    if pixels.dtype.kind in "ub" and page.photometric == PHOTOMETRIC.MINISWHITE:
        return ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
    return pixels


def _over_whole_range(pixels: Pixels, page: tifffile.TiffPage) -> Pixels:
    """Levels of 4, 12 or 32 bits as 8 or 16, since a curve needs to know where white is."""
    bits = page.bitspersample
    if pixels.dtype.kind != "u" or bits in (8, 16) or page.photometric == PHOTOMETRIC.PALETTE:
        return pixels
    if not isinstance(bits, int) or (bits == 32 and pixels.max() <= 65535):
        return pixels  # packed as 5-6-5, or narrower levels in a wide type
    kind = np.uint8 if bits < 8 else np.uint16
    return np.round(pixels * np.float32(np.iinfo(kind).max / (2**bits - 1))).astype(kind)


def _check_layout(page: tifffile.TiffPage) -> None:
    check_size(page.imagewidth, page.imagelength)
    check_size(page.tilewidth or 1, page.tilelength or 1)
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if not (page.photometric in _READABLE or is_jpeg):
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"is a TIFF in the colour space {name}. Save it as RGB or grey.")
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise _bands(page.samplesperpixel * page.imagedepth)


def _bands(count: int) -> InputError:
    return InputError(f"holds {count} bands. Save it as RGB or grey.", code="bands")


def _no_data(pixels: Pixels, tiff: tifffile.TiffFile) -> Mask | None:
    """Where GDAL's no-data value or its mask says that it has no reading."""
    marked = np.zeros(pixels.shape[:2], bool)
    for page in (each.aspage() for each in tiff.pages[1:3]):  # a mask follows its picture closely
        if page.is_mask and page.shape == marked.shape:
            marked |= page.asarray(maxworkers=1) == 0
    try:
        value = float(tiff.pages.first.tags.valueof("GDAL_NODATA"))
    except (TypeError, ValueError):  # tifffile's own `nodata` would be 0
        return marked if marked.any() else None
    is_value = pixels == (pixels.dtype.type(value) if pixels.dtype.kind == "f" else value)
    marked |= np.atleast_3d(is_value)[..., :3].all(axis=2)
    return marked if marked.any() else None


def _in_stated_units(
    picture: Picture, band: int, page: tifffile.TiffPage, file: OpenFile
) -> Picture:
    """One band's numbers times the scale that GDAL gives it, plus its offset, with its unit."""
    stated = dict(re.findall(_GDAL_ITEM % band, str(page.tags.valueof("GDAL_METADATA"))))
    unit = thermal_unit_named(stated.get("unittype", ""))
    scale, offset = float(stated.get("scale", 1)), float(stated.get("offset", 0))
    is_of_stored_numbers = file.options.get("thermal_unit") == "centikelvin"
    if not unit and (is_of_stored_numbers or (scale, offset) == (1, 0)):
        return picture
    values = picture.pixels * np.float32(scale) + np.float32(offset)
    return replace(picture, pixels=values, unit=unit)
