"""TIFF files, of any depth, layout and compression."""

from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from heatlight.errors import InputError
from heatlight.imaging.formats.exif import tiff_tags
from heatlight.imaging.formats.guards import OpenFile, check_size, damaged, decoding
from heatlight.imaging.formats.pictures import Picture, as_picture
from heatlight.model.arrays import Pixels

TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_READABLE = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)


def read_tiff(file: OpenFile) -> Picture:
    return as_picture(_decode(file.path), tiff_tags(file.path), file.path)


def _decode(path: Path) -> Pixels:
    """The first page: grey or RGB, with any alpha channel last."""
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as tiff:
        if not tiff.pages:
            raise damaged(path, "the TIFF's directory is missing")
        page = tiff.pages.first
        check_size(path, page.imagewidth, page.imagelength)
        check_size(path, page.tilewidth or 1, page.tilelength or 1)
        _check_layout(page, path)
        check_complete(page, path)
        pixels = page.asarray(maxworkers=1)
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            table = page.colormap.T
            return (table >> 8 if table.max() > 255 else table).astype(np.uint8)[pixels.astype(int)]
        if pixels.dtype.kind in "ub" and page.photometric == PHOTOMETRIC.MINISWHITE:
            return ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
        if pixels.dtype.kind == "f" and "GDAL_NODATA" in page.tags:  # as in drone mosaics
            pixels[pixels == page.nodata] = np.nan
        return pixels


def check_complete(page: tifffile.TiffPage, path: Path) -> None:
    """Decoders fill strips that are not there with black."""
    ends = [at + size for at, size in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if not ends or max(ends) > path.stat().st_size:
        raise damaged(path, "the file ends before its picture does")


def _check_layout(page: tifffile.TiffPage, path: Path) -> None:
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    if not (page.photometric in _READABLE or is_jpeg):
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path} is a TIFF in the colour space {name}. Save it as RGB or grey.")
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise InputError(
            f"{path} holds {page.samplesperpixel * page.imagedepth} bands. Save it as RGB or grey."
        )
