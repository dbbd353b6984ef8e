"""What GDAL adds to a TIFF, such as a drone mosaic: no-data marks, a scale, and a unit."""

import re
from dataclasses import replace

import numpy as np
import tifffile

from heatlight.imaging.formats.pictures import Picture
from heatlight.model.arrays import Mask, Pixels
from heatlight.model.reading_options import ReadingOptions, ThermalUnit

_ITEM = re.compile(r'<Item [^<>]{0,200}role="(scale|offset|unittype)"[^<>]{0,200}>([^<]*)<')
_UNIT = re.compile(r"(?:°|deg(?:rees?)?)?[ _]*(c|celsius|f|fahrenheit|k|kelvin)")
_UNITS: dict[str, ThermalUnit] = {"c": "celsius", "f": "fahrenheit", "k": "kelvin"}


def no_data(pixels: Pixels, tiff: tifffile.TiffFile) -> Mask | None:
    """Where the file's no-data value or its mask says that it has no reading."""
    marked = np.zeros(pixels.shape[:2], bool)
    for page in (each.aspage() for each in tiff.pages[1:3]):  # a mask follows its picture closely
        if page.is_mask and page.shape == marked.shape:
            marked |= page.asarray(maxworkers=1) == 0
    try:
        value = float(tiff.pages.first.tags.valueof("GDAL_NODATA"))
    except (TypeError, ValueError):  # tifffile's own `nodata` would be 0
        return marked if marked.any() else None
    with np.errstate(over="ignore"):
        is_value = pixels == (pixels.dtype.type(value) if pixels.dtype.kind == "f" else value)
    marked |= np.atleast_3d(is_value)[..., :3].all(axis=2)
    return marked if marked.any() else None


def in_stated_units(picture: Picture, page: tifffile.TiffPage, options: ReadingOptions) -> Picture:
    """One band's numbers times its scale, plus its offset, with the unit that it names."""
    stated = dict(_ITEM.findall(str(page.tags.valueof("GDAL_METADATA"))))
    if not stated or picture.pixels.ndim == 3:
        return picture
    named = _UNIT.fullmatch(stated.get("unittype", "").strip().lower())
    unit = _UNITS[named[1][0]] if named else None
    if not unit and options.get("thermal_unit") == "centikelvin":  # said of the stored numbers
        return picture
    scale, offset = float(stated.get("scale", 1)), float(stated.get("offset", 0))
    if (scale, offset) == (1, 0) and not unit:
        return picture
    values = picture.pixels * np.float32(scale) + np.float32(offset)
    return replace(picture, pixels=values, unit=unit)
