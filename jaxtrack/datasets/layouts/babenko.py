"""The MILTrack clips of Babenko, Yang and Belongie. Every fifth frame is labeled; the rest are interpolated."""

from pathlib import Path

import numpy as np

from jaxtrack.boxes import has_area
from jaxtrack.datasets.annotation_files import read_boxes
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_label_directory,
    find_sequence_directories,
    parse_image_number,
    read_frame_range,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files

_WISARD_PAPER = {"david", "dollar", "faceocc", "faceocc2", "sylv", "tiger1", "tiger2"}
_OTHER_CLIPS = {"cliffbar", "coke11", "girl", "surfer", "twinings"}


def _read_sequence(range_file: Path) -> Sequence:
    name = range_file.name.removesuffix("_frames.txt")
    labels = range_file.with_name(f"{name}_gt.txt")
    numbers = read_frame_range(range_file)
    rows = read_boxes(labels)
    key_frames = np.flatnonzero(has_area(rows))
    count = len(numbers)
    # faceocc2 has four rows of labels after its last image.
    if not len(key_frames) or len(rows) - count not in ((0, 4) if name == "faceocc2" else (0,)):
        actual = f"{len(rows)} rows, {len(key_frames)} of them boxes"
        raise InputError(f"{labels}: has {actual}, for the {count} frames of {range_file.name}")
    boxes = np.stack(
        [np.interp(np.arange(count), key_frames, column, np.nan, np.nan) for column in rows[key_frames].T], -1
    )
    paths = [path for path in list_images(range_file.parent / "imgs") if parse_image_number(path) in numbers]
    return Sequence(
        name,
        boxes,
        check_count(labels, count, open_image_files(paths)),
        tags={"key_frame": np.isin(np.arange(count), key_frames)},
    )


def read(root: Path, training: bool) -> Dataset | None:
    directories = find_sequence_directories(find_label_directory(root), "*_frames.txt")
    range_files = [
        range_file
        for directory in directories
        for range_file in sorted(directory.glob("[!.]*_frames.txt")) or [directory / f"{directory.name}_frames.txt"]
    ]
    sequences = tuple(map(_read_sequence, range_files))
    names = {sequence.name for sequence in sequences}
    title = "Babenko" if names <= _WISARD_PAPER | _OTHER_CLIPS else root.name
    full_size = len(_WISARD_PAPER) if names <= _WISARD_PAPER else None
    return Dataset(title, "babenko", sequences, full_size=full_size) if range_files else None


LAYOUT = Layout("Babenko", "SEQ/{imgs/,SEQ_gt.txt,SEQ_frames.txt}", read)
