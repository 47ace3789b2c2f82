"""Writes a video with results drawn over it, as H.264 in MP4, which browsers play."""

from array import array
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from jaxtrack.arrays import Flags, Floats, Image
from jaxtrack.boxes import has_area
from jaxtrack.errors import InputError
from jaxtrack.media.drawing import GROUND_TRUTH_COLOR, Mark, draw_box, draw_diagnostics, draw_grid, draw_mark
from jaxtrack.media.images import encode, pad_image
from jaxtrack.media.sequential import TimedFrame, VideoInfo, open_stored_frames
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import open_video
from jaxtrack.runtime.progress import open_progress_bar
from jaxtrack.storage.files import OVERWRITE_ADVICE, check_no_overwrite, write_atomically

_TIME_BASE = Fraction(1, 90_000)
_MAX_NOMINAL_RATE = 240  # a container without a frame rate reports its clock's instead
_MIN_PANEL_SIDE = 192
_MAX_PENDING_FRAMES = 4
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M, the matrix of OpenCV's conversion
_ENCODER_OPTIONS = {"preset": "ultrafast", "qp": "28", "g": "60"}  # rate control would double the encoding time


class OverlayTrack(NamedTuple):
    """One target's results, which start at frame `first`."""

    label: str
    first: int
    boxes: Floats  # (rows, 4)
    confidence: Floats  # (rows,)
    lost: Flags  # (rows,)
    diagnostics: Mapping[str, Floats] | None = None  # each with a leading axis of rows


class OverlayWriter:
    """Draws each frame in the caller's thread, and encodes it in another. It keeps the source's timestamps."""

    def __init__(self, container: Any, encoder_thread: ThreadPoolExecutor, has_panel: bool) -> None:
        self._container = container
        self._encoder_thread = encoder_thread
        self._has_panel = has_panel
        self._pending: deque[Future] = deque()
        self._first_time: float | None = None
        self.times = array("d")  # of each frame, in seconds from the first

    def _add_stream(self, info: VideoInfo) -> None:
        """The size is rounded up to even numbers, as H.264 requires."""
        width, height = info.size
        if self._has_panel:
            height = max(height, _MIN_PANEL_SIDE)
            width += max(height // 2, _MIN_PANEL_SIDE)
        self.info = info
        self.size = width + width % 2, height + height % 2
        self._period = 1 / min(info.rate, _MAX_NOMINAL_RATE)
        self._stream = self._container.add_stream(
            "h264", Fraction(1 / self._period).limit_denominator(1001), _ENCODER_OPTIONS
        )
        encoder = self._stream.codec_context
        encoder.width, encoder.height = self.size
        encoder.pix_fmt = "yuv420p"
        encoder.colorspace = _BT601
        encoder.sample_aspect_ratio = info.pixel_aspect_ratio
        encoder.time_base = self._stream.time_base = _TIME_BASE
        encoder.thread_type = "AUTO"  # frame threads are faster than PyAV's default of slice threads

    def _append_time(self, source_time: float | None) -> None:
        """A timestamp that is missing or does not increase is replaced by one at the nominal rate."""
        if not self.times:
            self._first_time = source_time
            return self.times.append(0)
        time = -1 if source_time is None or self._first_time is None else source_time - self._first_time
        self.times.append(time if time > self.times[-1] + _TIME_BASE else self.times[-1] + self._period)

    def _render(self, image: Image, marks: Sequence[Mark], ground_truth: Floats | None) -> Image:
        image = pad_image(image, self.info.size)
        picture = image.copy()
        if ground_truth is not None:
            draw_box(picture, ground_truth, GROUND_TRUTH_COLOR, thickness=1)
        for mark in marks:
            draw_mark(picture, mark)
        if not self._has_panel:
            return pad_image(picture, self.size)
        canvas = np.zeros((*self.size[::-1], 3), np.uint8)
        canvas[: len(picture), : picture.shape[1]] = picture
        draw_diagnostics(canvas[:, picture.shape[1] :], image, marks)
        return canvas

    def _encode(self, canvas: Image | None, time: float) -> None:
        """None flushes the encoder."""
        import av

        frame = None
        if canvas is not None:
            planes: Image = cv2.cvtColor(canvas, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
            frame.pts = round(time / _TIME_BASE)
            frame.time_base = _TIME_BASE
        period = self.times[-1] / (len(self.times) - 1) if len(self.times) > 1 else self._period
        for packet in self._stream.encode(frame):
            packet.duration = round(period / packet.time_base)  # MP4 uses only that of the last
            self._container.mux(packet)

    def write(self, frame: TimedFrame, marks: Sequence[Mark], ground_truth: Floats | None = None) -> None:
        if not self.times:
            self._add_stream(frame.info)
        canvas = self._render(frame.image, marks, ground_truth)
        self._append_time(frame.time)
        self._pending.append(self._encoder_thread.submit(self._encode, canvas, self.times[-1]))
        if len(self._pending) > _MAX_PENDING_FRAMES:
            self._pending.popleft().result()

    def flush(self) -> None:
        while self._pending:
            self._pending.popleft().result()
        if self.times:
            self._encode(None, 0)


@contextmanager
def open_overlay(path: Path, has_panel: bool = False) -> Iterator[OverlayWriter]:
    """Yield a writer, which must be given a frame. `has_panel` adds room for diagnostics beside the picture."""
    import av

    with (
        write_atomically(path) as temporary_path,
        av.open(f"file:{temporary_path}", "w", "mp4", options={"movflags": "+faststart"}) as container,
        ThreadPoolExecutor(1, "encode") as encoder_thread,
    ):
        writer = OverlayWriter(container, encoder_thread, has_panel)
        yield writer
        writer.flush()


def _list_marks(tracks: Sequence[OverlayTrack], frame_index: int) -> Iterator[Mark]:
    for index, track in enumerate(tracks):
        row = frame_index - track.first
        if 0 <= row < len(track.boxes) and has_area(track.boxes[row]):
            diagnostics = {name: rows[row] for name, rows in (track.diagnostics or {}).items() if row}
            yield Mark(track.label, index, track.boxes[row], track.confidence[row], track.lost[row], diagnostics)


def write_overlay(
    path: Path,
    frames: FrameSource,
    tracks: Sequence[OverlayTrack],
    ground_truth: Floats | None = None,
    progress: bool = False,
) -> OverlayWriter:
    """Write all `frames` with `tracks`, and return the closed writer."""
    with (
        open_overlay(path, any(track.diagnostics for track in tracks)) as writer,
        open_stored_frames(frames) as timed_frames,
        open_progress_bar("overlay", len(frames), progress) as advance,
    ):
        for index, frame in enumerate(timed_frames):
            writer.write(frame, list(_list_marks(tracks, index)), None if ground_truth is None else ground_truth[index])
            advance(1)
    return writer


def write_grid(video: Path, frame_index: int, output_directory: Path, overwrite: bool = False) -> Path:
    """Write frame `frame_index` of `video` with a coordinate grid, and return the image's path."""
    frames = open_video(video)
    name = f"grid-{frame_index}.png"
    if not 0 <= frame_index < len(frames):
        raise InputError(f"frame {frame_index}: {video} has frames 0 to {len(frames) - 1}")
    check_no_overwrite(output_directory, [] if overwrite else [name], OVERWRITE_ADVICE)
    with write_atomically(output_directory / name) as temporary_path:
        temporary_path.write_bytes(encode(draw_grid(frames.read(frame_index))))
    return output_directory / name
