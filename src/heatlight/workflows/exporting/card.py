"""What shows a data set at a glance: its README and its contact sheets."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from heatlight.imaging.colour import srgb_preview, thermal_preview
from heatlight.imaging.reading import read_pixels
from heatlight.imaging.sheets import labelled_sheet, shrink_to_fit
from heatlight.imaging.writing import write_png
from heatlight.model.arrays import ByteImage, as_rgb
from heatlight.version import __version__
from heatlight.workflows.exporting.folder import ExportFolder
from heatlight.workflows.exporting.manifest import Row
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.shot import PreparedShot

SHOTS_PER_SHEET = 40
_THUMBNAIL_PX = 240
_MOST_VALUES = 8
_CARD = """\
# Visible and thermal image pairs

Exported by heatlight {version}.

## Authors, licence and subject

*For the publisher to fill in: who made this, how it may be used, and what the scenes show.*

## Contents

| | |
|---|---|
{facts}

`manifest.csv` has a row for each shot, and `contact_sheet*.png` a row of pictures.

## A shot's folder

| File | Holds |
|---|---|
| `visible.tiff` | The photograph: linear float32 RGB. |
| `thermal.tiff` | The thermal image as measured, at its own size. Higher is hotter. |
| `thermal_aligned.tiff` | The same on the photograph's pixels, valid where `seen.png` is white. |
| `temperature.tiff` | Degrees Celsius at the thermal size. Radiometric cameras only. |
| `disparity.tiff` | The parallax that was corrected, if any, in pixels. Larger is nearer. |
| `depth.tiff` | If a depth map was given: metres, or millimetres in 16 bits. |
| `clipped.png` | White where the photograph saturated. |
| `ignored.png` | If a mask was given: white where warmth is not from light. No labels there. |
| `edge_labels.png` | 255 on a shading edge, 128 on an albedo edge, 0 unlabelled. |
| `point_pairs.csv` | Pairs of pixels. The brighter is the higher in shading, or in albedo. |
| `shot.json` | Cameras, exposures, calibration, alignment, verdict, note and tags. |
| `albedo.tiff`, `shading.tiff` | Linear float32. Their product is the photograph. |
| `confidence.tiff` | From 0 (a guess) to 1. |
| `albedo.png`, `shading.png`, `overview.png`, `result.json` | Previews, and the run's settings. |

The last three rows exist for decomposed shots. Pixel (0, 0) is the top-left one, and x runs right.

## How far to trust it

- The labels are computed from each pair by the rules of VT-Intrinsic (arXiv:2509.10388). Nobody
  has checked them, and neither they nor the albedo and shading are ground truth.
- The rules assume that the heat came from the light in the photograph. They fail on things that
  make their own heat, on shiny metal and sky, at night, and just after the light has changed.
- A pair whose verdict is `unusable` has no labels, nor have pixels with a confidence under 0.1.
- Albedo is reflectance only where `scale` in `result.json` is `absolute`. Elsewhere albedo and
  shading are known up to one overall scale, which the shots of one `consistency.group` share.
"""


def data_set_card(rows: Sequence[Row], privacy: Privacy, scales: int) -> bytes:
    days = sorted(row["taken_at"][:10] for row in rows if row["taken_at"])

    def tally(values: list[str]) -> str:
        counts = Counter(filter(None, values))
        listed = [f"{_as_text(value)} ({n})" for value, n in counts.most_common(_MOST_VALUES)]
        return ", ".join(listed + ["others"] * (len(counts) > _MOST_VALUES)) or "none recorded"

    facts = {
        "Shots": len(rows),
        "Taken": " to ".join(dict.fromkeys(days[:1] + days[-1:])),
        "Sizes": tally([f"{row['width_px']}x{row['height_px']}" for row in rows]),
        "Visible cameras": tally([row["visible_camera"] for row in rows]),
        "Thermal cameras": tally([row["thermal_camera"] for row in rows]),
        "Verdicts": tally([row["verdict"] for row in rows]),
        "With temperatures": sum(row["has_temperature"].lower() == "true" for row in rows),
        "With labels": sum(row["has_labels"].lower() == "true" for row in rows),
        "Decomposed by": tally([row["method"] for row in rows]),
        "Unrelated scales of albedo": scales,
        "Location": "included where known" if privacy.include_location else "left out",
        "Serial numbers": "included" if privacy.include_serials else "left out",
    }
    table = "\n".join(f"| {name} | {value} |" for name, value in facts.items())
    return _CARD.format(version=__version__, facts=table).encode()


def _as_text(value: str) -> str:
    """A code span, so that a camera's name from somebody's file is never markup."""
    return "`" + " ".join(value.replace("`", "'").replace("|", "/").split()) + "`"


class ContactSheets:
    """Written a page at a time, so that memory does not grow with the data set."""

    def __init__(self, folder: ExportFolder) -> None:
        """Withdraw the old pages, which may show shots that are now left out."""
        self._folder, self._pages = folder, 0
        self._panels: list[tuple[str, ByteImage]] = []
        for file in sorted(folder.path.iterdir()):
            if re.fullmatch(r"contact_sheet(_\d+)?\.png", file.name):
                folder.remove(file.name)

    def add(self, row: Row, prepared: PreparedShot) -> None:
        """The photograph and the thermal image, then the albedo and shading if there are any."""
        pair, shrunk = prepared.pair, partial(shrink_to_fit, longest_side_px=_THUMBNAIL_PX)
        seen = None if pair.seen is None else shrunk(pair.seen.astype(np.float32)) > 0.5
        strip = [srgb_preview(shrunk(pair.visible)), thermal_preview(shrunk(pair.thermal), seen)]
        if prepared.result:
            previews = (prepared.result / name for name in ("albedo.png", "shading.png"))
            strip += [as_rgb(shrunk(read_pixels(file))) for file in previews]
        label = f"{row['shot_id']} ({row['verdict']}) {row['source']}"
        self._panels.append((label, np.hstack(strip)))
        if len(self._panels) == SHOTS_PER_SHEET:
            self.write_page()

    def write_page(self) -> None:
        if panels := self._panels:
            self._panels, self._pages = [], self._pages + 1
            number = f"_{self._pages}" if self._pages > 1 else ""
            sheet = labelled_sheet(panels, columns=min(len(panels), 2), panel_px=4 * _THUMBNAIL_PX)
            with self._folder.writing(f"contact_sheet{number}.png") as file:
                write_png(file, sheet)
