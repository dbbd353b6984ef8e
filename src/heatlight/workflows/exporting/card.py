"""The README of an exported data set."""

from collections import Counter
from collections.abc import Sequence

from heatlight.version import __version__
from heatlight.workflows.exporting.manifest import Row
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.shot import ALBEDO_EDGE_GREY, SHADING_EDGE_GREY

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
| `clipped.png` | White where the photograph saturated. |
| `ignored.png` | If a mask was given: white where the heat is not from light. No labels there. |
| `edge_labels.png` | {shading} on a shading edge, {albedo} on an albedo edge, 0 unlabelled. |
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
- A pair whose verdict is `unusable` has no labels.
- Albedo is reflectance only where `scale` in `result.json` is `absolute`. Elsewhere albedo and
  shading are known up to one overall scale.
"""


def data_set_card(rows: Sequence[Row], privacy: Privacy) -> str:
    days = sorted(row["taken_at"][:10] for row in rows)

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
        "With temperatures": sum(row["has_temperature"] for row in rows),
        "With labels": sum(row["has_labels"] for row in rows),
        "Decomposed by": tally([row["method"] for row in rows]),
        "Location": "included where known" if privacy.include_location else "left out",
        "Serial numbers": "included" if privacy.include_serials else "left out",
    }
    return _CARD.format(
        version=__version__,
        facts="\n".join(f"| {name} | {value} |" for name, value in facts.items()),
        shading=SHADING_EDGE_GREY,
        albedo=ALBEDO_EDGE_GREY,
    )


def _as_text(value: str) -> str:
    """A code span, so that a camera's name from somebody's file is never markup."""
    return "`" + " ".join(value.replace("`", "'").replace("|", "/").split()) + "`"
