"""The frames and boxes from which each protocol initializes a tracker."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxtrack.arrays import AnyArray, Floats, Ints
from jaxtrack.datasets.records import Sequence
from jaxtrack.errors import InputError
from jaxtrack.runtime.limits import check_first_box

TRE_RUNS = 20
_TRE_MIN_FRAMES = 20


def get_frame_range(frame_count: int, start: int, backwards: bool) -> range:
    """Return the frames of a run from `start`, in running order."""
    return range(start, -1, -1) if backwards else range(start, frame_count)


class ResetRule(NamedTuple):
    """When a tracker has failed, and is initialized again from the ground truth."""

    is_failure: Callable[[AnyArray, AnyArray, AnyArray], AnyArray]  # box (4,), polygon (4, 2), frame size (2,) -> bool
    restart_delay: int  # in frames


class Start(NamedTuple):
    frame: int
    box: Floats  # (4,)
    label: str = ""  # distinguishes a sequence's runs in file names
    backwards: bool = False

    def get_frame_indices(self, sequence: Sequence) -> Ints:
        frames = get_frame_range(len(sequence), self.frame, self.backwards)
        return np.arange(frames.start, frames.stop, frames.step)


def check_start(sequence: Sequence, frame_index: int, box: Floats) -> None:
    """Raise InputError unless `sequence` has frames, and a tracker can start from `box` (4,) in them."""
    label_file = sequence.label_file
    source = f"{label_file}, row {frame_index + 1}" if label_file else f"{sequence.name}, frame {frame_index}"
    check_first_box(box, sequence.images.size, source)


def get_ope_starts(sequence: Sequence) -> list[Start]:
    return [Start(0, sequence.boxes[0])]


def get_tre_starts(sequence: Sequence, min_coordinate: float = -1) -> list[Start]:
    """OTB's TRE: 20 starts, spread over the frames in which a tracker may start.

    The box's x and y must exceed `min_coordinate`. The default is the toolkit's rule that they be positive, 1-based.
    """
    is_allowed = sequence.present & (sequence.boxes[:, :2] > min_coordinate).all(1)
    for first, last in sequence.no_start:
        is_allowed[max(first, 0) : last + 1] = False
    frame_indices = np.flatnonzero(is_allowed[: max(len(sequence) - _TRE_MIN_FRAMES + 1, 0)])
    if not len(frame_indices):
        raise InputError(f"{sequence.name}: tre needs a labeled frame that is {_TRE_MIN_FRAMES} or more from the end")
    ranks = [run * len(frame_indices) // (TRE_RUNS - 1) for run in range(TRE_RUNS - 1)] + [len(frame_indices) - 1]
    return [
        Start(int(frame_indices[rank]), sequence.boxes[frame_indices[rank]], f"tre{run:02d}")
        for run, rank in enumerate(ranks, 1)
    ]


def get_sre_starts(sequence: Sequence) -> list[Start]:
    """OTB's SRE: the first box shifted four ways, grown at each corner, and scaled four ways."""
    x, y, w, h = box = sequence.boxes[0]

    def round_half_up(values: Floats | list[float]) -> Floats:
        return np.floor(np.asarray(values) + 0.5)

    dx, dy = np.ceil([w / 10, h / 10])
    boxes = [box + [*shift, 0, 0] for shift in [(-dx, 0), (dx, 0), (0, -dy), (0, dy)]]
    left, top, right, bottom = round_half_up([x - w / 10, y - h / 10, x + w + w / 10, y + h + h / 10])
    for y0, y1 in [(top, y + h), (y, bottom)]:
        boxes += [np.array([x0, y0, x1 - x0, y1 - y0]) for x0, x1 in [(left, x + w), (x, right)]]
    boxes += [round_half_up([x + (1 - s) * w / 2, y + (1 - s) * h / 2, s * w, s * h]) for s in (0.8, 0.9, 1.1, 1.2)]
    corners = np.array(boxes)[:, :2].clip(min=0)
    sizes = np.array(boxes)[:, 2:].clip(max=sequence.size - corners).clip(min=1)
    return [Start(0, clipped, f"sre{run:02d}") for run, clipped in enumerate(np.hstack([corners, sizes]), 1)]


def get_anchor_starts(sequence: Sequence) -> list[Start]:
    """VOT2020 and later: forwards or backwards from each anchor."""
    if sequence.anchors is None or not sequence.anchors.any():
        raise InputError(f"{sequence.name}: has no anchors (anchor.value), which vot-anchors needs")
    frame_indices = np.flatnonzero(sequence.anchors).tolist()
    return [
        Start(frame, sequence.boxes[frame], f"{frame:08d}", bool(sequence.anchors[frame] < 0))
        for frame in frame_indices
    ]
