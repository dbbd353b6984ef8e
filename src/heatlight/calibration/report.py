"""The report on a calibration: a sheet of pictures, and a page that adds the words."""

import html
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from zipfile import BadZipFile

import cv2
import numpy as np

from heatlight.atomic import atomic_file, write_whole
from heatlight.calibration.fit.verdict import on_board, shared_view
from heatlight.calibration.fit.views import Views
from heatlight.calibration.mapping import rms
from heatlight.calibration.summary import summarise
from heatlight.calibration.upsample import resample_thermal
from heatlight.imaging.colour import grey, percentiles, srgb_preview, thermal_preview
from heatlight.imaging.sheets import edge_overlay, labelled_sheet, shrink_to_fit
from heatlight.imaging.writing import write_png
from heatlight.model.arrays import ByteImage, FloatImage, Pixels, Points, Size, scaled_size, size_of
from heatlight.model.calibration import Calibration

PANEL_PX = 640
_BLUE, _RED, _GREEN = (30, 90, 200), (200, 50, 40), (0, 220, 0)
_GREY, _WHITE = (225, 225, 225), (255, 255, 255)
_Panels = list[tuple[str, ByteImage]]
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Calibration report</title>
<body style="font: 16px/1.5 sans-serif; max-width: 82em; margin: 2em auto; padding: 0 1em">
<h1>{verdict}</h1>
<ul>{lines}</ul>
<img src="{src}" alt="Coverage, held-out errors and an edge overlay" style="max-width: 100%">
<table><caption>Held-out error of each pair, in thermal pixels</caption>{rows}</table>
</body></html>
"""
_ROW = '<tr><th>{0}<td>{1:.2f}<td><meter value="{1}" max="{2}" high="1" optimum="0"></meter>\n'


class Example(NamedTuple):
    """The pair that a report pictures, kept beside it for when the points are solved again."""

    picture: ByteImage  # the photograph, reduced
    thermal: FloatImage
    visible_xy: Points  # tells which view this is


def saved_example(path: Path) -> Example | None:
    try:
        with report_files(path)[2].open("rb") as file, np.load(file) as arrays:
            return Example(*(arrays[name] for name in Example._fields))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None


def median_example(calibration: Calibration, errors_xy: Points, searched: Views) -> Example:
    """The pair with the median error, not the best one."""
    view = calibration.views[np.argsort(rms(errors_xy))[len(errors_xy) // 2]]
    visible, thermal = searched.pairs[view.name].read()
    if visible.dtype != np.uint8 or visible.ndim == 2:
        visible = srgb_preview(visible)
    return Example(shrink_to_fit(visible, PANEL_PX), grey(thermal), np.array(view.visible_xy))


def report_files(path: Path) -> list[Path]:
    """The page, its picture and its example, beside the calibration at `path`."""
    return [path.with_suffix(f".report.{kind}") for kind in ("html", "png", "npz")]


def write_report(
    path: Path, calibration: Calibration, errors_xy: Points, example: Example | None
) -> Path:
    """Write beside the calibration at `path`."""
    (page, picture, arrays), views = report_files(path), Views.of(calibration)
    panels = _fit_panels(calibration, views, errors_xy)
    if example:
        with atomic_file(arrays) as temporary, temporary.open("wb") as file:
            np.savez(file, **example._asdict())
        # Its view may have been deleted, or it may belong to another calibration.
        same = [np.array_equal(xy, example.visible_xy) for xy in views.visible_xy]
        panels += _example_panels(calibration, views.only(same), example) if any(same) else []
    with atomic_file(picture) as temporary:
        write_png(temporary, labelled_sheet(panels, columns=2, panel_px=PANEL_PX))
    verdict, *lines = map(html.escape, summarise(calibration))
    items = "".join(f"<li>{line}</li>\n" for line in lines)
    errors = dict(zip(views.names, rms(errors_xy) / views.coarser_pixel_px(), strict=True))
    most = max(1.0, *errors.values())
    rows = "".join(_ROW.format(html.escape(name), error, most) for name, error in errors.items())
    write_whole(
        page, _PAGE.format(verdict=verdict, lines=items, rows=rows, src=quote(picture.name))
    )
    return page


class _Canvas:
    """A panel that is drawn on in the pixels of a full-size picture."""

    def __init__(self, picture: ByteImage, full_size_px: Size) -> None:
        self.scale = PANEL_PX / max(full_size_px)
        method = cv2.INTER_AREA if self.scale < 1 else cv2.INTER_LINEAR
        self.pixels = cv2.resize(
            picture, scaled_size(full_size_px, self.scale), interpolation=method
        )

    def draw(self, shapes: Iterable[Points], colour: tuple[int, ...], width_px: int = 1) -> None:
        """Each shape's outline. That of one point is a dot."""
        outlines = list(map(self.outline, shapes))
        cv2.polylines(self.pixels, outlines, True, colour, width_px, cv2.LINE_AA, shift=4)

    def outline(self, points: Points) -> Pixels:
        """Their convex hull, in sixteenths of the panel's pixels."""
        sixteenths = np.clip(((points + 0.5) * self.scale - 0.5) * 16, -1e6, 1e6)
        return cv2.convexHull(sixteenths.round().astype(np.int32))


