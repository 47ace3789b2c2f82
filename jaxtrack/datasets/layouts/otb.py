"""OTB-2013, TB-50 and OTB-100, or a directory of only their label files. DTB70 has the same layout."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_label_directory,
    find_sequence_directories,
    from_one_based,
    list_label_files,
    load_metadata,
    parse_image_number,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.media.video import VIDEO_SUFFIXES
from jaxtrack.storage.files import list_files, list_subdirectories

# Videos with more images than labels: the numbers of the first and last labeled image.
_LABELED_RANGES = {
    "David": (300, 770),
    "Diving": (1, 215),
    "Football1": (1, 74),
    "Freeman3": (1, 460),
    "Freeman4": (1, 283),
}
TIGER1_SKIPPED = 5  # published results start at frame 6 of its 354
_EDITIONS = {"2013": "OTB-2013", "50": "TB-50"}


def _read_sequence(name: str, labels: Path, paths: list[Path]) -> Sequence:
    boxes = from_one_based(read_boxes(labels))
    if name in _LABELED_RANGES and len(paths) != len(boxes):
        paths = [
            path for path in paths if _LABELED_RANGES[name][0] <= parse_image_number(path) <= _LABELED_RANGES[name][1]
        ]
    skipped_count = 0
    if name == "Tiger1" and len(boxes) in (349, 354):
        skipped_count = TIGER1_SKIPPED
        boxes = boxes[-349:]
        paths = paths[TIGER1_SKIPPED:] if len(paths) == 354 else paths
    metadata = load_metadata("otb").get(name, {})
    no_start = tuple(
        (first - 1 - skipped_count, last - 1 - skipped_count) for first, last in metadata.get("no_start", ())
    )
    frames = check_count(labels, len(boxes), open_image_files(paths))
    return Sequence(
        name,
        boxes,
        frames,
        attributes=tuple(metadata.get("attributes", "").split()),
        no_start=no_start,
        label_file=labels,
    )


def _read_targets(directory: Path) -> Iterator[Sequence]:
    files = sorted(directory.glob("groundtruth_rect*.txt"))
    paths = list_images(directory / "img")
    nonempty_files = [labels for labels in files if labels.read_bytes().strip()]  # Human4's first file is empty
    if not nonempty_files:
        raise InputError(f"{directory}: has no groundtruth_rect.txt with boxes in it")
    for labels in nonempty_files:
        number = re.search(r"\.(\d+)$", labels.stem)
        yield _read_sequence(f"{directory.name}-{number[1]}" if number else directory.name, labels, paths)


def read(root: Path, training: bool) -> Dataset | None:
    metadata = load_metadata("otb")
    if directories := find_sequence_directories(root, "groundtruth_rect*.txt"):
        sequences = tuple(target for directory in directories for target in _read_targets(directory))
    else:
        canonical_names = {name.lower(): name for name in metadata}
        files = list_label_files(find_label_directory(root))
        has_only_labels = (
            not list_subdirectories(find_label_directory(root)) or find_label_directory(root) != root
        )  # else a user's own "dog"
        if (
            not files
            or any(path.stem.lower() not in canonical_names for path in files)
            or not has_only_labels
            or list_files(root, VIDEO_SUFFIXES)
        ):
            return None
        sequences = tuple(_read_sequence(canonical_names[path.stem.lower()], path, []) for path in files)
    names = {sequence.name for sequence in sequences}
    if not names <= set(metadata):
        sequences = tuple(replace(sequence, attributes=(), no_start=()) for sequence in sequences)
        if names <= set(load_metadata("dtb70")["sequences"]):
            return Dataset("DTB70", "dtb70", sequences, origin=1, full_size=70)
        return Dataset(root.name, "own", sequences, origin=1)
    for edition, title in _EDITIONS.items():
        if names == {name for name in metadata if edition in metadata[name]["editions"]}:
            return Dataset(title, "otb", sequences, origin=1)
    return Dataset("OTB-100", "otb", sequences, origin=1, full_size=len(metadata))


LAYOUT = Layout("OTB, DTB70", "SEQ/{img/,groundtruth_rect.txt}", read)
