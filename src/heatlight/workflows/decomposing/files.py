"""Decomposing one pair of files: whole, or from windows if they are a large mosaic."""

import math
from pathlib import Path

from typing_extensions import Unpack

from heatlight.decompose.table import METHODS
from heatlight.decompose.tiling import Tiling
from heatlight.errors import UsageError, explained_memory_errors
from heatlight.imaging.formats.base import MAX_PIXELS
from heatlight.imaging.geotiff import georeference_of, tiff_size
from heatlight.imaging.mosaics import Mosaic
from heatlight.imaging.reading import read_pair
from heatlight.model.camera_info import ReadingOptions
from heatlight.model.progress import Progress, no_progress
from heatlight.storage.result import ResultJson
from heatlight.workflows.decomposing.one_pair import check_destination, decompose_shot
from heatlight.workflows.decomposing.options import DEFAULT_OPTIONS, DecomposeOptions
from heatlight.workflows.decomposing.survey import decompose_survey
from heatlight.workflows.decomposing.workers import Workers

_MOST_PIXELS_WHOLE = 16_000_000  # about 2 GiB
_SAMPLED_ROWS = 24
_ONLY_WHOLE = ("calibration", "distance_m", "mask", "hints", "depth")


@explained_memory_errors()
def decompose_files(
    visible: str | Path,
    thermal: str | Path | None,
    out: str | Path,
    options: DecomposeOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> ResultJson:
    """Decompose two image files, or one that holds both images. `reading` goes to `read_pair`.

    `workers` or `scheduler` share out a mosaic's tiles, as they do a session's shots.
    """
    files = [Path(path) for path in (visible, thermal) if path is not None]
    check_destination(Path(out), files + options.files())
    asked = "workers" if workers is not None else "scheduler" if scheduler is not None else None
    if found := _large_mosaic(files, reading, is_asked=bool(asked)):
        mosaic, tiling = found
        unfit = [name for name in _ONLY_WHOLE if getattr(options, name) is not None]
        unfit += [] if METHODS[options.method].estimator else ["method"]
        if not unfit:
            where = Workers(workers, scheduler, progress)
            return ResultJson(decompose_survey(mosaic, tiling, Path(out), options, where).plain())
        if asked or math.prod(tiling.size_px) > MAX_PIXELS:
            raise UsageError(
                f"This `{unfit[0]}` needs the whole mosaic in one process, which holds up to "
                f"{MAX_PIXELS / 1e6:.0f} megapixels. Leave it out, or crop the mosaic and give "
                "no workers.",
                code="option_unused",
                option=unfit[0],
            )
    elif asked:
        raise UsageError(
            f"--{asked} is for many pairs or a mosaic, and this is one pair. Leave it out.",
            code="option_unused",
            option=asked,
        )
    return decompose_shot(read_pair(*files, **reading), out, options, progress)


def _large_mosaic(
    files: list[Path], reading: ReadingOptions, *, is_asked: bool
) -> tuple[Mosaic, Tiling] | None:
    """TIFFs with no coordinates count if their aspect ratios match and they need tiling."""
    sizes_px = [size_px for file in files if (size_px := tiff_size(file))]
    if len(sizes_px) < len(files):
        return None
    (width, height), (thermal_width, thermal_height) = sizes_px[0], sizes_px[-1]
    is_placed = all(map(georeference_of, files))
    is_large = is_asked or width * height > _MOST_PIXELS_WHOLE
    is_alike = math.isclose(width * thermal_height, height * thermal_width, rel_tol=0.01)
    if not (is_placed or (is_large and is_alike)):
        return None
    mosaic = Mosaic.open(files[0], files[-1], reading)
    pixel_px, rows = mosaic.thermal_pixel_px(), mosaic.thermal_rows(_SAMPLED_ROWS)
    tiling = Tiling.choose((width, height), width * height, pixel_px, rows, pixel_px)
    return (mosaic, tiling) if (is_placed and is_large) or not tiling.is_one_scene else None
