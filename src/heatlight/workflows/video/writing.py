"""Writing a video's result in parts, so that a killed run loses only the last few seconds."""

import math
import os
import re
import shutil
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import cv2
import numpy as np
from filelock import FileLock, Timeout
from pydantic import BaseModel

from heatlight.atomic import atomic_file, explained_write_errors, publish
from heatlight.decompose.filters import resized
from heatlight.decompose.video.keys import Key, Layers
from heatlight.decompose.video.motion import View
from heatlight.errors import InputError, OutputError, UnusablePairError, explained_memory_errors
from heatlight.imaging.mp4 import join_parts, part_writer
from heatlight.imaging.quick_look import quick_srgb, shrink_quickly
from heatlight.imaging.writing import write_tiff
from heatlight.model.arrays import ByteImage, Points, size_of
from heatlight.model.decomposition import Verdict
from heatlight.model.progress import Progress
from heatlight.storage.result import LAYERS, RECORD_NAME
from heatlight.storage.video_result import (
    FRAMES,
    TIMES_NAME,
    VIDEOS,
    Stretch,
    VideoRecord,
    frame_name,
    is_whole,
    read_video_record,
)
from heatlight.version import __version__
from heatlight.workflows.video.frames import Group, groups
from heatlight.workflows.video.watching import Moment, VideoOptions, Watched

UNFINISHED = ".unfinished-video"
PART_FRAMES = 90
_LOCK = ".video.lock"
_HEADROOM = 1.4  # of shading.mp4, over full light
_PANEL_PX = (320, 640)  # half of the picture, within these
_CRFS = (16, 16, 22)  # x264's loss of quality, for each of `VIDEOS`
_MOST_DRAWN_PX = 17_000_000  # by all threads at once, each of which holds a dozen images
_MARK_RGB, _MARK_PX = (220, 0, 0), 8
_Item = TypeVar("_Item")


class _Checkpoint(BaseModel, frozen=True):
    record: VideoRecord
    watched: Watched = Watched()
    parts: int = 0

    @property
    def done(self) -> int:
        return self.record.stretches[-1].last_frame + 1 if self.record.stretches else 0


def check_destination(out: Path, inputs: list[Path], options: VideoOptions) -> None:
    """Refuse a folder where anything but a video's result would be replaced."""
    earlier = _record_in(out) or _record_in(out / UNFINISHED / "result")  # if killed in moving it
    ours = {name.partition("/")[0] for name in earlier.names()} if earlier else set()
    wanted = {*(f"{name}.mp4" for name in VIDEOS), RECORD_NAME, *[FRAMES] * options.frames}
    for path in filter(Path.exists, (out / name for name in sorted(ours | wanted))):
        is_input = any(source.resolve().is_relative_to(path.resolve()) for source in inputs)
        if is_input or path.name not in ours:
            problem = f"A result would replace {path}, which is an input or no video's result."
            raise OutputError(f"{problem} Choose another --out.", code="in_the_way")


