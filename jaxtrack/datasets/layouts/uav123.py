"""UAV123, its 10 fps edition, and UAV20L. Several sequences are slices of one directory of frames."""

import re
from functools import cache, partial
from pathlib import Path

from jaxtrack.datasets.annotation_files import read_boxes
from jaxtrack.datasets.layouts.common import (
    Layout,
    from_one_based,
    list_label_files,
    load_metadata,
    read_attributes,
    slice_frames,
)
from jaxtrack.datasets.records import Dataset, Sequence
from jaxtrack.media.images import list_images, open_image_files
from jaxtrack.media.source import FrameSource

_EDITIONS = "UAV123", "UAV123_10fps", "UAV20L"
_ATTRIBUTES = "SV ARC LR FM FOC POC OV BC IV VC CM SOB"


def _identify_edition(root: Path, label_files: list[Path]) -> tuple[str | None, list[Path]]:
    """Return the edition of a toolkit's copy of the labels, and its files. A copy may hold UAV20L's beside UAV123's."""
    ranges = load_metadata("uav123")
    own_files = [path for path in label_files if path.stem in ranges["UAV123"]]
    if own_files and len(own_files) in (len(label_files), len(ranges["UAV123"])):
        first, last = ranges["UAV123"][own_files[0].stem]
        is_subsampled = abs(3 * len(read_boxes(own_files[0])) - (last - first + 1)) <= 6
        return "UAV123_10fps" if is_subsampled or "10fps" in root.name.casefold() else "UAV123", own_files
    is_long_term = label_files and all(path.stem in ranges["UAV20L"] for path in label_files)
    return "UAV20L" if is_long_term else None, label_files


def read(root: Path, training: bool, editions: tuple[str, ...] = _EDITIONS) -> Dataset | None:
    if root.parent.name == "anno" and root.name in editions:
        root, editions = root.parent.parent, (root.name,)
    edition = next((name for name in editions if (root / "anno" / name).is_dir()), None)
    label_files = list_label_files(
        root / "anno" / edition if edition else root if root.name == "anno" else root / "anno"
    )
    if edition is None and not (root / "frames").is_dir():
        edition, label_files = _identify_edition(root, label_files)
    if edition is None:
        return None
    frame_step = 3 if edition == "UAV123_10fps" else 1
    ranges = load_metadata("uav123")[edition.removesuffix("_10fps")]

    @cache
    def open_frames(name: str) -> FrameSource | None:
        return open_image_files(list_images(root / "data_seq" / (edition if frame_step > 1 else "UAV123") / name))

    def read_sequence(labels: Path) -> Sequence:
        boxes = from_one_based(read_boxes(labels))
        first = (ranges.get(labels.stem, [1])[0] - 1) // frame_step
        frames = slice_frames(labels, open_frames(re.sub(r"_\d+$", "", labels.stem)), first, len(boxes))
        attributes = read_attributes(labels.parent / "att" / labels.name, _ATTRIBUTES)
        return Sequence(labels.stem, boxes, frames, attributes=attributes, label_file=labels)

    benchmark = "uav20l" if edition == "UAV20L" else "uav123"
    return Dataset(edition, benchmark, tuple(map(read_sequence, label_files)), origin=1, full_size=len(ranges))


LAYOUT = Layout(
    "UAV123, UAV20L",
    "{anno/UAV123/SEQ.txt,data_seq/UAV123/}",
    read,
    {"uav20l": partial(read, editions=("UAV20L",))},
)
