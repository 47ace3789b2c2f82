"""Helpers for the layout readers."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxtrack.arrays import Floats
from jaxtrack.datasets.annotation_files import TRACK_HEADER, TRACK_OUTPUTS, read_flags, read_values
from jaxtrack.datasets.records import Dataset, Sequence, make_empty_boxes
from jaxtrack.errors import InputError
from jaxtrack.media.images import FrameSlice
from jaxtrack.media.source import FrameSource
from jaxtrack.media.video import VIDEO_SUFFIXES, open_video
from jaxtrack.storage.files import list_files, list_subdirectories, read_toml

# read(root, training) selects the training or evaluation split, and returns None for another layout.
type Reader = Callable[[Path, bool], Dataset | None]


class Layout(NamedTuple):
    name: str
    file_pattern: str  # shown when no layout matches
    read: Reader
    edition_readers: Mapping[str, Reader] = {}  # by benchmark, where one directory holds several


@cache
def load_metadata(benchmark: str) -> dict[str, Any]:
    """Return what `benchmark` publishes outside its data directory."""
    return read_toml(Path(__file__).parent.with_name("metadata") / f"{benchmark}.toml")


def find_sequence_directories(root: Path, *patterns: str) -> list[Path]:
    """Return the directories that contain one of `patterns`: `root` itself, or else its subdirectories.

    A sibling that has frames but no labels is included, so that reading it raises an error instead of skipping it.
    """

    def contains_any(directory: Path, *candidates: str) -> bool:
        return any(next(directory.glob(pattern), None) for pattern in candidates)

    if contains_any(root, *patterns):
        return [root]
    labeled = {directory: contains_any(directory, *patterns) for directory in list_subdirectories(root)}
    if not any(labeled.values()):
        return []
    return [
        directory
        for directory in labeled
        if labeled[directory] or contains_any(directory, "img", "imgs", "color", "*1.jpg")
    ]


def find_label_directory(root: Path) -> Path:
    """Return the directory in which a toolkit distributes labels without frames, or else `root`."""
    return next(
        (root / name for name in ("annotations", "annos", "anno", "initialization") if (root / name).is_dir()), root
    )


def list_label_files(directory: Path) -> list[Path]:
    return list_files(directory, {".txt"})


def _is_track_output(path: Path) -> bool:
    boxes = path.with_name("boxes.csv")
    return path.name in TRACK_OUTPUTS and boxes.is_file() and boxes.read_bytes().startswith(TRACK_HEADER.encode())


def list_inputs(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """As `list_files`, without the files that `jaxtrack track` writes, which are neither ground truth nor input."""
    return [path for path in list_files(directory, suffixes) if not _is_track_output(path)]


def open_frames_beside(directory: Path, stem: str) -> FrameSource | None:
    """Open the video called `stem` in `directory`, or else its only video."""
    videos = list_inputs(directory, VIDEO_SUFFIXES)
    videos = [video for video in videos if video.stem == stem] or videos
    return open_video(videos[0]) if len(videos) == 1 else None


def read_frame_range(path: Path) -> range:
    """Return the image numbers in a file of `first,last`."""
    numbers = read_values(path)
    if len(numbers) != 2 or not numbers[0] <= numbers[1]:
        raise InputError(f"{path}: expected first,last")
    return range(int(numbers[0]), int(numbers[1]) + 1)


def read_attributes(path: Path, codes: str) -> tuple[str, ...]:
    """Return those of the space-separated `codes` whose flag is set in `path`, or none if it does not exist."""
    names = codes.split()
    return tuple(name for name, is_set in zip(names, read_flags(path, len(names))) if is_set) if path.exists() else ()


def find_split_directory(root: Path, training: bool) -> Path:
    """Return the directory of the split to read, or `root` if it has no splits."""
    names = ["train"] if training else ["val", "test", "train"]
    return next((root / name for name in names if (root / name).is_dir()), root)


def check_count(labels: Path, count: int, frames: FrameSource | None) -> FrameSource | None:
    if count == 0:
        raise InputError(f"{labels}: has no boxes")
    if frames is not None and len(frames) != count:
        raise InputError(f"{labels}: has {count} labels, but there are {len(frames)} frames")
    return frames


def slice_frames(labels: Path, video_frames: FrameSource | None, first: int, count: int) -> FrameSource | None:
    if video_frames is not None and not 0 <= first <= len(video_frames) - count:
        raise InputError(
            f"{labels}: has labels for frames {first + 1} to {first + count}, but there are {len(video_frames)}"
        )
    return video_frames and FrameSlice(video_frames, first, count)


def parse_image_number(path: Path) -> int:
    return int(re.findall(r"[0-9]+", f"0_{path.stem}")[-1])


def pad_first_box(boxes: Floats, frames: FrameSource | None) -> Floats:
    """Pad a test set's single published box with NaN rows: (1, 4) -> (frames, 4). Other input is returned as is."""
    return np.concatenate([boxes, make_empty_boxes(len(frames) - 1)]) if len(boxes) == 1 and frames else boxes


def split_tracks(
    video: str,
    labels: Path,
    video_frames: FrameSource | None,
    tracks: dict[int, dict[int, Any]],
    **sequence_fields: Any,
) -> Iterator[Sequence]:
    """Yield a sequence for each of `tracks` (id -> frame -> box), from its first label to its last, absent in gaps."""
    for track, labeled in sorted(tracks.items()):
        first = min(labeled)
        frames = slice_frames(labels, video_frames, first, max(labeled) - first + 1)
        boxes = make_empty_boxes(max(labeled) - first + 1)
        boxes[np.array(list(labeled)) - first] = list(labeled.values())
        yield Sequence(f"{video}-{track}", boxes, frames, **sequence_fields)


def from_one_based(boxes: Floats) -> Floats:
    return boxes - np.array([1, 1, 0, 0])
