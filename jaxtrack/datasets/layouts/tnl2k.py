"""TNL2K: the dataset's directories, or the labels in its toolkit."""

from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes, read_frame_values
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_label_directory,
    find_sequence_directories,
    from_one_based,
    list_label_files,
    read_attributes,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import list_subdirectories

_SPLIT_SIZES = {"train": 1300, "test": 700}
_ATTRIBUTES = "CM ROT DEF FOC IV OV POC VC SV BC MB ARC LR FM AS TC MS"


def _read_sequence_directory(directory: Path) -> Sequence:
    """An absent target is a row of zeros."""
    labels = directory / "groundtruth.txt"
    boxes = read_boxes(labels)
    frames = check_count(labels, len(boxes), open_image_files(list_images(directory / "imgs")))
    return Sequence(directory.name, from_one_based(boxes), frames, absent=~boxes.any(1), label_file=labels)


def _read_toolkit_labels(labels: Path) -> Sequence:
    boxes = from_one_based(read_boxes(labels))
    absent = read_frame_values(labels.parent.with_name("absent") / labels.name, len(boxes)) != 0
    attributes = read_attributes(labels.parent.with_name("att") / f"{labels.stem}_attribute.txt", _ATTRIBUTES)
    return Sequence(labels.stem, boxes, absent=absent, attributes=attributes, label_file=labels)


def read(root: Path, training: bool) -> Dataset | None:
    label_directory = find_label_directory(root)
    split = "test"
    if (label_directory / "gt_rect").is_dir() and (label_directory / "absent").is_dir():
        sequences = tuple(map(_read_toolkit_labels, list_label_files(label_directory / "gt_rect")))
    else:
        preferred = f"tnl2k_{'train' if training else 'test'}_subset"
        root = next((child for child in list_subdirectories(root) if child.name.casefold() == preferred), root)
        directories = find_sequence_directories(root, "language.txt")
        if not any((directory / "imgs").is_dir() for directory in directories):
            return None
        sequences = tuple(map(_read_sequence_directory, directories))
        split = "train" if "train" in root.name.casefold() else "test"
    return Dataset(f"TNL2K {split}", "tnl2k", sequences, origin=1, split=split, full_size=_SPLIT_SIZES[split])


LAYOUT = Layout("TNL2K", "SEQ/{imgs/,groundtruth.txt,language.txt}", read)
