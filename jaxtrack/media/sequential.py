"""Frames in order, each read once: from a file, standard input, a network stream, a camera or an iterable."""

import re
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from queue import Full, Queue
from threading import Event, Thread
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from jaxtrack.arrays import Image
from jaxtrack.errors import InputError
from jaxtrack.frame import as_rgb
from jaxtrack.media.decoding import (
    DEFAULT_RATE,
    RgbConverter,
    get_frame_rate,
    open_file_stream,
    open_video_stream,
    read_stream,
)
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import VideoFile

_URL = re.compile(r"(https?|rtmps?|rtp|rtsps?|srt|tcp|udp)://", re.IGNORECASE)
_CAMERA = re.compile(r"camera:(.+)|/dev/video(\d+)")
_NETWORK_PROTOCOLS = "crypto,http,httpproxy,https,rtmp,rtmps,rtp,rtsp,rtsps,srt,tcp,tls,udp"
_TIMEOUT_SECONDS = 30
_PROBE_MICROSECONDS = "500000"
_QUEUE_LENGTH = 4


class VideoInfo(NamedTuple):
    size: tuple[int, int]  # of the first frame
    rate: float = DEFAULT_RATE
    pixel_aspect_ratio: Fraction = Fraction(1)


class TimedFrame(NamedTuple):
    image: Image
    time: float | None  # in seconds; None if the source has no timestamps
    info: VideoInfo


def is_live(video: object) -> bool:
    """Return True for the name of a source that can be read only once."""
    if not isinstance(video, str | Path):
        return False
    return str(video) == "-" or bool(_URL.match(str(video)) or _CAMERA.fullmatch(str(video))) or Path(video).is_fifo()


def describe_live_source(source: str) -> str:
    """Return a name for messages and results, without the credentials and query of a URL."""
    if not _URL.match(source):
        return "standard input" if source == "-" else source
    parts = urlsplit(source)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _open_live_stream(source: str) -> AbstractContextManager[Any]:
    name = describe_live_source(source)
    if camera := _CAMERA.fullmatch(source):
        device = camera[1] or camera[2]
        devices = {"darwin": ("avfoundation", device), "win32": ("dshow", f"video={device}")}
        input_format, address = devices.get(sys.platform, ("v4l2", f"/dev/video{device}"))
        return open_video_stream(name, address, format=input_format)
    options = {"analyzeduration": _PROBE_MICROSECONDS}
    if _URL.match(source):
        options["protocol_whitelist"] = _NETWORK_PROTOCOLS
        return open_video_stream(name, source, container_options=options, timeout=_TIMEOUT_SECONDS)
    protocol, address = ("pipe", "0") if source == "-" else ("file", source)
    return open_video_stream(
        name, f"{protocol}:{address}", container_options=options | {"protocol_whitelist": protocol}
    )


def _decode(opened_stream: AbstractContextManager[Any], name: object) -> Generator[TimedFrame]:
    with opened_stream as stream:
        frames = read_stream(stream, name)
        first = next(frames)
        converter = RgbConverter(stream, first)
        info = VideoInfo(converter.size, get_frame_rate(stream), converter.pixel_aspect_ratio)
        for frame in chain([first], frames):
            yield TimedFrame(converter.convert(frame), frame.time, info)


def _read_by_index(source: FrameSource) -> Generator[TimedFrame]:
    video = getattr(source, "parent", source)
    info = VideoInfo(source.size)
    times: list[float | None] = [None] * len(source)
    if isinstance(video, VideoFile):
        table = video.table
        info = VideoInfo(source.size, table.rate, video.converter.pixel_aspect_ratio)
        times = [timestamp and float(timestamp * table.time_base) for timestamp in table.timestamps[source.first :]]
    for index in range(len(source)):
        yield TimedFrame(source.read(index), times[index], info)


@contextmanager
def _read_ahead(frames: Generator[TimedFrame]) -> Iterator[Iterator[TimedFrame]]:
    """Produce `frames` in a thread. It is a daemon, because a read from a live source cannot be interrupted."""
    queue: Queue[TimedFrame | Exception | None] = Queue(_QUEUE_LENGTH)
    is_stopped = Event()

    def put(entry: TimedFrame | Exception | None) -> bool:
        while not is_stopped.is_set():
            with suppress(Full):
                queue.put(entry, timeout=0.05)
                return True
        return False

    def produce() -> None:
        try:
            with closing(frames):
                if all(map(put, frames)):
                    put(None)
        except Exception as error:
            put(error)

    def consume() -> Iterator[TimedFrame]:
        while (entry := queue.get()) is not None:
            if isinstance(entry, Exception):
                raise entry
            yield entry

    thread = Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        is_stopped.set()
        thread.join(1)


def open_live_frames(source: str) -> AbstractContextManager[Iterator[TimedFrame]]:
    return _read_ahead(_decode(_open_live_stream(source), describe_live_source(source)))


def open_stored_frames(source: FrameSource) -> AbstractContextManager[Iterator[TimedFrame]]:
    if isinstance(source, VideoFile):
        return _read_ahead(_decode(open_file_stream(source.path), source.path))
    return _read_ahead(_read_by_index(source))


def iterate_images(images: Iterable[Image]) -> Iterator[TimedFrame]:
    """Nothing is read ahead, so `images` may reuse one buffer, or depend on earlier results."""
    info = None
    for image in map(as_rgb, images):
        info = info or VideoInfo((image.shape[1], image.shape[0]))
        yield TimedFrame(image, None, info)
    if info is None:
        raise InputError("the video has no frames")


def estimate_frame_count(source: FrameSource) -> int:
    """Return the number of frames or, without decoding, of a video file's packets. Raises InputError if truncated."""
    if not isinstance(source, VideoFile):
        return len(source)
    with open_file_stream(source.path) as stream:
        return sum(1 for _ in read_stream(stream, source.path, decode=False))
