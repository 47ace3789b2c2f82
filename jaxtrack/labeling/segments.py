"""Tracks the segments between keyframes as one batch, and joins them into one track for each target."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.records import Sequence, make_empty_boxes
from jaxtrack.datasets.status import Status
from jaxtrack.engine import Job, Options, Track, run_jobs
from jaxtrack.labeling.directory import TrackDirectory
from jaxtrack.labeling.fusion import fuse_passes
from jaxtrack.labeling.keyframes import Keyframes
from jaxtrack.labeling.result import TrackResult
from jaxtrack.media.images import FrameSlice
from jaxtrack.media.source import FrameSource
from jaxtrack.tracker import Tracker

SEQUENCE_NAME = "video"  # determines the random key, which must not depend on how the video is named or delivered


class _Segment(NamedTuple):
    """The frames from `first` to `last` inclusive, with the keyframe that each pass starts from, if there is one."""

    first: int
    last: int
    forward_box: Floats | None
    backward_box: Floats | None


def _list_segments(keyframes: dict[int, Floats | None], frame_count: int, bidirectional: bool) -> Iterator[_Segment]:
    first_index, first_box = next(iter(keyframes.items()))
    if bidirectional and first_index and first_box is not None:
        yield _Segment(0, first_index, None, first_box)
    for index, next_index in pairwise([*keyframes, frame_count]):
        backward_box = keyframes.get(next_index) if bidirectional else None
        if keyframes[index] is not None:
            yield _Segment(index, next_index - (backward_box is None), keyframes[index], backward_box)


def _make_job(tracker: Tracker, frames: FrameSource, seed: int, segment: _Segment, backwards: bool) -> Job | None:
    box = segment.backward_box if backwards else segment.forward_box
    count = segment.last - segment.first + 1
    sequence = Sequence(SEQUENCE_NAME, make_empty_boxes(count), FrameSlice(frames, segment.first, count))
    return None if box is None else Job(tracker, sequence, box, count - 1 if backwards else 0, backwards, seed)


def _run_passes(jobs: list[Job], directory: TrackDirectory | None, options: Options) -> tuple[dict[Job, Track], int]:
    """Return the track of each job, and the number of rows that were not in the cache of `directory`."""
    keys = {job: (job.get_cursor().frame_index, job.box, job.backwards) for job in jobs}
    stored = {job: directory and directory.load_pass(*key, len(job)) for job, key in keys.items()}
    tracks = {job: track for job, track in stored.items() if track and not options.diagnostics}
    missing = [job for job in jobs if job not in tracks]
    for job, track in run_jobs(missing, options):
        tracks[job] = track._replace(boxes=np.vstack([job.box, track.boxes[1:]]))
        if directory:
            directory.save_pass(*keys[job], tracks[job])
    return tracks, sum(map(len, missing))


def _combine_passes(forward: Track | None, backward: Track | None) -> Track:
    if forward and backward:
        return fuse_passes(forward, backward)
    return forward or jax.tree.map(lambda column: column[::-1], backward)


def _join_segments(parts: list[tuple[int, Track]], keyframes: dict[int, Floats | None]) -> tuple[int, Track]:
    """Return the first frame and the rows from it, given each segment's first frame and rows."""
    start = parts[0][0]
    row_count = parts[-1][0] + len(parts[-1][1].boxes) - start
    joined = jax.tree.map(lambda column: np.zeros((row_count, *column.shape[1:]), column.dtype), parts[0][1])
    joined.boxes[:] = np.nan
    for first, part in parts:
        for column, values in zip(jax.tree.leaves(joined), jax.tree.leaves(part)):
            column[first - start :][: len(values)] = values
    for index, box in keyframes.items():
        if box is not None:
            row = index - start
            joined.boxes[row], joined.confidence[row], joined.lost[row], joined.status[row] = (
                box,
                1,
                False,
                Status.STARTED,
            )
    return start, joined


def track_segments(
    tracker: Tracker,
    frames: FrameSource,
    keyframes: Keyframes,
    bidirectional: bool,
    seed: int,
    directory: TrackDirectory | None,
    options: Options,
) -> TrackResult:
    """Track from every keyframe. Passes are stored in `directory` as they end, and reused from there."""
    plans = {
        name: [
            (segment.first, [_make_job(tracker, frames, seed, segment, backwards) for backwards in (False, True)])
            for segment in _list_segments(own_keyframes, len(frames), bidirectional)
        ]
        for name, own_keyframes in keyframes.items()
    }
    jobs = [job for plan in plans.values() for _, passes in plan for job in passes if job is not None]
    tracks, tracked_count = _run_passes(jobs, directory, options)
    joined = [
        _join_segments(
            [
                (first, _combine_passes(*(None if job is None else tracks[job] for job in passes)))
                for first, passes in plan
            ],
            keyframes[name],
        )
        for name, plan in plans.items()
    ]
    result = TrackResult((track for _, track in joined), plans, (start for start, _ in joined))
    result.tracked_frame_count = tracked_count
    return result
