"""Decomposing two recordings into a folder. A first pass finds what holds for the whole clip."""

import hashlib
import json
import zlib
from array import array
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from heatlight.calibration.tracking import CameraPath, find_offset_s, thumbnail
from heatlight.decompose.default.pretrained import NO_ENCODER, has_encoder
from heatlight.decompose.default.trained import weights_hash
from heatlight.decompose.methods import loading_ahead
from heatlight.decompose.table import DEFAULT_METHOD
from heatlight.errors import InputError, UsageError
from heatlight.imaging.footage import Footage, TimedImage, numbered_footage, open_footage
from heatlight.imaging.formats.known import format_of_name
from heatlight.imaging.pairing.by_name import find_pairs
from heatlight.imaging.quick_look import develop_quickly
from heatlight.imaging.reading import ImageFile, shot_of
from heatlight.model.arrays import size_of
from heatlight.model.camera_info import FileReading, ReadingOptions
from heatlight.model.frame import Band
from heatlight.model.progress import Progress, no_progress
from heatlight.model.shot import Concern
from heatlight.model.text import printable
from heatlight.storage.video_result import VideoRecord
from heatlight.version import __version__
from heatlight.workflows.video.watching import DEFAULT_OPTIONS, VideoOptions, paired
from heatlight.workflows.video.writing import check_destination, one_ahead, write_video

_USUAL_FPS = 30.0
_MOST_FOLLOWED = 3600  # frames whose motion gives the offset
_ONE_CLOCK_S = 10.0  # timestamps that start further apart are taken for two clocks


def decompose_video(
    visible: str | Path,
    thermal: str | Path | None,
    out: str | Path,
    options: VideoOptions = DEFAULT_OPTIONS,
    progress: Progress = no_progress,
    **reading: Unpack[ReadingOptions],
) -> VideoRecord:
    """Write albedo.mp4, shading.mp4, overview.mp4 and result.json, and return that record.

    Each recording is a file, or a folder of numbered frames; one folder may hold both. Repeat a
    killed call to resume it. Raises UnusablePairError if no stretch can work, unless forced.
    """
    paths = [Path(path) for path in (visible, thermal) if path is not None]
    check_destination(Path(out), paths, options)
    if len(paths) == 2 and paths[0].resolve() != paths[1].resolve():
        first, second = (_footage(path, reading.copy()) for path in paths)
    elif paths[0].is_dir():
        pairs = find_pairs(paths[:1]).pairs
        first = numbered_footage(paths[0], [pair.visible for pair in pairs], reading.copy())
        second = numbered_footage(paths[0], [pair.thermal for pair in pairs], reading.copy())
    else:
        message = f"{paths[0]} is one recording. Give two: VISIBLE THERMAL."
        raise InputError(message, code="not_a_pair")
    key = video_key(options, reading)
    return decompose_footage(first, second, Path(out), key, options, progress)


def video_key(options: VideoOptions, reading: ReadingOptions) -> str:
    """A folder name that changes with every setting that changes the result."""
    calibration = options.read_calibration()
    geometry = calibration and calibration.model_dump_json()
    parts = [_settings(options), reading, __version__, geometry]
    return "video-" + hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def decompose_footage(
    visible: Footage,
    thermal: Footage,
    out: Path,
    key: str,
    options: VideoOptions,
    progress: Progress,
) -> VideoRecord:
    with loading_ahead(DEFAULT_METHOD):
        seen, heat = _Survey(visible, progress), _Survey(thermal, progress)
    concerns, readings = _check_pair(seen.sample, heat.sample)
    seen.retime(options.fps, "--fps", _USUAL_FPS, concerns)
    period_s = float(np.median(np.diff(seen.times_s)))
    times_s = np.append(seen.times_s, seen.times_s[-1] + period_s) - seen.times_s[0]
    # Unless it is told, a thermal recording with no times is taken to be as long as the other.
    rate = (np.ptp(heat.times_s) + 1) / times_s[-1]
    rate = 1 / period_s if 0.9 < rate * period_s < 1.1 else rate
    heat.retime(options.thermal_fps, "--thermal-fps", rate, concerns)
    offset_s, offset_from = _offset_s(seen, heat, options)
    record = VideoRecord(
        key=key,
        frames_crc32=f"{seen.crc32:08x}{heat.crc32:08x}",
        source=printable(visible.path.name),
        settings=_settings(options) | {"encoder": has_encoder()},
        device=options.device,
        size_px=size_of(seen.sample.stored.pixels_dn),
        frames=len(seen.times_s),
        duration_s=round(times_s[-1], 6),
        offset_s=round(offset_s, 6),
        offset_from=offset_from,
        reading=readings,
        concerns=tuple(concerns) if has_encoder() else (*concerns, NO_ENCODER),
        damage=(*visible.damage, *thermal.damage),
    )
    moments = paired(seen.frames(0.0), heat.frames(offset_s), period_s)
    return write_video(out, record, moments, times_s, seen.white(), options, progress)


