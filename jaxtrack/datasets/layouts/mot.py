"""MOTChallenge: each labeled track is a sequence."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from jaxtrack.datasets.annotation_files import parse_row, read_numbered_rows
from jaxtrack.datasets.layouts.common import Layout, find_sequence_directories, open_frames_beside, split_tracks
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files

_UNTRACKED_ID = -1


def _get_first_frame_number(labels: Path, frame_numbers: Collection[int]) -> int:
    """Return the number that `labels` gives to the first image: its name if that is a number, or else 1."""
    paths = list_images(labels.parent.with_name("img1"))
    if not paths or not paths[0].stem.isdecimal():
        return 1
    first = int(paths[0].stem)
    matches_names = all(first <= number < first + len(paths) for number in frame_numbers)
    matches_positions = all(1 <= number <= len(paths) for number in frame_numbers)
    if first != 1 and matches_names and matches_positions:
        raise InputError(
            f"{labels}: the frame numbering is ambiguous, because the images start at {paths[0].name}; "
            "number the images from 1, and the labels as the images"
        )
    return first if matches_names else 1


def _read_tracks(directory: Path) -> Iterator[Sequence]:
    labels = directory / "gt" / "gt.txt"
    boxes: dict[tuple[int, int], list[float] | None] = {}  # by track and frame number
    for line_number, cells in read_numbered_rows(labels):
        frame, track, x, y, w, h, is_considered, *rest = parse_row(labels, line_number, cells, range(7, 11))
        if track == _UNTRACKED_ID:
            continue
        key = int(track), int(frame)
        if key in boxes:
            raise InputError(f"{labels}, line {line_number}: id {track:g} occurs twice in frame {frame:g}")
        is_occluded = len(rest) == 2 and rest[1] == 0  # from MOT16 on, a row ends with class and visibility
        boxes[key] = [x - 1, y - 1, w, h] if is_considered and not is_occluded else None
    first_number = _get_first_frame_number(labels, {frame_number for _, frame_number in boxes})
    tracks: dict[int, dict[int, list[float]]] = defaultdict(dict)
    for (track_id, frame_number), box in boxes.items():
        if box:
            tracks[track_id][frame_number - first_number] = box
    frames = open_image_files(list_images(directory / "img1")) or open_frames_beside(directory, directory.name)
    return split_tracks(directory.name, labels, frames, tracks)


def read(root: Path, training: bool) -> Dataset | None:
    directories = find_sequence_directories(root, "gt/gt.txt") or find_sequence_directories(
        root / "train", "gt/gt.txt"
    )  # only train has labels
    if not directories:
        return None
    return Dataset(
        root.name, "mot", tuple(track for directory in directories for track in _read_tracks(directory)), 1, "train"
    )


LAYOUT = Layout("MOT", "SEQ/{img1/,gt/gt.txt}", read)
