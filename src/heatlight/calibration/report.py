"""The report on a calibration: a sheet of pictures, and a page that adds the words."""

import html
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from heatlight.atomic import atomic_file
from heatlight.calibration.example import PANEL_PX, Example
from heatlight.calibration.fit.bundle import board_pose
from heatlight.calibration.fit.coverage import shared_view
from heatlight.calibration.fit.views import Views, rms
from heatlight.calibration.summary import summarise
from heatlight.calibration.upsample import resample_thermal
from heatlight.imaging.colour import percentiles, thermal_preview
from heatlight.imaging.overlay import edge_overlay
from heatlight.imaging.sheets import labelled_sheet
from heatlight.imaging.writing import write_png
from heatlight.model.arrays import ByteImage, Pixels, Points, Size
from heatlight.model.calibration import Calibration

_BLUE, _RED, _GREEN, _GREY = (30, 90, 200), (200, 50, 40), (0, 220, 0), (225, 225, 225)
_MOST_BARS = 24
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Calibration report</title>
<body style="font: 16px/1.5 sans-serif; max-width: 82em; margin: 2em auto; padding: 0 1em">
<h1>{verdict}</h1>
<ul>{lines}</ul>
<img src="{picture}" alt="Coverage, held-out errors and an edge overlay" style="max-width: 100%">
</body></html>
"""


def typical_view(errors_xy: Points) -> int:
    """The view to picture: the one with the median error, not the most flattering."""
    return int(np.argsort(rms(errors_xy))[len(errors_xy) // 2])


def report_files(path: Path) -> list[Path]:
    """The page, its picture and its example, beside the calibration at `path`."""
    return [path.with_suffix(f".report.{kind}") for kind in ("html", "png", "npz")]


def write_report(
    path: Path, calibration: Calibration, errors_xy: Points, example: Example | None
) -> Path:
    """Write beside the calibration at `path`."""
    if example:
        example.save_beside(path)
    page, picture, _ = report_files(path)
    with atomic_file(picture) as temporary:
        write_png(temporary, report_sheet(calibration, errors_xy, example))
    verdict, *lines = map(html.escape, summarise(calibration))
    items = "".join(f"<li>{line}</li>\n" for line in lines)
    with atomic_file(page) as temporary:
        text = _PAGE.format(verdict=verdict, lines=items, picture=quote(picture.name))
        temporary.write_text(text, encoding="utf-8")
    return page


def report_sheet(calibration: Calibration, errors_xy: Points, example: Example | None) -> ByteImage:
    assert calibration.quality
    views, quality = Views.of(calibration), calibration.quality
    coverage, residuals = _Canvas.of_view(calibration), _Canvas.of_view(calibration)
    gain = max(1, round(10 / residuals.scale / max(float(rms(errors_xy).mean()), 0.02)))
    for points, errors in zip(views.visible_xy, errors_xy, strict=True):
        coverage.line(_outline(points), _BLUE, closed=True)
        for point, error in zip(points[::3], errors[::3], strict=True):
            residuals.line(np.array([point, point + gain * error]), _RED)
        residuals.dots(points[::3], _BLUE, 1)
    panels = [
        (f"Coverage: {quality.coverage:.0%} of the shared view (white)", coverage.pixels),
        (f"Held-out residuals, drawn {gain} times their length", residuals.pixels),
        (
            f"Verdict: {quality.verdict}. Held-out error of each pair, in visible pixels",
            _bars(views.names, rms(errors_xy), views.coarser_pixel_px(), coverage.size_px),
        ),
    ]
    if example and (index := example.index_in(views)) is not None:
        panels += _example_panels(calibration, views, index, example.picture, example.thermal)
    return labelled_sheet(panels, columns=3, panel_px=PANEL_PX)


class _Canvas:
    """A panel that is drawn on in the pixels of a full-size picture."""

    def __init__(self, picture: ByteImage, full_size_px: Size) -> None:
        self.scale = PANEL_PX / max(full_size_px)
        width, height = (max(1, round(side * self.scale)) for side in full_size_px)
        self.size_px = (width, height)
        method = cv2.INTER_AREA if self.scale < 1 else cv2.INTER_LINEAR
        self.pixels = cv2.resize(picture, self.size_px, interpolation=method)

    @classmethod
    def of_view(cls, calibration: Calibration) -> "_Canvas":
        canvas = cls(np.full((1, 1, 3), _GREY, np.uint8), calibration.visible_size_px)
        shared = canvas.sixteenths(_outline(shared_view(calibration)))
        cv2.fillPoly(canvas.pixels, [shared], (255, 255, 255), shift=4)
        cv2.rectangle(canvas.pixels, (0, 0), np.subtract(canvas.size_px, 1).tolist(), (0, 0, 0))
        return canvas

    def line(self, points: Points, colour: tuple[int, ...], *, closed: bool = False) -> None:
        cv2.polylines(
            self.pixels, [self.sixteenths(points)], closed, colour, 1, cv2.LINE_AA, shift=4
        )

    def dots(self, points: Points, colour: tuple[int, ...], radius_px: int) -> None:
        for point in self.sixteenths(points).tolist():
            cv2.circle(self.pixels, point, 16 * radius_px, colour, -1, cv2.LINE_AA, shift=4)

    def sixteenths(self, points: Points) -> Pixels:
        return np.clip(((points + 0.5) * self.scale - 0.5) * 16, -1e6, 1e6).round().astype(np.int32)


def _outline(points: Points) -> Points:
    return cv2.convexHull(points.astype(np.float32))[:, 0]


def _bars(names: tuple[str, ...], errors_px: Points, pixel_px: float, size_px: Size) -> ByteImage:
    shown = np.sort(np.argsort(-errors_px)[:_MOST_BARS])
    width, height = max(size_px[0], 400), max(size_px[1], 400)
    image = Image.new("RGB", (width, height), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size=13)
    left, row_px = 110, min(30, (height - 24) / len(shown))
    scale = (width - left - 50) / max(errors_px.max(), pixel_px)
    for row, index in enumerate(shown):
        top, end = row * row_px, left + scale * errors_px[index]
        colour = _BLUE if errors_px[index] <= pixel_px else _RED
        draw.rectangle((left, top + 2, end, top + row_px - 2), colour)
        for x, text in (
            (0, " ".join(names[index].split())[-14:]),
            (end + 4, f"{errors_px[index]:.2f}"),
        ):
            draw.text((x, top + row_px / 2), text, "black", font, anchor="lm")
    x, bottom = left + scale * pixel_px, len(shown) * row_px + 4
    draw.line((x, 0, x, bottom), "black")
    draw.text((x, bottom + 2), "one thermal pixel", "black", font, anchor="mt")
    return np.asarray(image)


def _example_panels(
    calibration: Calibration, views: Views, index: int, visible: ByteImage, thermal: Pixels
) -> list[tuple[str, ByteImage]]:
    photograph = _Canvas(visible, views.visible_size_px)
    heat = _Canvas(thermal_preview(thermal), views.thermal_size_px)
    on_board = _for_plane_of(calibration, views, index)
    aligned, seen = resample_thermal(thermal, on_board, size_px=photograph.size_px)
    # Edges on the board can be far fainter than those round it.
    detail = aligned - cv2.GaussianBlur(aligned, (0, 0), 6)
    board = np.zeros(aligned.shape, np.uint8)
    cv2.fillPoly(board, [photograph.sixteenths(_outline(views.visible_xy[index]))], 1, shift=4)
    limit = percentiles(np.abs(detail), [95], board > 0)[0]
    overlay = edge_overlay(photograph.pixels, np.clip(detail, -limit, limit), seen)
    for canvas, points in ((photograph, views.visible_xy[index]), (heat, views.thermal_xy[index])):
        canvas.dots(points, _GREEN, 2)
        canvas.dots(points[:1], _RED, 5)
    name = views.names[index]
    return [
        (f"Visible points of {name}; the first is red", photograph.pixels),
        (f"Thermal points of {name}", heat.pixels),
        ("Thermal edges on the photograph, for the board's plane", overlay),
    ]


def _for_plane_of(calibration: Calibration, views: Views, index: int) -> Calibration:
    if not (parts := calibration.stereo_parts()):
        return calibration
    stereo, visible, thermal = parts
    pose = board_pose(views.board.points(), visible, views.visible_xy[index])
    normal = cv2.Rodrigues(pose[:3])[0][:, 2]
    homography = stereo.homography(visible, thermal, float(normal @ pose[3:]), tuple(normal))
    return calibration.model_copy(
        update={"stereo": None, "visible_from_thermal": homography.tolist()}
    )
