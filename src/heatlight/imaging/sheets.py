"""Pictures for people to check: labelled panels side by side, and one band's edges on the other."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from heatlight.imaging.colour import percentiles
from heatlight.model.arrays import ByteImage, FloatImage, Mask, Pixels, Size, scaled_size, size_of

_GAP_PX = 8
_LABEL_PX = 26

_EDGE_RGB = (0, 255, 255)
_FULL_EDGE = 1000


def shrink_to_fit(image: Pixels, longest_side_px: int) -> Pixels:
    """Average the image down until it fits; a smaller one is returned as it is."""
    scale = longest_side_px / max(size_of(image))
    if scale >= 1:
        return image
    return cv2.resize(image, scaled_size(size_of(image), scale), interpolation=cv2.INTER_AREA)


def first_panel(sheet: ByteImage, size_px: Size) -> ByteImage:
    """The first picture of a `labelled_sheet`, given its (width, height) there."""
    return sheet[_GAP_PX + _LABEL_PX :, _GAP_PX:][: size_px[1], : size_px[0]]


def labelled_sheet(
    panels: Sequence[tuple[str, ByteImage]], *, columns: int, panel_px: int = 640
) -> ByteImage:
    """Lay out (label, RGB picture) panels in rows, each no larger than `panel_px` a side."""
    pictures = [shrink_to_fit(picture, panel_px) for _, picture in panels]
    cell_width = max(picture.shape[1] for picture in pictures)
    cell_height = max(picture.shape[0] for picture in pictures) + _LABEL_PX
    rows = -(-len(panels) // columns)
    size = (columns * (cell_width + _GAP_PX) + _GAP_PX, rows * (cell_height + _GAP_PX) + _GAP_PX)
    sheet = Image.new("RGB", size, "white")
    font = ImageFont.load_default(size=17)
    for index, ((label, _), picture) in enumerate(zip(panels, pictures, strict=True)):
        cell = Image.new("RGB", (cell_width, cell_height), "white")
        ImageDraw.Draw(cell).text((0, 2), " ".join(label.split()), fill="black", font=font)
        cell.paste(Image.fromarray(picture), (0, _LABEL_PX))
        row, column = divmod(index, columns)
        left, top = column * (cell_width + _GAP_PX), row * (cell_height + _GAP_PX)
        sheet.paste(cell, (left + _GAP_PX, top + _GAP_PX))
    return np.asarray(sheet)


def edge_overlay(picture: ByteImage, thermal: FloatImage, seen: Mask | None = None) -> ByteImage:
    """The thermal image's edges on an RGB picture of its size, which is dimmed where unseen."""
    seen = np.ones(thermal.shape, bool) if seen is None else seen
    smooth = cv2.GaussianBlur(np.nan_to_num(thermal.astype(np.float32)), (0, 0), 1.5)
    slopes = [cv2.Sobel(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))]
    strong = percentiles(cv2.magnitude(*slopes), [90], seen)[0] or 1.0
    dx, dy = (np.clip(slope / strong * _FULL_EDGE, -2e4, 2e4).astype(np.int16) for slope in slopes)
    edges = cv2.Canny(dx, dy, 0.6 * _FULL_EDGE, 1.2 * _FULL_EDGE, L2gradient=True) > 0
    overlay = cv2.convertScaleAbs(picture, alpha=0.35)
    cv2.copyTo(cv2.convertScaleAbs(picture, alpha=0.8), seen.view(np.uint8), overlay)
    overlay[edges & seen] = _EDGE_RGB
    return overlay
