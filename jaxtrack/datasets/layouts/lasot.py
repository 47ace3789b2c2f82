"""LaSOT: the dataset's class directories, or the labels in its toolkit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes, read_flags
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_label_directory,
    find_sequence_directories,
    from_one_based,
    list_label_files,
    load_metadata,
    read_attributes,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import list_subdirectories

_SUBSET_SIZES = {"train": 1120, "test": 280, "extension": 150}
_EXTENSION_CLASSES = {
    "atv",
    "badminton",
    "cosplay",
    "dancingshoe",
    "footbag",
    "frisbee",
    "jianzi",
    "lantern",
    "misc",
    "opossum",
    "paddle",
    "raccoon",
    "rhino",
    "skatingshoe",
    "wingsuit",
}
_ATTRIBUTES = "IV POC DEF MB CM ROT BC VC SV FOC FM OV LR ARC"


def _read_sequence_directory(directory: Path) -> Sequence:
    labels = directory / "groundtruth.txt"
    boxes = from_one_based(read_boxes(labels))
    tags = {name: read_flags(directory / f"{name}.txt", len(boxes)) for name in ("full_occlusion", "out_of_view")}
    frames = check_count(labels, len(boxes), open_image_files(list_images(directory / "img")))
    return Sequence(directory.name, boxes, frames, tags["full_occlusion"] | tags["out_of_view"], tags=tags)


def _read_toolkit_labels(labels: Path) -> Sequence:
    boxes = from_one_based(read_boxes(labels))
    absent = read_flags(labels.parent / "absent" / labels.name, len(boxes))
    attributes = read_attributes(labels.parent / "att" / labels.name, _ATTRIBUTES)
    return Sequence(labels.stem, boxes, absent=absent, attributes=attributes)


def _get_subset(name: str) -> str | None:
    """Return the key of `_SUBSET_SIZES` that has the sequence `name`, or None if it is not LaSOT's."""
    class_name, _, number = name.rpartition("-")
    if class_name in load_metadata("lasot"):
        return "test" if number in map(str, load_metadata("lasot")[class_name]) else "train"
    return "extension" if class_name in _EXTENSION_CLASSES else None


def _read_subset(
    root: Path, paths: dict[str, Path], read_sequence: Callable[[Path], Sequence], preferred: str
) -> Dataset:
    """Read one subset of `paths`, which are by sequence name, or all of them if some are not LaSOT's."""
    subsets = {name: _get_subset(name) for name in paths}
    if None in subsets.values():
        return Dataset(root.name, "own", tuple(map(read_sequence, paths.values())), origin=1)
    preference = [preferred, "test", "extension", "train"]
    subset = next(subset for subset in preference if subset in subsets.values())
    sequences = tuple(read_sequence(path) for name, path in paths.items() if subsets[name] == subset)
    split = "train" if subset == "train" else "test"
    return Dataset(f"LaSOT {subset}", "lasot", sequences, origin=1, split=split, full_size=_SUBSET_SIZES[subset])


def read(root: Path, training: bool, subset: str = "test") -> Dataset | None:
    subset = "train" if training else subset
    label_directory = find_label_directory(root)
    if (label_directory / "absent").is_dir() and (label_files := list_label_files(label_directory)):
        return _read_subset(root, {path.stem: path for path in label_files}, _read_toolkit_labels, subset)
    marker = "out_of_view.txt"
    directories = find_sequence_directories(root, marker) or [
        directory
        for class_directory in list_subdirectories(root)
        for directory in find_sequence_directories(class_directory, marker)
    ]
    paths = {directory.name: directory for directory in directories}
    if len(paths) < len(directories):
        raise InputError(f"{root}: two class directories have a sequence of the same name")
    return _read_subset(root, paths, _read_sequence_directory, subset) if paths else None


LAYOUT = Layout(
    "LaSOT", "CLASS/SEQ/{img/,groundtruth.txt,out_of_view.txt}", read, {"lasot-ext": partial(read, subset="extension")}
)
