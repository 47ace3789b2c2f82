"""`track`: follows targets in one video, and writes their boxes, an overlay and a review page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxtrack.adapters.loading import as_tracker
from jaxtrack.arrays import Image
from jaxtrack.datasets.records import hash_frames
from jaxtrack.engine import Options
from jaxtrack.errors import InputError
from jaxtrack.frame import as_rgb
from jaxtrack.labeling.directory import OVERLAY_FILE_NAME, PAGE_FILE_NAME, TrackDirectory
from jaxtrack.labeling.keyframes import Keyframes, normalize_keyframes, read_keyframes
from jaxtrack.labeling.online import OnlineTracker, format_label
from jaxtrack.labeling.result import BOXES_FILE_NAME, TrackResult, open_row_writer
from jaxtrack.labeling.review import write_review_page
from jaxtrack.labeling.segments import track_segments
from jaxtrack.media import sequential
from jaxtrack.media.images import InMemoryFrames
from jaxtrack.media.overlay import OverlayTrack, OverlayWriter, open_overlay, write_overlay
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import open_video
from jaxtrack.runs.evaluation import get_tracker_identity
from jaxtrack.runtime.limits import check_first_box
from jaxtrack.runtime.progress import open_progress_bar
from jaxtrack.storage.manifest import lock_directory
from jaxtrack.tracker import Tracker

type Video = str | Path | FrameSource | Iterable[Image]


def _open_stored_video(video: Any) -> FrameSource | None:
    """Return the frames of `video`, or None if they can be read only once."""
    if isinstance(video, str | Path):
        return None if sequential.is_live(video) else open_video(video)
    if isinstance(video, list | tuple) or hasattr(video, "__array__"):
        if not len(video):
            raise InputError("the video has no frames")
        return InMemoryFrames(list(map(as_rgb, video)))
    return video if hasattr(video, "compute_fingerprint") else None


def _collect_keyframes(
    boxes: Sequence[ArrayLike], starts: Sequence[int] | None, keyframes: Any, frames: FrameSource | None
) -> Keyframes:
    starts = [0] * len(boxes) if starts is None else starts
    if len(boxes) != len(starts):
        raise InputError(f"{len(boxes)} boxes and {len(starts)} start frames: expected as many of each")
    if keyframes is None:
        return normalize_keyframes({str(i): {start: box} for i, (start, box) in enumerate(zip(starts, boxes))}, "boxes")
    if len(boxes):
        raise InputError("give either boxes or keyframes, not both")
    if isinstance(keyframes, str | Path):
        return read_keyframes(Path(keyframes).expanduser(), frames)
    return normalize_keyframes(keyframes, "keyframes")


def _check_keyframes(tracker: Tracker, keyframes: Keyframes, size: tuple[int, int] | None, count: float) -> None:
    """An ending may lie just past the last of `count` frames."""
    for name, boxes in keyframes.items():
        for index, box in boxes.items():
            if not 0 <= index < count + (box is None):
                raise InputError(f"target {name}: start frame {index}: the video has frames 0 to {count - 1:.0f}")
            if box is not None and size:
                check_first_box(box, size, f"target {name}" + (f", frame {index}" if index else ""))
                tracker.check_box_size(box[2:])


@dataclass
class _Session:
    """One call of `track`."""

    tracker: Tracker
    video: Any
    frames: FrameSource | None
    keyframes: Keyframes
    seed: int
    options: Options
    directory: TrackDirectory | None
    has_overlay: bool

    def _finish(self, result: TrackResult, size: tuple[int, int], count: int, overlay: OverlayWriter | None) -> None:
        assert self.directory is not None
        is_file = self.frames is not None and isinstance(self.video, str | Path)
        path = Path(self.video).expanduser().resolve() if is_file else None
        is_named = isinstance(self.video, str | Path)
        name = path.name if path else sequential.describe_live_source(str(self.video)) if is_named else "video"
        keyframes = {
            target: {index: None if box is None else box.tolist() for index, box in boxes.items()}
            for target, boxes in self.keyframes.items()
        }
        description = {"video": name, "source": path and str(path), "size": size, "frames": count}
        self.directory.finish(description | {"targets": result.names, "keyframes": keyframes})
        if overlay:
            write_review_page(self.directory.path / PAGE_FILE_NAME, name, overlay, result, keyframes)

    def run_segments(self, bidirectional: bool) -> TrackResult:
        frames, directory = self.frames, self.directory
        assert frames is not None
        _check_keyframes(self.tracker, self.keyframes, frames.size, len(frames))
        result = track_segments(self.tracker, frames, self.keyframes, bidirectional, self.seed, directory, self.options)
        if not directory:
            return result
        with open_row_writer(directory.path / BOXES_FILE_NAME) as writer:
            writer.write(result.list_rows_with_status())
        directory.remove_derived_files()
        self._finish(result, frames.size, len(frames), None)
        if self.has_overlay:
            tracks = [
                OverlayTrack(format_label(name), start, *track[:3], track.diagnostics)
                for name, start, track in zip(result.names, result.starts, result)
            ]
            overlay = write_overlay(directory.path / OVERLAY_FILE_NAME, frames, tracks, progress=self.options.progress)
            self._finish(result, frames.size, len(frames), overlay)
        return result

    def _open_frames(self) -> AbstractContextManager[Iterator[sequential.TimedFrame]]:
        if self.frames is not None:
            return sequential.open_stored_frames(self.frames)
        if isinstance(self.video, str | Path):
            return sequential.open_live_frames(str(self.video))
        return nullcontext(sequential.iterate_images(self.video))

    def run_online(self) -> TrackResult:
        """Decode, track and encode in one pass. After an error or interruption, what was tracked is still written."""
        directory = self.directory
        is_stored = self.frames is not None
        expected_count = None if self.frames is None else sequential.estimate_frame_count(self.frames)
        _check_keyframes(self.tracker, self.keyframes, None, expected_count or np.inf)
        online = OnlineTracker(self.tracker, self.keyframes, self.seed, self.options, keeps_diagnostics=is_stored)
        writer = overlay = interruption = None
        with self._open_frames() as frames, ExitStack() as stack:
            first_frame = next(frames)
            _check_keyframes(self.tracker, self.keyframes, first_frame.info.size, np.inf)
            advance = stack.enter_context(open_progress_bar(self.tracker.name, expected_count, self.options.progress))
            try:
                for frame in chain([first_frame], frames):
                    rows, marks = online.update(frame.image)
                    if directory and not writer:  # an earlier result is kept until the tracker has started
                        directory.remove_derived_files()
                        writer = stack.enter_context(open_row_writer(directory.path / BOXES_FILE_NAME, is_stored))
                        if self.has_overlay:
                            path = directory.path / OVERLAY_FILE_NAME
                            overlay = stack.enter_context(open_overlay(path, self.options.diagnostics))
                    if writer:
                        writer.write(rows)
                    if overlay:
                        overlay.write(frame, marks)
                    advance(1)
            except (InputError, KeyboardInterrupt, SystemExit) as error:
                if not writer or (overlay and not overlay.times):
                    raise
                interruption = error
        result = online.get_result()
        if directory:
            for start, track in zip(result.starts, result):
                if is_stored and len(track.boxes):
                    directory.save_pass(start, track.boxes[0], False, track)
            self._finish(result, first_frame.info.size, online.frame_count, overlay)
        if interruption:
            raise interruption
        _check_keyframes(self.tracker, self.keyframes, None, online.frame_count)
        return result


def track(
    tracker: Tracker | type,
    video: Video,
    boxes: Sequence[ArrayLike] = (),
    out: str | Path | None = None,
    *,
    starts: Sequence[int] | None = None,
    keyframes: str | Path | Mapping[str, Mapping[int, ArrayLike | None]] | None = None,
    bidirectional: bool = False,
    seed: int = 0,
    overlay: bool = True,
    overwrite: bool = False,
    options: Options = Options(),
) -> TrackResult:
    """Track each target from its keyframes.

    Args:
        tracker: The tracker to run, or a class with `init` and `update`.
        video: A video file, a directory of images, the result of `open_video`, an array or any iterable of images,
            `-` for standard input, a stream's URL, or `camera:N`.
        boxes: Each target's first (x, y, w, h). With none and no `keyframes`, `out` gets a page to draw them on.
        out: The directory for `boxes.csv`, `overlay.mp4` and `review.html`. An interrupted call loses no work.
        starts: The frame of each of `boxes`. By default 0.
        keyframes: Instead of `boxes`: a keyframes file, or target name -> frame -> box, where None ends the target.
        bidirectional: Whether to track backwards from each keyframe too, and combine the passes.
        seed: Of a stochastic tracker.
        overlay: Whether to write `overlay.mp4` and `review.html`.
        overwrite: Whether to replace a different result in `out`.
        options: How to run.

    Raises:
        InputError: The video cannot be read, a keyframe is invalid, or `out` has another result.
    """
    tracker = as_tracker(tracker)
    frames = _open_stored_video(video)
    if bidirectional and frames is None:
        raise InputError("tracking backwards needs a video that can be read again, not a live source or an iterator")
    targets = _collect_keyframes(boxes, starts, keyframes, frames)
    if not targets and (out is None or not overlay):
        raise InputError("there is no box to track, and no review page to draw one on")
    if frames is not None:
        _check_keyframes(tracker, targets, frames.size, np.inf)
    directory = None
    with ExitStack() as locks:
        if out is not None:
            video_hash = None if frames is None else hash_frames(frames)
            identity = get_tracker_identity(tracker) | {"seed": seed, "video_sha256": video_hash}
            directory = TrackDirectory(Path(out).expanduser(), identity)
            locks.enter_context(lock_directory(directory.path))
            directory.check_writable([video, keyframes], list(targets), keyframes is not None, overwrite)
        session = _Session(tracker, video, frames, targets, seed, options, directory, overlay)
        if frames is not None and targets and (bidirectional or keyframes is not None):
            return session.run_segments(bidirectional)
        return session.run_online()
