"""Need for Speed, at 30 or 240 frames per second."""

from functools import partial
from pathlib import Path

import numpy as np

from jaxtrack.datasets.annotation_files import parse_row, read_numbered_rows
from jaxtrack.datasets.layouts.common import Layout, check_count, find_sequence_directories, list_label_files
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import list_images, open_image_files

_LABEL_RATE = 240


def _read_sequence(labels: Path, rate: int) -> Sequence:
    """A row starts with the track's id and two corners."""
    rows = [parse_row(labels, line_number, cells[1:5], [4]) for line_number, cells in read_numbered_rows(labels)]
    boxes = np.array(rows).reshape(-1, 4)
    boxes[:, 2:] -= boxes[:, :2]
    paths = list_images(labels.with_suffix(""))
    subsampled = boxes[:: _LABEL_RATE // rate]  # most labels of the 30 fps edition are those of 240 fps
    if not paths or abs(len(subsampled) - len(paths)) <= 1 < abs(len(boxes) - len(paths)):
        boxes = subsampled
    if paths and abs(len(boxes) - len(paths)) == 1:  # as in got10k
        boxes, paths = boxes[: len(paths)], paths[: len(boxes)]
    return Sequence(labels.stem, boxes, check_count(labels, len(boxes), open_image_files(paths)), label_file=labels)


def read(root: Path, training: bool, rates: tuple[int, ...] = (30, 240)) -> Dataset | None:
    for rate in rates:
        directories = find_sequence_directories(root, f"{rate}/*.txt")
        label_files = [labels for directory in directories for labels in list_label_files(directory / str(rate))]
        if label_files and all(labels.stem == labels.parent.parent.name for labels in label_files):
            sequences = tuple(_read_sequence(labels, rate) for labels in label_files)
            return Dataset(f"NfS {rate} fps", "nfs" if rate == 30 else "nfs240", sequences, full_size=100)
    return None


LAYOUT = Layout("NfS", "SEQ/30/{SEQ/,SEQ.txt}", read, {"nfs240": partial(read, rates=(240,))})