def _fit_panels(calibration: Calibration, views: Views, errors_xy: Points) -> _Panels:
    assert calibration.quality
    coverage = _Canvas(np.full((1, 1, 3), _GREY, np.uint8), views.visible_size_px)
    cv2.fillPoly(coverage.pixels, [coverage.outline(shared_view(calibration))], _WHITE, shift=4)
    coverage.pixels[[0, -1]] = coverage.pixels[:, [0, -1]] = 0
    residuals = _Canvas(coverage.pixels, views.visible_size_px)
    coverage.draw(views.visible_xy, _BLUE)
    gain = max(1, round(10 / residuals.scale / max(float(rms(errors_xy).mean()), 0.02)))
    points, errors = (xy[:, ::3].reshape(-1, 1, 2) for xy in (views.visible_xy, errors_xy))
    residuals.draw(np.hstack([points, points + gain * errors]), _RED)
    residuals.draw(points, _BLUE, 2)
    return [
        (
            f"Coverage: {calibration.quality.coverage:.0%} of the shared view (white)",
            coverage.pixels,
        ),
        (f"Held-out residuals, drawn {gain} times their length", residuals.pixels),
    ]


def _example_panels(calibration: Calibration, view: Views, example: Example) -> _Panels:
    photograph = _Canvas(example.picture, view.visible_size_px)
    thermogram = _Canvas(thermal_preview(example.thermal), view.thermal_size_px)
    flat = on_board(calibration, view.board, example.visible_xy)
    aligned, seen = resample_thermal(example.thermal, flat, size_px=size_of(photograph.pixels))
    # Edges on the board can be far fainter than those round it.
    detail = aligned - cv2.GaussianBlur(aligned, (0, 0), 6)
    board = np.zeros(aligned.shape, np.uint8)
    cv2.fillPoly(board, [photograph.outline(example.visible_xy)], 1, shift=4)
    limit = percentiles(np.abs(detail), [95], board > 0)[0]
    overlay = edge_overlay(photograph.pixels, np.clip(detail, -limit, limit), seen)
    for canvas, points in ((photograph, view.visible_xy[0]), (thermogram, view.thermal_xy[0])):
        canvas.draw(points[:, None], _GREEN, 4)
        canvas.draw([points[:1]], _RED, 10)
    return [
        (f"Visible points of {view.names[0]}; the first is red", photograph.pixels),
        (f"Thermal points of {view.names[0]}", thermogram.pixels),
        ("Thermal edges on the photograph, for the board's plane", overlay),
    ]
