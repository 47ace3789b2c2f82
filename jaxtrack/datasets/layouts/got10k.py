"""GOT-10k: the whole set, one split, or one sequence."""

import re
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes, read_flags
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_sequence_directories,
    find_split_directory,
    pad_first_box,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import read_text

_SPLIT_SIZES = {"train": 9335, "val": 180, "test": 180}


def _read_sequence(directory: Path) -> Sequence:
    labels = directory / "groundtruth.txt"
    frames = open_image_files(list_images(directory))
    boxes = read_boxes(labels)
    size = None
    absent = None
    tags = {}
    if (directory / "cover.label").exists():
        absent = ~read_flags(directory / "cover.label", len(boxes))
    else:
        boxes = pad_first_box(boxes, frames)
    if (directory / "cut_by_image.label").exists():
        tags["cut_by_image"] = read_flags(directory / "cut_by_image.label", len(boxes))
    meta = directory / "meta_info.ini"
    if meta.exists() and (match := re.search(r"resolution:\s*\((\d+),\s*(\d+)\)", read_text(meta))):
        size = int(match[1]), int(match[2])
    return Sequence(
        directory.name,
        boxes,
        check_count(labels, len(boxes), frames),
        absent,
        tags=tags,
        stated_size=size,
        label_file=labels,
    )


def read(root: Path, training: bool) -> Dataset | None:
    root = find_split_directory(root, training)
    directories = find_sequence_directories(root, "groundtruth.txt")
    if not directories:
        return None
    if official := re.match(r"GOT-10k_(Train|Val|Test)_", directories[0].name):
        split = official[1].lower()
        return Dataset(
            f"GOT-10k {split}",
            "got10k",
            tuple(map(_read_sequence, directories)),
            split=split,
            full_size=_SPLIT_SIZES[split],
        )
    if not (directories[0] / "cover.label").exists():
        return None
    if root.name in _SPLIT_SIZES:
        return Dataset(
            f"{root.parent.name} {root.name}", "got10k", tuple(map(_read_sequence, directories)), split=root.name
        )
    return Dataset(root.name, "got10k", tuple(map(_read_sequence, directories)))


LAYOUT = Layout("GOT-10k", "[val/]SEQ/{*.jpg,groundtruth.txt,cover.label}", read)