@explained_memory_errors()
def write_video(
    out: Path,
    record: VideoRecord,
    moments: Iterator[Moment],
    times_s: Points,
    white: float,
    options: VideoOptions,
    progress: Progress,
) -> VideoRecord:
    """`times_s` has each frame's start, and then the last one's end."""
    started_s, work = time.perf_counter(), out / UNFINISHED
    earlier = _record_in(out)
    is_done = earlier and _will_do(earlier, record) and is_whole(out, earlier)
    if earlier and is_done and (options.force or not earlier.forced):
        return earlier
    with explained_write_errors(out), _locked(out):
        state, key = _resumed(work, record)
        stream = groups(moments, options, state.watched, white=white, key=key, done=state.done)
        # A thread makes the next key frame while this one fills in the frames before the last.
        with closing(one_ahead(stream)) as coming:
            while state.done < record.frames:
                state = _write_part(work, state, coming, times_s, options, progress)
        record = state.record
        levels = {stretch.level for stretch in record.stretches}
        reasons = {_kind(each): each.reasons for each in reversed(record.stretches)}.values()
        level = min(levels) if len(levels) == 1 else "weak"
        quality = Verdict(level=level, reasons=tuple(dict.fromkeys(sum(reasons, ()))))
        if quality.level == "unusable" and not options.force:
            raise UnusablePairError(" ".join(quality.reasons), code="unusable_pair")
        for name in VIDEOS:
            parts = [work / f"{name}-{number}.mp4" for number in range(state.parts)]
            join_parts(parts, work / "result" / f"{name}.mp4", times_s)
        if options.frames:
            np.savetxt(work / "result" / TIMES_NAME, times_s[:-1], "%.6f")
        libraries = {name: version(name) for name in ("av", "numpy", "onnxruntime")}
        finished = {
            "quality": quality,
            "forced": quality.level == "unusable",
            "alignment": state.watched.alignment,
            "versions": {"heatlight": __version__} | libraries,
            "timings": {"solve_s": round(time.perf_counter() - started_s, 3)},
            "earlier_kept_in": _make_room(out, record),
            "file_bytes": {x.name: x.stat().st_size for x in sorted(work.glob("result/*.mp4"))},
        }
        record = record.model_copy(update=finished)
        (work / "result" / RECORD_NAME).write_text(record.model_dump_json(indent=2) + "\n", "utf-8")
        (work / "checkpoint.npz").unlink()  # from here on, the frames are no longer all in `work`
        publish(work / "result", out, last=RECORD_NAME)
        shutil.rmtree(work)
    return record


def _write_part(
    work: Path,
    state: _Checkpoint,
    coming: Iterator[Group],
    times_s: Points,
    options: VideoOptions,
    progress: Progress,
) -> _Checkpoint:
    """Encode a few seconds, put them on the disk, and then say so in the checkpoint."""
    stretches, total = list(state.record.stretches), state.record.frames
    threads = min(cv2.getNumThreads(), _MOST_DRAWN_PX // math.prod(state.record.size_px))

    def draw(group: Group, white: float, index: int) -> list[ByteImage]:
        frame, layers = group.frames[index], group.layers(index)
        for name in LAYERS if options.frames else ():
            with atomic_file(work / "result" / frame_name(name, frame.number)) as path:
                write_tiff(path, resized(getattr(layers, name), size_of(layers.albedo)))
        return _pictures(layers, white, group.verdicts[index])

    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(threads or 1))
        paths = (stack.enter_context(atomic_file(work / f"{x}-{state.parts}.mp4")) for x in VIDEOS)
        writers = [stack.enter_context(part_writer(*x)) for x in zip(paths, _CRFS, strict=True)]
        for group in coming:
            white = _HEADROOM * float(np.exp(group.key.full_light))
            drawn = pool.map(partial(draw, group, white), range(len(group.frames)))
            for frame, verdict, pictures in zip(group.frames, group.verdicts, drawn, strict=True):
                for write, picture in zip(writers, pictures, strict=True):
                    write(picture)
                progress("Decomposing", frame.number + 1, total)
                _extend(stretches, frame.number, verdict, times_s)
            if frame.number + 1 >= min(state.done + PART_FRAMES, total):
                break
        else:
            raise InputError("The recording changed while it was read. Run the command again.")
    record = state.record.model_copy(update={"stretches": tuple(stretches), "shading_white": white})
    state = _Checkpoint(record=record, watched=group.watched, parts=state.parts + 1)
    with atomic_file(work / "checkpoint.npz") as path, path.open("wb") as file:
        np.savez(file, state.model_dump_json(), *group.key.view, *group.key[1:])
    return state


def _extend(stretches: list[Stretch], number: int, verdict: Verdict, times_s: Points) -> None:
    first, reasons = number, verdict.reasons
    if stretches and _kind(stretches[-1]) == _kind(verdict):
        first, reasons = stretches[-1].first_frame, stretches.pop().reasons
    start_s, end_s = np.round(times_s[[first, number + 1]], 6).tolist()
    stretches.append(Stretch(first, number, start_s, end_s, verdict.level, reasons))


def _kind(judged: Stretch | Verdict) -> str:
    """Its level and reasons, without the figures that vary from frame to frame."""
    return re.sub(r"[-\d.]+", "", " ".join([judged.level, *judged.reasons]))


