"""Track Long and Prosper. It has OTB's file names, and rows of frame,x,y,w,h,lost."""

from pathlib import Path

import numpy as np

from jaxtrack.datasets.annotation_files import parse_row, read_numbered_rows
from jaxtrack.datasets.layouts.common import Layout, check_count, find_sequence_directories
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import read_text

_LABELS = "groundtruth_rect.txt"


def _read_sequence(directory: Path) -> Sequence:
    labels = directory / _LABELS
    rows = np.array([parse_row(labels, *row, [6]) for row in read_numbered_rows(labels)]).reshape(-1, 6)
    if (np.diff(rows[:, 0]) != 1).any():
        raise InputError(f"{labels}: the frame numbers in its first column must be consecutive")
    frames = check_count(labels, len(rows), open_image_files(list_images(directory / "img")))
    return Sequence(directory.name, rows[:, 1:5], frames, absent=rows[:, 5] != 0, label_file=labels)


def read(root: Path, training: bool) -> Dataset | None:
    directories = find_sequence_directories(root, _LABELS)
    labels = next((directory / _LABELS for directory in directories if (directory / _LABELS).exists()), None)
    if labels is None or read_text(labels).partition("\n")[0].count(",") != 5:
        return None
    if {len(cells) for _, cells in read_numbered_rows(labels)} != {6}:
        return None
    return Dataset("TLP", "tlp", tuple(map(_read_sequence, directories)), full_size=50)


LAYOUT = Layout("TLP", "SEQ/{img/,groundtruth_rect.txt} with 6 columns", read)
