"""One camera's frames with their times: from a video, a thermal recording, or numbered files."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from heatlight.errors import HeatlightError, InputError
from heatlight.imaging.formats.base import check_size, decoding
from heatlight.imaging.reading import ImageFile, array_file, open_image, read_frames
from heatlight.model.arrays import Pixels
from heatlight.model.camera_info import CameraInfo, ReadingOptions
from heatlight.model.frame import Band
from heatlight.model.shot import Take

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".ts", ".wmv")
# FFmpeg also opens playlists, which may name any other file or address.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts,asf", "protocol_whitelist": "file"}
_HDR_CURVES = (16, 18)  # PQ and HLG, as ITU-T H.273 numbers them


class TimedImage(NamedTuple):
    time_s: float
    stored: Take
    source: ImageFile | CameraInfo

    @classmethod
    def of(cls, time_s: float, file: ImageFile) -> "TimedImage":
        return cls(time_s, Take(file.stored.pixels), file)

    def read(self, band: Band) -> tuple[Take, CameraInfo]:
        """Decoded only on demand, since inverting a false-colour palette is slow."""
        if isinstance(self.source, CameraInfo):
            return self.stored, self.source
        picture, camera = self.source.photograph() if band == "visible" else self.source.thermal()
        return Take(picture.pixels), camera


Frames = Iterator[TimedImage | HeatlightError]  # an error stands for frames that were lost


@dataclass
class Footage:
    """It can be read any number of times, one frame at a time. Damage costs only its own frames."""

    path: Path
    frames: Callable[[], Frames]
    expected: int  # frames, roughly
    is_timed: bool = True  # else the frames' times are only their numbers
    damage: list[str] = field(default_factory=list)  # the first and last fault of the last pass

    def __iter__(self) -> Iterator[TimedImage]:
        self.damage, count, start_s, last = [], 0, 0.0, None
        for frame in _until_error(self.frames()):
            if isinstance(frame, TimedImage) and last:
                if frame.time_s <= last.time_s:
                    frame = InputError(f"The time runs backwards in {self.path}.")
                elif frame.stored.pixels_dn.shape != last.stored.pixels_dn.shape:
                    frame = InputError(f"The frames of {self.path} change their size.")
            if isinstance(frame, TimedImage):
                count, start_s, last = count + 1, start_s if last else frame.time_s, frame
                yield frame
                continue
            if frame.code != "damaged" and not last:
                raise frame
            when = f", at {last.time_s - start_s:.2f} s" if last and self.is_timed else ""
            self.damage[1:] = [f"Frames were lost after frame {count}{when}: {frame}"]
        if count < 2:
            message = f"{self.path} has no two frames that can be read, and a video needs them."
            raise InputError(" ".join([message, *self.damage[:1]]), code="not_a_video")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def open_footage(path: Path, options: ReadingOptions) -> Footage:
    """A video, a FLIR recording, or a stack of frames in one file."""
    if is_video(path):
        with _opened(path, options) as container:
            rate = container.streams.video[0].average_rate or 0
            expected = round(_stated_length_s(container) * rate)
        return Footage(path, partial(_decoded, path, options), expected)
    with open_image(path, options) as file, decoding(path):
        total = file.frames.total
        first, second = (file.frames.frame(min(n, total - 1)).tags.taken_at for n in (0, 1))
    is_timed = bool(first and second and second > first)

    def frames() -> Frames:
        for number, frame in enumerate(read_frames(path, options)):
            taken_at = frame.stored.tags.taken_at
            time_s = (taken_at - first).total_seconds() if taken_at and first else 0.0
            yield TimedImage.of(time_s if is_timed else number, frame)

    return Footage(path, frames, total, is_timed)


def numbered_footage(folder: Path, files: Sequence[Path], options: ReadingOptions) -> Footage:
    """Files in the order of the numbers in their names. A number left out is a dropped frame."""
    numbered = sorted(([int(n) for n in re.findall("[0-9]+", x.stem)] or [0], x) for x in files)
    numbers = np.array([float(each[-1]) for each, _ in numbered])
    steps = np.diff(numbers)
    counts = numbers / np.median(steps) if steps.size and steps.min() > 0 else range(len(files))

    def frames() -> Frames:
        for count, (_, path) in zip(counts, numbered, strict=True):
            yield from _until_error(TimedImage.of(count, x) for x in read_frames(path, options))

    return Footage(folder, frames, len(files), is_timed=False)


def _until_error(frames: Frames) -> Frames:
    try:
        yield from frames
    except InputError as error:
        yield error


def _opened(path: Path, options: ReadingOptions) -> Any:
    import av

    # Before 19, which Python 3.10 and older Macs cannot have, PyAV refuses tags that are not UTF-8.
    lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    with decoding(path), ExitStack() as stack:
        container = av.open(f"file:{path}", options=_CONTAINERS, **lenient)
        if not stack.enter_context(container).streams.video:
            raise InputError("holds no video. Give the camera's own file.", code="not_a_video")
        codec = container.streams.video[0].codec_context
        check_size(codec.width, codec.height)
        if codec.color_trc in _HDR_CURVES and options.get("encoding") != "srgb":
            raise InputError("is HDR. Convert it to SDR, or give --encoding srgb.", code="hdr")
        stack.pop_all()
    return container


def _decoded(path: Path, options: ReadingOptions) -> Frames:
    import av
    from av.video.reformatter import VideoReformatter

    converter = VideoReformatter()  # making one takes longer than converting a frame

    def lost(why: str) -> InputError:
        return InputError(f"{path} is truncated or damaged ({why}).", code="damaged")

    with _opened(path, options) as container:
        stream, end_s = container.streams.video[0], 0.0
        period_s = 1 / float(stream.guessed_rate or 30)
        with suppress(av.FFmpegError):  # the length then tells what is missing
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    yield lost("a frame cannot be decoded")
                    continue
                for frame in frames:
                    time_s = frame.time
                    if time_s is None or container.format.name == "avi":  # which has no such times
                        time_s = max(end_s, float((frame.dts or 0) * stream.time_base))
                    end_s = time_s + max(period_s, float((frame.duration or 0) * stream.time_base))
                    pixels = _pixels(frame, converter, stream.sample_aspect_ratio or 1)
                    image = TimedImage.of(time_s, array_file(pixels, path, options, "video"))
                    yield lost("a frame is incomplete") if frame.is_corrupt else image
        if end_s < (stated_s := _stated_length_s(container)) - 1.5 * period_s:
            yield lost(f"it ends before its {stated_s:.2f} s are over")


def _stated_length_s(container: Any) -> float:
    """The pictures' own, since the sound may go on for longer. 0 where the file does not say."""
    stream = container.streams.video[0]
    if container.format.name == "avi":
        return float(stream.frames * stream.time_base)
    if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return float(np.array(clock.groups(), float) @ (3600, 60, 1))
    return float((stream.duration or 0) * stream.time_base)


def _pixels(frame: Any, converter: Any, pixel_aspect: float) -> Pixels:
    """As a player shows it: upright, and with square pixels.

    As in image files, grey of over 8 bits is counts, and 16-bit colour is linear.
    """
    bits, is_grey = frame.format.components[0].bits, len(frame.format.components) == 1
    if is_grey and not frame.format.has_palette:
        layout = "gray16le" if bits > 8 else "gray"
    else:
        layout = "rgb48le" if bits >= 16 else "rgb24"
    check_size(width := max(1, round(frame.width * pixel_aspect)), frame.height)
    pixels = converter.reformat(frame, width, frame.height, layout).to_ndarray()
    return np.rot90(pixels, round(frame.rotation / 90))