def _resumed(work: Path, record: VideoRecord) -> tuple[_Checkpoint, Key | None]:
    """Where a killed run of the same inputs and options stood, or else the start."""
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile),
        np.load(work / "checkpoint.npz") as saved,
    ):
        text, *arrays = (x if x.ndim else x.item() for x in saved.values())
        state, split = _Checkpoint.model_validate_json(text), len(View._fields)
        parts = (work / f"{name}-{number}.mp4" for name in VIDEOS for number in range(state.parts))
        is_same = _will_do(state.record, record) and _will_do(record, state.record)
        if is_same and all(map(Path.is_file, parts)):
            for leftover in work.rglob(".*"):
                leftover.unlink()
            return state, Key(View(*arrays[:split]), *arrays[split:])
    shutil.rmtree(work, ignore_errors=True)
    (work / "result").mkdir(parents=True)
    return _Checkpoint(record=record), None


def _pictures(layers: Layers, white: float, verdict: Verdict) -> list[ByteImage]:
    """One for each of `VIDEOS`. No level depends on the frame, or it would flicker."""
    albedo, shading = quick_srgb(layers.albedo, white=1), quick_srgb(layers.shading, white=white)
    side_px = int(np.clip(max(albedo.shape) // 2, *_PANEL_PX))
    photograph = quick_srgb(shrink_quickly(layers.visible, side_px), white=white / _HEADROOM)
    edges = cv2.subtract(photograph, cv2.blur(photograph, (5, 5)), dtype=cv2.CV_16S)
    levels = np.clip(np.nan_to_num(128 + 90 * layers.thermal), 0, 255).astype(np.uint8)
    thermal = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    thermal[np.isnan(layers.thermal)] = 128
    panels = {
        "Photograph": photograph,
        "Thermal overlay": cv2.add(resized(thermal, size_of(edges)), edges, dtype=cv2.CV_8U),
        f"Albedo ({verdict.level} pair)": shrink_quickly(albedo, side_px).copy(),
        "Shading": shrink_quickly(shading, side_px).copy(),
    }
    for label, panel in panels.items():  # `labelled_sheet` takes as long as the encoder
        for ink, place in ((0, (13, 25)), (255, (12, 24))):
            cv2.putText(panel, label, place, 0, 0.5, (ink,) * 3, lineType=cv2.LINE_AA)
    first, second, *below = panels.values()
    overview = np.vstack([np.hstack([first, second]), np.hstack(below)])
    if verdict.level == "unusable":
        for rim in (np.s_[:_MARK_PX], np.s_[-_MARK_PX:]):
            overview[rim] = overview[:, rim] = _MARK_RGB
    return [albedo, shading, overview]


def one_ahead(stream: Iterator[_Item]) -> Generator[_Item, None, None]:
    """The same items. A thread makes each while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, stream, None)
        while item := coming.result():
            coming = pool.submit(next, stream, None)
            yield item


def _make_room(out: Path, record: VideoRecord) -> str | None:
    """Remove an earlier result. Another video's moves to a subfolder, whose name is returned."""
    earlier, kept_in = _record_in(out), None
    if earlier and earlier.frames_crc32 != record.frames_crc32:
        kept_in = next(f"earlier/{n}" for n in count(1) if not (out / f"earlier/{n}").exists())
    for name in earlier.names() if earlier else ():
        if kept_in and (out / name).exists():
            os.renames(out / name, out / kept_in / name)
        (out / name).unlink(missing_ok=True)
    with suppress(OSError):
        (out / FRAMES).rmdir()  # only if that emptied it
    return kept_in


def _will_do(made: VideoRecord, wanted: VideoRecord) -> bool:
    """It is of the same frames and options, and did not lack an encoder that is here now."""
    is_same = (made.key, made.frames_crc32) == (wanted.key, wanted.frames_crc32)
    return is_same and bool(made.settings["encoder"] or not wanted.settings["encoder"])


def _record_in(out: Path) -> VideoRecord | None:
    with suppress(InputError):
        return read_video_record(out)
    return None


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / _LOCK, blocking=False):
            yield
    except Timeout as error:
        message = f"Another run is writing to {out}. Wait for it, or choose another --out."
        raise OutputError(message, code="busy") from error
    with suppress(OSError):
        (out / _LOCK).unlink()
