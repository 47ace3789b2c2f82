"""Demuxes and decodes video with PyAV, and detects damage on the way."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from jaxtrack.arrays import Image
from jaxtrack.errors import InputError
from jaxtrack.runtime.limits import check_frame_size

DEFAULT_RATE = 30
_FORMATS_WITH_ONE_DURATION = "asf", "flv"  # they state only the duration of their longest stream


@contextmanager
def open_video_stream(name: object, source: Any, **options: Any) -> Iterator[Any]:
    """Yield the first video stream of `av.open(source, **options)`. FFmpeg's errors become InputError about `name`."""
    import av

    try:
        with av.open(source, **options) as container:
            if not container.streams.video:
                raise InputError(f"{name}: has no video stream")
            stream = container.streams.video[0]
            check_frame_size((stream.codec_context.width or 1, stream.codec_context.height or 1), name)
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        raise InputError(f"{name}: not a video, or damaged ({error.strerror})") from None


def open_file_stream(path: Path) -> Any:
    """FFmpeg is restricted to local files, so that a playlist cannot open a network connection."""
    return open_video_stream(path, f"file:{path}", container_options={"protocol_whitelist": "file"})


def get_frame_rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or DEFAULT_RATE)


def _get_stated_duration(stream: Any) -> float:
    """Return the video stream's duration in seconds according to the metadata, or 0 if it has none."""
    if tag := stream.metadata.get("DURATION"):  # Matroska gives the time of the end
        hours, minutes, seconds = map(float, tag.split(":"))
        return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * stream.time_base)
    if stream.container.format.name == "avi":  # FFmpeg estimates an AVI's duration from the file size
        return float(stream.frames * stream.time_base)
    if stream.container.format.name == "flv":
        return (stream.container.duration or 0) / 1e6
    return float((stream.duration or 0) * stream.time_base)


def read_stream(stream: Any, name: object, decode: bool = True) -> Iterator[Any]:
    """Yield the frames of `stream` from its start, or without `decode` the packets that hold them.

    Raises:
        InputError: A packet or frame is corrupt, there is none, or the stream ends before its stated duration.
    """
    count = 0
    start = end = last_duration = other_streams_end = 0.0
    for packet in stream.container.demux():
        if packet.stream.index != stream.index:
            packet_end = ((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)
            other_streams_end = max(other_streams_end, float(packet_end))
            continue
        units = packet.decode() if decode else [packet] if packet.size and not packet.is_discard else []
        if packet.is_corrupt or any(unit.is_corrupt for unit in units):
            raise InputError(f"{name}: damaged near frame {count}; repair or cut the video")
        for unit in units:
            time = float(((unit.dts if unit.pts is None else unit.pts) or 0) * stream.time_base)
            if time >= end:
                last_duration = float((unit.duration or 0) * stream.time_base)
            start, end = min(start, time), max(end, time)
            count += 1
            yield unit
    if not count:
        raise InputError(f"{name}: has no frames")
    period = max(last_duration, 1 / get_frame_rate(stream))
    actual = end + period - start
    if stream.container.format.name in _FORMATS_WITH_ONE_DURATION:
        actual = max(actual, other_streams_end)
    if actual < (stated := _get_stated_duration(stream)) - 2.5 * period:
        raise InputError(f"{name}: truncated after frame {count - 1}, at {actual:.2f} of {stated:.2f} s")


class RgbConverter:
    """Converts the frames of one stream as a player shows them: upright, and at the size of its first frame.

    It is not thread-safe.
    """

    def __init__(self, stream: Any, first_frame: Any) -> None:
        from av.video.reformatter import VideoReformatter

        self._reformatter = VideoReformatter()
        self._stored_size = first_frame.width, first_frame.height
        # The display matrix maps (x, y) to (a x + c y, b x + d y): a rotation, a mirror, or both.
        matrix = first_frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
        self._is_transposed = abs(a) < abs(b)
        self._steps = [-1 if scale < 0 else 1 for scale in ((b, c) if self._is_transposed else (d, a))]
        aspect_ratio = Fraction(stream.sample_aspect_ratio or 1)
        self.pixel_aspect_ratio = 1 / aspect_ratio if self._is_transposed else aspect_ratio
        self.size: tuple[int, int] = self._stored_size[::-1] if self._is_transposed else self._stored_size

    def convert(self, frame: Any) -> Image:
        image = self._reformatter.reformat(frame, *self._stored_size, "rgb24").to_ndarray()
        image = image.swapaxes(0, 1) if self._is_transposed else image
        return np.ascontiguousarray(image[:: self._steps[0], :: self._steps[1]])
