"""Telling a user that the files are the wrong way round, or that one of the two is missing."""

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.false_colour import looks_false_colour
from heatlight.imaging.formats.known import ImageFile
from heatlight.imaging.formats.names import named_band
from heatlight.imaging.formats.pictures import Picture
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.model.arrays import Pixels


def not_a_pair(file: ImageFile) -> InputError:
    """Why a file that does not hold both images cannot be used alone."""
    contents, name = file.contents, file.format.name
    if isinstance(contents, Picture) and contents.why_not_heat:
        return InputError(contents.why_not_heat)
    if isinstance(contents, Thermogram):
        article = "an" if name[0] in "AEIO" else "a"
        return InputError(
            f"{file.path} is {article} {name} file, which has no embedded photograph. "
            "Give the photograph that was taken with it as VISIBLE, and this file as THERMAL."
        )
    if name == "JPEG":
        return InputError(
            f"{file.path} is a JPEG with no radiometric data; editors and messaging apps strip "
            "it. Give the camera's original file, or two files: VISIBLE THERMAL."
        )
    return InputError(
        f"{file.path} is one image, and only a camera's radiometric file holds both. Give two "
        "files: VISIBLE THERMAL."
    )


def check_order_by_format(visible: ImageFile, thermal: ImageFile) -> None:
    if visible.path.samefile(thermal.path):
        if visible.format.band != "both":
            raise InputError(f"{visible.path} was given twice. Give two files: VISIBLE THERMAL.")
    elif thermal.format.band == "visible":
        raise _swapped(visible, thermal, f"the second is a {thermal.format.name} photograph")
    elif isinstance(visible.contents, Thermogram) or visible.format.band == "thermal":
        has_photograph = isinstance(visible.contents, Thermogram) and visible.contents.photograph
        if not has_photograph or (
            thermal.format.band is None and named_band(thermal.path) == "visible"
        ):
            raise _swapped(visible, thermal, "the first holds thermal data")


def check_order_of_colour_pair(visible: ImageFile, photo: Pixels, thermal: ImageFile) -> None:
    """For a THERMAL that is in colour, but in no known palette."""
    if named_band(thermal.path) == "thermal" and named_band(visible.path) != "thermal":
        return
    if _is_grey(photo) or _is_false_colour(photo) or visible.format.band == "both":
        raise _swapped(visible, thermal, "the first looks thermal and the second like a photograph")
    _check_names(visible, thermal)


def check_order_by_content(
    visible: ImageFile, photo: Pixels, thermal: ImageFile, heat: Thermogram
) -> None:
    """A grey THERMAL may be a monochrome photograph. Names and colours give that away."""
    if heat.radiometry is not None or "palette" in heat.tags.settings:
        return
    if _is_grey(photo):
        _check_names(visible, thermal)
    elif named_band(thermal.path) != "thermal" and _is_false_colour(photo):
        raise _swapped(visible, thermal, "the first is a false-colour picture")


def _check_names(visible: ImageFile, thermal: ImageFile) -> None:
    if (named_band(visible.path), named_band(thermal.path)) == ("thermal", "visible"):
        raise _swapped(visible, thermal, "their names say so")


def _swapped(visible: ImageFile, thermal: ImageFile, evidence: str) -> InputError:
    return InputError(
        f"{visible.path} and {thermal.path} seem to be swapped: {evidence}. Give the photograph "
        "first and the thermal image second."
    )


def _is_grey(image: Pixels) -> bool:
    sample = image[::8, ::8]
    return image.ndim == 2 or np.array_equal(sample, sample[..., [1, 2, 0]], equal_nan=True)


def _is_false_colour(image: Pixels) -> bool:
    return image.ndim == 3 and image.dtype == np.uint8 and looks_false_colour(image)
