"""TIFF files, of any depth, layout and compression: one picture, its planes, or a stack."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import tiff_tags
from heatlight.imaging.formats.geotiff import in_stated_units, no_data
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import FRAMES_AVERAGED, Picture, Recording, as_picture
from heatlight.imaging.formats.profiles import Profile
from heatlight.model.arrays import Pixels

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
        if imagej and (series := tiff.series[0]).is_truncated and series.ndim == 3:
            # ImageJ lists only the first page of a stack over 4 GB. The rest follow its pixels.
            frames = np.array(tifffile.memmap(path, mode="r")[-FRAMES_AVERAGED:])
            return Recording([as_picture(each, tags, path) for each in frames], series.shape[0])
        if len(pages) < imagej.get("images", 1):
            raise damaged(path, f"it has {len(pages)} of its {imagej['images']} pages")
        channels = _channel_order(tiff, path) if len(pages) > 1 else [0]
        total = len(pages) // len(channels)
        profile = (
            Profile.embedded(icc) if (icc := first.tags.valueof("InterColorProfile")) else None
        )
        if tiff.is_shaped and first.axes == "SYX" and total == 1 and not profile:
            # tifffile stores any array of three or four frames as the planes of one picture.
            planes = list(np.moveaxis(_decode(first, path), -1, 0))
            return Recording([as_picture(each, tags, path) for each in planes], len(planes))
        last = []
        for frame in range(max(0, total - FRAMES_AVERAGED), total):
            planes = [_decode(pages[frame * len(channels) + each], path) for each in channels]
            pixels = np.dstack(planes) if len(planes) > 1 else planes[0]
            missing = no_data(pixels, tiff)
            if pixels.ndim == 3 or profile:
                pixels = _over_whole_range(pixels, first)
            picture = as_picture(pixels, tags, path, no_data=missing)
            last.append(in_stated_units(replace(picture, profile=profile), first, file.options))
    is_sequence = "frames" in imagej
    return last[0] if total == 1 else Recording(last, total, may_be_channels=not is_sequence)


def _channel_order(tiff: tifffile.TiffFile, path: Path) -> list[int]:
    """Which of a frame's pages are red, green and blue, where ImageJ or OME gives each a page."""
    series = tiff.series[0]
    count = series.shape[series.axes.index("C")] if "C" in series.axes else 1
    imagej = tiff.imagej_metadata or {}
    # Unless it is told otherwise, tifffile calls a stack's frames grey channels.
    if count == 1 or (series.axes == "CYX" and imagej.get("mode") == "grayscale"):
        return [0]
    if count != 3 or not series.axes.endswith("CYX"):
        raise InputError(f"{path} holds {count} bands. Save it as RGB or grey.")
    tables = imagej.get("LUTs", ())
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


def _over_whole_range(pixels: Pixels, page: tifffile.TiffPage) -> Pixels:
    """Levels of 4, 12 or 32 bits as 8 or 16, since a curve needs to know where white is."""
    bits = page.bitspersample
    if pixels.dtype.kind != "u" or bits in (8, 16) or page.photometric == PHOTOMETRIC.PALETTE:
        return pixels
    if not isinstance(bits, int) or (bits == 32 and pixels.max() <= 65535):
        return pixels  # packed as 5-6-5, or narrower levels in a wide type
    kind = np.uint8 if bits < 8 else np.uint16
    return np.round(pixels * np.float32(np.iinfo(kind).max / (2**bits - 1))).astype(kind)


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
