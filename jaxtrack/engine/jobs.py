"""The engine's input and output records."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxtrack.arrays import Flags, Floats, Ints, PyTree
from jaxtrack.datasets.records import Sequence
from jaxtrack.protocols.starts import ResetRule, check_start, get_frame_range
from jaxtrack.tracker import Tracker


class Cursor(NamedTuple):
    """A position in a video. Jobs with equal cursors read the same frames from there on."""

    video: Hashable
    frame_index: int  # in the whole video, of which a sequence may be a part
    direction: int  # 1 or -1


@dataclass(frozen=True, eq=False)
class Job:
    """One run of a tracker: from a box on one frame of a sequence, to its last frame or back to its first."""

    tracker: Tracker
    sequence: Sequence
    box: Floats  # (4,)
    start: int = 0
    backwards: bool = False
    seed: int = 0
    reset_rule: ResetRule | None = None

    def __len__(self) -> int:
        return len(self.frame_range)

    @cached_property
    def frame_range(self) -> range:
        """The frames of the sequence, in running order."""
        return get_frame_range(len(self.sequence), self.start, self.backwards)

    @cached_property
    def video(self) -> Hashable:
        return self.sequence.images.video

    @cached_property
    def max_box_size(self) -> Floats:
        """(2,): the largest width and height that the tracker may be initialized with."""
        if not self.reset_rule:
            return self.box[2:]
        return np.vstack([self.box[2:], self.sequence.boxes[self.sequence.present, 2:]]).max(0)

    def get_cursor(self, row: int = 0) -> Cursor:
        return Cursor(self.video, self.sequence.images.first + self.frame_range[row], self.frame_range.step)


class Track(NamedTuple):
    """A job's results, one row per frame in running order."""

    boxes: Floats  # (rows, 4); the given box on a STARTED row, NaN on a SKIPPED one
    confidence: Floats  # (rows,)
    lost: Flags  # (rows,)
    status: Ints  # (rows,) of Status
    seconds: Floats  # (rows,): the duration of the frame's chunk, divided by the chunk's frame count
    diagnostics: PyTree = None


class TrackChunk(NamedTuple):
    """Consecutive rows of a job's results."""

    job: Job
    rows: range
    track: Track


def concatenate_tracks(tracks: Iterable[Track]) -> Track:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *tracks)


def check_jobs(jobs: Iterable[Job]) -> None:
    """Raise InputError for the first job whose box or settings cannot be run."""
    for job in jobs:
        check_start(job.sequence, job.start, job.box)
        job.tracker.check_box_size(job.max_box_size)
