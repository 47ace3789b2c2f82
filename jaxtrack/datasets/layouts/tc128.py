"""Temple Color 128. Its label files are named as Babenko's are, but label every frame."""

import re
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes
from jaxtrack.datasets.layouts.common import (
    Layout,
    check_count,
    find_sequence_directories,
    from_one_based,
    parse_image_number,
    read_frame_range,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.errors import InputError
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.storage.files import list_files, read_text


def _find_file(directory: Path, ending: str) -> Path:
    paths = list_files(directory, {ending})
    if len(paths) != 1:
        raise InputError(f"{directory}: needs one file named *{ending}, and has {len(paths)}")
    return paths[0]


def _read_sequence(directory: Path) -> Sequence:
    labels = _find_file(directory, "_gt.txt")
    numbers = read_frame_range(_find_file(directory, "_frames.txt"))
    boxes = from_one_based(read_boxes(labels))
    paths = [path for path in list_images(directory / "img") if parse_image_number(path) in numbers]
    attributes = tuple(code for path in list_files(directory, {"_att.txt"}) for code in read_text(path).split())
    frames = check_count(labels, len(boxes), open_image_files(paths))
    return Sequence(directory.name.removeprefix("tpl_"), boxes, frames, attributes=attributes, label_file=labels)


def _is_tc128(directory: Path) -> bool:
    has_own_files = (directory / "img").is_dir() or list_files(directory, {"_att.txt"})
    return bool(has_own_files or re.search(r"_ce\d?$", directory.name))


def read(root: Path, training: bool) -> Dataset | None:
    directories = find_sequence_directories(root, "*_frames.txt")
    if not any(map(_is_tc128, directories)):
        return None
    return Dataset("TC128", "tc128", tuple(map(_read_sequence, directories)), origin=1, full_size=129)


LAYOUT = Layout("TC128", "SEQ/{img/,SEQ_gt.txt,SEQ_frames.txt}", read)
