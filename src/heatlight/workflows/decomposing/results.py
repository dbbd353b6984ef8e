"""Writing a result: where it may go, and its pictures."""

import shutil
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from heatlight.atomic import explained_write_errors, staged_directory
from heatlight.errors import InputError, OutputError
from heatlight.imaging.colour import percentiles, srgb_preview, thermal_preview
from heatlight.imaging.overlay import edge_overlay
from heatlight.imaging.sheets import labelled_sheet, shrink_to_fit
from heatlight.imaging.writing import write_png, write_tiff
from heatlight.model.arrays import ByteImage, Mask
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.pair import AlignedPair
from heatlight.model.shot import Shot
from heatlight.storage.result import (
    LAYERS,
    MASK_NAME,
    PANEL_PX,
    RECORD_NAME,
    RESULT_NAMES,
    ResultRecord,
    is_result_of,
    overview_photograph,
    read_record,
    write_record,
)

_UNSEEN_GREY = 128


def check_destination(
    folder: Path, inputs: Iterable[Path] = (), *, names: Iterable[str] = RESULT_NAMES
) -> None:
    """Refuse a folder that cannot be written, or where anything but a result would be replaced."""
    with explained_write_errors(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise OutputError(f"{nearest} is a file, not a folder. Choose another --out.")
        tempfile.TemporaryFile(dir=nearest).close()
        sources = [source for source in inputs if source.exists()]
        # Data sets call their ground truth albedo.png too, but have no such overview.
        is_ours = (folder / "overview.png").exists() and (folder / "confidence.tiff").exists()
        for path in (folder / name for name in names if (folder / name).exists()):
            is_input = any(path.samefile(source) for source in sources)
            if is_input or path.is_dir() or not (is_ours or _holds_record(folder)):
                kind = "one of the inputs" if is_input else "not an earlier result"
                raise OutputError(
                    f"A result would replace {path}, which is {kind}. Choose another --out."
                )


def keep_other_result(folder: Path, shot: Shot) -> str | None:
    """Copy another photograph's result to a new subfolder, and return that one's name."""
    if not (folder / "albedo.tiff").exists():
        return None
    with suppress(InputError):
        if is_result_of(folder, shot):
            return None
    name = next(f"earlier/{n}" for n in count(1) if not (folder / f"earlier/{n}").exists())
    with staged_directory(folder / name) as staging:
        for file in filter(Path.exists, (folder / each for each in (*RESULT_NAMES, MASK_NAME))):
            shutil.copyfile(file, staging / file.name)
    return name


def thermal_view(pair: AlignedPair) -> Mask:
    """Where the thermal camera saw the scene, and gave a reading."""
    return np.isfinite(pair.thermal) & (True if pair.seen is None else pair.seen)


def write_result(
    out: Path, pair: AlignedPair, result: Decomposition, record: ResultRecord
) -> ResultRecord:
    """Write every file of a result, or none, and return the record as it was written."""
    start_s = time.perf_counter()
    with staged_directory(out, last=RECORD_NAME) as folder:
        _write_images(folder, pair, result, record.quality)
        if record.key and pair.ignored is not None:  # an export's labels leave out the same pixels
            write_png(folder / MASK_NAME, pair.ignored.astype(np.uint8) * np.uint8(255))
        timings = record.timings | {"write_s": round(time.perf_counter() - start_s, 3)}
        record = write_record(folder, record.model_copy(update={"timings": timings}))
    if record.key and MASK_NAME not in record.file_bytes:
        (out / MASK_NAME).unlink(missing_ok=True)
    return record


def _write_images(folder: Path, pair: AlignedPair, result: Decomposition, verdict: Verdict) -> None:
    for name in LAYERS:
        write_tiff(folder / f"{name}.tiff", np.asarray(getattr(result, name), np.float32))
    # Albedo is not stretched, so that pictures on one scale stay on it.
    albedo, view = srgb_preview(result.albedo, white=1), thermal_view(pair)
    white = percentiles(result.shading, [99.5], result.confidence > 0)[0]
    shading = srgb_preview(result.shading, white=white)
    opacity = [] if view.all() else [view.astype(np.uint8) * np.uint8(255)]
    write_png(folder / "albedo.png", np.dstack([albedo, *opacity]))
    albedo[~view] = _UNSEEN_GREY
    write_png(folder / "shading.png", shading)
    thermal, confidence = (
        shrink_to_fit(image, PANEL_PX) for image in (pair.thermal, result.confidence)
    )
    seen = np.ones(thermal.shape, bool)
    if pair.seen is not None:
        seen = shrink_to_fit(pair.seen.astype(np.float32), PANEL_PX) > 0.5
    photograph = overview_photograph(pair.visible)
    trust: ByteImage = np.dstack([(np.clip(confidence, 0, 1) * 255).astype(np.uint8)] * 3)
    panels = [
        ("Photograph", photograph),
        ("Thermal", thermal_preview(thermal, seen)),
        (f"Thermal edges ({verdict.level} pair)", edge_overlay(photograph, thermal, seen)),
        (f"Albedo ({result.method})", albedo),
        ("Shading", shading),
        ("Confidence (white is high)", trust),
    ]
    write_png(folder / "overview.png", labelled_sheet(panels, columns=3, panel_px=PANEL_PX))


def _holds_record(folder: Path) -> bool:
    try:
        return bool(read_record(folder))
    except InputError:
        return False
