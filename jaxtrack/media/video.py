"""Random access to the frames of a video file."""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from jaxtrack.arrays import Image
from jaxtrack.errors import InputError
from jaxtrack.media.decoding import RgbConverter, get_frame_rate, open_file_stream, read_stream
from jaxtrack.media.images import TiffPages, encode, list_images, open_image_files
from jaxtrack.media.source import FrameSource
from jaxtrack.storage.files import hash_file

VIDEO_SUFFIXES = {
    ".avi",
    ".flv",
    ".gif",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ts",
    ".webm",
    ".wmv",
}
# In these containers and codecs each packet is one frame, so frames can be counted without decoding.
_INDEXED_FORMATS = {"matroska", "mp4"}
_INDEXED_CODECS = {"av1", "ffv1", "h264", "hevc", "mjpeg", "prores", "vp9"}
_MAX_OPEN_DECODERS = 8
_SEEK_COST_FRAMES = 8
_BACKWARD_CACHE_PIXELS = 2**27
_MAX_BACKWARD_CACHES = 4

_backward_caches: deque[dict[int, Any]] = deque(maxlen=_MAX_BACKWARD_CACHES)  # of all videos, which bounds their memory


class FrameTable(NamedTuple):
    timestamps: list[Any]  # of each frame: an integer in units of `time_base`, or None
    seek_points: list[int]  # the indices of the keyframes after frame 0; none if timestamps do not identify frames
    time_base: Fraction
    rate: float


def _index_packets(path: Path) -> list[tuple[int | None, bool]] | None:
    """Return each frame's timestamp and keyframe flag from the packets, or None if only decoding can tell."""
    with open_file_stream(path) as stream:
        context = stream.codec_context
        if context.codec.canonical_name not in _INDEXED_CODECS or context.field_order > 1:  # over 1 is interlaced
            return None
        if _INDEXED_FORMATS.isdisjoint(stream.container.format.name.split(",")):
            return None
        entries = [(packet.pts, packet.is_keyframe) for packet in read_stream(stream, path, decode=False)]
    timestamps = {timestamp for timestamp, _ in entries}
    if None in timestamps or len(timestamps) < len(entries) or entries[0] != (min(timestamps), True):
        return None
    return sorted(entries)


class VideoFile:
    """A frame source that decodes sequentially. It seeks only to keyframes, and verifies where each seek lands."""

    first = 0
    is_sequential = True  # the engine then reads it from one thread at a time, in order

    def __init__(self, path: Path) -> None:
        self.path = path
        self._decoders: list[tuple[int, Iterator[Any]]] = []  # each with the index of its next frame
        self._preceding_frames: dict[int, Any] = {}  # decoded on the way to a frame that was read backwards
        self._last_index = -1
        self._fingerprint = ""
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the decoders, which another process opens for itself."""
        return VideoFile, (self.path,), {"table": self.table}

    @property
    def video(self) -> Hashable:
        return str(self.path)

    @cached_property
    def table(self) -> FrameTable:
        """From the packets or the frames, because headers are often wrong. That also detects truncation."""
        entries = _index_packets(self.path)
        with open_file_stream(self.path) as stream:
            entries = entries or [(frame.pts, frame.key_frame) for frame in read_stream(stream, self.path)]
            timestamps = [timestamp for timestamp, _ in entries]
            is_seekable = all(a is not None and b is not None and a < b for a, b in pairwise(timestamps))
            seek_points = [index for index, (_, is_key) in enumerate(entries) if is_key and index and is_seekable]
            return FrameTable(timestamps, seek_points, stream.time_base, get_frame_rate(stream))

    def __len__(self) -> int:
        return len(self.table.timestamps)

    @cached_property
    def converter(self) -> RgbConverter:
        with open_file_stream(self.path) as stream:
            return RgbConverter(stream, next(read_stream(stream, self.path)))

    @property
    def size(self) -> tuple[int, int]:
        return self.converter.size

    def _decode_from(self, start: int) -> Iterator[Any]:
        """Yield the frames from the keyframe `start` on. If no seek lands on it, the earlier ones are decoded too."""
        timestamps, seek_points = self.table[:2]
        position = bisect_right(seek_points, start)
        for seek_point in reversed(seek_points[max(position - 2, 0) : position]):
            with open_file_stream(self.path) as stream:
                stream.container.seek(timestamps[seek_point], stream=stream)
                frames = stream.container.decode(stream)
                frame = next((frame for frame in frames if (frame.pts or 0) >= timestamps[start]), None)
                if frame is not None and frame.pts == timestamps[start] and frame.key_frame:
                    yield frame
                    yield from frames
                    return
        with open_file_stream(self.path) as stream:
            yield from islice(stream.container.decode(stream), start, None)

    def _take_decoder(self, index: int) -> tuple[int, Iterator[Any]]:
        """Return the decoder that reaches frame `index` soonest, with the index of its next frame."""
        seek_points = self.table.seek_points
        position = bisect_right(seek_points, index)
        keyframe = seek_points[position - 1] if position else 0
        usable = (entry for entry in self._decoders if keyframe - _SEEK_COST_FRAMES <= entry[0] <= index)
        if nearest := max(usable, key=lambda entry: entry[0], default=None):
            self._decoders.remove(nearest)
        return nearest or (keyframe, self._decode_from(keyframe))

    def _decode_frame(self, index: int) -> Any:
        kept_count = _BACKWARD_CACHE_PIXELS // (self.size[0] * self.size[1]) if index < self._last_index else 0
        if kept_count:
            if len(_backward_caches) == _MAX_BACKWARD_CACHES:
                _backward_caches[0].clear()
            self._preceding_frames.clear()
            self._preceding_frames = {}
            _backward_caches.append(self._preceding_frames)
        start, decoder = self._take_decoder(index)
        for position in range(start, index + 1):
            frame = next(decoder, None)
            is_unexpected = (
                frame is not None and self.table.seek_points and frame.pts != self.table.timestamps[position]
            )
            if frame is None or frame.is_corrupt or is_unexpected:
                raise InputError(f"{self.path}: damaged near frame {position}; repair or cut the video")
            if position > index - kept_count:
                self._preceding_frames[position] = frame
        if index + 1 < len(self):
            self._decoders = [*self._decoders[1 - _MAX_OPEN_DECODERS :], (index + 1, decoder)]
        return frame

    def read(self, index: int) -> Image:
        if not 0 <= index < len(self):
            raise InputError(f"{self.path}: has no frame {index}")
        with self._lock:
            frame = self._preceding_frames.pop(index, None) or self._decode_frame(index)
            self._last_index = index
            return self.converter.convert(frame)

    def encoded(self, index: int) -> bytes:
        return encode(self.read(index))

    def compute_fingerprint(self) -> str:
        self._fingerprint = self._fingerprint or hash_file(self.path)
        return self._fingerprint


def open_video(path: str | Path) -> FrameSource:
    """Open a video file, or a directory of image files.

    Raises:
        InputError: `path` does not exist, or has no frames.
    """
    path = Path(path).expanduser()
    if path.is_file():
        return TiffPages(path) if path.suffix.lower() in (".tif", ".tiff") else VideoFile(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    frames = open_image_files(list_frame_paths(path))
    if frames is None:
        raise InputError(f"{path}: has no image files")
    return frames


def list_frame_paths(directory: Path) -> list[Path]:
    """Return the images in a conventionally named subdirectory, or else in `directory` itself."""
    return next(
        filter(None, (list_images(directory / name) for name in ("img", "imgs", "color", "frames", "images", "."))), []
    )