class _Survey:
    """One reading of a recording, which keeps a few numbers for each frame."""

    def __init__(self, footage: Footage, progress: Progress) -> None:
        self.footage, self.path, self.times_s = footage, CameraPath(), array("d")
        self.rate, self.crc32 = 1.0, 0
        spreads = [-1.0, -1.0]
        for frame in one_ahead(iter(footage)):
            count, pixels = len(self.times_s), frame.stored.pixels_dn
            progress(f"Reading {footage.path.name}", count, max(footage.expected, count + 1))
            self.times_s.append(frame.time_s)
            self.crc32 = zlib.crc32(np.ascontiguousarray(pixels).data, self.crc32)
            if count < _MOST_FOLLOWED:
                self.path.add(frame.time_s, thumbnail(pixels))
            sparse = np.nan_to_num(pixels[::7, ::7], posinf=0, neginf=0).astype(np.float32)
            if (spread := float(sparse.std())) > spreads[0]:
                spreads[0], self.sample = spread, frame  # the first may be blank
            if (top := float(np.percentile(sparse, 99.5))) > spreads[1]:
                spreads[1], self._brightest = top, frame
        self.crc32 = zlib.crc32(self.times_s, self.crc32)

    def retime(self, fps: float | None, option: str, usual: float, concerns: list[Concern]) -> None:
        """Turn frames' numbers into times."""
        name = printable(self.footage.path.name)
        if self.footage.is_timed:
            if fps:
                message = f"{name} has its own times. Leave {option} out."
                raise UsageError(message, code="option_unused", option=option)
            return
        self.rate = fps or usual
        self.times_s = array("d", np.divide(self.times_s, self.rate))
        for point in self.path.points:
            point[0] /= self.rate
        if not fps:
            assumed = f"{usual:.3g} frames a second were assumed ({option})"
            concerns.append(Concern("assumed_rate", f"{name} has no times, so {assumed}."))

    def frames(self, start_s: float) -> Iterator[TimedImage]:
        """The same frames again, the first at this time."""
        for time_s, frame in zip(self.times_s, self.footage, strict=False):
            yield frame._replace(time_s=time_s - self.times_s[0] + start_s)

    def white(self) -> float:
        """The brightest that the photographs get, which no albedo needs to exceed."""
        take, camera = self._brightest.read("visible")
        return float(np.nanpercentile(develop_quickly(take.pixels_dn, camera, 320)[0], 99.5))


def _offset_s(
    seen: _Survey, heat: _Survey, options: VideoOptions
) -> tuple[float, Literal["option", "motion", "timestamps"]]:
    if options.offset_s is not None:
        return options.offset_s, "option"
    lag_s = heat.times_s[0] - seen.times_s[0]
    if not isinstance(seen.sample.source, ImageFile):  # a rig stamps both cameras by one clock
        return lag_s, "timestamps"
    # Each kind of file has its own start: MPEG-TS after a delay, and numbered frames often at 1.
    kinds = {x.footage.path.is_dir() or x.footage.path.suffix.lower() for x in (seen, heat)}
    is_one_clock = len(kinds) == 1 and np.isclose(seen.rate, heat.rate)
    stated_s = lag_s if is_one_clock and abs(lag_s) < _ONE_CLOCK_S else 0.0
    found_s = find_offset_s(seen.path, heat.path, stated_s - lag_s)
    return (stated_s, "timestamps") if found_s is None else (found_s + lag_s, "motion")


def _footage(path: Path, reading: ReadingOptions) -> Footage:
    if not path.is_dir():
        return open_footage(path, reading)
    files = [file for file in path.glob("[!.]*") if format_of_name(file.name)]
    return numbered_footage(path, files, reading)


def _check_pair(
    visible: TimedImage, thermal: TimedImage
) -> tuple[list[Concern], dict[Band, FileReading]]:
    """Refuse swapped files, as for stills. The palette found here is then that of every frame."""
    if not (isinstance(visible.source, ImageFile) and isinstance(thermal.source, ImageFile)):
        return [], {}
    shot = shot_of(visible.source, thermal.source)
    if palette := shot.thermal_camera.settings.get("palette"):
        thermal.source.options["palette"] = str(palette)
    return list(shot.concerns), shot.readings


def _settings(options: VideoOptions) -> dict[str, Any]:
    given = asdict(replace(options, calibration=None))
    del given["force"], given["device"]
    return given | {"calibration": options.calibration is not None, "weights": weights_hash()}
