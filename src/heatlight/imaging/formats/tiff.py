"""TIFF files, of any depth, layout and compression: one picture, its planes, or a stack."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import tiff_tags
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import FRAMES_AVERAGED, Picture, Recording, as_picture
from heatlight.imaging.formats.profiles import Profile
from heatlight.model.arrays import Mask, Pixels

TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_READABLE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)


def read_tiff(file: OpenFile) -> Picture | Recording:
    """The pages that are like the first. Previews, overviews and masks are left out."""
    path, tags = file.path, tiff_tags(file.path)
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise damaged(path, "the TIFF's directory is missing")
        first = tiff.pages.first
        _check_layout(first, path)
        pages = [
            page.aspage()
            for page in tiff.pages
            if (page.shape, page.dtype) == (first.shape, first.dtype)
        ]
        imagej = tiff.imagej_metadata or {}
        if len(pages) < imagej.get("images", 1):
            raise damaged(path, f"it has {len(pages)} of its {imagej['images']} pages")
        channels = _channel_order(tiff, path) if len(pages) > 1 else [0]
        total = len(pages) // len(channels)
        profile = (
            Profile.embedded(icc) if (icc := first.tags.valueof("InterColorProfile")) else None
        )
        last = []
        for frame in range(max(0, total - FRAMES_AVERAGED), total):
            planes = [_decode(pages[frame * len(channels) + each], path) for each in channels]
            pixels = np.dstack(planes) if len(planes) > 1 else planes[0]
            picture = as_picture(pixels, tags, path, no_data=_no_data(pixels, first))
            last.append(replace(picture, profile=profile))
    is_sequence = "frames" in imagej
    return last[0] if total == 1 else Recording(last, total, may_be_channels=not is_sequence)


def _channel_order(tiff: tifffile.TiffFile, path: Path) -> list[int]:
    """Which of a frame's pages are red, green and blue, where ImageJ or OME gives each a page."""
    series = tiff.series[0]
    count = series.shape[series.axes.index("C")] if "C" in series.axes else 1
    if count == 1:
        return [0]
    if count != 3 or not series.axes.endswith("CYX"):
        raise InputError(f"{path} holds {count} bands. Save it as RGB or grey.")
    tables = (tiff.imagej_metadata or {}).get("LUTs", ())
    shown_as = [int(np.argmax(table[:, -1])) for table in tables]
    return np.argsort(shown_as).tolist() if sorted(shown_as) == [0, 1, 2] else [0, 1, 2]


def _decode(page: tifffile.TiffPage, path: Path) -> Pixels:
    """Grey or RGB, with any alpha channel last."""
    # Decoders fill strips that are not there with black.
    ends = [at + size for at, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if not ends or max(ends) > path.stat().st_size:
        raise damaged(path, "the file ends before its picture does")
    pixels = page.asarray(maxworkers=1)
    if page.axes.startswith("S"):
        pixels = np.moveaxis(pixels, 0, -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        table = page.colormap.T
        return (table >> 8 if table.max() > 255 else table).astype(np.uint8)[pixels.astype(int)]
    if pixels.dtype.kind in "ub" and page.photometric == PHOTOMETRIC.MINISWHITE:
        return ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
    return pixels


def _no_data(pixels: Pixels, page: tifffile.TiffPage) -> Mask | None:
    """Where a GeoTIFF, such as a drone mosaic, says that it has no reading."""
    try:
        value = float(page.tags.valueof("GDAL_NODATA"))
    except (TypeError, ValueError):  # tifffile's own `nodata` would be 0
        return None
    with np.errstate(over="ignore"):
        marked = pixels == (pixels.dtype.type(value) if pixels.dtype.kind == "f" else value)
    return np.asarray(np.atleast_3d(marked)[..., :3].all(axis=2)) if marked.any() else None


def _check_layout(page: tifffile.TiffPage, path: Path) -> None:
    check_size(path, page.imagewidth, page.imagelength)
    check_size(path, page.tilewidth or 1, page.tilelength or 1)
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if not (page.photometric in _READABLE or is_jpeg):
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path} is a TIFF in the colour space {name}. Save it as RGB or grey.")
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise InputError(
            f"{path} holds {page.samplesperpixel * page.imagedepth} bands. Save it as RGB or grey."
        )
