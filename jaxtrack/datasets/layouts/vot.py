"""VOT2016 to 2022, short-term: rotated boxes or masks, per-frame tags, and from 2020 anchors."""

import csv
import re
from pathlib import Path

import numpy as np

from jaxtrack.datasets.annotation_files import read_frame_values, read_numbered_rows
from jaxtrack.datasets.layouts.common import Layout, check_count, find_label_directory, find_sequence_directories
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.datasets.vot_rows import read_vot_rows
from jaxtrack.errors import InputError
from jaxtrack.media.images import open_image_files
from jaxtrack.media.video import list_frame_paths
from jaxtrack.storage.files import list_files, read_text

# year -> number of sequences, and the lengths that EAO averages over
EDITIONS = {
    2016: (60, (108, 371)),
    2017: (60, (100, 356)),
    2018: (60, (100, 356)),
    2019: (60, (46, 291)),
    2020: (60, (115, 755)),
    2021: (60, (115, 755)),
    2022: (62, (115, 755)),
}


def _read_sequence(directory: Path, sizes: dict[str, tuple[int, int]]) -> Sequence:
    labels = directory / "groundtruth.txt"
    boxes, polygons, _ = read_vot_rows(labels)
    frames = check_count(labels, len(boxes), open_image_files(list_frame_paths(directory)))
    tags = {path.stem: read_frame_values(path, len(boxes)) != 0 for path in list_files(directory, {".tag", ".label"})}
    anchors = (
        np.sign(read_frame_values(directory / "anchor.value", len(boxes))).astype(int)
        if (directory / "anchor.value").exists()
        else None
    )
    size = None if frames else sizes.get(directory.name)
    return Sequence(
        directory.name,
        boxes,
        frames,
        polygons=polygons,
        tags=tags,
        anchors=anchors,
        stated_size=size,
        label_file=labels,
    )


def _read_frame_sizes(root: Path) -> dict[str, tuple[int, int]]:
    """Labels without frames can be scored if a sequences.tsv gives the frames' sizes."""
    for table in (root / "sequences.tsv", root.parent / "sequences.tsv"):
        if table.exists():
            try:
                rows = csv.DictReader(read_text(table).splitlines(), delimiter="\t")
                return {row["sequence"]: (int(row["width"]), int(row["height"])) for row in rows}
            except (KeyError, TypeError, ValueError):
                raise InputError(
                    f"{table}: expected the columns sequence, width and height, with tabs between"
                ) from None
    return {}


def _is_vot(directory: Path) -> bool:
    if list_files(directory, {".tag", ".label", ".value"}) or (directory / "sequence").is_file():
        return True
    rows = read_numbered_rows(directory / "groundtruth.txt")
    return bool(rows) and ((directory / "color").is_dir() or len(rows[0][1]) == 8 or rows[0][1][0].startswith("m"))


def read(root: Path, training: bool) -> Dataset | None:
    root = (
        root / "sequences" if (root / "sequences").is_dir() else find_label_directory(root)
    )  # as in a toolkit's workspace
    directories = find_sequence_directories(root, "groundtruth.txt")
    if not directories or not _is_vot(directories[0]):
        return None
    sizes = _read_frame_sizes(root)
    sequences = tuple(_read_sequence(directory, sizes) for directory in directories)
    # The files do not state their edition, but the directory's name usually does.
    path_end = "/".join(root.parts[-3:]).lower()
    if long_term_name := re.search(r"vot[\W_]?(lt[\W_]?\d*|\d+[\W_]?(lt(?![a-z])|long[\W_]?term))", path_end):
        return Dataset(long_term_name[0].upper().strip("/_-"), "vot-lt", sequences)
    years = re.findall(r"vot\W?_?(?:st[sb]?)?\W?_?(?:20)?(\d\d)(?!\d)", path_end)
    if not years or (year := 2000 + int(years[-1])) not in EDITIONS:
        return Dataset(root.name, "vot", sequences)
    return Dataset(f"VOT{year}", "vot", sequences, full_size=EDITIONS[year][0], eao_range=EDITIONS[year][1])


LAYOUT = Layout("VOT", "SEQ/{color/,groundtruth.txt,*.tag}", read)
