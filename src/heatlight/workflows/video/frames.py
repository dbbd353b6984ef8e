"""Pairs of frames in, steady layers out, a key frame and those before it at a time."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from heatlight.decompose.default.pretrained import NO_ENCODER, has_encoder
from heatlight.decompose.filters import resized
from heatlight.decompose.tensors import as_image
from heatlight.decompose.video.keys import (
    Key,
    Layers,
    frames_allowed,
    layers_from,
    layers_of,
    next_key,
)
from heatlight.decompose.video.motion import Match, View
from heatlight.errors import InputError
from heatlight.imaging.develop import develop_visible
from heatlight.imaging.footage import TimedImage
from heatlight.imaging.quick_look import develop_quickly
from heatlight.imaging.reading import array_file
from heatlight.model.arrays import FloatImage, size_of
from heatlight.model.calibration import Calibration
from heatlight.model.camera_info import CameraInfo, ReadingOptions
from heatlight.model.decomposition import Verdict
from heatlight.model.pair import AlignedPair
from heatlight.model.shot import Take
from heatlight.workflows.video.watching import (
    FRESH_S,
    Births,
    Moment,
    VideoOptions,
    Watched,
    Watcher,
)

_MOST_WAITING = 3  # frames that a key frame waits for a fresh thermal picture
_VIEW_PX = 300  # for matching, a frame is halved until it is under twice this long


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class VideoFrame:
    time_s: float
    albedo: FloatImage  # (H, W, 3) linear RGB from 0 to 1, on one scale for the whole clip
    shading: FloatImage  # (H, W, 3); times the albedo, it is the linear photograph
    confidence: FloatImage  # (H, W), from 0 to 1
    verdict: Verdict


class _Frame(NamedTuple):
    number: int
    moment: Moment
    take: Take  # not developed yet, since floats would take four times the memory while they wait
    camera: CameraInfo
    view: View
    match: Match | None  # with the key frame before it


class Group(NamedTuple):
    """The frames after one key frame, up to and with the next."""

    frames: list[_Frame]
    before: Key | None
    key: Key
    verdicts: list[Verdict]  # for each frame; those between two key frames have the worse one's
    watched: Watched

    def layers(self, index: int) -> Layers:
        """Of one of its frames. They do not depend on each other."""
        frame, share = self.frames[index], (index + 1) / len(self.frames)
        visible, _ = develop_visible([frame.take], frame.camera)
        if not (share < 1 and self.before and frame.match):
            return layers_of(visible, self.key)
        ahead = Match.of(frame.view, self.key.view)
        keys = [(self.before, frame.match, 1 - share), (self.key, ahead, share)]
        return layers_from(visible, frame.view, keys)


def decompose_frames(
    pairs: Iterable[Sequence[Any]],
    *,
    calibration: Calibration | str | Path | None = None,
    distance_m: float | None = None,
    refine: bool = True,
    device: str = "cpu",
    **reading: Unpack[ReadingOptions],
) -> Iterator[VideoFrame]:
    """Steady layers for each `(visible, thermal)` or `(visible, thermal, time_s)`, in order.

    The arrays are read as `split` reads them. With no times, there are 30 frames a second. Repeat
    a slower thermal camera's last frame. It reads up to 27 pairs ahead, and holds no more.
    A frame that the verdict refuses is still given, with that verdict.
    """

    def timed(time_s: float, pixels: Any, name: str) -> TimedImage:
        # Copied at once, since a camera's loop often fills the same two arrays again.
        copy = np.array(as_image(pixels, name))
        return TimedImage.of(time_s, array_file(copy, Path(f"The {name}"), reading))

    def moments() -> Iterator[Moment]:
        births = Births()
        for number, (visible, thermal, *given_s) in enumerate(pairs):
            time_s = float(given_s[0]) if given_s else number / 30
            heat = timed(time_s, thermal, "thermal image")
            yield Moment(timed(time_s, visible, "photograph"), heat, abs(time_s - births.of(heat)))

    if not has_encoder():
        warnings.warn(NO_ENCODER.message, stacklevel=2)
    options = VideoOptions(
        calibration=calibration, distance_m=distance_m, refine=refine, device=device
    )
    for group in groups(moments(), options, Watched()):
        for index, frame in enumerate(group.frames):
            _, albedo, shading, confidence, _ = group.layers(index)
            yield VideoFrame(
                time_s=frame.moment.visible.time_s,
                albedo=albedo,
                shading=shading,
                confidence=resized(confidence, size_of(albedo)),
                verdict=group.verdicts[index],
            )


def groups(
    moments: Iterable[Moment],
    options: VideoOptions,
    watched: Watched,
    *,
    white: float | None = None,
    key: Key | None = None,
    done: int = 0,
) -> Iterator[Group]:
    """A resumed run has the `key` that ended its `done` frames. See `next_key` for `white`."""
    waiting: list[_Frame] = []
    watcher = Watcher(options, replace(watched))
    key_after = partial(next_key, white=white, encoder=has_encoder(), run=options.runner())
    # Once so large a block is freed, glibc reuses the frames' memory, and faults in fewer pages.
    np.empty(31 << 20, np.uint8)

    def closed() -> Group:
        frame = waiting[-1]
        visible, clipped = develop_visible([frame.take], frame.camera)
        nothing = np.zeros(clipped.shape, np.float32)
        alone = AlignedPair(visible=visible, thermal=nothing, seen=nothing > 0, clipped=clipped)
        was_usable = watcher.known.usable_s is not None
        pair, verdict = watcher.pair(frame.number, frame.moment, alone)
        is_trusted = pair is not alone and verdict.level != "unusable"
        # A black or blind start must not set the whole clip's scale.
        last = None if is_trusted and not was_usable else key
        new = key_after(last, pair, frame.view, frame.match, len(waiting), is_trusted=is_trusted)
        between = watcher.known.last_verdict or verdict
        if new.number:  # else the frames before it owe it nothing, as at a cut
            between = min(between, verdict, key=Verdict.rank)
        watcher.known.last_verdict = verdict
        verdicts = [between] * (len(waiting) - 1) + [verdict]
        return Group(waiting, key, new, verdicts, replace(watcher.known))

    for number, moment in enumerate(moments):
        if number < done:
            if number == watcher.known.aligned_frame:
                watcher.align(number, moment)
            continue
        watcher.passed(moment)
        take, camera = moment.visible.read("visible")
        if take.pixels_dn.dtype.kind == "f":
            take = Take(np.nan_to_num(take.pixels_dn, posinf=0))
        if key and size_of(key.shading) != size_of(take.pixels_dn):
            raise InputError(f"Frame {number} has another size than the last. Resize it.")
        longest_px = max(size_of(take.pixels_dn))
        side_px = longest_px >> (longest_px // (2 * _VIEW_PX)).bit_length()
        view = View.of(develop_quickly(take.pixels_dn, camera, side_px)[0])
        match = Match.of(view, key.view) if key else None
        waiting.append(_Frame(number, moment, take, camera, view, match))
        allowed = frames_allowed(key, match) if key and match else 0
        if allowed and key:
            # A slow thermal camera shows a cut late, so a refusal there is soon tried again.
            allowed = allowed if key.number or key.is_trusted else 1
            allowed += _MOST_WAITING * (moment.age_s > FRESH_S)
        if len(waiting) >= allowed:
            yield (group := closed())
            key, waiting = group.key, []
    if waiting:
        yield closed()
