"""One directory of label files, with frames in another or none: VisDrone-SOT, and toolkits' copies of benchmarks.

The layout does not identify a benchmark, so the sequence names must.
"""

import re
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_label_directory,
    from_one_based,
    list_label_files,
    load_metadata,
    pad_first_box,
    read_attributes,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.media.video import VIDEO_SUFFIXES
from jaxtrack.storage.files import list_files, list_subdirectories

_VISDRONE_NAME = r"uav\d{7}_\d{5}_s"
_VISDRONE_ATTRIBUTES = "ARC BC CM FM FOC IV LR OV POC SOB SV VC"
_DTB70_ATTRIBUTES = "SV ARC OCC DEF FCM IPR OPR OV BC SOB MB"
_YOUTUBE_OBJECT_NAME = r"[\w-]{11}_\d+"


def _read_sequence(labels: Path, origin: int = 0, attributes: tuple[str, ...] = (), prefix: str = "") -> Sequence:
    name = labels.stem.removeprefix(prefix)
    directories = (labels.parent.with_name(parent) / name for parent in ("frames", "sequences"))
    frames = open_image_files(next(filter(None, map(list_images, directories)), []))
    boxes = pad_first_box(read_boxes(labels), frames)
    check_count(labels, len(boxes), frames)
    return Sequence(name, from_one_based(boxes) if origin else boxes, frames, attributes=attributes, label_file=labels)


def read(root: Path, training: bool) -> Dataset | None:
    directory = find_label_directory(root)
    files = list_label_files(directory)
    has_inputs_beside = list_files(root, VIDEO_SUFFIXES) or list_images(root)
    if not files or (directory == root and (has_inputs_beside or {*list_subdirectories(root)} - {root / "att"})):
        return None
    names = {path.stem for path in files}
    if all(re.fullmatch(_VISDRONE_NAME, name) for name in names):
        attribute_files = (directory.with_name("attributes") / f"{path.stem}_attr.txt" for path in files)
        attributes = (read_attributes(path, _VISDRONE_ATTRIBUTES) for path in attribute_files)
        sequences = tuple(_read_sequence(path, 1, codes) for path, codes in zip(files, attributes))
        match = re.search(r"(train|val|test)(-dev|-challenge)?", root.name)
        title = f"VisDrone-SOT {match[0]}" if match else "VisDrone-SOT"
        return Dataset(title, "visdrone-sot", sequences, origin=1, split=match[1] if match else "test")
    if names <= set(load_metadata("dtb70")["sequences"]):
        attributes = (read_attributes(directory / "att" / path.name, _DTB70_ATTRIBUTES) for path in files)
        sequences = tuple(_read_sequence(path, 1, codes) for path, codes in zip(files, attributes))
        return Dataset("DTB70", "dtb70", sequences, origin=1, full_size=70)
    if all(name.startswith("nfs_") for name in names):  # pytracking's copy
        return Dataset("NfS 30 fps", "nfs", tuple(_read_sequence(path, prefix="nfs_") for path in files), full_size=100)
    if directory == root:  # as likely results as labels
        return None
    is_trackingnet = all(re.fullmatch(_YOUTUBE_OBJECT_NAME, name) for name in names) and directory.name == "anno"
    return Dataset(root.name, "trackingnet" if is_trackingnet else "own", tuple(map(_read_sequence, files)))


def read_chunk(directory: Path) -> list[Sequence]:
    """Read the 0-based label files in `directory`."""
    return list(map(_read_sequence, list_label_files(directory)))


LAYOUT = Layout("VisDrone-SOT", "{annotations/SEQ.txt,sequences/SEQ/} or anno/SEQ.txt", read)
