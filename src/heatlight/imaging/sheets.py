"""Labelled pictures side by side: overviews, comparisons, contact sheets."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from heatlight.model.arrays import ByteImage, Pixels, Size

_GAP_PX = 8
_LABEL_PX = 26


def shrink_to_fit(image: Pixels, longest_side_px: int) -> Pixels:
    """Average the image down until it fits; a smaller one is returned as it is."""
    height, width = image.shape[:2]
    scale = longest_side_px / max(height, width)
    if scale >= 1:
        return image
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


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
