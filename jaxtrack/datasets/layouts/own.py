"""A user's own videos or directories of frames, each with a file of 0-based boxes."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxtrack.arrays import Floats, Ints
from jaxtrack.boxes import has_area
from jaxtrack.datasets.annotation_files import BoxTable, check_pixel_boxes, read_box_table
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    list_inputs,
    pad_first_box,
    parse_image_number,
    slice_frames,
)
from jaxtrack.datasets.records import Dataset, Sequence, make_empty_boxes
from jaxtrack.errors import InputError
from jaxtrack.media.images import ImageFiles
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import VIDEO_SUFFIXES, list_frame_paths, open_video
from jaxtrack.storage.files import list_subdirectories, read_text

_BOX_SUFFIXES = {".csv", ".tsv", ".txt"}
_ATTRIBUTES = "attributes.txt"
_CONVENTIONAL_NAMES = "boxes", "groundtruth", "gt", "labels"


class _BoxFileIndex:
    """Finds each video's box file. Every directory is listed once."""

    def __init__(self) -> None:
        self._files: dict[Path, dict[str, list[Path]]] = {}
        self._video_counts: dict[Path, int] = {}

    def _list_by_stem(self, directory: Path) -> dict[str, list[Path]]:
        if directory not in self._files:
            self._files[directory] = defaultdict(list)
            self._video_counts[directory] = len(list_inputs(directory, VIDEO_SUFFIXES))
            for path in list_inputs(directory, _BOX_SUFFIXES):
                if path.name != _ATTRIBUTES:
                    self._files[directory][path.stem.casefold()].append(path)
        return self._files[directory]

    def find_candidates(self, video: Path) -> list[Path]:
        """Return the files with the video's name beside it, or else those in its own directory."""
        name = (video.name if video.is_dir() else video.stem).casefold()
        if siblings := self._list_by_stem(video.parent).get(name):
            return siblings
        if not video.is_dir() and self._video_counts[video.parent] != 1:
            return []
        files = self._list_by_stem(video if video.is_dir() else video.parent)
        conventional = [path for stem in dict.fromkeys([name, *_CONVENTIONAL_NAMES]) for path in files.get(stem, ())]
        return conventional or [path for paths in files.values() for path in paths]


def _find_videos(directory: Path) -> list[Path]:
    """Video files take precedence over images in the same directory, which may be their thumbnails."""
    return list_inputs(directory, VIDEO_SUFFIXES) or ([directory] if list_frame_paths(directory) else [])


def _get_frame_indices(labels: Path, numbers: Ints, frames: FrameSource) -> Ints:
    """Frames count from 0. Numbers that exceed the video then count from 1, or else are the images' own."""
    first_image = [parse_image_number(frames.paths[0])] if isinstance(frames, ImageFiles) else []
    for first in (0, 1, *first_image):
        if first <= numbers.min() and numbers.max() < first + len(frames):
            return numbers - first
    raise InputError(f"{labels}: has frames {numbers.min()} to {numbers.max()}, but there are {len(frames)} frames")


def _split_targets(labels: Path, table: BoxTable, frames: FrameSource) -> dict[str, Floats]:
    """Return each target's boxes, (frames, 4)."""
    if not len(table.boxes):
        raise InputError(f"{labels}: has no boxes")
    indices = None if table.frames is None else _get_frame_indices(labels, table.frames, frames)
    targets = {}
    for target, rows in table.group_rows().items():
        if indices is None:
            targets[target] = pad_first_box(table.boxes[rows], frames)
            check_count(labels, len(targets[target]), frames)
        else:
            targets[target] = make_empty_boxes(len(frames))
            targets[target][indices[rows]] = table.boxes[rows]
    return targets


def _read_sequences(name: str, video: Path, files: list[Path]) -> Iterator[Sequence]:
    if len(files) != 1:
        names = " and ".join(path.name for path in files)
        problem = f"{names} could each be its box file" if files else "has no box file"
        raise InputError(f"{video}: {problem}; name it {video.stem}.txt or {video.stem}.csv")
    labels = files[0]
    frames = open_video(video)
    table = read_box_table(labels)
    check_pixel_boxes(labels, table.boxes)
    lines = read_text(video / _ATTRIBUTES).splitlines() if (video / _ATTRIBUTES).is_file() else []
    targets = _split_targets(labels, table, frames)
    for target, boxes in targets.items():
        first = int(np.argmax(has_area(boxes)))
        yield Sequence(
            f"{name}-{target}" if len(targets) > 1 else name,
            boxes[first:],
            slice_frames(labels, frames, first, len(boxes) - first) if first else frames,
            attributes=tuple(filter(None, map(str.strip, lines))),
            label_file=labels,
        )


def read(root: Path, training: bool) -> Dataset | None:
    index = _BoxFileIndex()
    named_videos = [(video.stem, video) for video in ([root] if root.is_file() else list_inputs(root, VIDEO_SUFFIXES))]
    if not named_videos and list_frame_paths(root) and index.find_candidates(root):
        named_videos = [(root.name, root)]
    else:
        for directory in list_subdirectories(root):
            videos = _find_videos(directory)
            named_videos += [
                (directory.name if len(videos) == 1 else f"{directory.name}-{video.stem}", video) for video in videos
            ]
    inputs = [(name, video, index.find_candidates(video)) for name, video in named_videos]
    if not any(files for _, _, files in inputs):
        return None
    return Dataset(root.stem, "own", tuple(sequence for item in inputs for sequence in _read_sequences(*item)))


LAYOUT = Layout("your own", "NAME.mp4 or NAME/*.jpg, each with NAME.txt", read)
