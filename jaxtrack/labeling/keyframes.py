"""Keyframes: the boxes that a user gives, from which targets are tracked."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jaxtrack.arrays import Floats
from jaxtrack.boxes import has_area
from jaxtrack.datasets import annotation_tools
from jaxtrack.datasets.annotation_files import check_pixel_boxes, detect_delimiter, parse_box_table
from jaxtrack.errors import InputError
from jaxtrack.media.source import FrameSource
from jaxtrack.runtime.limits import MAX_SLOTS
from jaxtrack.storage.files import read_text

type Keyframes = dict[str, dict[int, Floats | None]]  # target -> frame, ascending -> box, or None to end the target

_COLUMNS = "frame", "target", "x", "y", "w", "h"
_MAX_NAME_LENGTH = 200


def normalize_keyframes(keyframes: Mapping[str, Mapping[int, ArrayLike | None]], source: object) -> Keyframes:
    """Return `keyframes` sorted and as arrays. Raises InputError for an invalid name, or a target without a box."""
    if len(keyframes) > MAX_SLOTS:
        raise InputError(f"{source}: has {len(keyframes)} targets, and the limit is {MAX_SLOTS}")
    normalized: Keyframes = {}
    for target, boxes in keyframes.items():
        name = " ".join(str(target).split())
        if re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            raise InputError(f"{source}: the name of target {name[:40]!r} has a control character")
        if not 0 < len(name) <= _MAX_NAME_LENGTH or name in normalized:
            raise InputError(
                f"{source}: target {name[:40]!r} needs a unique name of 1 to {_MAX_NAME_LENGTH} characters"
            )
        if all(box is None for box in boxes.values()):
            raise InputError(f"{source}: target {name} has no box")
        normalized[name] = {
            index.__index__(): None if boxes[index] is None else np.asarray(boxes[index], float)
            for index in sorted(boxes)
        }
    return normalized


def _read_table(path: Path, text: str) -> Keyframes:
    lines = text.splitlines()
    first_line = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    if re.match(r'\s*"?\d', first_line):  # there is no header
        lines.insert(0, detect_delimiter(first_line).join(_COLUMNS))
    table = parse_box_table(path, lines, first_line_number=1 + len(text.splitlines()) - len(lines))
    if table.frames is None or not len(table.frames):
        raise InputError(f"{path}: expected rows of {','.join(_COLUMNS)}")
    check_pixel_boxes(path, table.boxes)
    return {
        target: {int(table.frames[row]): table.boxes[row] if has_area(table.boxes[row]) else None for row in rows}
        for target, rows in table.group_rows().items()
    }


def _read_label_studio(path: Path, frames: FrameSource | None) -> list[annotation_tools.LabeledTrack]:
    if frames is None:
        raise InputError(f"{path}: Label Studio's keyframes need a video file, not a live source")
    tasks = annotation_tools.read_label_studio_tasks(path)
    name = annotation_tools.normalize_video_name(str(frames.video))
    if name not in tasks and len(tasks) != 1:
        raise InputError(f"{path}: has {len(tasks)} labeled videos, and none is called {name}")
    regions = tasks.get(name) or next(iter(tasks.values()))
    return annotation_tools.convert_label_studio_regions(path, regions, frames.size, len(frames))


def read_keyframes(path: Path, frames: FrameSource | None) -> Keyframes:
    """Read `frame,target,x,y,w,h` rows, a CVAT file or a Label Studio file. Raises InputError if it is malformed."""
    text = read_text(path)
    if text.lstrip().startswith("<"):
        tracks = annotation_tools.read_cvat(path, None if frames is None else frames.size)
    elif text.lstrip().startswith(("[", "{")):
        tracks = _read_label_studio(path, frames)
    else:
        return normalize_keyframes(_read_table(path, text), path)
    label_counts = Counter(track.label for track in tracks)
    names = (
        track.label
        if track.label and label_counts[track.label] == 1
        else f"{track.label or 'target'}-{track.identifier}"
        for track in tracks
    )
    return normalize_keyframes({name: track.keyframes for name, track in zip(names, tracks)}, path)
