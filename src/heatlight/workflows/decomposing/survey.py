"""Decomposing a mosaic of any size from its files, a tile at a time, as two batches of tasks.

The first estimates the tiles' shading, and the second refines blocks to full size. Each task keeps
its result in a hidden folder, from which a stopped run goes on.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from heatlight.atomic import atomic_file
from heatlight.calibration.alignment import align_shot
from heatlight.decompose import reflectance
from heatlight.decompose.methods import method_settings, tile_estimator, too_bright
from heatlight.decompose.tiles import Ties, Tile, finish_block, solve_tile, tie_tiles, working_size
from heatlight.decompose.tiling import Tiling, zero_unusable
from heatlight.decompose.verdict import judge_scene
from heatlight.errors import HeatlightError, explained_memory_errors
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.geotiff import write_geotiff
from heatlight.imaging.mosaics import Mosaic
from heatlight.model.arrays import Box, FloatImage, Size, size_of, window_of
from heatlight.model.corrections import Corrections, Reference
from heatlight.model.decomposition import Decomposition, Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.storage.result import ResultIdentity, ResultRecord, remove_leftovers
from heatlight.workflows.decomposing import solving
from heatlight.workflows.decomposing.one_pair import record_of, write_result
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.decomposing.solving import SolvedShot, on_its_data, thermal_view
from heatlight.workflows.decomposing.workers import Workers

_WORK_PREFIX, _WORK_DIGITS = ".tiles-", 12
_PREVIEW_PX = 2048
_KEPT_BITS = np.uint32(0xFFFFFC00)  # the rest are noise of the 16-bit blocks, and do not compress
_Tasks = dict[Path, Callable[[], None]]  # by the file that each makes


class _TileReport(BaseModel):
    device: str
    verdict: Verdict
    alignment: AlignmentReport | None  # None where there is no heat


@dataclass(frozen=True, slots=True)
class _Work:
    """The hidden folder, and the tasks that fill it. It is cheap to send to a worker."""

    mosaic: Mosaic
    folder: Path

    def path(self, kind: str, box: Box) -> Path:
        return self.folder / "-".join(map(str, (kind, *box)))

    @explained_memory_errors()
    def solve_tile(self, box: Box, options: DecomposeOptions) -> None:
        size_px, alignment = working_size(box), None
        if shot := self.mosaic.shot(box, size_px):
            pair, alignment = align_shot(shot, refine=options.refine)
            pair = on_its_data(pair)
        else:
            pair = self._photograph_alone(box, size_px)
        chosen = {name: getattr(options, name) for name in ("seed", "device", "settings")}
        with tile_estimator(options.method, **chosen) as (estimator, device):
            planes, floor = solve_tile(pair, estimator)
        report = _TileReport(device=device, verdict=judge_scene(pair), alignment=alignment)
        with atomic_file(self.path("tile", box)) as temporary, temporary.open("wb") as file:
            np.savez(file, planes=planes, floor=floor, report=report.model_dump_json())

    def tile(self, box: Box) -> Tile:
        with np.load(self.path("tile", box)) as stored:
            return Tile(stored["planes"], float(stored["floor"]))

    def report(self, box: Box) -> _TileReport:
        with np.load(self.path("tile", box)) as stored:
            return _TileReport.model_validate_json(stored["report"].item())

    @explained_memory_errors()
    def refine(self, box: Box, ties: Ties, verdict: Verdict) -> None:
        planes = self.planes(ties, verdict, box).clip(max=np.finfo(np.float16).max)
        with atomic_file(self.path("block", box)) as temporary, temporary.open("wb") as file:
            np.save(file, planes.astype(np.float16))

    def planes(self, ties: Ties, verdict: Verdict, box: Box) -> FloatImage:
        """(H, W, 7): albedo, in a unit that suits 16 bits, shading and confidence."""
        outer, inner = ties.around(box)
        pair = self._photograph_alone(outer, outer[2:])
        is_empty = np.isnan(pair.visible[inner][..., 0])
        if is_empty.all():  # as most are, beside a road or a river
            return np.full((*is_empty.shape, 7), np.nan, np.float32)
        albedo, shading, confidence = finish_block(pair, box, ties, self.tile)
        zero_unusable(confidence, verdict, box[:2])
        planes = np.dstack([albedo / ties.level, shading, confidence])
        planes[is_empty] = np.nan
        return planes

    def _photograph_alone(self, box: Box, size_px: Size) -> AlignedPair:
        take, camera = self.mosaic.photograph(box, size_px)
        visible, clipped = develop_visible([take], camera)
        nothing = np.zeros(clipped.shape, np.float32)
        return AlignedPair(visible=visible, thermal=nothing, seen=nothing > 0, clipped=clipped)


def decompose_survey(
    mosaic: Mosaic, tiling: Tiling, out: Path, options: DecomposeOptions, workers: Workers
) -> ResultRecord:
    """Write the layers as GeoTIFFs, and the previews at a size that a viewer can open."""
    options = options.loaded()
    references, timings_s = options.read_corrections().references, dict[str, float]()
    Corrections(references=references).check_fit(tiling.size_px)
    stride = 2 ** int(np.ceil(np.log2(max(tiling.size_px) / _PREVIEW_PX).clip(0, 11)))
    workers.progress("Reading", 0, 1)
    width, height = (-(-side // stride) for side in tiling.size_px)
    shot, blocks = mosaic.whole_shot((width, height)), tiling.blocks()
    work = _Work(mosaic.read_as(shot), out.absolute() / _work_name(mosaic, options))
    with solving.timed(timings_s, "solve"):
        boxes = list(dict.fromkeys([mosaic.whole, *tiling.tiles()]))
        tasks: _Tasks = {work.path("tile", x): partial(work.solve_tile, x, options) for x in boxes}
        _finish("Solving tiles", tasks, options, workers)
        reports = {box: work.report(box) for box in tiling.tiles()}
        verdict = tiling.verdict({box: report.verdict for box, report in reports.items()})
        solving.refuse_unusable(verdict, options)
        ties = tie_tiles(tiling, boxes, work.tile)
        tasks = {work.path("block", x): partial(work.refine, x, ties, verdict) for x in blocks}
        _finish("Refining", tasks, DecomposeOptions(method="direct"), workers)  # with no torch
    workers.progress("Writing", 0, 1)
    sample = np.empty((height, width, 7), np.float32)
    for box in blocks:
        piece = np.load(work.path("block", box))[::stride, ::stride]
        sample[window_of((box[0] // stride, box[1] // stride, *size_of(piece)))] = piece
    gain, patches_agree = _gain(sample, references, partial(work.planes, ties, verdict))

    def layers(planes: FloatImage) -> dict[str, FloatImage]:
        albedo, shading = reflectance.rescaled(planes[..., :3], planes[..., 3:6] * ties.level, gain)
        return {"albedo": albedo, "shading": shading, "confidence": planes[..., 6]}

    def write_layer(path: Path, preview: FloatImage) -> None:
        def pieces() -> Iterator[tuple[Box, FloatImage]]:
            for done, box in enumerate(blocks):
                workers.progress(f"Writing {path.name}", done, len(blocks))
                layer = layers(np.load(work.path("block", box)).astype(np.float32))[path.stem]
                yield box, (layer.view(np.uint32) & _KEPT_BITS).view(np.float32)

        shape = (*tiling.size_px[::-1], *preview.shape[2:])
        write_geotiff(path, pieces(), shape, mosaic.visible.georeference)

    pair = on_its_data(align_shot(shot, refine=options.refine)[0])
    pair = replace(pair, seen=thermal_view(pair) & np.isfinite(sample[..., 0]))  # no black rim
    previews: dict[str, Any] = layers(np.nan_to_num(sample))
    result = Decomposition(
        **previews,
        method=options.method,
        seed=options.seed,
        device=work.report(mosaic.whole).device,
        settings=method_settings(options.method, options.settings),
        is_absolute=patches_agree and not pair.tone_curved,
    )
    concerns = shot.concerns + solving.run_concerns(pair, result, options)
    solved = SolvedShot(pair, _typical_alignment(reports), verdict, result, concerns, timings_s)
    record = record_of(out, shot, solved, options, ResultIdentity())
    record = record.model_copy(update={"size_px": tiling.size_px})
    record = write_result(out, pair, result, record, None, write_layer)
    for folder in out.glob(_WORK_PREFIX + "[0-9a-f]" * _WORK_DIGITS):
        shutil.rmtree(folder, ignore_errors=True)
    remove_leftovers([out])  # a run that was killed as it wrote leaves whole layers
    return record


def _finish(stage: str, tasks: _Tasks, options: DecomposeOptions, workers: Workers) -> None:
    """Run the tasks whose files are missing, until one fails."""
    missing = {file: task for file, task in tasks.items() if not file.exists()}
    with closing(workers.run(stage, missing, options)) as running:
        for _, outcome in running:
            if isinstance(outcome, HeatlightError):
                raise outcome


def _gain(
    sample: FloatImage, references: Sequence[Reference], planes_of: Callable[[Box], FloatImage]
) -> tuple[FloatImage | float, bool]:
    """For the blocks' albedo, and whether the references agree on it."""
    albedo, confidence = sample[..., :3], sample[..., 6]
    if not references:
        return reflectance.relative_gain(albedo, confidence), False
    colours = []
    for reference in references:
        x, y, width, height = reference.box_px
        planes = planes_of((x, y, width, height))
        if np.mean(planes[..., 6] > 0) < 0.5:
            raise reference.refusal(
                "is clipped or black, or has no usable heat. Choose another.", "reference_unseen"
            )
        reflectance.check_even(planes[..., :3] * planes[..., 3:6], reference, planes[..., 3:6])
        colours.append(np.nanmedian(planes[..., :3], axis=(0, 1)))
    in_a_row = [Reference((n, 0, 1, 1), each.albedo) for n, each in enumerate(references)]
    gain, patches_agree = reflectance.reference_gain(np.array([colours]), in_a_row)
    if reflectance.is_too_bright(albedo, confidence, gain):
        raise too_bright(references[-1])
    return gain, patches_agree


def _typical_alignment(reports: dict[Box, _TileReport]) -> AlignmentReport:
    """That of the tile which moved by the median, in the photograph's pixels."""
    found = [(report.alignment, box) for box, report in reports.items() if report.alignment]
    typical, box = sorted(found, key=lambda each: each[0].moved_thermal_px)[len(found) // 2]
    x, y = (shift_px * box[2] / working_size(box)[0] for shift_px in typical.shift_px)
    return replace(typical, shift_px=(x, y), notes=())


def _work_name(mosaic: Mosaic, options: DecomposeOptions) -> str:
    """It changes with the files and the settings. References only scale what is in it."""
    files = [each.path.stat() for each in (mosaic.visible, mosaic.thermal)]
    stamps = [(x.st_size, x.st_mtime_ns) for x in files]
    parts = mosaic, options.corrected(Corrections()).key(), stamps
    return _WORK_PREFIX + hashlib.sha256(ascii(parts).encode()).hexdigest()[:_WORK_DIGITS]
