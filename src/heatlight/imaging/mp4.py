"""Writing H.264 that browsers play, in parts that are joined at the end without encoding again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import cv2

from heatlight.model.arrays import ByteImage

_TICKS_A_SECOND = 90_000
# With no B-frames the packets are in the frames' order, so `join_parts` can give them any times.
_SETTINGS = {"bf": "0", "g": "75", "color_range": "tv"}
# The quickest preset, but with what keeps blocks out of smooth shading.
_SETTINGS |= {"preset": "ultrafast", "x264-params": "deblock=1:aq-mode=1:8x8dct=1"}
# sRGB's primaries and curve, with the matrix that readers assume when they ignore the tags.
_SETTINGS |= {"colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "iec61966-2-1"}


@contextmanager
def part_writer(path: Path, crf: int = 16) -> Iterator[Callable[[ByteImage], None]]:
    """Yields a function that takes each sRGB picture. An odd side gains a row or a column."""
    import av
    from av.video.reformatter import Colorspace, VideoReformatter

    with av.open(f"file:{path}", "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, options=_SETTINGS | {"crf": str(crf)})
        codec, converter = stream.codec_context, VideoReformatter()

        def write(picture: ByteImage) -> None:
            below, beside = (side % 2 for side in picture.shape[:2])
            picture = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            if not codec.is_open:
                codec.height, codec.width = picture.shape[:2]
            frame = av.VideoFrame.from_numpy_buffer(picture, format="rgb24")
            frame = converter.reformat(frame, format="yuv420p", dst_colorspace=Colorspace.ITU601)
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())


def join_parts(parts: Sequence[Path], path: Path, times_s: Iterable[float]) -> None:
    """`times_s` has each frame's start, and then the last one's end."""
    import av

    ticks = (round(time_s * _TICKS_A_SECOND) for time_s in times_s)
    start, stream = next(ticks), None
    options = {"movflags": "faststart", "video_track_timescale": str(_TICKS_A_SECOND)}
    with av.open(f"file:{path}", "w", format="mp4", options=options) as joined:
        for part in parts:
            with av.open(f"file:{part}") as source:
                stream = stream or joined.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux()):
                    end = max(next(ticks), start + 1)
                    packet.stream, packet.time_base = stream, Fraction(1, _TICKS_A_SECOND)
                    packet.pts, packet.dts, packet.duration, start = start, start, end - start, end
                    joined.mux(packet)
